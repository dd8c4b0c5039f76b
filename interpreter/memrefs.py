"""The semantics of allocations and their layouts, and of the ops that measure a memref."""

from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
from xdsl.dialects import memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, NoneAttr
from xdsl.dialects.utils import get_dynamic_index_list

from tilewright.analysis.layouts import declared_strides
from tilewright.dialects.memrefs import element_type_of, memory_of, memref_type, name_of
from tilewright.dialects.placement import places_of
from tilewright.hardware.numerics import Array
from tilewright.hardware.strides import (
    check_bounds,
    filled_steps,
    is_contiguous,
    pairs_of,
    reach,
)
from tilewright.interpreter.compiler import Compiler, Frame, Step, assign, semantics
from tilewright.interpreter.machine import Core
from tilewright.interpreter.memory import View, check_array_shape

if TYPE_CHECKING:
    from xdsl.dialects import tensor


@semantics(memref.AllocOp, memref.AllocaOp)
def compile_alloc(op: memref.AllocOp | memref.AllocaOp, compiler: Compiler) -> Step:
    tensor, name, result = memref_type(op.memref), name_of(op.memref), compiler.slot(op.memref)
    memory, element_type = memory_of(tensor), element_type_of(tensor.element_type)
    sizes = compiler.getters(
        get_dynamic_index_list(tensor.get_shape(), op.dynamic_sizes, DYNAMIC_INDEX)
    )
    places, has_layout = places_of(op.memref) or (None,), not isinstance(tensor.layout, NoneAttr)

    def step(frame: Frame) -> None:
        shape = tuple(size(frame) for size in sizes)
        place = places[frame.core.next_turn(result, len(places))]
        laid_out = _allocate_with_layout(frame.core, name, tensor, shape) if has_layout else None
        frame[result] = laid_out or frame.core.allocate(
            name, memory, element_type, shape, place=place
        )
        frame[result].buffer.is_private = frame.core.launch is not None

    return step


@semantics(memref.DeallocOp)
def compile_dealloc(op: memref.DeallocOp, compiler: Compiler) -> Step:
    operand = compiler.slot(op.memref)

    def step(frame: Frame) -> None:
        frame[operand].check_usable("its operand")
        frame.core.free(frame[operand].buffer)

    return step


def compile_dim(op: "memref.DimOp | tensor.DimOp", compiler: Compiler) -> Step:
    source, index, result = compiler.slots([op.source, op.index, op.result])

    def step(frame: Frame) -> None:
        shape = frame[source].shape
        check_bounds(f"the dimensions of {name_of(op.source)}", frame[index], 1, len(shape))
        frame[result] = shape[frame[index]]

    return step


semantics(memref.DimOp)(compile_dim)


@semantics(memref.RankOp)
def compile_rank(op: memref.RankOp, compiler: Compiler) -> Step:
    source, results = compiler.slot(op.source), compiler.slots(op.results)
    return lambda frame: assign(frame, results, [len(frame[source].shape)])


def lay_out(core: Core, name: str, declared: MemRefType, values: Array) -> View:
    """A view of an argument's values, placed as its layout says."""
    view = _allocate_with_layout(core, name, declared, values.shape, values.dtype)
    if view is None:
        element_type = element_type_of(declared.element_type)
        return core.allocate(name, memory_of(declared), element_type, values.shape, values)
    view.write(values)
    view.buffer.was_stored_to = False
    return view


def _allocate_with_layout(
    core: Core,
    name: str,
    declared: MemRefType,
    shape: tuple[int, ...],
    zeros: np.dtype[Any] | None = None,
) -> View | None:
    """None if the layout is as good as none. Open strides leave no gaps."""
    memory, element_type = memory_of(declared), element_type_of(declared.element_type)
    if memory.is_on_chip or not prod(shape):
        return None
    offset, strides = declared_strides(declared, shape)
    steps = filled_steps(strides, shape)
    if offset == 0 and is_contiguous(steps, shape):
        return None
    lowest, span = reach(pairs_of(steps, shape))
    offset = max(offset, -lowest)
    check_array_shape(whole := (offset + lowest + span,))
    contents = None if zeros is None else np.zeros(whole, zeros)
    padded = core.allocate(name, memory, element_type, whole, contents)
    return View(padded.buffer, element_type, offset, shape, steps)
