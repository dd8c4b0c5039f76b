"""Works out how many of a nest's iterations fit together in memory, and in the cache."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from math import prod

from tilewright.analysis.indices import Axis
from tilewright.analysis.traces import Allocation
from tilewright.hardware.neuron.matmul import Matmul
from tilewright.hardware.tiling import ceil_divide
from tilewright.interpreter.neuron.batching.dependences import Batch, BoundNest
from tilewright.interpreter.neuron.batching.parts import Part

_USUAL_ELEMENTS, _MOST_ELEMENTS = 2**22, 2**24
"""Of one array: what a piece aims for, and what even a single iteration may not exceed."""
_MOST_ARRAYS = 8
"""The copies of all the tiles, which may be live at once, get the room of so many."""
_CACHED_ELEMENTS = 2**18


def longest_piece(nest: BoundNest) -> int:
    """0 if not even one does."""
    outermost = nest.lanes.get(atom := nest.nest.loop.atom)

    def measured(size: int, lanes: Collection[Axis]) -> tuple[bool, int]:
        """Whether an array grows with the piece, and its size for a piece of one."""
        return outermost in lanes, size * prod(n.extent for n in lanes if n is not outermost)

    # The copies that unrolling has made of a tile are live one after another.
    tiles = defaultdict[Allocation, set[Axis]](set)
    for tile, local in nest.nest.tiles.items():
        tiles[local.original].update(nest.varying.get(tile, ()))
    totals = Counter[bool]()
    for grows, size in (measured(prod(tile.shape), lanes) for tile, lanes in tiles.items()):
        totals[grows] += size
    arrays = [measured(*each) for batch in nest.batches for each in _arrays_of(nest, batch)]
    arrays += [(grows, ceil_divide(size, _MOST_ARRAYS)) for grows, size in totals.items()]
    if any(size > _MOST_ELEMENTS for _, size in arrays):
        return 0
    lengths = (max(1, _USUAL_ELEMENTS // size) for grows, size in arrays if grows and size)
    return min(lengths, default=len(nest.ranges[atom]))


def cache_sized(
    parts: Sequence[Part], lanes: Sequence[Axis]
) -> Iterator[tuple[Sequence[Part], Sequence[Axis]]]:
    """A batch that works row by row as smaller ones, in order, each with its own lanes."""
    size = max(part.size for part in parts) * prod(lane.extent for lane in lanes)
    if not lanes or size <= _CACHED_ELEMENTS:
        yield parts, lanes
        return
    outer, *inner = lanes
    length = max(1, _CACHED_ELEMENTS * outer.extent // size)
    for first in range(0, outer.extent, length):
        taken = Axis(min(length, outer.extent - first))
        moved = [part.from_iteration(outer, first, taken) for part in parts]
        yield from cache_sized(moved, [taken, *inner] if length > 1 else inner)


def _arrays_of(nest: BoundNest, batch: Batch) -> list[tuple[int, set[Axis]]]:
    """The largest that it makes, each as its size in one iteration and its lanes."""
    result, *inputs = map(nest.lanes_of, batch.parts)
    arrays = [(batch.parts[0].size, result)]
    if isinstance(matmul := batch.instruction, Matmul):
        stationary, moving, *tags = inputs
        left, depth = stationary.union(*tags), matmul.moving.size // matmul.n
        both = (result - left - moving).union(batch.summed)
        arrays += [(depth * matmul.m, left | both), (depth * matmul.n, moving | both)]
    return arrays
