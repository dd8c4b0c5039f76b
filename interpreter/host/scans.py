"""Gives a carried value after each of many iterations, with the bits that a loop would."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tilewright.analysis.scans import ASSOCIATIVE, Scan
from tilewright.hardware.numerics import Array
from tilewright.interpreter.host import floats
from tilewright.interpreter.host.arithmetic import array_function, value_dtype


def scan_function(scan: Scan) -> Callable[[Any, Any, int, Sequence[int]], Array]:
    """It takes the first value, the terms, the loop's axis and the shape of the lanes."""
    combine, dtype = array_function(scan.op), value_dtype(scan.carried.type)
    assert combine is not None
    in_order = None if scan.op.name in ASSOCIATIVE else floats.FUNCTIONS[scan.op.name]

    def compute(first: Any, terms: Any, axis: int, shape: Sequence[int]) -> Array:
        values, outer = np.empty(shape, dtype), (slice(None),) * axis
        values[...] = terms
        values[*outer, :1] = combine(first, values[*outer, :1])
        if isinstance(in_order, np.ufunc):
            return in_order.accumulate(values, axis)
        # Each round doubles the number of terms that an element has taken in.
        for gap in (2**n for n in range((shape[axis] - 1).bit_length())):
            values[*outer, gap:] = combine(values[*outer, :-gap], values[*outer, gap:])
        return values

    return compute
