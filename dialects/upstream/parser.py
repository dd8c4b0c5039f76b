"""The attributes, types and locations that MLIR prints and xDSL's parser cannot read."""

import re
from functools import cached_property
from math import prod
from typing import Any

from xdsl.dialects.builtin import (
    BytesAttr,
    DenseIntOrFPElementsAttr,
    FileLineColLoc,
    FusedLoc,
    IntAttr,
    LocationAttr,
    NoneAttr,
    StringAttr,
    TensorType,
)
from xdsl.ir import Attribute, TypeAttribute
from xdsl.ir.affine import AffineExpr, AffineMap, AffineSet
from xdsl.parser import Parser
from xdsl.utils.mlir_lexer import MLIRTokenKind

from tilewright.dialects.affine_syntax import LeafParser, parse_constraint, parse_expression
from tilewright.support.limits import MAX_CONSTANT_ELEMENTS, MAX_INTEGER_BITS

_ALIAS_DEFINITION = re.compile(r"(?m)^[ \t]*(#[\w$-]+)[ \t]*=")
_PLAIN_MEMREF = re.compile(r'memref<[\w?]+(?:, "\w+")?>')
_SPLAT = re.compile(r'<\s*(?:[-+.\w]+|"\w{0,34}")\s*>')


class UpstreamParser(Parser):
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

    def parse_dense_int_or_fp_elements_attr(self, type: Any) -> DenseIntOrFPElementsAttr:
        """Encodes a splat's value once, not once for each element."""
        start = self.pos
        if (splat := _SPLAT.match(self.lexer.input.content, start)) is None:
            return super().parse_dense_int_or_fp_elements_attr(type)
        self._resume_from(splat.end())
        if type is None:
            self.parse_punctuation(":", " in dense attribute")
            type = self._parse_dense_literal_type()
        end, count = self.pos, prod(type.get_shape())
        if count > MAX_CONSTANT_ELEMENTS:
            self.raise_error(
                f"this constant has {count:,} elements, expected at most "
                f"{MAX_CONSTANT_ELEMENTS:,}; pass it in as an argument",
                start,
            )
        self._resume_from(start)
        if '"' in splat[0]:
            attribute = super().parse_dense_int_or_fp_elements_attr(type)
        else:
            one = super().parse_dense_int_or_fp_elements_attr(TensorType(type.element_type, [1]))
            attribute = DenseIntOrFPElementsAttr(type, BytesAttr(one.data.data * count))
        self._resume_from(end)
        return attribute
