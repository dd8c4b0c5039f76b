"""The kinds of op whose operands and properties are the same at more than one level."""

from abc import ABC, abstractmethod

from xdsl.dialects.builtin import (
    BoolAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    StringAttr,
)
from xdsl.irdl import operand_def, prop_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from tilewright.dialects.affine_syntax import InlineParser, InlinePrinter
from tilewright.dialects.checked_op import CheckedOp
from tilewright.dialects.neuron.base import TileOp
from tilewright.dialects.neuron.properties import (
    FALSE,
    ZERO,
    Expression,
    Integers,
    Number,
    check_expression,
    expression,
    expression_attribute,
    integers,
    integers_attribute,
)
from tilewright.hardware.neuron.instructions import DmaCopy, Memset, TensorCopy, TensorTensor
from tilewright.hardware.neuron.matmul import Matmul, MatmulMode
from tilewright.support.diagnostics import TilewrightError, one_of


class DmaCopyKind(TileOp, ABC):
    dst = operand_def(MemRefType)
    src = operand_def(MemRefType)

    def instruction(self) -> DmaCopy:
        return DmaCopy(self.tile("dst"), self.tile("src"))


class TensorCopyKind(TileOp, ABC):
    dst = operand_def(MemRefType)
    src = operand_def(MemRefType)

    def instruction(self) -> TensorCopy:
        return TensorCopy(self.tile("dst"), self.tile("src"))


class MemsetKind(TileOp, ABC):
    dst = operand_def(MemRefType)
    value = prop_def(Number)

    def instruction(self) -> Memset:
        return Memset(self.tile("dst"), self.value.value.data)


class TensorTensorKind(TileOp, ABC):
    dst = operand_def(MemRefType)
    data1 = operand_def(MemRefType)
    data2 = operand_def(MemRefType)
    op = prop_def(StringAttr)

    def instruction(self) -> TensorTensor:
        return TensorTensor(self.tile("dst"), self.tile("data1"), self.tile("data2"), self.op.data)


class MatmulKind(TileOp, ABC):
    """A dense or sparse matmul."""

    is_transpose = prop_def(BoolAttr, default_value=FALSE)

    @abstractmethod
    def instruction(self) -> Matmul: ...


class PlacedMatmulKind(MatmulKind, ABC):
    """A matmul below the nki level, where its place in the array is always explicit."""

    tile_position = prop_def(Integers, default_value=integers_attribute(MatmulMode.tile_position))
    tile_size = prop_def(Integers, default_value=integers_attribute(MatmulMode.tile_size))
    replication_resolution = prop_def(IntegerAttr, default_value=ZERO)
    replication_shift_amnt = prop_def(IntegerAttr, default_value=ZERO)
    replication_num_rows = prop_def(IntegerAttr, default_value=ZERO)

    def placed_mode(self, stationary: BoolAttr, moving: BoolAttr, double_row: bool) -> MatmulMode:
        """The mode, given the two onezero flags and the part that each level spells its own way."""
        return MatmulMode(
            is_transpose=bool(self.is_transpose),
            is_stationary_onezero=bool(stationary),
            is_moving_onezero=bool(moving),
            double_row=double_row,
            tile_position=integers(self.tile_position),
            tile_size=integers(self.tile_size),
            replication=(
                self.replication_resolution.value.data,
                self.replication_shift_amnt.value.data,
                self.replication_num_rows.value.data,
            ),
        )


def is_double_row(perf_mode: StringAttr, spellings: tuple[str, str]) -> bool:
    """Reads `perf_mode`, given a level's names for the plain and the double-row mode."""
    if perf_mode.data not in spellings:
        raise TilewrightError(f"perf_mode is {perf_mode}, expected {one_of(spellings)}")
    return perf_mode.data == spellings[1]


class CheckBoundsKind(CheckedOp, ABC):
    """Fails at run time unless `0 <= first` and `first + span <= extent`."""

    symbols = var_operand_def(IndexType)
    first = prop_def(Expression)
    span = prop_def(IntegerAttr)
    extent = prop_def(IntegerAttr)
    what = prop_def(StringAttr)

    def check(self) -> None:
        check_expression("first", self.first, len(self.symbols))
        if self.span.value.data < 1:
            raise TilewrightError(f"span is {self.span.value.data}, expected at least 1")

    @classmethod
    def parse(cls, parser: Parser) -> "CheckBoundsKind":
        inline = InlineParser(parser)
        parser.parse_keyword("first")
        with parser.in_parens():
            first = expression_attribute(inline.expression(), len(inline.symbols))
        entries = parser.parse_optional_attr_dict() | {"first": first}
        return cls.from_dictionary(inline.symbols, entries)

    def print(self, printer: Printer) -> None:
        printer.print_string(" first")
        with printer.in_parens():
            InlinePrinter(printer, self.symbols).expression(expression(self.first))
        self.print_dictionary(printer, elided=["first"])
