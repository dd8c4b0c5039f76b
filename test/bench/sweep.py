"""A sweep in local processes, against the same sweep on one thread. It needs two idle cores."""

from collections.abc import Iterable, Iterator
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
    yield measure("4096 x 4096 x 2048", inputs, bar=0.6)
    # Starting a worker takes a good part of this one, which must only not lose by it.
    yield measure("2048 x 1024 x 1024", [inputs[0, :1024, :2048], inputs[1, :1024, :1024]], bar=1)


def measure(sizes: str, inputs: Iterable[np.ndarray], bar: float) -> Row:
    sweep = partial(tilewright.sweep, KERNELS, *inputs, grid=GRID, entry="blocked")
    with ThreadPoolExecutor(1) as thread:
        times = medians(sweep, partial(sweep, executor=thread), rounds=1)
    return Row(f"A sweep of 40 points, {sizes}", "On one thread", *times, bar)
