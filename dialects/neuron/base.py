"""The base class of the instructions' ops, at every level."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import MISSING, dataclass
from functools import cache
from operator import is_
from typing import Any, ClassVar, Self

from xdsl.dialects.builtin import DenseArrayBase, IntegerType, MemRefType, i32
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import OptionalDef, VariadicDef, traits_def
from xdsl.parser import Parser
from xdsl.traits import EffectInstance, MemoryEffect, MemoryEffectKind, Resource
from xdsl.utils.hints import isa

from tilewright.dialects.architecture import generation_of
from tilewright.dialects.checked_op import SEGMENTS, CheckedOp
from tilewright.dialects.memrefs import element_type_of, memory_of, memref_type
from tilewright.dialects.neuron.ordering import Ordering
from tilewright.dialects.neuron.properties import from_attribute, to_attribute
from tilewright.hardware.neuron.instructions import (
    Engine,
    EngineState,
    Instruction,
    check_engine,
    verify,
)
from tilewright.hardware.neuron.parameters import Constant, Parameter, Role
from tilewright.hardware.neuron.tiles import Tile, check_partition_count
from tilewright.support.diagnostics import TilewrightError, alternatives

_ENGINE_NAMES = {engine: engine.value for engine in Engine}
_EFFECTS = {Role.IN: MemoryEffectKind.READ, Role.OUT: MemoryEffectKind.WRITE}


@dataclass(frozen=True)
class EngineResource(Resource):
    """What an effect on an engine's state applies to. Such an effect has no value."""

    state: EngineState

    def name(self) -> str:
        return self.state.value


class EffectsFromRoles(MemoryEffect):
    @classmethod
    def get_effects(cls, op: Operation) -> set[EffectInstance]:
        assert isinstance(op, TileOp)
        instruction = op.instruction()
        return {
            EffectInstance(_EFFECTS[part], op.operand(name))
            for name, role in instruction.roles.items()
            for part in role
        } | {
            EffectInstance(_EFFECTS[part], resource=EngineResource(state))
            for state, role in instruction.state.items()
            for part in role
        }


class TileOp(CheckedOp, ABC):
    """One hardware instruction. Each level has a subclass that says how an operand names its
    elements.
    """

    traits = traits_def(EffectsFromRoles())

    DECLARATION: ClassVar[type[Instruction]]

    def __init__(self, **keywords: Any) -> None:
        """Takes operands and properties under their names in the IR, and leaves out any None.

        A property is an attribute or a plain Python value. `symbols` are the index operands.
        """
        known = [*self.declared_operands(), *self.get_irdl_definition().properties]
        symbols: Sequence[SSAValue] = keywords.pop("symbols", ())
        tensors, entries = dict[str, SSAValue](), dict[str, Attribute]()
        for name, value in keywords.items():
            if name not in known:
                raise TypeError(f"{self.name} has no '{name}'{alternatives(name, known)}")
            if name in self.declared_operands() and isinstance(value, SSAValue | Operation):
                tensors[name] = SSAValue.get(keywords[name])
            elif value is not None:
                entries[name] = to_attribute(value)
        for name, is_optional in self.declared_operands().items():
            if not is_optional and name not in tensors:
                raise TypeError(f"{self.name} needs a memref as '{name}'")
        operands, properties = self._ordered(tensors, symbols, entries)
        Operation.__init__(self, operands=operands, properties=properties)

    def keywords(self) -> dict[str, Any]:
        """The arguments with which its class would make it again."""
        found: dict[str, Any] = {n: value for n, value in self.properties.items() if n != SEGMENTS}
        found |= zip(names := self.operand_names(), self.operands, strict=False)
        symbols = self.operands[len(names) :]
        return found | {"symbols": symbols} if symbols else found

    @classmethod
    def stored_parameters(cls, declaration: type[Instruction]) -> Sequence[Parameter]:
        """Those of a declaration that are operands or properties at this level, in order."""
        return [each for each in declaration.parameters().values() if each.role or each.is_property]

    @classmethod
    @abstractmethod
    def op_name(cls, declaration: type[Instruction]) -> str:
        """The name of a declaration's op at this level."""

    @classmethod
    def own_members(cls, declaration: type[Instruction]) -> Mapping[str, object]:
        """What a declaration's op has at this level alone."""
        return {}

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
        return cls.from_dictionary(*cls._ordered(tensors, symbols, entries))

    @classmethod
    def _ordered(
        cls,
        tensors: Mapping[str, SSAValue],
        symbols: Sequence[SSAValue],
        entries: Mapping[str, Attribute],
    ) -> tuple[Sequence[SSAValue], Mapping[str, Attribute]]:
        declared, definition = cls.declared_operands(), cls.get_irdl_definition()
        if SEGMENTS in definition.properties:
            sizes = (
                int(n in tensors) if n in declared else len(symbols) for n, _ in definition.operands
            )
            entries = {**entries, SEGMENTS: _segment_sizes(*sizes)}
        return [*(tensors[name] for name in declared if name in tensors), *symbols], entries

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
        return self.instruction().roles[name] is not Role.IN

    def operand(self, name: str) -> SSAValue:
        return self.operands[self.operand_names().index(name)]

    def operand_type(self, name: str) -> MemRefType:
        return memref_type(self.operand(name))

    def instruction(self) -> Instruction:
        """What it does, without its addresses. It is kept until a type or a property changes."""
        key = (*self.operand_types, *self.properties, *self.properties.values())
        known, instruction = vars(self).get("_instruction", ((), None))
        if instruction is None or len(key) != len(known) or not all(map(is_, key, known)):
            instruction = self.DECLARATION(**self.instruction_fields())
            vars(self)["_instruction"] = key, instruction
        return instruction

    def instruction_fields(self) -> dict[str, Any]:
        """The arguments of `DECLARATION`."""
        tiles = {name: self.tile(name) for name in self.operand_names()}
        fields: dict[str, Any] = dict(tiles)
        for name, parameter in self.DECLARATION.parameters().items():
            if parameter.constant is Constant.AXES:
                fields[name] = self.reduced_axes(name)
            elif parameter.constant and name in self.properties:
                if name in tiles:
                    raise TilewrightError(
                        f"has {name} as a tile and as a constant, expected one of them"
                    )
                fields[name] = from_attribute(self.properties[name], parameter.constant)
            elif name not in tiles and parameter.default is MISSING:
                if not parameter.is_nullable:
                    raise TilewrightError(f"has no {name}, expected a tile or a constant")
                fields[name] = None
        return fields

    @abstractmethod
    def reduced_axes(self, name: str) -> tuple[int, ...]:
        """The value of a reduction's parameter, which each level spells in its own way."""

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

    def engine_that_runs(self) -> Engine:
        """The chosen one, or else the best."""
        able = verify(self.instruction(), generation_of(self))
        return next((e for e in able if self.engine_names()[e] == self.chosen_engine()), able[0])

    def check(self) -> None:
        generation, instruction = generation_of(self), self.instruction()
        able = verify(instruction, generation)
        Ordering.of(self)
        for tile in instruction.tiles:
            if tile.memory.is_on_chip:
                check_partition_count(tile.name, self.operand_type(tile.name).get_shape())
        if (engine := self.chosen_engine()) is not None:
            check_engine(engine, [self.engine_names()[each] for each in able], generation)


@cache
def _segment_sizes(*sizes: int) -> Attribute:
    return DenseArrayBase.from_list(i32, sizes)
