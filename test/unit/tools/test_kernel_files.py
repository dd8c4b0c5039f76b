"""Python files on the command line: their imports, their arguments, and the way back."""

import importlib.util
import json
import sys
from pathlib import Path

import numpy as np
import pytest
from levels import assert_close, normal, rounded
from tracing import KERNELS, kernel_text

import tilewright
from tilewright.interpreter import Executable

X = normal(20, 30)
SCALED = kernel_text(
    """
    print("tracing")
    y = nl.ndarray(x.shape, dtype or x.dtype, nl.shared_hbm)
    tile = nl.multiply(nl.load(x), factor)
    nl.store(y, tile if bias is None else op(tile, nl.load(bias)))
    return y
    """,
    "x, factor, dtype=None, *, bias=None, op=nl.add",
)
MAIN = '\nif __name__ == "__main__":\n    raise SystemExit("the main block ran")\n'


@pytest.fixture
def run(command):
    Path("k.py").write_text(SCALED + MAIN)
    np.save("x.npy", X.astype(np.float64))
    return lambda *flags: command("run", "k.py", *flags)


def result(run, *flags):
    status, out, errors = run(*flags, "--save", "out.npz")
    assert (status, errors) == (0, "tracing\n")
    return np.load("out.npz")["result0"], out


def test_inputs_go_in_order_to_the_parameters_that_are_not_named(run):
    for flags in (["--input=x.npy", "--input=-2"], ["--param=x=x.npy", "--input=-2"]):
        np.testing.assert_array_equal(result(run, *flags)[0], -2 * X)


def test_a_parameter_may_be_a_type_a_tensor_or_a_name_from_the_file(run):
    flags = ["factor=2", "dtype=f16", "bias=x.npy", "op=nl.maximum"]
    found, out = result(run, "--input=bf16=x.npy", *(f"--param={flag}" for flag in flags))
    np.testing.assert_array_equal(found, rounded(np.maximum(2 * rounded(X, "bf16"), X), "f16"))
    assert "result0: 20x30xf16" in out


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ([], 1, "k.py:6:1: error: kernel has no value for 'x', expected an --input"),
        (["--input=x.npy", "--param=facter=1"], 1, "no parameter 'facter'; did you mean 'factor'?"),
        (["--input=1"] * 4, 1, "kernel is given 4 inputs, expected at most 3"),
        (["--input=128x512"], 1, "is given '128x512', expected x.npy"),
        (["--input=0x5xf32", "--input=1"], 1, "x has shape [0, 5], expected sizes of at least 1"),
        (["--input=no.npy"], 1, "no.npy: error: cannot read it"),
        (["--entry=kernal"], 1, "there is no function 'kernal'; did you mean 'kernel'?"),
        (["--input=x.npy", "--input=1", "--arch=xdna2"], 1, "needs trn1, trn2 or trn3"),
        (["--param=factor"], 2, "'factor' is not NAME=VALUE"),
    ],
)
def test_bad_flags(run, flags, status, message):
    found, out, errors = run(*flags)
    assert (found, out) == (status, "")
    assert message in errors


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def f(:\n", "k.py:1:7: error: SyntaxError"),
        ("import nki\nimport no_such_module\n", "k.py:2:1: error: ModuleNotFoundError"),
        ("", "k.py: error: there is no kernel, expected a function under @nki.jit"),
        (SCALED + SCALED.replace("kernel", "other"), "name the entry (--entry): kernel or other"),
        (
            "import neuronxcc.nki as nki\n\n@nki.jit(mode='fast')\ndef f(x): ...\n",
            "k.py:3:2: error: mode is 'fast', expected auto, jax",
        ),
    ],
)
def test_bad_files(command, text, message):
    Path("k.py").write_text(text)
    status, _, errors = command("opt", "k.py")
    assert status == 1
    assert message in errors


def test_each_file_gets_its_own_siblings_and_leaves_nothing_behind(tmp_path):
    before = list(sys.path)
    for factor in (2, 3):
        (package := tmp_path / str(factor) / "kernels").mkdir(parents=True)
        (package / "__init__.py").write_text(f"OFFSET = {10 * factor}\n")
        (package / "helper.py").write_text(
            "from nki.isa import bn_stats\nfrom nki.language import multiply\n"
            f"def scale(tile): return multiply(tile, {factor})\n"
        )
        body = "import helper\nnl.store(x, nl.add(helper.scale(nl.load(x)), OFFSET))"
        (package / "select.py").write_text("from . import OFFSET\n" + kernel_text(body))
        tilewright.compile(package / "select.py").run(x := X.copy())
        np.testing.assert_array_equal(x, X * factor + 10 * factor)
    assert not {"helper", "kernels", "nki", "neuronxcc"} & set(sys.modules)
    assert (sys.path, importlib.util.find_spec("nki")) == (before, None)
    assert not list(tmp_path.rglob("__pycache__"))


def test_the_profile_counts_the_kernels_traffic_at_its_lines(command):
    flags = [
        KERNELS / "matmul.py",
        "--entry=tiled",
        "--input=256x256xbf16",
        "--input=256x1024xbf16",
    ]
    profile = json.loads(command("run", *flags, "--no-values", "--profile=json")[1])
    assert profile["hbm_bytes"] == 2 * (8 * 128 * (128 + 512) + 256 * 1024)
    assert "matmul.py:" in command("run", *flags, "--profile")[1]


def test_checking_the_passes_runs_each_level_once(run, monkeypatch):
    runs, original = [], Executable.run
    monkeypatch.setattr(Executable, "run", lambda *a, **k: runs.append(a) or original(*a, **k))
    assert run("--input=x.npy", "--input=2", "--lower-to-bir", "--check-passes")[0] == 0
    assert len(runs) == len(["nki", "penguin", "bir", "allocated"])  # No other pass changes it.


LAYER = """
func.func @layer(%alpha: f32, %a: memref<?x200xf32>, %b: memref<200x600xf32>,
                 %bias: memref<600xf32>, %c: memref<?x600xf32>) {
  linalg.matmul ins(%a, %b : memref<?x200xf32>, memref<200x600xf32>) outs(%c : memref<?x600xf32>)
  linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%bias : memref<600xf32>) outs(%c : memref<?x600xf32>) {
  ^bb0(%y: f32, %sum: f32):
    %scaled = arith.mulf %sum, %alpha : f32
    %total = arith.addf %scaled, %y : f32
    linalg.yield %total : f32
  }
  return
}
"""


def test_a_generated_kernel_prints_as_python_that_gives_the_same_values(command):
    Path("layer.mlir").write_text(LAYER)
    sizes = [
        f"--input={size}"
        for size in ("0.5", "301x200xf32", "200x600xf32", "600xf32", "301x600xf32")
    ]
    flags = ["-p", "convert-linalg-to-nki", "-t", "nki-python", "-o", "layer.py"]
    assert command("opt", "layer.mlir", *sizes, *flags)[::2] == (0, "")
    assert "    for " in Path("layer.py").read_text()
    a, b, bias, c = normal(301, 200), normal(200, 600), normal(600), normal(301, 600)
    traced, compiled = c.copy(), c.copy()
    tilewright.compile("layer.py").run(0.5, a, b, bias, traced)
    tilewright.compile("layer.mlir", "convert-linalg-to-nki").run(0.5, a, b, bias, compiled)
    assert_close(traced, 0.5 * (c + a.astype(float) @ b) + bias)
    np.testing.assert_array_equal(traced, compiled)
