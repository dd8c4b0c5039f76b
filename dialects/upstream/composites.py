"""StableHLO's and CHLO's ops, as JAX prints them. Reading replaces them by `linalg` and `tensor`.

One grammar reads them all: operands, then clauses such as `dims = [0, 1]`, and then the types.
"""

from collections.abc import Sequence
from typing import Any, Self, cast

from xdsl.dialects.builtin import FunctionType
from xdsl.ir import Attribute, Dialect, Operation, Region
from xdsl.parser import Parser, UnresolvedOperand

from tilewright.dialects.upstream.syntax import parse_arguments, parse_result_types

_STABLEHLO = """
    abs add and broadcast_in_dim cbrt ceil clamp compare concatenate constant convert cosine divide
    dot_general exponential exponential_minus_one floor fma iota is_finite log log_plus_one logistic
    maximum minimum multiply negate not or pad power reduce remainder reshape return
    round_nearest_afz round_nearest_even rsqrt select sign sine slice sqrt subtract tan tanh
    transpose xor
"""


class CompositeOp(Operation):
    clauses: dict[str, Any] | None = None
    """What its syntax has said, by keyword. In generic form it has none, and is left as it is."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        clauses: dict[str, Any] = {"words": []}
        if cls.name == "stablehlo.constant":
            clauses["value"] = value = parser.parse_attribute()
            return cls._made(clauses, result_types=[getattr(value, "type", value)])
        position, operands = parser.pos, list[UnresolvedOperand]()
        while not parser.parse_optional_punctuation(":"):
            _parse_item(parser, operands, clauses)
        given, results = _parse_types(parser, len(operands))
        results = results if cls.name != "stablehlo.return" else ()
        regions: list[Region] = []
        if parser.parse_optional_keyword("reducer"):
            pair = parse_arguments(parser)
            if len(results) > 1:
                parser.raise_error("found a reduction of several tensors, expected one", position)
            regions.append(parser.parse_region(pair))
        values = parser.resolve_operands(operands, given, position)
        return cls._made(clauses, operands=values, result_types=results, regions=regions)

    @classmethod
    def _made(cls, clauses: dict[str, Any], **parts: Any) -> Self:
        op = cls.create(**parts)
        op.clauses = clauses
        return op


def _parse_item(parser: Parser, operands: list[UnresolvedOperand], clauses: dict[str, Any]) -> None:
    if any(map(parser.parse_optional_punctuation, (",", "(", ")"))):
        return
    if operand := parser.parse_optional_unresolved_operand():
        operands.append(operand)
    elif (bounds := _parse_optional_list(parser)) is not None:
        clauses["bounds"] = bounds
    elif not parser.parse_optional_attr_dict():
        word = parser.parse_identifier(context_msg=" or ':'")
        if not parser.parse_optional_punctuation("="):
            clauses["words"].append(word)
            if word == "init":
                parser.parse_punctuation(":")
        elif parser.parse_optional_punctuation("<"):
            clauses[word] = inner = dict[str, Any]()
            while not parser.parse_optional_punctuation(">"):
                parser.parse_optional_punctuation(",")
                key = parser.parse_identifier()
                parser.parse_punctuation("=")
                inner[key] = parser.parse_attribute()
        elif (first := _parse_optional_list(parser)) is None:
            clauses[word] = parser.parse_integer()
        else:
            is_pair = parser.parse_optional_keyword("x")
            clauses[word] = (first, _parse_optional_list(parser)) if is_pair else first


def _parse_optional_list(parser: Parser) -> Sequence[Any] | None:
    """Of integers, of words, or of slices such as `0:8:2`."""

    def item() -> object:
        if word := parser.parse_optional_identifier():
            return word
        numbers = [parser.parse_integer()]
        while parser.parse_optional_punctuation(":"):
            numbers.append(parser.parse_integer())
        return range(*numbers) if len(numbers) > 1 else numbers[0]

    return parser.parse_optional_comma_separated_list(parser.Delimiter.SQUARE, item)


def _parse_types(parser: Parser, count: int) -> tuple[Sequence[Attribute], Sequence[Attribute]]:
    """The last type of a short list stands for the remaining operands, and for the result."""
    listed = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
    if isinstance(signature := listed[0], FunctionType):
        return signature.inputs.data, signature.outputs.data
    return [*listed, *listed[-1:] * count][:count], parse_result_types(parser) or listed[-1:]


def _define(dialect: str, names: str) -> list[type[Operation]]:
    meaning = "Read as the `linalg` and `tensor` ops that it stands for."
    members = ({"name": f"{dialect}.{name}", "__doc__": meaning} for name in names.split())
    return [cast(type[Operation], type(each["name"], (CompositeOp,), each)) for each in members]


STABLEHLO = Dialect("stablehlo", _define("stablehlo", _STABLEHLO))
CHLO = Dialect("chlo", _define("chlo", "erf erfc square"))
