"""How a BIR op names its operands' elements, and the syntax of that."""

from abc import ABC
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Self, cast

from xdsl.dialects.builtin import ArrayAttr, IndexType, StringAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import AffineConstantExpr
from xdsl.irdl import prop_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from tilewright.dialects.affine_syntax import InlineParser, InlinePrinter
from tilewright.dialects.bir.patterns import AccessPatternAttr, Pattern, SparsePatternAttr
from tilewright.dialects.checked_op import resolve
from tilewright.dialects.memrefs import folded_shape, memref_type
from tilewright.dialects.neuron.base import TileOp
from tilewright.dialects.neuron.properties import (
    check_expression,
    expression,
    expression_attribute,
    parse_pairs,
    print_pairs,
)
from tilewright.hardware.neuron.instructions import Engine, Instruction
from tilewright.hardware.neuron.parameters import Constant, OperandLayout, Parameter, Role
from tilewright.hardware.neuron.tiles import check_free_pairs, check_partition_step
from tilewright.support.diagnostics import TilewrightError, one_of

ENGINE_NAMES = {
    Engine.TENSOR: "PE",
    Engine.VECTOR: "DVE",
    Engine.SCALAR: "Activation",
    Engine.GPSIMD: "Pool",
    Engine.DMA: "DMA",
}
REDUCE_AXES = ("X", "XY", "XYZ", "XYZW")
"""A reduction's `axis`, for one to four of the innermost pairs."""

Deferred = Callable[[int], Attribute]
"""Builds an attribute once the op's number of symbols is known."""


class BirOp(TileOp, ABC):
    """An instruction whose operands are memory locations, each with an access pattern."""

    symbols = var_operand_def(IndexType)
    patterns = prop_def(ArrayAttr[AccessPatternAttr | SparsePatternAttr])
    engine = prop_def(StringAttr)

    @classmethod
    def stored_parameters(cls, declaration: type[Instruction]) -> Sequence[Parameter]:
        def place(each: Parameter) -> tuple[bool, bool]:
            return (
                each.layout is OperandLayout.SCALES and each.role is not Role.IN,
                each.name == "dst",
            )

        return sorted(super().stored_parameters(declaration), key=place)

    @classmethod
    def op_name(cls, declaration: type[Instruction]) -> str:
        return f"bir.{declaration.BIR_NAME}"

    @classmethod
    def own_members(cls, declaration: type[Instruction]) -> Mapping[str, object]:
        axes = (n for n, each in declaration.parameters().items() if each.constant is Constant.AXES)
        return {name: prop_def(StringAttr) for name in axes}

    def reduced_axes(self, name: str) -> tuple[int, ...]:
        letters = cast(StringAttr, self.properties[name])
        if letters.data not in REDUCE_AXES:
            raise TilewrightError(f"{name} is {letters}, expected {one_of(REDUCE_AXES)}")
        count = len(self.patterns.data[0].pairs)
        return tuple(range(count - len(letters.data), count))

    def pattern(self, name: str) -> Pattern:
        return self.patterns.data[self.operand_names().index(name)]

    def tile_shape(self, name: str) -> tuple[int, ...]:
        return tuple(pair.length for pair in self.pattern(name).stored_pairs)

    def tile_element_type(self, name: str) -> Attribute:
        return self.pattern(name).element_type

    def engine_names(self) -> Mapping[Engine, str]:
        return ENGINE_NAMES

    def chosen_engine(self) -> str:
        return self.engine.data

    def sparse_operand(self) -> str | None:
        """The one operand, if any, that has a sparse pattern."""
        return None

    def check(self) -> None:
        names = self.operand_names()
        if len(self.patterns) != len(names):
            raise TilewrightError(f"has {len(self.patterns)} patterns, expected {len(names)}")
        for name in names:
            is_sparse = isinstance(self.pattern(name), SparsePatternAttr)
            if is_sparse != (name == self.sparse_operand()):
                found, expected = ("sparse", "plain") if is_sparse else ("plain", "sparse")
                raise TilewrightError(f"{name} has a {found} pattern, expected a {expected} one")
            check_expression(f"{name}'s offset", self.pattern(name).offset, len(self.symbols))
        super().check()
        for name in names:
            self._check_placement(name)

    def _check_placement(self, name: str) -> None:
        tile, pattern = self.tile(name), self.pattern(name)
        rank = 2 if tile.memory.is_on_chip else 1
        row = folded_shape(self.operand_type(name), rank, tile.element_type)[-1]
        if not tile.memory.is_on_chip:
            return
        partition, *free = pattern.stored_pairs
        check_partition_step(name, partition.step, row)
        if self.engine.data == ENGINE_NAMES[Engine.DMA]:
            return
        check_free_pairs(name, free)
        if row and isinstance(offset := expression(pattern.offset), AffineConstantExpr):
            self.instruction().check_start(tile, offset.value // row)

    @classmethod
    def parse_clauses(cls, inline: InlineParser) -> dict[str, Deferred]:
        """Parses the properties that depend on loop variables."""
        return {}

    def print_clauses(self, inline: InlinePrinter) -> None:
        """Prints the properties that `clause_names` lists."""

    def clause_names(self) -> Collection[str]:
        return ()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        entries = parser.parse_optional_attr_dict()
        inline = InlineParser(parser)
        clauses = cls.parse_clauses(inline)
        operands = {name: _parse_operand(inline) for name in cls.parse_operand_names(parser)}
        count = len(inline.symbols)
        entries |= {name: build(count) for name, build in clauses.items()}
        entries["patterns"] = ArrayAttr(build(count) for _, build in operands.values())
        tensors = {name: value for name, (value, _) in operands.items()}
        return cls.assemble(tensors, inline.symbols, entries)

    def print(self, printer: Printer) -> None:
        self.print_dictionary(printer, elided=["patterns", *self.clause_names()])
        inline = InlinePrinter(printer, self.symbols)
        with printer.indented(2):
            self.print_clauses(inline)
            for name in self.operand_names():
                printer.print_string(f"\n{name}")
                with printer.in_parens():
                    self._print_operand(name, inline)

    def _print_operand(self, name: str, inline: InlinePrinter) -> None:
        printer, pattern = inline.printer, self.pattern(name)
        printer.print_ssa_value(self.operand(name))
        with printer.in_square_brackets():
            inline.expression(expression(pattern.offset))
        printer.print_string(" ")
        print_pairs(printer, pattern.steps_and_counts)
        if isinstance(pattern, SparsePatternAttr):
            printer.print_string(" tags_at")
            with printer.in_square_brackets():
                inline.expression(expression(pattern.tag_offset))
        if pattern.element_type != self.operand_type(name).element_type:
            printer.print_string(f" as {pattern.element_type}")
        printer.print_string(f" : {self.operand_type(name)}")


def _parse_operand(inline: InlineParser) -> tuple[SSAValue, Deferred]:
    parser = inline.parser
    with parser.in_parens():
        location = parser.parse_unresolved_operand()
        with parser.in_square_brackets():
            offset = inline.expression()
        pairs = parse_pairs(parser)
        tag_offset = None
        if parser.parse_optional_keyword("tags_at"):
            with parser.in_square_brackets():
                tag_offset = inline.expression()
        viewed = parser.parse_type() if parser.parse_optional_keyword("as") else None
        given = parser.parse_type() if parser.parse_optional_punctuation(":") else None
        value = resolve(parser, location, given)
    element_type = memref_type(value).element_type if viewed is None else viewed

    def build(count: int) -> Attribute:
        plain = (expression_attribute(offset, count), pairs, element_type)
        if tag_offset is None:
            return AccessPatternAttr(*plain)
        return SparsePatternAttr(*plain, expression_attribute(tag_offset, count))

    return value, build
