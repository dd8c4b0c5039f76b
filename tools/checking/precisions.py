"""`--compare`: what each type of operands costs in accuracy, and gains in time.

The program is lowered and run once for each mode. Errors are normwise, against one run in float64.
The sparse modes keep the operands' types, and are the only ones that pack the pruned arguments.
"""

import argparse
import json
from collections.abc import Sequence
from typing import NamedTuple, cast, get_args

import numpy as np
from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.dialects.architecture import architecture_of, default_to_mx
from tilewright.dialects.neuron.matmul import MatmulBase
from tilewright.dialects.sparse_arguments import (
    lowered_views,
    packed_arguments,
    pruned_arguments,
    set_pattern,
    unpacked_views,
)
from tilewright.hardware.numerics import Array
from tilewright.interpreter import Executable
from tilewright.interpreter.profile import Table
from tilewright.passes.gemm.raise_gemm import RaiseGemm
from tilewright.passes.linalg.precision import OPERANDS_CHANGED, Precision
from tilewright.passes.neuron.pipelines import LowerToBir
from tilewright.passes.pipeline import apply_passes
from tilewright.passes.tensors.bufferize import Bufferize
from tilewright.support.diagnostics import Diagnostic, TilewrightError, emit, handling, one_of
from tilewright.support.locations import location_of
from tilewright.support.units import format_bytes, format_time
from tilewright.tools.checking.reference_runs import Outputs, exact_run
from tilewright.tools.checking.scales import neighbour_scales
from tilewright.tools.cli.command import say
from tilewright.tools.cli.profiling import print_table
from tilewright.tools.driver.entry import find_entry
from tilewright.tools.driver.specialising import with_sizes
from tilewright.tools.running.outputs import Output, run_function

_SPARSE = {"sparse": LowerToBir(), "sparse=always": LowerToBir(sparse="always")}
_MODES = (*get_args(Precision), *_SPARSE)
_OUTLIER = 16
"""How many times its neighbours' scale an element must be to count as masked."""


class Mode(NamedTuple):
    """The figures of one run. The errors are None if it had no values, or gave no finite ones."""

    mode: str
    relative_error: float | None
    """The norm of the error over that of the exact values, in the output where that is largest."""
    largest_error: float | None
    time_ns: float
    hbm_bytes: int
    bottleneck: str
    ran: str
    """How the products of pruned arguments ran: `sparse`, `dense` or `partly dense`."""


def parse_modes(text: str) -> list[str]:
    for mode in (modes := [word.strip() for word in text.split(",")]):
        if mode not in _MODES:
            raise argparse.ArgumentTypeError(
                f"there is no mode '{mode}', expected {one_of(_MODES)}"
            )
    return list(dict.fromkeys(modes))


def compare_modes(
    context: Context,
    module: ModuleOp,
    entry: str | None,
    arguments: Sequence[object],
    passes: Sequence[ModulePass],
    modes: Sequence[str],
    computes_values: bool = True,
) -> list[Mode]:
    """Applies the passes, lowers the products with each type of operands, and runs them."""
    if "mxfp8" in modes:
        default_to_mx(module)
    # The lowering comes later, but it is what needs the sizes.
    *first, _ = with_sizes(
        [*passes, RaiseGemm(), LowerToBir()], find_entry(module, entry), arguments
    )
    apply_passes(context, module, first)
    lowered = {mode: _lowered(context, module, entry, mode) for mode in modes}
    exact = exact_run(module, entry, arguments) if computes_values else None
    found: list[Mode] = []
    for mode, copy in lowered.items():
        function = find_entry(copy, entry)
        run = run_function(
            Executable(function), arguments, f"running {mode}", True, computes_values
        )
        profile = run.profile
        assert profile is not None
        errors = (None, None) if exact is None else _errors(run.outputs | run.globals, exact)
        figures = profile.time_ns, profile.hbm_bytes, profile.bottleneck
        found.append(Mode(mode, *errors, *figures, _ran(function)))
    return found


def _ran(function: func.FuncOp) -> str:
    if not packed_arguments(function):
        return "dense"
    return "partly dense" if unpacked_views(function) else "sparse"


def _lowered(context: Context, module: ModuleOp, entry: str | None, mode: str) -> ModuleOp:
    copy, diagnostics = module.clone(), list[Diagnostic]()
    with handling(diagnostics.append):
        # A pattern that a tensor's encoding states becomes an attribute, which can be taken off.
        apply_passes(context, copy, [Bufferize()])
    pruned = [a for f in copy.walk() if isinstance(f, func.FuncOp) for a in pruned_arguments(f)]
    if mode in _SPARSE and not pruned:
        raise TilewrightError(
            f"the mode {mode} has no pruned argument, expected one such as --sparse arg1=2:4",
            location_of(find_entry(module, entry)),
        )
    if mode not in _SPARSE and not lowered_views(find_entry(module, entry)):
        for argument in pruned:
            set_pattern(argument, None)
    pipeline = _SPARSE.get(mode) or LowerToBir(operands=cast(Precision, mode))
    with handling(diagnostics.append):
        apply_passes(context, copy, pipeline.stages())
    for found in diagnostics:
        # Rounding is what was asked for.
        if not found.message.startswith(OPERANDS_CHANGED):
            emit(found)
    before, after = (sum(isinstance(op, MatmulBase) for op in m.walk()) for m in (module, copy))
    if after == before:
        raise TilewrightError(
            f"there is no product to run in {mode}, expected a loop nest or a linalg op that "
            "convert-linalg-to-nki takes; -p gemm-advice says why a nest is none",
            location_of(find_entry(module, entry)),
        )
    return copy


def _errors(outputs: Outputs, exact: Outputs) -> tuple[float | None, float | None]:
    """The worst of each figure, over the outputs that the program writes."""
    figures = [
        _output_errors(outputs[name], output.values.astype(np.float64))
        for name, output in exact.items()
        if output.was_written and name in outputs
    ]
    worst = np.max(list(filter(None, figures)) or [(np.nan, np.nan)], axis=0)
    relative, largest = (float(figure) if np.isfinite(figure) else None for figure in worst)
    return relative, largest


def _output_errors(output: Output, exact: Array) -> tuple[float, float] | None:
    """Masked elements would swamp both figures, and are left out. None if nothing else is there."""
    actual, scales = output.values, neighbour_scales(exact)
    step = 2.0**-found.mantissa_bits if (found := output.element_type) and found.is_float else 0
    with np.errstate(all="ignore"):
        error, sizes = np.abs(actual - exact), np.abs(exact)
        is_outlier = (scales > 0) & (sizes > _OUTLIER * scales)
        is_masked = is_outlier & (error <= sizes * max(step, 1 / _OUTLIER**2))
        counts = ~np.isnan(exact) & ~is_masked & ~(np.isinf(exact) & (actual == exact))
        error, sizes = error[counts], sizes[counts]
        if not (error.any() or sizes.any()):
            return None
        return float(np.linalg.norm(error) / np.linalg.norm(sizes)), float(error.max())


def report_modes(modes: Sequence[Mode], module: ModuleOp, as_json: bool) -> None:
    if as_json:
        rows = [mode._asdict() for mode in modes]
        say(json.dumps({"arch": architecture_of(module), "modes": rows}))
        return
    headings = (
        "Mode",
        "Relative error",
        "Largest error",
        "Modelled time",
        "HBM bytes",
        "Bottleneck",
    )
    print_table(Table(headings, list(map(_row, modes))))


def _row(mode: Mode) -> Sequence[str]:
    errors = (mode.relative_error, mode.largest_error)
    return (
        mode.mode + f" (ran {mode.ran})" * (mode.mode in _SPARSE and mode.ran != "sparse"),
        *("-" if error is None else f"{error:.3g}" for error in errors),
        format_time(mode.time_ns),
        format_bytes(mode.hbm_bytes),
        mode.bottleneck,
    )
