"""The semantics of counting semaphores."""

from collections import Counter

from tilewright.dialects.memrefs import name_of
from tilewright.dialects.sparsecore import signals as ops
from tilewright.dialects.sparsecore.kernels import kernel_of
from tilewright.hardware.sparsecore.meshes import SubcoreId
from tilewright.hardware.strides import check_bounds
from tilewright.interpreter.compiler import Compiler, Frame, Step, semantics
from tilewright.interpreter.sparsecore.causality import Change
from tilewright.interpreter.sparsecore.copies import compile_semaphore
from tilewright.interpreter.sparsecore.cores import CoreGroup
from tilewright.interpreter.sparsecore.subcores import Signal, Subcore
from tilewright.support.diagnostics import TilewrightError


def _checked(count: int) -> int:
    if count < 0:
        raise TilewrightError(f"has the count {count}, expected at least 0")
    return count


@semantics(ops.SemaphoreSignalOp)
def compile_signal(op: ops.SemaphoreSignalOp, compiler: Compiler) -> Step:
    here, home = compiler.slot(Subcore), compiler.slot(CoreGroup)
    count, core, subcore = compiler.slots([op.count, op.target_core, op.target_subcore])
    pick, mesh = compile_semaphore(op, compiler), kernel_of(op).mesh

    def step(frame: Frame) -> None:
        check_bounds("the cores", frame[core], 1, mesh.cores)
        check_bounds("the subcores", frame[subcore], 1, mesh.subcores or 1)
        group: CoreGroup = frame[home]
        sender: Subcore = frame[here]
        owner = group.members[SubcoreId(frame[core], frame[subcore] if mesh.is_vector else None)]
        semaphore = pick(frame, group.frames[owner])
        if amount := _checked(frame[count]):
            semaphore.count += amount
            signal = Signal(sender, amount, sender.vector_clock(), sender.clock.now_ns)
            semaphore.signals.append(signal)
            owner.signalled[semaphore] = op
            sender.end_epoch(Change(semaphore, amount, owner.id))
            if isinstance(group.waiting.get(owner), ops.SemaphoreWaitOp):
                del group.waiting[owner]

    return step


@semantics(ops.SemaphoreWaitOp)
def compile_wait(op: ops.SemaphoreWaitOp, compiler: Compiler) -> Step:
    here, home, count = compiler.slot(Subcore), compiler.slot(CoreGroup), compiler.slot(op.count)
    pick, name = compile_semaphore(op, compiler), name_of(op.semaphores)

    def step(frame: Frame) -> None:
        group: CoreGroup = frame[home]
        subcore: Subcore = frame[here]
        semaphore, wanted = pick(frame, frame), _checked(frame[count])
        # The others go first, to show any signal that could end this wait in place of another.
        group.pause(subcore)
        while semaphore.count < wanted:
            group.wait(subcore, op)
            if group.is_deadlocked:
                raise TilewrightError(
                    f"can never end: it waits for {name} to reach {wanted}, and every subcore has "
                    f"finished or is waiting with that at {semaphore.count}, expected more signals"
                )
        semaphore.count -= wanted
        later, spare = Counter[Subcore](), list[Signal]()
        for signal in reversed(semaphore.signals):
            later[signal.sender] += signal.amount
            if later[signal.sender] <= semaphore.count:
                spare.append(signal)
            else:
                subcore.follow(signal.vector_clock)
                subcore.clock.wait_until(signal.time_ns)
        semaphore.signals = spare[::-1]
        subcore.end_epoch(Change(semaphore, -wanted, subcore.id))
        if not semaphore.count:
            subcore.signalled.pop(semaphore, None)

    return step
