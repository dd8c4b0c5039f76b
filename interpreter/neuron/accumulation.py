"""Decides which elements of PSUM a matmul adds onto, and which it overwrites.

Each element of a tile has a `State`. Above BIR, the states and `accumulate` decide. In BIR the
flags do, as in the hardware: a start clears the marks of whole banks, and a matmul adds where it
finds a mark. A tile also keeps its open groups, as bit sets of partitions and banks, so that
reading an unstopped sum is an error.
"""

from functools import cache, lru_cache

import numpy as np

from tilewright.hardware.element_types import F32, ElementType
from tilewright.hardware.neuron.psum import AccumulationFlag, banks_of, cleared_banks
from tilewright.hardware.neuron.tiles import PARTITIONS, PSUM_BANK_BYTES
from tilewright.hardware.numerics import Array, cast
from tilewright.hardware.strides import pairs_of, reach
from tilewright.interpreter.memory import Buffer, State, View
from tilewright.interpreter.neuron.actions import Action, GroupControl
from tilewright.interpreter.origins import ORIGIN
from tilewright.interpreter.strided import offsets
from tilewright.support.diagnostics import TilewrightError


@lru_cache(maxsize=1024)
def banks_in(first: int, shape: tuple[int, ...], steps: tuple[int, ...], size: int) -> range:
    """Those of a view whose elements have this size, and which starts at `first` in a partition."""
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


def sum_origins(
    dst: View, added: bool | Array, stationary: Array | None, moving: Array | None
) -> Array | None:
    """Those of dst after a matmul, given those of its inputs, each with M or N as its last axis."""
    kept = dst.origins() if added is not False else None
    if stationary is None and moving is None and kept is None:
        return None
    origins = np.zeros((dst.shape[0], dst.size // dst.shape[0]), ORIGIN)
    if stationary is not None:
        origins[...] = stationary.reshape(-1, len(origins)).max(axis=0)[:, np.newaxis]
    if moving is not None:
        np.maximum(origins, moving.reshape(-1, origins.shape[1]).max(axis=0), out=origins)
    return origins if kept is None else np.maximum(origins.reshape(dst.shape), kept * added)


def added_elements(action: Action) -> bool | Array:
    """Those of a matmul's dst: all of it, none of it, or a mask of its shape."""
    dst, accumulation, generation = action.views[0], action.accumulation, action.site.generation
    dst.buffer.allow_view_as(dst.element_type)
    is_marked = dst.buffer.common_state is State.MARKED
    if isinstance(accumulation, GroupControl):
        if (opening := _follow_group(dst, accumulation)) is AccumulationFlag.START:
            return False
        if not opening:
            return is_marked or _marked(dst)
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


def check_groups_stopped(view: View, name: str) -> None:
    """For a read of PSUM. A sum is not there for another engine until its group has stopped."""
    if not (groups := view.buffer.open_groups):
        return
    first, column = divmod(view.offset, view.partition_elements)
    # A strided view may step over a bank.
    starts = (column + offsets(view.shape[1:], view.steps[1:])) * view.element_type.size
    for bank in np.flatnonzero(np.bincount(starts.ravel() // PSUM_BANK_BYTES)).tolist():
        if any(group & _area(first, view.shape[0], range(bank, bank + 1)) for group in groups):
            raise TilewrightError(
                f"reads a PSUM group that was never stopped: {name} is in bank {bank} of "
                f"{view.buffer.name}, expected the stop bit in the accumulation_flag of the last "
                "matmul into it"
            )


def _summarise(dst: View, added: Array) -> bool | Array:
    if added.all() or not added.any():
        return bool(added.flat[0])
    return np.all(added, axis=-1) if dst.buffer.is_raw else added


def _follow_group(dst: View, control: GroupControl) -> AccumulationFlag:
    """Opens, joins and stops the groups in dst's banks, and returns how one opens here, if so."""
    buffer, size, height = dst.buffer, dst.element_type.size, dst.shape[0]
    first, column = divmod(dst.offset, dst.partition_elements)
    opening, banks, stops = _group_step(control, banks_in(column, dst.shape, dst.steps, size))
    area, groups = _area(first, height, banks), buffer.open_groups
    if opening is AccumulationFlag.START and not dst.fills_buffer:
        _clear_marks(buffer, slice(first, first + height), banks)
    if not opening:
        joined = sum(group for group in groups if group & area)
        # No flag opens a group for a matmul that adds onto only part of dst, so it needs none.
        if area & ~joined and isinstance(_marked(dst), bool):
            raise TilewrightError(
                "accumulates onto PSUM where no group is open: accumulation_flag is "
                f"{control.flag.value}, expected one that starts or resumes a group"
            )
        area |= joined
    groups[:] = [rest for group in groups if (rest := group & ~area)]
    if not stops:
        groups.append(area)
    return opening


def _marked(dst: View) -> bool | Array:
    return _summarise(dst, dst.states() == State.MARKED.value)


@cache
def _area(first: int, partitions: int, banks: range) -> int:
    """A bit for each of these partitions in each bank."""
    return sum((1 << partitions) - 1 << first + bank * PARTITIONS for bank in banks)


@cache
def _group_step(control: GroupControl, banks: range) -> tuple[AccumulationFlag, range, bool]:
    """The bit that opens a group, if any; the banks that it claims; and whether the group stops."""
    flag, zero_region = control
    opened = cleared_banks(banks, zero_region) if AccumulationFlag.START in flag else banks
    if len(opened) < len(banks):
        raise TilewrightError(
            f"psum_zero_region clears {len(opened)} banks, expected all {len(banks)} of dst"
        )
    return flag & ~AccumulationFlag.STOP, opened, AccumulationFlag.STOP in flag


def _clear_marks(buffer: Buffer, partitions: slice, banks: range) -> None:
    if buffer.common_state in (None, State.MARKED):
        per_bank = PSUM_BANK_BYTES // (1 if buffer.is_raw else buffer.element_type.size)
        rows = buffer.states.reshape(buffer.shape[0], -1)
        states = rows[partitions, banks.start * per_bank : banks.stop * per_bank]
        states -= states == State.MARKED.value  # Each becomes a plain SUM.
