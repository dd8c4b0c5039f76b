"""Rounding and encoding.

Values are held decoded: floats of up to 32 bits as float32, which holds each of them exactly,
and everything else in its own type. `encode` and `decode` go to and from the stored bytes.
"""

from functools import cache
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tilewright.hardware.element_types import (
    BF16,
    ELEMENT_TYPES,
    F8E4M3FN,
    F32,
    F64,
    TF32,
    ElementType,
)

Array: TypeAlias = NDArray[Any]

_F32_EXPONENT = np.uint32(0x7F800000)
_CACHED_ELEMENTS = 2**15
"""Few enough to stay in the cache from one pass over them to the next."""


@cache
def storage_dtype(element_type: ElementType) -> np.dtype[Any]:
    if hasattr(np, element_type.storage):
        return np.dtype(element_type.storage)
    # Most runs store no such type, and some of its versions are slow to import.
    return np.dtype(getattr(import_module("ml_dtypes"), element_type.storage))


@cache
def decoded_dtype(element_type: ElementType) -> np.dtype[Any]:
    return np.dtype(np.float32) if _is_narrow(element_type) else storage_dtype(element_type)


def element_type_for(dtype: np.dtype[Any]) -> ElementType | None:
    """The element type that is stored as `dtype`, if there is one."""
    return next((t for t in ELEMENT_TYPES.values() if t.storage == dtype.name), None)


@cache
def is_exact(source: ElementType, target: ElementType) -> bool:
    """Whether `cast` leaves decoded values as they are."""
    if source.is_float:
        return source is target or (target is F32 and source is not F64)
    return source.storage == target.storage


def cast(values: Array, source: ElementType, target: ElementType) -> Array:
    """Converts decoded values as the hardware does; the result may be `values` itself.

    A change of type goes through float32 and rounds to nearest, ties to even. Integers saturate,
    and NaN becomes the integer 0. A float overflows to infinity; f8E4M3FN has none, and saturates.
    """
    if is_exact(source, target):
        return values
    if target is F64:
        return values.astype(np.float64)
    with np.errstate(all="ignore"):
        singles = values.astype(np.float32, copy=False)
        if not target.is_float:
            return _round_to_integer(singles, storage_dtype(target))
        if target is F8E4M3FN:
            largest = float(import_module("ml_dtypes").finfo(storage_dtype(target)).max)
            singles = np.clip(singles, -largest, largest)
        return round_to(singles, target)


def round_to(values: Array, target: ElementType) -> Array:
    """Rounds floats as IEEE 754 does: once, to nearest even, and with no saturation."""
    if target in (F32, F64):
        return values.astype(target.storage, copy=False)
    singles = values.astype(np.float32, copy=False)
    if values.dtype != np.float32:
        with np.errstate(invalid="ignore"):  # An infinity less itself.
            singles = round_to_odd(singles, values - singles)
    if target is TF32:
        return _round_mantissa(singles, target.mantissa_bits)
    with np.errstate(invalid="ignore"):  # A signalling NaN.
        return singles.astype(storage_dtype(target)).astype(np.float32)


def round_to_odd(nearest: Array, error: Array) -> Array:
    """The neighbour of `nearest + error` whose last bit is set, unless `error` is 0.

    Rounding that to a narrower type gives what rounding the exact value would.
    """
    is_even = np.asarray(nearest).view(f"u{nearest.itemsize}") & 1 == 0
    other = np.nextafter(nearest, np.copysign(np.inf, error).astype(nearest.dtype))
    return np.where(is_even & (np.abs(error) > 0), other, nearest)


def decode(stored: Array, element_type: ElementType) -> Array:
    """Widens stored elements exactly. A NaN keeps its payload, so that `encode` undoes this."""
    if not _is_narrow(element_type):
        return stored
    if element_type is BF16:
        return stored.view(storage_dtype(BF16)).astype(np.float32)
    with np.errstate(invalid="ignore"):
        values = stored.astype(np.float32)
    if (nans := np.isnan(values)).any():
        bits = stored.view(f"u{element_type.size}")[nans].astype(np.uint32)
        sign = bits >> (8 * element_type.size - 1) << 31
        payload = bits & (2**element_type.mantissa_bits - 1)
        shift = F32.mantissa_bits - element_type.mantissa_bits
        values.view(np.uint32)[nans] = sign | _F32_EXPONENT | payload << shift
    return values


def encode(values: Array, element_type: ElementType) -> Array:
    """The stored form of decoded values, which `element_type` must already hold exactly."""
    if not _is_narrow(element_type):
        return values
    if element_type is BF16 and values.dtype == np.float32:
        return np.asarray(values.view(np.uint32) >> 16, np.uint16).view(storage_dtype(BF16))
    with np.errstate(invalid="ignore"):
        stored = values.astype(storage_dtype(element_type))
    if (nans := np.isnan(values)).any():
        kept, bits = element_type.mantissa_bits, stored.view(f"u{element_type.size}")
        payload = values.view(np.uint32)[nans] >> F32.mantissa_bits - kept & 2**kept - 1
        marked = (bits[nans] >> kept << kept | payload).astype(bits.dtype)
        # Not every payload makes a NaN: f8E4M3FN has only one.
        with np.errstate(invalid="ignore"):
            bits[nans] = np.where(np.isnan(marked.view(stored.dtype)), marked, bits[nans])
    return stored


def _is_narrow(element_type: ElementType) -> bool:
    return element_type.is_float and element_type.size < F32.size


def _round_mantissa(values: Array, kept_bits: int) -> Array:
    dropped, result = F32.mantissa_bits - kept_bits, np.empty_like(values)
    with np.nditer(
        [values, result],
        ["external_loop", "buffered", "zerosize_ok"],
        [["readonly"], ["writeonly"]],
        buffersize=_CACHED_ELEMENTS,
    ) as pieces:
        for given, found in pieces:
            bits, rounded = given.view(np.uint32), found.view(np.uint32)
            np.right_shift(bits, dropped, out=rounded)
            rounded &= 1
            rounded += 2 ** (dropped - 1) - 1
            rounded += bits
            rounded &= 2**32 - 2**dropped
            # The carry can turn a NaN into an infinity or a zero.
            if np.isnan(given.max()):
                found[np.isnan(given)] = np.nan
    return result


def _round_to_integer(values: Array, dtype: np.dtype[Any]) -> Array:
    limits = np.iinfo(dtype)
    whole = np.rint(np.nan_to_num(values.astype(np.float64)))
    # The largest 64-bit integers are no float64, so clipping alone would overflow.
    too_large = whole >= float(limits.max)
    clipped = np.where(too_large, 0, np.maximum(whole, limits.min)).astype(dtype)
    clipped[too_large] = limits.max
    return clipped
