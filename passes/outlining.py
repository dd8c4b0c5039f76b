"""Copies some ops of a function into a module of their own, so that they can be timed alone."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, SymbolRefAttr
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import Rewriter
from xdsl.traits import SymbolTable

from tilewright.analysis.aliases import is_argument
from tilewright.analysis.control import ancestors
from tilewright.dialects.placement import attributes_of, set_attributes
from tilewright.support.graphs import postorder, reachable


class Outlined(NamedTuple):
    module: ModuleOp
    function: func.FuncOp
    copies: Mapping[Operation, Operation]


def outlined(ops: Sequence[Operation]) -> Outlined:
    """With the loops around them, whole, and the values and symbols that those need.

    It follows no dependence through memory, so the copy does the same work on other data. That
    might fail an assertion, so those are left out.
    """
    around = list(ancestors(ops[0]))
    source = next(op for op in around if isinstance(op, func.FuncOp))
    values, copies, body = dict[SSAValue, SSAValue](), dict[Operation, Operation](), Block()
    arguments = list[SSAValue]()

    def operands(op: Operation) -> list[SSAValue]:
        used = (value for inner in op.walk() for value in inner.operands)
        return [value for value in used if not op.is_ancestor(value.owner)]

    def makers(op: Operation) -> list[Operation]:
        return [value.owner for value in operands(op) if isinstance(value.owner, Operation)]

    outermost = {each for op in ops for each in (op, *ancestors(op))}
    for root in (op for block in source.body.blocks for op in block.ops if op in outermost):
        for op in postorder(root, makers, copies):
            for value in operands(op):
                if value not in values:
                    values[value] = body.insert_arg(value.type, len(arguments))
                    arguments.append(value)
            body.add_op(copy := op.clone(values))
            copies.update(zip(op.walk(), copy.walk(), strict=True))
    body.add_op(func.ReturnOp())
    function = func.FuncOp(f"{source.sym_name.data}.outlined", (body.arg_types, ()), Region(body))
    for argument in filter(is_argument, arguments):
        set_attributes(values[argument], attributes_of(argument))
    symbols = reachable((each for op in copies for each in _symbols(op)), _symbols)
    module = ModuleOp([*(op.clone() for op in symbols), function], dict(around[-1].attributes))
    for assertion in [op for op in module.walk() if op.name == "cf.assert"]:
        Rewriter.erase_op(assertion)
    return Outlined(module, function, copies)


def _symbols(op: Operation) -> list[Operation]:
    """The globals and the functions that it names."""
    given = (each for inner in op.walk() for each in inner.properties.values())
    names = (each for each in given if isinstance(each, SymbolRefAttr))
    return [found for name in names if (found := SymbolTable.lookup_symbol(op, name))]
