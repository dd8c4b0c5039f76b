"""Reads MLIR text, keeping where each op stood."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnknownLoc
from xdsl.ir import Operation
from xdsl.parser import Parser
from xdsl.utils.exceptions import ParseError

from tilewright.support.diagnostics import TilewrightError, located
from tilewright.support.limits import MAX_NESTING
from tilewright.support.locations import location_attribute
from tilewright.support.sources import Source


def parse_module(context: Context, source: Source) -> ModuleOp:
    """Parses `source`. Whatever is wrong with it becomes a located `TilewrightError`."""
    try:
        module = _LocatingParser(context, source).parse_module()
    except ParseError as error:
        message = " ".join(error.msg.split())
        raise TilewrightError(message, source.location(error.span.start)) from None
    if isinstance(module.location, UnknownLoc):
        module.location = location_attribute(source.location(0))
    return module


class _LocatingParser(Parser):
    def __init__(self, context: Context, source: Source) -> None:
        super().__init__(context, source.text, source.name)
        self._source = source
        self._depth = 0

    def parse_operation(self) -> Operation:
        location = self._source.location(self.pos)
        if self._depth > MAX_NESTING:
            raise TilewrightError(f"regions nest deeper than the limit of {MAX_NESTING}", location)
        self._depth += 1
        try:
            with located(location):
                op = super().parse_operation()
        except (ParseError, TilewrightError):
            raise
        except Exception as error:
            # xDSL's constructors report bad text with exceptions of many types.
            raise TilewrightError(str(error) or "malformed op", location) from None
        self._depth -= 1
        if isinstance(op.location, UnknownLoc):
            op.location = location_attribute(location)
        return op
