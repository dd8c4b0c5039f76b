"""Reference runs with wide sums, for `--check-passes` and `--compare`."""

from collections.abc import Mapping, Sequence

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import AnyFloat, MemRefType, ModuleOp
from xdsl.ir import Operation
from xdsl.utils.hints import isa

from tilewright.analysis.structured import summed_loop
from tilewright.hardware.element_types import F32
from tilewright.interpreter import Compiler
from tilewright.interpreter.arguments import array_argument, scalar_argument
from tilewright.interpreter.compiler import Meaning
from tilewright.interpreter.host.wide import ELEMENTWISE_ERROR, wide_meanings
from tilewright.passes.rounding import Rounding
from tilewright.passes.widening import can_widen, in_float64
from tilewright.tools.checking.tolerances import Tolerance
from tilewright.tools.driver.entry import find_entry
from tilewright.tools.running.outputs import Output, execute

Outputs = Mapping[str, Output]

_MARGIN = 2


def rounded_run(
    function: func.FuncOp, arguments: Sequence[object], roundings: Sequence[Rounding]
) -> tuple[Outputs, dict[str, Tolerance]]:
    """The outputs with operands rounded and sums kept wide, and what fp32 sums may do to each."""

    def run(lean: int) -> Outputs:
        return execute(function, arguments, "running the wide reference", _wide(roundings, lean))

    exact, *leaning = map(run, (0, 1, -1))
    return exact, {
        name: _tolerance(output, [outputs[name] for outputs in leaning])
        for name, output in exact.items()
    }


def _wide(roundings: Sequence[Rounding], lean: int) -> Compiler:
    meanings: dict[Operation, Meaning] = {}
    for rounding in roundings:
        meanings |= wide_meanings(rounding.ops, rounding.operands, lean)
    return Compiler(meanings)


def _tolerance(exact: Output, leaning: Sequence[Output]) -> Tolerance:
    """One step of the output's type, and twice the most that the leaning runs go beyond that."""
    found = exact.element_type
    rtol = 2.0 ** -min(found.mantissa_bits, F32.mantissa_bits) if found and found.is_float else 0
    values, atol = exact.values.astype(np.float64), 0.0
    for output in leaning:
        with np.errstate(invalid="ignore"):
            excess = np.abs(output.values - values) - rtol * np.abs(values)
        atol = max(atol, float(excess.max(initial=0, where=np.isfinite(excess))))
    # An epilogue that saturates hides the sum's error, but still has roundings of its own.
    largest = float(np.abs(values).max(initial=0, where=np.isfinite(values)))
    return Tolerance(rtol, max(_MARGIN * atol, ELEMENTWISE_ERROR * largest if rtol else 0))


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
    return expected, *rounded_run(find_entry(widened, entry), given, _real_sums(widened))


def exact_run(module: ModuleOp, entry: str | None, arguments: Sequence[object]) -> Outputs:
    """The outputs with every product summed in f64 and, where it can be, all else in f64 too."""
    given = _as_declared(find_entry(module, entry), arguments)
    module = in_float64(module) if can_widen(module) else module
    compiler = _wide(_real_sums(module), lean=0)
    return execute(find_entry(module, entry), given, "running in float64", compiler)


def _as_declared(function: func.FuncOp, arguments: Sequence[object]) -> list[object]:
    """Rounded to the types that the function takes."""
    return [
        array_argument(value, found) if isa(found, MemRefType) else scalar_argument(value, found)
        for value, found in zip(arguments, function.function_type.inputs, strict=True)
    ]


def _real_sums(module: ModuleOp) -> list[Rounding]:
    sums = (op for op in module.walk() if summed_loop(op) is not None)
    return [Rounding([op]) for op in sums if isa(op.operands[-1].type, MemRefType[AnyFloat])]
