"""`tilewright-run`: applies passes, runs the result and checks its values."""

import argparse
import math
from collections.abc import Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp

from tilewright.dialects.neuron.base import TileOp
from tilewright.hardware.element_types import F32, ElementType
from tilewright.hardware.numerics import Array, decode, element_type_for
from tilewright.support.diagnostics import Location, TilewrightError, located, note, one_of
from tilewright.support.locations import location_of
from tilewright.support.sources import Source
from tilewright.tools.api import find_entry
from tilewright.tools.arrays import FORMS, load_array, save_archive
from tilewright.tools.check_passes import check_passes
from tilewright.tools.command import run_command, say
from tilewright.tools.comparison import Tolerance, compare
from tilewright.tools.compiler_flags import CompilerParser
from tilewright.tools.inputs import arguments_for
from tilewright.tools.loading import load_module
from tilewright.tools.outcomes import Output, declared_types, execute
from tilewright.tools.pipelines import apply_pass


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(_run, argv)


def _parser() -> CompilerParser:
    parser = CompilerParser(
        "tilewright-run",
        "Applies passes, runs the result in the interpreter and checks its values.",
    )
    add = parser.add_argument
    add("program", metavar="INPUT", help="a .mlir file, or - for stdin")
    add("--entry", metavar="NAME", help="the function to run, where there are several")
    add(
        "--input",
        action="append",
        default=[],
        metavar="VALUE",
        help=f"the next argument: {FORMS}, a number, or a type such as 1024x512xbf16 for random "
        "data. Arguments left out get random data",
    )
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
    registry = parser.registry
    source = Source.read(args.program)
    with source.quoting():
        context = registry.context(args.allow_unregistered_dialect)
        module = load_module(registry, context, source, args.arch)
        function = find_entry(module, args.entry)
        arguments = arguments_for(function, args.input, args.seed)
        references = [_load_reference(function, *expectation) for expectation in args.expect]
        if args.check_passes:
            tolerance = Tolerance().overridden(args.rtol, args.atol)
            outputs = check_passes(context, module, passes, args.entry, arguments, tolerance)
        else:
            for step in passes:
                apply_pass(context, module, step)
            outputs = execute(find_entry(module, args.entry), arguments, "running")
    for name, output in outputs.items():
        if output.was_written:
            say(f"{name}: {output}")
    for (name, reference), expected in zip(args.expect, references, strict=True):
        _check_expected(name, outputs[name], reference, expected, args, _narrowest_float(module))
    if args.check_passes and passes and args.expect:
        say("every level agrees with the expected values")
    if args.save is not None:
        save_archive(args.save, {name: output.stored for name, output in outputs.items()})


def _load_reference(function: func.FuncOp, name: str, reference: str) -> Array:
    if name not in (names := declared_types(function)):
        raise TilewrightError(
            f"--expect names '{name}', expected {one_of(names or ['a function with outputs'])}",
            location_of(function),
        )
    array = load_array(reference)
    if (element_type := element_type_for(array.dtype)) is not None:
        return decode(array, element_type)
    if array.dtype.kind != "b":
        raise TilewrightError(f"it holds {array.dtype}, expected real numbers", Location(reference))
    return array


def _narrowest_float(module: ModuleOp) -> ElementType:
    tiles = (t for op in module.walk() if isinstance(op, TileOp) for t in op.instruction().tiles)
    floats = (tile.element_type for tile in tiles if tile.element_type.is_float)
    return min(floats, key=lambda found: found.mantissa_bits, default=F32)


def _check_expected(
    name: str,
    output: Output,
    reference: str,
    expected: Array,
    args: argparse.Namespace,
    narrowest: ElementType,
) -> None:
    tolerance = Tolerance.default(output.element_type, expected).overridden(args.rtol, args.atol)
    with located(Location(reference), f"{name} "):
        result = compare(output.values, expected, tolerance)
        if result.wrong:
            rounding = Tolerance.for_rounding(narrowest, expected)
            hint = (
                f"the kernel rounds to {narrowest}, which would explain this if the reference "
                f"does not; --atol {rounding.atol:.2g} allows for that"
            )
            is_explained = not compare(output.values, expected, rounding).wrong
            raise TilewrightError(
                f"differs in {result.wrong} of {expected.size} elements ({tolerance}); "
                f"{result.worst}",
                notes=[note(hint, Location(reference))]
                if is_explained and narrowest is not F32
                else [],
            )
    detail = "exactly" if result.worst is None else f"({tolerance}); {result.worst}"
    say(f"{name} agrees with {reference} {detail}")
