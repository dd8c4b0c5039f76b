"""Between the locations that ops carry and the ones that diagnostics print."""

from contextlib import AbstractContextManager

from xdsl.dialects.builtin import (
    ArrayAttr,
    CallSiteLoc,
    FileLineColLoc,
    FusedLoc,
    IntAttr,
    NameLoc,
    StringAttr,
)
from xdsl.ir import Attribute, Operation
from xdsl.utils.hints import isa

from tilewright.support.diagnostics import Location, TilewrightError, located


def location_attribute(location: Location) -> FileLineColLoc:
    return FileLineColLoc(
        StringAttr(location.file), IntAttr(location.line), IntAttr(location.column)
    )


def location_of(op: Operation | None) -> Location | None:
    """Where `op` came from or, failing that, the nearest op around it."""
    while op is not None:
        if (location := _file_location(op.location)) is not None:
            return location
        op = op.parent_op()
    return None


def op_error(op: Operation, message: str) -> TilewrightError:
    """An error at the line of `op`, in MLIR's form: `'name' op message`."""
    return TilewrightError(f"'{op.name}' op {message}", location_of(op))


def blaming(op: Operation) -> AbstractContextManager[None]:
    """Turns an error without a location, raised inside the block, into an `op_error`."""
    return located(location_of(op), f"'{op.name}' op ")


def _file_location(attribute: Attribute) -> Location | None:
    match attribute:
        case FileLineColLoc():
            return Location(attribute.filename.data, attribute.line.data, attribute.column.data)
        case NameLoc():
            return _file_location(attribute.location)
        case CallSiteLoc():
            return _file_location(attribute.callee) or _file_location(attribute.caller)
        case FusedLoc() if isa(attribute.locations, ArrayAttr[Attribute]):
            return next(filter(None, map(_file_location, attribute.locations)), None)
        case _:
            return None
