"""What the scans, sorts, counts and packing ops compute."""

from collections.abc import Callable, Sequence

import numpy as np
from xdsl.ir import SSAValue

from tilewright.dialects.memrefs import element_type_of
from tilewright.dialects.sparsecore import registers as ops
from tilewright.hardware.numerics import Array, decoded_dtype
from tilewright.interpreter.compiler import Compiler, Frame, Step, semantics
from tilewright.interpreter.host.arithmetic import narrowing


def compile_mask(
    mask: SSAValue | None, like: SSAValue, compiler: Compiler
) -> Callable[[Frame], Array]:
    """The lanes that take part, as booleans."""
    if mask is None:
        every = np.ones(ops.vector_type(like).get_shape(), np.bool_)
        return lambda _: every
    slot = compiler.slot(mask)
    return lambda frame: frame[slot] != 0


def compile_lanes(value: SSAValue, compiler: Compiler) -> Callable[[Frame], Array]:
    """A vector in the type that memory has. A frame holds even unsigned integers with a sign."""
    slot = compiler.slot(value)
    dtype = decoded_dtype(element_type_of(ops.vector_type(value).element_type))
    return lambda frame: frame[slot].astype(dtype, copy=False)


def _computing(
    op: ops.RegisterOp, compiler: Compiler, function: Callable[[Frame], Sequence[Array]]
) -> Step:
    results = [(compiler.slot(result), narrowing(result.type)) for result in op.results]

    def step(frame: Frame) -> None:
        for (slot, narrow), values in zip(results, function(frame), strict=True):
            frame[slot] = narrow(values)

    return step


def _masked(
    op: ops.MaskedOp, compiler: Compiler, function: Callable[[Array, Array], Sequence[Array]]
) -> Step:
    source, mask = compile_lanes(op.source, compiler), compile_mask(op.mask, op.source, compiler)
    return _computing(op, compiler, lambda frame: function(source(frame), mask(frame)))


@semantics(ops.CumsumOp)
def compile_cumsum(op: ops.CumsumOp, compiler: Compiler) -> Step:
    return _masked(op, compiler, lambda x, mask: [np.cumsum(np.where(mask, x, 0), dtype=x.dtype)])


@semantics(ops.CummaxOp)
def compile_cummax(op: ops.CummaxOp, compiler: Compiler) -> Step:
    def cummax(x: Array, mask: Array) -> Sequence[Array]:
        least = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
        return [np.maximum.accumulate(np.where(mask, x, least))]

    return _masked(op, compiler, cummax)


@semantics(ops.ScanCountOp)
def compile_scan_count(op: ops.ScanCountOp, compiler: Compiler) -> Step:
    so_far = np.tri(ops.vector_type(op.source).element_count(), dtype=np.bool_)

    def count(x: Array, mask: Array) -> Sequence[Array]:
        bits = x.view(np.int32)
        same = (bits[:, np.newaxis] == bits) & mask
        counts = (same & so_far).sum(axis=1) * mask
        return counts, mask & (counts == same.sum(axis=1))

    return _masked(op, compiler, count)


@semantics(ops.SortOp)
def compile_sort(op: ops.SortOp, compiler: Compiler) -> Step:
    keys, values = compile_lanes(op.keys, compiler), compile_lanes(op.values, compiler)
    mask, sign = compile_mask(op.mask, op.keys, compiler), -1 if op.descending else 1

    def sort(frame: Frame) -> Sequence[Array]:
        given = keys(frame), values(frame), mask(frame)
        order = np.lexsort([sign * given[0].astype(np.float64), ~given[2]])
        return [lanes[order] for lanes in given]

    return _computing(op, compiler, sort)


@semantics(ops.PopulationCountOp, ops.FindFirstSetOp)
def compile_all_reduce(op: ops.AllReduceOp, compiler: Compiler) -> Step:
    mask = compile_mask(op.source, op.source, compiler)
    counts = isinstance(op, ops.PopulationCountOp)

    def reduce(frame: Frame) -> Sequence[Array]:
        lanes = mask(frame)
        found = np.flatnonzero(lanes)
        return [np.full(len(lanes), len(found) if counts else found.min(initial=len(lanes)))]

    return _computing(op, compiler, reduce)


@semantics(ops.PackOp)
def compile_pack(op: ops.PackOp, compiler: Compiler) -> Step:
    halves, axis = compiler.slots(op.operands), int(op.format.data == ops.INTERLEAVED)
    return _computing(
        op, compiler, lambda frame: [np.stack([frame[half] for half in halves], axis).reshape(-1)]
    )


@semantics(ops.UnpackOp)
def compile_unpack(op: ops.UnpackOp, compiler: Compiler) -> Step:
    packed = compiler.slot(op.packed)
    if op.format.data == ops.INTERLEAVED:
        return _computing(op, compiler, lambda frame: (frame[packed][::2], frame[packed][1::2]))
    return _computing(op, compiler, lambda frame: np.split(frame[packed], 2))
