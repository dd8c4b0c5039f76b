"""Products that a long run computes before they are asked for. Here every run counts as long."""

import numpy as np
import pytest
from levels import assert_close, compile_text, normal
from ml_dtypes import bfloat16
from products import Product

import tilewright.nki.isa as nisa
import tilewright.nki.language as nl
from tilewright import nki
from tilewright.frontend.sparse_layer import sparse_layer
from tilewright.hardware.neuron.packing import pack
from tilewright.interpreter.neuron import products
from tilewright.interpreter.neuron.factors import Factors
from tilewright.tools.run import main

K, M, N, TILES = 96, 40, 56, 5


@pytest.fixture
def widths(monkeypatch):
    """How many tiles of M each product had."""
    found, product = [], Factors.product
    monkeypatch.setattr(products, "_WARM_UP", 0)
    monkeypatch.setattr(products, "_SMALLEST", 0)
    monkeypatch.setattr(products, "_WASTE", 100)
    monkeypatch.setattr(
        Factors, "product", lambda self, tiles=1: found.append(tiles) or product(self, tiles)
    )
    return found


@nki.jit
def in_order(a, b, order, changed=None):
    """Multiplies these tiles of `a`, and doubles one operand after the second."""
    tiles = {"a": nl.load(a), "b": nl.load(b)}
    result = nl.ndarray((len(order), M, N), nl.float32, nl.shared_hbm)
    for turn, tile in enumerate(order):
        sums = nl.ndarray((M, N), nl.float32, nl.psum)
        for k in range(a.shape[1]):
            nisa.nc_matmul(sums, tiles["a"][:, k, nl.ds(tile * M, M)], tiles["b"][:, k, :])
        if changed and turn == 1:
            nisa.tensor_scalar(tiles[changed], tiles[changed], nl.multiply, 2.0)
        nl.store(result[turn], nl.copy(sums))
    return result


@pytest.mark.parametrize("changed", [None, "a", "b"])
@pytest.mark.parametrize("order", [range(TILES), [0, 2, 2, 4, 1, 0, 3]])
@pytest.mark.parametrize("depth", [1, 3, 10])
def test_a_product_is_that_of_the_operands_when_its_matmul_ran(widths, depth, order, changed):
    a, b = normal(K, depth, TILES * M + 7), normal(K, depth, N, seed=1)
    whole = np.einsum("pkm,pkn->mn", a, b, dtype=np.float64)
    expected = np.stack([whole[tile * M : (tile + 1) * M] for tile in order])
    expected[2:] *= 2 if changed else 1
    assert_close(in_order(a, b, order, changed), expected)
    assert max(widths) == TILES


def test_unwritten_tiles_are_not_computed_ahead(widths):
    @nki.jit
    def kernel(a, b):
        weights, sums = nl.ndarray((K, 2 * M), a.dtype), nl.ndarray((M, N), nl.float32, nl.psum)
        nisa.dma_copy(weights[:, :M], a)
        nisa.nc_matmul(sums, weights[:, :M], nl.load(b))
        nl.store(result := nl.ndarray((M, N), nl.float32, nl.shared_hbm), nl.copy(sums))
        return result

    a, b = normal(K, M), normal(K, N, seed=1)
    assert_close(kernel(a, b), a.astype(np.float64).T @ b)
    assert widths == [1]


def test_tiles_that_nothing_asks_for_cost_a_bounded_share(widths, monkeypatch):
    monkeypatch.setattr(products, "_WASTE", 1 / 8)
    in_order(normal(K, 1, TILES * M), normal(K, 1, N), [0] * 64)
    assert 64 < sum(widths) <= 72


@pytest.mark.parametrize("pipeline", ["", "lower-to-bir"])
@pytest.mark.parametrize("ratio", [2, 3, 4])
def test_sparse_products_take_only_the_elements_that_their_tags_pick(widths, ratio, pipeline):
    rng, k = np.random.default_rng(ratio), 256 * ratio
    w = rng.integers(1, 9, (k, 384)).astype(np.float32)
    w *= (rng.random((k // (4 * ratio), 4 * ratio, 384)).argsort(axis=1) < 4).reshape(w.shape)
    x, y = rng.integers(-8, 9, (k, N)).astype(np.float32), np.zeros((384, N), np.float32)
    expected, packed = w.T @ x, pack(w, ratio)
    x[5, 7], expected[:, 7] = np.inf, np.where(w[5], np.inf, expected[:, 7])
    compile_text(sparse_layer(packed, N), pipeline).run(x, packed.values, packed.tags, y)
    np.testing.assert_array_equal(y, expected)
    assert max(widths) > 1


def test_tags_for_another_ratio_are_not_computed_ahead(widths):
    @nki.jit
    def kernel(values, tags, x):
        values, tags = nl.load(values), nl.load(tags)
        moving = nl.load(x.reshape((128, 2, N)))
        sums = nisa.nc_matmul_sparse(moving, values[:, :M], tags[:, : M // 4], 2)
        nl.store(result := nl.ndarray((M, N), nl.float32, nl.shared_hbm), nl.copy(sums))
        return result

    # Tag 0 picks the first row of its group in the first quadrant; tag 15 needs a ratio of 4.
    tags = np.tile(np.repeat(np.uint16([0, 0xFFFF]), M // 4), (128, 1))
    values, x = (np.rint(4 * normal(*shape)).astype(bfloat16) for shape in ((128, 2 * M), (256, N)))
    picked = x[np.arange(128) % 32 * 2].astype(np.float32)
    np.testing.assert_array_equal(kernel(values, tags, x), values[:, :M].astype("f4").T @ picked)


@pytest.mark.slow
def test_a_check_of_passes_joins_only_along_k(widths, tmp_path):
    (path := tmp_path / "product.mlir").write_text(
        Product(1024, 2048, 256, elements=("bf16", "bf16", "f32")).text()
    )
    assert main([str(path), "-p", "lower-to-bir", "--check-passes"]) == 0
    assert set(widths) == {1}
    assert main([str(path), "-p", "lower-to-bir"]) == 0
    assert max(widths) > 1
