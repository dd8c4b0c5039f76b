"""The attribute that says which of the older API's ranges a loop was written with."""

from enum import StrEnum

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation

RANGE = "tilewright.range"


class RangeKind(StrEnum):
    """It selects rewrites, each of which checks for itself that it keeps the loop's meaning."""

    AFFINE = "affine"
    """AWS's compiler may vectorise it."""
    STATIC = "static"
    """AWS's compiler unrolls it before it optimises."""

    @staticmethod
    def of(op: Operation) -> "RangeKind | None":
        found = op.attributes.get(RANGE)
        return next((each for each in RangeKind if found == StringAttr(each)), None)
