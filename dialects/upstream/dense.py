"""Dense constants, of which xDSL misreads some and is slow with others."""

import re
from dataclasses import replace
from functools import cached_property
from math import prod
from typing import Any, cast

from xdsl.dialect_interfaces.op_asm import OpAsmDialectInterface
from xdsl.dialects.builtin import (
    AnyFloat,
    Builtin,
    BytesAttr,
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    FloatAttr,
    IntegerAttr,
    TensorType,
    i1,
)
from xdsl.ir import Attribute
from xdsl.parser import Parser
from xdsl.printer import Printer

from tilewright.hardware.tiling import ceil_divide
from tilewright.support.diagnostics import TilewrightError
from tilewright.support.limits import MAX_CONSTANT_ELEMENTS

_LITERAL = re.compile(r"<([^<>]*)>")
_LONGEST_LIST = 100
_BYTE_WIDTHS = (8, 16, 32, 64)


class DenseParser(Parser):
    _element_type: Attribute | None = None

    def parse_dense_int_or_fp_elements_attr(self, type: Any) -> DenseIntOrFPElementsAttr:
        """Reads the type first, since it says what the literal means."""
        start = self.pos
        if (literal := _LITERAL.match(self.lexer.input.content, start)) is None:
            return super().parse_dense_int_or_fp_elements_attr(type)
        self._resume_from(literal.end())
        if type is None:
            self.parse_punctuation(":", " in dense attribute")
            type = self._parse_dense_literal_type()
        end, count, text = self.pos, prod(type.get_shape()), literal[1].strip()
        if count > MAX_CONSTANT_ELEMENTS:
            self.raise_error(
                f"this constant has {count:,} elements, expected at most "
                f"{MAX_CONSTANT_ELEMENTS:,}; pass it in as an argument",
                start,
            )
        self._resume_from(start)
        self._element_type = type.element_type
        if text.startswith('"') and type.element_type == i1:
            attribute = DenseIntOrFPElementsAttr.from_list(type, self._unpack_bits(text, count))
        elif text[:1] in ("", '"', "["):
            attribute = super().parse_dense_int_or_fp_elements_attr(type)
        else:
            # A splat's value is encoded once, not once for each element.
            one = super().parse_dense_int_or_fp_elements_attr(TensorType(type.element_type, [1]))
            attribute = DenseIntOrFPElementsAttr(type, BytesAttr(one.data.data * count))
        self._resume_from(end)
        return attribute

    @cached_property
    def _handles(self) -> dict[str, str]:
        return {}

    def _parse_dialect_resource_handle(
        self, dialect_name: str, interface: OpAsmDialectInterface
    ) -> str:
        """xDSL renames a key that an earlier file has used, but then forgets that for its blob."""
        if (key := self.parse_identifier(context_msg=" for a resource")) not in self._handles:
            self._handles[key] = interface.declare_resource(key)
        return self._handles[key]

    def _unpack_bits(self, text: str, count: int) -> list[int]:
        """MLIR packs booleans eight to a byte."""
        data = bytes.fromhex(text[3:-1])
        if data in (b"\x00", b"\xff"):
            return [data[0] & 1] * count
        if len(data) != (expected := ceil_divide(count, 8)):
            self.raise_error(f"found {len(data)} bytes for {count} booleans, expected {expected}")
        return [data[i // 8] >> i % 8 & 1 for i in range(count)]

    def _parse_tensor_literal_element(self) -> Any:
        """A hexadecimal element of a float type is its bits, which is how -inf is written."""
        is_hexadecimal = self._current_token.text.startswith("0x")
        element, wanted = super()._parse_tensor_literal_element(), self._element_type
        if not (is_hexadecimal and isinstance(wanted, AnyFloat) and isinstance(element.value, int)):
            return element
        if element.value >> wanted.bitwidth:
            self.raise_error(
                f"expected at most the {wanted.bitwidth} bits of {wanted}", element.span
            )
        (value,) = wanted.unpack(element.value.to_bytes(wanted.size, "little"), 1)
        return replace(element, value=value)


def _splat(attribute: DenseIntOrFPElementsAttr) -> DenseIntOrFPElementsAttr | None:
    """Its first element alone, if all are the same."""
    data, count = attribute.data.data, len(attribute)
    if not count or data != (first := data[: len(data) // count]) * count:
        return None
    return DenseIntOrFPElementsAttr(TensorType(attribute.get_element_type(), [1]), BytesAttr(first))


def splat_value(attribute: DenseIntOrFPElementsAttr) -> IntegerAttr | FloatAttr | None:
    """Its one value, if all its elements are the same."""
    return None if (single := _splat(attribute)) is None else single.get_attrs()[0]


def resolved(attribute: Attribute | None) -> Attribute | None:
    """A `dense_resource` as the elements that its blob holds, after four bytes of alignment."""
    if not isinstance(attribute, DenseResourceAttr):
        return attribute
    blobs, declared = Builtin.get_interface(OpAsmDialectInterface), cast(Any, attribute.type)
    text = blobs and blobs.lookup(attribute.resource_handle.data)
    size = prod(declared.get_shape()) * declared.element_type.compile_time_size
    if not text or len(data := bytes.fromhex(text[2 + 2 * 4 :])) != size:
        raise TilewrightError(
            f"has no blob of {size:,} bytes for {attribute}; export it with its weights"
        )
    return DenseIntOrFPElementsAttr(declared, BytesAttr(data))


def print_elements(printer: Printer, attribute: DenseIntOrFPElementsAttr) -> None:
    """Prints `dense<...>`, without the type. xDSL decodes every element to see if they differ."""
    data, count, element_type = attribute.data.data, len(attribute), attribute.get_element_type()
    if (single := _splat(attribute) if count > 1 else attribute) is not None:
        single.print_without_type(printer)
    elif count > _LONGEST_LIST and getattr(element_type, "bitwidth", 64) in _BYTE_WIDTHS:
        printer.print_string(f'dense<"0x{data.hex().upper()}">')
    else:
        with printer.delimited("dense<", ">"):
            values, shape = attribute.get_values(), attribute.get_shape()
            attribute._print_dense_list(values, shape, printer)  # pyright: ignore[reportPrivateUsage]
