"""The matrix units side by side, as advice compares them."""

from dataclasses import dataclass
from math import prod

from tilewright.hardware.element_types import BF16, F8E4M3FN, F32, FP8_TYPES, ElementType
from tilewright.hardware.mx.formats import MX_BLOCK, MX_LANES
from tilewright.hardware.neuron.generations import TRN3, Generation
from tilewright.hardware.neuron.matmul import FLOAT32_PENALTY, PE_COLUMNS, PE_ROWS
from tilewright.hardware.neuron.tiles import BANK_COLUMNS
from tilewright.hardware.tiling import ceil_divide
from tilewright.hardware.xdna import core as xdna


@dataclass(frozen=True)
class MatrixUnit:
    name: str
    architecture: str
    tile: tuple[int, int, int]
    """M, N and K of one instruction. M is the stationary side."""
    operand_type: ElementType
    rate: float | None = None
    """As a multiple of the same core's bf16 peak."""
    block: int | None = None
    """How many elements share a scale or an exponent, if any do."""
    block_bits: int = 0
    """An element's error is at most `2 ** -block_bits` of its block's largest."""

    def tile_counts(self, sizes: tuple[int, int, int]) -> tuple[int, ...]:
        return tuple(map(ceil_divide, sizes, self.tile))

    def padding(self, sizes: tuple[int, int, int]) -> float:
        """The share of whole tiles' multiplications that the product does not need."""
        padded = prod(self.tile_counts(sizes)) * prod(self.tile)
        return 1 - prod(sizes) / padded if padded else 0.0


def trainium_dense(generation: Generation, operands: ElementType) -> MatrixUnit:
    rows = 2 if operands in FP8_TYPES and generation.has_double_row else 1
    rate = 1 / FLOAT32_PENALTY if operands is F32 else rows
    tile = (PE_COLUMNS, BANK_COLUMNS, PE_ROWS * rows)
    kind = "fp8" if operands in FP8_TYPES else "dense"
    return MatrixUnit(f"Trainium {kind}", generation.name, tile, operands, rate)


TRAINIUM_MXFP8 = MatrixUnit(
    "Trainium MXFP8",
    TRN3.name,
    (PE_COLUMNS, BANK_COLUMNS, PE_ROWS * MX_LANES),
    F8E4M3FN,
    rate=MX_LANES,
    block=MX_BLOCK,
    block_bits=F8E4M3FN.mantissa_bits + 1,
)
XDNA = MatrixUnit(
    "XDNA",
    xdna.ARCHITECTURE,
    (xdna.TILE, xdna.TILE, xdna.TILE),
    xdna.INPUT_TYPE,
    block=xdna.TILE,
    block_bits=BF16.mantissa_bits,
)


def summation_bound(k: int) -> float | None:
    """How far a float32 sum of k products, in any order, is from exact, over the sum of |a * b|."""
    scaled = k * F32.unit_roundoff
    return scaled / (1 - scaled) if scaled < 1 else None
