"""Cuts a nest's outermost loop into pieces that fit in memory, and runs each as batches."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, pairwise, takewhile
from math import prod

from tilewright.analysis.indices import Atom
from tilewright.analysis.traces import Allocation
from tilewright.hardware.neuron.isa.arithmetic import TensorTensor
from tilewright.hardware.neuron.matmul import Matmul, SparseMatmul
from tilewright.hardware.tiling import ceil_divide
from tilewright.interpreter.compiler import Frame
from tilewright.interpreter.memory import Buffer
from tilewright.interpreter.neuron.actions import Action, compute
from tilewright.interpreter.neuron.batching import nests
from tilewright.interpreter.neuron.batching.dependences import Batch, BoundNest
from tilewright.interpreter.neuron.batching.layouts import laid_out
from tilewright.interpreter.neuron.batching.nests import (
    DeclinedError,
    Nest,
    SequentialLoopError,
    Values,
)
from tilewright.interpreter.neuron.batching.products import check_packing, multiply
from tilewright.interpreter.neuron.batching.rehearsal import (
    check_addresses,
    rehearse,
    shared_accesses,
)
from tilewright.interpreter.neuron.batching.sizes import cache_sized, longest_piece
from tilewright.interpreter.neuron.batching.unrolling import unrolled
from tilewright.support.diagnostics import Diagnostic, TilewrightError, handling

_MOST_ITERATIONS = 2**16
"""Those that are looked at before the first of them runs, and perhaps fails."""
_FEWEST_JAMMED = 16
"""Planning an unrolled instruction costs about eight of its executions."""


class _Declined(set[tuple[Nest, tuple[bool, ...]]]):
    """The nests, and their branches, that a core does not try again."""


@dataclass(frozen=True)
class NestRun:
    nest: Nest
    known: Values
    frame: Frame
    allocate: Callable[[Allocation], Buffer]
    """Executes one of the nest's allocations."""
    run_sequentially: Callable[[range], None]
    """Runs some iterations as they are written."""

    def run(self) -> None:
        declined = self.frame.core.state(_Declined)
        for branches, rest in self._segments():
            if (self.nest, branches) not in declined:
                with suppress(DeclinedError):
                    for piece in takewhile(self._run_together, self._pieces(rest)):
                        rest = rest[len(piece.iterations) :]
            if rest:
                declined.add((self.nest, branches))
                self.run_sequentially(rest)

    def _segments(self) -> Iterator[tuple[tuple[bool, ...], range]]:
        """The runs of iterations in which every branch goes the same way."""
        (atom, rest), nest = self.nest.loop, self.nest
        guards = [
            *{g: None for s in (*nest.statements, *nest.tiles.values()) for g in s.scope.guards}
        ]

        def branches(value: int) -> tuple[bool, ...]:
            return tuple(bool(guard({**self.known, atom: value})) for guard in guards)

        while rest:
            found, values = next(groupby(rest[:_MOST_ITERATIONS], branches))
            count = sum(1 for _ in values)
            yield found, rest[:count]
            rest = rest[count:]

    def _bound(self, iterations: range, sequential: tuple[Atom, ...] = ()) -> BoundNest:
        """Unrolls one more inner loop at a time, until the rest can be distributed."""
        try:
            return BoundNest(unrolled(self.nest, sequential), iterations, self.known)
        except SequentialLoopError as error:
            if error.atom is self.nest.loop.atom or len(iterations) < _FEWEST_JAMMED:
                raise
            check_addresses(self.nest.tiles)  # Most allocated nests end here, and cheaply.
            return self._bound(iterations, (*sequential, error.atom))

    def _pieces(self, iterations: range) -> Iterator[BoundNest]:
        """Of nearly equal lengths. There are none if batches would not pay."""
        whole = self._bound(iterations)
        if (length := longest_piece(whole)) < (1 if whole.nest is self.nest else _FEWEST_JAMMED):
            return
        count = ceil_divide(len(iterations), length)
        work = sum(batch.statement.multiply_adds * batch.count for batch in whole.batches)
        if not nests.pays(work / count, len(whole.batches)):
            return
        for first, end in pairwise(len(iterations) * piece // count for piece in range(count + 1)):
            yield BoundNest(whole.nest, iterations[first:end], self.known) if count > 1 else whole

    def _run_together(self, nest: BoundNest) -> bool:
        """If it returns false, it has changed nothing."""
        core, machine = self.frame.core, self.frame.machine
        core.is_in_batch = True
        try:
            rehearse(nest, core)
            accesses, batches = shared_accesses(nest, core), list(laid_out(nest))
            outer = set(nest.users)
            _check_fails_first(batches, outer)
            is_followed = machine.is_timed or not self._check_packing(batches, outer)
            with handling(_decline):
                while batches:  # A tile's copies are freed after their last use.
                    self._compute(batches.pop(0))
        except TilewrightError:
            core.is_in_batch = False
            return False
        if is_followed:
            self.run_sequentially(nest.iterations)
        else:
            self._account_for(nest)
        core.is_in_batch = False
        if launch := core.launch:
            for access in accesses:
                launch.touch(*access)
        return True

    def _compute(self, batch: Batch) -> None:
        if isinstance(instruction := batch.instruction, Matmul):
            multiply(instruction, batch)
            return
        # An instruction's outputs all vary along the same lanes.
        lanes = [lane for lane in batch.lanes if lane in batch.parts[0].moves]
        # These pass over their operands once, and gain nothing from the cache.
        is_whole = isinstance(instruction, (*nests.COPIES, TensorTensor))
        for parts, inner in [(batch.parts, lanes)] if is_whole else cache_sized(batch.parts, lanes):
            views = [part.view([*part.along(inner), *part.pairs]) for part in parts]
            shape = tuple(lane.extent for lane in inner)
            action = Action(batch.statement.site, self.frame.core, views, lanes=shape)
            if isinstance(instruction, nests.TRANSPOSES):  # Its source's axes are swapped already.
                action.copy(*views)
            else:
                compute(instruction, action)

    def _check_packing(self, batches: Sequence[Batch], outer: set[Buffer | Allocation]) -> bool:
        """False if the checker has to follow the instructions, to learn where elements go."""
        if (checker := self.frame.machine.packing_checker) is None:
            return True
        written = {part.tensor for batch in batches for part in batch.outputs}
        sparse = [(b.instruction, b) for b in batches if isinstance(b.instruction, SparseMatmul)]
        if any(part.tensor in written for _, batch in sparse for part in batch.parts[1:]):
            return False
        if not all(map(checker.is_argument, written & outer)):
            return False
        for instruction, batch in sparse:
            check_packing(instruction, batch, checker)
        return True

    def _account_for(self, nest: BoundNest) -> None:
        """Leaves the addresses, the allocations' turns and the count as the instructions would.

        A tile that several of the nest's overlap may then blame one that was not the first.
        """
        for tile, (original, _, period) in nest.nest.tiles.items():
            if period and tile in nest.private:
                count = prod(lane.extent for lane in nest.private[tile])
                for _ in range(min(count, period + count % period)):
                    buffer = self.allocate(original)
                    if nest.writers(tile):
                        buffer.move_in()
        for _ in range(sum(batch.count for batch in nest.batches)):
            self.frame.on_instruction()


def _decline(warning: Diagnostic) -> None:
    """A run in order may give another warning first, or fail before it gets to this one."""
    raise DeclinedError("would warn")


def _check_fails_first(batches: Sequence[Batch], outer: set[Buffer | Allocation]) -> None:
    """What checks its values must run while the nest has changed nothing outside itself."""
    has_written = False
    for batch in batches:
        has_written |= any(part.tensor in outer for part in batch.outputs)
        if has_written and nests.checks_values(batch.instruction):
            raise DeclinedError("could fail after it has written")
