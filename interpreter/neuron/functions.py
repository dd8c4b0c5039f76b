"""The Vector engine's operators and the Scalar engine's functions, on float32 arrays."""

import math
from collections.abc import Callable, Mapping
from functools import cache
from typing import TypeAlias

import numpy as np

from tilewright.hardware.element_types import F32, ElementType
from tilewright.hardware.neuron.operators import BITWISE_OPERATORS
from tilewright.hardware.neuron.tiles import Tile
from tilewright.hardware.numerics import Array

Binary: TypeAlias = Callable[[Array, Array], Array]

_OF_MAGNITUDES = {"abs_max": "maximum", "abs_min": "minimum"}
_SATURATED = np.float32(1e4)
"""Beyond this, every gate is exactly 0 or 1, and every bell 0."""
_GELU_SIGMOID_SLOPE = 1.702
_ERF_STEPS, _ERF_END = 2048, 6
"""The points of erf's table in each unit, and where erf is 1 even in float64."""


def working_type(operator: str | None, dst: Tile) -> ElementType:
    """What an operator computes in."""
    return dst.element_type if operator in BITWISE_OPERATORS else F32


def _logical_right_shift(left: Array, right: Array) -> Array:
    unsigned = f"u{left.itemsize}"
    return np.right_shift(left.view(unsigned), right.view(unsigned))


_UNLIKE_NUMPY: Mapping[str, Binary] = {
    "abs_max": lambda x, y: np.where(np.abs(x) > np.abs(y), x, y),
    "abs_min": lambda x, y: np.where(np.abs(x) < np.abs(y), x, y),
    "right_shift": _logical_right_shift,
}


@cache
def binary_operator(name: str, is_reversed: bool = False) -> Binary:
    """The result has the type of the operands, even for a comparison."""
    function: Binary = _UNLIKE_NUMPY.get(name) or getattr(np, name)

    def apply(left: Array, right: Array) -> Array:
        result = function(right, left) if is_reversed else function(left, right)
        return result.astype(left.dtype, copy=False)

    return apply


def reduce_last_axis(name: str, values: Array) -> Array:
    function: np.ufunc = getattr(np, _OF_MAGNITUDES.get(name, name))
    # The order of NumPy's sum depends on the strides, and every level must get the same bits.
    plain = np.ascontiguousarray(np.abs(values) if name in _OF_MAGNITUDES else values)
    return function.reduce(plain, axis=-1).astype(values.dtype, copy=False)


@cache
def _erf_table() -> tuple[Array, Array]:
    """Its values and its slopes."""
    points = np.arange(_ERF_END * _ERF_STEPS + 1) / _ERF_STEPS
    return np.array([*map(math.erf, points.tolist())]), _erf_dx(points)


def _erf(x: Array) -> Array:
    """In float64, by a Taylor series about the nearest point of a table. NumPy has no erf."""
    size = np.minimum(np.abs(x, dtype=np.float64), _ERF_END)
    nearest = np.rint(np.fmin(size, _ERF_END) * _ERF_STEPS).astype(np.intp)
    values, slopes = (column.take(nearest) for column in _erf_table())
    step = size - (point := nearest / _ERF_STEPS)
    series = step * (1 + step * (step * (2 * point * point - 1) / 3 - point))
    return np.copysign(values + slopes * series, x)


def _erf_dx(x: Array) -> Array:
    return 2 / math.sqrt(math.pi) * np.exp(-x * x)


def _normal_cdf(x: Array) -> Array:
    return (1 + _erf(x.astype(np.float64) / math.sqrt(2))) / 2


def _sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def _gated(x: Array, gate: Array) -> Array:
    """`x * gate`, with the limit 0 at minus infinity."""
    return (x if x.min() > -np.inf else np.maximum(x, -_SATURATED)) * gate


def _bounded(x: Array) -> Array:
    return np.clip(x, -_SATURATED, _SATURATED)


def _silu_dx(x: Array) -> Array:
    return _sigmoid(x) * (1 + _bounded(x) * _sigmoid(-x))


def _gelu_dx(x: Array) -> Array:
    return _normal_cdf(x) + _bounded(x) * np.exp(-x * x / 2) / math.sqrt(2 * math.pi)


def _gelu_by_tanh(x: Array) -> Array:
    return _gated(x, _sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x)))


def _softplus(x: Array) -> Array:
    return np.logaddexp(x, 0)


ACTIVATION_FUNCTIONS: Mapping[str, Callable[[Array], Array]] = {
    "copy": np.asarray,
    **{n: getattr(np, n) for n in ("abs", "sign", "square", "sqrt", "reciprocal", "exp", "log")},
    **{n: getattr(np, n) for n in ("sin", "arctan", "tanh")},
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": _erf,
    "erf_dx": _erf_dx,
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": _sigmoid,
    "softplus": _softplus,
    "mish": lambda x: _gated(x, np.tanh(_softplus(x))),
    "silu": lambda x: _gated(x, _sigmoid(x)),
    "silu_dx": _silu_dx,
    "gelu": lambda x: _gated(x, _normal_cdf(x)),
    "gelu_dx": _gelu_dx,
    "gelu_apprx_tanh": _gelu_by_tanh,
    "gelu_apprx_sigmoid": lambda x: _gated(x, _sigmoid(_GELU_SIGMOID_SLOPE * x)),
    "gelu_apprx_sigmoid_dx": lambda x: _silu_dx(_GELU_SIGMOID_SLOPE * x),
}
