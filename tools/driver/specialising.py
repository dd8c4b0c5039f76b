"""Puts the arguments' sizes into a program, for the passes that need them."""

from collections.abc import Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import MemRefType
from xdsl.passes import ModulePass
from xdsl.utils.hints import isa

from tilewright.dialects.memrefs import as_memref
from tilewright.dialects.neuron.base import TileOp
from tilewright.interpreter.arguments import argument_shape, describe_argument, scalar_argument
from tilewright.passes.specialisation import NeedsSizes, Size, Specialise, is_open_size
from tilewright.support.diagnostics import located
from tilewright.support.locations import location_of


def needs_sizes(passes: Sequence[ModulePass], function: func.FuncOp) -> bool:
    return (
        any(isinstance(step, NeedsSizes) for step in passes)
        and any(map(is_open_size, function.args))
        and not any(isinstance(op, TileOp) for op in function.walk())
    )


def with_sizes(
    passes: Sequence[ModulePass], function: func.FuncOp, arguments: Sequence[object]
) -> Sequence[ModulePass]:
    """The passes, after one that specialises the function to its first arguments if that helps."""
    if not needs_sizes(passes, function):
        return passes
    sizes: list[Size] = []
    for position, (parameter, given) in enumerate(zip(function.args, arguments, strict=False)):
        with located(location_of(function), f"{describe_argument(function, position)} "):
            if not is_open_size(parameter):
                sizes.append(None)
            elif isa(declared := as_memref(parameter.type), MemRefType):
                sizes.append(argument_shape(given, declared))
            else:
                sizes.append(int(scalar_argument(given, parameter.type)))
    if all(size is None for size in sizes):
        return passes
    return [Specialise(function.sym_name.data, sizes), *passes]
