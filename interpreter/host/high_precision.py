"""High-precision reference semantics for the `linalg` ops that a pass turns into one kernel.

A contraction or a reduction is summed in float64, and then perturbed by the rounding error that a
float32 sum might have. Running a program with that error one way and then the other shows how far
it spreads.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import prod, sqrt
from typing import TypeAlias

import numpy as np
from xdsl.dialects import arith, math
from xdsl.dialects.builtin import AnyFloat, FloatAttr, MemRefType, f32, f64
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import Rewriter
from xdsl.utils.hints import isa

from tilewright.analysis.structured import (
    StructuredOp,
    has_reduction,
    is_unsigned,
    loops_of_operands,
    outputs_of,
    reduced_loops,
    summed_loop,
)
from tilewright.dialects.memrefs import memref_type
from tilewright.hardware.element_types import F32, F64
from tilewright.hardware.numerics import Array, cast
from tilewright.interpreter.compiler import Compiler, Frame, Semantics, Step, assign
from tilewright.interpreter.host.linalg import checked_extents, compile_loops
from tilewright.interpreter.host.tensors import new_tensor
from tilewright.interpreter.memory import View

OperandRounding: TypeAlias = Callable[[Array], Array] | None
Constants: TypeAlias = Mapping[tuple[Operation, int], float]
"""Values for operands in the bodies, by op and position."""

_ELEMENTWISE_ROUNDINGS = 8
"""Room for a few roundings before and after the sum, and for another way to compute a function."""
ELEMENTWISE_ERROR = _ELEMENTWISE_ROUNDINGS * F32.unit_roundoff
_SEGMENTS = 4
"""The pieces of a sum whose magnitudes stand for those of its partial sums."""


def reference_semantics(
    ops: Sequence[Operation], operands: Sequence[OperandRounding], constants: Constants, draw: int
) -> dict[Operation, Semantics]:
    """`draw` is 0 for the reference itself. Any other seeds errors, and its sign flips them."""
    # A kernel with a sum is perturbed there, so that the error goes through what follows it.
    has_sum = any(summed_loop(op) is not None for op in ops)
    overrides: dict[Operation, Semantics] = {
        op: partial(_compile_unrounded, constants=constants, draw=draw)
        if summed_loop(op) is None
        else partial(_compile_sum, roundings=operands, draw=draw)
        for op in ops
    }
    overrides[ops[-1]] = partial(_compile_last, overrides[ops[-1]], 0 if has_sum else draw)
    return overrides


def _compile_unrounded(
    op: StructuredOp, compiler: Compiler, constants: Constants, draw: int
) -> Step:
    compute = _compile_wide(op, _in_float32(op.regions[0], constants), compiler)
    sizes = _in_float32(op.regions[0], constants)
    if not (draw and (last := _accumulation(op, sizes))):
        return compute
    # The same reduction of magnitudes bounds every partial result, in whatever order.
    magnitudes = [math.AbsFOp(each) for each in last.operands]
    sizes.insert_ops_before(magnitudes, last)
    last.operands = [each.result for each in magnitudes]
    measure, slots = compile_loops(op, sizes, compiler), compiler.slots(op.operands)

    def step(frame: Frame) -> None:
        *_, output = views = [frame[slot] for slot in slots]
        extents = checked_extents(op, views)
        count, start = prod(extents[loop] for loop in reduced_loops(op)), output.load().copy()
        measure(frame)
        scale = output.load().copy()
        output.write(start)
        compute(frame)
        roundings = (sqrt(count) + _ELEMENTWISE_ROUNDINGS) * scale
        output.write(_perturbed(output.load(), roundings, draw))

    return step


def _accumulation(op: StructuredOp, body: Block) -> arith.AddfOp | arith.MulfOp | None:
    """The step that rounds, if the op is a sum or a product along some loops."""
    last = body.last_op.operands[0].owner if body.last_op and has_reduction(op) else None
    return last if isinstance(last, arith.AddfOp | arith.MulfOp) else None


def _compile_wide(op: StructuredOp, body: Block, compiler: Compiler) -> Step:
    """Accumulates in float64. In float32 and in order, equal terms would all round the same way."""
    last, total = _accumulation(op, body), body.args[-1]
    if not (last and total.get_user_of_unique_use() is last and total.type != f64):
        return compile_loops(op, body, compiler)
    at = last.operands[0] is total
    body.insert_op_before(term := arith.ExtFOp(last.operands[at], f64), last)
    last.operands[at] = term.result
    for value in (total, last.result):
        Rewriter.replace_value_with_new_type(value, f64)
    sums = Block(arg_types=[MemRefType(f64, memref_type(op.operands[-1]).shape)]).args[0]
    # A clone that kept the op's operands would count among their uses.
    given = [*Block(arg_types=op.operand_types[:-1]).args, sums]
    wide = op.clone()
    wide.operands = given
    compute = compile_loops(wide, body, compiler)
    slots, own = compiler.slots(op.operands), compiler.slots(given)

    def step(frame: Frame) -> None:
        *inputs, output = views = [frame[slot] for slot in slots]
        checked_extents(op, views)
        assign(frame, own, [*inputs, found := new_tensor(sums, output.load().astype(np.float64))])
        compute(frame)
        output.write(found.load())

    return step


def _in_float32(region: Region, constants: Constants) -> Block:
    body = region.clone().block
    for original, op in zip(region.block.ops, [*body.ops], strict=True):
        for at in (at for at in range(len(op.operands)) if (original, at) in constants):
            body.insert_op_before(
                exact := arith.ConstantOp(FloatAttr(constants[original, at], f32)), op
            )
            op.operands[at] = exact.result
        if op.operands and not isinstance(op, arith.TruncFOp | arith.SIToFPOp):
            for result in filter(_is_narrow, op.results):
                Rewriter.replace_value_with_new_type(result, f32)
    return body


def _is_narrow(value: SSAValue) -> bool:
    return isa(value.type, AnyFloat) and value.type.bitwidth < f32.bitwidth


def _compile_last(inner: Semantics, draw: int, op: StructuredOp, compiler: Compiler) -> Step:
    compute, outputs = inner(op, compiler), compiler.slots(outputs_of(op))

    def step(frame: Frame) -> None:
        compute(frame)
        for view in (frame[slot] for slot in outputs):
            if view.element_type.is_float and view.element_type is not F64:
                values = _perturbed(view.load(), _ELEMENTWISE_ROUNDINGS * np.abs(view.load()), draw)
                view.write(cast(values, F32, view.element_type))

    return step


def _compile_sum(
    op: StructuredOp, compiler: Compiler, roundings: Sequence[OperandRounding], draw: int
) -> Step:
    slots, summed = compiler.slots(op.operands), summed_loop(op)
    *input_loops, output_loops = loops_of_operands(op)
    assert summed is not None
    a_loops, b_loops = ([*(d for d in loops if d != summed), summed] for loops in input_loops)

    def operand(view: View, loops: list[int], rounded: OperandRounding) -> Array:
        values = np.moveaxis(view.load(), loops.index(summed), -1)
        if is_unsigned(op) and not view.element_type.is_float:
            values = values.view(f"u{values.itemsize}")
        return (rounded(values) if rounded else values).astype(np.float64)

    def contract(a: Array, b: Array) -> Array:
        kept = [loop for loop in output_loops if loop in (*a_loops, *b_loops)]
        repeated = [dim for dim, loop in enumerate(output_loops) if loop not in kept]
        return np.expand_dims(np.einsum(a, a_loops, b, b_loops, kept, optimize=True), repeated)

    def step(frame: Frame) -> None:
        *inputs, output = views = [frame[slot] for slot in slots]
        extents = checked_extents(op, views)
        if not all(extents):
            return
        a, b = map(operand, inputs, input_loops, roundings)
        total = output.load().astype(np.float64)
        scale = np.abs(total) + (np.sqrt(contract(a * a, b * b)) if draw else 0)
        segments = (np.array_split(values, _SEGMENTS, -1) for values in (a, b))
        for part in map(contract, *segments):
            total, scale = total + part, scale + np.abs(part)
        scale = scale + (scale > 0) * 2.0**-126  # Subnormals round by a fixed step.
        # Each addition rounds by a share of the partial sum, up or down at random.
        total = _perturbed(total, (sqrt(extents[summed]) + _ELEMENTWISE_ROUNDINGS) * scale, draw)
        output.write(total if output.element_type.is_float else np.rint(total).astype(np.int64))

    return step


def _perturbed(values: Array, roundings: Array, draw: int) -> Array:
    """Moves each value up or down by so many float32 roundings. The draw and shape seed which."""
    if not draw:
        return values
    directions = np.sign(draw) * np.random.default_rng(abs(draw) - 1).choice((-1, 1), values.shape)
    return values + directions * F32.unit_roundoff * np.where(np.isfinite(roundings), roundings, 0)
