"""`tilewright-run`: applies passes, runs the result and checks its values."""

import argparse
import math
from collections.abc import Sequence

from xdsl.passes import ModulePass

from tilewright.support.diagnostics import without_repeats
from tilewright.support.sources import Source
from tilewright.tools.checking.expected_values import Reference
from tilewright.tools.checking.passes import check_passes
from tilewright.tools.checking.precisions import compare_modes, parse_modes, report_modes
from tilewright.tools.cli.command import keeping_stdout, run_command, say
from tilewright.tools.cli.compiler_flags import CompilerParser, Launch
from tilewright.tools.driver.pipelines import apply_pass
from tilewright.tools.driver.reading import is_kernel_file, load_module
from tilewright.tools.driver.registry import Registry
from tilewright.tools.driver.specialising import with_sizes
from tilewright.tools.formats.arrays import save_archive
from tilewright.tools.running.fit import report_fit
from tilewright.tools.running.inputs import arguments_for
from tilewright.tools.running.outputs import Run, run_function
from tilewright.tools.running.profiling import (
    add_profile_flags,
    lowered_for_timing,
    report_profile,
    wants_profile,
)
from tilewright.tools.running.programs import find_entry


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(_run, argv)


def _parser() -> CompilerParser:
    parser = CompilerParser(
        "tilewright-run",
        "Applies passes, runs the result in the interpreter and checks its values.",
    )
    add = parser.add_argument
    add("program", metavar="INPUT", help="a .mlir or .py file, or - for stdin")
    parser.add_launch_flags("arguments (those of MLIR that are left out get random data)")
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
    add("--rtol", type=_tolerance, help="the relative tolerance of comparisons")
    add("--atol", type=_tolerance, help="the absolute tolerance of comparisons")
    add(
        "--check-passes",
        action="store_true",
        help="run before the pipeline and after each pass; name the first that changes the values",
    )
    add(
        "--compare",
        type=parse_modes,
        metavar="MODES",
        help="run the products with each type of operands, such as bf16,fp8,mxfp8; print their "
        "error, modelled time and HBM bytes",
    )
    add_profile_flags(parser)
    return parser


def _natural(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number")
    return int(text)


def _tolerance(text: str) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"'{text}' is not a finite number of at least 0")


def _expectation(text: str) -> tuple[str, str]:
    name, _, reference = text.partition("=")
    if not reference:
        raise argparse.ArgumentTypeError(f"'{text}' is not NAME=ARRAY, such as result0=ref.npy")
    return name, reference


def _run(argv: Sequence[str]) -> None:
    parser = _parser()
    args, passes = parser.parse_command_line(argv)
    if args.no_values and (args.expect or args.check_passes or args.save is not None):
        parser.error("--no-values leaves nothing for --expect, --check-passes or --save")
    source = Source.read(args.program)
    if (args.param or args.cores) and not is_kernel_file(source):
        parser.error(f"{'--param' if args.param else '--cores'} is for a Python kernel")
    if args.compare:
        _compare(args, parser, passes, source)
        return
    with source.quoting(), without_repeats():
        with keeping_stdout(args.profile == "json"):
            run = _run_and_check(args, parser.registry, passes, source)
        if run.profile is not None:
            report_profile(run.profile, args)
    if args.save is not None:
        save_archive(args.save, {name: output.stored for name, output in run.outputs.items()})


def _compare(
    args: argparse.Namespace, parser: CompilerParser, passes: Sequence[ModulePass], source: Source
) -> None:
    if args.expect or args.check_passes or args.save is not None or args.trace is not None:
        parser.error(
            "--compare makes several runs, and takes no --expect, --check-passes, --save or --trace"
        )
    if is_kernel_file(source):
        parser.error("--compare is for loop nests and linalg; a Python kernel sets its own types")
    context, as_json = (
        parser.registry.context(args.allow_unregistered_dialect),
        args.profile == "json",
    )
    with source.quoting(), keeping_stdout(as_json):
        module = load_module(parser.registry, context, source, args.arch)
        function = find_entry(module, args.entry)
        arguments = arguments_for(function, args.inputs, args.seed, is_deferred=args.no_values)
        modes = compare_modes(
            context, module, args.entry, arguments, passes, args.compare, not args.no_values
        )
    report_modes(modes, module, as_json)


def _run_and_check(
    args: argparse.Namespace, registry: Registry, passes: Sequence[ModulePass], source: Source
) -> Run:
    context = registry.context(args.allow_unregistered_dialect)
    if is_traced := is_kernel_file(source):
        # This takes a while to import, and other inputs do not need it.
        from tilewright.tools.kernels.from_flags import trace_file

        module, inputs = trace_file(source, Launch.of(args))
        args.entry = None  # The module has that function alone, perhaps under another name.
    else:
        module, inputs = load_module(registry, context, source, args.arch), args.inputs
    function = find_entry(module, args.entry)
    arguments = arguments_for(function, inputs, args.seed, is_deferred=args.no_values)
    references = [Reference.load(function, *expectation) for expectation in args.expect]
    passes = with_sizes(passes, function, arguments)
    run = None
    if args.check_passes:
        run = check_passes(context, module, passes, args.entry, arguments, args.rtol, args.atol)
    else:
        for step in passes:
            apply_pass(context, module, step)
    if wants_profile(args):
        module = lowered_for_timing(context, module)
    if run is None or wants_profile(args):
        function = find_entry(module, args.entry)
        run = run_function(function, arguments, "running", wants_profile(args), not args.no_values)
    for name, output in run.outputs.items():
        if output.was_written:
            say(f"{name}: {output}")
    for line in run.report:
        say(line)
    for reference in references:
        say(reference.check(run.outputs[reference.name], args.rtol, args.atol, module))
    if args.check_passes and passes and args.expect:
        say("every level agrees with the expected values")
    if is_traced and not wants_profile(args):
        report_fit(context, module)
    return run
