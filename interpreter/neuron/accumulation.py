"""Decides which elements of PSUM a matmul adds onto, and which it overwrites."""

import numpy as np

from tilewright.hardware.element_types import F32, ElementType
from tilewright.hardware.neuron.generations import Generation
from tilewright.hardware.neuron.psum import AccumulationFlag, banks_of, cleared_banks
from tilewright.hardware.neuron.tiles import PSUM_BANK_BYTES
from tilewright.hardware.numerics import Array, cast
from tilewright.hardware.strides import pairs_of, reach
from tilewright.interpreter.memory import State, View
from tilewright.interpreter.neuron.actions import GroupControl
from tilewright.support.diagnostics import TilewrightError


def banks_in(view: View) -> range:
    lowest, span = reach(pairs_of(view.steps[1:], view.shape[1:]))
    size = view.element_type.size
    return banks_of((view.offset % view.partition_elements + lowest) * size, span * size)


def write_product(
    dst: View,
    product: Array,
    accumulation: GroupControl | bool | None,
    generation: Generation,
    source: ElementType = F32,
) -> None:
    """Adds a matmul's result, whose values are of the type `source`, to dst, or overwrites it."""
    product = product.reshape(dst.shape)
    if (added := added_elements(dst, accumulation, generation)) is not False:
        total = dst.load() + product
        product, source = (total if added is True else np.where(added, total, product)), F32
    dst.write(cast(product, source, dst.element_type), "dst", State.MARKED)


def added_elements(
    dst: View, accumulation: GroupControl | bool | None, generation: Generation
) -> bool | Array:
    """All of dst, none of it, or a mask of its shape."""
    dst.buffer.allow_view_as(dst.element_type)
    if isinstance(accumulation, GroupControl):
        _follow_group(dst, accumulation)
        if AccumulationFlag.START in accumulation.flag:
            return False
        if AccumulationFlag.RESUME not in accumulation.flag:
            return _summarise(dst, dst.states() == State.MARKED.value)
    elif accumulation is False:
        return False
    states = dst.states()
    if states.min() >= State.SUM.value:
        return True
    added = states != State.UNWRITTEN.value
    if accumulation is None:
        added &= states != State.BLANK.value
    elif not added.all():
        raise TilewrightError(
            f"accumulates onto PSUM that was never written: {dst.describe('dst', ~added)}, "
            "expected an earlier matmul to write them"
        )
    filled = added & (states < State.SUM.value)
    if not generation.accumulates_onto_fill and filled.any():
        raise TilewrightError(
            f"accumulates onto PSUM that a memset or copy filled, which is undefined on "
            f"{generation}: {dst.describe('dst', filled)}, expected an earlier matmul to write them"
        )
    return _summarise(dst, added)


def _summarise(dst: View, added: Array) -> bool | Array:
    if added.all() or not added.any():
        return bool(added.flat[0])
    return np.all(added, axis=-1) if dst.buffer.is_raw else added


def _follow_group(dst: View, control: GroupControl) -> None:
    buffer, flag, banks = dst.buffer, control.flag, banks_in(dst)
    if buffer.open_banks is None:
        bank_count = len(banks_of(0, buffer.partition_bytes))
        buffer.open_banks = np.zeros((buffer.shape[0], bank_count), bool)
    first = dst.offset // dst.partition_elements
    partitions = slice(first, first + dst.shape[0])
    is_open = buffer.open_banks[partitions, banks.start : banks.stop]
    if AccumulationFlag.START in flag:
        cleared = cleared_banks(banks, control.zero_region)
        if len(cleared) < len(banks):
            raise TilewrightError(
                f"psum_zero_region clears {len(cleared)} banks, expected all {len(banks)} of dst"
            )
        buffer.open_banks[partitions, cleared.start : cleared.stop] = True
        per_bank = PSUM_BANK_BYTES // (1 if buffer.is_raw else buffer.element_type.size)
        rows = buffer.states.reshape(buffer.shape[0], -1)
        states = rows[partitions, cleared.start * per_bank : cleared.stop * per_bank]
        states -= states == State.MARKED.value  # Each becomes a plain SUM.
    elif AccumulationFlag.RESUME in flag:
        is_open[...] = True
    elif not is_open.all():
        raise TilewrightError(
            f"accumulates onto PSUM where no group is open: accumulation_flag is {flag.value}, "
            "expected one that starts or resumes a group"
        )
    if AccumulationFlag.STOP in flag:
        is_open[...] = False
