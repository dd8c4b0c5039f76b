"""Emits one kernel: a dense, sparse or MX product, attention, or rows. `emit_kernel` is the way in.

The `planner` gives each core's share of a product a schedule, and the emitter for that kind of
product writes its loops (`gemm_emitter`). Those end in the kernel's elementwise work, which is
legalised and then given instructions.
"""

from collections.abc import Generator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext

from xdsl.dialects import affine
from xdsl.dialects.builtin import IndexType, UnitAttr
from xdsl.ir import Block, Region, SSAValue

from tilewright.analysis.indices import Axis, Index
from tilewright.dialects import nki
from tilewright.dialects.cores import CORES, core_count, is_in_launch
from tilewright.dialects.memrefs import memref_type
from tilewright.dialects.placement import maker_of
from tilewright.hardware.element_types import F32
from tilewright.hardware.neuron.blocking.schedule import (
    GemmProblem,
    MxGemmProblem,
    Schedule,
    SparseGemmProblem,
    pieces,
)
from tilewright.hardware.neuron.tiles import PARTITIONS
from tilewright.hardware.strides import Pair
from tilewright.hardware.tiling import ceil_divide
from tilewright.passes.builder import Builder, named
from tilewright.passes.linalg.attention_emitter import Attention, AttentionEmitter
from tilewright.passes.linalg.gemm_emitter import GemmEmitter, deepen_psum, prepare_descriptors
from tilewright.passes.linalg.hbm_views import HbmViews
from tilewright.passes.linalg.kernels import Kernel
from tilewright.passes.linalg.mx_emitter import MxGemmEmitter
from tilewright.passes.linalg.options import TilingOptions
from tilewright.passes.linalg.planner import Planner, Share
from tilewright.passes.linalg.row_emitter import RowEmitter, in_rows
from tilewright.passes.linalg.sparse_emitter import SparseGemmEmitter
from tilewright.passes.linalg.tiles import Span, access_pattern, alloc_tile
from tilewright.support.diagnostics import remark
from tilewright.support.locations import blaming, location_of

_POSITIONS = 2048
"""How many a partition counts, unless there are more than all can hold so."""

_EMITTERS: Mapping[type[GemmProblem], type[GemmEmitter]] = {
    GemmProblem: GemmEmitter,
    MxGemmProblem: MxGemmEmitter,
    SparseGemmProblem: SparseGemmEmitter,
}


def emit_kernel(kernel: Kernel, options: TilingOptions) -> None:
    """Inserts it before the last of its linalg ops, which the caller then erases."""
    b, kernel = Builder(kernel.ops[-1], kernel.factors and kernel.factors.op), in_rows(kernel)
    m, n, batches = kernel.split_axes()
    tensors = [*kernel.reads, kernel.output]
    if packed := kernel.packed:
        tensors[packed.pruning.is_b : packed.pruning.is_b + 1] = packed.values, packed.tags
    for tensor in tensors:
        if tensor.is_position and maker_of(tensor.array.value).parent is None:
            _count_into(b, tensor.array.value)
    hbm = HbmViews(b, tensors)
    if kernel.factors is None:
        emitter = RowEmitter(b, hbm, kernel, m, n)
        with hbm.batches({axis: Span.whole(axis.extent) for axis in batches}):
            emitter.emit()
    elif kernel.weights:
        _emit_attention(b, hbm, kernel)
    else:
        with blaming(kernel.factors.op):
            _emit_product(b, hbm, kernel, options)
        deepen_psum(b.inserted)
    prepare_descriptors(b.inserted)


def _count_into(b: Builder, table: SSAValue) -> None:
    """Allocates a table of positions, and writes 0, 1, 2... to it."""
    b.insert(maker_of(table))
    size = memref_type(table).get_shape()[0]
    most = max(_POSITIONS, ceil_divide(size, PARTITIONS))
    for count, length in pieces(size, most):
        first = size - length if length < most else 0
        tile = alloc_tile(b, "counted", (count, length), F32)
        b.insert(
            nki.IotaOp(dst=tile, pattern=[Pair(1, length)], offset=first, channel_multiplier=length)
        )
        dst = access_pattern(b, table, [Pair(length, count), Pair(1, length)], Index(first))
        b.insert(nki.DmaCopyOp(dst=dst, src=tile))


def _emit_attention(b: Builder, hbm: HbmViews, kernel: Kernel) -> None:
    roles = Attention.of(kernel)
    batches = [a for a in kernel.axes if a.extent > 1 and a not in (roles.query, roles.width)]
    whole = {axis: Span.whole(axis.extent) for axis in (*batches, roles.query)}
    cores = 1 if is_in_launch(b.anchor) else core_count(b.anchor)
    axis = next((each for each in batches if not each.extent % cores), roles.query)
    most = ceil_divide(axis.extent, cores)
    for launch in _launches(b, whole, (axis, most) if most < axis.extent else None):
        with launch as share:
            emitter = AttentionEmitter(b, hbm, kernel, roles)
            with hbm.batches({axis: share[axis] for axis in batches}):
                emitter.emit(share)


def _emit_product(b: Builder, hbm: HbmViews, kernel: Kernel, options: TilingOptions) -> None:
    packed = kernel.packed
    planner = Planner(kernel, options, packed and packed.pruning)
    for launch in _launches(b, planner.whole, planner.split):
        with launch as share:
            schedule = planner.schedule(share)
            if options.report_blocking:
                remark(_describe(schedule), location_of(planner.op))
            kind = _EMITTERS[type(schedule.product)]
            emitter = kind(b, hbm, kernel, planner.m, planner.n, schedule)
            with hbm.batches({axis: share[axis] for axis in planner.batches}):
                emitter.emit(share)


def _launches(
    b: Builder, whole: Share, split: tuple[Axis, int] | None
) -> list[AbstractContextManager[Share]]:
    """One for each size of share. `split` has the loop that the cores share, and the first part."""
    if split is None:
        return [nullcontext(whole)]
    axis, most = split

    @contextmanager
    def launch(count: int, size: int) -> Generator[Share]:
        body, first = Block(arg_types=[IndexType()]), 0 if size == most else axis.extent // most
        loop = affine.ForOp.from_region([], [], [], [], first, first + count, Region(body))
        b.insert(loop).attributes[CORES] = UnitAttr()
        core = Index.of(named(body.args[0], "core")) if count > 1 else Index(first)
        with b.inside(body):
            yield {**whole, axis: Span(core * most, size)}
            b.insert(affine.YieldOp.get())

    return [launch(count, size) for count, size in pieces(axis.extent, most)]


def _describe(schedule: Schedule) -> str:
    blocking, is_transposed = schedule.blocking, schedule.is_transposed
    m, n = (blocking.n, blocking.m) if is_transposed else (blocking.m, blocking.n)
    order = "mkn" if blocking.holds_stationary != is_transposed else "nkm"
    return (
        f"this product has block-m={m} block-n={n} block-k={blocking.k} order={order}, "
        f"with {'B' if is_transposed else 'A'} stationary and strips of {blocking.strip}"
    )
