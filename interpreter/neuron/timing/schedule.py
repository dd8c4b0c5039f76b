"""Plays a run's instructions on the engines, each as early as it can go."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tilewright.interpreter.neuron.timing.record import Work
from tilewright.interpreter.neuron.timing.tasks import Plan


class Wait(NamedTuple):
    """Why an instruction left its engine idle."""

    until: float
    """When the instruction that it waited for ended."""
    idle_ns: float
    is_for_memory: bool
    """Whether it needed its output's memory, and not an input."""


@dataclass
class Schedule:
    """Indexed by the position of an execution in the run."""

    record: Sequence[Work]
    plan: Plan
    starts: list[float] = field(default_factory=list[float])
    """When it begins to execute, after its read-init."""
    ends: list[float] = field(default_factory=list[float])
    """When its results have drained."""
    waits: dict[int, tuple[float, float, bool]] = field(
        default_factory=dict[int, tuple[float, float, bool]]
    )

    def critical_path(self) -> Iterator[tuple[Work, Wait | None]]:
        """From the last instruction to end, back through those that held up the next."""
        ends = self.ends
        queues = {work: (work.core, usage.queue) for work, usage in self.plan.usages.items()}
        end, queue = max(ends), None
        for position in range(len(ends) - 1, -1, -1):
            work = self.record[position]
            own = queues[work]
            if ends[position] == end if queue is None else own == queue:
                if (wait := self.waits.get(position)) is None:
                    queue = own
                else:
                    end, queue = wait[0], None
                yield work, wait and Wait(*wait)


class _DmaEngine:
    """Serves two queues, each in order. A transfer uses the gaps that the other queue has left."""

    def __init__(self) -> None:
        self.free = [0.0, 0.0]
        self._booked = (deque[tuple[float, float]](), deque[tuple[float, float]]())
        """For each queue, the bookings that the other has not yet gone past."""

    def book(self, queue: int, ready: float, duration: float) -> float:
        """Returns when the transfer ends."""
        time = ready if ready > self.free[queue] else self.free[queue]
        own, others = self._booked[queue], self._booked[1 - queue]
        while others and time + duration > others[0][0]:
            first, end = others.popleft()
            if first > time:
                own.append((time, first))
                duration -= first - time
            time = max(time, end)
        self.free[queue] = end = time + duration
        own.append((time, end))
        return end


def play(record: Sequence[Work], plan: Plan) -> Schedule:
    # This loop runs for every instruction, which is why it calls so little.
    schedule = Schedule(record, plan)
    starts, ends, waits = schedule.starts, schedule.ends, schedule.waits
    clocks, free = [0.0] * plan.clock_count, [0.0] * plan.port_count
    dma_engines = [_DmaEngine() for _ in free]
    for task in map(plan.tasks.__getitem__, record):
        needs, displaces, advances, ports, dma_queue, read_init, execute, write_drain = task
        ready = 0.0
        for clock in needs:
            if clocks[clock] > ready:
                ready = clocks[clock]
        has_inputs = ready
        for clock in displaces:
            if clocks[clock] > ready:
                ready = clocks[clock]
        start, available = ready + read_init, 0.0
        if dma_queue is None:
            for port in ports:
                if free[port] > available:
                    available = free[port]
            end = (start if start > available else available) + execute
            for port in ports:
                free[port] = end
        else:
            end = 0.0
            for port in ports:
                engine = dma_engines[port]
                if engine.free[dma_queue] > available:
                    available = engine.free[dma_queue]
                if (done := engine.book(dma_queue, start, execute)) > end:
                    end = done
        if start > available:
            waits[len(ends)] = (ready, start - available, ready > has_inputs)
        starts.append(start if start > available else available)
        end += write_drain
        ends.append(end)
        for clock in advances:
            if end > clocks[clock]:
                clocks[clock] = end
    return schedule
