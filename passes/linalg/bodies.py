"""Translates the body of a linalg op to an expression.

Everything is computed in float32. A boolean is 0 or 1, and an integer is marked as one, so that its
range can be checked once fusion has shown what it is made from.
"""

from collections.abc import Mapping, Sequence
from math import inf, isfinite, prod

from xdsl.dialects import arith, math
from xdsl.dialects.builtin import AnyFloat, FloatAttr, IndexType, IntegerAttr, i1, i32, i64
from xdsl.dialects.linalg.ops import FillOp, IndexOp
from xdsl.dialects.utils import FastMathFlag
from xdsl.ir import Block, Operation, SSAValue
from xdsl.utils.hints import isa

from tilewright.dialects.memrefs import element_type_of
from tilewright.hardware.element_types import F32, F64
from tilewright.hardware.neuron.operators import COMPARISONS
from tilewright.hardware.strides import reach
from tilewright.passes.linalg.accesses import Access
from tilewright.passes.linalg.expressions import (
    EXACT_INTEGERS,
    Apply,
    Expression,
    Scalar,
    applied,
    nodes_of,
    rounded_to,
)
from tilewright.passes.linalg.idioms import marked
from tilewright.support.diagnostics import TilewrightError
from tilewright.support.limits import MAX_EPILOGUE_VALUES

_FUNCTIONS: Mapping[str, str] = {
    arith.AddfOp.name: "add",
    arith.SubfOp.name: "subtract",
    arith.MulfOp.name: "multiply",
    arith.DivfOp.name: "divide",
    arith.MaximumfOp.name: "maximum",
    arith.MinimumfOp.name: "minimum",
    arith.MaxnumfOp.name: "maximum_number",
    arith.MinnumfOp.name: "minimum_number",
    arith.SelectOp.name: "select",
    math.PowFOp.name: "power",
    math.AbsFOp.name: "abs",
    math.AtanOp.name: "arctan",
    **{f"math.{name}": name for name in ("erf", "erfc", "exp", "log", "rsqrt", "sqrt", "tanh")},
}
_LOGIC = {f"arith.{name}i": f"logical_{name}" for name in ("and", "or", "xor")}
_INTEGERS: Mapping[str, str] = {
    arith.AddiOp.name: "add",
    arith.SubiOp.name: "subtract",
    arith.MuliOp.name: "multiply",
    arith.MaxSIOp.name: "maximum",
    arith.MinSIOp.name: "minimum",
    math.AbsIOp.name: "abs",
}
_WIDE_INTEGERS = (i32, i64, IndexType())
_PREDICATES = {
    **dict.fromkeys(("oeq", "eq"), "equal"),
    **dict.fromkeys(("une", "ne"), "not_equal"),
    **dict.fromkeys(("olt", "slt"), "less"),
    **dict.fromkeys(("ole", "sle"), "less_equal"),
    **dict.fromkeys(("ogt", "sgt"), "greater"),
    **dict.fromkeys(("oge", "sge"), "greater_equal"),
}
_OPPOSITES = {"ult": "oge", "ule": "ogt", "ugt": "ole", "uge": "olt", "ueq": "one", "uno": "ord"}


def scalar_expression(value: SSAValue) -> Expression:
    """Of a number from outside the kernel."""
    constant = op.value if isinstance(op := value.owner, arith.ConstantOp) else None
    if isa(constant, FloatAttr):
        exact, single = constant.value.data, rounded_to(F32, constant.value.data)
        if isfinite(exact) and exact and not 0 < abs(single) < inf:
            raise TilewrightError(f"it uses the constant {exact}, expected one in the range of f32")
        return single
    if isa(constant, IntegerAttr):
        number = constant.value.data
        return applied("integer", float(bool(number) if value.type == i1 else number))
    found = element_type_of(value.type)
    if not found.is_float or found is F64:
        raise TilewrightError(f"it uses a scalar of {found}, expected a float of at most 32 bits")
    return Scalar(value)


def body_expression(
    body: Block, arguments: Sequence[Expression], positions: Sequence[Expression]
) -> Expression:
    """What it yields. `positions` has the variable of each loop."""
    values = dict[SSAValue, Expression](zip(body.args, arguments, strict=True))

    def expression(value: SSAValue) -> Expression:
        return values[value] if value in values else scalar_expression(value)

    *ops, yielded = body.ops
    for op in ops:
        if isinstance(op, IndexOp):
            values[op.result] = applied("integer", positions[op.dim.value.data])
        elif not isinstance(op, arith.ConstantOp):
            if len(op.results) != 1 or op.regions or op.dialect_name() not in ("arith", "math"):
                raise TilewrightError(f"no engine has an instruction for its {op.name}")
            operands = list(map(expression, op.operands))
            if isinstance(op, arith.MulfOp | arith.DivfOp):
                operands = [marked(each, op, at) for at, each in enumerate(operands)]
            values[op.results[0]] = _translated(op, operands)
    result = expression(yielded.operands[0])
    if isinstance(body.parent_op(), FillOp) and isinstance(yielded.operands[0].type, AnyFloat):
        result = marked(result, yielded, 0)
    if (count := len(nodes_of(result))) > MAX_EPILOGUE_VALUES:
        raise TilewrightError(
            f"its body has {count} values, expected at most {MAX_EPILOGUE_VALUES}"
        )
    return result


def _translated(op: Operation, operands: list[Expression]) -> Expression:
    given, result = op.operand_types[0], op.result_types[0]
    if function := _FUNCTIONS.get(op.name) or (result == i1 and _LOGIC.get(op.name)):
        flags = op.properties.get("fastmath")
        if isinstance(flags, arith.FastMathFlagsAttr) and FastMathFlag.NO_NANS in flags.data:
            function = function.removesuffix("_number")
        return applied(function, *operands)
    if op.name in _INTEGERS and result in _WIDE_INTEGERS:
        return applied("integer", applied(_INTEGERS[op.name], *operands))
    match op:
        case arith.ExtFOp():
            return operands[0]
        case arith.UIToFPOp() | arith.ExtUIOp() if given == i1:
            return operands[0]
        case arith.IndexCastOp() | arith.ExtSIOp() | arith.TruncIOp() if (
            given != i1 and result in _WIDE_INTEGERS
        ):
            return operands[0]
        case arith.SIToFPOp() if given != i1:
            exact = applied("add", operands[0], 0.0)  # No integer is -0.
            narrow = element_type_of(result)
            return exact if narrow in (F32, F64) else applied(narrow, exact)
        case arith.TruncFOp() if "roundingmode" not in op.properties:
            narrow = element_type_of(result)
            return operands[0] if narrow is F32 else applied(narrow, *operands)
        case arith.NegfOp():
            return applied("multiply", operands[0], -1.0)
        case arith.CmpfOp():
            # Extra precision could flip the outcome, though not against 0 or an infinity.
            narrow = element_type_of(given)
            if narrow.size < F32.size and not any(each in (0.0, inf, -inf) for each in operands):
                operands = [applied(narrow, each) for each in operands]
            return _comparison(arith.CMPF_COMPARISON_OPERATIONS[op.predicate.value.data], *operands)
        case arith.CmpiOp() if given != i1 and (
            found := _PREDICATES.get(arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data])
        ):
            return applied(found, *operands)
        case math.FmaOp():
            return applied("add", applied("multiply", *operands[:2]), operands[2])
        case math.FPowIOp() if operands[1] in (2.0, 3.0):
            square = applied("multiply", operands[0], operands[0])
            return applied("multiply", square, operands[0] if operands[1] == 3 else 1.0)
        case math.SinOp():
            raise TilewrightError("the Scalar engine computes its math.sin only from -pi to pi")
        case _:
            raise TilewrightError(f"no engine has an instruction for its {op.name}")


def _comparison(predicate: str, a: Expression, b: Expression) -> Expression:
    """1 or 0."""
    if predicate in _OPPOSITES:
        return applied("equal", _comparison(_OPPOSITES[predicate], a, b), 0.0)
    if predicate == "one":
        return applied("logical_or", applied("less", a, b), applied("greater", a, b))
    if predicate == "ord":
        return applied("logical_and", applied("equal", a, a), applied("equal", b, b))
    return (
        applied(_PREDICATES[predicate], a, b)
        if predicate in _PREDICATES
        else float(predicate == "true")
    )


def has_exact_integers(expression: Expression) -> bool:
    """Whether float32 is sure to hold every integer in it."""
    bounds: dict[Expression, float] = {}
    for node in nodes_of(expression):
        match node:
            case float():
                bounds[node] = abs(node)
            case Access(is_position=True):
                bounds[node] = (node.offset.constant or 0) + reach(node.pairs)[1]
            case Access() if not node.element_type.is_float and node.is_readable:
                bounds[node] = 2 ** (8 * node.element_type.size - 1)
            case Apply(function="integer", operands=(value,)) if bounds[value] >= EXACT_INTEGERS:
                return False
            case Apply(function=str(name)) if name in (*COMPARISONS, *_LOGIC.values()):
                bounds[node] = 1
            case Apply(function="multiply"):
                bounds[node] = prod(max(bounds[each], 1) for each in node.operands)
            case Apply(function=str(name)) if name in ("integer", "select", *_INTEGERS.values()):
                bounds[node] = sum(bounds[each] for each in node.operands)
            case _:
                bounds[node] = inf
    return True
