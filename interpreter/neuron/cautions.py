"""Warnings that only a run can give."""

from collections.abc import Iterable

from tilewright.interpreter.neuron.actions import Action
from tilewright.support.diagnostics import Diagnostic, Location, warn


class _Given(set[tuple[Location | None, str]]):
    """The places and topics that have had their one warning."""


def warn_once(
    action: Action, message: str, topic: str = "", notes: Iterable[Diagnostic] = ()
) -> None:
    """At the instruction's line, however often that runs on a core."""
    given, key = action.core.state(_Given), (action.site.location, topic or message)
    if key not in given:
        warn(message, action.site.location, notes)
        given.add(key)  # Not if the handler has refused it, as a batch's does.
