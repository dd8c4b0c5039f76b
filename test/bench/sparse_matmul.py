"""A 2048³ sparse matmul at BIR level, with every check on, against NumPy's dense product."""

from collections.abc import Iterator

import numpy as np
from harness import Row, medians

import tilewright
from tilewright.frontend.sparse_layer import sparse_layer
from tilewright.hardware.neuron.packing import pack
from tilewright.support.sources import Source

SIZE = 2048


def rows() -> Iterator[Row]:
    yield from map(measure, (4, 2))


def measure(ratio: int) -> Row:
    rng = np.random.default_rng(ratio)
    w, x = rng.standard_normal((2, SIZE, SIZE)).astype(np.float16).astype(np.float32)
    kept = rng.random((SIZE // (4 * ratio), 4 * ratio, SIZE)).argsort(axis=1) < 4
    w *= kept.reshape(w.shape)
    packed, y = pack(w, ratio), np.zeros((SIZE, SIZE), np.float32)
    program = tilewright.compile(Source("layer.mlir", sparse_layer(packed, SIZE)), "lower-to-bir")

    times = medians(lambda: program.run(x, packed.values, packed.tags, y), lambda: w.T @ x)
    np.testing.assert_allclose(y, w.T @ x, rtol=0, atol=1e-5 * np.abs(y).max())
    return Row(f"Sparse 4:{4 * ratio}, {SIZE}³, at BIR level", "NumPy float32", *times, bar=3)
