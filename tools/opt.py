"""`tilewright-opt`: reads IR, applies passes and prints the result."""

import argparse
import io
import sys
from collections.abc import Sequence

from xdsl.passes import ModulePass
from xdsl.targets.mlir import MLIRTarget

from tilewright.support.diagnostics import Diagnostic, TilewrightError, handling
from tilewright.support.sources import Source
from tilewright.tools.command import CommandParser, run_command
from tilewright.tools.expectations import check_expectations
from tilewright.tools.loading import add_compiler_flags, load_module
from tilewright.tools.output import replacing
from tilewright.tools.pipelines import apply_pass, parse_passes
from tilewright.tools.registry import Registry


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(_optimise, argv)


def _parser() -> CommandParser:
    parser = CommandParser("tilewright-opt", "Reads IR, applies passes and prints the result.")
    add = parser.add_argument
    add("input", nargs="?", default="-", metavar="INPUT", help="a .mlir file (default: stdin)")
    add_compiler_flags(parser)
    add("-o", "--output-file", default="-", metavar="FILE", help="(default: stdout)")
    add("-f", "--frontend", choices=["mlir"], help="the input format")
    add("-t", "--target", choices=["mlir"], help="the output format")
    add("--print-op-generic", action="store_true", help="print every op in generic form")
    add("--print-debuginfo", action="store_true", help="print every op's location")
    add("--split-input-file", action="store_true", help="treat the parts between '// -----' apart")
    add("--verify-diagnostics", action="store_true", help="check the 'expected-*' comments")
    return parser


def _optimise(argv: Sequence[str]) -> None:
    args = _parser().parse_args(argv)
    registry = Registry()
    passes = parse_passes(args.passes, registry.passes)
    source = Source.read(args.input)
    outputs: list[str] = []
    failures: list[Diagnostic] = []
    for part in source.split() if args.split_input_file else [source]:
        found: list[Diagnostic] = []
        try:
            with handling(found.append), part.quoting():
                outputs.append(_process(part, registry, passes, args))
        except TilewrightError as error:
            found += error.diagnostics
        with part.quoting():
            failures += check_expectations(part, found) if args.verify_diagnostics else found
    if failures:
        error = TilewrightError("")
        error.diagnostics = tuple(failures)
        raise error
    text = "// -----\n".join(outputs)
    if args.output_file == "-":
        sys.stdout.write(text)
    else:
        with replacing(args.output_file) as stream:
            stream.write(text.encode())


def _process(
    source: Source, registry: Registry, passes: Sequence[ModulePass], args: argparse.Namespace
) -> str:
    context = registry.context(args.allow_unregistered_dialect)
    module = load_module(context, source, args.arch)
    for step in passes:
        apply_pass(context, module, step)
    stream = io.StringIO()
    target = MLIRTarget(args.print_op_generic, print_debuginfo=args.print_debuginfo)
    target.emit(context, module, stream)
    return stream.getvalue()
