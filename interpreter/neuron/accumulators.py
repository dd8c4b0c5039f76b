"""The values of the Scalar and Vector engines' accumulators."""

import numpy as np

from tilewright.hardware.neuron.accumulators import Accumulating
from tilewright.hardware.neuron.instructions import EngineState
from tilewright.hardware.neuron.tiles import PARTITIONS
from tilewright.hardware.numerics import Array
from tilewright.interpreter.neuron.actions import Action
from tilewright.interpreter.neuron.functions import reduce_last_axis
from tilewright.support.diagnostics import TilewrightError

_IDENTITIES = {
    **dict.fromkeys(("multiply", "logical_and"), 1),
    **dict.fromkeys(("minimum", "abs_min"), np.inf),
    "maximum": -np.inf,
}


class _Accumulators(dict[EngineState, Array]):
    """A core's, for as long as their contents are known."""


def accumulator(instruction: Accumulating, action: Action) -> Array:
    """The instruction's partitions of it, to update in place, after any reset."""
    known, state = action.core.state(_Accumulators), instruction.accumulator
    partitions = instruction.dst.partitions
    if instruction.resets:
        known[state] = np.full(PARTITIONS, _IDENTITIES.get(instruction.reduction, 0), np.float32)
        if instruction.command == "load_reduce" and instruction.initial is not None:
            known[state][:partitions] = action.read(instruction.initial)[:, 0]
    if state not in known:
        found = "a running sum that was never reset"
        if state is EngineState.VECTOR_ACCUMULATOR:
            found = f"{state}, which was never reset or has since been left idle"
        raise TilewrightError(
            f"uses {found}: reduce_cmd is '{instruction.command}', "
            "expected 'reset_reduce' the first time"
        )
    return known[state][:partitions]


def accumulate(
    instruction: Accumulating, action: Action, values: Array, is_negated: bool = False
) -> None:
    """Does with its float32 results as `reduce_cmd` says, and writes `reduce_res`."""
    if instruction.command != "idle" or instruction.read_out is not None:
        totals, operator = accumulator(instruction, action), instruction.reduction
        if instruction.command == "reset_reduce":
            # Each execution in a batch reads out its own, and the accumulator keeps the last.
            kept, totals = totals, reduce_last_axis(operator, values)
            kept[:] = totals.reshape(-1, len(kept))[-1]
        elif instruction.reduces:
            found = reduce_last_axis(operator, values)
            totals[:] = reduce_last_axis(operator, np.stack([totals, found], 1))
        if instruction.read_out is not None:
            action.write(instruction.read_out, -totals if is_negated else totals)
    if instruction.spoils:
        action.core.state(_Accumulators).pop(instruction.accumulator, None)
