"""Reference runs with float64 sums, for `--check-passes` and `--compare`.

Tolerances come from perturbation, as in Monte Carlo arithmetic. The reference runs twice more, with
each sum moved by its possible error one way and then the other, and each element of an output is
allowed a multiple of how far it moved. Where several errors meet in an element, as in a second
product, they may cancel by chance, so it is also allowed what its neighbours typically moved.

Where a program rounds between its kernels, one value that rounds the other way moves a whole row,
and two runs show only a few of the ways in which that can go. `further_draws` shows more.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import AnyFloat, MemRefType, ModuleOp
from xdsl.ir import Operation
from xdsl.utils.hints import isa

from tilewright.analysis.structured import summed_loop
from tilewright.dialects.memrefs import as_memref
from tilewright.dialects.sparse_arguments import given_arguments
from tilewright.hardware.element_types import F32
from tilewright.hardware.numerics import Array
from tilewright.interpreter import Compiler, Executable
from tilewright.interpreter.arguments import array_argument, scalar_argument
from tilewright.interpreter.compiler import Semantics
from tilewright.interpreter.host.high_precision import ELEMENTWISE_ERROR, reference_semantics
from tilewright.passes.rounding import Rounding
from tilewright.passes.widening import can_widen, in_float64
from tilewright.tools.checking.scales import TAIL, neighbour_scales
from tilewright.tools.checking.tolerances import Tolerance, least_atol
from tilewright.tools.driver.entry import find_entry
from tilewright.tools.running.outputs import Output, execute

Outputs = Mapping[str, Output]

_MARGIN = 2
_DRAWS = 6
_FLIP_SHARE = 2.0**-7
"""Of the values' scale, a step of bf16. Moves that are rare and larger are not rounding errors."""


def rounded_run(
    function: func.FuncOp, arguments: Sequence[object], roundings: Sequence[Rounding]
) -> tuple[Outputs, dict[str, Tolerance]]:
    """The outputs with operands rounded and sums kept wide, and what fp32 sums may do to each."""
    program = Executable(function)
    exact, *perturbed = (_run(function, arguments, roundings, draw) for draw in (0, 1, -1))
    return exact, {
        name: _tolerance(output, [run[name] for run in perturbed if name in run], program)
        for name, output in exact.items()
        if output.was_written
    }


def further_draws(
    function: func.FuncOp,
    arguments: Sequence[object],
    roundings: Sequence[Rounding],
    exact: Outputs,
    tolerances: Mapping[str, Tolerance],
) -> Iterator[Mapping[str, Tolerance]]:
    """The tolerances after each further run, whose errors are as large but differ in direction.

    These runs get no margin: an element may be only as far off as one of them has taken it.
    """
    for draw in (sign * number for number in range(2, _DRAWS + 1) for sign in (1, -1)):
        run, tolerances = _run(function, arguments, roundings, draw), {**tolerances}
        for name in tolerances.keys() & run.keys():
            rtol, atol = tolerances[name].rtol, tolerances[name].atol
            moved = _moved(exact[name], [run[name]], rtol)
            tolerances[name] = Tolerance(rtol, np.maximum(atol, moved))
        yield tolerances


def _run(
    function: func.FuncOp, arguments: Sequence[object], roundings: Sequence[Rounding], draw: int
) -> Outputs:
    return execute(function, arguments, "running the reference", _compiler(roundings, draw))


def _compiler(roundings: Sequence[Rounding], draw: int) -> Compiler:
    overrides: dict[Operation, Semantics] = {}
    constants = {use: x for each in roundings for use, x in (each.constants or {}).items()}
    for rounding in roundings:
        sides = [None if side in rounding.exact_operands else rounding.operands for side in (0, 1)]
        overrides |= reference_semantics(rounding.ops, sides, constants, draw)
    return Compiler(overrides)


def _tolerance(exact: Output, perturbed: Sequence[Output], program: Executable) -> Tolerance:
    """One step of the output's type, and a multiple of how far beyond that each element moved."""
    found, values = exact.element_type, exact.values.astype(np.float64)
    rtol = 2.0 ** -min(found.mantissa_bits, F32.mantissa_bits) if found and found.is_float else 0
    moved, scales = _moved(exact, perturbed, rtol), neighbour_scales(values)
    around = neighbour_scales(moved)
    if 2 * np.count_nonzero(moved) < moved.size:
        # A threshold that flips here and there says nothing of the elements that stand still.
        around[around > max(rtol, _FLIP_SHARE) * scales] = 0
    atol = _MARGIN * np.maximum(moved, around)
    if not (found and found.is_float):
        return Tolerance(0, atol)
    # An epilogue that saturates hides the sum's error, but still has roundings of its own.
    sizes = np.maximum(np.nan_to_num(np.abs(values), posinf=0), TAIL * scales)
    least = least_atol(found, values, program)
    return Tolerance(rtol, np.maximum(atol, np.maximum(ELEMENTWISE_ERROR * sizes, least)))


def _moved(exact: Output, perturbed: Sequence[Output], rtol: float) -> Array:
    """How far each element has moved at most, beyond that share of itself."""
    values = exact.values.astype(np.float64)
    moved = np.zeros(values.shape)
    with np.errstate(invalid="ignore"):
        for output in perturbed:
            excess = np.abs(output.values - values) - rtol * np.abs(values)
            moved = np.maximum(moved, np.where(np.isfinite(excess), excess, 0))
    return moved


def float64_runs(
    before: ModuleOp, after: ModuleOp, entry: str | None, arguments: Sequence[object]
) -> tuple[Outputs, Outputs, dict[str, Tolerance]] | None:
    """The outputs of both programs with every float an f64, and how far apart they may be.

    None if either holds an op that has no such form.
    """
    if not (can_widen(before) and can_widen(after)):
        return None
    given = _as_declared(find_entry(before, entry), arguments)
    expected = execute(find_entry(in_float64(before), entry), given, "running in float64")
    widened = in_float64(after)
    return expected, *rounded_run(find_entry(widened, entry), given, _float_sums(widened))


def exact_run(module: ModuleOp, entry: str | None, arguments: Sequence[object]) -> Outputs:
    """The outputs with every product summed in f64 and, where it can be, all else in f64 too."""
    given = _as_declared(find_entry(module, entry), arguments)
    module = in_float64(module) if can_widen(module) else module
    compiler = _compiler(_float_sums(module), draw=0)
    return execute(find_entry(module, entry), given, "running in float64", compiler)


def _as_declared(function: func.FuncOp, arguments: Sequence[object]) -> list[object]:
    """Rounded to the types that the function takes."""
    types = [as_memref(argument.type) for argument in given_arguments(function)]
    return [
        array_argument(value, found) if isa(found, MemRefType) else scalar_argument(value, found)
        for value, found in zip(arguments, types, strict=True)
    ]


def _float_sums(module: ModuleOp) -> list[Rounding]:
    sums = (op for op in module.walk() if summed_loop(op) is not None)
    return [Rounding([op]) for op in sums if isa(op.operands[-1].type, MemRefType[AnyFloat])]
