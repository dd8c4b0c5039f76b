"""A whole call of `matmul_mxfp8`, with every check on, against NumPy's float32 product."""

from collections.abc import Iterator

import ml_dtypes
import numpy as np
from harness import Row, medians

from tilewright.hardware.mx.arrays import swizzle
from tilewright.kernels import matmul_mxfp8

SIZE = 4096


def rows() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    narrow = rng.standard_normal((2, SIZE, SIZE), np.float32).astype(ml_dtypes.bfloat16)
    (lhs, rhs), (a, b) = map(swizzle, narrow), narrow.astype(np.float32)
    times = medians(lambda: matmul_mxfp8(lhs, rhs), lambda: a.T @ b, rounds=3)
    exact = a.T @ b
    assert 0.07 < np.linalg.norm(matmul_mxfp8(lhs, rhs) - exact) / np.linalg.norm(exact) < 0.08
    yield Row(f"`matmul_mxfp8` from bf16, {SIZE}³", "NumPy float32", *times, bar=4)
