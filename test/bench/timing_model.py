"""Timing a generated product without values: against NumPy computing it, and as it grows."""

from collections.abc import Callable, Iterator

import numpy as np
from harness import Row, medians
from matmuls import product

import tilewright
from tilewright.support.sources import Source

M, K, N = 4096, 8192, 8192


def rows() -> Iterator[Row]:
    a, b, y = (np.ones(shape, np.float32) for shape in ((K, M), (K, N), (M, N)))

    def generated() -> None:
        program = tilewright.compile(Source("product.mlir", product(M, N, K)), "lower-to-bir")
        assert program.profile(a.T, b, y, values=False).figures["flops"] == 2 * M * N * K

    times = medians(generated, lambda: np.matmul(a.T, b, out=y), rounds=5)
    work = f"Lowering and timing `linalg.matmul`, {M} x {K} x {N}, without values"
    yield Row(work, "NumPy float32", *times, bar=0.1)
    times = medians(timing_of(32_768), timing_of(4096))
    yield Row("Timing a generated 32768³ product, without values", "At 4096³", *times, bar=1.5)


def timing_of(size: int) -> Callable[[], None]:
    """It is lowered already."""
    program = tilewright.compile(Source("product.mlir", product(size, size, size)), "lower-to-bir")
    zeros = np.broadcast_to(np.float32(0), (size, size))

    def time() -> None:
        assert program.profile(zeros, zeros, zeros, values=False).figures["flops"] == 2 * size**3

    return time
