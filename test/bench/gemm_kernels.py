"""The reference run of a scalar nest, and the lowering of one."""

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


def _compiled(size: int, pipeline: str = "") -> tilewright.Program:
    return tilewright.compile(Source("gemm.mlir", nest(size)), pipeline)


def rows() -> list[Row]:
    arrays = list(np.random.default_rng(0).standard_normal((3, SIZE, SIZE), np.float32))
    ours, stock = medians(lambda: _compiled(SIZE).run(*arrays), _stock_run(), rounds=5)
    large, small = medians(*(lambda s=s: _compiled(s, "lower-to-pe") for s in (8192, 1024)))
    return [
        Row(
            f"Run a scalar {SIZE}³ nest",
            f"xDSL's interpreter at {XDSL_SIZE}³, scaled up and divided by {LEAST_GAIN:,}",
            ours,
            stock * (SIZE / XDSL_SIZE) ** 3 / LEAST_GAIN,
            1,
        ),
        Row("Lower an 8192³ nest to pe", "The same at 1024³", large, small, 1.5),
    ]
