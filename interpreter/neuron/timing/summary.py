"""Trainium's profile: the figures and their tables."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from tilewright.analysis.control import ancestors
from tilewright.analysis.live_intervals import Lifetime
from tilewright.analysis.liveness import lifetimes
from tilewright.dialects.neuron.base import TileOp
from tilewright.dialects.neuron.options import CompilerOptions
from tilewright.dialects.neuron.rewrites import Rewrite
from tilewright.hardware.neuron.addresses import capacity
from tilewright.hardware.neuron.speeds import FIXED_NS, SPEEDS
from tilewright.hardware.neuron.tiles import PSUM_BANK_BYTES, PSUM_BANKS, Memory
from tilewright.interpreter.neuron.timing.advice import advise
from tilewright.interpreter.neuron.timing.budget import Budget
from tilewright.interpreter.neuron.timing.events import events, overview
from tilewright.interpreter.neuron.timing.record import Entry, length_of
from tilewright.interpreter.neuron.timing.repeats import Periods
from tilewright.interpreter.neuron.timing.schedule import play
from tilewright.interpreter.neuron.timing.tasks import plan
from tilewright.interpreter.neuron.timing.totals import Totals
from tilewright.interpreter.neuron.timing.usage import ENGINE_TITLES
from tilewright.interpreter.profile import NOTHING_TO_TIME, Profile, Table
from tilewright.support.diagnostics import Location, TilewrightError
from tilewright.support.units import format_bytes, format_time

_LISTED_LINES = 5
_REWRITES = {
    Rewrite.SPILL: ("Spilled", "tiles are saved or reloaded"),
    Rewrite.HOISTED: ("Rewritten", "what a loop repeats is done once"),
    Rewrite.SHARED: ("Rewritten", "a load also serves for later ones"),
    Rewrite.VECTORIZED: ("Rewritten", "a loop becomes one wide instruction"),
    Rewrite.MOVED: ("Rewritten", "a copy or a scaling moves to Scalar"),
}


def profile_of(record: list[Entry], tiles: Sequence[Lifetime], options: CompilerOptions) -> Profile:
    if not (length := length_of(record)):
        raise TilewrightError(NOTHING_TO_TIME)
    periods = Periods(record, Budget(length))
    counts = periods.tree.counts
    if isinstance(origin := next(iter(counts)).site.origin, TileOp):
        tiles, options = lifetimes([*ancestors(origin)][-1]), CompilerOptions.of(origin)
    schedule = play(periods.tree, plan(counts, periods.ordered, options), Budget(length))
    totals = Totals(schedule, record, tiles)
    figures = _figures(totals)
    return Profile(
        totals.time_ns + FIXED_NS,
        totals.hbm_read + totals.hbm_written,
        totals.bottleneck.value,
        figures,
        [_overview(totals, figures), _costliest_lines(totals)],
        advise(totals),
        partial(events, schedule, periods.tree, totals.cores > 1),
        partial(overview, schedule, periods.tree, totals.cores > 1),
    )


def _figures(totals: Totals) -> Mapping[str, Any]:
    (flops, ideal_ns), moved = totals.arithmetic, totals.hbm_read + totals.hbm_written
    bandwidth = SPEEDS[totals.generation].hbm_bytes_per_ns * totals.cores
    return {
        "arch": totals.generation.name,
        "cores": totals.cores,
        "fixed_ns": FIXED_NS,
        "instructions": totals.usages.total(),
        "busy": {engine.value: busy / totals.time_ns for engine, busy in totals.busy_ns.items()},
        "hbm_read_bytes": totals.hbm_read,
        "hbm_written_bytes": totals.hbm_written,
        "spill_bytes": totals.spill_bytes,
        "host_ops": 0,
        "flops": flops,
        "arithmetic_intensity": flops / moved if moved else None,
        "ridge_intensity": flops / ideal_ns / bandwidth if flops else None,
        "roofline_ns": max(ideal_ns, moved / bandwidth),
        "peak_sbuf_bytes": totals.peak_bytes[Memory.SBUF],
        "peak_psum_banks": totals.peak_bytes[Memory.PSUM] // PSUM_BANK_BYTES,
        "lines": [
            {
                "file": line.location and line.location.file,
                "line": line.location and line.location.line,
                "op": line.name,
                "engine": line.engine.value,
                "tensor": line.tensor or None,
                "rewrite": line.rewrite and line.rewrite.value,
                "executions": line.usages.total(),
                "busy_ns": line.busy_ns,
            }
            for line in totals.lines
        ],
    }


def _overview(totals: Totals, figures: Mapping[str, Any]) -> Table:
    time, read, written = totals.time_ns, totals.hbm_read, totals.hbm_written
    busy = {ENGINE_TITLES[engine]: found / time for engine, found in totals.busy_ns.items()}
    bottleneck = ENGINE_TITLES[totals.bottleneck]
    roofline = f"{format_time(figures['roofline_ns'])} at best"
    intensity, ridge = figures["arithmetic_intensity"], figures["ridge_intensity"]
    if intensity and ridge:
        roofline += (
            f"; {intensity:.0f} FLOP/byte is {'above' if intensity >= ridge else 'below'} "
            f"the ridge of {ridge:.0f}; {figures['flops'] / time / 1000:.1f} TFLOPS"
        )
    cores = f"{totals.cores} cores of " * (totals.cores > 1)
    rows: Sequence[tuple[str, str]] = [
        (
            "Modelled time",
            f"{format_time(time + FIXED_NS)} on {cores}{totals.generation}, "
            f"for {figures['instructions']:,} instructions",
        ),
        (
            "Fixed cost",
            f"{format_time(FIXED_NS)} of that; shares are of the other {format_time(time)}",
        ),
        ("Bottleneck", bottleneck + ", but every engine mostly waits" * (busy[bottleneck] < 0.5)),
        ("Busy", ", ".join(f"{title} {share:.0%}" for title, share in busy.items())),
        (
            "HBM",
            f"{format_bytes(read + written)}: {format_bytes(read)} read, "
            f"{format_bytes(written)} written"
            + f"; {format_bytes(totals.spill_bytes)} of it for spills"
            * bool(totals.spill_bytes),
        ),
        ("Roofline", roofline),
        (
            "Peak SBUF",
            f"{figures['peak_sbuf_bytes']} of {capacity(Memory.SBUF, totals.generation)} "
            "bytes per partition",
        ),
        ("Peak PSUM", f"{figures['peak_psum_banks']} of {PSUM_BANKS} banks"),
        *_rewritten(totals),
    ]
    return Table((), rows)


def _rewritten(totals: Totals) -> Iterator[tuple[str, str]]:
    for rewrite, (heading, text) in _REWRITES.items():
        lines = (line.location for line in totals.lines if line.rewrite is rewrite)
        ordered = sorted(lines, key=lambda at: (at.file, at.line or 0) if at else ("", 0))
        if places := list(dict.fromkeys(map(_place, ordered))):
            more = f" and {len(places) - _LISTED_LINES} more" * (len(places) > _LISTED_LINES)
            yield heading, f"{text} at {', '.join(places[:_LISTED_LINES])}{more}"


def _place(at: Location | None) -> str:
    return f"{Path(at.file).name}:{at.line}" if at else "unknown"


def _costliest_lines(totals: Totals) -> Table:
    rows = [
        (
            _place(line.location),
            f"{line.name} {line.tensor}".rstrip() + " (spill)" * (line.rewrite is Rewrite.SPILL),
            ENGINE_TITLES[line.engine],
            f"{line.usages.total():,}",
            format_time(line.busy_ns),
            f"{line.busy_ns / totals.time_ns:.0%}",
        )
        for line in totals.lines[:_LISTED_LINES]
    ]
    return Table(("Source", "Op", "Engine", "Count", "Busy", "Share"), rows)
