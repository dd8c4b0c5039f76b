"""Rolling keeps the IR small, and never changes a value."""

import random
from types import SimpleNamespace

import numpy as np
import pytest
from levels import normal
from random_kernels import random_kernel
from tracing import HEADER, KERNELS, compile_python, diagnostics_of, kernel_text, op_count, printed

import tilewright
from tilewright.nki import language as nl

X = normal(8, 64)


def run_eagerly(text, x):
    """The kernel's meaning, from NumPy alone. NaN stands for what was never written."""

    def ndarray(shape, dtype, buffer=None, address=None):
        return np.full(shape, np.nan, np.float32)

    def nc_matmul(dst, stationary, moving):
        dst[...] = np.nan_to_num(dst) + stationary.T @ moving

    nl = SimpleNamespace(ndarray=ndarray, load=np.array, copy=np.array, store=np.copyto)
    nl.add, nl.subtract, nl.maximum = np.add, np.subtract, np.maximum
    nl.float32 = nl.psum = nl.shared_hbm = None
    nl.ds = lambda start, size: slice(start, start + size)
    nisa = SimpleNamespace(dma_copy=np.copyto, tensor_copy=np.copyto, nc_matmul=nc_matmul)
    nisa.tensor_tensor = lambda dst, a, b, op: np.copyto(dst, op(a, b))
    names = {"nl": nl, "nisa": nisa}
    exec(text.removeprefix(HEADER), names)
    return names["kernel"](x)


def check_random_kernel(seed):
    # Whole numbers, since the order in which matmuls add up in PSUM is not promised.
    x = np.hstack([np.rint(X * 256), np.eye(8, dtype=np.float32)])
    text = random_kernel(random.Random(seed))
    expected = run_eagerly(text, x)
    program = diagnostics_of(lambda: compile_python(text).trace(x))[1]
    np.testing.assert_array_equal(program.run(x)[0], expected, text)
    return text, program, x, expected


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(24))
def test_rolling_never_changes_values(seed):
    text, program, x, expected = check_random_kernel(seed)
    if op_count(program) < 110:
        for other in (printed(program), compile_python(text, "lower-to-bir")):
            found = diagnostics_of(lambda other=other: other.run(x))[1]
            np.testing.assert_array_equal(found[0], expected, text)


@pytest.mark.parametrize(("entry", "k"), [("tiled", 1024), ("blocked", 4096)])
def test_a_large_matmul_comes_out_small(entry, k):
    lhs_t, rhs = (np.broadcast_to(np.float16(0), (k, size)) for size in (4096, 8192))
    program = tilewright.compile(KERNELS / "matmul.py", entry=entry).trace(lhs_t, rhs)
    assert op_count(program) < 300
    assert op_count(program, "nki.nc_matmul") == 1


def traced(loop):
    """The kernel whose `loop` leaves its result in `a`, checked against NumPy."""
    text = kernel_text(
        f"y, a = nl.ndarray((8, 4), nl.float32, nl.shared_hbm), nl.load(x[:, 0:4])\n{loop}\n"
        "nl.store(y, a)\nreturn y"
    )
    program = compile_python(text).trace(X)
    np.testing.assert_array_equal(program.run(X)[0], run_eagerly(text, X))
    return program


ADD = "nisa.tensor_tensor(a, a, nl.load(x[:, nl.ds({}, 4)]), nl.add)"


@pytest.mark.parametrize(
    ("loop", "loops", "adds"),
    [
        (f"for i in range(50): {ADD.format('i')}", 1, 1),
        (f"i = 0\nwhile (i := i + 1) < 50: {ADD.format('i')}", 1, 1),
        (f"for i in range(48): {ADD.format('i // 6 + i % 6 * 9')}", 2, 1),
        (f"for i in range(50): {ADD.format('min(i, 48)')}", 1, 2),
        (f"for i in range(40):\n  {ADD.format(0)}\n  if i % 2: {ADD.format('i')}", 1, 3),
        (f"for i in range(4):\n  for j in range(i + 2): {ADD.format('j')}", 4, 4),
    ],
    ids=["for", "while", "divmod", "ragged", "alternating", "triangular"],
)
def test_what_folds(loop, loops, adds):
    program = traced(loop)
    assert (op_count(program, "affine.for"), op_count(program, "nki.tensor_tensor")) == (
        loops,
        adds,
    )


def test_a_list_of_tiles_becomes_one_buffer():
    program = traced(
        "tiles = [nl.load(x[:, nl.ds(i, 4)]) for i in range(50)]\n"
        "for i in range(50): nisa.tensor_tensor(a, a, tiles[49 - i], nl.subtract)"
    )
    assert '%tiles = memref.alloc() : memref<8x50x4xf32, "sbuf">' in str(program)


def test_a_carried_tile_takes_two_slots_however_long_the_loop_is():
    program = traced("for i in range(500): a = nl.subtract(a, nl.load(x[:, 8:12]))")
    assert op_count(program, "nki.tensor_tensor") == 2
    assert 'memref<8x2x4xf32, "sbuf">' in str(program)


def test_manual_addresses_that_alternate_stay_in_one_loop():
    program = traced(
        "for i in range(20):\n"
        "  t = nl.ndarray((8, 4), nl.float32, address=(0, 4096 + i % 2 * 64))\n"
        "  nisa.dma_copy(t, x[:, nl.ds(i, 4)])\n"
        "  nisa.tensor_tensor(a, a, t, nl.add)"
    )
    assert "{tilewright.address = [4096 : i64, 4160 : i64]}" in str(program)
    assert "[4096 : i64, 4160 : i64]" in str(printed(program).trace(X))


def test_a_slot_that_is_reused_does_not_hide_a_read_of_what_was_never_written():
    text = kernel_text("""
        old = nl.load(x)
        for i in range(9):
            new = nl.ndarray(x.shape, x.dtype)
            nisa.tensor_copy(new[:, nl.ds(i, 1)], old[:, nl.ds(i - 1 if i else 0, 1)])
            old = new
        nisa.dma_copy(x[:, 0:1], old[:, 6:7])
    """)
    with pytest.raises(tilewright.TilewrightError, match="reads what was never written"):
        compile_python(text).run(X.copy())


def test_a_loop_of_divisions_is_rolled():
    def kernel(x):
        y = nl.empty_like(x)
        for i in range(8):
            nl.store(y[:, nl.ds(8 * i, 8)], nl.divide(nl.load(x[:, nl.ds(8 * i, 8)]), 4))
        return y

    program = tilewright.compile(kernel)
    np.testing.assert_array_equal(program.run(X)[0], X / 4)
    assert str(program).count("nki.tensor_scalar") == 1
