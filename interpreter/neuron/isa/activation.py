"""The values of the instructions that apply a function from a table."""

import numpy as np

from tilewright.hardware.neuron.isa.activation import Activate2, Activation, Exponential
from tilewright.hardware.neuron.operators import VALID_RANGES
from tilewright.hardware.numerics import Array
from tilewright.interpreter.neuron.accumulators import accumulate
from tilewright.interpreter.neuron.actions import Action, compute
from tilewright.interpreter.neuron.cautions import warn_once
from tilewright.interpreter.neuron.functions import ACTIVATION_FUNCTIONS, binary_operator
from tilewright.support.diagnostics import TilewrightError


@compute.register
def activation(instruction: Activation, action: Action) -> None:
    values = np.multiply(action.read(instruction.data), action.read(instruction.scale), order="C")
    if instruction.bias is not None:
        values += action.read(instruction.bias)
    _activate(instruction, values, action)


@compute.register
def activate2(instruction: Activate2, action: Action) -> None:
    values = np.array(action.read(instruction.data), order="C")
    for operator, operand, is_reversed in instruction.stages:
        values = binary_operator(operator, is_reversed)(values, action.read(operand))
    if instruction.op != "prelu":
        _activate(instruction, values, action)
        return
    values = np.where(values < 0, values * action.read(instruction.relu_param), values)
    action.write(instruction.dst, values)
    accumulate(instruction, action, values)


def _activate(instruction: Activation | Activate2, values: Array, action: Action) -> None:
    if instruction.op in VALID_RANGES:
        _check_range(instruction.op, values, action)
    values = ACTIVATION_FUNCTIONS[instruction.op](values).astype(np.float32, copy=False)
    action.write(instruction.dst, values)
    accumulate(instruction, action, values)


@compute.register
def exponential(instruction: Exponential, action: Action) -> None:
    shifted = np.subtract(*map(action.read, (instruction.src, instruction.max_value)), order="C")
    action.write(instruction.dst, values := np.exp(shifted))
    accumulate(instruction, action, values)


def _check_range(function: str, values: Array, action: Action) -> None:
    valid = VALID_RANGES[function]
    low, high = np.float32(valid.low), np.float32(valid.high)
    judged = np.abs(values) if valid.is_of_magnitude else values
    if low <= judged.min() and judged.max() <= high:
        return
    is_outside = (judged < low) | (judged > high)
    if function == "sqrt":
        is_outside &= judged != 0  # As in the norm of padding.
    if not is_outside.any():
        return
    # The tables of functions of a positive number have entries for these (reconstructed).
    is_special = ((judged == 0) | (judged == np.inf)) & (low > 0)
    if (is_wrong := is_outside & ~is_special).any():
        first = tuple(np.argwhere(is_wrong)[0].tolist())
        raise TilewrightError(
            f"gives {function} the input {values[first]!s} at {list(first)}, expected "
            f"{valid.text}; outside that, the Scalar engine's result is invalid"
        )
    message = (
        f"{function} is given {values.flat[is_outside.argmax()]!s}, expected {valid.text}; the "
        "result here is IEEE 754's, and the Scalar engine's may differ"
    )
    warn_once(action, message, "range")
