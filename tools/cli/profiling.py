"""`--profile`, `--trace` and `--no-values`."""

import argparse
import json

from tilewright.interpreter.profile import Profile, Table
from tilewright.support.diagnostics import emit
from tilewright.tools.cli.command import say
from tilewright.tools.formats.writing import replacing


def add_profile_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("modelled time").add_argument
    add(
        "--profile",
        nargs="?",
        choices=("table", "json"),
        const="table",
        help="print the modelled time, as tables or as one JSON object",
    )
    add("--trace", metavar="FILE", help="write a timeline that Perfetto opens")
    add("--no-values", action="store_true", help="model the time, but do no arithmetic")


def wants_profile(args: argparse.Namespace) -> bool:
    return bool(args.profile or args.trace is not None or args.no_values)


def report_profile(profile: Profile, args: argparse.Namespace) -> None:
    if args.trace is not None:
        _write_trace(profile, args.trace)
    if args.profile == "json":
        say(json.dumps(profile.as_json()))
    elif args.profile or args.trace is None:
        _print_tables(profile)


def print_table(table: Table) -> None:
    rows = [row for row in (table.headings, *table.rows) if row]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        say("  ".join(map(str.ljust, row, widths)).rstrip())


def _print_tables(profile: Profile) -> None:
    for table in profile.tables:
        print_table(table)
        say("")
    for item in profile.advice:
        emit(item)


def _write_trace(profile: Profile, path: str) -> None:
    lanes: dict[str, int] = {}
    events: list[object] = [
        {
            "ph": "X",
            "pid": 1,
            "tid": lanes.setdefault(event.lane, len(lanes) + 1),
            "name": event.name,
            "ts": event.start_ns / 1000,
            "dur": (event.end_ns - event.start_ns) / 1000,
            "args": {"source": str(event.location)} if event.location else {},
        }
        for event in profile.events()
    ]
    events += [
        {"ph": "M", "pid": 1, "tid": number, "name": "thread_name", "args": {"name": lane}}
        for lane, number in lanes.items()
    ]
    with replacing(path) as stream:
        stream.write(json.dumps({"displayTimeUnit": "ns", "traceEvents": events}).encode())
