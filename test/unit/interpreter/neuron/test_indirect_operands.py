"""Operands whose place is read on the device, and the DMAs that add."""

import ml_dtypes
import numpy as np
import pytest
from levels import assert_close, normal
from tracing import diagnostics_of, everywhere, to_hbm

import tilewright
from tilewright import nki
from tilewright.nki import isa as nisa
from tilewright.nki import language as nl
from tilewright.support.diagnostics import TilewrightError

RNG = np.random.default_rng(0)
TABLE, CUBE = normal(300, 24), normal(40, 5, 12)
ROWS = RNG.permutation(300)[:40, None].astype(np.uint32)
equal = np.testing.assert_array_equal


def test_a_dma_adds_its_sources_in_float32():
    def kernel(a, b, c):
        total = nl.ndarray((40, 60), nl.float32)
        nisa.dma_compute(total, [a, nl.load(b), c], nl.add, [1.0] * 3)
        return to_hbm(total)

    b, c = normal(40, 60).astype(ml_dtypes.bfloat16), normal(2400).astype(np.float16)
    equal(everywhere(kernel, CUBE, b, c), CUBE.reshape(40, 60) + np.float32(b) + c.reshape(40, 60))
    figures = tilewright.compile(kernel).profile(CUBE, b, c).figures
    assert figures["hbm_read_bytes"] == CUBE.nbytes + b.nbytes + c.nbytes


def test_a_dma_adds_gathered_and_scattered_rows():
    def kernel(table, x, rows):
        out, t, at = nl.ndarray(table.shape, x.dtype, nl.shared_hbm), nl.load(x), nl.load(rows)
        nisa.dma_copy(out, table)
        nisa.dma_compute(t, [table.vector_select(0, at), t], nl.add)
        nisa.dma_compute(out.vector_select(0, at), [t, out.vector_select(0, at)], nl.add)
        return out

    expected, x = TABLE.copy(), normal(40, 24)
    expected[ROWS[:, 0]] += x + TABLE[ROWS[:, 0]]
    equal(everywhere(kernel, TABLE, x, ROWS), expected)
    with pytest.raises(TilewrightError, match="adds twice to row 0"):
        nki.jit(kernel)(TABLE, x, ROWS * 0)


@pytest.mark.parametrize(("shape", "count"), [((32, 1), 32), ((128, 2), 144)])
def test_a_transpose_gathers_down_the_partitions_first(shape, count):
    def kernel(table, rows):
        t = nl.zeros((8, 3, count), table.dtype)
        view = table.ap([[24, count], [8, 3], [1, 8]], vector_offset=nl.load(rows))
        nisa.dma_transpose(t, view, oob_mode=nisa.oob_mode.skip)
        return to_hbm(t)

    rows, table = RNG.integers(330, size=shape, dtype="u4"), TABLE.astype(np.float16)
    padded = np.pad(table, [(0, 30), (0, 0)])
    equal(everywhere(kernel, table, rows), padded[rows.T.ravel()[:count]].reshape(-1, 3, 8).T)


def test_views_of_hbm_are_taken_before_and_after_their_offsets():
    def kernel(x, one, rows):
        chosen = x[4:].select(1, nl.load(one))
        gathered = x.vector_select(0, nl.load(rows))[:, 1:4].permute((0, 2, 1))
        assert (x.is_indirect(), chosen.is_indirect(), gathered.shape) == (False, True, (7, 12, 3))
        return to_hbm(nl.load(chosen[2:, ::2])), to_hbm(nl.load(gathered))

    chosen, gathered = everywhere(kernel, CUBE, np.int32([[3]]), rows := ROWS[:7] % 40)
    equal(chosen, CUBE[6:, 3, ::2])
    equal(gathered, CUBE[rows[:, 0], 1:4].transpose(0, 2, 1))


def test_the_language_computes_with_an_indirect_view():
    def kernel(x, one):
        t = nl.load(x)
        return to_hbm(nl.subtract(t[:, 0], t.select(1, nisa.register_alloc(nl.load(one)))))

    equal(everywhere(kernel, CUBE, np.int32([[3]])), CUBE[:, 0] - CUBE[:, 3])


@pytest.mark.parametrize("in_register", [False, True])
def test_a_scalar_offset_on_chip(in_register):
    def kernel(x, one):
        t, at, sums = nl.load(x), nl.load(one), nl.zeros((40, 5, 12), nl.float32, nl.psum)
        at = nisa.register_alloc(at) if in_register else at
        window = t.reshape((40, 60)).ap([[60, 40], [1, 12]], 2, at, indirect_dim=1)
        nisa.tensor_scalar(sums.select(1, at), window, nl.multiply, 2.0)
        nisa.dma_copy(t.select(1, at)[:, :5], x[:, :, 0])
        return to_hbm(sums), to_hbm(t)

    sums, t = np.zeros_like(CUBE), CUBE.copy()
    sums[:, 3], t[:, 3, :5] = 2 * CUBE.reshape(40, 60)[:, 5:17], CUBE[:, :, 0]
    equal(everywhere(kernel, CUBE, np.int32([[3]])), (sums, t))
    with pytest.raises(TilewrightError, match=r"is 5, expected one within \[0, 5\)"):
        nki.jit(kernel)(CUBE, np.int32([[5]]))


def test_a_dynamic_write_leaves_the_rest_unwritten():
    def kernel(one, row):
        t = nl.ndarray((4, 3, 2), nl.float32)
        nisa.memset(t.select(1, nl.load(one)), 1.0)
        return to_hbm(t[:, row])

    assert nki.jit(kernel)(np.int32([[1]]), 1).all()
    with pytest.raises(TilewrightError, match="unwritten"):
        nki.jit(kernel)(np.int32([[1]]), 2)


def offsets(index, group, count):
    """Each partition's."""
    return np.array([index[p // group * group :][:group].T.ravel()[:count] for p in range(64)])


def distinct_lists(group):
    lists = [RNG.permutation(96)[: 2 * group].reshape(group, 2) for _ in range(64 // group)]
    return np.vstack(lists).astype(np.uint16)


def test_compute_engines_gather_and_scatter_on_trn3():
    def kernel(x, mask, index):
        t, at, out = nl.load(x), nl.load(index), nl.zeros((64, 96), nl.float32)
        nisa.activation(out.indirect(at, 20), nl.square, t.indirect(at, 20))
        nisa.tensor_copy_predicated(t.indirect(at, 20), 0.0, nl.load(mask).indirect(at, 20))
        return to_hbm(out), to_hbm(t)

    x, mask, index = normal(64, 96), np.uint8(normal(64, 96, seed=1) > 0), distinct_lists(16)
    is_named = np.zeros(x.shape, bool)
    np.put_along_axis(is_named, offsets(index, 16, 20), True, axis=1)
    out, t = everywhere(kernel, x, mask, index, arch="trn3")
    equal(out, np.where(is_named, x * x, 0))
    equal(t, np.where(is_named & (mask == 1), 0, x))
    with pytest.raises(TilewrightError, match="needs trn3 or later"):
        nki.jit(kernel)(x, mask, index)


def test_a_matmul_gathers_in_groups_of_32_and_accumulates_where_it_scatters():
    def kernel(w, x, index):
        at, sums = nl.load(index), nl.zeros((64, 96), nl.float32, nl.psum)
        for _ in range(2):
            nisa.nc_matmul(sums.indirect(at, 40), nl.load(w), nl.load(x).indirect(at, 40))
        return to_hbm(sums)

    w, x, index = normal(64, 64), normal(64, 96), distinct_lists(32)
    at, expected = offsets(index, 32, 40), np.zeros((64, 96))
    np.put_along_axis(expected, at, 2 * w.T @ np.take_along_axis(x, at, axis=1), axis=1)
    assert_close(everywhere(kernel, w, x, index, arch="trn3"), expected)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda x, t, at: x.vector_select(0, at)[1:], "so it must stay as it is"),
        (lambda x, t, at: x.vector_select(0, at).view(nl.int32), "cannot take .view"),
        (lambda x, t, at: x.select(0, at[0]).select(0, at[0]), "has its scalar_offset already"),
        (lambda x, t, at: t.select(0, at[0]), "moves along the partitions"),
        (lambda x, t, at: t.vector_select(0, at), "points into SBUF, expected HBM"),
        (lambda x, t, at: nisa.dma_copy(t, t.indirect(at, 60)), "expected a compute engine"),
        (lambda x, t, at: nisa.dma_compute(t, [x], nl.add, [2.0]), "expected 1.0 for each"),
        (lambda x, t, at: nisa.dma_compute(t, [x] * 17, nl.add), "a list of 1 to 16"),
    ],
)
def test_a_misuse_is_an_error(use, message):
    with pytest.raises(TilewrightError, match=message):
        diagnostics_of(lambda: nki.jit(lambda x, r: use(x, nl.load(x), nl.load(r)))(CUBE, ROWS))
