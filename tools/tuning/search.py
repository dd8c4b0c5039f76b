"""Grid search: times every point on all cores, ranks them, and checks the best.

Points are timed without values. Meanwhile the first point's values are computed,
against which the fastest is then checked. If that fails, it is a failed point, and the next is
checked. So a point cannot win by leaving out work.
"""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor, as_completed
from dataclasses import dataclass, replace
from functools import partial
from math import inf

from tilewright.interpreter.options import run_options
from tilewright.interpreter.profile import Event, Profile, Table
from tilewright.support.diagnostics import (
    Diagnostic,
    TilewrightError,
    emit,
)
from tilewright.support.units import format_bytes, format_time
from tilewright.tools.cli.progress import progress_bar
from tilewright.tools.tuning import worker
from tilewright.tools.tuning.local import time_locally
from tilewright.tools.tuning.value_check import ValueCheck, describe_point
from tilewright.tools.tuning.worker import Point, Prepare


@dataclass(frozen=True, repr=False)
class Row:
    """One point of a sweep. It has either a profile or an error."""

    parameters: Point
    profile: Profile | None = None
    error: str | None = None

    def __repr__(self) -> str:
        outcome = format_time(self.profile.time_ns) if self.profile else self.error
        return f"<{describe_point(self.parameters)}: {outcome}>"


class Ranking(list[Row]):
    """Rows, fastest first and failures last. It prints as a table."""

    checked: Sequence[str] = ()
    """How the best point's values agree with the first's."""
    wrong: Sequence[Row] = ()
    """Those that were faster, but gave other values."""

    def table(self) -> Table:
        best_ns = min((row.profile.time_ns for row in self if row.profile), default=1)

        def cells(row: Row) -> Sequence[str]:
            if (found := row.profile) is None:
                return "-", "-", "-", row.error or ""
            ratio = f"{found.time_ns / best_ns:.2f}"
            return (
                format_time(found.time_ns),
                ratio,
                format_bytes(found.hbm_bytes),
                found.bottleneck,
            )

        names = [*self[0].parameters] if self else []
        headings = (*names, "Modelled time", "Of best", "HBM", "Bottleneck or error")
        return Table(headings, [(*map(str, row.parameters.values()), *cells(row)) for row in self])

    def __repr__(self) -> str:
        return str(self.table())

    def _repr_html_(self) -> str:
        return self.table().as_html()


def search(
    prepare: Prepare,
    points: Sequence[Point],
    executor: Executor | None = None,
    checks_values: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
) -> Ranking:
    """Emits the best point's warnings. The tolerances are as for `--expect`."""
    check = ValueCheck(prepare, points, rtol, atol) if checks_values else None
    time = time_locally if executor is None else partial(_time_on, executor)
    with progress_bar("sweep") as bar:
        timings = time(prepare, points, check, bar)
    trials = [_Trial.of(prepare, at, points[at], timing) for at, timing in enumerate(timings)]
    ranked = sorted(trials, key=lambda t: t.row.profile.time_ns if t.row.profile else inf)
    checked, wrong = _check_best(prepare, trials, ranked, check) if check else ((), ())
    ranked.sort(key=lambda trial: trial.row.profile is None)
    for diagnostic in ranked[0].warnings if ranked[0].row.profile else ():
        emit(diagnostic)
    ranking = Ranking(trial.row for trial in ranked)
    ranking.checked, ranking.wrong = checked, wrong
    return ranking


def _time_on(
    executor: Executor,
    prepare: Prepare,
    points: Sequence[Point],
    check: ValueCheck | None,
    progress: Callable[[int, int], None] | None,
) -> list[worker.Timing]:
    job, options, packed = worker.pack(prepare), run_options(), [*map(worker.pack, points)]
    first = check and executor.submit(worker.packed_outputs, job, packed[0], options)
    futures = [executor.submit(worker.timing, job, point, options) for point in packed]
    try:
        for done, _ in enumerate(as_completed(futures), 1):
            if progress:
                progress(done, len(futures))
    finally:
        for future in futures:
            future.cancel()
    if check and first and first.exception() is None:
        check.set_reference(0, first.result())
    return [*map(worker.result_of, futures)]


@dataclass
class _Trial:
    position: int
    row: Row
    warnings: Sequence[Diagnostic]

    @staticmethod
    def of(prepare: Prepare, position: int, point: Point, timing: worker.Timing) -> "_Trial":
        events, overview = (partial(_events_at, prepare, point, brief) for brief in (False, True))
        profile = timing.profile and replace(timing.profile, events=events, overview=overview)
        return _Trial(position, Row(point, profile, timing.error), timing.warnings)

    def fail(self, reason: str) -> None:
        self.row = Row(self.row.parameters, error=reason)


def _events_at(prepare: Prepare, point: Point, is_brief: bool) -> Iterable[Event]:
    """They are too many to send back, so a point is timed again if its timeline is wanted."""
    with worker.quietly():
        profile = worker.profile_at(prepare, point)
        return ((is_brief and profile.overview) or profile.events)()


def _check_best(
    prepare: Prepare, trials: Sequence[_Trial], ranked: Sequence[_Trial], check: ValueCheck
) -> tuple[Sequence[str], Sequence[Row]]:
    """The first point that runs is the reference, even if it could not be timed."""
    for trial in (each for each in trials if check.reference is None and each.row.profile):
        try:
            check.set_reference(trial.position, worker.outputs_at(prepare, trial.row.parameters))
        except TilewrightError as error:
            trial.fail(worker.reason(error.diagnostic))
    wrong = list[Row]()
    for trial in (each for each in ranked if each.row.profile):
        if check.reference in (None, trial.position):
            return ["the best point is the first, so its values are compared with no other"], wrong
        if not isinstance(verdict := check.verdict(trial.position), str):
            return verdict, wrong
        trial.fail(verdict)
        wrong.append(trial.row)
    return (), wrong
