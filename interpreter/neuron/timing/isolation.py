"""Finds the tensors in HBM of which each iteration of a loop has a part to itself.

`C += A @ B` reads and writes C, but no block of it waits for another. Such iterations are alike
wherever their part lies, so they may all be played in one place, which is cleared for each.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from tilewright.analysis.regions import Span, bounding_box
from tilewright.interpreter.memory import Home
from tilewright.interpreter.neuron.timing.record import (
    Entry,
    FoldedLoop,
    HbmOperand,
    Iteration,
    Work,
)


class _Box(NamedTuple):
    rows: Span
    columns: Span
    operands: frozenset[tuple[HbmOperand, int]]
    """Those that reach into it, with the sizes of their elements."""


class Isolation:
    def __init__(self, tensors: Collection[Home]) -> None:
        self._tensors = tensors
        self._hulls: dict[Iteration, Mapping[Home, _Box | None]] = {}

    def shared_out(self, entries: Sequence[Entry]) -> frozenset[Home]:
        """Those that are reached only in loops, by no two iterations in the same place."""
        if not self._tensors or all(isinstance(entry, Work) for entry in entries):
            return frozenset()
        loose = {o.home for entry in entries if isinstance(entry, Work) for o in entry.operands}
        found = self._boxes([entry for entry in entries if isinstance(entry, FoldedLoop)])
        return frozenset(home for home in found.keys() - loose if _are_apart(found[home]))

    def reached(self, iteration: Iteration) -> Collection[Home]:
        return self._hulls_of(iteration).keys()

    def _hulls_of(self, iteration: Iteration) -> Mapping[Home, _Box | None]:
        if iteration not in self._hulls:
            found = self._boxes(iteration.entries)
            self._hulls[iteration] = {home: _hull(boxes) for home, boxes in found.items()}
        return self._hulls[iteration]

    def _boxes(self, entries: Iterable[Entry]) -> Mapping[Home, Sequence[_Box | None]]:
        """One for each execution, and for each iteration. None if that does not move as a whole."""
        found = defaultdict[Home, list[_Box | None]](list)
        for entry in entries:
            for home, box in self._of_work(entry) if isinstance(entry, Work) else self._of(entry):
                found[home].append(box)
        return found

    def _of_work(self, work: Work) -> Iterator[tuple[Home, _Box]]:
        for position, view in enumerate(work.operands):
            if (home := view.home) in self._tensors:
                size, operand = view.element_size, (work.site.origin, position)
                _, (columns,), rows = bounding_box(
                    home, home.row_bytes, view.offset, view.pairs, size
                )
                yield home, _Box(rows, columns, frozenset([(operand, size)]))

    def _of(self, loop: FoldedLoop) -> Iterator[tuple[Home, _Box | None]]:
        positions = {operand: at for at, operand in enumerate(loop.operands)}
        for iteration, offsets in loop.iterations:
            for home, box in self._hulls_of(iteration).items():
                if box:
                    where = [(positions[operand], size) for operand, size in box.operands]
                    shift, *others = {(offsets[at] - iteration.offsets[at]) * n for at, n in where}
                    box = None if others else _moved(box, shift, home.row_bytes)
                yield home, box


def _moved(box: _Box, shift: int, row_bytes: int) -> _Box | None:
    (top, bottom), (left, right) = box.rows, box.columns
    down, first = divmod(left + shift, row_bytes)
    end = first + right - left
    return (
        _Box((top + down, bottom + down), (first, end), box.operands) if end <= row_bytes else None
    )


def _hull(boxes: Sequence[_Box | None]) -> _Box | None:
    if len(known := [*filter(None, boxes)]) < len(boxes):
        return None
    return _Box(
        (min(box.rows[0] for box in known), max(box.rows[1] for box in known)),
        (min(box.columns[0] for box in known), max(box.columns[1] for box in known)),
        frozenset(operand for box in known for operand in box.operands),
    )


def _are_apart(boxes: Sequence[_Box | None]) -> bool:
    """It sees that only if they lie in bands, of rows or of columns."""

    def are_disjoint(spans: Iterable[Span]) -> bool:
        return all(a[1] <= b[0] for a, b in pairwise(sorted(spans)))

    def are_banded(pairs: Iterable[tuple[Span, Span]]) -> bool:
        bands = defaultdict[Span, list[Span]](list)
        for band, span in pairs:
            bands[band].append(span)
        return are_disjoint(bands) and all(map(are_disjoint, bands.values()))

    pairs = [(box.rows, box.columns) for box in boxes if box]
    return len(pairs) == len(boxes) and (are_banded(pairs) or are_banded((c, r) for r, c in pairs))
