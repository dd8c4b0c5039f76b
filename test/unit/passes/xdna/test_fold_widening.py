"""Which widening a factor comes from, when arrays are shared, reused and changed."""

import numpy as np
import pytest
from xdna_reference import bfloat16

import tilewright
from tilewright.support.sources import Source

NARROW, WIDE = "memref<8x8xbf16>", "memref<8x8xf32>"


def widen(source, target):
    return f"""linalg.generic {{indexing_maps = [#same, #same],
        iterator_types = ["parallel", "parallel"]}}
        ins(%{source} : {NARROW}) outs(%{target} : {WIDE}) {{
    ^bb0(%in: bf16, %out: f32):
      %cast = arith.extf %in : bf16 to f32
      linalg.yield %cast : f32
    }}"""


def square(out="c"):
    return f"linalg.matmul ins(%u, %u : {WIDE}, {WIDE}) outs(%{out} : {WIDE})"


def twice(*body):
    return "\n".join(["affine.for %i = 0 to 2 {", *body, "}"])


B_TO_A = f"memref.copy %b, %a : {NARROW} to {NARROW}"

# What follows the widening of %a into %u, whether the products fold, and how many widenings stay.
CASES = {
    "overwritten unread": ([widen("b", "u"), square()], True, 0),
    "reused": ([square(), widen("b", "u"), square("d")], True, 0),
    "shared": ([square(), square("d")], True, 0),
    "read afterwards": ([square(), f"memref.copy %u, %d : {WIDE} to {WIDE}"], True, 1),
    "product in a loop": ([twice(square())], True, 0),
    "overwritten in no iteration": (
        [f"affine.for %i = 0 to 0 {{ {widen('b', 'u')} }}", square()],
        False,
        2,
    ),
    "source changes": ([B_TO_A, square()], False, 1),
    "source changes in the loop": ([twice(square(), B_TO_A)], False, 1),
    "overwritten in the loop": ([twice(square(), widen("b", "u"))], False, 2),
    "source changes in a call": (
        [f"call @copy(%a, %b) : ({NARROW}, {NARROW}) -> ()", square()],
        False,
        1,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_product_reads_the_widening_that_reaches_it(case):
    ops, folds, left = CASES[case]
    body = "\n".join([widen("a", "u"), *ops])
    text = f"""#same = affine_map<(i, j) -> (i, j)>
    func.func @f(%a: {NARROW}, %b: {NARROW}, %c: {WIDE}, %d: {WIDE}) {{
      %u = memref.alloc() : {WIDE}
      {body}
      return
    }}
    func.func private @copy(%a: {NARROW}, %b: {NARROW}) {{
      {B_TO_A}
      return
    }}"""
    outcomes = []
    for pipeline in ("", "xdna-fold-widening"):
        a, b, c, d = np.random.default_rng(0).integers(-9, 9, (4, 8, 8)).astype(np.float32)
        program = tilewright.compile(Source("f.mlir", text), pipeline)
        program.run(a.astype(bfloat16), b.astype(bfloat16), c, d)
        outcomes.append([c, d])
    np.testing.assert_array_equal(*outcomes)
    assert ("ins(%u" not in str(program), str(program).count("arith.extf")) == (folds, left)
