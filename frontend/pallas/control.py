"""Loops, branches and calls, and a subcore's place in its mesh."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import StringAttr, UnitAttr, i1, i32
from xdsl.ir import Block, Region, SSAValue

from tilewright.dialects.sparsecore.kernels import PARALLEL, AxisIndexOp, BarrierOp
from tilewright.frontend.pallas.emitter import INDEX, integer_in, type_of
from tilewright.frontend.pallas.translator import (
    Equation,
    Jaxpr,
    Translator,
    inner_jaxprs,
    rule,
    unsupported,
)
from tilewright.hardware.sparsecore.meshes import MeshAxis

CALLS = ("jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "checkpoint")


def callee_of(eqn: Equation) -> Jaxpr:
    return eqn.params.get("jaxpr") or eqn.params["call_jaxpr"]


@rule(*CALLS)
def _call(t: Translator, eqn: Equation, *operands: Any) -> Sequence[Any]:
    file = next(inner_jaxprs(eqn)).debug_info.func_filename
    is_users = not file or import_module("jax._src.source_info_util").is_user_filename(file)
    return t.jaxpr(callee_of(eqn), operands, is_library=not is_users)


def _block_for(values: Sequence[SSAValue]) -> Block:
    return Block(arg_types=[value.type for value in values])


@rule("scan")
def _scan(t: Translator, eqn: Equation, *operands: Any) -> Sequence[SSAValue]:
    """`pl.loop` and `fori_loop` with static bounds, whose counter is the first carried value."""
    body, count = eqn.params["jaxpr"], len(eqn.outvars)
    pairs = zip([*eqn.invars, *eqn.outvars], [*body.in_avals, *body.out_avals], strict=True)
    if any(outer.aval.shape != inner.shape for outer, inner in pairs):
        raise unsupported("with stacked inputs or outputs; use pl.loop")
    constants, inits = operands[: len(operands) - count], operands[len(operands) - count :]
    if eqn.params["length"] == 1:
        return t.jaxpr(body, operands)
    bounds = [t.index(bound) for bound in (0, eqn.params["length"], 1)]
    block = _block_for([bounds[0], *inits])
    results = t.insert(scf.ForOp(bounds[0], bounds[1], bounds[2], inits, block))
    with t.inside(block):
        t.insert(scf.YieldOp(*t.jaxpr(body, [*constants, *block.args[1:]])))
    return results


@rule("parallel_loop")
def _parallel_loop(t: Translator, eqn: Equation, *leaves: Any) -> Sequence[SSAValue]:
    lower, upper, step, constants, inits = eqn.params["tree"].unflatten(leaves)
    block = Block(arg_types=[INDEX, *(value.type for value in inits)])
    loop = scf.ForOp(t.index(lower), t.index(upper), t.index(step), inits, block)
    loop.attributes[PARALLEL] = UnitAttr()
    results = t.insert(loop)
    with t.inside(block):
        counter = t.apply("arith.index_cast", block.args[0], to=i32)
        t.insert(scf.YieldOp(*t.jaxpr(eqn.params["jaxpr"], [*constants, counter, *block.args[1:]])))
    return results


@rule("while")
def _while(t: Translator, eqn: Equation, *operands: Any) -> Sequence[SSAValue]:
    first = eqn.params["cond_nconsts"]
    second = first + eqn.params["body_nconsts"]
    inits = operands[second:]
    test, body = _block_for(inits), _block_for(inits)
    results = t.insert(scf.WhileOp(inits, test.arg_types, Region(test), Region(body)))
    with t.inside(test):
        (holds,) = t.jaxpr(eqn.params["cond_jaxpr"], [*operands[:first], *test.args])
        t.insert(scf.ConditionOp(holds, *test.args))
    with t.inside(body):
        carried = t.jaxpr(eqn.params["body_jaxpr"], [*operands[first:second], *body.args])
        t.insert(scf.YieldOp(*carried))
    return results


@rule("cond")
def _cond(t: Translator, eqn: Equation, chosen: SSAValue, *operands: Any) -> Sequence[SSAValue]:
    """`pl.when`, `lax.cond` and `lax.switch`, as a chain of `scf.if` from the last branch."""
    branches, types = eqn.params["branches"], [type_of(v.aval) for v in eqn.outvars]
    if (known := integer_in(chosen)) is not None:
        return t.jaxpr(branches[known], operands)

    def chain(last: int) -> Sequence[SSAValue]:
        if not last:
            return t.jaxpr(branches[0], operands)
        if isinstance(op := chosen.owner, arith.ExtUIOp) and op.input.type == i1 and last == 1:
            holds = op.input
        else:
            holds = t.compare("eq", chosen, last)
        then, otherwise = Block(), Block()
        has_else = bool(types or last > 1 or branches[0].eqns)
        results = t.insert(scf.IfOp(holds, types, [then], [otherwise] if has_else else None))
        with t.inside(then):
            t.insert(scf.YieldOp(*t.jaxpr(branches[last], operands)))
        with t.inside(otherwise):
            t.insert(scf.YieldOp(*chain(last - 1)))
        return results

    return chain(len(branches) - 1)


def index_along(t: Translator, axis: MeshAxis) -> SSAValue:
    properties = {"axis_name": StringAttr(axis)}
    return t.pure(AxisIndexOp.create(result_types=[INDEX], properties=properties))


@rule("axis_index")
def _axis_index(t: Translator, eqn: Equation) -> SSAValue:
    if (name := eqn.params["axis_name"]) not in t.axes:
        raise unsupported(f"for {name!r}, which is no axis of the kernel's mesh")
    return t.apply("arith.index_cast", index_along(t, t.axes[name]), to=i32)


@rule("barrier")
def _barrier(t: Translator, _: Equation) -> None:
    t.insert(BarrierOp.create())


@rule("delay", "trace_value")
def _ignored(*_: Any) -> None:
    """They change no value."""
