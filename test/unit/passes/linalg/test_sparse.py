"""Products of pruned arguments, and products on two cores, against NumPy at every level."""

import json
import os
import random

import numpy as np
import pytest
from layers import Layer
from levels import FORMATS, ROOT, assert_close, normal
from products import EPILOGUES, LAYOUTS, Product

import tilewright
from tilewright.hardware.neuron.packing import pack
from tilewright.support.diagnostics import handling
from tilewright.support.sources import Source
from tilewright.support.units import format_time

PATTERNS = ("2:4", "4:16", "4:12", "4:8", "2:8", "1:4", "1:2")
SIZES = (1, 2, 7, 64, 128, 131, 256, 300, 521, 1031)
DEPTHS = (1, 6, 100, 256, 389, 512, 1031, 1536, 2309)
TYPES = (
    *[("bf16", "bf16", "bf16"), ("bf16", "bf16", "f32")] * 2,
    *(("f32", "f32", "f32"), ("f16", "bf16", "f32"), ("bf16", "f32", "f32")),
    *(("f8E4M3FN", "f8E5M2", "f32"), ("f8E4M3", "f8E4M3", "f16"), ("f8E5M2",) * 3),
)
LEVELS = (
    "lower-to-nki{}",
    "lower-to-nki{},convert-nki-to-penguin",
    "lower-to-bir{}",
    "lower-to-pe{}",
)
CASES = int(os.environ.get("TILEWRIGHT_CASES", 7))
"""Raise it for a longer search."""


def prune(weights, pattern, seed=0):
    """In place, along the last axis. Some groups keep fewer than they may."""
    (kept, total), rng = map(int, pattern.split(":")), np.random.default_rng(seed)
    *others, k = weights.shape
    ranks = rng.random((*others, -(-k // total), total)).argsort(-1).reshape(*others, -1)
    weights[(ranks[..., :k] >= kept) | (rng.random(weights.shape) < 0.1)] = 0
    return weights


def compiled(text, pipeline="lower-to-bir", **options):
    with handling(lambda remark: None):
        return tilewright.compile(Source("layer.mlir", text), pipeline, **options)


def op_names(program):
    return {op.name for op in program.module.walk()}


def check_product(product, arguments, program):
    expected, largest_sum = product.expected(arguments)
    found = [np.array(each) if np.ndim(each) else each for each in arguments]
    program.run(*found)
    assert not any(name.startswith("linalg") for name in op_names(program))
    scale = {"square": largest_sum, "columns": 20, "select": 100}.get(product.epilogue, 2)
    rtol = 2.0 ** -FORMATS[product.elements[2]].precision * 1.01
    least = FORMATS[product.elements[2]].smallest
    atol = 2e-6 * (1 + largest_sum) * scale + least
    np.testing.assert_allclose(found[2], expected, rtol, atol)


def random_product(rng, seed):
    return Product(
        *rng.sample(SIZES, 2),
        rng.choice(DEPTHS),
        batch=(3,) * (rng.random() < 0.15),
        elements=rng.choice(TYPES),
        layouts=tuple(rng.choices(LAYOUTS, k=3)),
        is_zeroed=rng.random() < 0.5,
        epilogue=[*EPILOGUES, None, None][seed % (len(EPILOGUES) + 2)],
    )


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(CASES))
def test_random_sparse_products(seed):
    rng, pattern = random.Random(seed), PATTERNS[seed % len(PATTERNS)]
    product, side = random_product(rng, seed), rng.randrange(2)
    arguments = product.arguments(seed)
    weights = product.matrices[side].view(arguments[side])
    prune(weights.swapaxes(-1, -2) if side else weights, pattern, seed)
    options = [f"block-{name}={rng.choice([61, 128, 256, 400])}" for name in "mnk"]
    options.append(f"order={rng.choice(['mkn', 'nkm'])}")
    options = " ".join(["sparse=always", *(option for option in options if rng.random() < 0.3)])
    settings = {"arch": rng.choice(["trn2", "trn3"]), "cores": rng.choice([1, 1, 2])}
    for level in LEVELS:
        pipeline = level.format(f"{{{options}}}")
        program = compiled(product.text(), pipeline, sparse={side: pattern}, **settings)
        products = {name for name in op_names(program) if "matmul" in name}
        assert any(name.endswith("_sparse") for name in products)
        assert not {"nki.nc_matmul", "penguin.matmul"} & products
        check_product(product, arguments, program)


@pytest.mark.parametrize("seed", range(CASES // 3))
def test_random_dense_products_on_two_cores(seed):
    product = random_product(random.Random(-seed - 1), seed)
    program, arguments = compiled(product.text(), cores=2), product.arguments(seed)
    check_product(product, arguments, program)
    assert program.profile(*arguments, values=False).as_json()["cores"] == 2


def nest(w, x, y, weight, value, out, m, k, n):
    return f"""func.func @layer(%w: memref<{w}xf32>, %x: memref<{x}xf32>, %y: memref<{y}xf32>) {{
      affine.for %i = 0 to {m} {{ affine.for %j = 0 to {n} {{ affine.for %k = 0 to {k} {{
        %a = affine.load %w[{weight}] : memref<{w}xf32>
        %b = affine.load %x[{value}] : memref<{x}xf32>
        %c = affine.load %y[{out}] : memref<{y}xf32>
        %sum = math.fma %a, %b, %c : f32
        affine.store %sum, %y[{out}] : memref<{y}xf32>
      }} }} }}
      return
    }}"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shapes", "subscripts", "matrix"),
    [
        (("20x300", "9x300", "9x20"), ("%i, %k", "%j, %k", "%j, %i"), lambda w: w),
        (
            ("310x23", "9x300", "9x20"),
            ("%k + 3, %i", "%j, %k", "%j, %i"),
            lambda w: w[3:303, :20].T,
        ),
        (
            ("6000", "9x300", "9x20"),
            ("%k * 20 + %i", "%j, %k", "%j, %i"),
            lambda w: w.reshape(-1, 20).T,
        ),
    ],
    ids=["rows", "window", "flat"],
)
def test_a_loop_nest_gets_random_weights_of_its_pattern(
    command, tmp_path, shapes, subscripts, matrix
):
    (tmp_path / "nest.mlir").write_text(nest(*shapes, *subscripts, 20, 300, 9))
    flags = ("nest.mlir", "--sparse=arg0=2:8", "-p=lower-to-pe{sparse=always}")
    np.save("y.npy", np.zeros((9, 20), np.float32))
    inputs = [f"--input={shape}xf32" for shape in shapes[:2]]
    status, _, err = command(
        "run", *flags, *inputs, "--input=y.npy", "--check-passes", "--save=o.npz"
    )
    assert status == 0, err
    assert "pe.matmult_sparse" in command("opt", *flags)[1]
    saved = np.load("o.npz")
    assert list(saved) == ["arg0", "arg1", "arg2"]
    weights = matrix(saved["arg0"])
    assert (np.count_nonzero(weights[:, :296].reshape(20, -1, 8), axis=2) == 2).all()
    assert_close(saved["arg2"], saved["arg1"].astype(float) @ weights.T)


TWO_LAYERS = """
func.func @mlp(%x: memref<5x260xf32>, %up: memref<260x260xf32>, %down: memref<260x7xf32>,
               %y: memref<5x7xf32>) {
  %zero = arith.constant 0.0 : f32
  %turned = memref.alloc() : memref<260x260xf32>
  linalg.transpose ins(%up : memref<260x260xf32>) outs(%turned : memref<260x260xf32>)
      permutation = [1, 0]
  %h = memref.alloc() : memref<5x260xf32>
  linalg.fill ins(%zero : f32) outs(%h : memref<5x260xf32>)
  linalg.matmul ins(%x, %turned : memref<5x260xf32>, memref<260x260xf32>)
      outs(%h : memref<5x260xf32>)
  linalg.matmul ins(%h, %down : memref<5x260xf32>, memref<260x7xf32>) outs(%y : memref<5x7xf32>)
  memref.dealloc %turned : memref<260x260xf32>
  return
}"""


@pytest.mark.parametrize("pipeline", ["", "lower-to-bir{sparse=always}"])
def test_python_takes_weights_dense_or_packed(pipeline):
    x, up, down = normal(5, 260), prune(normal(260, 260), "2:4"), prune(normal(7, 260), "1:4").T
    program = compiled(TWO_LAYERS, pipeline, sparse={1: "2:4", "down": "1:4"}, cores=2)
    for weights in ((up, down), (pack(up.T, 2), pack(down, 4))):
        program.run(x, *weights, y := np.zeros((5, 7), np.float32))
        assert_close(y, x.astype(float) @ up.T @ down)


def test_an_unmarked_argument_stays_dense():
    names = op_names(compiled(TWO_LAYERS, "lower-to-nki{sparse=always}", sparse={"arg2": "1:4"}))
    assert {"nki.nc_matmul", "nki.nc_matmul_sparse"} <= names
    assert "nki.nc_matmul_sparse" not in op_names(compiled(TWO_LAYERS, "lower-to-nki"))


def test_a_weight_that_breaks_the_pattern_is_named(command, tmp_path):
    up, y = prune(normal(260, 260), "2:4"), np.zeros((5, 7), np.float32)
    up[9, 256:] = 1, 0, np.nan, 1e-30
    message = (
        r"argument 1 \(%up\) of @mlp.* is not 2:4: the weights \[9, 256\], \[9, 258\], \[9, 259\]"
    )
    with pytest.raises(tilewright.TilewrightError, match=message):
        compiled(TWO_LAYERS, sparse={1: "2:4"}).run(normal(5, 260), up, normal(260, 7), y)
    (tmp_path / "mlp.mlir").write_text(TWO_LAYERS)
    np.save("up.npy", prune(normal(260, 260), "2:4").T)
    for flags in ([], ["--no-values"], ["--compare=bf16"]):
        inputs = ("--input=5x260xf32", "--input=up.npy")
        status, _, err = command("run", "mlp.mlir", "--sparse=arg1=2:4", *inputs, *flags)
        assert status == 1
        assert "(%up) of @mlp, from up.npy, is not 2:4" in err
        assert "they are 2:4 along the other dimension" in err


def test_the_printed_kernel_takes_what_the_packer_writes(command, tmp_path):
    product = Product(130, 33, 1100, elements=("bf16", "bf16", "f32"), epilogue="relu")
    (tmp_path / "layer.mlir").write_text(product.text())
    arguments = product.arguments()
    np.savez("in.npz", prune(arguments[0], "4:16"), *arguments[1:-1])
    np.save("y.npy", product.expected(arguments)[0])
    flags = ("--sparse=arg0=4:16", "-p=lower-to-nki", "-t=nki-python", "-o=layer.py")
    status, _, err = command("opt", "layer.mlir", *flags)
    assert (status, err.count("AWS's guides allow that")) == (0, 1)
    assert command("pack", "bf16=in.npz:arr_0", "--transpose", "-o=w.safetensors")[0] == 0
    inputs = ["w.safetensors:values", "w.safetensors:tags", "bf16=in.npz:arr_1"]
    inputs += [*(f"in.npz:arr_{number}" for number in range(2, 6)), "0.75"]
    inputs = [f"--input={each}" for each in inputs]
    status, _, err = command("run", "layer.py", *inputs, "--expect=result0=y.npy")
    assert status == 0, err


def test_compare_runs_the_other_rows_dense(command):
    flags = ("--compare=bf16,sparse", "--no-values", "--profile=json")
    layer = ROOT / "examples" / "linear.mlir"
    dense, sparse = json.loads(command("run", layer, "--sparse=arg1=2:4", *flags)[1])["modes"]
    # The weights shrink to half, and gain a quarter of that in tags.
    assert dense["hbm_bytes"] - sparse["hbm_bytes"] >= 3072 * 2048 * 2 * 3 // 8
    assert sparse["time_ns"] < dense["time_ns"]
    assert "has no pruned argument" in command("run", layer, *flags)[2]


EXPORTED = """
#pruned = #sparse_tensor.encoding<{
    map = (i, j) -> (i : dense, j floordiv 4 : dense, j mod 4 : structured[2, 4]) }>
!w = tensor<16x256xbf16, #pruned>
!x = tensor<256x8xbf16>
!y = tensor<16x8xf32>
func.func @encoded(%w: !w, %x: !x, %y: !y) -> !y {
  %sums = linalg.matmul ins(%w, %x : !w, !x) outs(%y : !y) -> !y
  return %sums : !y
}
func.func @narrowed(%w: tensor<16x256xf32>, %x: !x) -> !y {
  %narrow = stablehlo.convert %w : (tensor<16x256xf32>) -> tensor<16x256xbf16>
  %y = stablehlo.dot_general %narrow, %x, contracting_dims = [1] x [0]
      : (tensor<16x256xbf16>, !x) -> !y
  return %y : !y
}"""


def test_compare_runs_an_encoded_tensor_dense_too(command, tmp_path):
    (tmp_path / "layer.mlir").write_text(EXPORTED)
    flags = ("--entry=encoded", "--compare=bf16,sparse", "--profile=json")
    dense, sparse = json.loads(command("run", "layer.mlir", *flags)[1])["modes"]
    assert dense["hbm_bytes"] - sparse["hbm_bytes"] == 16 * 256 * 2 * 3 // 8


def test_an_encoding_along_another_dimension_than_the_sum_is_refused(command, tmp_path):
    swapped = EXPORTED.replace(
        "i : dense, j floordiv 4 : dense, j", "j : dense, i floordiv 4 : dense, i"
    )
    (tmp_path / "layer.mlir").write_text(swapped)
    status, _, err = command("opt", "layer.mlir", "-p=lower-to-nki")
    assert (status, "does not sum along dimension 0 of %w" in err) == (1, True)


def test_weights_that_no_product_takes_as_they_are_never_pass_in_silence(command, tmp_path):
    (tmp_path / "layer.mlir").write_text(EXPORTED)
    flags = ("layer.mlir", "--entry=narrowed", "--sparse=w=2:4")
    assert "(%w) of @narrowed is not checked to be 2:4" in command("run", *flags)[2]
    status, _, err = command("run", *flags, "-p=lower-to-nki")
    assert (status, "layer.mlir:12:3: note: this computes with it" in err) == (1, True)


def test_weights_that_are_a_constant_are_pointed_at(command, tmp_path):
    (
        tmp_path / "layer.mlir"
    ).write_text("""func.func @main(%x: tensor<2x4xf32>) -> tensor<2x4xf32> {
      %w = arith.constant dense<1.0> : tensor<4x4xf32>
      %y = linalg.matmul ins(%x, %w : tensor<2x4xf32>, tensor<4x4xf32>)
          outs(%x : tensor<2x4xf32>) -> tensor<2x4xf32>
      return %y : tensor<2x4xf32>
    }""")
    status, _, err = command("opt", "layer.mlir", "--sparse=arg1=2:4")
    assert (status, "layer.mlir:2:7: note: these weights are a constant" in err) == (1, True)


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--sparse=arg1=3:4"], 2, "is not argN=N:M"),
        (["--sparse=arg1=2:4", "--sparse=arg1=1:4"], 2, "two patterns"),
        (["--sparse=arg1=2:4", "--sparse=1=1:4"], 1, "two patterns"),
        (["--sparse=arg4=2:4"], 1, "has no argument 'arg4', expected arg0 to arg3"),
        (["--sparse=arg2=2:4"], 1, "%bias is stated to be 2:4, expected it to be an operand"),
        (["--sparse=arg1=2:4", "--arch=trn1"], 1, "needs trn2 or trn3"),
        (["--sparse=arg1=2:4", "--arch=xdna2"], 1, "but the architecture is xdna2"),
        (["--cores=2", "--arch=trn1"], 1, "the number of cores is 2, expected 1 on trn1"),
        (["--sparse=arg1=2:4", "-p=lower-to-bir{sparse-weights=float32r}"], 1, "expected float32r"),
        (
            ["--sparse=arg1=2:4", "-p=lower-to-nki,convert-nki-to-penguin,convert-penguin-to-bir"],
            1,
            "expected float32r",
        ),
    ],
)
def test_bad_flags(command, flags, status, message):
    found, _, err = command("opt", ROOT / "examples" / "linear.mlir", *flags, "-p=lower-to-nki")
    assert (found, err.count("error:")) == (status, 1)
    assert message in err


@pytest.mark.slow
def test_modelled_speed_ups(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "test" / "bench")
    from sparse_speedups import GOALS

    for layer, goals in list(GOALS.items())[:5]:
        dense = layer.time_ns()
        for pattern, goal in goals.items():
            assert dense / layer.time_ns(pattern) >= goal, (layer, pattern)


@pytest.mark.slow
def test_two_cores_nearly_halve_the_time():
    text = Product(
        1024, 2048, 1536, elements=("bf16",) * 3, layouts=("transposed", "plain", "plain")
    )
    for sparse in ({}, {0: "2:4"}):
        arguments = [np.zeros_like(each) for each in text.arguments()]
        one, two = (
            compiled(text.text(), sparse=sparse, cores=cores).profile(*arguments, values=False)
            for cores in (1, 2)
        )
        assert one.running_ns > 1.6 * two.running_ns


SHALLOW = Product(
    128, 768, 128, elements=("bf16",) * 3, layouts=("plain", "transposed", "transposed")
)
"""In PyTorch's layouts. Its sparse kernel saves no matmul, and adds transposes."""


def matmuls(program):
    return {name for name in op_names(program) if "matmul" in name}


@pytest.mark.slow
def test_a_product_that_is_faster_dense_runs_so_and_is_still_pruned():
    remarks, arguments = [], SHALLOW.arguments()
    with handling(remarks.append):
        program = tilewright.compile(Source("a", SHALLOW.text()), "lower-to-nki", sparse={0: "1:4"})
    assert matmuls(program) == {"nki.nc_matmul"}
    with pytest.raises(tilewright.TilewrightError, match="is not 1:4"):
        program.run(*arguments)
    prune(arguments[0], "1:4")
    forced = compiled(SHALLOW.text(), "lower-to-bir{sparse=always}", sparse={0: "1:4"})
    dense, sparse = (format_time(p.profile(*arguments).time_ns) for p in (program, forced))
    assert len(remarks) == 1
    assert f"runs dense, in a modelled {dense} against {sparse} sparse" in remarks[0].message
    # The weights are square, so only the record of the view says which way they are packed.
    expected, packed = np.array(arguments[2]), pack(arguments[0].T, 4)
    check_product(SHALLOW, arguments, stored := compiled(str(program)))
    stored.run(*arguments[:2], expected, *arguments[3:])
    stored.run(packed, *arguments[1:])
    assert (arguments[2] == expected).all()


@pytest.mark.slow
@pytest.mark.parametrize("around", ["{}", 'affine.for %i = 0 to 3 {{ cf.assert %ok, "" {} }}'])
def test_each_product_is_timed_as_if_it_were_alone(around):
    def remarks(*rows):
        arguments, body, found = ["%ok: i1"], [], []
        for i, count in enumerate(rows):
            x = f"memref<{count}x128xbf16>"
            arguments += [f'%x{i}: {x}, %w{i}: !w {{tilewright.sparse = "2:4"}}, %y{i}: {x}']
            body += [
                f"%g{i} = memref.get_global @g{count} : {x}",
                f"linalg.matmul ins(%x{i}, %w{i} : {x}, !w) outs(%y{i} : {x})",
                f"linalg.mul ins(%y{i}, %g{i} : {x}, {x}) outs(%y{i} : {x})",
            ]
        statements = around.format("\n".join(body))
        text = f"""!w = memref<128x128xbf16>
        memref.global @g64 : memref<64x128xbf16> = dense<2.0>
        memref.global @g1024 : memref<1024x128xbf16> = dense<2.0>
        func.func @f({", ".join(arguments)}) {{ {statements}\nreturn }}"""
        with handling(lambda remark: found.append(remark.message)):
            tilewright.compile(Source("a", text), "lower-to-nki")
        return found

    (short,), (long,) = remarks(64), remarks(1024)
    assert "runs dense, in a modelled" in short != long
    assert remarks(64, 1024, 64) == [short, long, short]


@pytest.mark.slow
def test_compare_says_what_ran(command, tmp_path):
    (tmp_path / "layer.mlir").write_text(SHALLOW.text())
    flags = ("layer.mlir", "--sparse=arg0=4:16", "--compare=keep,sparse,sparse=always")
    dense, chosen, forced = json.loads(command("run", *flags, "--profile=json")[1])["modes"]
    assert [row["ran"] for row in (dense, chosen, forced)] == ["dense", "dense", "sparse"]
    assert dense["time_ns"] == chosen["time_ns"] < forced["time_ns"] / 1.03
    assert "sparse (ran dense)" in command("run", *flags, "--no-values")[1]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(CASES))
def test_marking_costs_at_most_three_percent(seed):
    rng = random.Random(seed)
    product, side = random_product(rng, seed), rng.randrange(2)
    settings = {"arch": rng.choice(["trn2", "trn3"]), "cores": rng.choice([1, 1, 2])}
    dense, marked = (
        compiled(product.text(), sparse=sparse, **settings)
        .profile(*product.arguments(), values=False)
        .time_ns
        for sparse in ({}, {side: PATTERNS[seed % len(PATTERNS)]})
    )
    assert marked <= 1.03 * dense


@pytest.mark.slow
@pytest.mark.parametrize(("pattern", "k"), [("4:16", 64), ("4:12", 499), ("2:4", 255), ("2:8", 3)])
def test_a_small_ragged_product_keeps_the_sparse_instruction(pattern, k):
    product = Product(64, 30, k, elements=("bf16",) * 3, layouts=("transposed", "plain", "plain"))
    prune((arguments := product.arguments())[0].T, pattern)
    program = compiled(product.text(), "lower-to-nki", sparse={0: pattern})
    assert matmuls(program) == {"nki.nc_matmul_sparse"}
    check_product(product, arguments, program)


@pytest.mark.slow
@pytest.mark.parametrize("epilogue", ["clamp", "tanh"])
def test_a_result_that_is_stored_by_columns(epilogue):
    product = Product(700, 130, 300, layouts=("plain", "plain", "transposed"), epilogue=epilogue)
    prune((arguments := product.arguments())[0], "2:4")
    program = compiled(
        product.text(), "lower-to-bir{order=mkn block-m=700 sparse=always}", sparse={0: "2:4"}
    )
    assert "columns_transposed" in str(program)
    check_product(product, arguments, program)


def two_products(tokens, depth, hidden, width):
    layer, shapes = Layer(), ((tokens, depth), (depth, hidden), (hidden, width))
    x, *weights = (layer.argument(*shape, element="bf16") for shape in shapes)
    for each in weights:
        prune(each.values.T, "1:4")
    return layer, x.dot(weights[0]).normalised().to("bf16").dot(weights[1])


@pytest.mark.slow
def test_a_product_is_fused_with_one_neighbour_and_none_is_left_behind():
    layer, second = two_products(8, 16, 32, 24)
    third = second.normalised().to("bf16").dot(layer.argument(24, 40, element="bf16"))
    program = compiled(layer.text(third), "lower-to-nki", sparse={1: "1:4"})
    assert not any(name.startswith("linalg") for name in op_names(program))
    np.testing.assert_allclose(program.run(*layer.inputs)[0], third.values, atol=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("marked", [1, 2])
def test_a_mark_does_not_slow_products_that_are_faster_fused(marked):
    (layer, result), remarks = two_products(130, 64, 520, 24), []
    text, sparse = layer.text(result), {marked: "1:4"}
    with handling(remarks.append):
        program = tilewright.compile(Source("a", text), "lower-to-bir", sparse=sparse)
    assert ["runs dense, fused" in remark.message for remark in remarks] == [True]
    chosen, dense = (p.profile(*layer.inputs).time_ns for p in (program, compiled(text)))
    assert chosen == dense
    forced = compiled(text, "lower-to-nki{sparse=always}", sparse=sparse)
    assert "nki.nc_matmul_sparse" in op_names(forced)
    for each in (program, forced):
        np.testing.assert_allclose(each.run(*layer.inputs)[0], result.values, atol=0.05)
    layer.arguments[marked].values[:2, 0] = 1
    with pytest.raises(tilewright.TilewrightError, match="is not 1:4"):
        program.run(*layer.inputs)


@pytest.mark.slow
def test_products_are_not_fused_where_sparsity_saves_more():
    layer, result = two_products(1024, 4096, 512, 8)
    program = compiled(layer.text(result), "lower-to-nki", sparse={1: "1:4"})
    assert "nki.nc_matmul_sparse" in op_names(program)
