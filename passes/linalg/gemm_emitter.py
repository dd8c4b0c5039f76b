"""Emits the loops of a blocked product, which `hardware/neuron/blocking/schedule.py` shows.

Loops stay rolled. The remainder of each loop over M or N is peeled, so that every tile has a static
shape. The last block of K is a branch instead, so that each tile's buffers keep their turns.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, nullcontext
from typing import ClassVar, NamedTuple, TypeVar

from xdsl.dialects import memref
from xdsl.dialects.builtin import IntegerAttr, StringAttr, i64
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.control import enclosing_loops
from tilewright.analysis.footprints import operand_access
from tilewright.analysis.indices import Axis, Index
from tilewright.dialects import nki
from tilewright.dialects.architecture import generation_of
from tilewright.dialects.memrefs import memory_of
from tilewright.dialects.neuron.options import DGE_MODE
from tilewright.dialects.placement import BUFFERS
from tilewright.hardware.element_types import F32
from tilewright.hardware.neuron.blocking.schedule import GemmOperand, Schedule
from tilewright.hardware.neuron.speeds import SPEEDS
from tilewright.hardware.neuron.tiles import PSUM_BANKS, Memory
from tilewright.hardware.tiling import ceil_divide
from tilewright.passes.builder import Builder
from tilewright.passes.linalg.accesses import Access
from tilewright.passes.linalg.epilogue import EpilogueEmitter, InterleavedEpilogueEmitter
from tilewright.passes.linalg.hbm_views import HbmViews
from tilewright.passes.linalg.kernels import Kernel
from tilewright.passes.linalg.operand_loads import OperandLoader, new_stack, stack_part, tile_runs
from tilewright.passes.linalg.tiles import Span, alloc_tile, branches, tile_loops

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


def deepen_psum(kernel: Sequence[Operation]) -> None:
    """With two banks, the Tensor engine waits for short sums and for transposes to be read out.

    Spare buffers are taken for a whole loop, so only a tile that is alone in its loop gets more.
    """
    tiles = [
        op
        for op in kernel
        if isinstance(op, memref.AllocOp) and memory_of(op.memref.type) is Memory.PSUM
    ]
    sharing = Counter(loop.op for tile in tiles for loop in enclosing_loops(tile))
    for tile in tiles:
        if (
            (loops := enclosing_loops(tile))
            and loops[-1].op in kernel
            and sharing[loops[-1].op] == 1
        ):
            tile.attributes[BUFFERS] = IntegerAttr(PSUM_BANKS // 2, i64)


def prepare_descriptors(kernel: Sequence[Operation]) -> None:
    """A DMA that is quicker than its own issue gets its descriptors ahead of time."""
    for op in kernel:
        if isinstance(op, nki.DmaCopyOp | nki.DmaTransposeOp) and op.parent:
            speeds, moved = SPEEDS[generation_of(op)], op.tile("dst")
            is_quick = (
                moved.size * moved.element_type.size < speeds.dma_issue_ns * speeds.hbm_bytes_per_ns
            )
            starts = (operand_access(op, name).offset for name in op.operand_names())
            if is_quick and all(start.interval() for start in starts):
                op.attributes[DGE_MODE] = StringAttr("none")


class GemmEmitter:
    LOADER: ClassVar[type[OperandLoader]] = OperandLoader

    def __init__(
        self, b: Builder, hbm: HbmViews, kernel: Kernel, m: Axis, n: Axis, schedule: Schedule
    ) -> None:
        assert kernel.factors is not None
        _, lhs, rhs, k = kernel.factors
        sides = [("m", lhs, m), ("n", rhs, n)][:: -1 if schedule.is_transposed else 1]
        product, blocking = self._product, self._blocking = schedule.product, schedule.blocking
        self._b, self._last_block = b, ceil_divide(product.k, blocking.k) - 1
        self._last_depth = product.k - self._last_block * blocking.k
        self._hbm, self._kernel, self._schedule = hbm, kernel, schedule
        operands, blocks = (product.stationary, product.moving), (blocking.m, blocking.n)
        self._rows, self._columns = (
            _Side(name, self._loader(operand, tensor, k, axis), block)
            for (name, tensor, axis), operand, block in zip(sides, operands, blocks, strict=True)
        )
        self._epilogue = self._new_epilogue(sides[0][2], sides[1][2])

    def _loader(self, operand: GemmOperand, tensor: Access, k: Axis, side: Axis) -> OperandLoader:
        given = (self._b, self._hbm, self._schedule, operand, tensor, k, side)
        return self.LOADER(*given, self._product.tile_k)

    def _new_epilogue(self, m: Axis, n: Axis) -> EpilogueEmitter:
        kind = InterleavedEpilogueEmitter if self._product.interleaves_rows else EpilogueEmitter
        return kind(self._b, self._hbm, self._kernel, m, n, self._product.tile_m)

    def _by_role(self, rows: _Item, columns: _Item) -> tuple[_Item, _Item]:
        """The held side's and the streamed side's, and the other way round."""
        return (rows, columns) if self._blocking.holds_stationary else (columns, rows)

    def emit(self, share: Mapping[Axis, Span]) -> None:
        """`share` has the rows and the columns of the result to compute."""
        b, (held, streamed) = self._b, self._by_role(self._rows, self._columns)
        kept, passing = share[held.loader.side], share[streamed.loader.side]
        for outer in tile_loops(b, f"{streamed.name}_block", passing.size, streamed.block):
            with outer as streamed_block:
                for inner in tile_loops(b, f"{held.name}_block", kept.size, held.block):
                    with inner as held_block:
                        self._block(held_block.within(kept), streamed_block.within(passing))

    def _block(self, held: Span, streamed: Span) -> None:
        b, partials = self._b, None
        held_side, side = self._by_role(self._rows, self._columns)
        if self._last_block:
            rows, columns = self._by_role(held, streamed)
            partials = new_stack(b, "partials", rows.size, self._product.tile_m, columns.size, F32)
        if held_side is self._columns:
            self._epilogue.start_columns(held)
        with b.affine_loop("k_block", self._last_block + 1) as number:
            kept = self._load(held_side, number, held, Span.whole(held.size))
            for loop in tile_loops(b, f"{side.name}_strip", streamed.size, self._blocking.strip):
                with loop as strip:
                    panels = self._by_role(kept, self._load(side, number, streamed, strip))
                    self._strip(*panels, partials, number)

    def _load(self, side: _Side, number: Index, block: Span, part: Span) -> Panel:
        depth, panel = self._blocking.k, Panel(side.loader.allocate(part.size), block, part)
        last = Span(Index(self._last_block * depth), self._last_depth)
        is_even = last.size == depth
        for branch in (
            [nullcontext(False)] if is_even else branches(self._b, number, self._last_block)
        ):
            with branch as is_short:
                rows = last if is_short else Span(number * depth, depth)
                side.loader.load(panel.stack, rows, panel.span)
        return panel

    def _strip(
        self, stationary: Panel, moving: Panel, partials: SSAValue | None, number: Index
    ) -> None:
        for branch in branches(self._b, number, self._last_block):
            with branch as is_last, ExitStack() as finishing:
                if is_last and self._blocking.holds_stationary:
                    self._epilogue.start_columns(moving.span)
                if is_last:
                    finishing.enter_context(self._epilogue.panel(stationary.span, moving.span))
                for loop in tile_loops(
                    self._b, self._rows.name, stationary.part.size, self._product.tile_m
                ):
                    with loop as rows:
                        if partials is None or is_last:
                            self._finish(stationary, moving, rows, partials)
                        else:
                            self._accumulate(stationary, moving, rows, partials, number)

    def _accumulate(
        self, stationary: Panel, moving: Panel, rows: Span, partials: SSAValue, number: Index
    ) -> None:
        b, in_block = self._b, rows.within(stationary.part)
        for loop in tile_loops(b, self._columns.name, moving.part.size, self._product.tile_n):
            with loop as columns:
                sums = self._multiply(stationary, moving, rows, columns, self._blocking.k)
                total = self._partial(partials, in_block, columns.within(moving.part))
                for branch in branches(b, number if self._last_block > 1 else Index(), 0):
                    with branch as is_first:
                        if is_first:
                            b.insert(nki.TensorCopyOp(dst=total, src=sums))
                        else:
                            b.insert(
                                nki.TensorTensorOp(dst=total, data1=total, data2=sums, op="add")
                            )

    def _finish(
        self, stationary: Panel, moving: Panel, rows: Span, partials: SSAValue | None
    ) -> None:
        b, product, in_block = self._b, self._product, rows.within(stationary.part)
        with self._epilogue.row(rows) as finish:
            for loop in tile_loops(b, self._columns.name, moving.part.size, product.tile_n):
                with loop as columns:
                    sums = [self._multiply(stationary, moving, rows, columns, self._last_depth)]
                    if partials is not None:
                        sums.append(self._partial(partials, in_block, columns.within(moving.part)))
                    turn = columns.start // product.tile_n % 2
                    for branch in branches(b, turn if product.shares_readout else Index(), 0):
                        with branch as on_scalar:
                            finish(columns, sums, on_scalar)

    def _partial(self, partials: SSAValue, rows: Span, columns: Span) -> SSAValue:
        number = rows.start // self._product.tile_m
        return stack_part(self._b, partials, rows.size, number, columns)

    def _multiply(
        self, stationary: Panel, moving: Panel, rows: Span, columns: Span, depth: int
    ) -> SSAValue:
        b = self._b
        sums = alloc_tile(b, "sums", (rows.size, columns.size), F32, Memory.PSUM)
        step, tile_m = 1, self._product.tile_m
        if self._product.interleaves_rows and rows.size == tile_m:
            rows, step = Span(rows.start // tile_m, tile_m), stationary.part.size // tile_m
        for tiles, height in tile_runs(depth, self._product.tile_k):
            for loop in tile_loops(b, "k", tiles.size, self._product.tiles_per_matmul):
                with loop as some:
                    x = stack_part(b, stationary.stack, height, some.within(tiles), rows, step)
                    y = stack_part(b, moving.stack, height, some.within(tiles), columns)
                    mode = "double_row" if some.size > 1 else None
                    b.insert(nki.NcMatmulOp(dst=sums, stationary=x, moving=y, perf_mode=mode))
        return sums
