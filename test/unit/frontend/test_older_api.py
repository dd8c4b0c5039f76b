"""Kernels in the style of `neuronxcc.nki`, against NumPy."""

import logging
import runpy
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from levels import pruned

import tilewright
from tilewright.analysis.traces import calls_in
from tilewright.hardware.neuron.packing import pack
from tilewright.support.diagnostics import handling

with tilewright.simulate():
    import neuronxcc.nki as nki
    import neuronxcc.nki.compiler as ncc
    import neuronxcc.nki.isa as nisa
    import neuronxcc.nki.language as nl
    import neuronxcc.nki.typing as nt
    from neuronxcc.nki._private.private_api import nc_matmul_sparse

EXAMPLE = Path(__file__).parents[3] / "examples/kernels/older_api.py"
RNG = np.random.default_rng(0)
X, Y = RNG.standard_normal((2, 64, 96)).astype(np.float32)
P, F = nl.arange(64)[:, None], nl.arange(96)[None, :]


def stored(tile):
    out = nl.ndarray(tile.shape, dtype=tile.dtype, buffer=nl.shared_hbm)
    nl.store(out, value=tile)
    return out


def run(function, *arguments, arch="trn1"):
    """The results and the warnings."""
    found = []
    with tilewright.simulate(arch), handling(found.append):
        results = nki.jit(function)(*arguments)
    return results, [each for each in found if each.severity == "warning"]


def check(function, expected, *arguments, tolerance=1e-5, arch="trn1"):
    results, warnings = run(function, *arguments, arch=arch)
    np.testing.assert_allclose(results, expected, rtol=tolerance, atol=tolerance)
    assert warnings == []


def instructions(function, *arguments, arch="trn1"):
    program = tilewright.compile(nki.jit(function), arch=arch).trace(*arguments)
    counts = Counter()
    for call, trips in calls_in(program.trace.function.body):
        counts[call.instruction().NAME] += trips
    return counts


def softmax(x):
    return np.exp(x) / np.exp(x).sum(1, keepdims=True)


@pytest.mark.parametrize(
    ("entry", "shapes", "reference", "names"),
    [
        ("softmax", [(300, 70)], softmax, ["for block in range(2):", "scores = ", "dst=terms"]),
        (
            "matmul",
            [(300, 270), (300, 1100)],
            lambda a, b: a.T @ b,
            ["for n in range(2):", "for k in range(2):", "dst=moving[:, k, :]", "dst=total"],
        ),
    ],
)
def test_an_example_and_its_translation_agree_with_numpy(command, entry, shapes, reference, names):
    arrays = [RNG.standard_normal(shape).astype(np.float32) for shape in shapes]
    inputs = [f"--input={rows}x{columns}xf32" for rows, columns in shapes]
    status, text, errors = command("opt", EXAMPLE, "--entry", entry, *inputs, "-t", "nki-python")
    assert (status, errors) == (0, "")
    assert "neuronxcc" not in text
    assert [name for name in names if name not in text] == []
    Path("new.py").write_text(text)
    with tilewright.simulate():
        old, new = (runpy.run_path(str(path))[entry](*arrays) for path in (EXAMPLE, "new.py"))
    np.testing.assert_allclose(old, reference(*arrays), rtol=1e-4, atol=1e-4)
    np.testing.assert_array_equal(new, old)


EXPRESSIONS = [
    (lambda x, y: (2 - x) * y / 4 + np.float32(3) * -y, (2 - X) * Y / 4 - 3 * Y),
    (lambda x, y: 1 / (x * x + 1) + x / (y**2 + 1), 1 / (X * X + 1) + X / (Y**2 + 1)),
    (lambda x, y: x > y, X > Y),
    (lambda x, y: ~(x > y), X <= Y),
    (lambda x, y: abs(x) % 0.5, abs(X) % 0.5),
    (lambda x, y: ~x.astype(np.int32), ~np.rint(X).astype(np.int32)),
    (lambda x, y: nl.where(x < 0, y, -1.0), np.where(X < 0, Y, -1)),
    (lambda x, y: (x * 9).astype(np.int32) << 2, np.rint(X * 9).astype(np.int32) << 2),
    (lambda x, y: x - nl.mean(y, axis=1), X - Y.mean(1, keepdims=True)),
    (lambda x, y: nl.var(x, axis=1), X.var(1, keepdims=True)),
    (lambda x, y: nl.softmax(x, axis=1) + nl.cos(y), softmax(X) + np.cos(Y)),
    (lambda x, y: nl.floor(x * 3), np.floor(X * 3)),
    (lambda x, y: nl.multiply(x, y[5:6, :]), X * Y[5]),
    (lambda x, y: nl.exp(y[0, F].broadcast_to((64, 96))), np.exp(Y[[0] * 64])),
    (lambda x, y: nisa.activation(np.exp, x, bias=y[P, 3], scale=0.5), np.exp(X / 2 + Y[:, 3:4])),
    (lambda x, y: nisa.tensor_scalar(x, np.subtract, 1, True, np.maximum, 0), (1 - X).clip(0)),
    (lambda x, y: nisa.tensor_reduce(np.max, x, [1], negate=True), -X.max(1, keepdims=True)),
    (lambda x, y: nisa.tensor_tensor_scan(x * 0 + 1, y, 0, np.multiply, np.add), Y.cumsum(1)),
    (lambda x, y: nisa.iota(3 * P - F + 7, np.int32), 3 * np.c_[:64] - np.r_[:96] + 7),
    (lambda x, y: nisa.affine_select(P + 2 > F, x, 0.0), np.tril(X, 1)),
    (lambda x, y: nisa.bn_aggr(nisa.bn_stats(x)), np.c_[X.mean(1), X.var(1)]),
    (lambda x, y: nisa.max8(src=x), -np.sort(-X)[:, :8]),
    (lambda x, y: nisa.tensor_partition_reduce(np.add, x), X.sum(0, keepdims=True)),
    (lambda x, y: nl.matmul(x[:, :64], y), X[:, :64] @ Y),
    (lambda x, y: nl.transpose(x), X.T),
    (lambda x, y: x[P, 95 - F], X[:, ::-1]),
    (lambda x, y: x[P, (2 * F + 1) // 2 + F // 96], X),
    # These are what AWS's compiler repairs.
    (lambda x, y: nisa.nc_matmul(nisa.nc_transpose(x), nisa.nc_transpose(y)), X @ Y.T),
    (lambda x, y: nisa.nc_transpose(x, engine=nisa.vector_engine), X.T),
    (lambda x, y: nisa.nc_matmul(x, y[:, :64], is_transpose=True), X.T @ Y[:, :64]),
    (lambda x, y: nisa.nc_transpose(x) + nisa.nc_transpose(y), (X + Y).T),
]


@pytest.mark.parametrize("arch", ["trn1", "trn2"])
@pytest.mark.parametrize(("expression", "expected"), EXPRESSIONS, ids=range(len(EXPRESSIONS)))
def test_an_expression_agrees_with_numpy(expression, expected, arch):
    check(lambda x, y: stored(expression(nl.load(x), nl.load(y))), expected, X, Y, arch=arch)


def test_an_assignment_names_the_instructions_destination():
    def product(a, b):
        return nisa.nc_matmul(a, b)

    def kernel(x, y):
        tiles = nl.ndarray((2, nl.par_dim(64), 96), np.float32)
        tiles[0, P, F] = nl.load(x)
        tiles[1][...] = nl.load(y)
        total = nl.zeros((32, 96), np.float32, buffer=nl.psum)
        for k in nl.affine_range(3):
            total[:, :] += product(tiles[0, :, nl.ds(32 * k, 32)], tiles[1])
        tiles[0, :32] = total * 2
        return stored(tiles[0, :32])

    check(kernel, 2 * X.reshape(64, 3, 32).sum(1).T @ Y, X, Y, tolerance=1e-4)
    assert instructions(kernel, X, Y) == {"dma_copy": 3, "nc_matmul": 3, "tensor_scalar": 1}


def test_a_result_in_a_name_or_a_list_is_a_tile_of_its_own():
    def kernel(x):
        kept, tile = [None], nl.load(x)
        kept[0] = tile + 1
        view = tile[:, :]
        view = doubled = tile * 2
        tile[...] = doubled
        tile[...] = 0
        return stored(kept[0] + view + tile)

    check(kernel, 3 * X + 1, X)


def test_a_narrow_dtype_rounds_on_its_way_to_a_wide_tile():
    def kernel(x):
        tile = nl.load(x)
        tile[...] = nl.copy(tile, dtype=nl.bfloat16)
        return stored(tile)

    check(kernel, X.astype(ml_dtypes.bfloat16).astype(np.float32), X, tolerance=0)


@pytest.mark.parametrize(
    ("one", "other", "promoted"),
    [
        (np.float16, nl.bfloat16, np.float32),
        (np.int32, np.float16, np.float16),
        (np.int8, np.uint8, np.int16),
        (np.int32, np.uint32, np.float32),
        (nl.float8_e4m3, nl.float8_e5m2, nl.bfloat16),
    ],
)
def test_types_are_promoted(one, other, promoted):
    result, _ = run(lambda: stored(nl.ones((2, 2), one) + nl.ones((2, 2), other)))
    assert result.dtype == promoted
    assert (result == 2).all()


def test_the_axes_of_a_view_follow_the_aranges():
    def kernel(x):
        out = nl.ndarray((32, 64), x.dtype, buffer=nl.shared_hbm)
        p, within, window = nl.mgrid[0:64, 0:3, 0:32]
        pooled = nl.max(nl.load(x)[p, 3 * window + within], axis=[1])
        nl.store(out[nl.arange(32)[None, :], P], pooled)
        return out

    check(kernel, X.reshape(64, 32, 3).max(2).T, X)


@pytest.mark.parametrize("single", [8 * nl.arange(1, 2), 8 * nl.arange(4)[1:2]])
def test_an_arange_of_one_element_is_broadcast(single):
    def kernel(x):
        return stored(nl.load(x[P, single[None, :] + nl.arange(8)[None, :]]))

    check(kernel, X[:, 8:16], X)


@pytest.mark.parametrize("keep", [lambda p, f: p < 1, lambda p, f: f == 5])
def test_a_function_of_several_instructions_keeps_to_a_thin_mask(keep):
    def kernel(x):
        tile = nl.full((64, 96), 7, np.float32)
        tile[...] = nl.floor(nl.load(x), mask=keep(P, F))
        return stored(tile)

    check(kernel, np.where(keep(*np.ogrid[:64, :96]), np.floor(X), 7), X)


@pytest.mark.parametrize("rows", [1, 9])
def test_a_masked_variance_has_one_column(rows):
    def kernel(x):
        tile = nl.full((64, 1), 7, np.float32)
        tile[...] = nl.var(nl.load(x), axis=1, mask=(rows > P) & (F < 50))
        return stored(tile)

    check(kernel, np.r_[X[:rows, :50].var(1), [7] * (64 - rows)][:, None], X)


@pytest.mark.parametrize("seed", range(40))
def test_a_mask_keeps_what_numpy_keeps(seed):
    rng = np.random.default_rng(seed)
    shift, last_row = (int(n) for n in rng.integers((-20, 0), (20, 70)))
    step, bound = int(rng.choice([-3, -1, 1, 2])), int(rng.integers(-100, 200))
    compare = rng.choice(["__lt__", "__le__", "__gt__", "__ge__", "__eq__"])

    def mask_of(p, f):
        inside = (f + shift >= 0) & ~(f + shift >= 96)
        return inside & (last_row >= p) & getattr(step * f, compare)(bound)

    def kernel(x):
        tile, mask = nl.full((64, 96), 7, np.float32), mask_of(P, F)
        tile[P, F] = nl.load(x[P, F + shift], mask=mask)
        tile[...] = nl.negative(tile, mask=mask)
        tile += nl.square(tile, mask=mask)
        return stored(tile)

    moved = np.roll(X, -shift, 1)
    check(kernel, np.where(mask_of(*np.ogrid[:64, :96]), moved**2 - moved, 7), X)


def test_every_update_keeps_to_the_mask_of_its_operand():
    def kernel(x):
        tile, given = nl.full((64, 96), 7, np.float32), nl.load(x)
        tile -= nl.exp(given, mask=F < 5)
        tile *= nl.square(given, mask=P < 9)
        tile /= nl.square(given, mask=False)
        tile[:, :32] -= nl.matmul(given[:, :64], given[:, :32], transpose_x=True)
        return stored(tile)

    p, f = np.ogrid[:64, :96]
    expected = (7 - np.exp(X) * (f < 5)) * np.where(p < 9, X**2, 1)
    check(kernel, expected - X[:, :64].T @ X * (f < 32), X, tolerance=1e-4)


@pytest.mark.parametrize("shape", [(64, 96), (64, 8, 12)])
def test_an_update_broadcasts_a_masked_column_or_row(shape):
    def kernel(x):
        tile, given = nl.load(x), nl.load(x)
        folded = tile.reshape(shape)
        folded -= nl.max(given, axis=1, keepdims=True, mask=P < 9)
        tile += nl.exp(given[:1], mask=F < 5)
        return stored(tile)

    p, f = np.ogrid[:64, :96]
    check(kernel, X - X.max(1, keepdims=True) * (p < 9) + np.exp(X[:1]) * (f < 5), X)


def test_a_mask_of_loop_variables_drops_instructions():
    def kernel(x):
        tiles = nl.zeros((4, nl.par_dim(64), 96), np.float32)
        for i in nl.sequential_range(4):
            tiles[i + 1] = nl.add(tiles[i], nl.load(x, mask=i < 3), mask=~np.bool(i >= 3))
        return stored(tiles[3])

    check(kernel, 3 * X, X)
    assert instructions(kernel, X) == {"dma_copy": 4, "tensor_tensor": 3, "memset": 1}


@pytest.mark.parametrize(("rows", "columns"), [(96, 96), (96, 40), (50, 96), (0, 96)])
def test_what_no_matmul_writes_is_zero(rows, columns):
    def kernel(x):
        tile, total = nl.load(x), nl.zeros((96, 96), np.float32, buffer=nl.psum)
        for _ in nl.affine_range(2):
            total += nisa.nc_matmul(tile[rows > F], tile[columns > F])
        return stored(total)

    expected = 2 * X.T @ X
    expected[rows:] = expected[:, columns:] = 0
    check(kernel, expected, X, tolerance=1e-4)


def test_a_matmul_adds_onto_a_bias_and_onto_a_sum_that_was_read():
    def kernel(x):
        tile, total = nl.load(x), nl.zeros((96, 96), np.float32, buffer=nl.psum)
        biased = nl.full((96, 96), 5, np.float32, buffer=nl.psum)
        for _ in range(2):
            total += nisa.nc_matmul(tile, tile)
            biased += nisa.nc_matmul(tile, tile)
            biased += total
        return stored(biased)

    check(kernel, 5 * X.T @ X + 5, X, tolerance=1e-4)


def test_only_live_blocks_take_memory():
    def kernel(x):
        sums = nl.zeros((40, 30, nl.par_dim(96), 96), np.float32, buffer=nl.psum)
        tile, total = nl.load(x), nl.zeros((96, 96), np.float32)
        for i in nl.affine_range(40):
            for j in nl.affine_range(3):
                sums[i, j] += nisa.nc_matmul(tile, tile)
                total += sums[i, j]
        return stored(total / 120)

    check(kernel, X.T @ X, X, tolerance=1e-4)


@pytest.mark.parametrize(
    ("columns", "repeating"), [(500, {"nc_matmul": 1}), (700, {"nc_matmul": 2, "tensor_copy": 2})]
)
def test_a_row_is_repeated_by_a_matmul_and_read_from_psum_if_it_fits_a_bank(columns, repeating):
    def kernel(x, row):
        return stored(nl.load(x) * nl.load(row).broadcast_to(x.shape))

    x, row = RNG.standard_normal((40, columns)), RNG.standard_normal((1, columns))
    check(kernel, x * row, x, row)
    expected = {"dma_copy": 3, "memset": 1, "tensor_tensor": 1, **repeating}
    assert instructions(kernel, x, row) == expected


def test_the_identity_keeps_transpose_mode():
    def kernel(x):
        identity = nl.load(nl.shared_constant(np.identity(64, np.int8), dtype=x.dtype))
        return stored(nisa.nc_matmul(nl.load(x), identity, is_transpose=True))

    check(kernel, X.T, X, arch="trn2", tolerance=0)
    assert "is_transpose" in str(tilewright.compile(nki.jit(kernel)).trace(X))


def test_loop_reduce_folds_into_its_destination():
    def kernel(x):
        tile, peak = nl.load(x), nl.ndarray((64, 8), np.float32)
        total, out = nl.ones((64, 8), np.float32), nl.ndarray((64, 3, 8), np.float32)
        for i in nl.sequential_range(3):
            for j in nl.affine_range(4):
                part = tile[:, nl.ds(32 * i + 8 * j, 8)]
                peak[...] = nl.loop_reduce(part, np.max, loop_indices=[j])
                total = nl.loop_reduce(part, np.add, loop_indices=[i, j])
            out[:, i] = peak
        return stored(out + total.expand_dims(1))

    parts = X.reshape(64, 3, 4, 8)
    check(kernel, parts.max(2) + parts.sum((1, 2))[:, None] + 1, X)


@pytest.mark.parametrize("is_masked", [True, False])
def test_loop_reduce_goes_on_through_a_short_last_step(is_masked):
    def kernel(x):
        tile, total, f = nl.load(x), nl.ndarray((64, 40), np.float32), nl.arange(40)[None, :]
        for i in nl.affine_range(3):
            if is_masked:
                total[...] = nl.loop_reduce(tile[P, 40 * i + f], np.add, [i], mask=40 * i + f < 96)
            else:
                n = min(40, 96 - 40 * i)
                total[:, :n] = nl.loop_reduce(tile[:, nl.ds(40 * i, n)], np.add, [i])
        return stored(total)

    check(kernel, np.pad(X, [(0, 0), (0, 24)]).reshape(64, 3, 40).sum(1), X)


def test_a_tile_of_integers_gathers_and_scatters():
    def kernel(x, ids):
        out, rows = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm), nl.load(ids)
        nl.store(out[rows, F], nl.load(x))
        nl.atomic_rmw(out[rows, F], nl.load(x[rows[P, 0], F]), np.add)
        return out

    ids = RNG.permutation(64).astype(np.int32)
    check(kernel, X[np.argsort(ids)] + X, X, ids)


@pytest.mark.parametrize("writes", [False, True])
def test_a_dynamic_index_finds_a_blocks_initial_value(writes):
    def kernel(x):
        tiles, tile = nl.ones((2, nl.par_dim(64), 96), x.dtype), nl.load(x)
        start, f = nl.full((1, 1), 8, np.int32), nl.arange(8)[None, :]
        if writes:
            nisa.dma_copy(dst=tiles[1][P, start + f], src=tile[P, f])
        else:
            tile[P, f] = nisa.tensor_copy_dynamic_src(tiles[1][P, start + f])
        return stored(tiles[1] if writes else tile)

    ones = np.ones_like(X)
    written, read = np.c_[ones[:, :8], X[:, :8], ones[:, 16:]], np.c_[ones[:, :8], X[:, 8:]]
    check(kernel, written if writes else read, X)


def test_a_skipped_row_keeps_a_blocks_initial_value():
    def kernel(x):
        tiles = nl.ones((2, nl.par_dim(64), 96), x.dtype)
        tiles[1] = nl.load(x[nisa.iota(2 * P, np.int32), F], mode=nisa.oob_mode.skip)
        return stored(tiles[1])

    check(kernel, np.r_[X[::2], np.ones((32, 96))], X)


def test_sparse_products_accumulate_in_psum():
    weights, x = pruned(512, 12, 2, "native", RNG), RNG.standard_normal((512, 20))
    packed = pack(weights, 2, "native")

    def kernel(x, values, tags):
        total, (p, lane, f) = nl.zeros((12, 20), np.float32, nl.psum), nl.mgrid[:128, :2, :20]
        for k in nl.affine_range(2):
            moving, rows = nl.load(x[256 * k + 128 * lane + p, f]), nl.ds(128 * k, 128)
            total += nc_matmul_sparse(moving, nl.load(values[rows]), nl.load(tags[rows]), 2)
        return stored(total)

    arguments = x, packed.values, packed.tags
    check(kernel, weights.T @ x, *arguments, arch="trn2", tolerance=1e-4)
    assert "tensor_tensor" not in instructions(kernel, *arguments, arch="trn2")


@nki.jit
def numbered(x):
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    i, j = nl.program_id(0), nl.program_id(1)
    assert (nl.program_ndim(), nl.num_programs(), nl.num_programs(1)) == (2, 12, 3)
    place = nl.ds(16 * i, 16), nl.ds(32 * j, 32)
    nl.store(out[place], nl.load(x[place]) + (3 * i + j))
    return out


@pytest.mark.parametrize("first", [4, nl.nc(2) * 2, nl.spmd_dim(2, nl.nc(2))])
def test_a_grid_runs_an_instance_at_each_point(first):
    expected = X + np.kron(np.arange(12).reshape(4, 3), np.ones((16, 32)))
    check(numbered[first, 3], expected, X, arch="trn2")
    launch = tilewright.compile(nki.jit(lambda x: numbered[first, 3](x))).trace(X)
    np.testing.assert_allclose(launch.run(X)[0], expected, rtol=1e-6)
    assert ("tilewright.cores" in str(launch)) == (first != 4)


def by_halves(base, idx, pdim_size, fdim_size):
    return pdim_size * (idx[0] % 2), base


def ring(base):
    @ncc.skip_middle_end_transformations
    @nki.jit
    def kernel(x):
        out, shape = nl.ndarray(x.shape, x.dtype, buffer=nl.hbm), (6, nl.par_dim(64), 16)
        a = nl.ndarray(shape, x.dtype, buffer=ncc.sbuf.mod_alloc(base_addr=0, num_free_tiles=(2,)))
        b = nl.ndarray(shape, x.dtype, buffer=ncc.sbuf.alloc(partial(by_halves, base=base)))
        c = nl.ndarray(shape, x.dtype, buffer=ncc.psum.mod_alloc(base_bank=1, num_bank_tiles=(3,)))
        for i in nl.affine_range(6):
            a[i] = nl.load(x[:, nl.ds(16 * i, 16)])
            b[i] = a[i] * 2
            c[i] = a[i] + b[i]
            nl.store(out[:, nl.ds(16 * i, 16)], c[i])
        return out

    return kernel


def test_direct_allocation_places_each_block():
    check(ring(128), 3 * X, X)
    body = tilewright.compile(ring(128)).trace(X).trace.function.body
    places = {
        (tile.name, place.first_partition, place.address)
        for call, _ in calls_in(body)
        for tile in (operand.allocation for operand in call.operands)
        for place in tile.places
    }
    banks = {("%c", 0, 2048 * bank) for bank in (1, 2, 3)}
    assert places == {("%a", 0, 0), ("%a", 0, 64), ("%b", 0, 128), ("%b", 64, 128), *banks}
    with pytest.raises(tilewright.TilewrightError, match=r"needs %a.*overlaps it"):
        ring(0)(X)
    check(ncc.force_auto_alloc(ring(0)), 3 * X, X)


def test_a_loop_counts_its_addresses_only_once():
    def kernel(x):
        address, total = 0, nl.zeros((64, 96), x.dtype)
        for _ in nl.sequential_range(5, directives=ncc.no_reorder()):
            tiles = []
            for _ in nl.static_range(2):
                buffer, address = ncc.sbuf.mod_alloc(base_addr=address), address + 100_000
                tiles.append(nl.ndarray((64, 96), x.dtype, buffer=buffer))
                tiles[-1][...] = nl.load(x)
            total += tiles[0] + tiles[1]
        return stored(total)

    check(kernel, 10 * X, X)


def test_a_sweeps_workers_find_the_same_destinations():
    @nki.jit
    def kernel(x, factor):
        tile = nl.load(x)
        tile[...] = tile * factor
        return stored(tile)

    with ThreadPoolExecutor(1) as thread:
        (row,) = tilewright.sweep(kernel[1], X, grid={"factor": [2]}, executor=thread)
    assert row.profile.figures["instructions"] == 3
    assert row.profile.time_ns == tilewright.compile(kernel).profile(X, 2).time_ns


def test_a_written_argument_is_updated():
    def kernel(x: nt.tensor[64, 96], out: nt.mutable_tensor):
        nl.store(out, nl.load(x) + 1)

    nki.simulate_kernel(kernel, X, out := np.zeros_like(X))
    np.testing.assert_array_equal(out, X + 1)
    with pytest.raises(tilewright.TilewrightError, match=r"\[96, 64\], expected \[64, 96\]"):
        nki.baremetal(kernel)(X.T, out)


def test_a_benchmark_gives_the_modelled_time_and_says_so():
    def kernel(x):
        return stored(nl.load(x) * 2)

    found, expected = [], tilewright.compile(kernel).profile(X).time_ns / 1000
    timers = nki.benchmark(kernel, iters=3), nki.benchmark(warmup=1)(nki.jit(kernel))
    with handling(found.append):
        np.testing.assert_array_equal(timers[0](X), 2 * X)
        assert timers[1][1](nt.tensor[[64, 96], nl.float32]) is None
    for timer in timers:
        assert timer.benchmark_result.nc_latency.get_latency_percentile(99) == expected
    assert ["modelled and not measured" in each.message for each in found] == [True, True]


def test_a_benchmark_gets_the_older_compilers_rewrites():
    def kernel(x):
        tile, out = nl.load(x), nl.ndarray((64, 8, 96), np.float32)
        for i in nl.sequential_range(8):
            out[:, i] = nl.exp(nl.tanh(tile))
        return stored(out)

    (timer := nki.benchmark(kernel))(X)
    assert timer.benchmark_result.profile.time_ns == tilewright.compile(kernel).profile(X).time_ns


def test_the_current_api_has_a_benchmark_too():
    with tilewright.simulate():
        kernel = runpy.run_path(str(EXAMPLE.with_name("scan.py")))
        assert logging.OFF > logging.CRITICAL
    assert not hasattr(logging, "OFF")
    (kernel,) = (each for each in kernel.values() if hasattr(each, "function"))
    x = RNG.random((128, 512), np.float32)
    (timer := tilewright.nki.benchmark(kernel))(x, x)
    assert (
        timer.benchmark_result.profile.time_ns == tilewright.compile(kernel).profile(x, x).time_ns
    )


def test_a_tile_shows_its_values(capsys):
    def kernel(x):
        tiles = nl.full((2, nl.par_dim(1), 2), 4, np.float32)
        print(tiles[1])
        nl.device_print("first", nl.load(x), mask=(P < 1) & (F < 1))
        return x

    run(kernel, X)
    assert "[[4. 4.]]" in (text := capsys.readouterr().out)
    assert f"{X[:1, :1]}" in text


def test_a_tensor_that_shows_no_values_says_why(capsys):
    run(lambda x: print(x[:, :100], nl.zeros((2, nl.par_dim(4), 4), np.float32)), X)
    output = capsys.readouterr().out
    assert "hangs over its tensor's edge" in output
    assert "has a tile for each block" in output


def scales_by_peak(x):
    tile = nl.load(x)
    return stored(tile / float(np.asarray(tile).max()))


def clears_if_large(x):
    if np.asarray(x).max() > 100:
        x[...] = 0


@pytest.mark.parametrize("kernel", [scales_by_peak, clears_if_large])
def test_operators_may_not_depend_on_values(kernel):
    with pytest.raises(tilewright.TilewrightError, match="this depends on the values"):
        run(kernel, X)


@pytest.mark.parametrize("given", [[[1.0]], {}, None, 3], ids=repr)
def test_an_argument_that_is_no_array_is_named(given):
    for kernel in (lambda x: x.shape, lambda x: nl.load(x[:, :])):
        with pytest.raises(tilewright.TilewrightError, match=r"x is .*, expected an array of"):
            run(kernel, given)


def test_a_quotient_is_a_product_with_a_reciprocal_as_on_the_device():
    def kernel(x):
        tile = nl.load(x)
        return [stored(nl.floor(each)) for each in (tile / 41, (tile + 0.5) / 41)]

    x = np.arange(4096, dtype=np.float32).reshape(4, 1024)
    (plain, centred), _ = run(kernel, x)
    np.testing.assert_array_equal(plain, np.floor(x * (np.float32(1) / np.float32(41))))
    assert plain[0, 41] == 0
    np.testing.assert_array_equal(centred, x // 41)


def test_a_product_of_its_own_sum_is_no_reduction():
    def kernel(x):
        total = nisa.nc_matmul(tile := nl.load(x[:, :64]), tile)
        for _ in nl.affine_range(2):
            total += nisa.nc_matmul(tile, total)
        return stored(total)

    (warning,) = run(kernel, X)[1]
    assert "total is read in one and accumulated into in a later one" in warning.message


HEAD = """import neuronxcc.nki as nki
import neuronxcc.nki.isa as nisa
import neuronxcc.nki.language as nl
import numpy as np

def kernel(x):
    out = nl.ndarray(x.shape, x.dtype, buffer=nl.shared_hbm)
    t, p, f = nl.load(x), nl.arange(64)[:, None], nl.arange(96)[None, :]
    blocks = nl.zeros((3, nl.par_dim(64), 96), x.dtype)
"""
FIRST_LINE = HEAD.count("\n") + 1


def diagnostics(command, body):
    lines = [*body.split("\n"), "nl.store(out, t)", "return out"]
    Path("k.py").write_text(HEAD + "".join(f"    {line}\n" for line in lines))
    status, _, errors = command("run", "k.py", "--entry=kernel", "--input=64x96xf32")
    return status, [line for line in errors.splitlines() if line.startswith("k.py:")]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("nl.exp(t, mask=p >= f)", "varies along 2 axes"),
        ("nl.exp(t, mask=(p < 3) | (p > 9))", "a mask made with |"),
        ("nl.exp(t, mask=f != 5)", "leaves out element 5"),
        ("nl.exp(t, mask=p < 3 and f < 3)", "not with 'and'"),
        ("nl.exp(t, mask=t > 0)", "use nl.where"),
        ("nl.exp(t, masks=p < 3)", "unexpected keyword argument 'masks'"),
        ("nl.load(x[p + 9, f], mask=p < 56)", "the index 64 is out of bounds in dimension 0 of x"),
        ("nl.load(x[p, f - 1])", "the index -1 is out of bounds in dimension 1 of x"),
        ("nl.exp(blocks[3])", "the index 3 is out of bounds in dimension 0 of blocks"),
        ("x[p, f // 2]", "no strided view"),
        ("x[p, f * f]", "no strided view"),
        ("x[p, f[:, 5:5]]", "keeps no element"),
        ("x[:, ::0]", "a step other than 0"),
        ("x[p, :]", "dimension 1 with a slice"),
        ("x[nl.arange(8), 0]", "an arange of one dimension"),
        ("x[p, nl.arange(8)[:, None]]", "lengths 64 and 8 lie along the same axis"),
        ("t[f, p]", "expected the first axis, and only that, to walk its partitions"),
        ("nl.exp(blocks)", "index its block dimensions"),
        ("blocks[p, 0, f]", "dimension 0 of blocks is a block dimension"),
        ("t[0 * p, f] = t", "repeats its elements"),
        ("t + nl.transpose(t)", "shapes [64, 96] and [96, 64]"),
        ("nl.store(out, nl.transpose(t))", "value has shape [96, 64], expected [64, 96]"),
        ("nl.store(out.reshape((64, 8, 12)), t.reshape((64, 12, 8)))", "expected [64, 8, 12]"),
        ("t.reshape((64, 8, 12))[...] = t.reshape((64, 12, 8)) * 2", "expected [64, 8, 12]"),
        ("t[...] = x.reshape((96, 64))", "value has shape [96, 64], expected [64, 96]"),
        ("nl.exp(t, mask=2)", "the mask is a value of type int"),
        ("nl.where(p >= f, t, 0.0)", "nisa.affine_select chooses by them"),
        ("nl.sum(t, axis=0)", "use nisa.tensor_partition_reduce"),
        ("nl.load(t)", "expected a tensor in HBM"),
        ("nisa.nc_matmul(t, t, mask=f < 9)", "fits an axis of both operands"),
        ("1 if t > 0 else 2", "asks for the values"),
        ("nki.jit(kernel)[0]", "the grid is [0]"),
    ],
)
def test_a_mistake_is_an_error_at_its_line(command, line, message):
    status, (first, *_) = diagnostics(command, line)
    assert status == 1
    assert message in first
    assert first.startswith(f"k.py:{6 if 'grid' in message else FIRST_LINE}:")


@pytest.mark.parametrize(
    ("body", "name", "accesses"),
    [
        ("t[:, i + 1] = u = t[:, i] * 2", "t", [("written", 1), ("read", 1)]),
        ("u = t[:, i + 1] * 2\n t[:, i] = u", "t", [("read", 1), ("written", 2)]),
        ("nl.store(out[:, 2 * i : 2 * i + 3], t[:, :3])", "out", [("written", 1), ("written", 1)]),
        ("blocks[(i + 1) % 3] = t\n t2 = blocks[i] + 1", "blocks", [("written", 1), ("read", 2)]),
        ("t = t + 1", "t", [("written", 1), ("read", 1)]),
        ("t += blocks[i]\n blocks[i] = t", "t", [("accumulated into", 1), ("read", 2)]),
        (
            "for j in nl.affine_range(4):\n  t[:, 3 * j + 2 * i] = 1",
            None,
            [],
        ),
        (
            "for j in nl.affine_range(4):\n  t[:, 4 * j + 2 * i] = 1",
            "t",
            [("written", 2), ("written", 2)],
        ),
        ("t[:, i::3] = t[:, i::3] * t[:, i::3] + 1", None, []),
        ("t += blocks[i]\n t[...] = nl.add(blocks[i], t)", None, []),
        ("t[...] = t - blocks[i]\n t[...] = nisa.tensor_scalar(t, np.subtract, 1.0)", None, []),
        ("t[...] = t / (blocks[i] + 2)\n t /= 2", None, []),
        ("t[...] = blocks[i] - t", "t", [("read", 1), ("written", 1)]),
        ("t[...] = t - blocks[i]\n t /= 2", "t", [("accumulated into", n) for n in (1, 2)]),
        ("u = nl.zeros((64, 1), x.dtype)\n for j in range(2):\n  u[...] = nl.exp(u)", None, []),
    ],
)
def test_a_broken_promise_of_independence_is_a_warning(command, body, name, accesses):
    status, found = diagnostics(command, f"for i in nl.affine_range(3):\n {body}")
    found = [line for line in found if "remark:" not in line]
    assert status == 0
    if name is None:
        assert found == []
        return
    warning, *notes = found
    assert warning.startswith(f"k.py:{FIRST_LINE}:")
    assert f"affine_range promises independent iterations, but {name} is" in warning
    for note, (action, line) in zip(notes, accesses, strict=True):
        assert note.startswith(f"k.py:{FIRST_LINE + line}:")
        assert note.endswith(f"{action} here")
    _, found = diagnostics(command, f"for i in nl.sequential_range(3):\n {body}")
    assert [line for line in found if "remark:" not in line] == []


def test_a_repair_leaves_the_authors_name_to_the_result(command):
    assert diagnostics(command, "scaled = nl.multiply(t, t[0, :])\nt = scaled")[0] == 0
    text = command("opt", "k.py", "--entry=kernel", "--input=64x96xf32", "-t", "nki-python")[1]
    assert "tensor_tensor(dst=scaled, data1=t, data2=repeated," in text


def test_only_a_translation_is_held_to_the_current_compilers_rules(command):
    assert diagnostics(command, "t[...] = nl.mod(t, 2)") == (0, [])
    _, _, errors = command("opt", "k.py", "--entry=kernel", "--input=64x96xf32", "-t", "nki-python")
    assert f"k.py:{FIRST_LINE}:5: warning: 'nki.tensor_scalar' op has mod" in errors


def test_dependent_iterations_give_the_sequential_values():
    def kernel(x):
        tile = nl.load(x)
        for i in nl.affine_range(95):
            tile[:, i + 1] = tile[:, i] + tile[:, i + 1]
        return stored(tile)

    result, (warning,) = run(kernel, X)
    np.testing.assert_allclose(result, X.cumsum(1), rtol=1e-5, atol=1e-5)
    assert "use nl.sequential_range" in warning.message


def test_instances_that_write_one_place_draw_a_warning():
    _, (warning,) = run(nki.jit(lambda x: stored(nl.load(x)))[2], X)
    assert "a grid promises independent instances, but out is written" in warning.message
