"""Other semantics for a Trainium program's ops, with which it is only timed."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from functools import cache, partial
from operator import itemgetter
from typing import Any

from xdsl.dialects import func
from xdsl.ir import Operation

from tilewright.analysis.accesses import Access, bir_access
from tilewright.analysis.aliases import is_allocation
from tilewright.analysis.control import BranchOp, counters_of
from tilewright.analysis.host_work import needed_ops, reachable_ops, steering_ops, touches_elements
from tilewright.analysis.indices import trip_count
from tilewright.dialects.bir.base import BirOp
from tilewright.dialects.memrefs import element_type_of, memref_type, name_of, static_shape
from tilewright.dialects.neuron.base import TileOp
from tilewright.dialects.placement import places_of
from tilewright.hardware.neuron.isa.meetings import Meeting
from tilewright.interpreter.compiler import Compiler, Frame, Semantics, Step
from tilewright.interpreter.host.loops import ScalarLoop
from tilewright.interpreter.machine import Machine
from tilewright.interpreter.memory import Buffer
from tilewright.interpreter.neuron.decoding import decode
from tilewright.interpreter.neuron.launches import await_tiles
from tilewright.interpreter.neuron.timing.folding import FEWEST_TRIPS, LoopFolder
from tilewright.interpreter.neuron.timing.loop_keys import ASSERT, BirKey, plain_loop
from tilewright.interpreter.neuron.timing.profiler import TrainiumProfiler
from tilewright.interpreter.neuron.timing.record import Entry, Work
from tilewright.support.graphs import reachable
from tilewright.support.locations import op_error


def timing_semantics(function: func.FuncOp, machine: Machine) -> Mapping[Operation, Semantics]:
    """They serve one run on `machine`. Ops that steer and check nothing are skipped."""
    if not (needed := steering_ops(function)):
        return {}
    needed |= _assertions(function, needed)
    record, overrides = machine.profiler(TrainiumProfiler).record, dict[Operation, Semantics]()
    fold = partial(_fold, steering=needed, access=cache(bir_access), machine=machine)
    for op in reachable_ops(function):
        if op not in needed:
            overrides[op] = _skip
        elif isinstance(op, TileOp):
            if not isinstance(op.instruction(), Meeting):
                overrides[op] = lambda op, compiler: _note(op, compiler, record)
        elif is_allocation(op) and places_of(op.results[0]):
            overrides[op] = _take_turns
        elif plain_loop(op):
            overrides[op] = fold
        elif touches_elements(op):
            raise op_error(
                op,
                "reads a value that decides which instructions run, or where, "
                "so the program cannot be timed without values",
            )
    return overrides


def _assertions(function: func.FuncOp, steering: set[Operation]) -> set[Operation]:
    """Those that need no array's elements and no loop of the host's, with what they do need."""
    if not (assertions := {op for op in reachable_ops(function) if op.name == ASSERT}):
        return set()
    needs, users = needed_ops(function), defaultdict[Operation, list[Operation]](list)
    for op, needed in needs.items():
        for each in needed:
            users[each].append(op)
    skipped = (
        op
        for op in needs.keys() - steering
        if touches_elements(op) or (op.regions and not isinstance(op, BranchOp | func.FuncOp))
    )
    checked = assertions.difference(reachable(skipped, users.__getitem__))
    return set(reachable(checked, needs.__getitem__))


def _skip(op: Operation, compiler: Compiler) -> Step:
    return lambda _: None


def _fold(
    op: Operation,
    compiler: Compiler,
    steering: Collection[Operation],
    access: Callable[[BirOp, str], Access],
    machine: Machine,
) -> Step:
    loop, profiler = plain_loop(op), machine.profiler(TrainiumProfiler)
    assert loop is not None
    body, slot = compiler.block(loop.body), compiler.slot(loop.variable)
    scalar = ScalarLoop(counters_of(op)[0], body, compiler)
    key = cache(lambda: BirKey(loop, steering, access, compiler))
    folder = cache(lambda: LoopFolder(key(), profiler.record))

    def step(frame: Frame) -> None:
        def enter(index: int) -> Mapping[Any, Any]:
            frame[slot] = index
            return key().values(frame, index)

        profiler.budget.spend(trips := trip_count(indices := scalar.values(frame)))
        if trips >= FEWEST_TRIPS and key().may_repeat and not frame.core.is_ahead:
            folder().run(frame.core, indices, enter, partial(body, frame))
        else:
            scalar.run_sequentially(frame, indices)

    return step


def _take_turns(op: Operation, compiler: Compiler) -> Step:
    """With nothing in them, the same few views do for every execution."""
    (tile,), result = op.results, compiler.slot(op.results[0])
    tensor = memref_type(tile)
    element_type, shape = element_type_of(tensor.element_type), static_shape(tensor)
    views = [
        Buffer(name_of(tile), place.memory, element_type, shape, place=place).view()
        for place in places_of(tile)
    ]

    def step(frame: Frame) -> None:
        frame[result] = views[frame.core.next_turn(result, len(views))]

    return step


def _note(op: TileOp, compiler: Compiler, record: list[Entry]) -> Step:
    """Decodes and checks the op only for operands that it has not had before."""
    _, act = decode(op, compiler)
    operands, known = itemgetter(*compiler.slots(op.operands)), dict[Any, Work]()

    def step(frame: Frame) -> None:
        if (work := known.get(key := (frame.core, operands(frame)))) is None:
            work = known[key] = Work.of(act(frame))
        if frame.core.is_ahead:
            await_tiles(frame.core, work)
        record.append(work)
        frame.on_instruction()

    return step
