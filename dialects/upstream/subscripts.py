"""Affine maps and sets whose operands are written with them."""

from collections.abc import Sequence

from xdsl.dialects.builtin import AffineMapAttr, IndexType
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr, AffineMap, AffineSymExpr
from xdsl.parser import Parser
from xdsl.printer import Printer

from tilewright.dialects.affine_syntax import parse_expression, position_in, print_expression
from tilewright.dialects.upstream.syntax import print_parts


class SubscriptParser:
    """Collects one map from expressions in which `%i` is a dimension and `symbol(%n)` a symbol."""

    def __init__(self, parser: Parser) -> None:
        self._parser = parser
        self._dims: list[SSAValue] = []
        self._symbols: list[SSAValue] = []
        self._results: list[AffineExpr] = []

    def expression(self) -> None:
        self._results.append(parse_expression(self._parser, self._leaf))

    @property
    def operands(self) -> list[SSAValue]:
        return [*self._dims, *self._symbols]

    @property
    def map(self) -> AffineMapAttr:
        return AffineMapAttr(AffineMap(len(self._dims), len(self._symbols), tuple(self._results)))

    def _leaf(self) -> AffineExpr | None:
        parser = self._parser
        if (value := parser.parse_optional_operand(IndexType())) is not None:
            return AffineExpr.dimension(position_in(self._dims, value))
        if not parser.parse_optional_keyword("symbol"):
            return None
        with parser.in_parens():
            return AffineExpr.symbol(position_in(self._symbols, parser.parse_operand(IndexType())))


def print_subscripts(
    printer: Printer, results: Sequence[AffineExpr], operands: Sequence[SSAValue], dim_count: int
) -> None:
    def print_leaf(leaf: AffineDimExpr | AffineSymExpr) -> None:
        if isinstance(leaf, AffineDimExpr):
            printer.print_ssa_value(operands[leaf.position])
        else:
            print_parts(printer, "symbol(", operands[dim_count + leaf.position], ")")

    printer.print_list(results, lambda result: print_expression(printer, result, print_leaf))


def parse_map_operands(parser: Parser, dim_count: int, symbol_count: int) -> list[SSAValue]:
    """Parses `(%i, %j)[%n]`."""
    position = parser.pos
    dims, symbols = (
        parser.parse_optional_comma_separated_list(d, lambda: parser.parse_operand(IndexType()))
        or []
        for d in (parser.Delimiter.PAREN, parser.Delimiter.SQUARE)
    )
    if (len(dims), len(symbols)) != (dim_count, symbol_count):
        parser.raise_error(
            f"found {len(dims)} dimension and {len(symbols)} symbol operands, "
            f"expected {dim_count} and {symbol_count}",
            position,
        )
    return [*dims, *symbols]


def print_map_operands(printer: Printer, operands: Sequence[SSAValue], dim_count: int) -> None:
    printer.print_operands(operands[:dim_count])
    if operands[dim_count:]:
        print_parts(printer, "[", operands[dim_count:], "]")
