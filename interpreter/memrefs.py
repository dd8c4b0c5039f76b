"""The meaning of allocations and views."""

from collections import Counter
from collections.abc import Sequence

from xdsl.dialects import memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, NoneAttr
from xdsl.dialects.utils import get_dynamic_index_list

from tilewright.analysis.accesses import check_whole_tensor, range_name
from tilewright.analysis.scalars import compile_expression
from tilewright.analysis.views import (
    check_pattern_source,
    reinterpreted_offset,
    split_pairs,
    view_chain,
)
from tilewright.dialects import nki
from tilewright.dialects.memrefs import element_type_of, fold, memory_of, memref_type, name_of
from tilewright.dialects.neuron.properties import expression
from tilewright.dialects.placement import places_of
from tilewright.dialects.upstream.subviews import kept_dimensions
from tilewright.dialects.upstream.views import slice_parameters
from tilewright.hardware.strides import Pair, check_bounds
from tilewright.interpreter.compiler import Compiler, Frame, Step, semantics
from tilewright.interpreter.host.views import allocate_with_layout, bounds_fault
from tilewright.interpreter.memory import View
from tilewright.support.diagnostics import TilewrightError


class _Turns(Counter[int]):
    """How often each allocation has run, on any core, by the slot of its result."""


@semantics(memref.AllocOp, memref.AllocaOp)
def compile_alloc(op: memref.AllocOp | memref.AllocaOp, compiler: Compiler) -> Step:
    tensor, name, result = memref_type(op.memref), name_of(op.memref), compiler.slot(op.memref)
    memory, element_type = memory_of(tensor), element_type_of(tensor.element_type)
    sizes = compiler.getters(
        get_dynamic_index_list(tensor.get_shape(), op.dynamic_sizes, DYNAMIC_INDEX)
    )
    places, has_layout = places_of(op.memref) or (None,), not isinstance(tensor.layout, NoneAttr)

    def step(frame: Frame) -> None:
        shape, turns = tuple(size(frame) for size in sizes), frame.machine.cores[0].state(_Turns)
        place = places[turns[result] % len(places)]
        turns[result] += 1
        laid_out = allocate_with_layout(frame.core, name, tensor, shape) if has_layout else None
        frame[result] = laid_out or frame.core.allocate(
            name, memory, element_type, shape, place=place
        )

    return step


@semantics(memref.DeallocOp)
def compile_dealloc(op: memref.DeallocOp, compiler: Compiler) -> Step:
    operand = compiler.slot(op.memref)

    def step(frame: Frame) -> None:
        frame[operand].check_usable("its operand")
        frame.core.free(frame[operand].buffer)

    return step


@semantics(memref.DimOp)
def compile_dim(op: memref.DimOp, compiler: Compiler) -> Step:
    source, index, result = compiler.slots([op.source, op.index, op.result])

    def step(frame: Frame) -> None:
        shape = frame[source].shape
        check_bounds(f"the dimensions of {name_of(op.source)}", frame[index], 1, len(shape))
        frame[result] = shape[frame[index]]

    return step


@semantics(memref.CastOp)
def compile_cast(op: memref.CastOp, compiler: Compiler) -> Step:
    source, result = compiler.slots([op.source, op.dest])
    expected = memref_type(op.dest)

    def step(frame: Frame) -> None:
        if not has_shape(frame[source].shape, expected.get_shape()):
            raise TilewrightError(f"has the shape {list(frame[source].shape)}, expected {expected}")
        frame[result] = frame[source]

    return step


def has_shape(shape: Sequence[int], declared: Sequence[int]) -> bool:
    return len(shape) == len(declared) and all(
        size in (actual, DYNAMIC_INDEX) for actual, size in zip(shape, declared, strict=True)
    )


@semantics(memref.SubviewOp)
def compile_subview(op: memref.SubviewOp, compiler: Compiler) -> Step:
    source, result = compiler.slots([op.source, op.result])
    dims = list(zip(*(compiler.getters(items) for items in slice_parameters(op)), strict=True))
    names = [f"dimension {dim} of {name_of(op.source)}" for dim in range(len(dims))]
    kept = kept_dimensions(op)

    def step(frame: Frame) -> None:
        parent: View = frame[source]
        offset, fault, shape, steps = parent.offset, parent.fault, (), ()
        for dim, (first, size, stride) in enumerate(dims):
            start, length, pace = first(frame), size(frame), stride(frame)
            if length < 0:
                raise TilewrightError(f"has the size {length}, expected at least 0")
            extent = parent.shape[dim]
            if length and not (0 <= start < extent and 0 <= start + (length - 1) * pace < extent):
                fault = fault or bounds_fault(op, names[dim], start, [Pair(pace, length)], extent)
            offset += start * parent.steps[dim]
            if dim in kept:
                shape, steps = (*shape, length), (*steps, pace * parent.steps[dim])
        frame[result] = View(parent.buffer, parent.element_type, offset, shape, steps, fault=fault)

    return step


@semantics(nki.ApOp)
def compile_ap(op: nki.ApOp, compiler: Compiler) -> Step:
    check_whole_tensor("source", view_chain(op.source)[0])
    source, result = compiler.slots([op.source, op.view])
    first = compile_expression(expression(op.offset), compiler.slots(op.symbols))
    viewed = element_type_of(memref_type(op.view).element_type)
    steps, shape = tuple(p.step for p in op.pairs), tuple(p.length for p in op.pairs)
    runs, rank = split_pairs(op), memref_type(op.source).get_num_dims()
    names = [range_name(name_of(op.source), dim, len(runs), rank) for dim in range(len(runs))]

    def step(frame: Frame) -> None:
        parent: View = frame[source]
        check_pattern_source(parent.steps, parent.shape)
        extents = fold(parent.shape, len(runs), parent.element_type, viewed)
        offset, fault = first(frame), parent.fault
        starts = divmod(offset, max(extents[1], 1)) if len(runs) == 2 else (offset,)
        for name, start, pairs, extent in zip(names, starts, runs, extents, strict=True):
            fault = fault or bounds_fault(op, name, start, pairs, extent)
        offset += reinterpreted_offset(parent.offset, parent.element_type, viewed)
        frame[result] = View(parent.buffer, viewed, offset, shape, steps, fault=fault)

    return step
