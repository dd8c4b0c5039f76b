"""Loads, stores, copies and transposes."""

from enum import Enum
from math import prod
from typing import Any

from tilewright.frontend.neuronxcc import repairs
from tilewright.frontend.neuronxcc.dtypes import name_of
from tilewright.frontend.neuronxcc.masks import Window, window_of
from tilewright.frontend.neuronxcc.results import (
    IN_PSUM,
    IN_SBUF,
    Result,
    as_tile,
    check_axes,
    fill,
)
from tilewright.frontend.neuronxcc.tiles import IndirectTile, Tile
from tilewright.frontend.nki import creation, isa
from tilewright.frontend.nki import language as current
from tilewright.frontend.nki.constants import dge_mode as dge_modes
from tilewright.frontend.nki.constants import engine as engines
from tilewright.frontend.nki.constants import oob_mode as oob_modes
from tilewright.frontend.nki.tensor import Tensor, ndarray
from tilewright.hardware.neuron.tiles import QUADRANT_PARTITIONS, Memory
from tilewright.support.diagnostics import TilewrightError


def _tile_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    return shape + (1,) * (len(shape) == 1)


def _end(value: object, name: str) -> Tile | IndirectTile:
    """One end of a DMA."""
    return value if isinstance(value, IndirectTile) else as_tile(value, name)


def _in_hbm(value: object, name: str) -> Tile | IndirectTile:
    end = _end(value, name)
    if (tile := end.first if isinstance(end, IndirectTile) else end).memory.is_on_chip:
        raise TilewrightError(f"{name} is {tile!r}, expected a tensor in HBM")
    return end


def _source(end: Tile | IndirectTile, window: Window) -> Any:
    if isinstance(end, IndirectTile):
        return repairs.indirect_view(end, window)
    return repairs.read_sbuf(end, window[: end.ndim])


def load(src: Any, mask: Any = None, dtype: Any = None, mode: Enum = oob_modes.error) -> Any:
    src = _in_hbm(src, "src")
    window = window_of(mask, shape := _tile_shape(src.shape))
    source: Any = None if window is None else _source(src, window)
    result = Result(shape, name_of(src.dtype), window, None, IN_SBUF)
    result.emit = lambda dst: isa.dma_copy(dst, source, oob_mode=mode)
    result.is_identity = isinstance(src, Tile) and holds_identity(src, window)
    result.may_skip = mode is oob_modes.skip
    return result.typed(dtype).returned()


def holds_identity(tile: Tile, window: Window | None) -> bool:
    return tile.contents.is_identity and not window and tile.tensor.covers_storage()


def store(dst: Any, value: Any, mask: Any = None, mode: Enum = oob_modes.error) -> None:
    dst = _in_hbm(dst, "dst")
    if repairs.is_number(value) and isinstance(dst, Tile):
        if (window := window_of(mask, dst.shape)) is not None:
            fill(dst, value, window)
        return
    check_axes(dst.shape, (value := as_tile(value, "value")).shape)
    sizes, expected = ([size for size in each.shape if size > 1] for each in (value, dst))
    if value.shape[0] not in (1, *dst.shape[:1], *expected[:1]) and sizes != expected:
        raise TilewrightError(
            f"value has shape {list(value.shape)}, expected {list(dst.shape)} as in dst"
        )
    dma_copy(dst=dst, src=value, mask=mask, oob_mode=mode)


def dma_copy(
    *,
    dst: Any,
    src: Any,
    mask: Any = None,
    dst_rmw_op: Any = None,
    oob_mode: Enum = oob_modes.error,
    dge_mode: Enum = dge_modes.unknown,
) -> None:
    dst, src = _end(dst, "dst"), _end(src, "src")
    if dst_rmw_op is not None and getattr(dst_rmw_op, "__name__", None) != "add":
        raise TilewrightError(f"the operator is {dst_rmw_op}, expected np.add")
    is_reshaped = src.shape[0] != dst.shape[0] and prod(src.shape) == prod(dst.shape)
    if mask is not None and is_reshaped and isinstance(dst, Tile):
        dst = dst.reshape(src.shape)
    if (window := window_of(mask, dst.shape)) is None:
        return
    if isinstance(src, Tile) and (window or src.size < prod(dst.shape)):
        src = src.conformed(dst.shape if src.memory is Memory.HBM else _tile_shape(dst.shape))
    source = _source(src, window)
    if isinstance(dst, IndirectTile):
        target = repairs.indirect_view(dst, window)
    else:
        target = dst.part(window)
        if dst_rmw_op is not None or oob_mode is oob_modes.skip:
            dst.contents.read(target)
        dst.contents.write(target, dst_rmw_op and "add")
    if dst_rmw_op is None:
        isa.dma_copy(target, source, oob_mode=oob_mode, dge_mode=dge_mode)
    else:
        isa.dma_compute(target, [target, source], current.add, oob_mode=oob_mode)


def atomic_rmw(dst: Any, value: Any, op: Any, *, mask: Any = None) -> None:
    dma_copy(dst=_in_hbm(dst, "dst"), src=value, mask=mask, dst_rmw_op=op)


def copy_of(src: Any, mask: Any, dtype: Any, engine: Enum = engines.unknown) -> Result:
    src = _end(src, "src")
    if (window := window_of(mask, src.shape)) is None:
        return Result(src.shape, name_of(src.dtype), None, None).typed(dtype)
    view = _source(src, window) if isinstance(src, IndirectTile) else repairs.read(src, window)
    result = Result(
        src.shape, name_of(src.dtype), window, lambda d: isa.tensor_copy(d, view, engine)
    )
    result.is_identity = isinstance(src, Tile) and holds_identity(src, window)
    return result.typed(dtype)


def tensor_copy(
    src: Any, *, mask: Any = None, dtype: Any = None, engine: Enum = engines.unknown
) -> Any:
    return copy_of(src, mask, dtype, engine).returned()


def tensor_copy_dynamic_dst(
    *, dst: Any, src: Any, mask: Any = None, dtype: Any = None, engine: Enum = engines.unknown
) -> None:
    if not isinstance(dst, IndirectTile):
        raise TilewrightError("dst has no dynamic index, expected a tile among its subscripts")
    if (window := window_of(mask, dst.shape)) is not None:
        source = repairs.read(as_tile(src, "src"), window)
        isa.tensor_copy(repairs.indirect_view(dst, window), source, engine)


def _swapped(values: tuple[Any, ...]) -> tuple[Any, ...]:
    """The first and the last."""
    return (values[-1], *values[1:-1], values[0]) if values else ()


def dma_transpose(src: Any, *, axes: Any = None, mask: Any = None, dtype: Any = None) -> Any:
    src = as_tile(src, "src")
    src = src.reshape(_tile_shape(src.shape))
    shape, name = _swapped(src.shape), src.tensor.dtype
    if (window := window_of(mask, src.shape)) is None:
        return Result(shape, name, None, None).typed(dtype).returned()
    view = repairs.read_sbuf(src, window)

    def emit(dst: Tensor) -> None:
        if dst.dtype != name or dst.shape != _swapped(view.shape) or src.itemsize == 1:
            isa.tensor_copy(dst, creation.load_transpose2d(view))
        else:
            isa.dma_transpose(dst, view, axes)

    return Result(shape, name, _swapped(window), emit, IN_SBUF).typed(dtype).returned()


def load_transpose2d(src: Any, mask: Any = None, dtype: Any = None) -> Any:
    return dma_transpose(_in_hbm(src, "src"), mask=mask, dtype=dtype)


def _transposition(data: Any, mask: Any, engine: Enum, is_for_sbuf: bool) -> Result:
    data = as_tile(data, "data")
    shape, name = (data.size // data.shape[0], data.shape[0]), data.tensor.dtype
    if (window := window_of(mask, data.shape)) is None:
        return Result(shape, name, None, None)
    if window and data.ndim > 2:
        if prod(map(len, window[1:])) < shape[0]:
            raise TilewrightError("the mask cuts one of several free axes, expected a 2-D tile")
        window = (window[0], range(shape[0]))
    view = repairs.read(data, window[: 2 if data.ndim == 2 else 1])
    is_small = max(shape) <= QUADRANT_PARTITIONS and engine is not engines.tensor

    def emit(dst: Tensor) -> None:
        is_same_type = dst.dtype == name
        suits_tensor = (is_same_type or dst.dtype == "float32") and data.itemsize > 1
        if dst.memory is Memory.PSUM and engine is not engines.vector and suits_tensor:
            isa.nc_transpose(dst, creation.in_sbuf(view))
        elif engine is engines.vector or is_small:
            is_direct = is_same_type and dst.ndim == 2 and dst.storage is not view.storage
            flipped = dst if is_direct else ndarray((dst.shape[0], view.shape[0]), name)
            _transpose_on_vector(flipped, repairs.packed(view))
            if not is_direct:
                isa.tensor_copy(dst, flipped)
        else:
            isa.tensor_copy(dst, creation.transposed_in_psum(view))

    result = Result(shape, name, _swapped(window), emit)
    if not (is_for_sbuf or is_small or engine is engines.vector or data.itemsize == 1):
        result.memories = (*IN_PSUM, *IN_SBUF)
    return result


def _transpose_on_vector(dst: Tensor, data: Tensor) -> None:
    """Square by square, as the engine takes no more."""
    (height, width), side = data.shape, QUADRANT_PARTITIONS
    for top in range(0, height, side):
        for left in range(0, width, side):
            rows, columns = (
                slice(top, min(top + side, height)),
                slice(left, min(left + side, width)),
            )
            isa.nc_transpose(dst[columns, rows], data[rows, columns], engines.vector)


def nc_transpose(
    data: Any, *, mask: Any = None, dtype: Any = None, engine: Enum = engines.unknown
) -> Any:
    return _transposition(data, mask, engine, False).typed(dtype).returned()


def transpose(x: Any, *, dtype: Any = None, mask: Any = None) -> Any:
    return _transposition(x, mask, engines.unknown, True).typed(dtype).returned()


def broadcast_to(src: Any, shape: Any) -> Tile:
    return as_tile(src, "src").broadcast_to(shape)


def expand_dims(data: Any, axis: int) -> Tile:
    return as_tile(data, "data").expand_dims(axis)


def device_print(prefix: str, x: Any, *, mask: Any = None) -> None:
    if (window := window_of(mask, (x := as_tile(x, "x")).shape)) is not None:
        current.device_print(prefix, x.observed(window))
