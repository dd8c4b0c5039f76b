"""Says which argument of a call into the language was of the wrong kind.

Calls are not checked up front, which would slow every trace. Once one has failed with Python's own
error, the frames that the traceback holds still have its arguments.
"""

import inspect
import traceback
from collections.abc import Hashable, Iterator
from itertools import takewhile
from typing import Any, cast

from tilewright.frontend.tracing.sites import is_users
from tilewright.frontend.tracing.views import describe

_INTEGERS = {
    **dict.fromkeys(("start", "stop", "step", "size", "dim", "offset"), ((0,), "an integer")),
    **dict.fromkeys(("shape", "axis"), ((0, 1), "integers")),
    "dims": ((1,), "a list of integers"),
    "args": ((1,), "integers"),
    "pattern": ((2,), "[step, count] pairs"),
}
"""By a parameter's name: how deep in lists its integers may lie, and what to call that."""
_TENSORS = ("x", "y", "src", "dst", "value", "data")


def wrong_argument(error: BaseException) -> str | None:
    for name, value in _arguments(error):
        if isinstance(error, AttributeError) and error.obj is value and name in _TENSORS:
            return f"{name} is {describe(value)}, expected a tensor"
        if not isinstance(error, TypeError):
            continue
        if name == "buffer" and not isinstance(value, Hashable):
            return f"buffer is {describe(value)}, expected one such as nl.sbuf"
        depths, expected = _INTEGERS.get(name, ((), ""))
        is_left_out = value is None and name in ("stop", "offset")
        if depths and not is_left_out and not any(_has_integers(value, d) for d in depths):
            return f"{'the range' if name == 'args' else name} is {value!r}, expected {expected}"
    return None


def _arguments(error: BaseException) -> Iterator[tuple[str, object]]:
    """Those of our calls inside the user's innermost frame, from the outside in."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    for frame in reversed([*takewhile(lambda frame: not is_users(frame), reversed(frames))]):
        found = inspect.getargvalues(frame)
        if "frontend" in frame.f_globals.get("__name__", ""):
            is_range = "range" in frame.f_code.co_qualname.lower()
            names = [*found.args, *[found.varargs or ""] * is_range]
            yield from ((name, found.locals[name]) for name in names if name in found.locals)


def _has_integers(value: object, depth: int) -> bool:
    if not depth:
        return hasattr(type(value), "__index__")
    items = cast(Any, value)
    return isinstance(value, list | tuple) and all(_has_integers(x, depth - 1) for x in items)
