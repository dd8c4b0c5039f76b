"""Runs the named benchmarks, or all, and prints a Markdown table.

BLAS has one thread unless a row says otherwise. The status is 1 if a ratio misses its bar.
"""

import argparse
import os
import sys
import time
from importlib import import_module

import harness
from threadpoolctl import threadpool_limits

BENCHMARKS = (
    *("matmuls", "mxfp8", "kernels", "long_kernel", "timing_model", "sweep"),
    *("sparsecore_gather", "scalar_nest", "driver", "peak_memory", "scaling"),
)


def describe(row: harness.Row) -> str:
    bar = f"{row.bar:.3g}" + ", MISSED" * (row.ratio > row.bar)
    figure, baseline = (f"{found:.3g} {row.unit}" for found in (row.figure, row.baseline_figure))
    return f"| {row.work} | {figure} | {row.baseline}, {baseline} | {row.ratio:.2f} | {bar} |"


def cpu_seconds() -> float:
    return sum(os.times()[2:4]) + time.process_time()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--cpu", action="store_true", help="compare CPU times, on a busy machine")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in BENCHMARKS]:
        parser.error(f"there is no benchmark '{unknown[0]}', expected {', '.join(BENCHMARKS)}")
    if options.cpu:
        harness.clock = cpu_seconds
    benchmarks, is_missed = [import_module(name) for name in options.names or BENCHMARKS], False
    print("| Work | Takes | Baseline | Ratio | At most |\n|---|---|---|---|---|")
    with threadpool_limits(1):
        for row in (row for benchmark in benchmarks for row in benchmark.rows()):
            print(describe(row), flush=True)
            is_missed |= row.ratio > row.bar
    return int(is_missed)


if __name__ == "__main__":
    sys.exit(main())
