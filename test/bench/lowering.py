"""Lowering a large GEMM, against lowering a small one."""

from collections.abc import Iterator
from functools import partial

from harness import Row, medians
from scalar_nest import nest

import tilewright
from tilewright.support.sources import Source


def rows() -> Iterator[Row]:
    sources = (Source("gemm.mlir", nest(size)) for size in (8192, 1024))
    times = medians(*(partial(tilewright.compile, s, "lower-to-pe") for s in sources), rounds=11)
    yield Row("Lowering an 8192³ nest to `pe`", "The same at 1024³", *times, bar=1.5)
