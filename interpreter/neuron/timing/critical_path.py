"""Follows each wait back from the last instruction to end.

Where periods were skipped, the path goes through the one that stands for them again and again,
each time from where it came out. It soon runs in a cycle, whose laps are counted and not walked.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple, TypeAlias

from tilewright.interpreter.neuron.timing.record import Work
from tilewright.interpreter.neuron.timing.schedule import Schedule

_Goal: TypeAlias = tuple[int | None, float | None]
"""The next instruction on the path: its position, or else the time at which it ends."""


class CriticalPath(NamedTuple):
    """The last instruction to end, and those before it that each held up the next."""

    counts: Mapping[Work, int]
    stalls_ns: Mapping[Work, float]
    """How long each left its engine idle because its output's memory was still in use."""


def critical_path(schedule: Schedule) -> CriticalPath:
    ends, waits, blockers, skips = schedule.ends, schedule.waits, schedule.blockers, schedule.skips
    stops = [skip.stop for skip in skips]

    def walk(goal: _Goal, first: int, stop: int, skip_count: int) -> tuple[_Goal, Counter[int]]:
        """Through some positions, and those of the first so many skips that lie among them."""
        visits = Counter[int]()
        while skip_count and stops[skip_count - 1] > first:
            skip = skips[skip_count - 1]
            goal, crossed = cross(skip_count - 1, follow(goal, skip.stop, stop, visits))
            visits.update(crossed)
            stop, skip_count = skip.first, bisect_right(stops, skip.first)
        return follow(goal, first, stop, visits), visits

    def follow(goal: _Goal, first: int, stop: int, visits: Counter[int]) -> _Goal:
        (position, end), path = goal, list[int]()
        while True:
            if position is None:
                position = stop - 1
                while position >= first and ends[position] != end:
                    position -= 1
            if position < first:
                visits.update(path)
                return (position, None) if end is None else (None, end)
            path.append(stop := position)
            position = blockers[position] if (end := waits.get(position)) is None else None

    @cache
    def through_period(number: int, goal: _Goal) -> tuple[_Goal, Counter[int]]:
        return walk(goal, skips[number].first, skips[number].stop, number)

    def cross(number: int, goal: _Goal) -> tuple[_Goal, Counter[int]]:
        """A skip's periods, with the one that was played."""
        skip, laps, seen = skips[number], Counter[_Goal](), dict[_Goal, int]()
        left, (position, end) = skip.count + 1, goal
        if end is not None and end in skip.played_times:
            goal = None, skip.played_times[end]
        elif position is not None and position in skip.earlier_makers:
            position, later = skip.earlier_makers[position]
            goal, left = (position, None), later + 1
        elif position not in skip.next_positions.values():
            return goal, Counter()
        while True:
            if goal in seen:
                cycle = [*seen][seen[goal] :]
                repeats = (left - 1) // len(cycle)
                laps.update(dict.fromkeys(cycle, repeats))
                left, seen = left - repeats * len(cycle), {}
            seen[goal], left = len(seen), left - 1
            laps[goal] += 1
            goal, _ = through_period(number, goal)
            position, end = goal
            if left and position is not None and position in skip.next_positions:
                goal = skip.next_positions[position], None
            elif left and end is not None and end in skip.next_times:
                goal = None, skip.next_times[end]
            else:
                break
        visits = Counter[int]()
        for start, count in laps.items():
            visits.update({at: n * count for at, n in through_period(number, start)[1].items()})
        return goal, visits

    counts, stalls = Counter[Work](), defaultdict[Work, float](float)
    for position, count in walk((None, schedule.end_ns()), 0, len(ends), len(skips))[1].items():
        counts[work := schedule.record[position]] += count
        if position in schedule.stalls:
            stalls[work] += count * schedule.stalls[position]
    return CriticalPath(counts, stalls)
