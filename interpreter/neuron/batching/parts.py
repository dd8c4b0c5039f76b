"""The elements that an operand reaches in all the iterations of a batch, as one strided pattern."""

from collections.abc import Iterable, Mapping, Sequence
from math import prod
from typing import NamedTuple

from tilewright.analysis.indices import Axis
from tilewright.analysis.traces import Allocation
from tilewright.hardware.element_types import ElementType
from tilewright.hardware.strides import Pair, coalesce, row_major_steps
from tilewright.interpreter.memory import Buffer, View
from tilewright.interpreter.neuron.batching.nests import DeclinedError


class Part(NamedTuple):
    tensor: Buffer | Allocation
    """An allocation stands for a tile that the nest makes, until it has a layout."""
    element_type: ElementType
    """With a layout, it may differ from the buffer's, whose elements are then still to round."""
    offset: int
    pairs: tuple[Pair, ...]
    moves: Mapping[Axis, int]
    """A lane is the axis of a loop's iterations. This has the step along each that has one."""

    @property
    def size(self) -> int:
        """In one iteration."""
        return prod(pair.length for pair in self.pairs)

    def along(self, lanes: Iterable[Axis]) -> list[Pair]:
        return [Pair(self.moves.get(lane, 0), lane.extent) for lane in lanes]

    def from_iteration(self, lane: Axis, first: int, taken: Axis) -> "Part":
        """With a new lane, which goes on from this position of the old one."""
        step = self.moves.get(lane, 0)
        return self._replace(offset=self.offset + first * step, moves={**self.moves, taken: step})

    def view(self, pairs: Sequence[Pair], buffer: Buffer | None = None) -> View:
        """From its first element, in its own buffer or in one that stands in for its tile."""
        found = buffer or self.tensor
        assert isinstance(found, Buffer)
        shape, steps = tuple(p.length for p in pairs), tuple(p.step for p in pairs)
        return View(found, found.element_type, self.offset, shape, steps)

    def reached(self, buffer: Buffer | None = None) -> View:
        """All its elements, in every iteration."""
        return self.view([*self.along(self.moves), *self.pairs], buffer)

    def grouped(self, *sizes: int) -> list[list[Pair]]:
        """Its pattern as if reshaped to these sizes, with the pairs that walk each."""
        rest, groups = list(coalesce(self.pairs)), list[list[Pair]]()
        for size in reversed(sizes):
            groups.insert(0, [])
            while size > 1:
                step, length = rest.pop()
                if max(size, length) % (taken := min(size, length)):
                    raise DeclinedError("has an operand whose axes do not split so")
                if taken < length:
                    rest.append(Pair(step * taken, length // taken))
                groups[0].insert(0, Pair(step, taken))
                size //= taken
        return groups

    def through(self, layout: "Part") -> "Part":
        """The same elements, given the part that holds their whole tile, in the tile's order.

        A position in the tile is a number whose digits are the layout's axes. The result is
        strided so long as no step of this pattern carries from one digit into the next.
        """
        is_whole = coalesce(self.pairs) == (Pair(1, layout.size),)
        if is_whole and not self.moves:
            return layout
        digits = coalesce(layout.pairs)
        units = row_major_steps([digit.length for digit in digits])
        first = [self.offset // unit % d.length for unit, d in zip(units, digits, strict=True)]
        lowest, highest = first.copy(), first.copy()

        def mapped(step: int, length: int) -> list[Pair]:
            if not step or length == 1:
                return [Pair(0, length)]
            at = next(at for at, unit in enumerate(units) if unit <= abs(step))
            pace, spare = divmod(step, units[at])
            taken = min(length, (digits[at].length - 1) // abs(pace) + 1)
            if spare or taken == 1 or length % taken:
                raise DeclinedError("steps unevenly through a layout")
            (highest if pace > 0 else lowest)[at] += pace * (taken - 1)
            outer = mapped(step * taken, length // taken) if taken < length else []
            return [*outer, Pair(pace * digits[at].step, taken)]

        pairs = tuple(found for pair in self.pairs for found in mapped(*pair))
        lanes = {lane: mapped(step, lane.extent) for lane, step in self.moves.items()}
        carries = any(high >= d.length for high, d in zip(highest, digits, strict=True))
        if carries or min(lowest) < 0 or any(len(found) > 1 for found in lanes.values()):
            raise DeclinedError("is not strided in a layout")
        moves = {
            **layout.moves,
            **{lane: pair.step for lane, (pair,) in lanes.items() if pair.step},
        }
        offset = layout.offset + sum(at * d.step for at, d in zip(first, digits, strict=True))
        return Part(layout.tensor, layout.element_type, offset, pairs, moves)
