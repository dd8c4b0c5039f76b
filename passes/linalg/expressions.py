"""What a kernel computes of each element, in the terms of the Vector and Scalar engines."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, i1
from xdsl.ir import Block, Operation, SSAValue
from xdsl.utils.hints import isa

from tilewright.dialects.memrefs import element_type_of
from tilewright.hardware.element_types import F64, ElementType
from tilewright.passes.linalg.tensors import Tensor
from tilewright.support.diagnostics import TilewrightError
from tilewright.support.limits import MAX_EPILOGUE_VALUES


@dataclass(frozen=True)
class Sum:
    """The product's element."""


@dataclass(frozen=True)
class Scalar:
    """A number that only the run knows."""

    value: SSAValue


@dataclass(frozen=True, eq=False)
class Apply:
    """A function in `hardware/neuron/operators.py`, `select`, or rounding to a type."""

    function: str | ElementType
    operands: tuple["Expression", ...]


Expression: TypeAlias = Sum | Scalar | Tensor | Apply | float


_FUNCTIONS = {
    "arith.addf": "add",
    "arith.subf": "subtract",
    "arith.mulf": "multiply",
    "arith.divf": "divide",
    **dict.fromkeys(("arith.maximumf", "arith.maxnumf"), "maximum"),
    **dict.fromkeys(("arith.minimumf", "arith.minnumf"), "minimum"),
    "math.powf": "power",
    "math.absf": "abs",
    "math.atan": "arctan",
    **{f"math.{name}": name for name in ("erf", "exp", "log", "rsqrt", "sin", "sqrt", "tanh")},
}
_NEUTRAL: dict[str | ElementType, float] = {"add": 0, "multiply": 1}
_LOGIC = {"arith.andi": "logical_and", "arith.ori": "logical_or", "arith.xori": "logical_xor"}
_COMPARISONS = {
    "oeq": "equal",
    "une": "not_equal",
    "olt": "less",
    "ole": "less_equal",
    "ogt": "greater",
    "oge": "greater_equal",
}
_OPPOSITES = {"ult": "oge", "ule": "ogt", "ugt": "ole", "uge": "olt"}
_CHOICES = {
    **dict.fromkeys(("greater", "greater_equal"), ("maximum", "minimum")),
    **dict.fromkeys(("less", "less_equal"), ("minimum", "maximum")),
}
"""What `select(a <op> b, a, b)` is, and `select(a <op> b, b, a)`."""


def applied(function: str | ElementType, *operands: Expression) -> Expression:
    """Leaves out an addition of 0 and a multiplication by 1."""
    if (neutral := _NEUTRAL.get(function)) is not None and neutral in operands:
        return operands[operands[0] == neutral]
    return Apply(function, operands)


def nodes_of(expression: Expression) -> list[Expression]:
    """Each part once, after its operands."""
    found: dict[Expression, None] = {}
    pending = [expression]
    while pending:
        node = pending[-1]
        operands = node.operands if isinstance(node, Apply) else ()
        if missing := [operand for operand in operands if operand not in found]:
            pending += reversed(missing)
        else:
            found[pending.pop()] = None
    return list(found)


def tensors_of(expression: Expression) -> list[Tensor]:
    return [node for node in nodes_of(expression) if isinstance(node, Tensor)]


def substituted(expression: Expression, leaf: Callable[[Expression], Expression]) -> Expression:
    """With `leaf` applied to each part that is no function."""
    new: dict[Expression, Expression] = {}
    for node in nodes_of(expression):
        if isinstance(node, Apply):
            operands = tuple(o if isinstance(o, float) else new[o] for o in node.operands)
            new[node] = applied(node.function, *operands)
        else:
            new[node] = leaf(node)
    return new[expression]


def scalar_expression(value: SSAValue) -> Expression:
    """Of a number from outside the kernel."""
    if isinstance(op := value.owner, arith.ConstantOp) and isa(op.value, FloatAttr):
        return float(op.value.value.data)
    found = element_type_of(value.type)
    if not found.is_float or found is F64:
        raise TilewrightError(f"it uses a scalar of {found}, expected a float of at most 32 bits")
    return Scalar(value)


def body_expression(body: Block, arguments: Mapping[SSAValue, Expression]) -> Expression:
    """What a linalg op's body yields."""
    values = dict(arguments)

    def expression(value: SSAValue) -> Expression:
        return values[value] if value in values else scalar_expression(value)

    *ops, yielded = body.ops
    for op in ops:
        if any(str(found) == F64.name for found in op.result_types):
            raise TilewrightError(f"its {op.name} is in f64, expected a float of at most 32 bits")
        if not isinstance(op, arith.ConstantOp):
            values[op.results[0]] = _translated(op, list(map(expression, op.operands)))
    result = expression(yielded.operands[0])
    if (count := len(nodes_of(result))) > MAX_EPILOGUE_VALUES:
        raise TilewrightError(
            f"its body has {count} values, expected at most {MAX_EPILOGUE_VALUES}"
        )
    return result


def _translated(op: Operation, operands: list[Expression]) -> Expression:
    if op.name in _FUNCTIONS:
        return applied(_FUNCTIONS[op.name], *operands)
    match op:
        case arith.ExtFOp():
            return operands[0]
        case arith.UIToFPOp() if op.input.type == i1:
            return operands[0]
        case arith.TruncFOp() if "roundingmode" not in op.properties:
            return applied(element_type_of(op.result.type), *operands)
        case arith.NegfOp():
            return applied("multiply", operands[0], -1.0)
        case arith.CmpfOp():
            return _comparison(arith.CMPF_COMPARISON_OPERATIONS[op.predicate.value.data], *operands)
        case arith.SelectOp():
            return _selection(*operands)
        case _ if op.name == "math.fma":
            return applied("add", applied("multiply", *operands[:2]), operands[2])
        case _ if op.name in _LOGIC and op.results[0].type == i1:
            return applied(_LOGIC[op.name], *operands)
        case _:
            raise TilewrightError(f"no engine has an instruction for its {op.name}")


def _comparison(predicate: str, a: Expression, b: Expression) -> Expression:
    """1 or 0."""
    if predicate in _OPPOSITES:
        return applied("equal", _comparison(_OPPOSITES[predicate], a, b), 0.0)
    if predicate not in _COMPARISONS:
        raise TilewrightError(f"no engine has an instruction for its comparison '{predicate}'")
    return applied(_COMPARISONS[predicate], a, b)


def _selection(test: Expression, a: Expression, b: Expression) -> Expression:
    if isinstance(test, Apply):
        inner = test.operands[0]
        if test.function == "equal" and test.operands[1] == 0 and _is_test(inner):
            return _selection(inner, b, a)
        if test.function in _CHOICES and test.operands in ((a, b), (b, a)):
            return applied(_CHOICES[str(test.function)][test.operands != (a, b)], a, b)
    return applied("select", test, a, b)


def _is_test(expression: Expression) -> bool:
    return isinstance(expression, Apply) and expression.function in _COMPARISONS.values()
