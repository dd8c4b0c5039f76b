"""Shares a sweep's points among this process and a worker for each other core.

Little is left that only one core can do. This process computes the first point's values while the
workers start, and checks the leader while they time the last points. For that leader to be the
winner, the points whose values have done best so far go first. Nothing waits for a worker that has
not started, so a short sweep takes no longer than it would alone.
"""

import gc
import signal
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from math import inf
from multiprocessing import resource_tracker
from threading import Condition, Lock, Thread
from time import thread_time
from typing import Any

import loky  # pyright: ignore[reportMissingTypeStubs]

from tilewright.interpreter.options import run_options
from tilewright.tools.tuning import worker
from tilewright.tools.tuning.value_check import ValueCheck
from tilewright.tools.tuning.worker import Point, Prepare, Timing

_ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL")}
_ENVIRONMENT = _ONE_THREAD | {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"}
"""Large inputs are no leak."""
_CHECK_COST = 1.5
"""What a check takes, in runs of the first point. It is better begun late than twice."""
_POLL_SECONDS = 0.1


class _Agenda:
    """The points by their positions in the grid, for several threads."""

    def __init__(self, points: Sequence[Point]) -> None:
        self.changed, self.pending = Condition(), deque(range(len(points)))
        self.timings: dict[int, Timing] = {}
        # A parameter's value may be anything, but is one object at all its points.
        self._values = [[(name, id(value)) for name, value in point.items()] for point in points]
        self._best, self._best_with = (inf, -1), dict[tuple[str, int], float]()

    @property
    def leader(self) -> int | None:
        return self._best[1] if self._best[0] < inf else None

    def _promise(self, position: int) -> float:
        """Lower is better, and a value that has not been tried is best."""
        return sum(self._best_with.get(value, 0) for value in self._values[position])

    def take(self, leaving: int = 0) -> int | None:
        with self.changed:
            return self.pending.popleft() if len(self.pending) > leaving else None

    def give_back(self, position: int) -> None:
        with self.changed:
            self.pending.appendleft(position)
            self.changed.notify()

    def finish(self, position: int, timing: Timing) -> None:
        with self.changed:
            self.timings[position] = timing
            time = timing.profile.time_ns if timing.profile else inf
            self._best = min(self._best, (time, position))
            best = self._best_with
            better = [v for v in self._values[position] if v not in best or time < best[v]]
            if better:
                best |= dict.fromkeys(better, time)
                self.pending = deque(sorted(self.pending, key=self._promise))
            self.changed.notify()


def time_locally(
    prepare: Prepare,
    points: Sequence[Point],
    check: ValueCheck | None,
    progress: Callable[[int, int], None] | None,
) -> list[Timing]:
    agenda, count = _Agenda(points), min(loky.cpu_count() - 1, len(points))
    with _workers(count, prepare, points, agenda):
        start = thread_time()
        if check:
            check.set_reference(0, worker.outputs_if_any(prepare, points[0]))
        check_seconds, spent, own = _CHECK_COST * (thread_time() - start), 0.0, 0
        while (done := len(agenda.timings)) < len(points):
            if progress:
                progress(done, len(points))
            left, leader = len(agenda.pending), agenda.leader
            is_late = left <= done and left * spent <= check_seconds * count * own
            if check and leader is not None and is_late and not check.is_settled(leader):
                check.verdict(leader, title="")  # The sweep's own bar is on the terminal.
            elif (position := agenda.take()) is not None:
                start = thread_time()
                agenda.finish(position, worker.timing_at(prepare, points[position]))
                spent, own = spent + thread_time() - start, own + 1
            else:
                with agenda.changed:
                    if len(agenda.timings) == done:
                        agenda.changed.wait(_POLL_SECONDS)
    return [agenda.timings[position] for position in range(len(points))]


@contextmanager
def _workers(
    count: int, prepare: Prepare, points: Sequence[Point], agenda: _Agenda
) -> Generator[None]:
    """Each gets the job, which holds the inputs, just once, and has a thread that feeds it.

    Unlike the standard library's, loky's processes neither fork nor run the script again, so they
    are safe beside threads and in a notebook.
    """
    job, packed, options = worker.pack(prepare), [*map(worker.pack, points)], run_options()

    def feed(pool: Executor, started: Future[None], sending: Lock) -> None:
        # A second point waits in line, since this thread may be slow to get its turn.
        sent, line = deque[int](), deque[Future[Timing]]()
        try:
            started.result()
            with sending:
                pool.submit(worker.keep, job).result()
            while True:
                while len(sent) < 2 and (position := agenda.take(len(sent) * count)) is not None:
                    sent.append(position)
                    line.append(pool.submit(worker.timing, b"", packed[position], options))
                if not sent:
                    return
                if isinstance((future := line.popleft()).exception(), worker.NoJobError):
                    with sending:  # An older loky replaces a worker whose memory has grown.
                        future = pool.submit(worker.keep_and_time, job, packed[sent[0]], options)
                        future.exception()
                agenda.finish(sent.popleft(), worker.result_of(future))
                if future.exception():
                    return
        except Exception:  # The worker cannot load the job or has died, or the sweep is over.
            return
        finally:
            for position in sent:
                agenda.give_back(position)

    pools: list[tuple[Any, Lock]] = []
    try:
        for _ in range(count):
            pool: Any = loky.ProcessPoolExecutor(1, env=_ENVIRONMENT)
            pools.append((pool, sending := Lock()))
            with _holding_interrupts():  # The first task starts the process.
                pool.submit(gc.disable)  # Imports leave no garbage.
            started = pool.submit(worker.keep, worker.pack(None))
            Thread(target=feed, args=(pool, started, sending), daemon=True).start()
        yield
    finally:
        for pool, sending in pools:
            with sending:  # A thread that was left writing the job to a pipe would never end.
                pool.shutdown(kill_workers=True)


@contextmanager
def _holding_interrupts() -> Generator[None]:
    """A process that starts in the block never sees Ctrl-C, so it prints no traceback."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    resource_tracker.ensure_running()  # Its start would let the signal through again.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
