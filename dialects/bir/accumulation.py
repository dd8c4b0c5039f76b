"""The `accumulation_flag` property: a constant, or a condition on loop variables for each bit."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from xdsl.dialects.builtin import AffineSetAttr, ArrayAttr, DictionaryAttr, IntegerAttr, i64
from xdsl.ir.affine import AffineConstraintExpr, AffineSet
from xdsl.utils.hints import isa

from tilewright.dialects.affine_syntax import InlineParser, InlinePrinter
from tilewright.hardware.neuron.psum import AccumulationFlag, check_accumulation_flag
from tilewright.support.diagnostics import TilewrightError, one_of

Condition: TypeAlias = Sequence[Sequence[AffineConstraintExpr]]
"""True where all the constraints of any one alternative hold."""

Conditions: TypeAlias = Mapping[AccumulationFlag, Condition]
"""When each bit is set. A bit that is left out never is."""

BITS = {str(bit.name).lower(): bit for bit in AccumulationFlag}


def flag_attribute(conditions: Conditions, symbol_count: int) -> IntegerAttr | DictionaryAttr:
    used = {name: conditions[bit] for name, bit in BITS.items() if conditions.get(bit)}
    if all(not alternative for condition in used.values() for alternative in condition):
        return IntegerAttr(sum(BITS[name].value for name in used), i64)
    return DictionaryAttr(
        {
            name: ArrayAttr(AffineSetAttr(AffineSet(0, symbol_count, tuple(a))) for a in condition)
            for name, condition in used.items()
        }
    )


def flag_conditions(attribute: IntegerAttr | DictionaryAttr, symbol_count: int) -> Conditions:
    if not isinstance(attribute, DictionaryAttr):
        check_accumulation_flag(attribute.value.data)
        return {bit: [[]] for bit in AccumulationFlag(attribute.value.data)}
    conditions: dict[AccumulationFlag, Condition] = {}
    for name, sets in attribute.data.items():
        if (
            name not in BITS
            or not isa(sets, ArrayAttr[AffineSetAttr])
            or any((s.data.num_dims, s.data.num_symbols) != (0, symbol_count) for s in sets)
        ):
            raise TilewrightError(
                f"accumulation_flag has the entry {name} = {sets}, expected {one_of(BITS)} with "
                f"a list of sets that have a symbol for each of the {symbol_count} index operands"
            )
        conditions[BITS[name]] = [found.data.constraints for found in sets]
    return conditions


def parse_conditions(inline: InlineParser) -> Conditions:
    """Parses `(start: %i == 0 and %k == 0, stop: always)`."""
    parser = inline.parser
    conditions: dict[AccumulationFlag, Condition] = {}

    def parse_alternative() -> list[AffineConstraintExpr]:
        if parser.parse_optional_keyword("always"):
            return []
        constraints = [inline.constraint()]
        while parser.parse_optional_keyword("and"):
            constraints.append(inline.constraint())
        return constraints

    def parse_bit() -> None:
        bit = BITS[parser.parse_keyword_in([n for n, b in BITS.items() if b not in conditions])]
        parser.parse_punctuation(":")
        alternatives = [parse_alternative()]
        while parser.parse_optional_keyword("or"):
            alternatives.append(parse_alternative())
        conditions[bit] = alternatives

    parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_bit)
    return conditions


def print_conditions(inline: InlinePrinter, conditions: Conditions) -> None:
    printer = inline.printer

    def print_alternative(constraints: Sequence[AffineConstraintExpr]) -> None:
        printer.print_list(constraints, inline.constraint, " and ")
        if not constraints:
            printer.print_string("always")

    def print_bit(name: str) -> None:
        printer.print_string(f"{name}: ")
        printer.print_list(conditions[BITS[name]], print_alternative, " or ")

    with printer.in_parens():
        printer.print_list((name for name, bit in BITS.items() if conditions.get(bit)), print_bit)
