"""The sums over a scheduled run, which the summary and the advice are made from."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from tilewright.analysis.live_intervals import Lifetime
from tilewright.analysis.occupancy import peak_bytes
from tilewright.dialects.neuron.rewrites import Rewrite
from tilewright.hardware.neuron.costs import array_share
from tilewright.hardware.neuron.instructions import Engine
from tilewright.hardware.neuron.matmul import Matmul
from tilewright.hardware.neuron.speeds import SPEEDS
from tilewright.hardware.neuron.tiles import Memory
from tilewright.interpreter.neuron.timing.record import Entry
from tilewright.interpreter.neuron.timing.schedule import Schedule
from tilewright.interpreter.neuron.timing.usage import Usage
from tilewright.support.diagnostics import Location


@dataclass
class Line:
    """The executions of one kind of op that came from one place in the source.

    A helper function may load several tensors from one place, and each then has a line.
    """

    name: str
    location: Location | None
    engine: Engine
    tensor: str
    rewrite: Rewrite | None
    usages: Counter[Usage] = field(default_factory=Counter[Usage])
    busy_ns: float = 0

    @property
    def costliest(self) -> Usage:
        return max(self.usages, key=lambda usage: self.usages[usage] * usage.cost.execute)


class Totals:
    def __init__(
        self, schedule: Schedule, record: Sequence[Entry], tiles: Sequence[Lifetime]
    ) -> None:
        self.tiles = {lifetime.tile: lifetime for lifetime in tiles}
        self.schedule, self.record = schedule, record
        self.generation = schedule.record[0].site.generation
        self.time_ns = schedule.end_ns()
        """Without the fixed cost of a run."""
        self.usages = Counter[Usage]()
        lines: dict[object, Line] = {}
        line_of: dict[Usage, Line] = {}
        for work, count in schedule.plan.counts.items():
            if work.is_signal:
                continue
            if (usage := schedule.plan.usages[work]) not in line_of:
                site = usage.site
                key = (site.name, site.location, site.engine, usage.tensor, site.rewrite)
                line_of[usage] = lines.setdefault(key, Line(*key))
            self.usages[usage] += count
        for usage, line in line_of.items():
            line.usages[usage] = self.usages[usage]
        for line in lines.values():
            line.busy_ns = self._busiest_port(line.usages)
        self.lines: Sequence[Line] = sorted(lines.values(), key=lambda line: -line.busy_ns)
        self.hbm_read = sum(usage.hbm_read * count for usage, count in self.usages.items())
        self.hbm_written = sum(usage.hbm_written * count for usage, count in self.usages.items())

    def _busiest_port(self, usages: Mapping[Usage, int]) -> float:
        """Parts of an engine work side by side, so the engine is as busy as its busiest part."""
        busy: dict[int, float] = defaultdict(float)
        for usage, count in usages.items():
            for port in self.schedule.plan.ports[usage.ports[0]]:
                busy[port] += count * usage.cost.execute
            if usage.generator:
                busy[self.schedule.plan.ports[usage.generator][0]] += count * usage.issue_ns
        return max(busy.values(), default=0)

    @cached_property
    def busy_ns(self) -> Mapping[Engine, float]:
        return {
            engine: self._busiest_port(
                {usage: n for usage, n in self.usages.items() if usage.site.engine is engine}
            )
            for engine in Engine
        }

    @cached_property
    def spill_bytes(self) -> int:
        spills = (line.usages for line in self.lines if line.rewrite is Rewrite.SPILL)
        return sum((u.hbm_read + u.hbm_written) * n for found in spills for u, n in found.items())

    @cached_property
    def cores(self) -> int:
        return len({usage.core for usage in self.usages})

    @property
    def bottleneck(self) -> Engine:
        return max(Engine, key=self.busy_ns.__getitem__)

    @cached_property
    def arithmetic(self) -> tuple[int, float]:
        """The matmuls' FLOPs, and the time that these take with the whole array in use."""
        flops, ideal_ns = 0, 0.0
        for usage, count in self.usages.items():
            if (
                isinstance(matmul := usage.site.instruction, Matmul)
                and not matmul.mode.is_transpose
            ):
                ideal_ns += count * usage.cost.execute * array_share(matmul)
                flops += count * matmul.flops
        return flops, ideal_ns * SPEEDS[self.generation].tensor_share / self.cores

    @cached_property
    def peak_bytes(self) -> Mapping[Memory, int]:
        origins = {usage.site.origin for usage in self.usages}
        used = [tile for tile in self.tiles.values() if not origins.isdisjoint(tile.users)]
        return {memory: peak_bytes(used, memory) for memory in Memory if memory.is_on_chip}
