"""Says what would make a run faster."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from math import prod

from xdsl.dialects import func

from tilewright.analysis.host_work import hands_over_scalar, reachable_ops, touches_elements
from tilewright.analysis.traces import Allocation
from tilewright.dialects.memrefs import name_of
from tilewright.dialects.neuron.base import TileOp
from tilewright.dialects.neuron.rewrites import Rewrite
from tilewright.dialects.placement import BUFFERS
from tilewright.hardware.element_types import F32
from tilewright.hardware.neuron.costs import array_share, dma_efficiency
from tilewright.hardware.neuron.instructions import Engine
from tilewright.hardware.neuron.isa.indirect_dma import IndirectDma
from tilewright.hardware.neuron.matmul import FLOAT32_PENALTY, PE_COLUMNS, PE_ROWS, Matmul
from tilewright.hardware.neuron.speeds import DMA_ENGINES, SPEEDS
from tilewright.hardware.neuron.tiles import PARTITIONS, Memory
from tilewright.interpreter.neuron.actions import Site
from tilewright.interpreter.neuron.timing.critical_path import critical_path
from tilewright.interpreter.neuron.timing.reuse import distinct_tiles
from tilewright.interpreter.neuron.timing.totals import Line, Totals
from tilewright.interpreter.neuron.timing.usage import Usage
from tilewright.interpreter.profile import Profile
from tilewright.support.diagnostics import Diagnostic, Severity, counted
from tilewright.support.locations import location_of
from tilewright.support.units import format_bytes, format_time

_NOTABLE = 0.05
"""The least share of the run's time that is worth advice."""
_SATURATED = 0.85
"""The busy share from which an engine limits the run."""
_POOR = 0.75
"""The share of an engine's peak below which an instruction wastes it."""


def advise(totals: Totals) -> list[Diagnostic]:
    """Only about engines that hold up the run, and lines that take a notable share of it."""
    on_path: dict[Engine, float] = defaultdict(float)
    stalls: dict[Site, float] = defaultdict(float)
    path = critical_path(totals.schedule)
    for work, count in path.counts.items():
        usage = totals.schedule.plan.usages[work]
        on_path[work.site.engine] += count * max(usage.cost.execute, usage.issue_ns)
    for work, idle_ns in path.stalls_ns.items():
        stalls[work.site] += idle_ns
    notable, saturated = _NOTABLE * totals.time_ns, _SATURATED * totals.time_ns
    found: list[tuple[str, Line | Site]] = []
    for line in totals.lines:
        matters = on_path[line.engine] >= 2 * notable or totals.busy_ns[line.engine] >= saturated
        if matters and line.busy_ns >= notable and line.rewrite is not Rewrite.SPILL:
            found += [(text, line) for text in (*_on_dma(line, totals), *_on_matmul(line))]
    found += _on_issue_rate(totals)
    if totals.busy_ns[totals.bottleneck] < saturated:
        found += [
            (_on_stall(site, idle, totals), site)
            for site, idle in stalls.items()
            if idle >= notable
        ]
    return [Diagnostic(Severity.REMARK, text, about.location) for text, about in found]


def with_host_work(profile: Profile, function: func.FuncOp) -> Profile:
    """Says how many ops the host does on arrays' elements beside Trainium's instructions."""
    ops = reachable_ops(function)
    if not any(isinstance(op, TileOp) for op in ops):
        return profile
    left = [op for op in ops if touches_elements(op) and not hands_over_scalar(op)]
    profile = replace(profile, figures={**profile.figures, "host_ops": len(left)})
    if not left:
        return profile
    message = f"'{left[0].name}' runs on the host, and the modelled time leaves all host work out"
    overview, *others = profile.tables
    (title, time), *rows = overview.rows
    count = counted(len(left), "op")
    overview = overview._replace(rows=[(title, f"{time}, leaving out {count} on the host"), *rows])
    remark = Diagnostic(Severity.REMARK, message, location_of(left[0]))
    return replace(profile, tables=[overview, *others], advice=[*profile.advice, remark])


def _on_issue_rate(totals: Totals) -> Iterator[tuple[str, Line]]:
    if (count := sum((small := _issued(totals)).values())) > 1:
        line = max(totals.lines, key=lambda line: sum(small.get(u, 0) for u in line.usages))
        yield (
            (
                f"{count:,} small DMAs are bound by the issue rate, of one every "
                f"{format_time(SPEEDS[totals.generation].dma_issue_ns)}; move more with each, "
                "or have their descriptors made ahead of time, with dge_mode none or --disable-dge"
            ),
            line,
        )


def _issued(totals: Totals) -> Mapping[Usage, int]:
    """The DMAs that move their data sooner than they are issued, if issuing bounds the run."""
    made = {usage: count for usage, count in totals.usages.items() if usage.generator}
    issuing = sum(usage.issue_ns * count for usage, count in made.items()) / totals.cores
    is_bound = issuing >= _POOR * totals.time_ns and totals.bottleneck is Engine.DMA
    return {u: count for u, count in made.items() if is_bound and u.issue_ns > u.cost.execute}


def _on_dma(line: Line, totals: Totals) -> Iterator[str]:
    if line.engine is not Engine.DMA:
        return
    usage, sites = line.costliest, {found.site for found in line.usages}
    is_load = usage.hbm_read and not isinstance(usage.site.instruction, IndirectDma)
    tiles = is_load and distinct_tiles(totals.record, sites, line.tensor)
    if tiles and (times := line.usages.total() / tiles) >= 1.5:
        moved = sum(found.hbm_read * count for found, count in line.usages.items())
        yield (
            f"this tile is loaded {times:.0f} times, which reads {format_bytes(moved)} for "
            f"{format_bytes(moved / times)} of {line.tensor}; keep it in "
            "SBUF, or do more with it each time"
        )
    if usage.issue_ns > usage.cost.execute and _issued(totals):
        return  # A quicker transfer would gain nothing.
    if (efficiency := dma_efficiency(usage.run_bytes, totals.generation)) < _POOR:
        yield (
            f"this DMA has {usage.run_bytes}-byte runs, which reach {efficiency:.0%} of the "
            "bandwidth; move wider tiles, for runs of up to "
            f"{SPEEDS[totals.generation].saturating_run_bytes} bytes"
        )
    spans = {found.ports[0].spans[0] for found in line.usages}
    if (used := len({engine for span in spans for engine in range(*span)})) < _POOR * DMA_ENGINES:
        yield (
            f"this DMA uses {used} of the {DMA_ENGINES} DMA engines; "
            f"spread the tile over all {PARTITIONS} partitions"
        )


def _on_matmul(line: Line) -> Iterator[str]:
    if not isinstance(matmul := line.costliest.site.instruction, Matmul):
        return
    if matmul.working_type is F32 and not matmul.mode.is_transpose:
        yield (
            "this matmul is in float32; with bf16 or tf32 inputs "
            f"it is up to {FLOAT32_PENALTY} times as fast"
        )
    if (share := array_share(matmul) * PE_ROWS * PE_COLUMNS / prod(matmul.mode.tile_size)) < _POOR:
        yield (
            f"this matmul uses {share:.0%} of the array, with K = {matmul.moving.partitions}, "
            f"M = {matmul.m} and N = {matmul.n}; it is full at K = {PE_ROWS}, M = {PE_COLUMNS} "
            "and a longer N"
        )


def _on_stall(site: Site, idle_ns: float, totals: Totals) -> str:
    dst = site.instruction.outputs[0]
    tensor = site.origin.operand(dst.name)
    name = tensor.name if isinstance(tensor, Allocation) else name_of(tensor)
    text = f"this waits {format_time(idle_ns)} in all to overwrite {name}"
    if (tile := totals.tiles.get(tensor)) is None or not (count := len(tile.places)):
        return text
    if not tile.depth:
        remedy = "allocate it inside the loop, so that it can have more"
    elif tile.allocation.buffers:
        remedy = f"raise its {BUFFERS}"
    else:
        remedy = f"leave room in {dst.memory} for more, or ask for them with {BUFFERS}"
    unit = "buffer" if dst.memory is Memory.SBUF else "PSUM buffer"
    return f"{text}, which has {counted(count, unit)}; {remedy}"
