"""From source text to a verified module."""

import io
from pathlib import Path

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from tilewright.dialects.architecture import set_architecture
from tilewright.dialects.parser import parse_module
from tilewright.dialects.verification import verify
from tilewright.support.diagnostics import Location, TilewrightError, one_of
from tilewright.support.exceptions import describe_exception
from tilewright.support.sources import Source
from tilewright.tools.driver.pipelines import parse_spec
from tilewright.tools.driver.registry import Registry
from tilewright.tools.formats import FORMAT_OF_EXTENSION
from tilewright.tools.formats.base import SourceFrontend

_PYTHON = "nki-python"


def is_kernel_file(source: Source, frontend: str | None = None) -> bool:
    """Whether it is read as Python."""
    return parse_spec(frontend).name == _PYTHON if frontend else _implied_format(source) == _PYTHON


def _implied_format(source: Source) -> str:
    extension = Path(source.name).suffix.removeprefix(".")
    return FORMAT_OF_EXTENSION.get(extension.lower(), extension)


def read_module(
    registry: Registry,
    context: Context,
    source: Source,
    frontend: str | None = None,
    implicit_module: bool = True,
) -> ModuleOp:
    """Parses `source` in the given format, or the one that its extension names, or as MLIR."""
    implied = _implied_format(source)
    spec = parse_spec(frontend or (implied if implied in registry.frontends else "mlir"))
    if spec.name not in registry.frontends:
        raise TilewrightError(
            f"there is no input format '{spec.name}', expected {one_of(registry.frontends)}"
        )
    try:
        reader = registry.frontends[spec.name]().from_spec(spec)
        if isinstance(reader, SourceFrontend):
            return reader.read(context, source)
        if spec.name != "mlir":
            return reader.parse(context, io.BytesIO(source.text.encode()), source.name)
    except TilewrightError:
        raise
    except Exception as error:
        message = f"cannot read it as {spec.name}: {describe_exception(error)}"
        raise TilewrightError(message, Location(source.name)) from error
    implicit_module &= not getattr(reader, "no_implicit_module", False)
    return parse_module(context, source, implicit_module)


def load_module(
    registry: Registry, context: Context, source: Source, architecture: str | None
) -> ModuleOp:
    module = read_module(registry, context, source)
    if architecture is not None:
        set_architecture(module, architecture)
    verify(module)
    return module
