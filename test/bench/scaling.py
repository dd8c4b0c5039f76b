"""Each command's time and peak memory at ten times an input, against those at that input."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from commands import cost
from driver import program
from harness import Row
from matmuls import product

GROWTH = 10


def optimise(path: Path, scale: int) -> tuple[float, float]:
    path.write_text(program(100 * scale))
    return cost("opt", path, "-p", "raise-gemm")


def run(path: Path, scale: int) -> tuple[float, float]:
    path.write_text(product(2048 * scale, 2048, 2048))
    return cost("run", path, "-p", "lower-to-bir")


def pack(path: Path, scale: int) -> tuple[float, float]:
    weights = np.zeros((4096, 1024 * scale), np.float32)
    weights[::4] = 1
    np.save(path := path.with_suffix(".npy"), weights)
    return cost("pack", path, "--ratio", 4, "-o", path.with_suffix(".npz"))


JOBS = (
    (optimise, "`tilewright-opt -p raise-gemm`, 5,000 ops", "500 ops"),
    (run, "`tilewright-run`, 20480 x 2048 x 2048", "M = 2048"),
    (pack, "`tilewright-pack`, 4096 x 10240", "M = 1024"),
)


def rows() -> Iterator[Row]:
    peaks = []
    with tempfile.TemporaryDirectory() as folder:
        for job, work, baseline in JOBS:
            large, small = (job(Path(folder, "input.mlir"), scale) for scale in (GROWTH, 1))
            yield Row(work, baseline, large[0], small[0], GROWTH)
            peaks.append((large[1], small[1]))
    worst = max(peaks, key=lambda pair: pair[0] / pair[1])
    yield Row("The peak memory that grows most of those", "At a tenth", *worst, GROWTH, "MiB")
