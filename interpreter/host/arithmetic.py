"""What the `arith`, `index` and `math` ops compute, on numbers and on arrays alike.

Every float op rounds its result to its type. Integers wrap around, and are signed whatever their
type, so that an `i1` that is true is -1. An array holds decoded floats, or integers of the
narrowest NumPy type that has room.
"""

import math
import operator
from collections.abc import Callable, Sequence
from ctypes import c_float
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import (
    AnyFloat,
    DenseIntOrFPElementsAttr,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    VectorType,
    f32,
    f64,
)
from xdsl.ir import Attribute, Block, Operation
from xdsl.utils.hints import isa
from xdsl.utils.type import get_element_type_or_self

from tilewright.analysis.host_nests import ARITHMETIC_DIALECTS
from tilewright.analysis.scalars import (
    WIDEST_LANE_BITS,
    bit_width,
    compile_integer_op,
    integer_function,
    integer_predicate,
    op_class,
    wrap,
)
from tilewright.dialects.memrefs import element_type_of
from tilewright.dialects.upstream.arith import IndexCastUIOp
from tilewright.hardware.element_types import F32, ElementType
from tilewright.hardware.numerics import (
    Array,
    decode,
    decoded_dtype,
    encode,
    round_to,
    storage_dtype,
)
from tilewright.interpreter.host import floats
from tilewright.support.diagnostics import TilewrightError

ArrayFunction: TypeAlias = Callable[..., Array]

_ON_PYTHON_FLOATS: dict[type[Operation], Callable[[float, float], float]] = {
    arith.AddfOp: operator.add,
    arith.SubfOp: operator.sub,
    arith.MulfOp: operator.mul,
}
_INTEGER_UFUNCS: dict[type[Operation], ArrayFunction] = {
    arith.AddiOp: np.add,
    arith.SubiOp: np.subtract,
    arith.MuliOp: np.multiply,
    arith.AndIOp: np.bitwise_and,
    arith.OrIOp: np.bitwise_or,
    arith.XOrIOp: np.bitwise_xor,
    arith.MinSIOp: np.minimum,
    arith.MaxSIOp: np.maximum,
    **dict.fromkeys((arith.IndexCastOp, arith.ExtSIOp, arith.TruncIOp), np.asarray),
}
"""The common ops. The others apply their function of Python integers to each element."""
_OPS = {op.name: op for op in arith.Arith.operations}
_IDENTITIES = {
    **{"addf": 0.0, "mulf": 1.0, "maximumf": -math.inf, "minimumf": math.inf},
    **{"maxnumf": math.nan, "minnumf": math.nan, "muli": 1, "andi": -1, "minu": -1},
}


def arithmetic_step(
    op: Operation, slots: Sequence[int], results: Sequence[int]
) -> Callable[[list[Any]], None] | None:
    """As `compile_arithmetic`, but the function stores the result in the frame."""
    if (compute := compile_arithmetic(op, slots)) is None:
        return None
    (result,), bits = results, bit_width(op.results[0].type)

    def step(frame: list[Any]) -> None:
        frame[result] = compute(frame)

    is_binary = len(slots) == 2 and isa(op.operands[0].type, IntegerType | IndexType)
    if not (is_binary and (function := integer_function(op))):
        return step
    # Most of what a kernel's scalar code does, so it is worth a call and a `wrap` less.
    (a, b), low, high = slots, -(1 << (bits - 1)), 1 << (bits - 1)

    def exact(frame: list[Any]) -> None:
        value = function(frame[a], frame[b])
        frame[result] = value if low <= value < high else wrap(value, bits)

    def compare(frame: list[Any]) -> None:
        frame[result] = -1 if function(frame[a], frame[b]) else 0

    return compare if op_class(op) is arith.CmpiOp else exact


def compile_arithmetic(op: Operation, slots: Sequence[int]) -> Callable[[Any], Any] | None:
    """Compiles `op` if it is arithmetic, to a function of a frame that has its operands."""
    if isinstance(op, arith.SelectOp) and not isa(op.cond.type, VectorType):
        condition, chosen, other = slots
        return lambda frame: frame[chosen] if frame[condition] else frame[other]
    if on_integers := compile_integer_op(op, slots):
        return on_integers
    if (function := array_function(op)) is None:
        return None
    result_type = op.results[0].type
    convert: Callable[[Array], Any] = np.asarray if isa(result_type, VectorType) else _item
    if not slots:
        constant = convert(function())
        return lambda _: constant
    if (combine := _ON_PYTHON_FLOATS.get(op_class(op))) and result_type in (f32, f64):
        a, b = slots
        if result_type == f64:
            return lambda frame: combine(frame[a], frame[b])
        return lambda frame: c_float(combine(frame[a], frame[b])).value
    return lambda frame: convert(function(*[frame[slot] for slot in slots]))


def array_function(op: Operation) -> ArrayFunction | None:
    """What `op` computes of each element, if it is arithmetic. The operands broadcast."""
    types = (*op.operand_types, *op.result_types)
    if (
        op.dialect_name() not in ARITHMETIC_DIALECTS
        or len(op.results) != 1
        or not all(map(_is_held, types))
    ):
        return None
    if (function := _unrounded(op)) is None:
        return None
    dtypes, finish = list(map(value_dtype, op.operand_types)), narrowing(op.results[0].type)
    if isinstance(op, arith.SelectOp):
        finish = np.asarray  # What it chooses from is rounded already.
    return lambda *operands: finish(np.asarray(function(*map(np.asarray, operands, dtypes))))


def value_dtype(value_type: Attribute) -> np.dtype[Any]:
    """What an array of this type's values, or of a vector's elements, is held as."""
    if float_type := _float_type(value_type):
        return decoded_dtype(float_type)
    return np.min_scalar_type(-(2 ** (bit_width(value_type) - 1)))


def narrowing(value_type: Attribute) -> Callable[[Array], Array]:
    """Rounds floats to this type, or wraps integers around."""
    if float_type := _float_type(value_type):
        return lambda values: round_to(values, float_type)
    dtype = value_dtype(value_type)
    if spare := 8 * dtype.itemsize - bit_width(value_type):
        return lambda values: values.astype(dtype) << spare >> spare
    return lambda values: values.astype(dtype, copy=False)


def dense_values(constant: DenseIntOrFPElementsAttr) -> Array:
    element = constant.get_element_type()
    values = np.array(constant.get_values(), np.float64 if _float_type(element) else None)
    return narrowing(element)(values).reshape(constant.get_shape())


def _item(values: Array) -> Any:
    return values.item()


def _is_held(value_type: Attribute) -> bool:
    element = value_type.element_type if isa(value_type, VectorType) else value_type
    is_integer = isa(element, IntegerType | IndexType)
    return bit_width(element) <= WIDEST_LANE_BITS if is_integer else isa(element, AnyFloat)


def _float_type(value_type: Attribute) -> ElementType | None:
    element = get_element_type_or_self(value_type)
    return element_type_of(element) if isa(element, AnyFloat) else None


def _unrounded(op: Operation) -> ArrayFunction | None:
    kind = op_class(op)
    if kind is arith.ConstantOp:
        return _constant(op.properties["value"])
    if kind is arith.SelectOp:
        return np.where
    source, target = op.operands[0].type, op.results[0].type
    if kind is arith.BitcastOp:
        return partial(_bitcast, source, target)
    if isinstance(op, arith.CmpfOp):
        return floats.comparison(arith.CMPF_COMPARISON_OPERATIONS[op.predicate.value.data])
    if kind is arith.CmpiOp:
        predicate = integer_predicate(op)
        compare = getattr(operator, predicate[-2:])
        return _on_unsigned(compare, source) if predicate.startswith("u") else compare
    if kind in (arith.ExtUIOp, IndexCastUIOp):
        return _on_unsigned(np.asarray, source)
    if kind in (arith.SIToFPOp, arith.UIToFPOp):
        # Through float64, a 64-bit integer would be rounded twice on its way to f32.
        convert = partial(
            np.asarray, dtype=np.float32 if _float_type(target) is F32 else np.float64
        )
        return convert if kind is arith.SIToFPOp else _on_unsigned(convert, source)
    if _float_type(source):
        _check_rounding_mode(op)
        return floats.function_of(op)
    if kind in (arith.DivSIOp, arith.RemSIOp):
        return partial(_divide, kind is arith.RemSIOp)
    return _INTEGER_UFUNCS.get(kind) or _on_each_integer(op)


def _divide(gives_remainder: bool, a: Array, b: Array) -> Array:
    """Towards zero, where NumPy's `//` rounds down."""
    if not np.all(b) and np.broadcast(a, b).size:
        raise ZeroDivisionError
    with np.errstate(over="ignore"):
        remainder = np.fmod(a, b)
        return remainder if gives_remainder else (a - remainder) // b


def _constant(value: Attribute) -> ArrayFunction | None:
    if isa(value, DenseIntOrFPElementsAttr):
        return lambda: dense_values(value)
    return (lambda: np.array(value.value.data)) if isa(value, FloatAttr | IntegerAttr) else None


def _check_rounding_mode(op: Operation) -> None:
    if isa(mode := op.properties.get("roundingmode"), IntegerAttr) and mode.value.data:
        raise TilewrightError(
            "has a rounding mode that the interpreter lacks, expected nearest even"
        )


def _on_each_integer(op: Operation) -> ArrayFunction | None:
    if (function := integer_function(op)) is None:
        return None

    def low_bits(*operands: int) -> int:
        return function(*operands) % 2**WIDEST_LANE_BITS

    on_objects = np.frompyfunc(low_bits, len(op.operands), 1)
    return lambda *operands: np.asarray(on_objects(*operands), np.uint64)


def _on_unsigned(function: ArrayFunction, value_type: Attribute) -> ArrayFunction:
    mask = np.uint64(2 ** bit_width(value_type) - 1)

    def apply(*operands: Array) -> Array:
        return function(*(values.astype(np.uint64) & mask for values in operands))

    return apply


def _bitcast(source: Attribute, target: Attribute, values: Array) -> Array:
    bits = np.atleast_1d(values)
    if found := _float_type(source):
        bits = encode(bits, found).view(f"i{found.size}")
    if found := _float_type(target):
        bits = decode(bits.view(storage_dtype(found)), found)
    return bits.reshape(values.shape)


def reduction_function(kind: str, value_type: Attribute) -> Callable[[Any, Any], Any]:
    """Combines the value so far with a new one, for `memref.atomic_rmw` or a reduction."""
    if kind == "assign":
        return lambda _, new: new
    twin = _OPS.get(f"arith.{kind}") or _OPS[f"arith.{kind}i"]
    op = twin.create(operands=Block(arg_types=[value_type] * 2).args, result_types=[value_type])
    compute = compile_arithmetic(op, (0, 1))
    assert compute is not None
    return lambda old, new: compute((old, new))


def reduction_identity(kind: str, value_type: Attribute) -> int | float:
    half = 1 << (bit_width(value_type) - 1)
    return {"maxs": -half, "mins": half - 1, **_IDENTITIES}.get(kind, 0)
