"""Decides which elements of PSUM a matmul adds onto, and which it overwrites."""

from functools import cache, lru_cache

import numpy as np

from tilewright.hardware.element_types import F32, ElementType
from tilewright.hardware.neuron.generations import Generation
from tilewright.hardware.neuron.psum import AccumulationFlag, banks_of, cleared_banks
from tilewright.hardware.neuron.tiles import PSUM_BANK_BYTES
from tilewright.hardware.numerics import Array, cast
from tilewright.hardware.strides import pairs_of, reach
from tilewright.interpreter.memory import Buffer, State, View
from tilewright.interpreter.neuron.actions import GroupControl
from tilewright.support.diagnostics import TilewrightError


def banks_in(view: View) -> range:
    first = view.offset % view.partition_elements
    return _banks(first, view.shape, view.steps, view.element_type.size)


@lru_cache(maxsize=1024)
def _banks(first: int, shape: tuple[int, ...], steps: tuple[int, ...], size: int) -> range:
    lowest, span = reach(pairs_of(steps[1:], shape[1:]))
    return banks_of((first + lowest) * size, span * size)


def write_product(
    dst: View, product: Array, added: bool | Array, source: ElementType = F32
) -> None:
    """Adds a result of the type `source` to dst's `added_elements`, and overwrites the rest."""
    product = product.reshape(dst.shape)
    if added is True and dst.element_type is F32:
        sums = dst.overwrite("dst", State.MARKED)
        sums += product
        return
    if added is not False:
        total = dst.load() + product
        product, source = (total if added is True else np.where(added, total, product)), F32
    dst.write(cast(product, source, dst.element_type), "dst", State.MARKED)


def added_elements(
    dst: View, accumulation: GroupControl | bool | None, generation: Generation
) -> bool | Array:
    """All of dst, none of it, or a mask of its shape."""
    dst.buffer.allow_view_as(dst.element_type)
    is_marked = dst.buffer.common_state is State.MARKED
    if isinstance(accumulation, GroupControl):
        _follow_group(dst, accumulation)
        starts, _, resumes = _bits(accumulation.flag)
        if starts:
            return False
        if not resumes:
            return is_marked or _summarise(dst, dst.states() == State.MARKED.value)
    elif accumulation is False:
        return False
    if is_marked:
        return True
    if accumulation is None and dst.buffer.common_state in (State.UNWRITTEN, State.BLANK):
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
    buffer, banks, first = dst.buffer, banks_in(dst), dst.offset // dst.partition_elements
    is_open, partitions = buffer.open_partitions, (2 ** dst.shape[0] - 1) << first
    starts, stops, resumes = _bits(control.flag)
    if starts:
        cleared = cleared_banks(banks, control.zero_region)
        if len(cleared) < len(banks):
            raise TilewrightError(
                f"psum_zero_region clears {len(cleared)} banks, expected all {len(banks)} of dst"
            )
        if not dst.fills_buffer:
            _clear_marks(buffer, slice(first, first + dst.shape[0]), cleared)
    for bank in cleared_banks(banks, control.zero_region) if starts else banks:
        if starts or resumes:
            is_open[bank] = is_open.get(bank, 0) | partitions
        elif partitions & ~is_open.get(bank, 0):
            raise TilewrightError(
                "accumulates onto PSUM where no group is open: accumulation_flag is "
                f"{control.flag.value}, expected one that starts or resumes a group"
            )
        if stops and bank in banks:
            is_open[bank] &= ~partitions


@cache
def _bits(flag: AccumulationFlag) -> tuple[bool, ...]:
    """Whether it starts, stops and resumes a group. An enum is slow to ask."""
    return tuple(bit in flag for bit in AccumulationFlag)


def _clear_marks(buffer: Buffer, partitions: slice, banks: range) -> None:
    if buffer.common_state in (None, State.MARKED):
        per_bank = PSUM_BANK_BYTES // (1 if buffer.is_raw else buffer.element_type.size)
        rows = buffer.states.reshape(buffer.shape[0], -1)
        states = rows[partitions, banks.start * per_bank : banks.stop * per_bank]
        states -= states == State.MARKED.value  # Each becomes a plain SUM.
