"""Turns the caller's arrays and numbers into a function's arguments."""

import sys
from collections.abc import Callable, Sequence
from functools import cache, partial
from numbers import Integral, Real

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import IndexType, IntegerType, MemRefType, NoneAttr, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.utils.hints import isa

from tilewright.analysis.scalars import bit_width, wrap
from tilewright.dialects.fixed_arguments import disjoint_arguments, fixed_value
from tilewright.dialects.memrefs import as_memref, element_type_of, memory_of, name_of
from tilewright.dialects.placement import places_of
from tilewright.dialects.sparse_arguments import given_arguments
from tilewright.hardware.element_types import BF16, F64, I1, ElementType
from tilewright.hardware.mx.arrays import as_words, x4_type_of
from tilewright.hardware.numerics import (
    Array,
    cast,
    decode,
    element_type_for,
    encode,
    round_to,
    storage_dtype,
)
from tilewright.interpreter.compiler import Frame
from tilewright.interpreter.memory import View
from tilewright.interpreter.memrefs import lay_out
from tilewright.interpreter.views import has_shape
from tilewright.support.diagnostics import TilewrightError, counted, located
from tilewright.support.locations import location_of

_PIECE_ELEMENTS = 2**16
"""Few enough that the temporaries of their rounding stay in the cache."""


class Deferred:
    """An array that is made only if a run reads it, and then only once: it may be random."""

    def __init__(self, shape: tuple[int, ...], make: Callable[[], Array]) -> None:
        self.shape, self.make = shape, cache(lambda: make())


def describe_argument(function: func.FuncOp, position: int) -> str:
    name = function.args[position].name_hint
    return f"argument {position}{f' (%{name})' if name else ''} of @{function.sym_name.data}"


def check_argument_count(function: func.FuncOp, given: int) -> None:
    if given != (expected := len(given_arguments(function))):
        raise TilewrightError(
            f"@{function.sym_name.data} is given {counted(given, 'argument')}, expected {expected}",
            location_of(function),
        )


def bind_arguments(
    function: func.FuncOp, arguments: Sequence[object], frame: Frame
) -> list[View | int | float]:
    """The parameters' values. One array given for two of one type is one buffer."""
    keys = [(id(given), p.type) for given, p in zip(arguments, function.args, strict=True)]
    bound: dict[tuple[int, Attribute], View | int | float] = {}
    disjoint = disjoint_arguments(function)
    for position, key in enumerate(keys):
        with located(location_of(function), f"{describe_argument(function, position)} "):
            if key not in bound:
                bound[key] = _bind(function.args[position], arguments[position], frame)
            for other in range(position):
                if keys[other] == key and (other, position) in disjoint:
                    raise TilewrightError(
                        f"is the same array as argument {other}, expected separate arrays, "
                        "for which it was compiled"
                    )
    return [bound[key] for key in keys]


def _bind(parameter: SSAValue, given: object, frame: Frame) -> View | int | float:
    if not isa(declared := as_memref(parameter.type), MemRefType):
        value = scalar_argument(given, declared)
        if (fixed := fixed_value(parameter)) not in (None, value):
            raise TilewrightError(f"is {value}, expected {fixed}, for which it was compiled")
        return value
    name, values = name_of(parameter), partial(buffer_contents, given, declared)
    if not isinstance(declared.layout, NoneAttr):
        return lay_out(frame.core, name, declared, array_argument(given, declared))
    element_type = element_type_of(declared.element_type)
    # A buffer is compact only if its contents are there from the start.
    may_wait = isinstance(given, Deferred) and element_type is not BF16
    return frame.core.allocate(
        name,
        memory_of(declared),
        element_type,
        argument_shape(given, declared),
        values if may_wait or not frame.machine.computes_values else values(),
        next(iter(places_of(parameter)), None),
    )


def argument_shape(given: object, declared: MemRefType) -> tuple[int, ...]:
    shape = given.shape if isinstance(given, Deferred) else _as_array(given).shape
    if not has_shape(shape, declared.get_shape()):
        expected = ", ".join(str(size) if size >= 0 else "?" for size in declared.get_shape())
        raise TilewrightError(f"has shape {list(shape)}, expected [{expected}]")
    return shape


def array_argument(given: object, declared: MemRefType) -> Array:
    """The decoded values, with floats rounded to the argument's type."""
    argument_shape(given, declared)
    return convert(_as_array(given), element_type_of(declared.element_type))


def buffer_contents(given: object, declared: MemRefType) -> Array:
    """As `array_argument`, but bf16 stays as it is stored; see `Buffer.compact`."""
    if element_type_of(declared.element_type) is not BF16:
        return array_argument(given, declared)
    flat = np.ascontiguousarray(_as_array(given)).reshape(-1)
    if flat.dtype.name == BF16.storage and flat.dtype.isnative:
        return flat
    if flat.size <= _PIECE_ELEMENTS:
        return convert(flat, BF16)
    stored = np.empty(flat.size, storage_dtype(BF16))
    for first in range(0, flat.size, _PIECE_ELEMENTS):
        piece = slice(first, first + _PIECE_ELEMENTS)
        stored[piece] = encode(convert(flat[piece], BF16), BF16)
    return stored


def convert(array: Array, target: ElementType) -> Array:
    """Rounds host data to a float type, or to an integer type not at all. It must be in range."""
    if (packed := x4_type_of(array.dtype)) and target not in (
        packed,
        element_type_for(storage_dtype(packed)),
    ):
        raise TilewrightError(f"holds {packed}, expected {target}")
    if (array := as_words(array)).dtype == np.bool_:
        array = array.astype(np.uint8)
    if array.dtype.name == "float8_e8m0fnu":
        array = array.astype(np.float32) if target.is_float else array.view(np.uint8)
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder())
    source = element_type_for(array.dtype)
    if source is None or (source.is_float and not target.is_float):
        raise TilewrightError(f"holds {array.dtype}, expected {target}")
    if target.is_float:
        return _rounded(decode(array, source), source, target)
    limits = np.iinfo(storage_dtype(target))
    lowest, highest = (0, 1) if target is I1 else (limits.min, limits.max)
    if target is I1 or not np.can_cast(array.dtype, limits.dtype):
        for extreme in (int(array.min(initial=0)), int(array.max(initial=0))):
            if not lowest <= extreme <= highest:
                raise TilewrightError(
                    f"holds {extreme}, expected {lowest} to {highest} for {target}"
                )
    return array.astype(limits.dtype, copy=False)


def _rounded(values: Array, source: ElementType, target: ElementType) -> Array:
    """Unlike an engine's cast, this neither saturates nor overflows."""
    if source is target or target is F64:
        return cast(values, source, target)
    with np.errstate(all="ignore"):
        rounded = round_to(values.astype(np.float32, copy=False), target)
        if not np.isfinite(rounded).all():
            lost = values[~np.isfinite(rounded) & (rounded != values) & (values == values)]
            if lost.size:
                raise TilewrightError(
                    f"holds {lost[0]!s}, expected a value in the range of {target}"
                )
    return rounded


def scalar_argument(given: object, declared: Attribute) -> int | float:
    if (array := _as_array(given)).shape:
        raise TilewrightError(f"has shape {list(array.shape)}, expected a scalar {declared}")
    given = array.item()
    if isa(declared, IntegerType | IndexType):
        bits = bit_width(declared)
        lowest, stop = (i64 if isinstance(declared, IndexType) else declared).value_range()
        if not isinstance(given, Integral) or not lowest <= int(given) < stop:
            raise TilewrightError(f"is {given!r}, expected an integer that {declared} can hold")
        return wrap(int(given), bits)
    is_huge = isinstance(given, int) and abs(given) > sys.float_info.max
    if is_huge or not isinstance(given, Real):
        raise TilewrightError(f"is {given!r}, expected a number that {declared} can hold")
    return _rounded(np.array([given], np.float64), F64, element_type_of(declared)).item()


def _as_array(given: object) -> Array:
    try:
        return np.asarray(given.make() if isinstance(given, Deferred) else given)
    except (ValueError, TypeError) as error:
        raise TilewrightError(f"is no array: {error}") from None
