"""`matmul_mxfp8` against NumPy's float32 product, and how busy it keeps the Tensor engine."""

import ml_dtypes
import numpy as np
from harness import Row, medians

import tilewright
from tilewright.hardware.mx.arrays import swizzle
from tilewright.kernels import matmul_mxfp8

SIZE = 4096
LEAST_BUSY = 0.85


def rows() -> list[Row]:
    return [measure(SIZE, bar=4), modelled_time()]


def measure(size: int, bar: float) -> Row:
    """A whole call: tracing, the run with every check on, and the check of the fit."""
    rng = np.random.default_rng(0)
    narrow = rng.standard_normal((2, size, size), np.float32).astype(ml_dtypes.bfloat16)
    (lhs, rhs), (a, b) = map(swizzle, narrow), narrow.astype(np.float32)
    times = medians(lambda: matmul_mxfp8(lhs, rhs), lambda: a.T @ b, rounds=3)
    exact = a.T @ b
    assert 0.07 < np.linalg.norm(matmul_mxfp8(lhs, rhs) - exact) / np.linalg.norm(exact) < 0.08
    return Row(f"matmul_mxfp8 from bf16, {size}³", "NumPy float32", *times, bar)


def modelled_time() -> Row:
    shape = (SIZE // 4, SIZE)
    lhs, rhs = ((np.zeros(shape, np.uint32), np.zeros(shape, np.uint8)) for _ in "ab")
    profile = tilewright.compile(matmul_mxfp8).profile(lhs, rhs, values=False)
    seconds = profile.running_ns / 1e9
    return Row(
        f"Modelled time of matmul_mxfp8, pre-quantised, {SIZE}³",
        "Its Tensor engine's modelled busy time",
        seconds,
        seconds * profile.figures["busy"]["tensor"],
        1 / LEAST_BUSY,
    )
