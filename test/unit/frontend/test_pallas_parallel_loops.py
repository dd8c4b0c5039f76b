"""`plsc.parallel_loop`: what its iterations may share, and what they may not."""

import numpy as np
import pytest
from pallas_kernels import failure, in_vmem, jnp, pl, plsc, pltpu

import tilewright

X = np.random.default_rng(0).integers(0, 16, (4, 16), np.int32)


@pytest.fixture(scope="module", autouse=True)
def _tpu():
    with tilewright.simulate("tpu-7x"):
        yield


def test_iterations_may_share_reads_adds_equal_stores_and_carried_values():
    def body(x, y, counts, sums):
        counts[...], sums[...] = jnp.zeros(16, X.dtype), jnp.zeros_like(X)

        @plsc.parallel_loop(0, 4, carry=x[0] * 0)
        def _(i, total):
            def through(scratch):
                scratch[...] = x[i]
                return scratch[...]

            row = pl.run_scoped(through, pltpu.VMEM((16,), X.dtype))
            plsc.addupdate_scatter(counts, [row * 0 + i // 2], row)
            plsc.addupdate(sums.at[...], x[...])
            y[0] = x[0]
            y[i] = y[0] + total
            return total + row

    y, counts, sums = in_vmem(body, [X, X[0], X], X)
    np.testing.assert_array_equal(y, X[0] + np.cumsum(X, axis=0) - X)
    np.testing.assert_array_equal(counts[:2], X.reshape(2, -1).sum(axis=1))
    np.testing.assert_array_equal(sums, 4 * X)


def reads_the_last_row(x, y):
    y[0] = x[0]

    @plsc.parallel_loop(1, 4)
    def _(i):
        before = y[i - 1]  # HERE
        y[i] = before + x[i]  # THERE


def overwrites_what_another_read(x, y):
    @plsc.parallel_loop(0, 3)
    def _(i):
        following = x[i + 1]  # THERE
        x[i] = following  # HERE


def stores_overlap(x, y):
    @plsc.parallel_loop(0, 8, 4)
    def _(i):
        y[0, pl.ds(i, 8)] = x[0, pl.ds(0, 8)] + 16 * i  # HERE


def scatters_to_one_place(x, y):
    @plsc.parallel_loop(0, 4)
    def _(i):
        plsc.store_scatter(y.at[0], [jnp.arange(16)], x[i])  # HERE


def copies_to_one_place(x, y):
    @plsc.parallel_loop(0, 4)
    def _(i):
        pltpu.sync_copy(x.at[i], y.at[0])  # HERE


def shares_a_row_between_outer_iterations(x, y):
    @plsc.parallel_loop(0, 2)
    def _(i):
        @plsc.parallel_loop(0, 2)
        def _(j):
            y[i + j] = x[j]  # HERE


def has_a_bound_that_is_no_integer(x, y):
    plsc.parallel_loop(0, 2.5)(lambda i: y.set(x[...]))  # HERE


def has_a_start_that_is_no_integer(x, y):
    pltpu.sync_copy(x.at[pl.ds(0.5, 1)], y.at[pl.ds(0, 1)])  # HERE


MISTAKES = {
    has_a_bound_that_is_no_integer: "has a value of f32 as an index or a bound",
    has_a_start_that_is_no_integer: "has a value of f32 as an index or a bound",
    reads_the_last_row: "which iteration 1 writes, expected the iterations of a parallel loop",
    overwrites_what_another_read: "which iteration 0 reads",
    stores_overlap: "writes [0, 4] in",
    scatters_to_one_place: "where iteration 0 writes another value",
    copies_to_one_place: "where iteration 0 writes another value",
    shares_a_row_between_outer_iterations: "where iteration 0 writes another value",
}


@pytest.mark.parametrize("body", MISTAKES)
def test_a_mistake_is_reported_at_its_line(body):
    assert MISTAKES[body] in failure(body, lambda: in_vmem(body, [X], X))
