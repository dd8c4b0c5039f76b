"""The instructions that take per-partition operands, reduce or scan, and their rules."""

from abc import ABC
from dataclasses import dataclass
from math import prod
from typing import NamedTuple, TypeAlias

from tilewright.hardware.element_types import F32
from tilewright.hardware.neuron.generations import Generation
from tilewright.hardware.neuron.instructions import (
    Elementwise,
    Engine,
    check_integer_value,
    check_one_input_in_psum,
)
from tilewright.hardware.neuron.operators import (
    ACTIVATIONS,
    ARITHMETIC_OPERATORS,
    BINARY_OPERATORS,
    BITWISE_OPERATORS,
    COMPARISONS,
    REDUCTIONS,
    check_bitwise_types,
    check_operator,
)
from tilewright.hardware.neuron.tiles import MAX_FREE_DIMENSIONS, Memory, Tile
from tilewright.hardware.strides import Pair
from tilewright.support.diagnostics import TilewrightError, one_of

Scalar: TypeAlias = Tile | int | float
"""One value for each partition: a column, or a constant."""

REDUCE_COMMANDS = ("idle", "reset", "reduce", "reset_reduce")
_SCALAR_ENGINE_FORMS = (("multiply", "add"), ("multiply",), ("add",))


class Stage(NamedTuple):
    """`value = value <operator> operand`, or with the sides swapped."""

    operator: str
    operand: Scalar
    is_reversed: bool = False


def _tiles(*operands: Scalar | None) -> tuple[Tile, ...]:
    return tuple(operand for operand in operands if isinstance(operand, Tile))


def _check_float32(*operands: Scalar) -> None:
    for tile in _tiles(*operands):
        if tile.element_type is not F32:
            raise TilewrightError(f"{tile.name} is {tile.element_type}, expected f32")


@dataclass(frozen=True)
class Staged(Elementwise, ABC):
    """Applies one or two operators in turn to `data`."""

    data: Tile
    stages: tuple[Stage, ...]

    @property
    def inputs(self) -> tuple[Tile, ...]:
        return (self.data, *_tiles(*(stage.operand for stage in self.stages)))

    @property
    def is_bitwise(self) -> bool:
        return self.stages[0].operator in BITWISE_OPERATORS


@dataclass(frozen=True)
class TensorScalar(Staged):
    ENGINES = (Engine.VECTOR, Engine.SCALAR, Engine.GPSIMD)

    @property
    def columns(self) -> tuple[Tile, ...]:
        return self.inputs[1:]

    def check(self, generation: Generation) -> None:
        super().check(generation)
        for operator, operand, _ in self.stages:
            check_operator(operator, BINARY_OPERATORS)
            if (operator in BITWISE_OPERATORS) != self.is_bitwise:
                raise TilewrightError(
                    f"has {self.stages[0].operator} and {operator}, "
                    "expected both or neither to be bitwise"
                )
            check_bitwise_types(operator, self.tiles)
            if not self.is_bitwise:
                _check_float32(operand)
            elif not isinstance(operand, Tile):
                check_integer_value(f"the operand of {operator}", operand, self.dst.element_type)

    def engines(self, generation: Generation) -> tuple[Engine, ...]:
        if self.is_bitwise:
            return (Engine.VECTOR,)
        suits_scalar = tuple(stage.operator for stage in self.stages) in _SCALAR_ENGINE_FORMS
        return tuple(e for e in super().engines(generation) if suits_scalar or e != Engine.SCALAR)


@dataclass(frozen=True)
class ScalarTensorTensor(Staged):
    """The second stage's operand is a whole tile."""

    ENGINES = (Engine.VECTOR,)

    @property
    def columns(self) -> tuple[Tile, ...]:
        return _tiles(self.stages[0].operand)

    def check(self, generation: Generation) -> None:
        super().check(generation)
        for stage in self.stages:
            check_operator(stage.operator, ARITHMETIC_OPERATORS)
        check_one_input_in_psum(self.data, self.inputs[-1])


@dataclass(frozen=True)
class TensorTensorScan(Elementwise):
    """`state = (data0[:, i] <op0> state) <op1> data1[:, i]`, for each i in turn."""

    ENGINES = (Engine.VECTOR,)

    data0: Tile
    data1: Tile
    initial: Scalar
    operators: tuple[str, str]
    reversals: tuple[bool, bool]

    @property
    def inputs(self) -> tuple[Tile, ...]:
        return (self.data0, self.data1, *self.columns)

    @property
    def columns(self) -> tuple[Tile, ...]:
        return _tiles(self.initial)

    def check(self, generation: Generation) -> None:
        super().check(generation)
        for operator in self.operators:
            check_operator(operator, ARITHMETIC_OPERATORS)
        check_one_input_in_psum(self.data0, self.data1)


@dataclass(frozen=True)
class Activation(Elementwise):
    """`function(data * scale + bias)`, which the engine can also sum into its registers."""

    ENGINES = (Engine.SCALAR,)

    data: Tile
    function: str
    bias: Scalar | None
    scale: Scalar
    reduce_operator: str | None
    reduce_command: str
    reduce_res: Tile | None

    @property
    def outputs(self) -> tuple[Tile, ...]:
        return _tiles(self.dst, self.reduce_res)

    @property
    def inputs(self) -> tuple[Tile, ...]:
        return _tiles(self.data, self.bias, self.scale)

    @property
    def columns(self) -> tuple[Tile, ...]:
        return _tiles(self.reduce_res, self.bias, self.scale)

    @property
    def resets(self) -> bool:
        return self.reduce_command.startswith("reset")

    @property
    def reduces(self) -> bool:
        return self.reduce_command.endswith("reduce")

    def check(self, generation: Generation) -> None:
        super().check(generation)
        check_operator(self.function, ACTIVATIONS)
        _check_float32(self.scale)
        if isinstance(self.bias, int | float) and not generation.has_constant_bias:
            raise TilewrightError(f"bias is a constant, expected a tile on {generation}")
        if self.reduce_command not in REDUCE_COMMANDS:
            raise TilewrightError(
                f"reduce_cmd is '{self.reduce_command}', expected {one_of(REDUCE_COMMANDS)}"
            )
        if self.reduce_operator != "add" and (self.reduces or self.reduce_operator):
            raise TilewrightError(f"reduce_op is {self.reduce_operator or 'missing'}, expected add")


@dataclass(frozen=True)
class Reciprocal(Elementwise):
    ENGINES = (Engine.VECTOR,)

    data: Tile

    @property
    def inputs(self) -> tuple[Tile, ...]:
        return (self.data,)


@dataclass(frozen=True)
class TensorReduce(Elementwise):
    """Reduces the last `rank` axes of `data`."""

    ENGINES = (Engine.VECTOR,)

    data: Tile
    operator: str
    rank: int
    negates: bool

    @property
    def inputs(self) -> tuple[Tile, ...]:
        return (self.data,)

    @property
    def length(self) -> int:
        """How many elements make one of `dst`."""
        return prod(self.data.shape[-self.rank :])

    def free_size_of(self, tile: Tile) -> tuple[int, str]:
        if tile is self.dst:
            return super().free_size_of(tile)
        return self.dst.free_size * self.length, f": {self.length} for each element of dst"

    def check(self, generation: Generation) -> None:
        if not 0 < self.rank < len(self.data.shape):
            raise TilewrightError(
                f"reduces {self.rank} axes of data, whose shape is {list(self.data.shape)}, "
                "expected at least one and only free ones"
            )
        super().check(generation)
        check_operator(self.operator, REDUCTIONS)
        check_bitwise_types(self.operator, self.tiles)
        if self.negates and self.operator in BITWISE_OPERATORS:
            raise TilewrightError(f"cannot combine negate with {self.operator}")


@dataclass(frozen=True)
class Iota(Elementwise):
    """Writes `offset + partition * channel_multiplier + sum of index * step`."""

    ENGINES = (Engine.GPSIMD,)

    pattern: tuple[Pair, ...]
    offset: int
    channel_multiplier: int

    @property
    def inputs(self) -> tuple[Tile, ...]:
        return ()

    def check(self, generation: Generation) -> None:
        self.dst.check(Memory.SBUF)
        super().check(generation)
        count = prod(pair.length for pair in self.pattern)
        if len(self.pattern) > MAX_FREE_DIMENSIONS or count != self.dst.free_size:
            raise TilewrightError(
                f"has the pattern {[list(pair) for pair in self.pattern]}, expected at most "
                f"{MAX_FREE_DIMENSIONS} pairs whose counts multiply to {self.dst.free_size}, "
                "the free size of dst"
            )


@dataclass(frozen=True)
class AffineSelect(Iota):
    """Keeps an element where the integer that an iota would write compares true with 0."""

    on_true_tile: Tile
    on_false_value: int | float
    comparison: str

    @property
    def inputs(self) -> tuple[Tile, ...]:
        return (self.on_true_tile,)

    def check(self, generation: Generation) -> None:
        self.on_true_tile.check(Memory.SBUF)
        super().check(generation)
        check_operator(self.comparison, COMPARISONS)
