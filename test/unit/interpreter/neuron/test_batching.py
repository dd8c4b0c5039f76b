"""Nests of matmuls whose iterations run together. Here every nest counts as large.

The data are small integers, so that sums are exact in any order.
"""

import random
import re
from copy import deepcopy
from functools import cache, partial
from itertools import count, islice
from runpy import run_path
from unittest import mock

import numpy as np
import pytest
from levels import PIPELINES, ROOT, assert_close, compile_text, normal
from ml_dtypes import bfloat16
from products import Product
from random_nests import RandomNest

import tilewright
import tilewright.nki.isa as nisa
import tilewright.nki.language as nl
from tilewright import nki
from tilewright.frontend.sparse_layer import sparse_layer
from tilewright.hardware.neuron.packing import pack
from tilewright.interpreter import copy_on_write
from tilewright.interpreter.compiler import Frame
from tilewright.interpreter.neuron.batching import nests, running, sizes
from tilewright.support.diagnostics import handling
from tilewright.tools.run import main

K, M, N = 32, 16, 24
"""Those of a tile."""
DEPTH, HEIGHT, WIDTH = 12 * K, 5 * M, 4 * N


@pytest.fixture
def batches(monkeypatch):
    """How many matmuls each product stood for."""
    found, multiply = [], running.multiply
    monkeypatch.setattr(nests, "FEWEST_MULTIPLY_ADDS", 1)
    monkeypatch.setattr(running, "_FEWEST_JAMMED", 2)
    monkeypatch.setattr(
        running,
        "multiply",
        lambda matmul, batch: multiply(matmul, batch) or found.append(batch.count),
    )
    return found


def as_written():
    return mock.patch.object(Frame, "may_batch", False)


def integers(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).integers(-3, 4, shape).astype(np.float32)


def tile(index, size):
    return nl.ds(index * size, size)


@nki.jit
def tiled(a, b, bias):
    result = nl.ndarray((HEIGHT, WIDTH), nl.float32, nl.shared_hbm)
    for m in range(HEIGHT // M):
        shift = nl.load(bias[tile(m, M)])
        for n in range(WIDTH // N):
            sums = nl.zeros((M, N), nl.float32, nl.psum)
            for k in range(DEPTH // K):
                left, right = a[tile(k, K), tile(m, M)], b[tile(k, K), tile(n, N)]
                nisa.nc_matmul(sums, nl.load(left), nl.load(right))
            out = nl.ndarray((M, N), nl.float32)
            nisa.activation(out, nl.relu, sums, bias=shift)
            nl.store(result[tile(m, M), tile(n, N)], out)
    return result


@nki.jit
def blocked(a, b, bias):
    """Sums blocks of K in SBUF, and walks them backwards."""
    result = nl.ndarray((HEIGHT, WIDTH), nl.float32, nl.shared_hbm)
    totals = nl.zeros((M, HEIGHT // M, WIDTH), nl.float32)
    for block in reversed(range(DEPTH // K // 3)):
        left, right = (nl.ndarray((K, 3, size), a.dtype) for size in (HEIGHT, WIDTH))
        for k in range(3):
            nisa.dma_copy(left[:, k], a[tile(3 * block + k, K)])
            nisa.dma_copy(right[:, k], b[tile(3 * block + k, K)])
        for n in range(WIDTH // N):
            for m in range(HEIGHT // M):
                sums, total = nl.ndarray((M, N), nl.float32, nl.psum), totals[:, m, tile(n, N)]
                for k in range(3):
                    nisa.nc_matmul(sums, left[:, k, tile(m, M)], right[:, k, tile(n, N)])
                nisa.tensor_tensor(total, total, sums, nl.add)
    for m in range(HEIGHT // M):
        out = nl.ndarray((M, WIDTH), nl.float32)
        nisa.activation(out, nl.relu, totals[:, m], bias=nl.load(bias[tile(m, M)]))
        nl.store(result[tile(m, M)], out)
    return result


@nki.jit
def scaled(a, b, bias):
    """Rounds one operand as it loads it, computes the other, and gathers a row to store."""
    result = nl.ndarray((HEIGHT, WIDTH), nl.float32, nl.shared_hbm)
    for m in range(HEIGHT // M):
        out, shift = nl.ndarray((M, WIDTH), nl.float32), nl.load(bias[tile(m, M)])
        for n in range(WIDTH // N):
            sums = nl.ndarray((M, N), nl.float32, nl.psum)
            for k in range(DEPTH // K):
                left, right = nl.ndarray((K, M), nl.float16), nl.ndarray((K, N), nl.float16)
                nisa.dma_copy(left, a[tile(k, K), tile(m, M)])
                nisa.tensor_scalar(right, nl.load(b[tile(k, K), tile(n, N)]), nl.multiply, 2.0)
                nisa.nc_matmul(sums, left, right)
            part = out[:, tile(n, N)]
            nisa.tensor_scalar(part, sums, nl.multiply, 0.5, op1=nl.add, operand1=shift)
            nisa.tensor_scalar(part, part, nl.maximum, 0.0)
        nl.store(result[tile(m, M)], out)
    return result


KERNELS = [tiled, blocked, scaled]


def operands(dtype=np.float32):
    a, b = integers(DEPTH, HEIGHT).astype(dtype), integers(DEPTH, WIDTH).astype(dtype)
    return a, b, integers(HEIGHT, 1)


@cache
def lowered(kernel, pipeline, dtype=np.float32):
    return str(compile_text(str(tilewright.compile(kernel).trace(*operands(dtype))), pipeline))


@pytest.mark.parametrize(
    ("pipeline", "most"), [(None, 2**12), (None, 2**23), *((each, 2**23) for each in PIPELINES)]
)
@pytest.mark.parametrize(("kernel", "dtype"), [*zip(KERNELS, ["f4", bfloat16, "f4"], strict=True)])
def test_every_level_runs_whole_nests(batches, monkeypatch, kernel, dtype, pipeline, most):
    monkeypatch.setattr(sizes, "_USUAL_ELEMENTS", most)
    monkeypatch.setattr(sizes, "_CACHED_ELEMENTS", most // 8)
    a, b, bias = given = operands(dtype)
    run = kernel if pipeline is None else compile_text(lowered(kernel, pipeline, dtype)).run
    expected = np.maximum(a.astype("f8").T @ b.astype("f8") + bias, 0)
    np.testing.assert_array_equal(np.reshape(run(*given), expected.shape), expected)
    assert sum(batches) == DEPTH * HEIGHT * WIDTH // (K * M * N)
    assert (len(batches) == 1) == (most == 2**23)


def test_many_live_tiles_make_pieces_shorter(batches, monkeypatch):
    @nki.jit
    def kernel(weights, x, live):
        held = nl.load(weights)
        for i in range(8):
            sums = nl.ndarray((K, N), nl.float32, nl.psum)
            nisa.nc_matmul(sums, held, nl.load(x[tile(i, K)]))
            total, *terms = (nl.add(sums, float(j * j)) for j in range(live))
            for j, term in enumerate(terms):
                nisa.scalar_tensor_tensor(total, term, nl.multiply, float(j * j), nl.add, total)
            nl.store(x[tile(i, K)], total)
        return x

    monkeypatch.setattr(sizes, "_USUAL_ELEMENTS", 8 * K * N)
    for live in (2, 30):
        kernel(integers(K, K), integers(8 * K, N), live)
    assert batches == [8, 2, 2, 2, 2]


def test_operands_are_rounded_as_their_copies_would(batches):
    a, b, bias = normal(DEPTH, HEIGHT), normal(DEPTH, WIDTH), normal(HEIGHT, 1)
    left, right = (each.astype("f2").astype("f8") for each in (a, 2 * b))
    assert_close(scaled(a, b, bias), np.maximum(left.T @ right / 2 + bias, 0))
    assert batches


def test_a_profile_has_every_instruction(batches):
    program = compile_text(lowered(blocked, PIPELINES[-1]))
    with as_written():
        expected = str(program.profile(*operands()))
    assert not batches
    assert str(program.profile(*operands())) == expected
    assert batches


def reported(run, arguments):
    """The warnings and errors of a run, and then its results and arguments."""
    found, arguments = [], deepcopy(arguments)
    try:
        with handling(found.append):
            arrays = [*run(*arguments), *arguments]
    except tilewright.TilewrightError as error:
        found, arrays = [*found, *error.diagnostics], []
    return [*map(str, found)], [each.tobytes() for each in arrays]


def mutated(text, rng):
    """With a number changed in a loop, a pattern, a flag or an address, or two lines swapped."""
    if rng.random() < 0.15:
        pieces = re.split(r"(?m)^(?= *(?:bir\.|nki\.|affine\.|%|}))", text)
        at = rng.randrange(2, len(pieces) - 4)
        return "".join([*pieces[:at], pieces[at + 1], pieces[at], *pieces[at + 2 :]])
    found = rng.choice([*re.finditer(r"(?:(?<=to )|(?<=\* )|(?<=\[)|(?<== )|(?<=\+ ))\d+", text)])
    old = int(found[0])
    new = rng.choice([0, 1, old // 2, max(old - 1, 0), old + 1, 2 * old, old + 32])
    return f"{text[: found.start()]}{new}{text[found.end() :]}"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.slow
@pytest.mark.parametrize("kernel", KERNELS)
def test_a_faulty_program_gives_what_it_would_in_order(batches, kernel):
    rng = random.Random(0)
    for _ in range(60):
        text = mutated(lowered(kernel, PIPELINES[-1]), rng)
        try:
            run = compile_text(text).run
        except tilewright.TilewrightError:
            continue
        with as_written():
            expected = reported(run, operands())
        assert reported(run, operands()) == expected, text
    assert batches


@pytest.mark.slow
@pytest.mark.parametrize("form", ["ir", "trace", "launch"])
def test_a_random_nest_gives_what_it_would_in_order(batches, monkeypatch, tmp_path, form):
    monkeypatch.setattr(copy_on_write, "_FEWEST_BYTES", 0)
    made = (RandomNest(seed, cores=1 + (form == "launch")) for seed in count())
    for nest in islice((each for each in made if len(each.ir_lines) < 80), 12):
        with tilewright.simulate("trn3"):
            if form == "ir":
                run = compile_text(nest.ir, arch="trn3").run
            else:
                (path := tmp_path / "nest.py").write_text(nest.python)
                run = run_path(path)["nest"][nest.cores]
            with as_written():
                expected = reported(run, nest.data())
            assert reported(run, nest.data()) == expected, nest.ir
    assert batches


@nki.jit
def recurrence(weights, x, step):
    """Each product reads the rows that lie `step` tiles before those that it writes."""
    held = nl.load(weights)
    for i in range(1, 6):
        sums = nl.ndarray((K, N), nl.float32, nl.psum)
        nisa.nc_matmul(sums, held, nl.load(x[tile(i - step, K)]))
        nl.store(x[tile(i, K)], nl.copy(sums))
    return x


@pytest.mark.parametrize("step", [-1, 0, 1])
def test_a_loop_that_may_carry_a_dependence_runs_in_order(batches, step):
    weights, x = integers(K, K), integers(7 * K, N)
    expected = x.astype("f8").reshape(7, K, N)
    for i in range(1, 6):
        expected[i] = weights.T @ expected[i - step]
    assert_close(recurrence(weights, x, step), expected.reshape(x.shape))
    assert bool(batches) == (step == 0)


@pytest.mark.parametrize("pipeline", [None, "", "convert-nki-to-penguin,convert-penguin-to-bir"])
def test_attention_runs_its_queries_together_and_its_keys_in_order(batches, pipeline):
    q, k, v = normal(384, 64), normal(640, 64), normal(640, 48)
    program = tilewright.compile(ROOT / "examples/kernels/attention.py")
    if pipeline is not None:
        program = compile_text(str(program.trace(q, k, v)), pipeline)
    weights = np.exp(q.astype("f8") @ k.T / 8)
    assert_close(program.run(q, k, v)[0], weights / weights.sum(axis=1, keepdims=True) @ v)
    assert batches == [3] * 10


@nki.jit
def decayed(weights, x, form):
    """Each iteration halves a state and adds a product, six times over."""
    held, result = nl.load(weights), nl.ndarray((3, K, N), nl.float32, nl.shared_hbm)
    states = nl.zeros((K, 3, N), nl.float32)
    for i in range(3):
        state = states[:, i] if form == "outside" else nl.zeros((K, N), nl.float32)

        def step(term, state=state):
            sums = nl.ndarray((K, N), nl.float32, nl.psum)
            nisa.nc_matmul(sums, held, nl.load(term))
            nisa.scalar_tensor_tensor(state, state, nl.multiply, 0.5, nl.add, sums)

        if form == "divided":
            for j in range(6):
                step(x[i, j % 2, j // 2])
        else:
            for outer in range(3):
                for inner in range(2):
                    step(x[i, inner, outer])
        nl.store(result[i], state)
    return result


@pytest.mark.parametrize("form", ["nested", "divided", "outside"])
def test_a_recurrence_over_two_loops_keeps_its_order(batches, form):
    weights, x = integers(K, K), integers(3, 2, 3, K, N)
    expected = sum(weights.T @ x[:, j % 2, j // 2] / 2 ** (5 - j) for j in range(6))
    np.testing.assert_array_equal(decayed(weights, x, form), expected)
    assert batches == [3] * 6


@nki.jit
def with_gain(weights, x, gain, packed=None):
    """Squares a tile in place, the same in each iteration, and sums it into one that varies."""
    held, kept = nl.load(weights), nl.ndarray((K, 1), nl.float32, address=(0, 0))
    nisa.memset(kept, 1.0)
    result = nl.ndarray(x.shape, nl.float32, nl.shared_hbm)
    for i in range(4):
        sums, squared = nl.ndarray((K, N), nl.float32, nl.psum), nl.load(gain)
        nisa.nc_matmul(sums, held, nl.load(x[tile(i, K)]))
        total = nl.ndarray((K, 1), nl.float32, address=(0, 64 if packed is None else 0))
        nisa.activation_reduce(squared, nl.square, squared, nl.add, total)
        if packed is None:
            nisa.tensor_tensor(total, total, nl.max(sums, axis=1, keepdims=True), nl.add)
        nl.store(result[tile(i, K)], nl.add(nl.multiply(sums, squared), total))
    nl.store(gain[:, :1], kept)
    return result, gain


def test_an_activation_in_place_is_applied_once(batches, monkeypatch):
    monkeypatch.setattr(sizes, "_CACHED_ELEMENTS", K * N)
    weights, x, gain = integers(K, K), integers(4 * K, N), integers(K, N)
    sums = weights.T @ x.reshape(4, K, N)
    expected = sums * gain**2 + (gain**2).sum(1, keepdims=True) + sums.max(2, keepdims=True)
    np.testing.assert_array_equal(with_gain(weights, x, gain)[0], expected.reshape(x.shape))
    assert batches == [4]


def test_a_column_of_sums_overwrites_the_tile_at_its_address(batches):
    packed = pack(np.zeros((256, 128), np.float32), 2).values  # Its checker follows the batch.
    with pytest.raises(tilewright.TilewrightError, match=r"needs .*kept.*total.* overlaps"):
        with_gain(integers(K, K), integers(4 * K, N), integers(K, N), packed)
    assert batches == [4]


@nki.jit
def row_sums(weights, x, start):
    """After its loop, it goes on with the Scalar engine's sum."""
    held, result = nl.load(weights), nl.ndarray((4 * K, 1), nl.float32, nl.shared_hbm)
    out, total = nl.ndarray((K, N), nl.float32), nl.ndarray((K, 1), nl.float32)
    if start == "unwritten":
        nisa.activation_reduce(out, nl.copy, nl.empty_like(out), nl.add, total)
    for i in range(3):
        sums, column = nl.ndarray((K, N), nl.float32, nl.psum), nl.ndarray((K, 1), nl.float32)
        nisa.nc_matmul(sums, held, nl.load(x[tile(i, K)]))
        nisa.activation_reduce(nl.empty_like(out), nl.abs, sums, nl.add, column)
        nl.store(result[tile(i, K)], column)
    more = {"reduce_op": nl.add, "reduce_res": total, "reduce_cmd": nisa.reduce_cmd.reduce}
    nisa.activation(out, nl.abs, nl.load(x[:K]), **more)
    nl.store(result[3 * K :], total)
    return result


@pytest.mark.parametrize("start", ["clean", "unwritten"])
def test_the_accumulator_keeps_the_last_iterations_sum(batches, start):
    weights, x = integers(K, K), integers(3 * K, N)
    sums = np.abs(weights.T @ x.reshape(3, K, N)).sum(axis=-1)
    expected = [*sums.ravel(), *sums[-1] + np.abs(x[:K]).sum(axis=-1)]
    np.testing.assert_array_equal(row_sums(weights, x, start).ravel(), expected)
    assert batches == [3] * (start == "clean")


@nki.jit
def hazardous(weights, x, y, hazard):
    """Each hazard needs one check of its own."""
    held, total = nl.load(weights), nl.zeros((K, N), nl.float32)
    placed = nl.ndarray((K, N), nl.float32, address=(0, 0))
    nisa.memset(placed, 1.0)
    for i in range(3):
        own, sums = y[tile(i, K)], nl.ndarray((K, N), nl.float32, nl.psum)
        old, out = nl.load(own), nl.ndarray((K, N), nl.float32)
        for k in range(2):
            nisa.nc_matmul(sums, held, nl.load(x[tile(2 * i + k, K)]))
            if hazard == "partial sum":
                nl.store(x[tile(2 * i + k, K)], nl.copy(sums))
        if hazard in ("term read twice", "term that is no product"):
            nisa.tensor_tensor(total, total, sums if "twice" in hazard else old, nl.add)
        nisa.tensor_copy(out, sums)
        if hazard == "source overwritten":
            nl.store(own, out)
            nl.store(own, nl.add(out, old))
        elif hazard == "window across rows":
            rows = nl.load(x.reshape((K, 6, N))[:, :3, : N // 2])
            nisa.tensor_copy(out[:, : N // 2], rows.reshape((K, 3 * N // 2))[:, 5 : 5 + N // 2])
        elif hazard == "error after a write":
            nl.store(own, nl.add(old, 0.25))
            nisa.activation(out, nl.sqrt, nl.load(own))
        elif hazard == "unwritten":
            nisa.tensor_tensor(out, out, nl.ndarray((K, N), nl.float32), nl.add)
        elif hazard in ("address used later", "address in use"):
            nisa.tensor_copy(nl.ndarray((K, N), nl.float32, address=(0, 0)), out)
            if hazard == "address in use":
                nisa.tensor_copy(out, placed)
        if hazard != "source overwritten":
            nl.store(own, out)
    nl.store(x[:K], nl.add(total, placed))
    return x, y


HANDLED = ["none", "source overwritten", "window across rows", "address used later"]
DECLINED = ["partial sum", "term read twice", "term that is no product", "error after a write"]
DECLINED += ["unwritten", "address in use"]


@pytest.mark.parametrize("hazard", HANDLED + DECLINED)
def test_a_hazard_gives_what_it_would_in_order(batches, hazard):
    given = integers(K, K), integers(6 * K, N), integers(9 * K, N)
    run = partial(hazardous, hazard=hazard)
    with as_written():
        expected = reported(run, given)
    assert reported(run, given) == expected
    assert bool(batches) == (hazard in HANDLED)


def test_a_start_partition_is_checked_in_every_iteration(batches):
    text = """func.func @f(%x: memref<128x8xf32>) {
      %held = memref.alloc() : memref<128x8xf32, "sbuf">
      nki.dma_copy dst(%held) src(%x)
      affine.for %i = 0 to 3 {
        %rows = nki.ap %held [[8, 16], [1, 8]] offset(%i * STEP)
          : memref<128x8xf32, "sbuf"> to memref<16x8xf32, "sbuf">
        %sums = memref.alloc() : memref<8x8xf32, "psum">
        nki.nc_matmul dst(%sums) stationary(%rows) moving(%rows)
      }
      return
    }"""
    compile_text(text.replace("STEP", str(32 * 8))).run(integers(128, 8))
    with pytest.raises(tilewright.TilewrightError, match=r"start partition 16.*at %i = 1"):
        compile_text(text.replace("STEP", str(16 * 8))).run(integers(128, 8))
    assert batches == [3]


def test_a_bad_value_is_blamed_on_its_iteration(batches):
    @nki.jit
    def kernel(weights, x):
        held = nl.load(weights)
        for i in range(6):
            sums = nl.ndarray((K, N), nl.float32, nl.psum)
            nisa.nc_matmul(sums, held, nl.load(x[tile(i, K)]))
            nl.store(x[tile(i, K)], nl.sqrt(sums))
        return x

    x = np.ones((6 * K, N), np.float32)
    x[4 * K + 3, 5] = -4
    with pytest.raises(tilewright.TilewrightError, match=r"input -4.0 at \[3, 5\].*at %i = 4"):
        kernel(np.eye(K, dtype=np.float32), x)
    assert batches


@pytest.mark.parametrize("early", [1.0, 0.5])
def test_warnings_come_in_order_and_none_from_after_an_error(batches, early):
    @nki.jit
    def kernel(weights, x):
        held = nl.load(weights)
        for i in range(6):
            sums, out = nl.ndarray((K, N), nl.float32, nl.psum), nl.ndarray((K, N), nl.float32)
            nisa.nc_matmul(sums, held, nl.load(x[tile(i, K)]))
            nisa.activation(out, nl.log, sums)
            nisa.activation(out, nl.log, sums, bias=-1.0)
            nl.store(x[tile(i, K)], nl.copy(sums))
        return x

    x = np.full((6 * K, N), 2, np.float32)
    x[K], x[4 * K] = early, np.inf
    found = reported(kernel, [np.eye(K, dtype=np.float32), x])
    with as_written():
        assert found == reported(kernel, [np.eye(K, dtype=np.float32), x])
    assert batches


def test_a_flag_may_read_an_integer_that_makes_no_difference(batches):
    text = lowered(tiled, PIPELINES[-1]).replace("start: %k", "start: %k + %pass floordiv 8")
    text = text.replace("affine.for %m", "affine.for %pass = 0 to 2 { affine.for %m")
    text = text.replace("func.return", "%other = memref.alloc() : memref<1xf32> } func.return")
    np.testing.assert_array_equal(compile_text(text).run(*operands())[0], tiled(*operands()))
    assert len(batches) == 3


@nki.jit
def on_two_cores(a, b, shift):
    """The second core's rows start `shift` tiles after the first's."""
    result = nl.ndarray(((shift + 4) * M, N), nl.float32, nl.shared_hbm)
    held = nl.load(b)
    for m in range(4):
        sums = nl.ndarray((M, N), nl.float32, nl.psum)
        nisa.nc_matmul(sums, nl.load(a[:, tile(4 * nl.program_id(0) + m, M)]), held)
        nl.store(result[tile(shift * nl.program_id(0) + m, M)], nl.copy(sums))
    return result


def test_cores_batch_their_own_work_and_still_race(batches):
    a, b = integers(K, 8 * M), integers(K, N)
    np.testing.assert_array_equal(on_two_cores[2](a, b, 4), a.T @ b)
    assert batches == [4, 4]
    with pytest.raises(tilewright.TilewrightError, match="core_barrier"):
        on_two_cores[2](a, b, 3)
    assert batches == [4, 4, 4]


def sparse_problem(ratio):
    rng, k = np.random.default_rng(ratio), 256 * ratio
    w = rng.integers(1, 9, (k, 384)).astype(np.float32)
    w *= (rng.random((k // (4 * ratio), 4 * ratio, 384)).argsort(axis=1) < 4).reshape(w.shape)
    return w, integers(k, 56), np.zeros((384, 56), np.float32)


@pytest.mark.parametrize(("ratio", "pipeline"), [(2, "lower-to-bir"), (3, ""), (4, "lower-to-bir")])
def test_sparse_products_take_only_the_elements_that_their_tags_pick(batches, ratio, pipeline):
    w, x, y = sparse_problem(ratio)
    expected, packed = w.T @ x, pack(w, ratio)
    run = compile_text(sparse_layer(packed, y.shape[1]), pipeline).run
    run(x, packed.values, packed.tags, y)
    np.testing.assert_array_equal(y, expected)
    assert max(batches) == 6
    x[5, 7], expected[:, 7] = np.inf, np.where(w[5], np.inf, expected[:, 7])
    run(x, packed.values, packed.tags, y)
    np.testing.assert_array_equal(y, expected)


def test_two_nests_may_sum_the_same_sparse_weights_differently(batches):
    @nki.jit
    def kernel(weights, tags, x):
        result = nl.ndarray((4, M, N), nl.float32, nl.shared_hbm)
        weights, tags, x = nl.load(weights), nl.load(tags), nl.load(x)
        for n in range(2):
            sums = nl.ndarray((M, N), nl.float32, nl.psum)
            for k in range(2):
                nisa.nc_matmul_sparse(x[:, n], weights[:, k], tags[:, k], 2, dst=sums)
            nl.store(result[n], nl.copy(sums))
        for m in range(2):
            sums = nisa.nc_matmul_sparse(x[:, 0], weights[:, m], tags[:, m], 2)
            nl.store(result[2 + m], nl.copy(sums))
        return result

    given = integers(128, 2, M), np.zeros((128, 2, M // 4), np.uint16), integers(128, 2, 2, N)
    with as_written():
        expected = kernel(*given)
    np.testing.assert_array_equal(kernel(*given), expected)
    assert batches == [4, 2]


@pytest.mark.parametrize("fault", ["layout", "tile_columns", "lane"])
def test_a_sparse_nest_keeps_its_checks(batches, fault):
    w, x, y = sparse_problem(2)
    run = compile_text(sparse_layer(packed := pack(w, 2), y.shape[1]), "lower-to-bir").run
    if fault == "lane":
        packed.tags[200, 70] = 0xFFFF
    else:
        other = {"layout": "native", "tile_columns": 64}[fault]
        packed = pack(w * (fault != "layout"), 2, **{fault: other})
    with as_written():
        expected = reported(run, (x, packed.values, packed.tags, y))
    assert fault in expected[0][-1].partition("\n")[0]
    assert reported(run, (x, packed.values, packed.tags, y)) == expected


@pytest.mark.parametrize("entry", ["tiled", "hoisted", "blocked", "ragged"])
@pytest.mark.slow
def test_the_example_kernels_run_together(batches, entry):
    a, b = integers(2048, 4096), integers(2048, 1024)
    program = tilewright.compile(ROOT / "examples/kernels/matmul.py", entry=entry)
    np.testing.assert_array_equal(program.run(a, b)[0], a.T @ b)
    assert len(batches) <= 2


@pytest.mark.slow
def test_a_check_of_passes_runs_every_loop_in_order(batches, tmp_path):
    (path := tmp_path / "product.mlir").write_text(
        Product(1024, 2048, 256, elements=("bf16", "bf16", "f32")).text()
    )
    assert main([str(path), "-p", "lower-to-bir", "--check-passes"]) == 0
    assert not batches
    assert main([str(path), "-p", "lower-to-bir"]) == 0
    assert batches
