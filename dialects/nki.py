"""The `nki` dialect: a kernel as its author wrote it.

Ops mirror `nki.isa`. They have the same names, take operands in the order of the Python
signature with `dst` first, and hold keyword arguments as properties. An operand is a memref, or
a view of one made by `memref.subview` or `nki.ap`. Tiles are allocated in the memory spaces
`"sbuf"` and `"psum"`, with partitions as their first dimension; no memory space means HBM.

In the custom syntax, the types after the colon may be left out.
"""

from abc import ABC
from typing import Self

from xdsl.dialects.builtin import (
    ArrayAttr,
    BoolAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    StringAttr,
)
from xdsl.ir import Attribute, Dialect
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import Pure

from tilewright.dialects.affine_syntax import InlineParser, InlinePrinter
from tilewright.dialects.memrefs import (
    element_type_of,
    folded_shape,
    memory_of,
    memref_type,
    static_shape,
)
from tilewright.dialects.neuron.base import NeuronOp, TileOp, resolve
from tilewright.dialects.neuron.kinds import (
    DmaCopyKind,
    MatmulKind,
    MemsetKind,
    TensorCopyKind,
    TensorTensorKind,
    is_double_row,
)
from tilewright.dialects.neuron.properties import (
    FALSE,
    ZERO,
    Expression,
    Integers,
    check_expression,
    expression,
    expression_attribute,
    integers,
    pairs,
    parse_pairs,
    print_pairs,
)
from tilewright.hardware.neuron.matmul import Matmul, MatmulMode, SparseMatmul
from tilewright.hardware.neuron.tiles import check_partition_count, check_partition_step
from tilewright.hardware.strides import Pair
from tilewright.support.diagnostics import TilewrightError

PERF_MODES = ("none", "double_row")
_ANY_ENGINE = StringAttr("unknown")


class NkiOp(TileOp, ABC):
    """An instruction whose operands are memrefs or views."""

    def tile_shape(self, name: str) -> tuple[int, ...]:
        return static_shape(self.operand_type(name))

    def chosen_engine(self) -> str | None:
        return None

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands: list[UnresolvedOperand] = []
        for name in cls.operand_names():
            parser.parse_keyword(name)
            with parser.in_parens():
                operands.append(parser.parse_unresolved_operand())
        entries = parser.parse_optional_attr_dict()
        if not parser.parse_optional_punctuation(":"):
            return cls.from_dictionary([resolve(parser, o, None) for o in operands], entries)
        position = parser.pos
        types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        return cls.from_dictionary(parser.resolve_operands(operands, types, position), entries)

    def print(self, printer: Printer) -> None:
        for name in self.operand_names():
            printer.print_string(f" {name}")
            printer.print_operands([self.operand(name)])
        self.print_dictionary(printer)
        printer.print_string(" : ")
        printer.print_list(self.operand_types, printer.print_attribute)


class EngineOp(NkiOp, ABC):
    """An instruction whose engine the author may choose."""

    engine = prop_def(StringAttr, default_value=_ANY_ENGINE)

    def chosen_engine(self) -> str | None:
        return None if self.engine == _ANY_ENGINE else self.engine.data


@irdl_op_definition
class DmaCopyOp(DmaCopyKind, NkiOp):
    """Copies a tensor between or within HBM and SBUF.

    `dst.flat[:] = src.flat`, rounded to `dst`'s element type. The shapes may differ, but not
    the number of elements. Neither operand may be in PSUM. A tile may start at any partition.

    ```mlir
    func.func @load(%x: memref<128x512xf32>) {
      %tile = memref.alloc() : memref<128x512xbf16, "sbuf">
      nki.dma_copy dst(%tile) src(%x)
      return
    }
    ```
    """

    name = "nki.dma_copy"


@irdl_op_definition
class TensorCopyOp(TensorCopyKind, EngineOp):
    """Copies a tile between or within SBUF and PSUM.

    `dst[p, :] = src[p, :]`, rounded to `dst`'s element type. Both have the same number of
    partitions and the same free size. `engine` is `"vector"`, `"scalar"` (from trn2) or
    `"gpsimd"` (SBUF only); left out, the compiler chooses.

    ```mlir
    func.func @drain(%out: memref<128x512xbf16, "sbuf">, %sum: memref<128x512xf32, "psum">) {
      nki.tensor_copy dst(%out) src(%sum) {engine = "scalar"}
      return
    }
    ```
    """

    name = "nki.tensor_copy"


@irdl_op_definition
class MemsetOp(MemsetKind, EngineOp):
    """Fills a tile in SBUF or PSUM with a constant.

    `dst[...] = value`, rounded to `dst`'s element type. An integer tile takes only a value that
    it can hold. `engine` is `"vector"` or `"gpsimd"` (SBUF only).

    ```mlir
    func.func @clear(%tile: memref<128x512xbf16, "sbuf">) {
      nki.memset dst(%tile) {value = 0.0}
      return
    }
    ```
    """

    name = "nki.memset"


@irdl_op_definition
class TensorTensorOp(TensorTensorKind, EngineOp):
    """Combines two tiles, element by element.

    `dst = numpy.<op>(data1, data2)`, computed in float32 and rounded to `dst`'s element type.
    `op` is `add`, `subtract`, `multiply`, `divide`, `maximum`, `minimum`, `equal`, `not_equal`,
    `less`, `less_equal`, `greater`, `greater_equal`, `logical_and`, `logical_or` or
    `logical_xor`; or `bitwise_and`, `bitwise_or` or `bitwise_xor`, which work on the bits of one
    integer type. All three tiles have the same number of partitions and the same free size, and
    at most one input is in PSUM. `engine` is `"vector"` or `"gpsimd"` (SBUF only).

    ```mlir
    func.func @add(%total: memref<128x512xf32, "sbuf">, %sum: memref<128x512xf32, "psum">) {
      nki.tensor_tensor dst(%total) data1(%total) data2(%sum) {op = "add"}
      return
    }
    ```
    """

    name = "nki.tensor_tensor"


class MatmulOpBase(MatmulKind, NkiOp, ABC):
    """The keyword arguments of the dense and the sparse matmul."""

    is_stationary_onezero = prop_def(BoolAttr, default_value=FALSE)
    is_moving_onezero = prop_def(BoolAttr, default_value=FALSE)
    accumulate = opt_prop_def(BoolAttr)
    tile_position = opt_prop_def(Integers)
    tile_size = opt_prop_def(Integers)
    perf_mode = prop_def(StringAttr, default_value=StringAttr(PERF_MODES[0]))

    def mode(self) -> MatmulMode:
        position = () if self.tile_position is None else integers(self.tile_position)
        size = () if self.tile_size is None else integers(self.tile_size)
        if bool(position) != bool(size):
            raise TilewrightError(
                "has one of tile_position and tile_size, expected both or neither"
            )
        return MatmulMode(
            is_transpose=bool(self.is_transpose),
            is_stationary_onezero=bool(self.is_stationary_onezero),
            is_moving_onezero=bool(self.is_moving_onezero),
            double_row=is_double_row(self.perf_mode, PERF_MODES),
            tile_position=position or MatmulMode.tile_position,
            tile_size=size or MatmulMode.tile_size,
        )


@irdl_op_definition
class NcMatmulOp(MatmulOpBase):
    """Multiplies two SBUF tiles into PSUM on the Tensor engine.

    `dst[M, N] = stationary[K, M].T @ moving[K, N]`, summed in float32. K and M are at most 128.
    N is at most 512, and `dst` lies in one PSUM bank; trn3 takes all eight. f32 and tf32 pair
    only with each other. `dst` is f32, or also bf16 on trn3.

    - `accumulate = false` overwrites, and `true` adds onto what an earlier matmul wrote. Left
      out, each element's first write overwrites and later ones add.
    - `perf_mode = "double_row"` takes fp8 tiles `[K, 2, M]` and `[K, 2, N]` and sums over both
      leading axes. It needs trn2 or later.
    - `is_transpose = true` promises that `moving` is the identity. From trn2 the result is a
      bit-exact `stationary.T`, and `dst` may have `stationary`'s type.
    - `tile_size = [rows, 128]` and `tile_position = [row, 0]` use a band of the array's rows.
    - `is_stationary_onezero` and `is_moving_onezero` promise that a tile holds only 0 and 1.

    ```mlir
    func.func @product(%w: memref<128x64xbf16, "sbuf">, %x: memref<128x512xbf16, "sbuf">) {
      %sum = memref.alloc() : memref<64x512xf32, "psum">
      nki.nc_matmul dst(%sum) stationary(%w) moving(%x)
      return
    }
    ```
    """

    name = "nki.nc_matmul"

    dst = operand_def(MemRefType)
    stationary = operand_def(MemRefType)
    moving = operand_def(MemRefType)

    def instruction(self) -> Matmul:
        return Matmul(self.tile("dst"), self.tile("stationary"), self.tile("moving"), self.mode())


@irdl_op_definition
class NcMatmulSparseOp(MatmulOpBase):
    """Multiplies compressed weights by a dense tile. Its meaning is reconstructed.

    With `t` the 4-bit tag of `stationary[p, m]`,
    `dst[m, n] = sum over p of stationary[p, m] * moving[32 * (t >> 2) + p % 32, t & 3, n]`.
    `moving` comes first, unlike in `nki.nc_matmul`. It is `[128, compress_ratio, N]`, with a
    ratio of 2, 3 or 4. `stationary` is `[128, M]`, with M a multiple of 4, and `tags` is
    `[128, M / 4]` of ui16. It needs trn2 or later, and has no mask and no `double_row`.

    Types, sizes and the other properties are as for `nki.nc_matmul`. The IR carries
    `is_transpose`, row tiles and fewer than 128 partitions, but the interpreter refuses them.

    ```mlir
    func.func @product(%x: memref<128x4x512xtf32, "sbuf">, %w: memref<128x128xtf32, "sbuf">,
                       %t: memref<128x32xui16, "sbuf">) {
      %sum = memref.alloc() : memref<128x512xf32, "psum">
      nki.nc_matmul_sparse dst(%sum) moving(%x) stationary(%w) tags(%t) {compress_ratio = 4}
      return
    }
    ```
    """

    name = "nki.nc_matmul_sparse"

    dst = operand_def(MemRefType)
    moving = operand_def(MemRefType)
    stationary = operand_def(MemRefType)
    tags = operand_def(MemRefType)
    compress_ratio = prop_def(IntegerAttr)

    def instruction(self) -> SparseMatmul:
        dst, stationary, moving, tags = map(self.tile, ("dst", "stationary", "moving", "tags"))
        ratio = self.compress_ratio.value.data
        return SparseMatmul(dst, stationary, moving, self.mode(), tags, ratio)


@irdl_op_definition
class ApOp(NeuronOp):
    """Views a tensor through an access pattern.

    `view[i, j, ...] = source.flat[offset + i * step0 + j * step1 + ...]`, for `[step, count]`
    pairs, outermost first. The view's shape is the list of counts. If its element type differs
    from the source's, it reads the same bytes as that type, and counts in its elements.
    `offset` is an integer or an affine expression of index values.

    The source is a whole tensor or a contiguous view. On chip, the first pair walks partitions,
    so its step is the source's free size, and the other pairs stay inside a partition.

    ```mlir
    func.func @lanes(%x: memref<1024x512xf32>, %k: index) {
      %view = nki.ap %x [[512, 128], [65536, 4], [1, 512]] offset(%k * 262144)
        : memref<1024x512xf32> to memref<128x4x512xf32>
      return
    }
    ```
    """

    name = "nki.ap"

    source = operand_def(MemRefType)
    symbols = var_operand_def(IndexType)
    view = result_def(MemRefType)
    pattern = prop_def(ArrayAttr[Integers])
    offset = prop_def(Expression, default_value=ZERO)

    traits = traits_def(Pure())

    @property
    def pairs(self) -> tuple[Pair, ...]:
        return pairs(self.pattern)

    def check(self) -> None:
        source, view = memref_type(self.source), memref_type(self.view)
        check_expression("offset", self.offset, len(self.symbols))
        counts = [pair.length for pair in self.pairs]
        if list(static_shape(view)) != counts:
            raise TilewrightError(
                f"has a result of shape {list(view.get_shape())}, "
                f"expected the pattern's counts, {counts}"
            )
        if (memory := memory_of(source)) is not memory_of(view):
            raise TilewrightError(
                f"has a result in {memory_of(view)}, expected {memory} as for its source"
            )
        viewed = element_type_of(view.element_type)
        if memory.is_on_chip:
            check_partition_count("source", source.get_shape())
            check_partition_step("pattern", self.pairs[0].step, folded_shape(source, 2, viewed)[1])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        inline = InlineParser(parser)
        source = parser.parse_unresolved_operand()
        entries: dict[str, Attribute] = {"pattern": parse_pairs(parser)}
        if parser.parse_optional_keyword("offset"):
            with parser.in_parens():
                entries["offset"] = expression_attribute(inline.expression(), len(inline.symbols))
        entries |= parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        operands = [parser.resolve_operand(source, parser.parse_type()), *inline.symbols]
        parser.parse_keyword("to")
        return cls.from_dictionary(operands, entries, [parser.parse_type()])

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.source)
        printer.print_string(" ")
        print_pairs(printer, self.pattern)
        if self.offset != ZERO:
            printer.print_string(" offset")
            with printer.in_parens():
                InlinePrinter(printer, self.symbols).expression(expression(self.offset))
        self.print_dictionary(printer, elided=["pattern", "offset"])
        printer.print_string(f" : {self.source.type} to {self.view.type}")


NKI = Dialect(
    "nki",
    [NcMatmulSparseOp, NcMatmulOp, DmaCopyOp, TensorCopyOp, MemsetOp, TensorTensorOp, ApOp],
)
