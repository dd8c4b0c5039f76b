"""A profile's events as a picture in SVG, and in the trace format that Perfetto opens.

The picture's size depends on its pixels, and not on the length of the run. An event that is wide
enough to see is a bar. Narrower ones are added up in columns of pixels, each of which is as high as
its lane is busy there, and has the colour of the source line that takes most of it.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from html import escape
from itertools import groupby
from math import ceil, floor, log10
from pathlib import Path

from tilewright.interpreter.profile import Event
from tilewright.support.diagnostics import Location, printable
from tilewright.support.units import format_time

_WIDTH, _ROW, _BAR, _LETTER = 800, 22, 18, 7
_NARROWEST_BAR = 2
_LEGEND_LETTERS = 56
_COLOURS = ("#4e79a7", "#f28e2b", "#59a14f", "#e15759", "#b07aa1", "#76b7b2", "#edc948")
_OTHER_COLOUR = "#a9a9a9"


def perfetto_trace(events: Iterable[Event]) -> str:
    lanes: dict[str, int] = {}
    records: list[object] = [
        {
            "ph": "X",
            "pid": 1,
            "tid": lanes.setdefault(event.lane, len(lanes) + 1),
            "name": event.name,
            "ts": event.start_ns / 1000,
            "dur": (event.end_ns - event.start_ns) / 1000,
            "args": {"source": str(event.location)} if event.location else {},
        }
        for event in events
    ]
    records += [
        {"ph": "M", "pid": 1, "tid": number, "name": "thread_name", "args": {"name": lane}}
        for lane, number in lanes.items()
    ]
    return json.dumps({"displayTimeUnit": "ns", "traceEvents": records})


def timeline_svg(events: Iterable[Event], end_ns: float) -> str:
    lanes, busy = defaultdict[str, list[Event]](list), defaultdict[str, float](float)
    for event in events:
        lanes[event.lane].append(event)
        busy[_label(event)] += (event.end_ns - event.start_ns) * (event.share or 1)
    colours = dict(zip(sorted(busy, key=lambda label: -busy[label]), _COLOURS, strict=False))
    legend = colours | ({"other lines": _OTHER_COLOUR} if len(busy) > len(colours) else {})
    left, bottom = 12 + _LETTER * max(map(len, lanes), default=0), _ROW * (len(lanes) + 1)
    width, height = left + _WIDTH + 50, bottom + _ROW * ceil(len(legend) / 2) + 14
    scale = _WIDTH / (end_ns := max(end_ns, 1))

    parts = [_box(0, 0, width, height, "white")]
    parts += (_box(left, y, _WIDTH, _BAR, "#f3f3f3") for y in range(_ROW, bottom, _ROW))
    for tick in _ticks(end_ns):
        parts.append(_box(left + tick * scale, 4, 1, bottom - 4, "#ddd"))
        parts.append(_text(left + tick * scale + 4, 14, format_time(tick)))
    for row, lane in enumerate(sorted(lanes, key=_natural_order), 1):
        bars = "\n".join(_bars(lanes[lane], scale, colours))
        parts.append(_text(4, row * _ROW + 13, lane))
        parts.append(f'<g transform="translate({left} {row * _ROW})">\n{bars}\n</g>')
    for number, (label, colour) in enumerate(legend.items()):
        x, y = left + number % 2 * _WIDTH // 2, bottom + _ROW * (number // 2) + 10
        shown = label if len(label) <= _LEGEND_LETTERS else f"...{label[3 - _LEGEND_LETTERS :]}"
        parts.append(_box(x, y, 12, 12, colour, label) + _text(x + 18, y + 11, shown))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        'style="max-width: 100%" font-family="sans-serif" font-size="12">\n'
        "<title>Modelled timeline</title>\n" + "\n".join(parts) + "\n</svg>\n"
    )


def _bars(events: Sequence[Event], scale: float, colours: Mapping[str, str]) -> Iterator[str]:
    columns = [defaultdict[str, float](float) for _ in range(_WIDTH + 1)]
    for event in events:
        start, end, label = event.start_ns * scale, event.end_ns * scale, _label(event)
        if event.share is None and end - start >= _NARROWEST_BAR:
            title = f"{label}: {format_time(event.end_ns - event.start_ns)}"
            yield _box(start, 0, end - start - 0.5, _BAR, colours.get(label, _OTHER_COLOUR), title)
            continue
        for x in range(floor(start), min(ceil(end), len(columns))):
            columns[x][label] += (min(end, x + 1) - max(start, x)) * (event.share or 1)

    def look(x: int) -> tuple[str, int]:
        label = max(columns[x], key=columns[x].__getitem__, default="")
        return label, ceil(_BAR * min(sum(columns[x].values()), 1))

    for (label, height), run in groupby(range(len(columns)), look):
        if height:
            first, *rest = run
            colour = colours.get(label, _OTHER_COLOUR)
            yield _box(first, _BAR - height, 1 + len(rest), height, colour, label)


def _ticks(end_ns: float) -> list[float]:
    """At most ten, 1, 2 or 5 times a power of ten apart."""
    unit = 10.0 ** floor(log10(end_ns / 10))
    step = next(unit * n for n in (1, 2, 5, 10, 20) if end_ns < 10 * unit * n)
    return [n * step for n in range(int(end_ns / step) + 1)]


def _label(event: Event) -> str:
    return _source_label(event.location, event.name)


@lru_cache(maxsize=4096)
def _source_label(at: Location | None, name: str) -> str:
    return f"{Path(at.file).name}:{at.line} {name}" if at else name


def _natural_order(lane: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(6), lane)


def _text(x: float, y: float, content: str) -> str:
    return f'<text x="{x:.1f}" y="{y}">{escape(printable(content))}</text>'


def _box(x: float, y: float, width: float, height: float, colour: str, title: str = "") -> str:
    box = f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{height}" fill="{colour}"'
    return f"{box}><title>{escape(printable(title))}</title></rect>" if title else f"{box}/>"
