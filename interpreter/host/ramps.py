"""Integers that are linear in the variables of vectorised loops."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilewright.hardware.numerics import Array


@dataclass(slots=True)
class Ramp:
    """Stands for an array without making it, so that a subscript can become a strided view.

    Arithmetic whose result is not linear gives an array.
    """

    first: int
    rank: int
    axes: Mapping[int, tuple[int, int]]
    """The step and the count along each axis on which it varies."""

    __array_ufunc__ = None

    def ends(self) -> tuple[int, int]:
        """The least and the greatest value."""
        low = high = self.first
        for step, count in self.axes.values():
            if step < 0:
                low += step * (count - 1)
            else:
                high += step * (count - 1)
        return low, high

    def dense(self) -> Array:
        values = np.full([1] * self.rank, self.first, np.int64)
        for axis, (step, count) in self.axes.items():
            values = values + step * np.arange(count).reshape(-1, *[1] * (self.rank - axis - 1))
        return values

    def __add__(self, other: Any) -> Any:
        if isinstance(other, int):
            return Ramp(self.first + other, self.rank, self.axes)
        if not isinstance(other, Ramp):
            return self.dense() + other
        axes = dict(self.axes)
        for axis, (step, count) in other.axes.items():
            axes[axis] = (step + axes.get(axis, (0, count))[0], count)
        return Ramp(self.first + other.first, self.rank, axes)

    def __mul__(self, other: Any) -> Any:
        if not isinstance(other, int):
            return self.dense() * dense(other)
        axes = {axis: (step * other, count) for axis, (step, count) in self.axes.items()}
        return Ramp(self.first * other, self.rank, axes)

    __radd__ = __add__
    __rmul__ = __mul__

    def __pos__(self) -> "Ramp":
        return self

    def __neg__(self) -> Any:
        return self * -1

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __floordiv__(self, divisor: int) -> Array:
        return self.dense() // divisor

    def __mod__(self, divisor: int) -> Array:
        return self.dense() % divisor


def dense(value: Any) -> Any:
    """A number or an array."""
    return value.dense() if isinstance(value, Ramp) else value
