"""The semantics of the ops that load and store vectors."""

from collections.abc import Callable

import numpy as np
from xdsl.dialects import affine, vector
from xdsl.dialects.builtin import MemRefType, VectorType
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineDimExpr
from xdsl.utils.hints import isa

from tilewright.analysis.scalars import compile_expression
from tilewright.dialects.memrefs import element_type_of, memref_type, name_of
from tilewright.hardware.element_types import I1
from tilewright.hardware.numerics import Array, decoded_dtype
from tilewright.hardware.strides import check_bounds
from tilewright.interpreter.compiler import Compiler, Frame, Step, semantics
from tilewright.interpreter.footprints import Footprint
from tilewright.interpreter.host.arithmetic import narrowing, value_dtype
from tilewright.interpreter.memory import View, check_array_shape
from tilewright.support.diagnostics import TilewrightError

WholeOp = vector.LoadOp | vector.StoreOp | affine.VectorLoadOp | affine.VectorStoreOp
MaskedOp = (
    vector.MaskedLoadOp | vector.MaskedStoreOp | vector.TransferReadOp | vector.TransferWriteOp
)


def fixed_shape(value: SSAValue) -> tuple[int, ...]:
    assert isa(value.type, VectorType)
    if value.type.get_num_scalable_dims():
        raise TilewrightError(f"uses {value.type}, expected a fixed length")
    check_array_shape(shape := value.type.get_shape())
    return shape


def sides_of(op: WholeOp | MaskedOp) -> tuple[SSAValue, SSAValue]:
    """The memref, and the vector that is loaded or stored."""
    array = next((value for value in op.operands if isa(value.type, MemRefType)), None)
    if array is None:
        raise TilewrightError("works on a tensor, expected a memref; bufferize it first")
    if isinstance(op, vector.MaskedStoreOp):
        return array, op.value_to_store
    return array, op.results[0] if op.results else op.operands[0]


def compile_whole(op: WholeOp, compiler: Compiler) -> Callable[[Frame], Footprint]:
    """Finds the elements of an op that has no mask. They lie along the last dimensions."""
    array, value = sides_of(op)
    slot, name, shape = compiler.slot(array), name_of(array), fixed_shape(value)
    starts, rank = compiler.getters(op.indices), memref_type(array).get_num_dims()
    if isinstance(op, affine.VectorLoadOp | affine.VectorStoreOp):
        keys, found = compiler.slots(op.indices), op.map.data
        starts = [compile_expression(result, keys, found.num_dims) for result in found.results]
    if len(shape) > rank:
        raise TilewrightError(f"has {value.type} for {name}, expected at most {rank} dimensions")
    leading = rank - len(shape)
    dims = list(enumerate(zip(starts, (*[1] * leading, *shape), strict=True)))

    def find(frame: Frame) -> Footprint:
        view: View = frame[slot]
        offset = view.offset
        for dim, (start, span) in dims:
            if not 0 <= (first := start(frame)) <= view.shape[dim] - span:
                check_bounds(f"dimension {dim} of {name}", first, span, view.shape[dim])
            offset += first * view.steps[dim]
        steps = view.steps[leading:]
        part = View(view.buffer, view.element_type, offset, shape, steps, fault=view.fault)
        return Footprint(part, name)

    return find


def compile_masked(op: MaskedOp, compiler: Compiler) -> Callable[[Frame], tuple[Footprint, Array]]:
    """Finds the lanes that reach memory, and their elements."""
    array, value = sides_of(op)
    slot, name, shape = compiler.slot(array), name_of(array), fixed_shape(value)
    starts, mask = compiler.slots(op.indices), op.mask and compiler.slot(op.mask)
    walked, clipped = [len(starts) - 1], list[int]()
    if isinstance(op, vector.TransferReadOp | vector.TransferWriteOp):
        results = op.permutation_map.data.results
        walked = [r.position if isinstance(r, AffineDimExpr) else -1 for r in results]
        clipped = [d for d, sure in zip(walked, op.in_bounds, strict=True) if d >= 0 and not sure]
    if op.mask and (fixed_shape(op.mask) != shape or sorted(walked) != walked or -1 in walked):
        raise TilewrightError(
            f"has a mask of {op.mask.type}, expected one lane for each element, in order"
        )
    along = dict(zip(walked, np.indices(shape), strict=True))
    offsets = [along.get(dim, np.zeros(shape, np.int64)) for dim in range(len(starts))]

    def find(frame: Frame) -> tuple[Footprint, Array]:
        view: View = frame[slot]
        indices = [frame[start] + offset for start, offset in zip(starts, offsets, strict=True)]
        lanes = np.ones(shape, np.bool_) if mask is None else frame[mask] != 0
        for dim in clipped:
            lanes &= indices[dim] < view.shape[dim]
        return Footprint.of_elements(view, name, [index[lanes] for index in indices]), lanes

    return find


def _compile_stored(op: WholeOp | MaskedOp, compiler: Compiler) -> Callable[[Frame], Array]:
    """The vector as memory holds it, which may be without a sign."""
    array, value = sides_of(op)
    slot, element_type = compiler.slot(value), element_type_of(memref_type(array).element_type)
    if element_type is I1:
        return lambda frame: frame[slot] & 1
    dtype = decoded_dtype(element_type)
    return lambda frame: frame[slot].astype(dtype, copy=False)


def _compile_loaded(value: SSAValue) -> Callable[[Array], Array]:
    """Copies what was read, since memory may change."""
    dtype = value_dtype(value.type)
    assert isa(value.type, VectorType)
    if element_type_of(value.type.element_type) is I1:
        return narrowing(value.type)
    return lambda values: values.astype(dtype)


@semantics(vector.LoadOp, affine.VectorLoadOp)
def compile_load(op: vector.LoadOp | affine.VectorLoadOp, compiler: Compiler) -> Step:
    find, held = compile_whole(op, compiler), _compile_loaded(op.result)
    result = compiler.slot(op.result)

    def step(frame: Frame) -> None:
        frame[result] = held(find(frame).read())

    return step


@semantics(vector.StoreOp, affine.VectorStoreOp)
def compile_store(op: vector.StoreOp | affine.VectorStoreOp, compiler: Compiler) -> Step:
    find, stored = compile_whole(op, compiler), _compile_stored(op, compiler)
    return lambda frame: find(frame).write(stored(frame))


@semantics(vector.MaskedLoadOp, vector.TransferReadOp)
def compile_masked_load(
    op: vector.MaskedLoadOp | vector.TransferReadOp, compiler: Compiler
) -> Step:
    find, held = compile_masked(op, compiler), _compile_loaded(op.result)
    result = compiler.slot(op.result)
    rest = op.pass_thru if isinstance(op, vector.MaskedLoadOp) else op.padding
    if isa(rest.type, VectorType) and rest.type != op.result.type:
        raise TilewrightError(f"fills its other lanes from {rest.type}, expected {op.result.type}")
    others, dtype = compiler.slot(rest), value_dtype(op.result.type)

    def step(frame: Frame) -> None:
        part, lanes = find(frame)
        loaded = frame[result] = np.full(lanes.shape, frame[others], dtype)
        loaded[lanes] = held(part.read())

    return step


@semantics(vector.MaskedStoreOp, vector.TransferWriteOp)
def compile_masked_store(
    op: vector.MaskedStoreOp | vector.TransferWriteOp, compiler: Compiler
) -> Step:
    find, stored = compile_masked(op, compiler), _compile_stored(op, compiler)

    def step(frame: Frame) -> None:
        part, lanes = find(frame)
        part.write(stored(frame)[lanes])

    return step
