"""Turns a subscript, of slices or of index tensors, into an affine map from the result's axes."""

from collections.abc import Sequence
from operator import index as as_integer
from typing import Any, NamedTuple

from tilewright.frontend.neuronxcc.indices import IndexTensor, MeshGrid, common_length
from tilewright.frontend.tracing.views import describe
from tilewright.support.diagnostics import TilewrightError

WHOLE = slice(None)


class AffineMap(NamedTuple):
    """Dimension `d` of the source is at `starts[d] + step * i`, summed over its `terms`."""

    shape: list[int]
    starts: list[int]
    terms: list[tuple[int, int, int]]
    """A dimension of the source, an axis of the result, and the step of one along the other."""


def keys_of(key: Any) -> tuple[Any, ...]:
    return tuple(key) if type(key) in (tuple, MeshGrid) else (key,)


def completed(keys: tuple[Any, ...], shape: Sequence[int], name: str) -> tuple[Any, ...]:
    """With a key for each dimension."""
    gaps = [position for position, key in enumerate(keys) if key is ...]
    missing = len(shape) - sum(key is not None for key in keys) + len(gaps)
    if missing < 0 or len(gaps) > 1:
        raise TilewrightError(
            f"{name} has {len(keys)} indices, expected at most {len(shape)} for its shape "
            f"{list(shape)}, with at most one '...'"
        )
    gap = gaps[0] if gaps else len(keys)
    return (*keys[:gap], *[WHOLE] * missing, *keys[gap + 1 :])


def integer(value: Any, name: str) -> int:
    try:
        return as_integer(value)
    except TypeError:
        raise TilewrightError(
            f"{name} is indexed with {describe(value)}, expected integers, slices or aranges"
        ) from None


def basic_map(keys: Sequence[Any], shape: Sequence[int], is_on_chip: bool, name: str) -> AffineMap:
    """An integer drops its axis, unless that is the partition axis. Nothing is clipped."""
    found = AffineMap([], [], [])
    for key in keys:
        if key is None:
            found.shape.append(1)
            continue
        extent = shape[dim := len(found.starts)]
        if type(key) is slice:
            values = _range(key, extent, name)
            found.starts.append(values.start)
            found.terms.append((dim, len(found.shape), values.step))
            found.shape.append(len(values))
            continue
        position = integer(key, name)
        found.starts.append(position + extent if -extent <= position < 0 else position)
        if is_on_chip and not dim:
            found.shape.append(1)
    return found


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


def advanced_map(keys: Sequence[Any], name: str) -> AffineMap:
    """The result's axes are those of the index tensors, broadcast as in NumPy."""
    rank = max([len(key.axes) for key in keys if type(key) is IndexTensor])
    if rank < 2:
        raise TilewrightError(
            f"{name} is indexed with an arange of one dimension, expected arange(n)[:, None] for "
            "the partitions, or arange(n)[None, :]"
        )
    shape, starts, terms = found = AffineMap([1] * rank, [], [])
    for dim, key in enumerate(keys):
        if type(key) is IndexTensor:
            starts.append(key.constant)
            for axis, (step, length) in enumerate(key.axes, rank - len(key.axes)):
                if length > 1:
                    shape[axis] = common_length(shape[axis], length)
                    terms.append((dim, axis, step))
        elif type(key) is slice:
            raise TilewrightError(
                f"{name} is indexed with aranges, but dimension {dim} with a slice or not at all, "
                "expected an arange or an integer for each dimension"
            )
        else:
            starts.append(key if type(key) is int else integer(key, name))
    return found


def check_partition_axis(found: AffineMap, name: str) -> None:
    """On chip, the first axis must walk consecutive partitions, and no other axis any."""
    for dim, axis, step in found.terms:
        if step and found.shape[axis] > 1 and (bool(dim) != bool(axis) or not (dim or step == 1)):
            raise TilewrightError(
                f"axis {axis} of this view walks dimension {dim} of {name} in steps of {step}, "
                "expected the first axis, and only that, to walk its partitions one by one"
            )
