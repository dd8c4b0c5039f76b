"""Replays the writes of a PSUM tile, to find what each matmul adds onto.

Once the tile is spilled, Vector does the adding. It adds onto anything, where a run would report
an undefined sum, and it knows nothing of the marks by which a matmul may overwrite. So the spiller
asks about both beforehand. The replay keeps sets of bytes, for one partition of each band that all
writes treat alike. Whatever is not a counted loop is taken to run once.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from math import prod
from typing import NamedTuple

from tilewright.analysis.indices import Axis
from tilewright.hardware.byte_sets import byte_set
from tilewright.hardware.neuron.generations import Generation
from tilewright.hardware.neuron.isa.copies import Memset
from tilewright.hardware.neuron.matmul import Matmul
from tilewright.hardware.neuron.psum import banks_of, cleared_banks
from tilewright.hardware.neuron.tiles import PARTITIONS, PSUM_BANK_BYTES, QUADRANT_PARTITIONS
from tilewright.hardware.strides import Pair, pairs_of, reach
from tilewright.passes.neuron.loop_tree import Condition, Nest
from tilewright.passes.neuron.tile_uses import Use, axes_in

_MOST_REPLAYED = 50_000


@dataclass
class _Band:
    written: int = 0
    filled: int = 0
    """By another engine than Tensor."""
    nonzero: int = 0
    marked: int = 0


class _Sum(NamedTuple):
    """An execution of a matmul, in one band."""

    use: Use
    region: int
    before: _Band
    overwrites: bool
    resumes: bool


def undefined_sum(
    writes: Sequence[Use], depth: int, generation: Generation
) -> tuple[Use, str] | None:
    """The first such matmul, and what it adds onto. `depth` nests are around the allocation."""
    is_strict = not generation.accumulates_onto_fill
    if not any(u.step.resumes or (is_strict and not (u.is_result or _zeroes(u))) for u in writes):
        return None
    for use, region, before, overwrites, resumes in _sums(writes, depth):
        if resumes and region & ~before.written:
            return use, "was never written"
        refused = before.filled if resumes else before.filled & before.nonzero
        if is_strict and not overwrites and region & refused:
            return use, f"a memset or copy filled, which is undefined on {generation}"
    return None


def only_adds(writes: Sequence[Use], depth: int) -> bool:
    """Whether it is certain that no matmul overwrites anything but zeros."""
    outer = set(writes[0].axes(0, depth))
    return (
        are_counted(writes)
        and sum(prod(axis.extent for axis in use.axes(depth)) for use in writes) <= _MOST_REPLAYED
        and all(outer.isdisjoint(axes_in(use.view.offset)) for use in writes)
        and not any(
            region & before.nonzero & ~(0 if overwrites else region if resumes else before.marked)
            for _, region, before, overwrites, resumes in _sums(writes, depth)
        )
    )


def are_counted(uses: Sequence[Use]) -> bool:
    """Whether only counted loops are around them, so that the replay is exact."""
    return all(len(use.axes(0)) == len(use.path) - 1 for use in uses)


def _sums(writes: Sequence[Use], depth: int) -> Iterator[_Sum]:
    edges = {0, *(use.view.shape[0] % QUADRANT_PARTITIONS for use in writes)}
    bands = {at: _Band() for at in range(PARTITIONS) if at % QUADRANT_PARTITIONS in edges}
    outer = dict.fromkeys(writes[0].axes(0, depth), 0)
    for use, point in islice(_executions(writes, depth, outer), _MOST_REPLAYED):
        step, view, size = use.step, use.view, use.view.element_type.size
        first, byte = (index.evaluate(point) for index in use.start)
        lowest, span = reach(pairs := pairs_of(view.steps[1:], view.shape[1:]))
        if byte + lowest * size < 0:
            return  # The run reports it.
        region, cleared = byte_set(byte // size, pairs, size), 0
        overwrites, resumes = _holds(step.overwrites, point), _holds(step.resumes, point)
        if overwrites and step.zero_region is not None:
            banks = cleared_banks(banks_of(byte + lowest * size, span * size), step.zero_region)
            cleared = byte_set(banks.start, [Pair(1, len(banks))], PSUM_BANK_BYTES)
        is_matmul = isinstance(step.instruction, Matmul)
        for band in (band for at, band in bands.items() if 0 <= at - first < view.shape[0]):
            if is_matmul:
                # Above BIR, a matmul that may add needs no marks.
                band.marked = band.written if step.zero_region is None else band.marked & ~cleared
                yield _Sum(use, region, band, overwrites, resumes)
            band.written |= region
            band.filled = _with(band.filled, region, not use.is_result)
            band.nonzero = _with(band.nonzero, region, not _zeroes(use))
            band.marked = _with(band.marked, region, is_matmul)


def _with(bytes_: int, region: int, is_in: bool) -> int:
    return bytes_ | region if is_in else bytes_ & ~region


def _zeroes(use: Use) -> bool:
    return isinstance(fill := use.step.instruction, Memset) and fill.value == 0


def _holds(condition: Condition, point: Mapping[Axis, int]) -> bool:
    return condition if isinstance(condition, bool) else condition(point)


def _executions(
    uses: Sequence[Use], depth: int, point: Mapping[Axis, int]
) -> Iterator[tuple[Use, Mapping[Axis, int]]]:
    for node, group in groupby(uses, lambda use: use.path[depth]):
        inner = list(group)
        if not isinstance(node, Nest):
            yield from ((use, point) for use in inner)
        elif node.axis is None:
            yield from _executions(inner, depth + 1, point)
        else:
            for iteration in range(node.axis.extent):
                yield from _executions(inner, depth + 1, {**point, node.axis: iteration})
