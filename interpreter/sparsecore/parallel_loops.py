"""Checks that the iterations of a parallel loop are independent, although they run in order.

Each iteration counts as a core of its own to a race detector, so the rules for subcores hold: two
may read one place, add to it, or store the same value there.
"""

from dataclasses import dataclass

from xdsl.ir import Operation

from tilewright.dialects.sparsecore.kernels import ATOMIC
from tilewright.hardware.numerics import Array
from tilewright.interpreter.footprints import Footprint
from tilewright.interpreter.races import Access, Event, RaceDetector
from tilewright.support.locations import location_of


@dataclass(frozen=True)
class _Iteration:
    core: int
    index: int

    def __str__(self) -> str:
        return f"iteration {self.index}"


class ParallelLoop:
    """One run of it, by one subcore."""

    def __init__(self) -> None:
        self._detector = RaceDetector[Operation](location_of)
        self._iteration = _Iteration(0, 0)

    def start_iteration(self, index: int) -> None:
        self._iteration = _Iteration(self._iteration.core + 1, index)

    def record(
        self, part: Footprint, access: Access, op: Operation, other: Footprint | Array | None
    ) -> None:
        """For a write, `other` holds what it is about to store, or what it has just replaced."""
        if ATOMIC in op.attributes:
            access, other = Access.ADD, None
        event = Event(access, self._iteration, 0, op)
        for race in self._detector.races(part, event, other):
            remedy = "the iterations of a parallel loop to be independent"
            raise self._detector.error(part, event, race, remedy)
