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
    packed = pack(np.zeros((SIZE, SIZE), np.float32), 4)
    yield measure("dense bf16", product(SIZE, SIZE, SIZE))
    yield measure("sparse 4:16", sparse_layer(packed, SIZE))
    yield measure(
        "MXFP8 from bf16", product(SIZE, SIZE, SIZE), "lower-to-bir{operands=mxfp8}", "trn3"
    )


def measure(title: str, text: str, pipeline: str = "lower-to-bir", arch: str = "trn2") -> Row:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "product.mlir")).write_text(text)
        _, peak = cost("run", path, "-p", pipeline, "--arch", arch)
    matrices = 3 * SIZE**2 * np.float32().itemsize / 2**20
    work = f"Peak memory, {title}, {SIZE}³"
    return Row(work, "Three such matrices as float32", peak, matrices, bar=2, unit="MiB")
