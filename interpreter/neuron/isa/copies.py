"""The values of the instructions that fill, copy and rearrange tiles."""

import numpy as np
from xdsl.ir import Operation

from tilewright.analysis.control import ancestors
from tilewright.analysis.objections import refused
from tilewright.dialects.fixed_arguments import FINITE
from tilewright.hardware.element_types import F64, MX_TYPES
from tilewright.hardware.neuron.instructions import Engine
from tilewright.hardware.neuron.isa.copies import Memset, StreamShuffle, TensorCopy, Transpose
from tilewright.hardware.neuron.tiles import Memory, Tile
from tilewright.hardware.numerics import Array, cast, decoded_dtype
from tilewright.interpreter.memory import State
from tilewright.interpreter.neuron.actions import Action, compute
from tilewright.interpreter.neuron.cautions import warn_once
from tilewright.interpreter.neuron.unwritten import Marks, Origins, carries_origins, of_rows, spread
from tilewright.support.diagnostics import TilewrightError

_ROWS = 256
"""Few enough that a transpose finds each of them still in the cache."""
_PADDING = 32
"""Keeps the elements of a column from lying a power of two apart, which defeats the cache."""


@compute.register
@carries_origins
def tensor_copy(instruction: TensorCopy, action: Action) -> None:
    source = instruction.src.element_type
    if action.site.engine is Engine.SCALAR and not source.is_float and source not in MX_TYPES:
        origins = action.origins(action.views[1])
        action.write(instruction.dst, action.read(instruction.src))
        action.mark(action.views[0], origins)
    else:
        action.copy(*action.views)


@compute.register
def memset(instruction: Memset, action: Action) -> None:
    element_type = instruction.dst.element_type
    if element_type.is_float:
        value = cast(np.array([instruction.value], np.float64), F64, element_type)
    else:
        value = np.array([int(instruction.value)], decoded_dtype(element_type))
    is_blank = instruction.value == 0 and instruction.dst.memory is Memory.PSUM
    action.views[0].write(value, "dst", State.BLANK if is_blank else State.FILLED)


@compute.register
def transpose(instruction: Transpose, action: Action) -> None:
    if action.site.transposes_by_product and not _is_finite(instruction.data, action):
        values = action.read(instruction.data)
        message = (
            f"a transpose on {action.site.generation} is a product, so NaN and infinity spread"
        )
        around = ancestors(op) if isinstance(op := action.site.origin, Operation) else ()
        if any(FINITE in each.attributes for each in around):
            raise TilewrightError(f"is given data that is not finite: {message}")
        warn_once(action, message)
        action.write(instruction.dst, values.T @ np.eye(len(values), dtype=np.float32))
    else:
        swap_axes(instruction.dst, instruction.data, action)


@spread.register
def _(instruction: Transpose, action: Action, origins: Origins) -> Marks:
    moved = origins[instruction.data].T
    if action.site.transposes_by_product:  # An unwritten element may be a NaN.
        moved = np.maximum(moved, of_rows(moved))
    yield action.views[0], moved


def _is_finite(tile: Tile, action: Action) -> bool:
    """Whether all its written elements are."""
    is_finite, missing = np.isfinite(action.read(tile)), action.views[1].unwritten()
    return bool(np.all(is_finite if missing is None else is_finite.ravel() | missing.ravel()))


def swap_axes(dst: Tile, source: Tile, action: Action) -> None:
    """Copies `source` with its first and last axes swapped."""
    view, given = action.view(dst), action.view(source)
    view.prepare(dst.name)
    given.prepare(source.name)
    if view.may_be_compact and (compact := given.compact()) is not None:
        view.write_compact(_swapped(compact, dst))
    else:
        action.write(dst, _swapped(given.load_as(dst.element_type), dst), dst.element_type)


def _swapped(values: Array, dst: Tile) -> Array:
    values = values.reshape(len(values), -1, dst.partitions)
    result, free = np.empty(values.shape[::-1], values.dtype), values[0].size
    rows = np.empty((min(len(values), _ROWS), free + _PADDING), values.dtype)[:, :free]
    for first in range(0, len(values), _ROWS):
        part = values[first : first + _ROWS]
        (padded := rows[: len(part)].reshape(part.shape))[...] = part
        result[..., first : first + _ROWS] = padded.T
    return result


@compute.register
@carries_origins
def stream_shuffle(instruction: StreamShuffle, action: Action) -> None:
    (dst, src), moves = action.views, instruction.moves
    for tile, view in zip(instruction.tiles, action.views, strict=True):
        for objection in instruction.start_objections(tile, view.offset // view.partition_elements):
            warn_once(action, refused(objection), tile.name)
    origins, rows = action.origins(src), src.load().copy()
    for target, row in moves.items():
        dst.row(target).write(rows[row].reshape(1, *dst.shape[1:]), "dst")
        action.mark(dst.row(target), None if origins is None else origins[row])
