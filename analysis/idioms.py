"""Integer ops as polynomials, with idiom recognition for `min`, `max`, `mod` and rounded division.

`apply_function` simplifies as it builds: shifts and masks become products and remainders, and the
compare-and-select sequences that MLIR's `lower-affine` emits become the division that they spell.
Anything else stays an uninterpreted `Application`. So does a condition: `>=0` of a polynomial, or
`andi`, `ori` or `not` of other conditions.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from tilewright.analysis.polynomials import (
    ONE,
    Application,
    Polynomial,
    is_nonnegative,
    maximum,
    minimum,
)

_CASTS = ("index_cast", "extsi", "trunci")
_SIGNED_TWINS = {
    **dict.fromkeys(("index_castui", "extui"), "extsi"),
    **{f"{name}ui": f"{name}si" for name in ("div", "rem", "shr", "min", "max", "ceildiv")},
    **{f"u{relation}": f"s{relation}" for relation in ("lt", "le", "gt", "ge")},
}
"""What an unsigned op equals while no operand is negative. The second is taken to be a size."""


def _applied(function: str, *arguments: Polynomial) -> Polynomial:
    return Polynomial.of(Application(function, arguments))


def _arguments(value: Polynomial, function: str) -> Sequence[Polynomial]:
    """Those of `value`, if it is an application of `function`."""
    atom = value.atom
    return atom.arguments if isinstance(atom, Application) and atom.function == function else ()


def at_least_zero(slack: Polynomial) -> Polynomial:
    return _applied(">=0", slack)


def negation(test: Polynomial) -> Polynomial:
    for slack in _arguments(test, ">=0"):
        return at_least_zero(-slack - 1)
    if either := _arguments(test, "ori"):
        return _applied("andi", *map(negation, either))
    return next(iter(_arguments(test, "not")), None) or _applied("not", test)


def conjuncts(test: Polynomial) -> Iterator[Polynomial]:
    """Tests that all hold exactly when `test` does."""
    if not (both := _arguments(test, "andi")):
        yield test
    for part in both:
        yield from conjuncts(part)


def slack_of(test: Polynomial) -> Polynomial | None:
    """`p`, if the test is `p >= 0`."""
    return next(iter(_arguments(test, ">=0")), None)


def _truncating_divide(a: Polynomial, b: Polynomial) -> Polynomial:
    return a // b if is_nonnegative(a) else _applied("divsi", a, b)


def _select(test: Polynomial, then: Polynomial, otherwise: Polynomial) -> Polynomial:
    if (slack := slack_of(test)) is None:
        return _applied("select", test, then, otherwise)
    if is_nonnegative(slack) or is_nonnegative(-slack - 1):
        return then if is_nonnegative(slack) else otherwise
    if then - otherwise in (slack, slack + 1):
        return maximum([then, otherwise])
    if otherwise - then in (slack, slack + 1):
        return minimum([then, otherwise])
    # These are how MLIR's lower-affine spells mod, floordiv and ceildiv.
    for atom in otherwise.outer_atoms():
        if isinstance(atom, Application) and atom.function == "divsi":
            quotient, (dividend, divisor) = Polynomial.of(atom), atom.arguments
            found = (slack, then, otherwise)
            remainder = dividend - quotient * divisor
            if found == (-remainder - 1, remainder + divisor, remainder):
                return dividend % divisor
            is_floor = (then, otherwise) == (-quotient - 1, quotient)
            is_ceiling = (then, otherwise) == (-quotient, quotient + 1)
            if (is_floor or is_ceiling) and dividend == _select(test, slack, -slack - 1):
                return (-slack - 1) // divisor if is_floor else (-slack).ceildiv(divisor)
    return _applied("select", test, then, otherwise)


def _shift(
    combine: Callable[[Polynomial, Polynomial], Polynomial], a: Polynomial, bits: Polynomial
) -> Polynomial | None:
    count = bits.constant
    return combine(a, Polynomial.of(2**count)) if count is not None and 0 <= count < 32 else None


def _mask(a: Polynomial, mask: Polynomial) -> Polynomial | None:
    bits = mask.constant
    if bits is None or bits == -1:
        return None
    if bits >= 0 and (bits + 1).bit_count() == 1:
        return a % (mask + 1)
    return a - a % -mask if bits < 0 and bits.bit_count() == 1 else None


_DIVISIONS: Mapping[str, Callable[[Polynomial, Polynomial], Polynomial]] = {
    "divsi": _truncating_divide,
    "remsi": lambda a, b: a - _truncating_divide(a, b) * b,
    "floordivsi": Polynomial.__floordiv__,
    "ceildivsi": Polynomial.ceildiv,
}
_BINARY: Mapping[str, Callable[[Polynomial, Polynomial], Polynomial | None]] = {
    **_DIVISIONS,
    "addi": Polynomial.__add__,
    "subi": Polynomial.__sub__,
    "muli": Polynomial.__mul__,
    "shli": partial(_shift, Polynomial.__mul__),
    "shrsi": partial(_shift, Polynomial.__floordiv__),
    "bit_andi": _mask,
    "minsi": lambda a, b: minimum([a, b]),
    "maxsi": lambda a, b: maximum([a, b]),
    "sge": lambda a, b: at_least_zero(a - b),
    "sgt": lambda a, b: at_least_zero(a - b - 1),
    "sle": lambda a, b: at_least_zero(b - a),
    "slt": lambda a, b: at_least_zero(b - a - 1),
    "xori": lambda a, b: negation(a) if b in (ONE, -ONE) else None,
}


def apply_function(function: str, operands: Sequence[Polynomial]) -> Polynomial:
    """`function` is the name of an `arith` op without its dialect, or a predicate."""
    name = function
    if (
        name in _SIGNED_TWINS
        and is_nonnegative(operands[0])
        and is_nonnegative(operands[-1], of_sizes=True)
    ):
        name = _SIGNED_TWINS[name]
    if name in _CASTS:
        return operands[0]
    if name == "select":
        return _select(*operands)
    is_defined = name not in _DIVISIONS or not is_nonnegative(-operands[1])
    found = _BINARY[name](*operands) if name in _BINARY and is_defined else None
    return _applied(function, *operands) if found is None else found
