"""`python -m tilewright`: runs a script or a module inside `tilewright.simulate`."""

import argparse
import os
import runpy
import sys
from collections.abc import Sequence
from traceback import walk_tb

from tilewright.hardware.architectures import ARCHITECTURES
from tilewright.support.diagnostics import Location, TilewrightError
from tilewright.tools.cli.command import CommandParser
from tilewright.tools.cli.run_flags import add_run_flags
from tilewright.tools.kernels.simulation import simulate


def main(argv: Sequence[str] | None = None) -> int:
    parser = CommandParser(
        "python -m tilewright", "Runs a script as Python would, with its kernels on Tilewright."
    )
    add = parser.add_argument
    add("--arch", choices=ARCHITECTURES, metavar="ARCH", help=", ".join(ARCHITECTURES))
    add_run_flags(add)
    add("-m", dest="is_module", action="store_true", help="SCRIPT is the name of a module")
    add("script", metavar="SCRIPT")
    add("arguments", metavar="...", nargs=argparse.REMAINDER, help="the script's own arguments")
    args = parser.parse_args(argv)
    sys.argv = [args.script, *args.arguments]
    try:
        with simulate(args.arch, mx_scale=args.mx_scale, allow=args.allow):
            (_run_module if args.is_module else _run_script)(args.script)
    except TilewrightError as error:
        print(error, file=sys.stderr)
        return 1
    return 0


def _run_module(name: str) -> None:
    try:
        runpy.run_module(name, run_name="__main__", alter_sys=True)
    except ImportError as error:
        *_, (raiser, _) = walk_tb(error.__traceback__)
        if raiser.f_globals.get("__name__") != runpy.__name__:
            raise  # An import in the module itself has failed.
        raise TilewrightError(f"cannot run '{name}': {error}") from None


def _run_script(path: str) -> None:
    if not os.path.exists(path):
        raise TilewrightError("there is no such file", Location(path))
    sys.path[0] = os.path.dirname(os.path.realpath(path))
    runpy.run_path(path, run_name="__main__")
