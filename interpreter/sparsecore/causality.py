"""Which epochs of a kernel's subcores are ordered in every run, and not just in the one made.

A wait may have been ended by one signal, when another that was sent later would have done as well.
So the log of signals, waits and barriers is replayed with one subcore held back and the others free
to run. An epoch that they cannot reach meanwhile must follow the held one. Each semaphore has only
one waiter, so the order in which the others run does not change how far they get.
"""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from tilewright.interpreter.races import Event, Member


class Change(NamedTuple):
    """A signal adds to a semaphore, and a wait takes from it."""

    semaphore: Hashable
    amount: int
    owner: Member


class Causality:
    def __init__(self, logs: Mapping[Member, Sequence[Change | None]]) -> None:
        """Each log has what ended each of a subcore's epochs. None is a barrier."""
        self._logs = logs
        self._reaches = cache(self._replay)

    def is_concurrent(self, earlier: Event, later: Event) -> bool:
        if earlier.subcore == later.subcore:
            return False
        return self._reaches(earlier.subcore)[earlier.epoch][later.subcore] >= later.epoch

    def _replay(self, held: Member) -> list[dict[Member, int]]:
        """For each of its epochs, the last that each subcore can reach before that one ends."""
        epochs, counts = dict.fromkeys(self._logs, 0), Counter[Hashable]()
        reaches: list[dict[Member, int]] = []

        def can_pass(member: Member) -> bool:
            return epochs[member] < (len(reaches) if member == held else len(self._logs[member]))

        def advance(member: Member) -> list[Member]:
            """Ends its epoch if it can, and gives those that may then go on."""
            if (change := self._logs[member][epochs[member]]) is None:
                passing = woken = [peer for peer in epochs if peer.core == member.core]
                if not all(can_pass(p) and self._logs[p][epochs[p]] is None for p in passing):
                    return []
            elif counts[change.semaphore] + change.amount < 0:
                return []
            else:
                counts[change.semaphore] += change.amount
                passing, woken = [member], [member, change.owner]
            for peer in passing:
                epochs[peer] += 1
            return woken

        ready = list(epochs)
        for _ in range(len(self._logs[held]) + 1):
            while ready:
                if can_pass(member := ready.pop()):
                    ready += advance(member)
            reaches.append(dict(epochs))
            ready = [held]
        return reaches
