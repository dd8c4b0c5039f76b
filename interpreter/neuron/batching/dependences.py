"""Gives a nest's loops their values, and shows that each instruction may run for all at once.

Distributing the loops reorders only executions from different iterations of a loop that two
instructions share. So it is legal if, within such a loop, everything that touches a written tensor
reaches the same elements as the write, and no two iterations write one element. A tile is private
to each iteration of the loops around its allocation. Sums are the exception: a matmul's own, and an
add that gathers the results of matmuls, which then take its loops into their K.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

from tilewright.analysis.indices import Atom, Axis, Quotient, Remainder
from tilewright.analysis.traces import Allocation, Operand
from tilewright.hardware.element_types import F32
from tilewright.hardware.neuron.instructions import Instruction
from tilewright.hardware.neuron.isa.arithmetic import TensorTensor
from tilewright.hardware.neuron.isa.copies import Memset
from tilewright.hardware.neuron.matmul import Matmul
from tilewright.hardware.strides import Pair, pairs_of
from tilewright.interpreter.memory import Buffer
from tilewright.interpreter.neuron.batching.nests import (
    DeclinedError,
    Nest,
    Scope,
    SequentialLoopError,
    Statement,
    Values,
)
from tilewright.interpreter.neuron.batching.parts import Part

_MOST_SUMS = 2
"""The matmuls in the program that may write one tile. Each adds a whole batch onto the last."""


@dataclass(eq=False)
class Batch:
    """An instruction's executions."""

    statement: Statement
    lanes: Sequence[Axis]
    parts: Sequence[Part]
    """Its outputs, and then its inputs."""
    summed: Sequence[Axis] = ()
    """The lanes whose results add up in dst."""
    adds: bool = False
    """For a matmul, whether dst holds a term already."""

    @property
    def instruction(self) -> Instruction:
        return self.statement.site.instruction

    @property
    def outputs(self) -> Sequence[Part]:
        """Its dst, and any column that it reduces into."""
        return self.parts[: len(self.instruction.outputs)]

    @property
    def inputs(self) -> Sequence[Part]:
        return self.parts[len(self.instruction.outputs) :]

    @property
    def count(self) -> int:
        return prod(lane.extent for lane in self.lanes)

    @property
    def clears(self) -> bool:
        return isinstance(self.instruction, Memset) and self.instruction.value == 0


class BoundNest:
    """Some iterations of a nest's outermost loop, which all take the same branches."""

    def __init__(self, nest: Nest, iterations: range, known: Values) -> None:
        self.nest, self.iterations = nest, iterations
        self.ranges: dict[Atom, range] = {
            loop.atom: loop.values
            for each in (*nest.statements, *nest.tiles.values())
            for loop in each.scope.loops
        } | {nest.loop.atom: iterations}
        self.first: Values = {**known, **{atom: each[0] for atom, each in self.ranges.items()}}
        self.lanes = {atom: Axis(len(each)) for atom, each in self.ranges.items() if len(each) > 1}
        made = {tile: each.scope for tile, each in nest.tiles.items() if self._runs(each.scope)}
        self.private: Mapping[Buffer | Allocation, Sequence[Axis]] = {
            tile: self._lanes_in(scope) for tile, scope in made.items()
        }
        """For each tile that the nest makes, the lanes around its allocation."""
        self.batches = [
            Batch(each, self._lanes_in(each.scope), [self._part(o) for o in each.operands])
            for each in nest.statements
            if self._runs(each.scope)
        ]
        self.users = defaultdict[Buffer | Allocation, list[Batch]](list)
        for batch in self.batches:
            for tensor in {part.tensor for part in batch.parts}:
                self.users[tensor].append(batch)
        self._gathered: dict[Buffer | Allocation, Sequence[Axis]] = {}
        """For a tile of sums that an add gathers, the lanes along which it does."""
        for batch in self.batches:
            self._find_sum(batch)
        for batch in self.batches:
            for dst in batch.outputs:
                self._check_order(batch, dst)
        for batch in self.batches:
            if isinstance(batch.instruction, Matmul):
                batch.summed = [*self._gathered.get(batch.parts[0].tensor, ()), *batch.summed]

    def writers(self, tensor: Buffer | Allocation) -> list[Batch]:
        return [b for b in self.users[tensor] if any(part.tensor is tensor for part in b.outputs)]

    def readers(self, tensor: Buffer | Allocation) -> list[Batch]:
        return [b for b in self.users[tensor] if any(part.tensor is tensor for part in b.inputs)]

    @cached_property
    def varying(self) -> Mapping[Buffer | Allocation, set[Axis]]:
        """The private lanes along which each tile's contents may differ. Only those need copies."""
        found, has_grown = {tile: set[Axis]() for tile in self.private}, True
        # An instruction's outputs vary together, or one that it also reads would be updated twice.
        writes = [
            (dst, [part for part in batch.parts if part is not dst])
            for batch in self.batches
            for dst in batch.outputs
            if dst.tensor in found
        ]
        while has_grown:
            has_grown = False
            for dst, others in writes:
                lanes = {lane for p in others for lane in (*p.moves, *found.get(p.tensor, ()))}
                lanes &= set(self.private[dst.tensor]) - set(self._gathered.get(dst.tensor, ()))
                has_grown |= not lanes <= found[dst.tensor]
                found[dst.tensor] |= lanes
        return found

    def lanes_of(self, part: Part) -> set[Axis]:
        """Those along which its values may differ."""
        return {*part.moves, *self.varying.get(part.tensor, ())}

    def _runs(self, scope: Scope) -> bool:
        return all(guard(self.first) for guard in scope.guards)

    def _lanes_in(self, scope: Scope) -> list[Axis]:
        return [self.lanes[loop.atom] for loop in scope.loops if loop.atom in self.lanes]

    def _carried(self, lanes: Sequence[Axis], dst: Part) -> SequentialLoopError:
        """Blames the outermost that writes the same elements again, or else the outermost."""
        lane = min(lanes, key=dst.moves.__contains__)
        return SequentialLoopError(next(a for a, each in self.lanes.items() if each is lane))

    def _part(self, operand: Operand) -> Part:
        tile, element_type, offset, shape, steps = operand
        divided = (atom for atom in offset.terms if isinstance(atom, Quotient | Remainder))
        if uneven := [a for each in divided for a in each.operand.atoms() if a in self.lanes]:
            raise SequentialLoopError(uneven[0])
        tensor: Buffer | Allocation = tile if tile in self.private else self.first[tile]
        terms = ((atom, factor) for atom, factor in offset.terms.items() if atom in self.lanes)
        moves = {self.lanes[atom]: factor * self.ranges[atom].step for atom, factor in terms}
        if element_type is not tensor.element_type or 0 in shape:
            raise DeclinedError("has an operand of another type than its tensor's, or an empty one")
        if any(lane in moves for lane in self.private.get(tensor, ())):
            raise DeclinedError("uses another part of a tile each time that it makes one")
        return Part(
            tensor, element_type, offset.evaluate(self.first), pairs_of(steps, shape), moves
        )

    def _find_sum(self, batch: Batch) -> None:
        (dst, *inputs), instruction = batch.parts, batch.instruction
        private = self.private.get(dst.tensor, ())
        lanes = [lane for lane in batch.lanes if lane not in private and lane not in dst.moves]
        if isinstance(instruction, Matmul):
            is_whole = dst.tensor in self.private and dst.size == prod(dst.tensor.shape)
            count = sum(isinstance(b.instruction, Matmul) for b in self.writers(dst.tensor))
            if not is_whole or dst.element_type is not F32 or count > _MOST_SUMS:
                raise DeclinedError("has a matmul without a float32 tile of its own")
            batch.summed = lanes
        elif lanes and isinstance(instruction, TensorTensor) and instruction.op == "add":
            if dst.element_type is not F32 or inputs.count(dst) != 1:
                return
            term = inputs[1 - inputs.index(dst)].tensor
            is_sum = all(b.clears or isinstance(b.instruction, Matmul) for b in self.writers(term))
            is_fresh = set(lanes) <= set(self.private.get(term, ()))
            if is_sum and is_fresh and self.readers(term) == [batch]:
                batch.summed = self._gathered[term] = lanes

    def _check_order(self, writer: Batch, dst: Part) -> None:
        lanes = [lane for lane in writer.lanes if lane not in self.private.get(dst.tensor, ())]
        if not _is_injective(dst.pairs):
            raise DeclinedError("writes an element twice")
        apart = [lane for lane in lanes if lane not in writer.summed]
        if not _is_injective([*dst.along(apart), *dst.pairs]):
            raise self._carried(apart, dst)
        for other in self.users[dst.tensor] if lanes else ():
            shared = [lane for lane in lanes if lane in other.lanes]
            parts = [part for part in other.parts if part.tensor is dst.tensor] if shared else []
            sees_partial_sum = other is not writer and any(lane in writer.summed for lane in shared)
            if any(part != dst or sees_partial_sum for part in parts):
                raise self._carried(shared, dst)


def _is_injective(pairs: Iterable[Pair]) -> bool:
    """Whether each step clears all that the smaller ones reach."""
    span = 1
    for step, length in sorted((abs(step), length) for step, length in pairs if length > 1):
        if step < span:
            return False
        span += step * (length - 1)
    return True
