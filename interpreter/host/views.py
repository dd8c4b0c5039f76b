"""The meaning of the views that change a memref's shape, and of its layout."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
from xdsl.dialects import memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, NoneAttr
from xdsl.dialects.utils import get_dynamic_index_list
from xdsl.ir import Operation
from xdsl.ir.affine import AffineDimExpr

from tilewright.analysis.layouts import declared_strides
from tilewright.analysis.views import check_pattern_source, reinterpreted_offset
from tilewright.dialects.memrefs import element_type_of, memory_of, memref_type
from tilewright.dialects.upstream.memref import ReshapeOp, TransposeOp
from tilewright.hardware.numerics import Array
from tilewright.hardware.strides import (
    Pair,
    check_bounds,
    coalesce,
    filled_steps,
    is_contiguous,
    pairs_of,
    reach,
    row_major_steps,
)
from tilewright.interpreter.compiler import Compiler, Frame, Step, assign, semantics
from tilewright.interpreter.machine import Core
from tilewright.interpreter.memory import View, check_array_shape
from tilewright.support.diagnostics import Diagnostic, Severity, TilewrightError, note
from tilewright.support.locations import location_of


def lay_out(core: Core, name: str, declared: MemRefType, values: Array) -> View:
    """A view of an argument's values, placed as its layout says."""
    view = allocate_with_layout(core, name, declared, values.shape, values.dtype)
    if view is None:
        element_type = element_type_of(declared.element_type)
        return core.allocate(name, memory_of(declared), element_type, values.shape, values)
    view.write(values)
    view.buffer.was_stored_to = False
    return view


def allocate_with_layout(
    core: Core,
    name: str,
    declared: MemRefType,
    shape: tuple[int, ...],
    zeros: np.dtype[Any] | None = None,
) -> View | None:
    """None if the layout is as good as none. Open strides leave no gaps."""
    memory, element_type = memory_of(declared), element_type_of(declared.element_type)
    if memory.is_on_chip or isinstance(declared.layout, NoneAttr) or not prod(shape):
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


def bounds_fault(
    op: Operation, what: str, start: int, pairs: Sequence[Pair], extent: int
) -> Diagnostic | None:
    """Why the view that `op` makes is out of bounds, if it is."""
    lowest, span = reach(pairs)
    try:
        check_bounds(what, start + lowest, span, extent)
    except TilewrightError as error:
        origin = note("the view is made here", location_of(op))
        return Diagnostic(Severity.ERROR, error.diagnostic.message, notes=(origin,))
    return None


def _viewing(op: Operation, compiler: Compiler, make: Callable[[View, Frame], View]) -> Step:
    source, result = compiler.slots([op.operands[0], op.results[0]])

    def step(frame: Frame) -> None:
        frame[result] = make(frame[source], frame)

    return step


def _reshaped(view: View, shape: Sequence[int], steps: Sequence[int]) -> View:
    if min(shape, default=0) < 0:
        raise TilewrightError(f"has the sizes {list(shape)}, expected none below 0")
    return replace(view, shape=tuple(shape), steps=tuple(steps), is_whole=False)


def _within_buffer(op: Operation, view: View) -> View:
    buffer = view.buffer
    extent = prod(buffer.shape) * buffer.element_type.size // view.element_type.size
    if view.size:
        view.fault = bounds_fault(
            op, buffer.name, view.offset, pairs_of(view.steps, view.shape), extent
        )
    return view


def _groups(op: memref.CollapseShapeOp | memref.ExpandShapeOp) -> list[list[int]]:
    return [[dim.value.data for dim in group] for group in op.reassociation]


@semantics(memref.AssumeAlignmentOp)
def compile_same(op: memref.AssumeAlignmentOp, compiler: Compiler) -> Step:
    return _viewing(op, compiler, lambda view, _: view)


@semantics(TransposeOp)
def compile_transpose(op: TransposeOp, compiler: Compiler) -> Step:
    order = [dim.position for dim in op.permutation.data.results if isinstance(dim, AffineDimExpr)]

    def make(view: View, _: Frame) -> View:
        return _reshaped(view, [view.shape[d] for d in order], [view.steps[d] for d in order])

    return _viewing(op, compiler, make)


@semantics(memref.ReinterpretCastOp)
def compile_reinterpret_cast(op: memref.ReinterpretCastOp, compiler: Compiler) -> Step:
    (offset,), sizes, strides = (
        compiler.getters(get_dynamic_index_list(static.get_values(), dynamic, DYNAMIC_INDEX))
        for static, dynamic in (
            (op.static_offsets, op.offsets),
            (op.static_sizes, op.sizes),
            (op.static_strides, op.strides),
        )
    )

    def make(source: View, frame: Frame) -> View:
        view = _reshaped(source, [get(frame) for get in sizes], [get(frame) for get in strides])
        view = _within_buffer(op, replace(view, offset=offset(frame), fault=None))
        # A tile's addresses depend on its shape, so only in HBM can this be a whole tensor.
        if not (view.offset or view.buffer.memory.is_on_chip) and is_contiguous(
            view.steps, view.shape
        ):
            view.check_usable("its source")
            view.is_whole = True
        return view

    return _viewing(op, compiler, make)


@semantics(memref.ViewOp)
def compile_byte_view(op: memref.ViewOp, compiler: Compiler) -> Step:
    declared, shift = memref_type(op.result), compiler.slot(op.byte_shift)
    viewed = element_type_of(declared.element_type)
    sizes = compiler.getters(get_dynamic_index_list(declared.get_shape(), op.sizes, DYNAMIC_INDEX))

    def make(source: View, frame: Frame) -> View:
        shape = [get(frame) for get in sizes]
        offset = reinterpreted_offset(source.offset + frame[shift], source.element_type, viewed)
        view = _reshaped(source, shape, row_major_steps(shape))
        return _within_buffer(op, replace(view, element_type=viewed, offset=offset))

    return _viewing(op, compiler, make)


@semantics(memref.CollapseShapeOp)
def compile_collapse(op: memref.CollapseShapeOp, compiler: Compiler) -> Step:
    groups = _groups(op)

    def make(view: View, _: Frame) -> View:
        pairs = pairs_of(view.steps, view.shape)
        runs = [coalesce(pairs[dim] for dim in group) for group in groups]
        if view.size and any(len(run) > 1 for run in runs):
            raise TilewrightError(
                f"has a source with shape {list(view.shape)} and steps {list(view.steps)}, "
                "expected no gaps within a group"
            )
        shape = [prod(pair.length for pair in run) for run in runs]
        return _reshaped(view, shape, [run[-1].step for run in runs])

    return _viewing(op, compiler, make)


@semantics(memref.ExpandShapeOp)
def compile_expand(op: memref.ExpandShapeOp, compiler: Compiler) -> Step:
    groups, static = _groups(op), op.static_output_shape.get_values()
    sizes = compiler.getters(get_dynamic_index_list(static, op.output_shape, DYNAMIC_INDEX))

    def make(view: View, frame: Frame) -> View:
        shape, steps = [get(frame) for get in sizes], list[int]()
        for group, size, stride in zip(groups, view.shape, view.steps, strict=True):
            if prod(parts := [shape[dim] for dim in group]) != size:
                raise TilewrightError(f"has the sizes {parts}, expected a product of {size}")
            steps += (stride * inner for inner in row_major_steps(parts))
        return _reshaped(view, shape, steps or [1] * len(shape))

    return _viewing(op, compiler, make)


@semantics(ReshapeOp)
def compile_reshape(op: ReshapeOp, compiler: Compiler) -> Step:
    sizes = compiler.slot(op.shape)

    def make(view: View, frame: Frame) -> View:
        shape = frame[sizes].read("its shape").tolist()
        check_pattern_source(view.steps, view.shape)
        if prod(shape) != view.size:
            raise TilewrightError(f"has the sizes {shape}, expected a product of {view.size}")
        return _reshaped(view, shape, row_major_steps(shape))

    return _viewing(op, compiler, make)


@semantics(memref.ExtractStridedMetaDataOp)
def compile_metadata(op: memref.ExtractStridedMetaDataOp, compiler: Compiler) -> Step:
    source, results = compiler.slot(op.source), compiler.slots(op.results)

    def step(frame: Frame) -> None:
        view: View = frame[source]
        base = View(view.buffer, view.element_type, 0, (), ())
        assign(frame, results, [base, view.offset, *view.shape, *view.steps])

    return step


@semantics(memref.RankOp)
def compile_rank(op: memref.RankOp, compiler: Compiler) -> Step:
    source, results = compiler.slot(op.source), compiler.slots(op.results)
    return lambda frame: assign(frame, results, [len(frame[source].shape)])
