"""The steps into which the Tensor engine splits a matmul (reconstructed).

A load copies a tile into the array, where it stays. A multiply then has only its moving tile as
an input: its other tiles say what it expects the array to hold.
"""

from dataclasses import dataclass

from tilewright.hardware.element_types import F32
from tilewright.hardware.mx.layout import MX_PARTITIONS, scale_partitions
from tilewright.hardware.neuron.generations import Generation
from tilewright.hardware.neuron.instructions import Engine, Instruction
from tilewright.hardware.neuron.matmul import (
    PE_COLUMNS,
    TAG_TYPE,
    TAGS_PER_WORD,
    Matmul,
    MatmulMode,
    SparseMatmul,
    check_has_sparse_matmul,
    check_type,
)
from tilewright.hardware.neuron.movement import Transpose
from tilewright.hardware.neuron.mx import SCALE_TYPES, MxMatmul, check_has_mx
from tilewright.hardware.neuron.psum import AccumulationFlag
from tilewright.hardware.neuron.tiles import Memory, Tile
from tilewright.support.diagnostics import TilewrightError, one_of

FLOAT32_PASS_BITS = {1: AccumulationFlag.START | AccumulationFlag.RESUME, 2: AccumulationFlag.STOP}
"""The accumulation bits that each pass of a float32 matmul may have."""


@dataclass(frozen=True)
class ArrayLoad(Instruction):
    """`dst` is the array's copy of `src`, and so no operand."""

    ENGINES = (Engine.TENSOR,)

    src: Tile
    mode: MatmulMode

    @property
    def outputs(self) -> tuple[Tile, ...]:
        return ()

    @property
    def inputs(self) -> tuple[Tile, ...]:
        return (self.src,)

    @property
    def columns(self) -> int:
        """How many of the array's it fills."""
        return self.src.free_size // (2 if self.mode.double_row else 1)

    def check(self, generation: Generation) -> None:
        self.src.check(Memory.SBUF)
        self.mode.check_pe_tile(self.src, generation)
        if self.columns > PE_COLUMNS:
            raise TilewrightError(
                f"{self.src.name} fills {self.columns} columns, expected at most {PE_COLUMNS}"
            )


@dataclass(frozen=True)
class LoadTags(ArrayLoad):
    @property
    def columns(self) -> int:
        return self.src.free_size * TAGS_PER_WORD

    def check(self, generation: Generation) -> None:
        check_has_sparse_matmul(generation)
        check_type(self.src, (TAG_TYPE,), generation)
        super().check(generation)


@dataclass(frozen=True)
class LoadScales(ArrayLoad):
    def check(self, generation: Generation) -> None:
        check_has_mx(generation)
        check_type(self.src, SCALE_TYPES, generation)
        super().check(generation)
        if self.src.partitions not in (legal := list(map(scale_partitions, MX_PARTITIONS))):
            raise TilewrightError(
                f"{self.src.name} has {self.src.partitions} partitions, expected {one_of(legal)}"
            )


@dataclass(frozen=True)
class Multiply(Matmul):
    @property
    def inputs(self) -> tuple[Tile, ...]:
        return (self.moving,)

    def check_mode(self, generation: Generation) -> None:
        super().check_mode(generation)
        legal = list(FLOAT32_PASS_BITS) if self.working_type is F32 else [0]
        if self.mode.float32_pass not in legal:
            raise TilewrightError(
                f"float32_pass is {self.mode.float32_pass}, "
                f"expected {one_of(legal)} for {self.working_type}"
            )


@dataclass(frozen=True)
class SparseMultiply(Multiply, SparseMatmul):
    pass


@dataclass(frozen=True)
class MxMultiply(Multiply, MxMatmul):
    @property
    def inputs(self) -> tuple[Tile, ...]:
        return (self.moving, self.moving_scale)


@dataclass(frozen=True)
class ArrayTranspose(Transpose):
    """Multiplies the array's weights by an identity matrix."""

    ENGINES = (Engine.TENSOR,)

    @property
    def inputs(self) -> tuple[Tile, ...]:
        return ()

    @property
    def whole(self) -> Transpose:
        """The instruction that this and its load stand for."""
        return Transpose(self.dst, self.data)
