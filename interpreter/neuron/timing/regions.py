"""Cuts memories into cells, such that two operands overlap if they have a cell in common."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import lru_cache
from math import prod
from typing import NamedTuple, TypeAlias

from tilewright.hardware.neuron.psum import banks_of
from tilewright.hardware.neuron.tiles import Memory
from tilewright.hardware.strides import Pair, coalesce, reach
from tilewright.interpreter.neuron.timing.record import Operand

Span: TypeAlias = tuple[int, int]
"""From the first position up to, but without, the second."""

_MOST_SPANS = 64
"""An operand in more pieces than this counts as covering the gaps between them."""


class Region(NamedTuple):
    """The same spans in each of some consecutive rows of a space."""

    space: Hashable
    spans: tuple[Span, ...]
    rows: Span = (0, 1)


def region_of(operand: Operand) -> Region:
    """Bytes of SBUF or of a tensor in HBM, and whole banks of PSUM."""
    home = operand.home
    if not home.memory.is_on_chip:
        return _box(operand)
    partition, byte = operand.start
    pieces = _pieces(operand.steps[1:], operand.shape[1:], operand.element_size)
    spans = tuple([(byte + first, byte + end) for first, end in pieces])
    if home.memory is Memory.PSUM:
        banks = banks_of(spans[0][0], spans[-1][1] - spans[0][0])
        spans = ((banks.start, banks.stop),)
    space = (home.memory, operand.core) if home.place else home
    return Region(space, spans, (partition, partition + operand.shape[0]))


@lru_cache(maxsize=1024)
def _pieces(steps: tuple[int, ...], shape: tuple[int, ...], size: int) -> Sequence[Span]:
    """The bytes that a pattern covers, from its first element, in ascending order."""
    pairs = list(map(Pair, steps, shape))
    lowest, span = reach(pairs)
    *outer, inner = coalesce(sorted((Pair(abs(s), n) for s, n in pairs if s), reverse=True))
    if prod(pair.length for pair in outer) > _MOST_SPANS:
        return [(lowest * size, (lowest + span) * size)]
    starts, length = {lowest}, reach([inner])[1]
    for step, count in outer:
        starts = {start + step * index for start in starts for index in range(count)}
    return [(start * size, (start + length) * size) for start in sorted(starts)]


def _box(operand: Operand) -> Region:
    """The rows and columns around an operand in HBM."""
    home, size = operand.home, operand.element_size
    pairs = [Pair(step * size, length) for step, length in operand.pairs]
    row, byte = operand.start
    left, width = reach(pair for pair in pairs if pair.step % home.row_bytes)
    lowest, span = reach(pairs)
    columns = (byte + left, byte + left + width - 1 + size)
    if columns[0] < 0 or columns[1] > home.row_bytes:
        columns = (0, home.row_bytes)
    first, last = byte + lowest, byte + lowest + span - 2 + size
    return Region(
        home, (columns,), (row + first // home.row_bytes, row + last // home.row_bytes + 1)
    )


def cells_of(regions: Iterable[Region]) -> tuple[Mapping[Region, Sequence[int]], int]:
    """The numbers of each region's cells, and how many cells there are."""
    spaces: dict[Hashable, list[Region]] = defaultdict(list)
    for region in dict.fromkeys(regions):
        spaces[region.space].append(region)
    cells: dict[Region, list[int]] = defaultdict(list)
    count = 0
    for space in spaces.values():
        # Rows are cut column by column, so that one narrow operand does not cut the whole space.
        edges = sorted({edge for region in space for span in region.spans for edge in span})
        columns: dict[int, list[Region]] = defaultdict(list)
        for region in space:
            for first, end in region.spans:
                for column in range(bisect_left(edges, first), bisect_left(edges, end)):
                    columns[column].append(region)
        for column in columns.values():
            rows = sorted({edge for region in column for edge in region.rows})
            for region in column:
                first, end = region.rows
                cells[region] += range(
                    count + bisect_left(rows, first), count + bisect_left(rows, end)
                )
            count += len(rows) - 1
    return cells, count
