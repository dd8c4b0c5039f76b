"""Decides where the copies of each of a nest's tiles lie, and drops what then moves nothing.

A tile that one copy fills needs no memory: its readers can look at the copy's source. That is copy
propagation, and it leaves a matmul with views of the arguments. A matmul's tile is laid out as BLAS
leaves the product. Any other tile gets one copy after another.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import prod
from typing import NamedTuple, TypeGuard

import numpy as np

from tilewright.analysis.indices import Axis
from tilewright.analysis.traces import Allocation
from tilewright.hardware.neuron.instructions import Instruction
from tilewright.hardware.neuron.isa.copies import TensorCopy
from tilewright.hardware.neuron.matmul import Matmul
from tilewright.hardware.numerics import decoded_dtype
from tilewright.hardware.strides import Pair, coalesce, row_major_steps
from tilewright.interpreter.memory import Buffer, State
from tilewright.interpreter.neuron.batching.dependences import Batch, BoundNest
from tilewright.interpreter.neuron.batching.nests import COPIES, TRANSPOSES, DeclinedError
from tilewright.interpreter.neuron.batching.parts import Part


class ProductLanes(NamedTuple):
    """The lanes of a matmul's result, by the operands that move along them."""

    batch: Sequence[Axis]
    rows: Sequence[Axis]
    columns: Sequence[Axis]

    @staticmethod
    def of(lanes: Sequence[Axis], inputs: Sequence[Part]) -> "ProductLanes":
        """In the order of the operands' memory, which spares most of them a copy."""
        stationary, moving, *tags = inputs
        left = {lane for part in (stationary, *tags) for lane in part.moves}
        rows = [lane for lane in lanes if lane in left and lane not in moving.moves]
        columns = [lane for lane in lanes if lane in moving.moves and lane not in left]
        return ProductLanes(
            [lane for lane in lanes if lane not in rows + columns],
            sorted(rows, key=lambda lane: -stationary.moves.get(lane, 0)),
            sorted(columns, key=lambda lane: -moving.moves[lane]),
        )


def laid_out(nest: BoundNest) -> Iterator[Batch]:
    """The batches that are left to run. Each of their parts lies in a buffer."""
    layouts: dict[Buffer | Allocation, Part] = {}

    def placed(part: Part) -> Part:
        return part.through(layouts[part.tensor]) if part.tensor in layouts else part

    def is_new(tensor: Buffer | Allocation) -> TypeGuard[Allocation]:
        return isinstance(tensor, Allocation) and tensor not in layouts

    for batch in nest.batches:
        if _is_overwritten(nest, batch):
            continue
        instruction, inputs, dst = batch.instruction, batch.inputs, batch.parts[0].tensor
        if isinstance(instruction, TRANSPOSES):
            inputs = [_transposed(instruction, *inputs)]
        inputs, adds = [placed(part) for part in inputs], batch.adds and dst in layouts
        if isinstance(instruction, COPIES) and is_new(dst):
            with suppress(DeclinedError):
                layouts[dst] = _propagated(nest, batch, *inputs)
                continue
        factors = inputs if isinstance(instruction, Matmul) else ()
        for tile in filter(is_new, (part.tensor for part in batch.outputs)):
            lanes = [lane for lane in batch.lanes if lane in nest.varying[tile]]
            layouts[tile] = _expanded(tile, lanes, factors)
        yield replace(batch, parts=[*map(placed, batch.outputs), *inputs], adds=adds)


def _transposed(instruction: Instruction, source: Part) -> Part:
    """With its first and last axes swapped, so that a plain copy does the rest."""
    rows, columns = instruction.inputs[0].shape[0], instruction.outputs[0].partitions
    groups = source.grouped(rows, source.size // (rows * columns), columns)
    return source._replace(pairs=tuple(pair for group in groups[::-1] for pair in group))


def _is_overwritten(nest: BoundNest, batch: Batch) -> bool:
    """Whether it only clears a tile for a matmul, which can write its first product instead."""
    users = nest.users[tile := batch.parts[0].tensor]
    if not (batch.clears and users[0] is batch and len(users) > 1):
        return False
    return isinstance(users[1].instruction, Matmul) and users[1].parts[0].tensor is tile


def _propagated(nest: BoundNest, copy: Batch, source: Part) -> Part:
    """The layout that lets the readers of a copy's dst read its source."""
    dst, tile = copy.parts[0], copy.parts[0].tensor
    if nest.writers(tile) != [copy]:
        raise DeclinedError("is no copy into a tile of its own")
    readers, users = nest.readers(tile), nest.users[copied := copy.parts[1].tensor]
    if not set(users[users.index(copy) :]).isdisjoint(nest.writers(copied)):
        raise DeclinedError("has a source that changes")
    # The Scalar engine copies integers through float32, and only a matmul rounds as it reads.
    may_round = all(isinstance(batch.instruction, Matmul) for batch in readers)
    if (isinstance(copy.instruction, TensorCopy) and not source.element_type.is_float) or not (
        may_round or source.element_type is dst.element_type
    ):
        raise DeclinedError("changes the values")
    axes = coalesce(dst.pairs)
    digits = [(step, *source.along([lane])) for lane, step in dst.moves.items()]
    for axis, group in zip(axes, source.grouped(*(axis.length for axis in axes)), strict=True):
        units = row_major_steps([pair.length for pair in group])
        digits += [(axis.step * unit, pair) for unit, pair in zip(units, group, strict=True)]
    digits.sort(reverse=True)
    pairs = tuple(pair for _, pair in digits)
    lengths = [pair.length for pair in pairs]
    is_in_order = tuple(step for step, _ in digits) == row_major_steps(lengths)
    if not is_in_order or prod(lengths) != prod(tile.shape):
        raise DeclinedError("fills only a part of its tile")
    moves = {lane: step for lane, step in source.moves.items() if lane not in dst.moves}
    layout = Part(source.tensor, dst.element_type, source.offset, pairs, moves)
    for part in (part for batch in readers for part in batch.parts if part.tensor is tile):
        part.through(layout)
    return layout


def _expanded(tile: Allocation, lanes: Sequence[Axis], factors: Sequence[Part]) -> Part:
    """A new buffer, with a copy of the tile for each position along these lanes."""
    partitions, free = Axis(tile.shape[0]), Axis(prod(tile.shape[1:]))
    outer, rows, columns = ProductLanes.of(lanes, factors) if factors else (lanes, (), ())
    axes = [*outer, *rows, partitions, *columns, free]
    steps = dict(zip(axes, row_major_steps([axis.extent for axis in axes]), strict=True))
    size = prod(axis.extent for axis in axes)
    buffer = Buffer(tile.name, tile.memory, tile.element_type, (1, size))
    # The rehearsal has shown that nothing reads an element before it is written.
    buffer.replace(partial(np.empty, size, decoded_dtype(tile.element_type)), State.FILLED)
    pairs = tuple(Pair(steps.pop(axis), axis.extent) for axis in (partitions, free))
    return Part(buffer, tile.element_type, 0, pairs, steps)
