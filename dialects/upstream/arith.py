"""The `arith` dialect, with the ops and flags that xDSL lacks."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from xdsl.dialects import arith
from xdsl.dialects.builtin import (
    AnyFloat,
    IndexType,
    IntegerAttr,
    IntegerType,
    Signedness,
    TensorType,
    UnitAttr,
    VectorType,
    i1,
    i32,
    i64,
)
from xdsl.ir import Attribute, Data, Operation
from xdsl.irdl import AnyAttr, IRDLOperation, operand_def, opt_prop_def, result_def, traits_def
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import OpTrait, Pure
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa
from xdsl.utils.type import get_element_type_or_self

from tilewright.dialects.checked_op import op_named
from tilewright.dialects.upstream.extension import amended, extended, subclass
from tilewright.dialects.upstream.syntax import (
    parse_attributes_and_type,
    parse_conversion,
    print_conversion,
    print_parts,
)

ROUNDING_MODES = ("to_nearest_even", "downward", "upward", "toward_zero", "to_nearest_away")
_FlagsAttr = arith.FastMathFlagsAttr | arith.IntegerOverflowAttr
_FLAGS: dict[str, tuple[str, type[Data[Any]]]] = {
    "fastmath": ("fastmath", arith.FastMathFlagsAttr),
    "overflowFlags": ("overflow", arith.IntegerOverflowAttr),
}


@op_named("arith.remf")
class RemfOp(arith.FloatingPointLikeBinaryOperation):
    """The remainder with the sign of the dividend, as `numpy.fmod`.

    ```mlir
    func.func @rest(%a: f32, %b: f32) -> f32 {
      %r = arith.remf %a, %b : f32
      return %r : f32
    }
    ```
    """

    traits = traits_def(Pure())


@dataclass(frozen=True)
class SameAsArith(OpTrait):
    """An op of another dialect that computes what this `arith` op does."""

    op_type: type[Operation]


class IndexCastBase(IRDLOperation):
    """A cast between `index` and an integer type."""

    input = operand_def()
    result = result_def()

    traits = traits_def(Pure())

    assembly_format = "$input attr-dict `:` type($input) `to` type($result)"


@op_named("arith.index_castui")
class IndexCastUIOp(IndexCastBase):
    """Casts between `index` and an integer, extending with zeros.

    ```mlir
    func.func @widen(%i: i8) -> index {
      %r = arith.index_castui %i : i8 to index
      return %r : index
    }
    ```
    """


def _parse_flags(parser: Parser, names: Iterable[str]) -> dict[str, Attribute]:
    found: dict[str, Attribute] = {}
    for name in names:
        keyword, flags = _FLAGS[name]
        if parser.parse_optional_keyword(keyword):
            found[name] = flags.new(flags.parse_parameter(parser))
    return found


def _flags_text(op: Operation, names: Iterable[str]) -> str:
    """Such as ` fastmath<fast>`: each attribute that has a flag set, without its dialect."""
    given = (op.properties.get(name) for name in names)
    shown = (found for found in given if isinstance(found, _FlagsAttr) and found.data)
    return "".join(f" {str(found).removeprefix('#arith.')}" for found in shown)


def _parse_cast_flags(parser: Parser) -> dict[str, Attribute]:
    mode = parser.parse_optional_keyword_in(ROUNDING_MODES)
    rounding = {"roundingmode": IntegerAttr(ROUNDING_MODES.index(mode), i32)} if mode else {}
    return {**rounding, **_parse_flags(parser, _FLAGS)}


def _cast_flags_text(op: Operation) -> str:
    number = op.properties.get("roundingmode")
    mode = f" {ROUNDING_MODES[number.value.data]}" if isa(number, IntegerAttr) else ""
    return mode + _flags_text(op, _FLAGS)


class _CastSyntax(Operation):
    """`%x [rounding-mode] [fastmath<flags>] [overflow<flags>] : from to type`."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operand = parser.parse_unresolved_operand()
        return parse_conversion(cls, parser, operand, _parse_cast_flags(parser))

    def print(self, printer: Printer) -> None:
        print_conversion(printer, self, _cast_flags_text(self))


class ScalingBase(IRDLOperation):
    input = operand_def()
    scale = operand_def()
    result = result_def()
    fastmath = opt_prop_def(arith.FastMathFlagsAttr)

    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position, none = parser.pos, parser.Delimiter.NONE
        operands = parser.parse_comma_separated_list(none, parser.parse_unresolved_operand)
        properties, attributes = _parse_cast_flags(parser), parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        types = parser.parse_comma_separated_list(none, parser.parse_type)
        parser.parse_keyword("to")
        return cls.create(
            operands=parser.resolve_operands(operands, types, position),
            result_types=[parser.parse_type()],
            properties=properties,
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        print_conversion(printer, self, _cast_flags_text(self))


@op_named("arith.scaling_extf")
class ScalingExtFOp(ScalingBase):
    """Widens floats, and multiplies them by their block's scale. It is read, but does not run.

    ```mlir
    func.func @decode(%x: f4E2M1FN, %scale: f8E8M0FNU) -> f32 {
      %r = arith.scaling_extf %x, %scale : f4E2M1FN, f8E8M0FNU to f32
      return %r : f32
    }
    ```
    """


@op_named("arith.scaling_truncf")
class ScalingTruncFOp(ScalingBase):
    """Divides floats by their block's scale, and narrows them. It is read, but does not run.

    ```mlir
    func.func @encode(%x: f32, %scale: f8E8M0FNU) -> f4E2M1FN {
      %r = arith.scaling_truncf %x, %scale : f32, f8E8M0FNU to f4E2M1FN
      return %r : f4E2M1FN
    }
    ```
    """

    roundingmode = opt_prop_def(IntegerAttr)


def is_number(element: Attribute) -> bool:
    """Whether `arith` computes with it."""
    if isinstance(element, AnyFloat | IndexType):
        return True
    return isa(element, IntegerType) and element.signedness.data is Signedness.SIGNLESS


def booleans_like(shaped: Attribute) -> Attribute:
    """`i1`, in the shape of a vector or a tensor."""
    if isa(shaped, VectorType):
        return VectorType(i1, shaped.shape, shaped.scalable_dims)
    return TensorType(i1, shaped.shape, shaped.encoding) if isa(shaped, TensorType) else i1


class _ComparisonSyntax(Operation):
    """`predicate, %a, %b [fastmath<flags>] {attributes} : type`.

    The stock comparisons and `select` take neither attributes nor vectors.
    """

    @classmethod
    def _predicates(cls) -> list[str]:
        is_float = issubclass(cls, arith.CmpfOp)
        return arith.CMPF_COMPARISON_OPERATIONS if is_float else arith.CMPI_COMPARISON_OPERATIONS

    def verify_(self) -> None:
        if len(self.operands) != 2 or len(set(self.operand_types)) != 1:
            raise VerifyException("expected two operands of one type")
        if self.result_types != (expected := booleans_like(self.operands[0].type),):
            raise VerifyException(f"expected a result of {expected}")
        element = get_element_type_or_self(self.operands[0].type)
        if isinstance(self, arith.CmpfOp) != isa(element, AnyFloat) or not is_number(element):
            kind = "floats" if isinstance(self, arith.CmpfOp) else "signless integers"
            raise VerifyException(f"compares {element}, expected {kind}")
        if expected == i1:
            super().verify_()
        self._predicate()

    def _predicate(self) -> str:
        number, names = self.properties.get("predicate"), self._predicates()
        if not isa(number, IntegerAttr) or number.value.data not in range(len(names)):
            raise VerifyException(f"has the unknown predicate {number}")
        return names[number.value.data]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position, name = parser.pos, parser.parse_identifier_or_str_literal()
        if name not in (names := cls._predicates()):
            parser.raise_error(f"found '{name}', expected one of {', '.join(names)}", position)
        properties: dict[str, Attribute] = {"predicate": IntegerAttr(names.index(name), i64)}
        operands: list[UnresolvedOperand] = []
        for _ in range(2):
            parser.parse_punctuation(",")
            operands.append(parser.parse_unresolved_operand())
        properties |= _parse_flags(parser, ["fastmath"])
        attributes, compared = parse_attributes_and_type(parser)
        return cls.create(
            operands=[parser.resolve_operand(operand, compared) for operand in operands],
            result_types=[booleans_like(compared)],
            properties=properties,
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        flags = _flags_text(self, ["fastmath"])
        print_parts(printer, f" {self._predicate()}, ", self.operands, flags)
        print_parts(printer, self.attributes, " : ", self.operands[0].type)


class SelectOp(arith.SelectOp):
    def verify_(self) -> None:
        types = (*self.operand_types, *self.result_types)
        if len(self.operands) != 3 or types != (booleans_like(types[1]), *[types[1]] * 3):
            super().verify_()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position, none = parser.pos, parser.Delimiter.NONE
        operands = parser.parse_comma_separated_list(none, parser.parse_unresolved_operand)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        *condition, chosen = parser.parse_comma_separated_list(none, parser.parse_type)
        types = [*(condition or [i1]), chosen, chosen]
        return cls.create(
            operands=parser.resolve_operands(operands, types, position),
            result_types=[chosen],
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        types = [self.result.type] if self.cond.type == i1 else [self.cond.type, self.result.type]
        print_parts(printer, " ", self.operands, self.attributes, " : ", types)


_FAST_MATH = {"fastmath": arith.FastMathFlagsAttr}
_CASTS: dict[type[IRDLOperation], dict[str, Any]] = {
    arith.ExtFOp: _FAST_MATH,
    arith.TruncFOp: {"roundingmode": IntegerAttr, **_FAST_MATH},
    arith.TruncIOp: {"overflowFlags": arith.IntegerOverflowAttr},
    **{op: {} for op in (arith.ExtSIOp, arith.ExtUIOp, arith.IndexCastOp)},
    **{op: {} for op in (arith.SIToFPOp, arith.UIToFPOp, arith.FPToSIOp, arith.FPToUIOp)},
}
"""With their flags. Most stock casts take scalars only."""
_EXACT = "$lhs `,` $rhs (`exact` $isExact^)? attr-dict `:` type($result)"

CmpiOp = subclass(arith.CmpiOp, {}, _ComparisonSyntax)
CmpfOp = subclass(arith.CmpfOp, {}, _ComparisonSyntax)

DIALECT = extended(
    arith.Arith,
    [
        *(
            amended(op, _CastSyntax, input=AnyAttr(), result=AnyAttr(), **flags)
            for op, flags in _CASTS.items()
        ),
        *(
            amended(op, syntax=_EXACT, isExact=UnitAttr)
            for op in (arith.DivSIOp, arith.DivUIOp, arith.ShRSIOp, arith.ShRUIOp)
        ),
        ScalingExtFOp,
        ScalingTruncFOp,
        CmpiOp,
        CmpfOp,
        SelectOp,
        RemfOp,
        IndexCastUIOp,
    ],
)
