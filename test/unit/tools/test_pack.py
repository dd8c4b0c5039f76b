import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from levels import assert_close, compile_text, normal, pruned

from tilewright.frontend.sparse_layer import sparse_layer
from tilewright.hardware.neuron.packing import Layout, pack, unpack
from tilewright.tools.formats.packed_weights import PackedFile


def keeping(kept, total, k=768, m=8):
    rng = np.random.default_rng(total)
    mask = rng.random((k // total, total, m)).argsort(axis=1) < kept
    return normal(k, m) * mask.reshape(k, m)


@settings(max_examples=50)
@given(
    ratio=st.sampled_from([2, 3, 4]),
    layout=st.sampled_from(["contiguous", "native"]),
    dtype=st.sampled_from([np.float64, np.float32, np.float16, ml_dtypes.bfloat16, np.int8]),
    k=st.integers(1, 1100),
    m=st.integers(1, 270),
)
def test_unpacking_is_exact(ratio, layout, dtype, k, m):
    weights = (10 * pruned(k, m, ratio, layout, np.random.default_rng(k))).astype(dtype)
    packed = pack(weights, ratio, Layout(layout))
    assert packed.values.shape == (-(-k // (128 * ratio)) * 128, -(-m // 4) * 4)
    assert packed.tags.shape == (len(packed.values), -(-m // 4))
    restored = unpack(packed)
    assert restored.dtype == dtype
    np.testing.assert_array_equal(restored, weights)


def test_narrower_tiles_are_flipped_on_their_own_and_recorded(command):
    weights = pruned(512, 40, 4, "contiguous", np.random.default_rng(0))
    np.save("w.npy", weights)
    assert command("pack", "w.npy", "--ratio=4", "--tile-columns=32", "-o", "p.npz")[0] == 0
    packed = PackedFile.load("p.npz").weights
    parts = [pack(weights[:, :32], 4).tags, pack(weights[:, 32:], 4).tags]
    np.testing.assert_array_equal(packed.tags, np.hstack(parts))
    np.testing.assert_array_equal(unpack(packed), weights)


def test_each_window_of_128_columns_is_flipped_on_its_own():
    weights = pruned(512, 200, 4, "contiguous", np.random.default_rng(0))
    parts = [pack(weights[:, :128], 4).tags, pack(weights[:, 128:], 4).tags]
    np.testing.assert_array_equal(pack(weights, 4).tags, np.hstack(parts))


@pytest.mark.parametrize(
    ("pattern", "ratio"),
    [("4:16", 4), ("4:12", 3), ("4:8", 2), ("2:8", 4), ("2:4", 2), ("1:4", 4), ("1:2", 2)],
)
def test_all_seven_patterns_pack_and_multiply(command, pattern, ratio):
    weights = keeping(*map(int, pattern.split(":")), k=1536)
    np.save("w.npy", weights)
    for flags in (["--pattern", pattern], ["--ratio", ratio]):
        assert command("pack", "w.npy", *flags, "-o", "p.npz")[::2] == (0, "")
        packed = PackedFile.load("p.npz").weights
        assert packed.ratio == ratio
    x, y = normal(1536, 6), np.zeros((8, 6), np.float32)
    compile_text(sparse_layer(packed, 6, "f32")).run(x, packed.values, packed.tags, y)
    assert_close(y, weights.astype(np.float64).T @ x)


def test_ragged_weights_are_padded_aloud_and_come_back_whole(command):
    weights = keeping(4, 8, k=304, m=6).T
    np.save("w.npy", weights)
    status, out, err = command("pack", "w.npy", "--ratio=2", "--transpose", "-o", "packed")
    assert (status, out) == (
        0,
        "packed: values [256, 8] and tags [256, 2], ratio 2, contiguous layout, "
        "tiles of 128 columns\n",
    )
    assert "w.npy: remark: padded K from 304 to 512 with zeros" in err
    assert "w.npy: remark: padded M from 6 to 8 with zeros" in err
    assert command("pack", "packed", "--unpack", "-o", "back.npy")[0] == 0
    np.testing.assert_array_equal(np.load("back.npy"), weights)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float8_e4m3fn", ">f4"])
def test_checkpoints_as_they_are_stored(command, dtype):
    weights = keeping(2, 4).astype(dtype)
    if dtype == ">f4":
        np.savez_compressed("m.npz", **{"a.weight": np.asfortranarray(weights), "b": weights[0]})
    else:
        safetensors.numpy.save_file({"a.weight": weights, "b": weights[0]}, "m.safetensors")
    reference = f"m.{'npz' if dtype == '>f4' else 'safetensors'}:a.weight"
    assert command("pack", reference, "--ratio=2", "-o", "p.npz")[0] == 0
    assert command("pack", "p.npz", "--unpack", "-o", "back.npy")[0] == 0
    np.testing.assert_array_equal(np.load("back.npy"), weights.astype(np.float32))


def test_a_fifth_non_zero_is_named_and_nothing_is_written(command, tmp_path):
    weights = np.zeros((1024, 8), np.float32)
    weights[[528, 529, 533, 540, 543], 6] = [1, 2, 1e-30, np.nan, 5]
    np.save("w.npy", weights)
    (tmp_path / "p.npz").write_text("kept")
    status, _, err = command("pack", "w.npy", "--ratio=4", "-o", "p.npz")
    assert status == 1
    assert err.splitlines()[:2] == [
        "w.npy: error: column 6 has 5 non-zeros in one group of 16, at rows 528, 529, 533, 540, "
        "543, expected at most 4; the packer never prunes",
        "w.npy: note: they would pack with --layout native",
    ]
    assert (tmp_path / "p.npz").read_text() == "kept"


@pytest.mark.parametrize(
    ("weights", "flags", "status", "message"),
    [
        (keeping(4, 8), ["--pattern=2:4"], 1, "non-zeros in one group of 4"),
        (keeping(4, 16, m=64).T, ["--ratio=4"], 1, "they would pack with --transpose"),
        (keeping(2, 4, m=64).T, ["--pattern=2:4"], 1, "they would pack with --transpose"),
        (normal(4, 4, 4), ["--ratio=4"], 1, "have shape [4, 4, 4], expected a matrix"),
        (normal(0, 4), ["--ratio=4"], 1, "have shape [0, 4], expected a matrix"),
        (np.array([["a"]]), ["--ratio=4"], 1, "holds <U1, expected real numbers"),
        (np.array([[{}]]), ["--ratio=4"], 1, "cannot read it as a .npy file"),
        (normal(4, 4), ["--ratio=4", "--tile-columns=6"], 1, "expected a multiple of 4 up to 128"),
        (normal(4, 4), ["--ratio=4", "-o", "./w.npy"], 1, "the output would replace this input"),
        (normal(4, 4), ["--ratio=5"], 2, "--ratio: invalid choice"),
        (normal(4, 4), [], 1, "it fits no pattern"),
        (normal(4, 4), ["--ratio=4", "--pattern=2:4"], 2, "has the ratio 2, not 4"),
        (normal(4, 4), ["--unpack"], 1, "cannot read it as a .npz file"),
    ],
)
def test_bad_input(command, tmp_path, weights, flags, status, message):
    np.save("w.npy", weights)
    found, _, err = command("pack", "w.npy", "-o", "p.npz", *flags)
    assert (found, err.count("error:")) == (status, 1)
    assert message in err
    assert [path.name for path in tmp_path.iterdir()] == ["w.npy"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "format_version is 2, expected 1"),
        ({"layout": "tiled"}, "layout is 'tiled', expected contiguous or native"),
        ({"shape": [2000, 8]}, "values has shape [384, 8], expected [1024, 8]"),
        ({"tags": np.full((384, 2), 3, np.uint16)}, "a tag that points at a lane not fed"),
    ],
)
def test_a_damaged_packed_file_is_refused(command, change, message):
    PackedFile(pack(keeping(4, 8), 2)).save("p.npz")
    with np.load("p.npz") as file:
        np.savez("damaged.npz", **{**file, **change})
    status, _, err = command("pack", "damaged.npz", "--unpack", "-o", "w.npy")
    assert status == 1
    assert message in err
