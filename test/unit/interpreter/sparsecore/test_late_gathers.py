"""A gather from an argument is put off, which must not show in any value."""

import numpy as np
import pytest
from sparsecore_programs import compiled, kernel

from tilewright import TilewrightError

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


@pytest.mark.parametrize("given", ["plain", "wider", "transposed", "read-only"])
def test_rows_go_straight_into_an_array_that_is_as_the_kernel_declares(given):
    half = "%half = memref.subview %out[0, 0] [4, 8] [1, 1] : memref<6x8xi32> to memref<4x8xi32>"
    copies = ["%ids to %list", "%table[%list] to %a", "%a to %half"]
    body = "\n".join([half, *(f"sparsecore.sync_copy {copy}" for copy in copies)])
    program = compiled(kernel(ARRAYS.replace("out: memref<4", "out: memref<6"), SCRATCH, body))
    table, ids = np.arange(32, dtype=np.int32).reshape(4, 8), np.int32([3, 0, 0, 2])
    out = np.full((6, 8), -1, "i8" if given == "wider" else "i4", "CF"[given == "transposed"])
    outcome = program.executable().run([table, ids, out])
    assert (2 in outcome.write_backs) == (given in ("plain", "read-only"))
    assert (out == -1).all()
    if given == "read-only":
        out.flags.writeable = False
        with pytest.raises(TilewrightError, match="expected a writable"):
            program.run(table, ids, out)
    else:
        program.run(table, ids, out)
        np.testing.assert_array_equal(out, [*table[ids], *np.full((2, 8), -1)])


@pytest.mark.parametrize("seed", range(6))
def test_small_writes_keep_their_order_among_gathers(seed):
    rng = np.random.default_rng(seed)
    table, ids = rng.integers(99, size=(4, 8), dtype=np.int32), np.int32([3, 0, 0, 2])
    model = (out := np.full((64, 8), -1, np.int32)).copy()
    copies = ["%ids to %list", "%table[%list] to %a", "%table to %b"]
    lines = [f"sparsecore.sync_copy {copy}" for copy in copies]
    for n, (first, near) in enumerate(rng.integers((6, 2), size=(5, 2))):
        part = f"memref<4x8xi32, strided<[8, 1], offset: {8 * first}>>"
        lines += [
            f"%p{n} = memref.subview %out[{first}, 0] [4, 8] [1, 1] : memref<64x8xi32> to {part}",
            f"sparsecore.sync_copy %{'ab'[near]} to %p{n}",
        ]
        model[first : first + 4] = table if near else table[ids]
    arrays = ARRAYS.replace("out: memref<4", "out: memref<64")
    compiled(kernel(arrays, SCRATCH, "\n".join(lines))).run(table, ids, out)
    np.testing.assert_array_equal(out, model)
