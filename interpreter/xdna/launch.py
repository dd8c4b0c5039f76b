"""The semantics of `xdna.kernel`, `xdna.program` and `xdna.routine`."""

from collections.abc import Callable, Sequence
from functools import partial
from math import inf, isnan, prod

import numpy as np

from tilewright.dialects.memrefs import memref_type, name_of
from tilewright.dialects.xdna.bundles import bundles_of
from tilewright.dialects.xdna.kernels import (
    CoreOp,
    KernelOp,
    LaunchOp,
    ProgramOp,
    RoutineOp,
    product_sizes,
)
from tilewright.hardware.neuron.tiles import Memory
from tilewright.hardware.numerics import Array
from tilewright.hardware.xdna.buffers import Bindings, bind_product
from tilewright.hardware.xdna.bundles import check_program_bytes
from tilewright.hardware.xdna.opcodes import NEAREST_EVEN
from tilewright.hardware.xdna.registers import ARGUMENTS, ROUNDING_MODE
from tilewright.interpreter.compiler import Compiler, Frame, Step, semantics
from tilewright.interpreter.memory import View
from tilewright.interpreter.xdna.execution import BUFFER_ADVICE
from tilewright.interpreter.xdna.hazards import find_hazards
from tilewright.interpreter.xdna.memory import L1
from tilewright.interpreter.xdna.profile import XdnaProfiler
from tilewright.interpreter.xdna.sequential import run_sequentially
from tilewright.interpreter.xdna.simulator import Simulation
from tilewright.support.diagnostics import Severity, TilewrightError, emit, remark

_OUT = ARGUMENTS[2]

_PLAUSIBLE_ERROR = 0.05
"""Rounding to bfp16ebs8 costs 1% to 2% on normal data."""

_MEANINGLESS_ERROR = 100
"""No wrong sum of the right terms is this far off. Bytes that are read as another type are."""

_WORTHWHILE = 0.9
"""Of its error, what rounding to nearest must leave at most for the default mode to be blamed."""

_NO_PRODUCT = "not scored as a product: the kernel sums none; --bind gives it other buffers"


class _Launches(dict[CoreOp, tuple[int, float]]):
    """For each op that has run, its line of the report and the error that the line gives."""


def _filled(bindings: Bindings, is_product: bool, arrays: Sequence[Array]) -> L1:
    memory = L1(bindings, is_product)
    for register, values in zip(memory.buffers, arrays, strict=False):
        memory.move_in(register, values)
    return memory


@semantics(KernelOp, ProgramOp)
def compile_product(op: LaunchOp, compiler: Compiler) -> Step:
    operands, results = compiler.slots(op.operands), compiler.slots(op.results)
    result_shapes = [memref_type(result).get_shape() for result in op.results]
    names = ("in0", "in1") if op.starts_at_zero else ("in0", "in1", "out")

    def step(frame: Frame) -> None:
        views: list[View] = [frame[slot] for slot in operands]
        m, n, k = product_sizes(*(view.shape for view in views), *result_shapes)
        matrices = list(map(View.read, views, names)) if frame.machine.computes_values else []
        fill = partial(_filled, bind_product(m, n, k, op.output_type, op.bindings), True, matrices)
        run = _run(op, memory := fill(), frame)
        if run is not None and frame.machine.is_timed:
            sizes = [memory.buffers[register].size for register in ARGUMENTS]
            moved = sum(sizes) + sizes[2] * (not op.starts_at_zero)
            # Neither padding nor a part of the product that the kernel leaves out is work done.
            frame.machine.profiler(XdnaProfiler).add(op, run, min(2 * m * n * k, run.flop), moved)
        _report_product(op, frame, run, memory, matrices, fill)
        output = memory.move_out(_OUT)
        if results:
            name, element_type = name_of(op.results[0]), op.output_type
            frame[results[0]] = frame.core.allocate(name, Memory.HBM, element_type, (m, n), output)
        elif matrices:
            views[2].write(output, "out")

    return step


@semantics(RoutineOp)
def compile_routine(op: RoutineOp, compiler: Compiler) -> Step:
    operands, bindings = compiler.slots(op.operands), op.bindings

    def step(frame: Frame) -> None:
        views: list[View] = [frame[slot] for slot in operands]
        arrays = [view.read("a buffer") for view in views] if frame.machine.computes_values else []
        fill = partial(_filled, bindings, False, arrays)
        run = _run(op, memory := fill(), frame)
        assert run is not None
        outputs = {r: memory.move_out(r) for r in memory.buffers if memory.bytes_stored(r)}
        if frame.machine.is_timed:
            moved = sum(b.size * (1 + (r in outputs)) for r, b in memory.buffers.items())
            frame.machine.profiler(XdnaProfiler).add(op, run, run.flop, moved)
        if op not in frame.core.state(_Launches):
            _report_hazards(run, is_wrong=False)
            if arrays and (nearest := _rounded_to_nearest(op, run, fill)):
                pairs = [(values, nearest.move_out(r)) for r, values in outputs.items()]
                changed = sum(int(((a != b) & (a == a)).sum()) for a, b in pairs)
                if changed:
                    total = sum(prod(values.shape) for values in outputs.values())
                    _blame_rounding(run, f"change {changed:,} of the {total:,} results")
        _report_worst(op, frame, 0.0, "")
        for register, view, _ in zip(memory.buffers, views, arrays, strict=False):
            if register in outputs:
                view.write(outputs[register], "a buffer")

    return step


def _run(op: CoreOp, memory: L1, frame: Frame) -> Simulation | None:
    if isinstance(op, KernelOp):
        if frame.machine.is_timed:
            raise TilewrightError("has no cycles to count, expected xdna-schedule to have run")
        run_sequentially(op, memory)
        return None
    check_program_bytes(sum(bundle.size for bundle in bundles_of(op)))
    run = Simulation(op, memory)
    try:
        run.run()
    except TilewrightError as error:
        # A store of what a stray load brought is the earlier fault.
        earlier = [found for found in find_hazards(run, False) if found.severity is Severity.ERROR]
        raise TilewrightError.of([*earlier, *error.diagnostics]) if earlier else error from None
    if run.used_poisons and op in frame.core.state(_Launches):
        _report_hazards(run, is_wrong=False)  # Warnings come once, but any launch may fail.
    return run


def _report_hazards(run: Simulation, is_wrong: bool) -> None:
    hazards = find_hazards(run, is_wrong)
    if hazards and hazards[0].severity is Severity.ERROR:
        raise TilewrightError.of(hazards)
    for hazard in hazards:
        emit(hazard)


def _rounded_to_nearest(op: CoreOp, run: Simulation, fill: Callable[[], L1]) -> L1 | None:
    """L1 after a second run, if this one rounded in the mode that the core starts with."""
    if run.first_rounding_by_default is None or ROUNDING_MODE in run.memory.bindings:
        return None
    Simulation(op, memory := fill(), NEAREST_EVEN).run()
    return memory


def _blame_rounding(run: Simulation, effect: str) -> None:
    first = run.first_rounding_by_default
    assert first is not None
    remark(
        f"'{first.instruction.opcode.mnemonic}' rounds toward minus infinity, as crrnd is still 0; "
        f"'mov crrnd, #{NEAREST_EVEN}' before it would round to nearest, and {effect}",
        first.location,
    )


def _report_product(
    op: LaunchOp,
    frame: Frame,
    run: Simulation | None,
    memory: L1,
    matrices: list[Array],
    fill: Callable[[], L1],
) -> None:
    error, line = 0.0, _NO_PRODUCT if matrices else ""
    if is_scored := bool(matrices) and (run is None or run.flop > 0):
        error, line = _error(memory, matrices)
    if run is not None and op not in frame.core.state(_Launches):
        _report_hazards(run, error > _PLAUSIBLE_ERROR)
        nearest = _rounded_to_nearest(op, run, fill) if is_scored else None
        if nearest and (better := _error(nearest, matrices)[0]) < _WORTHWHILE * error:
            _blame_rounding(run, f"cut the error from {error:.2%} to {better:.2%}")
    _report_worst(op, frame, error, line)


def _report_worst(op: CoreOp, frame: Frame, error: float, line: str) -> None:
    """An op in a loop gets one line, for the launch with the largest error."""
    launches, report = frame.core.state(_Launches), frame.machine.report
    position, worst = launches.get(op, (len(report), -1.0))
    if (rank := inf if isnan(error) else error) > worst:
        launches[op] = position, rank
        report[position : position + 1] = [line] if line else []


def _error(memory: L1, matrices: list[Array]) -> tuple[float, str]:
    """The relative error against the exact product, and a line on it."""
    in0, in1, *start = (values.astype(np.float64) for values in matrices)
    exact = sum(start, in0 @ in1)
    error = np.abs(memory.move_out(_OUT) - exact)
    relative = float(np.linalg.norm(error) / np.linalg.norm(exact)) if error.any() else 0.0
    worst = [int(index) for index in np.unravel_index(error.argmax(), error.shape)]
    line = (
        f"error against the exact product: {relative:.2%} in the Frobenius norm; "
        f"the largest is {error.max():.3g}, at {worst}"
    )
    if relative > _MEANINGLESS_ERROR:
        line = f"the output is nothing like the product, and is {error.max():.3g} off at {worst}"
        line += f"; {BUFFER_ADVICE}"
    if (stored := memory.bytes_stored(_OUT)) < (size := memory.buffers[_OUT].size):
        line += f"; the kernel stores only {stored:,} of the {size:,} bytes of out"
    return relative, line
