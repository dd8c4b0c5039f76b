"""Exceptions from code that is not ours, such as a plugin's."""

import traceback
from collections.abc import Generator
from contextlib import contextmanager

from xdsl.utils.exceptions import ShrinkException

from tilewright.support.diagnostics import Location, TilewrightError

_FRAMEWORK = ("xdsl", "tilewright", "importlib", "pkgutil", "dataclasses", "contextlib")


def describe_exception(error: BaseException) -> str:
    """One line, with the place in a plugin's own code where there is one."""
    reason = error.msg if isinstance(error, SyntaxError) else str(error)
    text = " ".join([f"{type(error).__name__}:", *reason.split()]).removesuffix(":")
    places = [
        f"{frame.f_code.co_filename}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _FRAMEWORK
    ]
    if isinstance(error, SyntaxError) and error.filename:
        places.append(f"{error.filename}:{error.lineno}")
    return f"{text} (at {places[-1]})" if places else text


@contextmanager
def failing_as(summary: str, location: Location | None = None) -> Generator[None]:
    """Turns whatever the block raises into an error: others' code refuses input in any way."""
    try:
        yield
    except (TilewrightError, ShrinkException):
        raise
    except (Exception, SystemExit) as error:
        raise TilewrightError(f"{summary}: {describe_exception(error)}", location) from error
