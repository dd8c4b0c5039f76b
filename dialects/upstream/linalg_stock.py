"""The named `linalg` ops that xDSL has, with the bodies and the syntax that MLIR gives them."""

from collections.abc import Sequence
from functools import partial
from typing import Self

from xdsl.dialects.builtin import (
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    IntegerType,
    MemRefType,
    TensorType,
    i64,
)
from xdsl.dialects.linalg import Linalg, ops
from xdsl.dialects.linalg.abstract_ops import (
    ConvOperation,
    NamedOperation,
)
from xdsl.ir import Operation, Region, SSAValue
from xdsl.parser import Parser
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from tilewright.dialects.memrefs import memref_type
from tilewright.dialects.upstream.extension import (
    amended,
    subclass,
)
from tilewright.dialects.upstream.linalg_named import (
    CAST_UNSIGNED,
    ELEMENTWISE,
    multiply_add,
    parse_operands,
    per_axis,
)
from tilewright.dialects.upstream.payloads import Body, Payload, region_of
from tilewright.support.diagnostics import TilewrightError, counted


def _with_body(
    stock: type[NamedOperation], inputs: int, body: Body, *mixins: type
) -> type[Operation]:
    """Most stock bodies neither convert between element types, nor count their operands."""

    def region(ins: Sequence[SSAValue], outs: Sequence[SSAValue]) -> Region:
        if (len(ins), len(outs)) != (inputs, 1):
            raise TilewrightError(f"expected {counted(inputs, 'input')} and one output")
        return region_of([*ins, *outs], body)

    return subclass(stock, {"get_hidden_region": staticmethod(region)}, *mixins)


def _applying(function: str) -> Body:
    return lambda body, *elements: body.apply(function, *elements[:-1])


def _first(_: Payload, *elements: SSAValue) -> SSAValue:
    return elements[0]


def _converted(body: Payload, *elements: SSAValue, is_unsigned: bool = False) -> SSAValue:
    return body.cast(elements[0], elements[-1].type, is_unsigned)


def _largest(body: Payload, *elements: SSAValue) -> SSAValue:
    return body.apply("max_signed", elements[-1], _converted(body, *elements))


class _UnitStrides(Operation):
    """xDSL's convolutions need the strides and dilations that MLIR lets default to 1."""

    def __post_init__(self) -> None:
        ones = DenseIntOrFPElementsAttr.from_list(TensorType(i64, [2]), [1, 1])
        self.properties = {"strides": ones, "dilations": ones} | self.properties
        super().__post_init__()

    def verify_(self) -> None:
        for name in ("strides", "dilations"):
            per_axis(self.properties[name], name, 2)
        super().verify_()


class _LeadingAttributes(Operation):
    """MLIR writes a named op's attributes first, where xDSL reads them only for some."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes = parser.parse_optional_attr_dict()
        op = super().parse(parser)
        op.attributes |= attributes
        return op


class _CopyCast(Operation):
    """xDSL's copy lacks the property `cast`, so it is kept as an attribute."""

    def __post_init__(self) -> None:
        if "cast" in self.properties:
            self.attributes["cast"] = self.properties.pop("cast")
        super().__post_init__()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        op = super().parse(parser)
        if op.attributes.get("cast") == CAST_UNSIGNED:
            op.detach_region(0)
            op.add_region(region_of(op.operands, partial(_converted, is_unsigned=True)))
        return op


_STOCK_ELEMENTWISE: dict[type[NamedOperation], str] = {
    **{op: op.name.partition(".")[2] for op in (ops.AddOp, ops.SubOp, ops.MulOp, ops.SelectOp)},
    **{ops.ExpOp: "exp", ops.LogOp: "log", ops.SqrtOp: "sqrt"},
    **{ops.MaxOp: "max_signed", ops.MinOp: "min_signed"},
}


class _OneInput(Operation):
    """`ins(...) outs(...) keyword = [...]`. The stock syntax takes no attributes."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes, (inputs, out) = parser.parse_optional_attr_dict(), parse_operands(parser)
        if len(inputs) != 1 or not isa(inputs[0].type, TensorType | MemRefType):
            raise TilewrightError("expected one input, a tensor or a memref")
        is_transpose = issubclass(cls, ops.TransposeOp)
        parser.parse_keyword(name := "permutation" if is_transpose else "dimensions")
        parser.parse_punctuation("=")
        dims = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)
        return cls.create(
            operands=[*inputs, out],
            result_types=[out.type] * isa(out.type, TensorType),
            properties={name: DenseArrayBase.from_list(i64, dims)},
            attributes=attributes | parser.parse_optional_attr_dict(),
            regions=[region_of([*inputs, out], _first)],
        )

    def verify_(self) -> None:
        for found in self.properties.values():
            dims = found.get_values() if isa(found, DenseArrayBase[IntegerType]) else ()
            rank = memref_type(self.operands[-1]).get_num_dims() if self.operands else 0
            if len({*dims} & {*range(rank)}) != len(dims):
                raise VerifyException(
                    f"has {list(dims)}, expected different dimensions below {rank}"
                )
        super().verify_()


STOCK_OPS = (
    *(
        _with_body(op, ELEMENTWISE[function], _applying(function), _LeadingAttributes)
        for op, function in _STOCK_ELEMENTWISE.items()
    ),
    _with_body(amended(ops.FillOp), 1, _first),
    _with_body(ops.CopyOp, 1, _converted, _CopyCast, _LeadingAttributes),
    _with_body(ops.PoolingNchwMaxOp, 2, _largest, _UnitStrides),
    *(
        _with_body(op, 2, multiply_add, _UnitStrides)
        for op in Linalg.operations
        if issubclass(op, ConvOperation)
    ),
    _with_body(ops.QuantizedMatmulOp, 4, multiply_add, _LeadingAttributes),
    *(subclass(op, {}, _OneInput) for op in (ops.BroadcastOp, ops.TransposeOp)),
)
