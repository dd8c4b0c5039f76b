"""The checks that need an instruction's addresses, but none of its values."""

from functools import cache, lru_cache
from itertools import product
from math import prod
from operator import mul

from tilewright.hardware.neuron.instructions import DmaCopy
from tilewright.hardware.neuron.matmul import PE_ROWS, Matmul, MatmulMode, SparseMatmul
from tilewright.hardware.neuron.mx import check_same_quadrant
from tilewright.hardware.neuron.psum import AccumulationFlag, check_result_banks
from tilewright.hardware.neuron.tiles import check_partition_step
from tilewright.interpreter.memory import View
from tilewright.interpreter.neuron.accumulation import banks_in
from tilewright.interpreter.neuron.actions import Action, Consumer, GroupControl, Site
from tilewright.support.diagnostics import TilewrightError


def placement_checks(site: Site) -> Consumer:
    instruction = site.instruction
    tiles = [(tile.name, tile.memory.is_on_chip) for tile in instruction.tiles]
    is_dma, is_matmul = isinstance(instruction, DmaCopy), isinstance(instruction, Matmul)
    check_start, names = site.op.check_start, [name for name, _ in tiles]
    scales = [
        (name, names.index(name), names.index(data))
        for name in site.op.SCALES
        if (data := name.removesuffix("_scale")) in names
    ]
    if isinstance(instruction, Matmul):
        _refuse_unknown_modes(instruction)

    @lru_cache(maxsize=1024)
    def check_partitions(name: str, offset: int, partitions: int, step: int, row: int) -> None:
        if partitions > 1:
            check_partition_step(name, step, row)
        if not is_dma:
            check_start(name, offset // row, partitions)

    @lru_cache(maxsize=1024)
    def check_result(banks: range, shape: tuple[int, ...], steps: tuple[int, ...]) -> None:
        check_result_banks(banks, site.generation)
        _check_distinct(shape[1:], steps[1:])

    def check(action: Action) -> None:
        for (name, is_on_chip), view in zip(tiles, action.views, strict=True):
            view.check_usable(name)
            if is_on_chip:
                row = view.partition_elements
                check_partitions(name, view.offset, view.shape[0], view.steps[0], row)
        for name, *pair in scales:
            check_same_quadrant(name, *(_first_partition(action.views[at]) for at in pair))
        if is_matmul:
            dst = action.views[0]
            if dst.buffer.entering is not None and not _overwrites(action.accumulation):
                dst.buffer.check_not_overwritten()
            check_result(banks_in(dst), dst.shape, dst.steps)

    return check


def _first_partition(view: View) -> int:
    place = view.buffer.home.place
    return view.offset // view.partition_elements + (place.first_partition if place else 0)


def _overwrites(accumulation: GroupControl | bool | None) -> bool:
    if isinstance(accumulation, GroupControl):
        return AccumulationFlag.START in accumulation.flag
    return accumulation is False


@cache
def _check_distinct(shape: tuple[int, ...], steps: tuple[int, ...]) -> None:
    if (
        count := len({sum(map(mul, index, steps)) for index in product(*map(range, shape))})
    ) < prod(shape):
        raise TilewrightError(
            f"dst overlaps itself: it has {count} elements in a partition, expected {prod(shape)}"
        )


def _refuse_unknown_modes(matmul: Matmul) -> None:
    mode = matmul.mode
    if any(mode.replication):
        raise TilewrightError(
            "cannot run with replication, whose meaning is unknown: replication_resolution, "
            f"replication_shift_amnt and replication_num_rows are {list(mode.replication)}, "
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
