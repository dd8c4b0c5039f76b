"""Spills PSUM tiles to SBUF.

A victim moves to SBUF whole, where all engines but Tensor reach it directly. Each accumulation
group gets a bank of its own, and Vector drains that when the group ends. A matmul cannot add onto
what was reloaded, so a sum that must give up its bank halfway is cut into partial sums, which the
drains add. That changes the order of its additions.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, partial

from tilewright.analysis.indices import Index
from tilewright.analysis.traces import Allocation, Operand
from tilewright.dialects import nki
from tilewright.hardware.neuron.instructions import Engine, Instruction, verify
from tilewright.hardware.neuron.matmul import Matmul
from tilewright.hardware.neuron.speeds import SPEEDS
from tilewright.hardware.neuron.tiles import PSUM_BANK_BYTES, Memory
from tilewright.hardware.tiling import round_up
from tilewright.passes.neuron.loop_tree import (
    GroupEnds,
    LoopTree,
    Nest,
    Step,
    free_bytes,
    with_tiles,
)
from tilewright.passes.neuron.spilling.sums import SumReplay
from tilewright.passes.neuron.spilling.victims import (
    Piece,
    Spiller,
    new_tile,
    relocated,
    spill_step,
)
from tilewright.passes.neuron.tile_uses import Use, axes_in, never_repeats
from tilewright.support.diagnostics import TilewrightError

_CLEARED_BYTES = 4 * PSUM_BANK_BYTES
"""At a time, so that the tile need not be in SBUF all at once."""


def _overwrites(use: Use) -> bool:
    return use.step.overwrites is True or not isinstance(use.step.instruction, Matmul)


def _in_sbuf(instruction: Instruction, name: str) -> Instruction:
    tiles = [tile._replace(memory=Memory.SBUF) for tile in instruction.tiles if tile.name == name]
    return with_tiles(instruction, tiles)


class PsumSpiller(Spiller):
    def __init__(self, tree: LoopTree, memory: Memory) -> None:
        super().__init__(tree, memory)
        self._reached = cache(partial(Use.extent, depth=0))
        self._groups = cache(self._whole_groups)

    def objection(self, tile: Allocation) -> str | None:
        if reason := super().objection(tile):
            return reason
        for use in self.facts.uses[tile]:
            if not (use.is_result or self._works_in_sbuf(use)):
                return f"its {use.step.instruction.NAME} cannot use SBUF instead"
        results = [use for use in self._writes(tile) if use.is_result]
        if any(min(use.view.steps) < 0 for use in results):
            return "a matmul writes it backwards"
        if not all(map(self._starts_once, results)):
            return "a matmul in a loop may start a sum over an earlier value"
        sums = SumReplay(self._writes(tile), len(self.facts.around[tile]))
        # Where results share a bank, BIR's flags no longer say which of them overwrite.
        has_own_banks = all(
            use.start[0] == Index()
            and use.start[1] % PSUM_BANK_BYTES == Index()
            and use.view[3:] == results[0].view[3:]
            for use in results
        )
        may_overwrite = not has_own_banks and any(map(self._adds, self._groups(tile)))
        if may_overwrite and (reason := sums.why_may_overwrite()):
            return f"its results share banks or differ in shape, and {reason}"
        return sums.why_may_be_undefined(self.tree.generation)

    def _works_in_sbuf(self, use: Use) -> bool:
        form = use.step.form
        moved = _in_sbuf(form.instruction, form.operand_names[use.position])
        try:
            return form.engine in verify(moved, self.tree.generation)
        except TilewrightError:
            return False

    def _earlier_writes(self, use: Use, since: int, until: int) -> Iterable[Use]:
        """Those that may overlap it, before the first time or after the second."""
        depth, (_, low, high) = len(self.facts.around[use.view.allocation]), self._reached(use)
        last = self.facts.spans[use.path[depth]].last
        for write in self._writes(use.view.allocation):
            if write.time > last:
                return
            _, first, end = self._reached(write)
            if not since <= write.time <= until and first < high and low < end:
                yield write

    def _starts_once(self, use: Use) -> bool:
        """Whether a start that depends on loops only marks the first write onto nothing or 0."""
        if isinstance(starts := use.step.overwrites, bool):
            return True
        depth = len(self.facts.around[use.view.allocation])
        for write in self._earlier_writes(use, use.time, self.facts.time):
            if not write.zeroes:
                return False
            while write.path[depth] is use.path[depth]:
                depth += 1
        moving = axes_in(use.view.offset)
        return use.is_counted(depth) and not any(
            starts.holds({axis: at})
            for axis in use.axes(depth)
            if axis not in moving
            for at in range(1, axis.extent)
        )

    def _piece(self, uses: Sequence[Use], depth: int) -> Piece:
        view = uses[0].view
        size = len(free_bytes(view))
        span, held = self.facts.span(uses, depth), round_up(size, PSUM_BANK_BYTES)
        piece = Piece(view.allocation, uses, depth, span, uses[0].start[1], held)
        clock = SPEEDS[self.tree.generation].gigahertz[Engine.VECTOR]
        piece.cost_ns = piece.trips * size / view.element_type.size / clock
        return piece

    def _whole_groups(self, tile: Allocation) -> Sequence[Piece]:
        return list(self._groups_among(self.facts.uses[tile], len(self.facts.around[tile])))

    def _groups_among(self, uses: Sequence[Use], depth: int) -> Iterable[Piece]:
        """The longest runs of statements that only add onto one view."""
        statements: dict[Nest | Step, list[Use]] = {}
        for use in uses:
            statements.setdefault(use.path[depth], []).append(use)
        run: list[Use] = []
        for node, own in statements.items():
            view, is_loop = own[0].view, isinstance(node, Nest)
            is_sum = all(
                use.is_result
                and use.view == view
                and not (is_loop and _overwrites(use))
                and use.is_counted(depth)
                and set(use.axes(depth)).isdisjoint(axes_in(view.offset))
                for use in own
            )
            joins = is_sum and not _overwrites(own[0])
            if run and not (
                joins and run[0].view == view and isinstance(run[0].step.instruction, Matmul)
            ):
                yield self._piece(run, depth)
                run = []
            if is_sum:
                run += own
            elif isinstance(node, Nest):
                for body in node.bodies:
                    inside = [use for use in own if self.facts.blocks[use.path[depth + 1]] is body]
                    yield from self._groups_among(inside, depth + 1)
        if run:
            yield self._piece(run, depth)

    def splits(self, piece: Piece, time: int) -> Iterable[Sequence[Piece]]:
        is_whole = piece.uses is self.facts.uses[piece.tile]
        groups = self._groups(piece.tile) if is_whole else [piece]
        yield groups
        yield [
            part
            for group in groups
            for part in (
                [self._piece([use], len(use.path) - 1) for use in group.uses]
                if group.span.first <= time <= group.span.last
                else [group]
            )
        ]

    def _adds(self, group: Piece) -> bool:
        """Whether what it sums may go onto something that is there already."""
        first = group.uses[0]
        if _overwrites(first):
            return False
        loops = first.path[len(self.facts.around[group.tile]) : group.depth]
        moving, low, high = first.extent(group.depth)
        return not never_repeats(moving, high - low, loops) or any(
            write.time < first.time or write.view != first.view
            for write in self._earlier_writes(first, *group.span)
        )

    def emit(self, tile: Allocation, pieces: Sequence[Piece]) -> None:
        home, uses = (
            new_tile(tile, "spill", Memory.SBUF, tile.partition_bytes),
            self.facts.uses[tile],
        )
        self.before[tile].append(home)
        self.dropped.add(tile)
        adding = [group for group in pieces if self._adds(group)]
        if adding and not uses[0].fills(len(self.facts.around[tile]), tile.partition_bytes):
            self._clear(home, uses[0].path[len(self.facts.around[tile])])
        for use in (use for use in uses if not use.is_result):
            form = use.step.form
            moved = _in_sbuf(form.instruction, form.operand_names[use.position])
            use.step.form = replace(form, instruction=moved)
            use.step.set_operand(use.position, use.view._replace(allocation=home))
        for group in pieces:
            first, last = group.uses[0], group.uses[-1]
            bank = new_tile(tile, "part", Memory.PSUM, group.size)
            total, result = first.view._replace(allocation=home), relocated(first, bank, Index())
            at = Engine.VECTOR, last.step.form.location
            self.before[first.path[group.depth]].append(bank)
            self.after[last.path[group.depth]].append(
                spill_step(nki.TensorTensorOp, *at, dst=total, data1=total, data2=result, op="add")
                if group in adding
                else spill_step(nki.TensorCopyOp, *at, dst=total, src=result)
            )
            for use in group.uses:
                use.step.set_operand(use.position, result)
                if isinstance(use.step.instruction, Matmul):
                    axes, use.step.resumes = use.axes(group.depth), False
                    use.step.group = GroupEnds(
                        axes if use is first else None, axes if use is last else None
                    )

    def _clear(self, home: Allocation, before: Nest | Step) -> None:
        (partitions, row), most = home.shape, _CLEARED_BYTES // home.element_type.size
        for start in range(0, row, most):
            shape = (partitions, min(most, row - start))
            dst = Operand(home, home.element_type, Index(start), shape, (row, 1))
            self.before[before].append(
                spill_step(nki.MemsetOp, Engine.VECTOR, home.location, dst=dst, value=0)
            )
