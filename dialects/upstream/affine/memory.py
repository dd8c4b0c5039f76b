"""The affine ops that reach memory. xDSL prints a symbol as if it were a dimension."""

from typing import Self

from xdsl.dialects import affine
from xdsl.dialects.builtin import AffineMapAttr, IndexType, MemRefType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import operand_def, prop_def, var_operand_def
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.utils.hints import isa

from tilewright.dialects.checked_op import op_named
from tilewright.dialects.upstream.extension import subclass
from tilewright.dialects.upstream.memref import PrefetchBase
from tilewright.dialects.upstream.subscripts import SubscriptParser, print_subscripts

_VectorOp = affine.VectorLoadOp | affine.VectorStoreOp


def _parse_subscripts(parser: Parser) -> tuple[UnresolvedOperand, SubscriptParser]:
    memref, subscripts = parser.parse_unresolved_operand(), SubscriptParser(parser)
    parser.parse_comma_separated_list(parser.Delimiter.SQUARE, subscripts.expression)
    return memref, subscripts


def _print_subscripts(printer: Printer, op: Operation, memref_position: int) -> None:
    attribute = op.properties["map"]
    assert isinstance(attribute, AffineMapAttr)
    printer.print_string(" ")
    printer.print_ssa_value(op.operands[memref_position])
    with printer.in_square_brackets():
        indices = op.operands[memref_position + 1 :]
        print_subscripts(printer, attribute.data.results, indices, attribute.data.num_dims)


class _AccessSyntax(Operation):
    """`[%value,] %memref[subscripts] {attributes} : memref-type [, vector-type]`."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        stored = None
        if issubclass(cls, affine.StoreOp | affine.VectorStoreOp):
            stored = parser.parse_unresolved_operand()
            parser.parse_punctuation(",")
        memref, subscripts = _parse_subscripts(parser)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        position = parser.pos
        if not isa(memref_type := parser.parse_type(), MemRefType):
            parser.raise_error(f"found {memref_type}, expected a ranked memref type", position)
        value_type: Attribute = memref_type.element_type
        if issubclass(cls, _VectorOp):
            parser.parse_punctuation(",")
            value_type = parser.parse_type()
        operands: list[SSAValue] = [parser.resolve_operand(memref, memref_type)]
        if stored is not None:
            operands.insert(0, parser.resolve_operand(stored, value_type))
        return cls.create(
            operands=[*operands, *subscripts.operands],
            result_types=[value_type] if stored is None else [],
            properties={"map": subscripts.map},
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        value, position = (self.results[0], 0) if self.results else (self.operands[0], 1)
        if not self.results:
            printer.print_string(" ")
            printer.print_ssa_value(value)
            printer.print_string(",")
        _print_subscripts(printer, self, position)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_attribute(self.operands[position].type)
        if isinstance(self, _VectorOp):
            printer.print_string(f", {value.type}")


@op_named("affine.prefetch")
class PrefetchOp(PrefetchBase):
    """Hints that an element will be needed. It changes no value.

    ```mlir
    func.func @hint(%a: memref<8xf32>, %i: index) {
      affine.prefetch %a[symbol(%i) + 1], read, locality<3>, data : memref<8xf32>
      return
    }
    ```
    """

    memref = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    map = prop_def(AffineMapAttr)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        memref, subscripts = _parse_subscripts(parser)
        op = cls.parse_hints(parser, memref, subscripts.operands)
        op.map = subscripts.map
        return op

    def print(self, printer: Printer) -> None:
        _print_subscripts(printer, self, 0)
        self.print_hints(printer)


OPS = (
    subclass(affine.LoadOp, {}, _AccessSyntax),
    subclass(affine.StoreOp, {}, _AccessSyntax),
    subclass(affine.VectorLoadOp, {}, _AccessSyntax),
    subclass(affine.VectorStoreOp, {}, _AccessSyntax),
    PrefetchOp,
)
