"""Turns a subscript, of slices or of index tensors, into an affine map from the result's axes."""

from collections.abc import Sequence
from functools import lru_cache
from operator import index as as_integer
from typing import Any, NamedTuple, TypeAlias

from tilewright.frontend.neuronxcc.indices import (
    Axis,
    IndexTensor,
    MeshGrid,
    common_length,
    extremes,
)
from tilewright.frontend.tracing.views import completed, describe
from tilewright.support.diagnostics import TilewrightError

WHOLE = slice(None)


class AffineMap(NamedTuple):
    """The linear part of a subscript. It is the same in every iteration, so it keys the caches."""

    shape: tuple[int, ...]
    terms: tuple[tuple[int, int, int], ...]
    """A dimension of the source, an axis of the result, and the step of one along the other."""

    def composed(self, steps: Sequence[int]) -> list[int]:
        """Steps along the source's dimensions, as steps along the result's axes."""
        found = [0] * len(self.shape)
        for dim, axis, factor in self.terms:
            found[axis] += steps[dim] * factor
        return found


Subscript: TypeAlias = tuple[AffineMap, Sequence[int]]
"""With the index at which it starts in each dimension of the source."""


def keys_of(key: Any) -> tuple[Any, ...]:
    return tuple(key) if type(key) in (tuple, MeshGrid) else (key,)


def all_keys(keys: tuple[Any, ...], shape: Sequence[int], name: str) -> tuple[Any, ...]:
    return completed(keys, shape, name, new_axes=sum(key is None for key in keys))


def integer(value: Any, name: str) -> int:
    try:
        return as_integer(value)
    except TypeError:
        raise TilewrightError(
            f"{name} is indexed with {describe(value)}, expected integers, slices or aranges"
        ) from None


def basic_map(keys: Sequence[Any], shape: Sequence[int], is_on_chip: bool, name: str) -> Subscript:
    """An integer drops its axis, unless that is the partition axis. Nothing is clipped."""
    sizes: list[int] = []
    starts: list[int] = []
    terms: list[tuple[int, int, int]] = []
    for key in keys:
        if key is None:
            sizes.append(1)
            continue
        extent = shape[dim := len(starts)]
        if type(key) is slice:
            values = _range(key, extent, name)
            starts.append(values.start)
            terms.append((dim, len(sizes), values.step))
            sizes.append(len(values))
            continue
        position = integer(key, name)
        starts.append(position + extent if -extent <= position < 0 else position)
        if is_on_chip and not dim:
            sizes.append(1)
    return _checked(AffineMap(tuple(sizes), tuple(terms)), is_on_chip, name), starts


def _range(key: slice, extent: int, name: str) -> range:
    if key == WHOLE:
        return range(extent)
    start, stop, step = (
        v if v is None else integer(v, name) for v in (key.start, key.stop, key.step)
    )
    if step == 0:
        raise TilewrightError(f"a slice of {name} has step 0, expected a step other than 0")
    if (step or 1) < 0:
        values = range(extent)[start:stop:step]
    else:
        # A slice from below 0 to above it hangs over the start, for a mask to cut.
        wraps = stop is None or stop < 0
        first = (start or 0) + extent * (wraps and (start or 0) < 0)
        values = range(first, extent if stop is None else stop + extent * wraps, step or 1)
    if not values:
        raise TilewrightError(
            f"the slice {values.start}:{values.stop} of {name} is empty, expected an element"
        )
    return values


def advanced_map(keys: Sequence[Any], is_on_chip: bool, name: str) -> Subscript:
    """The result's axes are those of the index tensors, broadcast as in NumPy."""
    starts: list[int] = []
    axes: list[tuple[Axis, ...]] = []
    for key in keys:
        if type(key) is IndexTensor:
            starts.append(key.constant)
            axes.append(key.axes)
        elif type(key) is slice:
            raise TilewrightError(
                f"{name} is indexed with aranges, but dimension {len(starts)} with a slice or not "
                "at all, expected an arange or an integer for each dimension"
            )
        else:
            starts.append(key if type(key) is int else integer(key, name))
            axes.append(())
    return _broadcast(tuple(axes), is_on_chip, name), starts


@lru_cache(maxsize=4096)
def _broadcast(indices: tuple[tuple[Axis, ...], ...], is_on_chip: bool, name: str) -> AffineMap:
    if (rank := max(map(len, indices))) < 2:
        raise TilewrightError(
            f"{name} is indexed with an arange of one dimension, expected arange(n)[:, None] for "
            "the partitions, or arange(n)[None, :]"
        )
    shape, terms = [1] * rank, list[tuple[int, int, int]]()
    for dim, axes in enumerate(indices):
        for axis, (step, length) in enumerate(axes, rank - len(axes)):
            if length > 1:
                shape[axis] = common_length(shape[axis], length)
                terms.append((dim, axis, step))
    return _checked(AffineMap(tuple(shape), tuple(terms)), is_on_chip, name)


def _checked(found: AffineMap, is_on_chip: bool, name: str) -> AffineMap:
    """On chip, the first axis must walk consecutive partitions, and no other axis any."""
    for dim, axis, step in found.terms if is_on_chip else ():
        if step and found.shape[axis] > 1 and (bool(dim) != bool(axis) or not (dim or step == 1)):
            raise TilewrightError(
                f"axis {axis} of this view walks dimension {dim} of {name} in steps of {step}, "
                "expected the first axis, and only that, to walk its partitions one by one"
            )
    return found


@lru_cache(maxsize=4096)
def layout_of(
    found: AffineMap, strides: tuple[int, ...], row: int, is_on_chip: bool
) -> tuple[AffineMap, tuple[int, ...], list[tuple[int, int]]]:
    """The map with enough axes for a tensor, its strides, and how far it reaches from its start in
    each dimension, back and forth. `row` is the stride of a partition.
    """
    found = found._replace(shape=found.shape + (1,) * (1 + is_on_chip - len(found.shape)))
    first, *others = found.composed(strides)
    reaches = [
        extremes(0, [(step, found.shape[axis]) for at, axis, step in found.terms if at == dim])
        for dim in range(len(strides))
    ]
    return found, (row if found.shape[0] == 1 else first, *others), reaches
