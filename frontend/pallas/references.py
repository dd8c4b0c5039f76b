"""Refs: their buffers, and the views that `.at`, `.reshape` and `.bitcast` make of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple, TypeAlias

from xdsl.dialects import cf, memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, NoneAttr, StridedLayoutAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.utils.hints import isa

from tilewright.dialects.memrefs import element_type_of, memref_type
from tilewright.dialects.sparsecore.copies import ViewOp
from tilewright.dialects.sparsecore.types import SemaphoresType, buffer_type, elements_of
from tilewright.frontend.pallas.emitter import check_index, element_attribute, integer_in, shape_of
from tilewright.frontend.pallas.translator import Translator, class_name, name_value, unsupported
from tilewright.hardware.sparsecore.memories import Space
from tilewright.hardware.strides import row_major_steps
from tilewright.support.diagnostics import TilewrightError

Int: TypeAlias = SSAValue | int

_SPACES = {
    **dict.fromkeys(("hbm", "any", "device"), Space.HBM),
    **dict.fromkeys(("vmem", "none", "default"), Space.VMEM),
    "vmem_shared": Space.SHARED,
    "smem": Space.SMEM,
}


@dataclass(frozen=True)
class Semaphores:
    """Some of a row of semaphores, which Pallas gives a shape."""

    row: SSAValue
    shape: tuple[int, ...]
    steps: tuple[int, ...]
    first: Int = 0


class Range(NamedTuple):
    """What a subscript picks along one dimension."""

    start: Int
    size: Int
    stride: int = 1
    is_dropped: bool = False


def space_of_aval(aval: Any, is_vector: bool = True) -> Space:
    space = getattr(aval.memory_space, "memory_space", aval.memory_space)
    if (name := str(getattr(space, "name", space)).lower()) not in _SPACES:
        raise TilewrightError(f"has a Ref in {space}, expected HBM, VMEM, VMEM_SHARED or SMEM")
    return Space.SMEM if name in ("none", "default") and not is_vector else _SPACES[name]


def is_semaphore(aval: Any) -> bool:
    return "sem" in str(aval.dtype)


def declare(t: Translator, block: Block, aval: Any, name: str | None) -> SSAValue | Semaphores:
    """Adds scratch to a kernel or a scope."""
    declared: Attribute
    if not is_semaphore(aval):
        space = space_of_aval(aval, len(t.axes) > 1)
        declared = buffer_type(element_attribute(aval.dtype), aval.shape, space)
    else:
        declared = SemaphoresType.of(prod(aval.shape))
    name_value(value := block.insert_arg(declared, len(block.args)), name)
    return (
        Semaphores(value, aval.shape, row_major_steps(aval.shape)) if is_semaphore(aval) else value
    )


def is_indexer(transform: Any) -> bool:
    return class_name(transform) == "NDIndexer"


def is_list(subscript: Any) -> bool:
    """Whether a subscript is a vector or a Ref of indices."""
    if isa(subscript, SSAValue):
        return isinstance(subscript.type, MemRefType) or bool(shape_of(subscript))
    return class_name(subscript) in ("Indices", "TransformedRef")


def ranges_of(subscripts: Sequence[Any]) -> list[Range]:
    def simplest(value: Int) -> Int:
        check_index(value)
        return value if (known := integer_in(value)) is None else known

    if any(map(is_list, subscripts)):
        raise unsupported("with an array as this subscript; only a copy's first may be one")
    return [
        Range(simplest(each.start), simplest(each.size), each.stride)
        if class_name(each) == "Slice"
        else Range(simplest(each), 1, is_dropped=True)
        for each in subscripts
    ]


def resolve(t: Translator, ref: Any, transforms: Sequence[Any] = ()) -> SSAValue:
    """For a Ref, or a vector, that must hold elements."""
    if isinstance(found := _resolve(t, ref, transforms), Semaphores):
        raise TilewrightError("is given a semaphore, expected a Ref of an array")
    return found


def resolve_semaphores(t: Translator, ref: Any, transforms: Sequence[Any] = ()) -> Semaphores:
    if not isinstance(found := _resolve(t, ref, transforms), Semaphores):
        raise TilewrightError("is given no semaphore where it needs one")
    return found


def _resolve(t: Translator, ref: Any, transforms: Sequence[Any] = ()) -> Any:
    """The memref or the semaphores that a Ref stands for, after its transforms and these."""
    if class_name(ref) == "TransformedRef":
        ref, transforms = ref.ref, [*ref.transforms, *transforms]
    if transforms and class_name(transforms[0]) == "SelectTransform":
        ref, transforms = _select(t, transforms[0].idx, ref), transforms[1:]
    elif class_name(ref) == "TransformedRef":
        ref = _resolve(t, ref)
    for transform in transforms:
        kind = class_name(transform)
        if isinstance(ref, Semaphores) and is_indexer(transform):
            ref = _some_semaphores(t, ref, ranges_of(transform.indices))
        elif isinstance(ref, Semaphores):
            raise unsupported(f"with a {kind} of semaphores")
        elif is_indexer(transform):
            ref = subview(t, ref, ranges_of(transform.indices))
        elif kind == "ReshapeTransform":
            ref = _view(t, ref, memref_type(ref).element_type, transform.shape)
        elif kind == "BitcastTransform":
            element = element_attribute(transform.dtype)
            if element_type_of(element).size != elements_of(ref).size:
                raise unsupported("with a Ref that is bitcast to another width; bitcast its values")
            ref = _view(t, ref, element, memref_type(ref).get_shape())
        else:
            raise unsupported(f"with a {kind} of a Ref")
    return ref


def _some_semaphores(t: Translator, whole: Semaphores, ranges: Sequence[Range]) -> Semaphores:
    first, shape, steps = t.index(whole.first), list[int](), list[int]()
    # The op checks only that its slot is in the whole row.
    is_row = whole.row.type == SemaphoresType.of(whole.shape[0] if whole.shape else 1)
    for dim, (each, size, step) in enumerate(zip(ranges, whole.shape, whole.steps, strict=True)):
        if not isinstance(each.size, int):
            raise unsupported("with a slice of semaphores of dynamic size")
        start, stop = t.index(each.start), max(size - (each.size - 1) * each.stride, 0)
        if not (is_row and dim == 0) and not integer_in(fits := t.compare("ult", start, stop)):
            text = f"out of bounds in dimension {dim} of the semaphores, which has {size}"
            t.insert(cf.AssertOp(fits, text))
        first = t.apply("arith.addi", first, t.apply("arith.muli", start, step))
        if not each.is_dropped:
            shape.append(each.size)
            steps.append(step * each.stride)
    return Semaphores(whole.row, tuple(shape), tuple(steps), first)


def _named_view(t: Translator, op: Operation) -> SSAValue:
    name, view = op.operands[0].name_hint, t.pure(op)
    view.name_hint = name
    return view


def _layout(source: MemRefType) -> tuple[list[int], int | None]:
    strides = [stride or 0 for stride in source.get_strides() or ()]
    layout = source.layout
    return strides, layout.get_offset() if isinstance(layout, StridedLayoutAttr) else 0


def subview(t: Translator, ref: SSAValue, ranges: Sequence[Range]) -> SSAValue:
    source = memref_type(ref)
    if list(ranges) == [Range(0, size) for size in source.get_shape()]:
        return ref
    strides, offset = _layout(source)
    shape, steps = list[int](), list[int]()
    for each, stride in zip(ranges, strides, strict=True):
        is_known = offset is not None and isinstance(each.start, int)
        offset = (offset or 0) + (integer_in(each.start) or 0) * stride if is_known else None
        if not each.is_dropped:
            shape.append(each.size if isinstance(each.size, int) else DYNAMIC_INDEX)
            steps.append(stride * each.stride)
    layout = StridedLayoutAttr(steps, NoneAttr() if offset is None else offset)
    result = MemRefType(source.element_type, shape, layout, source.memory_space)
    starts, sizes, paces = (
        [item if isinstance(item, int) else t.index(item) for item in column]
        for column in zip(*((r.start, r.size, r.stride) for r in ranges), strict=True)
    )
    return _named_view(t, memref.SubviewOp.get(ref, starts, sizes, paces, result))


def _view(t: Translator, ref: SSAValue, element: Attribute, shape: Sequence[int]) -> SSAValue:
    result = MemRefType(element, shape, memory_space=memref_type(ref).memory_space)
    if result == ref.type:
        return ref
    return _named_view(t, ViewOp.build(operands=[ref], result_types=[result]))


def _choose(t: Translator, position: Int, choices: Sequence[SSAValue]) -> SSAValue:
    chosen = choices[0]
    for number, choice in enumerate(choices[1:], 1):
        chosen = t.apply("arith.select", t.compare("eq", t.index(position), number), choice, chosen)
    return chosen


def _select(t: Translator, position: Int, given: Sequence[Any]) -> SSAValue | Semaphores:
    """`pl.select_ref`."""
    refs, choices = [_resolve(t, each) for each in given], list[SSAValue]()
    if len({isinstance(each, Semaphores) for each in refs}) > 1:
        raise unsupported("with a choice between semaphores and arrays")
    if isinstance(first := refs[0], Semaphores):
        if any((each.row, each.steps) != (first.row, first.steps) for each in refs):
            raise unsupported("with a choice among separate semaphores; index an array of them")
        return replace(first, first=_choose(t, position, [t.index(each.first) for each in refs]))
    for ref in refs:
        source = memref_type(ref)
        layout = StridedLayoutAttr(_layout(source)[0], NoneAttr())
        loose = MemRefType(source.element_type, source.get_shape(), layout, source.memory_space)
        choices.append(_named_view(t, memref.CastOp.get(ref, loose)))
    if len({choice.type for choice in choices}) > 1:
        raise unsupported("with a choice among Refs of different memories or strides")
    return _choose(t, position, choices)
