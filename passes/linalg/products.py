"""Writes the loops of a blocked product. `hardware/neuron/blocking/schedule.py` shows them."""

from collections import Counter
from collections.abc import Iterator
from typing import ClassVar, NamedTuple, TypeVar

from xdsl.dialects import memref
from xdsl.dialects.builtin import IntegerAttr, i64
from xdsl.ir import Block, SSAValue

from tilewright.analysis.control import enclosing_loops
from tilewright.analysis.indices import Axis, Index
from tilewright.dialects import nki
from tilewright.dialects.memrefs import memory_of
from tilewright.dialects.placement import BUFFERS
from tilewright.hardware.element_types import F32
from tilewright.hardware.neuron.blocking.schedule import Schedule
from tilewright.hardware.neuron.tiles import PSUM_BANKS, Memory
from tilewright.hardware.tiling import ceil_divide
from tilewright.passes.linalg.builder import Builder, Span
from tilewright.passes.linalg.finishing import Finisher
from tilewright.passes.linalg.kernels import Kernel
from tilewright.passes.linalg.operands import OperandLoader, layers_of, new_stack, stack_part
from tilewright.passes.linalg.transfers import Hbm

_Item = TypeVar("_Item")


class _Side(NamedTuple):
    """The result's rows or its columns."""

    name: str
    loader: OperandLoader
    block: int


class Panel(NamedTuple):
    """The part of an operand that is on chip."""

    stack: SSAValue
    block: Span
    """Of the result's rows or columns."""
    part: Span
    """Of that block."""

    @property
    def span(self) -> Span:
        return self.part.within(self.block)


def deepen_psum(block: Block) -> None:
    """With two banks, the Tensor engine waits for short sums and for transposes to be read out.

    Spare buffers are taken for a whole loop, so only a tile that is alone in its loop gets more.
    """
    tiles = [
        op
        for op in block.walk()
        if isinstance(op, memref.AllocOp) and memory_of(op.memref.type) is Memory.PSUM
    ]
    sharing = Counter(loop.op for tile in tiles for loop in enclosing_loops(tile))
    for tile in tiles:
        if (loops := enclosing_loops(tile)) and sharing[loops[-1].op] == 1:
            tile.attributes[BUFFERS] = IntegerAttr(PSUM_BANKS // 2, i64)


class ProductWriter:
    LOADER: ClassVar[type[OperandLoader]] = OperandLoader

    def __init__(
        self, builder: Builder, hbm: Hbm, kernel: Kernel, m: Axis, n: Axis, schedule: Schedule
    ) -> None:
        assert kernel.factors is not None
        _, a, b, k = kernel.factors
        sides = [("m", a, m), ("n", b, n)][:: -1 if schedule.is_transposed else 1]
        product, blocking = self._product, self._blocking = schedule.product, schedule.blocking
        self._builder, self._last_block = builder, ceil_divide(product.k, blocking.k) - 1
        self._last_depth = product.k - self._last_block * blocking.k
        self._rows, self._columns = (
            _Side(name, self.LOADER(builder, hbm, schedule, operand, tensor, k, axis), block)
            for (name, tensor, axis), operand, block in zip(
                sides, (product.stationary, product.moving), (blocking.m, blocking.n), strict=True
            )
        )
        self._finisher = Finisher(
            builder, hbm, kernel, sides[0][2], sides[1][2], product.tile_m, product.generation
        )

    def _by_role(self, rows: _Item, columns: _Item) -> tuple[_Item, _Item]:
        """The held side's and the streamed side's, and the other way round."""
        return (rows, columns) if self._blocking.holds_stationary else (columns, rows)

    def write(self) -> None:
        held, streamed = self._by_role(self._rows, self._columns)
        for outer in self._blocks(streamed):
            for inner in self._blocks(held):
                self._write_block(inner, outer)

    def _blocks(self, side: _Side) -> Iterator[Span]:
        return self._builder.split(f"{side.name}_block", side.loader.side.extent, side.block)

    def _write_block(self, held: Span, streamed: Span) -> None:
        """The last block of K is a branch, so that each tile's buffers keep their turns."""
        builder, product, partials = self._builder, self._product, None
        held_side, streamed_side = self._by_role(self._rows, self._columns)
        if self._last_block:
            rows, columns = self._by_role(held, streamed)
            partials = new_stack(builder, "partials", rows.size, product.tile_m, columns.size, F32)
        if held_side is self._columns:
            self._finisher.start_columns(held)
        for number in builder.loop("k_block", self._last_block + 1):
            kept = self._load(held_side, number, held, Span.whole(held.size))
            for strip in builder.split(
                f"{streamed_side.name}_strip", streamed.size, self._blocking.strip
            ):
                stationary, moving = self._by_role(
                    kept, self._load(streamed_side, number, streamed, strip)
                )
                for is_last in builder.is_equal(number, self._last_block):
                    if partials is not None and not is_last:
                        self._accumulate(stationary, moving, partials, number)
                        continue
                    if streamed_side is self._columns:
                        self._finisher.start_columns(moving.span)
                    self._finish(stationary, moving, partials)

    def _load(self, side: _Side, number: Index, block: Span, part: Span) -> Panel:
        depth, panel = self._blocking.k, Panel(side.loader.allocate(part.size), block, part)
        is_even = self._last_depth == depth
        for is_short in [False] if is_even else self._builder.is_equal(number, self._last_block):
            rows = Span(number * depth, depth)
            if is_short:
                rows = Span(Index(self._last_block * depth), self._last_depth)
            side.loader.load(panel.stack, rows, panel.span)
        return panel

    def _row_tiles(self, panel: Panel) -> Iterator[Span]:
        return self._builder.split(self._rows.name, panel.part.size, self._product.tile_m)

    def _column_tiles(self, panel: Panel) -> Iterator[Span]:
        return self._builder.split(self._columns.name, panel.part.size, self._product.tile_n)

    def _accumulate(
        self, stationary: Panel, moving: Panel, partials: SSAValue, number: Index
    ) -> None:
        builder = self._builder
        for rows in self._row_tiles(stationary):
            for columns in self._column_tiles(moving):
                sums = self._multiply(stationary, moving, rows, columns, self._blocking.k)
                total = self._partial(
                    partials, rows.within(stationary.part), columns.within(moving.part)
                )
                for is_first in builder.is_equal(number, 0) if self._last_block > 1 else [True]:
                    if is_first:
                        builder.instruction(nki.TensorCopyOp, dst=total, src=sums)
                    else:
                        builder.instruction(
                            nki.TensorTensorOp, dst=total, data1=total, data2=sums, op="add"
                        )

    def _finish(self, stationary: Panel, moving: Panel, partials: SSAValue | None) -> None:
        product = self._product
        for rows in self._row_tiles(stationary):
            with self._finisher.row(rows.within(stationary.span), moving.span) as finish:
                for columns in self._column_tiles(moving):
                    sums = [self._multiply(stationary, moving, rows, columns, self._last_depth)]
                    if partials is not None:
                        in_block = rows.within(stationary.part), columns.within(moving.part)
                        sums.append(self._partial(partials, *in_block))
                    turn = (
                        columns.start // product.tile_n % 2 if product.shares_readout else Index()
                    )
                    for on_scalar in self._builder.is_equal(turn, 0):
                        finish(columns, sums, on_scalar)

    def _partial(self, partials: SSAValue, rows: Span, columns: Span) -> SSAValue:
        number = rows.start // self._product.tile_m
        return stack_part(self._builder, partials, rows.size, number, columns)

    def _multiply(
        self, stationary: Panel, moving: Panel, rows: Span, columns: Span, depth: int
    ) -> SSAValue:
        builder = self._builder
        sums = builder.tile("sums", (rows.size, columns.size), F32, Memory.PSUM)
        for tiles, height in layers_of(depth, self._product.tile_k):
            for some in builder.split("k", tiles.size, self._product.tiles_per_matmul):
                builder.instruction(
                    nki.NcMatmulOp,
                    dst=sums,
                    stationary=stack_part(
                        builder, stationary.stack, height, some.within(tiles), rows
                    ),
                    moving=stack_part(builder, moving.stack, height, some.within(tiles), columns),
                    perf_mode="double_row" if some.size > 1 else None,
                )
        return sums
