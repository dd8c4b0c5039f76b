"""The `gpu` dialect, with MLIR's syntax for thread ids and for the kernels around them."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects import gpu
from xdsl.dialects.builtin import FunctionType, IndexType, IntegerAttr, UnitAttr, i32, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import irdl_attr_definition, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from tilewright.dialects.upstream.extension import (
    KeywordAttr,
    extended,
    hidden_properties,
    subclass,
    with_syntax,
)
from tilewright.dialects.upstream.syntax import (
    parse_arguments,
    parse_loop_variables,
    parse_result_types,
    print_in_parens,
    print_parts,
)

_WORKGROUP_COUNT = "workgroup_attributions"


class _IndexSyntax(Operation):
    """`[x|y|z] [upper_bound N] {attributes} [: index]`."""

    @classmethod
    def _is_typed(cls) -> bool:
        return "subgroup" in cls.name

    def verify_(self) -> None:
        with hidden_properties(self, ["upper_bound"]):
            super().verify_()
        if not isa(self.properties.get("upper_bound", IntegerAttr(0, i64)), IntegerAttr):
            raise VerifyException("has an upper_bound that is no integer")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties: dict[str, Attribute] = {}
        if not cls._is_typed() and not issubclass(cls, gpu.LaneIdOp):
            properties["dimension"] = gpu.DimensionAttr(parser.parse_str_enum(gpu.DimensionEnum))
        if parser.parse_optional_keyword("upper_bound"):
            properties["upper_bound"] = IntegerAttr(parser.parse_integer(), IndexType())
        attributes = parser.parse_optional_attr_dict()
        if cls._is_typed():
            parser.parse_punctuation(":")
            parser.parse_keyword("index")
        return cls.create(result_types=[IndexType()], properties=properties, attributes=attributes)

    def print(self, printer: Printer) -> None:
        if isinstance(dimension := self.properties.get("dimension"), gpu.DimensionAttr):
            printer.print_string(f" {dimension.data.value}")
        if isa(bound := self.properties.get("upper_bound"), IntegerAttr):
            printer.print_string(f" upper_bound {bound.value.data}")
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : index" if self._is_typed() else "")


def _parse_attributions(
    parser: Parser, arguments: list[Parser.Argument], attributes: dict[str, Attribute]
) -> None:
    """Parses `workgroup(%a : type) private(%b : type)`, which add to a kernel's arguments."""
    for keyword in ("workgroup", "private"):
        found: list[Parser.Argument] = []
        if parser.parse_optional_keyword(keyword):
            found = parse_arguments(parser)
        attributes.setdefault(_WORKGROUP_COUNT, IntegerAttr(len(found), i64))
        arguments += found


def _print_attributions(printer: Printer, op: Operation, first: int) -> None:
    count, arguments = op.attributes.get(_WORKGROUP_COUNT), op.regions[0].blocks[0].args
    split = first + (count.value.data if isa(count, IntegerAttr) else 0)
    for keyword, group in (("workgroup", arguments[first:split]), ("private", arguments[split:])):
        if group:
            printer.print_string(f" {keyword}")
            print_in_parens(printer, group, printer.print_block_argument)


class ModuleOp(gpu.ModuleOp):
    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name = parser.parse_symbol_name()
        attributes = parser.parse_optional_attr_dict_with_keyword()
        return cls.create(
            properties={"sym_name": name},
            attributes=attributes.data if attributes else {},
            regions=[parser.parse_region(())],
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_symbol_name(self.sym_name)
        printer.print_op_attributes(self.attributes, print_keyword=True)
        printer.print_string(" ")
        printer.print_region(self.body, print_empty_block=False)


class FuncOp(gpu.FuncOp):
    """The stock verifier knows no memory attributions."""

    _SIZES = ("known_block_size", "known_grid_size")

    def verify_(self) -> None:
        with hidden_properties(self, self._SIZES):
            self.get_irdl_definition().verify(self)
        inputs = self.function_type.inputs.data
        if not self.body.blocks or self.body.blocks[0].arg_types[: len(inputs)] != inputs:
            raise VerifyException("expected a body whose first arguments are the function's")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes: dict[str, Attribute] = {"sym_name": parser.parse_symbol_name()}
        arguments = parse_arguments(parser)
        signature = FunctionType.from_lists([a.type for a in arguments], parse_result_types(parser))
        _parse_attributions(parser, arguments, attributes)
        if parser.parse_optional_keyword("kernel"):
            attributes["gpu.kernel"] = UnitAttr()
        if given := parser.parse_optional_attr_dict_with_keyword():
            attributes |= given.data
        sizes = {name: attributes.pop(name) for name in cls._SIZES if name in attributes}
        return cls.create(
            properties={"function_type": signature, **sizes},
            attributes=attributes,
            regions=[parser.parse_region(arguments)],
        )

    def print(self, printer: Printer) -> None:
        count, outputs = len(self.function_type.inputs), self.function_type.outputs
        printer.print_string(" ")
        printer.print_symbol_name(self.sym_name)
        print_in_parens(printer, self.body.blocks[0].args[:count], printer.print_block_argument)
        if outputs.data:
            print_parts(printer, " -> (", outputs.data, ")")
        _print_attributions(printer, self, count)
        if self.kernel is not None or "gpu.kernel" in self.attributes:
            printer.print_string(" kernel")
        shown = ("sym_name", "function_type", "kernel", "gpu.kernel", _WORKGROUP_COUNT)
        printer.print_op_attributes(
            self.properties | self.attributes, reserved_attr_names=shown, print_keyword=True
        )
        printer.print_string(" ")
        printer.print_region(self.body, print_entry_block_args=False)


class LaunchOp(gpu.LaunchOp):
    """The custom syntax covers synchronous launches without clusters."""

    _INDICES = 12

    def verify_(self) -> None:
        self.get_irdl_definition().verify(self)
        expected = (IndexType(),) * self._INDICES
        if not self.body.blocks or self.body.blocks[0].arg_types[: self._INDICES] != expected:
            raise VerifyException(f"expected a body with {self._INDICES} index arguments")
        if self.asyncDependencies or self.results or self.clusterSizeX:
            raise VerifyException("is asynchronous or has clusters, which is not supported")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        ids: list[Parser.Argument] = []
        sizes: list[Parser.Argument] = []
        operands: list[SSAValue] = []

        def parse_size() -> None:
            sizes.append(parser.parse_argument(expect_type=False).resolve(IndexType()))
            parser.parse_punctuation("=")
            operands.append(parser.parse_operand(IndexType()))

        for keyword in ("blocks", "threads"):
            parser.parse_keyword(keyword)
            ids += parse_loop_variables(parser)
            parser.parse_keyword("in")
            parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_size)
        if len(ids) != 6 or len(sizes) != 6:
            parser.raise_error("expected three ids and three sizes for both blocks and threads")
        has_shared = parser.parse_optional_keyword("dynamic_shared_memory_size")
        shared = parser.parse_operand(i32) if has_shared else None
        arguments, attributes = [*ids, *sizes], dict[str, Attribute]()
        _parse_attributions(parser, arguments, attributes)
        return cls.build(
            operands=[[], *operands, None, None, None, shared],
            result_types=[None],
            regions=[parser.parse_region(arguments)],
            attributes=attributes | parser.parse_optional_attr_dict(),
        )

    def print(self, printer: Printer) -> None:
        arguments = self.body.blocks[0].args

        def print_size(number: int) -> None:
            print_parts(printer, arguments[6 + number], " = ", self.operands[number])

        for keyword, first in (("blocks", 0), ("threads", 3)):
            print_parts(printer, f" {keyword}(", arguments[first : first + 3], ") in ")
            print_in_parens(printer, range(first, first + 3), print_size)
        if self.dynamicSharedMemorySize is not None:
            print_parts(printer, " dynamic_shared_memory_size ", self.dynamicSharedMemorySize)
        _print_attributions(printer, self, self._INDICES)
        printer.print_string(" ")
        printer.print_region(self.body, print_entry_block_args=False)
        printer.print_op_attributes(self.attributes, reserved_attr_names=[_WORKGROUP_COUNT])


class LaunchFuncOp(gpu.LaunchFuncOp):
    """Reads the custom form of a plain launch, and prints the generic one."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        kernel, sizes = parser.parse_attribute(), list[SSAValue]()
        for keyword in ("blocks", "threads"):
            parser.parse_keyword(keyword)
            parser.parse_keyword("in")
            position = parser.pos
            sizes += parser.resolve_operands(
                parser.parse_op_args_list(), [IndexType()] * 3, position
            )

        def parse_argument() -> SSAValue:
            operand = parser.parse_unresolved_operand()
            parser.parse_punctuation(":")
            return parser.resolve_operand(operand, parser.parse_type())

        arguments: Sequence[SSAValue] = ()
        if parser.parse_optional_keyword("args"):
            arguments = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_argument)
        return cls.build(
            operands=[[], *sizes, None, None, None, None, arguments, None],
            result_types=[None],
            properties={"kernel": kernel},
            attributes=parser.parse_optional_attr_dict(),
        )


def _keyword_attribute(short_name: str) -> type[Attribute]:
    @irdl_attr_definition
    class GpuKeywordAttr(KeywordAttr):
        name = f"gpu.{short_name}"

    return GpuKeywordAttr


_INDEX_OPS = (
    *(gpu.ThreadIdOp, gpu.BlockIdOp, gpu.GlobalIdOp, gpu.BlockDimOp, gpu.GridDimOp),
    *(gpu.LaneIdOp, gpu.SubgroupIdOp, gpu.NumSubgroupsOp, gpu.SubgroupSizeOp),
)

DIALECT = extended(
    gpu.GPU,
    [
        *(subclass(stock, {"traits": traits_def(Pure())}, _IndexSyntax) for stock in _INDEX_OPS),
        *(with_syntax(stock, "attr-dict") for stock in (gpu.BarrierOp, gpu.TerminatorOp)),
        with_syntax(gpu.ReturnOp, "attr-dict ($args^ `:` type($args))?"),
        with_syntax(gpu.HostRegisterOp, "$value attr-dict `:` type($value)"),
        *(ModuleOp, FuncOp, LaunchOp, LaunchFuncOp),
    ],
    [
        _keyword_attribute(name)
        for name in ("address_space", "block", "thread", "warp", "warpgroup", "lane")
    ],
)
