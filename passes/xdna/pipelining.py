"""Software pipelining: gives all the iterations of a loop one schedule, at a fixed interval.

An iteration is scheduled against the head of the next one, and so leaves room for that head. It can
overlap a copy of itself just as well if its own head is the same. So it is scheduled a few times,
each against the result before and steered toward that result's registers. The one that is kept has
the least initiation interval that breaks no dependence and shares no slot or register.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, islice
from typing import NamedTuple

from xdsl.ir import Operation

from tilewright.hardware.xdna.opcodes import LATENCIES, Opcode
from tilewright.hardware.xdna.registers import DM, EX
from tilewright.passes.xdna.beam_search import find_schedules
from tilewright.passes.xdna.coalescing import Web
from tilewright.passes.xdna.dependence_graph import Node, least_cycles
from tilewright.passes.xdna.ordering import is_popped
from tilewright.passes.xdna.partial_schedule import ALLOCATABLE, Assignment, PartialSchedule
from tilewright.passes.xdna.unrolling import Item, Loop, ops_of

_STEERING = (0.0, 0.5, 0.5, 1.0)
"""For each further trial, how much of the body, from its head, takes the last one's registers."""

_SETUP_BUNDLES = 3
_LONGEST_OVERLAP = 64


class _Placement(NamedTuple):
    position: int
    """Of the node in its iteration."""
    opcode: Opcode
    time: int
    registers: list[Assignment]


class Pipeliner:
    def __init__(self, nodes: Mapping[Operation, Node]) -> None:
        self._nodes = nodes
        self.intervals: set[int] = set()
        """Of the loops that it has tried."""

    def schedule(self, items: Sequence[Item], start: PartialSchedule) -> list[PartialSchedule]:
        """The best ways to put the items before those that `start` has."""
        beam, is_whole = [start], start.last is None and not any(isinstance(i, Loop) for i in items)
        for is_loop, run in groupby(reversed(items), lambda item: isinstance(item, Loop)):
            if not is_loop:
                beam = find_schedules(self._nodes_of(list(run)[::-1]), beam, is_whole)
                continue
            for loop in run:
                assert isinstance(loop, Loop)
                schedule_loop = self._pipeline if loop.overlaps else self._drain
                beam = [schedule_loop(loop.iterations[::-1], beam[0])]
        return beam

    def _nodes_of(self, items: Sequence[Item]) -> list[Node]:
        return [self._nodes[op] for op in ops_of(items)]

    def _pipeline(
        self, iterations: Sequence[list[Item]], start: PartialSchedule
    ) -> PartialSchedule:
        """The iterations are given last first."""
        nodes, best = list(map(self._nodes_of, iterations)), None
        last = self.schedule(iterations[0], start)[0]
        body, is_nest = _placements(last, nodes[0]), any(isinstance(i, Loop) for i in iterations[0])
        for share in _STEERING[1:2] if is_nest else _STEERING:
            if (state := _fit(start, body, nodes[:1], 0)) is None:
                break
            hints = _registers(body[len(body) - int(share * len(body)) :], nodes[1])
            beam = self.schedule(iterations[1], replace(state, hints={**start.hints, **hints}))
            for found in reversed(beam):
                body = _placements(found, nodes[1])
                interval = _least_interval(found, body, nodes[2:4], least_cycles(nodes[0]))
                if interval is not None and (best is None or interval < best[0]):
                    best = interval, body
        if best is not None and (found := _fit(start, best[1], nodes, best[0])) is not None:
            self.intervals.add(best[0])
            return found
        return self._unrolled(iterations[1:], last)

    def _drain(self, iterations: Sequence[list[Item]], start: PartialSchedule) -> PartialSchedule:
        """With no overlap, and so with no prologue or epilogue."""
        nodes, end = list(map(self._nodes_of, iterations)), start.cycles
        # In the last iteration the loop's constants die early, so it is no model for the others.
        last = self.schedule(iterations[0], start.closed(end))[0]
        model = self.schedule(iterations[1], last.closed(last.cycles))[0]
        body, span = _placements(model, nodes[1]), model.cycles - last.cycles
        for delay in range(_slack()):
            shift, interval = end - last.cycles + delay, span + delay
            if found := _repeat(start.closed(end), body, nodes, shift, interval):
                self.intervals.add(interval)
                return found.closed(end + len(nodes) * interval + _SETUP_BUNDLES)
        return self._unrolled(iterations[2:], model)

    def _unrolled(
        self, iterations: Sequence[list[Item]], start: PartialSchedule
    ) -> PartialSchedule:
        """For a loop that carries a value which changes its register from one time to the next."""
        return self.schedule([item for items in iterations[::-1] for item in items], start)[0]


def staging_hints(nodes: Collection[Node]) -> dict[Web, list[Assignment]]:
    """Keeps one accumulator for conversions, and the sums out of it.

    Left free, it changes from block to block, and an iteration's head then waits for its own tail.
    """
    staged = {
        node.accesses[0].web
        for node in nodes
        if node.opcode.destination == (EX,) and node.opcode.rounds
    }
    *sums, staging = ALLOCATABLE[DM]
    beside = (node for node in nodes if node.opcode.sums and not is_popped(node))
    webs = {access.web for node in beside for access in node.accesses if access.web.kind is DM}
    return dict.fromkeys(webs, sums) | {web: [staging] for web in staged}


def _slack() -> int:
    return 2 * max(LATENCIES.values())


def _placements(schedule: PartialSchedule, nodes: Sequence[Node]) -> list[_Placement]:
    """Of the nodes that were placed last, in the order of placing."""
    positions = {node: position for position, node in enumerate(nodes)}
    choices = list(islice(schedule.choices(), len(nodes)))[::-1]
    return [_Placement(positions[c.node], c.opcode, c.time, c.registers) for c in choices]


def _registers(
    placements: Sequence[_Placement], nodes: Sequence[Node]
) -> dict[Web, list[Assignment]]:
    return {
        access.web: [register]
        for position, _, _, registers in placements
        for access, register in zip(nodes[position].accesses, registers, strict=True)
    }


def _least_interval(
    schedule: PartialSchedule,
    body: Sequence[_Placement],
    earlier: Sequence[Sequence[Node]],
    least: int,
) -> int | None:
    times = [placement.time for placement in body]
    intervals = range(least, max(max(times) - min(times), least) + _slack())
    return next((i for i in intervals if _repeat(schedule, body, earlier, i, i)), None)


def _fit(
    start: PartialSchedule,
    body: Sequence[_Placement],
    iterations: Sequence[Sequence[Node]],
    interval: int,
) -> PartialSchedule | None:
    """With the iterations as close to what follows them as they can be."""
    end = min(placement.time for placement in body)
    times = range(max(start.cycles - _LONGEST_OVERLAP, 0), start.cycles + _slack())
    tries = (_repeat(start, body, iterations, time - end, interval) for time in times)
    return next(filter(None, tries), None)


def _repeat(
    schedule: PartialSchedule,
    body: Sequence[_Placement],
    iterations: Sequence[Sequence[Node]],
    shift: int,
    interval: int,
) -> PartialSchedule | None:
    for number, nodes in enumerate(iterations):
        for position, opcode, time, registers in body:
            found = schedule.place(
                nodes[position], opcode, time + shift + number * interval, registers
            )
            if found is None:
                return None
            schedule = found
    return schedule
