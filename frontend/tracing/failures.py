"""Reports whatever a kernel or its file raises at the user's own line."""

import ast
import re
import traceback
from collections.abc import Generator, Mapping
from contextlib import contextmanager
from types import FrameType, TracebackType

from tilewright.dialects.nki import NKI
from tilewright.frontend.tracing.misuse import wrong_argument
from tilewright.frontend.tracing.sites import CallSite, CallSites, is_users
from tilewright.support.diagnostics import Diagnostic, Location, TilewrightError, note, one_of

_LISTED_CALLERS = 8
_TENSOR_ATTRIBUTES = ("shape", "dtype", "ndim", "size", "reshape", "ap")
_OLDER_CALL = re.compile(r"\(\) (missing .* argument|got an unexpected keyword argument 'mask')")


@contextmanager
def blaming_python(
    fallback: Location, arguments: Mapping[str, object] | None = None
) -> Generator[None]:
    """Turns an exception into an error at the innermost line that is the user's."""
    try:
        yield
    except (Exception, SystemExit) as error:
        if isinstance(error, TilewrightError) and error.diagnostic.location is not None:
            raise
        if isinstance(error, SyntaxError) and error.filename:
            where = Location(error.filename, error.lineno or 0, error.offset or 1)
            raise TilewrightError(f"{type(error).__name__}: {error.msg}", where) from None
        frames = _users_frames(error.__traceback__)
        location, callers = _whereabouts(frames)
        message = _wrong_type(error, frames, arguments or {}) or wrong_argument(error)
        message = message or _describe(error)
        message += describe_indices(frames)
        own = error.diagnostic.notes if isinstance(error, TilewrightError) else ()
        others = [n for n in own if n.location and location and n.location.line != location.line]
        blamed = TilewrightError(message, location or fallback, [*others, *callers])
        raise blamed.with_traceback(error.__traceback__) from None  # For a debugger.


def _wrong_type(
    error: BaseException, frames: list[tuple[FrameType, CallSite]], arguments: Mapping[str, object]
) -> str | None:
    """For a kernel that takes one of its arguments for a tensor, though it is not."""
    if isinstance(error, AttributeError) and error.name in _TENSOR_ATTRIBUTES:
        taken = [error.obj]
    elif frames and (isinstance(error, TypeError) or _is_missing_slice(error)):
        taken = _indexed_as_tensor(*frames[-1])
    else:
        return None
    # The kernel may have been handed a copy of a list.
    held = frames[0][0].f_locals if frames else {}
    for value in taken:
        same = (name for name, given in arguments.items() if type(given) is type(value))
        if names := [name for name in same if held.get(name, arguments[name]) is value]:
            kind = "None" if value is None else f"of type {type(value).__name__}"
            return f"{one_of(names)} is {kind}, expected an array of NumPy, PyTorch or JAX"
    return None


def _is_missing_slice(error: BaseException) -> bool:
    """From Python 3.12, a slice may be a dictionary's key."""
    match error:
        case KeyError(args=([slice(), *_] | [*_, slice()],)):
            return True
        case _:
            return False


def _indexed_as_tensor(frame: FrameType, site: CallSite) -> list[object]:
    """Python's own value that has just been given several subscripts, if any."""
    match CallSites(frame).syntax_at(site.offset)[-1]:
        case ast.Subscript(ast.Name(name), ast.Tuple()) if name in frame.f_locals:
            return [each for each in [frame.f_locals[name]] if not hasattr(each, "shape")]
        case _:
            return []


def _describe(error: BaseException) -> str:
    if isinstance(error, TilewrightError):
        return error.diagnostic.message
    kind = "the assertion fails" if isinstance(error, AssertionError) else type(error).__name__
    text = " ".join([f"{kind}:", *str(error).split()]).removesuffix(":")
    if isinstance(error, TypeError) and _OLDER_CALL.search(text) and _is_instruction(text):
        return f"{text}; calls of the older API, with no dst or with a mask, need neuronxcc.nki"
    if isinstance(error, ModuleNotFoundError) and error.name == "jax":
        return f"{text}; install tilewright[pallas]"
    return text


def _is_instruction(text: str) -> bool:
    name = f"nki.{text.split()[1].removesuffix('()')}"
    return any(op.name == name for op in NKI.operations)


def _users_frames(entry: TracebackType | None) -> list[tuple[FrameType, CallSite]]:
    """Outermost first. A long recursion is cut to its innermost calls."""
    entries: list[TracebackType] = []
    while entry is not None:
        entries.append(entry)
        entry = entry.tb_next
    users = (e for e in entries[-8 * _LISTED_CALLERS :] if is_users(e.tb_frame))
    return [(e.tb_frame, CallSites(e.tb_frame)[e.tb_lasti]) for e in users]


def _whereabouts(
    frames: list[tuple[FrameType, CallSite]],
) -> tuple[Location | None, list[Diagnostic]]:
    # A comprehension has a frame of its own, on the line of the frame around it.
    lines = {(s.location.file, s.location.line): s.location for _, s in frames}
    innermost = frames[-1][1].location if frames else None
    callers = [place for place in reversed(lines.values()) if place != innermost]
    return innermost, [note("called from here", place) for place in callers[:_LISTED_CALLERS]]


def describe_indices(frames: list[tuple[FrameType, CallSite]]) -> str:
    """` (at m = 2, k = 0)`, for the loops that the frames are in."""
    parts = [
        f"{name} = {value}"
        for frame, site in frames
        for loop in site.loops
        for name in loop.targets
        if type(value := frame.f_locals.get(name)) is int
    ]
    return f" (at {', '.join(parts)})" if parts else ""


def users_frames_from(frame: FrameType, root: FrameType) -> list[tuple[FrameType, CallSite]]:
    """The user's running frames inside `root`, outermost first."""
    frames = [outer for outer, _ in traceback.walk_stack(frame)]
    inside = reversed(frames[: frames.index(root)])
    return [(f, CallSites(f)[f.f_lasti]) for f in inside if is_users(f)]
