"""The assembler's integer expressions, by precedence climbing over GNU as's operators."""

import operator
import re
from collections.abc import Callable, Mapping

from tilewright.hardware.tiling import truncating_divide
from tilewright.support.diagnostics import TilewrightError
from tilewright.support.limits import MAX_EXPRESSION_DEPTH

SYMBOL = re.compile(r"[A-Za-z_.$][A-Za-z0-9_.$]*")
INTEGER = re.compile(r"(?i)0x([0-9a-f]{1,16})|0b([01]{1,64})|(0[0-7]{0,21})|([1-9][0-9]{0,19})")

_TOKEN = re.compile(r"[\w.$]+|<<|>>|\S")
_QUOTED_CHARACTERS = 40


def quoted(text: str) -> str:
    return f"'{text[:_QUOTED_CHARACTERS]}{'...' * (len(text) > _QUOTED_CHARACTERS)}'"


def _signed(value: int) -> int:
    return (value + 2**63) % 2**64 - 2**63


def _divide(a: int, b: int) -> int:
    if not b:
        raise TilewrightError("divides by zero")
    return truncating_divide(a, b)


_UNARY = {"-": int.__neg__, "+": int.__pos__, "~": int.__invert__}
_BINARY: dict[str, tuple[int, Callable[[int, int], int]]] = {
    "+": (1, operator.add),
    "-": (1, operator.sub),
    "|": (2, int.__or__),
    "&": (2, int.__and__),
    "^": (2, int.__xor__),
    "*": (3, operator.mul),
    "/": (3, _divide),
    "%": (3, lambda a, b: a - b * _divide(a, b)),
    "<<": (3, lambda a, b: a << b % 64),
    ">>": (3, lambda a, b: a % 2**64 >> b % 64),
}


def evaluate(text: str, symbols: Mapping[str, int] | None = None) -> int:
    """In 64 bits. Division rounds toward zero, `>>` is logical, and a leading 0 means octal."""
    tokens = ["", *reversed(_TOKEN.findall(text))]

    def unreadable() -> TilewrightError:
        return TilewrightError(
            f"has {quoted(text.strip())}, expected an integer of up to 64 bits or an expression"
        )

    def operand(depth: int) -> int:
        if depth > MAX_EXPRESSION_DEPTH:
            raise TilewrightError(f"nests deeper than the limit of {MAX_EXPRESSION_DEPTH}")
        if (token := tokens.pop()) in _UNARY:
            return _UNARY[token](operand(depth + 1))
        if token == "(":
            value = expression(0, depth + 1)
            if tokens.pop() != ")":
                raise unreadable()
            return value
        if match := INTEGER.fullmatch(token):
            digits = zip(match.groups(), (16, 2, 8, 10), strict=True)
            return _signed(next(int(found, base) for found, base in digits if found))
        if symbols and token in symbols:
            return symbols[token]
        raise unreadable()

    def expression(weakest: int, depth: int) -> int:
        value = operand(depth)
        while tokens[-1] in _BINARY and _BINARY[tokens[-1]][0] > weakest:
            precedence, apply = _BINARY[tokens.pop()]
            value = _signed(apply(value, expression(precedence, depth)))
        return value

    value = expression(0, 0)
    if tokens != [""]:
        raise unreadable()
    return value
