"""Buffers, strided views of them, and what has been written where."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from itertools import count
from math import prod
from typing import Protocol

import numpy as np

from tilewright.hardware.element_types import BF16, F32, ElementType
from tilewright.hardware.neuron.addresses import Placement
from tilewright.hardware.neuron.tiles import Memory
from tilewright.hardware.numerics import (
    Array,
    cast,
    decode,
    decoded_dtype,
    encode,
    is_exact,
    storage_dtype,
)
from tilewright.hardware.strides import is_contiguous, row_major_steps
from tilewright.interpreter.addresses import AddressSpace
from tilewright.interpreter.origins import Shadow
from tilewright.interpreter.strided import strided
from tilewright.support.diagnostics import Diagnostic, TilewrightError
from tilewright.support.limits import MAX_ARRAY_ELEMENTS

_MOST_DERIVED = 16
"""How many times its own bytes a buffer may keep in things made from it."""
_new_version = count().__next__


class State(IntEnum):
    """What an element holds. Outside PSUM, only the first two occur."""

    UNWRITTEN = 0
    """Outside PSUM, so is what has an origin. In PSUM that keeps its state, for the matmuls."""
    FILLED = 1
    BLANK = 2
    """Filled with something that a matmul's first write may replace: zeros, or an argument."""
    SUM = 3
    MARKED = 4
    """A sum that the next matmul of its accumulation group adds onto."""


_UNWRITTEN, _PSUM = State.UNWRITTEN, Memory.PSUM  # A member is slow to look up.


def check_array_shape(shape: tuple[int, ...]) -> None:
    if min(shape, default=0) < 0 or prod(shape) > MAX_ARRAY_ELEMENTS:
        raise TilewrightError(
            f"has the shape {list(shape)}, expected from 0 to {MAX_ARRAY_ELEMENTS:,} elements"
        )


@lru_cache(maxsize=1024)
def _bytes_of(
    memory: Memory, element_type: ElementType, shape: tuple[int, ...]
) -> tuple[int, int, int]:
    """Of a buffer, of each of its partitions, and `Home.row_bytes`."""
    check_array_shape(shape)
    size, row = element_type.size, shape[1:] if memory.is_on_chip else shape[-1:]
    return prod(shape) * size, prod(shape[1:]) * size, max(prod(row) * size, 1)


@lru_cache(maxsize=1024)
def _consecutive(shape: tuple[int, ...], steps: tuple[int, ...]) -> int:
    """How many elements a view has if they follow one another in memory, and otherwise -1."""
    return prod(shape) if is_contiguous(steps, shape) else -1


@dataclass(eq=False, slots=True)
class Home:
    """Where a buffer lies. Unlike the buffer, it is cheap to keep."""

    name: str
    memory: Memory
    place: Placement | None
    row_bytes: int
    """On chip, of one partition; elsewhere, of the last dimension."""


class LateReader(Protocol):
    """Has put off reading some buffers."""

    def read_now(self, buffer: "Buffer") -> None:
        """The buffer is about to change."""


class Buffer:
    """One allocation or argument.

    Its elements stay decoded, so that arithmetic goes straight to BLAS. The first time that it is
    viewed as another type, it changes to raw bytes for good, with a state for each byte.
    """

    def __init__(
        self,
        name: str,
        memory: Memory,
        element_type: ElementType,
        shape: tuple[int, ...],
        contents: Array | Callable[[], Array] | None = None,
        place: Placement | None = None,
    ) -> None:
        """`contents` are decoded values, or make them when they are first needed. They are copied
        before the first write, not changed. For bf16, they may also be as stored, in one piece.
        """
        self.name = name
        self.memory = memory
        self.element_type = element_type
        self.shape = shape
        self.byte_count, self.partition_bytes, row_bytes = _bytes_of(memory, element_type, shape)
        self.home = Home(name, memory, place, row_bytes)
        self.entering: AddressSpace | None = None
        """Where it moves in with its next write, if it has a place and is not there."""
        self.overlap: tuple[str, Placement] | None = None
        """The tile that has last overwritten it."""
        self.is_raw = False
        self.is_freed = False
        self.is_private = False
        """Whether one core of a launch has allocated it."""
        self.is_borrowed = contents is not None
        self.was_stored_to = False
        self.version = _new_version()
        """Changes with each write, and no other buffer ever has the same."""
        self.open_groups: list[int] = []
        """For each unstopped group in a PSUM tile, a bit for each partition of each bank."""
        self.late_readers: set[LateReader] = set()
        self.shadow: Shadow | None = None
        """None unless it may hold something that was made from unwritten elements."""
        self._states: Array | None = None
        """None while every element is in the state `_uniform`."""
        self._partial_writes = 0
        self._derived: dict[Hashable, Array] = {}
        self._derived_bytes = 0
        self._conversions = 0
        """How many elements have been converted since the last write."""
        self._contents = contents
        self._data: Array | None = None
        self._uniform = (
            _UNWRITTEN if contents is None else State.BLANK if memory is _PSUM else State.FILLED
        )

    @property
    def data(self) -> Array:
        if self._data is None:
            contents, self._contents = self._contents, None
            if contents is None:
                self._data = np.empty(prod(self.shape), decoded_dtype(self.element_type))
            else:
                flat = (contents() if callable(contents) else contents).ravel()
                self._data = decode(flat, BF16) if _is_compact(flat, self.element_type) else flat
        return self._data

    @property
    def compact(self) -> Array | None:
        """Its bf16 elements as stored, until something needs all of them decoded.

        They take half the memory, and a copy of them half the time.
        """
        found = self._contents
        if found is None or callable(found):
            return None
        return found if _is_compact(found, self.element_type) else None

    @property
    def pending(self) -> object:
        """What `data` will be made from, if that has yet to happen."""
        return self._contents

    def replace(self, contents: Array | Callable[[], Array], state: State) -> None:
        """Writes every element, after `prepare_write`. It keeps `contents`, and may change them."""
        self._data = None
        self._contents, self._states, self._uniform, self.shadow = contents, None, state, None

    def move_in(self) -> None:
        if self.entering is not None and self.home.place is not None:
            self.entering.move_in(self, self.home.place)
            self.entering = None

    def evict(self, space: AddressSpace, name: str, place: Placement) -> None:
        self.entering, self.overlap, self.shadow = space, (name, place), None
        self._states, self._uniform, self.open_groups = None, State.UNWRITTEN, []

    def check_not_overwritten(self) -> None:
        if self.overlap and self.home.place and not self.is_fully_written:
            name, place = self.overlap
            raise TilewrightError(
                f"needs {self.name}, at {self.home.place}, but {name}, at {place}, overlaps it and "
                f"has been written since; expected {place.clear_of(self.home.place)} for {name}"
            )

    def view(self) -> "View":
        return View(self, self.element_type, 0, self.shape, row_major_steps(self.shape), True)

    @property
    def is_fully_written(self) -> bool:
        """May be false although every element has been written, but not for long."""
        return self._states is None and self._uniform is not _UNWRITTEN and not self.shadow

    @property
    def common_state(self) -> State | None:
        """That of every element, if it is known that they have the same."""
        return self._uniform if self._states is None else None

    @property
    def states(self) -> Array:
        if self._states is None:
            self._states = np.full(len(self.data), self._uniform.value, np.uint8)
        return self._states

    def set_states(self, view: "View", state: State) -> None:
        if self.shadow:
            view.of(self.shadow.origins)[...] = 0
            if view.fills_buffer:
                self.shadow = None
        if self._states is None and self._uniform is state:
            return
        if view.fills_buffer:
            self._states, self._uniform = None, state
            return
        view.states()[...] = state.value
        self._partial_writes += view.size * (view.element_type.size if self.is_raw else 1)
        # Looking only this often keeps the cost in proportion to the writes.
        if self._partial_writes >= len(self.data):
            self._partial_writes = 0
            if (self.states == state.value).all():
                self._states, self._uniform = None, state
            if self.shadow and not self.shadow.origins.any():
                self.shadow = None

    def prepare_write(self) -> None:
        if self.entering is not None:
            self.move_in()
        while self.late_readers:
            self.late_readers.pop().read_now(self)
        if self.is_borrowed:
            is_copied_by_decoding = self.compact is not None
            self._data = self.data if is_copied_by_decoding else self.data.copy()
            self.is_borrowed = False
        self.was_stored_to, self.version, self._conversions = True, _new_version(), 0
        if self._derived:
            self._derived, self._derived_bytes = {}, 0

    def converted(self, target: ElementType, wanted: int) -> Array | None:
        """All the elements as `target`, once converting them piece by piece has cost as much."""
        self._conversions += wanted
        if self.is_raw or not self.is_fully_written or self._conversions <= len(self.data):
            return None
        return self.derived(target, lambda: cast(self.data, self.element_type, target))

    def derived(self, key: Hashable, make: Callable[[], Array]) -> Array:
        """Something made from its elements, which is kept until the next write."""
        if key not in self._derived:
            if self._derived_bytes > _MOST_DERIVED * self.byte_count:
                self._derived, self._derived_bytes = {}, 0
            self._derived[key] = made = make()
            self._derived_bytes += made.nbytes
        return self._derived[key]

    def allow_view_as(self, element_type: ElementType) -> None:
        if self.is_raw or element_type is self.element_type:
            return
        if self._states is not None:
            self._states = np.repeat(self._states, self.element_type.size)
        if shadow := self.shadow:
            self.shadow = Shadow(np.repeat(shadow.origins, self.element_type.size), shadow.reads)
        self._data = encode(self.data, self.element_type).view(np.uint8)
        self.is_raw = True


@dataclass(eq=False, slots=True)
class View:
    """The run-time value of a memref. The offset and steps count elements of `element_type`."""

    buffer: Buffer
    element_type: ElementType
    offset: int
    shape: tuple[int, ...]
    steps: tuple[int, ...]
    is_whole: bool = False
    fault: Diagnostic | None = None
    """Why the view is out of bounds. That is an error only if the view is used."""

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def partition_elements(self) -> int:
        return self.buffer.partition_bytes // self.element_type.size

    @property
    def fills_buffer(self) -> bool:
        """Whether it has every byte of its buffer, in order."""
        elements = _consecutive(self.shape, self.steps)
        return elements * self.element_type.size == self.buffer.byte_count

    def row(self, index: int) -> "View":
        """One position of its first axis, which stays as an axis of length 1."""
        first, shape = self.offset + index * self.steps[0], (1, *self.shape[1:])
        return View(self.buffer, self.element_type, first, shape, self.steps, fault=self.fault)

    def read(self, name: str = "an operand") -> Array:
        """The decoded elements, which must all have been written. Do not write to the array."""
        self.check_written(name)
        return self.load()

    def derived(self, key: Hashable, make: Callable[[], Array]) -> Array:
        """As `Buffer.derived`, for something made from this view's elements."""
        place = (self.element_type, self.offset, self.shape, self.steps)
        return self.buffer.derived((place, key), make)

    def snapshot(self, name: str = "a copy") -> "View":
        """A view of a new buffer, which holds what this view holds now."""
        values = np.array(self.load(), order="C")
        return Buffer(name, self.buffer.memory, self.element_type, self.shape, values).view()

    def check_written(self, name: str) -> None:
        self.prepare(name)
        if (missing := self.unwritten()) is None:
            return
        shadow, origins = self.buffer.shadow, self.origins()
        if shadow and origins is not None and (made := missing & (origins != 0)).any():
            raise TilewrightError(
                f"needs what is made from unwritten elements: {self.describe(name, made)}, "
                "expected none in a result, an index or an address",
                notes=shadow.reads.notes(origins[made]),
            )
        self.buffer.check_not_overwritten()
        raise TilewrightError(
            f"reads what was never written: {self.describe(name, missing)}, "
            "expected every element to be written first"
        )

    def unwritten(self) -> Array | None:
        """A mask of the elements that were never written, or are made from such, if it has any."""
        if self.buffer.is_fully_written:
            return None
        states = self.states()
        origins = self.origins() if self.buffer.memory is Memory.PSUM else None
        if origins is None and states.all():
            return None
        missing = self._for_elements(states == State.UNWRITTEN.value)
        return missing if origins is None else missing | (origins != 0)

    def origins(self) -> Array | None:
        """Where each element was first read unwritten, or 0. None if they would all be 0."""
        if not self.buffer.shadow or not (found := self.of(self.buffer.shadow.origins)).any():
            return None
        return self._for_elements(found.copy())

    def fill_unwritten(self, missing: Array, is_poison: bool) -> None:
        """Puts 0 in its `unwritten` elements, or else NaN or all ones. No written byte changes."""
        if self.buffer.is_raw:
            is_missing = self.states() == State.UNWRITTEN.value
            np.copyto(self.of(self.buffer.data), np.uint8(0xFF * is_poison), where=is_missing)
        else:
            filler = (np.nan if self.element_type.is_float else -1) if is_poison else 0
            np.copyto(self.elements(), np.array(filler), "unsafe", missing)

    def load_as(self, target: ElementType) -> Array:
        """As `load`, rounded to `target`."""
        source = self.element_type
        if source is BF16 and target in (BF16, F32) and (compact := self.compact()) is not None:
            return decode(compact, BF16)
        values = self.load()
        if is_exact(source, target):
            return values
        if (all_of := self.buffer.converted(target, self.size)) is None:
            return cast(values, source, target)
        return strided(all_of, all_of.dtype, self.offset, self.shape, self.steps)

    def compact(self) -> Array | None:
        """As `load`, but as stored, if its buffer is still `compact`."""
        if (found := self.buffer.compact) is None:
            return None
        return strided(found, np.uint16, self.offset, self.shape, self.steps)

    def copy_from(self, source: "View") -> None:
        """Copies what `source.load` gives. A whole bf16 tile stays compact, if its source is."""
        self.prepare("dst")
        if self.may_be_compact and (compact := source.compact()) is not None:
            self.write_compact(compact.copy())
        else:
            self.write(source.load_as(self.element_type).reshape(self.shape), "dst")

    @property
    def may_be_compact(self) -> bool:
        return self.element_type is BF16 and not self.buffer.is_raw and self.fills_buffer

    def write_compact(self, stored: Array) -> None:
        """For a prepared view that `may_be_compact`. It keeps the array."""
        self.buffer.prepare_write()
        self.buffer.replace(stored.reshape(-1), State.FILLED)

    def load(self) -> Array:
        """As `read`, with no checks."""
        elements = self.elements()
        return decode(elements, self.element_type) if self.buffer.is_raw else elements

    def write(self, values: Array, name: str = "an operand", state: State = State.FILLED) -> None:
        """Stores decoded values that `element_type` holds exactly; see `numerics.cast`."""
        elements = self.overwrite(name, state)
        elements[...] = encode(values, self.element_type) if self.buffer.is_raw else values

    def overwrite(self, name: str, state: State = State.FILLED) -> Array:
        """As `elements`, for a caller that goes on to write every one of them."""
        self.prepare(name)
        self.buffer.prepare_write()
        self.buffer.set_states(self, state)
        return self.elements()

    def states(self) -> Array:
        """The state of each element; in a raw buffer, with a last axis for its bytes."""
        return self.of(self.buffer.states)

    def of(self, flat: Array) -> Array:
        """Its part of an array that is laid out as its buffer's states are."""
        if not self.buffer.is_raw:
            return strided(flat, flat.dtype, self.offset, self.shape, self.steps)
        size = self.element_type.size
        steps = (*(step * size for step in self.steps), 1)
        return strided(flat, flat.dtype, self.offset * size, (*self.shape, size), steps)

    def _for_elements(self, found: Array) -> Array:
        return found.max(axis=-1) if self.buffer.is_raw else found

    def describe(self, name: str, chosen: Array) -> str:
        """Says how many elements a mask, shaped like `states()`, has, and which is the first."""
        chosen = chosen if chosen.shape == self.shape else chosen.max(axis=-1)
        first = self.name_element([int(i) for i in np.unravel_index(chosen.argmax(), self.shape)])
        count = np.count_nonzero(chosen)
        return f"{count} of the {self.size} elements of {name}, the first at {first}"

    def name_element(self, index: Sequence[int]) -> str:
        """By its subscripts in the buffer."""
        element = self.offset + sum(i * step for i, step in zip(index, self.steps, strict=True))
        element = element * self.element_type.size // self.buffer.element_type.size
        subscripts = [int(i) for i in np.unravel_index(element, self.buffer.shape)]
        return f"{subscripts} in {self.buffer.name}"

    def check_usable(self, name: str) -> None:
        if self.fault is not None:
            raise TilewrightError(self.fault.message, notes=self.fault.notes)
        if self.buffer.is_freed:
            raise TilewrightError(f"{name} lies in {self.buffer.name}, which has been deallocated")

    def prepare(self, name: str) -> None:
        buffer = self.buffer
        if self.fault or buffer.is_freed or self.element_type is not buffer.element_type:
            self.check_usable(name)
            buffer.allow_view_as(self.element_type)

    def elements(self) -> Array:
        data = (buffer := self.buffer).data
        dtype = storage_dtype(self.element_type) if buffer.is_raw else data.dtype
        return strided(data, dtype, self.offset, self.shape, self.steps)


def _is_compact(contents: Array, element_type: ElementType) -> bool:
    return element_type is BF16 and contents.itemsize == BF16.size
