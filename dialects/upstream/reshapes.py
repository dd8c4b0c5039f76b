"""`expand_shape` as it was written before MLIR 19."""

import re
from typing import Self

from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseArrayBase, ShapedType, i64
from xdsl.ir import Operation
from xdsl.parser import Parser

from tilewright.dialects.upstream.syntax import parse_conversion

_HAS_OUTPUT_SHAPE = re.compile(r"(?:[^:{]|:\s*i64)*output_shape")


class OptionalOutputShape(Operation):
    """Without `output_shape`, the result's type gives the shape, which must be static."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        if _HAS_OUTPUT_SHAPE.match(parser.lexer.input.content, parser.pos):
            return super().parse(parser)
        source, reassociation = parser.parse_unresolved_operand(), parser.parse_attribute()
        attributes, operand = parse_conversion(parser, source, "into")
        position, result = parser.pos, parser.parse_type()
        if not isinstance(result, ShapedType) or DYNAMIC_INDEX in result.get_shape():
            parser.raise_error(f"found {result}, expected a static shape or output_shape", position)
        shape = DenseArrayBase.from_list(i64, result.get_shape())
        return cls.create(
            operands=[operand],
            result_types=[result],
            properties={"reassociation": reassociation, "static_output_shape": shape},
            attributes=attributes,
        )
