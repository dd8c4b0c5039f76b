"""Builds `linalg.generic` ops, and the scalar arithmetic in their bodies."""

from collections.abc import Sequence
from typing import Any, Protocol

from xdsl.dialects import arith, math
from xdsl.dialects.builtin import (
    AffineMapAttr,
    AnyFloat,
    ComplexType,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    TensorType,
    f32,
    i1,
)
from xdsl.dialects.linalg import ops
from xdsl.dialects.linalg.attrs import IteratorTypeAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.irdl import IRDLOperation
from xdsl.utils.hints import isa
from xdsl.utils.type import get_element_type_or_self

from tilewright.dialects.upstream.arith import RemfOp
from tilewright.support.diagnostics import TilewrightError

_BINARY: dict[str, tuple[Any, Any, Any]] = {
    "add": (arith.AddfOp, arith.AddiOp, arith.OrIOp),
    "sub": (arith.SubfOp, arith.SubiOp, None),
    "mul": (arith.MulfOp, arith.MuliOp, arith.AndIOp),
    "div": (arith.DivfOp, arith.DivSIOp, None),
    "div_unsigned": (None, arith.DivUIOp, None),
    "rem": (RemfOp, arith.RemSIOp, None),
    "max_signed": (arith.MaximumfOp, arith.MaxSIOp, arith.OrIOp),
    "min_signed": (arith.MinimumfOp, arith.MinSIOp, arith.AndIOp),
    "max_unsigned": (arith.MaximumfOp, arith.MaxUIOp, arith.OrIOp),
    "min_unsigned": (arith.MinimumfOp, arith.MinUIOp, arith.AndIOp),
    "powf": (math.PowFOp, math.IPowIOp, None),
    "and": (None, arith.AndIOp, arith.AndIOp),
    "or": (None, arith.OrIOp, arith.OrIOp),
    "xor": (None, arith.XOrIOp, arith.XOrIOp),
}
"""By linalg's name for a function: its op on floats, on integers and on booleans."""
_MATH = {op.name.removeprefix("math."): op for op in math.Math.operations}


def constant_op(value: float, like: Attribute) -> arith.ConstantOp:
    if isa(like, AnyFloat):
        return arith.ConstantOp(FloatAttr(float(value), like))
    assert isa(like, IntegerType | IndexType)
    return arith.ConstantOp(IntegerAttr(int(value), like))


def _complex_op(function: str) -> Any:
    from xdsl.dialects.complex import Complex  # Rare, and slow to import.

    return next((op for op in Complex.operations if op.name == f"complex.{function}"), None)


class Payload:
    """The body of a structured op, as it is built."""

    def __init__(self, operands: Sequence[SSAValue]) -> None:
        self.block = Block(arg_types=[get_element_type_or_self(each.type) for each in operands])

    def emit(self, op: Operation) -> SSAValue:
        self.block.add_op(op)
        return op.results[0]

    def constant(self, value: float, like: Attribute) -> SSAValue:
        return self.emit(constant_op(value, like))

    def index(self, loop: int, like: Attribute) -> SSAValue:
        integer = like if isa(like, IntegerType) else IntegerType(32)
        found = self.emit(arith.IndexCastOp(self.emit(ops.IndexOp(loop)), integer))
        return self.cast(found, like)

    def cast(self, value: SSAValue, target: Attribute, is_unsigned: bool = False) -> SSAValue:
        return add_cast(self.block, value, target, is_unsigned)

    def apply(self, function: str, *operands: SSAValue) -> SSAValue:
        """`function` is linalg's name for it, or that of a `math` op."""
        first, like = operands[0], operands[-1].type
        is_float = isinstance(like, AnyFloat)
        match function:
            case "select":
                return self.emit(arith.SelectOp(*operands))
            case "square":
                return self.apply("mul", first, first)
            case "reciprocal":
                return self.apply("div", self.constant(1, like), first)
            case "negf" if is_float:
                return self.emit(arith.NegfOp(first))
            case "negf":
                return self.apply("sub", self.constant(0, like), first)
            case "abs":
                return self.emit((math.AbsFOp if is_float else math.AbsIOp)(first))
            case _ if isinstance(like, ComplexType):
                kind = _complex_op(function)
            case _ if function in _BINARY:
                kind = _BINARY[function][0 if is_float else 2 if like == i1 else 1]
            case _:
                kind = _MATH.get(function) if is_float else None
        if kind is None:
            raise TilewrightError(f"there is no '{function}' of {like}")
        return self.emit(kind(*operands))


def add_cast(block: Block, value: SSAValue, target: Attribute, is_unsigned: bool) -> SSAValue:
    source = value.type
    if source == target:
        return value
    if not (isa(source, AnyFloat | IntegerType) and isa(target, AnyFloat | IntegerType)):
        raise TilewrightError(f"cannot convert {source} to {target}")
    widens = source.bitwidth < target.bitwidth
    op: type[IRDLOperation]
    match isinstance(source, AnyFloat), isinstance(target, AnyFloat):
        case True, True if source.bitwidth == target.bitwidth < f32.bitwidth:
            return add_cast(block, add_cast(block, value, f32, False), target, False)
        case True, True:
            op = arith.ExtFOp if widens else arith.TruncFOp
        case True, False:
            op = arith.FPToUIOp if is_unsigned else arith.FPToSIOp
        case False, True:
            op = arith.UIToFPOp if is_unsigned else arith.SIToFPOp
        case _:
            op = (arith.ExtUIOp if is_unsigned else arith.ExtSIOp) if widens else arith.TruncIOp
    block.add_op(cast := op.create(operands=[value], result_types=[target]))
    return cast.results[0]


class Body(Protocol):
    """Computes an element of the output from one of each operand."""

    def __call__(self, payload: Payload, /, *elements: SSAValue) -> SSAValue: ...


def region_of(operands: Sequence[SSAValue], body: Body) -> Region:
    payload = Payload(operands)
    payload.block.add_op(ops.YieldOp(body(payload, *payload.block.args)))
    return Region(payload.block)


def generic(
    inputs: Sequence[SSAValue],
    out: SSAValue | Sequence[SSAValue],
    maps: Sequence[AffineMap],
    body: Body | Region,
) -> ops.GenericOp:
    """The loops that `out` lacks reduce."""
    outputs = [out] if isinstance(out, SSAValue) else out
    region = body if isinstance(body, Region) else region_of([*inputs, *outputs], body)
    kinds = [
        IteratorTypeAttr.parallel() if is_kept else IteratorTypeAttr.reduction()
        for is_kept in maps[-1].used_dims_bit_vector()
    ]
    results = [each.type for each in outputs if isa(each.type, TensorType)]
    return ops.GenericOp(inputs, outputs, region, [*map(AffineMapAttr, maps)], kinds, results)
