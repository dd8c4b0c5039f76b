"""Says where a run's NaNs, infinities and wrong elements come from."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from tilewright.analysis.host_work import reachable_ops, touches_elements
from tilewright.hardware.numerics import Array
from tilewright.interpreter import Executable
from tilewright.interpreter.arguments import Deferred
from tilewright.interpreter.memory import View
from tilewright.interpreter.neuron.non_finite import Birth, NonFiniteBirths
from tilewright.interpreter.neuron.provenance import InstructionWatcher, LastWriters, Write
from tilewright.support.diagnostics import (
    Diagnostic,
    Location,
    TilewrightError,
    handling,
    note,
    warn,
)
from tilewright.support.locations import location_of

if TYPE_CHECKING:
    from tilewright.interpreter.host.non_finite import HostWatcher

_LISTED_LINES, _LISTED_RUNS = 3, 4


def warn_of_non_finite(
    executable: Executable, arguments: Sequence[object], outputs: Mapping[str, object]
) -> None:
    """Warns of the NaNs and infinities in `outputs` that come from no argument."""
    if not (names := [name for name, values in outputs.items() if not _is_finite(values)]):
        return
    host = _host_watcher(executable, watcher := NonFiniteBirths())
    views, warned = _watched(executable, arguments, watcher, host), set[object]()
    for name in (name for name in names if name in views):
        for birth, reached in watcher.births(views[name]):
            if (line := (birth.execution.location, birth.value)) in warned:
                continue
            warned.add(line)
            first = [int(i) for i in np.unravel_index(reached.argmax(), reached.shape)]
            message = f"{_made(birth)}; it reaches {name}" + f", first at {first}" * bool(first)
            notes = [note(_made(each), each.execution.location) for each in birth.parents]
            warn(message, birth.execution.location, notes)
            if len(warned) == _LISTED_LINES:
                return
    if not warned and all(map(_is_finite, arguments)):
        values = np.asarray(outputs[names[0]])
        first = np.unravel_index(np.isfinite(values).argmin(), values.shape)
        warn(
            f"{names[0]} holds {values[first]}{f' at {[*map(int, first)]}' * bool(first)}, "
            "though every input is finite; no host op or Trainium instruction made it as this type",
            location_of(executable.function),
        )


def _is_finite(given: object) -> bool:
    values = np.asarray(0 if isinstance(given, Deferred) else given)
    with np.errstate(invalid="ignore"):  # A signalling NaN of a narrow type raises the flag.
        return values.dtype.kind in "biuO" or bool(values.dtype.names or np.isfinite(values).all())


def _made(birth: Birth) -> str:
    op, _, iteration = birth.execution
    operands = f", from {birth.operands}" * bool(birth.operands)
    element = f" at {birth.element}" * bool(birth.element)
    return f"{op} makes {birth.value}{element}{operands}{iteration}"


def _host_watcher(executable: Executable, births: NonFiniteBirths) -> "HostWatcher | None":
    """If the host may compute or move floats, and no other target's kernel does."""
    ops = reachable_ops(executable.function)
    dialects = {op.dialect_name() for op in ops}
    is_at_work = any(map(touches_elements, ops)) or dialects & {"arith", "math", "linalg", "tensor"}
    if not is_at_work or dialects & {"xdna", "sparsecore"}:
        return None
    from tilewright.interpreter.host.non_finite import HostWatcher

    return HostWatcher(births)


def _watched(
    executable: Executable,
    arguments: Sequence[object],
    watcher: InstructionWatcher,
    host: "HostWatcher | None" = None,
) -> Mapping[str, View]:
    """The outputs of another run, if the program has anything to watch."""
    if host or any(True for _ in executable.instructions()):
        with suppress(TilewrightError), handling(lambda _: None):
            return executable.watch(arguments, watcher, host)
    return {}


def explain_wrong(
    executable: Executable, arguments: Sequence[object], name: str, is_wrong: Array, at: Location
) -> Iterator[Diagnostic]:
    """Notes on where the wrong elements of an output lie, and on the lines that wrote them."""
    if is_wrong.size > 1:
        yield note(_describe_region(is_wrong), at)
    if (view := _watched(executable, arguments, watcher := LastWriters()).get(name)) is None:
        return
    writers = watcher.writers(view, is_wrong)
    if None in writers:
        yield note(f"no instruction wrote {'some of ' * (len(writers) > 1)}them", at)
    tiles = Counter(w.execution.location for w in watcher.writers(view, is_wrong | True) if w)
    for first, count in _by_line(writers):
        op, location, iteration = first.execution
        source = f" from {first.source}" * bool(first.source)
        among = f", in {count:,} of its {tiles[location]:,} tiles"
        yield note(
            f"{op} wrote them last{among * (tiles[location] > 1)}: "
            f"{'first ' * (count > 1)}{first.window}{source}{iteration}",
            location,
        )
    for first, _ in _by_line(
        [each for each in watcher.makers(view, is_wrong) if each not in writers]
    ):
        op, location, iteration = first.execution
        yield note(f"{op} computed them{iteration}", location)


def _by_line(writes: Sequence[Write | None]) -> list[tuple[Write, int]]:
    """The first write of each line, and how many it has."""
    lines: dict[Location | None, list[Write]] = {}
    for write in filter(None, writes):
        lines.setdefault(write.execution.location, []).append(write)
    return [(found[0], len(found)) for found in lines.values()][:_LISTED_LINES]


def _describe_region(is_wrong: Array) -> str:
    axes = range(is_wrong.ndim)
    hit = [is_wrong.any(axis=tuple(other for other in axes if other != axis)) for axis in axes]
    nouns = [f"dimension {axis}'s indices" for axis in axes]
    nouns[-2:] = ["rows", "columns"] if is_wrong.ndim > 1 else ["indices"]
    parts = [
        f"all {noun}" if each.all() else f"{noun} {_describe_runs(np.asarray(each))}"
        for noun, each in zip(nouns, hit, strict=True)
    ]
    return f"the wrong elements lie in {', and in '.join(parts)}"


def _describe_runs(is_hit: Array) -> str:
    """`3, 128 to 255`."""
    edges = np.flatnonzero(np.diff(is_hit, prepend=False, append=False)).reshape(-1, 2)
    runs = [f"{a}" if b == a + 1 else f"{a} to {b - 1}" for a, b in edges[:_LISTED_RUNS]]
    others = int(np.diff(edges[_LISTED_RUNS:]).sum())
    return ", ".join(runs) + f" and {others:,} more up to {edges[-1, 1] - 1}" * bool(others)
