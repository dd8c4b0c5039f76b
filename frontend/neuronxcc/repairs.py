"""Gives an instruction its operands, with the copies that AWS's compiler adds to make them legal.

Which instructions that compiler chooses is reconstructed from published profiles.
"""

from collections.abc import Iterator
from numbers import Real
from typing import Any, cast

import numpy as np

from tilewright.frontend.neuronxcc.masks import Window
from tilewright.frontend.neuronxcc.tiles import IndirectTile, Tile
from tilewright.frontend.nki import creation, isa
from tilewright.frontend.nki.language import psum
from tilewright.frontend.nki.tensor import Tensor, ndarray
from tilewright.frontend.tracing.recording import recording
from tilewright.hardware.element_types import F32
from tilewright.hardware.neuron.tiles import BANK_COLUMNS, Memory, start_partitions
from tilewright.hardware.strides import Pair, pairs_of
from tilewright.support.diagnostics import TilewrightError

_NUMBERS = (float, int, np.generic, Real)  # The last is slow to test for.


def number(value: Any) -> Any:
    """A NumPy scalar as Python's."""
    return cast(Any, value).item() if isinstance(value, np.generic) else value


def is_number(value: object) -> bool:
    return isinstance(value, _NUMBERS)


def raw(tile: Tile, window: Window = ()) -> Tensor:
    """Notes the read. A partition may still be repeated."""
    tile.contents.read(view := tile.part(window))
    return view


def read(tile: Tile, window: Window = ()) -> Tensor:
    return spread(view) if repeats_partition(view := raw(tile, window)) else view


def read_sbuf(tile: Tile, window: Window = ()) -> Tensor:
    return creation.in_sbuf(read(tile, window))


def read_column(tile: Tile, partitions: int, window: Window, needs_float32: bool = True) -> Tensor:
    """One value for each partition."""
    if tile.size == 1:
        tile = tile.reshape((1, 1)).broadcast_to((partitions, 1))
    column = read(tile, window[:1])
    is_legal = column.element_type is F32 or not needs_float32
    return column if is_legal else creation.in_sbuf(column, "float32")


def apart(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """An instruction reads at most one tile from PSUM."""
    return first, creation.in_sbuf(second) if first.memory is Memory.PSUM else second


def packed(view: Tensor) -> Tensor:
    """With its free axes as one."""
    if view.ndim > 2 and not view.is_contiguous():
        view, scattered = ndarray(view.shape, view.dtype), view
        isa.tensor_copy(view, scattered)
    return view.reshape((view.shape[0], -1))


def repeats_partition(view: Tensor) -> bool:
    return not view.strides[0] and view.memory.is_on_chip


def starts_legally(view: Tensor) -> bool:
    """For a compute engine."""
    return not view.offset // view.strides[0] % start_partitions(view.shape[0]).step


def spread(view: Tensor) -> Tensor:
    """A tile in SBUF with the values of a view that repeats one partition."""
    if not has_product(view):
        return creation.broadcast_view(_first_row(view), view.shape)
    copies = ndarray(view.shape, view.dtype)
    flat = copies.reshape((view.shape[0], -1))
    for columns, product in spread_in_psum(view):
        isa.tensor_copy(flat[:, columns], product)
    return copies


def has_product(view: Tensor) -> bool:
    return view.element_type in recording().generation.matmul_input_types


def spread_in_psum(view: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """The repeats of one partition, a bank at a time, as its products with a row of ones."""
    row = packed(_first_row(view))
    ones = _named(creation.ones((1, view.shape[0]), view.dtype), "ones")
    for first in range(0, row.shape[1], BANK_COLUMNS):
        columns = slice(first, min(first + BANK_COLUMNS, row.shape[1]))
        product = _named(
            ndarray((view.shape[0], columns.stop - first), "float32", psum), "repeated"
        )
        isa.nc_matmul(product, ones, row[:, columns], is_stationary_onezero=True)
        yield columns, product


def _named(temporary: Tensor, name: str) -> Tensor:
    """It would otherwise take the name of the variable that gets the call's result."""
    temporary.storage.site.name = name
    return temporary


def _first_row(view: Tensor) -> Tensor:
    stride = view.storage.site.row_bytes // view.element_type.size
    row = view.with_pairs([Pair(stride, 1), *pairs_of(view.strides[1:], view.shape[1:])])
    if row.offset < stride or (row.memory is Memory.PSUM and starts_legally(row)):
        return creation.in_sbuf(row)
    isa.dma_copy(moved := ndarray(row.shape, row.dtype), row)
    return moved


def indirect_view(tile: IndirectTile, window: Window) -> Any:
    """As the current API writes it. The rows are known only when the kernel runs."""
    view, rows = tile.first.part(window), tile.rows
    if view.memory is Memory.PSUM:
        raise TilewrightError(f"{view.name} is indexed with a tile, expected it in HBM or SBUF")
    tile.first.contents.initialise()  # Any of its elements may be the ones that are reached.
    column = read_sbuf(rows, window[:1] if rows.size > 1 else ())
    pattern = [list(pair) for pair in pairs_of(view.strides, view.shape)]
    table = view.with_pairs([Pair(view.strides[0], view.shape[0]), tile.dimension])
    if rows.size == 1 or view.shape[0] == 1:
        return table.ap(pattern, scalar_offset=column, indirect_dim=1)
    pattern[0][0] = tile.dimension.step
    return table.ap(pattern, vector_offset=column, indirect_dim=1)
