"""What a run does with each execution of an instruction, whether an op's or a traced call's."""

from functools import partial

from tilewright.hardware.neuron.instructions import Instruction
from tilewright.interpreter.machine import Machine
from tilewright.interpreter.neuron.actions import Action
from tilewright.interpreter.neuron.launches import await_tiles
from tilewright.interpreter.neuron.timing.profiler import TrainiumProfiler
from tilewright.interpreter.neuron.timing.record import Work
from tilewright.interpreter.neuron.unwritten import Computation


def execute(instruction: Instruction, action: Action, apply: Computation, machine: Machine) -> None:
    core = action.core
    if core.is_ahead:
        await_tiles(core, Work.of(action))
    if core.is_in_batch:
        for view in action.views[: len(instruction.outputs)]:
            view.buffer.move_in()
    elif watcher := machine.watcher:
        watcher(action, partial(apply, instruction, action))
    else:
        apply(instruction, action)
    if machine.packing_checker:
        machine.packing_checker.observe(instruction, action.views)
    if machine.is_timed:
        machine.profiler(TrainiumProfiler).record.append(Work.of(action))
