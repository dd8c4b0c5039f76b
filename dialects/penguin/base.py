"""How a penguin op names its operands' elements: its indices, its maps, and their syntax."""

from abc import ABC
from collections.abc import Mapping, Sequence
from math import prod
from typing import ClassVar, Self, cast

from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr, DictionaryAttr, IndexType, StringAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap
from xdsl.irdl import opt_prop_def, prop_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from tilewright.dialects.affine_syntax import InlineParser, InlinePrinter
from tilewright.dialects.checked_op import resolve
from tilewright.dialects.memrefs import folded_shape
from tilewright.dialects.neuron.base import TileOp
from tilewright.dialects.neuron.properties import Integers, integers, integers_attribute
from tilewright.hardware.neuron.instructions import Elementwise, Instruction
from tilewright.hardware.neuron.parameters import Constant, OperandLayout, Parameter
from tilewright.support.diagnostics import TilewrightError

_ALL_INDICES = "indices"


class PenguinOp(TileOp, ABC):
    """An instruction whose operands are whole tensors, each reached through an affine map.

    A map's dimensions are the op's indices, whose sizes are `extents`, and its symbols are the
    op's index operands.
    """

    GROUPS: ClassVar[Mapping[str, str]] = {}
    """The properties that sort the indices by role, and the letter that each is printed with."""
    OPERAND_GROUPS: ClassVar[Mapping[str, Sequence[str]]] = {}
    """The groups that make up each operand's axes. With no groups, each has all the indices."""

    symbols = var_operand_def(IndexType)
    extents = prop_def(Integers)
    maps = prop_def(ArrayAttr[AffineMapAttr])
    element_types = opt_prop_def(DictionaryAttr)
    engine = prop_def(StringAttr)

    @classmethod
    def stored_parameters(cls, declaration: type[Instruction]) -> Sequence[Parameter]:
        # A reduction's groups of indices say which axes it reduces.
        found = super().stored_parameters(declaration)
        return [each for each in found if each.constant is not Constant.AXES]

    @classmethod
    def op_name(cls, declaration: type[Instruction]) -> str:
        return f"penguin.{declaration.NAME.removeprefix('nc_')}"

    @classmethod
    def own_members(cls, declaration: type[Instruction]) -> Mapping[str, object]:
        groups = {letter: f"{name}_indices" for letter, name in declaration.INDICES.items()}
        return {
            "GROUPS": {group: letter for letter, group in groups.items()},
            "OPERAND_GROUPS": {
                name: [groups[letter] for letter in letters]
                for name, letters in declaration.SUBSCRIPTS.items()
            },
            **{group: prop_def(Integers) for group in groups.values()},
        }

    @property
    def is_flat(self) -> bool:
        """Whether it pairs elements in order, so that its first index need not be the partition."""
        return not self.GROUPS and not issubclass(self.DECLARATION, Elementwise)

    def reduced_axes(self, name: str) -> tuple[int, ...]:
        count = len(self.extents)
        return tuple(range(count - len(self.group([*self.GROUPS][-1])), count))

    def map(self, name: str) -> AffineMap:
        return self.maps.data[self.operand_names().index(name)].data

    def group(self, group: str) -> tuple[int, ...]:
        """The positions of a group's indices."""
        if group == _ALL_INDICES:
            return tuple(range(len(self.extents)))
        return integers(cast(Integers, self.properties[group]))

    def axes(self, name: str) -> tuple[int, ...]:
        """The positions of the indices that an operand runs over, partition axis first."""
        parameter = self.DECLARATION.parameters().get(name)
        if parameter and parameter.layout is OperandLayout.COLUMN:
            return (0,)
        groups = self.OPERAND_GROUPS.get(name, [_ALL_INDICES])
        return tuple(position for group in groups for position in self.group(group))

    def tile_shape(self, name: str) -> tuple[int, ...]:
        extents = integers(self.extents)
        shape = tuple(extents[position] for position in self.axes(name))
        return (1, prod(shape)) if self.is_flat else shape

    def tile_element_type(self, name: str) -> Attribute:
        if self.element_types is not None and name in self.element_types.data:
            return self.element_types.data[name]
        return super().tile_element_type(name)

    def tensor_shape(self, name: str) -> tuple[int, ...]:
        """The extent of each of the subscripts that an operand's map gives."""
        rank = len(self.map(name).results)
        return folded_shape(self.operand_type(name), rank, self.tile(name).element_type)

    def chosen_engine(self) -> str:
        return self.engine.data

    def check(self) -> None:
        self._check_indices()
        names = self.operand_names()
        if len(self.maps) != len(names):
            raise TilewrightError(f"has {len(self.maps)} maps, expected {len(names)}")
        for name in self.element_types.data if self.element_types else ():
            if name not in names:
                raise TilewrightError(f"has an element type for '{name}', which is no operand")
        super().check()
        for name in names:
            self._check_map(name)

    def _check_indices(self) -> None:
        extents = integers(self.extents)
        if min(extents, default=0) < 1:
            raise TilewrightError(f"has the extents {list(extents)}, expected positive ones")
        grouped = sorted(position for group in self.GROUPS for position in self.group(group))
        if self.GROUPS and grouped != list(range(len(extents))):
            raise TilewrightError(
                f"has the indices {grouped} in its groups, expected each of {len(extents)} once"
            )

    def _check_map(self, name: str) -> None:
        found, expected = self.map(name), (len(self.extents), len(self.symbols))
        if (found.num_dims, found.num_symbols) != expected:
            raise TilewrightError(
                f"{name}'s map has {found.num_dims} dimensions and {found.num_symbols} symbols, "
                f"expected {expected[0]} and {expected[1]}"
            )
        least = 2 if self.tile(name).memory.is_on_chip else 1
        most = max(least, self.operand_type(name).get_num_dims())
        if not least <= len(found.results) <= most:
            raise TilewrightError(
                f"{name} has {len(found.results)} subscripts, expected "
                + (f"from {least} to {most}" if least < most else str(most))
            )
        if foreign := found.used_dims() - set(self.axes(name)):
            names = self._index_names()
            raise TilewrightError(
                f"{name} uses the index {names[min(foreign)]}, expected only "
                + ", ".join(names[position] for position in self.axes(name))
            )
        self.tensor_shape(name)

    def _index_names(self) -> list[str]:
        names = [""] * len(self.extents)
        runs = [(letter, self.group(group)) for group, letter in self.GROUPS.items()]
        for letter, positions in runs or [("p", [0]), ("f", range(1, len(names)))]:
            for number, position in enumerate(positions):
                names[position] = letter if len(positions) == 1 else f"{letter}{number}"
        return names

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        entries = parser.parse_optional_attr_dict()
        inline = InlineParser(parser)
        extents: list[int] = []

        def parse_index() -> int:
            position = parser.pos
            if (name := parser.parse_identifier()) in inline.dims:
                parser.raise_error(f"the index {name} is declared twice", position)
            inline.dims.append(name)
            parser.parse_punctuation("<")
            extents.append(parser.parse_integer(allow_boolean=False))
            return len(extents) - 1

        for group in cls.GROUPS or [_ALL_INDICES]:
            parser.parse_keyword(group)
            positions = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_index)
            if cls.GROUPS:
                entries[group] = integers_attribute(positions)
        entries["extents"] = integers_attribute(extents)

        tensors: dict[str, SSAValue] = {}
        subscripts: list[list[AffineExpr]] = []
        element_types: dict[str, Attribute] = {}
        for name in cls.parse_operand_names(parser):
            with parser.in_parens():
                tensor = parser.parse_unresolved_operand()
                subscripts.append(
                    parser.parse_comma_separated_list(parser.Delimiter.SQUARE, inline.expression)
                )
                if parser.parse_optional_keyword("as"):
                    element_types[name] = parser.parse_type()
                given = parser.parse_type() if parser.parse_optional_punctuation(":") else None
                tensors[name] = resolve(parser, tensor, given)
        entries["maps"] = ArrayAttr(
            AffineMapAttr(AffineMap(len(extents), len(inline.symbols), tuple(results)))
            for results in subscripts
        )
        if element_types:
            entries["element_types"] = DictionaryAttr(element_types)
        return cls.assemble(tensors, inline.symbols, entries)

    def print(self, printer: Printer) -> None:
        self.print_dictionary(printer, elided=["extents", "maps", "element_types", *self.GROUPS])
        names, extents = self._index_names(), integers(self.extents)
        inline = InlinePrinter(printer, self.symbols, names)
        declarations = [
            f"{group}({', '.join(f'{names[i]} < {extents[i]}' for i in self.group(group))})"
            for group in self.GROUPS or [_ALL_INDICES]
        ]
        with printer.indented(2):
            printer.print_string(("\n" if self.GROUPS else " ") + " ".join(declarations))
            for name in self.operand_names():
                printer.print_string(f"\n{name}")
                with printer.in_parens():
                    printer.print_ssa_value(self.operand(name))
                    with printer.in_square_brackets():
                        printer.print_list(self.map(name).results, inline.expression)
                    if self.tile_element_type(name) != self.operand_type(name).element_type:
                        printer.print_string(f" as {self.tile_element_type(name)}")
                    printer.print_string(f" : {self.operand_type(name)}")
