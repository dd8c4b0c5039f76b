"""Gives an f64 or integer product operands and a result in f32, which the host converts."""

from collections.abc import Collection
from dataclasses import dataclass

from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import AnyFloat, FloatAttr, IntegerType, f32, i64
from xdsl.dialects.linalg import ops
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.utils.hints import isa

from tilewright.analysis.structured import is_unsigned
from tilewright.analysis.symbolic import IndexAnalysis
from tilewright.dialects.memrefs import memref_type
from tilewright.dialects.upstream.linalg import Contraction
from tilewright.dialects.upstream.payloads import Body, Payload, generic
from tilewright.passes.builder import Builder
from tilewright.passes.linalg.accesses import known
from tilewright.passes.views import alloc


@dataclass
class StageInF32(RewritePattern):
    products: Collection[Operation]
    """Their sizes must be known."""
    analysis: IndexAnalysis

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: Contraction, rewriter: PatternRewriter) -> None:
        if op not in self.products:
            return
        b = Builder(op)
        *singles, total = staged = [self._f32_like(b, operand) for operand in op.operands]
        for source, target in zip(op.inputs, singles, strict=True):
            _elementwise(
                b, source, target, lambda body, *xs: body.cast(xs[0], f32, is_unsigned(op))
            )
        b.insert(ops.FillOp([b.emit(arith.ConstantOp(FloatAttr(0, f32)))], [total], res=[]))
        b.insert(op.of(singles, total, op.properties.get("indexing_maps"), False))
        _elementwise(b, total, op.outputs[0], _add_sum)
        b.insert([memref.DeallocOp.get(buffer) for buffer in staged])
        rewriter.erase(op)

    def _f32_like(self, b: Builder, operand: SSAValue) -> SSAValue:
        layout = self.analysis.layout(operand)
        shape = [known(size, operand, "size") for size in layout.sizes]
        return alloc(b, f"{layout.array.value.name_hint or 'operand'}_f32", shape, f32)


def _elementwise(b: Builder, source: SSAValue, target: SSAValue, body: Body) -> None:
    maps = [AffineMap.identity(memref_type(target).get_num_dims())] * 2
    b.insert(generic([source], target, maps, body))


def _add_sum(body: Payload, *elements: SSAValue) -> SSAValue:
    value, old = elements
    if isa(old.type, IntegerType):
        # A sum that is too large for the result's type wraps around, as it did.
        value = body.cast(value, i64)
    add = arith.AddfOp if isa(old.type, AnyFloat) else arith.AddiOp
    return body.emit(add(old, body.cast(value, old.type)))
