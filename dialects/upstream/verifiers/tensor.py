"""MLIR's rules for `tensor`."""

from math import prod

from xdsl.dialects import tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType, IntegerType, ShapedType
from xdsl.ir import Block, Operation
from xdsl.utils.hints import isa
from xdsl.utils.type import get_element_type_or_self

from tilewright.dialects.memrefs import memref_type
from tilewright.dialects.upstream.scf import InParallelOp
from tilewright.dialects.upstream.tensor import (
    BitcastOp,
    GatherOp,
    GenerateOp,
    ParallelInsertSliceOp,
    ScatterOp,
)
from tilewright.dialects.upstream.verifiers import Faults, count, listed, operand_lists, rule
from tilewright.dialects.upstream.verifiers.shapes import (
    dynamic_sizes,
    regrouping,
    same_shape,
    shape_operand,
    slice_bounds,
    slice_shape,
    subscripts,
)

_REGROUPINGS = (tensor.ExpandShapeOp, tensor.CollapseShapeOp)
_SLICES = (tensor.ExtractSliceOp, tensor.InsertSliceOp, ParallelInsertSliceOp)


@rule(*_REGROUPINGS, *_SLICES, tensor.CastOp, tensor.PadOp, tensor.ReshapeOp, GatherOp, ScatterOp)
def _same_elements(op: Operation) -> Faults:
    source, result = op.operands[0].type, (op.results or op.operands[1:])[0].type
    if get_element_type_or_self(source) != get_element_type_or_self(result):
        yield f"has {source} and {result}, expected one element type"


@rule(*_REGROUPINGS)
def _groups(op: Operation) -> Faults:
    return regrouping(op, "dynamic_output_shape" if isinstance(op, tensor.ExpandShapeOp) else None)


@rule(*_SLICES)
def _slice(op: tensor.ExtractSliceOp | tensor.InsertSliceOp | ParallelInsertSliceOp) -> Faults:
    is_read = isinstance(op, tensor.ExtractSliceOp)
    whole, part = (op.source.type, op.result.type) if is_read else (op.dest.type, op.source.type)
    assert isinstance(whole, ShapedType)
    assert isinstance(part, ShapedType)
    yield from slice_shape(op, whole, part)
    yield from slice_bounds(op, whole)


@rule(ParallelInsertSliceOp)
def _shared_output(op: ParallelInsertSliceOp) -> Faults:
    end = op.parent_op()
    if not (isinstance(end, InParallelOp) and op.dest.owner is end.parent):
        yield "inserts into a tensor that is not among its scf.forall's shared_outs"


@rule(tensor.ExtractOp, tensor.InsertOp)
def _subscripts(op: tensor.ExtractOp | tensor.InsertOp) -> Faults:
    array = op.tensor if isinstance(op, tensor.ExtractOp) else op.dest
    assert isinstance(array.type, ShapedType)
    return subscripts(array.type, len(op.indices))


@rule(tensor.EmptyOp, GenerateOp)
def _dynamic_sizes(op: Operation) -> Faults:
    result = op.results[0].type
    assert isinstance(result, ShapedType)
    return dynamic_sizes(result, len(op.operands))


@rule(tensor.FromElementsOp)
def _element_count(op: tensor.FromElementsOp) -> Faults:
    if DYNAMIC_INDEX in (shape := op.result.type.get_shape()):
        yield f"has the result {op.result.type}, expected a static shape"
    yield from count("elements", len(op.elements), prod(shape))


@rule(tensor.PadOp)
def _padded_shape(op: tensor.PadOp) -> Faults:
    shape, result = memref_type(op.source).get_shape(), op.result.type.get_shape()
    yield from count("low paddings", len(op.static_low), len(shape))
    yield from count("high paddings", len(op.static_high), len(shape))
    yield from operand_lists(op, static_low="low", static_high="high")
    terms = zip(shape, op.static_low.get_values(), op.static_high.get_values(), strict=True)
    expected = [None if DYNAMIC_INDEX in each else sum(each) for each in terms]
    pairs = zip(expected, result, strict=True)
    if len(result) != len(shape) or any(size not in (None, found) for size, found in pairs):
        yield f"has the result {op.result.type}, expected the sizes [{listed(expected)}]"


@rule(tensor.PadOp, GenerateOp)
def _body(op: tensor.PadOp | GenerateOp) -> Faults:
    block: Block = op.regions[0].block
    rank, element = op.result.type.get_num_dims(), op.result.type.element_type
    if block.arg_types != (IndexType(),) * rank:
        yield f"has the block arguments ({listed(block.arg_types)}), expected {rank} indices"
    if not isinstance(end := block.last_op, tensor.YieldOp) or end.operand_types != (element,):
        yield f"expected a body that ends with a tensor.yield of {element}"


@rule(tensor.YieldOp)
def _parent(op: tensor.YieldOp) -> Faults:
    if (parent := op.parent_op()) and not isinstance(parent, tensor.PadOp | GenerateOp):
        yield f"is in {parent.name}, expected tensor.pad or tensor.generate"


@rule(tensor.ReshapeOp)
def _reshape(op: tensor.ReshapeOp) -> Faults:
    yield from shape_operand(op)
    source, result = types = (op.source.type, op.results[0].type)
    shapes = (each.get_shape() for each in types if isinstance(each, ShapedType))
    if len({prod(shape) for shape in shapes if DYNAMIC_INDEX not in shape}) > 1:
        yield f"has {source} and {result}, expected as many elements in each"


@rule(BitcastOp)
def _bitcast(op: BitcastOp) -> Faults:
    yield from same_shape(*(types := (op.source.type, op.dest.type)))
    source, dest = (getattr(get_element_type_or_self(each), "bitwidth", 0) for each in types)
    if source != dest or not source:
        yield f"casts {types[0]} to {types[1]}, expected numbers of one width"


@rule(GatherOp, ScatterOp)
def _coordinates(op: GatherOp | ScatterOp) -> Faults:
    if isinstance(op, GatherOp):
        whole, part, dims = op.source, op.result, op.gather_dims.get_values()
    else:
        whole, part, dims = op.dest, op.source, op.scatter_dims.get_values()
        if op.unique is None or op.result.type != op.dest.type:
            yield f"expected to be 'unique', and to give {op.dest.type}"
    shape, indices = memref_type(whole).get_shape(), memref_type(op.indices)
    if not dims or list(dims) != [dim for dim in range(len(shape)) if dim in dims]:
        yield f"has the dimensions [{listed(dims)}], expected some of {len(shape)}, in order"
    is_integer = isa(indices.element_type, IntegerType | IndexType)
    if not is_integer or indices.get_shape()[-1:] != (len(dims),):
        yield f"has the indices {op.indices.type}, expected rows of {len(dims)} integers"
    outer = indices.get_shape()[:-1]
    full = (*outer, *(1 if dim in dims else size for dim, size in enumerate(shape)))
    reduced = (*outer, *(size for dim, size in enumerate(shape) if dim not in dims))
    if memref_type(part).get_shape() not in (full, reduced):
        yield f"has {part.type}, expected the sizes [{listed(full)}] or [{listed(reduced)}]"
