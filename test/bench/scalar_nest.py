"""The reference run of a scalar nest, against MLIR's JIT."""

import shutil
import subprocess
import sys
from collections.abc import Iterator

import numpy as np
from harness import Row, medians

import tilewright
from tilewright.support.sources import Source

SIZE = 256
RUNNER = "mlir-runner-22"
LOWERING = (
    *("--convert-linalg-to-loops", "--lower-affine", "--convert-scf-to-cf"),
    *("--convert-to-llvm", "--reconcile-unrealized-casts"),
)


def nest(size: int) -> str:
    m = f"memref<{size}x{size}xf32>"
    return f"""func.func @gemm(%a: {m}, %b: {m}, %c: {m}) {{
      affine.for %i = 0 to {size} {{
        affine.for %j = 0 to {size} {{
          affine.for %k = 0 to {size} {{
            %x = affine.load %a[%i, %k] : {m}
            %y = affine.load %b[%k, %j] : {m}
            %z = affine.load %c[%i, %j] : {m}
            %p = arith.mulf %x, %y : f32
            %s = arith.addf %z, %p : f32
            affine.store %s, %c[%i, %j] : {m}
          }}
        }}
      }}
      func.return
    }}"""


def _compiled_run():
    """The nest is lowered to the LLVM dialect beforehand, which is not timed."""
    m = f"memref<{SIZE}x{SIZE}xf32>"
    fills = "".join(
        f"%{name} = memref.alloc() : {m} linalg.fill ins(%half : f32) outs(%{name} : {m})\n"
        for name in "abc"
    )
    text = f"""{nest(SIZE)}
    func.func @main() -> f32 {{
      %half = arith.constant 0.5 : f32
      {fills}
      func.call @gemm(%a, %b, %c) : ({m}, {m}, {m}) -> ()
      %first = affine.load %c[0, 0] : {m}
      func.return %first : f32
    }}"""
    lowered = _output(["mlir-opt-22", *LOWERING], text)

    def run() -> None:
        assert float(_output([RUNNER, "-O0"], lowered)) == 0.5 + SIZE / 4

    return run


def _output(command: list[str], text: str) -> str:
    return subprocess.run(command, input=text, text=True, stdout=subprocess.PIPE, check=True).stdout


def rows() -> Iterator[Row]:
    a, b, c = np.random.default_rng(0).standard_normal((3, SIZE, SIZE), np.float32)
    work = f"Parsing and running a scalar {SIZE}³ nest"

    def run() -> None:
        tilewright.compile(Source("gemm.mlir", nest(SIZE))).run(a, b, c)

    if shutil.which(RUNNER):
        yield Row(work, f"`{RUNNER} -O0`", *medians(run, _compiled_run(), rounds=11), bar=2)
    else:
        print(f"{RUNNER} is not installed, so its row is left out", file=sys.stderr)
