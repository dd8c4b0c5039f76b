"""How much of SBUF the rewrites may still take, so that none of them makes a kernel spill."""

from collections.abc import Sequence
from functools import cached_property

from tilewright.analysis.live_intervals import Interval
from tilewright.analysis.traces import Allocation
from tilewright.hardware.neuron.addresses import capacity
from tilewright.hardware.neuron.tiles import Memory
from tilewright.passes.neuron.loop_tree import LoopTree
from tilewright.passes.neuron.tile_uses import TileUses, footprint

_FULLEST = 0.75
"""The share of SBUF that they may fill. The rest is for spare buffers and gaps."""
_NEVER = Interval(0, -1)


class Headroom:
    """It reads the tree when it is first asked, since most kernels offer nothing to rewrite."""

    def __init__(self, tree: LoopTree) -> None:
        self._tree = tree
        self._held: dict[Allocation, Interval] = {}

    @cached_property
    def facts(self) -> TileUses:
        return TileUses(self._tree)

    @cached_property
    def _load(self) -> list[int]:
        return self.facts.load(Memory.SBUF)

    def may_place(self, tile: Allocation) -> bool:
        """Whether its size, address and lifetime are the compiler's to choose."""
        tree = self._tree
        return (
            tile.memory is Memory.SBUF
            and not (tile.places or tile.buffers)
            and not any(tile in each for each in (tree.escaping, tree.freed, tree.spaces))
        )

    def keep(self, tiles: Sequence[Allocation], span: Interval) -> bool:
        """Keeps the tiles, which may be new, live throughout the span, if there is room."""
        load, (first, last) = self._load, span
        more, held = load[first : last + 1], dict[Allocation, Interval]()
        for tile in tiles:
            old, size = self._interval(tile), footprint(tile)
            more = [
                bytes_ if old.first <= time <= old.last else bytes_ + size
                for time, bytes_ in enumerate(more, first)
            ]
            held[tile] = (
                span if old is _NEVER else Interval(min(old.first, first), max(old.last, last))
            )
        if max(more, default=0) > _FULLEST * capacity(Memory.SBUF, self._tree.generation):
            return False
        load[first : last + 1] = more
        self._held |= held
        return True

    def release(self, tile: Allocation) -> None:
        first, last = self.facts.interval(tile) or _NEVER
        size, load = footprint(tile), self._load
        load[first : last + 1] = [each - size for each in load[first : last + 1]]

    def _interval(self, tile: Allocation) -> Interval:
        is_known = tile in self.facts.around
        return self._held.get(tile) or (is_known and self.facts.interval(tile)) or _NEVER
