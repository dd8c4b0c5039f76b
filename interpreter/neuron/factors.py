"""The operands of several matmuls into one tile, as the two matrices of one product."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from tilewright.hardware.element_types import BF16
from tilewright.hardware.neuron.matmul import PE_ROWS, TAGS_PER_WORD
from tilewright.hardware.neuron.sparsity import are_lanes_fed, expand, picked_product, unpack_tags
from tilewright.hardware.numerics import Array, decode
from tilewright.interpreter.memory import View


@dataclass(slots=True)
class Factors:
    """Stands for the sum of `stationary[i].T @ moving[i]`, each of which is M x N."""

    m: int
    n: int
    stationary: list[View] = field(default_factory=list[View])
    moving: list[View] = field(default_factory=list[View])
    tags: list[View] = field(default_factory=list[View])
    """Empty unless the matmuls are sparse."""

    @property
    def ratio(self) -> int:
        """For sparse matmuls."""
        return self.moving[0].size // (PE_ROWS * self.n)

    def views(self) -> "chain[View]":
        return chain(self.stationary, self.moving, self.tags)

    def key(self, tile: int) -> Hashable:
        """Is equal for equal products. The weights are those so many tiles further along M."""
        return (*self._weights_key(tile), *(_key(view, 0) for view in self.moving))

    def tiles_left(self) -> int:
        """How many tiles of M, from this one on, lie side by side in the weights' buffers."""
        count = min(map(_tiles_left, filter(None, (self.stationary, self.tags))))
        # No matmul has checked the further tags, which may be for another ratio.
        are_fed = (are_lanes_fed(view.load(), self.ratio) for view in _widened(self.tags, count))
        return count if all(are_fed) else 1

    def product(self, tiles: int = 1) -> Array:
        """With that of the next tiles of M below it. A sparse one still needs `mended`."""
        inputs = matrix(_joined(self.moving), self.n)
        if self.tags:
            key = (tiles, self.ratio, *self._weights_key(0))
            return self.stationary[0].buffer.derived(key, lambda: self._expanded(tiles)).T @ inputs
        weights = matrix(_joined(_widened(self.stationary, tiles)), tiles * self.m)
        # NumPy multiplies a matrix by its own transpose in another way, with other bits.
        is_shared = self.stationary[0].buffer is self.moving[0].buffer
        return (weights.copy() if is_shared else weights).T @ inputs

    def mended(self, product: Array) -> Array:
        """A dense product lets 0 * Inf spread from elements that no tag picks."""
        # An operand that is not finite spoils a whole row or column, so one of each tells.
        if not self.tags or (np.isfinite(product[0]).all() and np.isfinite(product[:, 0]).all()):
            return product
        terms = [
            picked_product(
                weights.load().reshape(PE_ROWS, -1),
                unpack_tags(words.load().reshape(PE_ROWS, -1)),
                inputs.load().reshape(PE_ROWS, -1, self.n),
            )
            for weights, inputs, words in zip(self.stationary, self.moving, self.tags, strict=True)
        ]
        return np.sum(terms, axis=0)

    def _weights_key(self, tile: int) -> list[Hashable]:
        keys = [_key(view, tile * self.m) for view in self.stationary]
        return keys + [_key(view, tile * self.m // TAGS_PER_WORD) for view in self.tags]

    def _expanded(self, tiles: int) -> Array:
        shape = (PE_ROWS, len(self.stationary), tiles * self.m)
        words = _joined(_widened(self.tags, tiles)).reshape(-1, self.m // TAGS_PER_WORD)
        weights = _joined(_widened(self.stationary, tiles)).reshape(shape)
        return expand(weights, unpack_tags(words).reshape(shape), self.ratio)


def matrix(values: Array, columns: int) -> Array:
    """A matrix that BLAS takes as it is, so that every level gets the same bits."""
    found = values.reshape(-1, columns)
    has_plain_rows = found.strides[1] == found.itemsize <= found.strides[0] // columns
    return found if has_plain_rows and min(found.shape) > 1 else np.array(found, order="C")


def _key(view: View, shift: int) -> Hashable:
    return view.buffer.version, view.element_type, view.offset + shift, view.shape, view.steps


def _tiles_left(views: Sequence[View]) -> int:
    first, second = views[0], views[len(views) > 1]
    # Where the slices are of one buffer, each has a row of tiles that ends at the next.
    step = abs(second.offset - first.offset) if second.buffer is first.buffer else 0
    counts: list[int] = []
    for view in views:
        buffer = view.buffer
        if view.steps[1:] != (1,) or buffer.is_raw:
            return 1
        column, row = view.offset % view.partition_elements, buffer.shape[-1]
        length = min(step or row, row)
        counts.append(min(length - column % length, row - column % row) // view.shape[1])
    count = max(1, min(counts))
    return count if all(view.unwritten() is None for view in _widened(views, count)) else 1


def _widened(views: Sequence[View], tiles: int) -> Sequence[View]:
    if tiles == 1:
        return views
    return [
        View(v.buffer, v.element_type, v.offset, (v.shape[0], tiles * v.shape[1]), v.steps)
        for v in views
    ]


def _joined(views: Sequence[View]) -> Array:
    """With an axis for the views after the partitions. Slices of one tile often need no copy."""
    first, count = views[0], len(views)
    if count == 1:
        return first.load()
    step = views[1].offset - first.offset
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
