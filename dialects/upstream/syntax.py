"""Pieces of syntax that several upstream ops share."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Self, TypeAlias, TypeVar, cast

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    DenseArrayBase,
    IndexType,
    IntegerType,
    ShapedType,
    i64,
)
from xdsl.dialects.utils import parse_dynamic_index_list_without_types
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import IsTerminator

_PARENS = Parser.Delimiter.PAREN
_HAS_OUTPUT_SHAPE = re.compile(r"(?:[^:{]|:\s*i64)*output_shape")
_Item = TypeVar("_Item")
_Op = TypeVar("_Op", bound=Operation)
_Atom: TypeAlias = str | int | SSAValue | Attribute


def print_parts(
    printer: Printer, *parts: _Atom | Iterable[_Atom] | Region | dict[str, Attribute]
) -> None:
    """Prints each part as an op's syntax has it.

    A list has commas between its items. A dictionary of attributes and a region, which is printed
    as a loop's body, bring their own leading space.
    """
    for part in parts:
        match part:
            case str():
                printer.print_string(part)
            case dict():
                printer.print_op_attributes(cast(dict[str, Attribute], part))
            case SSAValue():
                printer.print_ssa_value(part)
            case Attribute():
                printer.print_attribute(part)
            case int():
                printer.print_int(part)
            case Region():
                _print_body(printer, part)
            case _:
                printer.print_list(part, lambda item: print_parts(printer, item))


def parse_attributes_and_type(parser: Parser) -> tuple[dict[str, Attribute], Attribute]:
    """Parses `{attributes} : type`."""
    attributes = parser.parse_optional_attr_dict()
    parser.parse_punctuation(":")
    return attributes, parser.parse_type()


def parse_typed_operands(parser: Parser) -> Sequence[SSAValue]:
    """Parses `%a, %b : type, type`."""
    position, none = parser.pos, parser.Delimiter.NONE
    operands = parser.parse_comma_separated_list(none, parser.parse_unresolved_operand)
    parser.parse_punctuation(":")
    types = parser.parse_comma_separated_list(none, parser.parse_type)
    return parser.resolve_operands(operands, types, position)


def parse_result_types(parser: Parser) -> list[Attribute]:
    """Parses `-> type` or `-> (type, type)`, if present."""
    if not parser.parse_optional_punctuation("->"):
        return []
    listed = parser.parse_optional_comma_separated_list(_PARENS, parser.parse_type)
    return [parser.parse_type()] if listed is None else list(listed)


def result_arrow(op: Operation) -> str:
    """` -> (type, type)`, if the op has results."""
    return f" -> ({', '.join(map(str, op.result_types))})" if op.results else ""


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


def parse_indices(parser: Parser, delimiter: Parser.Delimiter) -> list[SSAValue]:
    return parser.parse_comma_separated_list(delimiter, lambda: parser.parse_operand(IndexType()))


def parse_conversion(
    op_type: type[_Op], parser: Parser, source: UnresolvedOperand, properties: dict[str, Attribute]
) -> _Op:
    """Parses `{attributes} : type to type`, which ends an op with one operand."""
    attributes, given = parse_attributes_and_type(parser)
    operand = parser.resolve_operand(source, given)
    parser.parse_keyword("to")
    return op_type.create(
        operands=[operand],
        result_types=[parser.parse_type()],
        properties=properties,
        attributes=attributes,
    )


def print_conversion(printer: Printer, op: Operation, clauses: str) -> None:
    """Prints `%x clauses {attributes} : type to type`."""
    print_parts(printer, " ", op.operands, clauses, op.attributes, " : ", op.operand_types)
    print_parts(printer, " to ", op.result_types)


def parse_arguments(parser: Parser) -> list[Parser.Argument]:
    """Parses `(%a : type, %b : type)`. Each may have a location."""

    def parse_argument() -> Parser.Argument:
        argument = parser.parse_argument()
        argument.location = parser.parse_optional_location()
        return argument

    return parser.parse_comma_separated_list(_PARENS, parse_argument)


def parse_loop_variables(parser: Parser) -> list[Parser.Argument]:
    """Parses `(%i, %j)`."""
    return parser.parse_comma_separated_list(
        _PARENS, lambda: parser.parse_argument(expect_type=False).resolve(IndexType())
    )


def parse_block(parser: Parser, arguments: Sequence[Parser.Argument] | None = None) -> Region:
    """Parses a region, which has a block even if it is empty."""
    region = parser.parse_region(arguments)
    if not region.blocks:
        region.add_block(Block())
    return region


def parse_body(
    parser: Parser, arguments: Sequence[Parser.Argument], terminator: Callable[[], Operation]
) -> Region:
    """Parses a region, and adds the terminator that it may leave out."""
    region = parse_block(parser, arguments)
    block = region.blocks[-1]
    if block.last_op is None or not block.last_op.has_trait(
        IsTerminator, value_if_unregistered=False
    ):
        block.add_op(terminator())
    return region


def parse_branches(parser: Parser, terminator: Callable[[], Operation]) -> list[Region]:
    """Parses `{ ... } else { ... }`. With no `else`, the second region is empty."""
    then = parse_body(parser, (), terminator)
    has_else = parser.parse_optional_keyword("else")
    return [then, parse_body(parser, (), terminator) if has_else else Region()]


def _print_body(printer: Printer, region: Region) -> None:
    """Prints a region without its arguments, and without a terminator that says nothing."""
    last = region.blocks[-1].last_op
    says_something = last is not None and bool(
        last.operands or last.attributes or any(block.ops for block in last.walk_blocks())
    )
    printer.print_string(" ")
    printer.print_region(
        region,
        print_entry_block_args=False,
        print_empty_block=False,
        print_block_terminators=says_something,
    )


class OptionalOutputShape(Operation):
    """`expand_shape` before MLIR 19: the result's type gives the shape, which must be static."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        if _HAS_OUTPUT_SHAPE.match(parser.lexer.input.content, parser.pos):
            return super().parse(parser)
        source, reassociation = parser.parse_unresolved_operand(), parser.parse_attribute()
        attributes, given = parse_attributes_and_type(parser)
        operand = parser.resolve_operand(source, given)
        parser.parse_keyword("into")
        position, result = parser.pos, parser.parse_type()
        if not isinstance(result, ShapedType) or DYNAMIC_INDEX in result.get_shape():
            parser.raise_error(f"found {result}, expected a static shape or output_shape", position)
        shape = DenseArrayBase.from_list(i64, result.get_shape())
        return cls.create(
            operands=[operand],
            result_types=[result],
            properties={"reassociation": reassociation, "static_output_shape": shape},
            attributes=attributes,
        )
