"""`tilewright-run` and `tilewright.compile`."""

import json
import os
import pty
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from levels import ROOT, compile_text, normal, rounded
from xdsl.dialects.builtin import StringAttr
from xdsl.passes import ModulePass

import tilewright
from tilewright.frontend.sparse_layer import sparse_layer
from tilewright.hardware.element_types import ELEMENT_TYPES
from tilewright.hardware.neuron.packing import pack
from tilewright.passes import PASSES
from tilewright.tools.running.random_data import RandomData

ADD = """func.func @add(%a: memref<4x6xbf16>, %b: memref<4x6xf32>) -> memref<4x6xf16> {
  %x = memref.alloc() : memref<4x6xf32, "sbuf">
  %y = memref.alloc() : memref<4x6xf32, "sbuf">
  nki.dma_copy dst(%x) src(%a)
  nki.dma_copy dst(%y) src(%b)
  nki.tensor_tensor dst(%x) data1(%x) data2(%y) {op = "add"}
  nki.dma_copy dst(%b) src(%x)
  %sum = memref.alloc() : memref<4x6xf16>
  nki.dma_copy dst(%sum) src(%x)
  return %sum : memref<4x6xf16>
}
"""
A, B = normal(4, 6), normal(4, 6, seed=1)
SUM = rounded(A, "bf16").astype(np.float32) + B


@pytest.fixture
def run(command):
    Path("add.mlir").write_text(ADD)
    np.save("a.npy", A.astype(np.float64))
    np.savez("b.npz", b=B, other=A)
    return lambda *flags: command("run", "add.mlir", *flags)


def test_save_holds_results_and_arguments_as_the_run_left_them(run):
    status, out, _ = run("--input=a.npy", "--input=b.npz:b", "--save=out.npz", "--lower-to-bir")
    assert status == 0
    assert [line.split(",")[0] for line in out.splitlines()] == [
        "result0: 4x6xf16",
        "arg1: 4x6xf32",
    ]
    with np.load("out.npz") as saved:
        assert {name: saved[name].dtype.name for name in saved} == {
            "result0": "float16",
            "arg0": "float32",
            "arg1": "float32",
        }
        np.testing.assert_array_equal(saved["arg0"], rounded(A, "bf16"))
        np.testing.assert_array_equal(saved["arg1"], SUM)
        np.testing.assert_array_equal(saved["result0"], SUM.astype(np.float16))


def test_random_inputs_are_seeded(run):
    def saved(*flags):
        assert run(*flags, "--save=out.npz")[0] == 0
        with np.load("out.npz") as file:
            return file["arg0"]

    first = saved()
    assert len(np.unique(first)) > 20
    np.testing.assert_array_equal(saved("--input=4x6xbf16"), first)
    assert (saved("--seed=1") != first).any()
    np.testing.assert_array_equal(saved("--input=f8E5M2=a.npy"), rounded(A, "f8E5M2"))


@pytest.mark.parametrize("element", ["bf16", "f16", "f8E4M3"])
def test_a_large_random_array_is_standard_normal_too(element):
    def draw():
        data = RandomData(np.random.default_rng(0), 4, is_deferred=False)
        return data.array((2049, 2051), ELEMENT_TYPES[element]).astype(np.float64)

    values = draw()
    np.testing.assert_array_equal(values, draw())
    np.testing.assert_array_equal(values[-1], rounded(values[-1], element))
    np.testing.assert_allclose([values.mean(), values.std()], [0, 1], atol=0.02)
    assert np.linalg.matrix_rank(values[::16, -200:]) == 129


def test_expect_prints_the_worst_element(run, tmp_path):
    wrong = SUM.copy()
    wrong[1, 2] += 0.01
    wrong[2, 5] += 0.5
    np.save("ref.npy", wrong)
    flags = ["--input=a.npy", "--input=b.npz:b", "--expect=arg1=ref.npy"]
    status, _, err = run(*flags, "--save=out.npz")
    assert status == 1
    assert err.startswith("ref.npy: error: arg1 differs in 2 of 24 elements")
    assert f"the worst, at [2, 5], is {SUM[2, 5]!s}, expected {wrong[2, 5]!s}" in err
    assert not (tmp_path / "out.npz").exists()
    assert "differs in 1 of" in run(*flags, "--atol=0.1")[2]
    status, out, _ = run(*flags, "--atol=0.6", "--rtol=0")
    assert status == 0
    assert "arg1 agrees with ref.npy (rtol 0, atol 0.6); the worst, at [2, 5]" in out


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_no_tolerance_excuses_a_value_that_is_not_finite(run, value):
    np.save("ref.npy", np.where(SUM.max() == SUM, value, SUM))
    flags = ["--input=a.npy", "--input=b.npz:b", "--expect=arg1=ref.npy", "--rtol=1e9"]
    assert run(*flags)[0] == 1


@dataclass(frozen=True)
class SwapOperator(ModulePass):
    name = "swap-operator"

    def apply(self, ctx, op):
        for child in op.walk():
            if child.name.endswith("tensor_tensor"):
                child.op = StringAttr("subtract")


def test_check_passes_names_the_first_pass_that_changes_the_values(run, monkeypatch):
    monkeypatch.setitem(PASSES, SwapOperator.name, lambda: SwapOperator)
    status, out, err = run(
        "--check-passes", "-p", "convert-nki-to-penguin,swap-operator,lower-to-bir"
    )
    assert (status, out) == (1, "convert-nki-to-penguin: values unchanged\n")
    assert err.startswith("add.mlir:1:1: error: the pass 'swap-operator' changes the values: 24 of")


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (
            ["--input=6x4xf32"],
            1,
            "1:1: error: argument 0 (%a) of @add has shape [6, 4], expected [4, 6]",
        ),
        (["--input=1.5"], 1, "has shape [], expected [4, 6]"),
        (["--input=a.npy"] * 3, 1, "@add is given 3 arguments, expected 2"),
        (["--input=missing.npy"], 1, "missing.npy: error: cannot read it: No such file"),
        (["--input=b.npz"], 1, "it holds 2 arrays, expected ':name' to pick one: b, other"),
        (["--input=b.npz:othre"], 1, "did you mean 'other'?"),
        (["--input=a.pkl"], 1, "a.pkl: error: by its name this is a pickle"),
        (["--input=4x6xfloat32"], 1, "is given the type 'float32', expected "),
        (["--input=a=a.npy"], 1, "expected only a type such as bf16 before the '='"),
        (["--profile=csv"], 2, "invalid choice: 'csv'"),
        (["--trace=./add.mlir"], 1, "add.mlir: error: the output would replace this input"),
        (["--input=99999x99999xf32"], 1, "expected from 0 to 2,147,483,648 elements"),
        (["--expect=result1=a.npy"], 1, "--expect names 'result1', expected result0, arg0 or arg1"),
        (["--expect=a.npy"], 2, "is not NAME=ARRAY"),
        (["--rtol=nan"], 2, "is not a finite number"),
        (["--entry=sub"], 1, "there is no function 'sub', expected add"),
        (["-p", "lower-to-bri"], 1, "did you mean 'lower-to-bir'?"),
        (["--arch=trn9"], 2, "invalid choice: 'trn9'"),
    ],
)
def test_bad_input_touches_no_output(run, tmp_path, flags, status, message):
    (tmp_path / "out.npz").write_text("kept")
    found, _, err = run(*flags, "--save=out.npz")
    assert (found, err.count("error:")) == (status, 1)
    assert message in err
    assert (tmp_path / "out.npz").read_text() == "kept"


class Payload:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


@pytest.mark.parametrize("reference", ["p.npy", "p.npz:a"])
def test_pickles_are_never_loaded(run, reference):
    np.save("p.npy", np.array([Payload()]))
    np.savez("p.npz", a=np.array([Payload()]))
    assert run("--input", reference)[0] == 1
    assert not Path("unpickled").exists()


@pytest.mark.parametrize("name", ["x.npy", "x.npz", "x.safetensors"])
@pytest.mark.parametrize("contents", [b"", b"1,2,3\n", b"\x93NUMPY\x01\x00\x08\x00{'a': (\n"])
def test_damaged_array_files(run, name, contents):
    Path(name).write_bytes(contents)
    status, _, err = run("--input", name)
    assert status == 1
    assert err.startswith(f"{name}: error: cannot read it")


def test_scalars_and_entries(command):
    Path("two.mlir").write_text(
        "func.func @same(%x: bf16) -> bf16 { return %x : bf16 }\n"
        "func.func @half(%x: index, %y: index) -> index {\n"
        "  %z = arith.divsi %x, %y : index\n  return %z : index\n}"
    )
    assert "name the entry (--entry): same or half" in command("run", "two.mlir")[2]
    assert command("run", "two.mlir", "--entry=same", "--input=1.001")[1] == "result0: bf16 = 1.0\n"
    half = ["run", "two.mlir", "--entry=half", "--input", "-9"]
    assert command(*half, "--input=2")[1] == "result0: index = -4\n"
    assert "two.mlir:3:3: error: 'arith.divsi' op divides by zero" in command(*half, "--input=0")[2]
    assert "is 1.5, expected an integer" in command(*half, "--input=1.5")[2]


@pytest.mark.slow
@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_long_run_shows_progress_on_a_terminal_only(tmp_path, is_terminal):
    (tmp_path / "add.mlir").write_text(ADD)
    code = (
        "import sys, tilewright.tools.cli.progress as p, tilewright.tools.run as r;"
        "p._QUIET_SECONDS = 0; sys.exit(r.main(['add.mlir']))"
    )
    reader, writer = pty.openpty() if is_terminal else os.pipe()
    environment = {**os.environ, "TERM": "xterm", "TTY_INTERACTIVE": "1"}
    subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, stderr=writer, env=environment, check=True
    )
    os.write(writer, b"end")
    shown = os.read(reader, 1 << 16)
    os.close(reader)
    os.close(writer)
    assert (b"running" in shown and b"/5" in shown) if is_terminal else shown == b"end"


def test_the_api_updates_arguments_in_place_and_returns_results(tmp_path):
    (tmp_path / "add.mlir").write_text(ADD)
    program = tilewright.compile(tmp_path / "add.mlir", "lower-to-bir", arch="trn1", entry="add")
    a, b = A.copy(), np.asfortranarray(B, np.float64)
    (result,) = program.run(a, b)
    np.testing.assert_array_equal(result, SUM.astype(np.float16))
    np.testing.assert_array_equal(b, SUM)
    np.testing.assert_array_equal(a, A)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ((A,), "is given 1 arguments?, expected 2"),
        ((A, B.astype(np.complex64)), "holds complex64, expected f32"),
        ((A, [[1], [1, 2]]), "is no array"),
        ((A, B.tolist()), "is written to, expected a writable NumPy array"),
        ((A, B.astype(np.int32)), "expected a writable NumPy array that can hold float32"),
        ((A, B.astype(np.float16)), "expected a writable NumPy array that can hold float32"),
        ((C := B.copy(), C[::-1]), "is written to and overlaps argument 0"),
        ((A, np.broadcast_to(B[0], B.shape)), "expected a writable NumPy array"),
        ((A, np.lib.stride_tricks.as_strided(B.copy(), strides=(0, 4))), "repeats its elements"),
    ],
)
def test_the_api_raises_one_type_with_diagnostics(arrays, message):
    with pytest.raises(tilewright.TilewrightError, match=message) as caught:
        compile_text(ADD).run(*arrays)
    assert str(caught.value.diagnostics[0].location) == "kernel.mlir:1:1"


@pytest.mark.parametrize("tags", [np.full((2, 2), 70000), np.full((2, 2), -1), np.ones((2, 2))])
def test_integers_are_never_wrapped_or_truncated(tags):
    with pytest.raises(tilewright.TilewrightError, match=r"expected .*ui16"):
        compile_text("func.func @f(%t: memref<2x2xui16>) { return }").run(tags)


def test_arch_overrides_the_modules_record():
    text = """module attributes {tilewright.arch = "trn1"} {
      func.func @f(%a: memref<4x4xf32, "sbuf">) {
        nki.tensor_copy dst(%a) src(%a) {engine = "scalar"}
        return
      }
    }"""
    assert 'tilewright.arch = "trn3"' in str(compile_text(text, arch="trn3"))
    with pytest.raises(tilewright.TilewrightError, match="on trn1"):
        compile_text(text)
    with pytest.raises(tilewright.TilewrightError, match="'trn4', expected trn1"):
        compile_text(text, arch="trn4")


def test_one_array_given_twice_is_one_buffer():
    program = compile_text(
        """func.func @f(%a: memref<4xf32>, %b: memref<4xf32>,
                        %c: memref<4xf32>, %d: memref<4xf32>) {
          nki.dma_copy dst(%b) src(%a)
          nki.dma_copy dst(%d) src(%c)
          return
        }"""
    )
    a, shared, d = normal(4), np.zeros(4, np.float32), np.zeros(4, np.float32)
    program.run(a, shared, shared, d)
    np.testing.assert_array_equal([shared, d], [a, a])


@pytest.mark.parametrize("ratio", [2, 3, 4])
def test_random_tags_use_every_lane_that_is_fed(command, ratio):
    packed = pack(np.zeros((128 * ratio, 64), np.float32), ratio)
    Path("layer.mlir").write_text(sparse_layer(packed, 2))
    assert command("run", "layer.mlir", "--save=out.npz")[0] == 0
    with np.load("out.npz") as saved:
        tags = {
            int(tag) for shift in (0, 4, 8, 12) for tag in np.unique(saved["arg2"] >> shift & 15)
        }
    assert tags == {tag for tag in range(16) if tag % 4 < ratio}


def test_a_mismatch_that_rounding_explains_says_so(run):
    flags = ["--input=a.npy", "--input=b.npz:b", "--expect=arg1=ref.npy"]
    np.save("ref.npy", A + B)
    assert "note: the kernel rounds to bf16" in run(*flags)[2]
    np.save("ref.npy", A - B)
    assert "the kernel rounds" not in run(*flags)[2]


def test_a_loop_nest_is_lowered_for_its_architecture_before_it_is_timed(command):
    example = ROOT / "examples/xdna_gemm.mlir"
    status, output, _ = command("run", example, "--arch", "xdna2", "--profile", "json")
    assert (status, json.loads(output)["cycles"] <= 78) == (0, True)


def test_a_remark_is_given_once_though_the_program_is_lowered_twice(command):
    Path("a.mlir").write_text(
        (ROOT / "examples/polybench/gemm.mlir").read_text().replace("f32", "f64")
    )
    status, _, errors = command("run", "a.mlir", "-p", "lower-to-bir", "--profile")
    assert (status, errors.count("stays on the host")) == (1, 1)


def test_a_flag_with_an_optional_value_does_not_take_the_input(command, run):
    assert command("run", "--profile", "add.mlir") == run("--profile=table")


def test_checking_no_pass_is_pointed_out(run):
    status, _, errors = run("--check-passes")
    assert (status, "has no pass to check" in errors) == (2, True)


def test_a_program_prints_as_the_command_does(command):
    text = "func.func private @f(f32 {a.b})\n"
    Path("a.mlir").write_text(text)
    assert str(compile_text(text)) == command("opt", "a.mlir")[1].strip()
    assert "a.b" in str(compile_text(text))


def test_an_archive_under_the_name_of_one_array_is_pointed_out(run):
    assert run("--save=out.npy")[2].startswith("out.npy: warning: this is a .npz file")
    assert run("--save=out.npz")[2] == ""


def test_the_api_refuses_what_is_no_program():
    with pytest.raises(tilewright.TilewrightError, match="expected a path, a Source or a kernel"):
        tilewright.compile(None)
