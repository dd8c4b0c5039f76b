"""Timing a 4096 x 8192 x 8192 kernel without values, against NumPy computing the product.

Also how the time to model a generated product grows with its size.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from harness import Row, medians
from matmuls import product

import tilewright
from tilewright.support.sources import Source

KERNEL = Path(__file__).parents[2] / "examples/tutorial/tiled.mlir"
M, K, N = 4096, 8192, 8192


def rows() -> Iterator[Row]:
    a, b, y = (np.ones(shape, np.float32) for shape in ((K, M), (K, N), (M, N)))

    def tiled() -> None:
        profile = tilewright.compile(KERNEL).profile(a, b, y, values=False)
        assert profile.figures["instructions"] == 99_328

    def generated() -> None:
        program = tilewright.compile(Source("product.mlir", product(M, N, K)), "lower-to-bir")
        assert program.profile(a.T, b, y, values=False).figures["flops"] == 2 * M * N * K

    *seconds, baseline = medians(tiled, generated, lambda: np.matmul(a.T, b, out=y), rounds=5)
    for title, found in zip(("the tiled kernel", "`linalg.matmul`"), seconds, strict=True):
        work = f"Lowering and timing {title}, {M} x {K} x {N}, without values"
        yield Row(work, "NumPy float32", found, baseline, bar=0.1)
    times = medians(timing_of(32_768), timing_of(4096))
    yield Row("Timing a generated 32768³ product, without values", "At 4096³", *times, bar=1.5)


def timing_of(size: int) -> Callable[[], None]:
    """It is lowered already."""
    program = tilewright.compile(Source("product.mlir", product(size, size, size)), "lower-to-bir")
    zeros = np.broadcast_to(np.float32(0), (size, size))

    def time() -> None:
        assert program.profile(zeros, zeros, zeros, values=False).figures["flops"] == 2 * size**3

    return time
