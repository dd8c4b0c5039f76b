"""Counting semaphores: what they order, what they do not, and waits that never end."""

import numpy as np
import pytest
from pallas_kernels import failure, jax, mesh, pl, plsc, pltpu

import tilewright

X = np.random.default_rng(0).integers(0, 99, (2, 3, 16), np.int32)
SCRATCH = [pltpu.VMEM((16,), X.dtype), pltpu.SemaphoreType.REGULAR, pltpu.SemaphoreType.DMA]


@pytest.fixture(scope="module", autouse=True)
def _tpu():
    with tilewright.simulate("tpu-7x"):
        yield


def place():
    return jax.lax.axis_index("core"), jax.lax.axis_index("subcore")


def run(body):
    return pl.kernel(body, out_type=X, mesh=mesh(2, 3), scratch_types=SCRATCH)(X)


def test_signals_and_barriers_order_a_sum_that_runs_backwards_through_the_cores():
    def body(x, y, row, ready, _):
        core, subcore = place()
        pltpu.sync_copy(x.at[core, subcore], row)

        @pl.when(core == 0)
        def _():
            pl.when(subcore == 0)(lambda: pl.semaphore_wait(ready, 3))
            plsc.subcore_barrier()
            pltpu.sync_copy(y.at[1, 2 - subcore], row, add=True)

        pltpu.sync_copy(row, y.at[core, subcore])
        pl.when(core == 1)(lambda: pl.semaphore_signal(ready, device_id={"core": 0, "subcore": 0}))

    np.testing.assert_array_equal(run(body), [X[0] + X[1, ::-1], X[1]])


def test_the_signals_of_one_scalar_subcore_arrive_in_order():
    @pl.kernel(out_type=X, mesh=plsc.ScalarSubcoreMesh(axis_name="core", num_cores=2))
    def kernel(x, y):
        def relay(ready):
            @pl.loop(0, 3)
            def _(i):
                @pl.when(jax.lax.axis_index("core") == 1)
                def _():
                    pltpu.sync_copy(x.at[1, i], y.at[1, i])
                    pl.semaphore_signal(ready, 2, core_index=0)

                @pl.when(jax.lax.axis_index("core") == 0)
                def _():
                    pl.semaphore_wait(ready, 2)
                    pltpu.sync_copy(y.at[1, i], y.at[0, i])

        pl.run_scoped(relay, pltpu.SemaphoreType.REGULAR)

    np.testing.assert_array_equal(kernel(X), X[[1, 1]])


def test_a_signal_that_only_follows_a_wait_is_no_rival_for_it():
    def body(x, y, row, ready, _):
        core, subcore = place()
        pl.when(subcore == 2)(lambda: pl.semaphore_wait(ready))

        @pl.when(subcore == 0)
        def _():
            pl.semaphore_wait(ready)
            pltpu.sync_copy(y.at[core, 1], y.at[core, 0])
            pl.semaphore_signal(ready, device_id={"subcore": 2})
            pl.semaphore_wait(ready)

        @pl.when(subcore > 0)
        def _():
            pltpu.sync_copy(x.at[core, subcore], y.at[core, subcore])
            pl.semaphore_signal(ready, device_id={"subcore": 0})

    np.testing.assert_array_equal(run(body), X[:, [1, 1, 2]])


def waits_for_two_of_three(x, y, row, ready, _):
    core, subcore = place()

    @pl.when(core == 0)
    def _():
        pltpu.sync_copy(x.at[0, subcore], y.at[0, subcore])  # THERE
        pl.semaphore_signal(ready, device_id={"subcore": 0})

    @pl.when(core + subcore == 0)
    def _():
        pl.semaphore_wait(ready, 2)
        pltpu.sync_copy(y.at[0, 1], row)  # HERE


def signals_before_its_copy_ends(x, y, row, ready, done):
    core, subcore = place()
    copy = pltpu.async_copy(x.at[core, subcore], y.at[core, subcore], done)  # THERE
    pl.semaphore_signal(ready, device_id={"core": 1 - core})
    copy.wait()
    pl.semaphore_wait(ready)
    pltpu.sync_copy(y.at[1 - core, subcore], row)  # HERE


def has_a_rival_signal_that_a_wait_delays(x, y, row, ready, _):
    core, subcore = place()

    @pl.when(core == 0)
    def _():
        @pl.when(subcore == 0)
        def _():
            pl.semaphore_wait(ready)
            pltpu.sync_copy(y.at[0, 1], row)  # HERE
            pl.semaphore_wait(ready)

        @pl.when(subcore == 1)
        def _():
            pltpu.sync_copy(x.at[0, 1], y.at[0, 1])  # THERE
            pl.semaphore_signal(ready, device_id={"subcore": 0})

        @pl.when(subcore == 2)
        def _():
            pl.semaphore_signal(ready)
            pl.semaphore_wait(ready)
            pl.semaphore_signal(ready, device_id={"subcore": 0})


def waits_for_too_many(x, y, row, ready, _):
    pl.semaphore_signal(ready)
    pl.semaphore_wait(ready, 2)  # HERE


def never_waits(x, y, row, ready, _):
    pl.semaphore_signal(ready, 2)  # HERE


def signals_past_the_mesh(x, y, row, ready, _):
    pl.semaphore_signal(ready, device_id={"subcore": 3})  # HERE


def signals_another_device(x, y, row, ready, _):
    pl.semaphore_signal(ready, device_id=1)  # HERE


def indexes_past_a_row_of_semaphores(x, y, *_):
    def body(done):
        pltpu.async_copy(x, y, done.at[0, place()[0] + 2]).wait()  # HERE

    pl.run_scoped(body, pltpu.SemaphoreType.DMA((3, 2)))


def gathers_from_semaphores(x, y, row, *_):
    def body(done):
        pltpu.sync_copy(done.at[row], row)  # HERE

    pl.run_scoped(body, pltpu.SemaphoreType.DMA((16,)))


MISTAKES = {
    gathers_from_semaphores: "is given a semaphore, expected a Ref of an array",
    waits_for_two_of_three: "which core 0, subcore 1 writes, expected a wait that cannot end until",
    signals_before_its_copy_ends: "reads [1, 0, 0] in %y, which core 1, subcore 0 writes",
    has_a_rival_signal_that_a_wait_delays: "reads [0, 1, 0] in %y, which core 0, subcore 1 writes",
    waits_for_too_many: "can never end: it waits for %ready to reach 2",
    never_waits: "leaves a semaphore of core 0, subcore 0 at 2",
    signals_past_the_mesh: "out of bounds in the subcores",
    signals_another_device: "not supported for another device",
    indexes_past_a_row_of_semaphores: "dimension 1 of the semaphores",
}


@pytest.mark.parametrize("body", MISTAKES)
def test_a_mistake_is_reported_at_its_line(body):
    assert MISTAKES[body] in failure(body, lambda: run(body))
