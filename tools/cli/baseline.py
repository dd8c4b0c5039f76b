"""`--baseline`: a profile beside an earlier one."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from tilewright.interpreter.neuron.timing.usage import ENGINE_TITLES
from tilewright.interpreter.profile import Profile, Table
from tilewright.support.diagnostics import Location, TilewrightError
from tilewright.support.units import format_bytes, format_time
from tilewright.tools.formats.writing import note_read

_LISTED_LINES = 6
_EXPECTED = "expected what --profile=json prints for one run"


class _Line(NamedTuple):
    file: str
    number: int
    op: str
    executions: int
    busy_ns: float


class Figures(NamedTuple):
    """Those of a profile that are compared."""

    time_ns: float
    hbm_bytes: int
    bottleneck: str
    arch: str
    busy_ns: dict[str, float]
    lines: Sequence[_Line]
    """In source order."""

    @staticmethod
    def of(profile: Any) -> "Figures":
        """From a profile's JSON."""
        time_ns = _amount(profile["time_ns"])
        lines = [
            _Line(
                PureWindowsPath(line["file"] or "unknown").name,  # It takes either separator.
                int(line["line"] or 0),
                f"{line['op']} {line['tensor'] or ''}".rstrip(),
                int(line["executions"]),
                _amount(line["busy_ns"]),
            )
            for line in profile.get("lines", ())
        ]
        running_ns = time_ns - _amount(profile.get("fixed_ns", 0))
        busy = {
            name: _amount(share) * running_ns for name, share in profile.get("busy", {}).items()
        }
        names = str(profile["bottleneck"]), str(profile["arch"])
        return Figures(time_ns, int(_amount(profile["hbm_bytes"])), *names, busy, sorted(lines))

    @staticmethod
    def read(path: str) -> "Figures":
        note_read(path)
        try:
            return Figures.of(json.loads(Path(path).read_bytes()))
        except OSError as error:
            raise TilewrightError(f"cannot read it: {error.strerror}", Location(path)) from None
        except json.JSONDecodeError as error:
            at = Location(path, error.lineno, error.colno)
            raise TilewrightError(f"it is not JSON ({error.msg}), {_EXPECTED}", at) from None
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
            raise TilewrightError(f"it is not a profile, {_EXPECTED}", Location(path)) from None


def _amount(given: Any) -> float:
    if not 0 <= (found := float(given)) < 2**63:
        raise ValueError(given)
    return found


def changes_as_json(old: Figures, profile: Profile) -> dict[str, Any]:
    """The baseline's own figures, and every line's time in both, the most changed first."""
    lines = [
        {
            "old": before and before._asdict(),
            "new": after and after._asdict(),
            "change_ns": _change_ns((before, after)),
        }
        for before, after in _moved(old, Figures.of(profile.as_json()))
    ]
    return old._asdict() | {"lines": lines}


def changes_as_tables(old: Figures, profile: Profile) -> Iterator[Table]:
    new, titles = Figures.of(profile.as_json()), {e.value: t for e, t in ENGINE_TITLES.items()}
    rows = [("Architecture", old.arch, new.arch, "")] * (old.arch != new.arch)
    rows.append(_times("Modelled time", old.time_ns, new.time_ns))
    moved = old.hbm_bytes, new.hbm_bytes
    rows.append(("HBM", format_bytes(moved[0]), format_bytes(moved[1]), _percent(*moved)))
    first, second = (titles.get(each.bottleneck, each.bottleneck) for each in (old, new))
    rows.append(("Bottleneck", first, second, ""))
    for engine in new.busy_ns | old.busy_ns:
        if any(busy := (old.busy_ns.get(engine, 0), new.busy_ns.get(engine, 0))):
            rows.append(_times(f"{titles.get(engine, engine)} busy", *busy))
    yield Table(("", "Baseline", "Now", "Change"), rows)
    if lines := [_line_row(pair) for pair in _moved(old, new) if abs(_change_ns(pair)) >= 1]:
        yield Table(("Source", "Op", "Count", "Baseline", "Now", "Change"), lines[:_LISTED_LINES])


_Pair = tuple[_Line | None, _Line | None]


def _moved(old: Figures, new: Figures) -> list[_Pair]:
    """Pairs the lines as a diff does, by op and tensor, since an edit changes their numbers."""
    old_ops, new_ops = ([line.op for line in each.lines] for each in (old, new))
    pairs: list[_Pair] = []
    unmatched = defaultdict[str, tuple[list[_Line], list[_Line]]](lambda: ([], []))
    for tag, a, a_end, b, b_end in SequenceMatcher(None, old_ops, new_ops).get_opcodes():
        sides = old.lines[a:a_end], new.lines[b:b_end]
        if tag == "equal":
            pairs += zip(*sides, strict=True)
            continue
        for side, lines in enumerate(sides):  # A line that was hoisted is still the same line.
            for line in lines:
                unmatched[line.op][side].append(line)
    pairs += (pair for sides in unmatched.values() for pair in zip_longest(*sides))
    return sorted(pairs, key=lambda pair: -abs(_change_ns(pair)))


def _change_ns(pair: _Pair) -> float:
    before, after = (line.busy_ns if line else 0 for line in pair)
    return after - before


def _line_row(pair: _Pair) -> Sequence[str]:
    line, change = pair[1] or pair[0], _change_ns(pair)
    assert line is not None
    counts = dict.fromkeys(f"{each.executions if each else 0:,}" for each in pair)
    return (
        f"{line.file}:{line.number}" + " (gone)" * (pair[1] is None),
        line.op,
        " to ".join(counts),
        *(format_time(each.busy_ns) if each else "-" for each in pair),
        f"{'-' if change < 0 else '+'}{format_time(abs(change))}",
    )


def _times(title: str, old: float, new: float) -> tuple[str, str, str, str]:
    return title, format_time(old), format_time(new), _percent(old, new)


def _percent(old: float, new: float) -> str:
    if abs(new - old) <= 1e-9 * old:
        return "none"
    return f"{new / old - 1:+.1%}" if old else "new"
