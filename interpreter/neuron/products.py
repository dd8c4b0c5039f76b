"""Computes consecutive matmuls into one PSUM tile as one product, joined along K.

Which matmuls are joined depends on what is done to that tile alone, and not on the level, on where
the operands lie or on when they are loaded. So lowering, or moving a DMA, changes no bit.
"""

from collections.abc import Sequence

import numpy as np

from tilewright.hardware.element_types import BF16, F32
from tilewright.hardware.numerics import Array, decode
from tilewright.interpreter.memory import Buffer, State, View

_MOST_JOINED = 8
"""More gain little, and operands that must be copied together would outgrow the cache."""


def matrix(values: Array, columns: int) -> Array:
    """A matrix that BLAS takes as it is, so that every level gets the same bits."""
    found = values.reshape(-1, columns)
    has_plain_rows = found.strides[1] == found.itemsize <= found.strides[0] // columns
    return found if has_plain_rows and min(found.shape) > 1 else np.array(found, order="C")


def product_of(stationary: Sequence[View], moving: Sequence[View], m: int, n: int) -> Array:
    """The sum of `stationary[i].T @ moving[i]`."""
    weights, inputs = matrix(_joined(stationary), m), matrix(_joined(moving), n)
    # NumPy multiplies a matrix by its own transpose in another way, with other bits.
    return (weights.copy() if stationary[0].buffer is moving[0].buffer else weights).T @ inputs


def defer_product(dst: View, stationary: View, moving: View, m: int, n: int, adds: bool) -> bool:
    """Writes `stationary.T @ moving` to dst, or adds it, once dst's tile is next used.

    It does nothing, and returns false, unless dst is the whole of a float32 tile.
    """
    buffer, sizes = dst.buffer, (moving.shape[0], moving.size, m, n)
    if dst.element_type is not F32 or buffer.is_raw or not dst.fills_buffer:
        return False
    # While a sum is pending, nothing has read the tile or moved it out.
    if not (adds and isinstance(pending := buffer.pending, _Sum) and pending.takes(sizes)):
        buffer.prepare_write()
        pending = _Sum(buffer.data if adds else None, sizes)
        buffer.replace(pending, State.MARKED)
    pending.append(stationary, moving)
    return True


class _Sum:
    def __init__(self, start: Array | None, sizes: tuple[int, int, int, int]) -> None:
        """`sizes` are each matmul's partitions, moving elements, M and N."""
        self._start, self._sizes = start, sizes
        self._stationary: list[View] = []
        self._moving: list[View] = []

    def takes(self, sizes: tuple[int, ...]) -> bool:
        return sizes == self._sizes and len(self._moving) < _MOST_JOINED

    def append(self, stationary: View, moving: View) -> None:
        self._stationary.append(stationary)
        self._moving.append(moving)
        stationary.buffer.late_readers.add(self)
        moving.buffer.late_readers.add(self)

    def read_now(self, buffer: Buffer) -> None:
        for views in (self._stationary, self._moving):
            views[:] = [view.snapshot() if view.buffer is buffer else view for view in views]

    def __call__(self) -> Array:
        _, _, m, n = self._sizes
        for view in self._stationary + self._moving:
            view.buffer.late_readers.discard(self)
        # The tile may first be used after the run has ended.
        with np.errstate(all="ignore"):
            product = product_of(self._stationary, self._moving, m, n).reshape(-1)
            return product if self._start is None else np.add(self._start, product, out=product)


def _joined(views: Sequence[View]) -> Array:
    """With an axis for the views after the partitions. Slices of one tile often need no copy."""
    first, count = views[0], len(views)
    step = views[count > 1].offset - first.offset
    if all(
        (view.buffer, view.element_type, view.offset, view.shape, view.steps)
        == (first.buffer, first.element_type, first.offset + at * step, first.shape, first.steps)
        for at, view in enumerate(views)
    ):
        shape = (first.shape[0], count, *first.shape[1:])
        steps = (first.steps[0], step, *first.steps[1:])
        return View(first.buffer, first.element_type, first.offset, shape, steps).load()
    compact = [found for view in views if (found := view.compact()) is not None]
    parts = compact if len(compact) == count else [view.load() for view in views]
    stacked = np.stack([part.reshape(first.shape[0], -1) for part in parts], axis=1)
    return decode(stacked, BF16) if parts is compact else stacked
