"""Checks the promise of `affine_range` and of a launch grid, that iterations are independent.

Each open loop keeps two footprints of every tensor that was declared before it: the current
iteration's and the earlier ones'. As an iteration ends, the two are compared and then merged. As
the loop ends, its footprint joins that of the iteration around it. Evenly spaced accesses from one
line merge into one strided pattern, so a footprint stays small however often a loop runs.
"""

from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count, product
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tilewright.frontend.neuronxcc.indices import Axis, extremes
from tilewright.frontend.tracing.sites import CallSite
from tilewright.frontend.tracing.storage import Storage
from tilewright.frontend.tracing.views import StridedView
from tilewright.support.diagnostics import Location, note, warn

_READ, _WRITE = "read", "written"
_MOST_RUNS = 256
"""How many uneven accesses from one line an iteration is compared with, the latest first."""

clock = count(1).__next__
"""Orders declarations and iterations."""


class _Pattern(NamedTuple):
    """Accesses that differ only in their offsets."""

    site: CallSite | None
    action: str
    """A read, a write, or the operator of a reduction. Only writes conflict with their own kind."""
    size: int
    lengths: tuple[int, ...]
    steps: tuple[int, ...]
    """Counting elements of `size` bytes."""

    def repeated(self, step: int, length: int) -> "_Pattern":
        return _Pattern(*self[:3], (*self.lengths, length), (*self.steps, step))


_Run: TypeAlias = list[int]
"""A first offset, a spacing and a count."""
_Footprint: TypeAlias = dict[_Pattern, list[_Run]]


@dataclass(eq=False)
class _Loop:
    location: Location | None
    description: str
    remedy: str
    start: int = field(default_factory=clock)
    iteration_start: int = 0
    current: dict[tuple[Storage, int], _Footprint] = field(default_factory=lambda: {})
    earlier: dict[tuple[Storage, int], _Footprint] = field(default_factory=lambda: {})
    """Both are by tensor and the time of its declaration."""


class IndependenceChecker:
    def __init__(self, locate: Callable[[], CallSite | None]) -> None:
        self._locate = locate
        self._loops: list[_Loop] = []
        self._reads: list[tuple[StridedView, int, CallSite | None]] = []
        """Since the last write, which may turn out to be a reduction into one of them."""
        self._warned: set[object] = set()

    def iterations(
        self, values: Iterable[int], location: Location | None, description: str, remedy: str
    ) -> Generator[int]:
        self._flush()
        self._loops.append(loop := _Loop(location, description, remedy))
        try:
            for value in values:
                loop.iteration_start = clock()
                yield value
                self._end_iteration(loop)
        finally:
            self._flush()
            self._loops.remove(loop)
            for outer in self._loops[-1:]:
                _merge(loop.earlier, outer.current, outer.start)
                _merge(loop.current, outer.current, outer.start)

    def read(self, view: StridedView, declared: int) -> None:
        if not self._loops or declared > self._loops[-1].iteration_start:
            return
        self._reads.append((view, declared, site := self._locate()))
        for loop in self._loops:
            if loop.start < declared < loop.iteration_start:
                made = view.storage.site.location
                self._warn(loop, view.storage, (_WRITE, made), (_READ, site and site.location))

    def write(
        self, view: StridedView, declared: int, operator: str | None = None, adds: bool = False
    ) -> None:
        """It is a reduction by `operator` if it `adds`, or if the same elements were just read."""
        if not self._loops or declared > self._loops[-1].start:
            self._flush()
            return
        if operator is not None and not adds:
            others = [read for read in self._reads if not is_same_view(read[0], view)]
            adds, self._reads = len(others) < len(self._reads), others
        self._flush()
        self._note(view, declared, self._locate(), operator if operator and adds else _WRITE)

    def _flush(self) -> None:
        for read in self._reads:
            self._note(*read, _READ)
        self._reads.clear()

    def _note(self, view: StridedView, declared: int, site: CallSite | None, action: str) -> None:
        if declared < (loop := self._loops[-1]).start:
            pattern = _Pattern(site, action, view.element_type.size, view.shape, view.strides)
            _add(loop.current.setdefault((view.storage, declared), {}), pattern, view.offset)

    def _end_iteration(self, loop: _Loop) -> None:
        self._flush()
        for tensor, footprint in loop.current.items():
            if (earlier := loop.earlier.get(tensor)) is None:
                continue
            for old, new in product(earlier, footprint):
                may_conflict = old.action != new.action or old.action == _WRITE
                if may_conflict and (loop.location, tensor[0].site) not in self._warned:
                    pairs = product(_spans(old, earlier[old]), _spans(new, footprint[new]))
                    if any(_overlap(b - a, first, second) for (a, first), (b, second) in pairs):
                        accesses = ((p.action, p.site and p.site.location) for p in (old, new))
                        self._warn(loop, tensor[0], *accesses)
        _merge(loop.current, loop.earlier, loop.start)
        loop.current = {}

    def _warn(self, loop: _Loop, storage: Storage, *accesses: tuple[str, Location | None]) -> None:
        if (key := (loop.location, storage.site)) in self._warned:
            return
        self._warned.add(key)
        name = storage.site.name or "a tile"
        first, second = (a if a in (_READ, _WRITE) else "accumulated into" for a, _ in accesses)
        warn(
            f"{loop.description}, but {name} is {first} in one and {second} in a later one; these "
            f"are the values of running them in order, which a device may not give; {loop.remedy}",
            loop.location,
            [
                note(f"{name} is {first} here", accesses[0][1]),
                note(f"and later {second} here", accesses[1][1]),
            ],
        )


def is_same_view(one: StridedView, other: StridedView) -> bool:
    return (
        one.storage is other.storage
        and (one.offset, one.element_type) == (other.offset, other.element_type)
        and ((one.shape, one.strides) == (other.shape, other.strides) or _walk(one) == _walk(other))
    )


def _walk(view: StridedView) -> list[Axis]:
    return [axis for axis in zip(view.strides, view.shape, strict=True) if axis[1] > 1]


def _add(footprint: _Footprint, pattern: _Pattern, offset: int) -> None:
    if (runs := footprint.get(pattern)) is None:
        footprint[pattern] = [[offset, 0, 1]]
        return
    first, spacing, length = run = runs[-1]
    if length == 1:
        run[1:] = offset - first, 1 + (offset != first)
    elif offset == first + spacing * length:
        run[2] += 1
    else:
        runs.append([offset, 0, 1])


def _merge(
    source: dict[tuple[Storage, int], _Footprint],
    target: dict[tuple[Storage, int], _Footprint],
    start: int,
) -> None:
    """Adds the footprints of the tensors that were declared before `start`."""
    for tensor, footprint in source.items():
        if tensor[1] > start:
            continue
        if (merged := target.setdefault(tensor, footprint)) is footprint:
            continue
        for pattern, runs in footprint.items():
            for first, spacing, length in runs:
                _add(merged, pattern if length == 1 else pattern.repeated(spacing, length), first)


def _spans(pattern: _Pattern, runs: list[_Run]) -> Iterator[tuple[int, tuple[Axis, ...]]]:
    """Each run as an offset and axes that count bytes."""
    size = pattern.size
    for first, spacing, length in runs[-_MOST_RUNS:]:
        *_, lengths, steps = pattern.repeated(spacing, length)
        axes = ((step * size, n) for step, n in zip(steps, lengths, strict=True) if n > 1)
        yield first * size, (*axes, (1, size))


@lru_cache(maxsize=4096)
def _overlap(distance: int, one: tuple[Axis, ...], other: tuple[Axis, ...]) -> bool:
    """NumPy solves this exactly, for arrays that are never read."""
    (low, high), (other_low, other_high) = extremes(0, one), extremes(distance, other)
    if high < other_low or other_high < low:
        return False
    byte = np.empty(1, np.uint8)
    first, second = (
        as_strided(byte, (2, *(n for _, n in axes)), (start, *(step for step, _ in axes)))[1]
        for start, axes in ((0, one), (distance, other))
    )
    return np.shares_memory(first, second)
