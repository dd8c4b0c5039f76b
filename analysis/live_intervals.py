"""Live intervals of tiles, from the order in which a program allocates and uses them.

Time is the order of the text, so a loop's body is passed once. A use makes a tile live back to the
latest overwrite that dominates it or, failing one, to its first use. A use inside a loop that the
overwrite or the allocation stands outside of keeps the tile live for that whole loop, since the
next iteration needs it too. `liveness` feeds a `Timeline` from IR or from a trace.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from math import inf, prod
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

from tilewright.analysis.traces import Allocation
from tilewright.hardware.neuron.addresses import Placement

_Item = TypeVar("_Item")


class Interval(NamedTuple):
    """From one op to another, both included."""

    first: int
    last: int


@dataclass(eq=False, slots=True)
class Lifetime:
    tile: Any
    """Its value in the IR, or its `Allocation` in a trace."""
    allocation: Allocation
    places: Sequence[Placement]
    """The author's or, once the allocator has been given this, the allocator's."""
    generations: int | None
    """How many of the allocation's latest tiles can be live at once, if that can be told."""
    intervals: list[Interval] = field(default_factory=list[Interval])
    """In order, and apart."""
    loops: list[Interval] = field(default_factory=list[Interval])
    """The innermost loop that repeats the allocation, each time that it is reached."""
    depth: int = 0
    """How many loops repeat the allocation."""
    trips: Sequence[float] = ()
    """Those of the loops that repeat it, outermost first."""
    executions: float = 0
    """How often the allocation runs at most, which may be infinite."""
    users: list[Any] = field(default_factory=list[Any])
    """Ops, or the calls of a trace."""

    def intervals_with(self, buffers: int) -> list[Interval]:
        """A spare buffer is filled ahead of its turn, so it is taken for the whole loop."""
        return merged([*self.intervals, *self.loops]) if buffers > 1 else self.intervals


@dataclass(eq=False, slots=True)
class _Scope:
    """An op's regions, or one block of them, on one visit."""

    first: int
    trips: float
    last: int = 0


_Path = tuple[_Scope, ...]


class _Event(NamedTuple):
    time: int
    path: _Path
    user: Any
    """None for the allocation itself."""
    overwrites: bool


class Timeline:
    """Is told of a program's ops in order. The caller advances `time` at each."""

    def __init__(self) -> None:
        self.time = 0
        self.events: dict[Any, list[_Event]] = defaultdict(list)
        """By tile."""
        self._path: _Path = ()

    @contextmanager
    def region(self, trips: float) -> Generator[None]:
        """`trips` is how often one execution of its op may run it."""
        outer, scope = self._path, _Scope(self.time, trips)
        self._path = (*outer, scope)
        yield
        self._path, scope.last = outer, self.time

    def repeat(self, depth: int) -> None:
        """Makes a loop of an open region, which turns out to be entered again from inside."""
        self._path[depth].trips = inf

    def note(self, tile: object, user: object = None, overwrites: bool = False) -> None:
        """Adds a use or, with no `user`, the allocation. `overwrites` is about every byte."""
        self.events[tile].append(_Event(self.time, self._path, user, overwrites))

    def lifetime(self, tile: object, allocation: Allocation, generations: int | None) -> Lifetime:
        events = self.events[tile]
        lifetime = Lifetime(tile, allocation, allocation.places, generations)
        for path in [event.path for event in events if event.user is None]:
            loops = [scope for scope in path if scope.trips > 1]
            lifetime.loops += [Interval(scope.first, scope.last) for scope in loops[-1:]]
            lifetime.depth = max(lifetime.depth, len(loops))
            lifetime.trips = [scope.trips for scope in loops]
            lifetime.executions += prod(scope.trips for scope in loops)
        lifetime.users = list({event.user: None for event in events if event.user is not None})
        if generations == 1:
            intervals = list(_intervals(events))
        else:
            # Its users may stand before the allocation, and then mean the previous iteration's.
            spans = [*lifetime.loops, *(_span(event, events[0].path) for event in events)]
            intervals = [Interval(min(s.first for s in spans), max(s.last for s in spans))]
        lifetime.intervals = merged(intervals or [Interval(events[0].time, events[0].time)])
        return lifetime


def _intervals(events: Sequence[_Event]) -> Iterator[Interval]:
    birth, first = events[0], None
    overwrites: list[_Event] = []
    for event in events:
        if event.user is None:
            birth, first, overwrites = event, None, []
            if not event.overwrites:
                continue
        if first is None:
            first = _span(event, birth.path).first
        while overwrites and event.path[: len(overwrites[-1].path)] != overwrites[-1].path:
            overwrites.pop()
        if event.overwrites:
            overwrites.append(event)
        if overwrites:
            yield Interval(overwrites[-1].time, _span(event, overwrites[-1].path).last)
        else:
            yield Interval(first, _span(event, birth.path).last)


def _span(event: _Event, outside: _Path) -> Interval:
    """The outermost loop around the event that is not among `outside`, or the event alone."""
    for scope in event.path:
        if scope.trips > 1 and scope not in outside:
            return Interval(scope.first, scope.last)
    return Interval(event.time, event.time)


def merged(intervals: Iterable[Interval]) -> list[Interval]:
    joined: list[Interval] = []
    for interval in sorted(intervals):
        if not joined or interval.first > joined[-1].last:
            joined.append(interval)
        elif interval.last > joined[-1].last:
            joined[-1] = Interval(joined[-1].first, interval.last)
    return joined


def live_changes(items: Mapping[_Item, Sequence[Interval]]) -> list[tuple[_Item, bool]]:
    """In order of time, each item as it becomes live and, with true, as it ceases to be."""
    changes = [
        (time, bool(is_end), item)
        for item, intervals in items.items()
        for interval in intervals
        for is_end, time in enumerate(interval)
    ]
    return [(item, is_end) for _, is_end, item in sorted(changes, key=itemgetter(0, 1))]


def fullest(
    items: Mapping[_Item, Sequence[Interval]], size: Callable[[Collection[_Item]], int]
) -> list[_Item]:
    """The largest set of items that are live together, in the order that they came.

    Items may share memory, so the running sum of their own sizes only bounds a set's `size`. The
    set with the highest bound is measured first, which as a rule settles it.
    """
    changes, own = live_changes(items), {item: size([item]) for item in items}
    bounds = list(accumulate(-own[item] if is_end else own[item] for item, is_end in changes))
    most, found = -1, list[_Item]()
    for least in (max(bounds, default=0), 0):
        live: dict[_Item, None] = {}
        for ((item, is_end), (_, shrinks)), bound in zip(pairwise(changes), bounds, strict=False):
            if is_end:
                del live[item]
                continue
            live[item] = None
            if shrinks and least <= bound > most and (held := size(live)) > most:
                most, found = held, list(live)
    return found
