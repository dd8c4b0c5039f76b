"""The DMA ops of `memref` and `affine`, which differ in how they write their subscripts."""

from abc import ABC
from collections.abc import Iterator, Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import AffineMapAttr, IndexType, MemRefType
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.irdl import IRDLOperation, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from tilewright.dialects.checked_op import op_named, parse_value
from tilewright.dialects.upstream.subscripts import SubscriptParser, print_subscripts
from tilewright.dialects.upstream.syntax import parse_indices, print_parts


class DmaBase(IRDLOperation, ABC):
    """Its operands are one flat list, in the order of its syntax."""

    PARTS: ClassVar[Sequence[str]] = ()
    """Each is `count` or else an element of a memref. A stride and a run's length may follow."""

    values = var_operand_def()

    def parts(self) -> Iterator[tuple[SSAValue, AffineMap | None, Sequence[SSAValue]]]:
        """Each part's value and, for a memref, its subscripts and their operands."""
        rest = list(self.operands)
        for name in self.PARTS:
            if not rest:
                raise VerifyException(f"has too few operands, expected its {name} next")
            value, found = rest.pop(0), self.attributes.get(f"{name}_map")
            if name == "count":
                yield value, None, ()
                continue
            if not isa(array := value.type, MemRefType):
                raise VerifyException(f"has a {name} of {array}, expected a memref")
            rank = array.get_num_dims()
            given = found.data if isinstance(found, AffineMapAttr) else AffineMap.identity(rank)
            if len(given.results) != rank or len(rest) < (
                used := given.num_dims + given.num_symbols
            ):
                raise VerifyException(f"expected {rank} subscripts for {array}")
            yield value, given, rest[:used]
            del rest[:used]
        if rest and (len(rest) != 2 or "src" not in self.PARTS):
            raise VerifyException(f"has {len(rest)} operands too many")
        yield from ((value, None, ()) for value in rest)

    def verify_(self) -> None:
        for value, subscripts, operands in self.parts():
            for index in operands if subscripts else [value]:
                if not isinstance(index.type, IndexType):
                    raise VerifyException(
                        f"has a subscript or count of {index.type}, expected index"
                    )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        op, arrays, square = cls.create(), list[SSAValue](), parser.Delimiter.SQUARE
        for name in cls.PARTS:
            if op.operands:
                parser.parse_punctuation(",")
            op.operands = [*op.operands, value := parse_value(parser)]
            if name == "count":
                continue
            arrays.append(value)
            if cls.dialect_name() == "memref":
                position, indices = parser.pos, parse_indices(parser, square)
                if isa(value.type, MemRefType) and len(indices) != (rank := len(value.type.shape)):
                    parser.raise_error(f"expected {rank} subscripts for {value.type}", position)
                op.operands = [*op.operands, *indices]
                continue
            parser.parse_comma_separated_list(square, (found := SubscriptParser(parser)).expression)
            op.operands, op.attributes[f"{name}_map"] = [*op.operands, *found.operands], found.map
        while parser.parse_optional_punctuation(","):
            op.operands = [*op.operands, parse_value(parser)]
        op.attributes |= parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        position, expected = parser.pos, [array.type for array in arrays]
        if parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type) != expected:
            parser.raise_error(f"expected the types {', '.join(map(str, expected))}", position)
        return op

    def print(self, printer: Printer) -> None:
        parts = list(self.parts())
        for position, (value, subscripts, operands) in enumerate(parts):
            print_parts(printer, ", " if position else " ", value)
            if subscripts:
                with printer.in_square_brackets():
                    print_subscripts(printer, subscripts.results, operands, subscripts.num_dims)
        own = [*(f"{name}_map" for name in self.PARTS), "operandSegmentSizes"]
        printer.print_op_attributes(self.attributes, reserved_attr_names=own)
        print_parts(printer, " : ", [value.type for value, subscripts, _ in parts if subscripts])


@op_named("memref.dma_start")
class MemRefDmaStartOp(DmaBase):
    """xDSL's has no syntax and no strides."""

    PARTS: ClassVar = ("src", "dst", "count", "tag")


@op_named("memref.dma_wait")
class MemRefDmaWaitOp(DmaBase):
    """xDSL's takes only a tag of `i32`."""

    PARTS: ClassVar = ("tag", "count")


@op_named("affine.dma_start")
class DmaStartOp(DmaBase):
    """Starts to copy elements, and signals a tag at the end. It is read, but does not run.

    ```mlir
    func.func @fetch(%a: memref<8xf32>, %b: memref<4xf32, 1>, %tag: memref<1xi32>, %n: index) {
      affine.dma_start %a[4], %b[0], %tag[0], %n : memref<8xf32>, memref<4xf32, 1>, memref<1xi32>
      affine.dma_wait %tag[0], %n : memref<1xi32>
      return
    }
    ```
    """

    PARTS: ClassVar = ("src", "dst", "tag", "count")


@op_named("affine.dma_wait")
class DmaWaitOp(DmaBase):
    """Waits for the `affine.dma_start` that signals this tag. It is read, but does not run."""

    PARTS: ClassVar = ("tag", "count")
