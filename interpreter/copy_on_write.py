"""Copy-on-write for arguments, by part.

A run must not change the caller's array, but it usually overwrites an output whole. So the first
write allocates a new array, and only the elements that no write has covered are copied, when the
buffer is next read. If there are none, an array that is made on demand never is.

For the same reason an argument's array is constant, so a gather from it can be put off until its
rows are read. Rows that only pass through a buffer on chip then move once, and not twice. If
nothing reads them, they can often go straight into the caller's array, once the run has succeeded.
"""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tilewright.hardware.numerics import Array, decoded_dtype
from tilewright.interpreter.memory import Buffer, State, View

_FEWEST_BYTES = 2**22

LateWrites: TypeAlias = Mapping[int, Callable[[], None]]


class Gather(NamedTuple):
    """Some rows of a table, as a buffer's pending contents."""

    table: Array
    rows: Array

    def __call__(self) -> Array:
        return self.table.take(self.rows, 0)

    def into(self, piece: Array) -> None:
        # In its default mode, `take` would buffer its output.
        shape = (len(self.rows), *self.table.shape[1:])
        self.table.take(self.rows, 0, piece.reshape(shape), "clip")


class _DeferredCopy:
    """A buffer's pending contents: the parts written so far, and the old array for the rest."""

    def __init__(self, old: Callable[[], Array], new: Array) -> None:
        self._old, self._new = old, new
        self._pieces: set[tuple[int, int]] = set()
        """The ranges that the new array holds."""
        self._is_written: Array | None = None
        """Marks the parts that are no ranges."""
        self._gathers: list[tuple[Gather, int, int]] = []

    def put_off(self, gather: Gather, first: int, end: int) -> None:
        self._gathers.append((gather, first, end))

    def _catch_up(self) -> None:
        for gather, first, end in self._gathers:
            gather.into(self._new[first:end])
            self._pieces.add((first, end))
        self._gathers.clear()

    def may_write_back(self, given: Array, read: Sequence[Array], written: Sequence[Array]) -> bool:
        if not self._gathers or self._is_written is not None:
            return False
        # Binding the argument must have made no copy, and addresses must tell what overlaps.
        if not (np.may_share_memory(given, self._old()) and all(map(_owns_memory, written))):
            return False
        for gather, _, _ in self._gathers:
            if _overlaps(gather.table, written) or not _overlaps(gather.table, read):
                return False
        # Nothing will look at the array for NaNs, so it may get only those of another argument.
        return all(np.isfinite(self._new[first:end]).all() for first, end in self._pieces)

    def write_back(self) -> None:
        old = self._old()
        for first, end in self._pieces:
            old[first:end] = self._new[first:end]
        for gather, first, end in self._gathers:
            gather.into(old[first:end])

    def piece(self, first: int, end: int) -> Array:
        self._catch_up()
        self._pieces.add((first, end))
        return self._new[first:end]

    def part(self, view: View) -> Array:
        self._catch_up()
        if self._is_written is None:
            self._is_written = np.zeros(len(self._new), bool)
        view.of(self._is_written)[...] = True
        return view.of(self._new)

    def __call__(self) -> Array:
        self._catch_up()
        done, size = 0, len(self._new)
        for first, end in [*sorted(self._pieces), (size, size)]:
            if done < first:
                self._fill(slice(done, first))
            done = max(done, end)
        return self._new

    def _fill(self, gap: slice) -> None:
        if self._is_written is None:
            self._new[gap] = self._old()[gap]
        elif not self._is_written[gap].all():
            np.copyto(self._new[gap], self._old()[gap], where=~self._is_written[gap])


def is_unread_argument(buffer: Buffer) -> bool:
    """Whether it is a large one in HBM, which a write to a part of it need not copy."""
    if buffer.byte_count < _FEWEST_BYTES or buffer.is_raw or buffer.memory.is_on_chip:
        return False
    return buffer.is_borrowed or isinstance(buffer.pending, _DeferredCopy)


def part_to_overwrite(view: View) -> Array:
    """As `View.overwrite`, for a prepared view of a buffer that `is_unread_argument`."""
    pending = _prepare(view.buffer)
    return pending.part(view) if pending else view.overwrite("dst")


def piece_to_overwrite(buffer: Buffer, first: int, end: int) -> Array:
    """Consecutive elements of a buffer that is not raw, for a caller that writes them all."""
    pending = _prepare(buffer)
    return pending.piece(first, end) if pending else buffer.data[first:end]


def gather_late(buffer: Buffer, first: int, end: int, gather: Gather) -> None:
    """Overwrites such a piece from a table that never changes, as late as it can."""
    if pending := _prepare(buffer):
        pending.put_off(gather, first, end)
    elif (end - first) * buffer.element_type.size == buffer.byte_count:
        buffer.replace(gather, State.FILLED)
    else:
        gather.into(buffer.data[first:end])


def late_writes(views: Mapping[int, View], arguments: Sequence[object]) -> LateWrites:
    """What updates an argument's own array, for each whose buffer still has gathers put off.

    Their tables must lie in the arguments that the run only read.
    """
    buffers = {p: view.buffer for p, view in views.items() if view.buffer.was_stored_to}
    copies = {
        p: buffer.pending
        for p, buffer in buffers.items()
        # A subclass, such as a masked array, may do more when it is assigned to.
        if isinstance(buffer.pending, _DeferredCopy) and type(arguments[p]) is np.ndarray
    }
    if not copies:
        return {}
    read = [np.asarray(arguments[p]) for p in views if p not in buffers]
    written = {p: np.asarray(arguments[p]) for p in buffers}
    return {
        p: pending.write_back
        for p, pending in copies.items()
        if pending.may_write_back(written[p], read, [*written.values()])
    }


def _overlaps(array: Array, others: Sequence[Array]) -> bool:
    return any(np.may_share_memory(array, other) for other in others)


def _owns_memory(array: Array) -> bool:
    """False for a mapped file, which may be mapped at another address as well."""
    base: Any = array if array.base is None else array.base
    return isinstance(base, np.ndarray) and base.flags.owndata


def _prepare(buffer: Buffer) -> _DeferredCopy | None:
    was_borrowed = buffer.is_borrowed and buffer.common_state is State.FILLED
    if was_borrowed:
        buffer.is_borrowed = False
    buffer.prepare_write()
    if was_borrowed:
        # The old contents may be on demand, or compact.
        new = np.empty(prod(buffer.shape), decoded_dtype(buffer.element_type))
        old = copy(buffer)
        buffer.replace(_DeferredCopy(lambda: old.data, new), State.FILLED)
    return pending if isinstance(pending := buffer.pending, _DeferredCopy) else None
