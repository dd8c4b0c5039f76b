"""The memory that a strided operand covers, and a map that finds which operands overlap.

A region is a set of rectangles: partitions by bytes in SBUF, partitions by banks in PSUM, and rows
by bytes in HBM. `Scoreboard` is an interval map in two dimensions. It cuts each memory at the edges
of the regions that it is shown, so two regions overlap exactly if they have a cell in common, and
a cell need only remember its last write and the reads since. A write makes its cells alike again,
and they are then merged, which keeps an operand's cells few however many addresses came before.

`dependence` keeps ops in the cells, and the timing model keeps times.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import inf, prod
from typing import Generic, NamedTuple, Protocol, Self, TypeAlias, TypeVar

from tilewright.hardware.neuron.psum import banks_of
from tilewright.hardware.neuron.tiles import Memory
from tilewright.hardware.strides import Pair, coalesce, reach

Span: TypeAlias = tuple[int, int]
"""From the first position up to, but without, the second."""

_State = TypeVar("_State")

_MOST_SPANS = 64
"""An operand in more pieces than this counts as covering the gaps between them."""
_FEW_CELLS = 4
"""So few are not worth merging."""


class Region(NamedTuple):
    """The same spans in each of some consecutive rows of a space."""

    space: Hashable
    spans: tuple[Span, ...] = ((0, 1),)
    rows: Span = (0, 1)


def tile_spans(
    memory: Memory, byte: int, steps: tuple[int, ...], shape: tuple[int, ...], size: int
) -> tuple[Span, ...]:
    """The bytes of SBUF, or the banks of PSUM, that these free axes cover from `byte`."""
    pieces = _pieces(steps, shape, size)
    if memory is Memory.PSUM:
        banks = banks_of(byte + pieces[0][0], pieces[-1][1] - pieces[0][0])
        return ((banks.start, banks.stop),)
    return tuple([(byte + first, byte + end) for first, end in pieces])


@lru_cache(maxsize=1024)
def _pieces(steps: tuple[int, ...], shape: tuple[int, ...], size: int) -> Sequence[Span]:
    """The bytes that a pattern covers, from its first element: in ascending order, and apart."""
    pairs = list(map(Pair, steps, shape))
    lowest, span = reach(pairs)
    *outer, inner = coalesce(sorted((Pair(abs(s), n) for s, n in pairs if s), reverse=True))
    if prod(pair.length for pair in outer) > _MOST_SPANS:
        return [(lowest * size, (lowest + span) * size)]
    starts, length = {lowest}, reach([inner])[1]
    for step, count in outer:
        starts = {start + step * index for start in starts for index in range(count)}
    pieces: list[Span] = []
    for start in sorted(starts):
        touches = pieces and start * size <= pieces[-1][1]
        pieces.append((pieces.pop()[0] if touches else start * size, (start + length) * size))
    return pieces


def bounding_box(
    space: Hashable, row_bytes: int, offset: int, pairs: Sequence[Pair], size: int
) -> Region:
    """The rows and columns around a pattern in HBM. `offset` and the steps count elements."""
    pairs = [Pair(step * size, length) for step, length in pairs]
    row, byte = divmod(offset * size, row_bytes)
    left, width = reach(pair for pair in pairs if pair.step % row_bytes)
    lowest, span = reach(pairs)
    columns = (byte + left, byte + left + width - 1 + size)
    if columns[0] < 0 or columns[1] > row_bytes:
        columns = (0, row_bytes)
    first, last = byte + lowest, byte + lowest + span - 2 + size
    return Region(space, (columns,), (row + first // row_bytes, row + last // row_bytes + 1))


@dataclass(eq=False, slots=True)
class Cell(Generic[_State]):
    """A rectangle that every access so far has covered wholly or not at all."""

    written: _State
    read: _State
    covers: list["Cover[_State]"]

    def split(self) -> "Cell[_State]":
        part = Cell(self.written, self.read, self.covers.copy())
        for cover in self.covers:
            cover.cells.append(part)
        return part


@dataclass(eq=False, slots=True)
class Cover(Generic[_State]):
    """Some regions' cells. Until it is closed, the list grows as they are cut, and none merges."""

    regions: Sequence[Region]
    cells: list[Cell[_State]]


@dataclass(slots=True)
class _Column(Generic[_State]):
    """Each cell runs from its edge to the next. No region has reached beyond the last edge."""

    edges: list[float]
    cells: list[Cell[_State]]

    def split(self) -> "_Column[_State]":
        return _Column(self.edges.copy(), [cell.split() for cell in self.cells])


class _Splits(Protocol):
    def split(self) -> Self: ...


_Part = TypeVar("_Part", bound=_Splits)


def _cut(edges: list[float], parts: list[_Part], at: int) -> int:
    """The position of the part that starts here, which may have to be split off first."""
    position = bisect_right(edges, at)
    if edges[position - 1] == at:
        return position - 1
    edges.insert(position, at)
    parts.insert(position, parts[position - 1].split())
    return position


class Scoreboard(Generic[_State]):
    """A cell's two states are immutable values, which start as `initial`."""

    def __init__(self, initial: _State) -> None:
        self._initial = initial
        # Rows are cut column by column, so that one narrow operand does not cut the whole space.
        self._spaces: dict[Hashable, tuple[list[float], list[_Column[_State]]]] = {}

    def open(self, *regions: Region) -> Cover[_State]:
        cover: Cover[_State] = Cover(regions, [])
        for region in regions:
            cells = self._cells(region)
            cover.cells += cells
            for cell in cells:
                cell.covers.append(cover)
        return cover

    def close(self, cover: Cover[_State], is_written: bool) -> None:
        for cell in cover.cells:
            cell.covers.remove(cover)
        if is_written and len(cover.cells) > _FEW_CELLS:
            for region in cover.regions:
                self._merge(region)

    def clear(self, space: Hashable) -> None:
        """Gives its cells their first states again."""
        for column in self._spaces[space][1] if space in self._spaces else ():
            for cell in column.cells:
                cell.written = cell.read = self._initial

    def _cells(self, region: Region) -> list[Cell[_State]]:
        space, spans, (top, bottom) = region
        if space not in self._spaces:
            self._spaces[space] = [-inf], [_Column([0], [])]
        (edges, columns), top = self._spaces[space], max(top, 0)
        found: list[Cell[_State]] = []
        for first, end in spans if top < bottom else ():
            for column in columns[_cut(edges, columns, first) : _cut(edges, columns, end)]:
                rows, cells = column.edges, column.cells
                if bottom > rows[-1]:
                    rows.append(bottom)
                    cells.append(Cell(self._initial, self._initial, []))
                if top or bottom < rows[-1]:
                    cells = cells[_cut(rows, cells, top) : _cut(rows, cells, bottom)]
                found += cells
        return found

    def _merge(self, region: Region) -> None:
        space, spans, (top, bottom) = region
        edges, columns = self._spaces[space]
        for first, end in spans:
            left, right = bisect_left(edges, first), bisect_left(edges, end)
            for column in columns[left:right]:
                rows, cells = column.edges, column.cells
                for at in range(bisect_left(rows, bottom) - 1, bisect_left(rows, top), -1):
                    if _may_merge(cells[at - 1], cells[at]):
                        del rows[at], cells[at]
            for at in range(right - 1, left, -1):
                a, b = columns[at - 1], columns[at]
                if a.edges == b.edges and all(map(_may_merge, a.cells, b.cells)):
                    del edges[at], columns[at]


def _may_merge(a: Cell[_State], b: Cell[_State]) -> bool:
    return a.written == b.written and a.read == b.read and not (a.covers or b.covers)
