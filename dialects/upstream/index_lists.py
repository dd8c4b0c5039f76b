"""Lists such as `(4, %n)`, which an op holds as an array of constants and a run of operands."""

from collections.abc import Sequence

from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseArrayBase, IndexType, IntegerType, i64
from xdsl.dialects.utils import parse_dynamic_index_list_without_types, print_dynamic_index_list
from xdsl.ir import SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer

_PARENS = Parser.Delimiter.PAREN


def parse_index_list(parser: Parser) -> tuple[DenseArrayBase[IntegerType], list[SSAValue]]:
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
