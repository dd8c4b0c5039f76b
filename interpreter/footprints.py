"""The part of a buffer that one access reaches: a view, or some rows of one."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod

import numpy as np

from tilewright.hardware.numerics import Array, decode, encode
from tilewright.hardware.strides import coalesce, pairs_of, reach
from tilewright.interpreter.memory import State, View
from tilewright.support.diagnostics import TilewrightError


class Footprint:
    __slots__ = ("_extent", "name", "rows", "view")

    def __init__(self, view: View, name: str, rows: Array | None = None) -> None:
        """`rows` index the first dimension, and are within bounds."""
        self.view = view
        self.name = name
        self.rows = rows
        self._extent: tuple[int, int] | None = None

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
        return whole if self.rows is None else whole[self.rows]

    def read(self) -> Array:
        """The decoded elements, which must all have been written. Do not write to the array."""
        view = self.view
        if self.rows is None:
            return view.read(self.name)
        values = self.load()
        if not view.buffer.is_fully_written and not (states := self.pick(view.states())).all():
            raise TilewrightError(
                f"reads what was never written: {self.first(states == State.UNWRITTEN.value)}, "
                "expected every element to be written first"
            )
        return values

    def load(self) -> Array:
        """As `read`, whether or not they have been written."""
        view = self.view
        view.prepare(self.name)
        stored = self.pick(view.elements())
        return decode(stored, view.element_type) if view.buffer.is_raw else stored

    def write(self, values: Array) -> None:
        view, buffer = self.view, self.view.buffer
        if self.rows is None:
            view.write(values, self.name)
            return
        view.prepare(self.name)
        buffer.prepare_write()
        view.elements()[self.rows] = encode(values, view.element_type) if buffer.is_raw else values
        if not buffer.is_fully_written:
            view.states()[self.rows] = State.FILLED.value

    def add(self, values: Array) -> None:
        """Adds row by row, so that a repeated row gets each of its values. For 32-bit elements."""
        assert self.rows is not None
        self.read()
        self.view.buffer.prepare_write()
        np.add.at(self.view.elements(), self.rows, values)

    def first(self, chosen: Array) -> str:
        """Names the first element in a mask, whose leading dimensions are this part's."""
        view, buffer = self.view, self.view.buffer
        index = np.argwhere(chosen)[0][: len(view.shape)].tolist()
        if self.rows is not None:
            index[0] = int(self.rows[index[0]])
        position = view.offset + sum(i * step for i, step in zip(index, view.steps, strict=True))
        position = position * view.element_type.size // buffer.element_type.size
        return f"{[int(i) for i in np.unravel_index(position, buffer.shape)]} in {buffer.name}"

    def runs(self) -> tuple[int, int]:
        """How many contiguous runs it has, and the bytes of each."""
        view, skipped = self.view, self.rows is not None
        count, length = _runs(view.shape[skipped:], view.steps[skipped:])
        return count * (1 if self.rows is None else len(self.rows)), length * view.element_type.size

    def overlap(self, other: "Footprint") -> Array | None:
        """A mask of the elements that share a byte with `other`, or None if none does."""
        if self.view.buffer is not other.view.buffer:
            return None
        (low, high), (other_low, other_high) = self._bytes(), other._bytes()
        if high <= other_low or other_high <= low or 0 in self.shape or 0 in other.shape:
            return None
        length = other.runs()[1]
        starts = np.sort(other._addresses().reshape(-1)[:: length // other.view.element_type.size])
        own = self._addresses()
        before = np.searchsorted(starts, own + self.view.element_type.size) - 1
        shared = (before >= 0) & (starts[before] + length > own)
        return shared if shared.any() else None

    def _bytes(self) -> tuple[int, int]:
        """A range of bytes that it does not go beyond."""
        if self._extent is None:
            view = self.view
            lowest, span = _reach(view.shape, view.steps)
            start = (view.offset + lowest) * view.element_type.size
            self._extent = start, start + span * view.element_type.size
        return self._extent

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
    return a.view(f"u{a.itemsize}") != b.view(f"u{b.itemsize}")


def check_indices(indices: Array, extent: int, what: str) -> None:
    if indices.size and not 0 <= indices.min() <= indices.max() < extent:
        wrong = indices[(indices < 0) | (indices >= extent)][0]
        raise TilewrightError(
            f"has the index {wrong} for {what}, expected one within [0, {extent})"
        )


@lru_cache(maxsize=1024)
def _runs(shape: tuple[int, ...], steps: tuple[int, ...]) -> tuple[int, int]:
    step, length = coalesce(pairs_of(steps, shape))[-1]
    length = length if step == 1 and length else 1
    return prod(shape) // length, length


@lru_cache(maxsize=1024)
def _reach(shape: tuple[int, ...], steps: tuple[int, ...]) -> tuple[int, int]:
    return reach(pairs_of(steps, shape))
