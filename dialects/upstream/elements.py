"""Dense constants. xDSL decodes every element to find that they are all the same."""

from xdsl.dialects.builtin import BytesAttr, DenseIntOrFPElementsAttr, TensorType
from xdsl.printer import Printer

_LONGEST_LIST = 100


def print_elements(printer: Printer, attribute: DenseIntOrFPElementsAttr) -> None:
    """Prints `dense<...>`, without the type."""
    data, count = attribute.data.data, len(attribute)
    first = data[: len(data) // max(count, 1)]
    if count > 1 and data == first * count:
        single = TensorType(attribute.get_element_type(), [1])
        DenseIntOrFPElementsAttr(single, BytesAttr(first)).print_without_type(printer)
    # To xDSL, a mix of 0.0 and -0.0 is a splat too.
    elif count > _LONGEST_LIST or (count > 1 and attribute.is_splat()):
        printer.print_string(f'dense<"0x{data.hex().upper()}">')
    else:
        attribute.print_without_type(printer)
