"""Chooses which live ranges to split.

This is a linear scan. At each instruction where the live bytes exceed the room, every live range
offers the ways in which it could hold less there. The one that costs the least time, for the bytes
that it frees and the overfull instructions that it frees them at, is taken. The pieces are then
live ranges like any other, so a tile is split only as finely as it must be.
"""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate
from math import inf, prod
from typing import NamedTuple

from tilewright.analysis.indices import Index
from tilewright.analysis.live_intervals import Interval
from tilewright.analysis.traces import Allocation, Form, Operand
from tilewright.dialects import nki
from tilewright.dialects.memrefs import tensor_type
from tilewright.dialects.neuron.rewrites import Rewrite
from tilewright.hardware.neuron.instructions import Engine
from tilewright.hardware.neuron.tiles import Memory
from tilewright.passes.neuron.loop_tree import (
    Block,
    LoopTree,
    Nest,
    Node,
    Step,
    blocks_in,
    is_static,
    tile_of,
)
from tilewright.passes.neuron.tile_uses import TileUses, Use, footprint
from tilewright.support.diagnostics import Location


@dataclass(eq=False)
class Piece:
    """Consecutive uses of a tile, around which a part of it is held on chip."""

    tile: Allocation
    uses: Sequence[Use]
    depth: int
    """How many nests are around the statements for which it is held."""
    span: Interval
    start: Index
    """The first of the tile's bytes that it holds, in each partition."""
    size: int
    cost_ns: float = 0
    """Of its saves and reloads, over the whole run."""
    is_packed: bool = False
    """Whether it holds just the elements of one strided view, without the gaps between them."""

    @property
    def trips(self) -> int:
        return prod(n.trips for n in self.uses[0].path[: self.depth] if isinstance(n, Nest))


class _Split(NamedTuple):
    pieces: Sequence[Piece]
    cost_ns: float
    freed: int
    until: int
    """The last time at which it frees about that much."""


class Spiller(ABC):
    def __init__(self, tree: LoopTree, memory: Memory) -> None:
        self.tree, self.memory, self.facts = tree, memory, TileUses(tree)
        self.before: dict[Node, Block] = defaultdict(list)
        self.after: dict[Node, Block] = defaultdict(list)
        self.dropped: set[Node] = set()
        self.kept: dict[Allocation, str] = {}
        """The tiles that are live where the memory overflows and cannot be spilled, with why."""
        self._writes = cache(self.facts.writes)

    @abstractmethod
    def splits(self, piece: Piece, time: int) -> Iterable[Sequence[Piece]]:
        """What it could become, to hold less at this time."""

    @abstractmethod
    def emit(self, tile: Allocation, pieces: Sequence[Piece]) -> None:
        """Changes the tile's users, and notes what goes before and after them."""

    def objection(self, tile: Allocation) -> str | None:
        """Why it cannot be spilled, if it cannot."""
        if tile.places:
            return "it has an address"
        if tile not in self.facts.around:
            return "this function does not allocate it"
        if tile in self.tree.escaping:
            return "something other than an instruction uses it"
        uses, depth = self.facts.uses[tile], len(self.facts.around[tile])
        if not all(is_static(use.view) for use in uses):
            return "a view of it depends on a run's values"
        nests = (node for use in uses for node in use.path[depth:] if isinstance(node, Nest))
        if any(nest.is_launch or not nest.is_control_flow for nest in nests):
            return "it is used inside an op that is neither a plain loop nor a branch"
        return None

    def run(self, room: int) -> None:
        for tile, pieces in self._choose(room).items():
            self.emit(tile, sorted(pieces, key=_in_order))
        for block in blocks_in(self.tree.body):
            for nest in (node for node in block if isinstance(node, Nest)):
                if nest.axis and not nest.is_launch and not nest.bodies[0]:
                    self.dropped.add(nest)
            block[:] = [
                each
                for node in block
                for each in (*self.before.get(node, ()), node, *self.after.get(node, ()))
                if each not in self.dropped
            ]

    def _choose(self, room: int) -> dict[Allocation, set[Piece]]:
        facts, load = self.facts, self.facts.load(self.memory)
        overfull = [0, *accumulate(held > room for held in load)]
        starting, chosen = defaultdict[int, list[Piece]](list), dict[Allocation, set[Piece]]()
        for tile in facts.tiles(self.memory):
            span = facts.interval(tile)
            if not span or overfull[span.last + 1] == overfull[span.first]:
                continue
            if reason := self.objection(tile):
                self.kept[tile] = reason
            else:
                depth = len(facts.around[tile])
                whole = Piece(tile, facts.uses[tile], depth, span, Index(), footprint(tile))
                starting[span.first].append(whole)
        live: dict[Piece, tuple[object, Sequence[_Split]]] = {}
        changes, freed = [0] * (len(load) + 1), 0
        for time, held in enumerate(load):
            live |= dict.fromkeys(starting.pop(time, ()), (None, ()))
            freed += changes[time]
            while time in facts.paths and (excess := held - freed - room) > 0:
                best, victim, split = inf, None, None
                for piece in list(live):
                    if piece.span.last < time:
                        del live[piece]
                        continue
                    for each in self._offers(piece, time, live):
                        relieved = max(overfull[each.until + 1] - overfull[time], 1)
                        price = (each.cost_ns + 1) / (min(each.freed, excess) * relieved)
                        if price < best:
                            best, victim, split = price, piece, each
                if victim is None or split is None:
                    break
                del live[victim]
                chosen[victim.tile] = chosen.get(victim.tile, set()) - {victim} | {*split.pieces}
                for piece, sign in ((victim, 1), *((each, -1) for each in split.pieces)):
                    if piece.span.last < time:
                        continue
                    changes[piece.span.last + 1] -= sign * piece.size
                    if piece.span.first > time:
                        changes[piece.span.first] += sign * piece.size
                        starting[piece.span.first].append(piece)
                    else:
                        freed += sign * piece.size
                        live |= {} if piece is victim else {piece: (None, ())}
        return chosen

    def _offers(
        self, piece: Piece, time: int, known: dict[Piece, tuple[object, Sequence[_Split]]]
    ) -> Sequence[_Split]:
        """They are the same until the next use, or the next loop."""
        following = bisect_left(piece.uses, time, key=lambda use: use.time)
        is_used = following < len(piece.uses) and piece.uses[following].time == time
        if known[piece][0] != (key := (following, is_used, self.facts.paths[time][:-1])):
            found: list[_Split] = []
            for pieces in self.splits(piece, time):
                held = sum(
                    each.size for each in pieces if each.span.first <= time <= each.span.last
                )
                larger = (each.span for each in pieces if 2 * each.size > held + piece.size)
                until = min(
                    (first - 1 for first, _ in larger if first > time), default=piece.span.last
                )
                cost = max(sum(each.cost_ns for each in pieces) - piece.cost_ns, 0)
                if (freed := piece.size - held) > 0:
                    found.append(_Split(pieces, cost, freed, until))
            known[piece] = key, found
        return known[piece][1]


def _in_order(piece: Piece) -> tuple[Interval, str]:
    """An instruction's own go by their operands' names, which a trace and BIR agree on."""
    return piece.span, min(use.step.form.operand_names[use.position] for use in piece.uses)


def new_tile(like: Allocation, suffix: str, memory: Memory, partition_bytes: int) -> Allocation:
    shape = (like.shape[0], partition_bytes // like.element_type.size)
    name = f"{like.name}_{suffix}"
    if not like.name.startswith("%"):
        name = f"a {tensor_type(memory, like.element_type, shape)}"
    return Allocation(
        name, like.location, memory, like.element_type, shape, alignment=like.alignment
    )


def relocated(use: Use, tensor: Allocation, byte: Index) -> Operand:
    """The same view, from this byte of the same partitions of another tensor."""
    view, size = use.view, use.view.element_type.size
    row = tensor.partition_bytes // size
    offset = use.start[0] * row + byte // size
    return view._replace(allocation=tensor, offset=offset, steps=(row, *view.steps[1:]))


def spill_step(
    op: type[nki.NkiOp], engine: Engine, location: Location | None, /, **arguments: object
) -> Step:
    """`arguments` are the instruction's operands and properties."""
    views = {name: each for name, each in arguments.items() if isinstance(each, Operand)}
    properties = {name: each for name, each in arguments.items() if name not in views}
    tiles = {name: tile_of(name, view) for name, view in views.items()}
    form = Form(
        op, op.DECLARATION(**tiles, **properties), engine, tuple(views), properties, location
    )
    return Step(replace(form, rewrite=Rewrite.SPILL), list(views.values()))
