"""A beam search over the order in which nodes are placed, and over their slots and registers.

Nodes are placed a cluster at a time, from the last. Only schedules of the same clusters compete, so
no estimate of the remaining work is needed.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, TypeAlias

from tilewright.hardware.xdna.opcodes import Slot
from tilewright.hardware.xdna.registers import RegisterFile
from tilewright.passes.xdna.dependence_graph import Node, least_cycles
from tilewright.passes.xdna.ordering import (
    Cluster,
    clusters_of,
    is_popped,
    predecessors,
    reorderings,
)
from tilewright.passes.xdna.partial_schedule import PartialSchedule, lowest_clear_bit
from tilewright.support.diagnostics import TilewrightError
from tilewright.support.locations import op_error

_Beams: TypeAlias = dict[int, list[PartialSchedule]]
"""The best schedules of each set of clusters, given as a bit for each."""


class _Effort(NamedTuple):
    width: int
    """Placements that are kept for each set."""
    window: int
    """How far from its place in the kernel a cluster may be taken."""


class _Weights(NamedTuple):
    """Of the signs that a schedule has pushed further back than others. Found by trial."""

    vectors: int
    accumulators: int
    staging: int
    due: int
    slots: int
    total: int

    def cost(self, schedule: PartialSchedule) -> int:
        accumulators = schedule.frontier(RegisterFile.ACCUMULATOR)
        return (
            self.vectors * sum(schedule.frontier(RegisterFile.VECTOR))
            + self.accumulators * sum(accumulators)
            + self.staging * max(accumulators)
            + self.due * sum(schedule.due.values())
            + self.slots * sum(map(int.bit_length, schedule.slots[: len(Slot) - 1]))
            + self.total * schedule.total_time
        )


_WEIGHTINGS = (
    _Weights(vectors=1, accumulators=1, staging=8, due=4, slots=8, total=2),
    _Weights(vectors=1, accumulators=4, staging=2, due=8, slots=32, total=8),
    _Weights(vectors=1, accumulators=2, staging=16, due=8, slots=8, total=8),
)
"""None is best for every kernel, so a short one is scheduled with each."""

_SHORT = 320
_ENDS = 40
"""In clusters. Filling and draining the pipeline takes a wider search than keeping it full."""

_AT_THE_ENDS = _Effort(width=6, window=5)
_CONVERTING, _ONLY_POPPING = _Effort(width=3, window=3), _Effort(width=3, window=1)
"""In between. Staggered sums do best in the order given, unless conversions must fit among them."""

_RETRY, _MOST_STALLS = _Effort(width=2, window=6), 40
"""If they stall for more cycles than this, as loads of f32 sums make them, a slower search pays."""


def find_schedules(
    nodes: Sequence[Node], beam: list[PartialSchedule], is_whole: bool
) -> list[PartialSchedule]:
    """The best that put the nodes before those of `beam`. `is_whole` if they are all."""
    written = clusters_of(nodes)
    is_short = is_whole and len(written) <= _SHORT
    products = [node for node in nodes if node.opcode.sums]
    only_pops = is_whole and all(map(is_popped, products))
    effort = _ONLY_POPPING if only_pops else _CONVERTING
    finished: list[PartialSchedule] = []
    for order in (orders := reorderings(written)):
        if order != written:
            with suppress(TilewrightError):  # It runs out of registers.
                finished += _search(order, beam, _WEIGHTINGS[0], is_whole, effort)
    for weights in _WEIGHTINGS if is_short else () if finished else _WEIGHTINGS[:1]:
        finished += _search(written, beam, weights, is_whole, effort)
    stalls = min(schedule.cycles for schedule in finished) - least_cycles(nodes)
    if products and only_pops and stalls > _MOST_STALLS:
        with suppress(TilewrightError):
            finished += _search(orders[-1], beam, _WEIGHTINGS[0], is_whole, _RETRY)
    return sorted(finished, key=lambda schedule: schedule.cycles)


def _successors(clusters: Sequence[Cluster]) -> list[int]:
    """For each cluster from the last, a bit for each other that depends on it."""
    successors = [0] * len(clusters)
    for number, found in enumerate(predecessors(clusters[::-1])):
        for earlier in found:
            successors[earlier] |= 1 << number
    return successors


def _search(
    clusters: Sequence[Cluster],
    start: list[PartialSchedule],
    weights: _Weights,
    is_whole: bool,
    between: _Effort,
) -> list[PartialSchedule]:
    successors, count = _successors(clusters), len(clusters)
    beams: _Beams = {0: start}
    for level in range(count):
        is_end = is_whole and min(level, count - level) < _ENDS
        width, window = _AT_THE_ENDS if is_end else between
        grown: _Beams = defaultdict(list)
        failures: list[TilewrightError] = []
        for placed, beam in beams.items():
            first = lowest_clear_bit(placed)
            for number in range(first, min(first + window, count)):
                if placed >> number & 1 or successors[number] & ~placed:
                    continue
                try:
                    found = _place(clusters[-1 - number], beam, width, weights)
                except TilewrightError as error:
                    failures.append(error)
                else:
                    grown[placed | 1 << number] += found
        if not grown:
            raise failures[0]
        beams = {placed: _best(beam, width, weights) for placed, beam in grown.items()}
    (finished,) = beams.values()
    return finished


def _place(
    cluster: Sequence[Node], beam: list[PartialSchedule], width: int, weights: _Weights
) -> list[PartialSchedule]:
    for node in reversed(cluster):
        if not (longer := [found for schedule in beam for found in schedule.extend(node)]):
            raise op_error(
                node.op,
                f"finds no free {beam[0].scarcest(node)} register: all hold values that are "
                "needed later, and the scheduler does not spill",
            )
        beam = _best(longer, width, weights)
    return beam


def _best(schedules: list[PartialSchedule], width: int, weights: _Weights) -> list[PartialSchedule]:
    """Two of one cost mostly differ by the names of their registers, so only one is kept."""
    if len(schedules) == 1:
        return schedules
    by_cost: dict[tuple[int, int], PartialSchedule] = {}
    for schedule in schedules:
        by_cost.setdefault((weights.cost(schedule), schedule.total_time), schedule)
    return [by_cost[cost] for cost in sorted(by_cost)[:width]]
