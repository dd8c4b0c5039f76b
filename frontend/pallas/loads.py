"""Loads and stores: `ref[...]`, and the masked and indexed ones of `plsc`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from xdsl.dialects import memref, vector
from xdsl.dialects.builtin import AnyFloat, StringAttr, UnitAttr, VectorType, i64
from xdsl.ir import Operation, SSAValue
from xdsl.utils.hints import isa

from tilewright.dialects.memrefs import memref_type
from tilewright.dialects.sparsecore import indexed
from tilewright.dialects.sparsecore.kernels import ATOMIC, FetchAndAddOp, generation_of
from tilewright.dialects.sparsecore.types import buffer_type
from tilewright.dialects.upstream.vector import PrintOp
from tilewright.frontend.pallas.emitter import element_attribute, element_of, shape_of, type_of
from tilewright.frontend.pallas.references import Range, is_indexer, ranges_of, resolve, subview
from tilewright.frontend.pallas.shapes import take_lanes
from tilewright.frontend.pallas.translator import Equation, Translator, rule, unsupported
from tilewright.hardware.sparsecore.memories import Space


class _Slice(NamedTuple):
    ref: SSAValue
    starts: list[SSAValue]
    shape: list[int]
    """Of the vector that covers it, which has 1 for a dimension that is dropped between others."""
    is_atomic: bool = False

    def marked(self, op: Operation) -> Operation:
        if self.is_atomic:
            op.attributes[ATOMIC] = UnitAttr()
        return op


def _slice(t: Translator, ref: Any, transforms: Sequence[Any]) -> _Slice:
    if transforms and is_indexer(transforms[-1]):
        ref, ranges = resolve(t, ref, transforms[:-1]), ranges_of(transforms[-1].indices)
        if any(each.stride != 1 for each in ranges):
            return _slice(t, subview(t, ref, ranges), ())
    else:
        ref = resolve(t, ref, transforms)
        ranges = [Range(0, size) for size in memref_type(ref).get_shape()]
    first = next((dim for dim, each in enumerate(ranges) if not each.is_dropped), len(ranges))
    shape = [each.size for each in ranges[first:] if isinstance(each.size, int) and each.size >= 0]
    if len(shape) < len(ranges) - first:
        raise unsupported("with a slice of dynamic size; only a copy may have one")
    return _Slice(ref, [t.index(each.start) for each in ranges], shape)


def _load(t: Translator, part: _Slice, shape: Sequence[int]) -> SSAValue:
    if not part.shape:
        return t.insert(part.marked(memref.LoadOp.get(part.ref, part.starts)))[0]
    loaded = VectorType(memref_type(part.ref).element_type, part.shape)
    return t.reshape(t.insert(part.marked(vector.LoadOp(part.ref, part.starts, loaded)))[0], shape)


def _store(t: Translator, part: _Slice, value: SSAValue) -> None:
    if part.shape:
        t.insert(part.marked(vector.StoreOp(t.reshape(value, part.shape), part.ref, part.starts)))
    else:
        t.insert(part.marked(memref.StoreOp.get(value, part.ref, part.starts)))


def spill(t: Translator, value: SSAValue) -> Callable[[], SSAValue]:
    """Stores a value in new scratch of the kernel. The function loads it again."""
    shape = shape_of(value)
    declared = buffer_type(element_of(value), shape, Space.VMEM if shape else Space.SMEM)
    part = _slice(t, t.outermost.insert_arg(declared, len(t.outermost.args)), ())
    part = part._replace(is_atomic=True)
    _store(t, part, value)
    return partial(_load, t, part, shape)


def _add(t: Translator, part: _Slice, value: SSAValue) -> None:
    kernel = t.outermost.parent_op()
    assert kernel is not None
    if part.shape == [generation_of(kernel).lanes] and str(element_of(value)) in ("i32", "f32"):
        t.insert(indexed.AddUpdateOp.build(operands=[value, part.ref, part.starts, None]))
    else:
        name = "arith.addf" if isa(element_of(value), AnyFloat) else "arith.addi"
        part = part._replace(is_atomic=True)
        _store(t, part, t.apply(name, _load(t, part, shape_of(value)), value))


def _unflatten(t: Translator, eqn: Equation, ref: Any, rest: Sequence[Any]) -> tuple[_Slice, Any]:
    """The slice that an equation reaches, and its mask."""
    leaves, mask = (rest[:-1], rest[-1]) if eqn.params.get("has_mask") else (rest, None)
    return _slice(t, ref, eqn.params["tree"].unflatten(leaves)), mask


@rule("get", "load")
def _get(t: Translator, eqn: Equation, ref: Any, *rest: Any) -> SSAValue:
    (part, mask), aval = _unflatten(t, eqn, ref, rest), eqn.outvars[0].aval
    if mask is None:
        return _load(t, part, aval.shape)
    operands, result = [part.ref, part.starts, mask], type_of(aval)
    return t.insert(indexed.LoadExpandedOp.build(operands=operands, result_types=[result]))[0]


@rule("swap", "addupdate")
def _swap(t: Translator, eqn: Equation, ref: Any, value: SSAValue, *rest: Any) -> SSAValue | None:
    """Every store is a swap. Loading for one whose result is unused would read unwritten memory."""
    part, mask = _unflatten(t, eqn, ref, rest)
    adds = eqn.params.get("add", eqn.primitive.name == "addupdate")
    is_read = any(result in t.used for result in eqn.outvars)
    old = _load(t, part, shape_of(value)) if is_read else None
    if mask is None:
        (_add if adds else _store)(t, part, value)
    else:
        kind = indexed.AddUpdateCompressedOp if adds else indexed.StoreCompressedOp
        t.insert(kind.build(operands=[value, part.ref, part.starts, mask]))
    return old


@rule("gather")
def _gather(t: Translator, eqn: Equation, *leaves: Any) -> SSAValue:
    """`plsc.load_gather`, and `lax.gather`, whose primitive has the same name."""
    if "tree" not in eqn.params:
        return take_lanes(t, eqn, *leaves)
    ref, transforms, indices, mask = eqn.params["tree"].unflatten(leaves)
    operands, result = [resolve(t, ref, transforms), indices, mask], type_of(eqn.outvars[0].aval)
    return t.insert(indexed.LoadGatherOp.build(operands=operands, result_types=[result]))[0]


@rule("scatter")
def _scatter(t: Translator, eqn: Equation, *leaves: Any) -> None:
    if "tree" not in eqn.params:
        raise unsupported("on a value; use plsc.store_scatter on a Ref")
    ref, transforms, indices, value, mask = eqn.params["tree"].unflatten(leaves)
    kind = indexed.AddUpdateScatterOp if eqn.params["add"] else indexed.StoreScatterOp
    t.insert(kind.build(operands=[value, resolve(t, ref, transforms), indices, mask]))


@rule("sc_fetch_and_add")
def _fetch_and_add(t: Translator, _: Equation, ref: Any, value: SSAValue, *rest: Any) -> SSAValue:
    *indices, subcore = map(t.index, rest)
    operands = [value, ref, indices, subcore]
    return t.insert(FetchAndAddOp.build(operands=operands, result_types=[value.type]))[0]


@rule("debug_print")
def _print(t: Translator, eqn: Equation, *values: Any) -> None:
    """A SparseCore prints a tag and at most one value or Ref."""
    static = [value for _, value in eqn.params["static_args"]]
    if eqn.params["has_placeholders"] or len(values) + len(static) > 1:
        raise unsupported("with placeholders or several values, as on a SparseCore")
    text = " ".join(map(str, [eqn.params["fmt"], *static])) + (" " if values else "\n")
    t.insert(PrintOp.create(properties={"stringLiteral": StringAttr(text)}))
    for value, atom in zip(values, eqn.invars, strict=True):
        is_ref = hasattr(atom.aval, "inner_aval")
        shown = _load(t, _slice(t, value, ()), atom.aval.shape) if is_ref else value
        if atom.aval.dtype.kind == "u" and shape_of(shown):
            unsigned = VectorType(element_attribute(atom.aval.dtype, False), shape_of(shown))
            shown = t.pure(vector.BitcastOp(shown, unsigned))
        elif atom.aval.dtype.kind == "u" and shown.type != i64:
            shown = t.apply("arith.extui", shown, to=i64)
        t.insert(PrintOp.create(operands=[shown]))
