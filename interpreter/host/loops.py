"""Runs counted loops, speculatively vectorised where that looks worthwhile.

The outermost vectorisable loop of a nest is compiled twice: for scalars, and for NumPy lanes. Each
chunk of its iterations is tried as lanes. On a conflict the writes are undone, the loop at fault is
marked as dependent, and the chunk is tried again with that loop sequential. An error sends the
whole chunk to the scalar code, which reports the first failing iteration.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from math import prod

import numpy as np
from xdsl.dialects import memref
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.control import Counter, compile_bounds, counters_of
from tilewright.analysis.host_nests import HostNest, Vectorisable
from tilewright.analysis.indices import constant_range, trip_count
from tilewright.analysis.scalars import Compiled
from tilewright.interpreter.compiler import Compiler, Frame, Step, assign
from tilewright.interpreter.host.elements import mark_written
from tilewright.interpreter.host.lane_compiler import LaneCompiler
from tilewright.interpreter.host.lane_loops import Body, LaneLoop, carried_by, chunks
from tilewright.interpreter.host.lanes import Conflict, Lanes
from tilewright.interpreter.memory import View
from tilewright.support.diagnostics import TilewrightError

_MIN_LANES = 8
_SCAN_OVERHEAD = 4
"""A loop with a scan needs this many times more lanes to gain from them."""
_MAX_AXES = 16
_GUESSED_TRIPS = 16
"""The trip count assumed where the nest computes the bounds. It affects only the chunk size."""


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
        # A bad view is an error only where it is used, and only a run can tell that.
        if frame.machine.computes_values or any(map(_is_unusable, written(frame))):
            step(frame)
        else:
            for view in written(frame):
                mark_written(view)

    return unless_skipped


def _is_unusable(view: View) -> bool:
    return view.fault is not None or view.buffer.is_freed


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
    found = nest.vectorisable(counter) if nest and _depth(nest.op) <= _MAX_AXES else None
    width: Compiled = (
        _compile_width(counter.op, inner, counter.op, compiler) if found else lambda _: 1
    )

    def in_lanes(lane_compiler: LaneCompiler) -> LaneLoop:
        lane_compiler.add_scans(found.scans if found else ())
        return LaneLoop(counter, compile_inner(lane_compiler), found, width, lane_compiler)

    if isinstance(compiler, LaneCompiler):
        return in_lanes(compiler).run
    loop = ScalarLoop(counter, compile_inner(compiler), compiler)
    if nest is None or found is None:
        return lambda frame: loop.run_sequentially(frame, loop.values(frame))
    compile_lanes = cache(lambda: in_lanes(LaneCompiler(compiler)))
    return _outermost(loop, found, width, _attempt(counter, nest, compile_lanes, compiler))


class ScalarLoop:
    def __init__(self, counter: Counter, body: Body, compiler: Compiler) -> None:
        self._body, self._slot = body, compiler.slot(counter.variable)
        self._bounds = compile_bounds(counter, compiler.slots)

    def values(self, frame: Frame) -> range:
        lower, upper, stride = self._bounds
        if (increment := stride(frame)) <= 0:
            raise TilewrightError(f"has the step {increment}, expected a positive one")
        return range(lower(frame), upper(frame), increment)

    def run_sequentially(self, frame: Frame, values: range) -> None:
        body, slot = self._body, self._slot
        for value in values:
            frame[slot] = value
            body(frame)


def _outermost(
    loop: ScalarLoop, found: Vectorisable, width: Compiled, attempt: Callable[[Frame, range], bool]
) -> Step:
    threshold = _MIN_LANES * (_SCAN_OVERHEAD if found.is_chained else 1)

    def step(frame: Frame) -> None:
        values, inside = loop.values(frame), width(frame)
        for chunk in chunks(values, found, inside):
            if len(chunk) < max(2, threshold // inside) or not attempt(frame, chunk):
                loop.run_sequentially(frame, chunk)

    return step


def _attempt(
    counter: Counter, nest: HostNest, compile_lanes: Callable[[], LaneLoop], compiler: Compiler
) -> Callable[[Frame, range], bool]:
    """Runs a chunk as lanes, or undoes its effects and returns False."""
    written, rank = _compile_views(nest.arrays, compiler), _depth(nest.op)
    slot, carried = compiler.slot(Lanes), compiler.slots(carried_by(counter))
    cells, dependent = {cell: compiler.slot(cell) for cell in nest.outer_cells}, compiler.dependent

    def attempt(frame: Frame, values: range) -> bool:
        before = [frame[slot] for slot in carried]
        while counter.variable not in dependent:
            lanes = frame[slot] = Lanes(rank, {view.buffer for view in written(frame)})
            try:
                compile_lanes().run_outermost(frame, values)
            except (Conflict, TilewrightError, ArithmeticError) as failure:
                lanes.undo()
                assign(frame, carried, before)
                conflicting = failure.variable if isinstance(failure, Conflict) else None
                dependent.add(conflicting or counter.variable)
                continue
            for cell, view in cells.items():
                if (value := lanes.cells[cell]) is not None:
                    frame[view].write(np.asarray(value).reshape(()))
            return True
        return False

    return attempt


def _compile_views(values: list[SSAValue], compiler: Compiler) -> Callable[[Frame], list[View]]:
    """Finds memrefs before a nest runs, including the globals that it fetches itself."""
    owners = (value.owner for value in values)
    look_ups = [compiler.step(op) for op in owners if isinstance(op, memref.GetGlobalOp)]
    slots = compiler.slots(values)

    def views(frame: Frame) -> list[View]:
        for look_up in look_ups:
            look_up(frame)
        return [frame[slot] for slot in slots]

    return views


def _nested(op: Operation) -> Iterator[Operation]:
    blocks = (block for region in op.regions for block in region.blocks)
    return (inner for block in blocks for inner in block.ops if inner.regions)


def _depth(op: Operation) -> int:
    return len(counters_of(op)) + max(map(_depth, _nested(op)), default=0)


def _compile_width(
    op: Operation, counters: Sequence[Counter], around: Operation, compiler: Compiler
) -> Compiled:
    """Estimates the lanes that `counters` and the loops inside `op` will need."""
    inner = [_compile_width(loop, counters_of(loop), around, compiler) for loop in _nested(op)]
    nest = HostNest.of(op) if counters else None
    own = [
        _compile_trips(counter, around, compiler)
        for counter in counters
        if nest and (found := nest.vectorisable(counter)) and not found.is_chained
    ]

    def width(frame: Frame) -> int:
        widest = max([count(frame) for count in inner], default=1)
        return widest * prod([max(count(frame), 1) for count in own])

    return width


def _compile_trips(counter: Counter, around: Operation, compiler: Compiler) -> Compiled:
    if (values := constant_range(counter)) is not None:
        return lambda _: trip_count(values)
    operands = [operand for bound in counter.bounds for operand in bound.operands]
    if any(around.is_ancestor(operand.owner) for operand in operands):
        return lambda _: _GUESSED_TRIPS
    slots, (lower, upper, stride) = (
        compiler.slots(operands),
        compile_bounds(counter, compiler.slots),
    )

    def trips(frame: Frame) -> int:
        if not all(isinstance(frame[slot], int) for slot in slots):
            return _GUESSED_TRIPS
        return trip_count(range(lower(frame), upper(frame), max(stride(frame), 1)))

    return trips
