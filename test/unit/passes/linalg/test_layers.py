"""Whole layers through the pipelines, against NumPy in float64."""

import json
import math
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from layers import Layer, Tensor
from levels import assert_close, compile_text, rounded
from safetensors.numpy import load_file


def check(layer, *results, pipelines=("lower-to-bir",), tolerance=2e-5, arch=None):
    """Returns the last program, which has nothing left on the host."""
    for pipeline in pipelines:
        program = compile_text(layer.text(*results), pipeline, arch)
        for found, result in zip(program.run(*layer.inputs), results, strict=True):
            atol = tolerance * np.abs(result.values).max()
            np.testing.assert_allclose(np.float64(found), result.values, rtol=0, atol=atol)
    assert "linalg." not in str(program.module)
    return program


def hbm_tensors(program):
    return re.findall(r"memref.alloc\(\) : memref<([\dx]+)x\w+>", str(program.module))


def attention(layer, queries, keys, depth, width, is_causal=False, element="f32"):
    sizes = ((queries, depth), (keys, depth), (keys, width))
    q, k, v = (layer.argument(2, *size, element=element) for size in sizes)
    scores = q.dot(k.transpose(0, 2, 1), 1) * depth**-0.5
    weights = (scores.causal(-np.inf) if is_causal else scores).softmax()
    return (weights if element == "f32" else weights.to(element)).dot(v, 1)


@pytest.mark.parametrize(
    "sizes", [(130, 700, 40, 24, False), (140, 150, 136, 200, True), (1, 129, 8, 1, False)]
)
def test_attention_keeps_its_scores_out_of_hbm(sizes):
    result = attention(layer := Layer(), *sizes)
    program = check(layer, result, pipelines=("lower-to-nki", "lower-to-pe", "lower-to-bir"))
    assert [shape for shape in hbm_tensors(program) if "x" in shape] == [
        "x".join(map(str, result.shape))
    ]


@pytest.mark.slow
def test_attention_stored_by_columns_on_two_cores(command):
    result = attention(layer := Layer(), 200, 260, 32, 48, element="bf16").transpose(0, 2, 1)
    assert len(hbm_tensors(check(layer, result, tolerance=2**-8))) == 1
    Path("a.mlir").write_text(layer.text(result))
    flags = ("-p", "lower-to-bir", "--check-passes", "--profile=json", "--cores=2")
    status, out, _ = command("run", "a.mlir", *flags)
    assert (status, json.loads(out)["cores"], json.loads(out)["host_ops"]) == (0, 2, 0)


@pytest.mark.slow
@pytest.mark.parametrize("is_added", [False, True])
@pytest.mark.parametrize(
    "edges",
    [[(511, "GE")], [(511, "GT")], [(384, "GE")], [(384, "LT")], [(383, "LE"), (900, "GT")]],
)
def test_a_mask_is_computed_only_in_the_tiles_that_its_edge_crosses(edges, is_added):
    layer = Layer()
    q, k, v = (layer.argument(*shape) for shape in ((260, 8), (8, 1100), (1100, 6)))
    scores = q.dot(k) * 0.3
    masked = layer.constant(0).broadcast(scores.shape) if is_added else scores
    for edge in edges:
        masked = masked.where(scores.below(*edge), -np.inf)
    program = check(layer, (scores + masked if is_added else masked).softmax().dot(v))
    assert "affine.if" in str(program.module)


@pytest.mark.parametrize(
    ("stored", "options", "is_rounded"),
    [("bf16", "", True), ("f32", "", False), ("bf16", "{attention-weights=keep}", False)],
)
@pytest.mark.slow
def test_weights_are_tf32_only_between_values_and_a_result_of_16_bits(
    command, stored, options, is_rounded
):
    layer = Layer()
    q, k, v = (layer.argument(*s, element="bf16").to("f32") for s in ((9, 8), (8, 70), (70, 6)))
    result = (q.dot(k) * 0.3).safe_softmax().dot(v).to(stored)
    Path("l.mlir").write_text(layer.text(result))
    status, _, err = command("run", "l.mlir", "-p", f"lower-to-nki{options}", "--check-passes")
    assert (status, "rounded from f32 to tf32" in err) == (0, is_rounded)
    program = check(layer, result, pipelines=[f"lower-to-nki{options}"], tolerance=2**-8)
    assert ("tf32" in str(program.module)) == is_rounded


def test_attention_on_trn1_goes_through_hbm():
    result = attention(layer := Layer(), 20, 30, 8, 12)
    assert "2x20x30" in hbm_tensors(check(layer, result, arch="trn1"))


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(3, 50, 70), (3, 20_000)], ids=["whole rows", "long rows"])
def test_rows_are_normalised_in_one_kernel(shape):
    layer = Layer()
    x, gain = layer.argument(*shape), layer.argument(shape[-1])
    assert len(hbm_tensors(check(layer, (x.normalised() * gain).softmax()))) == 1


GELU_SLOPE = math.sqrt(2 / math.pi)
ACTIVATIONS = [
    ("sigmoid", lambda x: x.layer.constant(1) / (x.apply("negate").apply("exponential") + 1)),
    ("silu", lambda x: x / (x.apply("negate").apply("exponential") + 1)),
    ("gelu", lambda x: x * (((x / math.sqrt(2)).apply("erf") + 1) * 0.5)),
    ("gelu", lambda x: x * 0.5 * (x.apply("negate") * math.sqrt(0.5)).apply("erfc")),
    (
        "gelu_apprx_tanh",
        lambda x: x * ((((x + x * x * x * 0.044715) * GELU_SLOPE).apply("tanh") + 1) * 0.5),
    ),
    ("erf", lambda x: x * (((x * 0.707).apply("erf") + 1) * 0.5)),
]


@pytest.mark.parametrize(("name", "function"), ACTIVATIONS)
def test_a_formula_becomes_its_activation_only_if_it_is_one(name, function):
    layer = Layer()
    program = check(layer, function(layer.argument(9, 20) * layer.argument(20)), tolerance=1e-6)
    assert re.findall(r'bir.activation.*op = "(\w+)"', str(program.module)) == [name]


@pytest.mark.parametrize("function", [function for _, function in ACTIVATIONS[:5]])
def test_an_activation_keeps_its_formulas_values_at_the_infinities(function):
    x = (layer := Layer()).argument(6)
    x.values[:] = -np.inf, np.inf, np.nan, -(2.0**127), 2.0**100, 0
    with np.errstate(all="ignore"):
        result = function(x)
    (found,) = compile_text(layer.text(result), "lower-to-nki").run(*layer.inputs)
    np.testing.assert_array_equal(found, result.values)


@pytest.mark.parametrize(("name", "function"), ACTIVATIONS[3:5])
@pytest.mark.slow
def test_gelu_with_constants_of_16_bits_is_one_activation(command, name, function):
    x = (layer := Layer()).argument(9, 200, element="bf16")
    # This constant is GELU's only by chance, and must stay as it is.
    result = function(x + x).to("f32") + (x * math.sqrt(0.5)).to("f32")
    Path("l.mlir").write_text(text := layer.text(result))
    status, _, err = command("run", "l.mlir", "-p", "lower-to-nki", "--check-passes")
    assert (status, err.count("its activation has the exact ones")) == (0, 1)
    program = compile_text(text, "lower-to-nki")
    assert re.findall(r'nki.activation.*op = "(\w+)"', str(program.module)) == [name]
    (wide := Layer()).argument(9, 200).values[:] = 2 * x.values
    expected = function(wide.arguments[0]).values + x.values * 0.70703125
    np.testing.assert_allclose(program.run(*layer.inputs)[0], expected, rtol=0, atol=2e-6)


@pytest.mark.slow
def test_pytorchs_tanh_gelu_is_one_activation_beside_another_use_of_its_gate(command):
    x = (layer := Layer()).argument(9, 200)

    def gate(slope):
        return ((x + x * x * x * 0.044715) * slope).apply("tanh") + 1

    written = gate(math.sqrt(7 / 11))
    Path("l.mlir").write_text(text := layer.text(x * (written * 0.5) + written))
    assert command("run", "l.mlir", "-p", "lower-to-nki", "--check-passes")[0] == 0
    program = compile_text(text, "lower-to-nki")
    assert "gelu_apprx_tanh" in str(program.module)
    assert_close(program.run(*layer.inputs)[0], (x.values / 2 + 1) * gate(GELU_SLOPE).values)


@pytest.mark.parametrize("length", [4, pytest.param(30_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("function", "sign"), [("maximum", 1), ("minimum", -1)])
def test_a_reduction_orders_the_zeros(function, sign, length):
    x = (layer := Layer()).argument(6, length)
    x.values[:] = -1
    ends = [(0.0, -0.0), (-0.0, 0.0), (-0.0, -0.0), (-3, -2), (2, -0.0), (np.nan, 0)]
    x.values[:, [0, -1]] = ends
    x.values *= sign
    (found,) = compile_text(layer.text(x.reduce(function, 1)), "lower-to-bir").run(*layer.inputs)
    assert str((sign * found).ravel().tolist()) == "[0.0, 0.0, -0.0, -1.0, 2.0, nan]"


def reshaped(x, choice):
    size = math.prod(x.shape)
    first = [n for n in range(1, size + 1) if not size % n]
    rows = first[choice % len(first)]
    return x.reshape(rows, 2, -1) if not size // rows % 2 and choice % 2 else x.reshape(rows, -1)


STEPS = [
    lambda x, old, n: x.apply("tanh"),
    lambda x, old, n: x * 0.5,
    lambda x, old, n: x + x.layer.argument(*x.shape[n % len(x.shape) :]),
    lambda x, old, n: x * old if x.shape == old.shape else x,
    lambda x, old, n: x.transpose(*np.roll(range(len(x.shape)), n).tolist()),
    lambda x, old, n: reshaped(x, n),
    lambda x, old, n: x[tuple(slice(size // 3, None, 1 + n % 2) for size in x.shape)],
    lambda x, old, n: x.broadcast((2, *x.shape)) if len(x.shape) < 4 else x,
    lambda x, old, n: x.dot(x.layer.argument(x.shape[-1], 1 + n)) * x.shape[-1] ** -0.5,
    lambda x, old, n: x.softmax(n),
    lambda x, old, n: x - x.reduce(("add", "maximum", "minimum")[n % 3], n // 3),
    lambda x, old, n: x.reduce("maximum", n),
    lambda x, old, n: x.causal(-2.0),
]


@pytest.mark.slow
@settings(max_examples=25)
@given(st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 11)), min_size=2, max_size=7))
def test_random_layers(steps):
    layer = Layer()
    values = [layer.argument(4, 6, 10)]
    for step, n in steps:
        values.append(step(values[-1], values[n % len(values)], n))
    # Each is away from 0, so that a tolerance can be relative to it.
    check(layer, values[-1] + 9, values[steps[0][1] % len(values)] + 9, pipelines=["lower-to-nki"])


def test_a_mask_stays_on_the_device_before_a_reshape_that_cuts_across_it():
    layer = Layer()
    check(layer, layer.argument(12, 16).causal(-2.0).reshape(16, 2, 6).softmax(0))


def test_host_work_is_counted_and_named_in_the_headline():
    layer = Layer()
    result = layer.argument(8, 12).dot(layer.argument(12, 4)).apply("erfc")
    profile = compile_text(layer.text(result), "lower-to-bir").profile(*layer.inputs)
    assert profile.as_json()["host_ops"] == 1
    assert str(profile).splitlines()[0].endswith("leaving out 1 op on the host")


def test_a_printed_layer_takes_its_weights_as_arguments(command):
    layer = Layer()
    x, weights = layer.argument(2, 5, 6), np.float32(np.arange(18).reshape(6, 3))
    constant = layer.emit(f"stablehlo.constant dense<{weights.tolist()}>", weights, "f32")
    result = x.normalised().dot(constant).softmax().reshape(10, 3)
    Path("l.mlir").write_text(layer.text(result))
    np.savez("data.npz", x=layer.inputs[0], y=np.float32(result.values))
    for target, name in (("nki-python", "l.py"), ("weights", "w.safetensors")):
        assert command("opt", "l.mlir", "-p", "lower-to-nki", "-t", target, "-o", name)[0] == 0
    (name,) = re.findall(r"def main\(a0, (\w+)\)", Path("l.py").read_text())
    inputs = ("--input=data.npz:x", f"--input=w.safetensors:{name}")
    assert command("run", "l.py", *inputs, "--expect=result0=data.npz:y")[0] == 0


def test_weights_whose_names_clash_in_python_are_named_as_the_kernels_parameters(command):
    symbols, lines, body = ("w.a", "w_a", "x"), ["!m = memref<8x8xf32>"], ""
    for n, symbol in enumerate(symbols):
        lines.append(f"memref.global constant @{symbol} : !m = dense<{n}.0> {{tilewright.weights}}")
        body += f"%g{n} = memref.get_global @{symbol} : !m "
        body += f"linalg.matmul ins(%x, %g{n} : !m, !m) outs(%c : !m) "
    Path("l.mlir").write_text(
        "\n".join([*lines, f"func.func @f(%x: !m, %c: !m) {{ {body} return }}"])
    )
    for target, name in (("nki-python", "l.py"), ("weights", "w.safetensors")):
        assert command("opt", "l.mlir", "-p", "lower-to-nki", "-t", target, "-o", name)[0] == 0
    (names,) = re.findall(r"def f\(x, c, (.*)\)", Path("l.py").read_text())
    assert [load_file("w.safetensors")[name][0, 0] for name in names.split(", ")] == [0, 1, 2]


def test_a_printed_layer_gives_a_scalar_as_one_element(command):
    layer = Layer()
    result = layer.argument(5, 6).reduce("add", 0, 1).reshape()
    Path("l.mlir").write_text(layer.text(result))
    np.savez("data.npz", x=layer.inputs[0], y=np.float32([result.values]))
    assert command("opt", "l.mlir", "-p", "lower-to-nki", "-t", "nki-python", "-o", "l.py")[0] == 0
    assert command("run", "l.py", "--input=data.npz:x", "--expect=result0=data.npz:y")[0] == 0


def test_attention_with_one_query_for_each_head():
    layer = Layer()
    q, k, v = layer.argument(3, 8), layer.argument(3, 14, 8), layer.argument(3, 14, 6)
    program = check(layer, q.einsum("hd,hkd->hk", k).softmax().einsum("hk,hkd->hd", v))
    assert hbm_tensors(program) == ["3x6"]


def test_attention_takes_a_mask_of_booleans():
    layer = Layer()
    q, k, v = (layer.argument(*shape) for shape in ((10, 8), (8, 14), (14, 6)))
    weights = q.dot(k).where(layer.argument(10, 14, element="i1"), -np.inf).softmax()
    assert hbm_tensors(check(layer, weights.dot(v))) == ["10x6"]


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_a_product_takes_integer_weights_and_a_mask(order):
    layer = Layer()
    y = layer.argument(7, 9).dot(layer.argument(9, 5, element="i8").to("f32")).transpose(*order)
    check(layer, y.where(layer.argument(*y.shape, element="i1"), 0.0))


def test_an_index_is_rounded_to_a_narrow_float():
    layer = Layer()
    check(layer, layer.iota((600,), 0).to("bf16").to("f32") + layer.argument(600))


@pytest.mark.parametrize("formula", ["thd,hdm->tm", "htd,dmh->tm", "hbtd,dbmh->btm", "bt,bm->btm"])
def test_a_product_sums_several_dimensions_or_none(formula):
    layer, sizes = Layer(), {"b": 2, "t": 5, "h": 3, "d": 4, "m": 7}
    a, b = (layer.argument(*map(sizes.get, side)) for side in re.split(",|->", formula)[:2])
    check(layer, a.einsum(formula, b), pipelines=["lower-to-nki"])


@pytest.mark.slow
@pytest.mark.parametrize(("element", "count"), [("bf16", 1), ("f32", 2)])
def test_a_scale_folds_only_where_operands_have_nothing_to_round(command, element, count):
    layer = Layer()
    x, w = layer.argument(5, 16, element=element), layer.argument(16, 7)
    Path("l.mlir").write_text(text := layer.text((x.to("f32") * 0.3).dot(w)))
    pipeline = "lower-to-nki{operands=bf16}"
    program = compile_text(text, pipeline)
    scaled = x.values * np.float32(0.3)
    expected = (scaled if element == "bf16" else rounded(scaled, "bf16")) @ rounded(
        w.values, "bf16"
    )
    assert_close(program.run(*layer.inputs)[0], expected)
    assert len(hbm_tensors(program)) == count
    assert command("run", "l.mlir", "-p", pipeline, "--check-passes")[0] == 0


@pytest.mark.parametrize(
    "between",
    [
        "memref.dealloc %alias : memref<4xf32>",
        "linalg.floor ins(%t : memref<4xf32>) outs(%t : memref<4xf32>)",
        "linalg.floor ins(%t : memref<4xf32>) outs(%alias : memref<4xf32>)",
    ],
)
def test_an_input_is_read_before_the_host_frees_or_changes_it(between):
    text = """func.func @f(%x: memref<4xf32>, %y: memref<4xf32>, %p: i1) {
      %t = memref.alloc() : memref<4xf32>
      %u = memref.alloc() : memref<4xf32>
      memref.copy %x, %t : memref<4xf32> to memref<4xf32>
      %alias = arith.select %p, %t, %t : memref<4xf32>
      linalg.square ins(%t : memref<4xf32>) outs(%u : memref<4xf32>)
      BETWEEN
      linalg.negf ins(%u : memref<4xf32>) outs(%y : memref<4xf32>)
      return
    }"""
    x, y = np.float32([1.5, 2, 3.25, 5]), np.zeros(4, np.float32)
    compile_text(text.replace("BETWEEN", between), "lower-to-nki").run(x, y, True)
    np.testing.assert_array_equal(y, -x * x)


def test_a_constant_that_counts_is_an_index():
    layer = Layer()
    counted = layer.emit("stablehlo.constant dense<[0, 1, 2, 3]>", np.arange(4), "i32")
    check(layer, counted.to("f32") * layer.argument(3, 4))


def test_pytorchs_attention_gives_0_for_a_hidden_row_with_no_pass_of_its_own():
    layer = Layer()
    q, k, v, bias = (layer.argument(*shape) for shape in ((5, 8), (8, 14), (14, 6), (5, 14)))
    bias.values[1], bias.values[2, :9] = -np.inf, -np.inf
    with np.errstate(invalid="ignore"):
        result = ((q * 0.3).dot(k * 0.7) + bias).safe_softmax().dot(v)
    text = str(check(layer, result).module)
    assert not result.values[1].any()
    assert re.findall(r"bitwise.*x14x", text) == []
    assert len(re.findall(r"= 2\.(?:1000|0999)\d+e-01|= 0\.2(?:1000|0999)", text)) == 1


def test_a_product_repeated_along_two_dimensions_shares_scaled_weights():
    layer = Layer()
    row, x, weights = layer.argument(8), layer.argument(4, 8), layer.argument(8, 5) * 0.3
    program = check(layer, row.broadcast((2, 3, 8)).dot(weights), x.dot(weights))
    assert hbm_tensors(program) == ["2x3x5", "4x5"]


def test_attention_stays_whole_when_the_host_makes_its_mask():
    layer = Layer()
    q, k, v = (layer.argument(*shape) for shape in ((10, 8), (8, 14), (14, 6)))
    scores, (a, b) = q.dot(k), (layer.argument(14, element="i32") for _ in range(2))
    text = f"stablehlo.compare GE, {a.name}, {b.name}, SIGNED"
    seen = layer.emit(text, a.values >= b.values, "i1", a, b)
    result = scores.where(seen, -np.inf).softmax().dot(v)
    program = compile_text(layer.text(result), "lower-to-nki")
    assert_close(program.run(*layer.inputs)[0], result.values)
    assert hbm_tensors(program) == ["14", "10x6"]


@pytest.mark.slow
def test_a_long_epilogue_leaves_room_to_load_the_next_block():
    """Adding the partial sums takes a temporary too. The roofline is 874 us."""
    layer, shapes = Layer(), ((2048, 4096), (4096, 4096), (4096,))
    x, w, bias = (Tensor(layer, f"%a{at}", np.zeros(s), "bf16") for at, s in enumerate(shapes))
    layer.arguments += x, w, bias
    text = "stablehlo.dot_general %a0, %a1, contracting_dims = [1] x [0]"
    y = layer.emit(text, x.values, "bf16", x, w) + bias
    program = compile_text(layer.text(ACTIVATIONS[4][1](y)), "lower-to-bir")
    assert program.profile(*layer.inputs, values=False).time_ns < 1.05 * 874e3


def test_narrow_floats_are_compared_as_the_program_rounds_them():
    program = compile_text(
        """!t = tensor<9x70xbf16>
        #same = affine_map<(i, j) -> (i, j)>
        func.func @f(%x: !t, %y: !t) -> !t {
          %empty = tensor.empty() : !t
          %sum = linalg.add ins(%x, %y : !t, !t) outs(%empty : !t) -> !t
          %chosen = linalg.generic
              {indexing_maps = [#same, #same, #same, #same],
               iterator_types = ["parallel", "parallel"]}
              ins(%sum, %x, %y : !t, !t, !t) outs(%empty : !t) {
          ^bb0(%s: bf16, %a: bf16, %b: bf16, %out: bf16):
            %is_absorbed = arith.cmpf oeq, %s, %a : bf16
            %r = arith.select %is_absorbed, %a, %b : bf16
            linalg.yield %r : bf16
          } -> !t
          return %chosen : !t
        }""",
        "lower-to-bir",
    )
    x, y = rounded(np.random.default_rng(0).standard_normal((2, 9, 70)) * [[[300]], [[1]]], "bf16")
    (found,) = program.run(x, y)
    np.testing.assert_array_equal(np.float64(found), np.where(rounded(x + y, "bf16") == x, x, y))
    assert "linalg." not in str(program.module)
