"""Tracing a 4096 x 8192 x 8192 matmul from Python, against NumPy computing the product."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from harness import Row, medians

import tilewright

KERNELS = Path(__file__).parents[2] / "examples/kernels/matmul.py"
M, K, N = 4096, 8192, 8192
ENTRIES = ("tiled", "blocked")


def rows() -> Iterator[Row]:
    lhs_t, rhs = np.ones((K, M), np.float32), np.ones((K, N), np.float32)
    traces = [partial(tilewright.compile(KERNELS, entry=e).trace, lhs_t, rhs) for e in ENTRIES]
    *times, baseline = medians(*traces, lambda: lhs_t.T @ rhs, rounds=3)
    for entry, seconds in zip(ENTRIES, times, strict=True):
        yield Row(
            f"Tracing the {entry} {M}x{K}x{N} matmul", "NumPy float32", seconds, baseline, 0.5
        )
