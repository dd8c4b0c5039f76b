"""The `linalg` dialect, with its named contractions.

xDSL has only `linalg.matmul`, and drops its indexing maps and the casts in its body.
"""

from abc import ABC
from collections.abc import Sequence
from functools import partial
from typing import ClassVar, Self

from xdsl.dialects.builtin import (
    AffineMapAttr,
    AnyFloat,
    ArrayAttr,
    ComplexType,
    DictionaryAttr,
    IndexType,
    IntegerType,
    StringAttr,
    TensorType,
)
from xdsl.dialects.linalg import Linalg, ops
from xdsl.dialects.linalg.abstract_ops import (
    LinalgStructuredOperation,
    NamedOperation,
)
from xdsl.dialects.linalg.attrs import IteratorType, IteratorTypeAttr
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap
from xdsl.irdl import irdl_op_definition, opt_prop_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa
from xdsl.utils.type import get_element_type_or_self

from tilewright.dialects.upstream.extension import (
    extended,
    hidden_properties,
    subclass,
)
from tilewright.dialects.upstream.linalg_composites import WINOGRAD_OPS, PackOp, SoftmaxOp, UnpackOp
from tilewright.dialects.upstream.linalg_named import (
    CAST_UNSIGNED,
    ElementwiseKindAttr,
    ReduceOp,
    TypeFunctionAttr,
    multiply_add,
    named_ops,
    parse_groups,
    read_as,
)
from tilewright.dialects.upstream.linalg_stock import STOCK_OPS
from tilewright.dialects.upstream.payloads import region_of
from tilewright.dialects.upstream.syntax import (
    parse_result_types,
    parse_typed_operands,
    print_parts,
)

_NUMBER = AnyFloat | IntegerType | IndexType | ComplexType

# Each op's loops, and the subscripts of its two inputs and its output.
_SUBSCRIPTS = {
    "matmul": ("m n k", "m k, k n, m n"),
    "batch_matmul": ("b m n k", "b m k, b k n, b m n"),
    "batch_reduce_matmul": ("b m n k", "b m k, b k n, m n"),
    "matvec": ("m k", "m k, k, m"),
    "vecmat": ("n k", "k, k n, n"),
    "batch_matvec": ("b m k", "b m k, b k, b m"),
    "batch_vecmat": ("b n k", "b k, b k n, b n"),
    "dot": ("k", "k, k, "),
    "mmt4d": ("m n k i j l", "m k i l, n k j l, m n i j"),
    "batch_mmt4d": ("b m n k i j l", "b m k i l, b n k j l, b m n i j"),
    "conv_1d": ("w x", "w+x, x, w"),
    "conv_2d": ("h w y x", "h+y w+x, y x, h w"),
    "conv_3d": ("d h w z y x", "d+z h+y w+x, z y x, d h w"),
    "contract": ("", ", , "),
}
_WITH_OWN_MAPS = ("matmul", "batch_matmul", "batch_reduce_matmul", "contract")

# MLIR 22 writes these as the plain op with indexing maps.
_TRANSPOSED = {
    "matmul_transpose_a": ("matmul", "k m, k n, m n"),
    "matmul_transpose_b": ("matmul", "m k, n k, m n"),
    "batch_matmul_transpose_a": ("batch_matmul", "b k m, b k n, b m n"),
    "batch_matmul_transpose_b": ("batch_matmul", "b m k, b n k, b m n"),
}


def _maps(loops: str, subscripts: str) -> ArrayAttr[AffineMapAttr]:
    dims = {name: AffineExpr.dimension(i) for i, name in enumerate(loops.split())}

    def subscript(text: str) -> AffineExpr:
        return sum((dims[name] for name in text.split("+")), AffineExpr.constant(0))

    return ArrayAttr(
        AffineMapAttr(AffineMap(len(dims), 0, tuple(map(subscript, operand.split()))))
        for operand in subscripts.split(",")
    )


class Contraction(NamedOperation, ABC):
    """`out += cast(a) * cast(b)`, at every point of the loops."""

    DEFAULT_MAPS: ClassVar[ArrayAttr[AffineMapAttr]] = ArrayAttr[AffineMapAttr]([])

    def get_indexing_maps(self) -> ArrayAttr[AffineMapAttr]:
        maps = self.properties.get("indexing_maps", self.DEFAULT_MAPS)
        if not isa(maps, ArrayAttr[AffineMapAttr]) or len(maps) != 3:
            raise VerifyException(f"has the indexing maps {maps}, expected three affine maps")
        return maps

    def get_default_indexing_maps(self) -> Sequence[AffineMap]:
        return [found.data for found in self.get_indexing_maps()]

    def get_iterator_types(self) -> ArrayAttr[IteratorTypeAttr]:
        output = self.get_default_indexing_maps()[-1]
        return ArrayAttr(
            IteratorTypeAttr.parallel() if is_kept else IteratorTypeAttr.reduction()
            for is_kept in output.used_dims_bit_vector()
        )

    @classmethod
    def of(
        cls, inputs: Sequence[SSAValue], out: SSAValue, maps: Attribute | None, is_unsigned: bool
    ) -> "Contraction":
        cast = CAST_UNSIGNED if is_unsigned else None
        return cls.build(
            operands=[inputs, [out]],
            result_types=[[out.type] * isinstance(out.type, TensorType)],
            properties={"indexing_maps": maps, "cast": cast},
            regions=[cls.get_hidden_region(inputs, [out], is_unsigned)],
        )

    @classmethod
    def get_hidden_region(
        cls, inputs: Sequence[SSAValue], outputs: Sequence[SSAValue], is_unsigned: bool = False
    ) -> Region:
        return region_of([*inputs, *outputs], partial(multiply_add, is_unsigned=is_unsigned))

    def verify_(self) -> None:
        if (len(self.inputs), len(self.outputs)) != (2, 1):
            raise VerifyException("expected two inputs and one output")
        LinalgStructuredOperation.verify_(self)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.parse_with_maps(parser, cls.DEFAULT_MAPS)

    @classmethod
    def parse_with_maps(cls, parser: Parser, maps: Attribute) -> Self:
        has_own_maps = cls.name.removeprefix("linalg.") in _WITH_OWN_MAPS
        if has_own_maps and parser.parse_optional_keyword("indexing_maps"):
            parser.parse_punctuation("=")
            maps = parser.parse_attribute()
        position, attributes = parser.pos, parser.parse_optional_attr_dict()
        groups = parse_groups(parser)
        attributes |= parser.parse_optional_attr_dict()
        if [len(group) for group in groups] != [2, 1]:
            parser.raise_error("expected two inputs and one output", position)
        operands = (value.type for group in groups for value in group)
        if not all(isa(get_element_type_or_self(t), _NUMBER) for t in operands):
            parser.raise_error("expected integer, real or complex elements", position)
        cast = attributes.pop("cast", None) if has_own_maps else None
        maps = attributes.pop("indexing_maps", maps)
        is_unsigned = cast == CAST_UNSIGNED
        return cls.build(
            operands=groups,
            result_types=[parse_result_types(parser)],
            properties={"indexing_maps": maps if has_own_maps else None, "cast": cast},
            attributes=attributes,
            regions=[cls.get_hidden_region(groups[0], groups[1], is_unsigned)],
        )

    def print(self, printer: Printer) -> None:
        if (maps := self.get_indexing_maps()) != self.DEFAULT_MAPS:
            printer.print_string(f" indexing_maps = {maps}")
        cast = {name: value for name, value in self.properties.items() if name == "cast"}
        cache = ["linalg.memoized_indexing_maps"]
        printer.print_op_attributes(cast | self.attributes, reserved_attr_names=cache)
        for keyword, operands in (("ins", self.inputs), ("outs", self.outputs)):
            print_parts(printer, f" {keyword}(", operands, " : ", operands.types, ")")
        if self.results:
            printer.print_string(f" -> {self.results[0].type}")


class MatmulOp(Contraction, ops.MatmulOp):
    DEFAULT_MAPS = _maps(*_SUBSCRIPTS["matmul"])

    def verify_(self) -> None:
        with hidden_properties(self, ["cast"]):
            ops.MatmulOp.verify_(self)
        super().verify_()


def _define(name: str) -> type[Contraction]:
    loops, subscripts = _SUBSCRIPTS[name]
    a, b, out = (f"[{', '.join(operand.split())}]" for operand in subscripts.split(","))
    meaning = f"`out{out} += a{a} * b{b}`" if loops else "`out += a * b` through `indexing_maps`"
    members: dict[str, object] = {
        "name": f"linalg.{name}",
        "__doc__": f"{meaning}, written `linalg.{name} ins(%a, %b : ...) outs(%out : ...)`.",
        "DEFAULT_MAPS": _maps(loops, subscripts) if loops else Contraction.DEFAULT_MAPS,
    }
    if name in _WITH_OWN_MAPS:
        members["indexing_maps"] = opt_prop_def(ArrayAttr[AffineMapAttr])
        members["cast"] = opt_prop_def(TypeFunctionAttr)
    annotations = {"DEFAULT_MAPS": "ClassVar"}
    return irdl_op_definition(subclass(Contraction, {**members, "__annotations__": annotations}))


CONTRACTIONS = {"matmul": MatmulOp} | {
    name: _define(name) for name in _SUBSCRIPTS if name != "matmul"
}


def _transposed(name: str) -> type[Operation]:
    plain, subscripts = _TRANSPOSED[name]
    parse = partial(
        CONTRACTIONS[plain].parse_with_maps, maps=_maps(_SUBSCRIPTS[plain][0], subscripts)
    )
    return read_as(f"linalg.{name}", parse, f"linalg.{plain}")


class GenericOp(ops.GenericOp):
    """Its first dictionary may be an alias, and its results may stand in parentheses."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position, trait = parser.pos, parser.parse_attribute()
        given = dict(trait.data) if isinstance(trait, DictionaryAttr) else {}
        names = ("indexing_maps", "iterator_types", "doc", "library_call")
        properties = {name: given.pop(name) for name in names if name in given}
        if (
            not isa(kinds := properties.get("iterator_types"), ArrayAttr)
            or "indexing_maps" not in properties
        ):
            parser.raise_error("expected indexing_maps and iterator_types", position)
        properties["iterator_types"] = ArrayAttr(
            IteratorTypeAttr(IteratorType(kind.data)) if isinstance(kind, StringAttr) else kind
            for kind in kinds
        )
        groups: list[Sequence[SSAValue]] = [(), ()]
        for at, keyword in enumerate(("ins", "outs")):
            if parser.parse_optional_keyword(keyword):
                with parser.in_parens():
                    groups[at] = (
                        ()
                        if parser.lexer.input.content[parser.pos] == ")"
                        else parse_typed_operands(parser)
                    )
        if parser.parse_optional_keyword("attrs"):
            parser.parse_punctuation("=")
            given |= parser.parse_optional_attr_dict()
        body, results = parser.parse_region(), parse_result_types(parser)
        while results and parser.parse_optional_punctuation(","):
            results.append(parser.parse_type())
        return cls.build(
            operands=groups,
            result_types=[results],
            properties=properties,
            attributes=given,
            regions=[body],
        )


DIALECT = extended(
    Linalg,
    [
        *STOCK_OPS,
        *CONTRACTIONS.values(),
        *(GenericOp, PackOp, ReduceOp, SoftmaxOp, UnpackOp, *WINOGRAD_OPS),
        *named_ops(),
        *map(_transposed, _TRANSPOSED),
    ],
    [TypeFunctionAttr, ElementwiseKindAttr],
)
