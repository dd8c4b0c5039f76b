"""The base classes of the ops at all three levels."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Self

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import IRDLOperation, VariadicDef, traits_def
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import EffectInstance, MemoryEffect, MemoryEffectKind
from xdsl.utils.exceptions import VerifyException

from tilewright.dialects.architecture import generation_of
from tilewright.dialects.memrefs import element_type_of, memory_of, memref_type
from tilewright.hardware.neuron.generations import Generation
from tilewright.hardware.neuron.instructions import Engine, Instruction
from tilewright.hardware.neuron.tiles import Tile, check_partition_count
from tilewright.support.diagnostics import TilewrightError, one_of, suggestion


class NeuronOp(IRDLOperation, ABC):
    """An op whose custom syntax has its properties and attributes in one dictionary."""

    @abstractmethod
    def check(self) -> None:
        """Raises a `TilewrightError` that names the first rule which the op breaks."""

    def verify_(self) -> None:
        try:
            self._check_attribute_names()
            self.check()
        except TilewrightError as error:
            raise VerifyException(error.diagnostic.message) from None

    def _check_attribute_names(self) -> None:
        # Otherwise a mistyped property would be kept as an attribute, and ignored.
        for name in self.attributes:
            if "." not in name:
                hint = suggestion(name, self.get_irdl_definition().properties)
                raise TilewrightError(
                    f"has no property '{name}'"
                    + (hint or "; an attribute of your own needs a prefix, such as 'my.'")
                )

    @classmethod
    def from_dictionary(
        cls,
        operands: Sequence[SSAValue],
        entries: Mapping[str, Attribute],
        result_types: Sequence[Attribute] = (),
    ) -> Self:
        """Makes the op from a parsed dictionary, sorting properties from attributes."""
        known = cls.get_irdl_definition().properties
        return cls.create(
            operands=operands,
            result_types=result_types,
            properties={name: value for name, value in entries.items() if name in known},
            attributes={name: value for name, value in entries.items() if name not in known},
        )

    def print_dictionary(self, printer: Printer, elided: Collection[str] = ()) -> None:
        """Prints the attributes, and the properties that are not elided or at their default."""
        shown = {
            name: self.properties[name]
            for name, definition in sorted(self.get_irdl_definition().properties.items())
            if name not in elided and self.properties.get(name) != definition.default_value
        }
        printer.print_op_attributes(shown | self.attributes)


def resolve(parser: Parser, operand: UnresolvedOperand, given: Attribute | None) -> SSAValue:
    """Resolves an operand whose type may be left out if it is already defined."""
    if given is None:
        defined = parser.ssa_values.get(operand.operand_name, ())
        if operand.index >= len(defined):
            parser.raise_error(f"{operand.span.text} is not defined above", operand.span)
        given = defined[operand.index].type
    return parser.resolve_operand(operand, given)


class ReadsInputsWritesDst(MemoryEffect):
    @classmethod
    def get_effects(cls, op: Operation) -> set[EffectInstance]:
        assert isinstance(op, TileOp)
        return {
            EffectInstance(
                MemoryEffectKind.WRITE if name == "dst" else MemoryEffectKind.READ, op.operand(name)
            )
            for name in op.operand_names()
        }


class TileOp(NeuronOp, ABC):
    """One hardware instruction, at any level.

    A concrete op has two parents: one for its kind, which builds the `Instruction` whose rules
    it keeps, and one for its level, which says how an operand names its elements.
    """

    traits = traits_def(ReadsInputsWritesDst())

    @classmethod
    def operand_names(cls) -> tuple[str, ...]:
        """The names of the memref operands, in order. Any index operands follow them."""
        operands = cls.get_irdl_definition().operands
        return tuple(name for name, found in operands if not isinstance(found, VariadicDef))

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
        return {engine: engine.value for engine in Engine}

    @abstractmethod
    def chosen_engine(self) -> str | None: ...

    def check(self) -> None:
        generation = generation_of(self)
        instruction = self.instruction()
        instruction.check(generation)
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
