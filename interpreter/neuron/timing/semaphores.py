"""The waits that no operand shows: those of `depends_on`, and for a register to be loaded."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import starmap

from tilewright.analysis.regions import Cell
from tilewright.hardware.neuron.isa.registers import RegisterLoad
from tilewright.interpreter.neuron.timing.record import Work
from tilewright.interpreter.neuron.timing.tasks import Task

_REGISTERS = "the sequencers' registers"


class Semaphores:
    def __init__(self, works: Iterable[Work]) -> None:
        self._signals: dict[Work, list[Hashable]] = {}
        for work in works:
            label = work.site.ordering.label
            is_load = isinstance(work.site.instruction, RegisterLoad)
            self._signals[work] = [*[label] * (label is not None), *[_REGISTERS] * is_load]
        self._has_signals = any(self._signals.values())
        # Each signal is a new cell, so that it waits for nothing that awaited the one before.
        self._latest = defaultdict[int, dict[Hashable, Cell[float]]](dict)

    def cells(self, cores: Iterable[int]) -> list[Cell[float]]:
        return [cell for core in cores for cell in self._latest[core].values()]

    def added_to(self, works: Sequence[Work], tasks: Iterable[Task]) -> Iterable[Task]:
        return starmap(self._add, zip(works, tasks, strict=True)) if self._has_signals else tasks

    def _add(self, work: Work, task: Task) -> Task:
        own = self._latest[work.core]
        awaited = [own[key] for key in (_REGISTERS, *work.site.ordering.producers) if key in own]
        raised = {key: Cell(0.0, 0.0, []) for key in self._signals[work]}
        own |= raised
        return task._replace(reads=[*task.reads, *awaited], writes=[*task.writes, *raised.values()])
