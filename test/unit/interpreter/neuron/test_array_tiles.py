"""Matmuls in row and column tiles of the array."""

import numpy as np
import pytest
from levels import PIPELINES, assert_close, normal
from tracing import diagnostics_of

import tilewright
from tilewright import nki
from tilewright.nki import isa as nisa
from tilewright.nki import language as nl


def four_products(w, x, size, positions, repeats=1):
    weights, inputs = nl.load(w, dtype=nl.float16), nl.load(x, dtype=nl.float16)
    sums = nl.ndarray((128, x.shape[1]), nl.float32, nl.psum)
    for _ in range(repeats):
        for part, position in enumerate(positions):
            columns = nl.ds(32 * part, 32)
            tile = {"tile_position": position, "tile_size": size}
            nisa.nc_matmul(sums[columns], weights[:, columns], inputs, **tile)
    nl.store(y := nl.ndarray(sums.shape, nl.float32, nl.shared_hbm), nl.copy(sums))
    return y


W, X = (normal(64, width).astype(np.float16) for width in (128, 500))
ACROSS = [(0, column) for column in range(0, 128, 32)]


@pytest.mark.parametrize("pipeline", [*PIPELINES, "lower-to-pe"])
@pytest.mark.parametrize(
    ("size", "positions"), [((128, 32), ACROSS), ((64, 64), [(0, 0), (0, 64), (64, 0), (64, 64)])]
)
def test_tiles_give_the_product_and_run_side_by_side(pipeline, size, positions):
    program = tilewright.compile(four_products, pipeline)
    assert_close(*program.run(W, X, size, positions, 2), 2 * W.T.astype(float) @ X)
    apart, together = (
        program.profile(W, X, size, places, 20).running_ns
        for places in (positions, positions[:1] * 4)
    )
    assert together - apart == pytest.approx(3 * 20 * 500 / 2.4, rel=0.02)


@pytest.mark.parametrize("pipeline", ["", "lower-to-bir", "lower-to-pe"])
@pytest.mark.parametrize(
    ("height", "partition", "column", "is_wrong"),
    [(128, 64, 64, False), (64, 0, 64, False), (128, 0, 64, True), (128, 64, 0, True)],
)
def test_a_column_tile_writes_its_own_partitions(pipeline, height, partition, column, is_wrong):
    def kernel(w):
        sums, weights = nl.ndarray((height, 8), nl.float32, nl.psum), nl.load(w)
        tile = {"tile_position": (0, column), "tile_size": (128, 64)}
        nisa.nc_matmul(sums[nl.ds(partition, 8)], weights[:, :8], weights[:, :8], **tile)

    found, _ = diagnostics_of(lambda: tilewright.compile(kernel, pipeline).run(W))
    expected = f"dst starts at partition {partition}, expected {column}"
    assert sum(expected in each.message for each in found) == is_wrong


@pytest.mark.parametrize(
    ("size", "position", "arch", "message"),
    [
        ((128, 32), (0, 0), "trn1", "tile_size has 32 columns, expected 64 or 128 on trn1"),
        ((128, 64), (0, 32), "trn2", "is at column 32, expected 0 or 64 for 64 columns"),
    ],
)
def test_illegal_tiles(size, position, arch, message):
    with pytest.raises(tilewright.TilewrightError, match=message):
        nki.jit(four_products, platform_target=arch)(W, X, size, [position])


def test_the_stationary_tile_must_fit():
    def kernel(w):
        sums, weights = nl.ndarray((128, 128), nl.float32, nl.psum), nl.load(w)
        nisa.nc_matmul(sums, weights, weights, tile_position=(0, 0), tile_size=(128, 64))

    with pytest.raises(tilewright.TilewrightError, match="at most the 64 columns of tile_size"):
        nki.jit(kernel)(W)
