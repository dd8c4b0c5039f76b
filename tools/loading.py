"""From source text to a verified module, and the flags that govern that."""

import argparse

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from tilewright.dialects.architecture import set_architecture
from tilewright.dialects.parser import parse_module
from tilewright.dialects.verification import verify
from tilewright.hardware.architectures import ARCHITECTURES, DEFAULT_ARCHITECTURE
from tilewright.support.sources import Source


def add_compiler_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-p",
        "--passes",
        default="",
        metavar="PIPELINE",
        help="the passes to apply, such as 'lower-to-bir{sparse-weights=any-float},cse'",
    )
    parser.add_argument(
        "--arch",
        choices=ARCHITECTURES,
        metavar="ARCH",
        help=f"the hardware: {', '.join(ARCHITECTURES)} "
        f"(default: the module's own record, else {DEFAULT_ARCHITECTURE})",
    )
    parser.add_argument(
        "--allow-unregistered-dialect",
        action="store_true",
        help="take ops of unknown dialects, in generic form",
    )


def load_module(
    context: Context, source: Source, architecture: str | None, verifies: bool = True
) -> ModuleOp:
    module = parse_module(context, source)
    if architecture is not None:
        set_architecture(module, architecture)
    if verifies:
        verify(module)
    return module
