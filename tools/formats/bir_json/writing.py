"""From a module to its JSON record."""

from itertools import count

from xdsl.dialects import affine, func
from xdsl.dialects.builtin import IndexType, ModuleOp, UnregisteredOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineConstantExpr

from tilewright.dialects.architecture import ARCH_ATTRIBUTE, architecture_of
from tilewright.dialects.bir.base import BirOp
from tilewright.dialects.checked_op import SEGMENTS
from tilewright.dialects.placement import attributes_of
from tilewright.support.locations import op_error
from tilewright.tools.formats.bir_json.allocations import allocation_record, is_plain_tensor
from tilewright.tools.formats.bir_json.attributes import debug_entry, dictionary_entry, mlir_text
from tilewright.tools.formats.bir_json.instructions import InstructionWriter
from tilewright.tools.formats.bir_json.names import Namer
from tilewright.tools.formats.bir_json.vocabulary import (
    ALLOCATION_OPCODES,
    LOOP,
    ROOT_CONSTANTS,
    VERSION,
    Record,
)

_OPCODE_OF_ALLOCATION = {name: opcode for opcode, name in ALLOCATION_OPCODES.items()}
_SIGNATURE = ("sym_name", "function_type", "arg_attrs")
"""The properties of a function that its record has keys for."""


def module_record(module: ModuleOp) -> Record:
    functions: list[Record] = []
    others: list[Record] = []
    for position, op in enumerate(module.ops):
        if isinstance(op, func.FuncOp) and len(op.body.blocks) == 1:
            functions.append(_Writer([]).function(op))
        else:
            others.append(_Writer(None).op(op) | {"position": position})
    attributes = {key: value for key, value in module.attributes.items() if key != ARCH_ATTRIBUTE}
    return {
        **ROOT_CONSTANTS,
        "tilewright_version": VERSION,
        "arch": architecture_of(module),
        "arch_is_default": ARCH_ATTRIBUTE not in module.attributes,
        "functions": functions,
        **({"declarations": others} if others else {}),
        **dictionary_entry("properties", module.properties),
        **dictionary_entry("attributes", attributes),
        **debug_entry(module),
    }


class _Writer:
    """Writes one op of the module's top level."""

    def __init__(self, allocations: list[Record] | None) -> None:
        self._allocations = allocations
        self._names = Namer()
        self._instructions, self._blocks = count(), count()

    def function(self, function: func.FuncOp) -> Record:
        arguments = [
            self._allocate(argument)
            or self._value(argument) | dictionary_entry("attributes", attributes_of(argument))
            for argument in function.args
        ]
        others = {key: value for key, value in function.properties.items() if key not in _SIGNATURE}
        return {
            "name": function.sym_name.data,
            "arguments": arguments,
            "results": [mlir_text(found) for found in function.function_type.outputs],
            "blocks": [self._block(function.body.block)],
            "allocations": self._allocations,
            **dictionary_entry("properties", others),
            **dictionary_entry("attributes", function.attributes),
            **debug_entry(function),
        }

    def op(self, op: Operation) -> Record:
        if op.dialect_name() in ("nki", "penguin"):
            raise op_error(op, "is above the bir level; add -p lower-to-bir")
        if op.successors:
            raise op_error(op, "branches to a block, expected structured control flow")
        common = {"name": f"I-{next(self._instructions)}", **debug_entry(op)}
        if op.name in _OPCODE_OF_ALLOCATION and (tensor := self._allocate(op.results[0])):
            properties = {key: value for key, value in op.properties.items() if key != SEGMENTS}
            own = {"opcode": _OPCODE_OF_ALLOCATION[op.name], **tensor}
            return common | own | dictionary_entry("properties", properties)
        own = (
            InstructionWriter(op, self._names).record() if isinstance(op, BirOp) else self._loop(op)
        )
        attributes = {key: value for key, value in op.attributes.items() if key != "op_name__"}
        return common | (own or self._generic(op)) | dictionary_entry("attributes", attributes)

    def _allocate(self, tensor: SSAValue) -> Record | None:
        """Lists the tensor among the allocations, if it can be, and returns the reference."""
        if self._allocations is None or not is_plain_tensor(tensor):
            return None
        self._allocations.append(allocation_record(tensor, self._names[tensor]))
        return {"memref": self._names[tensor]}

    def _loop(self, op: Operation) -> Record | None:
        if not isinstance(op, affine.ForOp) or op.operands or op.step.type != IndexType():
            return None
        match op.lowerBoundMap.data.results, op.upperBoundMap.data.results:
            case [AffineConstantExpr(value=lower)], [AffineConstantExpr(value=upper)]:
                name, stride = self._names[op.body.block.args[0]], op.step.value.data
                axis = {"name": name, "lb": lower, "ub": upper, "stride": stride}
                return {"opcode": LOOP, "axis": axis, "blocks": [self._block(op.body.block)]}
            case _:
                return None

    def _generic(self, op: Operation) -> Record:
        lists = {
            "operands": [self._names[operand] for operand in op.operands],
            "results": list(map(self._value, op.results)),
            "regions": [
                [
                    {"arguments": list(map(self._value, block.args)), **self._block(block)}
                    for block in region.blocks
                ]
                for region in op.regions
            ],
        }
        return {
            "opcode": op.op_name.data if isinstance(op, UnregisteredOp) else op.name,
            **{key: found for key, found in lists.items() if found},
            **dictionary_entry("properties", op.properties),
        }

    def _block(self, block: Block) -> Record:
        name = f"bb{next(self._blocks)}"
        return {"name": name, "instructions": [self.op(op) for op in block.ops]}

    def _value(self, value: SSAValue) -> Record:
        return {"name": self._names[value], "type": mlir_text(value.type)}
