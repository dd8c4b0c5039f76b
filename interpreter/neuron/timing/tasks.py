"""Turns executions into what the scheduler plays: the cells that each reads and writes.

This is `analysis/dependence.py` for a run, where every address is known and a cell holds times.
A task that runs often keeps its cells for the whole run, so those of a loop are made once. Any
other finds its cells when its turn comes, and the scoreboard may then merge them away.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from math import inf
from typing import NamedTuple, TypeAlias

from tilewright.analysis.regions import Cell, Cover, Region, Scoreboard, bounding_box, tile_spans
from tilewright.dialects.neuron.options import CompilerOptions
from tilewright.hardware.neuron.costs import Cost
from tilewright.hardware.neuron.instructions import Engine
from tilewright.hardware.neuron.isa.meetings import CoreBarrier
from tilewright.hardware.neuron.parameters import Role
from tilewright.hardware.neuron.tiles import Memory
from tilewright.interpreter.memory import Home
from tilewright.interpreter.neuron.timing.ports import Port
from tilewright.interpreter.neuron.timing.record import RecordedView, Work
from tilewright.interpreter.neuron.timing.usage import Usage, usage_key, usage_of

_OFTEN = 16
"""How many executions make a task worth keeping."""
_FEW_REGIONS = 1024
"""With no more than this, cells stay few without merging, and every task is kept."""
_TICKS_PER_NS = 2**16
"""Sums of whole ticks are exact for two minutes, so a loop plays alike whenever it starts."""

_Positions: TypeAlias = tuple[Sequence[int], Sequence[int]]


class Task(NamedTuple):
    """A cell's `written` is when its last write ends, and `read` when its last read does."""

    reads: Sequence[Cell[float]]
    writes: Sequence[Cell[float]]
    overlap: float
    """How long before an earlier write to its output ends it may start. Matmuls follow one another
    into a bank without waiting for the array to drain, and one core's barrier waits for no other.
    """
    ports: Sequence[Port]
    sequences: Sequence[Cell[float]]
    """For each, `written` is when the next may start, and `read` the position of the last."""
    is_dma: bool
    generator: Port | None
    issue: float
    cost: Cost


@dataclass(eq=False, slots=True)
class _Template:
    """Executions that differ at most in operands that hold nothing up."""

    usage: Usage
    regions: Sequence[Region | None]
    """For each operand."""
    executions: int = 0
    task: Task | None = None


class TaskGraph(NamedTuple):
    counts: Mapping[Work, int]
    usages: Mapping[Work, Usage]
    ports: Mapping[Region, Sequence[int]]
    """The numbers of the ports in each of the usages' regions."""
    port_count: int
    ordered: Collection[Home]
    """The tensors in HBM that may hold something up."""


class Tasks:
    """The cells and ports of one play of a run."""

    def __init__(self, plan: TaskGraph) -> None:
        self._plan, self._board = plan, Scoreboard(0.0)
        self._ports = [Port() for _ in range(plan.port_count)]
        self._sequences = [Cell(0.0, -1.0, []) for _ in self._ports]
        self._positions, self._resources = cache(_read_and_written), cache(self._find_resources)
        self._open_for_good = cache(self._board.open)
        self._templates, region_count = self._find_templates()
        self._often = 1 if region_count <= _FEW_REGIONS else _OFTEN

    def of(self, works: Iterable[Work]) -> Iterator[Task]:
        """Each must be played before the next is asked for."""
        for template in map(self._templates.__getitem__, works):
            if task := template.task:
                yield task
            elif template.executions >= self._often:
                yield self._keep(template)
            else:
                task, reads, writes = self._open(template, self._board.open)
                yield task
                self._board.close(reads, is_written=False)
                self._board.close(writes, is_written=True)

    def kept(self, works: Iterable[Work]) -> list[Task]:
        """The distinct tasks of these. They are kept from now on."""
        templates = dict.fromkeys(map(self._templates.__getitem__, works))
        return [template.task or self._keep(template) for template in templates]

    def clear(self, tensor: Home) -> None:
        self._board.clear(tensor)

    def _keep(self, template: _Template) -> Task:
        template.task = self._open(template, self._open_for_good)[0]
        return template.task

    def _open(
        self, template: _Template, find: Callable[..., Cover[float]]
    ) -> tuple[Task, Cover[float], Cover[float]]:
        usage, regions = template.usage, template.regions
        read, written = self._positions(usage)
        awaited, signalled = ((), usage.meeting) if usage.is_signal else (usage.meeting, ())
        reads = find(*[region for at in read if (region := regions[at])], *awaited)
        writes = find(*[region for at in written if (region := regions[at])], *signalled)
        return Task(reads.cells, writes.cells, *self._resources(usage)), reads, writes

    def _find_resources(
        self, usage: Usage
    ) -> tuple[float, Sequence[Port], Sequence[Cell[float]], bool, Port | None, float, Cost]:
        engine, numbers, cost = usage.site.engine, self._plan.ports, Cost(*map(_ticks, usage.cost))
        overlap = cost.write_drain if engine is Engine.TENSOR else 0
        return (
            inf if isinstance(usage.site.instruction, CoreBarrier) else overlap,
            [self._ports[number] for port in usage.ports for number in numbers[port]],
            [self._sequences[number] for each in usage.sequences for number in numbers[each]],
            engine is Engine.DMA,
            usage.generator and self._ports[numbers[usage.generator][0]],
            _ticks(usage.issue_ns),
            cost,
        )

    def _find_templates(self) -> tuple[Mapping[Work, _Template], int]:
        """Each execution's, and how many distinct regions they have."""
        regions, templates = dict[RecordedView, Region](), dict[object, _Template]()

        def region(operand: RecordedView) -> Region | None:
            if operand.home.memory is Memory.HBM and operand.home not in self._plan.ordered:
                return None
            return regions.get(operand) or regions.setdefault(operand, _region(operand))

        found: dict[Work, _Template] = {}
        for work, usage in self._plan.usages.items():
            key = usage, tuple(map(region, work.operands))
            found[work] = templates.get(key) or templates.setdefault(key, _Template(*key))
            found[work].executions += self._plan.counts[work]
        return found, len(set(regions.values()))


def plan(
    counts: Mapping[Work, int], ordered: Collection[Home], options: CompilerOptions
) -> TaskGraph:
    """`counts` says how often each was executed."""
    keys = {work: usage_key(work) for work in counts}
    found = {key: usage_of(work, options) for key, work in {k: w for w, k in keys.items()}.items()}
    board = Scoreboard(None)
    held = (each for u in found.values() for each in (*u.ports, *u.sequences, u.generator))
    regions = dict.fromkeys(filter(None, held))
    covers, numbers = list(map(board.open, regions)), dict[Cell[None], int]()
    ports = {
        cover.regions[0]: [numbers.setdefault(cell, len(numbers)) for cell in cover.cells]
        for cover in covers
    }
    usages = {work: found[key] for work, key in keys.items()}
    return TaskGraph(counts, usages, ports, len(numbers), ordered)


def _ticks(time_ns: float) -> float:
    return round(time_ns * _TICKS_PER_NS) / _TICKS_PER_NS


def _read_and_written(usage: Usage) -> _Positions:
    if isinstance(usage.site.instruction, CoreBarrier):
        return ([0], []) if usage.is_signal else ([], [0])
    roles = list(usage.site.instruction.roles.values())
    # The array adds onto PSUM as it drains, so a matmul need not wait to read its dst.
    reading = (Role.IN,) if usage.site.engine is Engine.TENSOR else (Role.IN, Role.IN_OUT)
    return (
        [position for position, role in enumerate(roles) if role in reading],
        [position for position, role in enumerate(roles) if role is not Role.IN],
    )


def _region(operand: RecordedView) -> Region:
    home, size = operand.home, operand.element_size
    if not home.memory.is_on_chip:
        return bounding_box(home, home.row_bytes, operand.offset, operand.pairs, size)
    partition, byte = operand.start
    spans = tile_spans(home.memory, byte, operand.steps[1:], operand.shape[1:], size)
    space = (home.memory, operand.core) if home.place else home
    return Region(space, spans, (partition, partition + operand.shape[0]))
