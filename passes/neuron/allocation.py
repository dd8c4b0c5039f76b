"""`bir-allocate`: gives each tile its addresses."""

from bisect import bisect_left, insort
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from math import inf, lcm, prod

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from tilewright.analysis.accesses import bir_access
from tilewright.analysis.live_intervals import Lifetime, fullest, live_changes
from tilewright.analysis.liveness import lifetimes
from tilewright.analysis.traces import Call
from tilewright.dialects.architecture import generation_of
from tilewright.dialects.bir.matmult import MatmultOpBase
from tilewright.dialects.placement import (
    ADDRESS,
    address_attribute,
    attributes_of,
    set_attributes,
)
from tilewright.hardware.neuron.addresses import (
    ALIGNMENT,
    Placement,
    capacity,
    covered_bytes,
    describe_capacity,
)
from tilewright.hardware.neuron.generations import Generation
from tilewright.hardware.neuron.matmul import Matmul
from tilewright.hardware.neuron.psum import banks_of, zero_region_for
from tilewright.hardware.neuron.tiles import PSUM_BANK_BYTES, PSUM_BANKS, Memory
from tilewright.hardware.strides import reach
from tilewright.hardware.tiling import ceil_divide, round_up
from tilewright.passes.neuron.address_packing import Counts, Request
from tilewright.passes.neuron.bir_tree import trees_of
from tilewright.passes.neuron.buffering import pack_with_spares
from tilewright.passes.neuron.loop_tree import LoopTree, free_pairs
from tilewright.passes.neuron.spilling import describe_spills, spill
from tilewright.passes.neuron.tile_uses import axes_in
from tilewright.passes.rounding import ReorderingPass
from tilewright.support.diagnostics import (
    Diagnostic,
    Severity,
    TilewrightError,
    counted,
    emit,
    handling,
    note,
    warn,
)
from tilewright.support.limits import MAX_BUFFERS

_LISTED_TILES = 5
_ROOMS = {Memory.SBUF: (0.95, 0.8, 0.6, 0.3, 0), Memory.PSUM: (1, 0.75, 0.5, 0)}
"""The shares of each memory that spilling aims for, one after another, until the tiles pack."""


@dataclass(frozen=True)
class BirAllocate(ReorderingPass):
    """Gives each tile an SBUF address or PSUM banks, sharing them only between tiles that are
    never live together.

    A tile that is allocated in a loop gets a second buffer where there is room, the deepest loop
    first and then the smallest tile. Room that is left gives more to tiles whose DMA is too quick
    to hide its start-up. `tilewright.buffers` on an allocation fixes the number instead, and a
    `tilewright.address` that is already there stays. Loops stay rolled: successive executions of
    the allocation take the addresses in turn.

    If the live tiles exceed a memory, the cheapest are spilled: from PSUM to SBUF, and from SBUF
    to HBM or by loading them again. A warning says what that costs. It fails if spilling cannot
    help or `spill=false` forbids it, or if two live tiles were put at overlapping addresses. It
    warns of a tile that it must leave without one.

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
    spill: bool = field(
        default=True, metadata={"help": "if false, tiles that do not fit are an error"}
    )

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not 1 <= self.buffers <= MAX_BUFFERS:
            raise TilewrightError(
                f"the option buffers is {self.buffers}, expected 1 to {MAX_BUFFERS}"
            )
        if not (tiles := lifetimes(op)):
            return
        tiles = allocate_or_spill(
            tiles, lambda: lifetimes(op), lambda: trees_of(op), generation_of(op), self
        )
        for lifetime in (each for each in tiles if each.places and not each.allocation.places):
            tile, given = lifetime.tile, address_attribute([p.address for p in lifetime.places])
            set_attributes(tile, dict(sorted({**attributes_of(tile), ADDRESS: given}.items())))


def allocate_or_spill(
    tiles: Sequence[Lifetime],
    refreshed: Callable[[], Sequence[Lifetime]],
    trees: Callable[[], Iterable[LoopTree]],
    generation: Generation,
    options: BirAllocate,
) -> Sequence[Lifetime]:
    """A program's tiles, with their places. `refreshed` finds them anew once its `trees` change."""
    if not (overflows := allocate(tiles, generation, options.buffers)):
        return tiles
    first = next(iter(overflows.values()))
    if not options.spill:
        raise first
    left, rooms = overflows, {memory: iter(shares) for memory, shares in _ROOMS.items()}
    kept: dict[Memory, list[Diagnostic]] = {}
    while left:
        memory = Memory.PSUM if Memory.PSUM in left else Memory.SBUF
        if (share := next(rooms[memory], None)) is None:
            error = overflows.get(memory, left[memory])
            error.add_context("; spilling cannot make room", kept[memory])
            raise error
        notes = spill(trees(), memory, int(share * capacity(memory, generation)))
        kept.setdefault(memory, notes)  # Later rounds see tiles that the user never made.
        with handling(lambda _: None):  # It has given its warnings.
            left = allocate(tiles := refreshed(), generation, options.buffers)
    cost = "; " + describe_spills(trees(), generation)
    for error in overflows.values():
        error.add_context(cost)
        emit(replace(error.diagnostic, severity=Severity.WARNING))
    return tiles


def allocate(
    tiles: Sequence[Lifetime], generation: Generation, buffers: int = BirAllocate.buffers
) -> Mapping[Memory, TilewrightError]:
    """Sets the `places` of the tiles, giving none more spare `buffers` than that.

    Returns the memories in which it cannot, each with the reason.
    """
    by_memory: dict[Memory, list[Request]] = {}
    overflows: dict[Memory, TilewrightError] = {}
    for request in filter(None, (_request(tile, generation) for tile in tiles)):
        by_memory.setdefault(request.lifetime.allocation.memory, []).append(request)
    for memory, requests in by_memory.items():
        _check_overlaps([request.lifetime for request in requests if request.places])
        least = {request: request.buffers for request in requests}
        if (addresses := pack_with_spares(least, buffers, memory, generation)) is None:
            overflows[memory] = _overflow(least, memory, generation)
            continue
        for request, found in addresses.items():
            tile = request.lifetime.allocation
            size, partitions = tile.partition_bytes, tile.shape[0]
            request.lifetime.places = [Placement(memory, at, size, 0, partitions) for at in found]
    return overflows


def _request(lifetime: Lifetime, generation: Generation) -> Request | None:
    tile = lifetime.allocation
    if tile.places:
        return Request(lifetime, tile.places[0].size, 1, len(tile.places), True)
    if lifetime.generations is None:
        message = (
            f"{tile.name} gets no address, and is left out of what must fit: its size, or how "
            "many of its kind are live at once, is known only at run time"
        )
        warn(message, tile.location)
        return None
    alignment, size = max(ALIGNMENT[tile.memory], tile.alignment), tile.partition_bytes
    if tile.memory is Memory.PSUM:
        cleared = (_cleared_banks(user, size) for user in lifetime.users)
        banks = (
            min(max(cleared, default=0), PSUM_BANKS) if generation.matmul_result_banks > 1 else 0
        )
        size = max(round_up(size, PSUM_BANK_BYTES), banks * PSUM_BANK_BYTES)
    buffers = max(tile.buffers or 1, lifetime.generations)
    return Request(lifetime, size, alignment, buffers, bool(tile.buffers))


def _cleared_banks(user: object, tile_bytes: int) -> int:
    """How far into PSUM a matmul's start reaches: a power of two of banks, even past the tile."""
    if isinstance(user, MatmultOpBase):
        access, size = bir_access(user, "dst"), user.tile("dst").element_type.size
        (lowest, span), offset = reach(access.pairs[1:]), access.free_offset
        region = user.psum_zero_region.value.data
    elif isinstance(user, Call) and isinstance(user.instruction(), Matmul):
        dst = user.view("dst")
        (lowest, span), size = reach(free_pairs(dst)), dst.element_type.size
        offset = dst.offset % (tile_bytes // size)
        axes = list(set(axes_in(offset)))
        points = (
            dict(zip(axes, p, strict=True)) for p in product(*(range(a.extent) for a in axes))
        )
        starts = {(offset.evaluate(point) + lowest) * size for point in points}
        region = zero_region_for(max(len(banks_of(start, span * size)) for start in starts))
    else:
        return 0
    latest = tile_bytes // size - span
    if (ends := offset.interval()) is not None:
        latest = min(latest, ends[1] + lowest)
    return latest * size // PSUM_BANK_BYTES + 2**region if region else 0


def _check_overlaps(placed: Sequence[Lifetime]) -> None:
    """Sweeps through time, with the live tiles' address ranges in order."""
    longest = max((place.size for tile in placed for place in tile.places), default=0)
    live: list[tuple[int, int, int]] = []
    for number, is_end in live_changes({at: tile.intervals for at, tile in enumerate(placed)}):
        for _, start, size, *_ in placed[number].places:
            if is_end:
                del live[bisect_left(live, (start, start + size, number))]
                continue
            near = live[bisect_left(live, (start - longest,)) : bisect_left(live, (start + size,))]
            for other in (other for _, end, other in near if end > start and other != number):
                _check_apart(placed[other], placed[number])
            insort(live, (start, start + size, number))


def _check_apart(earlier: Lifetime, later: Lifetime) -> None:
    tile, other = later.allocation, earlier.allocation
    for first, second in _executions_that_meet(earlier, later):
        taken = earlier.places[first % len(earlier.places)]
        if (place := later.places[second % len(later.places)]).overlaps(taken):
            raise TilewrightError(
                f"{tile.name_of(second)}, at {place}, overlaps {other.name_of(first)}, at {taken}, "
                f"while both are live; expected {place.clear_of(taken)}",
                tile.location,
                [note(f"{other.name_of(first)} is made here", other.location)],
            )


def _executions_that_meet(first: Lifetime, second: Lifetime) -> Iterable[tuple[int, int]]:
    """Of two allocations that are live together: those of one iteration of the loops they share."""
    if len(first.trips) > len(second.trips):
        return ((a, b) for b, a in _executions_that_meet(second, first))
    counts, ratio = (len(first.places), len(second.places)), prod(second.trips[len(first.trips) :])
    if ratio == inf or not first.generations == second.generations == 1:
        return product(range(counts[0]), range(counts[1]))
    outer, inner = range(int(min(lcm(*counts), prod(first.trips)))), int(ratio)
    return ((at, at * inner + turn) for at in outer for turn in range(min(inner, counts[1])))


def _overflow(counts: Counts, memory: Memory, generation: Generation) -> TilewrightError:
    def held(live: Collection[Request]) -> int:
        unplaced = sum(counts[request] * request.size for request in live if not request.places)
        return unplaced + covered_bytes(place for request in live for place in request.places)

    def amount(size: int) -> str:
        banks = ceil_divide(size, PSUM_BANK_BYTES)
        in_banks = f" ({counted(banks, 'bank')})" if memory is Memory.PSUM else ""
        return f"{size} bytes per partition{in_banks}"

    live = fullest({request: request.intervals(n) for request, n in counts.items()}, held)
    limit = capacity(memory, generation)
    needed = amount(held(live)) + " and the gaps between them" * (held(live) <= limit)
    largest = sorted(live, key=lambda request: counts[request] * request.size, reverse=True)
    notes = [
        note(
            f"{request.lifetime.allocation.name} takes {amount(counts[request] * request.size)}"
            + (f", in {counts[request]} buffers" if counts[request] > 1 else ""),
            request.lifetime.allocation.location,
        )
        for request in largest[:_LISTED_TILES]
    ]
    if others := largest[_LISTED_TILES:]:
        at = others[0].lifetime.allocation.location
        notes.append(
            note(f"the other {len(others)}, from here on, take {amount(held(others))}", at)
        )
    return TilewrightError(
        f"the tiles do not fit in {memory}: those that are live with "
        f"{live[-1].lifetime.allocation.name} need {needed}, but {limit} are available on "
        f"{generation} ({describe_capacity(memory, generation)})",
        live[-1].lifetime.allocation.location,
        notes,
    )
