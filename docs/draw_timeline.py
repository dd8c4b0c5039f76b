"""Draws a file that `tilewright-run --trace` wrote, for docs/timing.md.

python docs/draw_timeline.py TRACE.json > docs/timeline.svg
"""

import json
import sys
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Any

LEFT, WIDTH, ROW, TICK_US = 90, 780, 22, 10
COLOURS = ("#4e79a7", "#f28e2b", "#59a14f", "#e15759", "#b07aa1", "#76b7b2", "#edc948")


def text(x: float, y: float, content: str) -> str:
    return f'<text x="{x:.1f}" y="{y}">{escape(content)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def drawing(events: list[dict[str, Any]]) -> Iterator[str]:
    names = {event["tid"]: event["args"]["name"] for event in events if event["ph"] == "M"}
    rows = {lane: ROW * (n + 1) for n, lane in enumerate(sorted(names, key=names.__getitem__))}
    bars = [event for event in events if event["ph"] == "X"]
    labels = [f"{Path(bar['args']['source']).name}  {bar['name']}" for bar in bars]
    legend = {label: n for n, label in enumerate(dict.fromkeys(labels))}
    end, bottom = max(bar["ts"] + bar["dur"] for bar in bars), ROW * (len(rows) + 1)
    height, scale = bottom + ROW * (len(legend) // 2 + 2), WIDTH / end

    size = f'width="{LEFT + WIDTH + 20}" height="{height}"'
    yield f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    yield box(0, 0, LEFT + WIDTH + 20, height, "white")
    for tick in range(0, int(end) + 1, TICK_US):
        yield box(LEFT + tick * scale, 4, 1, bottom - 4, "#ccc")
        yield text(LEFT + tick * scale + 4, 14, f"{tick} us")
    yield from (text(4, y + 13, names[lane]) for lane, y in rows.items())
    for bar, label in zip(bars, labels, strict=True):
        colour, width = COLOURS[legend[label] % len(COLOURS)], bar["dur"] * scale - 0.5
        yield box(LEFT + bar["ts"] * scale, rows[bar["tid"]], width, ROW - 4, colour)
    for label, n in legend.items():
        x, y = LEFT + n % 2 * WIDTH // 2, bottom + ROW * (n // 2) + 14
        yield box(x, y, 12, 12, COLOURS[n % len(COLOURS)]) + text(x + 18, y + 11, label)
    yield "</svg>"


if __name__ == "__main__":
    trace = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    print(*drawing(trace["traceEvents"]), sep="\n")
