"""The peak memory of `tilewright-run` for a 4096³ product, against that of its matrices."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from commands import cost
from harness import Row
from matmuls import SIZE, product

from tilewright.frontend.sparse_layer import sparse_layer
from tilewright.hardware.neuron.packing import pack


def rows() -> Iterator[Row]:
    dense = product(SIZE, SIZE, SIZE)
    sparse = sparse_layer(pack(np.zeros((SIZE, SIZE), np.float32), 4), SIZE)
    most = max(peak(dense), peak(sparse), peak(dense, "lower-to-bir{operands=mxfp8}", "trn3"))
    matrices = 3 * SIZE**2 * np.float32().itemsize / 2**20
    work = f"Peak memory at {SIZE}³: the most of dense, sparse and MXFP8"
    yield Row(work, "Three such matrices as float32", most, matrices, bar=2, unit="MiB")


def peak(text: str, pipeline: str = "lower-to-bir", arch: str = "trn2") -> float:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "product.mlir")).write_text(text)
        return cost("run", path, "-p", pipeline, "--arch", arch)[1]
