"""Folds the iterations of a loop that differ only by affine offsets.

A segment of the trace is a list of nodes and a list of numbers. Nodes are interned, so iterations
are alike if their nodes are the same objects and their numbers advance by equal amounts.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, pairwise
from operator import is_, sub
from typing import NamedTuple, TypeAlias

from tilewright.frontend.tracing.launches import CoreNumber
from tilewright.frontend.tracing.sites import CallPath, SourceLoop
from tilewright.frontend.tracing.storage import CallTemplate, DeviceHeader
from tilewright.support.diagnostics import Location

_LONGEST_PERIOD = 4
"""Code such as `if i % 2` repeats only every few iterations."""
_ON_DEVICE = SourceLoop(Location(""), (), None, False)


@dataclass(frozen=True, eq=False)
class Repeat:
    """A rolled loop. Its numbers are its variable's first value, then its first iteration's."""

    source: SourceLoop
    body: tuple["Node", ...]
    count: int
    advances: tuple[int, ...]
    """What each iteration adds to the body's numbers."""
    stride: int
    """What it adds to the Python variable, or 0 if that does not count upward evenly."""
    first_core: int | None = None
    """Of a launch, in which each iteration is the next core's."""
    header: DeviceHeader | None = None
    """Of a loop on the device, which counts as one iteration. Its numbers precede the body's."""


Node: TypeAlias = CallTemplate | Repeat


class _Segment(NamedTuple):
    nodes: tuple[Node, ...]
    numbers: tuple[int, ...]
    value: object
    """The loop variable's value at its start."""


class _OpenLoop:
    def __init__(self, loop: tuple[object, SourceLoop] | None, value: object) -> None:
        self.loop, self.value = loop, value
        self.iterations: list[_Segment] = []
        self.nodes: list[Node] = []
        self.numbers: list[int] = []

    def next_iteration(self, value: object) -> None:
        self.iterations.append(_Segment(tuple(self.nodes), tuple(self.numbers), self.value))
        self.nodes, self.numbers, self.value = [], [], value


class Roller:
    """Takes a kernel's instructions one by one, and folds each loop as it ends."""

    def __init__(self, outer: "Roller | None" = None) -> None:
        """The body of a loop on the device has a roller of its own, within `outer`."""
        self._top = _OpenLoop(None, None)
        self._open: list[_OpenLoop] = []
        self._order: tuple[int, ...] = ()
        self._loops: Sequence[object] = ()
        self._values: Sequence[object] = ()
        self.indices: Sequence[int | None] = ()
        """The loop variables of the latest instruction, where they are integers."""
        self._outer = outer
        self._repeat: Callable[..., Repeat] = outer._repeat if outer else cache(Repeat)

    def leave(
        self, header: DeviceHeader, numbers: Sequence[int], path: CallPath, values: Sequence[object]
    ) -> "Roller":
        """Adds all that it has to the outer roller, which it returns, as a loop on the device."""
        assert self._outer is not None
        nodes, inner = self.finish()
        loop = self._repeat(_ON_DEVICE, tuple(nodes), 1, (0,) * len(inner), 0, None, header)
        self._outer.add(loop, [0, *numbers, *inner], path, values)
        return self._outer

    def add(
        self,
        template: Node,
        numbers: Sequence[int],
        path: CallPath,
        values: Sequence[object],
    ) -> None:
        """`values` are those of the variables of the path's loops."""
        if (
            path.loops != self._loops
            or not all(map(is_, values, self._values))
            or path.order <= self._order
        ):
            self._move(path, values)
        self._order = path.order
        innermost = self._open[-1] if self._open else self._top
        innermost.nodes.append(template)
        innermost.numbers += numbers

    def _move(self, path: CallPath, values: Sequence[object]) -> None:
        """Ends the iterations and loops that are over, and opens those that `path` is in."""
        opened, loops, depth, has_advanced = self._open, path.loops, 0, False
        for current, loop, value in zip(opened, loops, values, strict=False):
            if current.loop != loop:
                break
            depth += 1
            if has_advanced := current.value is not value:
                break
        if not has_advanced and path.order <= self._order:
            # No variable has changed, so the jump back was in a loop that does not count.
            silent = [outer for outer in range(depth) if not loops[outer][1].is_counted]
            depth, has_advanced = (silent[-1] + 1, True) if silent else (depth, False)
        if len(opened) > depth:
            self._close(depth)
        if has_advanced:
            opened[-1].next_iteration(values[depth - 1])
        if len(loops) > depth:
            opened += map(_OpenLoop, loops[depth:], values[depth:])
        self._loops, self._values = loops, values
        self.indices = tuple([value if isinstance(value, int) else None for value in values])

    def finish(self) -> tuple[Sequence[Node], Sequence[int]]:
        self._close(0)
        return self._top.nodes, self._top.numbers

    def _close(self, depth: int) -> None:
        while len(self._open) > depth:
            ended = self._open.pop()
            assert ended.loop is not None
            ended.next_iteration(None)
            outer = self._open[-1] if self._open else self._top
            for segment in self._fold(ended.loop[1], ended.iterations):
                outer.nodes += segment.nodes
                outer.numbers += segment.numbers

    def _fold(self, source: SourceLoop, segments: list[_Segment]) -> list[_Segment]:
        """Folds again what it has folded, which turns `divmod(i, n)` into two loops."""
        if isinstance(segments[0].value, CoreNumber) and not self._outer:
            is_alike = len(_run_from(segments, 0, 1)) == len(segments)
            runs = [segments] if is_alike else [[segment] for segment in segments]
            return [self._launched(source, run) for run in runs]
        period = 1
        while period <= min(_LONGEST_PERIOD, len(segments) // 2):
            folded = self._fold_runs(source, segments, period)
            period = 1 if len(folded) < len(segments) else period + 1
            segments = folded
        return segments

    def _fold_runs(self, source: SourceLoop, items: list[_Segment], period: int) -> list[_Segment]:
        folded: list[_Segment] = []
        first = 0
        while first < len(items):
            # In an irregular kernel, the first nodes settle it nearly every time.
            following = items[first + period].nodes[0] if first + period < len(items) else None
            run = _run_from(items, first, period) if items[first].nodes[0] is following else ()
            # Any two points lie on a line, so a pair gives way to a longer run that overlaps it.
            if len(run) < 2 or (len(run) == 2 and len(_run_from(items, first + 1, period)) > 2):
                folded.append(items[first])
                first += 1
            else:
                folded.append(self._rolled(source, run))
                first += len(run) * period
        return folded

    def _launched(self, source: SourceLoop, run: Sequence[_Segment]) -> _Segment:
        first = run[0]
        assert isinstance(first.value, CoreNumber)
        advances = tuple(map(sub, run[:2][-1].numbers, first.numbers))
        repeat = self._repeat(source, first.nodes, len(run), advances, 1, int(first.value))
        return _Segment((repeat,), (0, *first.numbers), None)

    def _rolled(self, source: SourceLoop, run: Sequence[_Segment]) -> _Segment:
        start, stride = _progression([segment.value for segment in run])
        advances = tuple(map(sub, run[1].numbers, run[0].numbers))
        repeat = self._repeat(source, run[0].nodes, len(run), advances, stride)
        return _Segment((repeat,), (start, *run[0].numbers), run[0].value)


def _run_from(items: Sequence[_Segment], first: int, period: int) -> list[_Segment]:
    """The longest run of alike iterations from `first`, each made of `period` items."""
    run: list[_Segment] = []
    advances = None
    for start in range(first, len(items) - period + 1, period):
        item = items[start] if period == 1 else _joined(items[start : start + period])
        if run:
            if item.nodes != run[0].nodes:
                break
            found = tuple(map(sub, item.numbers, run[-1].numbers))
            if advances not in (None, found):
                break
            advances = found
        run.append(item)
    return run


def _joined(items: Sequence[_Segment]) -> _Segment:
    nodes = chain.from_iterable(item.nodes for item in items)
    numbers = chain.from_iterable(item.numbers for item in items)
    return _Segment(tuple(nodes), tuple(numbers), items[0].value)


def _progression(values: Sequence[object]) -> tuple[int, int]:
    """The first value and the stride of integers that count upward evenly; otherwise zeros."""
    integers = [value for value in values if type(value) is int]
    strides = {later - earlier for earlier, later in pairwise(integers)}
    if len(integers) == len(values) and len(strides) == 1 and min(strides) > 0:
        return integers[0], min(strides)
    return 0, 0
