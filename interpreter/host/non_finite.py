"""Follows NaNs and infinities through the host's ops, for `neuron.non_finite`.

Each op's step is wrapped, for scalars and for lanes alike. A result that is not finite gets a birth
number for each lane: that of an operand of the same kind or, failing that, a new one. Loads and
stores move the numbers from and to the shadow memory that the instructions use too. A value that a
loop, a branch or a call only passes on takes those of the latest value that it may have come from,
and an operand counts as new when it is passed.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from math import isfinite
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects import affine, arith, func, memref, scf, tensor, vector
from xdsl.dialects.builtin import AnyFloat, MemRefType, TensorType
from xdsl.ir import Block, Operation, SSAValue
from xdsl.utils.hints import isa
from xdsl.utils.type import get_element_type_or_self

from tilewright.analysis.aliases import callee_of
from tilewright.analysis.control import (
    LoadOp,
    StoreOp,
    describe_iteration,
    enclosing_counters,
    terminators_of,
)
from tilewright.hardware.element_types import F64
from tilewright.hardware.neuron.tiles import Memory
from tilewright.hardware.numerics import Array
from tilewright.interpreter.compiler import Compiler, Frame, Step
from tilewright.interpreter.host.elements import Element
from tilewright.interpreter.host.lane_compiler import LaneCompiler
from tilewright.interpreter.host.lane_memory import compile_address
from tilewright.interpreter.host.lanes import Address, Lanes
from tilewright.interpreter.host.ramps import at, dense
from tilewright.interpreter.host.vector_memory import (
    MaskedOp,
    WholeOp,
    compile_masked,
    compile_whole,
    sides_of,
)
from tilewright.interpreter.memory import Buffer, View
from tilewright.interpreter.neuron.non_finite import GIVEN, Birth, NonFiniteBirths
from tilewright.interpreter.neuron.provenance import Execution
from tilewright.interpreter.origins import ORIGIN
from tilewright.support.locations import location_of

_MOST_BIRTHS = 64
"""Of one kind at one op. Later ones count as the last of these."""
_Branch = scf.IfOp | affine.IfOp


class _Numbered(NamedTuple):
    time: int
    values: Array
    numbers: Array


_Operand = tuple[Array, Array]
"""Its values and their numbers."""
_Source = SSAValue | tuple[Operation, SSAValue]
"""A value, or that value as an op last passed it on."""


class HostWatcher:
    """`Compiler.watcher`."""

    def __init__(self, births: NonFiniteBirths) -> None:
        self._births, self._shadow, self._clock = births, births.shadow, count()
        self._latest: dict[_Source, _Numbered] = {}
        """What each value was when it was last not finite."""
        self._sources = defaultdict[_Source, list[_Source]](list)
        self._born = Counter[tuple[Operation, str]]()
        self._last_born: dict[tuple[Operation, str], int] = {}

    def watched(self, op: Operation, step: Step, compiler: Compiler) -> Step:
        if isinstance(op, func.CallOp) or op.regions:
            self._note_sources(op)
            step = _then(self.passing(op, compiler), step)
        return _then(step, after) if (after := self._after(op, compiler)) else step

    def passing(self, op: Operation, compiler: Compiler) -> Step:
        """For an op that passes its operands into a block, or out of one."""
        floats = [v for v in op.operands if isa(v.type, AnyFloat)]
        if isinstance(compiler, LaneCompiler) and not isinstance(op.parent_op(), _Branch):
            floats = []  # A loop's lanes pass nothing to each other.
        slots = compiler.slots(floats)

        def step(frame: Frame) -> None:
            held = [(v, frame[s]) for v, s in zip(floats, slots, strict=True)]
            # All are looked up before any is noted, since a loop may swap them.
            found = [(v, self._operand(v, x)) for v, x in held if not _is_finite(x)]
            for value, (values, numbers) in found:
                if (lanes := _lanes(frame, compiler)) and lanes.mask is not None:
                    values = np.where(lanes.mask, values, 0)
                self._note((op, value), values, numbers)

        return step

    def entering(self, op: Operation, nest: Block, compiler: Compiler) -> Step:
        """For a block that is passed the operands of `op`, or copies of them."""
        for argument, operand in zip(nest.args, op.operands, strict=False):
            self._sources[argument].append(operand)
        pairs = [*zip(compiler.slots(nest.args), compiler.slots(op.operands), strict=False)]

        def step(frame: Frame) -> None:
            for copy, original in pairs:
                if isinstance(frame[copy], View) and frame[copy] is not frame[original]:
                    self._copy(frame[original], frame[copy])

        return step

    def rearranged(
        self, values: Sequence[SSAValue], given: Sequence[Any], result: View, function: Any
    ) -> None:
        """`function` has made a tensor's elements out of those of some values."""
        if given and _holds_non_finite(result):
            self._shadow[result][...] = function(
                *(
                    np.array(self._shadow[x]) if isinstance(x, View) else self._operand(v, x)[1]
                    for v, x in zip(values, given, strict=True)
                )
            )

    def as_view(self, value: SSAValue, number: float) -> View:
        view = Buffer("", Memory.HBM, F64, (), np.array(number)).view()
        self._shadow[view][...] = self._operand(value, number)[1]
        return view

    def _note_sources(self, op: Operation) -> None:
        """What is passed in and on lines up at the end, in every kind of loop."""
        holder = callee_of(op) or op
        arguments = [block.args for region in holder.regions for block in region.blocks]
        for targets in (op.results, *arguments):
            for giver in (op, *terminators_of(holder)):
                for target, source in zip(targets[::-1], [*giver.operands][::-1], strict=False):
                    self._sources[target] += source, (giver, source)

    def _after(self, op: Operation, compiler: Compiler) -> Step | None:
        if isinstance(op, memref.CopyOp):
            source, target = compiler.slots(op.operands)
            return lambda frame: self._copy(frame[source], frame[target])
        if isinstance(op, LoadOp | StoreOp | tensor.ExtractOp | memref.AtomicRMWOp):
            return self._access(op, compiler)
        if isinstance(op, WholeOp | MaskedOp):
            return self._vector_access(op, compiler)
        if len(op.results) != 1 or not _is_float(result := op.results[0]):
            return None
        if isinstance(result.type, MemRefType | TensorType):
            is_constant = isinstance(op, arith.ConstantOp | memref.GetGlobalOp)
            return self._constant(op, compiler) if is_constant else None
        is_passed = isinstance(op, func.CallOp) or bool(op.regions)
        is_reduced = op.name.endswith(".parallel")
        return None if is_passed and not is_reduced else self._computation(op, compiler)

    def _computation(self, op: Operation, compiler: Compiler) -> Step:
        (result,), scan = op.results, isinstance(compiler, LaneCompiler) and compiler.scan_of(op)
        floats = [*filter(_is_float, op.operands)]
        slot, slots, all_slots = compiler.slot(result), *map(compiler.slots, (floats, op.operands))
        is_across = op.dialect_name() == "vector" and not isinstance(op, vector.FMAOp)

        def step(frame: Frame) -> None:
            if _is_finite(frame[slot]):
                return
            values, lanes = np.asarray(frame[slot]), _lanes(frame, compiler)
            operands = [self._operand(v, frame[s]) for v, s in zip(floats, slots, strict=True)]
            if op.regions:
                operands = [(values, self._passed(result, values))]
                operands = operands if operands[0][1].any() else []
            elif isinstance(op, arith.SelectOp):
                chosen = np.asarray(dense(frame[all_slots[0]])) != 0
                operands = [(values, np.where(chosen, operands[0][1], operands[1][1]))]
            elif is_across:
                operands = [*_each_kind(operands)]
            elif scan and lanes and lanes.is_along(scan):
                is_first = floats[0] is scan.carried
                first, term = operands if is_first else operands[::-1]
                before = _scanned(first, term, values, lanes.depth - 1)
                operands = [before, term] if is_first else [term, before]
            self._note(result, values, self._numbers(op, values, operands, frame, compiler))

        return step

    def _numbers(
        self,
        op: Operation,
        values: Array,
        operands: Sequence[_Operand],
        frame: Frame,
        compiler: Compiler,
    ) -> Array:
        """Those of a result. What it does not inherit is born here."""
        numbers, infinite = np.zeros(values.shape, ORIGIN), np.zeros(values.shape, ORIGIN)
        for given, own in (operand for operand in operands if operand[1].any()):
            numbers = np.maximum(numbers, own * _is_alike(given, values))
            infinite = np.maximum(infinite, own * np.isinf(given))
        numbers = np.where((numbers == 0) & np.isinf(values), infinite, numbers)  # A sign may turn.
        is_new, lanes = (numbers == 0) & ~np.isfinite(values), _lanes(frame, compiler)
        if lanes and lanes.mask is not None:
            is_new = is_new & lanes.mask
        while is_new.any():
            lane: list[int] = np.argwhere(is_new)[0].tolist()
            value = _in_lane(values, lane)
            kind, is_kind = "NaN" if np.isnan(value) else str(value), _is_alike(values, value)
            self._born[op, kind] += 1
            if self._born[op, kind] <= _MOST_BIRTHS:
                picked = [(_in_lane(x, lane), _in_lane(own, lane)) for x, own in operands]
                parents = (self._births.birth(own) for x, own in picked if np.isinf(x))
                birth = Birth(
                    _execution(op, frame, compiler, lane),
                    kind,
                    "",
                    " and ".join(f"{x:.6g}" for x, _ in picked),
                    [*filter(None, parents)],
                )
                self._last_born[op, kind] = self._births.number(birth)
            numbers = np.where(is_new & is_kind, self._last_born[op, kind], numbers)
            is_new = is_new & ~is_kind
        return numbers.astype(ORIGIN)

    def _constant(self, op: Operation, compiler: Compiler) -> Step:
        slot, last = compiler.slot(op.results[0]), list[View]()

        def step(frame: Frame) -> None:
            if (view := frame[slot]) not in last and not view.buffer.was_stored_to:
                last[:] = [view]
                if _holds_non_finite(view):
                    numbers = self._numbers(op, view.load(), (), frame, compiler)
                    self._shadow[view][...] = numbers

        return step

    def _access(
        self, op: LoadOp | StoreOp | tensor.ExtractOp | memref.AtomicRMWOp, compiler: Compiler
    ) -> Step | None:
        value = op.value if isinstance(op, StoreOp | memref.AtomicRMWOp) else op.results[0]
        if not _is_float(value):
            return None
        slot, find = compiler.slot(value), _compile_address(op, compiler)

        def load(frame: Frame) -> None:
            if _is_finite(frame[slot]):
                return
            values, lanes = np.asarray(frame[slot]), _lanes(frame, compiler)
            if lanes and lanes.cells.get(array := op.operands[0]) is not None:
                numbers = self._passed(array, values)
            else:
                flat, positions = self._in_shadow(find(frame))
                numbers = flat.take(positions, mode="clip")
            self._note(value, values, np.maximum(_fitted(numbers, values), GIVEN))

        def store(frame: Frame) -> None:
            if _is_finite(frame[slot]):
                return
            (values, numbers), lanes = self._operand(value, frame[slot]), _lanes(frame, compiler)
            self._note(op.operands[1], values, numbers)  # It may be private to each lane.
            flat, positions = self._in_shadow(find(frame))
            mask = ~np.isfinite(values) & (True if not lanes or lanes.mask is None else lanes.mask)
            positions, numbers, mask = np.broadcast_arrays(positions, numbers, mask)
            if len(positions := positions[mask]) and lanes:
                key = flat.ctypes.data, positions[0], positions[-1], len(positions)
                lanes.on_undo(key, lambda old=flat[positions]: flat.put(positions, old))
            flat[positions] = numbers[mask]

        def update(frame: Frame) -> None:
            address, old = find(frame), np.asarray(frame[compiler.slot(op.results[0])])
            (flat, position), view = self._in_shadow(address), address.view
            self._note(op.results[0], old, own := np.maximum(flat[position], GIVEN))
            element = int(position) // view.element_type.size
            if not np.isfinite(new := View(view.buffer, view.element_type, element, (), ()).load()):
                operands = [(old, own), self._operand(value, frame[slot])]
                flat[position] = self._numbers(op, new, operands, frame, compiler)

        return update if isinstance(op, memref.AtomicRMWOp) else load if op.results else store

    def _vector_access(self, op: WholeOp | MaskedOp, compiler: Compiler) -> Step | None:
        if not _is_float(value := sides_of(op)[1]):
            return None
        slot, others = compiler.slot(value), [v for v in op.operands if _is_float(v)][1:]
        find = (
            compile_whole(op, compiler) if isinstance(op, WholeOp) else compile_masked(op, compiler)
        )

        def step(frame: Frame) -> None:
            if _is_finite(values := frame[slot]):
                return
            part, lanes = found if isinstance(found := find(frame), tuple) else (found, ...)
            shadow, rows = self._shadow[part.view], ... if part.rows is None else part.rows
            if not op.results:
                shadow[rows] = np.broadcast_to(self._operand(value, values)[1], values.shape)[lanes]
                return
            numbers = np.zeros(values.shape, ORIGIN)
            for other in others:  # What fills the lanes that are not loaded.
                numbers[...] = self._operand(other, frame[compiler.slot(other)])[1]
            numbers[lanes] = shadow[rows]
            self._note(value, values, np.maximum(numbers, GIVEN))

        return step

    def _in_shadow(self, address: Address) -> tuple[Array, Array]:
        view, pairs = address.view, zip(address.subscripts, address.view.steps, strict=True)
        first = np.asarray(dense(address.shift), np.int64) + view.offset
        positions = sum((np.asarray(dense(index), np.int64) * step for index, step in pairs), first)
        return self._shadow.of_buffer(view.buffer), np.asarray(positions * view.element_type.size)

    def _copy(self, source: View, target: View) -> None:
        if _holds_non_finite(target):
            self._shadow[target][...] = self._shadow[source]

    def _note(self, value: _Source, values: Array, numbers: Array) -> None:
        self._latest[value] = _Numbered(next(self._clock), values, numbers)

    def _operand(self, value: SSAValue, held: Any) -> _Operand:
        if _is_finite(values := np.asarray(held)):
            return values, np.zeros((), ORIGIN)
        if (own := self._latest.get(value)) and own.values is held:
            return values, own.numbers
        return values, np.maximum(self._passed(value, values), GIVEN)

    def _passed(self, value: SSAValue, values: Array) -> Array:
        numbers = np.zeros(values.shape, ORIGIN)
        for found in sorted(self._candidates(value, set()), key=lambda each: each.time):
            is_alike = _is_alike(_fitted(found.values, values), values)
            numbers = np.where(is_alike, _fitted(found.numbers, values), numbers)
        return numbers

    def _candidates(self, value: _Source, seen: set[_Source]) -> Iterator[_Numbered]:
        seen.add(value)
        if value in self._latest:
            yield self._latest[value]
        for source in self._sources.get(value, ()):
            if source not in seen:
                yield from self._candidates(source, seen)


def _then(first: Step, second: Step) -> Step:
    def both(frame: Frame) -> None:
        first(frame)
        second(frame)

    return both


def _compile_address(
    op: LoadOp | StoreOp | tensor.ExtractOp | memref.AtomicRMWOp, compiler: Compiler
) -> Callable[[Frame], Address]:
    if isinstance(compiler, LaneCompiler) and isinstance(op, LoadOp | StoreOp):
        return compile_address(op, compiler.scan_of(op), compiler)
    if isinstance(op, tensor.ExtractOp):
        slot, subscripts = compiler.slot(op.tensor), compiler.getters(op.indices)
    else:
        _, slot, subscripts = Element.of(op, compiler)
    return lambda frame: Address(frame[slot], 0, [each(frame) for each in subscripts])


def _lanes(frame: Frame, compiler: Compiler) -> Lanes | None:
    return frame[compiler.lanes] if isinstance(compiler, LaneCompiler) else None


def _execution(op: Operation, frame: Frame, compiler: Compiler, lane: Sequence[Any]) -> Execution:
    variables = (counter.variable for counter in enclosing_counters(op))
    indices = {v: _in_lane(dense(frame[compiler.slot(v)]), lane) for v in variables}
    return Execution(f"'{op.name}' op", location_of(op), describe_iteration(op, indices))


def _scanned(first: _Operand, term: _Operand, results: Array, axis: int) -> _Operand:
    """What each iteration of a scan combines its term with. Its numbers are 0 if born in it."""
    head = at(results, axis, 0).shape
    start, own = (np.broadcast_to(each, head) for each in first)
    before = np.delete(np.concatenate([start, results], axis), -1, axis)
    terms, given = (np.broadcast_to(each, results.shape) for each in term)
    values, numbers = np.concatenate([start, terms], axis), np.concatenate([own, given], axis)
    nan, infinite = (
        np.delete(np.maximum.accumulate(numbers * test(values), axis), -1, axis)
        for test in (np.isnan, np.isinf)
    )
    return before, np.where(np.isnan(before), nan, infinite)


def _each_kind(operands: Sequence[_Operand]) -> Iterator[_Operand]:
    """For an op whose lanes may take from any lane."""
    for values, numbers in operands:
        for kind in (np.nan, np.inf, -np.inf):
            if (is_kind := _is_alike(values, kind)).any():
                yield np.asarray(kind), np.asarray((numbers * is_kind).max())


def _fitted(array: Array, like: Array) -> Array:
    """Where a loop has ended since, or lanes have, its last iteration is what is left."""
    if array.ndim != like.ndim:
        return np.asarray(array.flat[-1]) if array.shape != like.shape else array
    for axis, (own, wanted) in enumerate(zip(array.shape, like.shape, strict=True)):
        array = array if own in (1, wanted) else at(array, axis, -1)
    return array


def _in_lane(value: Any, lane: Sequence[Any]) -> Any:
    array = np.asarray(value)
    return array.item(tuple(i % size for i, size in zip(lane, array.shape, strict=False)))


def _is_alike(a: Array, b: Array | float) -> Array:
    """Both NaN, or the same infinity."""
    return (np.isnan(a) & np.isnan(b)) | (np.isinf(a) & (a == b))


def _is_float(value: SSAValue) -> bool:
    return isa(get_element_type_or_self(value.type), AnyFloat)


def _is_finite(held: Any) -> bool:
    return isfinite(held) if type(held) is float else bool(np.isfinite(held).all())


def _holds_non_finite(view: View) -> bool:
    if not view.element_type.is_float:
        return False
    is_finite, missing = np.isfinite(view.load()), view.unwritten()
    return not (is_finite if missing is None else is_finite | missing).all()
