"""`tilewright-run`: applies passes, runs the result and checks its values.

What only one flag or one kind of input needs is imported there, to keep start-up short.
"""

import argparse
import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.passes import ModulePass

from tilewright.hardware.neuron.instructions import Instruction
from tilewright.interpreter.options import running_with
from tilewright.passes.pipeline import apply_passes
from tilewright.support.diagnostics import without_repeats
from tilewright.support.sources import Source
from tilewright.tools.checking.expected_values import Reference
from tilewright.tools.checking.explanations import warn_of_non_finite
from tilewright.tools.cli.command import reserving_stdout, run_command, say
from tilewright.tools.cli.compiler_flags import INPUT_HELP, CompilerParser, trace_input
from tilewright.tools.cli.profiling import add_profile_flags, report_profile, wants_profile
from tilewright.tools.cli.run_flags import add_run_flags
from tilewright.tools.driver.entry import find_entry
from tilewright.tools.driver.marking import mark
from tilewright.tools.driver.pipelines import parse_passes, with_options
from tilewright.tools.driver.reading import is_kernel_file, load_module
from tilewright.tools.driver.registry import Registry
from tilewright.tools.driver.specialising import with_sizes
from tilewright.tools.formats.arrays import save_archive
from tilewright.tools.formats.writing import declare_outputs
from tilewright.tools.running.inputs import arguments_for, random_positions
from tilewright.tools.running.outputs import Run, run_function
from tilewright.tools.running.programs import Program
from tilewright.tools.running.pruned import with_patterns

if TYPE_CHECKING:
    from tilewright.tools.tuning.worker import Point


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(_run, argv)


def _parser() -> CompilerParser:
    parser = CompilerParser(
        "tilewright-run",
        "Applies passes, runs the result in the interpreter and checks its values.",
    )
    add = parser.add_argument
    add("input", metavar="INPUT", help=INPUT_HELP)
    parser.add_argument_flags("arguments (those of MLIR that are left out get random data)")
    add("--seed", type=_natural, default=0, help="the seed of the random data (default: 0)")
    add("--save", metavar="OUT.npz", help="save result0... and arg0... if the run succeeds")
    add(
        "--expect",
        action="append",
        default=[],
        type=_expectation,
        metavar="NAME=ARRAY",
        help="compare a result or an argument with a file, such as result0=ref.npy",
    )
    add_run_flags(add)
    add("--rtol", type=_tolerance, help="the relative tolerance of comparisons")
    add("--atol", type=_tolerance, help="the absolute tolerance of comparisons")
    add(
        "--check-passes",
        action="store_true",
        help="run before the pipeline and after each pass; name the first that changes the values",
    )
    add(
        "--compare",
        type=_modes,
        metavar="MODES",
        help="run the products with each type of operands, such as bf16,fp8,mxfp8, and as "
        "sparse or sparse=always with the --sparse arguments; print their error, modelled time "
        "and HBM bytes",
    )
    add_profile_flags(parser)
    add(
        "--sweep",
        action="append",
        default=[],
        type=_axis,
        metavar="NAME=A,B,C",
        help="try these values of a kernel's parameter or a pass's option, and rank the times",
    )
    return parser


def _natural(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number")
    return int(text)


def _tolerance(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"'{text}' is not a finite number of at least 0")


def _expectation(text: str) -> tuple[str, str]:
    name, _, reference = text.partition("=")
    if not reference:
        raise argparse.ArgumentTypeError(f"'{text}' is not NAME=ARRAY, such as result0=ref.npy")
    return name, reference


def _axis(text: str) -> tuple[str, list[str]]:
    name, _, listed = text.partition("=")
    # A comma inside brackets belongs to a tuple or a list.
    values = [value.strip() for value in re.split(r",(?![^(\[]*[)\]])", listed)]
    if not (name and all(values)):
        raise argparse.ArgumentTypeError(f"'{text}' is not NAME=A,B,C, such as block=1,2,4")
    return name, values


def _modes(text: str) -> Sequence[str]:
    from tilewright.tools.checking.precisions import parse_modes

    return parse_modes(text)


def _check_flags(parser: CompilerParser, args: argparse.Namespace) -> None:
    uses_values = args.expect or args.check_passes or args.save is not None
    if args.no_values and uses_values:
        parser.error("--no-values leaves nothing for --expect, --check-passes or --save")
    if args.compare and args.sweep:
        parser.error("--compare and --sweep each make their own table; give one")
    if (args.compare or args.sweep) and (uses_values or args.trace is not None or args.baseline):
        parser.error(
            f"{'--sweep' if args.sweep else '--compare'} makes several runs, and takes no "
            "--expect, --check-passes, --save, --trace or --baseline"
        )
    if args.compare and is_kernel_file(args.input, args.frontend):
        parser.error("--compare is for loop nests and linalg; a Python kernel sets its own types")


def _run(argv: Sequence[str]) -> None:
    parser = _parser()
    args, passes = parser.parse_command_line(argv)
    _check_flags(parser, args)
    if args.check_passes and not passes:
        parser.error("--check-passes has no pass to check; add a pipeline, such as -p lower-to-bir")
    is_python = is_kernel_file(args.input, args.frontend)
    declare_outputs({"--save": args.save, "--trace": args.trace}, runs_python=is_python)
    source = Source.read(args.input)
    with source.quoting(), without_repeats(), running_with(args.mx_scale, args.allow):
        if args.sweep:
            from tilewright.tools.tuning.command import run_sweep

            run_sweep(args, passes, source, partial(_load_point, argv, source))
        else:
            (_compare if args.compare else _run_once)(args, parser.registry, passes, source)


def _load_point(
    argv: Sequence[str], source: Source, pipeline: str, parameters: "Point", options: "Point"
) -> tuple[Program, Sequence[object]]:
    """A sweep's worker reads the command line for itself, and so loads the plugins."""
    args, passes = (parser := _parser()).parse_command_line(argv)
    args.param, args.no_values = [*args.param, *parameters.items()], True
    program, _, arguments = _load(args, parser.registry, source)
    passes = with_options(passes or parse_passes(pipeline, parser.registry.passes), options)
    if passes := with_sizes(passes, program.executable().function, arguments):
        apply_passes(program.context, program.module, passes)
    return program, arguments


def _compare(
    args: argparse.Namespace, registry: Registry, passes: Sequence[ModulePass], source: Source
) -> None:
    from tilewright.tools.checking.precisions import compare_modes, report_modes

    context, as_json = registry.context(args.allow_unregistered_dialect), args.profile == "json"
    with reserving_stdout(as_json):
        module = load_module(registry, context, source, args.arch, args.frontend)
        mark(module, args.entry, dict(args.sparse), args.cores, args.disable_dge)
        arguments = _arguments(args, context, find_entry(module, args.entry), args.inputs)
        modes = compare_modes(
            context, module, args.entry, arguments, passes, args.compare, not args.no_values
        )
    report_modes(modes, module, as_json)


def _arguments(
    args: argparse.Namespace,
    context: Context,
    function: func.FuncOp,
    inputs: Sequence[str],
    instructions: Iterable[Instruction] = (),
) -> list[object]:
    is_deferred = args.no_values or not (args.check_passes or args.expect or args.compare)
    found = list(arguments_for(function, inputs, args.seed, is_deferred, instructions))
    random = random_positions(inputs, len(found))
    return with_patterns(context, function, found, inputs, random, args.seed)


def _run_once(
    args: argparse.Namespace, registry: Registry, passes: Sequence[ModulePass], source: Source
) -> None:
    with reserving_stdout(args.profile == "json"):
        run = _run_and_check(args, registry, passes, source)
    if run.profile is not None:
        report_profile(run.profile, args)
    if args.save is not None:
        save_archive(args.save, {name: output.stored for name, output in run.outputs.items()})


def _load(
    args: argparse.Namespace, registry: Registry, source: Source
) -> tuple[Program, Sequence[str], list[object]]:
    """The program, the `--input` of each of its first arguments, and a value for every one."""
    context = registry.context(args.allow_unregistered_dialect)
    if is_python := is_kernel_file(args.input, args.frontend):
        from tilewright.tools.kernels.pallas import PallasTrace
        from tilewright.tools.kernels.traced import TracedProgram

        trace, inputs = trace_input(source, args, None if args.no_values else args.seed)
        if isinstance(trace, PallasTrace):
            program = Program(trace.ir, source, context=context)
        else:
            program = TracedProgram(trace, source, context)
    else:
        module = load_module(registry, context, source, args.arch, args.frontend)
        mark(module, args.entry, dict(args.sparse), args.cores, args.disable_dge)
        program, inputs = Program(module, source, args.entry, context), args.inputs
    given = program.executable()
    instructions = given.instructions() if is_python else ()
    return program, inputs, _arguments(args, context, given.function, inputs, instructions)


def _run_and_check(
    args: argparse.Namespace, registry: Registry, passes: Sequence[ModulePass], source: Source
) -> Run:
    program, inputs, arguments = _load(args, registry, source)
    context, entry, is_timed = program.context, program.entry, wants_profile(args)
    function = program.executable().function
    references = [Reference.load(function, *expectation) for expectation in args.expect]
    passes = with_sizes(passes, function, arguments)
    run = None
    if args.check_passes:
        from tilewright.tools.checking.passes import check_passes

        random, limits = random_positions(inputs, len(arguments)), (args.rtol, args.atol)
        run = check_passes(context, program.module, passes, entry, arguments, *limits, random)
    elif passes:
        apply_passes(context, program.module, passes)
    executable = program.executable(is_timed)
    if run is None or is_timed:
        run = run_function(
            executable,
            arguments,
            "running",
            is_timed,
            not args.no_values,
            is_bit_exact=args.check_passes,
        )
    written = {name: output for name, output in run.outputs.items() if output.was_written}
    for name, output in written.items():
        say(f"{name}: {output}")
    warn_of_non_finite(executable, arguments, {name: each.values for name, each in written.items()})
    for line in run.report:
        say(line)
    for reference in references:
        output = run.outputs[reference.name]
        say(reference.check(output, args.rtol, args.atol, executable, arguments))
    if args.check_passes and args.expect:
        say("every level agrees with the expected values")
    if not is_timed and (fit := program.describe_fit()):
        say(fit)
    return run
