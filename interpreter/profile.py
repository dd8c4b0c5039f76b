"""A run's modelled time, in a form that every target shares."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Any, NamedTuple

from tilewright.support.diagnostics import Diagnostic, Location, printable

NOTHING_TO_TIME = "ran no accelerator's instructions, so there is nothing to time"


class Event(NamedTuple):
    """One bar of a timeline."""

    lane: str
    """The engine, slot or subcore."""
    name: str
    start_ns: float
    end_ns: float
    location: Location | None
    share: float | None = None
    """If it stands for many short bars, how much of its time they fill."""


class Table(NamedTuple):
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]

    def __str__(self) -> str:
        rows = [[*map(printable, row)] for row in (self.headings, *self.rows) if row]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)

    def as_html(self) -> str:
        def cells(row: Sequence[str], tag: str) -> str:
            return "".join(f'<{tag} style="text-align: left">{_html(c)}</{tag}>' for c in row)

        rows = [cells(self.headings, "th"), *(cells(row, "td") for row in self.rows)]
        return f"<table>{''.join(f'<tr>{row}</tr>' for row in rows if row)}</table>"


@dataclass(frozen=True, repr=False)
class Profile:
    """How long a run would take, and why. Every time is modelled, not measured.

    It prints as the tables of `--profile`. A notebook shows its timeline too.
    """

    time_ns: float
    hbm_bytes: int
    """Read plus written."""
    bottleneck: str
    figures: Mapping[str, Any] = field(default_factory=dict[str, Any])
    """The target's other figures, as JSON values."""
    tables: Sequence[Table] = ()
    """The same for people."""
    advice: Sequence[Diagnostic] = ()
    events: Callable[[], Iterable[Event]] = tuple[Event, ...]
    overview: Callable[[], Iterable[Event]] | None = None
    """Fewer events that give the same picture."""

    @property
    def running_ns(self) -> float:
        """Its time, less any fixed cost of starting and ending a kernel."""
        return self.time_ns - self.figures.get("fixed_ns", 0)

    def __repr__(self) -> str:
        return "\n\n".join(filter(None, [*map(str, self.tables), self._advice_text()]))

    def _repr_html_(self) -> str:
        tables, advice = "".join(map(Table.as_html, self.tables)), escape(self._advice_text())
        return f"<div>{tables}{self.as_svg()}<pre>{advice}</pre></div>"

    def _advice_text(self) -> str:
        return "\n".join(map(str, self.advice))

    def as_svg(self) -> str:
        """A picture of its timeline."""
        from tilewright.interpreter.timeline import timeline_svg

        return timeline_svg((self.overview or self.events)(), self.running_ns)

    def as_json(self) -> dict[str, Any]:
        return {
            "time_ns": self.time_ns,
            "hbm_bytes": self.hbm_bytes,
            "bottleneck": self.bottleneck,
            **self.figures,
            "advice": [
                {"message": item.message, "line": item.location and item.location.line}
                for item in self.advice
            ],
        }


class Profiler(ABC):
    """One target's record of a timed run. `Machine.profiler` makes it when it is first needed."""

    @abstractmethod
    def profile(self) -> Profile:
        """Called once, when the run has ended."""


def _html(text: str) -> str:
    return escape(printable(text))
