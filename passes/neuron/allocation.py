"""`bir-allocate`: gives each tile its addresses."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product

from xdsl.context import Context
from xdsl.dialects.builtin import IntegerAttr, ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.hints import isa

from tilewright.analysis.accesses import bir_access
from tilewright.analysis.liveness import Lifetime, crowds, lifetimes
from tilewright.dialects.architecture import generation_of
from tilewright.dialects.bir.matmult import MatmultOpBase
from tilewright.dialects.memrefs import memory_of, memref_type, name_of
from tilewright.dialects.placement import (
    ADDRESS,
    address_attribute,
    attributes_of,
    maker_of,
    partition_bytes,
    places_of,
    requested_buffers,
    set_attributes,
)
from tilewright.hardware.neuron.addresses import (
    ALIGNMENT,
    capacity,
    covered_bytes,
    describe_capacity,
    taken_bytes,
)
from tilewright.hardware.neuron.generations import Generation
from tilewright.hardware.neuron.tiles import PSUM_BANK_BYTES, PSUM_BANKS, Memory
from tilewright.hardware.strides import reach
from tilewright.hardware.tiling import ceil_divide, round_up
from tilewright.passes.neuron.address_packing import Counts, Request
from tilewright.passes.neuron.buffering import pack_with_spares
from tilewright.support.diagnostics import TilewrightError, counted, note, warn
from tilewright.support.limits import MAX_BUFFERS
from tilewright.support.locations import blaming, location_of

_LISTED_TILES = 5


@dataclass(frozen=True)
class BirAllocate(ModulePass):
    """Gives each tile an SBUF address or PSUM banks, sharing them only between tiles that are
    never live together.

    A tile that is allocated in a loop gets a second buffer where there is room, the deepest loop
    first and then the smallest tile. Room that is left gives more to tiles whose DMA is too quick
    to hide its start-up. `tilewright.buffers` on an allocation fixes the number instead, and a
    `tilewright.address` that is already there stays. Loops stay rolled: successive executions of
    the allocation take the addresses in turn.

    It fails if the live tiles exceed a memory, or if two of them were put at overlapping
    addresses. It warns of a tile that it must leave without an address.

    ```text
    affine.for %k = 0 to 64 { %x = memref.alloc() : memref<128x4096xf32, "sbuf"> ... }
      becomes
    affine.for %k = 0 to 64 { %x = memref.alloc() {tilewright.address = [0, 16384]} ... }
    ```

    See `test/passes/bir_allocate.mlir`.
    """

    name = "bir-allocate"

    buffers: int = field(
        default=8, metadata={"help": "the most that a tile gets; 1 turns double buffering off"}
    )

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not 1 <= self.buffers <= MAX_BUFFERS:
            raise TilewrightError(
                f"the option buffers is {self.buffers}, expected 1 to {MAX_BUFFERS}"
            )
        requests: dict[Memory, list[Request]] = {}
        for lifetime in lifetimes(op):
            with blaming(maker_of(lifetime.tile)):
                memory = memory_of(memref_type(lifetime.tile))
                if (request := _request(lifetime, memory)) is not None:
                    requests.setdefault(memory, []).append(request)
        for memory, found in requests.items():
            self._allocate(found, memory, generation_of(op))

    def _allocate(
        self, requests: Sequence[Request], memory: Memory, generation: Generation
    ) -> None:
        _check_overlaps([request for request in requests if request.places])
        least = {request: request.buffers for request in requests}
        addresses = pack_with_spares(least, self.buffers, memory, generation)
        if addresses is None:
            raise _overflow(least, memory, generation)
        for request in (request for request in requests if not request.places):
            tile, given = request.lifetime.tile, address_attribute(addresses[request])
            set_attributes(tile, dict(sorted({**attributes_of(tile), ADDRESS: given}.items())))


def _request(lifetime: Lifetime, memory: Memory) -> Request | None:
    tile, maker = lifetime.tile, maker_of(lifetime.tile)
    if places := places_of(tile):
        return Request(lifetime, places[0].size, 1, len(places), True, places)
    if lifetime.generations is None:
        message = (
            f"{name_of(tile)} gets no address, and is left out of what must fit: its size, or how "
            "many of its kind are live at once, is known only at run time"
        )
        warn(message, location_of(maker))
        return None
    alignment, size = ALIGNMENT[memory], partition_bytes(tile)
    if isa(given := maker.properties.get("alignment"), IntegerAttr):
        alignment = max(alignment, given.value.data)
    if memory is Memory.PSUM:
        size = max(round_up(size, PSUM_BANK_BYTES), _cleared_bytes(lifetime))
    asked = requested_buffers(tile)
    return Request(
        lifetime, size, alignment, max(asked or 1, lifetime.generations), bool(asked), ()
    )


def _cleared_bytes(lifetime: Lifetime) -> int:
    """How far into PSUM its groups' starts reach: a power of two of banks, even past the tile."""
    banks = 0
    for op in lifetime.users:
        if isinstance(op, MatmultOpBase) and (region := op.psum_zero_region.value.data):
            access, size = bir_access(op, "dst"), op.tile("dst").element_type.size
            lowest, span = reach(access.pairs[1:])
            latest = partition_bytes(lifetime.tile) // size - span
            if (ends := access.free_offset.interval()) is not None:
                latest = min(latest, ends[1] + lowest)
            banks = max(banks, latest * size // PSUM_BANK_BYTES + 2**region)
    return min(banks, PSUM_BANKS) * PSUM_BANK_BYTES


def _check_overlaps(placed: Sequence[Request]) -> None:
    taken, previous = {request: taken_bytes(request.places) for request in placed}, set[Request]()
    for crowd in crowds((request, request.lifetime.periods) for request in placed):
        for new in (request for request in reversed(crowd) if request not in previous):
            for other in crowd:
                if taken[other] & taken[new] and other is not new:
                    _check_apart(other, new)
        previous = set(crowd)


def _check_apart(earlier: Request, later: Request) -> None:
    tile, other = later.lifetime.tile, earlier.lifetime.tile
    for taken, place in product(earlier.places, later.places):
        if place.overlaps(taken):
            raise TilewrightError(
                f"{name_of(tile)}, at {place}, overlaps {name_of(other)}, at {taken}, "
                f"while both are live; expected {place.clear_of(taken)}",
                location_of(maker_of(tile)),
                [note(f"{name_of(other)} is made here", location_of(maker_of(other)))],
            )


def _overflow(counts: Counts, memory: Memory, generation: Generation) -> TilewrightError:
    def held(crowd: Sequence[Request]) -> int:
        unplaced = sum(counts[request] * request.size for request in crowd if not request.places)
        return unplaced + covered_bytes(place for request in crowd for place in request.places)

    def amount(size: int) -> str:
        banks = ceil_divide(size, PSUM_BANK_BYTES)
        in_banks = f" ({counted(banks, 'bank')})" if memory is Memory.PSUM else ""
        return f"{size} bytes per partition{in_banks}"

    crowd = max(crowds((request, request.periods(n)) for request, n in counts.items()), key=held)
    limit = capacity(memory, generation)
    needed = amount(held(crowd)) + " and the gaps between them" * (held(crowd) <= limit)
    largest = sorted(crowd, key=lambda request: counts[request] * request.size, reverse=True)
    notes = [
        note(
            f"{name_of(request.lifetime.tile)} takes {amount(counts[request] * request.size)}"
            + (f", in {counts[request]} buffers" if counts[request] > 1 else ""),
            location_of(maker_of(request.lifetime.tile)),
        )
        for request in largest[:_LISTED_TILES]
    ]
    if others := largest[_LISTED_TILES:]:
        at = location_of(maker_of(others[0].lifetime.tile))
        notes.append(
            note(f"the other {len(others)}, from here on, take {amount(held(others))}", at)
        )
    return TilewrightError(
        f"the tiles do not fit in {memory}: those that are live with "
        f"{name_of(crowd[-1].lifetime.tile)} need {needed}, but {limit} are available on "
        f"{generation} ({describe_capacity(memory, generation)})",
        location_of(maker_of(crowd[-1].lifetime.tile)),
        notes,
    )
