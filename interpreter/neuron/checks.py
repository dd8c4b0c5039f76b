"""The checks that need an instruction's addresses, but none of its values."""

from functools import cache, lru_cache
from itertools import compress
from math import prod
from operator import attrgetter
from typing import Any

from tilewright.hardware.neuron.matmul import PE_COLUMNS, PE_ROWS, Matmul, MatmulMode, SparseMatmul
from tilewright.hardware.neuron.mx import check_same_quadrant
from tilewright.hardware.neuron.parameters import OperandLayout
from tilewright.hardware.neuron.psum import AccumulationFlag, check_result_banks
from tilewright.hardware.neuron.tiles import PARTITIONS, Memory, Tile, check_partition_step
from tilewright.interpreter.memory import View
from tilewright.interpreter.neuron.accumulation import banks_in, check_groups_stopped
from tilewright.interpreter.neuron.actions import Action, Consumer, GroupControl, Site
from tilewright.interpreter.neuron.cautions import warn_once
from tilewright.interpreter.strided import offsets
from tilewright.support.diagnostics import TilewrightError

_MOST_REMEMBERED = 1024

_position_of = attrgetter("offset", "shape", "steps", "buffer.partition_bytes")
"""Where a view lies in its tile. Executions that agree in it need only be checked once."""


def placement_checks(site: Site) -> Consumer:
    instruction = site.instruction
    names = [tile.name for tile in instruction.tiles]
    is_on_chip = [tile.memory.is_on_chip for tile in instruction.tiles]
    sums = [names.index(tile.name) for tile in instruction.inputs if tile.memory is Memory.PSUM]
    scales = [
        (name, names.index(name), names.index(data))
        for name, *_ in instruction.tiles_with(OperandLayout.SCALES)
        if (data := name.removesuffix("_scale")) in names
    ]
    if is_matmul := isinstance(instruction, Matmul):
        _refuse_unknown_modes(instruction)
    is_column_tile = isinstance(instruction, Matmul) and len(instruction.mode.columns) < PE_COLUMNS

    @lru_cache(maxsize=_MOST_REMEMBERED)
    def check_positions(*positions: tuple[Any, ...]) -> None:
        for tile, found in zip(compress(instruction.tiles, is_on_chip), positions, strict=True):
            _check_position(site, tile, *found)

    def check(action: Action) -> None:
        views = action.views
        for view in views:
            if view.fault or view.buffer.is_freed:
                view.check_usable(names[views.index(view)])
        check_positions(*map(_position_of, compress(views, is_on_chip)))
        for at in sums:
            check_groups_stopped(views[at], names[at])
        for name, *pair in scales:
            check_same_quadrant(name, *(_first_partition(views[at]) for at in pair))
        if is_matmul and views[0].buffer.entering and not _overwrites(action.accumulation):
            views[0].buffer.check_not_overwritten()
        if is_column_tile:
            _check_column_tile(action)

    return check


def _check_column_tile(action: Action) -> None:
    """Each column of the array drains into the PSUM partition of its own number."""
    matmul, dst = action.site.instruction, action.views[0]
    assert isinstance(matmul, Matmul)
    column, found, place = matmul.mode.columns.start, _first_partition(dst), dst.buffer.home.place
    # AWS's compiler may start a short tile further up, where this allocator never does.
    slack = 0 if place and place.first_partition else PARTITIONS - dst.buffer.shape[0]
    if not found <= column <= found + slack:
        message = (
            f"dst starts at partition {found}, expected {column}: a column tile of the array "
            "writes the PSUM partitions of its own columns, so a device may give other values"
        )
        warn_once(action, message, "column tile")


def _check_position(
    site: Site,
    tile: Tile,
    offset: int,
    shape: tuple[int, ...],
    steps: tuple[int, ...],
    partition_bytes: int,
) -> None:
    size = tile.element_type.size
    partition, first = divmod(offset, row := partition_bytes // size)
    if shape[0] > 1:
        check_partition_step(tile.name, steps[0], row)
    site.instruction.check_start(tile, partition)
    if isinstance(site.instruction, Matmul) and tile is site.instruction.dst:
        check_result_banks(banks_in(first, shape, steps, size), site.generation)
        _check_distinct(shape[1:], steps[1:])


def _first_partition(view: View) -> int:
    place = view.buffer.home.place
    return view.offset // view.partition_elements + (place.first_partition if place else 0)


def _overwrites(accumulation: GroupControl | bool | None) -> bool:
    if isinstance(accumulation, GroupControl):
        return AccumulationFlag.START in accumulation.flag
    return accumulation is False


@cache
def _check_distinct(shape: tuple[int, ...], steps: tuple[int, ...]) -> None:
    if (count := len(set(offsets(shape, steps).ravel().tolist()))) < prod(shape):
        raise TilewrightError(
            f"dst overlaps itself: it has {count} elements in a partition, expected {prod(shape)}"
        )


def _refuse_unknown_modes(matmul: Matmul) -> None:
    mode = matmul.mode
    if any(matmul.replication):
        raise TilewrightError(
            "cannot run with replication, whose meaning is unknown: replication_resolution, "
            f"replication_shift_amnt and replication_num_rows are {list(matmul.replication)}, "
            "expected all 0"
        )
    if not isinstance(matmul, SparseMatmul):
        return
    if mode.is_transpose:
        raise TilewrightError(
            "cannot run with is_transpose, whose sparse meaning is unknown: "
            "it is true, expected false"
        )
    if mode.tile_size != MatmulMode.tile_size:
        raise TilewrightError(
            f"cannot run with row tiles: tile_size is {list(mode.tile_size)} at tile_position "
            f"{list(mode.tile_position)}, expected {list(MatmulMode.tile_size)}; "
            f"a sparse matmul supports only {PE_ROWS} active rows"
        )
    if (rows := matmul.stationary.partitions) != PE_ROWS:
        raise TilewrightError(
            f"cannot run with {rows} active rows, expected {PE_ROWS}; pad K with zeros"
        )
