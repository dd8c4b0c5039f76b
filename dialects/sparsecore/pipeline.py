"""The pipeline: a grid of steps, each with blocks that are copied in and out for it."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    ArrayAttr,
    DenseArrayBase,
    IndexType,
    MemRefType,
    StringAttr,
    i64,
)
from xdsl.dialects.utils import (
    get_dynamic_index_list,
    split_dynamic_index_list,
    verify_dynamic_index_list,
)
from xdsl.ir import Region, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr, AffineMap, AffineSymExpr
from xdsl.irdl import AttrSizedOperandSegments, prop_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from tilewright.dialects.affine_syntax import parse_expression, position_in, print_expression
from tilewright.dialects.checked_op import op_named, parse_value, resolve
from tilewright.dialects.memrefs import name_of
from tilewright.dialects.sparsecore.kernels import ScopeOp, axis_named, kernel_of
from tilewright.dialects.sparsecore.types import elements_of, shape_of, show_shape, space_of
from tilewright.dialects.upstream.syntax import parse_block
from tilewright.hardware.sparsecore.memories import TABLE_SPACES, Space, check_space
from tilewright.hardware.sparsecore.meshes import PIPELINE_BUFFERS, MeshAxis
from tilewright.support.diagnostics import TilewrightError, one_of

PARALLEL, ARBITRARY = _SEMANTICS = ("parallel", "arbitrary")


class Dimension(NamedTuple):
    size: SSAValue | int
    semantics: str


class Stream(NamedTuple):
    """One operand of a pipeline."""

    array: SSAValue
    block: SSAValue
    """The body's argument."""
    index_map: AffineMap
    """From the grid's indices and the pipeline's symbols to block numbers."""
    is_input: bool


@op_named("sparsecore.pipeline")
class PipelineOp(ScopeOp):
    """Walks a grid in row-major order, copying blocks in before each step and out after it.

    Subscripts are affine, and count blocks: `%x[%i, 0]` starts at row `%i` times the block's rows.
    Only the part of a block that lies inside the array is copied. While an operand's subscripts
    stay the same from one step to the next, its block stays where it is, so an output can gather
    a sum. An output block starts unwritten. Each operand takes two buffers, so that copies overlap
    the body.

    `over` names the mesh axes among which the grid is split; members along another axis repeat
    each other's steps. The first `parallel` dimension that their number divides is cut into
    contiguous runs, or else the largest. An `arbitrary` dimension is never cut.

    ```mlir
    func.func @copy(%x: memref<4096x128xf32>, %y: memref<4096x128xf32>) {
      sparsecore.kernel vector {
        sparsecore.pipeline grid(parallel %i to 512) over(core, subcore)
            ins(%in = %x[%i, 0] : memref<8x128xf32, "vmem">)
            outs(%out = %y[%i, 0] : memref<8x128xf32, "vmem">) {
          sparsecore.sync_copy %in to %out
        }
      }
      return
    }
    ```
    """

    grid = var_operand_def(IndexType)
    inputs = var_operand_def(MemRefType)
    outputs = var_operand_def(MemRefType)
    symbols = var_operand_def(IndexType)

    static_grid = prop_def(DenseArrayBase.constr(i64))
    dimension_semantics = prop_def(ArrayAttr[StringAttr])
    core_axes = prop_def(ArrayAttr[StringAttr])
    index_maps = prop_def(ArrayAttr[AffineMapAttr])

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def __init__(
        self,
        grid: Sequence[Dimension],
        axes: Sequence[str],
        inputs: Sequence[SSAValue],
        outputs: Sequence[SSAValue],
        subscripts: Sequence[Sequence[AffineExpr]],
        symbols: Sequence[SSAValue],
        body: Region,
    ) -> None:
        """The body's arguments are the grid's indices, then a block for each array."""
        static, dynamic = split_dynamic_index_list([dim.size for dim in grid], DYNAMIC_INDEX)
        maps = (AffineMap(len(grid), len(symbols), tuple(results)) for results in subscripts)
        super().__init__(
            operands=[dynamic, inputs, outputs, symbols],
            properties={
                "static_grid": DenseArrayBase.from_list(i64, static),
                "dimension_semantics": ArrayAttr(StringAttr(dim.semantics) for dim in grid),
                "core_axes": ArrayAttr(map(StringAttr, map(str, axes))),
                "index_maps": ArrayAttr(map(AffineMapAttr, maps)),
            },
            regions=[body],
        )

    @property
    def sizes(self) -> list[SSAValue | int]:
        return get_dynamic_index_list(self.static_grid.get_values(), self.grid, DYNAMIC_INDEX)

    @property
    def parallel_dimensions(self) -> list[int]:
        return [dim for dim, kind in enumerate(self.dimension_semantics) if kind.data == PARALLEL]

    @property
    def axes(self) -> list[MeshAxis]:
        """The first is the most significant in a worker's number."""
        return [axis_named(name.data, kernel_of(self).mesh) for name in self.core_axes]

    @property
    def variables(self) -> Sequence[SSAValue]:
        return self.body.block.args[: len(self.static_grid)]

    @property
    def buffers(self) -> Sequence[SSAValue]:
        return self.body.block.args[len(self.static_grid) :]

    @property
    def streams(self) -> list[Stream]:
        found = zip((*self.inputs, *self.outputs), self.buffers, self.index_maps, strict=True)
        return [
            Stream(array, block, index_map.data, position < len(self.inputs))
            for position, (array, block, index_map) in enumerate(found)
        ]

    def own_bytes(self, space: Space) -> int:
        return PIPELINE_BUFFERS * super().own_bytes(space)

    def check(self) -> None:
        self._check_structure()
        self.check_buffers(Space.VMEM, Space.SMEM)
        for stream in self.streams:
            _check_stream(stream, len(self.static_grid), len(self.symbols))
        if len(set(axes := self.axes)) != len(axes):
            raise TilewrightError("names a mesh axis twice, expected each at most once")
        if (workers := kernel_of(self).mesh.workers(axes)) > 1 and not self.parallel_dimensions:
            raise TilewrightError(
                f"is split among {workers} subcores, expected a parallel dimension to cut"
            )

    def _check_structure(self) -> None:
        verify_dynamic_index_list(self.static_grid.get_values(), self.grid, DYNAMIC_INDEX)
        rank, count = len(self.static_grid), len(self.inputs) + len(self.outputs)
        if not rank or any(isinstance(size, int) and size < 0 for size in self.sizes):
            grid = show_shape(self.static_grid.get_values())
            raise TilewrightError(f"has the grid {grid}, expected one or more sizes of at least 0")
        kinds = [kind.data for kind in self.dimension_semantics]
        if len(kinds) != rank or not set(kinds) <= set(_SEMANTICS):
            raise TilewrightError(
                f"has the dimension semantics {kinds}, expected {rank}, each {one_of(_SEMANTICS)}"
            )
        indices = [variable.type for variable in self.variables]
        if indices != [IndexType()] * rank or {len(self.buffers), len(self.index_maps)} != {count}:
            raise TilewrightError(
                f"expected {rank} indices as its body's arguments, and a block and a map for each "
                f"of its {count} arrays"
            )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        syntax, paren = _PipelineParser(parser), parser.Delimiter.PAREN
        parser.parse_keyword("grid")
        grid = parser.parse_comma_separated_list(paren, syntax.dimension)
        axes, inputs, outputs = list[str](), list[SSAValue](), list[SSAValue]()
        if parser.parse_optional_keyword("over"):
            axes = parser.parse_comma_separated_list(paren, parser.parse_identifier)
        if parser.parse_optional_keyword("ins"):
            inputs = parser.parse_comma_separated_list(paren, syntax.stream)
        if parser.parse_optional_keyword("outs"):
            outputs = parser.parse_comma_separated_list(paren, syntax.stream)
        attributes = parser.parse_optional_attr_dict_with_keyword()
        body = parse_block(parser, [*syntax.variables, *syntax.blocks])
        op = cls(grid, axes, inputs, outputs, syntax.subscripts, syntax.symbols, body)
        op.attributes |= attributes.data if attributes else {}
        return op

    def print(self, printer: Printer) -> None:
        def dimension(dim: int) -> None:
            printer.print_string(f"{self.dimension_semantics.data[dim].data} ")
            printer.print_block_argument(self.body.block.args[dim], print_type=False)
            printer.print_string(" to ")
            if isinstance(size := self.sizes[dim], int):
                printer.print_string(str(size))
            else:
                printer.print_ssa_value(size)

        printer.print_string(" grid")
        with printer.in_parens():
            printer.print_list(range(len(self.static_grid)), dimension)
        if self.core_axes:
            printer.print_string(f" over({', '.join(name.data for name in self.core_axes)})")
        for keyword, is_input in (("ins", True), ("outs", False)):
            if streams := [stream for stream in self.streams if stream.is_input is is_input]:
                with printer.indented(2):
                    printer.print_string(f"\n{keyword}")
                with printer.in_parens():
                    printer.print_list(streams, lambda stream: self._print_stream(printer, stream))
        printer.print_op_attributes(self.attributes, print_keyword=True)
        printer.print_string(" ")
        printer.print_region(self.body, print_entry_block_args=False, print_empty_block=False)

    def _print_stream(self, printer: Printer, stream: Stream) -> None:
        def leaf(found: AffineDimExpr | AffineSymExpr) -> None:
            values = self.variables if isinstance(found, AffineDimExpr) else self.symbols
            printer.print_ssa_value(values[found.position])

        printer.print_ssa_value(stream.block)
        printer.print_string(" = ")
        printer.print_ssa_value(stream.array)
        with printer.in_square_brackets():
            printer.print_list(
                stream.index_map.results, lambda result: print_expression(printer, result, leaf)
            )
        printer.print_string(" : ")
        printer.print_attribute(stream.block.type)


def _check_stream(stream: Stream, rank: int, symbols: int) -> None:
    array, block, found = stream.array, stream.block, stream.index_map
    name, dims = name_of(array), len(shape_of(array))
    check_space(name, space_of(array), *TABLE_SPACES)
    if elements_of(block) is not elements_of(array) or len(shape_of(block)) != dims:
        raise TilewrightError(
            f"has the block {block.type} for {name}, "
            f"expected {dims} dimensions of {elements_of(array)}"
        )
    if 0 in shape_of(block):
        raise TilewrightError(f"has the block {block.type}, expected at least one element")
    if len(found.results) != dims:
        raise TilewrightError(f"has {len(found.results)} subscripts for {name}, expected {dims}")
    if (found.num_dims, found.num_symbols) != (rank, symbols):
        raise TilewrightError(
            f"has the map {found}, expected {rank} dimensions and {symbols} symbols"
        )


class _PipelineParser:
    """Collects what the parts of a pipeline's header define and use."""

    def __init__(self, parser: Parser) -> None:
        self._parser = parser
        self.variables: list[Parser.Argument] = []
        self.blocks: list[Parser.Argument] = []
        self.subscripts: list[list[AffineExpr]] = []
        self.symbols: list[SSAValue] = []

    def dimension(self) -> Dimension:
        parser = self._parser
        if (semantics := parser.parse_optional_keyword_in(_SEMANTICS)) is None:
            parser.raise_error(f"expected a dimension's semantics: {one_of(_SEMANTICS)}")
        self.variables.append(parser.parse_argument(expect_type=False).resolve(IndexType()))
        parser.parse_keyword("to")
        if (operand := parser.parse_optional_unresolved_operand()) is not None:
            return Dimension(resolve(parser, operand, None), semantics)
        return Dimension(parser.parse_integer(allow_boolean=False), semantics)

    def stream(self) -> SSAValue:
        parser = self._parser
        block = parser.parse_argument(expect_type=False)
        parser.parse_punctuation("=")
        array = parse_value(parser)
        self.subscripts.append(
            parser.parse_comma_separated_list(
                parser.Delimiter.SQUARE, lambda: parse_expression(parser, self._leaf)
            )
        )
        parser.parse_punctuation(":")
        self.blocks.append(block.resolve(parser.parse_type()))
        return array

    def _leaf(self) -> AffineExpr | None:
        if (operand := self._parser.parse_optional_unresolved_operand()) is None:
            return None
        names = [variable.name.text for variable in self.variables]
        if operand.span.text in names:
            return AffineExpr.dimension(names.index(operand.span.text))
        return AffineExpr.symbol(position_in(self.symbols, resolve(self._parser, operand, None)))
