"""A happens-before race detector for the memory that several cores or subcores reach.

Subcores run one after another, so a racy kernel would otherwise just get one of its possible
results. Only barriers order accesses, so a subcore's logical clock is its epoch: the number of
barriers that it has passed. Two accesses are concurrent if they are from different cores, or from
different subcores of one core in the same epoch.

In a kernel that signals semaphores, any two subcores may be ordered. Signals and waits then end
epochs too, and each access carries a vector clock. That knows only the signals sent so far, so what
it lets pass is checked again when the kernel has ended. The two NeuronCores of a Trainium launch
have such clocks too, since they may use their pipes in different orders.

Concurrent accesses to one element race unless both read, both add, or no order could change a
value. That last holds for a write of the value that a concurrent access read or wrote, and for a
read that is ordered after some write of the value that every concurrent write stores.

Shadow memory gives each element a history: the earlier accesses that a later one could race with
or be ordered after. Histories are interned, as Eraser's locksets are, so the shadow holds small
integers and a run of elements with one history is checked once. A buffer that is only read, or
only written in disjoint dense pieces, keeps a log and needs no shadow.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from enum import IntEnum, auto
from math import gcd
from typing import Any, Generic, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from tilewright.hardware.numerics import Array
from tilewright.interpreter.footprints import Footprint, differ
from tilewright.interpreter.memory import Buffer, View
from tilewright.interpreter.strided import strided
from tilewright.support.diagnostics import Location, TilewrightError, note

_Op = TypeVar("_Op", bound=Hashable)


class Access(IntEnum):
    READ = auto()
    WRITE = auto()
    ADD = auto()
    """Taken to be atomic, so that adds do not race with each other."""


_VERBS = {Access.READ: "reads", Access.WRITE: "writes", Access.ADD: "adds to"}
CONFLICTS = {
    Access.READ: (Access.WRITE, Access.ADD),
    Access.WRITE: (Access.WRITE, Access.READ, Access.ADD),
    Access.ADD: (Access.WRITE, Access.READ),
}


class Member(Hashable, Protocol):
    """A subcore. It prints as messages name it."""

    @property
    def core(self) -> int: ...


VectorClock: TypeAlias = tuple[tuple[Member, int], ...]
"""For each subcore, the last of its epochs that is known to be over."""


class Event(NamedTuple):
    """One access, with who makes it and when."""

    access: Access
    subcore: Member
    epoch: int
    op: Any
    is_resumed: bool = False
    """Whether it is a copy that was still in flight when the epoch before ended."""
    after: VectorClock | None = None
    """None if only barriers order the kernel's subcores."""

    def follows(self, other: "Event") -> bool:
        return self.subcore == other.subcore or any(
            subcore == other.subcore and epoch >= other.epoch for subcore, epoch in self.after or ()
        )

    def is_concurrent(self, other: "Event") -> bool:
        if self.after is not None:
            return not (self.follows(other) or other.follows(self))
        if self.subcore.core != other.subcore.core:
            return True
        return self.subcore != other.subcore and self.epoch == other.epoch


_Concurrency: TypeAlias = Callable[[Event, Event], bool]
"""Whether nothing orders an access before a later one."""


class _History(NamedTuple):
    """Of one element, oldest first."""

    current: tuple[Event, ...] = ()
    """The reads and writes of the value that it has now."""
    stale: tuple[Event, ...] = ()
    """Those of earlier values, and the adds."""

    def racing(
        self, event: Event, changes: bool, is_concurrent: _Concurrency = Event.is_concurrent
    ) -> Iterator[Event]:
        """The accesses that race with `event`, which `changes` the element's value or not."""
        is_benign = not changes and (
            event.access is Access.WRITE
            or any(e.access is Access.WRITE and not is_concurrent(e, event) for e in self.current)
        )
        events = self.stale if is_benign else self.current + self.stale
        conflicts = (e for access in CONFLICTS[event.access] for e in events if e.access is access)
        return (other for other in conflicts if is_concurrent(other, event))

    def after(self, event: Event, changes: bool) -> "_History":
        current, stale = ((), self.stale + self.current) if changes else self
        if event.is_resumed:
            # A barrier does not order a copy in flight, so nothing may rely on its start.
            start = event._replace(epoch=event.epoch - 1)
            current = tuple(e for e in current if e._replace(is_resumed=True) != start)
        if event.access is Access.ADD:
            return _History((), _witnesses((*stale, event), event, keeps_writers=False))
        return _History(
            _witnesses((*current, event), event, keeps_writers=True),
            _witnesses(stale, event, keeps_writers=False),
        )


def _are_apart(a: Event, b: Event) -> bool:
    return a.subcore != b.subcore


def _witnesses(events: tuple[Event, ...], now: Event, keeps_writers: bool) -> tuple[Event, ...]:
    """Drops the events that tell a later access nothing more than the others do.

    Time only moves on, core by core and epoch by epoch. So one event of each kind stands for all
    those of earlier cores, and one for this core's earlier epochs. In this epoch it takes two
    subcores, so that each finds another; but each writer of the current value may read it back.
    With vector clocks, each subcore's last event of each kind is needed, and its first write of the
    current value, which a reader may be ordered after.
    """
    if now.after is not None:
        last = {(event.access, event.subcore): event for event in events}
        first = {e.subcore: e for e in events[::-1] if keeps_writers and e.access is Access.WRITE}
        return tuple(dict.fromkeys((*first.values(), *last.values())))
    groups = defaultdict[tuple[Access, bool, bool], dict[Member, Event]](dict)
    for event in events:
        is_same_core = event.subcore.core == now.subcore.core
        is_now = is_same_core and event.epoch == now.epoch
        kept = groups[event.access, is_same_core, is_now]
        if len(kept) < 1 + is_now or (
            is_same_core and keeps_writers and event.access is Access.WRITE
        ):
            kept.setdefault(event.subcore, event)
    return tuple(event for kept in groups.values() for event in kept.values())


class _Shadow:
    """The number of a history for every `_unit` bytes of one buffer."""

    def __init__(self, buffer: Buffer) -> None:
        self._unit = buffer.element_type.size
        self._cells: Array = np.zeros(buffer.byte_count // self._unit, np.uint8)

    def of(self, view: View, largest: int = 0) -> Array:
        """The view's cells, wide enough for `largest`, with a last axis for each element's."""
        size = view.element_type.size
        if (unit := gcd(size, self._unit)) < self._unit:
            self._cells, self._unit = np.repeat(self._cells, self._unit // unit), unit
        if largest >> 8 * self._cells.itemsize:
            self._cells = self._cells.astype(np.min_scalar_type(largest))
        each = size // unit
        steps = (*(step * each for step in view.steps), 1)
        return strided(
            self._cells, self._cells.dtype, view.offset * each, (*view.shape, each), steps
        )


class _Log:
    """The accesses to a buffer while it is only read, or only written in disjoint dense pieces."""

    def __init__(self) -> None:
        self.entries: list[tuple[Footprint, Event]] = []
        self.writes: list[int] = []
        """The first byte and the end of each piece, in order."""

    def admits(self, part: Footprint, access: Access) -> bool:
        edges = self.writes
        if access is Access.READ:
            return not edges
        is_piece = access is Access.WRITE and part.is_dense and part.rows is None
        if not is_piece or (self.entries and not edges):
            return False
        at = bisect_right(edges, part.start)
        if at % 2 or (at < len(edges) and edges[at] < part.end):
            return False
        edges[at:at] = part.start, part.end
        return True


class Race(NamedTuple):
    elements: Array
    """A mask of the access's."""
    other: Event
    is_overwrite: bool
    """Whether it races with writes alone, and is one."""
    loses_value: bool
    """Whether it overwrites the value that `other` has left."""


class RaceDetector(Generic[_Op]):
    """For one run of a kernel."""

    def __init__(self, locate: Callable[[_Op], Location | None], rechecks: bool = True) -> None:
        self._locate, self._rechecks = locate, rechecks
        self._histories = [_History()]
        self._numbers = {_History(): 0}
        self._transitions = defaultdict[Event, dict[int, int]](dict)
        """The next history's number, by twice the last one's, plus 1 if the value changes."""
        self._racy: dict[tuple[Event, int], tuple[Event, bool, bool]] = {}
        """For the transitions that race, the rest of the `Race`."""
        self._trusted: list[tuple[Event, int, str]] = []
        """The transitions that a vector clock has let pass, each with one of its elements."""
        self._shadows: dict[Buffer, _Shadow] = {}
        self._logs = defaultdict[Buffer, _Log](_Log)

    @property
    def written(self) -> set[Buffer]:
        return {*self._shadows, *(buffer for buffer, log in self._logs.items() if log.writes)}

    @property
    def touched(self) -> set[Buffer]:
        return {*self._shadows, *self._logs}

    def may_race(self, part: Footprint, access: Access) -> bool:
        """False if no access so far could race with this one, whoever made it and when."""
        if shadow := self._shadows.get(part.buffer):
            return bool(shadow.of(part.view).any())
        log = self._logs.get(part.buffer)
        if log is None or (access is Access.READ and not log.writes):
            return False
        return any(each.start < part.end and part.start < each.end for each, _ in log.entries)

    def record(self, part: Footprint, event: Event, source: Footprint | None = None) -> None:
        """Checks and notes an access before it is made. `source` holds what a write stores."""
        for race in self.races(part, event, source):
            raise self.error(part, event, race)

    def races(
        self, part: Footprint, event: Event, source: Footprint | Array | None = None
    ) -> list[Race]:
        """As `record`, for a caller that judges the races itself."""
        if (buffer := part.buffer) not in self._shadows:
            if (log := self._logs[buffer]).admits(part, event.access):
                log.entries.append((part, event))
                return []
            self._shadows[buffer] = _Shadow(buffer)
            for entry in self._logs.pop(buffer).entries:
                self.record(*entry)
        shadow = self._shadows[buffer]
        if not (cells := part.pick(shadow.of(part.view))).size:
            return []
        keys = 2 * cells.astype(np.uint32)
        if source is not None and cells.any():
            is_part = isinstance(source, Footprint)
            changed = part.differs_from(source) if is_part else differ(part.load(), source)
            keys += changed[..., np.newaxis]
        elif event.access is not Access.READ:
            keys += 1
        flat, known = keys.reshape(-1), self._transitions[event]
        ends = np.append(np.flatnonzero(flat[1:] != flat[:-1]), flat.size - 1)
        runs: list[int] = flat[ends].tolist()
        for key in (key for key in runs if key not in known):
            history, changes = self._histories[key // 2], bool(key % 2)
            if others := list(history.racing(event, changes)):
                reads = [other for other in others if other.access is not Access.WRITE]
                is_overwrite = event.access is Access.WRITE and not reads
                loses = changes and any(other in history.current for other in others)
                self._racy[event, key] = (reads or others)[0], is_overwrite, loses
            elif self._rechecks and event.after and any(history.racing(event, changes, _are_apart)):
                self._trusted.append((event, key, part.first((keys == key).any(axis=-1))))
            following = history.after(event, changes)
            known[key] = self._numbers.setdefault(following, len(self._histories))
            if known[key] == len(self._histories):
                self._histories.append(following)
        cells = shadow.of(part.view, len(self._histories))
        numbers = np.array([known[key] for key in runs], cells.dtype)
        if len(runs) > 1:
            numbers = numbers.repeat(np.diff(ends, prepend=-1)).reshape(keys.shape)
        cells[... if part.rows is None else part.rows] = numbers
        racy = (
            [key for key in dict.fromkeys(runs) if (event, key) in self._racy] if self._racy else []
        )
        return [Race((keys == key).any(axis=-1), *self._racy[event, key]) for key in racy]

    def recheck(self, is_concurrent: _Concurrency) -> Iterator[tuple[Event, TilewrightError]]:
        """The races among the accesses that vector clocks took to be ordered."""
        for event, key, where in self._trusted:
            for other in self._histories[key // 2].racing(event, bool(key % 2), is_concurrent):
                yield event, self._error(where, event, other)

    def error(self, part: Footprint, event: Event, race: Race, remedy: str = "") -> TilewrightError:
        return self._error(part.first(race.elements), event, race.other, remedy)

    def _error(self, where: str, event: Event, other: Event, remedy: str = "") -> TilewrightError:
        if event.access is other.access:
            clash = f"where {other.subcore} writes another value, expected equal values or"
        else:
            clash = f"which {other.subcore} {_VERBS[other.access]}, expected"
        return TilewrightError(
            f"{_VERBS[event.access]} {where}, {clash} {remedy or self._remedy(event, other)}",
            notes=[note(f"{other.subcore} {_VERBS[other.access]} it here", self._locate(other.op))],
        )

    def _remedy(self, event: Event, other: Event) -> str:
        if event.after is not None:
            return "a wait that cannot end until that subcore has signalled"
        if other.subcore.core == event.subcore.core:
            return "a barrier between them"
        return "each core to keep to its own part"
