"""Helpers for adding to a stock dialect."""

from collections.abc import Collection, Generator, Iterable, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from xdsl.context import Context
from xdsl.ir import Attribute, Data, Dialect, Operation
from xdsl.irdl import (
    IRDLOperation,
    OptPropertyDef,
    get_accessors_from_op_def,
    irdl_to_attr_constraint,
)
from xdsl.irdl.declarative_assembly_format import FormatProgram
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.rewriter import Rewriter

from tilewright.dialects.upstream import UPSTREAM_DIALECTS

_Op = TypeVar("_Op", bound=IRDLOperation)


class KeywordAttr(Data[str]):
    """`#dialect.name<keyword>`."""

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        with parser.in_angle_brackets():
            return parser.parse_identifier()

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


def extended(
    stock: Dialect, ops: Iterable[type[Operation]], attributes: Iterable[type[Attribute]] = ()
) -> Dialect:
    """The stock dialect with these additions, which replace stock ops of the same name."""
    by_name = {op.name: op for op in (*stock.operations, *ops)}
    interfaces = list(stock._interfaces)  # pyright: ignore[reportPrivateUsage]
    return Dialect(stock.name, list(by_name.values()), [*stock.attributes, *attributes], interfaces)


def with_syntax(stock: type[_Op], assembly_format: str) -> type[_Op]:
    """A subclass of a stock op that has this declarative syntax."""
    program = FormatProgram.from_str(assembly_format, stock.get_irdl_definition())

    def parse(cls: type[_Op], parser: Parser) -> _Op:
        return program.parse(parser, cls)

    def print_op(self: _Op, printer: Printer) -> None:
        program.print(printer, self)

    return subclass(stock, {"parse": classmethod(parse), "print": print_op})


def amended(stock: type[_Op], *mixins: type, syntax: str | None = None, **fields: Any) -> type[_Op]:
    """A subclass of a stock op whose definition is narrower than MLIR's.

    Each of `fields` gives an operand or a result a new constraint, or else adds an optional
    property. The stock op's own verifier is dropped, for a rule in `verifiers`.
    """
    old = stock.get_irdl_definition()
    given = {name: irdl_to_attr_constraint(field) for name, field in fields.items()}
    operands, results = (
        [(name, type(was)(given.pop(name)) if name in given else was) for name, was in side]
        for side in (old.operands, old.results)
    )
    new = replace(
        old,
        operands=operands,
        results=results,
        properties=old.properties | {name: OptPropertyDef(c) for name, c in given.items()},
        accessor_names=old.accessor_names | {name: (name, "property") for name in given},
        assembly_format=None if mixins else syntax or old.assembly_format,
    )
    return subclass(stock, get_accessors_from_op_def(new, None), *mixins)


def subclass(stock: type[_Op], members: Mapping[str, object], *mixins: type) -> type[_Op]:
    made = type(stock)(stock.__name__, (*mixins, stock), dict(members))
    assert issubclass(made, stock)
    return made


@contextmanager
def hidden_properties(op: Operation, names: Collection[str]) -> Generator[None]:
    """Hides properties that the stock verifier does not know."""
    all_of = op.properties
    op.properties = {name: value for name, value in all_of.items() if name not in names}
    try:
        yield
    finally:
        op.properties = all_of


def adopt(context: Context, root: Operation) -> None:
    """Turns the stock ops that a pass has made into ours, so that they print correctly."""
    for op in list(root.walk()):
        # Looking an op up loads all of its dialect, so those that cannot be stock are skipped.
        is_stock = isinstance(op, IRDLOperation) and op.dialect_name() in UPSTREAM_DIALECTS
        ours = context.get_optional_op(op.name) if is_stock else None
        if ours is None or ours is type(op) or not issubclass(ours, type(op)):
            continue
        new = ours.create(
            operands=op.operands,
            result_types=op.result_types,
            properties=op.properties,
            attributes=op.attributes,
            location=op.location,
            successors=op.successors,
            regions=[op.detach_region(region) for region in op.regions],
        )
        Rewriter.replace_op(op, new)
