"""Rearranges arrays to and from the layouts that `matmul_mxfp8` takes."""

import numpy as np

from tilewright.hardware.mx.formats import MX_LANES
from tilewright.hardware.mx.layout import ScaleLayout, chunks_of, scale_count
from tilewright.hardware.numerics import Array
from tilewright.hardware.tiling import ceil_divide
from tilewright.support.diagnostics import TilewrightError, one_of


def swizzle(matrix: Array) -> Array:
    """From `[K, F]` to `[K / 4, 4 * F]`. K is padded with zeros to a multiple of 4."""
    if matrix.ndim != 2:
        raise TilewrightError(f"the matrix has shape {list(matrix.shape)}, expected [K, F]")
    k, width = matrix.shape
    padded = np.concatenate([matrix, np.zeros((-k % MX_LANES, width), matrix.dtype)])
    return padded[_sources(k)].transpose(0, 2, 1).reshape(-1, MX_LANES * width)


def unswizzle(swizzled: Array) -> Array:
    """From `[K / 4, 4 * F]` to `[K, F]`."""
    check_swizzled(swizzled)
    rows, width = len(swizzled), swizzled.shape[1] // MX_LANES
    matrix = np.empty((rows * MX_LANES, width), swizzled.dtype)
    matrix[_sources(len(matrix))] = swizzled.reshape(rows, width, MX_LANES).transpose(0, 2, 1)
    return matrix


def check_swizzled(swizzled: Array) -> None:
    if swizzled.ndim != 2 or swizzled.shape[1] % MX_LANES:
        raise TilewrightError(
            f"the swizzled matrix has shape {list(swizzled.shape)}, expected [K / 4, 4 * F]"
        )


def _sources(k: int) -> Array:
    """For each row and lane, its index along K."""
    sources = np.empty((ceil_divide(k, MX_LANES), MX_LANES), np.intp)
    for chunk in chunks_of(k):
        lanes = chunk.start + np.arange(MX_LANES * chunk.height).reshape(MX_LANES, -1)
        sources[chunk.rows] = lanes.T
    return sources


def place_scales(scales: Array, rows: int, layout: str = ScaleLayout.UNPACKED) -> Array:
    """Spreads the dense scales of data that has this many rows. The gaps hold zeros."""
    found = _layout_named(layout)
    check_scale_rows(scales, ScaleLayout.DENSE, rows)
    placed = np.zeros((found.height(rows), *scales.shape[1:]), scales.dtype)
    placed[[found.row_of(number) for number in range(len(scales))]] = scales
    return placed


def dense_scales(placed: Array, rows: int, layout: str = ScaleLayout.UNPACKED) -> Array:
    """Undoes `place_scales`."""
    check_scale_rows(placed, found := _layout_named(layout), rows)
    return placed[[found.row_of(number) for number in range(scale_count(rows))]]


def _layout_named(name: str) -> ScaleLayout:
    if name not in list(ScaleLayout):
        raise TilewrightError(f"layout is {name!r}, expected {one_of(ScaleLayout)}")
    return ScaleLayout(name)


def check_scale_rows(scales: Array, layout: ScaleLayout, rows: int) -> None:
    if scales.ndim != 2 or len(scales) != layout.height(rows):
        raise TilewrightError(
            f"the {layout} scales have shape {list(scales.shape)}, "
            f"expected [{layout.height(rows)}, F] for {rows} rows of data"
        )
