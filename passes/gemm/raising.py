"""`raise-gemm`: from loop nests to linalg."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

from xdsl.context import Context
from xdsl.dialects import memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import IsTerminator

from tilewright.analysis.control import counters_of
from tilewright.analysis.effects import ALLOCATIONS, is_pure
from tilewright.analysis.gemm import Gemm, functions_in
from tilewright.analysis.gemm.dataflow import BRANCHES, Dataflow
from tilewright.analysis.gemm.growing import TRANSPARENT
from tilewright.analysis.symbolic import LOADS, STORES, IndexAnalysis
from tilewright.dialects.upstream.extending import adopt
from tilewright.passes.gemm.emitting import Declined, Emitter
from tilewright.passes.gemm.findings import findings_of
from tilewright.passes.gemm.linalg_form import emit_gemm
from tilewright.passes.rounding import ReorderingPass
from tilewright.support.diagnostics import Diagnostic, Severity, emit


@dataclass(frozen=True)
class RaiseGemm(ReorderingPass):
    """Replaces each GEMM that `gemm-advice` would find by linalg ops on views of its arrays.

    A plain product becomes `linalg.matmul` or `batch_matmul` into C, after a `fill` or a `generic`
    for its initial value. With alpha, a subtraction or an epilogue, the product goes to a new
    buffer, and one `generic` finishes it. Batch dimensions beyond one become loops. Other work in
    the nest stays where it is. Sums are reordered, and arguments are taken not to overlap.

    It leaves a nest alone, with a remark, if it has a guard inside it, uses GPU thread ids, walks
    an array backwards, rounds its operands, or may write an element of C twice.

    ```text
    for i: { for j: C[i, j] *= beta; for k, j: C[i, j] += A[i, k] * B[k, j] }
    ```

    becomes `linalg.generic outs(%C)` and `linalg.matmul ins(%A, %B) outs(%C)`.
    `test/passes/gemm/raise.mlir` shows it in full.
    """

    name = "raise-gemm"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions_in(op):
            if not any(isinstance(inner, STORES) for inner in function.walk()):
                continue
            indices = IndexAnalysis()
            gemms = [finding for finding in findings_of(function) if isinstance(finding, Gemm)]
            raised = [gemm for gemm in gemms if _raise(gemm, indices)]
            stores = [store for gemm in raised for store in gemm.stores]
            doubtful = [op for store in stores for op in _inputs(store)]
            for store in stores:
                Rewriter.erase_op(store)
            if raised:
                nests = (op for gemm in raised for op in gemm.nest)
                _Cleaner(function).erase_dead([*doubtful, *nests])
                adopt(ctx, function)


def _raise(gemm: Gemm, indices: IndexAnalysis) -> bool:
    place, made = gemm.nest[-1].next_op, list[Operation]()
    try:
        if place is None:
            raise Declined("nothing may follow it in its block")
        emitter = Emitter(place, indices, made, {})
        emit_gemm(gemm, emitter)
    except Declined as reason:
        for op in made:
            op.drop_all_references()
        emit(Diagnostic(Severity.REMARK, f"this GEMM stays a loop nest: {reason}", gemm.location))
        return False
    for op in chain.from_iterable(new.walk() for new in emitter.ops):
        op.location = gemm.loop.location
    Rewriter.insert_op(emitter.ops, InsertPoint.before(place))
    return True


class _Cleaner:
    """Erases what only the raised stores needed."""

    def __init__(self, function: Operation) -> None:
        self._flow = Dataflow(function)
        self._needed = {c.op for c in self._flow.carried if self._flow.users(c.result)}

    def erase_dead(self, ops: Iterable[Operation]) -> None:
        pending = list(ops)
        while pending:
            if (op := pending.pop()).parent is None:
                continue
            if self._is_dead(op):
                pending += _inputs(op)
                Rewriter.erase_op(op, safe_erase=False)
            elif op.regions:
                pending += (inner for r in op.regions for b in r.blocks for inner in b.ops)

    def _is_dead(self, op: Operation) -> bool:
        is_used = any(result.uses for result in op.results) or op in self._needed
        if is_used or op.has_trait(IsTerminator):
            return False
        if not op.regions:
            return is_pure(op) or isinstance(op, LOADS)
        return all(map(self._leaves_no_trace, op.walk()))

    def _leaves_no_trace(self, op: Operation) -> bool:
        if isinstance(op, (*STORES, memref.DeallocOp)):
            return op.memref in self._flow.cells
        return (
            isinstance(op, (*LOADS, *ALLOCATIONS, *BRANCHES))
            or is_pure(op)
            or op.name in TRANSPARENT
            or op.has_trait(IsTerminator)
            or bool(counters_of(op))
        )


def _inputs(op: Operation) -> Sequence[Operation]:
    """The ops outside `op` whose results it uses."""
    owners = (operand.owner for inner in op.walk() for operand in inner.operands)
    return [o for o in owners if isinstance(o, Operation) and not op.is_ancestor(o)]
