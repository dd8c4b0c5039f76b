"""Writes the loops of a blocked product. `hardware/neuron/blocking/schedule.py` shows them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

from xdsl.ir import SSAValue

from tilewright.analysis.indices import Axis, Index
from tilewright.dialects import nki
from tilewright.hardware.element_types import F32
from tilewright.hardware.neuron.blocking.schedule import Schedule, ceil_divide
from tilewright.hardware.neuron.tiles import Memory
from tilewright.passes.linalg.builder import Builder, Span
from tilewright.passes.linalg.finishing import Finisher
from tilewright.passes.linalg.kernels import Kernel
from tilewright.passes.linalg.operands import OperandLoader, Stack
from tilewright.passes.linalg.transfers import Hbm

_Item = TypeVar("_Item")


class _Side(NamedTuple):
    """The result's rows or its columns."""

    name: str
    loader: OperandLoader
    block: int


class _Panel(NamedTuple):
    """The part of an operand that is on chip."""

    stacks: Sequence[Stack]
    block: Span
    """Of the result's rows or columns."""
    part: Span
    """Of that block."""


class ProductWriter:
    def __init__(
        self, builder: Builder, hbm: Hbm, kernel: Kernel, m: Axis, n: Axis, schedule: Schedule
    ) -> None:
        assert kernel.factors is not None
        _, a, b, k = kernel.factors
        sides = [("m", a, m), ("n", b, n)][:: -1 if schedule.is_transposed else 1]
        product, blocking = self._product, self._blocking = schedule.product, schedule.blocking
        self._builder = builder
        self._rows, self._columns = (
            _Side(name, OperandLoader(builder, hbm, schedule, operand, tensor, k, axis), block)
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
        product, depth, partials = self._product, self._blocking.k, None
        if earlier := ceil_divide(product.k, depth) - 1:
            rows, columns = self._by_role(held, streamed)
            height, count = min(product.tile_m, rows.size), ceil_divide(rows.size, product.tile_m)
            shape = (height, *[count][count == 1 :], columns.size)
            partials = Stack(self._builder.tile("partials", shape, F32), height, count)
        for number in self._builder.loop("k_block", earlier):
            for panels in self._panels(held, streamed, Span(number * depth, depth), False):
                assert partials is not None
                self._accumulate(*panels, partials, number)
        last = Span(Index(earlier * depth), product.k - earlier * depth)
        for panels in self._panels(held, streamed, last, True):
            self._finish(*panels, partials)

    def _panels(
        self, held: Span, streamed: Span, depth: Span, is_last: bool
    ) -> Iterator[tuple[_Panel, _Panel]]:
        """Loads the held block and then each strip. Yields the stationary and the moving one."""
        held_side, streamed_side = self._by_role(self._rows, self._columns)
        kept = _Panel(held_side.loader.load(depth, held), held, Span.whole(held.size))
        if is_last and held_side is self._columns:
            self._finisher.start_columns(held)
        for strip in self._builder.split(
            f"{streamed_side.name}_strip", streamed.size, self._blocking.strip
        ):
            stacks = streamed_side.loader.load(depth, strip.within(streamed))
            if is_last and streamed_side is self._columns:
                self._finisher.start_columns(strip.within(streamed))
            yield self._by_role(kept, _Panel(stacks, streamed, strip))

    def _row_tiles(self, panel: _Panel) -> Iterator[Span]:
        return self._builder.split(self._rows.name, panel.part.size, self._product.tile_m)

    def _column_tiles(self, panel: _Panel) -> Iterator[Span]:
        return self._builder.split(self._columns.name, panel.part.size, self._product.tile_n)

    def _accumulate(
        self, stationary: _Panel, moving: _Panel, partials: Stack, number: Index
    ) -> None:
        builder = self._builder
        for rows in self._row_tiles(stationary):
            for columns in self._column_tiles(moving):
                sums = self._multiply(stationary, moving, rows, columns)
                total = self._partial(
                    partials, rows.within(stationary.part), columns.within(moving.part)
                )
                for is_first in builder.is_zero(number):
                    if is_first:
                        builder.instruction(nki.TensorCopyOp, dst=total, src=sums)
                    else:
                        builder.instruction(
                            nki.TensorTensorOp, dst=total, data1=total, data2=sums, op="add"
                        )

    def _finish(self, stationary: _Panel, moving: _Panel, partials: Stack | None) -> None:
        for rows in self._row_tiles(stationary):
            in_block = rows.within(stationary.part)
            with self._finisher.row(
                in_block.within(stationary.block), moving.part.within(moving.block)
            ) as finish:
                for columns in self._column_tiles(moving):
                    sums = [self._multiply(stationary, moving, rows, columns)]
                    if partials:
                        sums.append(self._partial(partials, in_block, columns.within(moving.part)))
                    finish(columns, sums)

    def _partial(self, partials: Stack, rows: Span, columns: Span) -> SSAValue:
        number = rows.start // self._product.tile_m
        subscripts = partials._replace(height=rows.size).subscripts(number, columns)
        return self._builder.part(partials.tile, subscripts)

    def _multiply(self, stationary: _Panel, moving: _Panel, rows: Span, columns: Span) -> SSAValue:
        builder = self._builder
        sums = builder.tile("sums", (rows.size, columns.size), F32, Memory.PSUM)
        for left, right in zip(stationary.stacks, moving.stacks, strict=True):
            for tiles in builder.split("k", left.count, self._product.tiles_per_matmul):
                number = tiles if tiles.size > 1 else tiles.start
                builder.instruction(
                    nki.NcMatmulOp,
                    dst=sums,
                    stationary=builder.part(left.tile, left.subscripts(number, rows)),
                    moving=builder.part(right.tile, right.subscripts(number, columns)),
                    perf_mode="double_row" if tiles.size > 1 else None,
                )
        return sums
