"""The semantics of the `tensor` dialect. A tensor is a view of a buffer that never changes again.

Each op is a NumPy function of its operands' elements, and of their states in the same way. So the
part of an empty tensor that nothing has filled is unwritten, as in a new allocation.
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from operator import mul
from typing import Any, Protocol

import numpy as np
from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.dialects.utils import get_dynamic_index_list
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.scalars import bit_width, wrap
from tilewright.dialects.memrefs import element_type_of, memref_type, name_of
from tilewright.dialects.upstream.views import (
    dimension_groups,
    kept_of,
    mixed_list,
    padding_of,
    slice_parameters,
)
from tilewright.hardware.neuron.tiles import Memory
from tilewright.hardware.numerics import Array, decoded_dtype
from tilewright.hardware.strides import check_bounds
from tilewright.interpreter.compiler import Compiler, Frame, Step, semantics
from tilewright.interpreter.host.elements import unsigned_modulus
from tilewright.interpreter.host.symbols import stored_values
from tilewright.interpreter.memory import Buffer, State, View, check_array_shape
from tilewright.interpreter.memrefs import compile_dim
from tilewright.interpreter.views import has_shape
from tilewright.support.diagnostics import TilewrightError

semantics(tensor.DimOp)(compile_dim)


def new_tensor(like: SSAValue, values: Array, states: Array | None = None) -> View:
    declared = memref_type(like)
    if not has_shape(values.shape, declared.get_shape()):
        raise TilewrightError(f"has the shape {list(values.shape)}, expected {like.type}")
    element_type = element_type_of(declared.element_type)
    contents = values.astype(decoded_dtype(element_type), copy=False)
    view = Buffer(name_of(like), Memory.HBM, element_type, values.shape, contents).view()
    if states is not None and not states.all():
        view.states()[...] = states
    return view


def copy_of(like: SSAValue, view: View) -> View:
    """For an op that writes into it. The elements are copied when it does."""
    return new_tensor(like, view.load(), None if view.buffer.is_fully_written else view.states())


def _stored(value: Any, like: SSAValue) -> Array:
    modulus = unsigned_modulus(memref_type(like).element_type)
    return np.asarray(value % modulus, np.uint64) if modulus else np.asarray(value)


class _Function(Protocol):
    """Takes an array for each operand that has elements."""

    def __call__(self, frame: Frame, /, *operands: Any) -> Any: ...


def _applying(
    op: Operation, compiler: Compiler, sources: Sequence[SSAValue], function: _Function
) -> Step:
    slots, result = compiler.slots(sources), compiler.slot(like := op.results[0])

    def step(frame: Frame) -> None:
        given = [frame[slot] for slot in slots]
        values = [x.load() if isinstance(x, View) else _stored(x, like) for x in given]
        states = None
        try:
            if any(isinstance(x, View) and not x.buffer.is_fully_written for x in given):
                filled = np.asarray(State.FILLED, np.uint8)
                states = function(
                    frame, *(x.states() if isinstance(x, View) else filled for x in given)
                )
            frame[result] = new_tensor(like, function(frame, *values), states)
        except ValueError:
            shapes = ", ".join(str(list(each.shape)) for each in values)
            raise TilewrightError(f"is given the shapes {shapes}, which do not suit it") from None
        if compiler.watcher:
            compiler.watcher.rearranged(sources, given, frame[result], partial(function, frame))

    return step


def _integers(
    items: Sequence[SSAValue | int], compiler: Compiler
) -> Callable[[Frame], tuple[int, ...]]:
    getters = compiler.getters(items)
    return lambda frame: tuple(get(frame) for get in getters)


def _shape(
    op: Operation, dynamic: Sequence[SSAValue], compiler: Compiler
) -> Callable[[Frame], tuple[int, ...]]:
    declared = memref_type(op.results[0]).get_shape()
    sizes = _integers(get_dynamic_index_list(declared, dynamic, DYNAMIC_INDEX), compiler)

    def shape(frame: Frame) -> tuple[int, ...]:
        check_array_shape(found := sizes(frame))
        return found

    return shape


@semantics(tensor.EmptyOp)
def compile_empty(op: tensor.EmptyOp, compiler: Compiler) -> Step:
    shape, result = _shape(op, op.dynamic_sizes, compiler), compiler.slot(op.tensor)
    element_type = element_type_of(memref_type(op.tensor).element_type)

    def step(frame: Frame) -> None:
        frame[result] = Buffer(name_of(op.tensor), Memory.HBM, element_type, shape(frame)).view()

    return step


def compile_constant(op: arith.ConstantOp, compiler: Compiler) -> Step:
    values = stored_values(op.value)
    return _applying(op, compiler, [], lambda _, *xs: values)


@semantics(tensor.SplatOp)
def compile_splat(op: tensor.SplatOp, compiler: Compiler) -> Step:
    shape = _shape(op, op.dynamicSizes, compiler)
    return _applying(op, compiler, [op.input], lambda frame, *xs: np.full(shape(frame), xs[0]))


@semantics(tensor.FromElementsOp)
def compile_from_elements(op: tensor.FromElementsOp, compiler: Compiler) -> Step:
    shape = memref_type(op.result).get_shape()
    return _applying(op, compiler, op.elements, lambda _, *xs: np.reshape(xs, shape))


@semantics(tensor.CastOp)
def compile_cast(op: tensor.CastOp, compiler: Compiler) -> Step:
    return _applying(op, compiler, [op.source], lambda _, *xs: xs[0])


@semantics(tensor.CollapseShapeOp)
def compile_collapse(op: tensor.CollapseShapeOp, compiler: Compiler) -> Step:
    groups = dimension_groups(op)
    return _applying(
        op,
        compiler,
        [op.src],
        lambda _, *xs: xs[0].reshape([prod(xs[0].shape[d] for d in g) for g in groups]),
    )


@semantics(tensor.ExpandShapeOp)
def compile_expand(op: tensor.ExpandShapeOp, compiler: Compiler) -> Step:
    shape = _integers(mixed_list(op.static_output_shape, op.dynamic_output_shape), compiler)
    return _applying(op, compiler, [op.src], lambda frame, *xs: xs[0].reshape(shape(frame)))


@semantics(tensor.ReshapeOp)
def compile_reshape(op: tensor.ReshapeOp, compiler: Compiler) -> Step:
    shape = compiler.slot(op.shape)
    return _applying(
        op, compiler, [op.source], lambda frame, *xs: xs[0].reshape(frame[shape].read())
    )


@semantics(tensor.ConcatOp)
def compile_concat(op: tensor.ConcatOp, compiler: Compiler) -> Step:
    return _applying(op, compiler, op.inputs, lambda _, *xs: np.concatenate(xs, op.dim.value.data))


@semantics(tensor.PadOp)
def compile_pad(op: tensor.PadOp, compiler: Compiler) -> Step:
    if any(argument.uses for argument in op.region.block.args):
        raise TilewrightError("pads with values that depend on the index, expected one value")
    low, high = (_integers(each, compiler) for each in padding_of(op))
    body, end = compiler.block(op.region.block), op.region.block.last_op
    assert end is not None

    def padded(frame: Frame, *operands: Array) -> Array:
        x, value = operands
        check_array_shape(tuple(map(sum, zip(low(frame), x.shape, high(frame), strict=True))))
        return np.pad(x, [*zip(low(frame), high(frame), strict=True)], constant_values=value)

    pad = _applying(op, compiler, [op.source, end.operands[0]], padded)

    def step(frame: Frame) -> None:
        body(frame)
        pad(frame)

    return step


def _window(
    op: tensor.ExtractSliceOp | tensor.InsertSliceOp, part: SSAValue, compiler: Compiler
) -> Callable[[Frame, Array], Array]:
    parameters = [_integers(each, compiler) for each in slice_parameters(op)]
    kept = kept_of(memref_type(part).get_shape(), op.static_sizes.get_values())

    def window(frame: Frame, whole: Array) -> Array:
        key: list[slice | int] = []
        for dim, (first, size, step) in enumerate(
            zip(*(get(frame) for get in parameters), strict=True)
        ):
            if size < 0 or step < 1:
                raise TilewrightError(
                    f"has the size {size} and the stride {step}, expected at least 0 and 1"
                )
            if size:
                check_bounds(f"dimension {dim}", first, (size - 1) * step + 1, whole.shape[dim])
            key.append(slice(first, first + size * step, step) if dim in kept else first)
        return whole[(*key, ...)]

    return window


@semantics(tensor.ExtractSliceOp)
def compile_extract_slice(op: tensor.ExtractSliceOp, compiler: Compiler) -> Step:
    window = _window(op, op.result, compiler)
    return _applying(op, compiler, [op.source], lambda frame, *xs: window(frame, xs[0]))


@semantics(tensor.InsertSliceOp)
def compile_insert_slice(op: tensor.InsertSliceOp, compiler: Compiler) -> Step:
    window = _window(op, op.source, compiler)

    def inserted(frame: Frame, *operands: Array) -> Array:
        part, whole = operands
        if (target := window(frame, result := whole.copy())).shape != part.shape:
            raise ValueError
        target[...] = part
        return result

    return _applying(op, compiler, [op.source, op.dest], inserted)


def _checked(index: tuple[int, ...], shape: Sequence[int]) -> tuple[int, ...]:
    for dim, (position, size) in enumerate(zip(index, shape, strict=True)):
        check_bounds(f"dimension {dim}", position, 1, size)
    return index


@semantics(tensor.InsertOp)
def compile_insert(op: tensor.InsertOp, compiler: Compiler) -> Step:
    index = _integers(op.indices, compiler)

    def inserted(frame: Frame, *operands: Array) -> Array:
        value, whole = operands
        (result := whole.copy())[_checked(index(frame), whole.shape)] = value
        return result

    return _applying(op, compiler, [op.scalar, op.dest], inserted)


@semantics(tensor.ExtractOp)
def compile_extract(op: tensor.ExtractOp, compiler: Compiler) -> Step:
    index, (source, result) = (
        _integers(op.indices, compiler),
        compiler.slots([op.tensor, op.result]),
    )
    bits = unsigned_modulus(op.result.type) and bit_width(op.result.type)

    def step(frame: Frame) -> None:
        view: View = frame[source]
        offset = view.offset + sum(map(mul, _checked(index(frame), view.shape), view.steps))
        value = View(view.buffer, view.element_type, offset, (), ()).read(name_of(op.tensor)).item()
        frame[result] = wrap(value, bits) if bits else value

    return step
