"""`--verify-diagnostics`: compares diagnostics with the `expected-*` comments of a source."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from tilewright.support.diagnostics import Diagnostic, Location, Severity, TilewrightError
from tilewright.support.sources import Source

_MARKER = re.compile(r"expected-(error|warning|remark|note)(-re)?\b")
_REST = re.compile(r"\s*(?:@([+-]\d{1,9}|above|below|unknown))?\s*\{\{(.*)\}\}\s*$")


@dataclass(frozen=True)
class _Expectation:
    severity: Severity
    line: int | None
    text: str
    pattern: re.Pattern[str]
    comment: Location

    def matches(self, diagnostic: Diagnostic) -> bool:
        is_found = self.pattern.search(diagnostic.message) is not None
        return is_found and diagnostic.severity is self.severity


def check_expectations(source: Source, diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """An error for each diagnostic that no comment expects, and for each comment left unmet."""
    unmet, failures = dict.fromkeys(_read(source)), list[Diagnostic]()
    on_line = defaultdict[int | None, list[_Expectation]](list)
    for expectation in unmet:
        on_line[expectation.line].append(expectation)
    for found in (item for first in diagnostics for item in (first, *first.notes)):
        at = found.location
        line = at.line if at and at.file == source.name else None
        # As in MLIR, a comment that is already met also stands for a repeat.
        if matching := [e for e in on_line[line] if e.matches(found)]:
            unmet.pop(next((e for e in matching if e in unmet), matching[0]), None)
        else:
            message = f"unexpected {found.severity}: {found.message}"
            failures.append(Diagnostic(Severity.ERROR, message, at))
    failures += (
        Diagnostic(Severity.ERROR, f'expected {e.severity} "{e.text}" was not produced', e.comment)
        for e in unmet
    )
    return failures


def _read(source: Source) -> Iterator[_Expectation]:
    markers = {
        row: marker
        for row, line in enumerate(source.lines)
        if "//" in line and (marker := _MARKER.search(line, line.index("//")))
    }
    for row, marker in markers.items():
        comment = Location(source.name, source.first_line + row, marker.start() + 1)
        if (rest := _REST.match(marker.string, marker.end())) is None:
            if "{{" not in marker.string[marker.end() :]:
                continue
            form = f"{marker[0]} [@+N|@-N|@above|@below] {{{{text}}}}"
            raise TilewrightError(f"cannot read this expectation, expected '{form}'", comment)
        place, text = rest.groups()
        target = row + (int(place) if place and place[0] in "+-" else 0)
        while place in ("above", "below") and target in markers:
            target += 1 if place == "below" else -1
        line = None if place == "unknown" else source.first_line + target
        pattern = _compile(text, comment) if marker[2] else re.compile(re.escape(text))
        yield _Expectation(Severity(marker[1]), line, text, pattern, comment)


def _compile(text: str, comment: Location) -> re.Pattern[str]:
    """Plain text, with regular expressions between `{{` and `}}`."""
    parts = re.split(r"\{\{(.*?)\}\}(?!\})", text)
    try:
        return re.compile(
            "".join(f"(?:{p})" if i % 2 else re.escape(p) for i, p in enumerate(parts))
        )
    except re.error as error:
        raise TilewrightError(f"bad regular expression: {error.msg}", comment) from None
