"""The arithmetic of the instructions that work on each partition by itself."""

from collections.abc import Callable

import numpy as np

from tilewright.hardware.element_types import ELEMENT_TYPES, F32, ElementType
from tilewright.hardware.neuron.arithmetic import (
    Activation,
    AffineSelect,
    Iota,
    Reciprocal,
    Scalar,
    Staged,
    TensorReduce,
    TensorTensorScan,
)
from tilewright.hardware.neuron.instructions import Instruction, TensorTensor
from tilewright.hardware.neuron.operators import BITWISE_OPERATORS
from tilewright.hardware.neuron.tiles import PARTITIONS, Tile
from tilewright.hardware.numerics import Array, cast, decoded_dtype
from tilewright.interpreter.memory import View
from tilewright.interpreter.neuron.actions import Action, Consumer, Site, arithmetic
from tilewright.interpreter.neuron.functions import (
    ACTIVATION_FUNCTIONS,
    binary_operator,
    reduce_last_axis,
)
from tilewright.support.diagnostics import TilewrightError

_I32 = ELEMENT_TYPES["i32"]
_IN_PLACE = {"add": np.add, "subtract": np.subtract, "multiply": np.multiply}
"""Operators that can write their float32 results straight to dst."""


class _RunningSums:
    registers: Array | None = None
    """The Scalar engine has one for each partition."""


def _reader(
    instruction: Instruction, operand: Scalar, working: ElementType = F32
) -> Callable[[Action], Array]:
    """Reads an operand as `[partitions, free]`, or a constant as what broadcasts to that."""
    if not isinstance(operand, Tile):
        with np.errstate(over="ignore"):
            constant = np.array([[operand]], decoded_dtype(working))
        return lambda _: constant
    position = instruction.tiles.index(operand)
    name, partitions = operand.name, operand.partitions
    return lambda action: action.views[position].read_as(working, name).reshape(partitions, -1)


def _write(view: View, values: Array, working: ElementType = F32, name: str = "dst") -> None:
    view.write(cast(values, working, view.element_type).reshape(view.shape), name)


def _working_type(instruction: Instruction, operator: str) -> ElementType:
    return instruction.dst.element_type if operator in BITWISE_OPERATORS else F32


@arithmetic.register
def tensor_tensor(instruction: TensorTensor, site: Site) -> Consumer:
    working = _working_type(instruction, instruction.operator)
    data1, data2 = (_reader(instruction, tile, working) for tile in instruction.inputs)
    combine = binary_operator(instruction.operator)
    in_place = _IN_PLACE.get(instruction.operator) if instruction.dst.element_type is F32 else None

    def apply(action: Action) -> None:
        dst, left, right = action.views[0], data1(action), data2(action)
        if in_place:
            in_place(left.reshape(dst.shape), right.reshape(dst.shape), out=dst.overwrite("dst"))
        else:
            _write(dst, combine(left, right), working)

    return apply


@arithmetic.register
def staged(instruction: Staged, site: Site) -> Consumer:
    working = _working_type(instruction, instruction.stages[0].operator)
    data = _reader(instruction, instruction.data, working)
    stages = [
        (binary_operator(operator, is_reversed), _reader(instruction, operand, working))
        for operator, operand, is_reversed in instruction.stages
    ]

    def apply(action: Action) -> None:
        values = data(action)
        for combine, operand in stages:
            values = combine(values, operand(action))
        _write(action.views[0], values, working)

    return apply


@arithmetic.register
def activation(instruction: Activation, site: Site) -> Consumer:
    data, scale = (_reader(instruction, given) for given in (instruction.data, instruction.scale))
    bias = None if instruction.bias is None else _reader(instruction, instruction.bias)
    function = ACTIVATION_FUNCTIONS[instruction.function]
    partitions = instruction.dst.partitions

    def apply(action: Action) -> None:
        values = np.multiply(data(action), scale(action), order="C")
        if bias is not None:
            values += bias(action)
        values = function(values).astype(np.float32, copy=False)
        _write(action.views[0], values)
        if instruction.resets:
            action.core.state(_RunningSums).registers = np.zeros(PARTITIONS, np.float32)
        if not instruction.reduces and instruction.reduce_res is None:
            return
        if (registers := action.core.state(_RunningSums).registers) is None:
            raise TilewrightError(
                f"uses a running sum that was never reset: reduce_cmd is "
                f"'{instruction.reduce_command}', expected 'reset_reduce' the first time"
            )
        if instruction.reduces:
            registers[:partitions] += reduce_last_axis("add", values)
        if instruction.reduce_res is not None:
            _write(action.views[1], registers[:partitions], name="reduce_res")

    return apply


@arithmetic.register
def reciprocal(instruction: Reciprocal, site: Site) -> Consumer:
    data = _reader(instruction, instruction.data)
    return lambda action: _write(action.views[0], np.reciprocal(data(action)))


@arithmetic.register
def tensor_reduce(instruction: TensorReduce, site: Site) -> Consumer:
    working = _working_type(instruction, instruction.operator)
    data = _reader(instruction, instruction.data, working)

    def apply(action: Action) -> None:
        totals = reduce_last_axis(
            instruction.operator, data(action).reshape(-1, instruction.length)
        )
        _write(action.views[0], -totals if instruction.negates else totals, working)

    return apply


@arithmetic.register
def scan(instruction: TensorTensorScan, site: Site) -> Consumer:
    operands = (instruction.data0, instruction.data1, instruction.initial)
    data0, data1, initial = (_reader(instruction, operand) for operand in operands)
    first, second = map(binary_operator, instruction.operators, instruction.reversals)

    def apply(action: Action) -> None:
        state, states = initial(action)[:, 0], list[Array]()
        for column0, column1 in zip(data0(action).T, data1(action).T, strict=True):
            state = second(first(column0, state), column1)
            states.append(state)
        _write(action.views[0], np.stack(states, axis=1))

    return apply


def _integers(instruction: Iota) -> Array:
    """As `[partitions, free]`, wrapped to 32 bits."""
    partitions = instruction.dst.partitions
    values: Array = np.array(instruction.offset % 2**32)
    for step, length in [(instruction.channel_multiplier, partitions), *instruction.pattern]:
        values = np.add.outer(values, np.arange(length) * (step % 2**32))
    return values.astype(np.int32).reshape(partitions, -1)


@arithmetic.register
def affine_select(instruction: AffineSelect, site: Site) -> Consumer:
    is_kept = binary_operator(instruction.comparison)(_integers(instruction), np.zeros(1)) != 0
    choices = (instruction.on_true_tile, instruction.on_false_value)
    on_true, on_false = (_reader(instruction, choice) for choice in choices)
    return lambda action: _write(
        action.views[0], np.where(is_kept, on_true(action), on_false(action))
    )


@arithmetic.register
def iota(instruction: Iota, site: Site) -> Consumer:
    wrapped, target = _integers(instruction), instruction.dst.element_type
    if not target.is_float and target.size >= _I32.size:
        # These hold every value, which a cast through float32 would not keep.
        wrapped, source = wrapped.astype(decoded_dtype(target)), target
    else:
        source = _I32
    return lambda action: _write(action.views[0], wrapped, source)
