"""How an nki op names its operands, and the syntax of that."""

from abc import ABC
from typing import Self

from xdsl.dialects.builtin import StringAttr
from xdsl.irdl import prop_def
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer

from tilewright.dialects.checked_op import resolve
from tilewright.dialects.memrefs import static_shape
from tilewright.dialects.neuron.base import TileOp

_ANY_ENGINE = StringAttr("unknown")


class NkiOp(TileOp, ABC):
    """An instruction whose operands are memrefs or views."""

    def tile_shape(self, name: str) -> tuple[int, ...]:
        return static_shape(self.operand_type(name))

    def chosen_engine(self) -> str | None:
        return None

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands: dict[str, UnresolvedOperand] = {}
        for name in cls.parse_operand_names(parser):
            with parser.in_parens():
                operands[name] = parser.parse_unresolved_operand()
        entries = parser.parse_optional_attr_dict()
        if parser.parse_optional_punctuation(":"):
            position = parser.pos
            types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
            values = parser.resolve_operands(list(operands.values()), types, position)
        else:
            values = [resolve(parser, operand, None) for operand in operands.values()]
        return cls.assemble(dict(zip(operands, values, strict=True)), (), entries)

    def print(self, printer: Printer) -> None:
        for name in self.operand_names():
            printer.print_string(f" {name}")
            printer.print_operands([self.operand(name)])
        self.print_dictionary(printer)
        printer.print_string(" : ")
        printer.print_list(self.operand_types, printer.print_attribute)


class EngineOp(NkiOp, ABC):
    """An instruction whose engine the author may choose."""

    engine = prop_def(StringAttr, default_value=_ANY_ENGINE)

    def chosen_engine(self) -> str | None:
        return None if self.engine == _ANY_ENGINE else self.engine.data
