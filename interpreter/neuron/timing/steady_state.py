"""Tells when a loop has reached its steady state, and moves the machine on by whole periods.

The state is the times in the cells, and the idle gaps of the ports, that the loop uses. Take a
period in which no instruction was ready before some *floor*. Then no time below the floor had any
say in it. If the state after it is the state before it, as far as that lay above the floor, only
later by some time, then the next period will be later by as much, and so will all that follow.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from tilewright.analysis.regions import Cell
from tilewright.hardware.neuron.speeds import ISSUE_WINDOW
from tilewright.hardware.tiling import ceil_divide
from tilewright.interpreter.neuron.timing.ports import Gap
from tilewright.interpreter.neuron.timing.tasks import Task


@dataclass(frozen=True)
class Skip:
    """Periods that were not played, each like the last that was."""

    first: int
    stop: int
    """The positions of that one's executions."""
    count: int
    period_ns: float
    end_ns: float
    """When the last of them ends."""
    played_times: Mapping[float, float]
    """For each time that they leave in a cell, the one that the played period left."""
    next_times: Mapping[float, float]
    next_positions: Mapping[int, int]
    """For what the played period found in a cell or on a port, what it left in its place."""
    earlier_makers: Mapping[int, tuple[int, int]]
    """The gaps left behind on the way have makers with numbers of their own, below -1. Each is the
    execution at a position, so many periods later.
    """


class Snapshot(NamedTuple):
    position: int
    """That of the next execution."""
    times: Sequence[float]
    """Two for each cell, and one for each sequence."""
    leaders: Sequence[int]
    """The position of the last in each sequence."""
    gaps: Sequence[Sequence[Gap]]
    now: float
    """When the last of the ports falls idle."""

    def repeats(self, earlier: "Snapshot", floor: float) -> bool:
        period = self.now - earlier.now
        return (
            period > 0
            and len(self.times) == len(earlier.times)
            and all(
                [(start + period, end + period) for start, end, _ in before if end > floor]
                == [(start, end) for start, end, _ in after if end > floor + period]
                for before, after in zip(earlier.gaps, self.gaps, strict=True)
            )
            and all(
                before + period == after if before > floor else after <= floor + period
                for before, after in zip(earlier.times, self.times, strict=True)
            )
        )

    def successors(self, later: "Snapshot", floor: float) -> Iterator[tuple[int, int]]:
        """Pairs the positions that this state names with those in its repetition."""
        yield from zip(self.leaders, later.leaders, strict=True)
        for before, after in zip(self.gaps, later.gaps, strict=True):
            for (_, end, maker), (*_, other) in zip(before[::-1], after[::-1], strict=False):
                if end > floor:
                    yield maker, other


class LoopState:
    """The part of the machine that some kept tasks use."""

    def __init__(self, tasks: Sequence[Task], signals: Callable[[], Iterable[Cell[float]]]) -> None:
        self._cells = [*{cell: None for t in tasks for cell in (*t.reads, *t.writes)}]
        self._sequences = [*{cell: None for task in tasks for cell in task.sequences}]
        self._ports = [*{port: None for t in tasks for port in (*t.ports, t.generator) if port}]
        self._signals = signals

    def snapshot(self, position: int) -> Snapshot:
        cells = [*self._cells, *self._signals()]
        times = [cell.written for cell in (*cells, *self._sequences)] + [c.read for c in cells]
        leaders = [int(cell.read) for cell in self._sequences]
        gaps = [port.gaps() for port in self._ports]
        return Snapshot(position, times, leaders, gaps, max(each[-1][0] for each in gaps))

    def skip(
        self,
        before: Snapshot,
        after: Snapshot,
        floor: float,
        end: float,
        count: int,
        numbers: Iterator[int],
    ) -> Skip:
        """So many more periods like the one between the snapshots, whose last execution ends at
        `end`. What that did not change stays as it is. `numbers` are for `earlier_makers`.
        """
        period, cells = after.now - before.now, [*self._cells, *self._signals()]
        pairs = [*zip(before.times, after.times, strict=True)]
        times = (new if new == old else new + count * period for old, new in pairs)
        for cell in (*cells, *self._sequences):
            cell.written = next(times)
        for cell in cells:
            cell.read = next(times)
        makers: dict[int, tuple[int, int]] = {}
        for port, old, gaps in zip(self._ports, before.gaps, after.gaps, strict=True):
            # Each period leaves the same gaps behind, which what follows the loop may yet take.
            found = [gap for gap in gaps if gap[1] <= floor]
            left = [gap for gap in gaps if floor < gap[1] <= floor + period]
            live = gaps[len(found) + len(left) :]
            first = count + 1 - ceil_divide(ISSUE_WINDOW, len(left) or 1)
            for lap, (start, stop, maker) in product(range(max(first, 0), count + 1), left):
                makers[number := next(numbers)] = maker, lap
                found.append((start + lap * period, stop + lap * period, number))
            found += ((a + count * period, b + count * period, maker) for a, b, maker in live)
            is_full = old[0][1] <= floor and old[0] != gaps[0]
            port.set_gaps(found[-(len(gaps) if is_full else ISSUE_WINDOW) :])
        changed = [(old, new) for old, new in pairs if old != new]
        return Skip(
            before.position,
            after.position,
            count,
            period,
            end + count * period,
            {time + count * period: time for time in (end, *(new for _, new in changed))},
            {old: new for old, new in changed if old > floor},
            dict(before.successors(after, floor)),
            makers,
        )
