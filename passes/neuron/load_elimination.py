"""Drops DMAs that load what is still in SBUF.

Loop-invariant code motion takes a load out of each loop that repeats it, the innermost first; in
a kernel of the older API, it takes element-wise arithmetic too, even from within a `static_range`,
as it would if that were unrolled. An available-expressions analysis then finds loads that repeat an
earlier one. Both keep a tile live for longer, so each is done only where SBUF has the room.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from tilewright.analysis.live_intervals import Interval
from tilewright.analysis.traces import Allocation
from tilewright.dialects.neuron.ranges import RangeKind
from tilewright.dialects.neuron.rewrites import Rewrite
from tilewright.hardware.neuron.instructions import Elementwise
from tilewright.hardware.neuron.isa.dma import DmaCopy, DmaTranspose
from tilewright.hardware.neuron.isa.meetings import Meeting
from tilewright.hardware.neuron.parameters import Role
from tilewright.hardware.neuron.tiles import Memory
from tilewright.passes.neuron.headroom import Headroom
from tilewright.passes.neuron.loop_tree import (
    Block,
    LoopTree,
    Nest,
    Node,
    Step,
    blocks_in,
    is_static,
    nodes_in,
    steps_in,
)
from tilewright.passes.neuron.tile_uses import axes_in
from tilewright.passes.neuron.vectorization import expanded, in_expanded, widened

_MOST_AVAILABLE = 64
"""How many of the latest loads are remembered."""


def eliminate_loads(tree: LoopTree) -> None:
    loads = _Loads(tree)
    for block in blocks_in(tree.body):
        for nest in [node for node in block if isinstance(node, Nest)]:
            if hoisted := loads.hoist(nest) + loads.hoist_unrolled(nest):
                block[(at := block.index(nest)) : at] = hoisted
    (_Loads(tree) if loads.has_changed else loads).share(tree.body, {})


class _Loads:
    def __init__(self, tree: LoopTree) -> None:
        self._tree, self.has_changed = tree, False
        self._room = Headroom(tree)

    def _may_move(self, node: Node) -> bool:
        """Whether it only fills a tile that the allocator is free to place."""
        if not isinstance(node, Step) or node.is_ordered or node.instruction.state:
            return False
        written = [(view, role) for view, role in node.roles() if role is not Role.IN]
        if len(written) != 1 or written[0][1] is not Role.OUT:
            return False
        return self._room.may_place(written[0][0].allocation) and all(map(is_static, node.operands))

    def _is_load(self, step: Step) -> bool:
        is_dma = type(step.instruction) in (DmaCopy, DmaTranspose)
        return (
            is_dma and step.operand("src").allocation.memory is Memory.HBM and self._may_move(step)
        )

    def _may_hoist(self, step: Step) -> bool:
        is_arithmetic = self._tree.options.older_api and isinstance(step.instruction, Elementwise)
        return self._is_load(step) or (is_arithmetic and self._may_move(step))

    def _written(self, nodes: Sequence[Node]) -> set[Hashable] | None:
        """The tensors that they make or write. None for any."""
        found = set[Hashable]()
        for node in nodes_in(nodes):
            if isinstance(node, Allocation):
                found.add(node)
            elif isinstance(node, Nest):
                if node.axis is None or node.is_launch:
                    return None
            elif isinstance(node.instruction, Meeting):
                return None
            else:
                written = (view for view, role in node.roles() if role is not Role.IN)
                found.update(self._tree.space(view.allocation) for view in written)
        return found

    def hoist(self, nest: Nest) -> Block:
        """Takes the invariant instructions out of a loop, with any loops that only repeat one."""
        if nest.trips < 2 or (written := self._written([nest])) is None:
            return []
        (body,), hoisted = nest.bodies, list[Node]()
        for node in list(body):
            steps = list(steps_in([node]))
            if not (steps and all(map(self._may_hoist, steps))) or any(
                isinstance(inner, Allocation) for inner in nodes_in([node])
            ):
                continue
            views = [(view, role) for step in steps for view, role in step.roles()]
            tiles = list({view.allocation: None for view, role in views if role is Role.OUT})
            if (
                self._is_invariant(steps, nest, written)
                and all(self._comes_first(steps, tile, nest) for tile in tiles)
                and self._room.keep(tiles, self._room.facts.spans[nest])
            ):
                hoisted += [*(tile for tile in tiles if tile in body), node]
                body[:] = [each for each in body if each not in hoisted]
                written.difference_update(tiles)
                for step in steps:
                    step.form = replace(step.form, rewrite=Rewrite.HOISTED)
                self.has_changed = True
        return hoisted

    def hoist_unrolled(self, nest: Nest) -> Block:
        """Takes out the invariant arithmetic of the static ranges in a loop. Each instruction is
        widened to stand for all of its copies, and its tile is expanded to hold their results.
        """
        nodes = nest.bodies[0] if nest.trips > 1 else ()
        loops = [n for n in nodes if isinstance(n, Nest) and n.kind is RangeKind.STATIC]
        if not loops or (written := self._written([nest])) is None:
            return []
        facts, hoisted = self._room.facts, list[Node]()
        for inner in loops:
            (body,), axis = inner.bodies, inner.axis
            for step in [node for node in body if isinstance(node, Step) and self._may_hoist(node)]:
                tile = step.operand("dst").allocation
                if not (
                    axis
                    and tile in body
                    and all(is_static(use.view) for use in facts.uses[tile])
                    and self._is_invariant([step], nest, written)
                    and self._comes_first([step], tile, nest)
                ):
                    continue
                tiles = {tile: (wide := expanded(tile, axis))}
                new = widened(step, axis, tiles, self._tree.generation)
                if new is None or not self._room.keep([wide], facts.spans[nest]):
                    continue
                for user in steps_in(body):
                    if any(view.allocation is tile for view in user.operands):
                        user.operands = [in_expanded(view, axis, tiles) for view in user.operands]
                step.form, step.operands = replace(new.form, rewrite=Rewrite.HOISTED), new.operands
                body[:] = [node for node in body if node not in (tile, step)]
                facts.uses[wide], self.has_changed = facts.uses[tile], True
                hoisted += wide, step
        return hoisted

    def _is_invariant(self, steps: Sequence[Step], nest: Nest, written: set[Hashable]) -> bool:
        views = [(view, role) for step in steps for view, role in step.roles()]
        sources = {view.allocation for view, role in views if role is Role.IN}
        return (
            all(nest.axis not in axes_in(view.offset) for view, _ in views)
            and written.isdisjoint([*sources, *map(self._tree.space, sources)])
            and not any(source.places for source in sources)
        )

    def _comes_first(self, steps: Sequence[Step], tile: Allocation, nest: Nest) -> bool:
        """Whether the rest of the loop reads the tile, but only afterwards, and never writes it."""
        end = max(self._room.facts.spans[step].last for step in steps)
        others = [u for u in self._room.facts.uses[tile] if nest in u.path and u.step not in steps]
        return bool(others) and all(use.role is Role.IN and use.time > end for use in others)

    def share(self, block: Block, available: dict[Hashable, Step]) -> None:
        """`available` has the loads whose tiles still hold their sources, by what they read."""
        dropped, own = set[Node](), {node for node in block if isinstance(node, Allocation)}
        for node in block:
            key = None
            if isinstance(node, Step) and self._is_load(node):
                dst = node.operand("dst")
                key = type(node.instruction), node.operand("src"), dst[1:], dst.allocation.shape
                if key in available and (gone := self._serve(available[key], node, own)):
                    dropped.update(gone)
                    continue
            if available and not isinstance(node, Allocation):
                written = self._written([node])
                for each in list(available):
                    tensors = (self._tree.space(o.allocation) for o in available[each].operands)
                    if written is None or not written.isdisjoint(tensors):
                        del available[each]
            for body in node.bodies if isinstance(node, Nest) else ():
                self.share(body, dict(available))
            if key and isinstance(node, Step):
                available.pop(key, None)
                available[key] = node
                if len(available) > _MOST_AVAILABLE:
                    del available[next(iter(available))]
        block[:] = [node for node in block if node not in dropped]

    def _serve(self, earlier: Step, load: Step, own: set[Allocation]) -> Sequence[Node]:
        """Lets the earlier load stand for this one, and returns what can then go."""
        facts, (kept, tile) = (
            self._room.facts,
            (s.operand("dst").allocation for s in (earlier, load)),
        )
        uses = facts.uses[tile]
        if kept is not tile and not (
            tile in own
            and (kept.element_type, kept.alignment) == (tile.element_type, tile.alignment)
            and uses[0].step is load
            and len(facts.writes(tile)) == len(facts.writes(kept)) == 1
        ):
            return ()
        # Its new users may be in a loop, all of which it must then outlast.
        depth = len(facts.around[kept])
        end = facts.spans[uses[-1].path[depth]].last if kept is not tile else facts.spans[load].last
        if not self._room.keep([kept], Interval(facts.spans[earlier].first, end)):
            return ()
        earlier.form = replace(earlier.form, rewrite=Rewrite.SHARED)
        if kept is tile:
            return [load]
        for use in uses[1:]:
            use.step.set_operand(use.position, use.view._replace(allocation=kept))
        self._room.release(tile)
        return load, tile
