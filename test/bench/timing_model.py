"""Timing a 4096 x 8192 x 8192 kernel without values, against NumPy computing the product."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from harness import Row, medians

import tilewright

KERNEL = Path(__file__).parents[2] / "examples/tutorial/tiled.mlir"
M, K, N = 4096, 8192, 8192


def rows() -> Iterator[Row]:
    a, b, y = (np.ones(shape, np.float32) for shape in ((K, M), (K, N), (M, N)))

    def model() -> None:
        profile = tilewright.compile(KERNEL).profile(a, b, y, values=False)
        assert profile.figures["instructions"] == 99_328

    times = medians(model, lambda: np.matmul(a.T, b, out=y), rounds=3)
    work = f"Lowering and timing {M} x {K} x {N}, without values"
    yield Row(work, "NumPy float32", *times, bar=0.1)
