"""Pruned checkpoints, as their tools store them, through the packer and `--input`."""

import json
import pickle
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors
from levels import assert_close, normal
from safetensors.numpy import load_file, save_file

import tilewright
from tilewright.kernels import load_packed, matmul_sparse

BF16 = ml_dtypes.bfloat16
LAYER = """func.func @layer(%w: memref<12x256xbf16>, %x: memref<256x3xbf16>, %y: memref<12x3xf32>) {
  linalg.matmul ins(%w, %x : memref<12x256xbf16>, memref<256x3xbf16>) outs(%y : memref<12x3xf32>)
  return
}"""


def mask(kept, total, shape=(12, 256)):
    ranks = np.random.default_rng(total).random((np.prod(shape) // total, total)).argsort()
    return (ranks < kept).reshape(shape)


DENSE, KEPT = normal(12, 256).astype(BF16), mask(2, 4)
PRUNED = np.where(KEPT, DENSE, BF16(0))
BITMASK = {
    "up.compressed": DENSE[KEPT].reshape(12, 128),
    "up.bitmask": (KEPT.reshape(12, 32, 8) << np.arange(8)).sum(axis=2).astype(np.uint8),
    "up.shape": np.array([[12], [256]]),
}
FORMS = {
    "dense": {"up.weight": PRUNED},
    "masked": {"up.weight_orig": DENSE, "up.weight_mask": KEPT.astype(BF16)},
    "bitmask": BITMASK,
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_is_packed_and_is_an_input(command, form):
    save_file({**FORMS[form], "up.bias": DENSE[:, 0].copy()}, "m.safetensors")
    status, out, err = command("pack", "m.safetensors", "-o", "p.safetensors")
    assert (status, err) == (0, "")
    assert " ".join(out.splitlines()[1].split()) == "up.weight 12x256 bf16 2:4 along dimension 1"
    assert load_file("p.safetensors")["up.weight.values"].dtype == BF16
    assert Path("p.safetensors").stat().st_size < PRUNED.nbytes * 0.7
    Path("layer.mlir").write_text(LAYER)
    for reference in ("m.safetensors:up.weight", "p.safetensors:up.weight", "p.safetensors"):
        flags = ("--sparse=arg0=2:4", f"--input={reference}", "-p=lower-to-nki", "--save=o.npz")
        assert command("run", "layer.mlir", *flags)[0] == 0
        np.testing.assert_array_equal(np.load("o.npz")["arg0"], PRUNED.astype(np.float32))


def test_each_matrix_gets_its_tightest_pattern(command):
    patterns, w = ("1:4", "2:8", "4:16", "4:12", "1:2", "2:4", "4:8"), normal(48, 96)
    tensors = {f"w{p}": w * mask(*map(int, p.split(":")), w.shape) for p in patterns}
    others = {"columns": tensors["w2:8"].T.copy(), "dense": w, "short": w[:2]}
    save_file(tensors, "1.safetensors")
    save_file(others, "2.safetensors")
    shards = dict.fromkeys(tensors, "1.safetensors") | dict.fromkeys(others, "2.safetensors")
    Path("index.json").write_text(json.dumps({"weight_map": shards}))
    status, out, _ = command("pack", "index.json", "-o", "p.safetensors")
    listed = {line.split()[0]: " ".join(line.split()[3:]) for line in out.splitlines()[1:-1]}
    expected = {f"w{p}": f"{p} along dimension 1" for p in patterns}
    expected |= {"columns": "2:8 along dimension 0", "dense": "none", "short": "none"}
    assert (status, listed) == (0, expected)
    assert command("pack", "p.safetensors:columns", "--unpack", "-o", "back.npy")[0] == 0
    np.testing.assert_array_equal(np.load("back.npy"), others["columns"])
    x = np.rint(normal(96, 5))
    y = matmul_sparse(x, load_packed("p.safetensors", "w4:12"), dtype="float32")
    np.testing.assert_allclose(y, tensors["w4:12"] @ x, atol=1e-5)


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        ({"up.weight_packed": KEPT, "up.meta": KEPT}, "marlin-24"),
        ({"up.qweight": KEPT}, "GPTQ"),
        ({**BITMASK, "up.row_offsets": np.arange(12)}, "unstructured sparse-bitmask"),
        ({**BITMASK, "up.shape": np.array([12, 128])}, "'up.bitmask' does not go with"),
        ({"up.weight_orig": DENSE, "up.weight_mask": DENSE}, "is no mask of"),
        ({"up.weight": DENSE}, "never prunes"),
    ],
)
def test_what_cannot_be_packed_is_named(command, tensors, message):
    save_file(tensors, "m.safetensors")
    for reference in ("m.safetensors", "m.safetensors:up.weight"):
        status, out, err = command("pack", reference, "-o", "p.safetensors")
        assert status == 1
        assert message in out + err
        assert not Path("p.safetensors").exists()


def test_a_pickle_is_named_and_not_opened(command):
    Path("layer.mlir").write_text(LAYER)
    for arguments in (
        ("pack", "pytorch_model.bin"),
        ("pack", "pytorch_model.bin", "-o", "p.safetensors"),
        ("run", "layer.mlir", "--input=model.pt:up.weight"),
    ):
        status, _, err = command(*arguments)
        assert status == 1
        assert "this is a pickle" in err


def test_a_pickle_under_another_name(command):
    Path("old.safetensors").write_bytes(data := pickle.dumps({}, 2))
    for name in ("new.safetensors", "new.npz"):
        with zipfile.ZipFile(name, "w") as archive:
            archive.writestr("model/data.pkl", data)
    for name in ("old.safetensors", "new.safetensors", "new.npz"):
        status, _, err = command("pack", name)
        assert (status, "this is a pickle" in err) == (1, True)


@pytest.mark.parametrize("subscripts", ["mk", "km"])
def test_a_square_matrix_that_fits_both_ways_comes_back_as_it_was(command, subscripts):
    w, x = normal(8, 8) * (np.add.outer(range(8), range(8)) % 2), normal(8, 3)
    save_file({"w": w.astype(np.float32)}, "m.safetensors")
    assert command("pack", "m.safetensors", "-o=p.safetensors")[0] == 0
    types = "tensor<8x8xf32>, tensor<8x3xf32>"
    Path("f.mlir").write_text(f"""
    func.func @f(%w: tensor<8x8xf32>, %x: tensor<8x3xf32>) -> tensor<8x3xf32> {{
      %y = stablehlo.dot_general %w, %x, contracting_dims = [{subscripts.index("k")}] x [0]
          : ({types}) -> tensor<8x3xf32>
      return %y : tensor<8x3xf32>
    }}""")
    (y,) = tilewright.compile("f.mlir", sparse={0: "2:4"}).run(load_packed("p.safetensors"), x)
    assert_close(y, np.einsum(f"{subscripts},kn", w, x))


@pytest.mark.parametrize("record", ["[", "[1]", '{"": {"ratio": [2], "shape": [1, [2]]}}'])
def test_a_damaged_record_is_refused(command, record):
    save_file({"values": PRUNED, "tags": KEPT}, "p.safetensors", {"tilewright.packed": record})
    status, _, err = command("pack", "p.safetensors", "--unpack", "-o", "w.npy")
    assert (status, err.count("p.safetensors: error:")) == (1, 1)


def test_a_header_is_not_parsed_again_for_each_matrix(command, monkeypatch):
    save_file({f"w{i}": PRUNED for i in range(20)}, "m.safetensors")
    opened, safe_open = [], safetensors.safe_open
    monkeypatch.setattr(
        safetensors, "safe_open", lambda *a, **k: opened.append(a) or safe_open(*a, **k)
    )
    assert command("pack", "m.safetensors", "-o", "p.safetensors")[0] == 0
    assert command("pack", "p.safetensors")[0] == 0
    assert 2 <= len(opened) < 20


def test_a_record_without_its_arrays_is_an_error(command):
    save_file({"w": PRUNED}, "m.safetensors", {"tilewright.packed": '{"gone": {}}'})
    assert "the packed matrix 'gone', expected its arrays" in command("pack", "m.safetensors")[2]
