"""Many iterations of a loop nest at once: their values, and the memory that they touch.

Each loop that is vectorised has an axis, and an iteration is a lane. A value is a Python number if
every lane has the same, a `Ramp` if it is linear in the loop variables, and otherwise an array.

Nothing is proved in advance. The lanes run, their accesses are recorded, and if two turn out to
have met at an element that one wrote, their writes are undone.
"""

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any, TypeAlias

import numpy as np
from xdsl.ir import SSAValue

from tilewright.hardware.numerics import Array
from tilewright.interpreter.host.elements import is_plain
from tilewright.interpreter.host.ramps import Ramp, dense
from tilewright.interpreter.memory import Buffer, State, View

_INACTIVE = -1


class Conflict(Exception):
    """The lanes of the loop with this variable cannot run together. None means the outermost."""

    def __init__(self, variable: SSAValue | None = None) -> None:
        self.variable = variable


class _Strided:
    """The elements that the lanes reach, at a fixed step along each axis."""

    def __init__(self, view: View) -> None:
        self._view = view
        self.key: Hashable = (view.offset, view.shape, view.steps)

    def positions(self) -> Array:
        view = self._view
        axes = zip(range(len(view.shape)), view.steps, view.shape, strict=True)
        return Ramp(view.offset, len(view.shape), {a: (s, n) for a, s, n in axes}).dense()

    def is_private(self, shape: Sequence[int]) -> bool:
        """Whether it is clear that no two of these lanes share an element."""
        span = 0
        for step, count in sorted(zip(map(abs, self._view.steps), shape, strict=True)):
            if count > 1 and step <= span:
                return False
            span += step * (count - 1)
        return True

    def read(self) -> Array:
        return self._view.read()

    def write(self, values: Array) -> None:
        self._view.write(values)

    def saved(self) -> Callable[[], None]:
        view = self._view
        values = view.load().copy()
        states = None if view.buffer.is_fully_written else view.states().copy()

        def restore() -> None:
            view.write(values)
            if states is not None:
                view.states()[...] = states

        return restore


class _Scattered:
    """Any elements. A lane that is masked off has none."""

    def __init__(self, buffer: Buffer, positions: Array) -> None:
        self._buffer, self._positions = buffer, positions
        self._is_active = positions != _INACTIVE
        self._active = positions[self._is_active]

    @property
    def key(self) -> Hashable:
        return self._positions.shape, self._positions.tobytes()

    def positions(self) -> Array:
        return self._positions

    def is_private(self, shape: Sequence[int]) -> bool:
        return False

    def read(self) -> Array:
        buffer = self._buffer
        if not (buffer.is_fully_written or buffer.states[self._active].all()):
            raise Conflict
        # An idle lane gets a value that any op can work on.
        return np.where(self._is_active, buffer.data[self._positions], 1)

    def write(self, values: Array) -> None:
        buffer = self._buffer
        buffer.prepare_write()
        buffer.data[self._active] = np.broadcast_to(values, self._positions.shape)[self._is_active]
        if not buffer.is_fully_written:
            buffer.states[self._active] = State.FILLED.value

    def saved(self) -> Callable[[], None]:
        buffer, active = self._buffer, self._active
        values = buffer.data[active]
        states = None if buffer.is_fully_written else buffer.states[active]

        def restore() -> None:
            buffer.prepare_write()
            buffer.data[active] = values
            if states is not None:
                buffer.states[active] = states

        return restore


_Place: TypeAlias = _Strided | _Scattered


@dataclass
class _Accesses:
    """Of one buffer, each once."""

    touched: dict[Hashable, _Place] = field(default_factory=dict[Hashable, _Place])
    written: dict[Hashable, _Place] = field(default_factory=dict[Hashable, _Place])

    def cross(self, axis: int, shape: Sequence[int]) -> bool:
        """Whether an element is written at one position along `axis` and touched at another."""
        first, *others = self.touched.values()
        if not self.written or (not others and first.is_private(shape)):
            return False
        lanes = Ramp(0, len(shape), {axis: (1, shape[axis])}).dense()
        found = {key: np.broadcast_arrays(p.positions(), lanes) for key, p in self.touched.items()}
        # The entry after the last element takes the lanes that are masked off.
        owners = np.empty(max(int(at.max()) for at, _ in found.values()) + 2, np.int32)
        for positions, _ in found.values():
            owners[positions] = _INACTIVE
        for positions, lane in (found[key] for key in self.written):
            owners[positions] = lane
        owners[_INACTIVE] = _INACTIVE
        return any(
            (((owner := owners[positions]) != lane) & (owner != _INACTIVE)).any()
            for positions, lane in found.values()
        )


class Lanes:
    """One attempt to run some iterations of a nest together."""

    def __init__(self, rank: int, written: Collection[Buffer]) -> None:
        self.shape = [1] * rank
        self.mask: Array | None = None
        """Which lanes are in the branch that is running, if not all."""
        self.cells: dict[SSAValue, Any] = {}
        """Each lane's copy of a scalar variable in memory, or the `Conflict` to read it."""
        self._written = written
        self._variables: list[SSAValue] = []
        self._accesses: list[dict[Buffer, _Accesses]] = []
        self._undo: dict[Hashable, Callable[[], None]] = {}

    @property
    def count(self) -> int:
        return prod(self.shape)

    @property
    def depth(self) -> int:
        """How many axes are in use."""
        return len(self._variables)

    def enter(self, variable: SSAValue, values: range) -> Ramp:
        """Gives a loop the next axis, and returns the value of its variable."""
        axis = self.depth
        self.shape[axis] = len(values)
        self._variables.append(variable)
        self._accesses.append({buffer: _Accesses() for buffer in self._written})
        return Ramp(values.start, len(self.shape), {axis: (values.step, len(values))})

    def leave(self) -> None:
        """Fails unless the innermost loop's iterations were independent."""
        variable, inner = self._variables.pop(), self._accesses.pop()
        for buffer, accesses in inner.items():
            if accesses.touched and accesses.cross(self.depth, self.shape):
                raise Conflict(variable)
            if self._accesses:
                self._accesses[-1][buffer].touched |= accesses.touched
                self._accesses[-1][buffer].written |= accesses.written
        self.shape[self.depth] = 1

    def undo(self) -> None:
        for restore in reversed(self._undo.values()):
            restore()

    def load(self, view: View, subscripts: Sequence[Any]) -> Array:
        place = self._place(view, subscripts, False)
        if (accesses := self._accesses[-1].get(view.buffer)) is None:
            return place.read()
        accesses.touched[place.key] = place
        return place.read().copy()

    def store(self, view: View, subscripts: Sequence[Any], values: Array) -> None:
        place = self._place(view, subscripts, True)
        accesses, key = self._accesses[-1][view.buffer], place.key
        accesses.touched[key] = accesses.written[key] = place
        if (view.buffer, key) not in self._undo:
            self._undo[view.buffer, key] = place.saved()
        place.write(values)

    def _place(self, view: View, subscripts: Sequence[Any], is_store: bool) -> _Place:
        if not is_plain(view):
            raise Conflict
        if self.mask is not None or np.ndarray in map(type, subscripts):
            return _Scattered(view.buffer, self._positions(view, subscripts, is_store))
        offset, steps, shape = view.offset, [0] * len(self.shape), [1] * len(self.shape)
        for index, size, stride in zip(subscripts, view.shape, view.steps, strict=True):
            low = high = first = index
            if isinstance(index, Ramp):
                first, (low, high) = index.first, index.ends()
                for axis, (step, count) in index.axes.items():
                    steps[axis] += step * stride
                    shape[axis] = count
            if low < 0 or high >= size:
                raise Conflict
            offset += first * stride
        if is_store and shape != self.shape:
            raise Conflict(
                next(v for a, v in enumerate(self._variables) if shape[a] < self.shape[a])
            )
        return _Strided(View(view.buffer, view.element_type, offset, tuple(shape), tuple(steps)))

    def _positions(self, view: View, subscripts: Sequence[Any], is_store: bool) -> Array:
        positions = np.full(self.shape if is_store else [1] * len(self.shape), view.offset)
        is_active = True if self.mask is None else self.mask
        for index, size, stride in zip(map(dense, subscripts), view.shape, view.steps, strict=True):
            if np.any(((index < 0) | (index >= size)) & is_active):
                raise Conflict
            positions = positions + index * stride
        return np.where(is_active, positions, _INACTIVE)
