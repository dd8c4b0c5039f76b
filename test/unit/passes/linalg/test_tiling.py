"""Products, from loops or linalg to PE instructions, against NumPy."""

import os
import random

import numpy as np
import pytest
from levels import FORMATS, ROOT, assert_close, compile_text, normal
from nests import Nest
from products import EPILOGUES, LAYOUTS, Product

import tilewright
from tilewright.hardware.neuron.blocking import search
from tilewright.hardware.neuron.blocking.schedule import Loading
from tilewright.support.diagnostics import handling

SIZES = (1, 2, 7, 64, 127, 128, 131, 256, 300, 521, 1031)
TYPES = (
    *[("f32", "f32", "f32"), ("bf16", "bf16", "bf16"), ("bf16", "bf16", "f32")] * 2,
    *(("f16", "bf16", "f32"), ("bf16", "f32", "f32"), ("tf32", "f16", "f32")),
    *(("f8E4M3FN", "f8E5M2", "f32"), ("f8E4M3", "f8E4M3", "f16")),
)
CASES = int(os.environ.get("TILEWRIGHT_CASES", 10))
"""Raise it for a longer search."""


def block_options(rng):
    options = [f"block-{name}={rng.choice([60, 128, 256, 400])}" for name in "mnk"]
    options.append(f"order={rng.choice(['mkn', 'nkm'])}")
    return [option for option in options if rng.random() < 0.4]


def host_work(module):
    """The ops that touch elements outside the instructions, but for passing a scalar."""
    names = (op.name for op in module.walk())
    return [name for name in names if name.startswith("linalg") or name.endswith(".load")]


@pytest.mark.parametrize("seed", range(CASES))
def test_random_linalg_products(seed):
    rng = random.Random(seed)
    product = Product(
        *rng.sample(SIZES, 3),
        batch=(2,) * (rng.random() < 0.25),
        elements=rng.choice(TYPES),
        layouts=tuple(rng.choices(LAYOUTS, k=3)),
        is_zeroed=rng.random() < 0.5,
        epilogue=[*EPILOGUES, None, None][seed % (len(EPILOGUES) + 2)],
    )
    arch, options = rng.choice(["trn1", "trn2", "trn3"]), block_options(rng)
    asked = rng.choice(["keep", "keep", "keep", "f32", "tf32", "bf16", "fp8"])
    operands = {"keep": None, "fp8": "f8E4M3FN" if arch == "trn3" else "f8E4M3"}.get(asked, asked)
    pipeline = f"lower-to-pe{{operands={asked} {' '.join(options)}}}"
    arguments, diagnostics = product.arguments(seed), []
    expected, largest_sum = product.expected(arguments, operands)
    with handling(diagnostics.append):
        program = compile_text(product.text(), pipeline, arch)
        program.run(*arguments)
    assert not host_work(program.module)
    assert all(found.severity == "remark" for found in diagnostics), diagnostics
    scale = {"square": largest_sum, "columns": 20, "select": 100}.get(product.epilogue, 2)
    rtol = 2.0 ** -FORMATS[product.elements[2]].precision * 1.01
    np.testing.assert_allclose(arguments[2], expected, rtol, 2e-6 * (1 + largest_sum) * scale)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(CASES // 3))
def test_random_loop_nests(seed, command, tmp_path):
    rng = random.Random(seed)
    nest = Nest.random(rng)
    if not (nest.tiles or nest.is_coalesced):
        nest.sizes |= dict(zip("ijk", rng.sample([1, 3, 37, 131, 150], 3), strict=True))
    (tmp_path / "nest.mlir").write_text(nest.text())
    arguments = nest.arguments(np.random.default_rng(seed))
    np.savez("data.npz", *arguments[:5], expected=nest.expected(arguments))
    inputs = [*(f"data.npz:arr_{number}" for number in range(5)), *arguments[5:]]
    asked = "keep" if nest.element == "f32" else "f32"
    given = ["nest.mlir", "-p", f"lower-to-pe{{operands={asked}}}"]
    given += (f"--input={value}" for value in inputs)
    status, out, err = command("run", *given, "--check-passes", "--expect=arg2=data.npz:expected")
    assert status == 0, err
    assert "data.npz:expected exactly" in out
    lowered = command("opt", *given)[1]
    assert "pe.matmult" in lowered
    assert "affine.load" not in lowered
    assert ("linalg" in lowered) == (nest.element != "f32")


@pytest.mark.parametrize(
    ("name", "position", "formula"),
    [
        ("gemm", 2, lambda alpha, beta, c, a, b: alpha * a @ b + beta * c),
        ("2mm", 6, lambda alpha, beta, _, a, b, c, d: alpha * a @ b @ c + beta * d),
        ("3mm", 6, lambda e, a, b, f, c, d, g: (a @ b) @ (c @ d)),
    ],
)
def test_polybench(name, position, formula):
    program = tilewright.compile(ROOT / "examples" / "polybench" / f"{name}.mlir", "lower-to-pe")
    assert "pe.matmult" in str(program)
    assert not host_work(program.module)
    types = program.module.body.block.first_op.function_type.inputs
    arguments = [normal(*getattr(t, "get_shape", tuple)(), seed=i) for i, t in enumerate(types)]
    expected = formula(*(np.float64(value) for value in arguments))
    program.run(*arguments)
    assert_close(arguments[position], expected)


def test_a_narrow_sum_is_kept_in_fp32():
    product = Product(2, 3, 1000, elements=("bf16", "bf16", "bf16"))
    arguments = product.arguments()
    arguments[0][...] = arguments[1][...] = 1
    for pipeline, total in (("", 256), ("lower-to-pe", 1000)):
        compile_text(product.text(), pipeline).run(*arguments)
        assert (arguments[2] == total).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("loading", "arch", "sizes", "options"),
    [
        (Loading.VECTOR_TRANSPOSE, "trn1", (150, 70, 301), "block-k=256"),
        (Loading.VECTOR_TRANSPOSE, "trn1", (33, 131, 100), ""),
        (Loading.SHARED_TRANSPOSE, "trn2", (9, 150, 1000), "block-k=512"),
    ],
)
def test_each_way_of_transposing(monkeypatch, loading, arch, sizes, options):
    monkeypatch.setattr(search, "_loadings", lambda product: [loading])
    product = Product(*sizes, layouts=("plain", "transposed", "plain"))
    expected, _ = product.expected(arguments := product.arguments())
    program = compile_text(product.text(), f"lower-to-pe{{{options}}}", arch)
    program.run(*arguments)
    assert_close(arguments[2], expected)
    assert "tilewright.finite" not in str(program)


def test_the_tutorial_product_beats_the_tutorial(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "test" / "bench")
    from roofline import TUTORIAL, TUTORIAL_KERNEL, profile

    ours, theirs = (profile(text, "trn1") for text in (TUTORIAL.source, TUTORIAL_KERNEL))
    assert round(theirs.hbm_bytes / 1e9, 2) == 0.74
    assert ours.hbm_bytes <= 0.70e9
    assert ours.time_ns <= theirs.time_ns
    assert ours.figures["busy"]["tensor"] >= 0.9


def elementwise(body, source, target, source_type="!m", target_type="!m", source_map="i, j"):
    return f"""linalg.generic {{iterator_types = ["parallel", "parallel"], indexing_maps = [
      affine_map<(i, j) -> ({source_map})>, affine_map<(i, j) -> (i, j)>]}}
      ins({source} : {source_type}) outs({target} : {target_type}) {{
    ^bb0(%x: f32, %old: f32):
      %r = {body} : f32
      linalg.yield %r : f32
    }}"""


PRODUCT = "linalg.matmul ins(%a, %b : !m, !m) outs({} : !m)"
FRESH = "%t = memref.alloc() : !m\nlinalg.fill ins(%zero : f32) outs(%t : !m)"
QUARTERS = "\n".join(
    f"%row{i}{j} = arith.constant {80 * i} : index\n"
    f"%q{i}{j} = memref.subview %a[%row{i}{j}, {80 * j}] [80, 80] [1, 1] : !m to !q"
    for i in (0, 1)
    for j in (0, 1)
)
NEIGHBOURS = {
    "the result replaces an operand": [
        FRESH,
        PRODUCT.format("%t"),
        elementwise("arith.negf %x", "%t", "%a"),
    ],
    "the sums are used twice": [
        *(FRESH, PRODUCT.format("%t"), elementwise("arith.negf %x", "%t", "%c")),
        elementwise("arith.addf %x, %old", "%t", "%b"),
    ],
    "the sums are read transposed": [
        *(FRESH, PRODUCT.format("%t")),
        elementwise("arith.addf %x, %old", "%t", "%c", source_map="j, i"),
    ],
    "the sums are an argument": [PRODUCT.format("%c"), elementwise("arith.negf %x", "%c", "%b")],
    "an operand is scaled first": [
        elementwise("arith.addf %x, %old", "%c", "%a"),
        PRODUCT.format("%c"),
    ],
    "the host reads between": [
        "linalg.fill ins(%zero : f32) outs(%c : !m)",
        "%v = affine.load %c[3, 4] : !m\naffine.store %v, %a[5, 6] : !m",
        PRODUCT.format("%c"),
    ],
    "part of the result is filled": [
        QUARTERS,
        "linalg.fill ins(%zero : f32) outs(%q01 : !q)",
        "linalg.matmul ins(%c, %b : !m, !m) outs(%a : !m)",
    ],
    "all of it is filled flat": [
        "%flat = memref.collapse_shape %c [[0, 1]] : !m into memref<25600xf32>",
        "linalg.fill ins(%zero : f32) outs(%flat : memref<25600xf32>)",
        PRODUCT.format("%c"),
    ],
    "two products add up": [PRODUCT.format("%c"), PRODUCT.format("%c")],
    "quarters of one matrix": [QUARTERS, "linalg.matmul ins(%q10, %q01 : !q, !q) outs(%q11 : !q)"],
    "a loop of the host's picks the quarter": [
        "affine.for %i = 0 to 160 step 80 {",
        "%half = affine.apply affine_map<(d) -> (d floordiv 2)>(%i)",
        *(f"%{x}q = memref.subview %{x}[%i, %half] [80, 80] [1, 1] : !m to !q" for x in "abc"),
        "linalg.matmul ins(%aq, %bq : !q, !q) outs(%cq : !q)\n}",
    ],
}


@pytest.mark.parametrize("name", NEIGHBOURS)
def test_what_is_beside_a_product_keeps_its_meaning(name):
    """Small integers make every order of summation exact."""
    text = """!m = memref<160x160xf32>
    !q = memref<80x80xf32, strided<[160, 1], offset: ?>>
    func.func @f(%a: !m, %b: !m, %c: !m) {
      %zero = arith.constant 0.0 : f32
      """ + "\n".join([*NEIGHBOURS[name], "return", "}"])
    expected = np.rint(2 * normal(3, 160, 160))
    found, program = expected.copy(), compile_text(text, "lower-to-bir{block-m=80 block-n=80}")
    compile_text(text).run(*expected)
    program.run(*found)
    np.testing.assert_array_equal(found, expected)
    assert "linalg" not in str(program)


@pytest.mark.parametrize(
    ("op", "formula", "types"),
    [
        ("matvec", "mk,k->m", ("150x200xf32", "200xf32", "150xf32")),
        ("dot", "k,k->", ("301xf32", "301xf32", "f32")),
        (
            "contract indexing_maps = [affine_map<(a, b, m, n, k) -> (a, b, m, k)>, "
            "affine_map<(a, b, m, n, k) -> (k, n)>, affine_map<(a, b, m, n, k) -> (b, a, n, m)>]",
            "abmk,kn->banm",
            ("2x3x4x5xf32", "5x6xf32", "3x2x6x4xf32"),
        ),
        (
            "matmul",
            "mk,kn->mn",
            (
                "4x150xf32, strided<[150, -1], offset: 149>",
                "150x6xf32, strided<[1, 200]>",
                "4x6xf32, strided<[10, 1], offset: 7>",
            ),
        ),
    ],
)
def test_other_products_and_arguments_with_layouts(op, formula, types):
    a, b, c = (f"memref<{found}>" for found in types)
    text = f"""func.func @f(%a: {a}, %b: {b}, %c: {c}) {{
      linalg.{op} ins(%a, %b : {a}, {b}) outs(%c : {c})
      return
    }}"""
    arrays = [
        normal(*map(int, t.partition("f32")[0].split("x")[:-1]), seed=i)
        for i, t in enumerate(types)
    ]
    expected, program = (
        arrays[2] + np.einsum(formula, *arrays[:2]),
        compile_text(text, "lower-to-pe"),
    )
    program.run(*arrays)
    assert not host_work(program.module)
    assert_close(arrays[2], expected)


DYNAMIC = """!m = memref<?x?xf32, strided<[?, 1], offset: ?>>
func.func @product(%n: i32, %a: !m, %b: !m, %c: !m) {
  %rows = arith.index_cast %n : i32 to index
  %one = arith.constant 1 : index
  %depth = memref.dim %a, %one : !m
  affine.for %i = 0 to %rows {
    affine.for %j = 0 to 5 {
      affine.for %k = 0 to %depth {
        %x = affine.load %a[%i, %k] : !m
        %y = affine.load %b[%k, %j] : !m
        %z = affine.load %c[%i, %j] : !m
        %sum = math.fma %x, %y, %z : f32
        affine.store %sum, %c[%i, %j] : !m
      }
    }
  }
  return
}
func.func private @caller(%n: i32, %a: !m) {
  func.call @product(%n, %a, %a, %a) : (i32, !m, !m, !m) -> ()
  return
}"""


def test_each_run_gets_its_own_sizes():
    with handling(lambda remark: None):
        program = compile_text(DYNAMIC, "lower-to-pe")
        for rows, depth in ((3, 200), (4, 200), (4, 7)):
            a, b, c = normal(6, depth), normal(depth, 9), np.zeros((6, 8), np.float32)
            assert program.profile(rows, a, b, c).running_ns > 0
            program.run(rows, a, b, c)
            assert_close(c[:rows, :5], a[:rows] @ b[:, :5])
            assert np.count_nonzero(c) == rows * 5


def test_a_specialised_program_refuses_other_sizes(command, tmp_path):
    (tmp_path / "any.mlir").write_text(DYNAMIC)
    arrays = ("--input=6x7xf32", "--input=7x9xf32", "--input=6x8xf32")
    assert command("opt", "any.mlir", "-p=lower-to-bir", "--input=3", *arrays, "-o=3.mlir")[0] == 0
    assert command("run", "3.mlir", "--input=3")[0] == 0
    status, _, err = command("run", "3.mlir", "--input=4")
    assert status == 1
    assert "argument 0 (%n) of @product is 4, expected 3, for which it was compiled" in err
