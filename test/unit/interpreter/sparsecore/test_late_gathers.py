"""A gather from an argument is put off, which must not show in any value."""

import numpy as np
import pytest
from sparsecore_programs import compiled, kernel

from tilewright import TilewrightError
from tilewright.support.diagnostics import handling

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
    assert (2 in outcome.late_writes([table, ids, out])) == (given in ("plain", "read-only"))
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


def gathering(element, *more):
    """Gathers into `%a`, makes these other copies, and stores `%a` in `%out`."""
    copies = ["%ids to %list", "%table[%list] to %a", *more, "%a to %out"]
    body = "\n".join(f"sparsecore.sync_copy {copy}" for copy in copies)
    return kernel(ARRAYS, SCRATCH, body).replace("4x8xi32", f"4x8x{element}")


@pytest.mark.parametrize("case", ["table written", "file mapped twice", "tf32"])
def test_rows_are_those_that_the_table_had_when_the_run_began(case, tmp_path):
    table, ids = np.arange(32, dtype=np.float32).reshape(4, 8), np.int32([3, 2, 1, 0])
    out, expected = np.zeros_like(table), table[ids]
    if case == "file mapped twice":
        np.save(path := tmp_path / "table.npy", table)
        table, out = np.load(path, "r"), np.asarray(np.load(path, "r+"))
    more = ["%a to %table"] * (case == "table written")
    compiled(gathering("tf32" if case == "tf32" else "f32", *more)).run(table, ids, out)
    np.testing.assert_array_equal(out, expected)


def test_a_strided_write_is_kept_beside_a_gather():
    odd = "memref<4x8xi32, strided<[16, 1], offset: 8>>"
    lines = [
        f"%odd = memref.subview %out[1, 0] [4, 8] [2, 1] : memref<12x8xi32> to {odd}",
        "%end = memref.subview %out[8, 0] [4, 8] [1, 1] : memref<12x8xi32> to "
        "memref<4x8xi32, strided<[8, 1], offset: 64>>",
    ]
    copies = ["%ids to %list", "%table[%list] to %a", "%a to %end", "%table to %b", "%b to %odd"]
    body = "\n".join([*lines, *(f"sparsecore.sync_copy {copy}" for copy in copies)])
    table, ids = np.arange(32, dtype=np.int32).reshape(4, 8), np.int32([3, 2, 1, 0])
    out, expected = np.zeros((2, 12, 8), np.int32)
    expected[1:8:2], expected[8:] = table, table[ids]
    program = compiled(kernel(ARRAYS.replace("out: memref<4", "out: memref<12"), SCRATCH, body))
    program.run(table, ids, out)
    np.testing.assert_array_equal(out, expected)


def test_an_infinity_that_no_argument_held_is_reported():
    rows = np.full((4, 8), np.inf, np.float32).tobytes().hex()
    constant = f'memref.global constant @g : memref<4x8xf32> = dense<"0x{rows}">'
    text = gathering("f32").replace("%table[", "%g[")
    text = text.replace(
        "sparsecore.kernel", "%g = memref.get_global @g : memref<4x8xf32> sparsecore.kernel"
    )
    table, out = np.zeros((2, 4, 8), np.float32)
    with handling((found := []).append):
        compiled(f"{constant}\n{text}").run(table, np.int32([3, 2, 1, 0]), out)
    assert "arg2 holds inf" in str(*found)
