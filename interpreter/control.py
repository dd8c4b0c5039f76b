"""The meaning of loops and branches."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects import affine, scf

from tilewright.analysis.control import Loop, compile_bounds, compile_condition
from tilewright.interpreter.compiler import Compiler, Frame, Step, semantics
from tilewright.support.diagnostics import TilewrightError


@semantics(affine.ForOp, scf.ForOp)
def compile_loop(op: affine.ForOp | scf.ForOp, compiler: Compiler) -> Step:
    loop = Loop.of(op)
    assert loop is not None
    lower, upper, stride = compile_bounds(loop, compiler.slots)
    variable, *carried = compiler.slots(loop.body.args)
    inits, results = compiler.slots(loop.inits), compiler.slots(op.results)
    body = compiler.block(loop.body)

    def step(frame: Frame) -> None:
        if (increment := stride(frame)) <= 0:
            raise TilewrightError(f"has the step {increment}, expected a positive one")
        values: Sequence[Any] = [frame[slot] for slot in inits]
        for index in range(lower(frame), upper(frame), increment):
            frame[variable] = index
            _assign(frame, carried, values)
            values = body(frame)
        _assign(frame, results, values)

    return step


@semantics(affine.IfOp, scf.IfOp)
def compile_branch(op: affine.IfOp | scf.IfOp, compiler: Compiler) -> Step:
    holds = compile_condition(op, compiler.slots(op.operands))
    then, *otherwise = (compiler.block(block) for region in op.regions for block in region.blocks)
    results = compiler.slots(op.results)

    def step(frame: Frame) -> None:
        if holds(frame):
            _assign(frame, results, then(frame))
        elif otherwise:
            _assign(frame, results, otherwise[0](frame))

    return step


def _assign(frame: Frame, slots: Sequence[int], values: Sequence[Any]) -> None:
    for slot, value in zip(slots, values, strict=True):
        frame[slot] = value
