"""Whether two points of a nest reach the same element of a matrix."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

from xdsl.ir import Operation

from tilewright.analysis.gemm.findings import Dimension
from tilewright.analysis.gemm.reasons import Caveat, Reason, Rejection
from tilewright.analysis.polynomials import ONE, ZERO, Polynomial, is_nonnegative
from tilewright.analysis.symbolic import Element

_LIKELY_ROW = 16
"""A constant stride below this, beside a dynamic extent, is more likely a window than a row."""


def check_overlap(
    element: Element,
    sizes: Sequence[Polynomial],
    dimensions: Sequence[Dimension],
    shown: str,
    op: Operation,
) -> list[Caveat]:
    """Rejects an access whose rows overlap. Symbolic strides are trusted."""
    strides = {d: _magnitude(element.address.coefficient(d.axis)) for d in dimensions}
    moving = [dimension for dimension in dimensions if dimension.size not in (0, 1)]
    for first in moving:
        for second in moving:
            if first is second:
                continue
            narrow, wide = strides[first], strides[second]
            if narrow == wide:
                detail = f"in {shown}, {first.axis} and {second.axis} have the same stride"
                raise Rejection(Reason.OVERLAPPING_OPERAND, detail, op)
            if narrow == ONE and not wide.constant and is_nonnegative(first.extent - 1 - wide):
                raise _too_close(shown, second, wide, first, op)
    # Strides that are multiples of one product of symbols can be put in order.
    families = defaultdict[object, list[Dimension]](list)
    for dimension in moving:
        families[frozenset(strides[dimension].terms)].append(dimension)
    caveats: list[Caveat] = []
    for family in families.values():
        family.sort(key=lambda dimension: max(map(abs, strides[dimension].terms.values())))
        unit, reach, bounded_reach = strides[family[0]], ZERO, ZERO
        for inner, outer in itertools.pairwise(family):
            scale = max(map(abs, unit.terms.values()))
            step, stride = (max(map(abs, strides[d].terms.values())) for d in (inner, outer))
            reach += (inner.extent - 1) * step
            bounded_reach += (_bounded(inner, element, sizes) - 1) * step
            if is_nonnegative(-bounded_reach + stride - 1):
                continue
            if not all(s.is_linear_in([inner.axis]) for s in element.subscripts or ()):
                # The inner axis has joined two dimensions, and the outer moves along one of them.
                detail = f"{shown} is a sliding window along {outer.axis}, as in a convolution"
                raise Rejection(Reason.OVERLAPPING_OPERAND, detail, op)
            if is_nonnegative(reach - stride) or stride < _LIKELY_ROW * scale:
                raise _too_close(shown, outer, strides[outer], inner, op)
            detail = (
                f"{element.array} has the constant leading dimension {strides[outer]}, "
                f"which is trusted to cover {inner.extent} elements"
            )
            caveats.append(Caveat(Reason.CONSTANT_LEADING_DIMENSION, detail, element.array))
    return caveats


def _magnitude(stride: Polynomial) -> Polynomial:
    return -stride if is_nonnegative(-stride, of_sizes=True) else stride


def _bounded(dimension: Dimension, element: Element, sizes: Sequence[Polynomial]) -> Polynomial:
    """A dynamic extent is at most what keeps its subscript within the array."""
    if dimension.size is None:
        for subscript, size in zip(element.subscripts or (), sizes, strict=False):
            step = subscript.coefficient(dimension.axis).constant
            if step and size.constant is not None and len(sizes) > 1:
                return size.ceildiv(Polynomial.of(abs(step)))
    return dimension.extent


def _too_close(
    shown: str, outer: Dimension, stride: Polynomial, inner: Dimension, op: Operation
) -> Rejection:
    detail = (
        f"in {shown}, {outer.axis} has the stride {stride}, "
        f"which the {inner.extent} steps of {inner.axis} overrun"
    )
    return Rejection(Reason.CONSTANT_LEADING_DIMENSION, detail, op)
