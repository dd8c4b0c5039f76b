"""Many iterations of a loop nest at once: their values, and the memory that they touch.

Each loop that is vectorised has an axis, and an iteration is a lane. A value is a Python number if
every lane has the same, a `Ramp` if it is linear in the loop variables, and otherwise an array.

Nothing is proved in advance. The lanes run, their accesses are recorded, and if two turn out to
have met at an element that one wrote, their writes are undone.
"""

from collections.abc import Callable, Collection, Hashable, Sequence
from math import prod
from typing import Any, NamedTuple, TypeVar

import numpy as np
from xdsl.ir import SSAValue

from tilewright.analysis.scans import Carrier, Scan
from tilewright.hardware.numerics import Array
from tilewright.interpreter.host.elements import is_plain
from tilewright.interpreter.host.places import IDLE, Accesses, Place, Scattered, Strided
from tilewright.interpreter.host.ramps import Ramp, dense
from tilewright.interpreter.memory import Buffer, View

_Result = TypeVar("_Result")


class Conflict(Exception):
    """The lanes of the loop with this variable cannot run together. None means the outermost."""

    def __init__(self, variable: SSAValue | None = None) -> None:
        self.variable = variable


class Address(NamedTuple):
    """An element of a memref, in each lane."""

    view: View
    shift: Any
    """How far each lane's view lies beyond that one."""
    subscripts: Sequence[Any]
    scan: Scan | None = None
    """What carries a value through it along the innermost axis, if anything does."""


class Lanes:
    """One attempt to run some iterations of a nest together."""

    def __init__(self, rank: int, written: Collection[Buffer]) -> None:
        self.shape = [1] * rank
        self.mask: Array | None = None
        """Which lanes are running, if not all."""
        self.cells: dict[SSAValue, Any] = {}
        """Each lane's copy of a scalar variable in memory, or the `Conflict` to read it."""
        self.shifts: dict[SSAValue, Any] = {}
        """The `Address.shift` of each view that the nest makes."""
        self._written = written
        self._variables: list[SSAValue] = []
        """Of the loop that has each axis in use."""
        self._accesses: list[dict[Buffer, Accesses]] = []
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
        self._accesses.append({buffer: Accesses() for buffer in self._written})
        return Ramp(values.start, len(self.shape), {axis: (values.step, len(values))})

    def leave(self) -> None:
        """Fails unless the innermost loop's iterations were independent."""
        variable, inner = self._variables.pop(), self._accesses.pop()
        for buffer, accesses in inner.items():
            if accesses.cross(self.depth, self.shape):
                raise Conflict(self._outer_culprit(accesses) or variable)
            if self._accesses:
                self._accesses[-1][buffer].include(accesses)
        self.shape[self.depth] = 1

    def _outer_culprit(self, inner: Accesses) -> SSAValue | None:
        """Lanes of an innocent loop meet if those of a loop around it do, as in an elimination."""
        accesses = Accesses()
        accesses.include(inner)
        variables = enumerate(self._variables)
        return next((found for axis, found in variables if accesses.cross(axis, self.shape)), None)

    def is_along(self, scan: Scan) -> bool:
        """Whether the scan's loop has the innermost axis. If not, it is running in turn."""
        return self._variables[-1].owner is scan.op.parent

    def run_where(self, chosen: Array, run: Callable[[], _Result]) -> _Result | None:
        """Runs something in those of the running lanes that are chosen, if there are any."""
        outer = self.mask
        mask = chosen if outer is None else chosen & outer
        if not mask.any():
            return None
        self.mask = outer if chosen.all() else mask
        result, self.mask = run(), outer
        return result

    def require_uniform(self, value: Any) -> None:
        """Fails if the value may differ between lanes, and blames a loop that it varies with."""
        if isinstance(value, Ramp | np.ndarray):
            counts = zip(self._variables, np.shape(dense(value)), strict=False)
            raise Conflict(next((variable for variable, count in counts if count > 1), None))

    def undo(self) -> None:
        for restore in reversed(self._undo.values()):
            restore()

    def load(self, address: Address) -> Array:
        place = self._place(address, None)
        if (accesses := self._accesses[-1].get(address.view.buffer)) is None:
            return place.read()
        accesses.add(place, False, address.scan)
        return place.read().copy()

    def store(self, address: Address, values: Array) -> None:
        shape = list(self.shape)
        if address.scan and address.scan.carrier is Carrier.ONE_ELEMENT:
            shape[self.depth - 1], values = 1, values.take([-1], self.depth - 1)
        self._prepare_store(address, shape).write(values)

    def update(self, address: Address, combine: np.ufunc, terms: Array) -> None:
        """Combines each lane's term with its element, one lane after another."""
        place = self._prepare_store(address, self.shape)
        assert isinstance(place, Scattered)
        place.update(combine, terms)

    def _prepare_store(self, address: Address, writers: list[int]) -> Place:
        buffer, place = address.view.buffer, self._place(address, writers)
        self._accesses[-1][buffer].add(place, True, address.scan)
        if (buffer, place.extent) not in self._undo:
            self._undo[buffer, place.extent] = place.saved()
        return place

    def _place(self, address: Address, writers: list[int] | None) -> Place:
        """`writers` is the shape of the lanes that store, for a store."""
        buffer = address.view.buffer
        if not is_plain(address.view):
            raise Conflict
        if (view := self._strided(address)) is not None:
            counts = zip(self._variables, view.shape, writers or (), strict=False)
            sharing = next((variable for variable, found, count in counts if found < count), None)
            if self.mask is None and sharing is not None:
                raise Conflict(sharing)
            if self.mask is None or (sharing is None and buffer.is_fully_written):
                return Strided(view, self.mask)
        return Scattered(buffer, self._positions(address, writers or [1] * len(self.shape)))

    def _strided(self, address: Address) -> View | None:
        """None unless the address is linear, and within bounds in all lanes, idle ones too."""
        view, subscripts = address.view, address.subscripts
        if np.ndarray in map(type, (address.shift, *subscripts)):
            return None
        for index, size in zip(subscripts, view.shape, strict=True):
            low, high = index.ends() if isinstance(index, Ramp) else (index, index)
            if low < 0 or high >= size:
                return None
        offset, steps, shape = view.offset, [0] * len(self.shape), [1] * len(self.shape)
        for index, stride in zip((address.shift, *subscripts), (1, *view.steps), strict=True):
            if isinstance(index, Ramp):
                for axis, (step, count) in index.axes.items():
                    steps[axis] += step * stride
                    shape[axis] = count
                index = index.first
            offset += index * stride
        return View(view.buffer, view.element_type, offset, tuple(shape), tuple(steps))

    def _positions(self, address: Address, shape: Sequence[int]) -> Array:
        view, subscripts = address.view, map(dense, address.subscripts)
        positions = np.full(shape, view.offset) + dense(address.shift)
        is_active = True if self.mask is None else self.mask
        for index, size, stride in zip(subscripts, view.shape, view.steps, strict=True):
            if np.any(((index < 0) | (index >= size)) & is_active):
                raise Conflict
            positions = positions + index * stride
        return np.where(is_active, positions, IDLE)
