"""The ranges of loops. AWS's compiler traces a body only once, except in `static_range`."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, cast

from tilewright.dialects.neuron.ranges import RangeKind
from tilewright.frontend.neuronxcc.compiler import NoReorder
from tilewright.frontend.neuronxcc.session import SESSION, Session, users_line
from tilewright.frontend.nki.grid import bounded
from tilewright.frontend.tracing.sites import CallSite


class SequentialRange(Sequence[int]):
    def __init__(self, *args: int, directives: Any = None, **_: Any) -> None:
        self._values = bounded(range(*args))
        self._ordering = nullcontext() if directives is None else _ordering_among(directives)

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, key: Any) -> Any:
        return cast(Any, self._values[key])

    def __iter__(self) -> Iterator[int]:
        if (state := SESSION.get()) is None:
            yield from self._values
            return
        with self._ordering:
            yield from state.body.repeated(self._checked(state, site := users_line()), site)

    def _checked(self, state: Session, site: CallSite | None) -> Iterable[int]:
        return self._values


class AffineRange(SequentialRange):
    """Its iterations promise to be independent."""

    def _checked(self, state: Session, site: CallSite | None) -> Iterable[int]:
        if len(self._values) < 2:
            return self._values
        _mark_loop(site, RangeKind.AFFINE)
        promise, location = "affine_range promises independent iterations", site and site.location
        return state.checker.iterations(self._values, location, promise, "use nl.sequential_range")


class StaticRange(SequentialRange):
    """Its iterations are separate statements."""

    def __iter__(self) -> Iterator[int]:
        if SESSION.get() is not None:
            _mark_loop(users_line(), RangeKind.STATIC)
        yield from self._values


def _ordering_among(directives: Any) -> AbstractContextManager[object]:
    given = cast(Iterable[Any], directives if isinstance(directives, Iterable) else [directives])
    return next((each for each in given if isinstance(each, NoReorder)), nullcontext())


def _mark_loop(site: CallSite | None, kind: RangeKind) -> None:
    """The one that is fetching its first value."""
    if site and site.loops:
        site.loops[-1].kind = kind
