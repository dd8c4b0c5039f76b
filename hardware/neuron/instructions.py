"""Instructions and their rules, shared by every level of the IR and by the interpreter."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import StrEnum
from typing import ClassVar

from tilewright.hardware.element_types import ElementType
from tilewright.hardware.neuron.generations import Generation
from tilewright.hardware.neuron.operators import (
    BINARY_OPERATORS,
    check_bitwise_types,
    check_operator,
)
from tilewright.hardware.neuron.tiles import Memory, Tile
from tilewright.support.diagnostics import TilewrightError

_MAX_FREE_SIZE = {Memory.SBUF: 64 * 1024, Memory.PSUM: 4 * 1024}


class Engine(StrEnum):
    TENSOR = "tensor"
    VECTOR = "vector"
    SCALAR = "scalar"
    GPSIMD = "gpsimd"
    DMA = "dma"


@dataclass(frozen=True)
class Instruction(ABC):
    """What an op does, whatever its level, without the addresses of its operands."""

    ENGINES: ClassVar[tuple[Engine, ...]]
    """The engines that have this instruction, best first."""

    dst: Tile

    @property
    @abstractmethod
    def inputs(self) -> tuple[Tile, ...]: ...

    @property
    def outputs(self) -> tuple[Tile, ...]:
        return (self.dst,)

    @property
    def tiles(self) -> tuple[Tile, ...]:
        return (*self.outputs, *self.inputs)

    @property
    def replaces_dst(self) -> bool:
        """Whether it is sure to leave nothing of what `dst` held."""
        return True

    @abstractmethod
    def check(self, generation: Generation) -> None:
        """Raises an error that names the first rule which this breaks."""

    def engines(self, generation: Generation) -> tuple[Engine, ...]:
        """The engines that can run it on these operands, best first."""
        if any(tile.memory is Memory.PSUM for tile in self.tiles):
            return tuple(engine for engine in self.ENGINES if engine is not Engine.GPSIMD)
        return self.ENGINES


@dataclass(frozen=True)
class DmaCopy(Instruction):
    ENGINES = (Engine.DMA,)

    src: Tile

    @property
    def inputs(self) -> tuple[Tile, ...]:
        return (self.src,)

    @property
    def moved_elements(self) -> int:
        return self.dst.size

    def check(self, generation: Generation) -> None:
        for tile in self.tiles:
            tile.check(Memory.HBM, Memory.SBUF)
        if self.src.size != self.dst.size:
            raise TilewrightError(
                f"src has {self.src.size} elements (shape {list(self.src.shape)}), "
                f"expected {self.dst.size} as in dst (shape {list(self.dst.shape)})"
            )


@dataclass(frozen=True)
class Elementwise(Instruction, ABC):
    """An instruction that a compute engine runs on every partition alike."""

    @property
    def columns(self) -> tuple[Tile, ...]:
        """The operands that have one element in each partition."""
        return ()

    def free_size_of(self, tile: Tile) -> tuple[int, str]:
        """The free size that an operand must have, and the end of a message that says why."""
        if tile in self.columns:
            return 1, ": one value for each partition of dst"
        return self.dst.free_size, " as in dst"

    def check(self, generation: Generation) -> None:
        dst = self.dst
        for tile in self.tiles:
            tile.check(Memory.SBUF, Memory.PSUM)
            if tile.free_size > (limit := _MAX_FREE_SIZE[tile.memory]):
                raise TilewrightError(
                    f"{tile.name} has free size {tile.free_size}, "
                    f"expected at most {limit} in {tile.memory}"
                )
            free_size, reason = self.free_size_of(tile)
            if (tile.partitions, tile.free_size) != (dst.partitions, free_size):
                raise TilewrightError(
                    f"{tile.name} has {tile.partitions} partitions of {tile.free_size} elements, "
                    f"expected {dst.partitions} of {free_size}{reason}"
                )


@dataclass(frozen=True)
class TensorCopy(Elementwise):
    ENGINES = (Engine.VECTOR, Engine.SCALAR, Engine.GPSIMD)

    src: Tile

    @property
    def inputs(self) -> tuple[Tile, ...]:
        return (self.src,)

    def engines(self, generation: Generation) -> tuple[Engine, ...]:
        return tuple(
            engine
            for engine in super().engines(generation)
            if engine is not Engine.SCALAR or generation.has_scalar_engine_copy
        )


@dataclass(frozen=True)
class Memset(Elementwise):
    # GpSimd comes first because Vector is the engine that drains PSUM.
    ENGINES = (Engine.GPSIMD, Engine.VECTOR)

    value: int | float

    @property
    def inputs(self) -> tuple[Tile, ...]:
        return ()

    def check(self, generation: Generation) -> None:
        super().check(generation)
        if not self.dst.element_type.is_float:
            check_integer_value("value", self.value, self.dst.element_type)


@dataclass(frozen=True)
class TensorTensor(Elementwise):
    ENGINES = (Engine.VECTOR, Engine.GPSIMD)

    data1: Tile
    data2: Tile
    operator: str

    @property
    def inputs(self) -> tuple[Tile, ...]:
        return (self.data1, self.data2)

    def check(self, generation: Generation) -> None:
        super().check(generation)
        check_operator(self.operator, BINARY_OPERATORS)
        check_one_input_in_psum(self.data1, self.data2)
        check_bitwise_types(self.operator, self.tiles)


def check_one_input_in_psum(first: Tile, second: Tile) -> None:
    if first.memory is second.memory is Memory.PSUM:
        raise TilewrightError("has both inputs in PSUM, expected at most one")


def check_integer_value(name: str, value: int | float, element_type: ElementType) -> None:
    count = 256**element_type.size
    low = 0 if element_type.storage.startswith("u") else -count // 2
    if not low <= value < low + count or value % 1:
        raise TilewrightError(
            f"{name} is {value}, expected an integer from {low} to {low + count - 1} "
            f"for {element_type}"
        )
