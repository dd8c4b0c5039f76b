"""Compares arrays, and describes the element that is furthest out."""

from dataclasses import dataclass

import numpy as np

from tilewright.hardware.element_types import ElementType
from tilewright.hardware.numerics import Array
from tilewright.support.diagnostics import TilewrightError

_DEFAULT_RTOL = 1e-4
_DEFAULT_ATOL_SHARE = 1e-5


@dataclass(frozen=True)
class Tolerance:
    """Elements agree if `abs(actual - expected) <= atol + rtol * abs(expected)`."""

    rtol: float = 0.0
    atol: float = 0.0

    @staticmethod
    def default(element_type: ElementType | None, expected: Array) -> "Tolerance":
        """Room for float32 sums in another order, and for rounding to the result's own type."""
        if element_type is None or not element_type.is_float:
            return Tolerance()
        rtol = max(_DEFAULT_RTOL, 2.0**-element_type.mantissa_bits)
        return Tolerance(rtol, _DEFAULT_ATOL_SHARE * _largest(expected))

    @staticmethod
    def for_rounding(operands: ElementType, expected: Array) -> "Tolerance":
        """Roughly what rounding a product's operands to this type costs."""
        return Tolerance(0, 2.0**-operands.mantissa_bits * _largest(expected))

    def overridden(self, rtol: float | None, atol: float | None) -> "Tolerance":
        return Tolerance(self.rtol if rtol is None else rtol, self.atol if atol is None else atol)

    def __str__(self) -> str:
        return f"rtol {self.rtol:.3g}, atol {self.atol:.3g}"


def _largest(values: Array) -> float:
    magnitudes = np.abs(values.astype(np.float64))
    return float(magnitudes.max(initial=0, where=np.isfinite(magnitudes)))


@dataclass(frozen=True)
class Comparison:
    wrong: int
    """How many elements are outside the tolerance."""
    worst: str | None
    """None if every element is equal."""


def compare(
    actual: Array, expected: Array, tolerance: Tolerance, is_strict: bool = False
) -> Comparison:
    """NaN agrees with NaN, and an infinity only with itself. `is_strict` tells -0 from 0."""
    if actual.shape != expected.shape:
        raise TilewrightError(f"has shape {list(actual.shape)}, expected {list(expected.shape)}")
    shape, actual, expected = actual.shape, actual.reshape(-1), expected.reshape(-1)
    differs = actual != expected
    if is_strict:
        differs |= np.signbit(actual) != np.signbit(expected)
    differing = np.flatnonzero(differs & ((actual == actual) | (expected == expected)))
    if not differing.size:
        return Comparison(0, None)
    found, wanted = (array[differing].astype(np.float64) for array in (actual, expected))
    with np.errstate(all="ignore"):
        error = np.abs(found - wanted)
        allowed = tolerance.atol + tolerance.rtol * np.abs(wanted)
        excess = np.where(np.isfinite(error) & (allowed > 0), error / allowed, np.inf)
    furthest = np.flatnonzero(excess == excess.max())
    worst = furthest[np.argmax(error[furthest])]
    position = differing[worst]
    index = [int(i) for i in np.unravel_index(position, shape)]
    return Comparison(
        int(np.count_nonzero(excess > 1)),
        f"the worst, at {index}, is {actual[position]!s}, expected {expected[position]!s} "
        f"(off by {error[worst]:.3g})",
    )
