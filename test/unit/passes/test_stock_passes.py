"""xDSL's passes keep the values of the programs that are hardest for them."""

import threading

import numpy as np
import pytest
from levels import compile_text
from xdsl.dialects.builtin import ModuleOp, UnknownLoc
from xdsl.pattern_rewriter import PatternRewriter

from tilewright.passes.rewriting import patterns_keep_locations
from tilewright.support.locations import location_of

CONSTANTS = "\n".join(f"%c{n} = arith.constant {n} : index" for n in range(10))
ARRAY = "memref<9x9xindex>"


def run(body, pipeline):
    array = np.arange(81).reshape(9, 9)
    text = f"func.func @f(%m: {ARRAY}, %zero: index) {{ {CONSTANTS} {body}\nreturn }}"
    compile_text(text, pipeline).run(array, 0)
    return array


@pytest.mark.parametrize("sizes", ["3", "2,4", "0,2", "1,1", "0,0", "20,20,20"])
def test_parallel_tiling_visits_each_point_once(sizes):
    body = f"""scf.parallel (%i, %j) = (%c1, %c2) to (%c8, %c9) step (%c2, %c3) {{
      %x = memref.load %m[%i, %j] : {ARRAY}
      %y = arith.addi %x, %x : index
      memref.store %y, %m[%i, %j] : {ARRAY}
    }}"""
    expected = np.arange(81).reshape(9, 9)
    expected[1:8:2, 2:9:3] *= 2
    found = run(body, f"scf-parallel-loop-tiling{{parallel-loop-tile-sizes={sizes}}}")
    np.testing.assert_array_equal(found, expected)


PROGRAMS = {
    "a division that never runs": (
        """%never = arith.cmpi ne, %zero, %c0 : index
        %r = scf.if %never -> index {
          %q = arith.floordivsi %c4, %zero : index
          scf.yield %q : index
        } else { scf.yield %c7 : index }
        scf.for %i = %c0 to %zero step %c1 {
          %q = arith.remsi %c4, %zero : index
          vector.print %q : index
        }""",
        7,
    ),
    "a product that wraps around": (
        f"""%factor = arith.constant {2**62 + 1} : index
        %r = scf.for %i = %c0 to %c5 step %c1 iter_args(%sum = %c0) -> index {{
          %hash = arith.muli %i, %factor : index
          %next = arith.xori %sum, %hash : index
          scf.yield %next : index
        }}""",
        1 ^ 2 ^ 3 ^ 4,
    ),
    "an outer carried value in the inner loop": (
        """%r = scf.for %i = %c0 to %c2 step %c1 iter_args(%outer = %c1) -> index {
          %q = scf.for %j = %c0 to %c3 step %c1 iter_args(%inner = %outer) -> index {
            %next = arith.addi %inner, %outer : index
            scf.yield %next : index
          }
          scf.yield %q : index
        }""",
        16,
    ),
    "a parallel reduction": (
        """%r = scf.parallel (%i) = (%c1) to (%c8) step (%c2) init (%c0) -> index {
          scf.reduce(%i : index) {
          ^bb0(%a: index, %b: index):
            %sum = arith.addi %a, %b : index
            scf.reduce.return %sum : index
          }
        }""",
        16,
    ),
    "a prefetch in an affine loop": (
        f"""%r = affine.for %i = 0 to 4 iter_args(%last = %c0) -> index {{
          affine.prefetch %m[%i, %i + 1], read, locality<3>, data : {ARRAY}
          affine.yield %i : index
        }}""",
        3,
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize(
    "pipeline",
    [
        *("canonicalize,cse,dce", "licm", "control-flow-hoist", "lower-affine"),
        *("scf-for-loop-flatten", "scf-for-loop-range-folding", "scf-for-loop-unroll"),
        "scf-parallel-loop-tiling{parallel-loop-tile-sizes=3}",
    ],
)
def test_a_pass_keeps_the_result(name, pipeline):
    body, expected = PROGRAMS[name]
    assert run(f"{body}\nmemref.store %r, %m[%c0, %c0] : {ARRAY}", pipeline)[0, 0] == expected


LAYER = """!m = memref<4x4xf32>
func.func @f(%a: !m, %b: !m, %c: !m, %x: f32) {
  linalg.fill ins(%x : f32) outs(%c : !m)
  linalg.matmul ins(%a, %b : !m, !m) outs(%c : !m)
  return
}"""


@pytest.mark.parametrize(
    "pipeline",
    [
        "convert-linalg-to-loops",
        "convert-linalg-to-loops,convert-scf-to-cf,canonicalize",
        "linalg-generalize-named-ops,convert-linalg-to-loops,scf-for-loop-unroll",
    ],
)
def test_new_ops_keep_their_lines(pipeline):
    lines = {}
    for op in compile_text(LAYER, pipeline).module.walk():
        lines.setdefault(op.name, set()).add(location_of(op).line)
    assert lines["memref.store"] == {3, 4}
    assert lines["memref.load"] == lines["arith.mulf"] == {4}


def test_a_pass_that_ends_in_one_thread_leaves_another_its_locations():
    fill = next(op for op in compile_text(LAYER).module.walk() if op.name == "linalg.fill")
    started, may_end = threading.Event(), threading.Event()

    def other_pass():
        with patterns_keep_locations():
            started.set()
            may_end.wait(10)

    def inserted_location():
        return PatternRewriter(fill).insert(ModuleOp([])).location

    (other := threading.Thread(target=other_pass)).start()
    started.wait(10)
    outside = inserted_location()
    with patterns_keep_locations():
        may_end.set()
        other.join()
        assert inserted_location() == fill.location
    assert outside == inserted_location() == UnknownLoc()
