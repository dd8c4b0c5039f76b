"""The meaning of the instructions that fill, copy and move elements."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tilewright.hardware.element_types import F64
from tilewright.hardware.neuron.instructions import DmaCopy, Memset, TensorCopy
from tilewright.hardware.neuron.movement import (
    DmaTranspose,
    IndirectDma,
    StreamShuffle,
    Transpose,
)
from tilewright.hardware.neuron.tiles import Memory
from tilewright.hardware.numerics import cast, decoded_dtype
from tilewright.interpreter.memory import State, View
from tilewright.interpreter.neuron.actions import Action, Consumer, Site, arithmetic
from tilewright.support.diagnostics import TilewrightError

_PADDING = 16
"""Keeps the elements of a column from lying a power of two apart, which defeats the cache."""


def _row(view: View, row: int) -> View:
    first = view.offset + row * view.steps[0]
    return replace(view, offset=first, shape=(1, *view.shape[1:]), is_whole=False)


@arithmetic.register
def copy(instruction: DmaCopy | TensorCopy, site: Site) -> Consumer:
    return lambda action: View.copy_from(*action.views)


@arithmetic.register
def memset(instruction: Memset, site: Site) -> Consumer:
    element_type = instruction.dst.element_type
    if element_type.is_float:
        value = cast(np.array([instruction.value], np.float64), F64, element_type)
    else:
        value = np.array([int(instruction.value)], decoded_dtype(element_type))
    is_blank = instruction.value == 0 and instruction.dst.memory is Memory.PSUM
    state = State.BLANK if is_blank else State.FILLED
    return lambda action: action.views[0].write(value, "dst", state)


@arithmetic.register
def transpose(instruction: Transpose | DmaTranspose, site: Site) -> Consumer:
    (source,) = instruction.inputs

    def apply(action: Action) -> None:
        dst, src = action.views
        values = src.read_as(dst.element_type, source.name)
        rows = np.empty((source.partitions, source.free_size + _PADDING), values.dtype)
        rows = rows[:, :-_PADDING]
        rows[...] = values.reshape(rows.shape)
        blocks = rows.reshape(source.partitions, -1, instruction.dst.partitions)
        dst.write(blocks.T.reshape(dst.shape), "dst")

    return apply


@arithmetic.register
def stream_shuffle(instruction: StreamShuffle, site: Site) -> Consumer:
    moves = instruction.moves

    def apply(action: Action) -> None:
        dst, src = action.views
        rows = {row: _row(src, row).read("src").copy() for row in set(moves.values())}
        for target, row in moves.items():
            _row(dst, target).write(rows[row].reshape(1, *dst.shape[1:]), "dst")

    return apply


@arithmetic.register
def indirect_dma(instruction: IndirectDma, site: Site) -> Consumer:
    table, is_gather = instruction.table, instruction.table is instruction.src

    def pieces(whole: View, tile: View, rows: list[int]) -> Iterator[tuple[View, View]]:
        for position, row in enumerate(rows):
            if 0 <= row < table.partitions:
                yield _row(whole, row), (_row(tile, position) if len(rows) > 1 else tile)
            elif instruction.oob_mode == "error":
                raise TilewrightError(
                    f"is out of bounds in {whole.buffer.name}: rows holds {row} in partition "
                    f"{position}, expected a row within [0, {table.partitions})"
                )

    def apply(action: Action) -> None:
        dst, src, rows = action.views
        whole, tile = (src, dst) if is_gather else (dst, src)
        for pair in pieces(whole, tile, rows.read("rows").ravel().tolist()):
            source, target = pair if is_gather else pair[::-1]
            target.copy_from(source)

    return apply
