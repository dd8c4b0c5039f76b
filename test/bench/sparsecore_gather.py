"""Gathers 262,144 rows of 128 words on SparseCores, with every check on, against numpy.take."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from harness import Row, medians

import tilewright
from tilewright.support.sources import Source

ROWS, WORDS, TABLE_ROWS = 262_144, 128, 4096
EXAMPLES = Path(__file__).parents[2] / "examples/sparsecore"
CONVERT = "convert-gather-to-sparsecore"


def rows() -> Iterator[Row]:
    kernel = resized("gather", {"8192": ROWS, "to 64": f"to {ROWS // 128}", "over(": "over(core, "})
    loop = resized("gather_loop", {"5000": ROWS, "x96xf32": "x128xi32", "to 96": "to 128"})
    yield measure("gather.mlir over both axes", kernel, "", bar=5)
    yield measure("converted and lowered", loop, f"{CONVERT},sparsecore-lower-pipeline", bar=5)


def resized(name: str, changes: dict[str, object]) -> Source:
    text = (EXAMPLES / f"{name}.mlir").read_text()
    for old, new in changes.items():
        text = text.replace(old, str(new))
    return Source(f"{name}.mlir", text)


def measure(title: str, source: Source, pipeline: str, bar: float) -> Row:
    program = tilewright.compile(source, pipeline, "tpu-7x")
    assert "affine.for" not in str(program)
    rng = np.random.default_rng(0)
    table = rng.integers(2**31, size=(TABLE_ROWS, WORDS), dtype=np.int32)
    ids, out = rng.integers(TABLE_ROWS, size=ROWS, dtype=np.int32), np.ones((ROWS, WORDS), "i4")
    given = ids.reshape(program.module.body.block.first_op.args[1].type.get_shape())

    times = medians(lambda: program.run(table, given, out), lambda: np.take(table, ids, axis=0))
    np.testing.assert_array_equal(out, table[ids])
    return Row(f"SparseCore gather of {ROWS:,} rows, {title}", "numpy.take", *times, bar=bar)
