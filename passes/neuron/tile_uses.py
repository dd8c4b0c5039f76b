"""Where a loop tree uses each tensor, and how full that leaves the memories.

Time is the order of the text. A tile counts as live from the first statement of its own block that
uses it to the last, which is never shorter than what `analysis.liveness` finds.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from tilewright.analysis.indices import Axis, Index
from tilewright.analysis.live_intervals import Interval
from tilewright.analysis.traces import Allocation, Operand
from tilewright.hardware.neuron.addresses import ALIGNMENT
from tilewright.hardware.neuron.instructions import Engine
from tilewright.hardware.neuron.isa.copies import Memset
from tilewright.hardware.neuron.parameters import Role
from tilewright.hardware.neuron.tiles import Memory
from tilewright.hardware.strides import Pair
from tilewright.hardware.tiling import round_up
from tilewright.passes.neuron.loop_tree import (
    Block,
    LoopTree,
    Nest,
    Node,
    Step,
    free_bytes,
    free_pairs,
)


class Extent(NamedTuple):
    """The bytes of each partition from `moving + first` up to, but without, `moving + end`."""

    moving: Index
    first: int
    end: int


@dataclass(eq=False)
class Use:
    time: int
    path: Sequence[Nest | Step]
    """The nests around its instruction, the outermost first, and then the instruction."""
    step: Step
    position: int
    view: Operand
    role: Role

    @cached_property
    def start(self) -> tuple[Index, Index]:
        """Its first partition, and its first byte in that."""
        size = self.view.element_type.size
        partition, element = divmod(self.view.offset, self.view.allocation.partition_bytes // size)
        return partition, element * size

    @property
    def is_result(self) -> bool:
        """For a use of PSUM: whether Tensor writes it."""
        return self.step.form.engine is Engine.TENSOR

    @property
    def zeroes(self) -> bool:
        return isinstance(fill := self.step.instruction, Memset) and fill.value == 0

    def is_counted(self, depth: int) -> bool:
        """Whether all the nests around it, but for the outer `depth`, are counted loops."""
        return len(self.axes(depth)) == len(self.path) - depth - 1

    def axes(self, first: int, end: int | None = None) -> list[Axis]:
        """Those of the counted loops in a part of its path."""
        return [n.axis for n in self.path[first:end] if isinstance(n, Nest) and n.axis]

    def extent(self, depth: int, unit: int = 1) -> Extent:
        """What it reaches while the outer `depth` nests stand still. It moves by whole units."""
        outer, byte, reached = self.axes(0, depth), self.start[1], free_bytes(self.view)
        terms = {
            atom: factor
            for atom, factor in byte.terms.items()
            if factor % unit == 0 and all(a in outer for a in axes_in(Index.of(atom)))
        }
        rest = Index(byte.constant, {a: f for a, f in byte.terms.items() if a not in terms})
        low, high = rest.interval() or (0, self.view.allocation.partition_bytes)
        return Extent(Index(0, terms), low + reached.start, high + reached.stop)

    def fills(self, depth: int, size: int) -> bool:
        """Whether it overwrites `size` bytes in a row, in every partition, within those nests."""
        view, inner, unit = self.view, self.axes(depth), self.view.element_type.size
        has_all_partitions = view.shape[0] == view.allocation.shape[0]
        if not (self.role is Role.OUT and has_all_partitions and self.is_counted(depth)):
            return False
        pairs = [Pair(step * unit, n) for step, n in free_pairs(view)]
        pairs += [Pair(self.start[1].terms.get(axis, 0), axis.extent) for axis in inner]
        for step, length in sorted(Pair(abs(s), n) for s, n in pairs if s and n > 1):
            unit *= length if step == unit else 1
        return unit == size and self.extent(depth).end - self.extent(depth).first == size


def axes_in(index: Index) -> list[Axis]:
    return [atom for atom in index.atoms() if isinstance(atom, Axis)]


def never_repeats(moving: Index, size: int, loops: Iterable[Nest | Step]) -> bool:
    """Whether `size` bytes from there are others in each iteration of the loops."""
    strides: list[tuple[int, int]] = []
    for loop in loops:
        if not isinstance(loop, Nest) or loop.axis is None:
            return False
        if loop.trips > 1:
            strides.append((abs(moving.terms.get(loop.axis, 0)), loop.trips))
    if strides and not all(isinstance(atom, Axis) for atom in moving.terms):
        return False
    for stride, trips in sorted(strides):
        if stride < size:
            return False
        size += stride * (trips - 1)
    return True


def footprint(tile: Allocation) -> int:
    """What it takes of each partition, with the buffers that its author has asked for."""
    size = round_up(tile.partition_bytes, max(ALIGNMENT[tile.memory], tile.alignment))
    return size * (len(tile.places) or tile.buffers or 1)


class TileUses:
    def __init__(self, tree: LoopTree) -> None:
        self.tree, self.time = tree, 0
        self.uses: dict[Allocation, list[Use]] = defaultdict(list)
        self.spans: dict[Node, Interval] = {}
        self.blocks: dict[Node, Block] = {}
        """The one in which each node stands."""
        self.around: dict[Allocation, Sequence[Nest]] = {}
        """The nests around each allocation."""
        self.paths: dict[int, Sequence[Nest | Step]] = {}
        """That of the instruction at each time."""
        self._walk(tree.body, ())

    def _walk(self, block: Block, path: tuple[Nest, ...]) -> None:
        for node in block:
            self.time = first = self.time + 1
            if isinstance(node, Allocation):
                self.around[node] = path
            elif isinstance(node, Step):
                own = self.paths[first] = (*path, node)
                for position, (view, role) in enumerate(node.roles()):
                    self.uses[view.allocation].append(Use(first, own, node, position, view, role))
            else:
                for body in node.bodies:
                    self._walk(body, (*path, node))
            self.spans[node], self.blocks[node] = Interval(first, self.time), block

    def writes(self, tensor: Allocation) -> list[Use]:
        return [use for use in self.uses[tensor] if use.role is not Role.IN]

    def span(self, uses: Sequence[Use], depth: int) -> Interval:
        """Of the statements at this depth that hold the uses."""
        first, last = uses[0].path[depth], uses[-1].path[depth]
        return Interval(self.spans[first].first, self.spans[last].last)

    def interval(self, tile: Allocation) -> Interval | None:
        """None if nothing uses it."""
        if tile not in self.around or tile in self.tree.escaping:
            around = self.around.get(tile)
            return self.spans[around[-1]] if around else Interval(0, self.time)
        return self.span(self.uses[tile], len(self.around[tile])) if self.uses[tile] else None

    def tiles(self, memory: Memory) -> list[Allocation]:
        return [tile for tile in (*self.tree.spaces, *self.around) if tile.memory is memory]

    def load(self, memory: Memory) -> list[int]:
        """The live bytes of each partition, at each time."""
        changes = [0] * (self.time + 2)
        for tile in self.tiles(memory):
            if interval := self.interval(tile):
                changes[interval.first] += (size := footprint(tile))
                changes[interval.last + 1] -= size
        return list(accumulate(changes))
