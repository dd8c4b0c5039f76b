"""The values that move between an indirect on-chip operand and its plain tile."""

import numpy as np

from tilewright.hardware.element_types import F32
from tilewright.hardware.neuron.isa.indirection import (
    DynamicRead,
    DynamicWrite,
    Indexed,
    Indirection,
    IndirectRead,
    IndirectWrite,
    index_group,
)
from tilewright.hardware.numerics import Array, cast, encode
from tilewright.interpreter.memory import State, View
from tilewright.interpreter.neuron.actions import Action, compute
from tilewright.interpreter.neuron.elements import (
    Elements,
    check_indices,
    index_lists,
    read_indices,
)
from tilewright.interpreter.neuron.unwritten import carries_origins
from tilewright.interpreter.strided import offsets
from tilewright.support.diagnostics import TilewrightError


def _positions(instruction: Indirection, action: Action) -> Array:
    """Where each element of the plain tile lies in its partition of the table."""
    (staged, table), index = (instruction.staged, instruction.table), instruction.index
    if isinstance(instruction, Indexed):
        group = index_group(action.site.engine)
        positions = index_lists(index, action, group, staged.free_size)[: staged.partitions]
        check_indices("index", positions, table.free_size)
        return positions
    size, chosen = staged.free_size, read_indices(index, action).item()
    if not 0 <= chosen < table.free_size // size:
        raise TilewrightError(
            f"is out of bounds in {action.view(table).buffer.name}: the scalar_offset is {chosen}, "
            f"expected one within [0, {table.free_size // size})"
        )
    return np.broadcast_to(chosen * size + np.arange(size), (staged.partitions, size))


@compute.register
@carries_origins
def read(instruction: IndirectRead | DynamicRead, action: Action) -> None:
    positions = _positions(instruction, action)
    Elements.of(instruction.src, action).take(positions).write(instruction.dst, action)


@compute.register
@carries_origins
def write(instruction: IndirectWrite | DynamicWrite, action: Action) -> None:
    dst, positions = action.views[0], _positions(instruction, action)
    values, origins = Elements.of(instruction.src, action)
    # A table's choices may overlap, so what is chosen is written by its address.
    addresses = dst.offset + offsets(dst.shape, dst.steps)
    chosen = np.take_along_axis(addresses.reshape(len(values), -1), positions, axis=1)
    size = dst.buffer.byte_count // dst.element_type.size
    whole = View(dst.buffer, dst.element_type, 0, (size,), (1,))
    whole.prepare("dst")
    dst.buffer.prepare_write()
    if instruction.accumulate:
        is_held = whole.states().reshape(size, -1)[chosen].all(axis=-1)
        values = cast(np.where(is_held, whole.load()[chosen], 0) + values, F32, dst.element_type)
        if (held := whole.origins()) is not None:
            origins = np.maximum(origins, held[chosen])
    is_raw = dst.buffer.is_raw
    whole.elements()[chosen] = encode(values, dst.element_type) if is_raw else values
    whole.states()[chosen] = State.FILLED.value
    if shadow := dst.buffer.shadow:
        whole.of(shadow.origins)[chosen] = 0
    if origins.any():
        marks = np.zeros(size, origins.dtype) if (held := whole.origins()) is None else held
        marks[chosen] = origins
        action.mark(whole, marks)
