"""4096³ bf16 matmuls at BIR level, with every check on, against NumPy's float32 product."""

from collections.abc import Iterator
from pathlib import Path

import ml_dtypes
import numpy as np
from harness import Row, medians

import tilewright
from tilewright.support.sources import Source

SIZE = 4096
KERNELS = Path(__file__).parents[2] / "examples/kernels/matmul.py"


def product(m: int, n: int, k: int) -> str:
    a, b, c = f"memref<{m}x{k}xbf16>", f"memref<{k}x{n}xbf16>", f"memref<{m}x{n}xf32>"
    return f"""func.func @product(%a: {a}, %b: {b}, %c: {c}) {{
      %zero = arith.constant 0.0 : f32
      linalg.fill ins(%zero : f32) outs(%c : {c})
      linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c})
      return
    }}"""


def operands(size: int) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [rng.standard_normal((size, size), np.float32).astype(ml_dtypes.bfloat16) for _ in "ab"]


def rows() -> Iterator[Row]:
    (a, b), c = operands(SIZE), np.ones((SIZE, SIZE), np.float32)
    wide_a, wide_b = a.astype(np.float32), b.astype(np.float32)
    generated = tilewright.compile(
        Source("product.mlir", product(SIZE, SIZE, SIZE)), "lower-to-bir"
    )
    by_hand = tilewright.compile(KERNELS, "lower-to-bir", entry="blocked").trace(a, b)
    *seconds, baseline = medians(
        lambda: generated.run(a, b, c), lambda: by_hand.run(a, b), lambda: wide_a @ wide_b, rounds=5
    )
    np.testing.assert_allclose(c, wide_a @ wide_b, rtol=0, atol=1e-5 * np.abs(c).max())
    for title, found in zip(("generated", "written by hand"), seconds, strict=True):
        yield Row(
            f"Dense bf16, {SIZE}³, at BIR level, {title}", "NumPy float32", found, baseline, 2
        )
