"""What `tilewright-opt` can show while it works: the IR around each pass, and timings."""

import argparse
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager

from xdsl.passes import ModulePass

from tilewright.support.diagnostics import printable
from tilewright.tools.cli.command import say, write_text


def add_instrumentation_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("watching the passes").add_argument
    for when in ("before", "after"):
        add(
            f"--mlir-print-ir-{when}-all",
            action="store_true",
            help=f"print the IR {when} each pass",
        )
        add(
            f"--mlir-print-ir-{when}",
            action="append",
            default=[],
            metavar="PASS",
            help=f"print the IR {when} this pass",
        )
    add("--mlir-timing", action="store_true", help="report where the time went")
    add("--print-between-passes", action="store_true", help="as in xdsl-opt, on stdout")
    add("--time-passes", action="store_true", help="as in xdsl-opt, on stdout")


class Instrumentation:
    """MLIR's flags write to stderr and xDSL's to stdout, as in their own tools."""

    def __init__(self, args: argparse.Namespace) -> None:
        self._args = args
        self._seconds = defaultdict[str, float](float)

    @contextmanager
    def timing(self, stage: str) -> Generator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self._seconds[stage] += time.perf_counter() - start

    @contextmanager
    def around(self, step: ModulePass, is_last: bool, show: Callable[[], str]) -> Generator[None]:
        args, start = self._args, self._seconds[step.name]
        _dump("Before", step, args.mlir_print_ir_before_all, args.mlir_print_ir_before, show)
        with self.timing(step.name):
            yield
        _dump("After", step, args.mlir_print_ir_after_all, args.mlir_print_ir_after, show)
        if args.time_passes:
            say(f"Pass {step.name} took {self._seconds[step.name] - start} seconds")
        if args.print_between_passes and not is_last:
            write_text(f"IR after {step.name}:\n{show()}")

    def report(self) -> None:
        if not self._args.mlir_timing:
            return
        total = sum(self._seconds.values())
        lines = ["===== Execution time report =====", "  ----Wall Time----  ----Name----"]
        lines += (
            f"  {seconds:8.4f} ({seconds / total:6.1%})  {printable(stage)}"
            for stage, seconds in (*self._seconds.items(), ("Total", total))
        )
        print("\n".join(lines), file=sys.stderr)


def _dump(
    when: str, step: ModulePass, for_all: bool, chosen: Sequence[str], show: Callable[[], str]
) -> None:
    if for_all or any(step.name in names.split(",") for names in chosen):
        title = f"{type(step).__name__} ({step.name})"
        print(f"// -----// IR Dump {when} {title} //----- //\n{show()}", end="", file=sys.stderr)
