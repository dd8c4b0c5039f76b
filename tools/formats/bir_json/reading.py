"""From a JSON record to a module."""

from collections.abc import Sequence

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import (
    AffineMapAttr,
    DenseArrayBase,
    FunctionType,
    IndexType,
    IntegerAttr,
    ModuleOp,
    StringAttr,
    UnknownLoc,
    i32,
)
from xdsl.ir import Attribute, Block, Operation, Region
from xdsl.ir.affine import AffineMap

from tilewright.dialects.architecture import architecture_of, set_architecture
from tilewright.dialects.bir.base import BirOp
from tilewright.dialects.checked_op import SEGMENTS
from tilewright.dialects.placement import check_placement, set_attributes
from tilewright.hardware.architectures import ARCHITECTURES
from tilewright.support.diagnostics import Location, suggestion
from tilewright.support.limits import MAX_NESTING
from tilewright.support.locations import location_attribute
from tilewright.tools.formats.bir_json.allocations import first_location, read_allocation
from tilewright.tools.formats.bir_json.attributes import read_debug, read_dictionary, read_type
from tilewright.tools.formats.bir_json.instructions import InstructionReader
from tilewright.tools.formats.bir_json.names import Scope
from tilewright.tools.formats.bir_json.nodes import Node
from tilewright.tools.formats.bir_json.vocabulary import (
    ALLOCATION_OPCODES,
    INSTRUCTIONS,
    LOOP,
    ROOT_CONSTANTS,
    VERSION,
)

_OF_ANY_OP = ("name", "properties", "attributes", "debug")
_ROOT_KEYS = ("tilewright_version", "arch", "arch_is_default", "functions", "declarations")


def read_module(context: Context, root: Node) -> ModuleOp:
    if "tilewright_version" not in root:
        raise root.error("lacks the key 'tilewright_version', expected what -t bir-json writes")
    if not 1 <= root["tilewright_version"].integer() <= VERSION:
        raise root["tilewright_version"].unexpected(f"at most {VERSION}, which this release writes")
    root.check_keys([*_ROOT_KEYS, *ROOT_CONSTANTS, *_OF_ANY_OP])
    reader = _Reader(context)
    ops: list[Operation] = [reader.function(node) for node in root["functions"].items()]
    for node in root.get("declarations", []).items():
        ops.insert(node["position"].integer(), reader.op(node, Scope()))
    module = ModuleOp(ops)
    reader.finish(module, root)
    if isinstance(module.location, UnknownLoc):
        module.location = location_attribute(Location(root.file))
    architecture = root["arch"].choice({name: name for name in ARCHITECTURES})
    if not root.get("arch_is_default", False).flag() or architecture != architecture_of(module):
        set_architecture(module, architecture)
    # Inner ops come first, so the fault is named by the innermost path.
    for op, node in reader.made:
        with node.blaming():
            op.verify(verify_nested_ops=False)
            check_placement(op)
    return module


class _Reader:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._allocations: dict[str, Node] = {}
        """Those of the function that is being read, by the names of their first locations."""
        self.made: list[tuple[Operation, Node]] = []

    def function(self, node: Node) -> Operation:
        node.check_keys(["arguments", "results", "allocations", "blocks", *_OF_ANY_OP])
        listed = node["allocations"].items()
        self._allocations = {first_location(found)["name"].text(): found for found in listed}
        block, scope, attributes = Block(), Scope(), list[dict[str, Attribute]]()
        for argument in node["arguments"].items():
            if "memref" in argument:
                name, (declared, given) = argument["memref"], self._allocation(argument["memref"])
            else:
                name, declared = argument["name"], read_type(self._context, argument["type"])
                given = read_dictionary(self._context, argument, "attributes")
            scope.define(name, block.insert_arg(declared, len(block.args)))
            attributes.append(given)
        self._fill(block, _only_block(node), scope)
        results = [read_type(self._context, found) for found in node["results"].items()]
        properties = {
            "sym_name": StringAttr(node["name"].text()),
            "function_type": FunctionType.from_lists(block.arg_types, results),
        }
        function = self._class(func.FuncOp.name, node).create(
            properties=properties, regions=[Region(block)]
        )
        for value, given in zip(block.args, attributes, strict=True):
            set_attributes(value, given)
        self._allocations = {}
        return self.finish(function, node)

    def op(self, node: Node, scope: Scope) -> Operation:
        opcode = node["opcode"].text()
        if opcode == LOOP:
            return self.finish(self._loop(node, scope), node)
        if opcode in ALLOCATION_OPCODES:
            return self.finish(self._alloc(node, scope), node)
        op_type = INSTRUCTIONS.get(opcode) or self._class(opcode, node["opcode"])
        if issubclass(op_type, BirOp):
            return self.finish(InstructionReader(self._context, node, scope).read(op_type), node)
        return self.finish(self._generic(op_type, node, scope), node)

    def finish(self, op: Operation, node: Node) -> Operation:
        op.properties |= read_dictionary(self._context, node, "properties")
        op.attributes |= read_dictionary(self._context, node, "attributes")
        op.location = read_debug(self._context, node)
        self.made.append((op, node))
        return op

    def _class(self, name: str, node: Node) -> type[Operation]:
        if "." not in name or (found := self._context.get_optional_op(name)) is None:
            hint = suggestion(name, [*INSTRUCTIONS, *ALLOCATION_OPCODES, LOOP])
            raise node.unexpected(f"a known opcode or op{hint}")
        return found

    def _allocation(self, name: Node) -> tuple[Attribute, dict[str, Attribute]]:
        if name.text() not in self._allocations:
            raise name.unexpected("the first memory location of one of the function's allocations")
        return read_allocation(self._context, self._allocations[name.text()])

    def _alloc(self, node: Node, scope: Scope) -> Operation:
        node.check_keys(["opcode", "memref", *_OF_ANY_OP])
        declared, attributes = self._allocation(node["memref"])
        op = self._class(node["opcode"].choice(ALLOCATION_OPCODES), node).create(
            result_types=[declared], properties=_no_operands(2), attributes=attributes
        )
        scope.define(node["memref"], op.results[0])
        return op

    def _loop(self, node: Node, outer: Scope) -> Operation:
        node.check_keys(["opcode", "axis", "blocks", *_OF_ANY_OP])
        axis, block, scope = node["axis"], Block(arg_types=[IndexType()]), Scope(outer)
        if axis["stride"].integer() < 1:
            raise axis["stride"].unexpected("at least 1")
        scope.define(axis["name"], block.args[0])
        self._fill(block, _only_block(node), scope)
        properties = {
            "lowerBoundMap": AffineMapAttr(AffineMap.constant_map(axis["lb"].integer())),
            "upperBoundMap": AffineMapAttr(AffineMap.constant_map(axis["ub"].integer())),
            "step": IntegerAttr(axis["stride"].integer(), IndexType()),
            **_no_operands(3),
        }
        return self._class("affine.for", node).create(
            properties=properties, regions=[Region(block)]
        )

    def _generic(self, op_type: type[Operation], node: Node, scope: Scope) -> Operation:
        node.check_keys(["opcode", "operands", "results", "regions", "position", *_OF_ANY_OP])
        operands = [scope[name] for name in node.get("operands", []).items()]
        regions = [
            Region([self._block(block, Scope(scope)) for block in region.items()])
            for region in node.get("regions", []).items()
        ]
        results = node.get("results", []).items()
        op = op_type.create(operands=operands, result_types=self._types(results), regions=regions)
        for result, value in zip(results, op.results, strict=True):
            scope.define(result["name"], value)
        return op

    def _block(self, node: Node, scope: Scope) -> Block:
        arguments = node["arguments"].items()
        block = Block(arg_types=self._types(arguments))
        for argument, value in zip(arguments, block.args, strict=True):
            scope.define(argument["name"], value)
        self._fill(block, node, scope)
        return block

    def _fill(self, block: Block, node: Node, scope: Scope) -> None:
        if scope.depth > MAX_NESTING:
            raise node.error(f"nests too deeply, expected at most {MAX_NESTING} regions")
        block.add_ops([self.op(found, scope) for found in node["instructions"].items()])

    def _types(self, values: Sequence[Node]) -> list[Attribute]:
        return [read_type(self._context, value["type"]) for value in values]


def _only_block(node: Node) -> Node:
    if len(blocks := node["blocks"].items()) != 1:
        raise node["blocks"].error(f"has {len(blocks)} blocks, expected one")
    return blocks[0]


def _no_operands(groups: int) -> dict[str, Attribute]:
    return {SEGMENTS: DenseArrayBase.from_list(i32, [0] * groups)}
