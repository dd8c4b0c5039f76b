"""A product, and one way to run it. Every schedule has these loops:

```text
for each block of the streamed operand's side of the result:
  for each block of the held operand's side:
    for each block of K:
      load the held operand's block
      for each strip of the streamed operand's block:
        load the strip
        for each tile of the result:
          sum the block of K in PSUM
          add that to the block's partial sums in SBUF or, after the last, finish and store it
```

With K in one block there are no partial sums, and the held block is a whole panel.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from tilewright.hardware.element_types import F32, FP8_TYPES, ElementType
from tilewright.hardware.mx.layout import CHUNK_DEPTH
from tilewright.hardware.neuron.generations import Generation
from tilewright.hardware.neuron.matmul import PE_COLUMNS, PE_ROWS
from tilewright.hardware.neuron.speeds import PARTITIONS_PER_DMA_ENGINE
from tilewright.hardware.neuron.tiles import BANK_COLUMNS, QUADRANT_PARTITIONS
from tilewright.hardware.tiling import ceil_divide

QUADRANT_ENGINES = QUADRANT_PARTITIONS // PARTITIONS_PER_DMA_ENGINE
"""The DMA engines that serve one quadrant."""
_LARGEST_BUNDLE = 16


class HbmLayout(NamedTuple):
    """How a matrix lies in HBM. The steps count elements, and 0 repeats a row or a column."""

    element_type: ElementType
    row_step: int
    column_step: int

    @property
    def transposed(self) -> "HbmLayout":
        return HbmLayout(self.element_type, self.column_step, self.row_step)


class GemmOperand(NamedTuple):
    """One side of a product, as `[K, width]`."""

    matrix: HbmLayout
    width: int
    tile_type: ElementType
    """What the Tensor engine is given."""
    is_swizzled: bool = False
    """For an MX product: whether each row of the matrix holds four elements of K a column."""
    is_packed: bool = False
    """For a sparse product: whether the matrix holds only the kept weights."""

    @property
    def needs_transpose(self) -> bool:
        """Whether K, which must run along the partitions, is what lies side by side in HBM."""
        return self.width > 1 and self.matrix.row_step == 1 and abs(self.matrix.column_step) > 1


@dataclass(frozen=True)
class GemmProblem:
    """`output[M, N] = finish(stationary[K, M].T @ moving[K, N], extras)`, `batches` times over."""

    generation: Generation
    k: int
    stationary: GemmOperand
    moving: GemmOperand
    output: HbmLayout
    extras: Sequence[HbmLayout] = ()
    epilogue_steps: int = 0
    """The instructions that a tile of sums goes through on its way out, if more than a copy."""
    live_values: int = 0
    """The most intermediate values that those need at once."""
    batches: int = 1
    interleaves_rows: bool = False
    """Whether each partition gets consecutive rows of a panel, so that it stores one long run."""

    @property
    def m(self) -> int:
        return self.stationary.width

    @property
    def n(self) -> int:
        return self.moving.width

    @property
    def transposed(self) -> "GemmProblem":
        """The same result, computed as `B.T @ A.T`."""
        return replace(
            self,
            stationary=self.moving,
            moving=self.stationary,
            output=self.output.transposed,
            extras=tuple(extra.transposed for extra in self.extras),
        )

    @cached_property
    def tile_m(self) -> int:
        return _tile_size(self.m, PE_COLUMNS, 0)

    @cached_property
    def tile_n(self) -> int:
        # A matmul's time is in proportion to N, so that a few more tiles cost nothing.
        return _tile_size(self.n, BANK_COLUMNS, 2)

    @cached_property
    def tile_k(self) -> int:
        return _tile_size(self.k, PE_ROWS, 0)

    @property
    def may_interleave_rows(self) -> bool:
        """Only whole, narrow rows that lie end to end, with no input for each row."""
        return (
            type(self) is GemmProblem
            and (self.output.row_step, self.output.column_step) == (self.n, 1)
            and self.n == self.tile_n
            and self.m >= 2 * self.tile_m
            and self.tiles_per_matmul == 1
            and not any(extra.row_step for extra in self.extras)
        )

    @cached_property
    def shares_readout(self) -> bool:
        """Whether sums come so fast that Vector and Scalar should take turns to copy them out."""
        is_plain = (
            not (self.epilogue_steps or self.extras) and self.generation.has_scalar_engine_copy
        )
        is_quick = self.k <= self.matmul_depth and self.moving.tile_type is not F32
        return (
            is_plain
            and is_quick
            and self.output.element_type.size < F32.size
            and self.n > BANK_COLUMNS
        )

    @property
    def tiles_per_matmul(self) -> int:
        """Along K: two with `double_row`."""
        types = {self.stationary.tile_type, self.moving.tile_type}
        return 2 if self.generation.has_double_row and types.issubset(FP8_TYPES) else 1

    @property
    def matmul_depth(self) -> int:
        return PE_ROWS * self.tiles_per_matmul


@dataclass(frozen=True)
class MxGemmProblem(GemmProblem):
    """An operand whose `tile_type` is not packed is loaded in that type, and then quantised."""

    tiles: tuple[int, int, int] | None = None
    """M, N and K of one matmul, as the library's kernel gives them."""
    parks_sums: bool = False
    """Whether the sums go to HBM and back between blocks of K."""

    @cached_property
    def tile_m(self) -> int:
        if self.tiles:
            return self.tiles[0]
        size = super().tile_m
        # The instruction takes an even M, and only the last tile can be padded.
        return size if size % 2 == 0 or size == self.m else PE_COLUMNS

    @cached_property
    def tile_n(self) -> int:
        return self.tiles[1] if self.tiles else super().tile_n

    @cached_property
    def tile_k(self) -> int:
        return self.tiles[2] if self.tiles else CHUNK_DEPTH


@dataclass(frozen=True, kw_only=True)
class SparseGemmProblem(GemmProblem):
    """The stationary operand is packed, so the two cannot change places."""

    ratio: int
    tile_columns: int = PE_COLUMNS
    """What the tags were packed for."""
    transposes_result: bool = False
    """Whether a result that is stored by columns is transposed on chip, for the sake of the DMA."""
    is_traced: bool = False
    """Whether it is for the library's kernel, which transposes nothing."""

    @cached_property
    def tile_m(self) -> int:
        return min(self.tile_columns, self.m)

    @cached_property
    def tile_n(self) -> int:
        size = super().tile_n
        # The instruction takes an even N, and only the last tile can be padded.
        return size if size % 2 == 0 or size == self.n else BANK_COLUMNS

    @cached_property
    def tile_k(self) -> int:
        return PE_ROWS * self.ratio

    @property
    def tiles_per_matmul(self) -> int:
        return 1

    @property
    def matmul_depth(self) -> int:
        return self.tile_k

    @property
    def transposes_moving(self) -> bool:
        """No DMA can deal K out to lanes from where it lies side by side, except one by one."""
        is_column = self.n == self.moving.matrix.row_step == 1
        return not self.is_traced and (self.moving.needs_transpose or is_column)

    def is_transposed_on_chip(self, matrix: HbmLayout) -> bool:
        """For the result, or an input of the epilogue."""
        return self.transposes_result and matrix.row_step == 1 and matrix.column_step != 0


def _tile_size(extent: int, most: int, spare: int) -> int:
    """A size that leaves no ragged tile, if that takes at most `spare` more tiles."""
    fewest = ceil_divide(extent, most)
    even = (extent // count for count in range(fewest, fewest + spare + 1) if extent % count == 0)
    return next(even, most)


def pieces(extent: int, size: int) -> list[tuple[int, int]]:
    """How many pieces there are of each size: the whole ones, and then what is left."""
    whole, rest = divmod(extent, size)
    found = [(whole, size)] if whole else []
    return [*found, (1, rest)] if rest else found


class Loading(StrEnum):
    """How the operands' K gets onto the partitions."""

    TILES = "tiles"
    """Each tile takes consecutive rows. The Tensor engine transposes an operand that needs it."""
    INTERLEAVED = "interleaved"
    """The same, but each partition takes consecutive rows, which makes narrow ones one long run."""
    DMA_TRANSPOSE = "dma"
    """As `TILES`, but the DMA engines transpose."""
    SHARED_TRANSPOSE = "shared"
    """The same, but Tensor takes some of a wide operand's tiles, as a plain DMA is faster."""
    VECTOR_TRANSPOSE = "vector"
    """As `TILES`, but the Vector engine transposes, in small squares."""


class Bundles(NamedTuple):
    """Of a sparse product's K tiles: from `first` on, so many `times` `size` interleaved ones."""

    first: int
    times: int
    size: int


def bundles(depth: int, tile_k: int, loading: Loading) -> list[Bundles]:
    """The whole tiles of a block.

    In a bundle, tile i takes every `size`th group from the ith on, so that each partition gets
    consecutive rows of the packed weights. Its size must divide the 32 groups of a tile.
    """
    found, first, tiles = list[Bundles](), 0, depth // tile_k
    size = _LARGEST_BUNDLE if loading is Loading.INTERLEAVED else 1
    while first < tiles:
        if times := (tiles - first) // size:
            found.append(Bundles(first, times, size))
        first, size = first + times * size, size // 2
    return found


class Blocking(NamedTuple):
    m: int
    n: int
    k: int
    strip: int
    holds_stationary: bool
    loading: Loading


class Schedule(NamedTuple):
    product: GemmProblem
    """As it is computed."""
    is_transposed: bool
    """Whether that is the transpose of the product that was asked for."""
    blocking: Blocking
    score: float
    """Its estimated nanoseconds, with the search's penalties."""
    has_spare: bool
    """Whether there is room to load the next held block while this one is in use."""
