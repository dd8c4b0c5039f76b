"""Gives an f64 or integer product operands and a result in f32, which the host converts."""

from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import (
    AffineMapAttr,
    AnyFloat,
    FloatAttr,
    IntegerType,
    MemRefType,
    f32,
    i64,
)
from xdsl.dialects.linalg import ops
from xdsl.dialects.linalg.attrs import IteratorTypeAttr
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.utils.hints import isa

from tilewright.analysis.structured import is_unsigned
from tilewright.analysis.symbolic import IndexAnalysis
from tilewright.dialects.memrefs import memref_type
from tilewright.dialects.upstream.linalg import Contraction, add_cast
from tilewright.passes.linalg.tensors import known
from tilewright.passes.rewriting import replace_op


def stage_in_f32(op: Contraction, analysis: IndexAnalysis) -> None:
    """The op's sizes must be known."""
    *inputs, output = op.operands
    allocs = [_f32_like(operand, analysis) for operand in op.operands]
    *singles, total = (alloc.memref for alloc in allocs)
    zero = arith.ConstantOp(FloatAttr(0, f32))
    product = type(op).build(
        operands=[singles, [total]],
        result_types=[[]],
        properties={"indexing_maps": op.properties.get("indexing_maps")},
        regions=[op.get_hidden_region(singles, [total])],
    )
    replace_op(
        op,
        [
            *allocs,
            *(_converting(*pair, is_unsigned(op)) for pair in zip(inputs, singles, strict=True)),
            *(zero, ops.FillOp([zero.result], [total], res=[]), product, _adding(total, output)),
            *(memref.DeallocOp.get(alloc) for alloc in allocs),
        ],
    )


def _f32_like(operand: SSAValue, analysis: IndexAnalysis) -> memref.AllocOp:
    layout = analysis.layout(operand)
    shape = [known(size, operand, "size") for size in layout.sizes]
    alloc = memref.AllocOp([], [], MemRefType(f32, shape))
    alloc.memref.name_hint = f"{layout.array.value.name_hint or 'operand'}_f32"
    return alloc


def _converting(source: SSAValue, target: SSAValue, is_unsigned: bool) -> Operation:
    body = _body(source, target)
    body.add_op(ops.YieldOp(add_cast(body, body.args[0], f32, is_unsigned)))
    return _generic(source, target, body)


def _adding(source: SSAValue, target: SSAValue) -> Operation:
    body = _body(source, target)
    value, old = body.args
    if isa(old.type, IntegerType):
        # A sum that is too large for the result's type wraps around, as it did.
        value = add_cast(body, value, i64, False)
    value = add_cast(body, value, old.type, False)
    total = (arith.AddfOp if isa(old.type, AnyFloat) else arith.AddiOp)(old, value)
    body.add_ops([total, ops.YieldOp(total)])
    return _generic(source, target, body)


def _body(*operands: SSAValue) -> Block:
    return Block(arg_types=[memref_type(operand).element_type for operand in operands])


def _generic(source: SSAValue, target: SSAValue, body: Block) -> Operation:
    rank = memref_type(target).get_num_dims()
    maps = [AffineMapAttr(AffineMap.identity(rank))] * 2
    return ops.GenericOp(
        [source], [target], Region(body), maps, [IteratorTypeAttr.parallel()] * rank
    )
