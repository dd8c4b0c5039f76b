"""How much of SBUF and PSUM an allocated program takes."""

from collections.abc import Iterable
from functools import reduce

from tilewright.analysis.liveness import Lifetime, crowds
from tilewright.dialects.placement import places_of
from tilewright.hardware.neuron.addresses import taken_bytes
from tilewright.hardware.neuron.tiles import Memory


def peak_bytes(tiles: Iterable[Lifetime], memory: Memory) -> int:
    """The most that the live ones take of a partition, spare buffers included."""
    places = {tile: found for tile in tiles if (found := places_of(tile.tile))}
    taken = {
        tile: taken_bytes(found) for tile, found in places.items() if found[0].memory is memory
    }
    together = crowds((tile, tile.periods_with(len(places[tile]))) for tile in taken)
    unions = (reduce(int.__or__, map(taken.__getitem__, crowd)) for crowd in together)
    return max(map(int.bit_count, unions), default=0)
