"""The rules that `memref` and `tensor` share: those of slices, reshapes and subscripts."""

from collections.abc import Sequence
from itertools import chain
from math import prod
from typing import Any, TypeAlias

from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType, IntegerType, ShapedType
from xdsl.ir import Attribute
from xdsl.utils.hints import isa

from tilewright.dialects.memrefs import memref_type
from tilewright.dialects.upstream.verifiers import Faults, count, listed, operand_lists
from tilewright.dialects.upstream.views import dimension_groups, kept_of

Size: TypeAlias = int | None
"""None is `?`."""


def sizes_of(values: Sequence[int]) -> list[Size]:
    return [None if value == DYNAMIC_INDEX else value for value in values]


def times(a: Size, b: Size) -> Size:
    return 0 if 0 in (a, b) else None if a is None or b is None else a * b


def agree(a: Sequence[Size], b: Sequence[Size]) -> bool:
    return len(a) == len(b) and all(x == y or None in (x, y) for x, y in zip(a, b, strict=True))


def refines(given: Sequence[int], shape: Sequence[int]) -> bool:
    """Whether a type's shape is the given sizes, some of which it may leave as `?`."""
    pairs = zip(given, shape, strict=True)
    return len(given) == len(shape) and all(size in (g, DYNAMIC_INDEX) for g, size in pairs)


def same_shape(*types: Attribute) -> Faults:
    """So far as they are known: an unranked type agrees with any."""
    shapes = [sizes_of(each.get_shape()) for each in types if isinstance(each, ShapedType)]
    if len(shapes) == 2 and not agree(*shapes):
        yield f"has {types[0]} and {types[1]}, expected one shape"


def subscripts(array: ShapedType, found: int) -> Faults:
    if found != array.get_num_dims():
        yield f"has {found} subscripts for {array}, expected {array.get_num_dims()}"


def dynamic_sizes(array: ShapedType, found: int) -> Faults:
    return count(f"dynamic sizes for {array}", found, array.get_shape().count(DYNAMIC_INDEX))


def slice_lists(op: Any, offsets: int, rank: int) -> Faults:
    yield from count("offsets", len(op.static_offsets), offsets)
    yield from count("sizes", len(op.static_sizes), rank)
    yield from count("strides", len(op.static_strides), rank)
    yield from operand_lists(
        op, static_offsets="offsets", static_sizes="sizes", static_strides="strides"
    )


def slice_shape(op: Any, whole: ShapedType, part: ShapedType) -> Faults:
    yield from slice_lists(op, whole.get_num_dims(), whole.get_num_dims())
    sizes, shape = op.static_sizes.get_values(), part.get_shape()
    kept = kept_of(shape, sizes)
    if len(kept) != len(shape) or {s for dim, s in enumerate(sizes) if dim not in kept} - {1}:
        yield f"has {part}, expected the sizes [{listed(sizes)}], less any 1s"


def static_parameters(op: Any) -> list[list[Size]]:
    lists = (op.static_offsets, op.static_sizes, op.static_strides)
    return [sizes_of(each.get_values()) for each in lists]


def slice_bounds(op: Any, whole: ShapedType) -> Faults:
    slices = zip(*static_parameters(op), sizes_of(whole.get_shape()), strict=True)
    for dim, (start, size, step, extent) in enumerate(slices):
        if start is not None and size != 0:
            first, last = sorted((start, start + (times(size and size - 1, step) or 0)))
            if first < 0 or (extent is not None and last >= extent):
                yield f"reaches [{first}, {last + 1}), out of bounds in dimension {dim} of {whole}"


def regrouping(op: Any, dynamic_shape: str | None) -> Faults:
    """An expansion names the operands of its output's shape, and a collapse has none."""
    few, many = (memref_type(value).get_shape() for value in (op.src, op.result))
    if dynamic_shape is None:
        few, many = many, few
    groups = dimension_groups(op)
    yield from count("groups", len(groups), len(few))
    if groups and ([] in groups or list(chain(*groups)) != list(range(len(many)))):
        yield f"has the groups {groups}, expected each of {len(many)} dimensions once, in order"
    for size, group in zip(few or [1], groups or [range(len(many))], strict=True):
        parts = [many[dim] for dim in group]
        if size != (DYNAMIC_INDEX if DYNAMIC_INDEX in parts else prod(parts)):
            yield f"has the sizes [{listed(parts)}], expected a product of {listed([size])}"
    if dynamic_shape:
        yield from operand_lists(op, static_output_shape=dynamic_shape)
        if not refines(given := op.static_output_shape.get_values(), many):
            yield f"has the output shape [{listed(given)}], expected that of {op.result.type}"


def shape_operand(op: Any) -> Faults:
    """That of `reshape`."""
    shape, result, given = memref_type(op.shape), op.result.type, op.shape.type
    if shape.get_num_dims() != 1 or not isa(shape.element_type, IntegerType | IndexType):
        yield f"has the shape operand {given}, expected one dimension of integers"
    if isinstance(result, ShapedType) and shape.get_shape() != (result.get_num_dims(),):
        yield f"has the shape operand {given}, expected a size for each dimension of {result}"
