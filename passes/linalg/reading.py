"""Reads one linalg op, or a `memref.copy`, as a kernel."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from math import inf, nan, prod

from xdsl.dialects import memref
from xdsl.dialects.builtin import MemRefType, f32
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr, AffineMap
from xdsl.utils.hints import isa

from tilewright.analysis.indices import Axis
from tilewright.analysis.structured import (
    StructuredOp,
    indexing_maps,
    is_product,
    outputs_of,
    reduced_loops,
    summed_loop,
)
from tilewright.analysis.symbolic import IndexAnalysis
from tilewright.dialects.memrefs import memory_of, memref_type, name_of
from tilewright.passes.linalg.accesses import Access, Subscript, known
from tilewright.passes.linalg.bodies import body_expression, scalar_expression
from tilewright.passes.linalg.expressions import (
    Apply,
    Expression,
    Reduction,
    Sum,
    accesses_of,
    applied,
    nodes_of,
    substituted,
)
from tilewright.passes.linalg.kernels import Factors, Kernel
from tilewright.passes.noalias import NoAlias
from tilewright.support.diagnostics import TilewrightError

_REDUCTIONS = (
    *("add", "multiply", "logical_and", "logical_or"),
    *("maximum", "minimum", "maximum_number", "minimum_number"),
)


def read_kernel(
    op: StructuredOp | memref.CopyOp, analysis: IndexAnalysis, noalias: NoAlias
) -> Kernel:
    """Raises an error that says why, if the op cannot be one."""
    if isinstance(op, memref.CopyOp):
        whole = AffineMap.identity(memref_type(op.source).get_num_dims())
        axes, (source, output) = _read_operands(op, [whole] * 2, analysis)
        assert isinstance(output, Access)
        kernel = Kernel([op], axes, output, source)
    else:
        kernel = _read_structured(op, analysis)
    if not kernel.output.visits_once(kernel.axes):
        raise TilewrightError(f"it may write an element of {kernel.output.array} more than once")
    kernel.check_hazards(noalias)
    return kernel


def _read_structured(op: StructuredOp, analysis: IndexAnalysis) -> Kernel:
    summed, reduced = summed_loop(op), reduced_loops(op)
    if op.results:
        raise TilewrightError("it works on tensors; bufferize it first")
    if len(outputs_of(op)) != 1:
        raise TilewrightError(f"it has {len(outputs_of(op))} outputs, expected one")
    if len(reduced) > 1 and is_product(op):
        raise TilewrightError("it is a product with several summed loops, expected one")
    axes, operands = _read_operands(op, indexing_maps(op), analysis)
    *inputs, output = operands
    assert isinstance(output, Access)
    parallel = [axis for loop, axis in enumerate(axes) if loop not in reduced]
    if summed is not None:
        a, b = (operand for operand in inputs if isinstance(operand, Access))
        factors = Factors(op, a, b, axes[summed])
        return Kernel([op], parallel, output, applied("add", output, Sum()), factors)
    value = body_expression(op.regions[0].block, operands, [_position(a, analysis) for a in axes])
    along = [axes[loop] for loop in reduced if axes[loop].extent > 1]
    if not along:
        return Kernel([op], parallel, output, value)
    axis, value = _along_one_loop(value, along)
    return Kernel([op], parallel, output, _reduction(value, output), reduced=axis)


def _position(axis: Axis, analysis: IndexAnalysis) -> Access:
    table = memref.AllocOp([], [], MemRefType(f32, [axis.extent])).memref
    table.name_hint = "positions"
    return replace(Access.of(table, analysis.layout(table), [axis]), is_position=True)


def _along_one_loop(value: Expression, axes: Sequence[Axis]) -> tuple[Axis, Expression]:
    if len(axes) == 1:
        return axes[0], value
    whole, tensors = Axis(prod(axis.extent for axis in axes)), accesses_of(value)
    for outer, inner in pairwise(axes):
        if not all(tensor.runs_on(outer, inner) for tensor in tensors):
            raise TilewrightError("it reduces several loops, expected them adjacent in memory")
    loops = dict.fromkeys(axes, Subscript(0, {})) | {axes[-1]: Subscript(0, {whole: 1})}
    return whole, substituted(value, {tensor: tensor.composed(loops) for tensor in tensors})


def _reduction(step: Expression, output: Access) -> Expression:
    """Of the whole loop, given one step of it."""
    match step:
        case Apply(str(function), (a, b)) if function in _REDUCTIONS and (
            (a == output and output not in nodes_of(b))
            or (b == output and output not in nodes_of(a))
        ):
            operator, term = function.removesuffix("_number"), b if a == output else a
        case _:
            raise TilewrightError("it reduces, but not by a sum, a product, a maximum or a minimum")
    if operator == function:
        return applied(operator, output, applied(Reduction(operator), term))
    # The engines pass a NaN on, where these give one only if there is no number.
    is_number, loser = applied("equal", term, term), -inf if operator == "maximum" else inf
    found = applied(Reduction(operator), applied("select", is_number, term, loser))
    has_number = applied(Reduction("logical_or"), is_number)
    return applied(function, output, applied("select", has_number, found, nan))


def _read_operands(
    op: Operation, maps: Sequence[AffineMap], analysis: IndexAnalysis
) -> tuple[list[Axis], list[Expression]]:
    axes: dict[int, Axis] = {}
    operands: list[Expression] = [
        _read_memref(operand, subscripts, axes, analysis)
        if isa(operand.type, MemRefType)
        else scalar_expression(operand)
        for operand, subscripts in zip(op.operands, maps, strict=True)
    ]
    if len(axes) != maps[0].num_dims:
        raise TilewrightError("it has a loop that is no operand's subscript")
    return [axes[loop] for loop in sorted(axes)], operands


def _read_memref(
    operand: SSAValue, subscripts: AffineMap, axes: dict[int, Axis], analysis: IndexAnalysis
) -> Access:
    """Adds its loops to `axes`."""
    if memory_of(memref_type(operand)).is_on_chip:
        raise TilewrightError(f"{name_of(operand)} is on chip, expected it in HBM")
    layout, own = analysis.layout(operand), list[Axis]()
    for subscript, size in zip(subscripts.results, layout.sizes, strict=True):
        if (extent := known(size, operand, "size")) <= 0:
            raise TilewrightError(f"{name_of(operand)} is empty")
        if subscript == AffineConstantExpr(0):
            own.append(Axis(1))
            continue
        if not isinstance(subscript, AffineDimExpr) or axes.get(subscript.position) in own:
            raise TilewrightError(
                f"{name_of(operand)} has the subscripts {subscripts}, "
                "expected each to be 0 or a loop of its own"
            )
        own.append(axis := axes.setdefault(subscript.position, Axis(extent)))
        if axis.extent != extent:
            raise TilewrightError(
                f"{name_of(operand)} has the size {extent}, expected {axis.extent}"
            )
    return Access.of(operand, layout, own)
