"""Programs on tensors, before and after `bufferize`, against NumPy, JAX and mlir-opt."""

import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tilewright
from tilewright.dialects.upstream.linalg_named import _WINDOWED
from tilewright.support.sources import Source

RANDOM = np.random.default_rng(0)
MLIR_OPT = shutil.which("mlir-opt-22")


def both_ways(text, *arrays):
    """The results as it is read, which bufferizing must keep bit for bit."""
    before = [np.array(each) for each in arrays]
    programs = (tilewright.compile(Source("t.mlir", text), each) for each in ("", "bufferize"))
    plain, bufferized = (program.run(*arrays) for program in programs)
    for expected, found in zip([*plain, *before], [*bufferized, *arrays], strict=True):
        np.testing.assert_array_equal(found, expected)
    return plain


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


T = "tensor<4x4xf32>"
STEPS = {
    f"linalg.matmul ins(A, B : {T}, {T}) outs(C : {T}) -> {T}": lambda a, b, c: c + a @ b,
    f"linalg.sub ins(A, B : {T}, {T}) outs(C : {T}) -> {T}": lambda a, b, c: a - b,
    f"linalg.fill ins(%one : f32) outs(C : {T}) -> {T}": lambda a, b, c: np.ones_like(c),
    f"linalg.transpose ins(A : {T}) outs(C : {T}) permutation = [1, 0]": lambda a, b, c: a.T,
    f"tensor.insert %one into C[%i, %i] : {T}": lambda a, b, c: np.where(
        np.diag([0, 1, 0, 0]), 1, c
    ),
    f"tensor.cast A : {T} to {T}": lambda a, b, c: a,
    f"tensor.extract_slice A[1, 0] [1, 4] [1, 1] : {T} to tensor<4xf32>\n"
    f"tensor.insert_slice _ into C[0, 2] [4, 1] [1, 1] : tensor<4xf32> into {T}": (
        lambda a, b, c: np.column_stack([c[:, :2], a[1], c[:, 3]])
    ),
    f"tensor.collapse_shape A [[0, 1]] : {T} into tensor<16xf32>\n"
    f"tensor.expand_shape _ [[0, 1]] output_shape [4, 4] : tensor<16xf32> into {T}": (
        lambda a, b, c: a
    ),
}
CHOICE = st.integers(0, 3)


@pytest.mark.slow
@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.sampled_from(list(STEPS)), CHOICE, CHOICE, CHOICE), max_size=6), CHOICE
)
def test_writing_in_place_never_changes_a_value_that_is_still_needed(steps, other):
    values, lines = [RANDOM.integers(-1, 2, (4, 4)).astype("f4") for _ in range(2)], []
    for text, *back in steps:
        chosen, new = [max(len(values) - 1 - n, 0) for n in back], len(values)
        values.append(STEPS[text](*(values[at] for at in chosen)).astype("f4"))
        for letter, at in zip("ABC", chosen, strict=True):
            text = text.replace(letter, f"%v{at}")
        *first, last = text.replace(" _ ", f" %t{new} ").splitlines()
        lines += [*(f"%t{new} = {line}" for line in first), f"%v{new} = {last}"]
    returned = len(values) - 1, max(len(values) - 1 - other, 0)
    text = "\n".join([
        f"func.func @f(%v0: {T}, %v1: {T}) -> ({T}, {T}) {{",
        "%one = arith.constant 1.0 : f32\n%i = arith.constant 1 : index",
        *lines,
        f"return %v{returned[0]}, %v{returned[1]} : {T}, {T} }}",
    ])  # fmt: skip
    np.testing.assert_allclose(both_ways(text, *values[:2]), [values[at] for at in returned], 1e-6)


def test_dynamic_sizes_are_those_of_the_arguments():
    text = """func.func @f(%x: tensor<?x3xf32>, %y: tensor<?x3xf32>) -> tensor<?xf32> {
      %c0 = arith.constant 0 : index
      %both = tensor.concat dim(0) %x, %y : (tensor<?x3xf32>, tensor<?x3xf32>) -> tensor<?x3xf32>
      %n = tensor.dim %both, %c0 : tensor<?x3xf32>
      %e = tensor.empty(%n) : tensor<?x3xf32>
      %m = linalg.map { math.absf } ins(%both : tensor<?x3xf32>) outs(%e : tensor<?x3xf32>)
      %p = tensor.pad %m low[1, 0] high[0, 2] {
      ^bb0(%i: index, %j: index):
        %seven = arith.constant 7.0 : f32
        tensor.yield %seven : f32
      } : tensor<?x3xf32> to tensor<?x5xf32>
      %r = tensor.collapse_shape %p [[0, 1]] : tensor<?x5xf32> into tensor<?xf32>
      return %r : tensor<?xf32>
    }"""
    x, y = normal(2, 3), normal(5, 3)
    expected = np.pad(np.abs(np.vstack([x, y])), [(1, 0), (0, 2)], constant_values=7)
    np.testing.assert_array_equal(both_ways(text, x, y)[0], expected.ravel())


def test_each_file_keeps_its_own_weights():
    text = """func.func @f() -> tensor<1xf32> {
      %w = arith.constant dense_resource<w> : tensor<1xf32>
      return %w : tensor<1xf32>
    }
    {-# dialect_resources: { builtin: { w: "0x04000000BITS" } } #-}"""
    for value in np.float32([1.5, -2]):
        assert both_ways(text.replace("BITS", value.tobytes().hex()))[0] == value
    with pytest.raises(tilewright.TilewrightError, match="has no blob of 4 bytes"):
        both_ways(text.partition("{-#")[0])


def test_a_structured_encoding_gives_a_sparse_kernel(command, tmp_path):
    w = "tensor<16x128xbf16, #e>"
    (tmp_path / "w.mlir").write_text(f"""
    #e = #sparse_tensor.encoding<{{
      map = (i, j) -> (i : dense, j floordiv 4 : dense, j mod 4 : structured[2, 4]) }}>
    func.func @f(%w: {w}, %x: tensor<128x24xbf16>, %y: tensor<16x24xf32>) -> tensor<16x24xf32> {{
      %0 = linalg.matmul ins(%w, %x : {w}, tensor<128x24xbf16>)
        outs(%y : tensor<16x24xf32>) -> tensor<16x24xf32>
      return %0 : tensor<16x24xf32>
    }}""")
    assert "nc_matmul_sparse" in command("opt", "w.mlir", "-p", "lower-to-nki")[1]
    assert command("run", "w.mlir", "-p", "lower-to-bir", "--check-passes")[0] == 0


def tensor(shape, element):
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


def windowed(name):
    """A function with that convolution or pooling, and its arguments."""
    image, second = next(
        zip(
            words := name.split("_")[1 + ("conv" in name) + ("depth" in name) :],
            words[1:],
            strict=False,
        )
    )
    spatial, sizes = (
        [x for x in image if x in "dhw"],
        dict(zip("ncfgm", (2, 3, 4, 2, 2), strict=True)),
    )
    result = image.replace("c", "f") if "f" in second else image + "m" * second.endswith("cm")
    layouts = zip((image, spatial if "pool" in name else second, result), (8, 2, 3), strict=True)
    shapes = [[sizes.get(x, side) for x in letters] for letters, side in layouts]
    a, b, out = map(tensor, shapes, ("i8", "i8", "i32"))
    zeros = (", %z, %z", ", i32, i32") if name.endswith("_q") else ("", "")
    pace = [f"dense<{n}> : tensor<{len(spatial)}xi64>" for n in (2, 3)]
    return (
        f"""func.func @f(%a: {a}, %b: {b}, %z: i32, %o: {out}) -> {out} {{
        %r = linalg.{name} {{strides = {pace[0]}, dilations = {pace[1]}}}
          ins(%a, %b{zeros[0]} : {a}, {b}{zeros[1]}) outs(%o : {out}) -> {out}
        return %r : {out} }}""",
        [RANDOM.integers(-9, 9, shape) for shape in (*shapes[:2], (), shapes[2])],
    )


def named(op, *shapes):
    a, *_, out = types = [tensor(shape, "f32") for shape in shapes]
    parameters = ", ".join(f"%x{at}: {each}" for at, each in enumerate(types))
    body = op.replace("$a", a).replace("$o", out)
    text = f"""func.func @f({parameters}) -> {out} {{
      %f = arith.constant 0.5 : f32
      %d = arith.constant 2.0 : f64
      %e = arith.constant 5.0 : f64
      %i = arith.constant 7 : i32
      %r = linalg.{body}
      return %r : {out} }}"""
    return text, [np.abs(normal(*shape)) * 3 for shape in shapes]


UNARY = "ins(%x0 : $a) outs(%x1 : $o)"
BINARY = "ins(%x0, %x1 : $a, $o) outs(%x1 : $o)"
TILES = "outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [4, 2] into %x1 : $a -> $o"
NAMED = {name: windowed(name) for name in _WINDOWED.split()} | {
    op.split()[0] + f"-{at}": named(op, *shapes)
    for at, (op, shapes) in enumerate(
        [
            *(
                (f"{name} {UNARY} -> $o", [(3, 5)] * 2)
                for name in (
                    "abs",
                    "ceil",
                    "erf",
                    "floor",
                    "negf",
                    "reciprocal",
                    "round",
                    "rsqrt",
                    "square",
                    "tanh",
                )
            ),
            *((f"{name} {BINARY} -> $o", [(3, 5)] * 2) for name in ("div", "powf")),
            (f"elementwise kind=#linalg.elementwise_kind<sub> {BINARY} -> $o", [(3, 5)] * 2),
            (f"map {{ arith.subf }} {BINARY}", [(3, 5)] * 2),
            (f"reduce {{ arith.subf }} {UNARY} dimensions = [0]", [(3, 5), (5,)]),
            ("fill_rng_2d ins(%d, %e, %i : f64, f64, i32) outs(%x1 : $o) -> $o", [(3, 5)] * 2),
        ]
    )
}


@pytest.mark.slow
@pytest.mark.skipif(MLIR_OPT is None, reason="needs mlir-opt-22")
@pytest.mark.parametrize("name", NAMED)
def test_a_named_op_means_what_mlir_generalizes_it_to(name):
    text, arrays = NAMED[name]
    command = [MLIR_OPT, "--linalg-generalize-named-ops"]
    theirs = subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout
    assert "linalg.generic" in theirs
    expected = tilewright.compile(Source("t.mlir", theirs)).run(*arrays)
    np.testing.assert_array_equal(both_ways(text, *arrays), expected)


def test_softmax_pack_and_unpack():
    text, (x, out) = named(f"softmax dimension(0) {UNARY} -> $o", (3, 5), (3, 5))
    np.testing.assert_allclose(both_ways(text, x, out)[0], np.exp(x) / np.exp(x).sum(0), 1e-5)
    text, (x, out) = named(f"pack %x0 padding_value(%f : f32) {TILES}", (6, 7), (2, 3, 4, 2))
    packed = (
        np.pad(x, [(0, 0), (0, 1)], constant_values=0.5).reshape(3, 2, 2, 4).transpose(2, 0, 3, 1)
    )
    np.testing.assert_array_equal(both_ways(text, x, out)[0], packed)
    text, _ = named(f"unpack %x0 {TILES}", (2, 3, 4, 2), (6, 7))
    np.testing.assert_array_equal(both_ways(text, packed, 0 * x)[0], x)


def jax_functions(jax):
    jnp, nn = jax.numpy, jax.nn
    return {
        "layer_norm": lambda x, w: (
            (x - x.mean(-1, keepdims=True)) / jnp.sqrt(x.var(-1, keepdims=True)) @ w
        ),
        "activations": lambda x, w: (
            nn.gelu(x @ w, False) + nn.silu(x @ w) * nn.gelu(nn.relu(x @ w))
        ),
        "attention": lambda x, w: nn.dot_product_attention(
            *[(x @ w).reshape(2, 5, 2, 4)] * 3, is_causal=True
        ),
        "einsum": lambda x, w: jnp.einsum("abk,ack,kd->dcb", x, x, w),
        "slices": lambda x, w: jnp.pad(
            jnp.concatenate([x[1, ::2, 1:4].T, w[:2, :3]]), ((1, 0), (2, 3))
        ),
        "integers": lambda x, w: jnp.where(
            ~(x > 0) & (jnp.arange(6) != 2), -x.astype("i4"), 3
        ).clip(0, 1),
        "tail": lambda x, w: jnp.log(jax.lax.erfc(x * x / 2 + 3)) + jnp.sin(x) ** 2 + nn.sigmoid(x),
        "bf16": lambda x, w: (x.astype("bfloat16") @ w.astype("bfloat16")).astype("f4"),
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    ["layer_norm", "activations", "attention", "einsum", "slices", "integers", "tail", "bf16"],
)
def test_what_jax_prints_gives_what_jax_computes(name):
    jax = pytest.importorskip("jax")
    function, arrays = jax.jit(jax_functions(jax)[name]), (normal(2, 5, 6), normal(6, 8))
    text = jax.jit(function, keep_unused=True).lower(*arrays).as_text()
    rtol = 2**-7 if name == "bf16" else 1e-4
    np.testing.assert_allclose(both_ways(text, *arrays)[0], function(*arrays), rtol, 1e-5)


def test_an_op_whose_body_reads_its_output_does_not_write_in_place():
    text = """func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
      %t = linalg.square ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) -> tensor<4xf32>
      %c0 = arith.constant 0 : index
      %r = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
          outs(%t : tensor<4xf32>) {
      ^bb0(%old: f32):
        %first = tensor.extract %t[%c0] : tensor<4xf32>
        %new = arith.subf %old, %first : f32
        linalg.yield %new : f32
      } -> tensor<4xf32>
      return %r : tensor<4xf32>
    }"""
    x = normal(4)
    np.testing.assert_array_equal(both_ways(text, x)[0], x * x - x[0] * x[0])


def test_bir_json_holds_the_weights(command, tmp_path):
    (tmp_path / "w.mlir").write_text("""func.func @f() -> tensor<2xf32> {
      %w = arith.constant dense_resource<kept> : tensor<2xf32>
      return %w : tensor<2xf32>
    }
    {-# dialect_resources: { builtin: { kept: "0x040000000000C03F000000C0" } } #-}""")
    assert command("opt", "w.mlir", "-p", "lower-to-bir", "-t", "bir-json", "-o", "w.json")[0] == 0
    assert "dense_resource" not in (tmp_path / "w.json").read_text()
    np.testing.assert_array_equal(tilewright.compile(tmp_path / "w.json").run()[0], [1.5, -2])


def test_sign_and_is_finite():
    text = """func.func @f(%x: tensor<7xf32>) -> (tensor<7xf32>, tensor<7xi1>) {
      %s = stablehlo.sign %x : tensor<7xf32>
      %f = stablehlo.is_finite %x : (tensor<7xf32>) -> tensor<7xi1>
      return %s, %f : tensor<7xf32>, tensor<7xi1>
    }"""
    x = np.float32([-np.inf, -3, -0.0, 0, 1e-40, np.inf, np.nan])
    for found, expected in zip(both_ways(text, x), (np.sign(x), np.isfinite(x)), strict=True):
        np.testing.assert_array_equal(found, expected)


WINOGRAD = """
func.func @f(%x: {0}, %w: {1}, %y: {2}) -> {2} {{
  %0 = linalg.conv_2d_nhwc_fhwc ins(%x, %w : {0}, {1}) outs(%y : {2}) -> {2}
  return %0 : {2}
}}
module attributes {{transform.with_named_sequence}} {{
  transform.named_sequence @__transform_main(%all: !transform.any_op) {{
    %conv = transform.structured.match ops{{["linalg.conv_2d_nhwc_fhwc"]}} in %all
        : (!transform.any_op) -> !transform.any_op
    transform.structured.winograd_conv2d %conv {{fmr = {3} : i32}}
        : (!transform.any_op) -> !transform.any_op
    transform.yield
  }}
}}"""


@pytest.mark.slow
@pytest.mark.skipif(not MLIR_OPT, reason="needs mlir-22-tools")
@pytest.mark.parametrize(
    ("fmr", "window"), [(0, (3, 3)), (1, (3, 3)), (2, (5, 5)), (1, (1, 3)), (2, (5, 1))]
)
def test_winograds_transforms_make_a_convolution(fmr, window):
    x, w = normal(2, 11, 14, 3), normal(5, *window, 3)
    windows = np.lib.stride_tricks.sliding_window_view(np.float64(x), window, (1, 2))
    y = normal(*windows.shape[:3], 5)
    types = (f"tensor<{'x'.join(map(str, each.shape))}xf32>" for each in (x, w, y))
    text = subprocess.check_output(
        [MLIR_OPT, "--transform-interpreter", "--test-transform-dialect-erase-schedule"],
        input=WINOGRAD.format(*types, fmr),
        text=True,
    )
    assert text.count("linalg.winograd_") == 3
    expected = y + np.einsum("nhwcij,fijc->nhwf", windows, w)
    lowered = tilewright.compile(Source("t.mlir", text), "lower-to-nki")
    for (found,) in (both_ways(text, x, w, y), lowered.run(x, w, y)):
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4)


def test_a_broadcast_stretches_only_a_dimension_of_one():
    text = """func.func @main(%x: tensor<3xf32>) -> tensor<2x4xf32> {
      %y = stablehlo.broadcast_in_dim %x, dims = [1] : (tensor<3xf32>) -> tensor<2x4xf32>
      return %y : tensor<2x4xf32>
    }"""
    with pytest.raises(tilewright.TilewrightError, match="to be 3, but found 4"):
        tilewright.compile(Source("broadcast.mlir", text))
