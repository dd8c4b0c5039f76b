"""`affine.if` and `affine.parallel`."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Self

from xdsl.dialects import affine
from xdsl.dialects.builtin import (
    AffineMapAttr,
    AffineSetAttr,
    ArrayAttr,
    DenseIntElementsAttr,
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerAttr,
    TensorType,
    i32,
    i64,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from tilewright.dialects.upstream.memref import ATOMIC_KINDS, parse_atomic_kind
from tilewright.dialects.upstream.subscripts import (
    SubscriptParser,
    parse_map_operands,
    print_map_operands,
    print_subscripts,
)
from tilewright.dialects.upstream.syntax import (
    parse_body,
    parse_branches,
    parse_loop_variables,
    parse_result_types,
    print_in_parens,
    print_parts,
    result_arrow,
)


class IfOp(affine.IfOp):
    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position = parser.pos
        if not isinstance(condition := parser.parse_attribute(), AffineSetAttr):
            parser.raise_error(f"found {condition}, expected an affine set", position)
        operands = parse_map_operands(parser, condition.data.num_dims, condition.data.num_symbols)
        result_types = parse_result_types(parser)
        return cls.create(
            operands=operands,
            result_types=result_types,
            properties={"condition": condition},
            regions=parse_branches(parser, affine.YieldOp.get),
            attributes=parser.parse_optional_attr_dict(),
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.condition}")
        print_map_operands(printer, self.args, self.condition.data.num_dims)
        print_parts(printer, result_arrow(self), self.then_region)
        if self.else_region.blocks:
            print_parts(printer, " else", self.else_region)
        printer.print_op_attributes(self.attributes)


class ParallelOp(affine.ParallelOp):
    """The stock verifier counts results among the operands, and wants reductions as strings."""

    def verify_(self) -> None:
        for name, expected in (
            *((f"{side}BoundsMap", AffineMapAttr) for side in ("lower", "upper")),
            *((f"{side}BoundsGroups", DenseIntElementsAttr) for side in ("lower", "upper")),
            *((name, ArrayAttr[IntegerAttr]) for name in ("steps", "reductions")),
        ):
            if not isa(self.properties.get(name), expected):
                raise VerifyException(f"lacks the property '{name}', or has it in another form")
        maps = (self.lowerBoundsMap.data, self.upperBoundsMap.data)
        count = sum(found.num_dims + found.num_symbols for found in maps)
        if self.operand_types != (IndexType(),) * count:
            raise VerifyException(f"has {len(self.operands)} operands, expected {count} indices")
        steps = [step.value.data for step in self.steps]
        if len(self.regions) != 1 or self.body.block.arg_types != (IndexType(),) * len(steps):
            raise VerifyException(f"expected a body with one index for each of {len(steps)} steps")
        for found, groups in zip(
            maps, (self.lowerBoundsGroups, self.upperBoundsGroups), strict=True
        ):
            sizes = groups.get_values()
            if len(sizes) != len(steps) or sum(sizes) != len(found.results) or 0 in sizes:
                raise VerifyException(f"expected a lower and an upper bound for {len(steps)} loops")
        if min(steps, default=1) <= 0:
            raise VerifyException(f"has the steps {steps}, expected positive ones")
        if len(self.kinds) != len(self.results) or not all(
            kind in range(len(ATOMIC_KINDS)) for kind in self.kinds
        ):
            raise VerifyException(f"expected a reduction for each of {len(self.results)} results")

    @property
    def kinds(self) -> list[int]:
        reductions = self.properties["reductions"]
        assert isa(reductions, ArrayAttr[IntegerAttr])
        return [kind.value.data for kind in reductions]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        variables = parse_loop_variables(parser)
        properties: dict[str, Attribute] = {}
        parser.parse_punctuation("=")
        lower = _parse_bounds(parser, "lower", "max", properties)
        parser.parse_keyword("to")
        upper = _parse_bounds(parser, "upper", "min", properties)
        steps, kinds, parens = [1] * len(variables), list[Attribute](), parser.Delimiter.PAREN
        if parser.parse_optional_keyword("step"):
            steps = parser.parse_comma_separated_list(parens, parser.parse_integer)
        if parser.parse_optional_keyword("reduce"):
            kinds += parser.parse_comma_separated_list(parens, lambda: parse_atomic_kind(parser))
        properties["steps"] = ArrayAttr(IntegerAttr(step, i64) for step in steps)
        properties["reductions"] = ArrayAttr(kinds)
        return cls.create(
            operands=[*lower, *upper],
            result_types=parse_result_types(parser),
            properties=properties,
            regions=[parse_body(parser, variables, affine.YieldOp.get)],
            attributes=parser.parse_optional_attr_dict(),
        )

    def print(self, printer: Printer) -> None:
        lower, upper = self.lowerBoundsMap, self.upperBoundsMap
        split = lower.data.num_dims + lower.data.num_symbols
        print_parts(printer, " (", self.body.block.args, ") = ")
        _print_bounds(printer, "max", lower, self.lowerBoundsGroups, self.operands[:split])
        printer.print_string(" to ")
        _print_bounds(printer, "min", upper, self.upperBoundsGroups, self.operands[split:])
        if any(step.value.data != 1 for step in self.steps):
            print_parts(printer, " step (", [step.value.data for step in self.steps], ")")
        if self.results:
            print_parts(printer, " reduce (", [f'"{ATOMIC_KINDS[k]}"' for k in self.kinds], ")")
        print_parts(printer, result_arrow(self), self.body, self.attributes)


def _parse_bounds(
    parser: Parser, side: str, keyword: str, properties: dict[str, Attribute]
) -> list[SSAValue]:
    subscripts, parens = SubscriptParser(parser), parser.Delimiter.PAREN

    def parse_group() -> int:
        if parser.parse_optional_keyword(keyword):
            return len(parser.parse_comma_separated_list(parens, subscripts.expression))
        subscripts.expression()
        return 1

    sizes = parser.parse_comma_separated_list(parens, parse_group)
    groups = DenseIntOrFPElementsAttr.from_list(TensorType(i32, [len(sizes)]), sizes)
    properties |= {f"{side}BoundsMap": subscripts.map, f"{side}BoundsGroups": groups}
    return subscripts.operands


def _print_bounds(
    printer: Printer,
    keyword: str,
    bounds: AffineMapAttr,
    groups: DenseIntElementsAttr,
    operands: Sequence[SSAValue],
) -> None:
    def print_group(ends: tuple[int, int]) -> None:
        results = bounds.data.results[slice(*ends)]
        with printer.delimited(*((f"{keyword}(", ")") if len(results) > 1 else ("", ""))):
            print_subscripts(printer, results, operands, bounds.data.num_dims)

    print_in_parens(printer, pairwise(accumulate(groups.get_values(), initial=0)), print_group)


OPS = (IfOp, ParallelOp)
