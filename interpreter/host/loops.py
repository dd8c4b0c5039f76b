"""Runs the iterations of a counted loop: together where they are independent, else in turn."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from math import prod
from typing import Any, TypeAlias

import numpy as np
from xdsl.dialects import memref
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.control import Counter, compile_bounds, counters_of
from tilewright.analysis.host_nests import HostNest
from tilewright.analysis.indices import constant_range, trip_count
from tilewright.analysis.scalars import Compiled
from tilewright.interpreter.compiler import Compiler, Frame, Step
from tilewright.interpreter.host.elements import pretend_written
from tilewright.interpreter.host.lane_compiler import LaneCompiler
from tilewright.interpreter.host.lanes import Conflict, Lanes
from tilewright.interpreter.host.ramps import dense
from tilewright.support.diagnostics import TilewrightError

Body: TypeAlias = Callable[[Frame], Any]

_MOST_LANES = 2**16
"""Enough to hide Python's overhead, and few enough that a nest's values stay in the cache."""
_FEWEST_LANES = 8
_MOST_AXES = 16
_GUESSED_TRIPS = 128


def compile_nest(
    op: Operation, compile_body: Callable[[Compiler], Body], compiler: Compiler
) -> Step:
    """Runs a body once for each value of the loop's variables."""
    nest = HostNest.of(op) if compiler.may_vectorise(op) else None
    step = _compile_from(counters_of(op), nest, compile_body, compiler)
    if nest is None or not nest.makes_only_floats or isinstance(compiler, LaneCompiler):
        return step
    written = _compile_views([*nest.arrays, *nest.outer_cells], compiler)

    def unless_skipped(frame: Frame) -> None:
        if frame.machine.computes_values:
            step(frame)
        else:
            for view in written(frame):
                pretend_written(view)

    return unless_skipped


def _compile_from(
    counters: list[Counter],
    nest: HostNest | None,
    compile_body: Callable[[Compiler], Body],
    compiler: Compiler,
) -> Body:
    if not counters:
        return compile_body(compiler)
    counter, *inner = counters
    compile_inner = partial(_compile_from, inner, nest, compile_body)
    loop = _Loop(counter, compile_inner(compiler), compiler)
    if nest is None or not nest.may_be_independent(counter) or _depth(nest.op) > _MOST_AXES:
        return lambda frame: loop.run_in_turn(frame, loop.values(frame))
    width = _compile_width(nest.op, inner, nest.op, compiler)
    if isinstance(compiler, LaneCompiler):
        return _Axis(loop, nest, width, compiler).run_within_lanes
    in_lanes = cache(lambda: _axis(counter, nest, width, compile_inner, LaneCompiler(compiler)))
    return _outermost(loop, nest, width, in_lanes, compiler)


class _Loop:
    def __init__(self, counter: Counter, body: Body, compiler: Compiler) -> None:
        self.variable, self.body = counter.variable, body
        self.slot = compiler.slot(counter.variable)
        self._bounds = compile_bounds(counter, compiler.slots)

    def values(self, frame: Frame) -> range:
        lower, upper, stride = self._bounds
        if (increment := stride(frame)) <= 0:
            raise TilewrightError(f"has the step {increment}, expected a positive one")
        return range(lower(frame), upper(frame), increment)

    def run_in_turn(self, frame: Frame, values: range) -> None:
        body, slot = self.body, self.slot
        for value in values:
            frame[slot] = value
            body(frame)


class _Axis:
    """A loop whose body was compiled for lanes."""

    def __init__(
        self, loop: _Loop, nest: HostNest, width: Compiled, compiler: LaneCompiler
    ) -> None:
        self._loop, self._cells, self._width = loop, nest.outer_cells, width
        self._lanes, self._dependent = compiler.lanes, compiler.dependent

    def run_within_lanes(self, frame: Frame) -> None:
        values = self._loop.values(frame)
        size = _MOST_LANES // frame[self._lanes].count // self._width(frame)
        if size < 2 or self._loop.variable in self._dependent:
            self._loop.run_in_turn(frame, values)
            return
        for part in _parts(values, size):
            self.run_together(frame, part)

    def run_together(self, frame: Frame, values: range) -> None:
        lanes: Lanes = frame[self._lanes]
        before, unset = dict(lanes.cells), Conflict(self._loop.variable)
        lanes.cells |= dict.fromkeys(self._cells, unset)
        frame[self._loop.slot] = lanes.enter(self._loop.variable, values)
        self._loop.body(frame)
        lanes.leave()
        for cell in self._cells:
            if (value := dense(lanes.cells[cell])) is unset:
                lanes.cells[cell] = before.get(cell)
            elif np.ndim(value):
                lanes.cells[cell] = np.take(value, [-1], lanes.depth)


def _axis(
    counter: Counter,
    nest: HostNest,
    width: Compiled,
    compile_inner: Callable[[Compiler], Body],
    compiler: LaneCompiler,
) -> _Axis:
    return _Axis(_Loop(counter, compile_inner(compiler), compiler), nest, width, compiler)


def _outermost(
    loop: _Loop, nest: HostNest, width: Compiled, in_lanes: Callable[[], _Axis], compiler: Compiler
) -> Step:
    """Tries the iterations together, some at a time, and falls back on running them in turn.

    That fallback also finds the first iteration with an error, and reports it as usual.
    """
    written, rank = _compile_views(nest.arrays, compiler), _depth(nest.op)
    slot = compiler.slot(Lanes)
    cells, dependent = {cell: compiler.slot(cell) for cell in nest.outer_cells}, compiler.dependent

    def attempt(frame: Frame, values: range) -> bool:
        while loop.variable not in dependent:
            lanes = frame[slot] = Lanes(rank, {view.buffer for view in written(frame)})
            try:
                in_lanes().run_together(frame, values)
            except (Conflict, TilewrightError, OverflowError) as failure:
                lanes.undo()
                culprit = failure.variable if isinstance(failure, Conflict) else None
                dependent.add(culprit or loop.variable)
                continue
            for cell, view in cells.items():
                if (value := lanes.cells[cell]) is not None:
                    frame[view].write(np.asarray(value).reshape(()))
            return True
        return False

    def step(frame: Frame) -> None:
        values, inside = loop.values(frame), width(frame)
        size = _MOST_LANES // inside
        if size < 2 or trip_count(values) < max(2, _FEWEST_LANES // inside):
            loop.run_in_turn(frame, values)
            return
        for part in _parts(values, size):
            if not attempt(frame, part):
                loop.run_in_turn(frame, part)

    return step


def _compile_views(values: list[SSAValue], compiler: Compiler) -> Callable[[Frame], list[Any]]:
    """Finds memrefs before a nest runs. It may name a global for itself."""
    owners = (value.owner for value in values)
    look_ups = [compiler.step(op) for op in owners if isinstance(op, memref.GetGlobalOp)]
    slots = compiler.slots(values)

    def views(frame: Frame) -> list[Any]:
        for look_up in look_ups:
            look_up(frame)
        return [frame[slot] for slot in slots]

    return views


def _parts(values: range, size: int) -> Iterator[range]:
    return (values[first : first + size] for first in range(0, trip_count(values), size))


def _nested(op: Operation) -> Iterator[Operation]:
    blocks = (block for region in op.regions for block in region.blocks)
    return (inner for block in blocks for inner in block.ops if inner.regions)


def _depth(op: Operation) -> int:
    return len(counters_of(op)) + max(map(_depth, _nested(op)), default=0)


def _compile_width(
    op: Operation, counters: Sequence[Counter], around: Operation, compiler: Compiler
) -> Compiled:
    """About how many lanes some of the op's variables, and the loops inside it, will want."""
    inner = [_compile_width(loop, counters_of(loop), around, compiler) for loop in _nested(op)]
    nest = HostNest.of(op) if counters else None
    own = [
        _compile_trips(counter, around, compiler)
        for counter in counters
        if nest and nest.may_be_independent(counter)
    ]

    def width(frame: Frame) -> int:
        widest = max([count(frame) for count in inner], default=1)
        return widest * prod([max(count(frame), 1) for count in own])

    return width


def _compile_trips(counter: Counter, around: Operation, compiler: Compiler) -> Compiled:
    operands = (operand for bound in counter.bounds for operand in bound.operands)
    if any(around.is_ancestor(operand.owner) for operand in operands):
        values = constant_range(counter)
        return lambda _: _GUESSED_TRIPS if values is None else trip_count(values)
    lower, upper, stride = compile_bounds(counter, compiler.slots)
    return lambda frame: trip_count(range(lower(frame), upper(frame), max(stride(frame), 1)))
