"""Turns executions into what the scheduler plays: whom each waits for, and who waits for it."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from tilewright.hardware.neuron.instructions import Engine
from tilewright.interpreter.neuron.timing.record import Operand, Work
from tilewright.interpreter.neuron.timing.regions import Region, cells_of, region_of
from tilewright.interpreter.neuron.timing.usage import STORE_QUEUE, Usage, usage_key, usage_of


class Task(NamedTuple):
    """Each cell has two clocks: when its last write ends, and when its last read does."""

    needs: Sequence[int]
    """The clocks that say when the inputs are there."""
    displaces: Sequence[int]
    """The clocks that say when the outputs' memory is free."""
    advances: Sequence[int]
    ports: Sequence[int]
    dma_queue: int | None
    read_init: float
    execute: float
    write_drain: float


class Plan(NamedTuple):
    tasks: Mapping[Work, Task]
    usages: Mapping[Work, Usage]
    ports: Mapping[Region, Sequence[int]]
    """The numbers of the ports in each of the usages' regions."""
    clock_count: int
    port_count: int


def plan(works: Collection[Work]) -> Plan:
    usages = _usages(works)
    ports, port_count = cells_of(port for usage in set(usages.values()) for port in usage.ports)
    held = {u: [n for port in u.ports for n in ports[port]] for u in set(usages.values())}
    outputs = {usage.site: len(usage.site.instruction.outputs) for usage in held}
    written = dict.fromkeys(o for work in works for o in work.operands[: outputs[work.site]])
    read = dict.fromkeys(o for work in works for o in work.operands[outputs[work.site] :])
    clocks, clock_count = _clocks(written, read)

    def task(work: Work) -> Task:
        usage, count = usages[work], outputs[work.site]
        needs: list[int] = []
        displaces: list[int] = []
        advances: list[int] = []
        for operand in work.operands[:count]:
            writes, reads = clocks[operand]
            # Matmuls follow one another into a bank without waiting for the array to drain.
            displaces += reads if work.site.engine is Engine.TENSOR else (*reads, *writes)
            advances += writes
        for operand in work.operands[count:]:
            writes, reads = clocks[operand]
            needs += writes
            advances += reads
        queue = int(usage.queue == STORE_QUEUE) if work.site.engine is Engine.DMA else None
        return Task(needs, displaces, advances, held[usage], queue, *usage.cost)

    return Plan({work: task(work) for work in works}, usages, ports, clock_count, port_count)


def _usages(works: Collection[Work]) -> dict[Work, Usage]:
    keys = {work: usage_key(work) for work in works}
    examples = {key: work for work, key in keys.items()}
    found = {key: usage_of(work) for key, work in examples.items()}
    return {work: found[key] for work, key in keys.items()}


def _clocks(
    written: Collection[Operand], read: Collection[Operand]
) -> tuple[Mapping[Operand, tuple[Sequence[int], Sequence[int]]], int]:
    """Each operand's clocks for writes and for reads, and how many clocks there are."""
    # A tensor in HBM that is only read, or only written, holds nothing up.
    both = {operand.home for operand in written} & {operand.home for operand in read}
    operands = [*written, *read]
    regions = {o: region_of(o) for o in operands if o.home.memory.is_on_chip or o.home in both}
    cells, count = cells_of(regions.values())
    clocks: dict[Operand, tuple[Sequence[int], Sequence[int]]] = dict.fromkeys(operands, ((), ()))
    for operand, region in regions.items():
        clocks[operand] = (cells[region], [count + cell for cell in cells[region]])
    return clocks, 2 * count
