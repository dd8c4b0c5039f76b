"""NumPy views of a flat array."""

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


@lru_cache(maxsize=1024)
def _layout(
    dtype: _DType, shape: tuple[int, ...], steps: tuple[int, ...]
) -> tuple[int, tuple[int, ...]]:
    """In bytes, what the offset counts, and the steps."""
    size = np.dtype(dtype).itemsize
    strides = (step * size if length > 1 else 0 for step, length in zip(steps, shape, strict=True))
    return size if all(shape) else 0, tuple(strides)
