"""The `scf` dialect, with MLIR's syntax for parallel loops."""

from collections.abc import Callable, Sequence
from typing import Self, TypeVar

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ArrayAttr,
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    IntegerType,
    ModuleOp,
    TensorType,
    UnitAttr,
    i1,
    i64,
)
from xdsl.dialects.utils import parse_assignment, print_assignment, verify_dynamic_index_list
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import IsTerminator, NoTerminator, RecursiveMemoryEffect
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from tilewright.dialects.checked_op import op_named
from tilewright.dialects.upstream.extension import amended, extended
from tilewright.dialects.upstream.syntax import (
    parse_body,
    parse_branches,
    parse_index_list,
    parse_indices,
    parse_loop_variables,
    parse_result_types,
    parse_typed_operands,
    print_in_parens,
    print_parts,
    result_arrow,
)
from tilewright.dialects.upstream.views import mixed_list

_RANGE_WORDS = ("=", "to", "step")
_Bounds = TypeVar("_Bounds")


def _parse_ranges(parser: Parser, parse_bounds: Callable[[], _Bounds]) -> list[_Bounds]:
    """Parses `= lower to upper step steps`."""
    found: list[_Bounds] = []
    for word in _RANGE_WORDS:
        parser.parse_characters(word)
        found.append(parse_bounds())
    return found


def _parse_carried(
    parser: Parser, keyword: str
) -> tuple[list[Parser.Argument], Sequence[SSAValue], list[Attribute]]:
    """Parses `keyword(%a = %init) -> types`, if present: the arguments, inits and types."""
    position, parens = parser.pos, parser.Delimiter.PAREN
    is_present = parser.parse_optional_keyword(keyword)
    pairs = (
        parser.parse_comma_separated_list(parens, lambda: parse_assignment(parser))
        if is_present
        else []
    )
    types = parse_result_types(parser)
    inits = parser.resolve_operands([value for _, value in pairs], types, position)
    return [name.resolve(t) for (name, _), t in zip(pairs, types, strict=True)], inits, types


class ForOp(scf.ForOp):
    """The stock syntax wants parentheses around a single result type."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        is_unsigned = parser.parse_optional_keyword("unsigned")
        variable = parser.parse_argument(expect_type=False)
        bounds = _parse_ranges(parser, parser.parse_unresolved_operand)
        carried, inits, types = _parse_carried(parser, "iter_args")
        counter = parser.parse_type() if parser.parse_optional_punctuation(":") else IndexType()
        return cls.create(
            operands=[*(parser.resolve_operand(bound, counter) for bound in bounds), *inits],
            result_types=types,
            properties={"unsignedCmp": UnitAttr()} if is_unsigned else {},
            regions=[parse_body(parser, [variable.resolve(counter), *carried], scf.YieldOp)],
            attributes=parser.parse_optional_attr_dict(),
        )


def make_loops_signed(module: ModuleOp) -> None:
    """Rewrites each `scf.for unsigned`: flipping the sign bit turns one order into the other."""
    for loop in [op for op in module.walk() if isinstance(op, scf.ForOp)]:
        if loop.properties.pop("unsignedCmp", None) is None:
            continue
        try:
            loop.verify_()
        except VerifyException:
            continue  # The verifier will say so, with the line.
        variable, counter = loop.body.block.args[0], loop.lb.type
        assert isa(counter, IntegerType | IndexType)
        width = counter.bitwidth if isinstance(counter, IntegerType) else 64
        sign = arith.ConstantOp(IntegerAttr(-1 << max(width - 1, 0), counter))
        lower, upper, inside = (arith.XOrIOp(value, sign) for value in (loop.lb, loop.ub, variable))
        variable.replace_uses_with_if(inside.result, lambda use: use.operation is not inside)  # noqa: B023
        loop.operands[0], loop.operands[1] = lower.result, upper.result
        Rewriter.insert_op([sign, lower, upper], InsertPoint.before(loop))
        Rewriter.insert_op(inside, InsertPoint.at_start(loop.body.block))


class WhileOp(scf.WhileOp):
    """The stock syntax wants parentheses even with no arguments, and misplaces a location."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        if not parser.parse_optional_punctuation(":"):
            return super().parse(parser)
        position, signature = parser.pos, parser.parse_function_type()
        parser.resolve_operands([], signature.inputs.data, position)
        before, _, after = parser.parse_region(), parser.parse_keyword("do"), parser.parse_region()
        attributes = parser.parse_optional_attr_dict_with_keyword()
        return cls.create(
            result_types=signature.outputs.data,
            regions=[before, after],
            attributes=attributes.data if attributes else {},
        )

    def print(self, printer: Printer) -> None:
        pairs = zip(self.before_region.block.args, self.arguments, strict=True)
        printer.print_string(" ")
        print_in_parens(printer, pairs, lambda pair: print_assignment(printer, *pair))
        printer.print_string(" : ")
        printer.print_function_type(self.operand_types, self.result_types)
        print_parts(printer, self.before_region, " do ")
        printer.print_region(self.after_region)
        printer.print_op_attributes(self.attributes, print_keyword=True)


class _ExecuteRegionSyntax(Operation):
    """The stock syntax lacks `no_inline`, and leaves out a terminator that MLIR needs."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        result_types, stays = parse_result_types(parser), parser.parse_optional_keyword("no_inline")
        return cls.create(
            result_types=result_types,
            properties={"no_inline": UnitAttr()} if stays else {},
            regions=[parser.parse_region()],
            attributes=parser.parse_optional_attr_dict(),
        )

    def print(self, printer: Printer) -> None:
        print_parts(printer, result_arrow(self), " no_inline" * bool(self.properties), " ")
        printer.print_region(self.regions[0])
        printer.print_op_attributes(self.attributes)


class IfOp(scf.IfOp):
    """The stock syntax wants parentheses around a single result type."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition, result_types = parser.parse_operand(i1), parse_result_types(parser)
        return cls.create(
            operands=[condition],
            result_types=result_types,
            regions=parse_branches(parser, scf.YieldOp),
            attributes=parser.parse_optional_attr_dict(),
        )


class ReduceOp(scf.ReduceOp):
    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands: Sequence[SSAValue] = ()
        regions: list[Region] = []
        if parser.parse_optional_punctuation("("):
            operands = parse_typed_operands(parser)
            parser.parse_punctuation(")")
            regions = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_region)
        attributes = parser.parse_optional_attr_dict()
        return cls.create(operands=operands, regions=regions, attributes=attributes)

    def print(self, printer: Printer) -> None:
        if self.args:
            print_parts(printer, "(", self.args, " : ", self.args.types, ") ")
            printer.print_list(self.reductions, printer.print_region)
        printer.print_op_attributes(self.attributes)


class ParallelOp(scf.ParallelOp):
    @classmethod
    def parse(cls, parser: Parser) -> Self:
        variables = parse_loop_variables(parser)
        ranges = _parse_ranges(parser, lambda: parse_indices(parser, parser.Delimiter.PAREN))
        position = parser.pos
        inits = parser.parse_op_args_list() if parser.parse_optional_keyword("init") else []
        result_types = parse_result_types(parser)
        return cls.build(
            operands=[*ranges, parser.resolve_operands(inits, result_types, position)],
            result_types=[result_types],
            regions=[parse_body(parser, variables, ReduceOp)],
            attributes=parser.parse_optional_attr_dict(),
        )

    def print(self, printer: Printer) -> None:
        print_parts(printer, " (", self.body.block.args, ") = (", self.lowerBound, ")")
        print_parts(printer, " to (", self.upperBound, ") step (", self.step, ")")
        if self.initVals:
            print_parts(printer, " init (", self.initVals, ")")
        print_parts(printer, result_arrow(self), self.body, self.attributes)


@op_named("scf.forall.in_parallel")
class InParallelOp(IRDLOperation):
    """Ends an `scf.forall`, with the slices that an iteration adds to the shared outputs.

    ```mlir
    func.func @nothing_shared() {
      scf.forall (%i) in (4) {
        scf.forall.in_parallel {}
      }
      return
    }
    ```
    """

    body = region_def("single_block")

    traits = traits_def(IsTerminator(), NoTerminator(), RecursiveMemoryEffect())

    @classmethod
    def empty(cls) -> Self:
        return cls.create(regions=[Region(Block())])

    def verify_(self) -> None:
        if not isinstance(self.parent_op(), ForallOp):
            raise VerifyException("expected to end an scf.forall")
        for op in self.body.ops:
            if op.name != "tensor.parallel_insert_slice":
                raise VerifyException(f"holds {op.name}, expected tensor.parallel_insert_slice")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        body = parser.parse_region(())
        return cls.create(regions=[body], attributes=parser.parse_optional_attr_dict())

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_region(self.body, print_empty_block=False)
        printer.print_op_attributes(self.attributes)


@op_named("scf.forall")
class ForallOp(IRDLOperation):
    """Runs its body once for each point of a grid, in any order or all at once.

    `in (sizes)` counts from 0 in steps of 1. Tensors in `shared_outs` become its results.

    ```mlir
    func.func @fill(%a: memref<8x?xf32>, %n: index, %v: f32) {
      scf.forall (%i, %j) in (8, %n) {
        memref.store %v, %a[%i, %j] : memref<8x?xf32>
      }
      return
    }
    ```
    """

    dynamicLowerBound = var_operand_def(IndexType)
    dynamicUpperBound = var_operand_def(IndexType)
    dynamicStep = var_operand_def(IndexType)
    outputs = var_operand_def(TensorType)
    res = var_result_def(TensorType)
    staticLowerBound = prop_def(DenseArrayBase.constr(i64))
    staticUpperBound = prop_def(DenseArrayBase.constr(i64))
    staticStep = prop_def(DenseArrayBase.constr(i64))
    mapping = opt_prop_def(ArrayAttr[Attribute])
    body = region_def("single_block")

    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(RecursiveMemoryEffect())

    def ranges(self):
        """The static and the dynamic lower bounds, upper bounds and steps."""
        return (
            (self.staticLowerBound, self.dynamicLowerBound),
            (self.staticUpperBound, self.dynamicUpperBound),
            (self.staticStep, self.dynamicStep),
        )

    def verify_(self) -> None:
        rank, block = len(self.staticUpperBound), self.body.block
        for static, dynamic in self.ranges():
            verify_dynamic_index_list(static.get_values(), dynamic, DYNAMIC_INDEX)
            if len(static) != rank:
                raise VerifyException(f"expected {rank} lower bounds, upper bounds and steps")
        if any(step <= 0 and step != DYNAMIC_INDEX for step in self.staticStep.get_values()):
            raise VerifyException("has a step of 0 or less, expected positive ones")
        if self.mapping and len(self.mapping) != rank:
            raise VerifyException(f"has a mapping of {len(self.mapping)} loops, expected {rank}")
        shared = tuple(self.outputs.types)
        if block.arg_types != (IndexType(),) * rank + shared or self.result_types != shared:
            raise VerifyException(
                f"expected {rank} indices, and an argument and a result for each shared output"
            )
        if not isinstance(block.last_op, InParallelOp):
            raise VerifyException("expected a body that ends with scf.forall.in_parallel")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        variables = parse_loop_variables(parser)
        if parser.parse_optional_keyword("in"):
            zeros, ones = (DenseArrayBase.from_list(i64, [n] * len(variables)) for n in (0, 1))
            ranges = [(zeros, list[SSAValue]()), parse_index_list(parser), (ones, list[SSAValue]())]
        else:
            ranges = _parse_ranges(parser, lambda: parse_index_list(parser))
        shared, outputs, types = _parse_carried(parser, "shared_outs")
        body = parse_body(parser, [*variables, *shared], InParallelOp.empty)
        attributes = parser.parse_optional_attr_dict()
        names = ("staticLowerBound", "staticUpperBound", "staticStep")
        return cls.build(
            operands=[*(dynamic for _, dynamic in ranges), outputs],
            result_types=[types],
            properties={
                "mapping": attributes.pop("mapping", None),
                **{name: static for name, (static, _) in zip(names, ranges, strict=True)},
            },
            regions=[body],
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        rank, arguments = len(self.staticUpperBound), self.body.block.args
        print_parts(printer, " (", arguments[:rank], ")")
        parts = list(zip(_RANGE_WORDS, self.ranges(), strict=True))
        if not any(self.staticLowerBound.get_values()) and set(self.staticStep.get_values()) <= {1}:
            parts = [("in", self.ranges()[1])]
        for word, (static, dynamic) in parts:
            print_parts(printer, f" {word} (", mixed_list(static, dynamic), ")")
        if self.outputs:
            printer.print_string(" shared_outs")
            pairs = zip(arguments[rank:], self.outputs, strict=True)
            print_in_parens(printer, pairs, lambda pair: print_assignment(printer, *pair))
        mapping = {} if self.mapping is None else {"mapping": self.mapping}
        print_parts(printer, result_arrow(self), self.body, mapping | self.attributes)


DIALECT = extended(
    scf.Scf,
    [
        *(ForOp, IfOp, ParallelOp, ReduceOp, ForallOp, InParallelOp, WhileOp),
        amended(scf.ExecuteRegionOp, _ExecuteRegionSyntax, no_inline=UnitAttr),
    ],
)
