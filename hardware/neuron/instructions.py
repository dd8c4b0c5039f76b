"""What every Trainium instruction has: operands with roles, rules, engines and a cost.

An instruction is a frozen dataclass whose fields are annotated as `parameters` shows. It holds the
types and shapes of its operands but not their addresses, and belongs to no level of the IR. Those
under `@instruction`, in `isa/`, get their ops and their Python function from that declaration.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from enum import StrEnum
from functools import cache, cached_property, lru_cache
from typing import ClassVar, TypeVar, dataclass_transform

from tilewright.hardware.element_types import BF16, ELEMENT_TYPES, F16, MX_TYPES, ElementType
from tilewright.hardware.mx.layout import SCALE_OFFSETS
from tilewright.hardware.neuron.generations import Generation
from tilewright.hardware.neuron.parameters import OperandLayout, Out, Parameter, Role
from tilewright.hardware.neuron.rules import check_same_partitions
from tilewright.hardware.neuron.speeds import LEAST_CYCLES, SPEEDS
from tilewright.hardware.neuron.speeds import Engine as Engine
from tilewright.hardware.neuron.tiles import (
    QUADRANT_PARTITIONS,
    Memory,
    Tile,
    check_start_partition,
)
from tilewright.support.diagnostics import TilewrightError, one_of

_MAX_FREE_SIZE = {Memory.SBUF: 64 * 1024, Memory.PSUM: 4 * 1024}


class EngineState(StrEnum):
    """What an engine keeps from one instruction to the next. Each core has its own."""

    RUNNING_SUM = "the Scalar engine's running sum"
    VECTOR_ACCUMULATOR = "the Vector engine's accumulator"
    GENERATORS = "the random generators"
    WEIGHTS = "the array's weights"
    TAGS = "the array's tags"
    SCALES = "the array's scales"
    MEETINGS = "how often it has met the other core"


@dataclass(frozen=True, kw_only=True)
class Instruction(ABC):
    NAME: ClassVar[str]
    """In `nki.isa` and in the `nki` dialect. The lower levels leave out any `nc_`."""
    BIR_NAME: ClassVar[str]
    ENGINES: ClassVar[tuple[Engine, ...]]
    """The engines that have this instruction, best first."""
    HAS_FUNCTION: ClassVar[bool] = True
    """Whether `nki.isa` has a function whose parameters are just its own."""
    MOVES_BITS: ClassVar[bool] = False
    """Whether it can move MX data, of which it knows nothing."""

    INDICES: ClassVar[Mapping[str, str]] = {}
    """Its iteration space, unless that is the same for all operands: a letter and a name for each
    group of indices.
    """
    SUBSCRIPTS: ClassVar[Mapping[str, str]] = {}
    """With `INDICES`, the groups that walk each operand's axes, as in `numpy.einsum`."""

    @classmethod
    @cache
    def parameters(cls) -> Mapping[str, Parameter]:
        """In the order of its Python function's."""
        found = map(Parameter.of, fields(cls))
        return {each.name: each for each in found if each.role or each.constant}

    @classmethod
    @cache
    def operand_parameters(cls) -> Sequence[Parameter]:
        """Those that are written come first."""
        found = [each for each in cls.parameters().values() if each.role]
        return sorted(found, key=lambda each: each.role is Role.IN)

    @classmethod
    @cache
    def uses_mx(cls) -> bool:
        return any(each.layout is OperandLayout.SCALES for each in cls.operand_parameters())

    def role(self, parameter: Parameter) -> Role:
        """The declared one, unless the other arguments narrow it."""
        assert parameter.role is not None
        return parameter.role

    @property
    def state(self) -> Mapping[EngineState, Role]:
        """What it reads and writes beside its operands."""
        return {}

    @cached_property
    def operands(self) -> Mapping[Tile, Parameter]:
        """Those that are written come first."""
        given = ((getattr(self, each.name), each) for each in self.operand_parameters())
        return {tile: parameter for tile, parameter in given if isinstance(tile, Tile)}

    @cached_property
    def tiles(self) -> tuple[Tile, ...]:
        return tuple(self.operands)

    @cached_property
    def roles(self) -> Mapping[str, Role]:
        """By the name of each of `tiles`."""
        return {tile.name: self.role(parameter) for tile, parameter in self.operands.items()}

    @cached_property
    def outputs(self) -> tuple[Tile, ...]:
        return tuple(tile for tile, each in self.operands.items() if each.role is not Role.IN)

    @cached_property
    def inputs(self) -> tuple[Tile, ...]:
        """Those that it only reads."""
        return tuple(tile for tile, each in self.operands.items() if each.role is Role.IN)

    def tiles_with(self, layout: OperandLayout) -> tuple[Tile, ...]:
        return tuple(tile for tile, each in self.operands.items() if each.layout is layout)

    def axis_groups(self, tile: Tile) -> Sequence[tuple[int, ...]]:
        """The tile's shape, cut into a part for each letter of its subscripts."""
        shape = tile.shape
        cuts = [(shape,), (shape[:1], shape[1:]), (shape[:1], shape[1:-1], shape[-1:])]
        return cuts[len(self.SUBSCRIPTS[tile.name]) - 1]

    @abstractmethod
    def check(self, generation: Generation) -> None:
        """Raises an error that names the first rule which this breaks."""

    def check_shapes(self) -> None:  # noqa: B027
        """As `check`, for rules about the axes that the author wrote, which lowering may merge."""

    def objections(
        self, engine: Engine, generation: Generation, dst_step: int | None
    ) -> Iterable[str]:
        """What AWS's compiler refuses in it, though that has a plain meaning. Each is a warning.

        `dst_step` is the innermost step of its first output, if it is known.
        """
        return ()

    def check_start(self, tile: Tile, partition: int) -> None:
        """Checks the partition at which an on-chip operand starts."""
        if self.operands[tile].layout is not OperandLayout.SCALES:
            check_start_partition(tile.name, partition, tile.partitions)
        elif partition % QUADRANT_PARTITIONS not in SCALE_OFFSETS:
            raise TilewrightError(
                f"{tile.name} has start partition {partition}, "
                f"expected {one_of(SCALE_OFFSETS)} past the start of a quadrant"
            )

    def engines(self, generation: Generation) -> tuple[Engine, ...]:
        """The engines that can run it on these operands, best first."""
        if any(tile.memory is Memory.PSUM for tile in self.tiles):
            return tuple(engine for engine in self.ENGINES if engine is not Engine.GPSIMD)
        return self.ENGINES

    def cycles(self, engine: Engine, generation: Generation, is_contiguous: bool) -> float:
        """How long a compute engine is busy. `is_contiguous` is about each operand's free axes."""
        elements = max(tile.free_size for tile in self.tiles)
        return max(LEAST_CYCLES, elements / self.rate(engine, generation, is_contiguous))

    def rate(self, engine: Engine, generation: Generation, is_contiguous: bool) -> float:
        """The elements that it takes in a cycle, in each partition."""
        is_narrow = all(found.is_float and found.size <= F16.size for found in self.streamed_types)
        is_fast = engine is Engine.SCALAR and SPEEDS[generation].has_fast_scalar_mode
        return 2 if is_narrow and is_fast else 1

    @property
    def streamed_types(self) -> set[ElementType]:
        """Those that set its rate: a column is read only once."""
        return {tile.element_type for tile in self.tiles_with(OperandLayout.TILE)}

    def has_fast_vector_mode(self, engine: Engine, generation: Generation) -> bool:
        is_able = engine is Engine.VECTOR and SPEEDS[generation].has_fast_vector_modes
        return is_able and self.streamed_types <= {BF16, F16}


_Declared = TypeVar("_Declared", bound=Instruction)


@dataclass_transform(kw_only_default=True, frozen_default=True)
def instruction(
    name: str, engines: Sequence[Engine], bir_name: str = ""
) -> Callable[[type[_Declared]], type[_Declared]]:
    """Declares an instruction. Its docstring gives its meaning, its limits and an `nki` example."""

    def declare(declaration: type[_Declared]) -> type[_Declared]:
        declaration.NAME, declaration.ENGINES = name, tuple(engines)
        declaration.BIR_NAME = bir_name or name.removeprefix("nc_")
        return dataclass(frozen=True, kw_only=True)(declaration)

    return declare


@lru_cache(maxsize=4096)
def verify(instruction: Instruction, generation: Generation) -> tuple[Engine, ...]:
    """Checks every rule, once for each distinct instruction, and returns its engines."""
    instruction.check(generation)
    if instruction.outputs and not instruction.uses_mx():
        _check_only_moves_mx(instruction)
    return instruction.engines(generation)


def check_engine(chosen: str, able: Sequence[str], generation: Generation) -> None:
    if chosen not in able:
        raise TilewrightError(
            f"is on the engine '{chosen}', "
            f"expected {one_of(able)} for these operands on {generation}"
        )


def _check_only_moves_mx(instruction: Instruction) -> None:
    packed = next((tile for tile in instruction.tiles if tile.element_type in MX_TYPES), None)
    if packed is None:
        return
    found = f"{packed.name} is {packed.element_type}"
    if not instruction.MOVES_BITS:
        raise TilewrightError(f"{found}, which only MX instructions, copies and memset take")
    same_bits = (packed.element_type, ELEMENT_TYPES[f"ui{8 * packed.element_type.size}"])
    for tile in instruction.tiles[:2]:
        if tile.element_type not in same_bits:
            raise TilewrightError(
                f"{found} and {tile.name} is {tile.element_type}, expected one type, since a copy "
                "cannot convert MX data; use quantize_mx, or a view as the other type"
            )


class Partitionwise(Instruction, ABC):
    """An instruction whose tiles have the same partitions, but each a free size of its own."""

    def check(self, generation: Generation) -> None:
        first, is_gpsimd = self.tiles[0], self.ENGINES == (Engine.GPSIMD,)
        for tile in self.tiles:
            tile.check(*[Memory.SBUF] if is_gpsimd else _MAX_FREE_SIZE)
            check_same_partitions(tile, first)


@dataclass(frozen=True, kw_only=True)
class Elementwise(Instruction, ABC):
    """An instruction that a compute engine runs on every partition alike."""

    dst: Out

    @property
    def walked_tiles(self) -> Sequence[Tile]:
        """Those that have an element or a column for each of `dst`."""
        return self.tiles

    def free_size_of(self, tile: Tile) -> tuple[int, str]:
        """The free size that an operand must have, and the end of a message that says why."""
        if self.operands[tile].layout is OperandLayout.COLUMN:
            return 1, ": one value for each partition of dst"
        return self.dst.free_size, " as in dst"

    def check(self, generation: Generation) -> None:
        dst = self.dst
        for tile in self.walked_tiles:
            tile.check(Memory.SBUF, Memory.PSUM)
            # An input may repeat its elements, so PSUM's size does not bound it.
            limit = _MAX_FREE_SIZE[tile.memory if tile is dst else Memory.SBUF]
            if tile.free_size > limit:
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
