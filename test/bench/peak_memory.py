"""The peak memory of a process that lowers and runs a 4096³ product, Python and arrays included."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from dense_matmul import SIZE, operands, product
from harness import Row

import tilewright

MEBIBYTE = 2**20


def rows() -> Iterator[Row]:
    peak = int(subprocess.run([sys.executable, __file__], check=True, capture_output=True).stdout)
    arrays = 3 * SIZE**2 * np.float32().itemsize
    work, baseline = f"Peak memory, dense bf16, {SIZE}³", "The inputs and the output as float32"
    yield Row(work, baseline, peak / MEBIBYTE, arrays / MEBIBYTE, bar=2, unit="MiB")


def resident_peak() -> int:
    """In bytes, on Linux. `getrusage` would count the process that started this one."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024


if __name__ == "__main__":
    program = tilewright.compile(product(SIZE), "lower-to-bir")
    program.run(*operands(SIZE), np.ones((SIZE, SIZE), np.float32))
    print(resident_peak())
