"""Compiles the ops of a scalar nest to steps that run all its lanes at once."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from xdsl.dialects import arith, memref
from xdsl.ir import Operation

from tilewright.analysis.control import BranchOp, LoadOp, StoreOp, compile_condition
from tilewright.analysis.host_nests import IndexOp
from tilewright.analysis.layouts import ViewOp
from tilewright.analysis.scalars import MapOp, bit_width, compile_map, op_class
from tilewright.analysis.scans import Carrier, Scan
from tilewright.dialects.upstream.affine.arithmetic import MaxOp
from tilewright.interpreter.compiler import Compiler, Frame, Step, assign
from tilewright.interpreter.host.arithmetic import array_function
from tilewright.interpreter.host.lane_memory import (
    compile_lane_cell,
    compile_lane_load,
    compile_lane_store,
    compile_lane_view,
)
from tilewright.interpreter.host.lanes import Lanes
from tilewright.interpreter.host.ramps import (
    Ramp,
    are_uniform,
    dense,
    maximum,
    minimum,
    select,
    value_range,
)
from tilewright.interpreter.host.scans import accumulating_ufunc, scan_function

_LINEAR: dict[type[Operation], Callable[..., Any]] = {
    arith.AddiOp: operator.add,
    arith.SubiOp: operator.sub,
    arith.MuliOp: operator.mul,
    arith.MinSIOp: lambda *operands: minimum(operands),
    arith.MaxSIOp: lambda *operands: maximum(operands),
    **dict.fromkeys((arith.IndexCastOp, arith.ExtSIOp, arith.TruncIOp), operator.pos),
}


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
        self.watcher = scalar.watcher
        self.lanes = scalar.slot(Lanes)
        self._scans: dict[object, Scan] = {}
        """The scan that each of their ops, loads and stores belongs to."""

    def add_scans(self, scans: Sequence[Scan]) -> None:
        """Registers a loop's scans, before its body is compiled."""
        for scan in scans:
            if scan.carrier is not Carrier.ANY_ELEMENT:
                self._scans |= dict.fromkeys((scan.op, *scan.accesses), scan)
            elif accumulating_ufunc(scan) and not self.watcher:
                self._scans |= dict.fromkeys(scan.accesses, scan)

    def scan_of(self, op: Operation) -> Scan | None:
        return self._scans.get(op)

    def step(self, op: Operation) -> Step:
        scan = self.scan_of(op)
        if isinstance(op, LoadOp):
            return compile_lane_load(op, scan, self)
        if isinstance(op, StoreOp):
            return compile_lane_store(op, scan, self)
        if isinstance(op, BranchOp):
            return self._branch(op)
        scalar = super().step(op)
        if isinstance(op, memref.AllocaOp):
            return compile_lane_cell(op, scalar, self)
        if isinstance(op, ViewOp | memref.DimOp):
            return compile_lane_view(op, scalar, self)
        step = self._arithmetic(op, scalar)
        if scan is not None:
            return self._scan(scan, step)
        return _checking_divisors(step) if isinstance(op, IndexOp) else step

    def _arithmetic(self, op: Operation, scalar: Step) -> Step:
        if not op.operands or (compute := self._function(op)) is None:
            return scalar
        operands, result = self.slots(op.operands), self.slot(op.results[0])

        def step(frame: Frame) -> None:
            values = [frame[slot] for slot in operands]
            if are_uniform(values):
                scalar(frame)
            else:
                frame[result] = compute(values)

        return step

    def _scan(self, scan: Scan, sequential: Step) -> Step:
        first, term, result = self.slots([scan.carried, scan.term, scan.op.results[0]])
        compute = scan_function(scan)

        def step(frame: Frame) -> None:
            lanes: Lanes = frame[self.lanes]
            if lanes.is_along(scan):
                values = dense(frame[first]), dense(frame[term])
                frame[result] = compute(*values, lanes.depth - 1, lanes.shape)
            else:
                sequential(frame)

        return step

    def _function(self, op: Operation) -> Callable[[Sequence[Any]], Any] | None:
        if isinstance(op, MapOp):
            extreme = maximum if isinstance(op, MaxOp) else minimum
            return compile_map(op.map.data, range(len(op.operands)), extreme)
        if (function := array_function(op)) is None:
            return None
        if (linear := _LINEAR.get(op_class(op))) is None:
            return lambda values: function(*map(dense, values))
        limit = 2 ** (bit_width(op.results[0].type) - 1)

        def compute(values: Sequence[Any]) -> Any:
            exact = None if np.ndarray in map(type, values) else linear(*values)
            if isinstance(exact, int | Ramp) and all(
                -limit <= e < limit for e in value_range(exact)
            ):
                return exact
            return function(*map(dense, values))

        return compute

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
                yielded = [[select(is_taken, a, b) for a, b in pairs]]
            if results:
                assign(frame, results, yielded[0])

        return step
