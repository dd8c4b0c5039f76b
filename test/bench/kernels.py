"""Whole calls of Python kernels, from the trace to the result, against the same work in NumPy."""

from collections.abc import Callable, Iterator
from pathlib import Path

import ml_dtypes
import numpy as np
from harness import Row, medians

import tilewright
import tilewright.nki.isa as nisa
import tilewright.nki.language as nl
from tilewright import nki

ATTENTION = Path(__file__).parents[2] / "examples/kernels/attention.py"
ROWS, COLUMNS = 128, 512
BAR = 3


@nki.jit
def silu(x):
    """In steps, and in the tiles, of NKIBench's kernel for this work."""
    result = nl.ndarray(x.shape, x.dtype, nl.shared_hbm)
    for row in range(0, x.shape[0], ROWS):
        for column in range(0, x.shape[1], 2 * COLUMNS):
            place = nl.ds(row, ROWS), nl.ds(column, 2 * COLUMNS)
            given = nl.load(x[place])
            out = nl.empty_like(given)
            for part in (nl.ds(first, COLUMNS) for first in (0, COLUMNS)):
                falling = nl.empty_like(given[:, part])
                nisa.activation(falling, nl.exp, given[:, part], scale=-1.0)
                gate = nl.reciprocal(nl.add(falling, 1.0))
                nisa.tensor_tensor(out[:, part], given[:, part], gate, nl.multiply)
            nl.store(result[place], out)
    return result


@nki.jit
def norm_and_matmul(x, w):
    (height, depth), width = x.shape, w.shape[1]
    result = nl.ndarray((height, width), x.dtype, nl.shared_hbm)
    weights = [nl.load(w[nl.ds(k, ROWS)]) for k in range(0, depth, ROWS)]
    for row in range(0, height, ROWS):
        given = nl.load(x[nl.ds(row, ROWS)])
        squares = nl.sum(nl.square(given), axis=1, keepdims=True)
        normal = nl.multiply(given, nl.rsqrt(nl.multiply(squares, 1 / depth)))
        lefts = []
        for k in range(0, depth, ROWS):
            transposed = nl.ndarray((ROWS, ROWS), x.dtype, nl.psum)
            nisa.nc_transpose(transposed, normal[:, nl.ds(k, ROWS)])
            lefts.append(nl.copy(transposed))
        for column in range(0, width, COLUMNS):
            sums = nl.ndarray((ROWS, COLUMNS), nl.float32, nl.psum)
            for left, right in zip(lefts, weights, strict=True):
                nisa.nc_matmul(sums, left, right[:, nl.ds(column, COLUMNS)])
            nl.store(result[nl.ds(row, ROWS), nl.ds(column, COLUMNS)], nl.copy(sums))
    return result


def attention(q, k, v):
    scores = q @ k.T * q.shape[1] ** -0.5
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True) @ v


def measure(work: str, ours: Callable, numpy: Callable, tolerance: float = 1e-5) -> Row:
    found, expected = ours().astype(np.float32), numpy()
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max())
    return Row(work, "The same in NumPy", *medians(ours, numpy), BAR)


def rows() -> Iterator[Row]:
    normal = np.random.default_rng(0).standard_normal
    narrow = normal((3, 4096, 128), np.float32).astype(ml_dtypes.bfloat16)
    program, wide = tilewright.compile(ATTENTION), narrow.astype(np.float32)
    yield measure(
        "Attention, 4,096 tokens", lambda: program.run(*narrow)[0], lambda: attention(*wide), 2**-7
    )
    x = normal((4096, 7168), np.float32)
    yield measure("SiLU, 4096 x 7168", lambda: silu(x), lambda: x / (1 + np.exp(-x)))
    y, w = normal((4096, 1024), np.float32), normal((1024, 2048), np.float32)
    yield measure(
        "RMSNorm and a matmul, 4096 x 1024 x 2048",
        lambda: norm_and_matmul(y, w),
        lambda: y / np.sqrt(np.square(y).mean(axis=1, keepdims=True)) @ w,
    )
