"""Writes the loads of a product's operands, with K on the partitions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import SSAValue

from tilewright.analysis.indices import Axis, Index
from tilewright.dialects import nki
from tilewright.dialects.memrefs import memref_type
from tilewright.hardware.element_types import F32, ElementType
from tilewright.hardware.neuron.blocking.estimate import is_transposed_by_dma
from tilewright.hardware.neuron.blocking.schedule import Loading, Operand, Schedule
from tilewright.hardware.neuron.tiles import PARTITIONS, Memory
from tilewright.hardware.strides import Pair
from tilewright.hardware.tiling import ceil_divide
from tilewright.passes.linalg.builder import Builder, Span
from tilewright.passes.linalg.tensors import Tensor
from tilewright.passes.linalg.transfers import Hbm


class Layer(NamedTuple):
    """Tiles of one height, which follow one another in a stack."""

    tiles: Span
    height: int


def layers_of(depth: int, height: int) -> list[Layer]:
    """The whole tiles of a block, and then the ragged one, in so far as it has them."""
    whole, rest = divmod(depth, height)
    found = [Layer(Span.whole(whole), height), Layer(Span(Index(whole), 1), rest)]
    return [layer for layer in found if layer.tiles.size and layer.height]


def new_stack(
    builder: Builder, name: str, rows: int, height: int, width: int, element_type: ElementType
) -> SSAValue:
    """Holds `[rows, width]` as tiles side by side. A single one has no dimension to number it."""
    count = ceil_divide(rows, height)
    shape = (height, count, width) if count > 1 else (rows, width)
    return builder.tile(name, shape, element_type)


def stack_part(
    builder: Builder, stack: SSAValue, height: int, tiles: Span | Index, columns: Span
) -> SSAValue:
    if memref_type(stack).get_num_dims() == 2:
        return builder.part(stack, [Span.whole(height), columns])
    if isinstance(tiles, Span) and tiles.size == 1:
        tiles = tiles.start
    return builder.part(stack, [Span.whole(height), tiles, columns])


@dataclass(frozen=True)
class OperandLoader:
    builder: Builder
    hbm: Hbm
    schedule: Schedule
    operand: Operand
    tensor: Tensor
    k: Axis
    side: Axis

    def allocate(self, width: int) -> SSAValue:
        name, depth, height = f"{self.tensor.name}_tiles", self.schedule.blocking.k, self._tile_k
        return new_stack(self.builder, name, depth, height, width, self.operand.tile_type)

    def load(self, stack: SSAValue, depth: Span, width: Span) -> None:
        is_by_dma = is_transposed_by_dma(self.operand, self.schedule.blocking.loading)
        layers = layers_of(depth.size, self._tile_k)
        if not self.operand.needs_transpose:
            for layer in layers:
                self._copy(stack, layer, self._rows(layer).within(depth), width)
            return
        if is_by_dma and layers[0].height == self._tile_k:
            self._transpose_by_dma(stack, layers[0], self._rows(layers[0]).within(depth), width)
            layers = layers[1:]
        if layers:
            self._transpose_on_chip(stack, layers, depth, width)

    @property
    def _tile_k(self) -> int:
        return self.schedule.product.tile_k

    @property
    def _is_interleaved(self) -> bool:
        return self.schedule.blocking.loading is Loading.INTERLEAVED

    def _rows(self, layer: Layer) -> Span:
        return Span(layer.tiles.start * self._tile_k, layer.tiles.size * layer.height)

    def _copy(self, stack: SSAValue, layer: Layer, rows: Span, width: Span) -> None:
        builder, at_once = self.builder, layer.tiles.size if self._is_interleaved else 1
        for tiles in builder.split("k", layer.tiles.size, at_once):
            part = Span(tiles.start * layer.height, tiles.size * layer.height).within(rows)
            builder.instruction(
                nki.DmaCopyOp,
                dst=stack_part(
                    builder, stack, layer.height, tiles.within(layer.tiles), Span.whole(width.size)
                ),
                src=self.hbm.block(self.tensor, {self.k: part, self.side: width}),
            )

    def _transpose_by_dma(self, stack: SSAValue, layer: Layer, rows: Span, width: Span) -> None:
        across = Pair(self.tensor.steps[self.side], width.size)
        tiles = [Pair(layer.height, layer.tiles.size)] if layer.tiles.size > 1 else []
        pairs = [across, *tiles, Pair(1, layer.height)]
        self.builder.instruction(
            nki.DmaTransposeOp,
            dst=stack_part(self.builder, stack, layer.height, layer.tiles, Span.whole(width.size)),
            src=self.hbm.pattern(self.tensor, {self.side: width, self.k: rows}, pairs),
        )

    def _transpose_on_chip(
        self, stack: SSAValue, layers: Sequence[Layer], depth: Span, width: Span
    ) -> None:
        builder, name, tile_type = self.builder, self.tensor.name, self.operand.tile_type
        in_psum = tile_type if self.schedule.product.generation.has_exact_transpose else F32
        skipped = self._rows(layers[0]).start.constant
        depth = Span(depth.start + skipped, depth.size - skipped)
        for columns in builder.split("row", width.size, PARTITIONS):
            staged = builder.tile(f"{name}_rows", (columns.size, depth.size), tile_type)
            source = self.hbm.block(self.tensor, {self.side: columns.within(width), self.k: depth})
            builder.instruction(nki.DmaCopyOp, dst=staged, src=source)
            for layer in layers:
                (first, count), height = layer
                spacing, step = (1, count) if self._is_interleaved else (height, 1)
                for number in builder.loop("k", count):
                    part = Span(number * spacing - skipped, height).within(self._rows(layer))
                    data = builder.part(staged, [Span.whole(columns.size), part], step)
                    shape = (height, columns.size)
                    flipped = builder.tile(f"{name}_transposed", shape, in_psum, Memory.PSUM)
                    builder.instruction(nki.NcTransposeOp, dst=flipped, data=data, engine="tensor")
                    target = stack_part(builder, stack, height, first + number, columns)
                    builder.instruction(nki.TensorCopyOp, dst=target, src=flipped)
