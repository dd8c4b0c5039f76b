"""The semantics of the ops on one register: scans, sorts, packing, and indexed accesses."""

from collections.abc import Callable, Sequence

import numpy as np
from xdsl.ir import SSAValue

from tilewright.dialects.memrefs import element_type_of, name_of
from tilewright.dialects.sparsecore import indexed
from tilewright.dialects.sparsecore import registers as ops
from tilewright.hardware.numerics import Array, decoded_dtype
from tilewright.interpreter.compiler import Compiler, Frame, Step, semantics
from tilewright.interpreter.footprints import Footprint, differ
from tilewright.interpreter.host.arithmetic import narrowing, value_dtype
from tilewright.interpreter.races import Access
from tilewright.interpreter.sparsecore.subcores import Subcore
from tilewright.support.diagnostics import TilewrightError

_UNDEFINED = 0x7FFFFFFF
"""A NaN, or an index out of range: whatever uses it is likely to show."""


def _compile_mask(
    mask: SSAValue | None, like: SSAValue, compiler: Compiler
) -> Callable[[Frame], Array]:
    """The lanes that take part, as booleans."""
    if mask is None:
        every = np.ones(ops.vector_type(like).get_shape(), np.bool_)
        return lambda _: every
    slot = compiler.slot(mask)
    return lambda frame: frame[slot] != 0


def _compile_lanes(value: SSAValue, compiler: Compiler) -> Callable[[Frame], Array]:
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
    source, mask = _compile_lanes(op.source, compiler), _compile_mask(op.mask, op.source, compiler)
    return _computing(op, compiler, lambda frame: function(source(frame), mask(frame)))


@semantics(ops.CumsumOp)
def compile_cumsum(op: ops.CumsumOp, compiler: Compiler) -> Step:
    return _masked(op, compiler, lambda x, mask: [np.cumsum(np.where(mask, x, 0), dtype=x.dtype)])


@semantics(ops.CummaxOp)
def compile_cummax(op: ops.CummaxOp, compiler: Compiler) -> Step:
    def cummax(x: Array, mask: Array) -> Sequence[Array]:
        least = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
        peaks = np.maximum.accumulate(np.where(mask, x, least))
        return [np.where(np.logical_or.accumulate(mask), peaks, x)]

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
    keys, values = _compile_lanes(op.keys, compiler), _compile_lanes(op.values, compiler)
    mask, sign = _compile_mask(op.mask, op.keys, compiler), -1 if op.descending else 1

    def sort(frame: Frame) -> Sequence[Array]:
        given = keys(frame), values(frame), mask(frame)
        order = np.lexsort([np.where(given[2], sign * given[0].astype(np.float64), 0), ~given[2]])
        return [lanes[order] for lanes in given]

    return _computing(op, compiler, sort)


@semantics(ops.PopulationCountOp, ops.FindFirstSetOp)
def compile_all_reduce(op: ops.AllReduceOp, compiler: Compiler) -> Step:
    mask = _compile_mask(op.source, op.source, compiler)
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


def _compile_elements(
    op: indexed.IndexedOp, access: Access, compiler: Compiler
) -> Callable[[Frame, Array], Footprint]:
    """Finds the element of each lane in a mask, and checks that it may be touched."""
    here, ref, name = compiler.slot(Subcore), compiler.slot(op.ref), name_of(op.ref)
    subscripts, is_per_lane = compiler.slots(op.indices), op.has_lane_indices
    is_packed = not isinstance(op, indexed.AddUpdateOp)

    def find(frame: Frame, mask: Array) -> Footprint:
        if is_per_lane:
            indices = [frame[slot][mask] for slot in subscripts]
        else:
            lanes = np.flatnonzero(mask)
            indices = [np.full(len(lanes), frame[slot]) for slot in subscripts]
            indices[-1] += np.arange(len(lanes)) if is_packed else lanes
        part = Footprint.of_elements(frame[ref], name, indices)
        frame[here].touch(part, access, op)
        return part

    return find


@semantics(indexed.IndexedLoad)
def compile_load(op: indexed.IndexedLoad, compiler: Compiler) -> Step:
    find = _compile_elements(op, Access.READ, compiler)
    mask = _compile_mask(op.mask, op.result, compiler)
    result, dtype = compiler.slot(op.result), value_dtype(op.result.type)

    def step(frame: Frame) -> None:
        lanes = mask(frame)
        loaded = frame[result] = np.full(len(lanes), _UNDEFINED, np.int32).view(dtype)
        loaded[lanes] = find(frame, lanes).read().view(dtype)

    return step


@semantics(indexed.IndexedStore)
def compile_store(op: indexed.IndexedStore, compiler: Compiler) -> Step:
    adds = not isinstance(op, indexed.StoreScatterOp | indexed.StoreCompressedOp)
    find = _compile_elements(op, Access.ADD if adds else Access.WRITE, compiler)
    value, mask = _compile_lanes(op.value, compiler), _compile_mask(op.mask, op.value, compiler)

    def step(frame: Frame) -> None:
        lanes = mask(frame)
        part, values = find(frame, lanes), value(frame)[lanes]
        if adds:
            part.add(values)
            return
        part.write(values)
        if (lost := differ(part.load(), values)).any():
            raise TilewrightError(
                f"stores different values to {part.first(lost)} from two lanes, "
                "expected equal ones; which one wins is unknown"
            )

    return step
