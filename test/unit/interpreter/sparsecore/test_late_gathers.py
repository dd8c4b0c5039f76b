"""A gather from an argument is put off, which must not show in any value."""

import numpy as np
import pytest
from sparsecore_programs import compiled, kernel

ARRAYS = "%table: memref<4x8xi32>, %ids: memref<4xi32>, %out: memref<4x8xi32>"
SCRATCH = '%list: memref<4xi32, "vmem">, %a: memref<4x8xi32, "vmem">, %b: memref<4x8xi32, "vmem">'
NAMES = ("table", "out", "a", "b")


@pytest.mark.parametrize("seed", range(8))
def test_any_copies_and_gathers_agree_with_numpy(seed):
    rng = np.random.default_rng(seed)
    table, out = rng.integers(99, size=(2, 4, 8), dtype=np.int32)
    ids = rng.integers(4, size=4, dtype=np.int32)
    model = {"table": table.copy(), "out": out.copy(), "a": table[ids], "b": out[ids]}
    copies = ["%ids to %list", "%table[%list] to %a", "%out[%list] to %b"]
    for _ in range(6):
        far, near = rng.choice(NAMES[:2]), rng.choice(NAMES[2:])
        if rng.integers(3):
            copies.append(f"%{near} to %{far}")
            model[far] = model[near]
        else:
            copies.append(f"%{far}[%list] to %{near}")
            model[near] = model[far][ids]
    body = "\n".join(f"sparsecore.sync_copy {copy}" for copy in copies)
    compiled(kernel(ARRAYS, SCRATCH, body)).run(table, ids, out)
    np.testing.assert_array_equal([table, out], [model["table"], model["out"]])
