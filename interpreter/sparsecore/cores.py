"""Runs the subcores of one core, or of all the cores if they signal semaphores.

Each runs until it reaches a barrier, a `semaphore_wait` or a `fetch_and_add`. A barrier opens when
all of its core are waiting at one. If all are waiting and none opens, that is a deadlock.
"""

from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager
from functools import partial

from xdsl.ir import Operation

from tilewright.dialects.sparsecore.kernels import BarrierOp
from tilewright.hardware.sparsecore.meshes import SubcoreId
from tilewright.interpreter.compiler import Frame
from tilewright.interpreter.coroutines import Scheduler
from tilewright.interpreter.races import RaceDetector
from tilewright.interpreter.sparsecore.causality import Causality
from tilewright.interpreter.sparsecore.subcores import Subcore
from tilewright.support.diagnostics import TilewrightError
from tilewright.support.locations import blaming, op_error


@contextmanager
def _naming(subcore: Subcore) -> Generator[None]:
    try:
        yield
    except TilewrightError as error:
        error.add_context(f" (on {subcore.id})")
        raise


class CoreGroup(Scheduler[Subcore, Operation]):
    def __init__(self) -> None:
        super().__init__()
        self.members: dict[SubcoreId, Subcore] = {}
        self.frames: dict[Subcore, Frame] = {}
        self.is_deadlocked = False

    def of_core(self, core: int) -> list[Subcore]:
        """In the order of their indices."""
        return [subcore for subcore in self.frames if subcore.id.core == core]

    def run_kernel(self, body: Callable[[Frame], object], may_pause: bool) -> None:
        def run_one(subcore: Subcore) -> None:
            with _naming(subcore):
                body(self.frames[subcore])
                subcore.check_finished("the kernel ends")

        if may_pause:
            self.run({each: partial(run_one, each) for each in self.frames}, self._on_stall)
        else:
            for subcore in self.frames:
                run_one(subcore)
        for subcore in self.frames:
            for semaphore, op in subcore.signalled.items():
                raise op_error(
                    op,
                    f"leaves a semaphore of {subcore.id} at {semaphore.count} when the kernel "
                    "ends, expected a wait for each signal",
                )

    def check_order(self, detector: RaceDetector[Operation]) -> None:
        """Looks for races that another order of the signals would show."""
        causality = Causality({subcore.id: subcore.log for subcore in self.frames})
        for event, error in detector.recheck(causality.is_concurrent):
            error.add_context(f" (on {event.subcore})")
            with blaming(event.op):
                raise error

    def _on_stall(self, live: Sequence[Subcore]) -> None:
        for core in dict.fromkeys(subcore.id.core for subcore in live):
            peers = self.of_core(core)
            if all(isinstance(self.waiting.get(peer), BarrierOp) for peer in peers):
                self._open_barrier(peers)
                return
        for subcore in live:
            if not isinstance(self.waiting[subcore], BarrierOp):
                # It knows what it was waiting for, so it gives the error.
                self.is_deadlocked = True
                del self.waiting[subcore]
                return
        peers = self.of_core(live[0].id.core)
        absent = [subcore.id.subcore for subcore in peers if subcore not in live]
        with _naming(live[0]):
            raise op_error(
                self.waiting[live[0]],
                f"can never end: the subcores {absent} have finished without reaching it, "
                f"expected all {len(peers)} to pass as many barriers",
            )

    def _open_barrier(self, peers: Sequence[Subcore]) -> None:
        opens_ns = max(subcore.clock.now_ns for subcore in peers)
        epochs = tuple(epoch for subcore in peers for epoch in subcore.vector_clock())
        for subcore in peers:
            subcore.clock.wait_until(opens_ns)
            subcore.follow(epochs)
            with _naming(subcore), blaming(self.waiting.pop(subcore)):
                subcore.end_epoch()
