"""Checks the pruned weights that a caller gives, and packs them for a lowered function."""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np
from xdsl.dialects import func

from tilewright.dialects.memrefs import memref_type
from tilewright.dialects.sparse_arguments import (
    WeightView,
    packed_arguments,
    pattern_of,
    unpacked_views,
)
from tilewright.hardware.neuron.packing import first_violation, pack, tightest_pattern
from tilewright.hardware.neuron.patterns import kept_and_total, ratio_of
from tilewright.hardware.numerics import Array
from tilewright.hardware.strides import pairs_of, reach
from tilewright.interpreter.arguments import (
    Deferred,
    argument_shape,
    buffer_contents,
    describe_argument,
)
from tilewright.interpreter.strided import strided
from tilewright.support.diagnostics import TilewrightError, located, note
from tilewright.support.locations import location_of


def matrices_in(array: Array, view: WeightView) -> Array:
    """A `[..., K, M]` view of a contiguous array."""
    if (end := view.offset + sum(reach(list(pairs_of(view.strides, view.sizes))))) > array.size:
        raise TilewrightError(f"has {array.size} elements, expected at least {end}")
    return strided(array, array.dtype, view.offset, view.sizes, view.strides)


def checked_weights(function: func.FuncOp, view: WeightView, given: object) -> Array:
    """The view's matrices, in the argument's type. It is an error if they break its pattern."""
    argument = function.args[view.argument]
    declared, pattern = memref_type(argument), str(pattern_of(argument))
    shape = argument_shape(given, declared)
    matrices = matrices_in(np.ascontiguousarray(buffer_contents(given, declared)), view)
    for batch in np.ndindex(view.sizes[:-2]):
        if (found := first_violation(matrices[batch], pattern)) is None:
            continue
        (column, rows), (kept, total) = found, kept_and_total(pattern)
        flat = [view.offset + int(np.dot(view.strides, (*batch, row, column))) for row in rows]
        named = ", ".join(str(np.array(np.unravel_index(at, shape)).tolist()) for at in flat)
        hint = _hint(matrices[batch], pattern)
        raise TilewrightError(
            f"is not {pattern}: the weights {named} are not zero, expected at most {kept} in each "
            f"group of {total} along the summed dimension; nothing here prunes",
            notes=[note(hint, location_of(function))] if hint else [],
        )
    return matrices


def _hint(matrix: Array, pattern: str) -> str | None:
    if first_violation(matrix.T, pattern) is None:
        return f"they are {pattern} along the other dimension, which is not summed"
    return (found := tightest_pattern(matrix)) and f"they are {found}"


def with_packed_arguments(
    function: func.FuncOp, arguments: Sequence[object], is_deferred: bool
) -> list[object]:
    """The caller's arguments, and then the values and tags that lowering has added."""
    found = list(arguments)
    for view in () if is_deferred else unpacked_views(function):
        with located(location_of(function), f"{describe_argument(function, view.argument)} "):
            checked_weights(function, view, arguments[view.argument])
    for view, pair in packed_arguments(function).items():
        both = cache(partial(_pack, function, view, arguments[view.argument]))
        for number, part in enumerate(pair):
            later = Deferred(memref_type(part).get_shape(), lambda f=both, n=number: f()[n])
            found.append(later if is_deferred else later.make())
    return found


def _pack(function: func.FuncOp, view: WeightView, given: object) -> tuple[Array, Array]:
    with located(location_of(function), f"{describe_argument(function, view.argument)} "):
        matrices = checked_weights(function, view, given)
    ratio, batches = ratio_of(str(pattern_of(function.args[view.argument]))), view.sizes[:-2]
    packed = [pack(matrices[batch], ratio) for batch in np.ndindex(batches)]
    # Plain arrays, since a generated kernel need not be checked against its own packing.
    values, tags = np.array([p.values for p in packed]), np.array([p.tags for p in packed])
    return values.reshape(*batches, *values.shape[1:]), tags.reshape(*batches, *tags.shape[1:])
