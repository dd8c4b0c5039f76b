"""Checks the examples beside this file against NumPy, before and after lowering."""

import argparse
from pathlib import Path

import numpy as np
from ml_dtypes import bfloat16

import tilewright

GENERATIONS = ("tpu-v4", "tpu-v5p", "tpu-v6e", "tpu-7x")
LOWER = "sparsecore-lower-pipeline"
FIRST_PASS = {
    "bf16_gather": "sparsecore-pack-gather",
    **dict.fromkeys(
        ("gather_loop", "scatter_loop", "embedding_bag"), "convert-gather-to-sparsecore"
    ),
}
DTYPES = {"i32": np.int32, "f32": np.float32, "bf16": bfloat16}

rng = np.random.default_rng(0)

# Each case adjusts the random arguments, and returns what they must be after the run.


def cumsum(x, sums):
    return [x, x.cumsum(axis=1)]


def add_one(x, y):
    return [x, x + 1]


def gather(table, ids, rows):
    ids[...] = rng.integers(len(table), size=ids.shape)
    ids.flat[:2] = 0, len(table) - 1
    return [table, ids, table[ids.reshape(-1)]]


def scatter(rows, ids, table):
    ids[...] = rng.integers(len(table), size=ids.shape)
    rows[...] = table[ids[0]] + 1
    return scatter_loop(rows, ids, table)


def scatter_loop(rows, ids, table):
    expected = table.copy()
    for row, index in zip(rows, ids.flat, strict=True):
        expected[index] = row
    return [rows, ids, expected]


def histogram(x, counts):
    return [x, [np.bincount(x, minlength=counts.size)]]


def unique(ids, values, count):
    ids[...] = rng.integers(1024, size=ids.shape)
    found = np.unique(ids)
    return [ids, [*found, *values[len(found) :]], [len(found)]]


def sort(keys, result):
    return [keys, np.sort(keys)]


def overlap(table, ids, dense, total):
    return [table, ids, dense, 2 * dense + table[ids]]


def embedding_bag(table, ids, out):
    return [table, ids, table[ids].sum(axis=1)]


CASES = {
    **{case.__name__: case for case in (cumsum, add_one, gather, scatter, histogram, unique, sort)},
    **{case.__name__: case for case in (overlap, scatter_loop, embedding_bag)},
    **dict.fromkeys(("packed_gather", "bf16_gather", "gather_loop"), gather),
}


def random_array(declared):
    dtype, shape = DTYPES[str(declared.element_type)], declared.get_shape()
    values = rng.integers(256, size=shape) if dtype is np.int32 else rng.standard_normal(shape)
    return values.astype(dtype)


def check(name, arch, source=None):
    source = source or Path(__file__).with_name(f"{name}.mlir")
    first = [FIRST_PASS[name]] if name in FIRST_PASS else []
    for passes in (first, [*first, LOWER]):
        program = tilewright.compile(source, ",".join(passes), arch)
        arguments = [random_array(a.type) for a in program.module.body.block.first_op.args]
        expected = [np.array(array) for array in CASES[name](*arguments)]
        program.run(*arguments)
        for found, wanted in zip(arguments, expected, strict=True):
            np.testing.assert_array_equal(found, wanted, f"{name} on {arch}, after {passes}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("arch", nargs="*", help=f"any of {', '.join(GENERATIONS)}; by default all")
    parser.add_argument("--only", choices=CASES, metavar="EXAMPLE", help="check just this one")
    args = parser.parse_args()
    if unknown := set(args.arch) - set(GENERATIONS):
        parser.error(f"{unknown.pop()} is none of {', '.join(GENERATIONS)}")
    for name in [args.only] if args.only else CASES:
        for arch in args.arch or GENERATIONS:
            check(name, arch)
            print(f"{name} on {arch}: equal to NumPy before and after lowering")
