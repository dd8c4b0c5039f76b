"""Follows unwritten elements through the instructions, as MemorySanitizer follows bits.

Kernels copy and compute on whole tiles whose padding was never written, so reading such an element
is no error. What is computed from it is unwritten too, and has an *origin* in shadow memory: the
number of the first read. Only `View.read` objects, which is how results, indices and addresses are
read. Elsewhere an unwritten float reads as NaN, so no run depends on what memory happened to hold.

An instruction whose operands' buffers are fully written costs one test for each. Otherwise `spread`
works out its outputs' origins, by default from its declaration: an element depends on all those of
the inputs that share its subscripts. Copies and matmuls carry origins as they compute.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from math import prod
from typing import Any, TypeAlias, TypeVar

import numpy as np

from tilewright.hardware.neuron.instructions import EngineState, Instruction
from tilewright.hardware.neuron.parameters import OperandLayout, Role
from tilewright.hardware.neuron.tiles import PARTITIONS, Memory, Tile
from tilewright.hardware.numerics import Array
from tilewright.interpreter.machine import Core
from tilewright.interpreter.memory import View
from tilewright.interpreter.neuron.actions import Action, PerInstruction
from tilewright.interpreter.neuron.isa import values_of
from tilewright.interpreter.origins import ORIGIN

Computation: TypeAlias = Callable[[Any, Action], None]
Origins: TypeAlias = Mapping[Tile, Array]
"""Those of each operand that is read, as `[partitions, free]`."""
Marks: TypeAlias = Iterable[tuple[View, Array]]
"""Views that are written, each with as many origins as it has elements."""

_Function = TypeVar("_Function", bound=Computation)
_CARRIERS: set[Computation] = set()


class _Registers(dict[EngineState, Array]):
    """The origins of what an engine keeps, as a column, while any is not 0."""


def has_unwritten_state(core: Core) -> bool:
    """Whether one of its engines keeps something that was made from unwritten elements."""
    return bool(core.state(_Registers))


def carries_origins(function: _Function) -> _Function:
    """For a function under `compute` that marks its outputs, and shows the race detector its
    accesses to HBM, itself: with `Action.mark` and `Action.touch`, or `Action.copy`.
    """
    _CARRIERS.add(function)
    return function


def follows_origins(instruction: Instruction) -> bool:
    """Whether `spread` says what its outputs depend on."""
    values = values_of(type(instruction))
    return values not in _CARRIERS and values is not values_of(Instruction)


def computation_of(instruction: Instruction) -> Computation:
    """What gives the instruction's outputs their values, and their origins."""
    if (values := values_of(type(instruction))) in _CARRIERS:
        return values
    tiles, has_state = instruction.tiles, bool(instruction.state)
    read = [at for at, role in enumerate(instruction.roles.values()) if Role.IN in role]
    in_hbm = [
        (at, tile in instruction.outputs)
        for at, tile in enumerate(tiles)
        if tile.memory is Memory.HBM
    ]

    def apply(instruction: Instruction, action: Action) -> None:
        views = action.views
        if in_hbm and (launch := action.core.launch):
            for at, is_write in in_hbm:
                launch.touch(action, views[at], is_write)
        found: dict[Tile, Array] = {}
        for at in read:
            view = views[at]
            if not view.buffer.is_fully_written and (each := action.origins(view)) is not None:
                found[tiles[at]] = each
        if not found and not (has_state and action.core.state(_Registers)):
            values(instruction, action)
            return
        origins = {tiles[at]: as_rows(tiles[at], found.get(tiles[at])) for at in read}
        marks = list(spread(instruction, action, origins))
        values(instruction, action)
        for view, each in marks:
            action.mark(view, each)

    return apply


def as_rows(tile: Tile, origins: Array | None) -> Array:
    shape = (prod(tile.shape[:1]), tile.free_size)
    return np.broadcast_to(ORIGIN(0), shape) if origins is None else origins.reshape(shape)


def joined(origins: Iterable[Array]) -> Array:
    """Those of what depends on all of these, element by element."""
    return reduce(np.maximum, origins, np.zeros((1, 1), ORIGIN))


def of_rows(origins: Array) -> Array:
    """Those of what depends on a whole partition."""
    return origins.max(axis=1, keepdims=True)


@PerInstruction
def spread(instruction: Instruction, action: Action, origins: Origins) -> Marks:
    """The origins of what an instruction is about to write.

    Register a function where the default would blame too much, as for a selection.
    """
    if not instruction.SUBSCRIPTS:
        return elementwise(instruction, action, joined(origins.values()))
    return [
        (action.view(tile), _contracted(instruction, tile, origins)) for tile in instruction.outputs
    ]


def elementwise(instruction: Instruction, action: Action, origins: Array) -> Marks:
    """For results that have these origins. A column is their reduction, or an engine's register."""
    column, registers = of_rows(origins), action.core.state(_Registers)
    for state, role in instruction.state.items():
        kept = registers.pop(state, None)
        if kept is None or Role.IN not in role:
            kept = np.zeros((PARTITIONS, 1), ORIGIN)
        active = kept[: instruction.tiles[0].partitions]
        if Role.OUT in role:
            np.maximum(active, column, out=active)
        if kept.any():
            registers[state] = kept
        column = active
    columns = instruction.tiles_with(OperandLayout.COLUMN)
    for tile in instruction.outputs:
        found = column if tile in columns else origins
        yield action.view(tile), np.broadcast_to(found, (tile.partitions, tile.free_size))


def _contracted(instruction: Instruction, output: Tile, origins: Origins) -> Array:
    """As `numpy.einsum` would, with the maximum for both its sum and its product."""
    kept = instruction.SUBSCRIPTS[output.name]

    def sizes(tile: Tile) -> Sequence[int]:
        return [prod(group) for group in instruction.axis_groups(tile)]

    def aligned(tile: Tile) -> Array:
        letters = instruction.SUBSCRIPTS[tile.name]
        lost = tuple(axis for axis, letter in enumerate(letters) if letter not in kept)
        rest = [letter for letter in letters if letter in kept]
        found = origins[tile].reshape(sizes(tile)).max(axis=lost)
        found = found.transpose([rest.index(letter) for letter in kept if letter in rest])
        return np.expand_dims(found, [at for at, each in enumerate(kept) if each not in rest])

    return np.broadcast_to(reduce(np.maximum, map(aligned, origins)), sizes(output))
