"""The affine ops that compute indices."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects import affine
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    DenseArrayBase,
    IndexType,
    UnitAttr,
    i64,
)
from xdsl.dialects.utils import verify_dynamic_index_list
from xdsl.ir import Operation, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from tilewright.dialects.checked_op import op_named
from tilewright.dialects.upstream.extension import subclass
from tilewright.dialects.upstream.subscripts import parse_map_operands, print_map_operands
from tilewright.dialects.upstream.syntax import (
    parse_attributes_and_type,
    parse_index_list,
    parse_indices,
    print_parts,
)
from tilewright.dialects.upstream.views import mixed_list


class _MapSyntax(Operation):
    """`map(dimensions)[symbols] {attributes}`."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position = parser.pos
        if not isinstance(found := parser.parse_attribute(), AffineMapAttr):
            parser.raise_error(f"found {found}, expected an affine map", position)
        return cls.create(
            operands=parse_map_operands(parser, found.data.num_dims, found.data.num_symbols),
            result_types=[IndexType()],
            properties={"map": found},
            attributes=parser.parse_optional_attr_dict(),
        )

    def print(self, printer: Printer) -> None:
        found = self.properties["map"]
        assert isinstance(found, AffineMapAttr)
        printer.print_string(f" {found}")
        print_map_operands(printer, self.operands, found.data.num_dims)
        printer.print_op_attributes(self.attributes)


@op_named("affine.max")
class MaxOp(_MapSyntax, IRDLOperation):
    """The greatest of a map's results, of which there is at least one.

    ```mlir
    func.func @at_least_two(%n: index) -> index {
      %m = affine.max affine_map<()[n] -> (n, 2)>()[%n]
      return %m : index
    }
    ```
    """

    arguments = var_operand_def(IndexType)
    result = result_def(IndexType)
    map = prop_def(AffineMapAttr)

    traits = traits_def(Pure())


def _check_basis(static: Sequence[int], dynamic: Sequence[SSAValue], index_count: int) -> None:
    verify_dynamic_index_list(static, dynamic, DYNAMIC_INDEX, " in the basis")
    if index_count - len(static) not in (0, 1) or index_count == 0:
        raise VerifyException(
            f"has {index_count} indices, expected {len(static)} or one more for its basis"
        )
    if any(size <= 0 and size != DYNAMIC_INDEX for size in static):
        raise VerifyException("has a size of 0 or less in its basis, expected positive ones")


@op_named("affine.delinearize_index")
class DelinearizeIndexOp(IRDLOperation):
    """Splits a flat index, as `numpy.unravel_index` does. The outermost size may be left out.

    ```mlir
    func.func @split(%t: index) -> (index, index) {
      %row, %column = affine.delinearize_index %t into (4, 8) : index, index
      return %row, %column : index, index
    }
    ```
    """

    linear_index = operand_def(IndexType)
    dynamic_basis = var_operand_def(IndexType)
    multi_index = var_result_def(IndexType)
    static_basis = prop_def(DenseArrayBase.constr(i64))

    traits = traits_def(Pure())

    def verify_(self) -> None:
        _check_basis(self.static_basis.get_values(), self.dynamic_basis, len(self.results))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        index = parser.parse_operand(IndexType())
        parser.parse_keyword("into")
        static, dynamic = parse_index_list(parser)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        return cls.create(
            operands=[index, *dynamic],
            result_types=parser.parse_comma_separated_list(
                parser.Delimiter.NONE, parser.parse_type
            ),
            properties={"static_basis": static},
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        basis = mixed_list(self.static_basis, self.dynamic_basis)
        print_parts(printer, " ", self.linear_index, " into (", basis, ")")
        print_parts(printer, self.attributes, " : ", self.result_types)


@op_named("affine.linearize_index")
class LinearizeIndexOp(IRDLOperation):
    """Joins indices, as `numpy.ravel_multi_index` does. The outermost size may be left out.

    `disjoint` promises that each index is below its size.

    ```mlir
    func.func @join(%row: index, %column: index) -> index {
      %t = affine.linearize_index disjoint [%row, %column] by (4, 8) : index
      return %t : index
    }
    ```
    """

    multi_index = var_operand_def(IndexType)
    dynamic_basis = var_operand_def(IndexType)
    linear_index = result_def(IndexType)
    static_basis = prop_def(DenseArrayBase.constr(i64))
    disjoint = opt_prop_def(UnitAttr)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(Pure())

    def verify_(self) -> None:
        _check_basis(self.static_basis.get_values(), self.dynamic_basis, len(self.multi_index))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        disjoint = UnitAttr() if parser.parse_optional_keyword("disjoint") else None
        indices = parse_indices(parser, parser.Delimiter.SQUARE)
        parser.parse_keyword("by")
        static, dynamic = parse_index_list(parser)
        attributes, result = parse_attributes_and_type(parser)
        return cls.build(
            operands=[indices, dynamic],
            result_types=[result],
            properties={"static_basis": static, "disjoint": disjoint},
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        basis = mixed_list(self.static_basis, self.dynamic_basis)
        printer.print_string(" " if self.disjoint is None else " disjoint ")
        print_parts(printer, "[", self.multi_index, "] by (", basis, ")")
        print_parts(printer, self.attributes, " : index")


OPS = (
    subclass(affine.ApplyOp, {}, _MapSyntax),
    subclass(affine.MinOp, {}, _MapSyntax),
    MaxOp,
    DelinearizeIndexOp,
    LinearizeIndexOp,
)
