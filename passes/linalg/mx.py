"""Writes an MXFP8 product, whose blocks are those that `matmul_mxfp8` quantises."""

from dataclasses import dataclass, field

from xdsl.ir import SSAValue

from tilewright.analysis.indices import Index
from tilewright.dialects import nki
from tilewright.dialects.memrefs import memref_type
from tilewright.hardware.element_types import E8M0, F32
from tilewright.hardware.mx.formats import MX_LANES
from tilewright.hardware.mx.layout import (
    CHUNK_DEPTH,
    Chunk,
    chunks_of,
    even,
    scale_partitions,
    whole_quadrants,
)
from tilewright.hardware.neuron.tiles import Memory
from tilewright.hardware.strides import Pair
from tilewright.hardware.tiling import ceil_divide
from tilewright.passes.linalg.builder import Span
from tilewright.passes.linalg.operands import OperandLoader, layers_of
from tilewright.passes.linalg.precision import MXFP8
from tilewright.passes.linalg.products import Panel, ProductWriter


def _partitions(depth: int) -> int:
    return whole_quadrants(ceil_divide(depth, MX_LANES))


@dataclass(frozen=True)
class _LaneLoader(OperandLoader):
    """The four lanes of a chunk are four dense tiles."""

    height: int

    @property
    def _tile_k(self) -> int:
        return self.height


@dataclass(frozen=True)
class _MxLoader(OperandLoader):
    """Its stacks are quantised, and padded with zeros to whole quadrants and an even width."""

    scales: dict[SSAValue, SSAValue] = field(default_factory=dict[SSAValue, SSAValue])

    def allocate(self, width: int) -> SSAValue:
        name, depth = self.tensor.name, self.schedule.blocking.k
        height = _partitions(min(depth, CHUNK_DEPTH))
        free = (ceil_divide(depth, CHUNK_DEPTH), even(width))
        stack = self.builder.tile(f"{name}_tiles", (height, *free), MXFP8.packed)
        self.scales[stack] = self.builder.tile(
            f"{name}_scales", (scale_partitions(height), *free), E8M0
        )
        return stack

    def parts(self, stack: SSAValue, rows: Span, tile: Index, columns: Span) -> list[SSAValue]:
        """Of one tile of the stack: the data, and its scales."""
        scale_rows = Span(rows.start, scale_partitions(rows.size))
        return [
            self.builder.part(stack, [rows, tile, columns]),
            self.builder.part(self.scales[stack], [scale_rows, tile, columns]),
        ]

    def load(self, stack: SSAValue, depth: Span, width: Span) -> None:
        for tiles, length in layers_of(depth.size, CHUNK_DEPTH):
            for number in self.builder.loop("k", tiles.size):
                tile = tiles.start + number
                for chunk in chunks_of(length):
                    rows = Span(tile * CHUNK_DEPTH + chunk.start, chunk.length).within(depth)
                    self._quantise(stack, tile, chunk, self._stage(chunk, rows, width))

    def _stage(self, chunk: Chunk, rows: Span, width: Span) -> SSAValue:
        builder, shape = self.builder, (_partitions(chunk.length), MX_LANES, even(width.size))
        staged = builder.tile(f"{self.tensor.name}_lanes", shape, self.operand.tile_type)
        if (shape[0] * MX_LANES, shape[2]) != (chunk.length, width.size):
            builder.instruction(nki.MemsetOp, dst=staged, value=0)
        given = (self.hbm, self.schedule, self.operand, self.tensor, self.k, self.side)
        _LaneLoader(builder, *given, chunk.height).load(staged, rows, width)
        return staged

    def _quantise(self, stack: SSAValue, tile: Index, chunk: Chunk, staged: SSAValue) -> None:
        height, _, width = memref_type(staged).get_shape()
        pairs = [Pair(MX_LANES * width, height), Pair(1, width), Pair(width, MX_LANES)]
        source = self.builder.pattern(staged, pairs, Index())
        rows = Span(Index(chunk.rows.start), height)
        data, scales = self.parts(stack, rows, tile, Span.whole(width))
        self.builder.instruction(nki.QuantizeMxOp, dst=data, src=source, dst_scale=scales)


class MxProductWriter(ProductWriter):
    LOADER = _MxLoader

    def _multiply(
        self, stationary: Panel, moving: Panel, rows: Span, columns: Span, depth: int
    ) -> SSAValue:
        builder, left, right = self._builder, self._rows.loader, self._columns.loader
        assert isinstance(left, _MxLoader)
        assert isinstance(right, _MxLoader)
        taken = Span(rows.start, even(rows.size))
        sums = builder.tile("sums", (taken.size, columns.size), F32, Memory.PSUM)
        for tiles, length in layers_of(depth, CHUNK_DEPTH):
            for number in builder.loop("k", tiles.size):
                height, tile = Span.whole(_partitions(length)), tiles.start + number
                weights, weight_scales = left.parts(stationary.stack, height, tile, taken)
                inputs, input_scales = right.parts(moving.stack, height, tile, columns)
                builder.instruction(
                    nki.NcMatmulMxOp,
                    dst=sums,
                    stationary=weights,
                    moving=inputs,
                    stationary_scale=weight_scales,
                    moving_scale=input_scales,
                )
        return builder.part(sums, [Span.whole(rows.size), Span.whole(columns.size)])
