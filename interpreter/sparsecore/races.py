"""Finds accesses by two subcores to one place that nothing puts in order.

Subcores run one after another, so such a kernel would otherwise get one of its possible results.
Each element of a buffer that is written gets a stamp for each kind of access, saying whose it was.
"""

from collections import defaultdict
from enum import Enum, auto
from math import gcd, prod
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation

from tilewright.hardware.numerics import Array
from tilewright.hardware.sparsecore.meshes import Place
from tilewright.interpreter.footprints import Footprint, differ
from tilewright.interpreter.memory import Buffer, View, strided
from tilewright.support.diagnostics import TilewrightError, note
from tilewright.support.locations import location_of


class Author(NamedTuple):
    """Who makes an access, and when."""

    place: Place
    barriers: int
    """How many it has passed."""
    op: Operation

    def races(self, other: "Author") -> bool:
        is_same_core = self.place.core == other.place.core
        return self.place != other.place and (not is_same_core or self.barriers == other.barriers)


class Access(Enum):
    READ = auto()
    WRITE = auto()
    ADD = auto()
    """Taken to be atomic, so that adds do not race with each other."""
    ECHO = auto()
    """A write of what another subcore has written there too."""


_VERBS = {Access.READ: "reads", Access.WRITE: "writes", Access.ADD: "adds to"}
_CONFLICTS = {
    Access.READ: (Access.WRITE, Access.ADD),
    Access.WRITE: (Access.WRITE, Access.READ, Access.ADD),
    Access.ADD: (Access.WRITE, Access.READ),
}


class _Stamps:
    """One kind of access to one buffer. Each cell covers `_unit` bytes, and 0 means nobody."""

    def __init__(self, buffer: Buffer, unit: int) -> None:
        self._unit = gcd(unit, buffer.element_type.size)
        count = prod(buffer.shape) * buffer.element_type.size // self._unit
        self._cells: Array = np.zeros(count, np.uint8)

    def of(self, view: View, largest: int = 0) -> Array:
        """The view's cells, with room for the stamp `largest`, and a last axis for an element's."""
        size = view.element_type.size
        if size < self._unit:
            self._cells, self._unit = np.repeat(self._cells, self._unit // size), size
        if largest >> 8 * self._cells.itemsize:
            self._cells = self._cells.astype(np.min_scalar_type(largest))
        each = size // self._unit
        steps = (*(step * each for step in view.steps), 1)
        return strided(
            self._cells, self._cells.dtype, view.offset * each, (*view.shape, each), steps
        )


class Ledger:
    """The accesses of one run of a kernel to memory that several subcores reach."""

    def __init__(self) -> None:
        self._authors: list[Author] = []
        """Stamp n is the author at n - 1."""
        self._numbers: dict[Author, int] = {}
        self._stamps: dict[Buffer, dict[Access, _Stamps]] = {}
        self._unstamped = defaultdict[Buffer, list[tuple[Footprint, Author]]](list)
        """The reads of each buffer that nobody has written yet. Most stay that way."""

    @property
    def written(self) -> set[Buffer]:
        return set(self._stamps)

    @property
    def only_read(self) -> set[Buffer]:
        return set(self._unstamped)

    def record(
        self, part: Footprint, access: Access, author: Author, values: Array | None = None
    ) -> None:
        """Checks and notes an access before it is made. A write's `values` may excuse it."""
        buffer = part.view.buffer
        if buffer not in self._stamps:
            if access is Access.READ:
                self._unstamped[buffer].append((part, author))
                return
            self._stamps[buffer] = {}
            for earlier, reader in self._unstamped.pop(buffer, ()):
                self._stamp(earlier, Access.READ, reader)
        for other in _CONFLICTS[access]:
            if (rivals := self._rivals(part, other, author)) is None:
                continue
            if values is not None and other is not Access.ADD:
                rivals &= differ(part.load(), values)[..., np.newaxis]
            elif (access, other) == (Access.READ, Access.WRITE):
                rivals &= ~self._is_echoed(part, author)
            if rivals.any():
                raise self._race(part, access, other, author, rivals)
            if access is other:
                self._stamp(part, Access.ECHO, author)
        self._stamp(part, access, author)

    def _cells(self, part: Footprint, access: Access) -> Array | None:
        stamps = self._stamps[part.view.buffer].get(access)
        return None if stamps is None else part.pick(stamps.of(part.view))

    def _rivals(self, part: Footprint, access: Access, author: Author) -> Array | None:
        """A mask of the cells whose stamp races with `author`, or None if none does."""
        cells = self._cells(part, access)
        if cells is None or not (last := int(cells.max(initial=0))):
            return None
        present = [last] if cells.min() == last else np.unique(cells).tolist()
        racing = [
            number for number in present if number and self._authors[number - 1].races(author)
        ]
        return np.isin(cells, racing) if racing else None

    def _is_echoed(self, part: Footprint, author: Author) -> Array:
        """Where a write that `author` can rely on has the value of those that it cannot."""
        if (cells := self._cells(part, Access.ECHO)) is None:
            return np.array(False)
        rivals = self._rivals(part, Access.ECHO, author)
        echoed = cells != 0 if rivals is None else (cells != 0) & ~rivals
        return echoed.all(axis=-1, keepdims=True)

    def _stamp(self, part: Footprint, access: Access, author: Author) -> None:
        if (number := self._numbers.get(author)) is None:
            self._authors.append(author)
            number = self._numbers[author] = len(self._authors)
        view, kinds = part.view, self._stamps[part.view.buffer]
        if access not in kinds:
            kinds[access] = _Stamps(view.buffer, view.element_type.size)
        cells = kinds[access].of(view, number)
        # A rival's stamp stays, since this subcore's later accesses race with it too.
        rivals = None if access is Access.ECHO else self._rivals(part, access, author)
        stamps = number if rivals is None else np.where(rivals, part.pick(cells), number)
        cells[... if part.rows is None else part.rows] = stamps

    def _race(
        self, part: Footprint, access: Access, other: Access, author: Author, rivals: Array
    ) -> TilewrightError:
        cells = self._cells(part, other)
        assert cells is not None
        rival = self._authors[int(cells[rivals][0]) - 1]
        if access is other:
            clash = f"where {rival.place} writes another value, expected equal values or"
        else:
            clash = f"which {rival.place} {_VERBS[other]}, expected"
        is_same_core = rival.place.core == author.place.core
        remedy = "a barrier between them" if is_same_core else "each core to keep to its own part"
        return TilewrightError(
            f"{_VERBS[access]} {part.first(rivals)}, {clash} {remedy}",
            notes=[note(f"{rival.place} {_VERBS[other]} it here", location_of(rival.op))],
        )
