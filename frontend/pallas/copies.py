"""Copies, signals and their waits, and the scopes that hold their buffers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from xdsl.dialects.builtin import BoolAttr, IntegerAttr, i32
from xdsl.ir import Attribute, Block, Region, SSAValue

from tilewright.dialects.memrefs import memref_type
from tilewright.dialects.sparsecore.copies import AsyncCopyOp, SyncCopyOp, WaitBytesOp
from tilewright.dialects.sparsecore.kernels import ScopedOp
from tilewright.dialects.sparsecore.signals import SemaphoreSignalOp, SemaphoreWaitOp
from tilewright.frontend.pallas.control import index_along
from tilewright.frontend.pallas.emitter import integer_in
from tilewright.frontend.pallas.loads import spill
from tilewright.frontend.pallas.references import (
    Range,
    Semaphores,
    declare,
    is_indexer,
    is_list,
    is_semaphore,
    ranges_of,
    resolve,
    resolve_semaphores,
    space_of_aval,
    subview,
)
from tilewright.frontend.pallas.translator import (
    Equation,
    Translator,
    argument_names,
    class_name,
    rule,
    unsupported,
)
from tilewright.hardware.sparsecore.memories import Space
from tilewright.hardware.sparsecore.meshes import MeshAxis


class _Side(NamedTuple):
    """The source or the destination of a copy."""

    ref: SSAValue
    indices: SSAValue | None = None
    ignored: int | None = None


def _side(t: Translator, ref: Any) -> _Side:
    last = ref.transforms[-1] if class_name(ref) == "TransformedRef" and ref.transforms else None
    if last is None or not (is_indexer(last) and last.indices and is_list(last.indices[0])):
        return _Side(resolve(t, ref))
    (listed, *others), ignored = last.indices, None
    if class_name(listed) == "Indices":
        listed, ignored = listed.values, listed.ignored_value
    table = resolve(t, ref.ref, ref.transforms[:-1])
    rows = Range(0, memref_type(table).get_shape()[0])
    return _Side(subview(t, table, [rows, *ranges_of(others)]), resolve(t, listed), ignored)


def _parts(t: Translator, eqn: Equation, leaves: Sequence[Any]) -> tuple[_Side, _Side, Any]:
    src, dst, semaphores, _, device = eqn.params["tree"].unflatten(leaves)
    if device is not None:
        raise unsupported("for a remote copy, to another device or core")
    signalled = None if semaphores is None else resolve_semaphores(t, semaphores)
    return _side(t, src), _side(t, dst), signalled


def _slot(t: Translator, semaphores: Semaphores) -> list[Any]:
    return [semaphores.row, t.index(semaphores.first)]


@rule("dma_start")
def _start(t: Translator, eqn: Equation, *leaves: Any) -> None:
    src, dst, semaphores = _parts(t, eqn, leaves)
    properties: dict[str, Attribute] = {"add": BoolAttr.from_bool(eqn.params["add"])}
    for ignored in {src.ignored, dst.ignored} - {None}:
        properties["ignored_value"] = IntegerAttr(ignored or 0, i32)
    operands = [src.ref, src.indices, dst.ref, dst.indices]
    if semaphores is None:
        t.insert(SyncCopyOp.build(operands=operands, properties=properties))
    else:
        t.insert(AsyncCopyOp.build(operands=operands + _slot(t, semaphores), properties=properties))


@rule("dma_wait")
def _wait(t: Translator, eqn: Equation, *leaves: Any) -> None:
    src, dst, semaphores = _parts(t, eqn, leaves)
    if semaphores is not None:
        sized = dst if dst.indices is None else src
        t.insert(WaitBytesOp.build(operands=[sized.ref, *_slot(t, semaphores)]))


@rule("semaphore_signal")
def _signal(t: Translator, eqn: Equation, *leaves: Any) -> None:
    ref, transforms, count, device, core = eqn.params["args_tree"].unflatten(leaves)
    named: Any = {} if device is None else device
    if not hasattr(named, "keys") or named.keys() - t.axes.keys():
        raise unsupported(f"for another device; device_id may be a dict of the axes {[*t.axes]}")
    target = {axis: named.get(name) or index_along(t, axis) for name, axis in t.axes.items()}
    place = core or target[MeshAxis.CORE], target.get(MeshAxis.SUBCORE, 0)
    operands = [*_slot(t, resolve_semaphores(t, ref, transforms)), count, *map(t.index, place)]
    t.insert(SemaphoreSignalOp.build(operands=operands))


@rule("semaphore_wait")
def _wait_for_signals(t: Translator, eqn: Equation, *leaves: Any) -> None:
    ref, transforms, count, *flags = eqn.params["args_tree"].unflatten(leaves)
    # Before JAX 0.12 it is an operand.
    if not (integer_in(flags[0]) if flags else eqn.params["decrement"]):
        raise unsupported("with decrement=False, as on a TPU")
    t.insert(
        SemaphoreWaitOp.build(operands=[*_slot(t, resolve_semaphores(t, ref, transforms)), count])
    )


def _is_shared(aval: Any) -> bool:
    """Whether other subcores can reach it."""
    return (
        "dma" not in str(aval.dtype) if is_semaphore(aval) else space_of_aval(aval) is Space.SHARED
    )


def _is_sync_copy(jaxpr: Any) -> bool:
    """Whether a scope only starts a copy and waits for it, on a semaphore of its own."""
    if [eqn.primitive.name for eqn in jaxpr.eqns] != ["dma_start", "dma_wait"]:
        return False
    start, wait = ([getattr(atom, "val", atom) for atom in eqn.invars] for eqn in jaxpr.eqns)
    trees = [eqn.params["tree"] for eqn in jaxpr.eqns]
    is_own = [v.aval.shape for v in jaxpr.invars] == [()] and start[-1] is jaxpr.invars[0]
    return is_own and trees[0] == trees[1] and start == wait


@rule("run_scoped")
def _scope(t: Translator, eqn: Equation, *constants: Any) -> Sequence[Any]:
    jaxpr = eqn.params["jaxpr"]
    if _is_sync_copy(jaxpr):
        return t.jaxpr(jaxpr, [*constants, None])
    body, scratch = Block(), list[Any]()
    for variable, name in zip(jaxpr.invars, argument_names(jaxpr), strict=True):
        # What is shared outlives any one subcore's scope.
        is_shared = _is_shared(variable.aval)
        name = name if name and name.isidentifier() else None  # A pipeline's are paths in a tree.
        scratch.append(declare(t, t.outermost if is_shared else body, variable.aval, name))
    if any(eqn.params.get("ref_transforms") or ()):
        raise unsupported("with transforms of its scratch")
    t.insert(ScopedOp.build(regions=[Region(body)]))
    with t.inside(body):
        # A scope has no results, so they leave it through memory.
        reloads = [spill(t, value) for value in t.jaxpr(jaxpr, [*constants, *scratch])]
    return [reload() for reload in reloads]


@rule("empty_ref")
def _empty_ref(t: Translator, eqn: Equation) -> Any:
    return declare(t, t.outermost, eqn.outvars[0].aval, None)
