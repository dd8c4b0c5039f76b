"""Plays a run's instructions on the engines, each as early as it can go.

This is list scheduling with insertion, in program order. An instruction is ready once its RAW, WAR
and WAW dependences have ended. It takes the first idle gap of its ports that is long enough, which
may lie before earlier instructions, and notes its end in the cells that it used. That stands for
the overlap which AWS's compiler finds between the iterations of a loop that it has unrolled.

The periods of a loop are played until they reach a steady state, and the rest are skipped.
"""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, count, repeat, takewhile
from math import inf

from tilewright.hardware.tiling import ceil_divide
from tilewright.interpreter.memory import Home
from tilewright.interpreter.neuron.timing.budget import Budget
from tilewright.interpreter.neuron.timing.ports import Port
from tilewright.interpreter.neuron.timing.record import Work
from tilewright.interpreter.neuron.timing.repeats import Part, Repeat
from tilewright.interpreter.neuron.timing.semaphores import Semaphores
from tilewright.interpreter.neuron.timing.steady_state import LoopState, Skip
from tilewright.interpreter.neuron.timing.tasks import Task, TaskGraph, Tasks

_WORTH_SKIPPING = 128
_BETWEEN_SNAPSHOTS = 32
"""Numbers of executions, below which watching the state costs more than it saves."""
_MOST_SNAPSHOTS = 16


@dataclass
class Schedule:
    """Indexed by the position of an execution among those that were played."""

    plan: TaskGraph
    record: list[Work] = field(default_factory=list[Work])
    starts: list[float] = field(default_factory=list[float])
    """When it begins to execute, after its read-init."""
    ends: list[float] = field(default_factory=list[float])
    """When its results have drained."""
    waits: dict[int, float] = field(default_factory=dict[int, float])
    """If it started as soon as it was ready, when the instruction that it waited for ended."""
    blockers: list[int] = field(default_factory=list[int])
    """Otherwise, the position of the one that it followed on a port."""
    stalls: dict[int, float] = field(default_factory=dict[int, float])
    """How long its engine was idle, if it waited for its output's memory and not for an input."""
    skips: list[Skip] = field(default_factory=list[Skip])

    def end_ns(self, first: int = 0) -> float:
        """Of what there is from this position on, played or skipped."""
        skips = takewhile(lambda skip: skip.stop > first, reversed(self.skips))
        return max([max(self.ends[first:]), *(skip.end_ns for skip in skips)])


def _book(
    ports: Sequence[Port], start: float, duration: float, position: int
) -> tuple[float, float, int]:
    """Takes the ports at the first time, from `start`, at which all are idle for long enough.

    Returns that, since when the last of them had been idle, and what had it before.
    """
    while True:
        gaps = [port.first_gap(start, duration) for port in ports]
        found = [
            (port.starts[gap], port.makers[gap]) for port, gap in zip(ports, gaps, strict=True)
        ]
        idle, blocker = max(found, default=(0.0, -1))
        if idle <= start:
            break
        start = idle
    for port, gap in zip(ports, gaps, strict=True):
        port.take(gap, start, start + duration, position)
    return start, idle, blocker


def play(tree: Repeat, plan: TaskGraph, budget: Budget, may_skip: bool = True) -> Schedule:
    player = _Player(plan, budget, may_skip)
    player.play(tree)
    return player.schedule


class _Player:
    """Each method returns the earliest time at which something that it played was ready."""

    def __init__(self, plan: TaskGraph, budget: Budget, may_skip: bool) -> None:
        self.schedule, self._budget, self._may_skip = Schedule(plan), budget, may_skip
        self._tasks, self._semaphores = Tasks(plan), Semaphores(plan.counts)
        self._numbers = count(-2, -1)

    def play(self, loop: Repeat) -> float:
        if self._may_skip and loop.count > 1 and loop.count * loop.length >= _WORTH_SKIPPING:
            return self._until_steady(loop)
        return self._periods(loop, loop.count)

    def _periods(self, loop: Repeat, times: int) -> float:
        return min(map(self._part, chain.from_iterable(repeat(loop.parts, times))), default=inf)

    def _part(self, part: Part) -> float:
        if isinstance(part, Home):
            self._tasks.clear(part)
            return inf
        return self.play(part) if isinstance(part, Repeat) else self._works(part)

    def _works(self, works: Sequence[Work]) -> float:
        self._budget.spend(len(works))
        self.schedule.record += works
        return _place(self._semaphores.added_to(works, self._tasks.of(works)), self.schedule)

    def _until_steady(self, loop: Repeat) -> float:
        """A steady state may span several periods, so each state is compared with a few."""
        schedule, cores = self.schedule, {work.core for work in loop.counts}
        state = LoopState(self._tasks.kept(loop.counts), partial(self._semaphores.cells, cores))
        stride = ceil_divide(_BETWEEN_SNAPSHOTS, loop.length)
        left, floors = loop.count, list[float]()
        history = deque([state.snapshot(len(schedule.ends))], _MOST_SNAPSHOTS)
        while left >= 2 * stride:
            floors.append(self._periods(loop, stride))
            after, left, floor = state.snapshot(len(schedule.ends)), left - stride, inf
            for strides, before in enumerate(history, 1):
                floor = min(floor, floors[-strides] - 1)
                skipped, rest = divmod(left, strides * stride)
                if skipped and after.repeats(before, floor):
                    end = schedule.end_ns(before.position)
                    schedule.skips.append(
                        state.skip(before, after, floor, end, skipped, self._numbers)
                    )
                    return min(*floors, self._periods(loop, rest))
            history.appendleft(after)
        return min([*floors, self._periods(loop, left)])


def _place(tasks: Iterable[Task], schedule: Schedule) -> float:
    # This loop runs for every instruction, which is why it calls so little.
    starts, ends, waits, stalls = schedule.starts, schedule.ends, schedule.waits, schedule.stalls
    blockers, floor = schedule.blockers, inf
    for position, task in enumerate(tasks, len(ends)):
        reads, writes, overlap, ports, sequences, is_dma, generator, issue, cost = task
        read_init, execute, drain = cost
        ready = earliest = 0.0
        for cell in reads:
            if cell.written > ready:  # RAW
                ready = cell.written
        has_inputs = ready
        for cell in writes:
            if cell.read > ready:  # WAR
                ready = cell.read
            if cell.written > ready:  # WAW
                if not overlap:
                    ready = cell.written
                elif cell.written - overlap > earliest:
                    earliest = cell.written - overlap
        if ready < floor:
            floor = ready
        start = soonest = ready + read_init
        leader = -1
        if generator:
            _, maker, issued = generator.fill(ready, issue, position)
            if issued > ready + issue:
                start, leader = issued - issue + read_init, maker
        if earliest > start:
            start = earliest
        for cell in sequences:
            if cell.written > start:
                start, leader = cell.written, int(cell.read)
        if is_dma:
            end, idle, blocker = start + execute, 0.0, -1
            for port in ports:
                since, maker, done = port.fill(start, execute, position)
                if done > end or (done == end and since >= idle):
                    end, idle, blocker = done, since, maker
            start = idle if idle > start else start
        elif len(ports) == 1:
            gap = (port := ports[0]).first_gap(start, execute)
            idle, blocker = port.starts[gap], port.makers[gap]
            start = idle if idle > start else start
            port.take(gap, start, end := start + execute, position)
        else:
            start, idle, blocker = _book(ports, start, execute, position)
            end = start + execute
        if start == soonest and start > idle:
            waits[position] = ready
            if ready > has_inputs:
                stalls[position] = start - idle
        blockers.append(leader if leader != -1 and start > idle else blocker)
        for cell in sequences:
            cell.written, cell.read = start if is_dma else end, position
        starts.append(start)
        end += drain
        ends.append(end)
        for cell in reads:
            if end > cell.read:
                cell.read = end
        for cell in writes:
            if not overlap:
                # As a read too, since a matmul does wait for another engine's write.
                cell.written = cell.read = end
            elif end > cell.written:
                cell.written = end
    return floor
