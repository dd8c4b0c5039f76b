"""`linalg`'s ops that stand for several. Those of static shape are decomposed on reading."""

from abc import ABC
from typing import Any, ClassVar, Self

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    I32,
    I64,
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    MemRefType,
    ShapedType,
    TensorType,
    i32,
    i64,
)
from xdsl.dialects.utils import verify_dynamic_index_list
from xdsl.dialects.utils.dynamic_index_list import DynamicIndexList
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    VarConstraint,
    base,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from tilewright.dialects.checked_op import op_named
from tilewright.dialects.memrefs import memref_type
from tilewright.dialects.upstream.linalg_named import parse_operands
from tilewright.dialects.upstream.syntax import parse_result_types, print_parts
from tilewright.dialects.upstream.verifiers import listed
from tilewright.dialects.upstream.verifiers.shapes import agree, sizes_of
from tilewright.hardware.tiling import ceil_divide


class Decomposable(IRDLOperation, ABC):
    @property
    def clauses(self) -> dict[str, Any] | None:
        """Its properties' values. None keeps the op: it is invalid, or has a dynamic size."""
        try:
            self.verify_()
        except VerifyException:
            return None
        values: dict[str, Any] = {
            name: found.value.data if isinstance(found, IntegerAttr) else found.get_values()
            for name, found in self.properties.items()
            if isinstance(found, IntegerAttr | DenseArrayBase)
        }
        shapes = [each.get_shape() for each in self.operand_types if isinstance(each, ShapedType)]
        lists = (*shapes, values.get("static_inner_tiles", ()))
        return None if any(DYNAMIC_INDEX in sizes for sizes in lists) else values


@op_named("linalg.softmax")
class SoftmaxOp(Decomposable):
    """`exp(x) / sum(exp(x))` along one dimension. It runs if its shape is static.

    ```mlir
    func.func @rows(%x: memref<4x8xf32>, %y: memref<4x8xf32>) {
      linalg.softmax dimension(1) ins(%x : memref<4x8xf32>) outs(%y : memref<4x8xf32>)
      return
    }
    ```
    """

    input = operand_def(TensorType | MemRefType)
    output = operand_def(TensorType | MemRefType)
    res = var_result_def(TensorType)
    dimension = prop_def(IntegerAttr[I64])

    def verify_(self) -> None:
        given, out = (sizes_of(memref_type(value).get_shape()) for value in self.operands)
        if not agree(given, out):
            raise VerifyException(f"has ({listed(self.operand_types)}), expected one shape")
        if (dim := self.dimension.value.data) not in range(len(given)):
            raise VerifyException(f"has the dimension {dim}, expected one of {len(given)}, from 0")
        if self.result_types != (self.output.type,) * isinstance(self.output.type, TensorType):
            raise VerifyException("expected a result like its output, if that is a tensor")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes, _ = parser.parse_optional_attr_dict(), parser.parse_keyword("dimension")
        with parser.in_parens():
            dimension = IntegerAttr(parser.parse_integer(), i64)
        inputs, out = parse_operands(parser)
        return cls.create(
            operands=[*inputs, out],
            result_types=parse_result_types(parser),
            properties={"dimension": dimension},
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        print_parts(printer, self.attributes, f" dimension({self.dimension.value.data})")
        _print_operands(printer, self)


class Packing(Decomposable, ABC):
    DEST: ClassVar = VarConstraint("DEST", base(TensorType))

    result = result_def(DEST)
    outer_dims_perm = opt_prop_def(DenseArrayBase.constr(i64))
    inner_dims_pos = prop_def(DenseArrayBase.constr(i64))
    static_inner_tiles = prop_def(DenseArrayBase.constr(i64))

    custom_directives = (DynamicIndexList,)

    def check_shapes(self, plain: MemRefType, packed: MemRefType, may_pad: bool) -> None:
        shape, rank = sizes_of(plain.get_shape()), plain.get_num_dims()
        dims = self.inner_dims_pos.get_values()
        tiles = sizes_of(self.static_inner_tiles.get_values())
        order = self.outer_dims_perm.get_values() if self.outer_dims_perm else range(rank)
        if sorted(order) != list(range(rank)):
            raise VerifyException(f"has [{listed(order)}], expected a permutation of {rank}")
        if len({*dims} & {*order}) != len(dims) or len(tiles) != len(dims):
            raise VerifyException(f"expected {len(tiles)} different inner_dims_pos, below {rank}")
        for dim, tile in zip(dims, tiles, strict=True):
            if tile is not None and tile <= 0:
                raise VerifyException(f"has a tile of {tile}, expected a positive size")
            if (size := shape[dim]) and tile and size % tile and not may_pad:
                raise VerifyException(f"cuts {size} into tiles of {tile}, expected a padding_value")
            shape[dim] = None if size is None or tile is None else ceil_divide(size, tile)
        expected = [*(shape[dim] for dim in order), *tiles]
        if not agree(expected, found := sizes_of(packed.get_shape())):
            raise VerifyException(f"has the sizes [{listed(found)}], expected [{listed(expected)}]")
        if plain.element_type != packed.element_type:
            raise VerifyException("expected a source and a result of one element type")


_TILING = (
    "(`outer_dims_perm` `=` $outer_dims_perm^)? `inner_dims_pos` `=` $inner_dims_pos "
    "`inner_tiles` `=` custom<DynamicIndexList>($inner_tiles, $static_inner_tiles) "
    "`into` $dest attr-dict `:` type($source) `->` type($dest)"
)


@op_named("linalg.pack")
class PackOp(Packing):
    """Cuts a tensor into tiles, whose dimensions come last. It runs if its sizes are static.

    ```mlir
    func.func @tiles(%x: tensor<6xf32>, %out: tensor<2x4xf32>, %pad: f32) {
      %r = linalg.pack %x padding_value(%pad : f32) inner_dims_pos = [0] inner_tiles = [4]
        into %out : tensor<6xf32> -> tensor<2x4xf32>
      return
    }
    ```
    """

    source = operand_def(TensorType)
    dest = operand_def(Packing.DEST)
    padding = opt_operand_def()
    inner_tiles = var_operand_def(IndexType)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    assembly_format = f"$source (`padding_value` `(` $padding^ `:` type($padding) `)`)? {_TILING}"

    def verify_(self) -> None:
        plain, tiles = memref_type(self.source), self.static_inner_tiles.get_values()
        verify_dynamic_index_list(tiles, self.inner_tiles, DYNAMIC_INDEX)
        self.check_shapes(plain, memref_type(self.dest), may_pad=self.padding is not None)
        if self.padding and self.padding.type != plain.element_type:
            raise VerifyException(f"pads with {self.padding.type}, expected {plain.element_type}")


@op_named("linalg.unpack")
class UnpackOp(Packing):
    """The inverse of `linalg.pack`, which drops any padding. It runs if its sizes are static.

    ```mlir
    func.func @whole(%x: tensor<2x4xf32>, %out: tensor<6xf32>) {
      %r = linalg.unpack %x inner_dims_pos = [0] inner_tiles = [4]
        into %out : tensor<2x4xf32> -> tensor<6xf32>
      return
    }
    ```
    """

    source = operand_def(TensorType)
    dest = operand_def(Packing.DEST)
    inner_tiles = var_operand_def(IndexType)

    assembly_format = f"$source {_TILING}"

    def verify_(self) -> None:
        tiles = self.static_inner_tiles.get_values()
        verify_dynamic_index_list(tiles, self.inner_tiles, DYNAMIC_INDEX)
        self.check_shapes(memref_type(self.dest), memref_type(self.source), may_pad=True)


class Winograd(Decomposable, ABC):
    FMRS: ClassVar = ("F_2_3", "F_4_3", "F_2_5")
    """F(m, r) gives m outputs of a filter of length r. `fmr` is a position among these."""
    RANKS: ClassVar[tuple[int, int]]

    input = operand_def(TensorType)
    output = operand_def(TensorType)
    result = result_def(TensorType)
    fmr = prop_def(IntegerAttr[I32])

    def verify_(self) -> None:
        if (fmr := self.fmr.value.data) not in range(len(self.FMRS)):
            raise VerifyException(f"has the fmr {fmr}, expected 0, 1 or 2")
        if tuple(memref_type(each).get_num_dims() for each in self.operands) != self.RANKS:
            raise VerifyException(
                f"has ({listed(self.operand_types)}), expected the ranks {listed(self.RANKS)}"
            )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def clause(word: str) -> object:
            parser.parse_keyword(word)
            with parser.in_parens():
                return parser.parse_optional_identifier() or parser.parse_integer()

        attributes, position = parser.parse_optional_attr_dict(), parser.pos
        if parser.parse_optional_keyword("m"):  # As older versions of MLIR print it.
            with parser.in_parens():
                outputs = parser.parse_integer()
            name = f"F_{outputs}_{clause('r')}"
        else:
            name = clause("fmr")
        if name not in cls.FMRS:
            parser.raise_error(f"found {name}, expected one of {listed(cls.FMRS)}", position)
        inputs, out = parse_operands(parser)
        return cls.create(
            operands=[*inputs, out],
            result_types=parse_result_types(parser),
            properties={"fmr": IntegerAttr(cls.FMRS.index(name), i32)},
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        print_parts(printer, self.attributes, f" fmr({self.FMRS[self.fmr.value.data]})")
        _print_operands(printer, self)


@op_named("linalg.winograd_filter_transform")
class WinogradFilterTransformOp(Winograd):
    """`G g Gᵀ` for each filter and channel, from FHWC to HWCF. It runs if its shapes are static.

    ```mlir
    func.func @filters(%w: tensor<2x3x3x5xf32>, %out: tensor<4x4x5x2xf32>) {
      %r = linalg.winograd_filter_transform fmr(F_2_3) ins(%w : tensor<2x3x3x5xf32>)
        outs(%out : tensor<4x4x5x2xf32>) -> tensor<4x4x5x2xf32>
      return
    }
    ```
    """

    RANKS: ClassVar = (4, 4)


@op_named("linalg.winograd_input_transform")
class WinogradInputTransformOp(Winograd):
    """`Bᵀ d B` for each overlapping tile of an NHWC image. It runs if its shapes are static.

    The result's dimensions are two within a tile, two that number the tiles, N and C.

    ```mlir
    func.func @tiles(%x: tensor<1x6x4x5xf32>, %out: tensor<4x4x2x1x1x5xf32>) {
      %r = linalg.winograd_input_transform fmr(F_2_3) ins(%x : tensor<1x6x4x5xf32>)
        outs(%out : tensor<4x4x2x1x1x5xf32>) -> tensor<4x4x2x1x1x5xf32>
      return
    }
    ```
    """

    RANKS: ClassVar = (4, 6)


@op_named("linalg.winograd_output_transform")
class WinogradOutputTransformOp(Winograd):
    """Adds `Aᵀ y A` for each tile to an NHWF image. It runs if its shapes are static.

    ```mlir
    func.func @image(%y: tensor<4x4x2x1x1x3xf32>, %out: tensor<1x4x2x3xf32>) {
      %r = linalg.winograd_output_transform fmr(F_2_3) ins(%y : tensor<4x4x2x1x1x3xf32>)
        outs(%out : tensor<1x4x2x3xf32>) -> tensor<1x4x2x3xf32>
      return
    }
    ```
    """

    RANKS: ClassVar = (6, 4)


WINOGRAD_OPS = (WinogradFilterTransformOp, WinogradInputTransformOp, WinogradOutputTransformOp)


def _print_operands(printer: Printer, op: Decomposable) -> None:
    for keyword, value in zip(("ins", "outs"), op.operands, strict=True):
        print_parts(printer, f" {keyword}(", value, f" : {value.type})")
    print_parts(printer, *(f" -> {each}" for each in op.result_types))
