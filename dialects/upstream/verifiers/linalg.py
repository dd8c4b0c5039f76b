"""MLIR's rules for `linalg`."""

from xdsl.dialects.builtin import AnyFloat, IntegerType, MemRefType, TensorType
from xdsl.dialects.linalg import ops
from xdsl.dialects.linalg.abstract_ops import ElementwiseOperation, LinalgStructuredOperation
from xdsl.ir import Operation
from xdsl.ir.affine import AffineExpr
from xdsl.utils.hints import isa
from xdsl.utils.type import get_element_type_or_self

from tilewright.dialects.upstream.linalg import Contraction
from tilewright.dialects.upstream.verifiers import Faults, count, listed, rule


@rule(LinalgStructuredOperation, ops.BroadcastOp, ops.ReduceOp)
def _results(op: LinalgStructuredOperation | ops.BroadcastOp | ops.ReduceOp) -> Faults:
    outputs = op.outputs.types if isinstance(op, LinalgStructuredOperation) else [op.init.type]
    tensors = tuple(output for output in outputs if type(output) is not MemRefType)
    yield from count("results", len(op.results), len(tensors))
    if op.result_types != tensors:
        yield f"has the results ({listed(op.result_types)}), expected ({listed(tensors)})"
    if {TensorType, MemRefType} <= set(map(type, op.operand_types)):
        yield "has tensors and memrefs, expected one or the other"


@rule(ops.GenericOp, ops.ReduceOp, ElementwiseOperation)
def _body(op: Operation) -> Faults:
    block, elements = op.regions[0].block, list(map(get_element_type_or_self, op.operand_types))
    inputs = len(op.inputs) if isinstance(op, LinalgStructuredOperation) else 1
    yielded = block.last_op.operand_types if isinstance(block.last_op, ops.YieldOp) else ()
    if tuple(yielded) != tuple(outputs := elements[inputs:]):
        yield f"yields ({listed(yielded)}), expected ({listed(outputs)})"
    yield from count("block arguments", len(block.args), len(elements))
    for given, operand, element in zip(block.arg_types, op.operand_types, elements, strict=True):
        if given not in (operand, element):
            yield f"has a block argument of {given}, expected {element}"


@rule(ops.TransposeOp, ops.BroadcastOp)
def _moved_elements(op: ops.TransposeOp | ops.BroadcastOp) -> Faults:
    if len(set(map(get_element_type_or_self, op.operand_types))) > 1:
        yield f"has ({listed(op.operand_types)}), expected one element type"


@rule(ops.FillOp)
def _fill(op: ops.FillOp) -> Faults:
    """It may convert a number, as it could before MLIR 22."""
    yield from count("inputs", len(op.inputs), 1)
    yield from count("outputs", len(op.outputs), 1)
    value, element = op.inputs[0].type, getattr(op.outputs[0].type, "element_type", None)
    if value != element and not all(isa(t, AnyFloat | IntegerType) for t in (value, element)):
        yield f"has a value of {value}, expected {element}"


@rule(ops.IndexOp)
def _loop(op: ops.IndexOp) -> Faults:
    parent = op.parent_op()
    assert isinstance(parent, ops.GenericOp)
    if (dim := op.dim.value.data) not in range(loops := len(parent.iterator_types)):
        yield f"names loop {dim}, expected one of {loops}, counted from 0"


@rule(Contraction, host_only=True)
def _own_maps(op: Contraction) -> Faults:
    """A matmul may transpose its operands' last two dimensions, or broadcast its inputs."""
    pairs = zip(op.get_indexing_maps(), op.DEFAULT_MAPS, strict=False)
    for number, (found, default) in enumerate(pairs):
        given, usual, rank = found.data.results, default.data.results, default.data.num_dims
        is_transposed = given == (*usual[:-2], *usual[:-3:-1])
        is_in_order = given == tuple(dim for dim in usual if dim in given)
        is_broadcast = is_in_order and AffineExpr.dimension(rank - 1) in given
        if found.data.num_dims != rank or not (given == usual or is_transposed or is_broadcast):
            yield f"has {found} for operand {number}, expected {default}, transposed or broadcast"


@rule(ops.YieldOp)
def _parent(op: ops.YieldOp) -> Faults:
    if (parent := op.parent_op()) and parent.dialect_name() not in ("linalg", "builtin"):
        yield f"is in {parent.name}, expected a linalg op"
