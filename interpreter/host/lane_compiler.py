"""Compiles the ops of a scalar nest to steps that run all its lanes at once."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from xdsl.dialects import memref
from xdsl.dialects.builtin import AffineMapAttr
from xdsl.ir import Operation

from tilewright.analysis.control import compile_condition
from tilewright.analysis.host_nests import BranchOp, LoadOp, StoreOp, is_cell
from tilewright.analysis.scalars import arith_name, bit_width, compile_map
from tilewright.hardware.numerics import Array
from tilewright.interpreter.compiler import Compiler, Frame, Step, assign
from tilewright.interpreter.host.arithmetic import array_function, narrowing, value_dtype
from tilewright.interpreter.host.elements import Element, unsigned_modulus
from tilewright.interpreter.host.lanes import Conflict, Lanes
from tilewright.interpreter.host.ramps import Ramp, dense

_LINEAR: dict[str, Callable[..., Any]] = {
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": operator.mul,
    **dict.fromkeys(("arith.index_cast", "arith.extsi", "arith.trunci"), operator.pos),
}
_OF_RESULTS: dict[str, Callable[[Sequence[Any]], Any]] = {
    "affine.apply": operator.itemgetter(0),
    "affine.min": lambda results: reduce(np.minimum, map(dense, results)),
    "affine.max": lambda results: reduce(np.maximum, map(dense, results)),
}
_NUMBERS = frozenset((int, float))


def _chosen(mask: Array, a: Any, b: Any) -> Array:
    return np.where(mask, np.asarray(dense(a)), np.asarray(dense(b)))


class LaneCompiler(Compiler):
    """For the ops that a `HostNest` may hold. It shares the slots of the scalar compiler."""

    def __init__(self, scalar: Compiler) -> None:
        super().__init__()
        self._slots, self.dependent = scalar._slots, scalar.dependent
        self.lanes = scalar.slot(Lanes)

    def step(self, op: Operation) -> Step:
        if isinstance(op, LoadOp):
            return self._load_cell(op) if is_cell(op.memref) else self._load(op)
        if isinstance(op, StoreOp):
            return self._store_cell(op) if is_cell(op.memref) else self._store(op)
        if isinstance(op, BranchOp):
            return self._branch(op)
        scalar = super().step(op)
        if isinstance(op, memref.AllocaOp):
            return self._declare_cell(op, scalar)
        if not op.operands or (compute := self._function(op)) is None:
            return scalar
        operands, result = self.slots(op.operands), self.slot(op.results[0])

        def step(frame: Frame) -> None:
            values = [frame[slot] for slot in operands]
            if _NUMBERS.issuperset(map(type, values)):
                scalar(frame)
            else:
                frame[result] = compute(values)

        return step

    def _function(self, op: Operation) -> Callable[[Sequence[Any]], Any] | None:
        if op.name in _OF_RESULTS and isinstance(found := op.properties["map"], AffineMapAttr):
            return compile_map(found.data, range(len(op.operands)), _OF_RESULTS[op.name])
        if (function := array_function(op)) is None:
            return None
        if (linear := _LINEAR.get(arith_name(op))) is None:
            return lambda values: function(*map(dense, values))
        limit = 2 ** (bit_width(op.results[0].type) - 1)

        def compute(values: Sequence[Any]) -> Any:
            if np.ndarray not in map(type, values) and isinstance(ramp := linear(*values), Ramp):
                low, high = ramp.ends()
                if low >= -limit and high < limit:
                    return ramp
            return function(*map(dense, values))

        return compute

    def _load(self, op: LoadOp) -> Step:
        element, result, loaded = Element.of(op, self), self.slot(op.results[0]), op.results[0].type
        convert = narrowing(loaded) if unsigned_modulus(loaded) else None

        def step(frame: Frame) -> None:
            subscripts = [subscript(frame) for subscript in element.subscripts]
            values = frame[self.lanes].load(frame[element.slot], subscripts)
            values = convert(values) if convert else values
            if _NUMBERS.issuperset(map(type, subscripts)):
                mask = frame[self.lanes].mask
                values = values.item(0 if mask is None else int(mask.argmax()))
            frame[result] = values

        return step

    def _store(self, op: StoreOp) -> Step:
        element, stored = Element.of(op, self), self.slot(op.value)
        dtype, is_bit = value_dtype(op.value.type), unsigned_modulus(op.value.type) == 2

        def step(frame: Frame) -> None:
            values = np.asarray(dense(frame[stored]), dtype)
            subscripts = [subscript(frame) for subscript in element.subscripts]
            frame[self.lanes].store(frame[element.slot], subscripts, -values if is_bit else values)

        return step

    def _declare_cell(self, op: memref.AllocaOp, allocate: Step) -> Step:
        def step(frame: Frame) -> None:
            allocate(frame)
            frame[self.lanes].cells[op.memref] = Conflict()

        return step

    def _load_cell(self, op: LoadOp) -> Step:
        element, from_memory, result = (
            Element.of(op, self),
            super().step(op),
            self.slot(op.results[0]),
        )

        def step(frame: Frame) -> None:
            if (value := frame[self.lanes].cells.get(op.memref)) is None:
                from_memory(frame)
            elif isinstance(value, Conflict):
                raise value
            else:
                element.position(frame)
                frame[result] = value

        return step

    def _store_cell(self, op: StoreOp) -> Step:
        element, stored = Element.of(op, self), self.slot(op.value)

        def step(frame: Frame) -> None:
            lanes: Lanes = frame[self.lanes]
            element.position(frame)
            value = frame[stored]
            if lanes.mask is not None:
                if isinstance(old := lanes.cells[op.memref], Conflict):
                    raise old
                value = _chosen(lanes.mask, value, old)
            lanes.cells[op.memref] = value

        return step

    def _branch(self, op: BranchOp) -> Step:
        operands, results = self.slots(op.operands), self.slots(op.results)
        holds = compile_condition(op, range(len(operands)))
        bodies = [self.block(block) for region in op.regions for block in region.blocks]

        def step(frame: Frame) -> None:
            lanes: Lanes = frame[self.lanes]
            outer = lanes.mask
            is_taken = np.asarray(holds([dense(frame[slot]) for slot in operands])) != 0
            yielded: list[Sequence[Any]] = []
            for body, chosen in zip(bodies, (is_taken, ~is_taken), strict=False):
                mask = chosen if outer is None else chosen & outer
                if mask.any():
                    lanes.mask = outer if chosen.all() else mask
                    yielded.append(body(frame))
            lanes.mask = outer
            if len(yielded) == 2:
                pairs = zip(*yielded, strict=True)
                yielded = [[_chosen(is_taken, a, b) for a, b in pairs]]
            if results:
                assign(frame, results, yielded[0])

        return step
