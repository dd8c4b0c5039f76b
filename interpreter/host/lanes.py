"""The state of a vectorised loop nest: its lanes, their mask, and the memory that they touch.

Each vectorised loop has an axis, and each iteration is a lane. A value is a Python number if it is
uniform, a `Ramp` if it is linear in the loop variables, and otherwise an array.

Execution is speculative. Stores go straight to memory, with an undo log, and accesses are checked
for conflicts when each loop ends.
"""

from collections.abc import Callable, Collection, Hashable, Sequence
from math import prod
from typing import Any, NamedTuple, TypeVar

import numpy as np
from xdsl.ir import SSAValue

from tilewright.analysis.scans import Carrier, Scan
from tilewright.hardware.numerics import Array
from tilewright.interpreter.host.elements import is_plain
from tilewright.interpreter.host.lane_accesses import (
    IDLE,
    AccessLog,
    LaneAccess,
    ScatteredAccess,
    StridedAccess,
)
from tilewright.interpreter.host.ramps import Ramp, dense
from tilewright.interpreter.memory import Buffer, View

_Result = TypeVar("_Result")


class Conflict(Exception):
    """The loop with this variable cannot be vectorised. None means the outermost."""

    def __init__(self, variable: SSAValue | None = None) -> None:
        self.variable = variable


class Address(NamedTuple):
    """An element of a memref, in each lane."""

    view: View
    shift: Any
    """Each lane's offset from `view`, where a subview's offsets vary between lanes."""
    subscripts: Sequence[Any]
    scan: Scan | None = None
    """The scan along the innermost axis that this access belongs to, if any."""


class Lanes:
    """One speculative, vectorised run of some iterations of a nest."""

    def __init__(self, rank: int, written: Collection[Buffer]) -> None:
        self.shape = [1] * rank
        self.mask: Array | None = None
        """Which lanes are running, if not all."""
        self.cells: dict[SSAValue, Any] = {}
        """The privatised value of each scalar in memory or, until it is set, a `Conflict`."""
        self.shifts: dict[SSAValue, Any] = {}
        """The `Address.shift` of each view that the nest makes."""
        self._written = written
        self._variables: list[SSAValue] = []
        """The loop variable of each axis in use."""
        self._accesses: list[dict[Buffer, AccessLog]] = []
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
        self._accesses.append({buffer: AccessLog() for buffer in self._written})
        return Ramp(values.start, len(self.shape), {axis: (values.step, len(values))})

    def leave(self) -> None:
        """Fails unless the innermost loop's iterations were independent."""
        variable, inner = self._variables.pop(), self._accesses.pop()
        for buffer, accesses in inner.items():
            if accesses.has_conflict(self.depth, self.shape):
                raise Conflict(self._outer_conflict(accesses) or variable)
            if self._accesses:
                self._accesses[-1][buffer].include(accesses)
        self.shape[self.depth] = 1

    def _outer_conflict(self, inner: AccessLog) -> SSAValue | None:
        """The outer loop whose own conflict showed up in this one, as in an elimination."""
        accesses = AccessLog()
        accesses.include(inner)
        variables = enumerate(self._variables)
        return next(
            (found for axis, found in variables if accesses.has_conflict(axis, self.shape)), None
        )

    def is_along(self, scan: Scan) -> bool:
        """Whether the scan's loop has the innermost axis. If not, it is running sequentially."""
        return self._variables[-1].owner is scan.op.parent

    def run_where(self, chosen: Array, run: Callable[[], _Result]) -> _Result | None:
        """Calls `run` with the mask narrowed to `chosen`, unless that leaves no lane."""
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

    def on_undo(self, key: Hashable, restore: Callable[[], None]) -> None:
        """Only the first for a key counts."""
        self._undo.setdefault(key, restore)

    def undo(self) -> None:
        for restore in reversed(self._undo.values()):
            restore()

    def load(self, address: Address) -> Array:
        access = self._access(address, None)
        if (accesses := self._accesses[-1].get(address.view.buffer)) is None:
            return access.read()
        accesses.add(access, False, address.scan)
        return access.read().copy()

    def store(self, address: Address, values: Array) -> None:
        shape = list(self.shape)
        if address.scan and address.scan.carrier is Carrier.ONE_ELEMENT:
            shape[self.depth - 1], values = 1, values.take([-1], self.depth - 1)
        self._prepare_store(address, shape).write(values)

    def update(self, address: Address, combine: np.ufunc, terms: Array) -> None:
        """A scatter-reduce: combines each lane's term into its element, in lane order."""
        access = self._prepare_store(address, self.shape)
        assert isinstance(access, ScatteredAccess)
        access.update(combine, terms)

    def _prepare_store(self, address: Address, writers: list[int]) -> LaneAccess:
        buffer, access = address.view.buffer, self._access(address, writers)
        self._accesses[-1][buffer].add(access, True, address.scan)
        if (buffer, access.extent) not in self._undo:
            self._undo[buffer, access.extent] = access.snapshot()
        return access

    def _access(self, address: Address, writers: list[int] | None) -> LaneAccess:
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
                return StridedAccess(view, self.mask)
        return ScatteredAccess(buffer, self._positions(address, writers or [1] * len(self.shape)))

    def _strided(self, address: Address) -> View | None:
        """None unless the address is linear, and within bounds in all lanes, idle ones too."""
        view, subscripts = address.view, address.subscripts
        if np.ndarray in map(type, (address.shift, *subscripts)):
            return None
        for index, size in zip(subscripts, view.shape, strict=True):
            low, high = index.value_range() if isinstance(index, Ramp) else (index, index)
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
