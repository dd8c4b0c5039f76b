"""`-f xdna-asm`: each kernel of a file becomes a function from two matrices to their product."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, ModuleOp, bf16, f32
from xdsl.ir import Block, Operation, Region

from tilewright.dialects.architecture import set_architecture
from tilewright.dialects.xdna.kernels import BundleOp, IssueOp, ProgramOp
from tilewright.hardware.element_types import F32, ElementType
from tilewright.hardware.xdna.core import ARCHITECTURE
from tilewright.hardware.xdna.opcodes import RET
from tilewright.support.diagnostics import Location, located
from tilewright.support.locations import location_attribute
from tilewright.support.sources import Source
from tilewright.tools.formats.base import SourceFrontend
from tilewright.tools.formats.xdna_asm.listing import (
    Bundle,
    Label,
    Listing,
    check_bundle_count,
    read_listing,
)

_DEFAULT_NAME = "kernel"

_Op = TypeVar("_Op", bound=Operation)


@dataclass(frozen=True)
class XdnaAsmFrontend(SourceFrontend):
    name = "xdna-asm"

    def read(self, context: Context, source: Source) -> ModuleOp:
        listing = read_listing(source)
        functions = [
            _function(name, location, bundles, listing.output_type)
            for name, location, bundles in list(_kernels(listing))
        ]
        module = _at(source.location(0), ModuleOp(functions))
        set_architecture(module, ARCHITECTURE)
        return module


def _entries(listing: Listing) -> dict[str, Label]:
    """The global labels. Failing those, the file's start, named by a label that stands there."""
    labels = listing.labels
    if exported := {name: label for name, label in labels.items() if name in listing.exported}:
        return exported
    for name, label in labels.items():
        if label.bundle == 0 and not name.startswith("."):
            return {name: label}
    return {_DEFAULT_NAME: Label(listing.bundles[0].location, 0)} if listing.bundles else {}


def _kernels(listing: Listing) -> Iterator[tuple[str, Location, list[Bundle]]]:
    """A kernel ends at the first entry that follows its `ret`, and falls through any before."""
    entries, bundles, total = _entries(listing), listing.bundles, 0
    starts = {label.bundle for label in entries.values()}
    for name, (location, start) in entries.items():
        end = start
        while end < len(bundles) and all(op.opcode is not RET for op, _ in bundles[end].operations):
            end += 1
        end += RET.latency
        while end < len(bundles) and end not in starts:
            end += 1
        total += max(len(bundles[start:end]), 1)
        with located(location):
            check_bundle_count(total)
        yield name, location, bundles[start:end]


def _function(
    name: str, location: Location, bundles: Sequence[Bundle], output_type: ElementType
) -> func.FuncOp:
    operand = MemRefType(bf16, [DYNAMIC_INDEX] * 2)
    result = MemRefType(f32 if output_type is F32 else bf16, [DYNAMIC_INDEX] * 2)
    entry = Block(arg_types=[operand, operand])
    entry.args[0].name_hint, entry.args[1].name_hint = "in0", "in1"
    program = _at(location, ProgramOp.of(entry.args, [result], Block(map(_bundle, bundles))))
    entry.add_ops([program, _at(location, func.ReturnOp(program))])
    return _at(location, func.FuncOp(name, ([operand, operand], [result]), Region(entry)))


def _bundle(bundle: Bundle) -> BundleOp:
    issues = (_at(location, IssueOp.of(found)) for found, location in bundle.operations)
    return _at(bundle.location, BundleOp.of(issues))


def _at(location: Location, op: _Op) -> _Op:
    op.location = location_attribute(location)
    return op
