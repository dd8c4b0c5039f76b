"""Finds addresses for tiles, so that no two which are live together overlap.

Memory is counted in units of its alignment, and a set of units is an integer with a bit for each.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from tilewright.analysis.liveness import Lifetime, Period
from tilewright.hardware.neuron.addresses import Place
from tilewright.hardware.tiling import ceil_divide


@dataclass(eq=False)
class Request:
    """One tile's needs in one memory. Sizes are bytes in each partition."""

    lifetime: Lifetime
    size: int
    alignment: int
    buffers: int
    """The fewest that will do."""
    is_pinned: bool
    """Whether it takes no more than those."""
    places: Sequence[Place]
    """Where the program has put it, if anywhere."""

    def periods(self, buffers: int) -> Sequence[Period]:
        return self.lifetime.periods_with(1 if self.places else buffers)


Counts = Mapping[Request, int]
"""How many buffers each tile has."""
Addresses = dict[Request, list[int]]
"""Those of the tiles that had none."""


def pack(counts: Counts, capacity: int, unit: int) -> Addresses | None:
    """The addresses of the first layout that fits."""
    periods = {request: request.periods(count) for request, count in counts.items()}
    by_time = sorted(counts, key=lambda request: periods[request][0].first)
    by_size = sorted(by_time, key=lambda request: -request.size)
    by_duration = sorted(by_size, key=lambda r: sum(first - last for first, last in periods[r]))
    # Going round the memory reuses an address as late as possible, so that fewer writes wait.
    layouts = ((by_time, True), (by_duration, False), (by_size, False), (by_time, False))
    for order, goes_round in layouts:
        found = _lay_out({r: counts[r] for r in order}, periods, capacity // unit, unit, goes_round)
        if found is not None:
            return found
    return None


def _lay_out(
    counts: Counts,
    periods: Mapping[Request, Sequence[Period]],
    limit: int,
    unit: int,
    goes_round: bool,
) -> Addresses | None:
    """Each buffer in turn takes the lowest gap or, going round, the first after the last buffer."""
    calendar = _Calendar(max(found[-1].last for found in periods.values()))
    for request in counts:
        for place in request.places:
            first, end = place.address // unit, ceil_divide(place.address + place.size, unit)
            calendar.take(periods[request], (1 << end) - (1 << first))
    addresses, cursor = Addresses(), 0
    for request in (request for request in counts if not request.places):
        size, own = max(ceil_divide(request.size, unit), 1), 0
        free = (1 << limit) - 1 & ~calendar.taken(periods[request])
        for _ in range(counts[request]):
            if not (
                starts := _starts(free & ~own, size) & _multiples(request.alignment // unit, limit)
            ):
                return None
            starts = starts >> cursor << cursor or starts
            start = (starts & -starts).bit_length() - 1
            own |= (1 << size) - 1 << start
            cursor = start + size if goes_round else 0
            addresses.setdefault(request, []).append(start * unit)
        calendar.take(periods[request], own)
    return addresses


def _starts(free: int, size: int) -> int:
    """The units from which `size` in a row are free."""
    length = 1
    while free and length < size:
        shift = min(length, size - length)
        free &= free >> shift
        length += shift
    return free


@cache
def _multiples(step: int, limit: int) -> int:
    return int("".join("0" if position % step else "1" for position in range(limit))[::-1], 2)


class _Calendar:
    """The units that are taken at each time. As a segment tree, it copes with unrolled programs."""

    def __init__(self, last: int) -> None:
        self._leaves = 1 << last.bit_length()
        self._throughout = [0] * 2 * self._leaves
        self._sometimes = [0] * 2 * self._leaves

    def take(self, periods: Iterable[Period], units: int) -> None:
        for node, is_inside in self._nodes(periods):
            self._sometimes[node] |= units
            if is_inside:
                self._throughout[node] |= units

    def taken(self, periods: Iterable[Period]) -> int:
        units = 0
        for node, is_inside in self._nodes(periods):
            units |= (self._sometimes if is_inside else self._throughout)[node]
        return units

    def _nodes(self, periods: Iterable[Period]) -> Iterator[tuple[int, bool]]:
        """The highest nodes that lie inside a period, and those above them."""
        for first, last in periods:
            pending = [(1, 0, self._leaves - 1)]
            while pending:
                node, low, high = pending.pop()
                if first <= high and low <= last:
                    yield node, (is_inside := first <= low and high <= last)
                    if not is_inside:
                        middle = (low + high) // 2
                        pending += (2 * node, low, middle), (2 * node + 1, middle + 1, high)
