"""Between pruned dense weights and the values and tags that the sparse matmul reads.

Each K tile of `128 * ratio` rows is cut into 32 groups, as the layout says. A column keeps the
non-zeros of a group, in order, in that group's four rows, with a tag for where each stood. The tags
of each tile of columns are then reversed and put four to a word. Both arrays remember the packing,
so that a run can tell whether its kernel agrees with it.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from tilewright.hardware.neuron.matmul import (
    PE_COLUMNS,
    PE_ROWS,
    TAGS_PER_WORD,
    check_compress_ratio,
)
from tilewright.hardware.neuron.patterns import (
    GROUPS,
    PATTERNS,
    QUADRANTS,
    kept_and_total,
    padded_shape,
)
from tilewright.hardware.neuron.sparsity import (
    check_lanes,
    expand,
    pack_tags,
    tags_for,
    unpack_tags,
)
from tilewright.hardware.numerics import Array
from tilewright.support.diagnostics import TilewrightError, check_choice

TILE_COLUMNS = range(TAGS_PER_WORD, PE_COLUMNS + 1, TAGS_PER_WORD)


class Layout(StrEnum):
    """Which row of the dense weights each partition and lane of the moving tile stands for."""

    CONTIGUOUS = "contiguous"
    """A group is `4 * ratio` consecutive rows, as in ordinary N:M checkpoints."""
    NATIVE = "native"
    """Lane l of partition p is row `128 * l + p`, so that one plain DMA loads the moving tile."""

    @cache
    def lane_rows(self, ratio: int) -> Array:
        """The rows of one K tile, as `[partition, lane]`."""
        partition, lane = np.ogrid[:PE_ROWS, :ratio]
        if self is Layout.NATIVE:
            return PE_ROWS * lane + partition
        quadrant, group = divmod(partition, GROUPS)
        return ratio * (QUADRANTS * group + quadrant) + lane


class PatternError(TilewrightError):
    """A group has more non-zeros than its pattern keeps."""


class Packing(NamedTuple):
    """What a kernel must agree with the packer on."""

    ratio: int
    layout: Layout
    tile_columns: int
    shape: tuple[int, int]
    """Of the values."""

    def __str__(self) -> str:
        return f"ratio {self.ratio}, {self.layout} layout, tiles of {self.tile_columns} columns"

    def mark(self, array: Array) -> "PackedArray":
        """A copy of values or tags that remembers this packing."""
        marked = array.view(PackedArray).copy()
        marked.packing = self
        return marked

    def tag_positions(self, columns: Array) -> Array:
        """Where in a row of tags the tag of each of these columns stands."""
        first = columns - columns % self.tile_columns
        return np.minimum(first + self.tile_columns, self.shape[1]) - 1 - (columns - first)

    def columns_of(self, given: Any, subscripts: tuple[Array, ...], width: int) -> Array | None:
        """The columns of the values or tags that these elements of an array are, if that is known.

        `width` is the number of weights that one element stands for.
        """
        if (whole := PackedArray.base_of(given)) is not None:
            offsets = given.ctypes.data - whole.ctypes.data + np.dot(given.strides, subscripts)
            return offsets // whole.strides[1] % whole.shape[1]
        is_plain_copy = np.shape(given) == (self.shape[0], self.shape[1] // width)
        return subscripts[1] if is_plain_copy else None


class PackedArray(np.ndarray[Any, np.dtype[Any]]):
    """Values or tags that remember their packing, as their views, `copy` and `astype` do.

    `np.array` gives a plain copy.
    """

    packing: Packing

    def __array_finalize__(self, source: Any) -> None:
        if self.base is None and hasattr(source, "packing") and self.shape == source.shape:
            self.packing = source.packing

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array

    @staticmethod
    def base_of(given: Any) -> "PackedArray | None":
        """The values or tags that an array is, or is a view of."""
        while isinstance(given, np.ndarray):
            if isinstance(given, PackedArray) and hasattr(given, "packing"):
                return given
            given = given.base
        return None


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
    transposed: bool | None = None
    """Whether the dense weights were `[M, K]`, if that is on record, as it is in a file."""

    def __post_init__(self) -> None:
        for name in ("values", "tags"):
            # While a kernel is traced, tensors stand for the arrays.
            if isinstance(getattr(self, name), np.ndarray):
                object.__setattr__(self, name, self.packing.mark(getattr(self, name)))

    def __reduce__(self) -> tuple[Any, ...]:
        return PackedWeights, tuple(vars(self).values())  # So that a copy's arrays are marked.

    @property
    def packing(self) -> Packing:
        k, m = padded_shape(self.shape, self.ratio)
        return Packing(self.ratio, Layout(self.layout), self.tile_columns, (k // self.ratio, m))


def check_layout(layout: str) -> None:
    check_choice("layout", layout, Layout)


def check_tile_columns(columns: int) -> None:
    if columns not in TILE_COLUMNS:
        raise TilewrightError(
            f"a tile has {columns} columns, "
            f"expected a multiple of {TAGS_PER_WORD} up to {PE_COLUMNS}"
        )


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
    rows = np.hstack(np.split(Layout(layout).lane_rows(ratio), QUADRANTS))  # A group in each.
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
    except PatternError:
        return False
    return True


def unpack(packed: PackedWeights) -> Array:
    """The `[K, M]` weights that `pack` was given. A negative zero comes back as zero."""
    ratio, window = packed.ratio, packed.tile_columns // TAGS_PER_WORD
    windows = range(0, packed.tags.shape[1], window)
    tags = np.hstack([unpack_tags(packed.tags[:, word : word + window]) for word in windows])
    check_lanes(tags, ratio)
    rows = packed.layout.lane_rows(ratio).ravel()
    dense = np.empty(padded_shape(packed.shape, ratio), packed.values.dtype)
    for first in range(0, len(tags), PE_ROWS):
        stored = np.s_[first : first + PE_ROWS, np.newaxis]
        dense[first * ratio + rows] = expand(packed.values[stored], tags[stored], ratio)
    return dense[: packed.shape[0], : packed.shape[1]]


def first_violation(weights: Array, pattern: str) -> tuple[int, Array] | None:
    """A column that breaks a pattern such as `2:4`, and the rows of that group's non-zeros."""
    (kept, total), (k, m) = kept_and_total(pattern), _matrix_shape(weights)
    groups = np.pad(weights != 0, [(0, -k % total), (0, 0)]).reshape(-1, total, m)
    if not (violations := groups.sum(axis=1, dtype=np.uint8) > kept).any():
        return None
    group, column = divmod(int(violations.argmax()), m)
    return column, group * total + np.flatnonzero(groups[group, :, column])


def check_pattern(weights: Array, pattern: str) -> None:
    if found := first_violation(weights, pattern):
        raise _pattern_error(*found, *kept_and_total(pattern))


def tightest_pattern(weights: Array, among: Iterable[str] = PATTERNS) -> str | None:
    """Of those that `[K, M]` weights keep. With less than one group, they keep none."""
    (k, _), is_kept = _matrix_shape(weights), weights != 0
    for pattern in among:
        total = kept_and_total(pattern)[1]
        # The first group alone rules out most patterns.
        parts = (is_kept[:total], is_kept)
        if k >= total and not any(first_violation(part, pattern) for part in parts):
            return pattern
    return None


def _matrix_shape(weights: Array) -> tuple[int, int]:
    if weights.ndim != 2 or weights.size == 0:
        raise TilewrightError(
            f"the weights have shape {list(weights.shape)}, expected a matrix that is not empty"
        )
    return weights.shape[0], weights.shape[1]


def _check_groups(groups: Array, rows: Array, kept: int) -> None:
    """Checks `[group, position, column]` weights; `rows` numbers each group's positions."""
    violations = np.count_nonzero(groups, axis=1) > kept
    if violations.any():
        group, column = np.argwhere(violations)[0]
        found = np.sort(rows[group][groups[group, :, column] != 0])
        raise _pattern_error(column, found, kept, rows.shape[1])


def _pattern_error(column: int, rows: Array, kept: int, total: int) -> PatternError:
    return PatternError(
        f"column {column} has {len(rows)} non-zeros in one group of {total}, at rows "
        f"{', '.join(map(str, rows))}, expected at most {kept}; the packer never prunes"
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
