"""What a kernel computes of each element, in the terms of the Vector and Scalar engines."""

import operator
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import copysign, inf, sqrt
from typing import TypeAlias

from xdsl.dialects.builtin import AnyFloat, FloatAttr
from xdsl.ir import Operation, SSAValue
from xdsl.utils.hints import isa

from tilewright.dialects.memrefs import attribute_of
from tilewright.hardware.element_types import BF16, F16, F32, ElementType
from tilewright.passes.linalg.accesses import Access
from tilewright.support.graphs import postorder

EXACT_INTEGERS = 2**24
"""The engines compute in float32, which holds the integers below this."""


@dataclass(frozen=True)
class Sum:
    """The product's element."""


@dataclass(frozen=True)
class Scalar:
    """A number that only the run knows."""

    value: SSAValue


@dataclass(frozen=True)
class Reduction:
    """Combines its operand's values all along the kernel's reduced loop."""

    operator: str


class RoughConstant(float):
    """What a framework writes for one of GELU's constants, though it may be that by chance."""

    exact: float
    use: tuple[Operation, int]
    """The operand that it is, in the body of a linalg op."""

    @staticmethod
    def of(value: float, exact: float, use: tuple[Operation, int]) -> "RoughConstant":
        found = RoughConstant(value)
        found.exact, found.use = exact, use
        return found


Function: TypeAlias = str | ElementType | Reduction


@dataclass(frozen=True, eq=False)
class Apply:
    """An engine's function, one that `legalised` expands, rounding to a type, or a reduction."""

    function: Function
    operands: tuple["Expression", ...]
    may_be_negative_zero: bool


Expression: TypeAlias = Sum | Scalar | Access | Apply | float

_FOLDS: Mapping[object, Callable[..., float]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": float.__truediv__,
    "sqrt": sqrt,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}
_IDENTITIES: Mapping[object, float] = {
    **dict.fromkeys(("multiply", "logical_and"), 1.0),
    **dict.fromkeys(("add", "logical_or"), 0.0),
    "maximum": -inf,
    "minimum": inf,
}


def applied(function: Function, *operands: Expression) -> Expression:
    """Folds constants, and leaves out an identity element unless it changes a zero's sign."""
    if (found := _folded(function, operands)) is not None:
        return found
    for this, other in zip(operands, operands[::-1], strict=True):
        keeps_sign = may_be_negative_zero(this) or not may_be_negative_zero(other)
        if this == _IDENTITIES.get(function) and (keeps_sign or function != "add"):
            return other
    is_signed = (all if function == "add" else any)(map(may_be_negative_zero, operands))
    name = function.operator if isinstance(function, Reduction) else function
    keeps_signs = name in ("add", "maximum", "minimum")
    return Apply(function, operands, is_signed if keeps_signs else name not in ("exp", "abs"))


def _folded(function: Function, operands: Sequence[Expression]) -> Expression | None:
    match function, operands:
        case "select", (float(test), a, b):
            return a if test else b
        case "masked_fill", (float(test), kept, constant):
            return constant if test else kept
        case "logical_and", (0.0, _) | (_, 0.0):
            return 0.0
        case "logical_or", (1.0, _) | (_, 1.0):
            return 1.0
        case "select", (test, 1.0, float(b)) if repr(b) == "0.0":
            return test
        case ElementType(), (float(value),) if function in (BF16, F16):
            return rounded_to(function, value)
        case "integer", (float(value),) if abs(value) < EXACT_INTEGERS:
            return value
        case _ if function in _FOLDS and all(isinstance(each, float) for each in operands):
            with suppress(ZeroDivisionError, ValueError):
                return rounded_to(F32, float(_FOLDS[function](*operands)))
        case _:
            pass
    return None


def rounded_to(element_type: ElementType, value: float) -> float:
    declared = attribute_of(element_type)
    assert isa(declared, AnyFloat)
    return FloatAttr(value, declared).value.data


def identity_of(reduction: Reduction) -> float:
    """A bitwise one is only ever of the signs."""
    return {**_IDENTITIES, "bitwise_and": -0.0, "bitwise_or": 0.0}[reduction.operator]


def may_be_negative_zero(expression: Expression) -> bool:
    """A sum starts from +0, and so never is."""
    if isinstance(expression, float):
        return not expression and copysign(1, expression) < 0
    return expression.may_be_negative_zero if isinstance(expression, Apply) else expression != Sum()


def nodes_of(expression: Expression) -> list[Expression]:
    """Each part once, after its operands."""
    return list(postorder(expression, lambda e: e.operands if isinstance(e, Apply) else ()))


def accesses_of(expression: Expression) -> list[Access]:
    return [node for node in nodes_of(expression) if isinstance(node, Access)]


def reductions_of(expression: Expression) -> list[Apply]:
    """Each after those that it needs."""
    applies = (node for node in nodes_of(expression) if isinstance(node, Apply))
    return [node for node in applies if isinstance(node.function, Reduction)]


def rebuilt(
    expression: Expression, rule: Callable[[Expression, Expression], Expression]
) -> Expression:
    """From the leaves up. `rule` is given each part as it was, and with its new operands."""
    new: dict[Expression, Expression] = {}
    for node in nodes_of(expression):
        if isinstance(node, Apply):
            operands = tuple(o if isinstance(o, float) else new[o] for o in node.operands)
            new[node] = rule(node, applied(node.function, *operands))
        else:
            new[node] = rule(node, node)
    return new[expression]


def substituted(expression: Expression, parts: Mapping[Expression, Expression]) -> Expression:
    return rebuilt(expression, parts.get)


def without_rounding(expression: Expression, element_type: ElementType) -> Expression:
    """Less a last rounding to this type."""
    while isinstance(expression, Apply) and expression.function is element_type:
        (expression,) = expression.operands
    return expression
