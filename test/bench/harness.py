"""Times work beside its baseline, in turns, so that both see the same machine."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

clock = time.perf_counter


@dataclass(frozen=True)
class Row:
    work: str
    baseline: str
    figure: float
    baseline_figure: float
    bar: float
    """The largest ratio that is acceptable."""
    unit: str = "s"

    @property
    def ratio(self) -> float:
        return self.figure / self.baseline_figure


def medians(*jobs: Callable[[], object], rounds: int = 7) -> list[float]:
    """Each job's median time in seconds, after a round that warms the caches."""
    times = [[] for _ in jobs]
    for _ in range(rounds + 1):
        for job, found in zip(jobs, times, strict=True):
            start = clock()
            job()
            found.append(clock() - start)
    return [statistics.median(found[1:]) for found in times]
