"""All the executions of a matmul, as one product."""

from collections.abc import Sequence
from itertools import chain
from math import prod

import numpy as np

from tilewright.analysis.indices import Axis
from tilewright.hardware.neuron.matmul import PE_ROWS, TAGS_PER_WORD, Matmul, SparseMatmul
from tilewright.hardware.neuron.sparsity import are_lanes_fed
from tilewright.hardware.numerics import Array
from tilewright.hardware.strides import Pair
from tilewright.interpreter.memory import State
from tilewright.interpreter.neuron.accumulation import write_product
from tilewright.interpreter.neuron.batching.dependences import Batch
from tilewright.interpreter.neuron.batching.layouts import ProductLanes
from tilewright.interpreter.neuron.batching.nests import DeclinedError
from tilewright.interpreter.neuron.batching.parts import Part
from tilewright.interpreter.neuron.factors import expanded, is_finite_product
from tilewright.interpreter.neuron.packing_checks import PackingChecker


def multiply(matmul: Matmul, batch: Batch) -> None:
    dst, *inputs = batch.parts
    lanes = ProductLanes.of([lane for lane in batch.lanes if lane in dst.moves], inputs)
    if isinstance(matmul, SparseMatmul):
        product = _sparse_product(matmul, batch, lanes)
    else:
        product = _dense_product(matmul, batch, lanes)
    m, n = dst.grouped(matmul.m, matmul.n)
    view = dst.view([*dst.along([*lanes.batch, *lanes.rows]), *m, *dst.along(lanes.columns), *n])
    if view.fills_buffer and not batch.adds:
        view.buffer.prepare_write()
        view.buffer.replace(product, State.FILLED)
    else:
        write_product(view, product, batch.adds)


def _dense_product(matmul: Matmul, batch: Batch, lanes: ProductLanes) -> Array:
    _, stationary, moving = batch.parts
    # K runs through the summed lanes and one matmul's own depth, as the larger operand lies.
    depth, height = Axis(moving.size // matmul.n), _length(stationary.along(lanes.rows)) * matmul.m
    larger = stationary if height > _length(moving.along(lanes.columns)) * matmul.n else moving
    steps = {**larger.moves, depth: larger.pairs[0].step}
    order = sorted([*batch.summed, depth], key=lambda lane: -steps.get(lane, 0))

    def matrices(part: Part, free: Sequence[Axis], width: int) -> Array:
        own, last = part.grouped(depth.extent, width)
        k = [pair for lane in order for pair in (own if lane is depth else part.along([lane]))]
        values = _load(part, part.along(lanes.batch), k, [*part.along(free), *last])
        _, rows, columns = values.shape
        down, across = (stride // values.itemsize for stride in values.strides[1:])
        suits_blas = (across == 1 and down >= columns) or (down == 1 and across >= rows)
        return values if suits_blas else np.ascontiguousarray(values)

    weights = matrices(stationary, lanes.rows, matmul.m)
    return weights.swapaxes(1, 2) @ matrices(moving, lanes.columns, matmul.n)


def _sparse_product(matmul: SparseMatmul, batch: Batch, lanes: ProductLanes) -> Array:
    (_, stationary, moving, tags), ratio = batch.parts, matmul.compress_ratio

    def groups(part: Part, free: Sequence[Axis], *sizes: int) -> list[list[Pair]]:
        rows, *fed, last = part.grouped(PE_ROWS, *sizes)
        k = [*part.along(batch.summed), *chain(*fed)]
        return [part.along(lanes.batch), rows, k, part.along(free), last]

    weights = groups(stationary, lanes.rows, matmul.m)
    words = groups(tags, lanes.rows, matmul.m // TAGS_PER_WORD)

    def expand() -> Array:
        if not are_lanes_fed(picks := _load(tags, *words), ratio):
            raise DeclinedError("has a tag for a lane that is not fed")
        found = [
            expanded(*pair, ratio) for pair in zip(_load(stationary, *weights), picks, strict=True)
        ]
        return np.stack(found) if len(found) > 1 else found[0][np.newaxis]

    # The next iterations often multiply the same weights. The groups say which axes are summed.
    picked = tags.view(()).buffer.version, tags.offset, *map(tuple, words)
    key = picked, stationary.element_type, ratio, *map(tuple, weights)
    dense = stationary.view(()).derived(key, expand)
    outer, rows, k, free, last = groups(moving, lanes.columns, ratio, matmul.n)
    product = dense.swapaxes(1, 2) @ np.ascontiguousarray(
        _load(moving, outer, rows + k, free + last)
    )
    if not all(map(is_finite_product, product)):
        raise DeclinedError("may have spread what no tag picks")
    return product


def check_packing(matmul: SparseMatmul, batch: Batch, checker: PackingChecker) -> None:
    """For operands whose origins the checker knows."""
    _, stationary, moving, tags = batch.parts
    lanes = [lane for lane in batch.lanes if any(lane in part.moves for part in batch.parts[1:])]

    def origins(part: Part, *groups: list[Pair]) -> Array:
        found = checker.origins(part.view([*part.along(lanes), *chain(*groups)]))
        return found.reshape(-1, *map(_length, groups))

    column, row = stationary.grouped(PE_ROWS, matmul.m)
    words = tags.grouped(PE_ROWS, matmul.m // TAGS_PER_WORD)[1]
    fed = moving.grouped(PE_ROWS, matmul.compress_ratio, matmul.n)[:2]
    checker.check_matmuls(
        origins(stationary, row),
        origins(stationary, column),
        origins(tags, words),
        origins(moving, *fed),
    )


def _length(pairs: Sequence[Pair]) -> int:
    return prod(pair.length for pair in pairs)


def _load(part: Part, *groups: Sequence[Pair]) -> Array:
    """Its values, with an axis for each group of pairs."""
    values = part.view([*chain(*groups)]).load_as(part.element_type)
    return values.reshape([_length(group) for group in groups])
