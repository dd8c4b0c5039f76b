"""The attributes, types and locations that MLIR prints and xDSL's parser cannot read."""

import re
from functools import cached_property
from typing import Any

from xdsl.context import Context
from xdsl.dialects import affine
from xdsl.dialects.builtin import (
    AffineMapAttr,
    ArrayAttr,
    BoolAttr,
    DenseArrayBase,
    DictionaryAttr,
    FileLineColLoc,
    FusedLoc,
    IntAttr,
    IntegerAttr,
    LocationAttr,
    MemRefType,
    NoneAttr,
    StringAttr,
    UnitAttr,
    i32,
)
from xdsl.ir import Attribute, Operation, TypeAttribute
from xdsl.ir.affine import AffineExpr, AffineMap, AffineSet
from xdsl.irdl import IRDLOperation
from xdsl.parser import ParserState
from xdsl.utils.hints import isa
from xdsl.utils.lexer import Input
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRTokenKind

from tilewright.dialects.affine_syntax import LeafParser, parse_constraint, parse_expression
from tilewright.dialects.upstream.dense import DenseParser
from tilewright.dialects.upstream.printer import is_function
from tilewright.support.limits import MAX_INTEGER_BITS

_ALIAS_DEFINITION = re.compile(r"(?m)^[ \t]*(#[\w$-]+)[ \t]*=")
_PLAIN_MEMREF = re.compile(r'memref<[\w?]+(?:, "\w+")?>')
_ARGUMENTS = re.compile(r'[^"@]*@(?:[\w.$-]+|"(?:\\.|[^"\\])*")\s*(?=\()')
_RENAMED_PROPERTIES = {
    "operand_segment_sizes": "operandSegmentSizes",
    "lower_bound": "lowerBoundMap",
    "upper_bound": "upperBoundMap",
}


class _Lexer(MLIRLexer):
    # The stock pattern lacks the possessive `++`, and takes exponential time on an unclosed string.
    _unescaped_characters_regex = re.compile(r'"(?:[^"\\\n\v\f]++|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*"')


class UpstreamParser(DenseParser):
    def __init__(self, context: Context, text: str, name: str) -> None:
        super().__init__(context, "")
        self._parser_state = ParserState(_Lexer(Input(text, name)))

    def parse_affine_map(self) -> AffineMap:
        """Also reads semi-affine maps, which multiply or divide by a symbol."""
        dim_count, symbol_count, leaf = self._parse_affine_space()
        self.parse_punctuation("->")
        results = self.parse_comma_separated_list(
            self.Delimiter.PAREN, lambda: parse_expression(self, leaf)
        )
        return AffineMap(dim_count, symbol_count, tuple(results))

    def parse_affine_set(self) -> AffineSet:
        dim_count, symbol_count, leaf = self._parse_affine_space()
        self.parse_punctuation(":")
        constraints = self.parse_comma_separated_list(
            self.Delimiter.PAREN, lambda: parse_constraint(self, leaf)
        )
        return AffineSet(dim_count, symbol_count, tuple(constraints))

    def _parse_affine_space(self) -> tuple[int, int, LeafParser]:
        position = self.pos
        dims = self.parse_comma_separated_list(self.Delimiter.PAREN, self.parse_identifier)
        square = self.Delimiter.SQUARE
        symbols = self.parse_optional_comma_separated_list(square, self.parse_identifier) or []
        leaves = {name: AffineExpr.dimension(i) for i, name in enumerate(dims)}
        leaves |= {name: AffineExpr.symbol(i) for i, name in enumerate(symbols)}
        if len(leaves) < len(dims) + len(symbols):
            self.raise_error("a dimension or symbol is declared twice", position)
        return (
            len(dims),
            len(symbols),
            lambda: leaves.get(self.parse_optional_keyword_in(leaves) or ""),
        )

    def parse_optional_argument(self, expect_type: bool = True) -> Any:
        """A loop's variable has a location too, in `--mlir-print-debuginfo` output."""
        argument = super().parse_optional_argument(expect_type)
        if argument is not None and not expect_type:
            self.parse_optional_location()
        return argument

    def _parse_location(self) -> LocationAttr:
        """Also reads lines alone, ranges (as their start), metadata and aliases defined later."""
        token = self._current_token
        if token.kind is MLIRTokenKind.HASH_IDENT and token.text not in self.attribute_aliases:
            return self._parse_later_alias()
        if self.parse_optional_keyword("fused"):
            metadata: Attribute = NoneAttr()
            if self.parse_optional_punctuation("<"):
                metadata = self._parse_metadata()
                self.parse_punctuation(">")
            parts = self.parse_comma_separated_list(self.Delimiter.SQUARE, self._parse_location)
            return FusedLoc(tuple(parts), metadata)
        if (file := self.parse_optional_str_literal()) is not None:
            if self.parse_optional_punctuation(":"):
                return self._parse_file_location(file)
            self._resume_from(token.span.start)
        return super()._parse_location()

    def _parse_file_location(self, file: str) -> LocationAttr:
        line = self.parse_integer(False, False)
        column = self.parse_integer(False, False) if self.parse_optional_punctuation(":") else 0
        if self.parse_optional_keyword("to"):
            self.parse_optional_integer(False, False)
            self.parse_punctuation(":")
            self.parse_integer(False, False)
        return FileLineColLoc(StringAttr(file), IntAttr(line), IntAttr(column))

    def _parse_metadata(self) -> Attribute:
        # Only debug info, which is dropped, is defined after its use.
        token = self._current_token
        if token.text in self._alias_positions and token.text not in self.attribute_aliases:
            self._consume_token()
            return NoneAttr()
        return self.parse_attribute()

    @cached_property
    def _alias_positions(self) -> dict[str, int]:
        return {m[1]: m.end() for m in _ALIAS_DEFINITION.finditer(self.lexer.input.content)}

    def _parse_later_alias(self) -> LocationAttr:
        use = self._consume_token()
        if (definition := self._alias_positions.get(use.text)) is None:
            self.raise_error(f"the location alias {use.text} is never defined", use.span)
        self._resume_from(definition)
        location = self.expect(
            self.parse_optional_location, f"expected {use.text} to be a loc(...)"
        )
        self._resume_from(use.span.end)
        return location

    def _parse_dialect_type_or_attribute_body(
        self, attr_name: str, is_type: bool, is_opaque: bool, starting_opaque_pos: int | None
    ) -> Any:
        dialect, _, name = attr_name.partition(".")
        if dialect == "llvm" and is_type:
            from tilewright.dialects.upstream.llvm import TYPE_NAMES, parse_type_body

            if name in TYPE_NAMES:
                return parse_type_body(self, name)
        elif dialect == "llvm" and name.startswith("di_"):
            if self._current_token.kind is MLIRTokenKind.LESS:
                self._parse_dialect_symbol_body()
            return NoneAttr()
        elif dialect == "dlti":
            from tilewright.dialects.upstream.dlti import parse_entry_map

            if (entries := parse_entry_map(self, attr_name)) is not None:
                return entries
        return super()._parse_dialect_type_or_attribute_body(
            attr_name, is_type, is_opaque, starting_opaque_pos
        )

    def parse_ranked_shape(self) -> tuple[list[int], Attribute]:
        """xDSL refuses a space before the element type, as in `memref<4 x f32>`."""
        shape: list[int] = []
        while self._current_token.kind in (MLIRTokenKind.INTEGER_LIT, MLIRTokenKind.QUESTION):
            position = self.pos
            shape.append(self.parse_shape_dimension())
            if shape[-1] >= 2**63:
                self.raise_error("this size overflows 64 bits", position)
            self.parse_shape_delimiter()
        return shape, self.expect(self.parse_optional_type, "expected a size or an element type")

    def _parse_vector_attrs(self) -> Any:
        position, found = self.pos, super()._parse_vector_attrs()
        if 0 in found.get_shape():
            self.raise_error(f"found {found}, expected a vector of positive sizes", position)
        return found

    def _parse_memref_attrs(self) -> Any:
        """To MLIR, an identity map and the memory space 0 make no other type."""
        found = super()._parse_memref_attrs()
        if not isinstance(found, MemRefType):
            return found
        layout, space = found.layout, found.memory_space
        if isinstance(layout, AffineMapAttr):
            rank, given = found.get_num_dims(), layout.data
            if (given.num_dims, given.results) == (rank, AffineMap.identity(rank).results):
                layout = NoneAttr()
        if isa(space, IntegerAttr) and not space.value.data:
            space = NoneAttr()
        return MemRefType(found.element_type, found.shape, layout, space)

    @cached_property
    def _memref_types(self) -> dict[str, TypeAttribute | None]:
        return {}

    def _parse_optional_builtin_parametrized_type(self) -> TypeAttribute | None:
        """A loop nest repeats a few memref types, which are slow to build, on every other line."""
        if (match := _PLAIN_MEMREF.match(self.lexer.input.content, self.pos)) is None:
            return super()._parse_optional_builtin_parametrized_type()
        if match[0] in self._memref_types:
            self._resume_from(match.end())
        else:
            self._memref_types[match[0]] = super()._parse_optional_builtin_parametrized_type()
        return self._memref_types[match[0]]

    def _parse_optional_integer_or_float_type(self) -> Any:
        token = self._current_token
        found = super()._parse_optional_integer_or_float_type()
        if found is not None and getattr(found, "bitwidth", 0) > MAX_INTEGER_BITS:
            self.raise_error(
                f"expected an integer of at most {MAX_INTEGER_BITS:,} bits", token.span
            )
        return found

    def _parse_generic_operation(self, op_type: type[Operation]) -> Operation:
        """Also reads the properties that xDSL holds otherwise, and their names in MLIR 17."""
        op = super()._parse_generic_operation(op_type)
        if op.attributes and isinstance(op, IRDLOperation):
            known = op.get_irdl_definition().properties
            for old, new in _RENAMED_PROPERTIES.items():
                if old in op.attributes and new in known:
                    op.properties[new] = op.attributes.pop(old)
        if op.name in ("memref.load", "memref.store") and "alignment" in op.properties:
            op.attributes["alignment"] = op.properties.pop("alignment")
        if isa(flag := op.properties.get("disjoint"), BoolAttr) and op.dialect_name() == "affine":
            del op.properties["disjoint"]
            op.properties |= {"disjoint": UnitAttr()} if flag else {}
        if isinstance(op, affine.ForOp) and "operandSegmentSizes" not in op.properties:
            maps = (op.properties.get(f"{side}BoundMap") for side in ("lower", "upper"))
            sizes = [
                m.data.num_dims + m.data.num_symbols for m in maps if isinstance(m, AffineMapAttr)
            ]
            op.properties["operandSegmentSizes"] = DenseArrayBase.from_list(
                i32, [*sizes, len(op.results)]
            )
        return op

    def parse_operation(self) -> Operation:
        start, op = self.pos, super().parse_operation()
        if is_function(op) and op.regions and not op.regions[0].blocks:
            self._restore_argument_attributes(op, start)
        return op

    def _restore_argument_attributes(self, declaration: Operation, start: int) -> None:
        """xDSL drops them from a declaration, where `llvm.signext` is part of the ABI."""
        text, end = self.lexer.input.content, self.pos
        arguments = _ARGUMENTS.match(text, start, end)
        if arguments is None or "arg_attrs" in declaration.properties:
            return

        def parse_argument() -> DictionaryAttr | None:
            if self.parse_optional_characters("..."):
                return None
            if self.parse_optional_argument() is None:
                self.parse_type()
            attributes = DictionaryAttr(self.parse_optional_attr_dict())
            self.parse_optional_location()
            return attributes

        self._resume_from(arguments.end())
        found = list(
            filter(None, self.parse_comma_separated_list(self.Delimiter.PAREN, parse_argument))
        )
        self._resume_from(end)
        if any(attributes.data for attributes in found):
            declaration.properties["arg_attrs"] = ArrayAttr(found)
