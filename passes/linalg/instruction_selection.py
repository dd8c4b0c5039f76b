"""Instruction selection for a legalised expression on one tile.

It is maximal munch from the root: `tensor_scalar` and `scalar_tensor_tensor` cover two operators,
and `activation` a scale and a bias too, if the inner value has no other use. A value that is the
same along each row, as a reduction is, is computed once for each partition, in a column.
"""

from collections import Counter
from collections.abc import Mapping
from enum import IntEnum
from math import ceil
from typing import Any, NamedTuple

from xdsl.dialects import memref
from xdsl.dialects.builtin import f32, i32
from xdsl.ir import SSAValue

from tilewright.analysis.indices import Index
from tilewright.dialects import nki
from tilewright.dialects.architecture import generation_of
from tilewright.dialects.memrefs import memory_of, memref_type
from tilewright.hardware.element_types import BF16, F16, F32, UI8, ElementType
from tilewright.hardware.neuron.isa.reductions import FUSED_REDUCTIONS
from tilewright.hardware.neuron.operators import (
    ACTIVATIONS,
    ARITHMETIC_OPERATORS,
    BITWISE_OPERATORS,
)
from tilewright.hardware.neuron.tiles import Memory
from tilewright.hardware.strides import Pair
from tilewright.passes.builder import Builder
from tilewright.passes.linalg.expressions import (
    Apply,
    Expression,
    Reduction,
    nodes_of,
    reductions_of,
)
from tilewright.passes.linalg.tiles import access_pattern, alloc_tile

_COMMUTATIVE = ("add", "multiply", "maximum", "minimum", "equal", "not_equal")
_FOLDABLE = {*ARITHMETIC_OPERATORS} - {"power"}
_STEPS: Mapping[object, int] = {
    "reciprocal": 8,
    **dict.fromkeys(("power", "masked_fill", *BITWISE_OPERATORS), 1),
}
"""In passes over a tile. Two of any other function mostly share one."""
_DEEPEST_RECURSION = 64


class _Shape(IntEnum):
    """How much of a tile a value needs."""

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
    """About how many passes over a tile it takes."""
    functions = [node.function for node in nodes_of(expression) if isinstance(node, Apply)]
    return ceil(sum(_STEPS.get(function, 0.5) for function in functions))


def most_live(expression: Expression) -> int:
    """How many intermediate values are needed at once."""
    live, most = set[Expression](), 0
    for node in reversed(nodes_of(expression)):
        if isinstance(node, Apply):
            live.update(operand for operand in node.operands if isinstance(operand, Apply))
            most = max(most, len(live))
            live.discard(node)
    return most


class InstructionSelector:
    def __init__(
        self,
        b: Builder,
        tiles: Mapping[Expression, SSAValue],
        columns: Mapping[Expression, SSAValue],
        tile_shape: tuple[int, int],
        on_scalar: bool,
    ) -> None:
        """The expression's leaves are in `tiles` or, as an f32 a partition, in `columns`."""
        self._b, self._tile_shape = b, tile_shape
        self._generation = generation = generation_of(b.anchor)
        # Scalar is no slower at copies, and leaves Vector free for sums and transposes.
        self._copier = "scalar" if on_scalar and generation.has_scalar_engine_copy else None
        self._values = {**tiles, **columns}
        self._shapes = dict.fromkeys(tiles, _Shape.TILE) | dict.fromkeys(columns, _Shape.COLUMN)
        self._temporaries = set[SSAValue]()
        self._uses = Counter[Expression]()

    def emit(self, expression: Expression, dst: SSAValue) -> None:
        """`dst` is a tile or, for a value that is the same along each row, a column."""
        self._prepare(expression)
        self._fill(dst, expression)

    def emit_reducing(
        self, operator: str, terms: Expression, dst: SSAValue, column: SSAValue
    ) -> None:
        """Writes the terms to `dst`, and their reduction, before any rounding, to `column`."""
        self._prepare(terms)
        if self._shape_of(terms) is not _Shape.TILE:
            self._fill(dst, terms)
            if operator == "maximum":
                self._fill(column, terms)
            else:
                self._reduce(column, operator, terms)
            return
        self._uses[terms] += 1
        step = self._foldable(terms) or _Step("multiply", terms, 1.0, False)
        self._reduce_step(dst, step, reduce_op=operator, reduce_res=column)

    def _prepare(self, expression: Expression) -> None:
        for node in nodes_of(expression):
            if isinstance(node, Apply):
                self._uses.update(node.operands)
                widths = () if isinstance(node.function, Reduction) else node.operands
                self._shapes[node] = max([_Shape.COLUMN, *map(self._shape_of, widths)])
        for leaf, tile in list(self._values.items()):
            # An instruction reads PSUM through one operand only.
            if self._uses[leaf] > 1 and memory_of(memref_type(tile)) is Memory.PSUM:
                self._values[leaf] = self._whole(leaf, _Shape.TILE)
        # First, since an instruction that makes the terms can reduce them too.
        for node in reductions_of(expression):
            self._tile(node)
        depths: dict[Expression, int] = {}
        for node in nodes_of(expression)[:-1]:
            if isinstance(node, Apply):
                depths[node] = 1 + max(depths.get(operand, 0) for operand in node.operands)
                if depths[node] > _DEEPEST_RECURSION:
                    self._tile(node)
                    del depths[node]

    def _shape_of(self, node: Expression) -> _Shape:
        return _Shape.CONSTANT if isinstance(node, float) else self._shapes[node]

    def _temporary(self, shape: _Shape, element_type: ElementType = F32) -> SSAValue:
        sizes = self._tile_shape if shape is _Shape.TILE else (self._tile_shape[0], 1)
        tile = alloc_tile(self._b, "value", sizes, element_type)
        if element_type is F32:
            self._temporaries.add(tile)
        return tile

    def _whole(self, node: Expression, shape: _Shape) -> SSAValue:
        """In an f32 tile of its own in SBUF, which is as wide as `shape`."""
        is_wide_enough = self._shape_of(node) is shape
        if is_wide_enough and self._tile(node) in self._temporaries:
            return self._tile(node)
        tile = self._temporary(shape)
        if isinstance(node, Apply) and self._tile(node) in self._temporaries:
            # As integers, since a copy of floats need not keep a NaN's bits.
            source = self._bits(self._tile(node), repeats=self._tile_shape[1])
            self._b.insert(nki.TensorCopyOp(dst=self._bits(tile), src=source))
        else:
            self._fill(tile, node)
        if is_wide_enough:
            self._values[node] = tile
        return tile

    def _bits(self, tile: SSAValue, repeats: int = 0) -> SSAValue:
        rows, columns = memref_type(tile).get_shape()
        across = Pair(0, repeats) if repeats else Pair(1, columns)
        return access_pattern(self._b, tile, [Pair(columns, rows), across], Index(), i32)

    def _fill(self, dst: SSAValue, node: Expression) -> None:
        rows, columns = memref_type(dst).get_shape()
        if isinstance(node, float):
            self._b.insert(nki.MemsetOp(dst=dst, value=node))
        elif self._shape_of(node) is _Shape.COLUMN and columns > 1:
            pairs = [Pair(1, rows), Pair(0, columns)]
            self._copy(dst, access_pattern(self._b, self._tile(node), pairs, Index()))
        elif isinstance(node, Apply) and node not in self._values:
            self._compute(dst, node)
        else:
            self._copy(dst, self._values[node])

    def _copy(self, dst: SSAValue, src: SSAValue) -> None:
        self._b.insert(nki.TensorCopyOp(dst=dst, src=src, engine=self._copier))

    def _tile(self, node: Expression) -> SSAValue:
        if isinstance(node, float):
            self._fill(column := self._temporary(_Shape.COLUMN), node)
            return column
        if node not in self._values:
            shape, holds, value = self._shape_of(node), F32, node
            if shape is _Shape.TILE and isinstance(node, Apply) and node.function in (BF16, F16):
                # Instructions widen what they read.
                holds, value = BF16 if node.function is BF16 else F16, node.operands[0]
            self._fill(tile := self._temporary(shape, holds), value)
            self._values[node] = tile
        return self._values[node]

    def _operand(self, node: Expression) -> SSAValue | float:
        return node if isinstance(node, float) else self._tile(node)

    def _compute(self, dst: SSAValue, node: Apply) -> None:
        if isinstance(node.function, Reduction):
            self._reduce(dst, node.function.operator, node.operands[0])
        elif isinstance(node.function, ElementType):
            rounded = self._temporary(self._shape_of(node), node.function)
            self._fill(rounded, node.operands[0])
            self._copy(dst, rounded)
        elif node.function in ("mask", *BITWISE_OPERATORS):
            self._bitwise(dst, node)
        elif node.function == "masked_fill":
            self._masked_fill(dst, node)
        elif node.function == "power":
            # It runs on GpSimd, which takes no scalar and cannot reach PSUM.
            operands = (self._whole(operand, self._shape_of(node)) for operand in node.operands)
            self._combine(dst, "power", *operands)
        elif node.function == "reciprocal":
            self._b.insert(nki.ReciprocalOp(dst=dst, data=self._tile(node.operands[0])))
        elif node.function in _FOLDABLE:
            self._binary(dst, self._step(node))
        else:
            self._activation(dst, node.function, node.operands[0])

    def _masked_fill(self, dst: SSAValue, node: Apply) -> None:
        test, kept, constant = node.operands
        assert isinstance(constant, float)
        predicate = self._temporary(self._shape_of(node), UI8)
        for tile, value in ((predicate, test), (dst, kept)):
            if isinstance(value, Apply) and self._uses[value] > 1:
                self._tile(value)
            self._fill(tile, value)
        self._b.insert(nki.TensorCopyPredicatedOp(dst=dst, predicate=predicate, src=constant))

    def _reduce(self, dst: SSAValue, operator: str, terms: Expression) -> None:
        if operator in BITWISE_OPERATORS:
            dst, data = self._bits(dst), self._bits(self._whole(terms, _Shape.TILE))
        elif self._shape_of(terms) is not _Shape.TILE:
            data = self._whole(terms, _Shape.TILE)
        elif self._reduces_on_the_way(dst, operator, terms):
            return
        else:
            data = self._tile(terms)
        self._b.insert(nki.TensorReduceOp(dst=dst, data=data, op=operator, axis=[1]))

    def _reduces_on_the_way(self, dst: SSAValue, operator: str, terms: Expression) -> bool:
        if not isinstance(terms, Apply) or terms in self._values:
            return False
        first, last = terms.operands[0], terms.operands[-1]
        function = "square" if terms.function == "multiply" and first == last else terms.function
        running: dict[str, Any] = {"reduce_op": operator, "reduce_res": dst}
        if operator == "add" and function in ACTIVATIONS and function != "reciprocal":
            tile = self._temporary(_Shape.TILE)
            self._activation(tile, str(function), first, reduce_cmd="reset_reduce", **running)
        elif (
            operator in FUSED_REDUCTIONS
            and function in _FOLDABLE
            and self._shape_of((step := self._step(terms)).operand) < _Shape.TILE
        ):
            self._reduce_step(tile := self._temporary(_Shape.TILE), step, **running)
        else:
            return False
        self._values[terms] = tile
        return True

    def _reduce_step(self, dst: SSAValue, step: _Step, **running: Any) -> None:
        data, stage = self._tile(step.data), self._stage(0, step)
        self._b.insert(nki.TensorScalarReduceOp(dst=dst, data=data, **stage, **running))

    def _step(self, node: Apply) -> _Step:
        function, (a, b) = str(node.function), node.operands
        if self._shape_of(a) >= self._shape_of(b):
            return _Step(function, a, b, False)
        return _Step(function, b, a, function not in _COMMUTATIVE)

    def _foldable(self, node: Expression) -> _Step | None:
        """The step that gives `node`, if the instruction that uses it can do that too."""
        if not isinstance(node, Apply) or node.function not in _FOLDABLE:
            return None
        step = self._step(node)
        is_scalar = self._shape_of(step.operand) < _Shape.TILE
        return step if is_scalar and self._uses[node] == 1 and node not in self._values else None

    def _stage(self, number: int, step: _Step) -> dict[str, Any]:
        values = (step.function, self._operand(step.operand), step.is_reversed)
        return dict(
            zip((f"op{number}", f"operand{number}", f"reverse{number}"), values, strict=True)
        )

    def _binary(self, dst: SSAValue, step: _Step) -> None:
        is_scalar = self._shape_of(step.operand) < _Shape.TILE
        if not is_scalar and not self._foldable(step.data) and self._foldable(step.operand):
            step = _Step(step.function, step.operand, step.data, step.function not in _COMMUTATIVE)
        first = self._foldable(step.data)
        data = self._tile((first or step).data)
        if first or is_scalar:
            stages = self._stage(0, first) | self._stage(1, step) if first else self._stage(0, step)
            op_type = nki.TensorScalarOp if is_scalar else nki.ScalarTensorTensorOp
            self._b.insert(op_type(dst=dst, data=data, **stages))
        else:
            self._combine(dst, step.function, data, self._tile(step.operand))

    def _combine(self, dst: SSAValue, function: str, a: SSAValue, b: SSAValue) -> None:
        self._b.insert(nki.TensorTensorOp(dst=dst, data1=a, data2=b, op=function))

    def _activation(self, dst: SSAValue, function: str, data: Expression, **running: Any) -> None:
        bias = scale = None
        step = self._foldable(data)
        is_able = step and (
            self._generation.has_constant_bias or not isinstance(step.operand, float)
        )
        if step and step.function == "add" and is_able:
            data, bias = step.data, self._operand(step.operand)
        elif step and step.function == "subtract" and not step.is_reversed:
            data, bias = step.data, self._temporary(_Shape.COLUMN)
            column = self._tile(step.operand)
            self._b.insert(nki.TensorScalarOp(dst=bias, data=column, op0="multiply", operand0=-1.0))
        if (step := self._foldable(data)) and step.function == "multiply":
            data, scale = step.data, self._operand(step.operand)
        tile = self._tile(data)
        self._b.insert(
            nki.ActivationOp(dst=dst, op=function, data=tile, bias=bias, scale=scale, **running)
        )

    def _bitwise(self, dst: SSAValue, node: Apply) -> None:
        shape = self._shape_of(node)
        is_direct = isinstance(dst.owner, memref.AllocOp) and memref_type(dst).element_type == f32
        result = dst if is_direct else self._temporary(shape)
        if node.function == "mask":
            self._fill(self._bits(result), node.operands[0])
        elif self._shape_of((step := self._step(node)).operand) < shape:
            data, by = self._whole(step.data, shape), self._whole(step.operand, _Shape.COLUMN)
            stage = {"op0": step.function, "operand0": self._bits(by)}
            self._b.insert(
                nki.TensorScalarOp(dst=self._bits(result), data=self._bits(data), **stage)
            )
        else:
            a, b = (self._bits(self._whole(operand, shape)) for operand in node.operands)
            self._combine(self._bits(result), str(node.function), a, b)
        if not is_direct:
            self._copy(dst, result)
