"""Every call of a kernel in order, before rolling, for a debugger and for messages."""

from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from tilewright.analysis.traces import Form
from tilewright.frontend.tracing.device_loops import OpenLoop
from tilewright.frontend.tracing.launches import CoreNumber
from tilewright.frontend.tracing.sites import CallPath
from tilewright.frontend.tracing.storage import NUMBERS_PER_OPERAND, CallTemplate


class LoggedCall(NamedTuple):
    template: CallTemplate
    core: int
    numbers: Sequence[int]
    """As the roller takes them."""
    values: Sequence[int | None]
    """Those of the variables of its path's loops, where they are integers."""


class CallLog:
    """It is flat, since a kernel may make millions of calls, and is seldom read."""

    def __init__(self) -> None:
        self.paths: dict[CallTemplate, CallPath] = {}
        self._templates: list[CallTemplate] = []
        self._cores = bytearray()
        self._numbers = array("q")
        self._values: list[Sequence[int | None]] = []
        self._marks: list[tuple[int, OpenLoop]] = []

    def mark(self, loop: OpenLoop) -> None:
        """A loop on the device stands in the log twice: before its body, and after it."""
        self._marks.append((len(self._templates), loop))

    def add(
        self, template: CallTemplate, core: int, numbers: list[int], values: Sequence[int | None]
    ) -> None:
        self._templates.append(template)
        self._cores.append(core)
        self._numbers.fromlist(numbers)
        self._values.append(values)

    def follow(self) -> Iterator[LoggedCall | OpenLoop | None]:
        """Gives None whenever it has caught up, and may then be asked again."""
        call = number = mark = 0
        while True:
            if mark < len(self._marks) and self._marks[mark][0] == call:
                yield self._marks[mark][1]
                mark += 1
                continue
            if call == len(self._templates):
                yield None
                continue
            template = self._templates[call]
            numbers = self._numbers[
                number : number + NUMBERS_PER_OPERAND * len(template.view_types)
            ]
            yield LoggedCall(template, self._cores[call], numbers, self._values[call])
            call, number = call + 1, number + len(numbers)

    def iteration(self, form: Form, core: int, turn: int) -> str | None:
        """` (at i = 2)`, for a core's nth call of this form."""
        if turn >= len(calls := self._by_form[form, core]):
            return None
        named = zip(self.paths[calls[turn].template].loops, calls[turn].values, strict=True)
        parts = [
            f"{loop.variable if loop.is_users else 'core'} = {value}"
            for (_, loop), value in named
            if (loop.is_users and type(value) is int) or type(value) is CoreNumber
        ]
        return f" (at {', '.join(parts)})" if parts else ""

    @cached_property
    def _by_form(self) -> dict[tuple[Form, int], list[LoggedCall]]:
        found = defaultdict[tuple[Form, int], list[LoggedCall]](list)
        running = set[OpenLoop]()
        for call in iter(self.follow().__next__, None):
            if isinstance(call, OpenLoop):
                running ^= {call}
            elif not running:  # Otherwise its executions are not its calls.
                found[call.template.form, call.core].append(call)
        return found
