"""Unchanged scripts and test suites, and the arrays of PyTorch and JAX."""

import subprocess
import sys
import traceback
from types import ModuleType

import ml_dtypes
import numpy as np
import pytest
from tracing import kernel_text, to_hbm

import tilewright
from tilewright import nki
from tilewright.nki import language as nl

X = np.random.default_rng(0).standard_normal((6, 10), np.float32)
CURRENT = kernel_text("x[...] = nl.full(x.shape, nisa.get_nc_version().value, x.dtype)\nreturn x")
OLDER = """
import neuronxcc.nki as old
import neuronxcc.nki.language as ol

@old.jit
def older(x):
    y = ol.ndarray(x.shape, x.dtype, buffer=ol.shared_hbm)
    ol.store(y, ol.load(x) + 1)
    return y
"""


def python(*arguments, cwd):
    command = [sys.executable, "-m", *arguments]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


@pytest.mark.slow
def test_a_script_runs_with_its_arguments_and_status(tmp_path):
    (tmp_path / "ours.py").write_text(CURRENT + OLDER)
    (tmp_path / "main.py").write_text(
        "import sys, numpy as np, ours\n"
        "print(ours.older(ours.kernel(np.zeros((1, 1), 'f4'))), sys.argv[1:])\n"
        "sys.exit(3 + ('torch' in sys.modules) + ('jax' in sys.modules))"
    )
    arguments = ("tilewright", "--arch", "trn3", "main.py", "--arch", "x")
    assert python(*arguments, cwd=tmp_path) == (3, "[[5.]] ['--arch', 'x']\n")
    status, output = python("tilewright", "-m", "absent", cwd=tmp_path)
    assert status == 1
    assert output == "tilewright: error: cannot run 'absent': No module named absent\n"


@pytest.mark.slow
def test_pytest_needs_its_flag_and_shows_only_the_users_frames(tmp_path):
    (tmp_path / "conftest.py").write_text("import nki")
    (tmp_path / "test_it.py").write_text(
        f"import numpy as np\n{CURRENT}\n"
        "def test_good(): assert kernel(np.zeros((1, 1), 'f4')) == 3\n"
        "def test_bad(): kernel(np.zeros((200, 1), 'f4'))\n"
    )
    assert "No module named 'nki'" in python("pytest", cwd=tmp_path)[1]
    _, output = python("pytest", "--tilewright", "--tb=short", cwd=tmp_path)
    assert "1 failed, 1 passed" in output
    assert [line.split()[-1] for line in output.splitlines() if ": in " in line] == [
        "test_bad",
        "kernel",
    ]


def test_a_real_nki_is_put_back(monkeypatch):
    monkeypatch.setitem(sys.modules, "nki", real := ModuleType("nki"))
    with pytest.raises(KeyError), tilewright.simulate():  # noqa: PT012
        assert __import__("nki") is nki
        raise KeyError
    assert sys.modules["nki"] is real
    assert "nki.language" not in sys.modules


@nki.jit
def doubled(x, dtype=None):
    return to_hbm(nl.multiply(nl.load(x), 2, dtype=dtype or x.dtype))


@nki.jit
def doubled_in_place(x, is_returned=False):
    nl.store(x, nl.multiply(nl.load(x[: x.shape[0]]), 2))
    return x if is_returned else None


@pytest.mark.parametrize("given", [[[1.0]], None, "x.npy", 3])
def test_a_wrong_type_is_named(given):
    with pytest.raises(tilewright.TilewrightError, match=r"x is .*, expected an array") as caught:
        doubled_in_place(given)
    assert {frame.filename for frame in traceback.extract_tb(caught.tb)} == {__file__}


@pytest.mark.parametrize("name", ["float32", "bfloat16", "float16", "float8_e5m2", "int32"])
def test_pytorch_tensors_come_back_as_such(name):
    torch = pytest.importorskip("torch")
    x = (10 * torch.from_numpy(X)).to(getattr(torch, name)).T
    y = doubled(x)
    assert (type(y), y.dtype) == (torch.Tensor, x.dtype)
    assert torch.equal(y.float(), 2 * x.float())
    assert torch.equal(doubled(x, torch.float32), 2 * x.float())
    doubled_in_place(x)
    assert torch.equal(x.float(), y.float())


def test_a_parameter_is_updated_in_place_and_autograd_knows():
    torch = pytest.importorskip("torch")
    weight = torch.nn.Parameter(torch.from_numpy(X).bfloat16())
    before, loss = weight.detach().clone(), (weight * weight).sum()
    doubled_in_place(weight)
    assert torch.equal(weight, 2 * before)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    for other in (before.to_sparse(), before.to("meta")):
        with pytest.raises(tilewright.TilewrightError, match="values cannot be read"):
            doubled(other)


def test_a_script_may_move_its_tensors_to_the_xla_device():
    torch = pytest.importorskip("torch")
    with tilewright.simulate():
        from torch_xla.core import xla_model

        x = torch.ones(2, 3).to(xla_model.xla_device())
        assert doubled(x).cpu().tolist() == [[2, 2, 2]] * 2
    assert "torch_xla" not in sys.modules


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3])
def test_jax_arrays_come_back_as_such_also_under_jit(dtype):
    jax = pytest.importorskip("jax")
    x = jax.numpy.asarray(X.astype(dtype))
    expected = 2 * np.asarray(x, np.float32)
    for y in (doubled(x), doubled_in_place(x, True), jax.jit(doubled)(x)):
        assert (isinstance(y, jax.Array), y.dtype) == (True, dtype)
        assert (np.asarray(y, np.float32) == expected).all()
    assert doubled(x, jax.numpy.float16).dtype == np.float16
    with pytest.raises(tilewright.TilewrightError, match="one of JAX's that is also returned"):
        doubled_in_place(x)
