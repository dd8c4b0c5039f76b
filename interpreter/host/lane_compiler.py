"""Compiles the ops of a scalar nest to steps that run all its lanes at once."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from xdsl.dialects import memref
from xdsl.dialects.builtin import AffineMapAttr
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.control import compile_condition
from tilewright.analysis.host_nests import INDEX_OPS, VIEWS, BranchOp, is_cell
from tilewright.analysis.scalars import arith_name, bit_width, compile_map
from tilewright.analysis.scans import Carrier, LoadOp, Scan, StoreOp
from tilewright.analysis.views import subview_parameters
from tilewright.interpreter.compiler import Compiler, Frame, Step, assign
from tilewright.interpreter.host.arithmetic import array_function, narrowing, value_dtype
from tilewright.interpreter.host.elements import Element, unsigned_modulus
from tilewright.interpreter.host.lanes import Address, Conflict, Lanes
from tilewright.interpreter.host.ramps import Ramp, at, chosen, dense, ends, greatest, least
from tilewright.interpreter.host.scans import in_order, scan_function
from tilewright.interpreter.memory import View

_LINEAR: dict[str, Callable[..., Any]] = {
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": operator.mul,
    "arith.minsi": lambda *operands: least(operands),
    "arith.maxsi": lambda *operands: greatest(operands),
    **dict.fromkeys(("arith.index_cast", "arith.extsi", "arith.trunci"), operator.pos),
}
_OF_RESULTS: dict[str, Callable[[Sequence[Any]], Any]] = {
    "affine.apply": operator.itemgetter(0),
    "affine.min": least,
    "affine.max": greatest,
}
_NUMBERS = frozenset((int, float))


def _checking_divisors(step: Step) -> Step:
    def checked(frame: Frame) -> None:
        with np.errstate(divide="raise"):
            step(frame)

    return checked


class LaneCompiler(Compiler):
    """For the ops that a `HostNest` may hold. It shares the slots of the scalar compiler."""

    def __init__(self, scalar: Compiler) -> None:
        super().__init__()
        self._slots, self.dependent = scalar._slots, scalar.dependent
        self.lanes = scalar.slot(Lanes)
        self._scans: dict[object, tuple[Scan, SSAValue]] = {}
        """For each op of a scan, also the variable of its loop."""

    def add_scans(self, scans: Sequence[Scan], variable: SSAValue) -> None:
        """Comes before the loop's body is compiled."""
        for scan in scans:
            if scan.carrier is not Carrier.ANY_ELEMENT:
                self._scans |= dict.fromkeys((scan.op, *scan.accesses), (scan, variable))
            elif in_order(scan):
                self._scans |= dict.fromkeys(scan.accesses, (scan, variable))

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
        if op.name in (*VIEWS, "memref.dim"):
            return self._view(op, scalar)
        step = self._arithmetic(op, scalar)
        if op in self._scans:
            return self._scan(*self._scans[op], step)
        return _checking_divisors(step) if op.name in INDEX_OPS else step

    def _arithmetic(self, op: Operation, scalar: Step) -> Step:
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

    def _scan(self, scan: Scan, variable: SSAValue, in_turn: Step) -> Step:
        first, term, result = self.slots([scan.carried, scan.term, scan.op.results[0]])
        compute = scan_function(scan)

        def step(frame: Frame) -> None:
            lanes: Lanes = frame[self.lanes]
            if lanes.variables[-1] is variable:
                values = dense(frame[first]), dense(frame[term])
                frame[result] = compute(*values, lanes.depth - 1, lanes.shape)
            else:
                in_turn(frame)

        return step

    def _view(self, op: Operation, scalar: Step) -> Step:
        """Of what makes or measures a view, only a subview's offsets may differ between lanes."""
        source, result = self.slots([op.operands[0], op.results[0]])
        fixed, offsets = op.operands[1:], dict[int, int]()
        if isinstance(op, memref.SubviewOp):
            starts = enumerate(subview_parameters(op)[0])
            offsets = {dim: self.slot(start) for dim, start in starts if not isinstance(start, int)}
            fixed = [*op.sizes, *op.strides]
        uniform, moving = self.slots(fixed), list(offsets.values())

        def view_at(frame: Frame, starts: Sequence[int]) -> View:
            assign(frame, moving, starts)
            scalar(frame)
            return frame[result]

        def step(frame: Frame) -> None:
            lanes: Lanes = frame[self.lanes]
            shift = lanes.shifts.get(op.operands[0], 0)
            if isinstance(op, memref.ReinterpretCastOp):
                lanes.require_uniform(shift)
            for slot in uniform:
                lanes.require_uniform(frame[slot])
            if starts := [frame[slot] for slot in moving]:
                lowest, highest = zip(*map(ends, starts), strict=True)
                fault, view = view_at(frame, highest).fault, view_at(frame, lowest)
                view.fault = view.fault or fault
                assign(frame, moving, starts)
                for dim, start, low in zip(offsets, starts, lowest, strict=True):
                    shift = shift + (start - low) * frame[source].steps[dim]
            else:
                scalar(frame)
            lanes.shifts[op.results[0]] = shift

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
            exact = None if np.ndarray in map(type, values) else linear(*values)
            if isinstance(exact, int | Ramp) and all(-limit <= e < limit for e in ends(exact)):
                return exact
            return function(*map(dense, values))

        return compute

    def _address(self, op: LoadOp | StoreOp) -> Callable[[Frame], Address]:
        element, (scan, variable) = Element.of(op, self), self._scans.get(op, (None, None))

        def address(frame: Frame) -> Address:
            lanes: Lanes = frame[self.lanes]
            view, shift = frame[element.slot], lanes.shifts.get(element.array, 0)
            subscripts = [subscript(frame) for subscript in element.subscripts]
            if scan is None or lanes.variables[-1] is not variable:
                return Address(view, shift, subscripts)
            if scan.carrier is Carrier.ANY_ELEMENT:
                is_scattered = np.ndarray in map(type, subscripts)
                return Address(view, shift, subscripts, scan if is_scattered else None)
            if scan.carrier is Carrier.ONE_ELEMENT or op is not scan.store:
                subscripts = [at(index, lanes.depth - 1, 0) for index in subscripts]
            return Address(view, shift, subscripts, scan)

        return address

    def _load(self, op: LoadOp) -> Step:
        find, result, loaded = self._address(op), self.slot(op.results[0]), op.results[0].type
        convert = narrowing(loaded) if unsigned_modulus(loaded) else None

        def step(frame: Frame) -> None:
            lanes: Lanes = frame[self.lanes]
            values = lanes.load(address := find(frame))
            values = convert(values) if convert else values
            if _NUMBERS.issuperset(map(type, (address.shift, *address.subscripts))):
                mask = lanes.mask if values.size > 1 else None
                values = values.item(0 if mask is None else int(mask.argmax()))
            frame[result] = values

        return step

    def _store(self, op: StoreOp) -> Step:
        find, stored = self._address(op), self.slot(op.value)
        dtype, is_bit = value_dtype(op.value.type), unsigned_modulus(op.value.type) == 2

        def step(frame: Frame) -> None:
            values = np.asarray(dense(frame[stored]), dtype)
            address, lanes = find(frame), frame[self.lanes]
            if (scan := address.scan) and scan.carrier is Carrier.ANY_ELEMENT:
                terms = np.asarray(dense(frame[self.slot(scan.term)]), dtype)
                lanes.update(address, in_order(scan), terms)
            else:
                lanes.store(address, -values if is_bit else values)

        return step

    def _declare_cell(self, op: memref.AllocaOp, allocate: Step) -> Step:
        def step(frame: Frame) -> None:
            allocate(frame)
            frame[self.lanes].cells[op.memref] = Conflict()

        return step

    def _load_cell(self, op: LoadOp) -> Step:
        element, result = Element.of(op, self), self.slot(op.results[0])
        from_memory = super().step(op)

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
                value = chosen(lanes.mask, value, old)
            lanes.cells[op.memref] = value

        return step

    def _branch(self, op: BranchOp) -> Step:
        operands, results = self.slots(op.operands), self.slots(op.results)
        holds = compile_condition(op, range(len(operands)))
        bodies = [self.block(block) for region in op.regions for block in region.blocks]

        def step(frame: Frame) -> None:
            lanes: Lanes = frame[self.lanes]
            is_taken = np.asarray(holds([dense(frame[slot]) for slot in operands])) != 0
            sides = zip(bodies, (is_taken, ~is_taken), strict=False)
            outcomes = (lanes.run_where(side, partial(body, frame)) for body, side in sides)
            yielded = [values for values in outcomes if values is not None]
            if len(yielded) == 2:
                pairs = zip(*yielded, strict=True)
                yielded = [[chosen(is_taken, a, b) for a, b in pairs]]
            if results:
                assign(frame, results, yielded[0])

        return step
