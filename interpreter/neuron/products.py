"""Computes many matmuls as one product, since BLAS is slow on a single tile.

Consecutive matmuls into one PSUM tile are joined along K. Which ones depends on what is done to
that tile alone, and not on the level, on where the operands lie or on when they are loaded. So
lowering, or moving a DMA, changes no bit.

A long run also joins along M, by computing the next tiles of the weights before they are asked for.
That depends on where they lie, and BLAS rounds an element by its place in the product.
"""

from collections.abc import Hashable

import numpy as np

from tilewright.hardware.element_types import F32
from tilewright.hardware.numerics import Array
from tilewright.interpreter.memory import Buffer, State, View
from tilewright.interpreter.neuron.actions import Action
from tilewright.interpreter.neuron.factors import Factors

_MOST_JOINED = 8
"""More gain little, and operands that must be copied together would outgrow the cache."""
_WIDEST, _MOST_KEPT = 16, 128
"""How many tiles of M one product has, and how many wait to be asked for."""
_WARM_UP = 2**31
"""The multiply-adds before a run first computes ahead. BLAS takes about 50 ms for them."""
_SMALLEST = 2**22
"""Those of a product that is worth looking up."""
_WASTE = 1 / 8
"""At most this share of a run's multiply-adds is spent on tiles that nothing has asked for."""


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
        ahead = None if action.core.is_bit_exact else action.core.state(_Lookahead)
        pending = _Sum(buffer.data if adds else None, sizes, Factors(m, n), ahead)
        buffer.replace(pending, State.MARKED)
    pending.append(stationary, moving, tags)
    return True


class _Lookahead:
    """The products that a core has computed before they were asked for."""

    def __init__(self) -> None:
        self._ready: dict[Hashable, Array] = {}
        self._credit = -_WARM_UP * _WASTE

    def product(self, factors: Factors) -> Array:
        m = factors.m
        if (cost := m * factors.moving[0].size * len(factors.moving)) < _SMALLEST:
            return factors.product()
        self._credit += cost * _WASTE
        if self._ready and (found := self._ready.pop(factors.key(0), None)) is not None:
            self._credit += cost
            return found
        tiles = min(1 + max(0, int(self._credit // cost)), _WIDEST)
        if tiles > 1:
            tiles = min(tiles, factors.tiles_left())
        self._credit -= (tiles - 1) * cost
        product = factors.product(tiles)
        for tile in range(1, tiles):
            self._ready[factors.key(tile)] = product[tile * m : (tile + 1) * m]
        while len(self._ready) > _MOST_KEPT:
            del self._ready[next(iter(self._ready))]
        return product[:m]


class _Sum:
    def __init__(
        self,
        start: Array | None,
        sizes: tuple[int, ...],
        factors: Factors,
        ahead: _Lookahead | None,
    ) -> None:
        """`sizes` are what the matmuls must agree in."""
        self._start, self._sizes, self._factors, self._ahead = start, sizes, factors, ahead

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
        product = self._ahead.product(factors) if self._ahead else factors.product()
        product = factors.mended(product).reshape(-1)
        return product if self._start is None else np.add(self._start, product, out=product)
