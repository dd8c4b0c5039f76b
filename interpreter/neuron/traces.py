"""Runs a traced kernel as it stands, with no IR.

A call's record is what an op decodes to, so the checks, the values and the timing are those of
every other level.
"""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from functools import cached_property, partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects import func

from tilewright.analysis.indices import Axis
from tilewright.analysis.live_intervals import Lifetime
from tilewright.analysis.traces import (
    Allocation,
    Call,
    DeviceLoop,
    Form,
    Loop,
    Release,
    Statement,
    TracedFunction,
    calls_in,
    has_device_loop,
    is_continued,
)
from tilewright.hardware.neuron.instructions import Instruction
from tilewright.hardware.neuron.isa.meetings import Meeting
from tilewright.hardware.neuron.matmul import Matmul
from tilewright.hardware.numerics import decode, storage_dtype
from tilewright.interpreter.compiler import Compiler, Frame
from tilewright.interpreter.executable import Code, Executable
from tilewright.interpreter.machine import Machine
from tilewright.interpreter.memory import Buffer, View
from tilewright.interpreter.neuron.actions import Action, Consumer, Site
from tilewright.interpreter.neuron.batching.nests import Nest, traced_nest
from tilewright.interpreter.neuron.batching.running import NestRun
from tilewright.interpreter.neuron.checks import placement_checks
from tilewright.interpreter.neuron.execution import execute
from tilewright.interpreter.neuron.launches import await_tiles, meet
from tilewright.interpreter.neuron.timing.folding import FEWEST_TRIPS, LoopFolder
from tilewright.interpreter.neuron.timing.loop_keys import key_of_traced
from tilewright.interpreter.neuron.timing.profiler import TrainiumProfiler
from tilewright.interpreter.neuron.timing.record import Entry, Work
from tilewright.interpreter.neuron.unwritten import computation_of
from tilewright.support.collector import collector_paused
from tilewright.support.diagnostics import TilewrightError, located
from tilewright.support.limits import MAX_DEVICE_PASSES


class TraceExecutable(Executable):
    def __init__(
        self, signature: func.FuncOp, trace: TracedFunction, tiles: Sequence[Lifetime] = ()
    ) -> None:
        """`signature` has the trace's arguments and results. Timing needs the allocated `tiles`."""
        super().__init__(signature)
        self._trace, self._tiles = trace, tiles

    @cached_property
    def instruction_count(self) -> int | None:
        if has_device_loop(self._trace.body):
            return None
        return sum(trips for _, trips in calls_in(self._trace.body))

    def instructions(self) -> Iterable[Instruction]:
        return (call.instruction() for call, _ in calls_in(self._trace.body))

    def iteration(self, action: Action, turn: int) -> str | None:
        assert isinstance(action.site.origin, Call)
        return self._trace.iteration(action.site.origin.form, action.core.number, turn)

    def code_for(self, machine: Machine) -> Code:
        compiler = Compiler()
        parameters = compiler.slots(self.function.args)

        @collector_paused()
        def body(frame: Frame) -> Sequence[View]:
            return TraceRun(self._trace, self._tiles, frame).call([frame[at] for at in parameters])

        return Code(parameters, body, compiler)


class _Decoded(NamedTuple):
    site: Site
    order: Sequence[int]
    """Where each of the instruction's tiles stands among the call's operands."""
    accumulation: bool | None
    check: Consumer | None
    compute: Callable[[Any, Action], None]
    meets: bool


class TraceRun:
    def __init__(self, trace: TracedFunction, tiles: Sequence[Lifetime], frame: Frame) -> None:
        self._trace, self._frame, self._machine = trace, frame, frame.machine
        self._state: dict[Any, Any] = {}
        """The buffer of each live allocation, and the iteration of each loop's axis."""
        self._loops: list[Loop] = []
        self._places = {tile.tile: tile.places for tile in tiles}
        self._decoded: dict[Form | Call, _Decoded] = {}
        self._empty: dict[tuple[Allocation, int], Buffer] = {}
        self._noted: dict[Call, tuple[Callable[[Any], Any], dict[Any, Work]]] = {}
        self._folders: dict[Loop, LoopFolder | None] = {}
        self._nests: dict[Loop, Nest | None] = {}
        self._record: list[Entry] | None = None
        if frame.machine.is_timed:
            profiler = frame.machine.profiler(TrainiumProfiler)
            self._record, profiler.tiles, profiler.options = profiler.record, tiles, trace.options

    def call(self, arguments: Sequence[View]) -> Sequence[View]:
        self._state.update(zip(self._trace.arguments, (v.buffer for v in arguments), strict=True))
        self._run_on_core(self._trace.body)
        return [self._state[result].view() for result in self._trace.results]

    def _run_on_core(self, statements: Sequence[Statement]) -> None:
        core, outer = self._frame.core, self._frame.core.locate
        core.locate = lambda call, error: self._locate(call.form, error)
        self._run(statements)
        core.locate = outer

    def _run(self, statements: Sequence[Statement]) -> None:
        execute = self._execute if self._machine.computes_values else self._note
        for statement in statements:
            if type(statement) is Call:
                try:
                    execute(statement)
                except TilewrightError as error:
                    raise self._locate(statement.form, error) from None
                except MemoryError:
                    error = TilewrightError("ran out of memory")
                    raise self._locate(statement.form, error) from None
                self._frame.on_instruction()
            elif isinstance(statement, Release):
                del self._state[statement.allocation]
            elif isinstance(statement, Allocation):
                self._state[statement] = self._allocate(statement)
            elif isinstance(statement, Loop) and statement.is_launch:
                self._launch(statement, is_continued(statement, statements))
            elif isinstance(statement, Loop):
                self._repeat(statement)
            elif isinstance(statement, DeviceLoop):
                self._repeat_on_device(statement)

    def _repeat(self, loop: Loop) -> None:
        self._loops.append(loop)
        iterations = range(len(loop.values))
        # A core that is ahead may have to wait, which a folded loop cannot.
        may_fold = not (self._machine.computes_values or self._frame.core.is_ahead)
        if may_fold and (folder := self._folder(loop)):
            enter, body = partial(self._enter, loop), partial(self._run, loop.body)
            folder.run(self._frame.core, iterations, enter, body)
        elif self._frame.may_batch and (nest := self._nest(loop)):
            in_order = partial(self._iterate, loop)
            NestRun(nest, self._state, self._frame, self._allocate, in_order).run()
        else:
            self._iterate(loop, iterations)
        self._loops.pop()

    def _iterate(self, loop: Loop, iterations: range) -> None:
        for iteration in iterations:
            self._state[loop.axis] = iteration
            self._run(loop.body)

    def _nest(self, loop: Loop) -> Nest | None:
        if loop not in self._nests:
            self._nests[loop] = traced_nest(loop, lambda call: self._decode(call).site)
        return self._nests[loop]

    def _folder(self, loop: Loop) -> LoopFolder | None:
        if loop not in self._folders:
            assert self._record is not None
            key = key_of_traced(loop, self._places) if len(loop.values) >= FEWEST_TRIPS else None
            self._folders[loop] = LoopFolder(key, self._record) if key and key.may_repeat else None
        return self._folders[loop]

    def _enter(self, loop: Loop, iteration: int) -> dict[Any, Any]:
        self._state[loop.axis] = iteration
        return self._state

    def _repeat_on_device(self, loop: DeviceLoop) -> None:
        def value_of(bound: Allocation | int) -> int:
            if isinstance(bound, int):
                return bound
            with located(loop.location, "the loop "):
                if not self._machine.computes_values:
                    raise TilewrightError("reads a register, so it cannot be timed without values")
                return self._state[bound].view().read("its register").item()

        values = range(*map(value_of, loop.bounds)) if loop.bounds else range(MAX_DEVICE_PASSES)
        endless = TilewrightError(f"the loop has over {MAX_DEVICE_PASSES:,} passes", loop.location)
        if len(values) > MAX_DEVICE_PASSES:
            raise endless
        counted = Loop(Axis(len(values)), values, None, loop.location, False, loop.body)
        self._loops.append(counted)
        for iteration, value in enumerate(values):
            self._state[counted.axis] = iteration
            if loop.bounds:
                self._state[loop.register].view().write(np.array([value], np.int32))
            elif not value_of(loop.register):
                break
            self._run(loop.body)
        if not loop.bounds and value_of(loop.register):
            raise endless
        self._loops.pop()

    def _launch(self, loop: Loop, waits: bool) -> None:
        """Each core gets a run of its own, which shares only this one's caches."""
        for iteration, number in enumerate(loop.values):
            own, core = copy(self), self._machine.core(number)
            own._frame = Frame(0, core, self._frame.on_instruction, self._machine)
            own._state, own._loops = self._state | {loop.axis: iteration}, [*self._loops, loop]
            self._machine.starting[core] = partial(own._run_on_core, loop.body)
        if not waits:
            self._machine.launch()

    def _allocate(self, allocation: Allocation) -> Buffer:
        what = (allocation.name, allocation.memory, allocation.element_type, allocation.shape)
        if allocation.contents:
            stored = np.frombuffer(allocation.contents, storage_dtype(allocation.element_type))
            return Buffer(*what, decode(stored, allocation.element_type))
        if not (places := self._places.get(allocation) or allocation.places):
            (buffer := Buffer(*what)).is_private = self._frame.core.launch is not None
            return buffer
        turn = self._frame.core.next_turn(allocation, len(places))
        if not self._machine.computes_values:
            # With nothing in them, the same few buffers do for every execution.
            if (allocation, turn) not in self._empty:
                self._empty[allocation, turn] = Buffer(*what, place=places[turn])
            return self._empty[allocation, turn]
        if allocation.places:
            execution = self._frame.core.next_turn(allocation.name_of, len(allocation.names) or 1)
            what = (allocation.name_of(execution), *what[1:])
            return self._frame.core.allocate(*what, place=places[turn]).buffer
        # The allocator's addresses only set the time. Tiles need evicting only at the author's.
        return Buffer(*what, place=places[turn])

    def _execute(self, call: Call) -> None:
        decoded = self._decode(call)
        action = self._action(call, decoded)
        if decoded.meets:
            meet(action)
        else:
            execute(decoded.site.instruction, action, decoded.compute, self._machine)

    def _note(self, call: Call) -> None:
        """Decodes and checks a call only for operands that it has not had before."""
        assert self._record is not None
        if call not in self._noted:
            inputs = ((each.allocation, *each.offset.atoms()) for each in call.operands)
            keys = {key for found in inputs for key in found if key in self._state}
            self._noted[call] = itemgetter(*keys), {}
        key_of, known = self._noted[call]
        if (work := known.get(key := (self._frame.core, key_of(self._state)))) is None:
            action = self._action(call, decoded := self._decode(call))
            if decoded.meets:
                meet(action)
                return
            work = known[key] = Work.of(action)
        if self._frame.core.is_ahead:
            await_tiles(self._frame.core, work)
        self._record.append(work)

    def _decode(self, call: Call) -> _Decoded:
        # A profile tells apart the calls of one form, as it does ops.
        key = call.form if self._record is None else call
        if (decoded := self._decoded.get(key)) is None:
            form, instruction = call.form, call.form.instruction
            name, generation = f"bir.{instruction.BIR_NAME}", self._trace.generation
            site = Site(instruction, generation, form.location, form.engine, name, call)
            order = [form.operand_names.index(tile.name) for tile in instruction.tiles]
            is_matmul = isinstance(instruction, Matmul)
            # The tracer has checked where the other instructions' operands lie.
            check = placement_checks(site) if is_matmul or instruction.uses_mx() else None
            accumulation = instruction.accumulate if is_matmul else None
            computation = computation_of(instruction)
            decoded = self._decoded[key] = _Decoded(
                site, order, accumulation, check, computation, isinstance(instruction, Meeting)
            )
        return decoded

    def _action(self, call: Call, decoded: _Decoded) -> Action:
        state = self._state
        views: list[View] = []
        for position in decoded.order:
            allocation, element_type, offset, shape, steps = call.operands[position]
            first = offset.evaluate(state) if offset.terms else offset.constant
            views.append(View(state[allocation], element_type, first, shape, steps))
        action = Action(decoded.site, self._frame.core, views, decoded.accumulation)
        if decoded.check:
            decoded.check(action)
        return action

    def _locate(self, form: Form, error: TilewrightError) -> TilewrightError:
        if error.diagnostic.location is not None:
            return error
        at = ", ".join(
            f"{_name(loop)} = {loop.values[self._state[loop.axis]]}" for loop in self._loops
        )
        message = f"'{form.op.name}' op {error.diagnostic.message}" + f" (at {at})" * bool(at)
        return TilewrightError(message, form.location, error.diagnostic.notes)


def _name(loop: Loop) -> str:
    if loop.variable:
        return f"%{loop.variable}"
    return f"index of the loop on line {loop.location.line}" if loop.location else "loop index"
