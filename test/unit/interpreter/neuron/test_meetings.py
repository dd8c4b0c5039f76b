"""Two cores meet at sendrecv and core_barrier, in values and in time."""

import json
from pathlib import Path

import numpy as np
import pytest
from levels import PIPELINES, ROOT, assert_close, compile_text, normal

import tilewright
from tilewright import nki
from tilewright.nki import isa as nisa
from tilewright.nki import language as nl

every_level = pytest.mark.parametrize("pipeline", [*PIPELINES, "lower-to-pe"])


def swap(src, dst, pipe_id=0, **options):
    other = 1 - nl.program_id(0)
    nisa.sendrecv(src, dst, other, other, pipe_id, **options)


def on_two_cores(kernel, pipeline=""):
    return tilewright.compile(nki.jit(kernel)[2], pipeline)


def refusal(kernel, pipeline, *arguments):
    with pytest.raises(tilewright.TilewrightError) as caught:
        on_two_cores(kernel, pipeline).run(*arguments)
    return caught.value.diagnostic


@pytest.mark.slow
@every_level
@pytest.mark.parametrize("is_alike", [True, False])
@pytest.mark.parametrize("engine", list(nisa.dma_engine))
def test_tiles_go_back_and_forth_in_a_loop(pipeline, is_alike, engine):
    def kernel(x):
        y, core = nl.ndarray(x.shape, x.dtype, nl.shared_hbm), nl.program_id(0)
        tile = nl.load(x[core])
        for _ in range(3):
            swap(tile, tile, dma_engine=engine)
            nisa.tensor_tensor(tile, tile, nl.load(x[core]), nl.add)
            if core and not is_alike:
                nisa.tensor_scalar(tile, tile, nl.multiply, 2.0)
        nl.store(y[core], tile)
        return y

    expected = x = normal(2, 24, 40)
    for _ in range(3):
        expected = (expected[::-1] + x) * np.float32([1, 2 - is_alike]).reshape(2, 1, 1)
    program = on_two_cores(kernel, pipeline)
    np.testing.assert_array_equal(*program.run(x), expected)
    assert str(program).count("tilewright.cores") == 2 - is_alike
    with_values, without = (program.profile(x, values=values) for values in (True, False))
    assert with_values.as_json() == without.as_json()
    assert with_values.figures["instructions"] == 22 + 3 * (not is_alike)


def reverse(x, has_barrier):
    """Each core writes its own half, and then reads the other's."""
    y, core = nl.ndarray(x.shape, x.dtype, nl.shared_hbm), nl.program_id(0)
    nl.store(y[core], nl.load(x[core]))  # writes
    if has_barrier:
        nisa.core_barrier(y, (0, 1))
    nisa.dma_copy(x[core], y[1 - core])  # reads


@every_level
def test_a_barrier_hands_a_tensor_over(pipeline):
    before = (x := normal(2, 24, 40)).copy()
    on_two_cores(reverse, pipeline).run(x, True)
    np.testing.assert_array_equal(x, before[::-1])


@every_level
def test_a_race_names_both_accesses(pipeline):
    found = refusal(reverse, pipeline, normal(2, 24, 40), False)
    assert "writes [1, 0, 0] in %y, which core 0 reads" in found.message
    assert found.source_line.endswith("# writes")
    assert found.notes[0].source_line.endswith("# reads")


def test_a_core_may_write_again_what_it_has_handed_over():
    def kernel(x, y):
        shared = nl.ndarray(x.shape, x.dtype, nl.shared_hbm)
        for _ in range(3):
            if nl.program_id(0) == 0:
                nisa.dma_copy(shared, x)
            nisa.core_barrier(shared, (0, 1))
            if nl.program_id(0) == 1:
                nisa.dma_copy(y, shared)

    on_two_cores(kernel).run(x := normal(4, 6), y := np.zeros_like(x))
    np.testing.assert_array_equal(y, x)


def test_cores_may_write_equal_values_or_interleave():
    def kernel(x, offset):
        y, z = (nl.ndarray(x.shape, nl.bfloat16, nl.shared_hbm) for _ in "yz")
        nl.store(y, tile := nl.add(nl.load(x), offset * nl.program_id(0)))
        nl.store(z[:, nl.program_id(0) :: 2], tile[:, :4])
        return y, z

    x = np.arange(32, dtype=np.float32).reshape(4, 8)
    y, z = on_two_cores(kernel).run(x, 0)
    assert (y == x).all()
    assert (z == x[:, :4].repeat(2, axis=1)).all()
    assert "where core 0 writes another value" in refusal(kernel, "", x, 1).message


@every_level
def test_a_deadlock_names_where_each_core_waits(pipeline):
    def kernel(x, is_absent):
        tile = nl.load(x)
        if nl.program_id(0) == 0:
            swap(tile, tile, 3)
        elif not is_absent:
            nisa.core_barrier(x, (0, 1))

    found = refusal(kernel, pipeline, normal(4, 4), False)
    waits = "core 0 waits at a sendrecv on pipe 3 and core 1 waits at a core_barrier"
    assert (waits in found.message, "nisa.sendrecv" in found.source_line) == (True, True)
    assert "nisa.core_barrier" in found.notes[0].source_line
    assert "the other core has finished" in refusal(kernel, pipeline, normal(4, 4), True).message


def crossed_pipes(x, early):
    """The cores in `early` use what the first pipe brings before they come to the second."""
    y, core = nl.ndarray(x.shape, x.dtype, nl.shared_hbm), nl.program_id(0)
    sent, got = nl.ndarray((8, 6), x.dtype), nl.ndarray((8, 2, 6), x.dtype)
    order = (core, 1 - core)
    for pipe in order:
        nisa.dma_copy(sent, x[core, pipe])
        swap(sent, got[:, pipe], pipe)
        if core in early:
            nl.store(y[core, pipe], got[:, pipe])
    for pipe in order if core not in early else ():
        nl.store(y[core, pipe], got[:, pipe])
    return y


@pytest.mark.parametrize("pipeline", ["", pytest.param("lower-to-bir", marks=pytest.mark.slow)])
@pytest.mark.parametrize("early", [(), (0,), (1,)])
def test_pipes_do_not_wait_for_each_other(pipeline, early):
    program, x = on_two_cores(crossed_pipes, pipeline), normal(2, 2, 8, 6)
    np.testing.assert_array_equal(*program.run(x, early), x[::-1])
    with_values, without = (program.profile(x, early, values=values) for values in (True, False))
    assert with_values.as_json() == without.as_json()


@pytest.mark.parametrize("pipeline", ["", "lower-to-bir"])
def test_a_pipe_orders_only_what_comes_before_it_even_if_a_core_goes_ahead(pipeline):
    def kernel(x, is_late):
        shared, y = (nl.ndarray(x.shape, x.dtype, nl.shared_hbm) for _ in range(2))
        sent, first, second = nl.load(x), *(nl.ndarray(x.shape, x.dtype) for _ in range(2))
        if nl.program_id(0):
            swap(sent, second, 1)
            swap(sent, first, 0)
            nisa.dma_copy(y, shared)
            return y
        if not is_late:
            nisa.dma_copy(shared, x)
        swap(sent, first, 0)
        if is_late:
            nisa.dma_copy(shared, x)
        swap(first, second, 1)
        return y

    np.testing.assert_array_equal(*on_two_cores(kernel, pipeline).run(x := normal(4, 6), False), x)
    assert "which core 0 writes, expected a core_b" in refusal(kernel, pipeline, x, True).message


def test_crossed_pipes_are_a_deadlock_if_both_cores_need_the_first():
    found = refusal(crossed_pipes, "", normal(2, 2, 8, 6), (0, 1))
    assert "on pipe 0 and core 1 waits at a sendrecv on pipe 1" in found.message


@pytest.mark.parametrize("pipeline", ["", "lower-to-bir"])
def test_cores_that_pick_different_tiles_of_a_list_share_none(pipeline):
    def kernel(x):
        y, core = nl.ndarray(x.shape, x.dtype, nl.shared_hbm), nl.program_id(0)
        tiles = [nl.load(x[core, i]) for i in range(3)]
        swap(tiles[core], tiles[1 - core])
        for i in range(3):
            nl.store(y[core, i], tiles[i])
        return y

    expected = (x := normal(2, 3, 8, 6)).copy()
    expected[0, 1], expected[1, 0] = x[1, 1], x[0, 0]
    np.testing.assert_array_equal(*on_two_cores(kernel, pipeline).run(x), expected)


def test_mistakes():
    def unequal(x):
        swap(tile := nl.load(x[:, nl.program_id(0) :]), tile)

    def one_way(x):
        nisa.sendrecv(tile := nl.load(x), tile, 1, 0, 0)

    def unwritten(x):
        swap(nl.ndarray(x.shape, x.dtype), tile := nl.load(x))
        nisa.core_barrier(x, (0, 1))
        nl.store(x, tile)

    x = normal(4, 4)
    assert "exchanges 4x3xf32 on core 1, expected 4x4xf32" in refusal(unequal, "", x).message
    assert "expected 1, the other core, for both" in refusal(one_way, "", x).message
    assert "sendrecv' op reads what was never" in refusal(unwritten, "", x).notes[0].message
    with pytest.raises(tilewright.TilewrightError, match="expected a launch on two"):
        nki.jit(unequal)(x)
    text = "func.func @f(%x: memref<4x4xf32>) {\n nki.core_barrier data(%x)\n return\n}"
    with pytest.raises(tilewright.TilewrightError, match="no other core is running"):
        compile_text(text).run(x)


@pytest.mark.parametrize("slow_core", [0, 1])
@pytest.mark.parametrize("meeting", ["sendrecv", "core_barrier"])
def test_the_quicker_core_waits(slow_core, meeting):
    def kernel(x):
        y, core = nl.ndarray((2, *x.shape), x.dtype, nl.shared_hbm), nl.program_id(0)
        tile = nl.load(x)
        for _ in range(10 * (core == slow_core)):
            nisa.reciprocal(tile, tile)
        if meeting == "sendrecv":
            swap(tile, tile)
        else:
            nl.store(y[core], tile)
            nisa.core_barrier(y, (0, 1))
            nl.load(y[core])

    events = list(on_two_cores(kernel).profile(normal(128, 512)).events())
    first, second = (event for event in events if meeting in event.name)
    busy_until = max(event.end_ns for event in events if "reciprocal" in event.name)
    assert busy_until < first.start_ns == second.start_ns < busy_until + 3000
    assert {first.lane[:6], second.lane[:6]} == {"Core 0", "Core 1"}
    assert all(event.start_ns > first.end_ns for event in events[events.index(second) + 1 :])


def test_two_core_attention_in_every_format(command):
    q, k, v = normal(40, 64), normal(768, 64), normal(768, 48)
    weights = np.exp(q.astype(float) @ k.T / 8)
    for name, array in zip("qkv", (q, k, v), strict=True):
        np.save(f"{name}.npy", array)
    inputs = [f"--input={name}.npy" for name in "qkv"]
    given = [str(ROOT / "examples/kernels/two_core_attention.py"), "--cores=2", *inputs]
    assert command("opt", *given, "-p=lower-to-bir", "-t=bir-json", "-o=a.json")[0] == 0
    assert command("opt", *given, "-t=nki-python", "-o=a.py")[0] == 0
    assert command("opt", *given, "-o=a.mlir")[0] == 0
    times = set()
    for program in (given, ["a.py", *given[1:]], ["a.json", *inputs], ["a.mlir", *inputs]):
        status, output, errors = command("run", *program, "--save=y.npz", "--profile=json")
        assert (status, "warning" in errors) == (0, False), errors
        assert_close(np.load("y.npz")["result0"], weights / weights.sum(axis=1, keepdims=True) @ v)
        times.add(json.loads(output)["time_ns"])
        Path("y.npz").unlink()
    assert len(times) == 1


def test_cores_may_clear_and_fill_alike_unless_one_reads():
    def kernel(x, reads):
        y = nl.ndarray(x.shape, x.dtype, nl.shared_hbm)
        nl.store(y, nl.zeros(x.shape, x.dtype))
        if reads:
            nl.load(y)
        nl.store(y[1:3], nl.load(x[1:3]))
        return y

    (y,) = on_two_cores(kernel).run(x := normal(4, 8), False)
    np.testing.assert_array_equal(y, x * [[0], [1], [1], [0]])
    assert "in %y, which core 0 reads" in refusal(kernel, "", x, True).message


def test_an_exchange_orders_hbm_too():
    def kernel(x):
        nl.store(x[nl.program_id(0)], tile := nl.multiply(nl.load(x[nl.program_id(0)]), 2))
        swap(tile, tile)
        nl.store(x[1 - nl.program_id(0)], nl.add(nl.load(x[1 - nl.program_id(0)]), tile))

    before = (x := normal(2, 4, 8)).copy()
    on_two_cores(kernel).run(x)
    np.testing.assert_array_equal(x, 4 * before)


def test_races_and_unwritten_results_can_be_allowed(capsys):
    def kernel(x):
        y = nl.ndarray(x.shape, x.dtype, nl.shared_hbm)
        for row in range(2):
            nl.store(y[0, row], nl.load(x[nl.program_id(0), row]))
        return y

    x = normal(2, 2, 4, 8)
    with tilewright.simulate(allow=["races"]):
        assert "--allow unwritten makes this a warning" in refusal(kernel, "", x).message
        capsys.readouterr()
        with tilewright.simulate(allow=["unwritten"]):
            (y,) = on_two_cores(kernel).run(x)
    np.testing.assert_array_equal(y, [x[1], 0 * x[1]])
    assert capsys.readouterr().err.count("warning:") == 2


def test_adding_into_hbm_from_both_cores_races():
    def kernel(x, y):
        nisa.dma_compute(y, [y, nl.load(x)], nl.add)

    assert "in %y, which core 0 writes" in refusal(kernel, "", normal(4, 8), normal(4, 8)).message
