"""MLIR's rules for `arith`. xDSL lets a float cast go the wrong way, and skips vectors."""

import operator
from collections.abc import Callable
from typing import Any

from xdsl.dialects import arith
from xdsl.dialects.builtin import (
    AnyFloat,
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    MemRefType,
    VectorType,
)
from xdsl.ir import Operation
from xdsl.utils.hints import isa
from xdsl.utils.type import get_element_type_or_self

from tilewright.dialects.upstream.arith import (
    ROUNDING_MODES,
    IndexCastBase,
    ScalingExtFOp,
    ScalingTruncFOp,
    booleans_like,
    is_number,
)
from tilewright.dialects.upstream.dense import splat_value
from tilewright.dialects.upstream.verifiers import Faults, rule

_FIXED = AnyFloat | IntegerType
_CASTS: dict[
    tuple[type[Operation], ...], tuple[Any, Any, Callable[[int, int], bool] | None, str]
] = {
    (arith.ExtFOp, ScalingExtFOp): (AnyFloat, AnyFloat, operator.lt, "a float to a wider one"),
    (arith.TruncFOp, ScalingTruncFOp): (
        AnyFloat,
        AnyFloat,
        operator.gt,
        "a float to a narrower one",
    ),
    (arith.ExtSIOp, arith.ExtUIOp): (
        IntegerType,
        IntegerType,
        operator.lt,
        "an integer to a wider one",
    ),
    (arith.TruncIOp,): (IntegerType, IntegerType, operator.gt, "an integer to a narrower one"),
    (arith.SIToFPOp, arith.UIToFPOp): (IntegerType, AnyFloat, None, "an integer to a float"),
    (arith.FPToSIOp, arith.FPToUIOp): (AnyFloat, IntegerType, None, "a float to an integer"),
    (arith.BitcastOp,): (_FIXED, _FIXED, operator.eq, "a number to one of its width"),
}
"""The source's elements, the result's, and how their widths compare."""


@rule(*(op_type for op_types in _CASTS for op_type in op_types), arith.IndexCastOp, IndexCastBase)
def _cast(op: Operation) -> Faults:
    types = (op.operands[0].type, op.results[0].type)
    elements: list[Any] = list(map(get_element_type_or_self, types))
    (source, result), start = elements, f"casts {types[0]} to {types[1]}, expected"
    is_index_cast = isinstance(op, arith.IndexCastOp | IndexCastBase)
    arrays = [each.get_shape() for each in types if isinstance(each, MemRefType)]
    if arrays and not (is_index_cast or isinstance(op, arith.BitcastOp)):
        yield f"{start} scalars, vectors or tensors"
    if booleans_like(types[0]) != booleans_like(types[1]) or arrays != arrays[:1] * 2:
        yield f"{start} one shape"
    if not (is_number(source) and is_number(result)):
        yield f"{start} floats or signless integers"
    if is_index_cast and set(map(type, elements)) != {IndexType, IntegerType}:
        yield f"{start} an integer on one side and index on the other"
    for op_types, (source_kind, result_kind, compare, expected) in _CASTS.items():
        if isinstance(op, op_types) and not (
            isa(source, source_kind)
            and isa(result, result_kind)
            and (compare is None or compare(source.bitwidth, result.bitwidth))
        ):
            yield f"{start} {expected}"


@rule(arith.TruncFOp, ScalingTruncFOp)
def _rounding_mode(op: Operation) -> Faults:
    mode = op.properties.get("roundingmode")
    if isa(mode, IntegerAttr) and mode.value.data not in range(len(ROUNDING_MODES)):
        yield f"has the unknown rounding mode {mode}"


@rule(ScalingExtFOp, ScalingTruncFOp)
def _scale(op: ScalingExtFOp | ScalingTruncFOp) -> Faults:
    is_float = isa(get_element_type_or_self(scale := op.scale.type), AnyFloat)
    if not is_float or booleans_like(scale) != booleans_like(op.input.type):
        yield f"has a scale of {scale}, expected floats in the shape of {op.input.type}"


@rule(arith.ConstantOp)
def _constant(op: arith.ConstantOp) -> Faults:
    value, declared = op.value, op.result.type
    is_scalable = isinstance(declared, VectorType) and declared.get_num_scalable_dims()
    if is_scalable and isa(value, DenseIntOrFPElementsAttr) and splat_value(value) is None:
        yield f"has several values for {declared}, expected one for a scalable vector"
