"""What the upstream ops inside a kernel may do."""

from xdsl.dialects.builtin import Float64Type, IntegerType, MemRefType, VectorType
from xdsl.ir import Operation, SSAValue
from xdsl.utils.hints import isa

from tilewright.dialects.memrefs import memref_type, name_of
from tilewright.dialects.sparsecore.types import space_of
from tilewright.hardware.sparsecore.generations import WORD_BYTES
from tilewright.hardware.sparsecore.memories import Space, check_direct_access, check_space
from tilewright.support.diagnostics import TilewrightError

_SCALAR_ACCESSES = ("memref.load", "memref.store", "affine.load", "affine.store")
_VECTOR_ACCESSES = (
    *("vector.load", "vector.store", "vector.maskedload", "vector.maskedstore"),
    *("affine.vector_load", "affine.vector_store"),
)
_ONLY_NAME_MEMORY = (
    *("memref.subview", "memref.cast", "memref.dim", "memref.reinterpret_cast"),
    *("memref.expand_shape", "memref.collapse_shape", "memref.transpose"),
    *("arith.select", "affine.for", "affine.yield"),
)
_INSTEAD = {
    **dict.fromkeys(("memref.alloc", "memref.alloca"), "declare the buffer as scratch"),
    "memref.copy": "use sparsecore.sync_copy",
    "func.call": "inline the function",
}


def check_placement(op: Operation, kernel: Operation, is_vector: bool) -> None:
    """Checks one op inside a kernel, whose mesh is of vector subcores or not."""
    if op.name in _INSTEAD:
        raise TilewrightError(f"cannot run on a SparseCore; {_INSTEAD[op.name]}")
    values = (*op.operands, *op.results)
    for value in values:
        if isa(value.type, VectorType):
            _check_vector(value.type, is_vector)
    refs = [value for value in values if isa(value.type, MemRefType)]
    for ref in refs:
        if not kernel.is_ancestor(ref.owner):
            check_space(name_of(ref), space_of(ref), Space.HBM, reason="it is no scratch")
    if op.name in (*_SCALAR_ACCESSES, *_VECTOR_ACCESSES):
        check_direct_access(name_of(refs[0]), space_of(refs[0]), op.name in _VECTOR_ACCESSES)
        if op.name in _VECTOR_ACCESSES:
            check_unit_stride(refs[0])
    elif refs and not _may_take_memory(op):
        raise TilewrightError(
            f"cannot touch {name_of(refs[0])} on a SparseCore, expected a load, a store or a copy"
        )


def _may_take_memory(op: Operation) -> bool:
    return op.name in _ONLY_NAME_MEMORY or op.dialect_name() in ("sparsecore", "scf")


def _check_vector(vector: VectorType, is_vector: bool) -> None:
    if not is_vector:
        raise TilewrightError(f"uses {vector} on a scalar subcore, expected a vector kernel")
    element = vector.element_type
    if isa(element, IntegerType | Float64Type) and element.bitwidth > 8 * WORD_BYTES:
        raise TilewrightError(f"uses {vector}, expected elements of at most 32 bits")
    if vector.get_num_scalable_dims():
        raise TilewrightError(f"uses {vector}, expected a fixed length")


def check_unit_stride(ref: SSAValue) -> None:
    strides = memref_type(ref).get_strides()
    if strides and strides[-1] != 1:
        raise TilewrightError(
            f"has the stride {'?' if strides[-1] is None else strides[-1]} along the last "
            f"dimension of {name_of(ref)}, expected 1"
        )
