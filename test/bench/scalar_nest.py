"""The reference run of a scalar nest, against MLIR's JIT and against xDSL's own interpreter."""

import shutil
import subprocess
import sys
from collections.abc import Iterator

import numpy as np
from harness import Row, medians
from xdsl.context import Context
from xdsl.dialects import affine, arith, builtin, func
from xdsl.interpreter import Interpreter
from xdsl.interpreters import register_implementations
from xdsl.interpreters.shaped_array import ShapedArray
from xdsl.interpreters.utils.ptr import TypedPtr
from xdsl.parser import Parser

import tilewright
from tilewright.support.sources import Source

SIZE, XDSL_SIZE = 256, 12
LEAST_GAIN = 4000
RUNNER = "mlir-runner-22"
LOWERING = (
    *("--convert-linalg-to-loops", "--lower-affine", "--convert-scf-to-cf"),
    *("--convert-to-llvm", "--reconcile-unrealized-casts"),
)


def nest(size: int) -> str:
    """In the generic form, where xDSL's own interpreter finds the dimensions that it needs."""
    m = f"memref<{size}x{size}xf32>"
    plain = "<{map = affine_map<(i, j) -> (i, j)>}>"
    return f"""func.func @gemm(%a: {m}, %b: {m}, %c: {m}) {{
      affine.for %i = 0 to {size} {{
        affine.for %j = 0 to {size} {{
          affine.for %k = 0 to {size} {{
            %x = "affine.load"(%a, %i, %k) {plain} : ({m}, index, index) -> f32
            %y = "affine.load"(%b, %k, %j) {plain} : ({m}, index, index) -> f32
            %z = "affine.load"(%c, %i, %j) {plain} : ({m}, index, index) -> f32
            %p = arith.mulf %x, %y : f32
            %s = arith.addf %z, %p : f32
            "affine.store"(%s, %c, %i, %j) {plain} : (f32, {m}, index, index) -> ()
          }}
        }}
      }}
      func.return
    }}"""


def _stock_run():
    context = Context()
    for dialect in (affine.Affine, arith.Arith, builtin.Builtin, func.Func):
        context.load_dialect(dialect)
    interpreter = Interpreter(Parser(context, nest(XDSL_SIZE)).parse_module())
    register_implementations(interpreter, context)
    shape = [XDSL_SIZE, XDSL_SIZE]
    arrays = [ShapedArray(TypedPtr.new_float32([0.5] * XDSL_SIZE**2), shape) for _ in "abc"]
    return lambda: interpreter.call_op("gemm", tuple(arrays))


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
    ours, stock = medians(run, _stock_run(), rounds=5)
    baseline = f"xDSL's interpreter at {XDSL_SIZE}³, scaled up and divided by {LEAST_GAIN:,}"
    yield Row(work, baseline, ours, stock * (SIZE / XDSL_SIZE) ** 3 / LEAST_GAIN, bar=1)
