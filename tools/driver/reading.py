"""From source text to a verified module."""

import io
import json
from collections.abc import Iterable

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.arg_spec import ArgSpec

from tilewright.analysis.objections import report_objections
from tilewright.dialects.architecture import set_architecture
from tilewright.dialects.parser import parse_module
from tilewright.dialects.upgrades import upgrade
from tilewright.dialects.upstream.extension import adopt
from tilewright.dialects.verification import verify
from tilewright.support.collector import collector_paused
from tilewright.support.diagnostics import Location, TilewrightError, alternatives
from tilewright.support.exceptions import failing_as
from tilewright.support.sources import Source
from tilewright.tools.driver.pipelines import parse_spec
from tilewright.tools.driver.registry import Registry
from tilewright.tools.formats import implied_format
from tilewright.tools.formats.base import SourceFrontend


def is_kernel_file(path: str, frontend: str | None = None) -> bool:
    """Whether it is read as Python."""
    return (parse_spec(frontend).name if frontend else implied_format(path)) == "nki-python"


def assembly_format(bindings: Iterable[str]) -> str:
    """The input format of XDNA assembly whose registers are bound so."""
    return f"xdna-asm{{bind={','.join(map(json.dumps, bindings))}}}"


def input_format(registry: Registry, path: str, frontend: str | None) -> ArgSpec:
    """The given format, or the one that the extension names, or MLIR."""
    implied = implied_format(path)
    spec = parse_spec(frontend or (implied if implied in registry.frontends else "mlir"))
    if spec.name not in registry.frontends:
        hint = alternatives(spec.name, registry.frontends)
        raise TilewrightError(f"there is no input format '{spec.name}'{hint}")
    return spec


def read_module(
    registry: Registry,
    context: Context,
    source: Source,
    frontend: str | None = None,
    implicit_module: bool = True,
) -> ModuleOp:
    """Parses `source` in its `input_format`."""
    spec = input_format(registry, source.name, frontend)
    with collector_paused(), failing_as(f"cannot read it as {spec.name}", Location(source.name)):
        reader = registry.frontends[spec.name]().from_spec(spec)
        if isinstance(reader, SourceFrontend):
            module = reader.read(context, source)
        elif spec.name != "mlir":
            module = reader.parse(context, io.BytesIO(source.text.encode()), source.name)
        else:
            implicit_module &= not getattr(reader, "no_implicit_module", False)
            module = parse_module(context, source, implicit_module)
    upgrade(module)
    if any(each.name in ("linalg", "stablehlo", "chlo") for each in context.loaded_dialects):
        from tilewright.dialects.upstream.composites import CompositeOp
        from tilewright.dialects.upstream.linalg_composites import Decomposable

        if any(isinstance(op, CompositeOp | Decomposable) for op in module.walk()):
            from tilewright.passes.tensors.decomposition import decompose

            decompose(module)
        adopt(context, module)
    return module


def load_module(
    registry: Registry,
    context: Context,
    source: Source,
    architecture: str | None,
    frontend: str | None = None,
) -> ModuleOp:
    module = read_module(registry, context, source, frontend)
    if architecture is not None:
        set_architecture(module, architecture)
    verify(module)
    report_objections(module)
    return module
