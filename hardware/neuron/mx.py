"""The microscaled matmul, and the rules for MX tiles."""

from dataclasses import dataclass

from tilewright.hardware.element_types import BF16, E8M0, F16, UI8
from tilewright.hardware.mx.formats import MX_FORMATS, MX_LANES
from tilewright.hardware.mx.layout import (
    MX_PARTITIONS,
    QUADRANT_SCALES,
    SCALE_OFFSETS,
    scale_partitions,
)
from tilewright.hardware.neuron.generations import Generation
from tilewright.hardware.neuron.matmul import Matmul, check_contraction
from tilewright.hardware.neuron.parameters import Scales
from tilewright.hardware.neuron.rules import check_same_free_size, check_type
from tilewright.hardware.neuron.tiles import Memory, Tile
from tilewright.support.diagnostics import TilewrightError, one_of

SCALE_TYPES = (E8M0, UI8)
QUANTIZED_TYPES = (BF16, F16)
"""What `quantize_mx` takes."""


@dataclass(frozen=True, kw_only=True)
class MxMatmul(Matmul):
    """A matmul of packed tiles, whose elements are scaled on their way into the array."""

    NAME, BIR_NAME = "nc_matmul_mx", "matmult_mx"

    stationary_scale: Scales
    moving_scale: Scales

    @property
    def flops(self) -> int:
        return MX_LANES * super().flops

    def check(self, generation: Generation) -> None:
        check_has_mx(generation)
        for tile in self.inputs:
            tile.check(Memory.SBUF)
        self.dst.check(Memory.PSUM)
        for tile in (self.stationary, self.moving):
            check_type(tile, list(MX_FORMATS), generation)
        check_type(self.dst, generation.matmul_result_types, generation)
        check_contraction([self.stationary, self.moving])
        check_quadrants(self.moving)
        self.check_mode(generation)
        self.check_sizes(generation)
        if self.m % 2:
            raise TilewrightError(
                f"{self.stationary.name} has free size {self.m}, expected an even one"
            )
        check_scales(self.stationary_scale, self.stationary, generation)
        check_scales(self.moving_scale, self.moving, generation)

    def check_mode(self, generation: Generation) -> None:
        for name, is_set in (
            ("is_transpose", self.is_transpose),
            ("double_row", self.mode.double_row),
            ("a onezero flag", self.is_stationary_onezero or self.is_moving_onezero),
        ):
            if is_set:
                raise TilewrightError(f"cannot combine {name} with MX operands")
        self.mode.refuse_column_tiling("with MX operands")
        super().check_mode(generation)


def check_has_mx(generation: Generation, subject: str = "is an MX instruction, which") -> None:
    generation.require(subject, lambda each: each.has_mx)


def check_quadrants(data: Tile) -> None:
    if data.partitions not in MX_PARTITIONS:
        raise TilewrightError(
            f"{data.name} has {data.partitions} partitions, expected {one_of(MX_PARTITIONS)}; "
            "pad K with zeros"
        )


def check_scales(scale: Tile, data: Tile, generation: Generation) -> None:
    check_type(scale, SCALE_TYPES, generation)
    if scale.partitions < (least := scale_partitions(data.partitions)):
        raise TilewrightError(
            f"{scale.name} has {scale.partitions} partitions, expected at least {least}: "
            f"{QUADRANT_SCALES} rows of scales in each quadrant of {data.name}"
        )
    check_same_free_size(scale, data)


def check_same_quadrant(name: str, start: int, data_start: int) -> None:
    if start - data_start not in SCALE_OFFSETS:
        raise TilewrightError(
            f"{name} has start partition {start}, expected "
            f"{one_of(data_start + offset for offset in SCALE_OFFSETS)}, in its data's quadrant"
        )
