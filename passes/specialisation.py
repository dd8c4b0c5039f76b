"""Fixes a function's dynamic sizes at those of the arguments that it is about to be given."""

from abc import ABC
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from xdsl.context import Context
from xdsl.dialects import arith, func, memref
from xdsl.dialects.builtin import (
    IndexType,
    IntegerAttr,
    IntegerType,
    MemRefType,
    ModuleOp,
    NoneAttr,
    StridedLayoutAttr,
    StringAttr,
    SymbolRefAttr,
    TensorType,
)
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import SymbolTable
from xdsl.utils.hints import isa

from tilewright.analysis.control import counters_of
from tilewright.dialects.fixed_arguments import FIXED_VALUE
from tilewright.dialects.memrefs import as_memref, memref_type
from tilewright.dialects.placement import attributes_of, set_attributes
from tilewright.dialects.sparse_arguments import pruned_arguments, set_pattern
from tilewright.hardware.strides import filled_steps, is_contiguous
from tilewright.support.graphs import reachable

Size: TypeAlias = int | tuple[int, ...] | None
"""An integer argument's value or a memref's shape, if it is known."""


class NeedsSizes(ModulePass, ABC):
    """A pass that declines dynamic sizes. The tools run `Specialise` before a pipeline with one."""


@dataclass(frozen=True)
class Specialise(ModulePass):
    """Gives memref arguments static types, and makes constants of the integers that index them.

    Those integers stay in the signature, with a record of the value that they must be given.
    """

    name = "specialise-sizes"

    function: str
    sizes: Sequence[Size]

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        function = next(
            f for f in op.walk() if isinstance(f, func.FuncOp) and f.sym_name.data == self.function
        )
        keep_for_callers(function, op, "_any_size")
        for argument, size in zip(list(function.args), self.sizes, strict=False):
            if size is not None:
                stand_in = (
                    _fixed(argument, size) if isinstance(size, int) else _shaped(argument, size)
                )
                stand_in.location = function.location
                Rewriter.insert_op(stand_in, InsertPoint.at_start(function.body.blocks[0]))
        function.update_function_type()


def _fixed(argument: SSAValue, value: int) -> Operation:
    assert isa(argument.type, IntegerType | IndexType)
    constant = arith.ConstantOp(IntegerAttr(value, argument.type))
    argument.replace_all_uses_with(constant.result)
    set_attributes(argument, {**attributes_of(argument), FIXED_VALUE: constant.value})
    return constant


def _shaped(argument: SSAValue, shape: Sequence[int]) -> Operation:
    if isa(declared := argument.type, TensorType):
        from xdsl.dialects import tensor

        fixed = TensorType(declared.element_type, shape, declared.encoding)
        cast = tensor.CastOp(
            static := Rewriter.replace_value_with_new_type(argument, fixed), declared
        )
    else:
        fixed = _static_type(declared := memref_type(argument), shape)
        cast = memref.CastOp.get(
            static := Rewriter.replace_value_with_new_type(argument, fixed), declared
        )
    static.replace_uses_with_if(cast.dest, lambda use: use.operation is not cast)
    return cast


def is_open_size(argument: SSAValue) -> bool:
    """Whether it is a dynamic memref, or an integer that an index comes from."""
    if isa(declared := as_memref(argument.type), MemRefType):
        is_strided = isinstance(declared.layout, NoneAttr | StridedLayoutAttr)
        return is_strided and not (
            declared.has_static_shape()
            and None not in (declared.get_offset(), *(declared.get_strides() or ()))
        )
    return any(
        isa(value.type, IndexType) or counters_of(use.operation)
        for value in reachable([argument], _integer_results)
        for use in value.uses
        if isa(value.type, IntegerType | IndexType)
    )


def _integer_results(value: SSAValue) -> list[SSAValue]:
    """What arithmetic computes from an integer."""
    users = (use.operation for use in value.uses if isa(value.type, IntegerType | IndexType))
    return [v for op in users if op.dialect_name() in ("arith", "index") for v in op.results]


def _static_type(declared: MemRefType, shape: Sequence[int]) -> MemRefType:
    layout = NoneAttr()
    if isinstance(declared.layout, StridedLayoutAttr):
        steps = filled_steps(declared.layout.get_strides(), shape)
        offset = declared.get_offset() or 0
        if offset or not is_contiguous(steps, shape):
            layout = StridedLayoutAttr(steps, offset)
    return MemRefType(declared.element_type, shape, layout, declared.memory_space)


def keep_for_callers(function: func.FuncOp, module: ModuleOp, suffix: str) -> bool:
    """Gives any calls in the module a private copy, which expects no sizes and no patterns."""
    name = function.sym_name.data
    calls = [
        op
        for op in module.walk()
        if isinstance(op, func.CallOp) and op.callee == SymbolRefAttr(name)
    ]
    if not calls:
        return False
    while SymbolTable.lookup_symbol(function, name):
        name += suffix
    for call in calls:
        call.callee = SymbolRefAttr(name)
    general = function.clone()
    general.sym_name, general.sym_visibility = StringAttr(name), StringAttr("private")
    Rewriter.insert_op(general, InsertPoint.after(function))
    for argument in pruned_arguments(general):
        set_pattern(argument, None)
    return True
