"""A NaN or an infinity that a host op makes is traced to its line."""

import numpy as np
import pytest
from levels import compile_text, line_of, normal
from tracing import diagnostics_of

SIZES = pytest.mark.parametrize("n", [5, 300], ids=["scalars", "lanes"])


def warnings_of(text, *arrays):
    found, _ = diagnostics_of(lambda: compile_text(text).run(*arrays))
    return {d.location.line: d for d in found if d.severity.value == "warning"}


def only(text, marker, *arrays):
    found = warnings_of(text, *arrays)
    assert [*found] == [line_of(text, marker)]
    return found[line_of(text, marker)]


def positive(*shape):
    return np.abs(normal(*shape)) + 1


def over_elements(n, body):
    return f"""!v = memref<{n}xf32>
    func.func @f(%x: !v, %y: !v) {{
      %t = memref.alloc() : !v
      %one = arith.constant 1.0 : f32
      affine.for %i = 0 to {n} {{
        %v = affine.load %x[%i] : !v
        {body}
        affine.store %r, %t[%i] : !v
      }}
      affine.for %j = 0 to {n} {{
        %u = affine.load %t[{n - 1} - %j] : !v
        %w = arith.addf %u, %one : f32
        affine.store %w, %y[%j] : !v
      }}
      return
    }}"""


@SIZES
def test_the_line_the_iteration_and_the_operands_are_named(n):
    (x := positive(n))[3], x[1] = -4, np.nan
    found = only(over_elements(n, "%r = math.sqrt %v : f32"), "sqrt", x, positive(n))
    assert found.message == (
        f"'math.sqrt' op makes NaN, from -4 (at %i = 3); it reaches arg1, first at [{n - 4}]"
    )


@SIZES
def test_a_nan_from_infinities_has_a_note_on_them(n):
    (x := positive(n))[2] = 100
    text = over_elements(n, "%e = math.exp %v : f32\n%r = arith.divf %e, %e : f32")
    note, _ = only(text, "divf", x, positive(n)).notes
    assert note.message == "'math.exp' op makes inf, from 100 (at %i = 2)"


@SIZES
@pytest.mark.parametrize(
    "choice",
    [
        "arith.select %is, %one, %s : f32",
        "scf.if %is -> f32 { scf.yield %one : f32 } else { scf.yield %s : f32 }",
    ],
)
def test_what_is_dropped_or_was_given_draws_nothing(n, choice):
    body = f"%s = math.sqrt %v : f32\n%is = arith.cmpf olt, %v, %one : f32\n%r = {choice}"
    (x := positive(n))[3], x[1] = -4, np.nan
    assert not warnings_of(over_elements(n, body), x, positive(n))
    assert only(over_elements(n, body.replace("olt", "ogt")), "sqrt", x, positive(n))


@SIZES
def test_two_lines_are_told_apart(n):
    body = """%less = arith.subf %v, %one : f32
        %a = math.log %less : f32
        %big = math.exp %v : f32
        %r = arith.addf %a, %big : f32"""
    (x := positive(n) + 1)[0], x[4] = 1, 99
    found = warnings_of(text := over_elements(n, body), x, positive(n))
    assert found[line_of(text, "math.log")].message.endswith(f"first at [{n - 1}]")
    assert found[line_of(text, "math.exp")].message.endswith(f"first at [{n - 5}]")


SUMS = {
    "carried": """%sum = affine.for %i = 0 to {n} iter_args(%s = %zero) -> f32 {{
        {term}
        affine.yield %next : f32
      }}""",
    "in a cell": """%cell = memref.alloca() : memref<f32>
      affine.store %zero, %cell[] : memref<f32>
      affine.for %i = 0 to {n} {{
        %s = affine.load %cell[] : memref<f32>
        {term}
        affine.store %next, %cell[] : memref<f32>
      }}
      %sum = affine.load %cell[] : memref<f32>""",
}


@SIZES
@pytest.mark.parametrize("form", SUMS)
@pytest.mark.parametrize(
    ("values", "marker", "message"),
    [
        ((2, 0), "divf", "makes inf, from 1 and 0 (at %i = 3)"),
        ((2.0**-127, 2.0**-127), "addf", "makes inf, from 1.70141e+38 and 1.70141e+38 (at %i = 3)"),
        ((0.0, -0.0), "addf", "makes NaN, from inf and -inf (at %i = 3)"),
    ],
)
def test_a_sum_that_is_returned_through_a_call(n, form, values, marker, message):
    term = """%v = affine.load %x[%i] : !v
        %q = arith.divf %one, %v : f32
        %next = arith.addf %s, %q : f32"""
    text = f"""!v = memref<{n}xf32>
    func.func private @twice(%a: f32) -> f32 {{
      %b = arith.mulf %a, %a : f32
      return %b : f32
    }}
    func.func @main(%x: !v) -> f32 {{
      %zero = arith.constant 0.0 : f32
      %one = arith.constant 1.0 : f32
      {SUMS[form].format(n=n, term=term)}
      %r = func.call @twice(%sum) : (f32) -> f32
      return %r : f32
    }}"""
    (x := positive(n))[2:4] = values
    assert only(text, marker, x).message.endswith(f"{message}; it reaches result0")


def test_a_matmul_that_overflows():
    text = """func.func @f(%a: memref<9x70xf32>, %b: memref<70x11xf32>, %c: memref<9x11xf32>) {
      linalg.matmul ins(%a, %b : memref<9x70xf32>, memref<70x11xf32>) outs(%c : memref<9x11xf32>)
      return
    }"""
    a, b = normal(9, 70), normal(70, 11)
    a[4, 33], b[33, 7], a[1, 1] = 1e30, 1e20, np.nan
    message = only(text, "matmul", a, b, normal(9, 11)).message
    assert message.startswith("'arith.mulf' op makes inf, from 1e+30 and 1e+20 (at ")
    assert message.endswith("it reaches arg2, first at [4, 7]")


def test_tensors_carry_it_through_slices_and_fills():
    text = """!t = tensor<4x6xf32>
    func.func @f(%x: !t) -> (tensor<12xf32>, !t, f32) {
      %low = arith.constant 0xFF800000 : f32
      %e = tensor.empty() : !t
      %l = linalg.log ins(%x : !t) outs(%e : !t) -> !t
      %sum = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>],
                             iterator_types = ["parallel", "parallel"]} outs(%l : !t) {
        ^bb0(%old: f32):
          %new = arith.negf %old : f32
          linalg.yield %new : f32
      } -> !t
      %s = tensor.extract_slice %sum[2, 0] [2, 6] [1, 1] : !t to tensor<2x6xf32>
      %flat = tensor.collapse_shape %s [[0, 1]] : tensor<2x6xf32> into tensor<12xf32>
      %mask = linalg.fill ins(%low : f32) outs(%e : !t) -> !t
      %c0 = arith.constant 0 : index
      %one = tensor.extract %l[%c0, %c0] : !t
      return %flat, %mask, %one : tensor<12xf32>, !t, f32
    }"""
    (x := positive(4, 6))[3, 1] = -1
    found = warnings_of(text, x)
    assert found[line_of(text, "linalg.log")].message.endswith("reaches result0, first at [7]")
    assert "'arith.constant' op makes -inf; it reaches result1" in found[3].message
    x[3, 1], x[0, 0] = 1, -1
    assert warnings_of(text, x)[line_of(text, "linalg.log")].message.endswith("reaches result2")


def test_vectors_copies_and_atomic_updates_carry_it():
    text = """!v = memref<8xf32>
    func.func @f(%x: !v, %y: !v) {
      %c2 = arith.constant 2 : index
      %pad = arith.constant 0.0 : f32
      %t = memref.alloc() : !v
      %v = vector.load %x[%c2] : !v, vector<4xf32>
      %r = math.sqrt %v : vector<4xf32>
      vector.store %r, %x[%c2] : !v, vector<4xf32>
      memref.copy %x, %t : !v to !v
      %w = vector.transfer_read %t[%c2], %pad : !v, vector<8xf32>
      %s = vector.reduction <add>, %w : vector<8xf32> into f32
      %old = memref.atomic_rmw addf %s, %y[%c2] : (f32, !v) -> f32
      %zeros = vector.broadcast %pad : f32 to vector<4xf32>
      vector.transfer_write %zeros, %x[%c2] : vector<4xf32>, !v
      return
    }"""
    (x := positive(8))[3] = -9
    message = only(text, "sqrt", x, positive(8)).message
    assert message == "'math.sqrt' op makes NaN, from -9; it reaches arg1, first at [2]"


def test_it_is_followed_from_the_host_through_the_device_and_back():
    text = """!m = memref<8x8xf32>
    func.func @f(%x: !m, %y: !m) {
      %a = memref.alloc() : !m
      %b = memref.alloc() : !m
      %t = memref.alloc() : memref<8x8xf32, "sbuf">
      linalg.sqrt ins(%x : !m) outs(%a : !m)
      nki.dma_copy dst(%t) src(%a)
      nki.dma_copy dst(%b) src(%t)
      linalg.transpose ins(%b : !m) outs(%y : !m) permutation = [1, 0]
      return
    }"""
    (x := positive(8, 8))[1, 6] = -1
    assert only(text, "sqrt", x, positive(8, 8)).message.endswith("arg1, first at [6, 1]")


@SIZES
@pytest.mark.parametrize(
    "passing",
    [
        "%r = scf.if %is -> f32 { scf.yield %made : f32 } else { scf.yield %v : f32 }",
        "%r = func.call @pick(%is, %made, %v) : (i1, f32, f32) -> f32",
        """%unused = func.call @pick(%is, %made, %made) : (i1, f32, f32) -> f32
        %r = func.call @pick(%is, %made, %v) : (i1, f32, f32) -> f32""",
    ],
    ids=["branch", "call", "second call"],
)
def test_a_nan_that_is_passed_over_for_an_inputs_is_not_blamed(n, passing):
    body = f"""%w0 = affine.load %y[%i] : !v
        %is = arith.cmpf ogt, %v, %one : f32
        %made = math.sqrt %w0 : f32
        {passing}"""
    text = f"""{over_elements(n, body)}
    func.func private @pick(%is: i1, %a: f32, %b: f32) -> f32 {{
      %r = arith.select %is, %a, %b : f32
      return %r : f32
    }}"""
    (x := positive(n))[1], (y := positive(n))[1] = np.nan, -1
    assert not warnings_of(text, x, y.copy())
    y[3] = -4
    assert only(text, "sqrt", x, y).message.endswith(f"first at [{n - 4}]")
