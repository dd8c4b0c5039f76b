"""Finds a matmul that adds onto PSUM which holds no sum.

A run reports that, but not once the tile is spilled: Vector then does the adding, and adds onto
anything. So the spiller first replays the tile's writes, keeping sets of bytes for the first
partition of each quadrant. Every access starts at one of those.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, islice

from tilewright.analysis.indices import Axis
from tilewright.hardware.byte_sets import byte_set
from tilewright.hardware.neuron.generations import Generation
from tilewright.hardware.neuron.isa.copies import Memset
from tilewright.hardware.neuron.matmul import Matmul
from tilewright.hardware.neuron.tiles import QUADRANT_PARTITIONS
from tilewright.hardware.strides import pairs_of
from tilewright.passes.neuron.loop_tree import Condition, Nest
from tilewright.passes.neuron.tile_uses import Use

_MOST_REPLAYED = 50_000


def undefined_sum(
    writes: Sequence[Use], depth: int, generation: Generation
) -> tuple[Use, str] | None:
    """The first such matmul, and what it adds onto. `depth` nests are around the allocation.

    Whatever is not a counted loop is taken to run once.
    """
    is_strict = not generation.accumulates_onto_fill
    if not any(use.step.resumes or (is_strict and _fills_values(use)) for use in writes):
        return None
    written, filled, nonzero = (defaultdict[int, int](int) for _ in range(3))
    outer = dict.fromkeys(writes[0].axes(0, depth), 0)
    for use, point in islice(_executions(writes, depth, outer), _MOST_REPLAYED):
        step, view, size = use.step, use.view, use.view.element_type.size
        first, byte = (index.evaluate(point) for index in use.start)
        if byte < 0:
            return None  # The run reports it.
        region = byte_set(byte // size, pairs_of(view.steps[1:], view.shape[1:]), size)
        is_matmul, must_add = isinstance(step.instruction, Matmul), _holds(step.resumes, point)
        for at in range(first, first + view.shape[0], QUADRANT_PARTITIONS):
            if must_add and region & ~written[at]:
                return use, "was never written"
            may_add = is_matmul and not _holds(step.overwrites, point)
            if is_strict and may_add and region & (filled if must_add else nonzero)[at]:
                return use, f"a memset or copy filled, which is undefined on {generation}"
            written[at] |= region
            filled[at] = filled[at] & ~region if use.is_result else filled[at] | region
            nonzero[at] = nonzero[at] | region if _fills_values(use) else nonzero[at] & ~region
    return None


def _fills_values(use: Use) -> bool:
    fill = use.step.instruction
    return not use.is_result and not (isinstance(fill, Memset) and fill.value == 0)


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
