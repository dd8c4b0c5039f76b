"""A random sequence of 20,000 instructions on 128 x 512 tiles, against the same in NumPy.

The operations are the cheapest that NumPy has, and nearly every one has a constant of its own, so
the ratios show our cost for each instruction at its worst.
"""

import random
from collections.abc import Iterator
from functools import cache

import numpy as np
from commands import cost
from harness import Row, medians

import tilewright
from tilewright import nki
from tilewright.nki import isa as nisa
from tilewright.nki import language as nl

COUNT, LIVE, BLOCKS = 20_000, 8, 16
KINDS = ("maximum", "multiply", "add", "relu", "copy", "load", "store")


@cache
def program() -> list[tuple[str, int, int, int, float]]:
    """Each instruction's kind, two of the latest tiles, a block of HBM and a constant."""
    rng = random.Random(0)
    return [
        (rng.choice(KINDS), *rng.choices(range(-LIVE, 0), k=2), rng.randrange(BLOCKS), rng.random())
        for _ in range(COUNT - LIVE)
    ]


@nki.jit
def kernel(x, y):
    """It keeps every tile in its list, so only the simulator can tell that one is dead."""
    tiles = [nl.load(x[block]) for block in range(LIVE)]
    for kind, a, b, block, constant in program():
        if kind == "store":
            nisa.dma_copy(y[block], tiles[a])
            continue
        tile = nl.ndarray((128, 512), nl.float32)
        if kind == "maximum":
            nisa.tensor_tensor(tile, tiles[a], tiles[b], nl.maximum)
        elif kind == "relu":
            nisa.activation(tile, nl.relu, tiles[a], bias=-constant)
        elif kind == "copy":
            nisa.tensor_copy(tile, tiles[a])
        elif kind == "load":
            nisa.dma_copy(tile, x[block])
        else:
            nisa.tensor_scalar(tile, tiles[a], getattr(nl, kind), constant)
        tiles.append(tile)


def in_numpy(x: np.ndarray, y: np.ndarray) -> None:
    tiles = [x[block].copy() for block in range(LIVE)]
    for kind, a, b, block, constant in program():
        if kind == "store":
            y[block] = tiles[a]
            continue
        if kind == "maximum":
            tile = np.maximum(tiles[a], tiles[b])
        elif kind == "relu":
            tile = np.maximum(tiles[a] - constant, 0)
        elif kind in ("copy", "load"):
            tile = (tiles[a] if kind == "copy" else x[block]).copy()
        else:
            tile = getattr(np, kind)(tiles[a], constant)
        tiles = [*tiles[1:], tile]


def rows() -> Iterator[Row]:
    x = np.random.default_rng(0).standard_normal((BLOCKS, 128, 512), np.float32)
    found, expected = np.zeros_like(x), np.zeros_like(x)
    call, profile, baseline = medians(
        lambda: kernel(x, found),
        lambda: tilewright.compile(kernel).profile(x, found),
        lambda: in_numpy(x, expected),
        rounds=3,
    )
    np.testing.assert_array_equal(found, expected)
    work, against = f"{COUNT:,} random instructions", "The same operations in NumPy"
    yield Row(f"{work}: trace, values, checks and fit", against, call, baseline, 25)
    yield Row(f"{work}, with a profile", against, profile, baseline, 75)
    _, peak = cost("run", __file__, *["--input", f"{BLOCKS}x128x512xf32"] * 2, "--profile")
    yield Row(
        "Peak memory of `tilewright-run --profile` on them",
        "The budget",
        peak,
        300e6 / 2**20,
        1,
        "MiB",
    )
