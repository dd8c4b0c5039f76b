"""Printers that lose nothing, and that do not decode large constants."""

import io

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, ModuleOp
from xdsl.ir import Attribute, Operation
from xdsl.printer import Printer
from xdsl.syntax_printer import SyntaxPrinter
from xdsl.traits import IsTerminator
from xdsl.utils.hints import isa

from tilewright.dialects.upstream import UPSTREAM_DIALECTS
from tilewright.dialects.upstream.dense import print_elements


class UpstreamPrinter(Printer):
    def print_op(self, op: Operation) -> None:
        is_generic = self.print_generic_format
        self.print_generic_format = is_generic or _custom_form_loses_something(op)
        super().print_op(op)
        self.print_generic_format = is_generic

    def print_attribute(self, attribute: Attribute) -> None:
        if type(attribute) is DenseIntOrFPElementsAttr and isa(attribute, DenseIntOrFPElementsAttr):
            print_elements(self, attribute)
            self.print_string(" : ")
            attribute = attribute.get_type()
        super().print_attribute(attribute)


class HighlightingPrinter(UpstreamPrinter, SyntaxPrinter):
    pass


def is_function(op: Operation) -> bool:
    """By name, so as not to import `llvm` at start-up."""
    return op.name in ("func.func", "llvm.func")


def _custom_form_loses_something(op: Operation) -> bool:
    """Several stock printers leave out attributes, the op's own or its terminator's."""
    if is_function(op):
        return not op.regions[0].blocks and bool({"arg_attrs", "res_attrs"} & op.properties.keys())
    if not (op.attributes or op.regions) or isinstance(op, ModuleOp):
        return False
    ends = (block.last_op for region in op.regions for block in region.blocks)
    holders = [op, *(end for end in ends if end and end.has_trait(IsTerminator))]
    names = {name for holder in holders for name in holder.attributes}
    names -= {"linalg.memoized_indexing_maps", "operandSegmentSizes"}
    # Outside MLIR's own dialects, an attribute often has a syntax that omits its name.
    is_stock = type(op).print.__module__.startswith("xdsl.")
    if not (names and is_stock and op.dialect_name() in UPSTREAM_DIALECTS):
        return False
    # MLIR does not read xDSL's `attrs =` on a named linalg op, whose class is slow to import.
    if not getattr(op, "PRINT_ATTRS_IN_FRONT", True):
        return True
    probe = io.StringIO()
    op.print(Printer(probe))
    return any(name not in probe.getvalue() for name in names)
