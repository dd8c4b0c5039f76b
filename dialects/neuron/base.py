"""The base classes of the ops at all three levels."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import ClassVar, Self, TypeVar

from xdsl.dialects.builtin import DenseArrayBase, IntegerType, MemRefType, i32
from xdsl.ir import Attribute, Dialect, Operation, SSAValue
from xdsl.irdl import OptionalDef, VariadicDef, traits_def
from xdsl.parser import Parser
from xdsl.traits import EffectInstance, MemoryEffect, MemoryEffectKind
from xdsl.utils.hints import isa

from tilewright.dialects.architecture import generation_of
from tilewright.dialects.checked_op import SEGMENTS, CheckedOp
from tilewright.dialects.memrefs import element_type_of, memory_of, memref_type
from tilewright.hardware.neuron.generations import Generation
from tilewright.hardware.neuron.instructions import Engine, Instruction
from tilewright.hardware.neuron.mx import check_only_moves_mx, check_scale_start
from tilewright.hardware.neuron.tiles import Tile, check_partition_count, check_start_partition
from tilewright.support.diagnostics import TilewrightError, one_of

_ENGINE_NAMES = {engine: engine.value for engine in Engine}


class ReadsInputsWritesOutputs(MemoryEffect):
    @classmethod
    def get_effects(cls, op: Operation) -> set[EffectInstance]:
        assert isinstance(op, TileOp)
        return {
            EffectInstance(
                MemoryEffectKind.WRITE if op.writes(name) else MemoryEffectKind.READ,
                op.operand(name),
            )
            for name in op.operand_names()
        }


class TileOp(CheckedOp, ABC):
    """One hardware instruction, at any level.

    A concrete op has two parents: one for its kind, which builds the `Instruction` whose rules
    it keeps, and one for its level, which says how an operand names its elements.
    """

    traits = traits_def(ReadsInputsWritesOutputs())

    OUTPUTS: ClassVar[Collection[str]] = ("dst",)
    """The operands that it writes."""
    COLUMNS: ClassVar[Collection[str]] = ()
    """Those that hold one value for each partition."""
    SCALES: ClassVar[Collection[str]] = ()
    """Those that hold MX scales. Each is named after its data, with `_scale` added."""

    @classmethod
    def check_start(cls, name: str, start: int, partitions: int) -> None:
        """Checks the partition at which an operand of a compute engine starts."""
        if name in cls.SCALES:
            check_scale_start(name, start)
        else:
            check_start_partition(name, start, partitions)

    @classmethod
    @cache
    def declared_operands(cls) -> Mapping[str, bool]:
        """The memref operands, in order, and whether each is optional. Index operands follow."""
        return {
            name: isinstance(found, OptionalDef)
            for name, found in cls.get_irdl_definition().operands
            if isinstance(found, OptionalDef) or not isinstance(found, VariadicDef)
        }

    @classmethod
    def assemble(
        cls,
        tensors: Mapping[str, SSAValue],
        symbols: Sequence[SSAValue],
        entries: Mapping[str, Attribute],
    ) -> Self:
        """Makes the op from its memref operands by name, its index operands and its properties."""
        declared, definition = cls.declared_operands(), cls.get_irdl_definition()
        if SEGMENTS in definition.properties:
            sizes = [
                int(n in tensors) if n in declared else len(symbols) for n, _ in definition.operands
            ]
            entries = {**entries, SEGMENTS: DenseArrayBase.from_list(i32, sizes)}
        operands = [tensors[name] for name in declared if name in tensors]
        return cls.from_dictionary([*operands, *symbols], entries)

    @classmethod
    def parse_operand_names(cls, parser: Parser) -> Iterator[str]:
        """Parses the keyword of each operand that is there. The caller parses what follows it."""
        for name, is_optional in cls.declared_operands().items():
            if parser.parse_optional_keyword(name) if is_optional else parser.parse_keyword(name):
                yield name

    def operand_names(self) -> tuple[str, ...]:
        """The names of the memref operands that this op has, in order."""
        return self._operand_names(self.properties.get(SEGMENTS))

    @classmethod
    @cache
    def _operand_names(cls, segments: Attribute | None) -> tuple[str, ...]:
        if not isa(segments, DenseArrayBase[IntegerType]):
            return tuple(cls.declared_operands())
        sizes = zip(cls.declared_operands(), segments.get_values(), strict=False)
        return tuple(name for name, size in sizes if size)

    def writes(self, name: str) -> bool:
        return name in self.OUTPUTS

    def operand(self, name: str) -> SSAValue:
        return self.operands[self.operand_names().index(name)]

    def operand_type(self, name: str) -> MemRefType:
        return memref_type(self.operand(name))

    @abstractmethod
    def instruction(self) -> Instruction: ...

    @abstractmethod
    def tile_shape(self, name: str) -> tuple[int, ...]: ...

    def tile_element_type(self, name: str) -> Attribute:
        return self.operand_type(name).element_type

    def tile(self, name: str) -> Tile:
        memory = memory_of(self.operand_type(name))
        element_type = element_type_of(self.tile_element_type(name))
        return Tile(name, memory, element_type, self.tile_shape(name))

    def engine_names(self) -> Mapping[Engine, str]:
        """How this level spells each engine."""
        return _ENGINE_NAMES

    @abstractmethod
    def chosen_engine(self) -> str | None: ...

    def check(self) -> None:
        generation = generation_of(self)
        instruction = self.instruction()
        instruction.check(generation)
        if not self.SCALES and instruction.outputs:
            check_only_moves_mx(instruction)
        for tile in instruction.tiles:
            if tile.memory.is_on_chip:
                check_partition_count(tile.name, self.operand_type(tile.name).get_shape())
        self._check_engine(instruction, generation)

    def _check_engine(self, instruction: Instruction, generation: Generation) -> None:
        able = [self.engine_names()[engine] for engine in instruction.engines(generation)]
        if (engine := self.chosen_engine()) is not None and engine not in able:
            raise TilewrightError(
                f"is on the engine '{engine}', "
                f"expected {one_of(able)} for these operands on {generation}"
            )


_Level = TypeVar("_Level", bound=TileOp)


def counterpart(op: TileOp, dialect: Dialect, level: type[_Level]) -> type[_Level]:
    """The op of `dialect` that stands for the same instruction: the one of the same kind."""
    kind = next(parent for parent in type(op).__mro__ if "instruction" in vars(parent))
    for found in dialect.operations:
        if issubclass(found, level) and kind in found.__mro__:
            return found
    raise TilewrightError(f"has no counterpart in {dialect.name}")
