"""Between pruned dense weights and the values and tags that the sparse matmul reads."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from tilewright.hardware.neuron.matmul import (
    PE_COLUMNS,
    PE_ROWS,
    TAGS_PER_WORD,
    check_compress_ratio,
)
from tilewright.hardware.neuron.sparsity import (
    GROUPS,
    QUADRANTS,
    check_lanes,
    expand,
    pack_tags,
    selected_rows,
    tags_for,
    unpack_tags,
)
from tilewright.hardware.numerics import Array
from tilewright.hardware.tiling import round_up
from tilewright.support.diagnostics import TilewrightError, one_of

PATTERNS = {"4:16": 4, "4:12": 3, "4:8": 2, "2:8": 4, "2:4": 2, "1:4": 4, "1:2": 2}
"""The hardware's kept:total patterns, and the ratio that each runs at."""

TILE_COLUMNS = range(TAGS_PER_WORD, PE_COLUMNS + 1, TAGS_PER_WORD)


class Layout(StrEnum):
    """Which row of the dense weights each partition and lane of the moving tile stands for."""

    CONTIGUOUS = "contiguous"
    """A group is `4 * ratio` consecutive rows, as in ordinary N:M checkpoints."""
    NATIVE = "native"
    """Lane l of partition p is row `128 * l + p`, so that one plain DMA loads the moving tile."""

    def group_rows(self, ratio: int) -> Array:
        """The rows of one K tile, as `[group, quadrant, lane]`."""
        group, quadrant, lane = np.ogrid[:GROUPS, :QUADRANTS, :ratio]
        if self is Layout.NATIVE:
            return PE_ROWS * lane + GROUPS * quadrant + group
        return ratio * (QUADRANTS * group + quadrant) + lane


class CrowdedGroupError(TilewrightError):
    """A group has more non-zeros than its pattern keeps."""


@dataclass(frozen=True)
class PackedWeights:
    values: Array
    """`[K / ratio, M]`, with K and M padded."""
    tags: Array
    """`[K / ratio, M / 4]` words; the columns of each tile are packed on their own."""
    ratio: int
    layout: Layout
    shape: tuple[int, int]
    """K and M before padding."""
    tile_columns: int = PE_COLUMNS
    """The M of each instruction. Tags are flipped within a tile, so the kernel must match."""


def check_layout(layout: str) -> None:
    if layout not in list(Layout):
        raise TilewrightError(f"layout is {layout!r}, expected {one_of(Layout)}")


def check_tile_columns(columns: int) -> None:
    if columns not in TILE_COLUMNS:
        raise TilewrightError(
            f"a tile has {columns} columns, "
            f"expected a multiple of {TAGS_PER_WORD} up to {PE_COLUMNS}"
        )


def padded_shape(shape: tuple[int, int], ratio: int) -> tuple[int, int]:
    """K rounded up to whole tiles, and M to whole tag words."""
    k, m = shape
    return round_up(k, PE_ROWS * ratio), round_up(m, TAGS_PER_WORD)


def pack(
    weights: Array,
    ratio: int,
    layout: Layout = Layout.CONTIGUOUS,
    tile_columns: int = PE_COLUMNS,
    progress: Callable[[int, int], None] | None = None,
) -> PackedWeights:
    """Packs `[K, M]` weights that have at most four non-zeros in each group. It never prunes.

    `progress` is told how many K tiles are done, and how many there are.
    """
    check_compress_ratio(ratio)
    check_layout(layout)
    check_tile_columns(tile_columns)
    shape = _matrix_shape(weights)
    k, m = padded_shape(shape, ratio)
    values = np.empty((k // ratio, m), weights.dtype)
    tags = np.empty(values.shape, np.uint8)
    rows = Layout(layout).group_rows(ratio).reshape(GROUPS, -1)
    tiles = len(values) // PE_ROWS
    for tile in range(tiles):
        first = tile * rows.size
        part = weights[first : first + rows.size]
        groups = np.pad(part, [(0, rows.size - len(part)), (0, m - shape[1])])[rows]
        _check_groups(groups, first + rows, QUADRANTS)
        stored = slice(tile * PE_ROWS, (tile + 1) * PE_ROWS)
        values[stored], tags[stored] = _compress(groups, ratio)
        if progress is not None:
            progress(tile + 1, tiles)
    words = np.hstack([pack_tags(tags[:, c : c + tile_columns]) for c in range(0, m, tile_columns)])
    return PackedWeights(values, words, ratio, Layout(layout), shape, tile_columns)


def fits(weights: Array, ratio: int, layout: Layout) -> bool:
    try:
        pack(weights != 0, ratio, layout)
    except CrowdedGroupError:
        return False
    return True


def unpack(packed: PackedWeights) -> Array:
    """The `[K, M]` weights that `pack` was given. A negative zero comes back as zero."""
    ratio, window = packed.ratio, packed.tile_columns // TAGS_PER_WORD
    windows = range(0, packed.tags.shape[1], window)
    tags = np.hstack([unpack_tags(packed.tags[:, word : word + window]) for word in windows])
    check_lanes(tags, ratio)
    rows = packed.layout.group_rows(ratio).transpose(1, 0, 2).ravel()
    dense = np.empty(padded_shape(packed.shape, ratio), packed.values.dtype)
    for first in range(0, len(tags), PE_ROWS):
        stored = slice(first, first + PE_ROWS)
        picked = selected_rows(tags[stored], ratio)
        dense[first * ratio + rows] = expand(packed.values[stored], picked, ratio)
    return dense[: packed.shape[0], : packed.shape[1]]


def check_pattern(weights: Array, pattern: str) -> None:
    """Checks that each run of rows keeps to a `kept:total` pattern, such as `2:4`."""
    if pattern not in PATTERNS:
        raise TilewrightError(f"the pattern is {pattern}, expected {one_of(PATTERNS)}")
    kept, total = map(int, pattern.split(":"))
    k, m = _matrix_shape(weights)
    groups = np.pad(weights != 0, [(0, -k % total), (0, 0)]).reshape(-1, total, m)
    _check_groups(groups, np.arange(len(groups) * total).reshape(-1, total), kept)


def _matrix_shape(weights: Array) -> tuple[int, int]:
    if weights.ndim != 2 or weights.size == 0:
        raise TilewrightError(
            f"the weights have shape {list(weights.shape)}, expected a matrix that is not empty"
        )
    return weights.shape[0], weights.shape[1]


def _check_groups(groups: Array, rows: Array, kept: int) -> None:
    """Checks `[group, position, column]` weights; `rows` numbers each group's positions."""
    crowded = np.count_nonzero(groups, axis=1) > kept
    if crowded.any():
        group, column = np.argwhere(crowded)[0]
        found = np.sort(rows[group][groups[group, :, column] != 0])
        raise CrowdedGroupError(
            f"column {column} has {len(found)} non-zeros in one group of {rows.shape[1]}, at rows "
            f"{', '.join(map(str, found))}, expected at most {kept}; the packer never prunes"
        )


def _compress(groups: Array, ratio: int) -> tuple[Array, Array]:
    """Moves each group's non-zeros, in order, to its four rows. Spare rows get 0 and tag 0."""
    position = np.argsort(groups == 0, axis=1, kind="stable")[:, :QUADRANTS]
    values = np.take_along_axis(groups, position, axis=1)
    unused = values == 0
    values[unused] = 0
    position[unused] = 0
    tags = tags_for(position, ratio)
    return values.swapaxes(0, 1).reshape(PE_ROWS, -1), tags.swapaxes(0, 1).reshape(PE_ROWS, -1)
