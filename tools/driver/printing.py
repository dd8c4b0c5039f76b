"""From a module to text, in any output format."""

import io
from dataclasses import dataclass
from typing import IO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.targets.mlir import MLIRTarget
from xdsl.utils.target import Target

from tilewright.dialects.upstream.printer import HighlightingPrinter, UpstreamPrinter
from tilewright.hardware.architectures import ARCHITECTURES
from tilewright.support.diagnostics import TilewrightError, alternatives
from tilewright.support.exceptions import failing_as
from tilewright.support.locations import location_of
from tilewright.tools.driver.pipelines import parse_spec
from tilewright.tools.driver.registry import Registry


@dataclass(frozen=True)
class MlirText(MLIRTarget):
    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        printer = (HighlightingPrinter if self.syntax_highlight else UpstreamPrinter)(
            stream=output,
            print_generic_format=self.print_generic_format,
            print_properties_as_attributes=self.print_properties_as_attributes,
            print_debuginfo=self.print_debuginfo,
        )
        printer.print_op(module)
        printer.print_metadata(ctx.loaded_dialects)
        output.write("\n\n")


def module_text(module: ModuleOp) -> str:
    """Unlike `str(module)`, this loses no attribute."""
    UpstreamPrinter(stream := io.StringIO()).print_op(module)
    return stream.getvalue()


def choose_target(registry: Registry, text: str) -> Target:
    spec = parse_spec(text)
    if spec.name not in registry.targets:
        hint = alternatives(spec.name, registry.targets)
        if spec.name in ARCHITECTURES:
            hint = f"; --arch {spec.name} chooses the hardware"
        raise TilewrightError(f"there is no output format '{spec.name}'{hint}")
    try:
        return (MlirText if spec.name == "mlir" else registry.targets[spec.name]()).from_spec(spec)
    except (ValueError, ImportError) as error:
        raise TilewrightError(f"cannot set up the output format '{spec.name}': {error}") from error


def render(target: Target, context: Context, module: ModuleOp) -> str:
    stream = io.StringIO()
    with failing_as(f"cannot print this as {target.name}", location_of(module)):
        target.emit(context, module, stream)
    return stream.getvalue()
