"""Uniform access to `linalg`'s structured ops, and a quick test for products in any form."""

from xdsl.dialects import affine, arith, math
from xdsl.dialects.builtin import AnyFloat
from xdsl.dialects.linalg import ops
from xdsl.dialects.linalg.abstract_ops import LinalgStructuredOperation
from xdsl.dialects.linalg.attrs import IteratorType
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.utils.hints import isa

from tilewright.analysis.control import LoadOp
from tilewright.dialects.memrefs import memref_type
from tilewright.dialects.upstream.linalg import Contraction
from tilewright.dialects.upstream.linalg_named import CAST_UNSIGNED
from tilewright.dialects.upstream.views import plain_dimensions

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


def loops_of_operands(op: StructuredOp) -> list[list[int]]:
    """For each operand, the loop of each subscript that is a loop's variable and no more."""
    return list(map(plain_dimensions, indexing_maps(op)))


def has_plain_subscripts(op: StructuredOp) -> bool:
    """Whether each of an operand's subscripts is the variable of a different loop."""
    pairs = zip(loops_of_operands(op), indexing_maps(op), strict=True)
    return all(len(set(loops)) == len(found.results) for loops, found in pairs)


def summed_loop(op: Operation) -> int | None:
    """The one loop that a matrix product sums over; None for any other op."""
    if not isinstance(op, Contraction | ops.GenericOp) or len(op.operands) != 3:
        return None
    if not has_plain_subscripts(op):
        return None
    a, b, out = map(set, loops_of_operands(op))
    summed = (a | b) - out
    if isinstance(op, ops.GenericOp) and not (a != b and _adds_float_product(op)):
        return None
    return min(summed) if len(summed) == 1 and summed <= a & b else None


def _adds_float_product(op: ops.GenericOp) -> bool:
    """Whether its body is that of a named product, on floats of at most 32 bits."""

    def made_by(kind: type[Operation], value: SSAValue) -> list[SSAValue]:
        return list(value.owner.operands) if isinstance(value.owner, kind) else []

    *factors, old = (block := op.body.block).args
    is_float = all(isa(each.type, AnyFloat) and each.type.bitwidth <= 32 for each in block.args)
    if not (is_float and block.last_op and len(op.outputs) == 1):
        return False
    total = block.last_op.operands[0]
    *found, added = made_by(math.FmaOp, total) or [None]
    if old in (terms := made_by(arith.AddfOp, total)):
        found, added = made_by(arith.MulfOp, terms[terms[0] is old]), old
    narrow = {next(iter(made_by(arith.ExtFOp, each)), each) for each in found if each}
    return added is old and narrow == set(factors)


def is_unsigned(op: Operation) -> bool:
    """Whether a contraction reads integer operands without a sign."""
    return op.properties.get("cast") == CAST_UNSIGNED


def reduced_loops(op: StructuredOp) -> list[int]:
    if not isinstance(op, LinalgStructuredOperation):
        return list(op.dimensions.get_values()) if isinstance(op, ops.ReduceOp) else []
    kinds = enumerate(op.get_iterator_types())
    return [loop for loop, kind in kinds if kind.data is not IteratorType.PARALLEL]


def has_reduction(op: StructuredOp) -> bool:
    return bool(reduced_loops(op))


def is_product(op: StructuredOp) -> bool:
    """Whether it is a contraction, by name or as a `generic`."""
    return isinstance(op, Contraction) or (has_reduction(op) and multiplies_elements(op))


def multiplies_elements(root: Operation) -> bool:
    """Whether anything in `root` multiplies values that come from two array elements."""
    from xdsl.dialects import vector  # It is slow to import, and a named product needs none.

    multiplications = (arith.MulfOp, arith.MuliOp, math.FmaOp, vector.FMAOp)
    is_linalg = root.dialect_name() == "linalg"
    element_of: dict[SSAValue, SSAValue] = {
        argument: argument
        for region in root.regions
        for argument in (region.block.args if is_linalg else ())
    }
    for op in root.walk():
        found = [element_of.get(operand) for operand in op.operands]
        if isinstance(op, multiplications) and len({*found[:2]} - {None}) == 2:
            return True
        if isinstance(op, LoadOp | affine.VectorLoadOp | vector.LoadOp):
            element_of[op.results[0]] = op.results[0]
        elif first := next(filter(None, found), None):
            element_of |= dict.fromkeys(op.results, first)
    return False
