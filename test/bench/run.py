"""Runs the benchmarks with one BLAS thread. The status is 1 if a ratio misses its bar."""

import sys

import driver
import sparse_matmul
from rich.console import Console
from rich.table import Table
from threadpoolctl import threadpool_limits

BENCHMARKS = (sparse_matmul, driver)


def main() -> int:
    with threadpool_limits(1):
        rows = [row for benchmark in BENCHMARKS for row in benchmark.rows()]
    table = Table("Work", "Time", "Baseline", "Time", "Ratio", "At most", box=None)
    for row in rows:
        table.add_row(
            *(row.work, f"{row.seconds:.3f} s", row.baseline, f"{row.baseline_seconds:.3f} s"),
            *(f"{row.ratio:.2f}", f"{row.bar:g}" + ("" if row.ratio <= row.bar else " MISSED")),
        )
    Console(width=110).print(table)
    return int(any(row.ratio > row.bar for row in rows))


if __name__ == "__main__":
    sys.exit(main())
