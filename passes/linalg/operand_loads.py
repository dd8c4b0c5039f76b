"""Emits the loads of a product's operands, with K on the partitions.

A block is kept as a stack of tiles in one allocation. An operand whose K is contiguous in HBM is
transposed on the way, by the DMA engines, by Vector or through PSUM.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import SSAValue

from tilewright.analysis.indices import Axis, Index
from tilewright.dialects import nki
from tilewright.dialects.memrefs import memref_type
from tilewright.hardware.element_types import F32, ElementType
from tilewright.hardware.neuron.blocking.cost_model import tiles_by_dma
from tilewright.hardware.neuron.blocking.schedule import GemmOperand, Loading, Schedule
from tilewright.hardware.neuron.tiles import PARTITIONS, QUADRANT_PARTITIONS, Memory
from tilewright.hardware.strides import Pair
from tilewright.hardware.tiling import ceil_divide
from tilewright.passes.builder import Builder
from tilewright.passes.linalg.accesses import Access
from tilewright.passes.linalg.hbm_views import HbmViews
from tilewright.passes.linalg.tiles import Span, alloc_tile, slice_of, tile_loops


class TileRun(NamedTuple):
    """Tiles of one height, which follow one another in a stack."""

    tiles: Span
    height: int


def tile_runs(depth: int, height: int) -> list[TileRun]:
    """The whole tiles of a block, and then the ragged one, in so far as it has them."""
    whole, rest = divmod(depth, height)
    found = [TileRun(Span.whole(whole), height), TileRun(Span(Index(whole), 1), rest)]
    return [run for run in found if run.tiles.size and run.height]


def new_stack(
    b: Builder, name: str, rows: int, height: int, width: int, element_type: ElementType
) -> SSAValue:
    """Holds `[rows, width]` as tiles side by side. A single one has no dimension to number it."""
    count = ceil_divide(rows, height)
    shape = (height, count, width) if count > 1 else (rows, width)
    return alloc_tile(b, name, shape, element_type)


def stack_part(
    b: Builder, stack: SSAValue, rows: Span | int, tiles: Span | Index, columns: Span, step: int = 1
) -> SSAValue:
    rows = Span.whole(rows) if isinstance(rows, int) else rows
    if memref_type(stack).get_num_dims() == 2:
        return slice_of(b, stack, [rows, columns], step)
    if isinstance(tiles, Span) and tiles.size == 1:
        tiles = tiles.start
    return slice_of(b, stack, [rows, tiles, columns], step)


@dataclass(frozen=True)
class OperandLoader:
    b: Builder
    hbm: HbmViews
    schedule: Schedule
    operand: GemmOperand
    tensor: Access
    k: Axis
    side: Axis
    tile_k: int

    def allocate(self, width: int) -> SSAValue:
        name, depth, height = f"{self.tensor.name}_tiles", self.schedule.blocking.k, self.tile_k
        return new_stack(self.b, name, depth, height, width, self.operand.tile_type)

    def load(self, stack: SSAValue, depth: Span, width: Span) -> None:
        runs = tile_runs(depth.size, self.tile_k)
        if not self.operand.needs_transpose:
            for run in runs:
                self._copy(stack, run, self._rows(run).within(depth), width)
            return
        whole = depth.size // self.tile_k
        if count := tiles_by_dma(self.operand, self.schedule.blocking.loading, whole):
            first = TileRun(Span.whole(count), self.tile_k)
            self._transpose_by_dma(stack, first, self._rows(first).within(depth), width)
            runs[:1] = [TileRun(Span(Index(count), whole - count), self.tile_k)] * (count < whole)
        if runs:
            self._transpose_on_chip(stack, runs, depth, width)

    @property
    def _is_interleaved(self) -> bool:
        return self.schedule.blocking.loading is Loading.INTERLEAVED

    def _rows(self, run: TileRun) -> Span:
        return Span(run.tiles.start * self.tile_k, run.tiles.size * run.height)

    def _copy(self, stack: SSAValue, run: TileRun, rows: Span, width: Span) -> None:
        b, at_once = self.b, run.tiles.size if self._is_interleaved else 1
        for loop in tile_loops(b, "k", run.tiles.size, at_once):
            with loop as tiles:
                part = Span(tiles.start * run.height, tiles.size * run.height).within(rows)
                taken = tiles.within(run.tiles)
                dst = stack_part(b, stack, run.height, taken, Span.whole(width.size))
                src = self.hbm.block(self.tensor, {self.k: part, self.side: width})
                b.insert(nki.DmaCopyOp(dst=dst, src=src))

    def _transpose_by_dma(self, stack: SSAValue, run: TileRun, rows: Span, width: Span) -> None:
        across = Pair(self.tensor.steps[self.side], width.size)
        tiles = [Pair(run.height, run.tiles.size)] if run.tiles.size > 1 else []
        pairs = [across, *tiles, Pair(1, run.height)]
        self.b.insert(
            nki.DmaTransposeOp(
                dst=stack_part(self.b, stack, run.height, run.tiles, Span.whole(width.size)),
                src=self.hbm.pattern(self.tensor, {self.side: width, self.k: rows}, pairs),
            )
        )

    def _transpose_on_chip(
        self, stack: SSAValue, runs: Sequence[TileRun], depth: Span, width: Span
    ) -> None:
        b, name = self.b, f"{self.tensor.name}_rows"
        skipped = self._rows(runs[0]).start.constant
        depth = Span(depth.start + skipped, depth.size - skipped)
        for loop in tile_loops(b, "row", width.size, PARTITIONS):
            with loop as columns:
                staged = alloc_tile(b, name, (columns.size, depth.size), self.operand.tile_type)
                spans = {self.side: columns.within(width), self.k: depth}
                b.insert(nki.DmaCopyOp(dst=staged, src=self.hbm.block(self.tensor, spans)))
                for run in runs:
                    if self.schedule.blocking.loading is Loading.VECTOR_TRANSPOSE:
                        self._transpose_squares(stack, staged, run, columns)
                    else:
                        self._transpose_tiles(stack, staged, run, columns, skipped)

    def _transpose_squares(
        self, stack: SSAValue, staged: SSAValue, run: TileRun, columns: Span
    ) -> None:
        b, ((first, count), height) = self.b, run
        with b.affine_loop("k", count) as number:
            tile = Span((first + number) * self.tile_k, height)
            for outer in tile_loops(b, "quadrant", height, QUADRANT_PARTITIONS):
                with outer as rows:
                    for inner in tile_loops(b, "part", columns.size, QUADRANT_PARTITIONS):
                        with inner as part:
                            data = slice_of(b, staged, [part, rows.within(tile)])
                            dst = stack_part(b, stack, rows, first + number, part.within(columns))
                            b.insert(nki.NcTransposeOp(dst=dst, data=data, engine="vector"))

    def _transpose_tiles(
        self, stack: SSAValue, staged: SSAValue, run: TileRun, columns: Span, skipped: int
    ) -> None:
        b, name, ((first, count), height) = self.b, f"{self.tensor.name}_transposed", run
        in_psum = (
            self.operand.tile_type if self.schedule.product.generation.has_exact_transpose else F32
        )
        spacing, step = (1, count) if self._is_interleaved else (height, 1)
        with b.affine_loop("k", count) as number:
            part = Span(number * spacing - skipped, height).within(self._rows(run))
            data = slice_of(b, staged, [Span.whole(columns.size), part], step)
            # A transposed 8-bit element takes 16 bits of PSUM.
            pitch = ceil_divide(2, in_psum.size)
            bank = alloc_tile(b, name, (height, pitch * columns.size), in_psum, Memory.PSUM)
            flipped = slice_of(b, bank, [Span.whole(height), Span.whole(columns.size)], pitch)
            b.insert(nki.NcTransposeOp(dst=flipped, data=data, engine="tensor"))
            target = stack_part(b, stack, height, first + number, columns)
            b.insert(nki.TensorCopyOp(dst=target, src=flipped))
