"""The operands of several matmuls into one tile, as the two matrices of one product."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from tilewright.hardware.element_types import BF16
from tilewright.hardware.neuron.matmul import PE_ROWS
from tilewright.hardware.neuron.sparsity import expand, picked_product, unpack_tags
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
        return fed_lanes(self.moving[0], self.n)

    def views(self) -> "chain[View]":
        return chain(self.stationary, self.moving, self.tags)

    def product(self) -> Array:
        inputs = matrix(_joined(self.moving), self.n)
        if self.tags:
            key = (self.ratio, *map(_key, (*self.stationary, *self.tags)))
            product = self.stationary[0].buffer.derived(key, self._expanded).T @ inputs
            return product if is_finite_product(product) else self._picked_product()
        weights = matrix(_joined(self.stationary), self.m)
        # NumPy multiplies a matrix by its own transpose in another way, with other bits.
        is_shared = self.stationary[0].buffer is self.moving[0].buffer
        return (weights.copy() if is_shared else weights).T @ inputs

    def _expanded(self) -> Array:
        shape = (PE_ROWS, len(self.stationary), 1, -1)
        weights, words = (_joined(views).reshape(shape) for views in (self.stationary, self.tags))
        return expanded(weights, words, self.ratio)

    def _picked_product(self) -> Array:
        """A dense product lets 0 * Inf spread from elements that no tag picks."""
        terms = [
            picked_product(
                weights.load().reshape(PE_ROWS, -1),
                unpack_tags(words.load().reshape(PE_ROWS, -1)),
                inputs.load().reshape(PE_ROWS, -1, self.n),
            )
            for weights, inputs, words in zip(self.stationary, self.moving, self.tags, strict=True)
        ]
        return np.sum(terms, axis=0)


def fed_lanes(moving: View, n: int) -> int:
    """A sparse matmul's compression ratio, which BIR may choose anew for each execution."""
    return moving.size // (PE_ROWS * n)


def expanded(weights: Array, words: Array, ratio: int) -> Array:
    """Dense weights, from sparse ones and their tags as `[128, tiles of K, tiles of M, free]`."""
    shape = (*weights.shape[:2], -1)
    tags = unpack_tags(words.reshape(-1, words.shape[-1]))
    return expand(weights.reshape(shape), tags.reshape(shape), ratio)


def is_finite_product(product: Array) -> bool:
    """An operand that is not finite spoils a whole row or column, so one of each tells."""
    return bool(np.isfinite(product[0]).all() and np.isfinite(product[:, 0]).all())


def matrix(values: Array, columns: int) -> Array:
    """A matrix that BLAS takes as it is, so that every level gets the same bits."""
    found = values.reshape(-1, columns)
    has_plain_rows = found.strides[1] == found.itemsize <= found.strides[0] // columns
    return found if has_plain_rows and min(found.shape) > 1 else np.array(found, order="C")


def _key(view: View) -> Hashable:
    return view.buffer.version, view.element_type, view.offset, view.shape, view.steps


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
