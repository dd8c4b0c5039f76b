"""The order in which a GEMM kernel visits its tiles, and how far each pointer then steps.

The kernel is output-stationary, with register blocking. It takes out's columns of blocks in turn,
and each block's sums stay in the accumulators while it walks K. in1's tiles are dear to convert,
as they must be transposed. So the top block of a column may store them back as bfp16ebs8, each
step's at the start of its own tiles, for the blocks below to pop. in0's are converted at each use,
unless that crowds slot S, as it does beside the stores of an f32 output. Then a pass before the
products packs all of in0 in place, as one stream of bfp16ebs8 for each row of blocks.

A plan holds no addresses, only steps, so the parts that are alike compare equal and become loops.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from itertools import islice, pairwise, product
from math import prod
from typing import NamedTuple, TypeAlias

from tilewright.hardware.tiling import round_up, split
from tilewright.hardware.xdna.buffers import BFP16, Buffer
from tilewright.hardware.xdna.core import ACCESS_BYTES, BFP16_TILE_BYTES, tile_count
from tilewright.hardware.xdna.fifos import POPS_PER_FILL

_WORTHWHILE = 0.95
"""Of the cycles, what converting once must leave at most to be worth overwriting an input."""

_MOST_HELD = 4
"""Tiles that packing can hold in accumulators, beside the one in hand."""

Steps: TypeAlias = tuple[int | None, ...]
"""What a pointer adds after each of some tiles."""


class Source(Enum):
    """How a block gets in1's tiles."""

    CONVERTED = auto()
    CONVERTED_AND_KEPT = auto()
    POPPED = auto()


class Pops(NamedTuple):
    tiles: int
    fills: int
    """Before the first."""
    skip: int | None
    """After the last, if the stream ends there."""


class Step(NamedTuple):
    """One tile of K."""

    in0: Steps | Pops
    in1: Steps | Pops
    kept: int | None
    """What the store FIFO skips after it has taken in1's tiles, if it takes them."""
    is_first: bool
    through_m: int
    """How many of in1's tiles, from the last, are widened in slot M and not in V."""


class Sums(NamedTuple):
    """A block of out."""

    rows: int
    columns: int
    steps: tuple[Step, ...]
    out: Steps


class Packing(NamedTuple):
    """What happens to in0 for one tile of its packed stream."""

    loads: Steps
    """Of this tile, unless it is held, and of any that its push would overwrite unread."""
    held: int
    """Which to push, of the tiles that are loaded and not yet pushed."""
    skip: int | None
    """If a flush follows, what the store FIFO then skips."""


@dataclass(frozen=True)
class GemmPlan:
    in0: Buffer
    in1: Buffer
    out: Buffer
    blocking: tuple[int, int]
    converts_once: bool | None
    """None means where that pays."""

    @property
    def is_bfp16(self) -> bool:
        return self.in0.type_name == BFP16

    @property
    def _depth(self) -> int:
        return tile_count(self.in0.shape[1])

    def _split(self, axis: int) -> list[range]:
        return list(split(range(tile_count(self.out.shape[axis])), self.blocking[axis]))

    @cached_property
    def overwrites_in1(self) -> bool:
        if self.is_bfp16 or len(self._split(0)) == 1:
            return False
        if self.converts_once is not None:
            return self.converts_once
        once = min(self._cycles(True, packs) for packs in (False, self._can_pack))
        return once <= _WORTHWHILE * self._cycles(False, False)

    @cached_property
    def overwrites_in0(self) -> bool:
        if not self.overwrites_in1 or not self._can_pack:
            return False
        return self._cycles(True, True) <= _WORTHWHILE * self._cycles(True, False)

    @property
    def _can_pack(self) -> bool:
        """The first panel's stream outruns the loads of its first row, by more with each step."""
        gain = self.blocking[0] * BFP16_TILE_BYTES - self.in0.tile_bytes
        return gain * self._depth <= _MOST_HELD * self.in0.tile_bytes

    def _cycles(self, keeps: bool, packs: bool) -> float:
        """Of the kernel, if it keeps in1 and packs in0."""
        top, below = (Source.CONVERTED_AND_KEPT, Source.POPPED) if keeps else [Source.CONVERTED] * 2
        tiles = tile_count(self.out.shape[0]) * self._depth
        return packs * tiles * BFP16_TILE_BYTES / ACCESS_BYTES + sum(
            self._block_cycles(len(rows), len(columns), below if rows.start else top, packs)
            for rows, columns in product(self._split(0), self._split(1))
        )

    def _block_cycles(self, rows: int, columns: int, source: Source, packs: bool) -> float:
        """By its busiest slot. Dependent sums are three cycles apart."""
        converted, staged = columns * (source is not Source.POPPED), rows * (not packs)
        kept = (columns + 1) * (source is Source.CONVERTED_AND_KEPT)
        step = max(3, rows * columns + converted, 2 * staged, 2 * converted, columns + 1)
        stores = rows * columns * self.out.tile_bytes // ACCESS_BYTES
        # With in0 passing through the spare accumulator, stores hide only in part.
        products = self._depth * step + stores * (source is Source.POPPED and not packs) / 2
        return max(products, self._depth * (staged + converted + kept) + stores)

    def panels(self) -> list[tuple[Packing, ...]]:
        """The pass that packs in0, if there is one."""
        return [tuple(self._panel(rows)) for rows in self._split(0) if self.overwrites_in0]

    def _packed_offset(self, p: int, r: int) -> int:
        """Each panel starts a line."""
        height = self.blocking[0]
        panel, row = divmod(p, height)
        start = panel * round_up(height * self._depth * BFP16_TILE_BYTES, ACCESS_BYTES)
        rows = min(height, tile_count(self.out.shape[0]) - panel * height)
        return start + (r * rows + row) * BFP16_TILE_BYTES

    def _panel(self, rows: range) -> Iterator[Packing]:
        tiles = [self.in0.offset(p, r) for r in range(self._depth) for p in rows]
        start, unread, loads = self._packed_offset(rows.start, 0), list(tiles), list[list[int]]()
        for number, tile in enumerate(tiles, 1):
            end = start + number * BFP16_TILE_BYTES
            loads.append([found for found in unread if found == tile or found < end])
            unread = [found for found in unread if found not in loads[-1]]
        held: list[int] = []
        steps = _steps(loads, self.in0.offset(rows.stop, 0))
        for number, (tile, loaded, step) in enumerate(zip(tiles, loads, steps, strict=True), 1):
            held += loaded
            flushes = number % POPS_PER_FILL == 0 or number == len(tiles)
            skip = -number * BFP16_TILE_BYTES % ACCESS_BYTES if flushes else None
            yield Packing(step, held.index(tile), skip)
            held.remove(tile)

    def columns(self) -> list[tuple[Sums, ...]]:
        columns = [(found, self._split(0)) for found in self._split(1)]
        # A block one tile wide is held up by in0's loads. So an odd tile joins the column before.
        (last, _), width = columns[-1], self.blocking[1] + 1
        is_loaded = self.overwrites_in1 and not self.overwrites_in0
        if is_loaded and len(last) == 1 and last.start and width <= prod(self.blocking):
            rows = split(range(tile_count(self.out.shape[0])), prod(self.blocking) // width)
            columns[-2:] = [(range(last.stop - width, last.stop), list(rows))]
        return [tuple(self._column(*found, len(columns) == 1)) for found in columns]

    def _column(self, columns: range, blocks: list[range], is_only: bool) -> Iterator[Sums]:
        keeps = self.overwrites_in1
        # The last of several columns steps on as the others do, and so can share their loop.
        starts = [*((rows.start, columns.start) for rows in blocks[1:]), (0, columns.stop)]
        for rows, following in zip(blocks, starts, strict=True):
            source = Source.POPPED if keeps and rows.start else Source.CONVERTED
            source = Source.CONVERTED_AND_KEPT if keeps and not rows.start else source
            ends = is_only and rows is blocks[-1]
            yield self._sums(rows, columns, source, None if ends else following)

    def _sums(
        self, rows: range, columns: range, source: Source, following: tuple[int, int] | None
    ) -> Sums:
        """`following` is the first tile of the next block."""
        depth, (row, column) = range(self._depth), following or (0, 0)
        if source is Source.CONVERTED_AND_KEPT:
            column = columns.stop
        in0_offset = self._packed_offset if self.overwrites_in0 else self.in0.offset
        in0 = [[in0_offset(p, r) for p in rows] for r in depth]
        in1 = [[self.in1.offset(r, q) for q in columns] for r in depth]
        out = [self.out.offset(*tile) for tile in product(rows, columns)]
        ends = (
            in0_offset(row, 0),
            self.in1.offset(0, column),
            following and self.out.offset(*following),
        )
        if following is None:
            ends = (None, None, None)
        is_packed = self.is_bfp16 or self.overwrites_in0
        a = self._pops(in0, ends[0], self.in0) if is_packed else _steps(in0, ends[0])
        gaps = _gaps(in1, ends[1])
        if self.is_bfp16:
            b = self._pops(in1, ends[1], self.in1)
        elif source is Source.POPPED:
            b = [Pops(len(columns), 1, gap) for gap in gaps]
        else:
            b = _steps(in1, ends[1])
        # The way through M is five cycles shorter, but holds the staging accumulator for longer.
        # That pays where nothing comes after a tile, and in a kernel that is all latency.
        is_all = following is None and not rows.start and len(depth) == 1
        last_through_m = len(columns) if is_all else int(following is None)
        steps = (
            Step(
                a[r],
                b[r],
                gaps[r] if source is Source.CONVERTED_AND_KEPT else None,
                r == 0,
                last_through_m * (r == depth[-1]),
            )
            for r in depth
        )
        return Sums(len(rows), len(columns), tuple(steps), _steps([out], ends[2])[0])

    def _pops(self, tiles: Sequence[Sequence[int]], end: int | None, matrix: Buffer) -> list[Pops]:
        """A panel is one stream. If it may start within a line, its first fill falls short."""
        count, height = len(tiles[0]), self.blocking[matrix is self.in1]
        is_aligned = height * len(tiles) * BFP16_TILE_BYTES % ACCESS_BYTES == 0
        fills = [int(r % (POPS_PER_FILL // count) == 0) for r in range(len(tiles))]
        # A fill adds nothing to a FIFO that is over half full, so an odd width fills at each step.
        fills = [1] * len(tiles) if POPS_PER_FILL % count else fills
        fills[0] += self.is_bfp16 and not is_aligned
        skips = [*[None] * (len(tiles) - 1), _gaps(tiles, end)[-1]]
        return [Pops(count, *pair) for pair in zip(fills, skips, strict=True)]


def _steps(tiles: Sequence[Sequence[int]], end: int | None) -> list[Steps]:
    """From the offsets of each step's tiles, and the offset that comes after them all."""
    offsets = [offset for found in tiles for offset in found]
    last = None if end is None else end - offsets[-1]
    steps = iter([*(b - a for a, b in pairwise(offsets)), last])
    return [tuple(islice(steps, len(found))) for found in tiles]


def _gaps(tiles: Sequence[Sequence[int]], end: int | None) -> list[int | None]:
    """From the end of each step's tiles, as bfp16ebs8, to the start of the next step's."""
    starts = [*(found[0] for found in tiles[1:]), end]
    return [
        None if start is None else start - found[0] - len(found) * BFP16_TILE_BYTES
        for found, start in zip(tiles, starts, strict=True)
    ]
