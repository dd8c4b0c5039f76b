"""Scalar ops, in turn and vectorised, against mlir-runner, gfloat and each other."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from gfloat import formats, round_ndarray
from host import needs_mlir_runner, run_with_mlir, sequential
from levels import compile_text

import tilewright
from tilewright.support.sources import Source

TRIPS = 64
INTEGER_OPS = """addi subi muli divsi divui remsi remui floordivsi ceildivsi ceildivui minsi maxsi
    minui maxui andi ori xori""".split()  # noqa: SIM905
SHIFTS = ("shli", "shrsi", "shrui")
FLOAT_OPS = ("addf", "subf", "mulf", "divf", "maximumf", "minimumf", "maxnumf", "minnumf")
FLOAT_PREDICATES = [o + r for o in "ou" for r in ("eq", "ne", "lt", "le", "gt", "ge")]
INTEGER_PREDICATES = ["eq", "ne", *(s + r for s in "su" for r in ("lt", "le", "gt", "ge"))]


def integer_cases(t):
    """Lines that leave a `%r` of type `t`, given `%a` and `%b`."""
    yield from (f"%r = arith.{op} %a, %b : {t}" for op in INTEGER_OPS)
    low = f"%seven = arith.constant 7 : {t}\n%by = arith.andi %b, %seven : {t}"
    yield from (f"{low}\n%r = arith.{op} %a, %by : {t}" for op in SHIFTS)
    yield from (f"%r = math.{op} %a : {t}" for op in ("absi", "ctlz", "cttz", "ctpop"))
    for predicate, cast in zip(INTEGER_PREDICATES, itertools.cycle(("extsi", "extui"))):
        yield f"%c = arith.cmpi {predicate}, %a, %b : {t}\n%r = arith.{cast} %c : i1 to {t}"
    squared = f"%n = arith.trunci %a : {t} to i5\n%m = arith.muli %n, %n : i5"
    yield f"{squared}\n%r = arith.extsi %m : i5 to {t}"
    yield f"%lo, %r = arith.mulsi_extended %a, %b : {t}"
    yield f"%lo, %r = arith.mului_extended %a, %b : {t}"


def float_cases(t, bits):
    yield from (f"%r = arith.{op} %a, %b : {t}" for op in (*FLOAT_OPS, "remf"))
    yield from (f"%r = math.{op} %a : {t}" for op in ("sqrt", "floor", "round", "roundeven"))
    yield f"%p = arith.mulf %a, %b : {t}\n%n = arith.negf %p : {t}\n%r = math.fma %a, %b, %n : {t}"
    for predicate in (*FLOAT_PREDICATES, "ord", "uno"):
        yield f"%c = arith.cmpf {predicate}, %a, %b : {t}\n%r = arith.select %c, %a, %b : {t}"
    for cast in ("sitofp", "uitofp"):
        yield f"%n = arith.bitcast %b : {t} to i{bits}\n%r = arith.{cast} %n : i{bits} to {t}"


def table(t, cases, trips=TRIPS):
    """A function that fills a row of `%out` for each case."""
    row, out = f"memref<{trips}x{t}>", f"memref<{len(cases)}x{trips}x{t}>"
    loops = "\n".join(
        f"""affine.for %i = 0 to {trips} {{
          %a = affine.load %x[%i] : {row}
          %b = affine.load %y[%i] : {row}
          {case}
          affine.store %r, %out[{number}, %i] : {out}
        }}"""
        for number, case in enumerate(cases)
    )
    return f"func.func @f(%x: {row}, %y: {row}, %out: {out}) {{\n{loops}\nreturn\n}}", row, out


def with_mlir_runner(t, cases, x, y):
    function, row, out = table(t, cases)
    bits = f"i{8 * x.itemsize}"
    cast = "" if t == bits else f"%n = arith.bitcast %v : {t} to {bits}"
    text = f"""{function}
    memref.global @x : {row} = dense<"0x{x.tobytes().hex()}">
    memref.global @y : {row} = dense<"0x{y.tobytes().hex()}">
    func.func @main() {{
      %x = memref.get_global @x : {row}
      %y = memref.get_global @y : {row}
      %out = memref.alloc() : {out}
      func.call @f(%x, %y, %out) : ({row}, {row}, {out}) -> ()
      affine.for %case = 0 to {len(cases)} {{
        affine.for %i = 0 to {TRIPS} {{
          %v = affine.load %out[%case, %i] : {out}
          {cast}
          vector.print {"%n" if cast else "%v"} : {bits}
        }}
      }}
      return
    }}"""
    return np.array(run_with_mlir(text).split(), f"i{x.itemsize}").view(x.dtype).reshape(-1, TRIPS)


def operands(t):
    generator = np.random.default_rng(1)
    if t.startswith("i"):
        limits = np.iinfo(f"int{t[1:]}")
        x, y = generator.integers(limits.min, limits.max, (2, TRIPS), limits.dtype)
        x[:4], y[4:12] = (0, -1, limits.max, 1), (1, 2, 3, 7, -2, -3, limits.max, limits.min)
        y[y == 0] = 1
        return x, y
    x, y = (4 * generator.standard_normal((2, TRIPS))).astype(f"float{t[1:]}")
    x[:8] = (np.nan, 1, np.inf, 2.5, -0.5, 3, 1e-40, 3e38)
    y[:8] = (1, np.nan, np.inf, 0, -0.5, -np.inf, 1e-3, 3e38)
    return x, y


@pytest.mark.slow
@needs_mlir_runner
@pytest.mark.parametrize("t", ["i8", "i32", "i64", "f32", "f64"])
def test_ops_agree_with_mlir_runner(t):
    cases = list(integer_cases(t) if t.startswith("i") else float_cases(t, t[1:]))
    x, y = operands(t)
    expected, text = with_mlir_runner(t, cases, x, y), table(t, cases)[0]
    for run in (compile_text(text).run, sequential(text)):
        run(x, y, out := np.zeros_like(expected))
        for case, found, wanted in zip(cases, out, expected, strict=True):
            np.testing.assert_array_equal(found, wanted, case)


@pytest.mark.parametrize(
    ("t", "info"),
    [
        ("bf16", formats.format_info_bfloat16),
        ("f16", formats.format_info_binary16),
        ("f8E4M3FN", formats.format_info_ocp_e4m3),
        ("f8E5M2", formats.format_info_ocp_e5m2),
    ],
)
def test_narrow_floats_round_once_after_each_op(t, info):
    narrowed = f"%p = arith.truncf %a : f64 to {t}\n%q = arith.truncf %b : f64 to {t}\n"
    widened = f"\n%r = arith.extf %s : {t} to f64"
    ops = {"addf": np.add, "mulf": np.multiply, "divf": np.divide}
    cases = [f"{narrowed}%s = arith.{op} %p, %q : {t}{widened}" for op in ops]
    x, y = 30 * np.random.default_rng(2).standard_normal((2, TRIPS))
    # Just past a tie, by less than float32 can show.
    x[0], y[0] = 1 + 2.0**-info.precision + 2.0**-40, 1
    compile_text(table("f64", cases)[0]).run(x, y, out := np.zeros((len(ops), TRIPS)))
    for found, function in zip(out, ops.values(), strict=True):
        exact = function(round_ndarray(info, x), round_ndarray(info, y))
        np.testing.assert_array_equal(found, round_ndarray(info, exact))


def test_integer_powers():
    x, y = np.int32([[2, -3, 7, 1, -1, -1, 5, 0], [10, 3, 40, -2, -2, -3, -1, 0]])
    text = table("i32", ["%r = math.ipowi %a, %b : i32"], trips=8)[0]
    compile_text(text).run(x, y, out := 0 * x[None])
    assert out.tolist() == [[1024, -27, np.uint32(7**40 % 2**32).view(np.int32), 1, 1, -1, 0, 1]]


@pytest.mark.parametrize("name", ["exp", "log1p", "tanh", "atan", "acosh", "erf", "rsqrt"])
def test_math_functions_are_correctly_rounded(name):
    exact = {"rsqrt": lambda v: v**-0.5}.get(name) or getattr(math, name)
    x = np.random.default_rng(3).uniform(1, 3, TRIPS).astype(np.float32)
    compile_text(table("f32", [f"%r = math.{name} %a : f32"])[0]).run(x, x, out := 0 * x[None])
    np.testing.assert_array_equal(out[0], np.float32([exact(float(v)) for v in x]))


def test_an_f64_fma_rounds_once():
    text = """func.func @f(%a: memref<?xf64>, %b: memref<?xf64>, %c: memref<?xf64>, %n: index) {
      affine.for %i = 0 to %n {
        %x = affine.load %a[%i] : memref<?xf64>
        %y = affine.load %b[%i] : memref<?xf64>
        %z = affine.load %c[%i] : memref<?xf64>
        %r = math.fma %x, %y, %z : f64
        affine.store %r, %c[%i] : memref<?xf64>
      }
      return
    }"""
    rng, n = np.random.default_rng(0), 6000
    a, b = rng.standard_normal((2, n)) * 2.0 ** rng.choice([0, 0, 0, -520, 490], (2, n))
    # Few bits make ties, and an addend near the product or far below it makes them matter.
    a[::2], b[::2] = 1 + rng.integers(-64, 64, (2, n // 2)) * 2.0**-27
    c = a * b * rng.choice([-1, 1, 2.0**-53, -(2.0**-110), 0.37, 2.0**30], n)
    expected = [
        float(Fraction(x) * Fraction(y) + Fraction(z)) for x, y, z in zip(a, b, c, strict=True)
    ]
    tilewright.compile(Source("a.mlir", text)).run(a, b, c, n)
    assert c.tolist() == expected


@pytest.mark.parametrize("cast", ["signed", "unsigned"])
@pytest.mark.parametrize("is_generic", [False, True])
def test_a_copy_converts_as_its_cast_says(cast, is_generic):
    given = f"cast = #linalg.type_fn<cast_{cast}>"
    custom = f"linalg.copy {{{given}}} ins(%a : memref<3xi8>) outs(%b : memref<3xf32>)"
    generic = f"""
        "linalg.copy"(%a, %b) <{{{given}, operandSegmentSizes = array<i32: 1, 1>}}> ({{
        ^bb0(%x: i8, %y: f32):
          %z = arith.{cast[0]}itofp %x : i8 to f32
          linalg.yield %z : f32
        }}) : (memref<3xi8>, memref<3xf32>) -> ()"""
    op = generic if is_generic else custom
    text = f"func.func @f(%a: memref<3xi8>, %b: memref<3xf32>) {{\n{op}\nreturn\n}}"
    a, b = np.array([-128, -1, 5], np.int8), np.zeros(3, np.float32)
    compile_text(str(compile_text(text))).run(a, b)
    np.testing.assert_array_equal(b, a if cast == "signed" else a.view(np.uint8))


def test_a_tensor_of_large_and_small_unsigned_integers_keeps_every_bit():
    text = """func.func @f(%a: ui64, %b: ui64) -> tensor<2xui64> {
      %both = tensor.from_elements %a, %b : tensor<2xui64>
      return %both : tensor<2xui64>
    }"""
    given = [2**63 + 1, 2**60 + 1]
    assert compile_text(text).run(*given)[0].tolist() == given
