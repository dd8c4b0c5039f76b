"""Puts kernels and the work outside them on two timelines, and reports those as a profile.

Each timeline runs its work in program order. Work also waits for the other timeline's work on any
array that either of them writes, and for nothing else.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from xdsl.ir import Operation

from tilewright.dialects.sparsecore.kernels import KernelOp, generation_of
from tilewright.hardware.sparsecore.costs import CYCLE_NS
from tilewright.hardware.sparsecore.meshes import SubcoreId
from tilewright.interpreter.memory import Buffer
from tilewright.interpreter.profile import Event, Profile, Profiler, Table
from tilewright.interpreter.sparsecore.clocks import Clock
from tilewright.support.diagnostics import Diagnostic, Severity, counted
from tilewright.support.locations import location_of
from tilewright.support.units import format_bytes, format_time

SPARSECORE, TENSORCORE = "SparseCore", "TensorCore"

_SHARES = {
    "bytes_moved": "Bytes moved",
    "rows_gathered": "Rows gathered",
    "rows_scattered": "Rows scattered",
    "cycles": "Compute cycles",
}


@dataclass
class Task:
    """One run of a kernel, or of an op outside kernels."""

    unit: str
    op: Operation
    hbm_bytes: int
    duration_ns: float
    clocks: Mapping[SubcoreId, Clock] = field(default_factory=dict[SubcoreId, Clock])
    start_ns: float = 0
    waits_for: Operation | None = None
    """The work on the other timeline that sets its start."""

    @property
    def end_ns(self) -> float:
        return self.start_ns + self.duration_ns

    @property
    def bottleneck(self) -> str:
        if not self.clocks:
            return "TensorCore memory bandwidth"
        slowest = max(self.clocks.values(), key=lambda clock: clock.now_ns)
        if slowest.now_ns < self.duration_ns:
            return "HBM bandwidth"
        computes = 2 * slowest.totals["cycles"] * CYCLE_NS > self.duration_ns
        return "SparseCore compute" if computes else "SparseCore copies"


class TpuProfiler(Profiler):
    def __init__(self) -> None:
        self._tasks: list[Task] = []
        self._free_ns = defaultdict[str, float](float)
        self._readers = WeakKeyDictionary[Buffer, Task]()
        self._writers = WeakKeyDictionary[Buffer, Task]()
        """For each array, the task that ends last."""
        self._scalar_source: Task | None = None
        """The last work that made a scalar from memory. Any kernel after it may use that."""

    def host_work(self, op: Operation, moved: int, read: Set[Buffer], written: Set[Buffer]) -> None:
        duration = moved / generation_of(op).hbm_bytes_per_ns
        task = self._schedule(Task(TENSORCORE, op, moved, duration), read, written)
        if op.results:
            self._scalar_source = task

    def kernel(
        self,
        op: KernelOp,
        clocks: Mapping[SubcoreId, Clock],
        read: Set[Buffer],
        written: Set[Buffer],
    ) -> None:
        moved = sum(clock.totals["hbm_bytes"] for clock in clocks.values())
        slowest = max(clock.now_ns for clock in clocks.values())
        duration = max(slowest, moved / generation_of(op).hbm_bytes_per_ns)
        self._schedule(Task(SPARSECORE, op, moved, duration, clocks), read, written)

    def _schedule(self, task: Task, read: Set[Buffer], written: Set[Buffer]) -> Task:
        task.start_ns = self._free_ns[task.unit]
        earlier = [self._scalar_source, *map(self._writers.get, read | written)]
        for other in filter(None, [*earlier, *map(self._readers.get, written)]):
            if other.end_ns > task.start_ns:
                task.start_ns, task.waits_for = other.end_ns, other.op
        self._free_ns[task.unit] = task.end_ns
        self._writers.update(dict.fromkeys(written, task))
        for buffer in read:
            if task.end_ns >= self._readers.get(buffer, task).end_ns:
                self._readers[buffer] = task
        self._tasks.append(task)
        return task

    def profile(self) -> Profile:
        return _profile_of(self._tasks)


def _profile_of(tasks: Sequence[Task]) -> Profile:
    time_ns, hbm_bytes = max(task.end_ns for task in tasks), sum(task.hbm_bytes for task in tasks)
    by_op, causes = defaultdict[Operation, list[Task]](list), defaultdict[str, float](float)
    busy = {SPARSECORE: 0.0, TENSORCORE: 0.0}
    for task in tasks:
        by_op[task.op].append(task)
        causes[task.bottleneck] += task.duration_ns
        busy[task.unit] += task.duration_ns
    bottleneck, generation = max(causes, key=causes.__getitem__), generation_of(tasks[0].op)
    overlap_ns = max(0.0, round(sum(busy.values()) - time_ns, 6))
    work = list(map(_figures, by_op.values()))
    figures = {
        # Every target gives "arch".
        "arch": generation.name,
        "architecture": generation.name,
        "is_estimate": True,
        "sparsecore_ns": busy[SPARSECORE],
        "tensorcore_ns": busy[TENSORCORE],
        "overlap_ns": overlap_ns,
        "timeline": work,
    }
    summary = [
        ("Modelled time", f"{format_time(time_ns)} on {generation}; an estimate, without dispatch"),
        ("Bottleneck", bottleneck),
        ("HBM", format_bytes(hbm_bytes)),
    ]
    if all(busy.values()):
        summary.append(("Overlap", f"{format_time(overlap_ns)} of TensorCore and SparseCore work"))
    tables = [Table((), summary), _timeline(work), *(_balance(w) for w in work if "subcores" in w)]
    advice = list(dict.fromkeys(remark for task in tasks for remark in _repetitions(task)))
    return Profile(time_ns, hbm_bytes, bottleneck, figures, tables, advice, partial(_events, tasks))


def _line(op: Operation | None) -> int | None:
    location = location_of(op)
    return location and location.line


def _figures(runs: Sequence[Task]) -> dict[str, Any]:
    """All the runs of one op."""
    first = runs[0]
    figures: dict[str, Any] = {
        "unit": first.unit,
        "op": first.op.name,
        "line": _line(first.op),
        "runs": len(runs),
        "start_ns": first.start_ns,
        "end_ns": runs[-1].end_ns,
        "hbm_bytes": sum(run.hbm_bytes for run in runs),
        "waits_for_line": _line(next(filter(None, (run.waits_for for run in runs)), None)),
    }
    if first.clocks:
        figures["subcores"] = [_subcore(member, runs) for member in first.clocks]
    return figures


def _subcore(member: SubcoreId, runs: Sequence[Task]) -> dict[str, Any]:
    clocks = [run.clocks[member] for run in runs]
    totals = sum((clock.totals for clock in clocks), Counter[str]())
    time_ns = sum(clock.now_ns for clock in clocks)
    return {**member._asdict(), "time_ns": time_ns, **{name: totals[name] for name in _SHARES}}


def _timeline(work: Sequence[Mapping[str, Any]]) -> Table:
    rows = [
        [
            item["unit"],
            f"{item['op']}, line {item['line']}" + f", {item['runs']} times" * (item["runs"] > 1),
            format_time(item["start_ns"]),
            format_time(item["end_ns"]),
            f"{item['hbm_bytes']:,}",
            f"line {item['waits_for_line']}" if item["waits_for_line"] else "",
        ]
        for item in work
    ]
    return Table(["Unit", "Work", "Start", "End", "HBM bytes", "Waits for"], rows)


def _balance(kernel: Mapping[str, Any]) -> Table:
    subcores: Sequence[Mapping[str, Any]] = kernel["subcores"]
    rows: list[list[str]] = []
    for name, title in {**_SHARES, "time_ns": "Time"}.items():
        if any(shares := [subcore[name] for subcore in subcores]):
            show = format_time if name == "time_ns" else "{:,.0f}".format
            rows.append([title, *map(show, (min(shares), sum(shares) / len(shares), max(shares)))])
    title = f"Each of {counted(len(subcores), 'subcore')}, line {kernel['line']}"
    return Table([title, "Least", "Equal share", "Most"], rows)


def _repetitions(task: Task) -> Iterator[Diagnostic]:
    """Finds the ops that write to the same places on every member along a mesh axis."""
    if not isinstance(task.op, KernelOp):
        return
    clocks, mesh = task.clocks, task.op.mesh
    for op in dict.fromkeys(op for clock in clocks.values() for op in clock.outputs):
        for axis in mesh.axes:
            if mesh.size(axis) > 1 and all(
                clock.outputs.get(op) == clocks[member._replace(**{axis: 0})].outputs.get(op)
                for member, clock in clocks.items()
            ):
                yield Diagnostic(
                    Severity.REMARK,
                    f"the mesh axis '{axis}' is unnamed here, so all {mesh.size(axis)} {axis}s "
                    "repeat each other's work; name it in a pipeline's 'over', or split the work "
                    "by its axis_index",
                    location_of(op),
                )


def _events(tasks: Sequence[Task]) -> Iterator[Event]:
    for task in tasks:
        yield Event(task.unit, task.op.name, task.start_ns, task.end_ns, location_of(task.op))
        # Subcores that HBM holds back are all slowed alike.
        scale = task.duration_ns / max([1.0, *(clock.now_ns for clock in task.clocks.values())])
        for member, clock in task.clocks.items():
            for kind, op, start, end in clock.activities:
                name = kind if kind == "compute" else op.name
                start, end = (task.start_ns + scale * time for time in (start, end))
                yield Event(f"{member}: {kind}", name, start, end, location_of(op))
