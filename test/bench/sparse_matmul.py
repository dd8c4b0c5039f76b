"""Sparse matmuls at BIR level, with every check on, against NumPy's dense product."""

from collections.abc import Iterator

import numpy as np
from harness import Row, medians

import tilewright
from tilewright.frontend.sparse_layer import sparse_layer
from tilewright.hardware.neuron.packing import pack
from tilewright.support.sources import Source


def rows() -> Iterator[Row]:
    yield measure(4, 4096, bar=2)
    yield measure(2, 2048, bar=3)


def measure(ratio: int, size: int, bar: float) -> Row:
    rng = np.random.default_rng(ratio)
    w, x = rng.standard_normal((2, size, size)).astype(np.float16).astype(np.float32)
    kept = rng.random((size // (4 * ratio), 4 * ratio, size)).argsort(axis=1) < 4
    w *= kept.reshape(w.shape)
    packed, y = pack(w, ratio), np.zeros((size, size), np.float32)
    program = tilewright.compile(Source("layer.mlir", sparse_layer(packed, size)), "lower-to-bir")

    times = medians(
        lambda: program.run(x, packed.values, packed.tags, y), lambda: w.T @ x, rounds=5
    )
    np.testing.assert_allclose(y, w.T @ x, rtol=0, atol=1e-5 * np.abs(y).max())
    return Row(f"Sparse 4:{4 * ratio}, {size}³, at BIR level", "NumPy float32", *times, bar)
