"""Printers that do not decode large constants."""

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr
from xdsl.ir import Attribute
from xdsl.printer import Printer
from xdsl.syntax_printer import SyntaxPrinter
from xdsl.utils.hints import isa

from tilewright.dialects.upstream.elements import print_elements


class UpstreamPrinter(Printer):
    def print_attribute(self, attribute: Attribute) -> None:
        if type(attribute) is DenseIntOrFPElementsAttr and isa(attribute, DenseIntOrFPElementsAttr):
            print_elements(self, attribute)
            self.print_string(" : ")
            attribute = attribute.get_type()
        super().print_attribute(attribute)


class HighlightingPrinter(UpstreamPrinter, SyntaxPrinter):
    pass
