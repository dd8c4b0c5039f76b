"""MLIR's rules for `memref`: a view's type must be the one that its source and operands give."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import TypeAlias

from xdsl.dialects import memref
from xdsl.dialects.builtin import (
    AffineMapAttr,
    AnyFloat,
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    NoneAttr,
    StridedLayoutAttr,
    StringAttr,
    TensorType,
    UnrankedMemRefType,
)
from xdsl.ir import Attribute, Operation
from xdsl.traits import SymbolTable, is_side_effect_free
from xdsl.utils.hints import isa
from xdsl.utils.type import get_element_type_or_self

from tilewright.dialects.memrefs import memref_type
from tilewright.dialects.upstream.memref import (
    ANY_MEMREF,
    ATOMIC_KINDS,
    AtomicYieldOp,
    GenericAtomicRMWOp,
    PrefetchOp,
    ReallocOp,
    ReshapeOp,
    TransposeOp,
)
from tilewright.dialects.upstream.verifiers import (
    Faults,
    count,
    listed,
    rule,
    yields,
)
from tilewright.dialects.upstream.verifiers.shapes import (
    Size,
    agree,
    dynamic_sizes,
    refines,
    regrouping,
    same_shape,
    shape_operand,
    sizes_of,
    slice_bounds,
    slice_lists,
    slice_shape,
    static_parameters,
    subscripts,
    times,
)
from tilewright.dialects.upstream.views import (
    dimension_groups,
    kept_dimensions,
    linear_layout,
    plain_dimensions,
)

Layout: TypeAlias = tuple[Size, Sequence[Size]]
"""An offset and strides."""

_VISIBILITIES = tuple(map(StringAttr, ("public", "private", "nested")))
_REGROUPINGS = (memref.ExpandShapeOp, memref.CollapseShapeOp)


def _row_major(shape: Sequence[Size], last: Size = 1) -> list[Size]:
    return list(accumulate([last, *shape[:0:-1]], times))[::-1] if shape else []


def strided_layout(array: MemRefType) -> Layout | None:
    """None for a layout map that is not linear. MLIR 15 writes every layout as a map."""
    if isinstance(array.layout, StridedLayoutAttr):
        return array.layout.get_offset(), array.layout.get_strides()
    if isinstance(array.layout, AffineMapAttr):
        found = linear_layout(array.layout.data)
        return (found[0], found[1:]) if found else None
    return 0, _row_major(sizes_of(array.get_shape()))


def _layouts(result: MemRefType, expected: Layout) -> tuple[list[Size], list[Size]]:
    """The declared offset and strides, and the expected ones, less those that reach nothing."""
    dims = [dim for dim, size in enumerate(result.get_shape()) if size not in (0, 1)]
    offset, strides = strided_layout(result) or expected
    return [offset, *(strides[d] for d in dims)], [expected[0], *(expected[1][d] for d in dims)]


def _has_layout(result: MemRefType, expected: Layout, may_forget: bool = False) -> Faults:
    """`may_forget` lets the type have `?` for what is known."""
    offset, strides = expected
    pairs = zip(*_layouts(result, expected), strict=True)
    if any(found != wanted and not (may_forget and found is None) for found, wanted in pairs):
        layout = f"strided<[{listed(strides)}], offset: {listed([offset])}>"
        yield f"has the result {result}, expected the layout {layout}"


def atomic_kind(kind: str, value: Attribute) -> Faults:
    if kind != "assign" and kind.endswith("f") != isa(value, AnyFloat):
        yield f"has the kind {kind}, expected one that suits {value}"


@rule(*memref.MemRef.operations, PrefetchOp, ReshapeOp, TransposeOp)
def _layout_ranks(op: Operation) -> Faults:
    for array in (*op.operand_types, *op.result_types):
        if isa(array, MemRefType) and not isinstance(layout := array.layout, NoneAttr):
            rank = (
                layout.data.num_dims
                if isinstance(layout, AffineMapAttr)
                else len(layout.get_strides() or ())
            )
            yield from count("dimensions in a layout", rank, array.get_num_dims())


@rule(
    *_REGROUPINGS,
    *(memref.SubviewOp, memref.ReinterpretCastOp, memref.CastOp),
    *(ReallocOp, ReshapeOp, TransposeOp),
)
def _same_elements(op: Operation) -> Faults:
    source, result = op.operands[0].type, op.results[0].type
    assert isa(source, ANY_MEMREF)
    assert isa(result, ANY_MEMREF)
    if (source.element_type, source.memory_space) != (result.element_type, result.memory_space):
        yield f"has the result {result}, expected the type and memory of {source}"


@rule(memref.SubviewOp)
def _subview_shape(op: memref.SubviewOp) -> Faults:
    return slice_shape(op, memref_type(op.source), op.result.type)


@rule(memref.ReinterpretCastOp)
def _reinterpreted_shape(op: memref.ReinterpretCastOp) -> Faults:
    yield from slice_lists(op, 1, op.result.type.get_num_dims())
    if not refines(sizes := op.static_sizes.get_values(), op.result.type.get_shape()):
        yield f"has {op.result.type}, expected the sizes [{listed(sizes)}]"


@rule(memref.SubviewOp, host_only=True)
def _subview(op: memref.SubviewOp) -> Faults:
    source, (starts, _, steps) = memref_type(op.source), static_parameters(op)
    yield from slice_bounds(op, source)
    if layout := strided_layout(source):
        terms = [layout[0], *map(times, starts, layout[1])]
        strides = [times(steps[dim], layout[1][dim]) for dim in kept_dimensions(op)]
        offset = None if None in terms else sum(filter(None, terms))
        yield from _has_layout(op.result.type, (offset, strides))


@rule(memref.ReinterpretCastOp, host_only=True)
def _reinterpret_cast(op: memref.ReinterpretCastOp) -> Faults:
    (offset,), _, strides = static_parameters(op)
    return _has_layout(op.result.type, (offset, strides), may_forget=True)


@rule(*_REGROUPINGS)
def _groups(op: memref.ExpandShapeOp | memref.CollapseShapeOp) -> Faults:
    return regrouping(op, "output_shape" if isinstance(op, memref.ExpandShapeOp) else None)


@rule(*_REGROUPINGS, host_only=True)
def _regrouped_layout(op: memref.ExpandShapeOp | memref.CollapseShapeOp) -> Faults:
    source, result, groups = memref_type(op.src), memref_type(op.result), dimension_groups(op)
    if (layout := strided_layout(source)) is None:
        return
    (offset, old), new, strides = layout, sizes_of(result.get_shape()), list[Size]()
    if isinstance(source.layout, NoneAttr) or not groups:
        strides = _row_major(new)
    elif isinstance(op, memref.ExpandShapeOp):
        for group, stride in zip(groups, old, strict=True):
            strides += _row_major([new[dim] for dim in group], stride)
    else:
        shape = sizes_of(source.get_shape())
        for group in groups:
            dims = [dim for dim in group if shape[dim] != 1] or group[:1]
            if not all(agree([old[a]], [times(old[b], shape[b])]) for a, b in pairwise(dims)):
                yield f"has the source {source}, expected no gaps within a group"
            # A dynamic size may turn out to be 1, and the stride beside it to mean nothing.
            strides.append(old[dims[-1]] if shape[dims[-1]] or dims[-1] == group[0] else None)
    yield from _has_layout(result, (offset, strides))


@rule(TransposeOp)
def _transposed_shape(op: TransposeOp) -> Faults:
    shape, order = memref_type(op.source).get_shape(), plain_dimensions(op.permutation.data)
    if len(shape) != len(order) or op.result.type.get_shape() != tuple(shape[d] for d in order):
        yield f"has the result {op.result.type}, expected the sizes of {op.source.type}, permuted"


@rule(TransposeOp, host_only=True)
def _transposed_layout(op: TransposeOp) -> Faults:
    if layout := strided_layout(memref_type(op.source)):
        strides = [layout[1][dim] for dim in plain_dimensions(op.permutation.data)]
        yield from _has_layout(op.result.type, (layout[0], strides))


@rule(ReshapeOp)
def _reshape(op: ReshapeOp) -> Faults:
    yield from shape_operand(op)
    for array in (op.source.type, op.result.type):
        if isa(array, MemRefType) and isinstance(array.layout, StridedLayoutAttr):
            yield f"has {array}, expected no layout"


@rule(memref.CastOp, memref.CopyOp, memref.MemorySpaceCastOp)
def _same_shape(op: Operation) -> Faults:
    source, target = types = (*op.operand_types, *op.result_types)
    if len(set(map(get_element_type_or_self, types))) > 1 or any(same_shape(*types)):
        yield f"has {source} and {target}, expected one shape and element type"


@rule(memref.CastOp, host_only=True)
def _cast_layout(op: memref.CastOp) -> Faults:
    source, result = op.source.type, op.dest.type
    if isa(source, UnrankedMemRefType) and isa(result, UnrankedMemRefType):
        yield "has two unranked memrefs, expected at most one"
    layout = strided_layout(source) if isa(source, MemRefType) else None
    if layout and isa(result, MemRefType) and not agree(*_layouts(result, layout)):
        yield from _has_layout(result, layout)


@rule(memref.AtomicRMWOp, GenericAtomicRMWOp, PrefetchOp)
def _subscripts(op: memref.AtomicRMWOp | GenericAtomicRMWOp | PrefetchOp) -> Faults:
    yield from subscripts(memref_type(op.memref), len(op.indices))
    if isinstance(op, memref.AtomicRMWOp):
        yield from atomic_kind(ATOMIC_KINDS[op.kind.value.data], op.value.type)


@rule(memref.AllocOp, memref.AllocaOp)
def _allocation(op: memref.AllocOp | memref.AllocaOp) -> Faults:
    layout = memref_type(op.memref).layout
    if isinstance(layout, AffineMapAttr):
        yield from count("symbols", len(op.symbol_operands), layout.data.num_symbols)


@rule(GenericAtomicRMWOp)
def _atomic_body(op: GenericAtomicRMWOp) -> Faults:
    yield from yields(op, AtomicYieldOp)
    if (given := op.body.block.arg_types) != (op.result.type,):
        yield f"has the block arguments ({listed(given)}), expected ({op.result.type})"
    for inner in op.body.walk():
        if not (isinstance(inner, AtomicYieldOp) or is_side_effect_free(inner)):
            yield f"has {inner.name} in its body, expected ops with no side effects"


@rule(ReallocOp)
def _reallocation(op: ReallocOp) -> Faults:
    for array in map(memref_type, (op.source, op.result)):
        if array.get_num_dims() != 1 or strided_layout(array) != (0, [1]):
            yield f"has {array}, expected one dimension and no layout"
    yield from dynamic_sizes(op.result.type, len(op.operands) - 1)


@rule(memref.DimOp)
def _has_dimensions(op: memref.DimOp) -> Faults:
    if isa(op.source.type, MemRefType) and not op.source.type.get_num_dims():
        yield f"has {op.source.type}, expected at least one dimension"


@rule(memref.AssumeAlignmentOp, memref.GlobalOp, memref.LoadOp, memref.StoreOp)
def _alignment(op: Operation) -> Faults:
    found = op.get_attr_or_prop("alignment")
    if isa(found, IntegerAttr) and max(found.value.data, 0).bit_count() != 1:
        yield f"has the alignment {found.value.data}, expected a power of 2"


@rule(memref.ExtractStridedMetaDataOp)
def _metadata(op: memref.ExtractStridedMetaDataOp) -> Faults:
    source = memref_type(op.source)
    base = MemRefType(source.element_type, [], memory_space=source.memory_space)
    if op.result_types != (expected := (base, *[IndexType()] * (1 + 2 * source.get_num_dims()))):
        yield f"has the results ({listed(op.result_types)}), expected ({listed(expected)})"


@rule(memref.GetGlobalOp)
def _global_symbol(op: memref.GetGlobalOp) -> Faults:
    found = SymbolTable.lookup_symbol(op, op.name_)
    if not isinstance(found, memref.GlobalOp) or found.type != op.memref.type:
        yield f"names {op.name_}, expected a memref.global of {op.memref.type}"


@rule(memref.GlobalOp)
def _global(op: memref.GlobalOp) -> Faults:
    if (visibility := op.properties.get("sym_visibility")) not in (None, *_VISIBILITIES):
        yield f"has the visibility {visibility}, expected one of {listed(_VISIBILITIES)}"
    value = op.properties.get("initial_value")
    expected = TensorType(op.type.element_type, op.type.shape)
    if isa(value, DenseIntOrFPElementsAttr) and value.get_type() != expected:
        yield f"has an initial value of {value.get_type()}, expected {expected}"
