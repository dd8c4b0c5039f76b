"""One view of the `linalg` ops that run a body at each point of some loops."""

from xdsl.dialects.linalg import ops
from xdsl.dialects.linalg.abstract_ops import LinalgStructuredOperation
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineMap

from tilewright.dialects.memrefs import memref_type

StructuredOp = LinalgStructuredOperation | ops.BroadcastOp | ops.ReduceOp


def indexing_maps(op: StructuredOp) -> list[AffineMap]:
    """For each operand, from the loops to its subscripts."""
    if isinstance(op, LinalgStructuredOperation):
        return [found.data for found in op.get_indexing_maps()]
    is_broadcast = isinstance(op, ops.BroadcastOp)
    whole = AffineMap.identity(memref_type(op.init if is_broadcast else op.input).get_num_dims())
    kept = (r for dim, r in enumerate(whole.results) if dim not in op.dimensions.get_values())
    part = AffineMap(whole.num_dims, 0, tuple(kept))
    return [part, whole] if is_broadcast else [whole, part]


def outputs_of(op: StructuredOp) -> list[SSAValue]:
    """They are the last of its operands."""
    return list(op.outputs) if isinstance(op, LinalgStructuredOperation) else [op.init]
