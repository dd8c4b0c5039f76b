"""The matrix unit, and where a product's three matrices lie in the core's memory."""

from collections.abc import Sequence
from dataclasses import dataclass

from tilewright.hardware.element_types import BF16, F32, ElementType
from tilewright.hardware.tiling import ceil_divide
from tilewright.support.diagnostics import TilewrightError

ARCHITECTURE = "xdna2"

TILE = 8
"""One `vmac.f` multiplies 8x8 by 8x8."""

INPUT_TYPE = BF16
"""Converted to bfp16ebs8 on the core. Sums are float32."""

OUTPUT_TYPES = (BF16, F32)

PEAK_FLOP_PER_CYCLE = 2 * TILE**3
CLOCK_GHZ = 1.8

L1_BYTES = 64 * 1024
ACCESS_BYTES = 64
"""The width and the alignment of every load and store."""


def tile_count(size: int) -> int:
    return ceil_divide(size, TILE)


@dataclass(frozen=True)
class TiledMatrix:
    """A matrix in L1: row-major tiles in row-major order, padded with zeros to whole tiles."""

    rows: int
    columns: int
    element_type: ElementType

    @property
    def tile_bytes(self) -> int:
        return TILE * TILE * self.element_type.size

    @property
    def size(self) -> int:
        """In bytes."""
        return self.offset(tile_count(self.rows), 0)

    def offset(self, row: int, column: int) -> int:
        """Where a tile starts."""
        return (row * tile_count(self.columns) + column) * self.tile_bytes


def lay_out(m: int, n: int, k: int, output: ElementType) -> tuple[TiledMatrix, ...]:
    """in0 as prmk, in1 as rqkn and out as pqmn."""
    matrices = (
        TiledMatrix(m, k, INPUT_TYPE),
        TiledMatrix(k, n, INPUT_TYPE),
        TiledMatrix(m, n, output),
    )
    if min(m, n, k) < 1:
        raise TilewrightError(f"has M x N x K = {m}x{n}x{k}, expected sizes of at least 1")
    if (needed := sum(matrix.size for matrix in matrices)) > L1_BYTES:
        raise TilewrightError(
            f"needs {needed:,} bytes of L1 for M x N x K = {m}x{n}x{k}, "
            f"expected at most {L1_BYTES:,}"
        )
    return matrices


def addresses_of(matrices: Sequence[TiledMatrix]) -> list[int]:
    """They follow one another from the start of L1."""
    return [sum(matrix.size for matrix in matrices[:count]) for count in range(len(matrices))]
