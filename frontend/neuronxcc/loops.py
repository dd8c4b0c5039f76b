"""The ranges of loops. AWS's compiler traces a body only once, except in `static_range`."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from typing import Any, cast

from tilewright.dialects.neuron.ranges import RangeKind
from tilewright.frontend.neuronxcc.compiler import NoReorder
from tilewright.frontend.neuronxcc.session import SESSION, users_line
from tilewright.frontend.nki.grid import bounded


class SequentialRange(Sequence[int]):
    def __init__(self, *args: int, directives: Any = None, **_: Any) -> None:
        self._values = bounded(range(*args))
        given = cast(
            Iterable[Any], directives if isinstance(directives, Iterable) else [directives]
        )
        self._ordering = next((d for d in given if isinstance(d, NoReorder)), nullcontext())

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, key: Any) -> Any:
        return cast(Any, self._values[key])

    def __iter__(self) -> Iterator[int]:
        if (state := SESSION.get()) is None:
            yield from self._values
            return
        with self._ordering:
            yield from state.body.repeated(self._checked(), users_line())

    def _checked(self) -> Iterable[int]:
        return self._values


class AffineRange(SequentialRange):
    """Its iterations promise to be independent."""

    def _checked(self) -> Iterable[int]:
        if (state := SESSION.get()) is None or len(self) < 2:
            return self._values
        _mark_loop(RangeKind.AFFINE)
        promise = "affine_range promises independent iterations"
        location = (site := users_line()) and site.location
        return state.checker.iterations(self._values, location, promise, "use nl.sequential_range")


class StaticRange(SequentialRange):
    """Its iterations are separate statements."""

    def __iter__(self) -> Iterator[int]:
        if SESSION.get() is not None:
            _mark_loop(RangeKind.STATIC)
        yield from self._values


def _mark_loop(kind: RangeKind) -> None:
    """The one that is fetching its first value."""
    if (site := users_line()) and site.loops:
        site.loops[-1].kind = kind
