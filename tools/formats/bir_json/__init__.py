"""BIR-shaped JSON, in and out. docs/bir-json.md describes it."""

import json
from dataclasses import dataclass
from typing import IO, Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.target import Target

from tilewright.dialects.bir.base import BirOp
from tilewright.support.diagnostics import warn
from tilewright.support.locations import location_of
from tilewright.support.sources import Source
from tilewright.tools.formats.base import SourceFrontend
from tilewright.tools.formats.bir_json.nodes import Node
from tilewright.tools.formats.bir_json.reading import read_module
from tilewright.tools.formats.bir_json.writing import module_record

_WIDTH = 100


@dataclass(frozen=True)
class BirJsonFrontend(SourceFrontend):
    name = "bir-json"

    def read(self, context: Context, source: Source) -> ModuleOp:
        return read_module(context, Node.parse(source))


@dataclass(frozen=True)
class BirJsonTarget(Target):
    name = "bir-json"

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        record = module_record(module)
        if not any(isinstance(op, BirOp) for op in module.walk()):
            warn("the JSON holds no BIR instruction; add -p lower-to-bir", location_of(module))
        output.write(_layout(record, "") + "\n")


def _layout(value: Any, indent: str) -> str:
    """Keeps what is short on one line, so that a pattern does not take a page."""
    line, inner = json.dumps(value, sort_keys=True), indent + "  "
    if len(line) <= _WIDTH or line[0] not in "[{":
        return line
    if line[0] == "[":
        parts = [_layout(item, inner) for item in value]
    else:
        parts = [f"{json.dumps(key)}: {_layout(value[key], inner)}" for key in sorted(value)]
    return f"{line[0]}\n{inner}" + f",\n{inner}".join(parts) + f"\n{indent}{line[-1]}"
