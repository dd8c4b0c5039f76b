"""Counts the distinct tiles that a line loads, without unfolding the record's loops."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import TypeAlias

import numpy as np

from tilewright.hardware.numerics import Array
from tilewright.interpreter.neuron.actions import Site
from tilewright.interpreter.neuron.timing.record import (
    Entry,
    FoldedLoop,
    HbmOperand,
    Iteration,
    RecordedView,
)
from tilewright.support.limits import MAX_TIMED_INSTRUCTIONS

_SOURCE = 1
"""Its position among a DMA's tiles."""

_Loads: TypeAlias = tuple[HbmOperand, RecordedView]
"""The view's offset is 0."""


def distinct_tiles(record: Sequence[Entry], sites: Collection[Site], tensor: str) -> int | None:
    """None if they are too many to count."""

    def offsets_in(entries: Sequence[Entry]) -> Mapping[_Loads, Array]:
        found = defaultdict[_Loads, list[Array | list[int]]](list)
        for entry in dict.fromkeys(entries):
            if isinstance(entry, FoldedLoop):
                for loads, offsets in offsets_in_loop(entry):
                    found[loads].append(offsets)
            elif entry.site in sites and (view := entry.operands[_SOURCE]).home.name == tensor:
                found[(entry.site.origin, _SOURCE), view._replace(offset=0)].append([view.offset])
        return {loads: _united(parts) for loads, parts in found.items()}

    @cache
    def offsets_of(iteration: Iteration) -> Mapping[_Loads, Array]:
        return offsets_in(iteration.entries)

    def offsets_in_loop(loop: FoldedLoop) -> Iterator[tuple[_Loads, Array]]:
        positions = {operand: at for at, operand in enumerate(loop.operands)}
        uses = defaultdict[Iteration, list[tuple[int, ...]]](list)
        for iteration, offsets in loop.iterations:
            uses[iteration].append(offsets)
        for iteration, each in uses.items():
            for loads, inner in offsets_of(iteration).items():
                at = positions[loads[0]]
                shifts = [*{offsets[at] - iteration.offsets[at] for offsets in each}]
                if len(shifts) * len(inner) > MAX_TIMED_INSTRUCTIONS:
                    raise OverflowError
                yield loads, np.add.outer(shifts, inner).ravel()

    by_view = defaultdict[RecordedView, list[Array]](list)
    try:
        for (_, view), offsets in offsets_in(record).items():
            by_view[view].append(offsets)
    except OverflowError:
        return None
    return sum(len(_united(parts)) for parts in by_view.values())


def _united(parts: Sequence[Array | list[int]]) -> Array:
    joined = np.concatenate(parts)
    return np.unique(joined) if len(joined) > 1 else joined
