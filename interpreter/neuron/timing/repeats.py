"""Finds the periods of a record's folded loops, as a tree that the scheduler plays.

Iterations count as equal if they differ only in where they reach tensors that hold nothing up:
those in HBM that the run only reads, or only writes, or of which each iteration has its own part.
Executions in the tree have their true offsets in every other tensor.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import chain, groupby, repeat
from typing import TypeAlias

from tilewright.hardware.neuron.isa.meetings import Meeting
from tilewright.hardware.neuron.parameters import Role
from tilewright.hardware.neuron.tiles import Memory
from tilewright.interpreter.memory import Home
from tilewright.interpreter.neuron.actions import Site
from tilewright.interpreter.neuron.timing.budget import Budget
from tilewright.interpreter.neuron.timing.isolation import Isolation
from tilewright.interpreter.neuron.timing.record import (
    Entry,
    FoldedLoop,
    HbmOperand,
    Iteration,
    Work,
)

_FEWEST_PERIODS = 3
"""With fewer, none is left to skip once the steady state is found."""

_Shifts: TypeAlias = frozenset[tuple[HbmOperand, int]]


@dataclass(frozen=True, eq=False)
class Repeat:
    parts: Sequence["Part"]
    count: int = 1

    @cached_property
    def counts(self) -> Counter[Work]:
        """Of the executions in one period, in the order in which they first come."""
        found = Counter[Work]()
        for part in self.parts:
            if isinstance(part, Repeat):
                found.update({work: n * part.count for work, n in part.counts.items()})
            elif isinstance(part, list):
                found.update(part)
        return found

    @cached_property
    def length(self) -> int:
        """Of one period."""
        return self.counts.total()

    def __iter__(self) -> Iterator[Work]:
        parts = [part for part in self.parts if not isinstance(part, Home)]
        return chain.from_iterable(chain.from_iterable(repeat(parts, self.count)))


Part: TypeAlias = Repeat | list[Work] | Home
"""A tensor says that what follows shares no element of it with what came before."""


class Periods:
    def __init__(self, record: Sequence[Entry], budget: Budget) -> None:
        self._budget = budget
        self.ordered = _ordered_tensors(works := _distinct(record))
        """The tensors in HBM through which one execution may wait for another."""
        self._tensors = defaultdict[HbmOperand, set[Home]](set)
        for work in works if self.ordered else ():
            for position, operand in enumerate(work.operands):
                if operand.home in self.ordered:
                    self._tensors[work.site.origin, position].add(operand.home)
        mixed = (homes for homes in self._tensors.values() if len(homes) > 1)
        self._isolation = Isolation(self.ordered.difference(*mixed))
        self._bodies: dict[tuple[Iteration, _Shifts, frozenset[Home]], Repeat] = {}
        self.tree = Repeat(self._parts(record, frozenset(), self._isolation.shared_out(record)))

    def _parts(
        self, entries: Sequence[Entry], shifts: _Shifts, shared_out: frozenset[Home]
    ) -> list[Part]:
        self._budget.spend(len(entries))
        parts, moves = list[Part](), dict(shifts)
        for is_loop, run in groupby(entries, lambda entry: isinstance(entry, FoldedLoop)):
            if is_loop:
                for loop in (entry for entry in run if isinstance(entry, FoldedLoop)):
                    parts += self._loop(loop, moves, shared_out)
            else:
                works = [entry for entry in run if isinstance(entry, Work)]
                parts.append([_moved(work, moves) for work in works] if moves else works)
        return parts

    def _loop(
        self, loop: FoldedLoop, outer: Mapping[HbmOperand, int], shared_out: frozenset[Home]
    ) -> list[Part]:
        self._budget.spend(len(loop.iterations))
        moving = [(at, o) for at, o in enumerate(loop.operands) if self._tensors[o] - shared_out]
        bodies: list[Repeat] = []
        for iteration, offsets in loop.iterations:
            own = ((o, outer.get(o, 0) + offsets[at] - iteration.offsets[at]) for at, o in moving)
            key = iteration, frozenset(pair for pair in own if pair[1]), shared_out
            bodies.append(self._bodies.get(key) or self._bodies.setdefault(key, self._body(*key)))
        return _with_repeats(bodies, self._budget)

    def _body(self, iteration: Iteration, shifts: _Shifts, own: frozenset[Home]) -> Repeat:
        """No other iteration reaches its part of the tensors in `own`."""
        own = own and own.intersection(self._isolation.reached(iteration))
        shared_out = own and own & self._isolation.shared_out(iteration.entries)
        return Repeat([*own - shared_out, *self._parts(iteration.entries, shifts, shared_out)])


def _distinct(record: Sequence[Entry]) -> list[Work]:
    works, seen, pending = list[Work](), set[Iteration](), [record]
    for entries in pending:
        for entry in dict.fromkeys(entries):
            if isinstance(entry, Work):
                works.append(entry)
                continue
            new = {iteration for iteration, _ in entry.iterations} - seen
            seen |= new
            pending += (iteration.entries for iteration in new)
    return works


def _ordered_tensors(works: Sequence[Work]) -> set[Home]:
    @cache
    def roles_in_hbm(site: Site) -> list[tuple[int, Role]]:
        instruction = site.instruction
        return [
            (at, Role.IN_OUT if isinstance(instruction, Meeting) else instruction.roles[tile.name])
            for at, tile in enumerate(instruction.tiles)
            if tile.memory is Memory.HBM
        ]

    uses = {(w.operands[at].home, role) for w in works for at, role in roles_in_hbm(w.site)}
    read = {home for home, role in uses if role in (Role.IN, Role.IN_OUT)}
    return read & {home for home, role in uses if role is not Role.IN}


def _moved(work: Work, shifts: Mapping[HbmOperand, int]) -> Work:
    moves = [shifts.get((work.site.origin, at), 0) for at in range(len(work.operands))]
    if not any(moves):
        return work
    pairs = zip(work.operands, moves, strict=True)
    return replace(work, operands=tuple(o._replace(offset=o.offset + by) for o, by in pairs))


def _with_repeats(bodies: Sequence[Repeat], budget: Budget) -> list[Part]:
    """Greedily: a period runs from a body to its next occurrence."""
    following, latest = [0] * len(bodies), dict[Repeat, int]()
    for at in reversed(range(len(bodies))):
        following[at], latest[bodies[at]] = latest.get(bodies[at], len(bodies)), at
    parts, at = list[Part](), 0
    while at < len(bodies):
        period, count = following[at] - at, 1
        if at + _FEWEST_PERIODS * period <= len(bodies):
            first = bodies[at : at + period]
            while bodies[at + count * period : at + (count + 1) * period] == first:
                count += 1
        if count < _FEWEST_PERIODS:
            budget.spend(sum(len(p) if isinstance(p, list) else 1 for p in bodies[at].parts))
            parts += bodies[at].parts
            at += 1
            continue
        match inner := _with_repeats(bodies[at : at + period], budget):
            case [Repeat() as only]:
                parts.append(Repeat(only.parts, only.count * count))
            case _:
                parts += [Repeat(inner, count)] * bool(inner)
        at += count * period
    return parts
