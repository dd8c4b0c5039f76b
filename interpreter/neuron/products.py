"""Computes many matmuls as one product, since BLAS is slow on a single tile.

Consecutive matmuls into one PSUM tile are joined along K. Which ones depends on what is done to
that tile alone, and not on the level, on where the operands lie or on when they are loaded. So
lowering, or moving a DMA, changes no bit.
"""

import numpy as np

from tilewright.hardware.element_types import F32
from tilewright.hardware.numerics import Array
from tilewright.interpreter.memory import Buffer, State, View
from tilewright.interpreter.neuron.actions import Action
from tilewright.interpreter.neuron.factors import Factors

_MOST_JOINED = 8
"""More gain little, and operands that must be copied together would outgrow the cache."""


def defer_product(action: Action, m: int, n: int, adds: bool) -> bool:
    """Writes a matmul's product to its dst, or adds it, once that tile is next used.

    It does nothing, and returns false, unless dst is the whole of a float32 tile.
    """
    dst, stationary, moving, *tags = action.views
    buffer, sizes = dst.buffer, (moving.shape[0], moving.size, m, n, len(tags))
    if dst.element_type is not F32 or buffer.is_raw or not dst.fills_buffer:
        return False
    # While a sum is pending, nothing has read the tile or moved it out.
    if not (adds and isinstance(pending := buffer.pending, _Sum) and pending.takes(sizes)):
        buffer.prepare_write()
        pending = _Sum(buffer.data if adds else None, sizes, Factors(m, n))
        buffer.replace(pending, State.MARKED)
    pending.append(stationary, moving, tags)
    return True


class _Sum:
    def __init__(self, start: Array | None, sizes: tuple[int, ...], factors: Factors) -> None:
        """`sizes` are what the matmuls must agree in."""
        self._start, self._sizes, self._factors = start, sizes, factors

    def takes(self, sizes: tuple[int, ...]) -> bool:
        return sizes == self._sizes and len(self._factors.moving) < _MOST_JOINED

    def append(self, stationary: View, moving: View, tags: list[View]) -> None:
        self._factors.stationary.append(stationary)
        self._factors.moving.append(moving)
        self._factors.tags += tags
        for view in (stationary, moving, *tags):
            view.buffer.late_readers.add(self)

    def read_now(self, buffer: Buffer) -> None:
        for views in (self._factors.stationary, self._factors.moving, self._factors.tags):
            views[:] = [view.snapshot() if view.buffer is buffer else view for view in views]

    # The tile may first be used after the run has ended.
    @np.errstate(all="ignore")
    def __call__(self) -> Array:
        factors = self._factors
        for view in factors.views():
            view.buffer.late_readers.discard(self)
        product = factors.product().reshape(-1)
        return product if self._start is None else np.add(self._start, product, out=product)
