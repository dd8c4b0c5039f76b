"""Chooses the instructions that compute an expression on one tile."""

from collections import Counter
from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

from xdsl.dialects.builtin import i32
from xdsl.ir import SSAValue

from tilewright.analysis.indices import Index
from tilewright.dialects import nki
from tilewright.dialects.memrefs import memory_of, memref_type
from tilewright.hardware.element_types import F32, ElementType
from tilewright.hardware.neuron.generations import Generation
from tilewright.hardware.neuron.operators import BINARY_OPERATORS
from tilewright.hardware.neuron.tiles import Memory
from tilewright.hardware.strides import Pair
from tilewright.passes.linalg.builder import Argument, Builder
from tilewright.passes.linalg.expressions import Apply, Expression, nodes_of

_COMMUTATIVE = ("add", "multiply", "maximum", "minimum", "equal", "not_equal")
_SELECT_STEPS = 7


class _Reach(IntEnum):
    """Along what a value varies."""

    CONSTANT = 0
    COLUMN = 1
    TILE = 2


class _Step(NamedTuple):
    """`function(data, operand)`, or with the sides swapped. The operand varies no more."""

    function: str
    data: Expression
    operand: Expression
    is_reversed: bool


def instruction_count(expression: Expression) -> int:
    """About how many instructions it takes, since most do the work of two functions."""
    functions = [node.function for node in nodes_of(expression) if isinstance(node, Apply)]
    return (len(functions) + 1) // 2 + _SELECT_STEPS * functions.count("select")


class TileWriter:
    def __init__(
        self,
        builder: Builder,
        tiles: Mapping[Expression, SSAValue],
        columns: Mapping[Expression, SSAValue],
        generation: Generation,
        on_scalar: bool,
    ) -> None:
        """The expression's leaves are in `tiles` or, as an f32 a partition, in `columns`."""
        self._builder, self._generation = builder, generation
        # Scalar is no slower at copies, and leaves Vector free for sums and transposes.
        self._copier = "scalar" if on_scalar and generation.has_scalar_engine_copy else None
        self._values = {**tiles, **columns}
        self._reaches = dict.fromkeys(tiles, _Reach.TILE) | dict.fromkeys(columns, _Reach.COLUMN)
        self._uses = Counter[Expression]()
        self._shape: tuple[int, ...] = ()

    def write(self, expression: Expression, dst: SSAValue) -> None:
        self._shape = memref_type(dst).get_shape()
        for node in nodes_of(expression):
            if isinstance(node, Apply):
                self._uses.update(node.operands)
                self._reaches[node] = max(_Reach.COLUMN, *map(self._reach, node.operands))
                if node.function == "select":
                    self._reaches[node] = _Reach.TILE
        for leaf, tile in list(self._values.items()):
            # An instruction reads PSUM through one operand only.
            if self._uses[leaf] > 1 and memory_of(memref_type(tile)) is Memory.PSUM:
                self._values[leaf] = self._spread(leaf)
        self._fill(dst, expression)

    def _reach(self, node: Expression) -> _Reach:
        return _Reach.CONSTANT if isinstance(node, float) else self._reaches[node]

    def _temporary(self, reach: _Reach, element_type: ElementType = F32) -> SSAValue:
        shape = self._shape if reach is _Reach.TILE else (self._shape[0], 1)
        return self._builder.tile("value", shape, element_type)

    def _spread(self, node: Expression) -> SSAValue:
        """A whole tile of its own, in f32."""
        self._fill(tile := self._temporary(_Reach.TILE), node)
        return tile

    def _fill(self, dst: SSAValue, node: Expression) -> None:
        rows, columns = memref_type(dst).get_shape()
        if isinstance(node, float):
            self._builder.instruction(nki.MemsetOp, dst=dst, value=node)
        elif self._reach(node) is _Reach.COLUMN and columns > 1:
            pairs = [Pair(1, rows), Pair(0, columns)]
            self._copy(dst, self._builder.pattern(self._tile(node), pairs, Index()))
        elif isinstance(node, Apply) and node not in self._values:
            self._compute(dst, node)
        else:
            self._copy(dst, self._values[node])

    def _copy(self, dst: SSAValue, src: SSAValue) -> None:
        self._builder.instruction(nki.TensorCopyOp, dst=dst, src=src, engine=self._copier)

    def _tile(self, node: Expression) -> SSAValue:
        if isinstance(node, float):
            self._fill(column := self._temporary(_Reach.COLUMN), node)
            return column
        if node not in self._values:
            self._fill(tile := self._temporary(self._reach(node)), node)
            self._values[node] = tile
        return self._values[node]

    def _operand(self, node: Expression) -> SSAValue | float:
        return node if isinstance(node, float) else self._tile(node)

    def _compute(self, dst: SSAValue, node: Apply) -> None:
        if isinstance(node.function, ElementType):
            rounded = self._temporary(self._reach(node), node.function)
            self._fill(rounded, node.operands[0])
            self._copy(dst, rounded)
        elif node.function == "select":
            self._select(dst, *node.operands)
        elif node.function in BINARY_OPERATORS:
            self._binary(dst, self._step(node))
        else:
            self._activation(dst, node.function, node.operands[0])

    def _step(self, node: Apply) -> _Step:
        function, (a, b) = str(node.function), node.operands
        if self._reach(a) >= self._reach(b):
            return _Step(function, a, b, False)
        return _Step(function, b, a, function not in _COMMUTATIVE)

    def _foldable(self, node: Expression) -> _Step | None:
        """The step that gives `node`, if the instruction that uses it can do that too."""
        if not isinstance(node, Apply) or node.function not in BINARY_OPERATORS:
            return None
        step = self._step(node)
        return step if self._uses[node] == 1 and self._reach(step.operand) < _Reach.TILE else None

    def _first_arguments(self, step: _Step) -> dict[str, Argument]:
        return {
            "data": self._tile(step.data),
            "op0": step.function,
            "operand0": self._operand(step.operand),
            "reverse0": step.is_reversed,
        }

    def _binary(self, dst: SSAValue, step: _Step) -> None:
        is_scalar = self._reach(step.operand) < _Reach.TILE
        if not is_scalar and not self._foldable(step.data) and self._foldable(step.operand):
            step = _Step(step.function, step.operand, step.data, step.function not in _COMMUTATIVE)
        if first := self._foldable(step.data):
            self._builder.instruction(
                nki.TensorScalarOp if is_scalar else nki.ScalarTensorTensorOp,
                dst=dst,
                **self._first_arguments(first),
                op1=step.function,
                operand1=self._operand(step.operand),
                reverse1=step.is_reversed,
            )
        elif is_scalar:
            self._builder.instruction(nki.TensorScalarOp, dst=dst, **self._first_arguments(step))
        else:
            self._combine(dst, step.function, self._tile(step.data), self._tile(step.operand))

    def _combine(self, dst: SSAValue, function: str, a: SSAValue, b: SSAValue) -> None:
        self._builder.instruction(nki.TensorTensorOp, dst=dst, data1=a, data2=b, op=function)

    def _activation(self, dst: SSAValue, function: str, data: Expression) -> None:
        bias = scale = None
        step, takes_constant = self._foldable(data), self._generation.has_constant_bias
        if (
            step
            and step.function == "add"
            and (takes_constant or not isinstance(step.operand, float))
        ):
            data, bias = step.data, self._operand(step.operand)
        if (step := self._foldable(data)) and step.function == "multiply":
            data, scale = step.data, self._operand(step.operand)
        self._builder.instruction(
            nki.ActivationOp, dst=dst, op=function, data=self._tile(data), bias=bias, scale=scale
        )

    def _select(self, dst: SSAValue, test: Expression, a: Expression, b: Expression) -> None:
        """`b ^ ((a ^ b) & -test)`, on the bits: a product with 0 would keep a NaN or an Inf."""
        chosen, other, is_true = map(self._spread, (a, b, test))
        mask = self._temporary(_Reach.TILE)
        pairs = [Pair(self._shape[1], self._shape[0]), Pair(1, self._shape[1])]
        bits, others, ones = (
            self._builder.pattern(tile, pairs, Index(), i32) for tile in (chosen, other, mask)
        )
        self._builder.instruction(
            nki.TensorScalarOp, dst=ones, data=is_true, op0="multiply", operand0=-1.0
        )
        for function, operand in (("xor", others), ("and", ones), ("xor", others)):
            self._combine(bits, f"bitwise_{function}", bits, operand)
        self._copy(dst, chosen)
