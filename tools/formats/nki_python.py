"""NKI kernels in Python, on the way in and on the way out."""

from dataclasses import dataclass
from typing import IO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.target import Target

from tilewright.support.sources import Source
from tilewright.tools.cli.compiler_flags import Launch
from tilewright.tools.formats.base import SourceFrontend


@dataclass(frozen=True)
class NkiPythonFrontend(SourceFrontend):
    """Runs a Python file, and traces one of its kernels into the `nki` dialect."""

    name = "nki-python"

    def read(self, context: Context, source: Source) -> ModuleOp:
        # This imports NumPy, which printing a kernel does not need.
        from tilewright.tools.kernels.from_flags import trace_file

        return trace_file(source, Launch())[0]


@dataclass(frozen=True)
class NkiPythonTarget(Target):
    """Prints each function of an `nki` module as a kernel for AWS's compiler."""

    name = "nki-python"

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        from tilewright.frontend.printing.module import print_module

        output.write(print_module(module))
