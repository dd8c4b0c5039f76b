"""Writes the loads of a product's operands, with K on the partitions."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import SSAValue

from tilewright.analysis.indices import Axis, Index
from tilewright.dialects import nki
from tilewright.hardware.element_types import F32
from tilewright.hardware.neuron.blocking.estimate import is_transposed_by_dma
from tilewright.hardware.neuron.blocking.schedule import Loading, Operand, Schedule, pieces
from tilewright.hardware.neuron.tiles import PARTITIONS, PSUM_BANKS, Memory
from tilewright.hardware.strides import Pair
from tilewright.passes.linalg.builder import Builder, Span
from tilewright.passes.linalg.tensors import Tensor
from tilewright.passes.linalg.transfers import Hbm


class Stack(NamedTuple):
    """Tiles of the same height, which follow one another along K."""

    tile: SSAValue
    height: int
    count: int

    def subscripts(self, number: Index | Span, columns: Span) -> list[Span | Index]:
        """A stack of one has no dimension for the tile's number."""
        return [Span.whole(self.height), *[number][self.count == 1 :], columns]


@dataclass(frozen=True)
class OperandLoader:
    builder: Builder
    hbm: Hbm
    schedule: Schedule
    operand: Operand
    tensor: Tensor
    k: Axis
    side: Axis

    def load(self, depth: Span, width: Span) -> list[Stack]:
        """The whole tiles of a block, and then the ragged one, in so far as it has them."""
        loading, layers = self.schedule.blocking.loading, list(self._layers(depth, width.size))
        if is_transposed_by_dma(self.operand, loading):
            for stack, rows in layers:
                self._transpose_by_dma(stack, rows.within(depth), width)
        elif self.operand.needs_transpose:
            self._transpose_on_chip(layers, depth, width)
        else:
            for stack, rows in layers:
                self._copy(stack, rows.within(depth), width)
        return [stack for stack, _ in layers]

    def _layers(self, depth: Span, width: int) -> Iterator[tuple[Stack, Span]]:
        first, name = 0, f"{self.tensor.name}_tiles"
        for count, height in pieces(depth.size, self.schedule.product.tile_k):
            shape = (height, *[count][count == 1 :], width)
            tile = self.builder.tile(name, shape, self.operand.tile_type)
            yield Stack(tile, height, count), Span(Index(first), count * height)
            first, name = count * height, f"{self.tensor.name}_edge"

    @property
    def _is_interleaved(self) -> bool:
        return self.schedule.blocking.loading is Loading.INTERLEAVED

    def _copy(self, stack: Stack, rows: Span, width: Span) -> None:
        builder = self.builder
        if self._is_interleaved:
            source = self.hbm.block(self.tensor, {self.k: rows, self.side: width})
            builder.instruction(nki.DmaCopyOp, dst=stack.tile, src=source)
            return
        for number in builder.loop("k", stack.count):
            part = Span(number * stack.height, stack.height).within(rows)
            builder.instruction(
                nki.DmaCopyOp,
                dst=builder.part(stack.tile, stack.subscripts(number, Span.whole(width.size))),
                src=self.hbm.block(self.tensor, {self.k: part, self.side: width}),
            )

    def _transpose_by_dma(self, stack: Stack, rows: Span, width: Span) -> None:
        spans = {self.side: width, self.k: rows}
        across = Pair(self.tensor.steps[self.side], width.size)
        tiles = [Pair(stack.height, stack.count)] if stack.count > 1 else []
        source = self.hbm.pattern(self.tensor, spans, [across, *tiles, Pair(1, stack.height)])
        self.builder.instruction(nki.DmaTransposeOp, dst=stack.tile, src=source)

    def _transpose_on_chip(
        self, layers: list[tuple[Stack, Span]], depth: Span, width: Span
    ) -> None:
        builder, name, tile_type = self.builder, self.tensor.name, self.operand.tile_type
        in_psum = tile_type if self.schedule.product.generation.has_exact_transpose else F32
        for columns in builder.split("row", width.size, PARTITIONS):
            staged = builder.tile(f"{name}_rows", (columns.size, depth.size), tile_type)
            source = self.hbm.block(self.tensor, {self.side: columns.within(width), self.k: depth})
            builder.instruction(nki.DmaCopyOp, dst=staged, src=source)
            for stack, rows in layers:
                spacing, step = (1, stack.count) if self._is_interleaved else (stack.height, 1)
                for number in builder.loop("k", stack.count):
                    part = Span(number * spacing, stack.height).within(rows)
                    data = builder.part(staged, [Span.whole(columns.size), part], step)
                    # With fewer banks, each transpose would wait for the copy before the last.
                    flipped = builder.tile(
                        f"{name}_transposed",
                        (stack.height, columns.size),
                        in_psum,
                        Memory.PSUM,
                        PSUM_BANKS // 2,
                    )
                    builder.instruction(nki.NcTransposeOp, dst=flipped, data=data, engine="tensor")
                    target = builder.part(stack.tile, stack.subscripts(number, columns))
                    builder.instruction(nki.TensorCopyOp, dst=target, src=flipped)
