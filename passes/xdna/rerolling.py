"""Loop rerolling: folds the repeats in a line of bundles into loops.

The code then issues the same operations in the same cycles, as loop control only takes idle slots.
The core has one hardware loop, which the innermost use. One around them counts in an `r` register
and ends with `jnz`. What does not repeat exactly is left as the prologue and the epilogue.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, groupby
from typing import NamedTuple

from xdsl.dialects.builtin import LocationAttr

from tilewright.hardware.tiling import ceil_divide
from tilewright.hardware.xdna.bundles import FULL_BUNDLE_BYTES, LOOP_SETUP_BYTES, bundle_bytes
from tilewright.hardware.xdna.instructions import Instruction, Label
from tilewright.hardware.xdna.opcodes import OPCODES, RET, Slot
from tilewright.hardware.xdna.registers import LOOP_COUNT, LOOP_END, LOOP_START, Register

_SHORTEST_BODY = LOOP_SETUP_BYTES // FULL_BUNDLE_BYTES + 1
_LAST = "_last"
_LONG_MOVE, _ADD, _BRANCH = (OPCODES[name] for name in ("movxm", "add", "jnz"))


@dataclass(frozen=True)
class Bundle:
    operations: tuple[Instruction[Register], ...] = ()
    locations: tuple[LocationAttr | None, ...] = field(default=(), compare=False)
    labels: tuple[str, ...] = ()

    @property
    def slots(self) -> set[Slot]:
        return {slot for operation in self.operations for slot in operation.opcode.slots}

    def is_free_for(self, slots: Collection[Slot]) -> bool:
        return self.slots.isdisjoint(slots)

    def plus(
        self, operation: Instruction[Register], location: LocationAttr | None = None
    ) -> "Bundle":
        return Bundle((*self.operations, operation), (*self.locations, location), self.labels)

    def labelled(self, label: str) -> "Bundle":
        return replace(self, labels=(*self.labels, label))


class _Repeat(NamedTuple):
    start: int
    end: int
    period: int

    @property
    def times(self) -> int:
        return (self.end - self.start) // self.period


def reroll(
    bundles: Sequence[Bundle], intervals: Collection[int], counters: Sequence[Register]
) -> list[Bundle]:
    """`intervals` are the periods to look for, and `counters` registers that nothing uses."""
    periods = sorted({interval * ceil_divide(_SHORTEST_BODY, interval) for interval in intervals})
    return _Reroller(periods).roll(list(bundles), counters)


def least_sizes(bundles: Sequence[Bundle]) -> list[int]:
    """In bytes. Each label is aligned, and each hardware loop's end is far from its setup."""
    sizes, aligned = [bundle_bytes(bundle.slots) for bundle in bundles], 0
    for at, bundle in enumerate(bundles):
        if not bundle.labels:
            continue
        if any(label.endswith(_LAST) for label in bundle.labels):
            sizes[at + 1 - _SHORTEST_BODY : at + 1] = [FULL_BUNDLE_BYTES] * _SHORTEST_BODY
        # Filling bundles aligns it at the latest when all since the last label are full.
        full = at
        while sum(sizes[aligned:at]) % FULL_BUNDLE_BYTES:
            full -= 1
            sizes[full] = FULL_BUNDLE_BYTES
        aligned = at
    return sizes


class _Reroller:
    def __init__(self, periods: Sequence[int]) -> None:
        self._periods, self._numbers = periods, count()

    def roll(self, bundles: list[Bundle], counters: Sequence[Register]) -> list[Bundle]:
        for repeat in self._repeats(bundles):
            is_nest = bool(counters and self._repeats(bundles[repeat.start :][: repeat.period]))
            for start in range(repeat.start, repeat.end - 2 * repeat.period + 1):
                if code := self._fold(bundles, repeat._replace(start=start), counters, is_nest):
                    return code
        return bundles

    def _repeats(self, bundles: Sequence[Bundle]) -> list[_Repeat]:
        """The one that saves most comes first."""
        numbers: dict[Bundle, int] = {}
        line, found = [numbers.setdefault(b, len(numbers)) for b in bundles], list[_Repeat]()
        for period in self._periods:
            start = 0
            for is_alike, run in groupby(map(int.__eq__, line, line[period:])):
                length = len(list(run))
                if is_alike and length >= period:
                    found.append(_Repeat(start, start + length + period, period))
                start += length
        return sorted(found, key=lambda repeat: (1 - repeat.times) * repeat.period)

    def _fold(
        self, bundles: list[Bundle], repeat: _Repeat, counters: Sequence[Register], is_nest: bool
    ) -> list[Bundle] | None:
        """Unless the slots for its control are taken."""
        before, body = bundles[: repeat.start], bundles[repeat.start :][: repeat.period]
        idle = [at for at, bundle in enumerate(before) if bundle.is_free_for(_LONG_MOVE.slots)]
        branch = len(body) - RET.latency
        counting = [at for at in range(branch) if body[at].is_free_for(_ADD.slots)]
        can_branch = counting and body[branch].is_free_for(_BRANCH.slots)
        if not (idle and can_branch if is_nest else len(idle) >= 3):
            return None
        number = next(self._numbers)
        first, last = f".Lloop{number}", f".Lloop{number}{_LAST}"
        if is_nest:
            counter, *others = counters
            setups = [(counter, repeat.times)]
            body[branch] = body[branch].plus(Instruction(_BRANCH, None, (counter, Label(first))))
            body[counting[-1]] = body[counting[-1]].plus(Instruction(_ADD, counter, (counter, -1)))
            body = [*self.roll(body[: counting[-1]], others), *body[counting[-1] :]]
        else:
            setups = [
                (LOOP_START, Label(first)),
                (LOOP_END, Label(last)),
                (LOOP_COUNT, repeat.times),
            ]
            body[-1] = body[-1].labelled(last)
        body[0], idle = body[0].labelled(first), idle[-len(setups) :]
        for at, (register, value) in zip(idle, setups, strict=True):
            before[at] = before[at].plus(Instruction(_LONG_MOVE, register, (value,)))
        after = self.roll(bundles[repeat.start + repeat.times * repeat.period :], counters)
        return [*self.roll(before[: idle[0]], counters), *before[idle[0] :], *body, *after]
