"""The records of `bir` and `pe` instructions."""

import io
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr, DictionaryAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr, AffineSymExpr
from xdsl.irdl import OptPropertyDef, VerificationContext
from xdsl.parser import Parser
from xdsl.printer import Printer

from tilewright.dialects.affine_syntax import (
    LeafParser,
    LeafPrinter,
    parse_constraint,
    parse_expression,
    print_constraint,
    print_expression,
)
from tilewright.dialects.bir.accumulation import BITS, flag_attribute, flag_conditions
from tilewright.dialects.bir.base import BirOp
from tilewright.dialects.bir.patterns import AccessPatternAttr, Pattern, SparsePatternAttr
from tilewright.dialects.checked_op import SEGMENTS
from tilewright.dialects.neuron.properties import (
    Expression,
    expression,
    expression_attribute,
    pairs_attribute,
)
from tilewright.hardware.strides import Pair
from tilewright.support.diagnostics import one_of
from tilewright.tools.formats.bir_json.attributes import (
    dtype_name,
    mlir_text,
    parse_text,
    plain_value,
    read_attribute,
    read_dtype,
    read_plain_value,
)
from tilewright.tools.formats.bir_json.names import Namer, Scope
from tilewright.tools.formats.bir_json.nodes import Node
from tilewright.tools.formats.bir_json.vocabulary import INSTRUCTION_CONSTANTS, Record, opcode_of

_Affine = TypeVar("_Affine")

_FLAG = "accumulation_flag"
_IN_OPERANDS = ("patterns", SEGMENTS)
"""The properties that `ins` and `outs` stand for."""
_RECORD_KEYS = ("name", "opcode", "ins", "outs", "symbols", "spelling", "attributes", "debug")
_OPERAND_KEYS = (
    *("role", "kind", "memref", "memsetref", "dtype"),
    *("offset", "ap", "access_shape", "tag_offset"),
)


class InstructionWriter:
    def __init__(self, op: BirOp, names: Namer) -> None:
        self._op, self._names = op, names

    def record(self) -> Record:
        op, record = self._op, dict(INSTRUCTION_CONSTANTS)
        for key, attribute in op.properties.items():
            if key not in _IN_OPERANDS:
                record[key] = self._value(key, attribute)
                if not _is_usual(attribute):
                    record.setdefault("spelling", {})[key] = mlir_text(attribute)
        record["ins"] = [self._operand(n) for n in op.operand_names() if not op.writes(n)]
        record["outs"] = [self._operand(n) for n in op.operand_names() if op.writes(n)]
        if op.symbols:
            record["symbols"] = [self._names[symbol] for symbol in op.symbols]
        return record | {"opcode": opcode_of(type(op))}

    def _value(self, key: str, attribute: Attribute) -> Any:
        if key == _FLAG and isinstance(attribute, DictionaryAttr):
            conditions = flag_conditions(attribute, len(self._op.symbols))
            return {
                name: [
                    [self._text(print_constraint, c) for c in all_of] for all_of in conditions[bit]
                ]
                for name, bit in BITS.items()
                if bit in conditions
            }
        if isinstance(attribute, AffineMapAttr):
            return {"affine": self._text(print_expression, expression(attribute))}
        return plain_value(attribute)

    def _operand(self, role: str) -> Record:
        pattern, name = self._op.pattern(role), self._names[self._op.operand(role)]
        record = {
            "role": role,
            "kind": "symbolic_ap" if isinstance(pattern.offset, AffineMapAttr) else "physical_ap",
            "memref": name,
            "memsetref": f"{name}_set",
            "dtype": dtype_name(pattern.element_type),
            "offset": self._value("offset", pattern.offset),
            "ap": [list(pair) for pair in pattern.pairs],
            "access_shape": [pair.length for pair in pattern.pairs],
        }
        if isinstance(pattern, SparsePatternAttr):
            record["tag_offset"] = self._value("tag_offset", pattern.tag_offset)
        return record

    def _text(self, write: Callable[[Printer, _Affine, LeafPrinter], None], item: _Affine) -> str:
        def leaf(symbol: AffineDimExpr | AffineSymExpr) -> None:
            stream.write(f"%{self._names[self._op.symbols[symbol.position]]}")

        write(Printer(stream := io.StringIO()), item, leaf)
        return stream.getvalue()


def _is_usual(attribute: Attribute) -> bool:
    """Whether its JSON value alone gives it back: an integer may have any width, say."""
    value = plain_value(attribute)
    return isinstance(value, dict) or read_plain_value(Context(), Node(value, "", "")) == attribute


class InstructionReader:
    def __init__(self, context: Context, node: Node, scope: Scope) -> None:
        self._context, self._node, self._scope = context, node, scope
        self._symbols = node.get("symbols", []).items()

    def read(self, op_type: type[BirOp]) -> BirOp:
        node, known = self._node, op_type.get_irdl_definition().properties
        own = {key: found for key, found in known.items() if key not in _IN_OPERANDS}
        node.check_keys([*_RECORD_KEYS, *INSTRUCTION_CONSTANTS, *own])
        properties: dict[str, Attribute] = {}
        for key, definition in own.items():
            is_optional = (
                isinstance(definition, OptPropertyDef) or definition.default_value is not None
            )
            if key in node or not is_optional:
                properties[key] = self._property(key)
                with node[key].blaming():
                    definition.constr.verify(properties[key], VerificationContext())
        operands = self._operands(op_type)
        properties["patterns"] = ArrayAttr(map(self._pattern, operands.values()))
        tensors = {role: self._scope[operand["memref"]] for role, operand in operands.items()}
        symbols: Sequence[SSAValue] = [self._scope[name] for name in self._symbols]
        return op_type.assemble(tensors, symbols, properties)

    def _property(self, key: str) -> Attribute:
        node, spellings = self._node[key], self._node.get("spelling", {})
        if key in spellings:
            # A value that has been edited since it was written counts, and its spelling does not.
            spelled = read_attribute(self._context, spellings[key])
            if plain_value(spelled) == node.value:
                return spelled
        if not isinstance(node.value, dict) or "mlir" in node:
            return read_plain_value(self._context, node)
        if key != _FLAG:
            return self._expression(node)
        node.check_keys(BITS)
        conditions = {
            BITS[name]: [
                [self._parse(parse_constraint, text) for text in all_of.items()]
                for all_of in any_of.items()
            ]
            for name, any_of in node.entries().items()
        }
        return flag_attribute(conditions, len(self._symbols))

    def _operands(self, op_type: type[BirOp]) -> dict[str, Node]:
        """By role, in the op's order."""
        declared, found = op_type.declared_operands(), dict[str, Node]()
        for operand in (*self._node["ins"].items(), *self._node["outs"].items()):
            operand.check_keys(_OPERAND_KEYS)
            if (role := operand["role"].text()) not in declared or role in found:
                raise operand["role"].unexpected(f"{one_of(declared)}, each at most once")
            found[role] = operand
        for role, is_optional in declared.items():
            if role not in found and not is_optional:
                raise self._node.error(f"lacks the operand '{role}' in its ins or outs")
        return {role: found[role] for role in declared if role in found}

    def _pattern(self, operand: Node) -> Pattern:
        pairs: list[Pair] = []
        for pair in operand["ap"].items():
            if len(pair.items()) != 2:
                raise pair.unexpected("[step, count]")
            pairs.append(Pair(*(number.integer() for number in pair.items())))
        element_type = read_dtype(self._context, operand["dtype"])
        plain = (self._expression(operand["offset"]), pairs_attribute(pairs), element_type)
        if "tag_offset" in operand:
            return SparsePatternAttr(*plain, self._expression(operand["tag_offset"]))
        return AccessPatternAttr(*plain)

    def _expression(self, node: Node) -> Expression:
        if isinstance(node.value, dict):
            found = self._parse(parse_expression, node["affine"])
        else:
            found = AffineExpr.constant(node.integer())
        with node.blaming():
            return expression_attribute(found, len(self._symbols))

    def _parse(self, parse: Callable[[Parser, LeafParser], _Affine], node: Node) -> _Affine:
        names = [symbol.text() for symbol in self._symbols]

        def leaf(parser: Parser) -> AffineExpr | None:
            if (operand := parser.parse_optional_unresolved_operand()) is None:
                return None
            if operand.operand_name not in names:
                raise node.error(f"uses %{operand.operand_name}, expected one of its symbols")
            return AffineExpr.symbol(names.index(operand.operand_name))

        return parse_text(self._context, node, lambda parser: parse(parser, lambda: leaf(parser)))
