"""Finds accesses by two subcores to one place that nothing puts in order.

Subcores run one after another, so such a kernel would otherwise get one of its possible results.
Each element of a buffer that is written gets a stamp for each kind of access, saying whose it was.
"""

from bisect import bisect_right
from enum import IntEnum, auto
from math import gcd
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation

from tilewright.hardware.numerics import Array
from tilewright.hardware.sparsecore.meshes import Place
from tilewright.interpreter.footprints import Footprint
from tilewright.interpreter.memory import Buffer, View
from tilewright.interpreter.strided import strided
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


class Access(IntEnum):
    READ = auto()
    WRITE = auto()
    ADD = auto()
    """Taken to be atomic, so that adds do not race with each other."""


_VERBS = {Access.READ: "reads", Access.WRITE: "writes", Access.ADD: "adds to"}
CONFLICTS = {
    Access.READ: (Access.WRITE, Access.ADD),
    Access.WRITE: (Access.WRITE, Access.READ, Access.ADD),
    Access.ADD: (Access.WRITE, Access.READ),
}


class _Layer(NamedTuple):
    """An echo is an access that repeats a rival's: a read, an add, or a write of the same value."""

    access: Access
    is_echo: bool = False


class _Stamps:
    """One layer of one buffer. Each cell covers `_unit` bytes, and 0 means nobody."""

    def __init__(self, buffer: Buffer, unit: int) -> None:
        self._unit = gcd(unit, buffer.element_type.size)
        self._cells: Array = np.zeros(buffer.byte_count // self._unit, np.uint8)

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


class _Log:
    """The accesses to a buffer while it is only read, or only written in separate dense pieces.

    Most buffers stay that way, and never need stamps.
    """

    def __init__(self) -> None:
        self.entries: list[tuple[Footprint, Access, Author]] = []
        self.writes: list[int] = []
        """The first byte and the end of each piece, in order."""

    def admits(self, part: Footprint, access: Access) -> bool:
        edges = self.writes
        if access is Access.READ:
            return not edges
        is_piece = access is Access.WRITE and part.is_dense and part.rows is None
        if not is_piece or (self.entries and not edges):
            return False
        at = bisect_right(edges, part.start)
        if at % 2 or (at < len(edges) and edges[at] < part.end):
            return False
        edges[at:at] = part.start, part.end
        return True


class Ledger:
    """The accesses of one run of a kernel to memory that several subcores reach."""

    def __init__(self) -> None:
        self._authors: list[Author] = []
        """Stamp n is the author at n - 1."""
        self._numbers: dict[Author, int] = {}
        self._stamps: dict[Buffer, dict[_Layer, _Stamps]] = {}
        self._logs: dict[Buffer, _Log] = {}

    @property
    def written(self) -> set[Buffer]:
        return {*self._stamps, *(buffer for buffer, log in self._logs.items() if log.writes)}

    @property
    def touched(self) -> set[Buffer]:
        return {*self._stamps, *self._logs}

    def record(
        self, part: Footprint, access: Access, author: Author, source: Footprint | None = None
    ) -> None:
        """Checks and notes an access before it is made. A write's `source` may excuse it."""
        buffer = part.buffer
        if buffer not in self._stamps:
            if (log := self._logs.get(buffer)) is None:
                log = self._logs[buffer] = _Log()
            if log.admits(part, access):
                log.entries.append((part, access, author))
                return
            self._stamps[buffer] = {}
            for entry in self._logs.pop(buffer).entries:
                self._note(*entry)
        for other in CONFLICTS[access]:
            self._check(part, access, author, source, _Layer(other))
            # A reader that can rely on a write loses nothing by its echo, which is equal.
            if (access, other) != (Access.READ, Access.WRITE):
                self._check(part, access, author, source, _Layer(other, is_echo=True))
        self._note(part, access, author)

    def _check(
        self,
        part: Footprint,
        access: Access,
        author: Author,
        source: Footprint | None,
        layer: _Layer,
    ) -> None:
        if (rivals := self._rivals(part, layer, author)) is None:
            return
        if source is not None and layer.access is not Access.ADD:
            rivals &= part.differs_from(source)[..., np.newaxis]
        elif (access, layer.access) == (Access.READ, Access.WRITE):
            rivals &= ~self._is_echoed(part, author)
        if rivals.any():
            raise self._race(part, access, layer, author, rivals)

    def _cells(self, part: Footprint, layer: _Layer) -> Array | None:
        stamps = self._stamps[part.buffer].get(layer)
        return None if stamps is None else part.pick(stamps.of(part.view))

    def _rivals(self, part: Footprint, layer: _Layer, author: Author) -> Array | None:
        """A mask of the cells whose stamp races with `author`, or None if none does."""
        cells = self._cells(part, layer)
        if cells is None or not (last := int(cells.max(initial=0))):
            return None
        if cells.min() == last:
            return cells == last if self._authors[last - 1].races(author) else None
        is_rival = np.zeros(last + 1, np.bool_)
        is_rival[cells] = True
        for number in np.flatnonzero(is_rival).tolist():
            is_rival[number] = number > 0 and self._authors[number - 1].races(author)
        return is_rival.take(cells) if is_rival.any() else None

    def _is_echoed(self, part: Footprint, author: Author) -> Array:
        """Where a write that `author` can rely on has the value of those that it cannot."""
        echoes = _Layer(Access.WRITE, is_echo=True)
        if (cells := self._cells(part, echoes)) is None:
            return np.array(False)
        rivals = self._rivals(part, echoes, author)
        echoed = cells != 0 if rivals is None else (cells != 0) & ~rivals
        return echoed.all(axis=-1, keepdims=True)

    def _note(self, part: Footprint, access: Access, author: Author) -> None:
        """A rival's stamp stays, since this subcore's later accesses race with it too."""
        if (number := self._numbers.get(author)) is None:
            self._authors.append(author)
            number = self._numbers[author] = len(self._authors)
        firsts, echoes = _Layer(access), _Layer(access, is_echo=True)
        rivals = self._rivals(part, firsts, author)
        self._stamp(part, firsts, number, kept=rivals)
        if rivals is not None and rivals.all():
            self._stamp(part, echoes, number)
            return
        if echoes in self._stamps[part.buffer]:
            # What they echoed has been replaced.
            self._stamp(part, echoes, 0, kept=self._rivals(part, echoes, author))
        if rivals is not None:
            self._stamp(part, echoes, number, kept=~rivals)

    def _stamp(
        self, part: Footprint, layer: _Layer, number: int, kept: Array | None = None
    ) -> None:
        view, layers = part.view, self._stamps[part.buffer]
        if layer not in layers:
            layers[layer] = _Stamps(view.buffer, view.element_type.size)
        cells = layers[layer].of(view, number)
        stamps = number if kept is None else np.where(kept, part.pick(cells), number)
        cells[... if part.rows is None else part.rows] = stamps

    def _race(
        self, part: Footprint, access: Access, layer: _Layer, author: Author, rivals: Array
    ) -> TilewrightError:
        cells, other = self._cells(part, layer), layer.access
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
