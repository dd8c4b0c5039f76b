"""Gathers 262,144 rows of 128 words on SparseCores, with every check on, against numpy.take."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from harness import Row, medians

import tilewright
from tilewright.support.sources import Source

ROWS, WORDS, TABLE_ROWS = 262_144, 128, 4096
LOOP = Path(__file__).parents[2] / "examples/sparsecore/gather_loop.mlir"


def rows() -> Iterator[Row]:
    yield measure("as a pipeline", "convert-gather-to-sparsecore")
    yield measure("lowered", "convert-gather-to-sparsecore,sparsecore-lower-pipeline")


def measure(level: str, pipeline: str) -> Row:
    rng = np.random.default_rng(0)
    table = rng.standard_normal((TABLE_ROWS, WORDS), np.float32)
    ids, out = rng.integers(TABLE_ROWS, size=ROWS, dtype=np.int32), np.zeros((ROWS, WORDS), "f4")
    text = LOOP.read_text().replace("5000", str(ROWS)).replace("x96", f"x{WORDS}")
    source = Source(LOOP.name, text.replace("to 96", f"to {WORDS}"))
    program = tilewright.compile(source, pipeline, "tpu-7x")
    assert "affine.for" not in str(program)

    times = medians(lambda: program.run(table, ids, out), lambda: np.take(table, ids, axis=0))
    np.testing.assert_array_equal(out, table[ids])
    return Row(f"SparseCore gather, {ROWS:,} rows, {level}", "numpy.take", *times, bar=5)
