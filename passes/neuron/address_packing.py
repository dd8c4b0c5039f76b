"""Finds addresses for tiles, so that no two which are live together overlap."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from tilewright.analysis.liveness import Lifetime, Period, crowds
from tilewright.hardware.neuron.addresses import Place, aligned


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


def crowds_of(counts: Counts) -> Iterable[list[Request]]:
    return crowds((request, request.periods(count)) for request, count in counts.items())


def pack(counts: Counts, capacity: int) -> Addresses | None:
    """The addresses of the first layout that fits."""
    neighbours = _neighbours(counts)
    by_time = sorted(counts, key=lambda request: request.periods(counts[request])[0].first)
    # Going round the memory reuses an address as late as possible, so that fewer writes wait.
    layouts = [(by_time, capacity), *((order, None) for order in _tight_orders(by_time))]
    for order, circuit in layouts:
        addresses = _lay_out(order, counts, neighbours, circuit)
        if _top(addresses) <= capacity:
            return addresses
    return None


def packed_size(counts: Counts) -> int:
    """The bytes that the tightest layout takes, gaps included."""
    neighbours = _neighbours(counts)
    return min(_top(_lay_out(order, counts, neighbours)) for order in _tight_orders(list(counts)))


def _tight_orders(requests: Sequence[Request]) -> list[Sequence[Request]]:
    def duration(request: Request) -> int:
        return sum(period.last - period.first for period in request.lifetime.periods)

    by_size = sorted(requests, key=lambda request: request.size, reverse=True)
    return [by_size, sorted(by_size, key=duration, reverse=True), requests]


def _neighbours(counts: Counts) -> Mapping[Request, set[Request]]:
    neighbours = {request: set[Request]() for request in counts}
    for crowd in map(set, crowds_of(counts)):
        for request in crowd:
            neighbours[request] |= crowd
    return neighbours


def _lay_out(
    order: Sequence[Request],
    counts: Counts,
    neighbours: Mapping[Request, set[Request]],
    circuit: int | None = None,
) -> Addresses:
    """Each buffer takes the lowest gap or, going round `circuit` bytes, the next one."""
    addresses = {request: [place.address for place in request.places] for request in order}
    cursor = 0
    for request in order:
        for _ in range(counts[request] - len(request.places)):
            taken = sorted((at, at + o.size) for o in neighbours[request] for at in addresses[o])
            address = _first_gap(request, taken, cursor)
            if circuit is not None:
                if address + request.size > circuit:
                    address = _first_gap(request, taken, 0)
                cursor = address + request.size
            addresses[request].append(address)
    return addresses


def _first_gap(request: Request, taken: Sequence[tuple[int, int]], start: int) -> int:
    address = aligned(start, request.alignment)
    for first, end in taken:
        if address + request.size <= first:
            break
        if end > address:
            address = aligned(end, request.alignment)
    return address


def _top(addresses: Addresses) -> int:
    return max(
        (at + request.size for request, found in addresses.items() for at in found), default=0
    )
