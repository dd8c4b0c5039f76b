"""What a running kernel of this API keeps beside the tracer's recording."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from tilewright.frontend.neuronxcc.independence import IndependenceChecker
from tilewright.frontend.tracing.recording import recording
from tilewright.frontend.tracing.sites import CallPath, CallSite
from tilewright.support.diagnostics import TilewrightError


class LoopBodies:
    """Tells apart the statements that AWS's tracer would, which runs a loop's body only once.

    So all the iterations of a loop, or instances of a grid, come to the same statements. One
    that plain Python repeats within one of them is another each time.
    """

    def __init__(self) -> None:
        self._open: list[tuple[Hashable, dict[Hashable, int]]] = [((), {})]

    def statement(self, site: Hashable) -> Hashable:
        """Names the running one. Call it once for each execution."""
        loop, turns = self._open[-1]
        turns[site] = turns.get(site, 0) + 1
        return loop, site, turns[site]

    def repeated(self, values: Iterable[int], site: Hashable) -> Iterator[int]:
        self._open.append((self.statement(site), {}))
        loop = self._open[-1]
        try:
            for value in values:
                loop[1].clear()
                yield value
        finally:
            self._open.remove(loop)


@dataclass
class Session:
    ignores_addresses: bool
    checker: IndependenceChecker = field(default_factory=lambda: IndependenceChecker(users_line))
    body: LoopBodies = field(default_factory=LoopBodies)
    allocators: dict[Hashable, Any] = field(default_factory=lambda: {})
    """The one that each declaration was first given."""
    grid: tuple[int, ...] = ()
    program: tuple[int, ...] = ()
    """The point of the grid that is running."""
    launched: int = 0
    """The time at which the grid was launched."""
    shared: dict[tuple[CallPath, int], Any] = field(default_factory=lambda: {})
    """What each instance gets when it comes to an allocation in shared HBM for the nth time."""
    turns: Counter[CallPath] = field(default_factory=Counter[CallPath])


SESSION = ContextVar[Session | None]("session", default=None)


def session() -> Session:
    if (found := SESSION.get()) is None:
        raise TilewrightError(
            "this call belongs to the older neuronxcc.nki API, expected it in a kernel under that "
            "API's jit"
        )
    return found


def users_line() -> CallSite | None:
    return recording().users_frame()[1]
