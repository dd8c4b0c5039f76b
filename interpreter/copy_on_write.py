"""Copy-on-write for arguments, by range.

A run must not change the caller's array, but it usually overwrites an output whole. So the first
write allocates a new array, and only the ranges that no write has covered are copied, when the
buffer is next read.

For the same reason an argument's array is constant, so a gather from it can be put off until its
rows are read. Rows that only pass through a buffer on chip then move once, and not twice.
"""

from typing import NamedTuple

import numpy as np

from tilewright.hardware.numerics import Array
from tilewright.interpreter.memory import Buffer, State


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
    """A buffer's pending contents: the ranges written so far, and the old array for the rest."""

    def __init__(self, old: Array) -> None:
        self._old, self._new = old, np.empty_like(old)
        self._pieces: set[tuple[int, int]] = set()
        self._gathers: list[tuple[Gather, Array]] = []

    def put_off(self, gather: Gather, first: int, end: int) -> None:
        self._pieces.add((first, end))
        self._gathers.append((gather, self._new[first:end]))

    def _catch_up(self) -> None:
        for gather, piece in self._gathers:
            gather.into(piece)
        self._gathers.clear()

    def piece(self, first: int, end: int) -> Array:
        self._catch_up()
        self._pieces.add((first, end))
        return self._new[first:end]

    def __call__(self) -> Array:
        self._catch_up()
        done = 0
        for first, end in sorted(self._pieces):
            self._new[done:first] = self._old[done:first]
            done = max(done, end)
        self._new[done:] = self._old[done:]
        return self._new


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


def _prepare(buffer: Buffer) -> _DeferredCopy | None:
    was_borrowed = buffer.is_borrowed and buffer.common_state is State.FILLED
    if was_borrowed:
        buffer.is_borrowed = False
    buffer.prepare_write()
    if was_borrowed:
        buffer.replace(_DeferredCopy(buffer.data), State.FILLED)
    return pending if isinstance(pending := buffer.pending, _DeferredCopy) else None
