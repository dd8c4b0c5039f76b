"""How an nki op names its operands, and the syntax of that."""

from abc import ABC
from collections.abc import Mapping
from typing import Self, cast

from xdsl.dialects.builtin import StringAttr
from xdsl.irdl import prop_def
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer

from tilewright.dialects.checked_op import resolve
from tilewright.dialects.memrefs import static_shape
from tilewright.dialects.neuron.base import TileOp
from tilewright.dialects.neuron.properties import Integers, integers
from tilewright.hardware.neuron.instructions import Instruction

_ANY_ENGINE = StringAttr("unknown")


class NkiOp(TileOp, ABC):
    """An instruction whose operands are memrefs or views."""

    @classmethod
    def op_name(cls, declaration: type[Instruction]) -> str:
        return f"nki.{declaration.NAME}"

    @classmethod
    def own_members(cls, declaration: type[Instruction]) -> Mapping[str, object]:
        has_choice = len(declaration.ENGINES) > 1
        return {"engine": prop_def(StringAttr, default_value=_ANY_ENGINE)} if has_choice else {}

    def tile_shape(self, name: str) -> tuple[int, ...]:
        return static_shape(self.operand_type(name))

    def chosen_engine(self) -> str | None:
        engine = self.properties.get("engine", _ANY_ENGINE)
        return None if engine == _ANY_ENGINE else cast(StringAttr, engine).data

    def reduced_axes(self, name: str) -> tuple[int, ...]:
        return integers(cast(Integers, self.properties[name]))

    def check(self) -> None:
        self.instruction().check_shapes()
        super().check()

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
