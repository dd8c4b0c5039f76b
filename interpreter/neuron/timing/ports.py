"""When a port is idle. A port is an engine, or a part of one, that does one thing at a time."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from math import inf
from typing import TypeAlias

from tilewright.hardware.neuron.speeds import ISSUE_WINDOW

_LEAST_GAP_NS = 20
"""Next to nothing fits in less."""

Gap: TypeAlias = tuple[float, float, int]
"""Its start, its end and its maker."""


class Port:
    """Its latest idle gaps, in order. The last has no end."""

    __slots__ = ("ends", "makers", "starts")

    def __init__(self) -> None:
        self.starts, self.ends = [0.0], [inf]
        self.makers = [-1]
        """The position in the run of the instruction at whose end each gap starts."""

    def gaps(self) -> list[Gap]:
        return [*zip(self.starts, self.ends, self.makers, strict=True)]

    def set_gaps(self, gaps: Sequence[Gap]) -> None:
        self.starts, self.ends, self.makers = map(list, zip(*gaps, strict=True))

    def first_gap(self, ready: float, duration: float) -> int:
        """The first that has room for so long, from that time on."""
        starts, ends = self.starts, self.ends
        gap = bisect_left(ends, ready + duration)
        while starts[gap] + duration > ends[gap]:
            gap += 1
        return gap

    def take(self, gap: int, start: float, end: float, position: int) -> None:
        starts, ends, makers = self.starts, self.ends, self.makers
        before, maker = starts[gap], makers[gap]
        if ends[gap] - end < _LEAST_GAP_NS:
            del starts[gap], ends[gap], makers[gap]
        else:
            starts[gap], makers[gap] = end, position
        if start - before >= _LEAST_GAP_NS:
            starts.insert(gap, before)
            ends.insert(gap, start)
            makers.insert(gap, maker)
            if len(starts) > ISSUE_WINDOW:
                del starts[0], ends[0], makers[0]

    def fill(self, ready: float, duration: float, position: int) -> tuple[float, int, float]:
        """Spreads a transfer over as many gaps as it needs, since queues take turns.

        Returns the start of the first of those, the maker of the last, and the transfer's end.
        """
        starts, ends, first = self.starts, self.ends, None
        if len(starts) == 1 and ready <= starts[0]:  # Most often, it just waits its turn.
            first, maker = starts[0], self.makers[0]
            starts[0], self.makers[0] = first + duration, position
            return first, maker, starts[0]
        while True:
            gap = bisect_right(ends, ready)
            first = starts[gap] if first is None else first
            start, maker = ready if ready > starts[gap] else starts[gap], self.makers[gap]
            if (end := start + duration) <= ends[gap]:
                self.take(gap, start, end, position)
                return first, maker, end
            ready, duration = ends[gap], end - ends[gap]
            self.take(gap, start, ready, position)
