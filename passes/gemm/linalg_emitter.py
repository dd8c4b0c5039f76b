"""Emits the linalg ops that do what a recognised nest does.

Each matrix becomes a view of its array: a subview and a transpose if its subscripts allow that,
and otherwise a `reinterpret_cast` with the strides of its access function.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache

from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import AffineMapAttr, AnyFloat, IntegerType, f32, i1
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Block, Region, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap
from xdsl.utils.hints import isa

from tilewright.analysis.control import dominates
from tilewright.analysis.gemm import Gemm, Reason
from tilewright.analysis.gemm.dataflow import Phi
from tilewright.analysis.gemm.expressions import (
    Apply,
    Expression,
    Opaque,
    Read,
    Total,
    combined,
    converted,
    is_zero,
    leaves,
    number,
    rewrite,
)
from tilewright.analysis.gemm.findings import Dimension
from tilewright.analysis.polynomials import ONE, ZERO, is_nonnegative
from tilewright.analysis.symbolic import Element, IndexAnalysis
from tilewright.dialects.memrefs import memref_type
from tilewright.dialects.upstream.linalg import DIALECT, Contraction
from tilewright.dialects.upstream.payloads import generic
from tilewright.passes.builder import Builder, Int
from tilewright.passes.views import alloc, reinterpret, subview, transpose
from tilewright.support.diagnostics import TilewrightError

_CONTRACTIONS = {op.name: op for op in DIALECT.operations if issubclass(op, Contraction)}
_SIGNED, _UNSIGNED = (arith.ExtSIOp, arith.SIToFPOp), (arith.ExtUIOp, arith.UIToFPOp)
_SUM_SLOT = 1
"""No expression reads the factors, so their slot can stand for the product."""


def emit_gemm(b: Builder, gemm: Gemm, indices: IndexAnalysis) -> None:
    """If it cannot, it raises an error that says why, perhaps halfway."""
    _check(gemm)
    emitter = _Emitter(b, gemm, indices)
    with ExitStack() as loops:
        # linalg has no op with two batch dimensions.
        for batch in gemm.batch[:-1]:
            b.atoms[batch.axis] = loops.enter_context(b.loop(0, emitter.size(batch))).index
        emitter.product()


def _check(gemm: Gemm) -> None:
    if gemm.is_threaded:
        raise TilewrightError("is shared by GPU threads")
    if guard := next((guard for guard in gemm.guards if guard.is_inside), None):
        raise TilewrightError(f"has the guard {guard.condition}")
    if gemm.skips_empty_sums and not gemm.k:
        raise TilewrightError("stores C only inside the reduction loop, which may not run")
    types = (gemm.accumulator.type, *(m.element_type for m in (gemm.a, gemm.b, gemm.c)))
    if odd := next((t for t in types if not isa(t, AnyFloat | IntegerType)), None):
        raise TilewrightError(f"has elements of {odd}")
    if gemm.accumulator.type == i1:
        raise TilewrightError("sums in i1, where linalg would use `or`")
    if gemm.k == 0:
        raise TilewrightError("has a reduction loop that never runs")
    for caveat in gemm.caveats:
        if caveat.reason is Reason.CONSTANT_LEADING_DIMENSION and caveat.array == gemm.c.array:
            raise TilewrightError(f"writes rows of {gemm.c.array} that may overlap")


def _is_unsigned(gemm: Gemm) -> bool:
    """A contraction widens each operand to the output's type in one step, both in the same way."""
    total = gemm.accumulator.type
    signs = set[bool]()
    for matrix in (gemm.a, gemm.b):
        casts = [cast.op_type for cast in matrix.casts]
        integer_casts = [cast for cast in casts if not issubclass(cast, arith.ExtFOp)]
        narrows = (
            isa(total, AnyFloat)
            and isa(source := matrix.element_type, AnyFloat)
            and (source != total and source.bitwidth >= total.bitwidth)
        )
        rounds_twice = 0 < len(integer_casts) < len(casts)
        widens = all(issubclass(cast, (*_SIGNED, *_UNSIGNED)) for cast in integer_casts)
        if narrows or rounds_twice or not widens:
            raise TilewrightError(f"rounds or narrows the elements of {matrix.array}")
        are_unsigned = [issubclass(cast, _UNSIGNED) for cast in integer_casts]
        # After a zero extension the value is positive, so the later casts' signs do not matter.
        if any(are_unsigned) and not are_unsigned[0]:
            raise TilewrightError(f"widens {matrix.array} as signed and then as unsigned")
        signs.update(are_unsigned[:1])
    if len(signs) > 1:
        raise TilewrightError("widens one operand as signed and one as unsigned")
    return True in signs


class _Emitter:
    def __init__(self, b: Builder, gemm: Gemm, indices: IndexAnalysis) -> None:
        self._b, self._gemm, self._indices = b, gemm, indices
        self._dimensions = (*gemm.batch[-1:], gemm.row, gemm.column)
        self.size = cache(self._size)

    def _size(self, dimension: Dimension) -> Int:
        """A loop with a negative bound runs no iterations."""
        size = self._b.evaluate(dimension.extent)
        return size if is_nonnegative(dimension.extent) else self._b.max(size, 0)

    def product(self) -> None:
        gemm, (*batch, m, n), total = self._gemm, self._dimensions, self._gemm.accumulator.type
        is_unsigned, k = _is_unsigned(gemm), gemm.reduction
        a = self._view(gemm.a.element, (*batch, m, k))
        b = self._view(gemm.b.element, (*batch, k, n))
        c, init = self._view(gemm.c.element, self._dimensions), gemm.init or number(0, total)
        op_type = _CONTRACTIONS["linalg.batch_matmul" if batch else "linalg.matmul"]
        if gemm.alpha is None and not gemm.subtracts and isinstance(gemm.epilogue, Total):
            if init != Read(0, total):
                self._elementwise(init, c)
            self._b.insert(op_type.of([a, b], c, op_type.DEFAULT_MAPS, is_unsigned))
            return
        # Before alpha has scaled it, the product may not fit a narrow float.
        wide = f32 if isa(total, AnyFloat) and total.bitwidth < f32.bitwidth else total
        product = alloc(self._b, "product", list(map(self.size, self._dimensions)), wide)
        self._elementwise(number(0, wide), product)
        self._b.insert(op_type.of([a, b], product, op_type.DEFAULT_MAPS, is_unsigned))
        found: Expression = Read(_SUM_SLOT, wide)
        found = found if gemm.alpha is None else combined("*", found, gemm.alpha)
        if gemm.subtracts or not is_zero(init):
            found = combined("-" if gemm.subtracts else "+", converted(init, wide), found)
        value = rewrite(gemm.epilogue, {Total(total): converted(found, total)})
        self._elementwise(value, c, product)
        self._b.insert(memref.DeallocOp.get(product))

    def _elementwise(
        self, value: Expression, output: SSAValue, product: SSAValue | None = None
    ) -> None:
        b, loops = self._b, self._dimensions
        reads = list(dict.fromkeys(leaf for leaf in leaves(value) if isinstance(leaf, Read)))
        if not reads:
            b.insert(linalg.FillOp([self._scalar(value, {})], [output], res=[]))
            return
        inputs = sorted((read for read in reads if read.slot), key=lambda read: read.slot)
        operands, used = list[SSAValue](), list[Sequence[Dimension]]()
        for read in inputs:
            element, given = (
                self._gemm.elements[read.slot],
                product if read.slot == _SUM_SLOT else None,
            )
            used.append([d for d in loops if given or d.axis in element.address.atoms])
            operands.append(given or self._view(element, used[-1]))
        arguments = [*inputs, Read(0, value.type)]
        with b.inside(body := Block(arg_types=[read.type for read in arguments])):
            b.insert(
                linalg.YieldOp(self._scalar(value, dict(zip(arguments, body.args, strict=True))))
            )
        subscripts = (tuple(AffineDimExpr(loops.index(d)) for d in each) for each in (*used, loops))
        maps = [AffineMap(len(loops), 0, each) for each in subscripts]
        b.insert(generic(operands, output, maps, Region(body)))

    def _scalar(self, expression: Expression, known: dict[Expression, SSAValue]) -> SSAValue:
        """`known` holds the expression's reads, and gains whatever is emitted."""
        if isinstance(expression, Opaque):
            return self._b.available(None if isinstance(v := expression.value, Phi) else v)
        if expression not in known:
            assert isinstance(expression, Apply)
            op = expression.op_type.create(
                operands=[self._scalar(operand, known) for operand in expression.operands],
                result_types=[expression.type],
                properties=dict(expression.properties),
            )
            known[expression] = self._b.emit(op)
        return known[expression]

    def _view(self, element: Element, dimensions: Sequence[Dimension]) -> SSAValue:
        """The elements along these dimensions, as a memref with one dimension for each."""
        b, origin = self._b, {dimension.axis: ZERO for dimension in dimensions}
        strides = [element.address.coefficient(dimension.axis) for dimension in dimensions]
        if any(is_nonnegative(-stride - 1, of_sizes=True) for stride in strides):
            raise TilewrightError(f"walks {element.array} backwards")
        array = element.array.value
        if isinstance(array.owner, memref.GetGlobalOp) and not dominates(array, b.anchor):
            array = b.emit(array.owner.clone())
        array = b.available(array)
        if (along := _along(element, dimensions)) is None:
            sizes, offset = list(map(self.size, dimensions)), element.address.substitute(origin)
            return reinterpret(b, array, b.evaluate(offset), sizes, [*map(b.evaluate, strides)])
        subscripts, extents = element.subscripts or (), tuple(d and d.extent for d in along)
        starts = [subscript.substitute(origin) for subscript in subscripts]
        steps = [
            s.coefficient(d.axis) if d else ONE for s, d in zip(subscripts, along, strict=True)
        ]
        if (
            any(starts)
            or extents != self._indices.layout(element.array.value).sizes
            or {*steps} - {ONE}
        ):
            lengths = [self.size(dimension) if dimension else None for dimension in along]
            array = subview(
                b, array, [*map(b.evaluate, starts)], lengths, [*map(b.evaluate, steps)]
            )
        return transpose(b, array, list(map([d for d in along if d].index, dimensions)))


def _along(element: Element, dimensions: Sequence[Dimension]) -> list[Dimension | None] | None:
    """What runs along each of the array's dimensions, if every one of these has one to itself."""
    subscripts, axes = element.subscripts, [dimension.axis for dimension in dimensions]
    if subscripts is None or isinstance(memref_type(element.array.value).layout, AffineMapAttr):
        return None
    used = [[d for d in dimensions if d.axis in subscript.atoms] for subscript in subscripts]
    along = [found[0] if found else None for found in used]
    is_one_to_one = sum(map(len, used)) == len(dimensions) and {*along} >= {*dimensions}
    return along if is_one_to_one and all(s.is_linear_in(axes) for s in subscripts) else None
