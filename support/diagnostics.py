"""Errors, warnings and remarks, and how they reach the user."""

import sys
from collections.abc import Callable, Collection, Generator, Iterable, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import TypeVar

from xdsl.utils.exceptions import DiagnosticException

_Choice = TypeVar("_Choice", bound=StrEnum)
_QUOTE_WIDTH = 200
_LISTED_NAMES = 40


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    REMARK = "remark"
    NOTE = "note"


@dataclass(frozen=True)
class Location:
    """A place in a file. Lines and columns count from 1; line 0 means the whole file."""

    file: str
    line: int = 0
    column: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}" if self.line else self.file


@dataclass(frozen=True)
class Diagnostic:
    """One message. `str` gives `file:line:col: severity: text`, the source line and the notes."""

    severity: Severity
    message: str
    location: Location | None = None
    notes: tuple["Diagnostic", ...] = ()
    source_line: str | None = None

    def __str__(self) -> str:
        lines = [printable(f"{self.location or 'tilewright'}: {self.severity}: {self.message}")]
        if self.location and self.source_line:
            lines += _quote(self.source_line, self.location.column)
        notes = (
            replace(n, source_line=None) if n.location == self.location else n for n in self.notes
        )
        return "\n".join([*lines, *map(str, notes)])


class TilewrightError(DiagnosticException):
    """The one exception that Tilewright raises for bad input or a failed check.

    Code that has no IR at hand raises it without a location, and a caller adds one.
    """

    diagnostics: tuple[Diagnostic, ...]

    def __init__(
        self, message: str, location: Location | None = None, notes: Iterable[Diagnostic] = ()
    ) -> None:
        super().__init__(message)
        self.diagnostics = (Diagnostic(Severity.ERROR, message, location, tuple(notes)),)

    @staticmethod
    def of(diagnostics: Sequence[Diagnostic]) -> "TilewrightError":
        """One exception for several errors."""
        error = TilewrightError(diagnostics[0].message)
        error.diagnostics = tuple(diagnostics)
        return error

    @property
    def diagnostic(self) -> Diagnostic:
        """The first error."""
        return self.diagnostics[0]

    def add_context(self, suffix: str = "", notes: Iterable[Diagnostic] = ()) -> None:
        """Lengthens the first error with what only a caller knows, such as the iteration."""
        first, *others = self.diagnostics
        first = replace(first, message=first.message + suffix, notes=(*first.notes, *notes))
        self.diagnostics = (first, *others)

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


def note(message: str, location: Location | None = None) -> Diagnostic:
    return Diagnostic(Severity.NOTE, message, location)


@contextmanager
def located(location: Location | None, prefix: str = "") -> Generator[None]:
    """Gives `location`, and a prefix to the message, to an error that has no location yet."""
    try:
        yield
    except TilewrightError as error:
        found = error.diagnostic
        if found.location is not None:
            raise
        raise TilewrightError(prefix + found.message, location, found.notes) from None


Handler = Callable[[Diagnostic], None]


def _print(diagnostic: Diagnostic) -> None:
    print(diagnostic, file=sys.stderr)


_handler = ContextVar[Handler]("handler", default=_print)


def emit(diagnostic: Diagnostic) -> None:
    """Reports a warning or remark, by default on stderr. Errors are raised instead."""
    _handler.get()(diagnostic)


def warn(message: str, location: Location | None = None, notes: Iterable[Diagnostic] = ()) -> None:
    emit(Diagnostic(Severity.WARNING, message, location, tuple(notes)))


def remark(
    message: str, location: Location | None = None, notes: Iterable[Diagnostic] = ()
) -> None:
    emit(Diagnostic(Severity.REMARK, message, location, tuple(notes)))


def current_handler() -> Handler:
    return _handler.get()


@contextmanager
def handling(handler: Handler) -> Generator[None]:
    """Sends whatever is emitted inside the block to `handler`."""
    token = _handler.set(handler)
    try:
        yield
    finally:
        _handler.reset(token)


@contextmanager
def without_repeats() -> Generator[None]:
    """Drops a diagnostic that was emitted before, as when a program is lowered or run twice."""
    outer, seen = current_handler(), set[Diagnostic]()

    def handle(diagnostic: Diagnostic) -> None:
        if diagnostic not in seen:
            seen.add(diagnostic)
            outer(diagnostic)

    with handling(handle):
        yield


def printable(text: str) -> str:
    """Escapes the characters that a terminal would act on, so that users' text stays text."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def check_choice(name: str, value: object, choices: Iterable[object]) -> None:
    if value not in (listed := list(choices)):
        shown = repr(str(value)) if isinstance(value, str) else value
        raise TilewrightError(f"{name} is {shown}, expected {one_of(listed)}")


def member_named(kind: type[_Choice], parameter: str, name: str) -> _Choice:
    check_choice(parameter, name, kind)
    return kind(name)


def one_of(choices: Iterable[object]) -> str:
    """`a, b or c`."""
    *others, last = map(str, choices)
    return f"{', '.join(others)} or {last}" if others else last


def counted(count: int, noun: str) -> str:
    """`1 tile`, or `2,048 tiles`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def suggestion(name: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """`; did you mean 'x'?` if `name` is close to a known name, else nothing."""
    import difflib

    close = difflib.get_close_matches(name, list(known), n=1, cutoff=cutoff)
    return f"; did you mean '{close[0]}'?" if close else ""


def alternatives(name: str, known: Collection[str]) -> str:
    """How a message about an unknown name ends: with a close one, or else with the known ones."""
    if not known:
        return ""
    listed = [*known] if len(known) <= _LISTED_NAMES else [*[*known][:_LISTED_NAMES], "another"]
    return suggestion(name, known) or f", expected {one_of(listed)}"


def _quote(line: str, column: int) -> list[str]:
    """The source line, cut to a window around the column, and a caret."""
    position = max(column - 1, 0)
    start = position - _QUOTE_WIDTH // 2 if position >= _QUOTE_WIDTH else 0
    end = start + _QUOTE_WIDTH
    line = line.replace("\t", " ")
    before = ("..." if start else "") + printable(line[start:position])
    after = printable(line[position:end]) + ("..." if len(line) > end else "")
    return [before + after, " " * len(before) + "^"]
