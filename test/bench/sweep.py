"""A sweep in local processes, against the same sweep on one thread. It needs two idle cores."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np
from harness import Row, medians

import tilewright

KERNELS = Path(__file__).parents[2] / "examples/kernels/matmul.py"
GRID = {"block_m": [1, 2, 4, 8, 16], "block_n": [1, 2], "block_k": [1, 2, 4, 8]}


def rows() -> Iterator[Row]:
    random = np.random.default_rng(0)
    inputs = random.standard_normal((2, 2048, 4096), np.float32).astype(ml_dtypes.bfloat16)
    sweep = partial(tilewright.sweep, KERNELS, *inputs, grid=GRID, entry="blocked")
    with ThreadPoolExecutor(1) as thread:
        times = medians(sweep, partial(sweep, executor=thread), rounds=1)
    yield Row("A sweep of 40 points, 4096 x 4096 x 2048", "On one thread", *times, bar=0.6)
