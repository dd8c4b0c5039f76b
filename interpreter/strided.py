"""NumPy views of a flat array."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from tilewright.hardware.numerics import Array

_DType: TypeAlias = np.dtype[Any] | type[np.generic]


def strided(
    flat: Array, dtype: _DType, offset: int, shape: tuple[int, ...], steps: tuple[int, ...]
) -> Array:
    unit, strides = _layout(dtype, shape, steps)
    return np.ndarray(shape, dtype, flat, offset * unit, strides)


def offsets(shape: Sequence[int], steps: Sequence[int], dtype: _DType = np.int64) -> Array:
    """Where each element of a pattern lies, relative to the first."""
    axes = (np.arange(length) * step for length, step in zip(shape, steps, strict=True))
    return np.asarray(sum(axis.astype(dtype) for axis in np.ix_(*axes)), dtype)


@lru_cache(maxsize=1024)
def _layout(
    dtype: _DType, shape: tuple[int, ...], steps: tuple[int, ...]
) -> tuple[int, tuple[int, ...]]:
    """In bytes, what the offset counts, and the steps."""
    size = np.dtype(dtype).itemsize
    strides = (step * size if length > 1 else 0 for step, length in zip(steps, shape, strict=True))
    return size if all(shape) else 0, tuple(strides)
