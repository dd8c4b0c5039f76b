"""4096³ products at BIR level, with every check on, against NumPy's float32 product."""

import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import ml_dtypes
import numpy as np
from commands import cost
from harness import Row, medians
from threadpoolctl import threadpool_limits

import tilewright
from tilewright.frontend.sparse_layer import sparse_layer
from tilewright.hardware.neuron.packing import pack
from tilewright.support.sources import Source

SIZE = 4096


def product(m: int, n: int, k: int) -> str:
    a, b, c = f"memref<{m}x{k}xbf16>", f"memref<{k}x{n}xbf16>", f"memref<{m}x{n}xf32>"
    return f"""func.func @product(%a: {a}, %b: {b}, %c: {c}) {{
      %zero = arith.constant 0.0 : f32
      linalg.fill ins(%zero : f32) outs(%c : {c})
      linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c})
      return
    }}"""


def lowered(text: str) -> Callable:
    return tilewright.compile(Source("product.mlir", text), "lower-to-bir").run


def rows() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    narrow = rng.standard_normal((2, SIZE, SIZE), np.float32).astype(ml_dtypes.bfloat16)
    (a, b), (dense, sparse) = narrow.astype(np.float32), np.ones((2, SIZE, SIZE), np.float32)
    w = a * (rng.random((SIZE // 16, 16, SIZE)).argsort(axis=1) < 4).reshape(a.shape)
    packed, text = pack(w, 4), product(SIZE, SIZE, SIZE)
    run_dense, run_sparse = lowered(text), lowered(sparse_layer(packed, SIZE))
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "product.mlir")).write_text(text)
        for threads, title in ((1, "one thread"), (os.cpu_count(), "all threads")):
            jobs = {
                (f"Dense bf16, {SIZE}³", 1.4): lambda: run_dense(*narrow, dense),
                (f"Sparse 4:16, {SIZE}³", 1.4): lambda: run_sparse(
                    b, packed.values, packed.tags, sparse
                ),
                ("The whole `tilewright-run` of the dense one", 2): lambda threads=threads: cost(
                    "run", path, "-p", "lower-to-bir", threads=threads
                ),
            }
            with threadpool_limits(threads):
                *times, baseline = medians(*jobs.values(), lambda: a @ b, rounds=5)
            for (work, bar), seconds in zip(jobs, times, strict=True):
                yield Row(f"{work}, {title}", "NumPy float32", seconds, baseline, bar)
    for found, expected in ((dense, a @ b), (sparse, w.T @ b)):
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5 * np.abs(found).max())
