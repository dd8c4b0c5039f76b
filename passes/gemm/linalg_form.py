"""The linalg ops that do what a recognised nest does."""

from collections.abc import Sequence

from xdsl.dialects import memref
from xdsl.dialects.builtin import AffineMapAttr, AnyFloat, IntegerType, f32, i1
from xdsl.dialects.linalg import ops as linalg
from xdsl.dialects.linalg.attrs import IteratorTypeAttr
from xdsl.ir import Block, Region, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap
from xdsl.utils.hints import isa

from tilewright.analysis.gemm import Gemm, Reason
from tilewright.analysis.gemm.expressions import (
    Expression,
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
from tilewright.dialects.upstream.linalg import DIALECT, Contraction, TypeFunctionAttr
from tilewright.passes.arithmetic import Int, static_size
from tilewright.passes.gemm.emitting import Emitter
from tilewright.support.diagnostics import TilewrightError

_CONTRACTIONS = {op.name: op for op in DIALECT.operations if issubclass(op, Contraction)}
_SIGNED, _UNSIGNED = {"arith.extsi", "arith.sitofp"}, {"arith.extui", "arith.uitofp"}
_SUM_SLOT = 1
"""No expression reads the factors, so their slot can stand for the product."""


def emit_gemm(gemm: Gemm, emitter: Emitter) -> None:
    """If it cannot, it raises an error that says why, perhaps halfway."""
    _check(gemm)
    _emit_batches(gemm, emitter, gemm.batch)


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
        own = [cast.op_name for cast in matrix.casts]
        narrows = (
            isa(total, AnyFloat)
            and isa(source := matrix.element_type, AnyFloat)
            and (source != total and source.bitwidth >= total.bitwidth)
        )
        rounds_twice = "arith.extf" in own and len(set(own)) > 1
        if narrows or rounds_twice or not set(own) <= {"arith.extf", *_SIGNED, *_UNSIGNED}:
            raise TilewrightError(f"rounds or narrows the elements of {matrix.array}")
        integer_casts = [name for name in own if name != "arith.extf"]
        # After a zero extension the value is positive, so the later casts' signs do not matter.
        if integer_casts and integer_casts[0] in _SIGNED and _UNSIGNED & set(own):
            raise TilewrightError(f"widens {matrix.array} as signed and then as unsigned")
        signs.update(name in _UNSIGNED for name in integer_casts[:1])
    if len(signs) > 1:
        raise TilewrightError("widens one operand as signed and one as unsigned")
    return True in signs


def _emit_batches(gemm: Gemm, emitter: Emitter, batch: Sequence[Dimension]) -> None:
    if len(batch) <= 1:
        _emit_product(gemm, emitter, batch)
        return

    def iteration(position: Int) -> None:
        emitter.atoms[batch[0].axis] = position
        _emit_batches(gemm, emitter, batch[1:])

    # linalg has no op with two batch dimensions.
    emitter.loop((0, emitter.size(batch[0]), 1), iteration)


def _emit_product(gemm: Gemm, emitter: Emitter, batch: Sequence[Dimension]) -> None:
    m, n, k, total = gemm.row, gemm.column, gemm.reduction, gemm.accumulator.type
    dimensions, is_unsigned = (*batch, m, n), _is_unsigned(gemm)
    a, b = (
        emitter.view(gemm.a.element, (*batch, m, k)),
        emitter.view(gemm.b.element, (*batch, k, n)),
    )
    c, zero = emitter.view(gemm.c.element, dimensions), number(0, total)

    def multiply(into: SSAValue) -> None:
        op_type = _CONTRACTIONS["linalg.batch_matmul" if batch else "linalg.matmul"]
        cast = TypeFunctionAttr("cast_unsigned") if is_unsigned else None
        op = op_type.build(
            operands=[[a, b], [into]],
            result_types=[[]],
            properties={"indexing_maps": op_type.DEFAULT_MAPS, "cast": cast},
            regions=[op_type.get_hidden_region([a, b], [into], is_unsigned)],
        )
        emitter.insert(op)

    if gemm.alpha is None and not gemm.subtracts and isinstance(gemm.epilogue, Total):
        if gemm.init != Read(0, total):
            _emit_elementwise(gemm, emitter, gemm.init or zero, dimensions, c)
        multiply(c)
        return
    # Before alpha has scaled it, the product may not fit a narrow float.
    wide = f32 if isa(total, AnyFloat) and total.bitwidth < f32.bitwidth else total
    sizes = list(map(emitter.size, dimensions))
    dynamic = [size for size in sizes if not isinstance(size, int)]
    product = emitter.emit(memref.AllocOp.get(wide, None, map(static_size, sizes), dynamic))
    product.name_hint = "product"
    _emit_elementwise(gemm, emitter, number(0, wide), dimensions, product)
    multiply(product)
    found: Expression = Read(_SUM_SLOT, wide)
    found = found if gemm.alpha is None else combined("*", found, gemm.alpha)
    if gemm.subtracts or not is_zero(gemm.init):
        found = combined("-" if gemm.subtracts else "+", converted(gemm.init or zero, wide), found)
    value = rewrite(gemm.epilogue, {Total(total): converted(found, total)})
    _emit_elementwise(gemm, emitter, value, dimensions, c, product)
    emitter.insert(memref.DeallocOp.get(product))


def _emit_elementwise(
    gemm: Gemm,
    emitter: Emitter,
    value: Expression,
    dimensions: Sequence[Dimension],
    output: SSAValue,
    product: SSAValue | None = None,
) -> None:
    reads = list(dict.fromkeys(leaf for leaf in leaves(value) if isinstance(leaf, Read)))
    if not reads:
        emitter.insert(linalg.FillOp([emitter.scalar(value, {})], [output], res=[]))
        return
    inputs = sorted((read for read in reads if read.slot), key=lambda read: read.slot)
    operands, used = list[SSAValue](), list[Sequence[Dimension]]()
    for read in inputs:
        element = gemm.elements[read.slot]
        if product is not None and read.slot == _SUM_SLOT:
            operands.append(product)
            used.append(dimensions)
        else:
            used.append([d for d in dimensions if d.axis in element.address.atoms])
            operands.append(emitter.view(element, used[-1]))
    arguments = [*inputs, Read(0, value.type)]
    body = Block(arg_types=[read.type for read in arguments])
    with emitter.inside(body):
        result = emitter.scalar(value, dict(zip(arguments, body.args, strict=True)))
        emitter.insert(linalg.YieldOp(result))
    maps = [
        AffineMap(len(dimensions), 0, tuple(AffineDimExpr(dimensions.index(d)) for d in found))
        for found in (*used, dimensions)
    ]
    kinds = [IteratorTypeAttr.parallel()] * len(dimensions)
    emitter.insert(
        linalg.GenericOp(operands, [output], Region(body), list(map(AffineMapAttr, maps)), kinds)
    )
