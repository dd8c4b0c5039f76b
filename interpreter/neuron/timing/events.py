"""The bars of a Trainium timeline."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import TypeAlias

from tilewright.interpreter.neuron.timing.budget import Budget
from tilewright.interpreter.neuron.timing.repeats import Repeat
from tilewright.interpreter.neuron.timing.schedule import Schedule, play
from tilewright.interpreter.neuron.timing.steady_state import Skip
from tilewright.interpreter.profile import Event
from tilewright.support.diagnostics import Location

_MOST_DRAWN = 200_000
"""Executions that are worth playing again for a picture, whose pixels are far fewer."""

_Busy: TypeAlias = Counter[tuple[str, str, Location | None]]
"""Nanoseconds, by lane, name and source."""


def events(schedule: Schedule, tree: Repeat, names_cores: bool) -> Iterator[Event]:
    """A run with skips is played again in full. If it is too long for that, each is one bar."""
    if schedule.skips and not Budget(tree.length).is_binding:
        schedule = play(tree, schedule.plan, Budget(), may_skip=False)
    for skip in schedule.skips:
        start, end = map(round, _span(skip))
        yield Event("Not drawn", "repeats of what comes before", start, end, None)
    yield from filter(None, _played(schedule, names_cores))


def overview(schedule: Schedule, tree: Repeat, names_cores: bool) -> Iterator[Event]:
    """In a long run, each line fills a skip as much as it does the period that was played."""
    if tree.length <= _MOST_DRAWN:
        yield from events(schedule, tree, names_cores)
        return
    played, skipped = [*_played(schedule, names_cores)], list[tuple[Skip, _Busy]]()
    yield from filter(None, played)
    for skip in schedule.skips:
        period: _Busy = Counter()
        for event in filter(None, played[skip.first : skip.stop]):
            period[event.lane, event.name, event.location] += int(event.end_ns - event.start_ns)
        for inner, busy in reversed(skipped):
            if inner.first < skip.first:
                break
            period.update(busy)
        for (lane, name, location), time in (+period).items():
            yield Event(lane, name, *_span(skip), location, time / skip.period_ns)
        skipped.append((skip, Counter({key: n * skip.count for key, n in period.items()})))


def _span(skip: Skip) -> tuple[float, float]:
    return skip.end_ns - skip.count * skip.period_ns, skip.end_ns


def _played(schedule: Schedule, names_cores: bool) -> Iterator[Event | None]:
    """For each execution its bar, if any, in whole nanoseconds. Overlaps get lanes of their own."""
    lanes: dict[str, list[int]] = defaultdict(list)
    for work, start, end in zip(schedule.record, schedule.starts, schedule.ends, strict=True):
        if (usage := schedule.plan.usages[work]).is_signal:
            yield None
            continue
        queue = f"Core {usage.core} {usage.queue}" if names_cores else usage.queue
        first, last, free = round(start), round(end - usage.cost.write_drain), lanes[queue]
        number = next((n for n, time in enumerate(free) if time <= first), len(free))
        free[number : number + 1] = [last]
        lane = f"{queue} {number + 1}" if number else queue
        tensor = work.operands[0].home.name
        name = f"{work.site.name} {tensor}" if tensor.startswith("%") else work.site.name
        yield Event(lane, name, first, last, work.site.location)
