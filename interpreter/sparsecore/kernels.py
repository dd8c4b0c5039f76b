"""The semantics of kernels and scopes, and of the ops by which subcores work together."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from xdsl.ir import Operation, SSAValue

from tilewright.dialects.memrefs import name_of
from tilewright.dialects.sparsecore import kernels as ops
from tilewright.dialects.sparsecore.signals import SemaphoreSignalOp, SemaphoreWaitOp
from tilewright.dialects.sparsecore.types import SemaphoresType, space_of
from tilewright.hardware.sparsecore.memories import Space
from tilewright.hardware.sparsecore.meshes import SubcoreId
from tilewright.hardware.strides import check_bounds
from tilewright.interpreter.compiler import Compiler, Frame, Step, semantics
from tilewright.interpreter.footprints import Footprint
from tilewright.interpreter.memory import View
from tilewright.interpreter.races import Access, RaceDetector
from tilewright.interpreter.sparsecore.clocks import Clock
from tilewright.interpreter.sparsecore.cores import CoreGroup
from tilewright.interpreter.sparsecore.profiler import TpuProfiler
from tilewright.interpreter.sparsecore.subcores import Semaphore, Subcore, allocator
from tilewright.support.collector import collector_paused
from tilewright.support.locations import location_of

_Scratch = View | defaultdict[int, Semaphore]


def _maker(value: SSAValue) -> Callable[[], _Scratch]:
    if isinstance(value.type, SemaphoresType):
        return partial(defaultdict[int, Semaphore], Semaphore)
    return allocator(value)


def _is_shared(value: SSAValue) -> bool:
    return not isinstance(value.type, SemaphoresType) and space_of(value) is Space.SHARED


@semantics(ops.KernelOp)
def compile_kernel(op: ops.KernelOp, compiler: Compiler) -> Step:
    mesh, generation, body = op.mesh, ops.generation_of(op), compiler.block(op.body.block)
    here, home = compiler.slot(Subcore), compiler.slot(CoreGroup)
    shared = {compiler.slot(value): _maker(value) for value in op.buffers if _is_shared(value)}
    own = {compiler.slot(value): _maker(value) for value in op.buffers if not _is_shared(value)}
    exposed = [compiler.slot(user.ref) for user in op.walk() if isinstance(user, ops.FetchAndAddOp)]
    waits = ops.BarrierOp | ops.FetchAndAddOp | SemaphoreWaitOp
    may_pause = any(isinstance(inner, waits) for inner in op.walk())
    signals = any(isinstance(inner, SemaphoreSignalOp) for inner in op.walk())
    groups = [range(mesh.cores)] if signals else [[core] for core in range(mesh.cores)]

    def run_cores(
        frame: Frame, cores: Sequence[int], detector: RaceDetector[Operation]
    ) -> dict[SubcoreId, Clock]:
        group = CoreGroup()
        for core in cores:
            common = {slot: make() for slot, make in shared.items()}
            for index in [None] if mesh.subcores is None else range(mesh.subcores):
                subcore = Subcore(SubcoreId(core, index), detector, Clock(generation), signals)
                private = Frame(0, frame.core, frame.on_instruction, frame.machine)
                private += frame
                group.members[subcore.id], group.frames[subcore] = subcore, private
                private[here], private[home] = subcore, group
                for slot, made in (common | {slot: make() for slot, make in own.items()}).items():
                    private[slot] = made
                subcore.exposed = {private[slot].buffer for slot in exposed}
        group.run_kernel(body, may_pause)
        group.check_order(detector)
        clocks = {subcore.id: subcore.clock for subcore in group.frames}
        # The frames and the group refer to each other, which would keep every array alive.
        group.frames.clear()
        return clocks

    @collector_paused()  # The detector keeps a log of the accesses.
    def step(frame: Frame) -> None:
        detector, clocks = RaceDetector[Operation](location_of), dict[SubcoreId, Clock]()
        for cores in groups:
            clocks |= run_cores(frame, cores, detector)
        if frame.machine.is_timed:
            frame.machine.profiler(TpuProfiler).kernel(
                op, clocks, detector.touched, detector.written
            )

    return step


@semantics(ops.ScopedOp)
def compile_scoped(op: ops.ScopedOp, compiler: Compiler) -> Step:
    makers = {compiler.slot(value): _maker(value) for value in op.buffers}
    here, body = compiler.slot(Subcore), compiler.block(op.body.block)

    def step(frame: Frame) -> None:
        for slot, make in makers.items():
            frame[slot] = make()
        body(frame)
        held = list[object]()
        for slot in makers:
            scratch: _Scratch = frame[slot]
            held += [scratch.buffer] if isinstance(scratch, View) else scratch.values()
        frame[here].check_finished("its scratch is given back", held)

    return step


@semantics(ops.AxisIndexOp, ops.AxisSizeOp)
def compile_axis(op: ops.AxisIndexOp | ops.AxisSizeOp, compiler: Compiler) -> Step:
    here, result, axis = compiler.slot(Subcore), compiler.slot(op.result), op.axis
    size = ops.kernel_of(op).mesh.size(axis) if isinstance(op, ops.AxisSizeOp) else None

    def step(frame: Frame) -> None:
        frame[result] = size or frame[here].id.along(axis)

    return step


@semantics(ops.BarrierOp)
def compile_barrier(op: ops.BarrierOp, compiler: Compiler) -> Step:
    here, home = compiler.slot(Subcore), compiler.slot(CoreGroup)
    return lambda frame: frame[home].wait(frame[here], op)


@semantics(ops.FetchAndAddOp)
def compile_fetch_and_add(op: ops.FetchAndAddOp, compiler: Compiler) -> Step:
    here, home = compiler.slot(Subcore), compiler.slot(CoreGroup)
    value, ref, chosen, result = compiler.slots([op.value, op.ref, op.subcore, op.result])
    subscripts, name = compiler.slots(op.indices), name_of(op.ref)

    def step(frame: Frame) -> None:
        group: CoreGroup = frame[home]
        peers = group.of_core(frame[here].id.core)
        check_bounds("the subcores", frame[chosen], 1, len(peers))
        owner = peers[int(frame[chosen])]
        indices = [np.array([frame[slot]]) for slot in subscripts]
        part = Footprint.of_elements(group.frames[owner][ref], name, indices)
        owner.check_not_in_flight(part, Access.WRITE)
        frame[here].record(part, Access.ADD, op)
        frame[result] = part.read().item()
        part.add(np.array([frame[value]], np.int32))
        # It may be polling for what another subcore has yet to do.
        group.pause(frame[here])

    return step
