"""Expands the functions that no engine computes as `arith` and `math` define them.

Each expansion gives the host's result for every input: NaN, infinities, subnormals and both zeros.
There is no division, so that is a reciprocal and a product. A select of two tiles works on
the bits, under a mask; a product with 0 would keep a NaN. `maximum` and `minimum` pass a NaN on,
and do not order the zeros. Some of the Scalar engine's tables are valid only in part of float32's
range, so their inputs are reduced to it, and what lies outside is selected afterwards.
"""

from collections.abc import Callable, Mapping
from functools import partial
from math import copysign, inf, isnan, log, pi

from tilewright.hardware.element_types import F8E4M3FN, ElementType
from tilewright.hardware.neuron.operators import COMPARISONS
from tilewright.passes.linalg.expressions import (
    Apply,
    Expression,
    Reduction,
    applied,
    may_be_negative_zero,
    nodes_of,
    rebuilt,
)

_add, _multiply = partial(applied, "add"), partial(applied, "multiply")
_and, _or, _xor = (partial(applied, f"bitwise_{name}") for name in ("and", "or", "xor"))
_SIGN_BIT = -0.0
_ORDERED: Mapping[object, Reduction] = {
    Reduction("maximum"): Reduction("bitwise_and"),
    Reduction("minimum"): Reduction("bitwise_or"),
}
"""With the reduction that gives each its sign."""
_ARITHMETIC = ("add", "subtract", "multiply", "maximum", "minimum", "select", *_ORDERED)
"""In these, the sign of a zero changes at most that of another."""
_TABLE_LIMIT = 2.0**60
"""`log` and `rsqrt` are both valid from the reciprocal of this up to it."""
_HALF_SCALE = 2.0**50
"""Its square, or the reciprocal of that, brings any other positive float32 within those limits."""


def legalised(expression: Expression) -> Expression:
    """In terms of the engines' operators and activations, `reciprocal`, masks and roundings."""
    signed = zeros_that_show(expression)

    def expanded(old: Expression, node: Expression) -> Expression:
        if isinstance(node, Apply) and node.function in _ORDERED and old in signed:
            return _extreme_of_row(node)
        if isinstance(node, Apply) and node.function in _EXPANSIONS:
            return _EXPANSIONS[node.function](*node.operands)
        return node

    return rebuilt(expression, expanded)


def zeros_that_show(expression: Expression) -> set[Expression]:
    """The parts in which the sign of a zero may change the result. A softmax's maximum is none."""
    found = {expression}
    for node in reversed(nodes_of(expression)):
        if isinstance(node, Apply) and node.function not in ("exp", "abs", *COMPARISONS):
            passes_on = isinstance(node.function, ElementType) or node.function in _ARITHMETIC
            found.update(node.operands if node in found or not passes_on else ())
    return found


def _mask(test: Expression) -> Expression:
    """All 32 bits where the test is 1, which make a NaN, and none where it is 0."""
    return applied("mask", _multiply(test, -1.0))


def _select(test: Expression, a: Expression, b: Expression) -> Expression:
    if isinstance(test, float):
        return a if test else b
    if b == 0 and not may_be_negative_zero(b):
        return _and(a, _mask(test))
    if a == 0 and not may_be_negative_zero(a):
        return _and(b, _mask(applied("equal", test, 0.0)))
    return _xor(_and(_xor(a, b), _mask(test)), b)


def _select_or_fill(test: Expression, a: Expression, b: Expression) -> Expression:
    """`masked_fill` writes a constant where its test is 1, in fewer passes than the bits take."""
    if isinstance(a, float) and a:
        return applied("masked_fill", test, b, a)
    if isinstance(b, float) and b:
        return applied("masked_fill", applied("equal", test, 0.0), a, b)
    return _select(test, a, b)


def _extreme(function: str, a: Expression, b: Expression) -> Expression:
    """`arith.maximumf` or `minimumf`, in which -0 is less than +0."""
    found, is_maximum = applied(function, a, b), function == "maximum"
    is_nonzero = any(isinstance(side, float) and side for side in (a, b))
    if is_nonzero or not (may_be_negative_zero(a) or may_be_negative_zero(b)):
        return found
    if not is_maximum:
        return _or(found, _and(_or(a, b), _SIGN_BIT))
    if any(side == 0 and not may_be_negative_zero(side) for side in (a, b)):
        return _add(found, 0.0)
    return _or(applied("abs", found), _and(_and(a, b), _SIGN_BIT))


def _extreme_of_row(found: Apply) -> Expression:
    """A maximum is negative if all of the terms are, and a minimum if any is."""
    if not may_be_negative_zero(found):
        return found
    signs = applied(_ORDERED[found.function], *found.operands)
    return _or(applied("abs", found), _and(signs, _SIGN_BIT))


def _gated(function: str, x: Expression) -> Expression:
    """At minus infinity the formula gives NaN, as `0 * x` does, where a table gives the limit."""
    return applied(function, _multiply(applied("greater", x, -inf), x))


def _extreme_number(function: str, a: Expression, b: Expression) -> Expression:
    """`arith.maxnumf` or `minnumf`, which prefer a number to a NaN."""
    a, b = (b, a) if isinstance(a, float) else (a, b)
    if isinstance(b, float) and not isnan(b):
        is_maximum = function == "maximum"
        # Of the two zeros, `a` wins whenever `b` is the one that must lose.
        tie = "_equal" if is_maximum == (copysign(1, b) < 0) else ""
        return _select(applied(("greater" if is_maximum else "less") + tie, a, b), a, b)
    return _extreme(function, *(_select(applied("equal", x, x), x, y) for x, y in ((a, b), (b, a))))


def _divide(a: Expression, b: Expression) -> Expression:
    if isinstance(b, float) and 2.0**-126 <= abs(b) <= 2.0**126:
        return _multiply(a, 1 / b)
    terms = b.operands if isinstance(b, Apply) and b.function == "add" else ()
    # A sum with 1, such as a sigmoid's divisor, is 0 or at least 2^-24.
    if a == 1 or 1.0 in terms:
        return _multiply(a, applied("reciprocal", b))
    # The reciprocal of a subnormal may overflow. 2^25 + 1 rounds to 2^25.
    scale = _add(_multiply(applied("less", applied("abs", b), 2.0**-126), 2.0**25), 1.0)
    return _multiply(_multiply(a, applied("reciprocal", _multiply(b, scale))), scale)


def _sqrt(x: Expression) -> Expression:
    """That of `x` times 2^64 or 2^-10, scaled back. Each sum rounds to its larger term."""
    scale = _add(_multiply(applied("less", x, 1.0), 2.0**64), 2.0**-10)
    back = _add(_multiply(applied("greater_equal", x, 1.0), 2.0**5), 2.0**-32)
    scaled = _and(_multiply(scale, x), _mask(applied("greater", x, 0.0)))
    root = applied("sqrt", applied("minimum", applied("maximum", scaled, 2.0**-116), 2.0**118))
    # These bounds are met only by a zero, +inf or NaN, each of which is its own root.
    root = applied("minimum", _multiply(back, root), _multiply(x, 2.0**80))
    return _or(applied("maximum", root, _multiply(x, 2.0**-64)), _mask(applied("less", x, 0.0)))


def _with_range_reduction(function: str, x: Expression) -> Expression:
    """`log` or `rsqrt`, as that of `x * scale^2` with a correction."""
    is_small, is_large = applied("less", x, 1 / _TABLE_LIMIT), applied("greater", x, _TABLE_LIMIT)
    # Each sum rounds to its largest term.
    factor = _add(_multiply(is_small, _HALF_SCALE), applied("equal", is_large, 0.0))
    is_regular = applied("logical_and", applied("greater", x, 0.0), applied("less", x, inf))
    factor, regular = _add(factor, 1 / _HALF_SCALE), _mask(is_regular)
    scaled = _and(_multiply(_multiply(x, factor), factor), regular)
    found = applied(function, applied("maximum", scaled, 1 / _TABLE_LIMIT))
    # A zero, +inf or NaN.
    other = _or(x, _mask(applied("less", x, 0.0)))
    if function == "rsqrt":
        found, other = _multiply(found, factor), applied("reciprocal", other)
    else:
        shift = _multiply(applied("subtract", is_large, is_small), 2 * log(_HALF_SCALE))
        found, other = _add(found, shift), _multiply(_add(other, -1.0), inf)
    return _xor(_and(_xor(found, other), regular), other)


def _arctan(x: Expression) -> Expression:
    """Beyond 1, `arctan(x)` is `pi/2 - arctan(1/x)`."""
    size, is_nan = applied("abs", x), applied("not_equal", x, x)
    reduced = applied("minimum", size, applied("reciprocal", size))
    found = applied("arctan", _and(reduced, _mask(applied("equal", x, x))))
    base = _multiply(applied("greater", size, 1.0), pi / 2)
    magnitude = applied("abs", applied("subtract", base, found))
    return _or(_or(magnitude, _and(x, _SIGN_BIT)), _mask(is_nan))


def _round_without_saturating(x: Expression) -> Expression:
    """Whatever would round to more than 448 becomes NaN, where an engine would give 448."""
    return applied(F8E4M3FN, _or(x, _mask(applied("greater", applied("abs", x), 464.0))))


_EXPANSIONS: Mapping[object, Callable[..., Expression]] = {
    "select": _select_or_fill,
    "divide": _divide,
    "arctan": _arctan,
    "sqrt": _sqrt,
    F8E4M3FN: _round_without_saturating,
    **{name: partial(_extreme, name) for name in ("maximum", "minimum")},
    **{f"{name}_number": partial(_extreme_number, name) for name in ("maximum", "minimum")},
    **{name: partial(_gated, name) for name in ("silu", "gelu", "gelu_apprx_tanh")},
    **{name: partial(_with_range_reduction, name) for name in ("log", "rsqrt")},
}
