"""Replaces a function's linalg ops with kernels, and says what it did.

Ops are fused into kernels (`partition`), pruned operands get packed arguments (`sparse_weights`)
unless they are faster dense (`sparse_choice`), and the `generator` emits each kernel.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, UnitAttr, f64
from xdsl.ir import Operation

from tilewright.analysis.structured import StructuredOp
from tilewright.analysis.symbolic import IndexAnalysis
from tilewright.dialects.architecture import default_to_mx, generation_of
from tilewright.dialects.fixed_arguments import FINITE
from tilewright.dialects.nki import NcTransposeOp
from tilewright.dialects.upstream.linalg import Contraction
from tilewright.hardware.element_types import BF16, F64, TF32, ElementType
from tilewright.hardware.neuron.instructions import Engine
from tilewright.hardware.neuron.mx import check_has_mx
from tilewright.passes.linalg.attention_emitter import with_tf32_weights
from tilewright.passes.linalg.fusion import erase_kernels, is_staged
from tilewright.passes.linalg.generator import emit_kernel
from tilewright.passes.linalg.idioms import restored_constants, with_constants
from tilewright.passes.linalg.kernels import Kernel
from tilewright.passes.linalg.options import TilingOptions
from tilewright.passes.linalg.partition import partition
from tilewright.passes.linalg.precision import (
    MXFP8,
    OPERANDS_CHANGED,
    Precision,
    holds,
)
from tilewright.passes.linalg.sparse_choice import faster_dense
from tilewright.passes.linalg.sparse_weights import (
    check_can_be_packed,
    prunings_of,
    with_packed_weights,
)
from tilewright.passes.linalg.staging import StageInF32
from tilewright.passes.linalg.transposes import forward_transposes
from tilewright.passes.noalias import NoAlias
from tilewright.passes.rewriting import apply_pattern
from tilewright.passes.rounding import Rounding
from tilewright.support.diagnostics import Diagnostic, remark
from tilewright.support.locations import blaming, location_of


def convert_functions(
    context: Context, module: ModuleOp, functions: Sequence[func.FuncOp], options: TilingOptions
) -> None:
    noalias = NoAlias(module)
    if options.operands == "mxfp8":
        default_to_mx(module)
    for function in functions:
        forward_transposes(function, noalias)
        kernels, declined = _partition(function, options, noalias)
        _report_declined(declined)
        for kernel in kernels:
            noalias.assume(*kernel.accesses)
            for part in kernel.parts:
                check_can_be_packed(part)
                _report_precision(part, options.operands)
        if staged := {kernel.ops[0] for kernel in kernels if is_staged(kernel)}:
            apply_pattern(function, StageInF32(staged, IndexAnalysis()))
            kernels, _ = _partition(function, options, noalias)
        prunings = prunings_of(function, kernels, noalias)
        dense = set(faster_dense(context, kernels, prunings, options))
        for kernel in with_packed_weights(function, kernels, prunings, dense):
            emit_kernel(kernel, options)
        erase_kernels(kernels)
        is_inexact = kernels and not generation_of(function).has_exact_transpose
        transposes = (op for op in function.walk() if isinstance(op, NcTransposeOp))
        if is_inexact and any(op.engine_that_runs() is Engine.TENSOR for op in transposes):
            function.attributes[FINITE] = UnitAttr()


def _partition(
    function: Operation, options: TilingOptions, noalias: NoAlias
) -> tuple[list[Kernel], Mapping[Operation, Diagnostic]]:
    kernels, declined = partition(function, options.operands, noalias, options.sparse == "always")
    if options.attention_weights == "tf32":
        kernels = [with_tf32_weights(kernel) for kernel in kernels]
    parts = (part for kernel in kernels for part in kernel.parts)
    uses = {use for part in parts for use in restored_constants(part.value)}

    def exact(kernel: Kernel) -> Kernel:
        weights = kernel.weights and exact(kernel.weights)
        return replace(kernel, value=with_constants(kernel.value, uses), weights=weights)

    return [*map(exact, kernels)] if uses else kernels, declined


def _report_declined(declined: Mapping[Operation, Diagnostic]) -> None:
    """A raised loop nest is several ops at one place, and its product speaks for them."""
    places = {location_of(op) for op in declined if isinstance(op, Contraction)} - {None}
    for op, why in declined.items():
        if isinstance(op, Contraction) or location_of(op) not in places:
            remark(f"this {op.name} stays on the host: {why.message}", location_of(op), why.notes)


def _report_precision(kernel: Kernel, asked: Precision) -> None:
    if kernel.factors and kernel.weights and kernel.operand_type is TF32 and asked == "keep":
        message = (
            "this attention's weights are rounded from f32 to tf32, as its values and result have "
            "16 bits; attention-weights=keep prevents that"
        )
        remark(message, location_of(kernel.factors.op))
    elif kernel.factors and (rounded := kernel.operand_type):
        if rounded is MXFP8.packed:
            with blaming(op := kernel.factors.op):
                check_has_mx(generation_of(op), "has operands=mxfp8, which")
        if change := _describe_rounding(kernel, rounded):
            remark(f"{OPERANDS_CHANGED} {change}", location_of(kernel.factors.op))
    for op, _ in list(restored_constants(kernel.value))[:1]:
        message = "this GELU's constants are rounded; its activation has the exact ones"
        remark(message, location_of(op.parent_op() or op))
    for op in () if is_staged(kernel) else kernel.ops:
        if any(inner.operands and f64 in inner.result_types for inner in op.walk()):
            message = "this op's f64 steps, and any that are fused with it, run in f32"
            remark(message, location_of(op))
            break


def roundings_of(
    module: ModuleOp, functions: Sequence[Operation], options: TilingOptions
) -> Iterator[Rounding]:
    noalias = NoAlias(module)
    for function in functions:
        kernels, _ = _partition(function, options, noalias)
        for part in (part for kernel in kernels for part in kernel.parts):
            constants = restored_constants(part.value)
            if rounded := part.operand_type:
                exact = {side for _, side in part.scalings}
                yield Rounding(
                    part.ops, partial(_round, rounded), _title(rounded), exact, constants
                )
            elif isinstance(part.ops[-1], StructuredOp):
                yield Rounding(part.ops, constants=constants)


def _describe_rounding(kernel: Kernel, rounded: ElementType) -> str | None:
    """What becomes of a product's operands, unless they keep their values."""
    types = dict.fromkeys(tensor.element_type for tensor in kernel.operands)
    title = _title(rounded)
    if is_staged(kernel):
        return f"converted from {' and '.join(map(str, types))} to {title}, and summed in f32"
    wider = [found.name for found in types if not holds(rounded, found)]
    return f"rounded from {' and '.join(wider)} to {title}" if wider else None


def _round(target: ElementType, values: Any) -> Any:
    from tilewright.hardware.numerics import cast

    if target is not MXFP8.packed:
        return cast(values, F64, target)
    from tilewright.hardware.mx.numerics import rounded_along_last_axis

    return rounded_along_last_axis(cast(values, F64, BF16), MXFP8)


def _title(rounded: ElementType) -> str:
    return "MXFP8 (E4M3)" if rounded is MXFP8.packed else rounded.name
