"""The part of a buffer that one access reaches: a view, or some rows of one."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from tilewright.hardware.numerics import Array, cast, decode, encode
from tilewright.hardware.strides import coalesce, is_contiguous, pairs_of, reach
from tilewright.interpreter.copy_on_write import Gather, gather_late, piece_to_overwrite
from tilewright.interpreter.memory import State, View
from tilewright.support.diagnostics import TilewrightError

_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


class Footprint:
    __slots__ = ("buffer", "end", "is_dense", "name", "rows", "start", "view")

    def __init__(self, view: View, name: str, rows: Array | None = None) -> None:
        """`rows` index the first dimension, and are within bounds."""
        buffer, size = view.buffer, view.element_type.size
        if view.fault or buffer.is_freed or view.element_type is not buffer.element_type:
            view.prepare(name)
        self.view, self.buffer, self.name, self.rows = view, buffer, name, rows
        lowest, span, self.is_dense = _geometry(view.shape, view.steps)
        self.start = (view.offset + lowest) * size
        self.end = self.start + span * size
        """The bytes that the whole view spans. It has them all if it is dense."""

    @staticmethod
    def of_elements(view: View, name: str, indices: Sequence[Array]) -> "Footprint":
        """Single elements, given by a list of indices for each dimension."""
        positions = np.full(len(indices[0]) if indices else 1, view.offset)
        for dim, listed in enumerate(indices):
            check_indices(listed, view.shape[dim], f"dimension {dim} of {name}")
            positions += listed * np.int64(view.steps[dim])
        count = int(positions.max(initial=-1)) + 1
        flat = View(view.buffer, view.element_type, 0, (count,), (1,), fault=view.fault)
        return Footprint(flat, name, positions)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.view.shape if self.rows is None else (len(self.rows), *self.view.shape[1:])

    def pick(self, whole: Array) -> Array:
        """This part of an array whose leading dimensions are the view's."""
        if self.rows is None:
            return whole
        # `take` is quicker, but would first copy an array that has gaps.
        return whole.take(self.rows, 0) if whole.flags.c_contiguous else whole[self.rows]

    def _stored(self) -> Array:
        view, buffer = self.view, self.buffer
        if not self.is_dense or buffer.is_raw:
            return view.elements()
        return buffer.data[view.offset : self.end // view.element_type.size].reshape(view.shape)

    def check_written(self) -> None:
        if not self.buffer.is_fully_written and not (states := self.pick(self.view.states())).all():
            raise TilewrightError(
                f"reads what was never written: {self.first(states == State.UNWRITTEN.value)}, "
                "expected every element to be written first"
            )

    def read(self) -> Array:
        """The decoded elements, which must all have been written. Do not write to the array."""
        self.check_written()
        return self.load()

    def load(self) -> Array:
        """As `read`, whether or not they have been written."""
        stored = self._stored() if self.rows is None else self.pick(self._stored())
        return decode(stored, self.view.element_type) if self.buffer.is_raw else stored

    def differs_from(self, other: "Footprint") -> Array:
        """A mask of the elements that a copy of `other` would change."""
        values = cast(other.load(), other.view.element_type, self.view.element_type)
        return differ(self.load(), values.reshape(self.shape))

    def write(self, values: Array) -> None:
        buffer = self.buffer
        buffer.prepare_write()
        stored = encode(values, self.view.element_type) if buffer.is_raw else values
        self._stored()[... if self.rows is None else self.rows] = stored
        if buffer.is_fully_written:
            return
        if self.rows is None:
            buffer.set_states(self.view, State.FILLED)
        else:
            self.view.states()[self.rows] = State.FILLED.value

    def copy_from(self, source: "Footprint") -> None:
        """Writes what `source` holds. If that is some rows, they must be of another buffer."""
        buffer, view = self.buffer, self.view
        if not self.is_dense or self.rows is not None or buffer.is_raw:
            self.write(source.load().reshape(self.shape))
            return
        piece = buffer, view.offset, self.end // view.element_type.size
        pending = source.buffer.pending
        if source.rows is not None and source.is_dense and not source.buffer.is_raw:
            gather = Gather(source._stored(), source.rows)
            if source.buffer.is_borrowed:
                gather_late(*piece, gather)
            else:
                gather.into(piece_to_overwrite(*piece))
        elif isinstance(pending, Gather) and source.rows is None and source.view.fills_buffer:
            gather_late(*piece, pending)
        else:
            values = source.load()
            piece_to_overwrite(*piece).reshape(values.shape)[...] = values
        if not buffer.is_fully_written:
            buffer.set_states(view, State.FILLED)

    def add(self, values: Array) -> None:
        """Adds row by row, so that a repeated row gets each of its values. For 32-bit elements."""
        self.check_written()
        self.buffer.prepare_write()
        if self.rows is None:
            self._stored()[...] += values
        else:
            np.add.at(self._stored(), self.rows, values)

    def first(self, chosen: Array) -> str:
        """Names the first element in a mask, whose leading dimensions are this part's."""
        index = np.argwhere(chosen)[0][: len(self.view.shape)].tolist()
        if self.rows is not None:
            index[0] = int(self.rows[index[0]])
        return self.view.name_element(index)

    def runs(self) -> tuple[int, int]:
        """How many contiguous runs it has, and the bytes of each."""
        view, skipped = self.view, self.rows is not None
        count, length = _runs(view.shape[skipped:], view.steps[skipped:])
        return count * (1 if self.rows is None else len(self.rows)), length * view.element_type.size

    def overlap(self, other: "Footprint") -> Array | None:
        """A mask of the elements that share a byte with a part of the same buffer, if any does."""
        if self.end <= other.start or other.end <= self.start or 0 in self.shape + other.shape:
            return None
        length = other.runs()[1]
        starts = np.sort(other._addresses().reshape(-1)[:: length // other.view.element_type.size])
        own = self._addresses()
        before = np.searchsorted(starts, own + self.view.element_type.size) - 1
        shared = (before >= 0) & (starts[before] + length > own)
        return shared if shared.any() else None

    def _addresses(self) -> Array:
        view = self.view
        indices: list[Array] = [np.arange(size) for size in self.shape]
        if self.rows is not None:
            indices[0] = self.rows.astype(np.int64)
        steps = zip(np.ix_(*indices), view.steps, strict=True)
        positions = sum((index * step for index, step in steps), np.array(view.offset))
        return np.asarray(positions * view.element_type.size)


def differ(a: Array, b: Array) -> Array:
    """Where two arrays of one type have other bits, so that a NaN equals itself."""
    return _bits(a) != _bits(b)


def _bits(values: Array) -> Array:
    return values.view(_UNSIGNED[values.itemsize])


def check_indices(indices: Array, extent: int, what: str) -> None:
    # Without its sign, a negative index is huge. `argmax` starts sooner than `max`.
    bits = _bits(indices)
    if bits.size and bits.item(bits.argmax()) >= extent:
        wrong = indices[(indices < 0) | (indices >= extent)][0]
        raise TilewrightError(
            f"has the index {wrong} for {what}, expected one within [0, {extent})"
        )


class _Geometry(NamedTuple):
    lowest: int
    span: int
    is_dense: bool


@lru_cache(maxsize=1024)
def _geometry(shape: tuple[int, ...], steps: tuple[int, ...]) -> _Geometry:
    if 0 in shape:
        return _Geometry(0, 0, False)
    lowest, span = reach(pairs_of(steps, shape))
    return _Geometry(lowest, span, is_contiguous(steps, shape))


@lru_cache(maxsize=1024)
def _runs(shape: tuple[int, ...], steps: tuple[int, ...]) -> tuple[int, int]:
    step, length = coalesce(pairs_of(steps, shape))[-1]
    length = length if step == 1 and length else 1
    return prod(shape) // length, length
