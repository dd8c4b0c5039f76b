"""The bodies of loops and branches."""

from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import IndexType
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator


def parse_loop_variables(parser: Parser) -> list[Parser.Argument]:
    """Parses `(%i, %j)`."""
    return parser.parse_comma_separated_list(
        parser.Delimiter.PAREN,
        lambda: parser.parse_argument(expect_type=False).resolve(IndexType()),
    )


def print_loop_variables(printer: Printer, variables: Sequence[SSAValue]) -> None:
    printer.print_string(" ")
    printer.print_operands(variables)


def parse_body(
    parser: Parser, arguments: Sequence[Parser.Argument], terminator: Callable[[], Operation]
) -> Region:
    """Parses a region, and adds the terminator that it may leave out."""
    region = parser.parse_region(arguments)
    if not region.blocks:
        region.add_block(Block())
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


def print_body(printer: Printer, region: Region) -> None:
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
