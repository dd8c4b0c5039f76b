"""Pieces of syntax that several upstream ops share."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseArrayBase, IndexType, IntegerType, i64
from xdsl.dialects.utils import parse_dynamic_index_list_without_types, print_dynamic_index_list
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer

_PARENS = Parser.Delimiter.PAREN
_Item = TypeVar("_Item")


def parse_typed_operands(parser: Parser) -> Sequence[SSAValue]:
    """Parses `%a, %b : type, type`."""
    position, none = parser.pos, parser.Delimiter.NONE
    operands = parser.parse_comma_separated_list(none, parser.parse_unresolved_operand)
    parser.parse_punctuation(":")
    types = parser.parse_comma_separated_list(none, parser.parse_type)
    return parser.resolve_operands(operands, types, position)


def print_typed_operands(printer: Printer, operands: Sequence[SSAValue]) -> None:
    printer.print_list(operands, printer.print_ssa_value)
    printer.print_string(" : ")
    printer.print_list((operand.type for operand in operands), printer.print_attribute)


def parse_result_types(parser: Parser) -> list[Attribute]:
    """Parses `-> type` or `-> (type, type)`, if present."""
    if not parser.parse_optional_punctuation("->"):
        return []
    listed = parser.parse_optional_comma_separated_list(_PARENS, parser.parse_type)
    return [parser.parse_type()] if listed is None else list(listed)


def print_result_types(printer: Printer, op: Operation) -> None:
    if op.results:
        printer.print_string(" -> ")
        print_in_parens(printer, op.result_types, printer.print_attribute)


def print_in_parens(
    printer: Printer, items: Iterable[_Item], print_item: Callable[[_Item], object]
) -> None:
    with printer.in_parens():
        printer.print_list(items, print_item)


def parse_index_list(parser: Parser) -> tuple[DenseArrayBase[IntegerType], list[SSAValue]]:
    """Parses `(4, %n)`, which an op holds as an array of constants and a run of operands."""
    dynamic, static = parse_dynamic_index_list_without_types(
        parser, DYNAMIC_INDEX, delimiter=_PARENS
    )
    values: list[SSAValue] = [parser.resolve_operand(item, IndexType()) for item in dynamic]
    return DenseArrayBase.from_list(i64, static), values


def print_index_list(
    printer: Printer, static: DenseArrayBase[IntegerType], dynamic: Sequence[SSAValue]
) -> None:
    print_dynamic_index_list(
        printer, DYNAMIC_INDEX, dynamic, static.get_values(), delimiter=_PARENS
    )


def parse_indices(parser: Parser, delimiter: Parser.Delimiter) -> list[SSAValue]:
    return parser.parse_comma_separated_list(delimiter, lambda: parser.parse_operand(IndexType()))


def parse_conversion(
    parser: Parser, source: UnresolvedOperand, keyword: str = "to"
) -> tuple[dict[str, Attribute], SSAValue]:
    """Parses `{attributes} : type to`, before the result's type."""
    attributes = parser.parse_optional_attr_dict()
    parser.parse_punctuation(":")
    operand = parser.resolve_operand(source, parser.parse_type())
    parser.parse_keyword(keyword)
    return attributes, operand


def print_conversion(printer: Printer, op: Operation) -> None:
    """Prints `{attributes} : type to type`."""
    printer.print_op_attributes(op.attributes)
    printer.print_string(f" : {op.operands[0].type} to {op.results[0].type}")
