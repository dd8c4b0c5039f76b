"""Emits a sparse product, from weights that are packed in the contiguous layout.

The weights' stack has a second one beside it, of tags. The other operand's is
`[partition, tile, lane, column]`, with zeros past the end of K and in the column that makes N even.
The weights have to be stationary, so the result comes out with their side on the partitions, and is
transposed on chip if it is stored the other way round.

A ragged tile of K has data only in its first groups, which would all fall to one of each quadrant's
four DMA engines. So they are dealt out: both operands put group 4i + j in engine j's partition i.
"""

from dataclasses import dataclass, field
from functools import partial

from xdsl.dialects.builtin import IntegerAttr, i64
from xdsl.ir import SSAValue

from tilewright.analysis.indices import Axis, Index
from tilewright.dialects import nki
from tilewright.dialects.memrefs import memref_type
from tilewright.dialects.placement import BUFFERS, set_attributes
from tilewright.hardware.element_types import F32
from tilewright.hardware.neuron.blocking.schedule import (
    QUADRANT_ENGINES,
    Bundles,
    GemmOperand,
    SparseGemmProblem,
    bundles,
)
from tilewright.hardware.neuron.matmul import PE_ROWS, TAG_TYPE, TAGS_PER_WORD
from tilewright.hardware.neuron.patterns import GROUPS, QUADRANTS
from tilewright.hardware.neuron.speeds import PARTITIONS_PER_DMA_ENGINE
from tilewright.hardware.neuron.tiles import PARTITIONS, Memory
from tilewright.hardware.strides import Pair
from tilewright.hardware.tiling import ceil_divide, round_up
from tilewright.passes.linalg.accesses import Access
from tilewright.passes.linalg.epilogue import EpilogueEmitter
from tilewright.passes.linalg.gemm_emitter import GemmEmitter, Panel
from tilewright.passes.linalg.kernels import PackedOperand
from tilewright.passes.linalg.operand_loads import OperandLoader
from tilewright.passes.linalg.tiles import (
    TILES_IN_BANK,
    Span,
    access_pattern,
    alloc_tile,
    slice_of,
    tile_loops,
    transpose_together,
)
from tilewright.passes.linalg.transposing_epilogue import TransposingEpilogueEmitter
from tilewright.support.limits import MAX_BUFFERS

_ALL = Span.whole(PARTITIONS)


def _words(columns: Span) -> Span:
    return Span(columns.start // TAGS_PER_WORD, ceil_divide(columns.size, TAGS_PER_WORD))


def _in_whole_words(columns: Span) -> Span:
    return Span(columns.start, round_up(columns.size, TAGS_PER_WORD))


@dataclass(frozen=True)
class _WeightLoader(OperandLoader):
    packed: PackedOperand
    product: SparseGemmProblem
    tags: dict[SSAValue, SSAValue] = field(default_factory=dict[SSAValue, SSAValue])

    def allocate(self, width: int) -> SSAValue:
        name, tiles = self.tensor.name, ceil_divide(self.schedule.blocking.k, self.tile_k)
        words = ceil_divide(width, TAGS_PER_WORD)
        shape = (PE_ROWS, tiles, words * TAGS_PER_WORD)
        stack = alloc_tile(self.b, f"{name}_tiles", shape, self.operand.tile_type)
        self.tags[stack] = alloc_tile(
            self.b, f"{name}_tag_tiles", (PE_ROWS, tiles, words), TAG_TYPE
        )
        return stack

    def load(self, stack: SSAValue, depth: Span, width: Span) -> None:
        (_, ratio), values, tags, (_, columns, words) = self.packed
        found = bundles(depth.size, self.tile_k, self.schedule.blocking.loading)
        whole, rest = divmod(depth.size, self.tile_k)
        for first, times, size in [*found, Bundles(whole, 1, 1)] if rest else found:
            is_dealt = first == whole and not self.product.transposes_moving
            with self.b.affine_loop("k", times) as number:
                tiles = Span(number * size + first, size)
                row = depth.start // ratio + tiles.start * PE_ROWS
                load = self._deal_tile if is_dealt else self._load_tiles
                load(stack, tiles, values, row, columns, _in_whole_words(width))
                load(self.tags[stack], tiles, tags, row, words, _words(width))

    def _deal_tile(
        self, stack: SSAValue, tile: Span, source: Access, row: Index, across: Axis, part: Span
    ) -> None:
        step = source.steps[rows := self.packed.axes[0]]
        pairs = [
            Pair(GROUPS * step, QUADRANTS),
            Pair(step, QUADRANT_ENGINES),
            Pair(QUADRANT_ENGINES * step, PARTITIONS_PER_DMA_ENGINE),
            Pair(1, part.size),
        ]
        src = self.hbm.pattern(source, {rows: Span(row, PE_ROWS), across: part}, pairs)
        dst = slice_of(self.b, stack, [_ALL, tile.start, Span.whole(part.size)])
        self.b.insert(nki.DmaCopyOp(dst=dst, src=src))

    def _load_tiles(
        self, stack: SSAValue, tiles: Span, source: Access, row: Index, across: Axis, part: Span
    ) -> None:
        b, rows, width, size = self.b, self.packed.axes[0], Span.whole(part.size), tiles.size
        if size == 1:
            src = self.hbm.block(source, {rows: Span(row, PE_ROWS), across: part})
            b.insert(nki.DmaCopyOp(dst=slice_of(b, stack, [_ALL, tiles.start, width]), src=src))
            return
        # A quadrant holds one of the four slots of every group.
        step = source.steps[rows]
        pairs = [Pair(PE_ROWS * step, size), Pair(step, GROUPS), Pair(1, part.size)]
        with b.affine_loop("quadrant", QUADRANTS) as quadrant:
            spans = {rows: Span(row + quadrant * GROUPS, GROUPS), across: part}
            dst = slice_of(b, stack, [Span(quadrant * GROUPS, GROUPS), tiles, width])
            b.insert(nki.DmaCopyOp(dst=dst, src=self.hbm.pattern(source, spans, pairs)))


@dataclass(frozen=True)
class _LaneLoader(OperandLoader):
    product: SparseGemmProblem

    def allocate(self, width: int) -> SSAValue:
        tiles, ratio = ceil_divide(self.schedule.blocking.k, self.tile_k), self.product.ratio
        shape = (PE_ROWS, tiles, ratio, round_up(width, 2))
        return alloc_tile(self.b, f"{self.tensor.name}_tiles", shape, self.operand.tile_type)

    @property
    def _prefetches_rows(self) -> bool:
        """A second stack would wait for the Tensor engine, so the spare holds untransposed rows."""
        is_held = not self.schedule.blocking.holds_stationary
        return is_held and self.schedule.has_spare and self.product.transposes_moving

    def lanes(self, stack: SSAValue, tiles: Span | Index, columns: Span) -> SSAValue:
        return slice_of(self.b, stack, [_ALL, tiles, Span.whole(self.product.ratio), columns])

    def load(self, stack: SSAValue, depth: Span, width: Span) -> None:
        if width.size % 2:
            tiles = Span.whole(ceil_divide(depth.size, self.tile_k))
            self._clear(self.lanes(stack, tiles, Span(Index(width.size), 1)))
        if not self.product.transposes_moving:
            self._copy_lanes(stack, depth, width)
            return
        for loop in tile_loops(self.b, "row", width.size, PARTITIONS):
            with loop as columns:
                self._transpose_lanes(stack, depth, width, columns)

    def _clear(self, tile: SSAValue) -> None:
        self.b.insert(nki.MemsetOp(dst=tile, value=0.0))

    def _copy_lanes(self, stack: SSAValue, depth: Span, width: Span) -> None:
        b, ratio, step = self.b, self.product.ratio, self.tensor.steps.get(self.k, 0)
        group, across = QUADRANTS * ratio, Pair(self.tensor.steps.get(self.side, 0), width.size)

        def copy(tile: Index, partitions: Span, lanes: int, row: Index, spacing: int) -> None:
            dst = slice_of(b, stack, [partitions, tile, Span.whole(lanes), Span.whole(width.size)])
            pairs = [Pair(spacing * group * step, partitions.size), Pair(step, lanes), across]
            spans = {self.k: Span(row, 1).within(depth), self.side: width}
            b.insert(nki.DmaCopyOp(dst=dst, src=self.hbm.pattern(self.tensor, spans, pairs)))

        whole, rest = divmod(depth.size, self.tile_k)
        if rest:
            self._clear(self.lanes(stack, Index(whole), Span.whole(width.size)))
        for first, times, size in bundles(depth.size, self.tile_k, self.schedule.blocking.loading):
            with (
                b.affine_loop("k", times) as number,
                b.affine_loop("tile", size) as tile,
                b.affine_loop("quadrant", QUADRANTS) as quadrant,
            ):
                start = number * size + first
                row = start * self.tile_k + tile * group + quadrant * ratio
                copy(start + tile, Span(quadrant * GROUPS, GROUPS), ratio, row, size)
        # The ragged tile: whole rounds of the engines, then whole groups, partitions and lanes.
        rounds, engines = divmod(rest // group, QUADRANT_ENGINES)
        quadrants, lanes = divmod(rest % group, ratio)
        for (i, height), (j, js), (q, qs), count in (
            ((0, rounds), (0, QUADRANT_ENGINES), (0, QUADRANTS), ratio),
            ((rounds, 1), (0, engines), (0, QUADRANTS), ratio),
            ((rounds, 1), (engines, 1), (0, quadrants), ratio),
            ((rounds, 1), (engines, 1), (quadrants, 1), lanes),
        ):
            if not height * js * qs * count:
                continue
            with b.affine_loop("engine", js) as engine, b.affine_loop("quadrant", qs) as quadrant:
                engine, quadrant = engine + j, quadrant + q
                start = quadrant * GROUPS + engine * PARTITIONS_PER_DMA_ENGINE + i
                row = (engine + QUADRANT_ENGINES * i) * group + quadrant * ratio
                row += whole * self.tile_k
                copy(Index(whole), Span(start, height), count, row, QUADRANT_ENGINES)

    def _transpose_lanes(self, stack: SSAValue, depth: Span, width: Span, columns: Span) -> None:
        """Each lane is a transpose that picks its 128 elements of K in the partitions' order."""
        b, name = self.b, self.tensor.name
        padded, rows = round_up(depth.size, self.tile_k), Span.whole(columns.size)
        staged = alloc_tile(b, f"{name}_rows", (rows.size, padded), self.operand.tile_type)
        if self._prefetches_rows and columns.size == PARTITIONS < width.size:
            # Two more than a block has, of which a ragged tile's own is one, hide the start-up.
            count = width.size // PARTITIONS + 2 - bool(width.size % PARTITIONS)
            set_attributes(staged, {BUFFERS: IntegerAttr(min(count, MAX_BUFFERS), i64)})
        found = bundles(depth.size, self.tile_k, self.schedule.blocking.loading)
        if padded > depth.size:
            self._clear(slice_of(b, staged, [rows, Span(Index(depth.size), padded - depth.size)]))
            found.append(Bundles(depth.size // self.tile_k, 1, 1))
        src = self.hbm.block(self.tensor, {self.side: columns.within(width), self.k: depth})
        b.insert(nki.DmaCopyOp(dst=slice_of(b, staged, [rows, Span.whole(depth.size)]), src=src))
        for each in found:
            self._transpose_bundles(stack, staged, each, columns)

    def _transpose_bundles(
        self, stack: SSAValue, staged: SSAValue, found: Bundles, columns: Span
    ) -> None:
        b, ratio, (first, times, size) = self.b, self.product.ratio, found
        group, together = QUADRANTS * ratio, TILES_IN_BANK // ratio
        padded = memref_type(staged).get_shape()[1]
        pairs = [Pair(padded, columns.size), Pair(ratio, QUADRANTS), Pair(size * group, GROUPS)]
        # Tiles that are not interleaved are like one long bundle, with another step between them.
        count, length, step = (times, size, group) if size > 1 else (1, times, self.tile_k)
        banks_before = columns.start // PARTITIONS * ceil_divide(padded, together * self.tile_k)

        def lane_of(offset: Index, tile: Index, lane: Index) -> SSAValue:
            return access_pattern(b, staged, pairs, offset + tile * step + lane)

        with b.affine_loop("bundle", count) as number:
            start = number * size + first
            for loop in tile_loops(b, "k", length, together):
                with loop as some:
                    tiles = some.within(Span(start, length))
                    transpose_together(
                        b,
                        f"{self.tensor.name}_transposed",
                        self.lanes(stack, tiles, columns),
                        banks_before + tiles.start // together,
                        partial(lane_of, start * self.tile_k + some.start * step),
                    )


class SparseGemmEmitter(GemmEmitter):
    def _loader(self, operand: GemmOperand, tensor: Access, k: Axis, side: Axis) -> OperandLoader:
        product, packed = self._product, self._kernel.packed
        assert isinstance(product, SparseGemmProblem)
        assert packed is not None
        given = (self._b, self._hbm, self._schedule, operand, tensor, k, side, product.tile_k)
        if operand.is_packed:
            return _WeightLoader(*given, packed, product)
        return _LaneLoader(*given, product)

    def _new_epilogue(self, m: Axis, n: Axis) -> EpilogueEmitter:
        product = self._product
        assert isinstance(product, SparseGemmProblem)
        if not product.transposes_result:
            return super()._new_epilogue(m, n)
        return TransposingEpilogueEmitter(self._b, self._hbm, self._kernel, m, n, self._schedule)

    def _multiply(
        self, stationary: Panel, moving: Panel, rows: Span, columns: Span, depth: int
    ) -> SSAValue:
        b, weights, inputs = self._b, self._rows.loader, self._columns.loader
        assert isinstance(weights, _WeightLoader)
        assert isinstance(inputs, _LaneLoader)
        taken, fed = _in_whole_words(rows), Span(columns.start, round_up(columns.size, 2))
        sums = alloc_tile(b, "sums", (taken.size, fed.size), F32, Memory.PSUM)
        with b.affine_loop("k", ceil_divide(depth, self._product.tile_k)) as tile:
            b.insert(
                nki.NcMatmulSparseOp(
                    dst=sums,
                    moving=inputs.lanes(moving.stack, tile, fed),
                    stationary=slice_of(b, stationary.stack, [_ALL, tile, taken]),
                    tags=slice_of(b, weights.tags[stationary.stack], [_ALL, tile, _words(rows)]),
                    compress_ratio=inputs.product.ratio,
                )
            )
        return slice_of(b, sums, [Span.whole(rows.size), Span.whole(columns.size)])
