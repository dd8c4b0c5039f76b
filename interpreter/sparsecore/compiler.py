"""Compiles a program for a TPU: checks and times the upstream ops, in kernels and outside them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from xdsl.dialects import arith, func, scf
from xdsl.dialects.builtin import FixedBitwidthType, MemRefType, VectorType
from xdsl.ir import Attribute, Block, Operation
from xdsl.traits import IsTerminator
from xdsl.utils.hints import isa

from tilewright.analysis.control import LoadOp, StoreOp, ancestors
from tilewright.dialects.memrefs import name_of
from tilewright.dialects.sparsecore.copies import CopyOp, SemaphoreOp
from tilewright.dialects.sparsecore.kernels import (
    PARALLEL,
    BarrierOp,
    KernelOp,
    generation_of,
    kernel_around,
)
from tilewright.hardware.sparsecore.costs import registers_in
from tilewright.hardware.sparsecore.generations import WORD_BYTES
from tilewright.interpreter.compiler import Compiler, Frame, Step
from tilewright.interpreter.footprints import Footprint
from tilewright.interpreter.host.elements import Element
from tilewright.interpreter.host.vector_memory import (
    MaskedOp,
    WholeOp,
    compile_masked,
    compile_whole,
)
from tilewright.interpreter.memory import View
from tilewright.interpreter.races import Access
from tilewright.interpreter.sparsecore.parallel_loops import ParallelLoop
from tilewright.interpreter.sparsecore.subcores import Subcore
from tilewright.interpreter.sparsecore.tensorcore import with_tensorcore_cost


class TpuCompiler(Compiler):
    def __init__(self) -> None:
        super().__init__()
        # Each op asks it of its parent.
        self._may_run_kernel = cache(_may_run_kernel)

    def may_vectorise(self, loop: Operation) -> bool:
        return kernel_around(loop) is None and super().may_vectorise(loop)

    def step(self, op: Operation) -> Step:
        step = super().step(op)
        if kernel_around(op) is not None:
            step = self._with_independence_checks(op, self._with_access_checks(op, step))
            return self._with_cycle_cost(op, step)
        if self._may_run_kernel(op.parent_op()) and not self._may_run_kernel(op):
            return with_tensorcore_cost(op, step, self)
        return step

    def block(self, block: Block) -> Callable[[Frame], Sequence[Any]]:
        body = super().block(block)
        if not _is_parallel(block.parent_op()):
            return body
        here, index = self.slot(Subcore), self.slot(block.args[0])

        def iterate(frame: Frame) -> Sequence[Any]:
            frame[here].parallel_loops[-1].start_iteration(frame[index])
            return body(frame)

        return iterate

    def _with_independence_checks(self, op: Operation, step: Step) -> Step:
        here = self.slot(Subcore)

        def run_loop(frame: Frame) -> None:
            frame[here].parallel_loops.append(ParallelLoop())
            step(frame)
            frame[here].parallel_loops.pop()

        def store(frame: Frame) -> None:
            step(frame)
            frame[here].check_store()

        if _is_parallel(op):
            return run_loop
        return store if not op.results and any(map(_is_parallel, ancestors(op))) else step

    def _with_access_checks(self, op: Operation, step: Step) -> Step:
        """Checks a load or a store against the copies in flight, and the other subcores."""
        if not isinstance(op, LoadOp | StoreOp | WholeOp | MaskedOp):
            return step
        array = self.slot(next(value for value in op.operands if isa(value.type, MemRefType)))
        here, find = self.slot(Subcore), self._footprint(op)
        access = Access.READ if op.results else Access.WRITE

        def guarded(frame: Frame) -> None:
            if frame[here].watches(frame[array].buffer):
                frame[here].touch(find(frame), access, op)
            step(frame)

        return guarded

    def _footprint(self, op: LoadOp | StoreOp | WholeOp | MaskedOp) -> Callable[[Frame], Footprint]:
        if isinstance(op, WholeOp):
            return compile_whole(op, self)
        if isinstance(op, MaskedOp):
            find = compile_masked(op, self)
            return lambda frame: find(frame)[0]
        element, name = Element.of(op, self), name_of(op.memref)

        def one(frame: Frame) -> Footprint:
            view: View = frame[element.slot]
            return Footprint(
                replace(view, offset=element.position(frame), shape=(), steps=()), name
            )

        return one

    def _with_cycle_cost(self, op: Operation, step: Step) -> Step:
        """The cycles of a basic block are charged at once, at its last op."""
        if not _ends_basic_block(op):
            return step
        here, cycles, earlier = self.slot(Subcore), _cycles(op), op.prev_op
        while earlier is not None and not _ends_basic_block(earlier):
            cycles, earlier = cycles + _cycles(earlier), earlier.prev_op

        def charged(frame: Frame) -> None:
            if frame.machine.is_timed:
                frame[here].clock.compute(cycles, op)
            step(frame)

        return charged


def _is_parallel(op: Operation | None) -> bool:
    return isinstance(op, scf.ForOp) and PARALLEL in op.attributes and bool(kernel_around(op))


def _may_run_kernel(op: Operation | None) -> bool:
    """Whether it holds a kernel or a call. If so, the ops inside are timed one by one."""
    inside = op.walk() if op is not None else ()
    return any(isinstance(inner, func.FuncOp | func.CallOp | KernelOp) for inner in inside)


def _ends_basic_block(op: Operation) -> bool:
    is_last = op.next_op is None or op.next_op.has_trait(IsTerminator)
    return is_last or bool(op.regions) or isinstance(op, CopyOp | SemaphoreOp | BarrierOp)


def _cycles(op: Operation) -> int:
    if isinstance(op, arith.ConstantOp):
        return 0
    vectors = [t for t in (*op.operand_types, *op.result_types) if isa(t, VectorType)]
    generation = generation_of(op)
    return max(
        (registers_in(t.element_count(), _bits(t.element_type), generation) for t in vectors),
        default=1,
    )


def _bits(element: Attribute) -> int:
    return element.bitwidth if isinstance(element, FixedBitwidthType) else 8 * WORD_BYTES
