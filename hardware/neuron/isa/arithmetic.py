"""The instructions that apply the Vector engine's operators element by element."""

from collections.abc import Iterable, Sequence
from dataclasses import field
from functools import cached_property
from typing import NamedTuple

from tilewright.hardware.element_types import BF16
from tilewright.hardware.neuron.generations import TRN2, Generation
from tilewright.hardware.neuron.instructions import Elementwise, Engine, instruction
from tilewright.hardware.neuron.operators import (
    ARITHMETIC_OPERATORS,
    BINARY_OPERATORS,
    BITWISE_OPERATORS,
    COMPARISONS,
    UNARY_OPERATORS,
    check_bitwise_types,
    check_operator,
    operator_objections,
)
from tilewright.hardware.neuron.parameters import ColumnOrConstant, In, Operator
from tilewright.hardware.neuron.rules import (
    check_float32,
    check_integer_value,
    check_one_input_in_psum,
    only_from,
)
from tilewright.hardware.neuron.speeds import SPEEDS
from tilewright.hardware.neuron.tiles import Memory, Tile
from tilewright.support.diagnostics import TilewrightError

_SCALAR_ENGINE_FORMS = (("multiply", "add"), ("multiply", None), ("add", None))
_RING_OPERATORS = ("add", "subtract", "multiply")
"""Vector has a packed bf16 mode for these, and GpSimd has them for any type."""
_INTEGER_OPERATORS = (*_RING_OPERATORS, "maximum", "minimum", *COMPARISONS)
"""Those that GpSimd has for 32-bit integers. AWS's earlier reference gave only the first three."""
_SLOW_OPERATORS = {"rsqrt": 1 / 4, "reciprocal": 1 / 2.8}
"""The elements that each takes in a cycle. The second is measured: AWS documents 1 / 8."""


def _gpsimd_first(engines: Sequence[Engine]) -> tuple[Engine, ...]:
    return tuple(sorted(engines, key=lambda engine: engine is not Engine.GPSIMD))


def _gpsimd_objections(engine: Engine, operator: str) -> Iterable[str]:
    """For an operator that no other engine has."""
    if engine is not Engine.GPSIMD:
        yield f"has {operator} on {engine}, expected gpsimd, and so no operand in PSUM"


def _two_tile_rate(engine: Engine, generation: Generation) -> float:
    """With both inputs in SBUF."""
    return 1 if engine is Engine.VECTOR and SPEEDS[generation].reads_two_tiles else 0.5


class Stage(NamedTuple):
    """`value = value <operator> operand`, or with the sides swapped."""

    operator: str
    operand: Tile | float
    is_reversed: bool


@instruction("tensor_tensor", [Engine.VECTOR, Engine.GPSIMD])
class TensorTensor(Elementwise):
    """Combines two tiles, element by element.

    `dst = numpy.<op>(data1, data2)`, computed in float32 and rounded to `dst`'s element type.
    `op` is `add`, `subtract`, `multiply`, `divide`, `maximum`, `minimum`, `power`, `equal`,
    `not_equal`, `less`, `less_equal`, `greater`, `greater_equal`, `logical_and`, `logical_or` or
    `logical_xor`; `fmod` or `mod`, whose remainders have the sign of the first input and of the
    second; `abs_max` or `abs_min`, which pick the input of larger or smaller magnitude, sign
    and all, and the second on a tie; or `bitwise_and`, `bitwise_or`, `bitwise_xor`, `left_shift` or
    `right_shift`, which work on the bits of one integer type, and shift in zeros. All three tiles
    have the same number of partitions and the same free size, and at most one input is in PSUM.

    `engine` is `"vector"` or `"gpsimd"` (SBUF only). GpSimd is the default for `power`, and for
    `add`, `subtract`, `multiply`, `maximum`, `minimum` and comparisons when all three tiles hold
    32-bit integers. It computes those exactly, modulo 2^32, where Vector goes through float32.

    ```mlir
    func.func @add(%total: memref<128x512xf32, "sbuf">, %sum: memref<128x512xf32, "psum">) {
      nki.tensor_tensor dst(%total) data1(%total) data2(%sum) {op = "add"}
      return
    }
    ```
    """

    data1: In
    data2: In
    op: Operator

    def check(self, generation: Generation) -> None:
        super().check(generation)
        check_operator(self.op, BINARY_OPERATORS)
        check_one_input_in_psum(self.data1, self.data2)
        check_bitwise_types(self.op, self.tiles)

    @cached_property
    def is_integer(self) -> bool:
        """Whether GpSimd would compute it in integers."""
        names = {tile.element_type.name for tile in self.tiles}
        return self.op in _INTEGER_OPERATORS and names <= {"i32", "si32", "ui32"}

    def engines(self, generation: Generation) -> tuple[Engine, ...]:
        able = super().engines(generation)
        return _gpsimd_first(able) if self.is_integer or self.op == "power" else able

    def objections(
        self, engine: Engine, generation: Generation, dst_step: int | None
    ) -> Iterable[str]:
        if self.op == "power":
            yield from _gpsimd_objections(engine, self.op)
            return
        yield from operator_objections(generation, self.op)
        if engine is Engine.GPSIMD and self.op not in _RING_OPERATORS and not self.is_integer:
            yield f"has {self.op} on gpsimd, expected vector"

    def rate(self, engine: Engine, generation: Generation, is_contiguous: bool) -> float:
        if Memory.PSUM in (self.data1.memory, self.data2.memory):
            return 1
        is_packed = self.op in _RING_OPERATORS and is_contiguous and self.streamed_types == {BF16}
        if is_packed:
            return 1 + self.has_fast_vector_mode(engine, generation)
        return _two_tile_rate(engine, generation)


@instruction("tensor_scalar", [Engine.VECTOR, Engine.SCALAR, Engine.GPSIMD])
class TensorScalar(Elementwise):
    """Combines a tile with one or two values for each partition.

    `dst = op1(op0(data, operand0), operand1)`, computed in float32, with the operators of
    `nki.tensor_tensor`. Either may be left out. `reverse0` and `reverse1` swap an operator's sides.
    `op0` may also be `abs`, `reciprocal`, `rsqrt`, `square`, `relu` or the bitwise `invert`, which
    take no operand. `operand0` and `operand1` are each a constant property or a `[P, 1]` tile of
    f32. If one operator is bitwise both are, and all tiles have one integer type.

    `engine` is `"vector"`, `"gpsimd"` (SBUF only) or, for a multiply, an add or the two in that
    order, `"scalar"`. GpSimd is the default for `rsqrt`. It is also the default for address
    arithmetic, which it computes exactly, modulo 2^32: i32 to i32, times an integer constant and
    perhaps plus another (reconstructed).

    ```mlir
    func.func @centre(%x: memref<128x512xf32, "sbuf">, %mean: memref<128x1xf32, "sbuf">) {
      nki.tensor_scalar dst(%x) data(%x) operand0(%mean)
          {op0 = "subtract", op1 = "multiply", operand1 = 0.5}
      return
    }
    ```
    """

    data: In
    op0: Operator | None
    operand0: ColumnOrConstant | None
    reverse0: bool = False
    op1: Operator | None = None
    operand1: ColumnOrConstant | None = None
    reverse1: bool = False
    operand_types: tuple[type, ...] = field(init=False)
    """Keeps it unequal to its like with 3.0 for 3, which is not address arithmetic."""

    def __post_init__(self) -> None:
        if self.op0 == "abs_max" and isinstance(self.operand0, int):
            # In stored IR, the integer 0 makes this `abs`: see `dialects/upgrades.py`.
            object.__setattr__(self, "operand0", float(self.operand0))
        object.__setattr__(self, "operand_types", (type(self.operand0), type(self.operand1)))

    @cached_property
    def stages(self) -> Sequence[Stage]:
        given = ((self.op0, self.operand0, self.reverse0), (self.op1, self.operand1, self.reverse1))
        stages = [Stage(op, 0 if by is None else by, swap) for op, by, swap in given if op]
        if self.op0 == "invert":
            is_unsigned = (found := self.dst.element_type).storage.startswith("u")
            stages[0] = Stage("bitwise_xor", 256**found.size - 1 if is_unsigned else -1, False)
        return stages

    @cached_property
    def is_bitwise(self) -> bool:
        return any(stage.operator in BITWISE_OPERATORS for stage in self.stages[:1])

    @cached_property
    def is_integer(self) -> bool:
        """Whether it is address arithmetic, which GpSimd would compute in integers."""
        return (
            (self.op0, self.op1) in (("multiply", None), ("multiply", "add"))
            and all(isinstance(by, int) and abs(by) < 2**31 for _, by, _ in self.stages)
            and {tile.element_type.name for tile in self.tiles} <= {"i32", "si32"}
        )

    def check(self, generation: Generation) -> None:
        for at, op, operand in ((0, self.op0, self.operand0), (1, self.op1, self.operand1)):
            is_unary = at == 0 and op in (*UNARY_OPERATORS, "invert")
            if op is None and operand is not None:
                raise TilewrightError(f"has operand{at} but no op{at}, expected both or neither")
            if op is not None and not is_unary:
                check_operator(op, BINARY_OPERATORS)
                if operand is None:
                    raise TilewrightError(f"has no operand{at}, expected a tile or a constant")
        super().check(generation)
        is_bitwise = self.is_bitwise
        for operator, operand, _ in self.stages:
            if (operator in BITWISE_OPERATORS) != is_bitwise:
                raise TilewrightError(
                    f"has {self.op0} and {operator}, expected both or neither to be bitwise"
                )
            check_bitwise_types(operator, self.tiles)
            if not is_bitwise:
                check_float32(operand)
            elif not isinstance(operand, Tile):
                check_integer_value(f"the operand of {operator}", operand, self.dst.element_type)

    def engines(self, generation: Generation) -> tuple[Engine, ...]:
        if self.is_bitwise:
            return (Engine.VECTOR,)
        suits_scalar = (self.op0, self.op1) in _SCALAR_ENGINE_FORMS
        able = tuple(e for e in super().engines(generation) if suits_scalar or e != Engine.SCALAR)
        return _gpsimd_first(able) if self.is_integer or self.op0 == "rsqrt" else able

    def objections(
        self, engine: Engine, generation: Generation, dst_step: int | None
    ) -> Iterable[str]:
        yield from operator_objections(generation, self.op0, self.op1)
        if self.op0 in UNARY_OPERATORS and self.operand0 not in (None, 0):
            yield f"has an operand0, which {self.op0} ignores, expected none or 0"
        if self.op0 == "rsqrt":
            yield from _gpsimd_objections(engine, self.op0)
        elif engine is Engine.GPSIMD and not self.is_integer:
            yield "is on gpsimd, expected that only for rsqrt"
        elif engine is Engine.SCALAR:
            yield from only_from(TRN2, generation, "a form for the Scalar engine")

    def rate(self, engine: Engine, generation: Generation, is_contiguous: bool) -> float:
        if self.op0 in _SLOW_OPERATORS:
            return _SLOW_OPERATORS[self.op0]
        if not self.has_fast_vector_mode(engine, generation):
            return super().rate(engine, generation, is_contiguous)
        return 4 if is_contiguous and self.dst.memory is self.data.memory is Memory.SBUF else 2


@instruction("scalar_tensor_tensor", [Engine.VECTOR])
class ScalarTensorTensor(Elementwise):
    """Combines a tile with a value for each partition, and then with a second tile.

    `dst = op1(op0(data, operand0), operand1)`, on the Vector engine, in float32. `operand0` is a
    constant property or a `[P, 1]` tile, and `operand1` is as large as `data`. `reverse0` and
    `reverse1` swap an operator's sides. No operator is bitwise, and at most one of `data` and
    `operand1` is in PSUM.

    ```mlir
    func.func @axpy(%y: memref<128x512xf32, "sbuf">, %sum: memref<128x512xf32, "psum">) {
      nki.scalar_tensor_tensor dst(%y) data(%sum) operand1(%y)
          {op0 = "multiply", operand0 = 2.0, op1 = "add"}
      return
    }
    ```
    """

    data: In
    op0: Operator
    operand0: ColumnOrConstant
    op1: Operator
    operand1: In
    reverse0: bool = False
    reverse1: bool = False

    @cached_property
    def stages(self) -> Sequence[Stage]:
        first = Stage(self.op0, self.operand0, self.reverse0)
        return [first, Stage(self.op1, self.operand1, self.reverse1)]

    def check(self, generation: Generation) -> None:
        super().check(generation)
        for operator in (self.op0, self.op1):
            check_operator(operator, ARITHMETIC_OPERATORS)
        check_one_input_in_psum(self.data, self.operand1)

    def objections(
        self, engine: Engine, generation: Generation, dst_step: int | None
    ) -> Iterable[str]:
        return operator_objections(generation, self.op0, self.op1)

    def rate(self, engine: Engine, generation: Generation, is_contiguous: bool) -> float:
        reads_psum = Memory.PSUM in (self.data.memory, self.operand1.memory)
        return 1 if reads_psum else _two_tile_rate(engine, generation)


@instruction("reciprocal", [Engine.VECTOR])
class Reciprocal(Elementwise):
    """Computes `dst = 1 / data` in float32, on the Vector engine.

    Both tiles have the same number of partitions and the same free size. Any input is valid.

    ```mlir
    func.func @invert(%total: memref<128x1xf32, "sbuf">) {
      nki.reciprocal dst(%total) data(%total)
      return
    }
    ```
    """

    data: In

    def rate(self, engine: Engine, generation: Generation, is_contiguous: bool) -> float:
        return _SLOW_OPERATORS["reciprocal"]
