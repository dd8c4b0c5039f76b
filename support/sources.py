"""Source text: reading it, and finding lines in it."""

import io
import os
import re
import sys
from bisect import bisect_right
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TextIO

from tilewright.support.diagnostics import (
    Diagnostic,
    Location,
    TilewrightError,
    current_handler,
    handling,
)
from tilewright.support.limits import MAX_SOURCE_CHARACTERS

STDIN = "<stdin>"


@dataclass(frozen=True)
class Source:
    """The text of a file, or of a part of one that starts at `first_line`."""

    name: str
    text: str
    first_line: int = 1

    @staticmethod
    def read(path: str | Path) -> "Source":
        """Reads a UTF-8 file, or standard input for `-`."""
        name = STDIN if path == "-" else str(path)
        try:
            with _open(path) as stream:
                text = stream.read(MAX_SOURCE_CHARACTERS + 1)
        except OSError as error:
            raise TilewrightError(f"cannot read it: {error.strerror}", Location(name)) from None
        except UnicodeDecodeError as error:
            byte = error.object[error.start]
            message = f"it is not UTF-8 text (found the byte {byte:#04x}); save it as UTF-8"
            raise TilewrightError(message, Location(name)) from None
        if len(text) > MAX_SOURCE_CHARACTERS:
            message = f"it is longer than the limit of {MAX_SOURCE_CHARACTERS:,} characters"
            raise TilewrightError(message, Location(name))
        return Source(name, text)

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    def location(self, position: int) -> Location:
        """Where the character at `position` of the text stands in the file."""
        row = bisect_right(self._line_starts, position) - 1
        return Location(self.name, self.first_line + row, position - self._line_starts[row] + 1)

    def split(self) -> list["Source"]:
        """The parts between `// -----` lines, each with its true line numbers."""
        parts: list[Source] = []
        line = self.first_line
        for text in re.split(r"(?m)^[ \t]*// -{5,}[ \t]*$", self.text):
            parts.append(Source(self.name, text, line))
            line += text.count("\n")
        return parts

    def quote(self, diagnostic: Diagnostic) -> Diagnostic:
        """Adds the source lines to a diagnostic and its notes."""
        line, at = diagnostic.source_line, diagnostic.location
        if at and at.file == self.name and 0 <= at.line - self.first_line < len(self.lines):
            line = self.lines[at.line - self.first_line]
        elif at and at.line and at.file != self.name and line is None:
            line = _line_on_disk(at)
        return replace(diagnostic, source_line=line, notes=tuple(map(self.quote, diagnostic.notes)))

    @contextmanager
    def quoting(self) -> Generator[None]:
        """Adds source lines to whatever is emitted or raised inside the block."""
        outer = current_handler()
        try:
            with handling(lambda diagnostic: outer(self.quote(diagnostic))):
                yield
        except TilewrightError as error:
            error.diagnostics = tuple(map(self.quote, error.diagnostics))
            raise


def _line_on_disk(at: Location) -> str | None:
    """The line that a `loc(...)` names in the file that the IR was made from, if it is there."""
    if not os.path.isfile(at.file):
        return None
    lines = _lines_on_disk(os.path.abspath(at.file), os.stat(at.file).st_mtime_ns)
    return lines[at.line - 1] if 0 < at.line <= len(lines) else None


@lru_cache(maxsize=8)
def _lines_on_disk(path: str, modified: int) -> list[str]:
    try:
        return Source.read(path).lines
    except TilewrightError:
        return []


def _open(path: str | Path) -> TextIO:
    if path == "-":
        return io.TextIOWrapper(sys.stdin.buffer, encoding="utf-8-sig")
    return open(path, encoding="utf-8-sig")
