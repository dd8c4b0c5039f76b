"""A function's record of the integer arguments that it was specialised to."""

from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import SSAValue
from xdsl.utils.hints import isa

from tilewright.dialects.placement import attributes_of

FIXED_VALUE = "tilewright.value"


def fixed_value(argument: SSAValue) -> int | None:
    """The one value that the argument may be given, if there is one."""
    found = attributes_of(argument).get(FIXED_VALUE)
    return found.value.data if isa(found, IntegerAttr) else None
