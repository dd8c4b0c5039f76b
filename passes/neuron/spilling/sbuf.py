"""Spills SBUF tiles to HBM.

Each piece of a split tile gets a smaller tile of its own, for the bytes that its statements reach
in one iteration of the loops around them. It is reloaded first unless those bytes are new or about
to be overwritten, and saved afterwards if it is written and may be reloaded. A tile that holds
only what one DMA has loaded is rematerialised instead: it is loaded again from there.

The finest pieces are an instruction's single operands. One that strides across a large tile is
packed: its DMAs gather and scatter just its own elements.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import combinations, groupby
from math import prod
from typing import NamedTuple

from tilewright.analysis.indices import Index
from tilewright.analysis.traces import Allocation, Operand
from tilewright.dialects import nki
from tilewright.hardware.element_types import ELEMENT_TYPES
from tilewright.hardware.neuron.addresses import capacity
from tilewright.hardware.neuron.costs import dma_cost
from tilewright.hardware.neuron.instructions import Engine
from tilewright.hardware.neuron.isa.dma import DmaCopy
from tilewright.hardware.neuron.parameters import Role
from tilewright.hardware.neuron.speeds import SPEEDS
from tilewright.hardware.neuron.tiles import Memory
from tilewright.hardware.strides import Pair, coalesce, is_contiguous, pairs_of, row_major_steps
from tilewright.hardware.tiling import round_up
from tilewright.passes.neuron.loop_tree import LoopTree, Nest, Step, free_pairs, is_static
from tilewright.passes.neuron.spilling.victims import (
    Piece,
    Spiller,
    new_tile,
    relocated,
    spill_step,
)
from tilewright.passes.neuron.tile_uses import Use, axes_in, never_repeats

_LARGEST_HIDDEN = 0.125
"""A piece that takes more of SBUF is unlikely to get a spare buffer, so the engines wait for it."""


class _Source(NamedTuple):
    """Where in HBM a tile's elements came from."""

    load: Use
    first: Operand
    """Starts at the one that the tile starts with."""
    lengths: Sequence[int]
    steps: Sequence[int]
    """In HBM, for axes of these lengths that walk a partition of the tile in order."""

    def view(self, start: Index, count: int) -> Operand | None:
        """Of `count` elements from this one in each partition, if a pattern can walk those."""
        strides = row_major_steps(tuple(self.lengths))
        outer = next(at for at, stride in enumerate(strides) if stride <= count)
        offset, taken = self.first.offset, count // strides[outer]
        for at in range(outer + 1):
            digit, start = divmod(start, strides[at])
            offset += digit * self.steps[at]
            if at == outer and (digit.interval() or (0, 0))[1] + taken > self.lengths[at]:
                return None
        if start != Index() or count % strides[outer]:
            return None
        shape = (self.first.shape[0], taken, *self.lengths[outer + 1 :])
        steps = (self.first.steps[0], *self.steps[outer:])
        return self.first._replace(offset=offset, shape=shape, steps=steps)


class SbufSpiller(Spiller):
    def __init__(self, tree: LoopTree, memory: Memory) -> None:
        super().__init__(tree, memory)
        self._source = cache(self._find_source)
        self._extent, self._unit = cache(Use.extent), cache(self._largest_element)
        self._written = {tree.space(t) for t in list(self.facts.uses) if self._writes(t)}

    def splits(self, piece: Piece, time: int) -> Iterable[Sequence[Piece]]:
        path, uses, outside = self.facts.paths[time], piece.uses, list[Piece]()
        for depth in range(piece.depth, len(path)):
            first, last = self.facts.spans[path[depth]]
            parts = [u for u in uses if u.time < first], [u for u in uses if u.time > last]
            # No piece may reach from one arm of a branch into another.
            arms = (arm for part in parts for _, arm in groupby(part, partial(self._block, depth)))
            outside += [self._cheapest(list(arm), depth) for arm in arms]
            if not (uses := [use for use in uses if first <= use.time <= last]):
                yield outside
                return
            yield [*outside, self._piece(uses, depth)]
        # An instruction may reach far-apart slots of one tile, as it does those of a rolled list.
        operands = self._by_operand(uses, len(path) - 1)
        yield [*outside, *operands]
        yield [*outside, *map(self._packed, operands)]

    def _cheapest(self, uses: Sequence[Use], depth: int) -> Piece:
        """A loop that skips most of what it spans is better served an iteration at a time."""
        pieces, first, last = [self._piece(uses, depth)], uses[0].path, uses[-1].path
        while isinstance(loop := first[depth], Nest) and loop.axis and loop is last[depth]:
            pieces.append(self._piece(uses, depth := depth + 1))
        return min(pieces, key=lambda piece: piece.cost_ns)

    def _by_operand(self, uses: Sequence[Use], depth: int) -> Sequence[Piece]:
        """Those of one instruction. Results stay together if one's save could undo another's."""
        groups: dict[Operand, list[Use]] = {}
        for use in uses:
            groups.setdefault(use.view, []).append(use)
        pieces = [self._piece(each, depth) for each in groups.values()]
        written = [each for each in pieces if any(use.role is not Role.IN for use in each.uses)]
        if not any(_may_overlap(*pair) for pair in combinations(written, 2)):
            return pieces
        joined = self._piece([u for u in uses if any(u in each.uses for each in written)], depth)
        return [joined, *(each for each in pieces if each not in written)]

    def _block(self, depth: int, use: Use) -> int:
        """Identifies the block, at this depth, that holds it."""
        return id(self.facts.blocks[use.path[depth]])

    def _packed(self, piece: Piece) -> Piece:
        """The piece itself if that saves little, or if Tensor's rules on strides may forbid it."""
        first, tile = piece.uses[0], piece.tile
        view, unit = _distinct(first.view), max(self._unit(tile), tile.alignment)
        size = round_up(prod(view.shape[1:]) * view.element_type.size, unit)
        if (
            2 * size > piece.size
            or first.step.form.engine is Engine.TENSOR
            or min(view.steps) < 0
            or any(use.view != first.view for use in piece.uses)
        ):
            return piece
        run = view.element_type.size * (view.shape[-1] if view.steps[-1] == 1 else 1)
        packed = replace(piece, size=size, is_packed=True)
        moves = self._reloads(packed) + any(use.role is not Role.IN for use in piece.uses)
        return replace(packed, cost_ns=piece.trips * moves * self._dma_ns(view.shape[0], size, run))

    def _dma_ns(self, partitions: int, size: int, run: int) -> float:
        cost = dma_cost(partitions, size, run, self.tree.generation)
        return max(cost.execute, SPEEDS[self.tree.generation].dma_issue_ns)

    def _largest_element(self, tile: Allocation) -> int:
        return max(
            each.element_type.size for each in (tile, *(u.view for u in self.facts.uses[tile]))
        )

    def _piece(self, uses: Sequence[Use], depth: int) -> Piece:
        tile = uses[0].view.allocation
        unit, limit = max(self._unit(tile), tile.alignment), tile.partition_bytes
        for fixed in (depth, 0):
            extents = [self._extent(use, fixed, unit) for use in uses]
            moving, first = extents[0].moving, min(each.first for each in extents) // unit * unit
            end, (low, high) = (
                round_up(max(e.end for e in extents), unit),
                moving.interval() or (0, 0),
            )
            if (
                all(e.moving == moving for e in extents)
                and low + first >= 0
                and high + end <= limit
            ):
                break
        else:
            moving, first, end = Index(), 0, limit
        piece = Piece(tile, uses, depth, self.facts.span(uses, depth), moving + first, end - first)
        saves = not self._source(tile) and any(use.role is not Role.IN for use in uses)
        each_ns = self._dma_ns(tile.shape[0], piece.size, piece.size)
        if piece.size > _LARGEST_HIDDEN * capacity(Memory.SBUF, self.tree.generation):
            each_ns *= 2
        piece.cost_ns = piece.trips * (self._reloads(piece) + saves) * each_ns
        return piece

    def _is_within(self, use: Use, piece: Piece) -> bool:
        moving, first, end = self._extent(use, piece.depth, 1)
        ends = (moving - piece.start).interval()
        return ends is not None and ends[0] + first >= 0 and ends[1] + end <= piece.size

    def _is_overwritten(self, piece: Piece) -> bool:
        """Whether its first statement replaces all of it, and reads none of it beforehand."""
        first = piece.uses[0]
        others = (use for use in piece.uses[1:] if use.path[piece.depth] is first.path[piece.depth])
        return first.fills(piece.depth, piece.size) and all(
            use.time > first.time and use.view == first.view for use in others
        )

    def _reloads(self, piece: Piece) -> bool:
        """False only if nothing that it holds can have been written before."""
        if piece.is_packed:
            return any(use.role is not Role.OUT for use in piece.uses)
        if self._is_overwritten(piece):
            return False
        loops = piece.uses[0].path[len(self.facts.around[piece.tile]) : piece.depth]
        if not never_repeats(piece.start, piece.size, loops):
            return True
        low, high = piece.start.interval() or (0, 0)
        until = self.facts.spans[loops[0]].last if loops else piece.span.last
        for write in self._writes(piece.tile):
            if write.time > until:
                break
            is_inside = write.path[: piece.depth] == piece.uses[0].path[: piece.depth]
            if write.time >= piece.span.first and is_inside and self._is_within(write, piece):
                continue
            _, first, end = self._extent(write, 0, 1)
            if first < high + piece.size and low < end:
                return True
        return False

    def _find_source(self, tile: Allocation) -> _Source | None:
        load, *others = self._writes(tile) or (None,)
        if load is None or others or type(load.step.instruction) is not DmaCopy:
            return None
        src, dst, depth = load.step.operand("src"), load.view, len(self.facts.around[tile])
        is_steady = self.tree.space(src.allocation) not in self._written and is_static(src)
        axes, moves = load.axes(depth), load.start[1].terms
        if not (
            is_steady
            and not load.step.is_ordered  # It would be dropped, and its constraints with it.
            and not self.tree.has_unknown_writes
            and src.allocation.memory is Memory.HBM
            and self.facts.around.get(src.allocation, ())
            in (load.path[:at] for at in range(depth + 1))
            and src.shape[:1] == dst.shape[:1]
            and dst.element_type is tile.element_type
            and is_contiguous(dst.steps[1:], dst.shape[1:])
            and load.fills(depth, tile.partition_bytes)
            and all(moves.get(axis, 0) > 0 for axis in axes)
        ):
            return None
        offset = src.offset - Index(0, {axis: src.offset.terms.get(axis, 0) for axis in axes})
        if not set(axes).isdisjoint(axes_in(offset)):
            return None
        axes.sort(key=lambda axis: -moves[axis])
        loops = pairs_of([src.offset.terms.get(a, 0) for a in axes], [a.extent for a in axes])
        pairs = coalesce([*loops, *free_pairs(src)])
        lengths, steps = [pair.length for pair in pairs], [pair.step for pair in pairs]
        is_whole = prod(lengths) * tile.element_type.size == tile.partition_bytes
        return _Source(load, src._replace(offset=offset), lengths, steps) if is_whole else None

    def emit(self, tile: Allocation, pieces: Sequence[Piece]) -> None:
        reloaded, size = [piece for piece in pieces if self._reloads(piece)], tile.element_type.size
        source, origins = self._source(tile), dict[Piece, Operand]()
        for piece in (piece for piece in reloaded if not piece.is_packed):
            if source and (view := source.view(piece.start // size, piece.size // size)):
                origins[piece] = view
        home = new_tile(tile, "spill", Memory.HBM, tile.partition_bytes)
        is_saved = len(origins) < len(reloaded)
        self.before[tile] += [home] * is_saved
        self.dropped.add(tile)
        for at, piece in enumerate(pieces):
            if source and not is_saved and piece.uses == [source.load]:
                self.dropped.add(source.load.step)
                continue
            part = new_tile(tile, "part", Memory.SBUF, piece.size)
            first, last = (use.path[piece.depth] for use in (piece.uses[0], piece.uses[-1]))
            self.before[first].append(part)
            if piece in origins:
                whole = Operand(part, part.element_type, Index(), part.shape, (part.shape[1], 1))
                self.before[first].append(_dma(piece.uses[0], whole, origins[piece]))
            elif piece in reloaded:
                self.before[first].append(_dma(piece.uses[0], *self._sides(piece, part, home)))
            if is_saved and self._saves(piece, pieces[at + 1 : at + 3], reloaded):
                self.after[last].append(_dma(piece.uses[-1], *self._sides(piece, part, home)[::-1]))
            for use in piece.uses:
                use.step.set_operand(use.position, _view_in(part, piece, use))

    def _saves(self, piece: Piece, later: Sequence[Piece], reloaded: Sequence[Piece]) -> bool:
        if all(use.role is Role.IN for use in piece.uses):
            return False
        around, depth = piece.uses[0].path[: piece.depth], len(self.facts.around[piece.tile])
        if (
            later
            and (following := later[0]).span != piece.span
            and not (piece.is_packed or following.is_packed)
            and all(other.span != following.span for other in later[1:])
            and self._block(following.depth, following.uses[0])
            == self._block(piece.depth, piece.uses[0])
            and (following.start, following.size) == (piece.start, piece.size)
            and self._is_overwritten(following)
        ):
            return False
        since = self.facts.spans[around[depth]].first if around[depth:] else piece.span.last + 1
        return reloaded[-1].span.first >= since

    def _sides(self, piece: Piece, part: Allocation, home: Allocation) -> tuple[Operand, Operand]:
        """A tile that is viewed as several types is moved as bits."""
        if piece.is_packed:
            use = piece.uses[0]
            in_home = use.view._replace(allocation=home)
            return _distinct(_view_in(part, piece, use)), _distinct(in_home)
        types = {
            piece.tile.element_type,
            *(u.view.element_type for u in self.facts.uses[piece.tile]),
        }
        least = min(each.size for each in types)
        moved = types.pop() if len(types) == 1 else ELEMENT_TYPES[f"ui{8 * least}"]
        shape = (part.shape[0], piece.size // least)
        return (
            Operand(part, moved, Index(), shape, (shape[1], 1)),
            Operand(home, moved, piece.start // least, shape, (home.partition_bytes // least, 1)),
        )


def _may_overlap(one: Piece, other: Piece) -> bool:
    ends = (other.start - one.start).interval()
    return ends is None or (ends[0] < one.size and -ends[1] < other.size)


def _distinct(view: Operand) -> Operand:
    """Without the free axes along which it is broadcast."""
    free = [pair for pair in free_pairs(view) if pair.step] or [Pair(1, 1)]
    return view._replace(
        shape=(view.shape[0], *(pair.length for pair in free)),
        steps=(view.steps[0], *(pair.step for pair in free)),
    )


def _view_in(part: Allocation, piece: Piece, use: Use) -> Operand:
    if not piece.is_packed:
        return relocated(use, part, use.start[1] - piece.start)
    view, dense = (
        relocated(use, part, Index()),
        iter(row_major_steps(_distinct(use.view).shape)[1:]),
    )
    return view._replace(steps=(view.steps[0], *(step and next(dense) for step in view.steps[1:])))


def _dma(use: Use, dst: Operand, src: Operand) -> Step:
    return spill_step(nki.DmaCopyOp, Engine.DMA, use.step.form.location, dst=dst, src=src)
