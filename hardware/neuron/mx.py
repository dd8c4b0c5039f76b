"""The microscaled instructions, and their rules."""

from dataclasses import dataclass

from tilewright.hardware.element_types import BF16, E8M0, ELEMENT_TYPES, F16, MX_TYPES, UI8
from tilewright.hardware.mx.formats import MX_FORMATS, MX_LANES, MXFP8_FORMATS
from tilewright.hardware.mx.layout import (
    MX_PARTITIONS,
    QUADRANT_SCALES,
    SCALE_OFFSETS,
    scale_partitions,
)
from tilewright.hardware.neuron.generations import Generation
from tilewright.hardware.neuron.instructions import DmaCopy, Engine, Instruction, Memset, TensorCopy
from tilewright.hardware.neuron.matmul import Matmul, check_contraction, check_type
from tilewright.hardware.neuron.tiles import QUADRANT_PARTITIONS, Memory, Tile
from tilewright.support.diagnostics import TilewrightError, one_of

SCALE_TYPES = (E8M0, UI8)
QUANTIZED_TYPES = (BF16, F16)
"""What `quantize_mx` takes."""


@dataclass(frozen=True)
class QuantizeMx(Instruction):
    """Packs each four elements of src into one of dst, and gives each block a scale."""

    ENGINES = (Engine.VECTOR,)

    src: Tile
    dst_scale: Tile

    @property
    def inputs(self) -> tuple[Tile, ...]:
        return (self.src,)

    @property
    def outputs(self) -> tuple[Tile, ...]:
        return (self.dst, self.dst_scale)

    def check(self, generation: Generation) -> None:
        check_has_mx(generation)
        dst, src = self.dst, self.src
        for tile in self.tiles:
            tile.check(Memory.SBUF)
        check_type(src, QUANTIZED_TYPES, generation)
        check_type(dst, [found.packed for found in MXFP8_FORMATS], generation)
        _check_quadrants(src)
        if src.free_size % MX_LANES:
            raise TilewrightError(
                f"src has free size {src.free_size}, expected a multiple of {MX_LANES}"
            )
        if (dst.partitions, dst.free_size) != (src.partitions, src.free_size // MX_LANES):
            raise TilewrightError(
                f"dst has shape {list(dst.shape)}, expected [{src.partitions}, "
                f"{src.free_size // MX_LANES}]: one element for every {MX_LANES} of src"
            )
        _check_scales(self.dst_scale, dst, generation)


@dataclass(frozen=True)
class MxMatmul(Matmul):
    """A matmul of packed tiles, whose elements are scaled on their way into the array."""

    stationary_scale: Tile
    moving_scale: Tile

    @property
    def inputs(self) -> tuple[Tile, ...]:
        return (self.stationary, self.moving, self.stationary_scale, self.moving_scale)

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
        _check_quadrants(self.moving)
        self.check_mode(generation)
        self.check_sizes(generation)
        if self.m % 2:
            raise TilewrightError(
                f"{self.stationary.name} has free size {self.m}, expected an even one"
            )
        _check_scales(self.stationary_scale, self.stationary, generation)
        _check_scales(self.moving_scale, self.moving, generation)

    def check_mode(self, generation: Generation) -> None:
        mode = self.mode
        for name, is_set in (
            ("is_transpose", mode.is_transpose),
            ("double_row", mode.double_row),
            ("a onezero flag", mode.is_stationary_onezero or mode.is_moving_onezero),
        ):
            if is_set:
                raise TilewrightError(f"cannot combine {name} with MX operands")
        super().check_mode(generation)


def check_has_mx(generation: Generation, subject: str = "is an MX instruction, which") -> None:
    generation.require(subject, lambda each: each.has_mx)


def _check_quadrants(data: Tile) -> None:
    if data.partitions not in MX_PARTITIONS:
        raise TilewrightError(
            f"{data.name} has {data.partitions} partitions, expected {one_of(MX_PARTITIONS)}; "
            "pad K with zeros"
        )


def _check_scales(scale: Tile, data: Tile, generation: Generation) -> None:
    check_type(scale, SCALE_TYPES, generation)
    if scale.partitions < (least := scale_partitions(data.partitions)):
        raise TilewrightError(
            f"{scale.name} has {scale.partitions} partitions, expected at least {least}: "
            f"{QUADRANT_SCALES} rows of scales in each quadrant of {data.name}"
        )
    if scale.free_size != data.free_size:
        raise TilewrightError(
            f"{scale.name} has free size {scale.free_size}, "
            f"expected {data.free_size} as in {data.name}"
        )


def check_scale_start(name: str, start: int) -> None:
    if start % QUADRANT_PARTITIONS not in SCALE_OFFSETS:
        raise TilewrightError(
            f"{name} has start partition {start}, "
            f"expected {one_of(SCALE_OFFSETS)} past the start of a quadrant"
        )


def check_same_quadrant(name: str, start: int, data_start: int) -> None:
    if start - data_start not in SCALE_OFFSETS:
        raise TilewrightError(
            f"{name} has start partition {start}, expected "
            f"{one_of(data_start + offset for offset in SCALE_OFFSETS)}, in its data's quadrant"
        )


def check_only_moves_mx(instruction: Instruction) -> None:
    """Checks that an instruction that knows nothing of MX keeps the bits of any such operand."""
    packed = next((tile for tile in instruction.tiles if tile.element_type in MX_TYPES), None)
    if packed is None:
        return
    found = f"{packed.name} is {packed.element_type}"
    if not isinstance(instruction, DmaCopy | TensorCopy | Memset):
        raise TilewrightError(f"{found}, which only MX instructions, copies and memset take")
    same_bits = (packed.element_type, ELEMENT_TYPES[f"ui{8 * packed.element_type.size}"])
    for tile in (instruction.dst, *instruction.inputs[:1]):
        if tile.element_type not in same_bits:
            raise TilewrightError(
                f"{found} and {tile.name} is {tile.element_type}, expected one type, since a copy "
                "cannot convert MX data; use quantize_mx, or a view as the other type"
            )
