"""Divides a function's linalg ops into fused kernels, and those that stay on the host."""

from collections.abc import Iterator
from dataclasses import replace

from xdsl.dialects import memref
from xdsl.dialects.builtin import IndexType, IntegerType
from xdsl.ir import Operation

from tilewright.analysis.structured import StructuredOp
from tilewright.analysis.symbolic import IndexAnalysis
from tilewright.dialects.architecture import generation_of
from tilewright.dialects.sparse_arguments import pattern_of
from tilewright.passes.linalg.attention_emitter import fits_on_chip, gains_by_sparsity
from tilewright.passes.linalg.bodies import has_exact_integers
from tilewright.passes.linalg.expressions import Apply, nodes_of
from tilewright.passes.linalg.fusion import fused, is_staged
from tilewright.passes.linalg.kernels import Kernel, is_legal
from tilewright.passes.linalg.precision import Precision, holds, rounded_type
from tilewright.passes.linalg.reading import read_kernel
from tilewright.passes.noalias import NoAlias
from tilewright.support.diagnostics import Diagnostic, TilewrightError


def partition(
    function: Operation, asked: Precision, noalias: NoAlias, forces_sparse: bool = False
) -> tuple[list[Kernel], dict[Operation, Diagnostic]]:
    """The kernels, and why each other op stays. It changes nothing.

    Masks, integers and f64 steps can run only within a kernel, so some ops are declined only once
    fusion has failed to hide them. The others are then fused again.
    """

    def may_fuse(attention: Kernel) -> bool:
        """Its products run dense if it does."""
        operands = (tensor for part in attention.parts for tensor in part.operands)
        if not any(pattern_of(tensor.array.value) for tensor in operands):
            return fits_on_chip(attention)
        return not forces_sparse and fits_on_chip(attention) and not gains_by_sparsity(attention)

    alone, declined = dict[Operation, Kernel](), dict[Operation, Diagnostic]()
    analysis = IndexAnalysis()
    for op in (op for op in function.walk() if isinstance(op, StructuredOp | memref.CopyOp)):
        try:
            if (kernel := read_kernel(op, analysis, noalias)).factors:
                a, b, result = (t.element_type for t in (*kernel.operands, kernel.output))
                found = rounded_type(a, b, result, asked, generation_of(op))
                kernel = replace(kernel, operand_type=found)
            alone[op] = kernel
        except TilewrightError as error:
            declined[op] = error.diagnostic
    stored = set[Operation]()
    while True:
        kernels = fused(list(alone.values()), noalias, may_fuse, stored)
        parts = [part for kernel in kernels for part in kernel.parts if not is_staged(part)]
        if more := {op for part in parts for op in _scalings_to_round(part, asked)}:
            stored |= more
            continue
        if not (faults := dict(fault for part in parts for fault in _faults(part, alone))):
            order = {op: at for at, op in enumerate(function.walk())}
            return kernels, dict(sorted(declined.items(), key=lambda item: order[item[0]]))
        # In an op's own loops, its mask may fuse, where it did not across a later reshape.
        unfused = {p.output.array for p in parts if not is_legal(p.output.element_type)}
        readers = (
            op
            for part in parts
            if part.illegal_tensors or any(tensor.array in unfused for tensor in part.reads)
            for op in part.ops
            if not all(is_legal(tensor.element_type) for tensor in alone[op].reads)
        )
        if more := {op for op in readers if is_legal(alone[op].output.element_type)} - stored:
            stored |= more
            continue
        for op, why in faults.items():
            declined[op] = TilewrightError(why).diagnostic
            del alone[op]
        stored.clear()  # A mask that the host now makes is an input like any other.


def _scalings_to_round(kernel: Kernel, asked: Precision) -> Iterator[Operation]:
    """A scale cannot pass a rounding, unless `operands` asks for one that changes nothing."""
    for op, side in kernel.scalings:
        if (rounded := kernel.operand_type) and (
            asked == "keep" or not holds(rounded, kernel.operands[side].element_type)
        ):
            yield op


def _faults(kernel: Kernel, alone: dict[Operation, Kernel]) -> Iterator[tuple[Operation, str]]:
    """The ops that keep the engines from computing it."""
    illegal = {tensor.array for tensor in kernel.illegal_tensors}
    has_erfc = any(isinstance(n, Apply) and n.function == "erfc" for n in nodes_of(kernel.epilogue))
    is_exact = illegal or has_exact_integers(kernel.value)
    for op in kernel.ops:
        types = [found for inner in op.walk() for found in inner.result_types]
        types += (value.type for region in op.regions for value in region.block.args)
        if tensor := next((t for t in alone[op].illegal_tensors if t.array in illegal), None):
            yield (
                op,
                f"{tensor.array} holds {tensor.declared_type}, expected floats of at most 32 bits",
            )
        elif has_erfc and any(inner.name == "math.erfc" for inner in op.walk()):
            yield op, "no engine has an instruction for its math.erfc"
        elif not is_exact and any(isinstance(found, IntegerType | IndexType) for found in types):
            yield op, "its integers may pass 2^24, beyond which float32 skips some"
