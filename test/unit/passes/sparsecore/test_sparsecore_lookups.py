"""`convert-gather-to-sparsecore` against NumPy."""

import re

import numpy as np
import pytest
from ml_dtypes import bfloat16
from sparsecore_programs import LOWER, compiled, failure, with_remarks

CONVERT = "convert-gather-to-sparsecore"
DTYPES = {"f32": "f4", "f64": "f8", "i32": "i4", "i8": "i1", "bf16": bfloat16}
rng = np.random.default_rng(0)


def nest(body, **shapes):
    """A function of these memrefs, in which `for`, `load` and `store` have short forms."""
    types = {
        name: "index" if shape == "index" else f"memref<{shape}>" for name, shape in shapes.items()
    }
    body = re.sub(r"for (\w+) < (\S+)", r"affine.for %\1 = 0 to \2", body)

    def access(match):
        dialect = "memref" if "%row" in match[3] or "%p" in match[3] else "affine"
        return f"{dialect}.{match[1]}%{match[2]}[{match[3]}] : {types[match[2]]}"

    body = re.sub(r"(load |store %\w+, )(\w+)\[(.*?)\]", access, body)
    index = shapes["ids"].rpartition("x")[2] if "index" not in shapes["ids"] else None
    cast = f"arith.index_cast %id : {index} to index" if index else "arith.addi %id, %c0 : index"
    arguments = ", ".join(f"%{name}: {declared}" for name, declared in types.items())
    return (
        f"func.func @f({arguments}) {{\n"
        "%c0 = arith.constant 0 : index %c1 = arith.constant 1 : index\n"
        f"{body.replace('ROW', f'%row = {cast}')}\nreturn }}"
    )


def data(element, *shape):
    return (rng.standard_normal(shape) * 30).astype(DTYPES[element])


def check(text, arrays, written, expected, options=""):
    program, remarks = with_remarks(text, f"{CONVERT}{options},{LOWER}", "tpu-v6e")
    function = program.module.body.block.first_op
    assert remarks == []
    assert not [op for op in function.body.ops if op.regions and op.name != "sparsecore.kernel"]
    given = [np.array(array) for array in arrays]
    program.run(*given)
    np.testing.assert_array_equal(given[written], expected)


GATHER = """for i < {n} {{ %id = load ids[%i] ROW
  for j < {d} {{ %x = load table[%row, %j] store %x, out[%i, %j] }} }}"""
SCATTER = (
    "for j < {d} {{ for i < {n} {{ %id = load ids[%i] ROW "
    "%x = load out[%i, %j] store %x, table[%row, %j] }} }}"
)


def moving(template, element, index, rows, n, d, is_dynamic=False):
    r, count, width = "???" if is_dynamic else (rows, n, d)
    shapes = {
        "table": f"{r}x{width}x{element}",
        "ids": f"{count}x{index}",
        "out": f"{count}x{width}x{element}",
    }
    body = template.format(n=n, d=d)
    if is_dynamic:
        sizes = f"%n = memref.dim %ids, %c0 : memref<{shapes['ids']}> "
        sizes += f"%d = memref.dim %out, %c1 : memref<{shapes['out']}>"
        body = sizes + template.format(n="%n", d="%d")
    return nest(body, **shapes), [
        data(element, rows, d),
        rng.integers(rows, size=n),
        data(element, n, d),
    ]


SIZES = [
    ("f32", "i32", 50, 133, 7, False),
    ("i32", "i64", 9, 1, 1, False),
    ("f32", "i32", 9, 0, 3, False),
    ("f64", "index", 33, 70, 3, False),
    ("bf16", "i32", 31, 45, 6, False),
    ("f32", "i32", 5, 9, 2500, False),
    ("f32", "i64", 40, 130, 260, True),
]


@pytest.mark.parametrize("sizes", [*SIZES, ("i8", "i32", 11, 40, 5, False)])
def test_gather(sizes):
    text, (table, ids, out) = moving(GATHER, *sizes)
    check(text, [table, ids, out], 2, table[ids])


@pytest.mark.parametrize("sizes", [*SIZES, ("i32", "i32", 70_000, 90, 1, False)])
def test_the_last_row_of_a_scatter_wins(sizes):
    text, (table, ids, rows) = moving(SCATTER, *sizes)
    ids[-3:], expected = ids[:3], table.copy()
    for index, row in zip(ids, rows, strict=True):
        expected[index] = row
    check(text, [table, ids, rows], 0, expected)


@pytest.mark.parametrize("count", [400, 403])
def test_a_gather_of_several_windows_each_before_lowering(count):
    text, (table, ids, out) = moving(GATHER, "f32", "i32", 50, count, 3)
    compiled(text, CONVERT + "{window=4}").run(table, ids, out)
    np.testing.assert_array_equal(out, table[ids])


def test_unique_indices_is_a_promise_that_the_interpreter_checks():
    text, (table, _, rows) = moving(SCATTER, "f32", "i32", 90, 70, 3)
    ids, expected = rng.permutation(90)[:70], table.copy()
    expected[ids] = rows
    check(text, [table, ids, rows], 0, expected, "{unique-indices}")
    ids[0], marked = ids[-1], text.replace("\nreturn", " // HERE\nreturn")
    assert "another value" in failure(
        marked, table, ids, rows, pipeline=CONVERT + "{unique-indices}"
    )
    ids[0] = 90
    assert "has the index 90" in failure(marked, table, ids, rows, pipeline=CONVERT)


def test_a_scatter_add_needs_the_promise():
    add = "%y = load table[%row, %j] %z = arith.addf %y, %x : f32 store %z"
    text, (table, _, rows) = moving(SCATTER.replace("store %x", add), "f32", "i32", 90, 70, 3)
    ids, expected = rng.permutation(90)[:70], table.copy()
    expected[ids] += rows
    check(text, [table, ids, rows], 0, expected, "{unique-indices}")
    assert "set unique-indices" in with_remarks(text, CONVERT)[1][0]


def test_gathers_with_other_subscripts():
    table, ids, out = data("f32", 20, 12), rng.integers(20, size=(3, 14)), data("f32", 3, 14, 12)
    batched = """for b < 3 { for t < 14 { %id = load ids[%b, %t] ROW for h < 3 { for j < 4 {
      %c = affine.apply affine_map<(h, j) -> (4 * h + j)>(%h, %j)
      %x = load table[%row, %c] store %x, out[%b, %t, %h * 4 + %j] } } } }"""
    text = nest(batched, table="20x12xf32", ids="3x14xi32", out="3x14x12xf32")
    check(text, [table, ids, out], 2, table[ids])

    sliced = """affine.for %i = 2 to 14 step 3 { %id = load ids[1, %i] ROW affine.for %j = 1 to 4 {
      %c = affine.apply affine_map<(j) -> (j + 5)>(%j)
      %x = load table[%c, %row] store %x, out[%j, 2, %i - 2] } }"""
    out, expected = (zeros := np.zeros((4, 3, 12), "f4")), zeros.copy()
    expected[1:, 2, ::3] = table.T[6:9, ids[1, 2::3]]
    check(
        nest(sliced, table="12x20xf32", ids="3x14xi32", out="4x3x12xf32"),
        [table.T, ids, out],
        2,
        expected,
    )

    flat = """scf.parallel (%i, %j) = (%c0, %c0) to (%n, %d) step (%c1, %c1) {
      %p = arith.addi %i, %c0 : index %id = load ids[%p] ROW
      %a = arith.muli %row, %d : index %p_from = arith.addi %a, %j : index %x = load table[%p_from]
      %b = arith.muli %i, %d : index %p_to = arith.addi %b, %j : index store %x, out[%p_to] }"""
    text = nest(flat, table="?xf32", ids="?xi32", out="?xf32", n="index", d="index")
    check(text, [table.ravel(), ids.ravel(), np.zeros(504, "f4"), 42, 12], 2, table[ids].ravel())


def test_tiled_loops():
    ends = "affine_map<(d) -> (d)>(%{0}{0}) to min affine_map<(d) -> (d + {1}, {2})>(%{0}{0})"
    tiles = "affine.for %ii = 0 to 70 step 32 { affine.for %jj = 0 to 6 step 3 {"
    body = SCATTER.replace("for j < {d}", f"affine.for %j = {ends.format('j', 3, 6)}")
    body = body.replace("for i < {n}", f"affine.for %i = {ends.format('i', 32, 70)}")
    text, (table, ids, rows) = moving(
        f"{tiles.replace('{', '{{')} {body} }}}} }}}}", "f32", "i32", 9, 70, 6
    )
    expected = table.copy()
    for index, row in zip(ids, rows, strict=True):
        expected[index] = row
    check(text, [table, ids, rows], 0, expected)


def test_a_loop_over_tables_stays_around_the_kernel():
    body = """for t < 2 { for i < 9 { %id = load ids[%t, %i] ROW
      %x = load table[%t, %row] store %x, out[%t, %i] } }"""
    program, remarks = with_remarks(
        nest(body, table="2x5xf32", ids="2x9xi32", out="2x9xf32"), CONVERT
    )
    table, ids, out = data("f32", 2, 5), rng.integers(5, size=(2, 9)), data("f32", 2, 9)
    program.run(table, ids, out)
    np.testing.assert_array_equal(out, np.take_along_axis(table, ids, axis=1))
    assert (remarks, str(program).count("affine.for")) == ([], 1)


TERM = "%id = load ids[%b, %k] ROW %x = load table[%row, %j]"
ADD = "%old = load out[%b, %j] %new = arith.addf %old, %x : f32 store %new, out[%b, %j]"
CLEAR = "%zero = arith.constant 0.0 : f32 store %zero, out[%b, %j]"


def in_order(start, terms):
    for term in terms:
        start = start + term
    return start


@pytest.mark.parametrize(
    ("body", "clears"),
    [
        (f"for b < 37 {{ for k < 3 {{ for j < 5 {{ {TERM} {ADD} }} }} }}", False),
        (f"for k < 3 {{ for j < 5 {{ for b < 37 {{ {TERM} {ADD} }} }} }}", False),
        (f"for b < 37 {{ for j < 5 {{ {CLEAR} for k < 3 {{ {TERM} {ADD} }} }} }}", True),
        (
            f"for b < 37 {{ for j < 5 {{ {CLEAR} }} "
            f"for k < 3 {{ for j < 5 {{ {TERM} {ADD} }} }} }}",
            True,
        ),
        (
            f"for j < 5 {{ for b < 37 {{ {CLEAR} }} }} "
            f"for b < 37 {{ for k < 3 {{ for j < 5 {{ {TERM} {ADD} }} }} }}",
            True,
        ),
    ],
)
def test_bags_that_add_in_memory(body, clears):
    table, ids, out = data("f32", 20, 5), rng.integers(20, size=(37, 3)), data("f32", 37, 5)
    text = nest(body, table="20x5xf32", ids="37x3xi32", out="37x5xf32")
    check(text, [table, ids, out], 2, in_order(0 if clears else out, table[ids.T]))


def test_a_fill_that_reaches_past_the_bags_stays():
    fill = CLEAR.replace("%b, %j", "0, %j + %k")
    bags = f"for b < 1 {{ for k < 3 {{ for j < 2 {{ {TERM} {ADD} }} }} }}"
    body = f"for j < 2 {{ for k < 2 {{ {fill} }} }} {bags}"
    text = nest(body, table="20x2xf32", ids="1x3xi32", out="1x3xf32")
    table, ids, out = data("f32", 20, 2), rng.integers(20, size=(1, 3)), data("f32", 1, 3)
    compiled(text, CONVERT, "tpu-v6e").run(table, ids, out)
    np.testing.assert_array_equal(out[0], [*in_order(0, table[ids[0]]), 0])


def test_a_mean_of_bf16_rows_summed_in_f32_over_more_than_one_gather():
    body = f"""%zero = arith.constant 0.0 : f32 for b < 2 {{ for j < 6 {{
      %sum = for k < 150 iter_args(%s = %zero) -> (f32) {{ {TERM}
        %wide = arith.extf %x : bf16 to f32
        %more = arith.addf %wide, %s : f32 affine.yield %more : f32 }}
      %n = arith.constant 150.0 : f32 %mean = arith.divf %sum, %n : f32
      %narrow = arith.truncf %mean : f32 to bf16 store %narrow, out[%b, %j] }} }}"""
    table, ids, out = data("bf16", 21, 6), rng.integers(21, size=(2, 150)), data("bf16", 2, 6)
    expected = (in_order(0, table[ids.T].astype("f4")) / np.float32(150)).astype(bfloat16)
    text = nest(body, table="21x6xbf16", ids="2x150xi64", out="2x6xbf16")
    check(text, [table, ids, out], 2, expected)


@pytest.mark.parametrize(("op", "fold"), [("maxnumf", np.fmax), ("minimumf", np.minimum)])
def test_a_bag_of_extremes_treats_nan_as_its_loops_do(op, fold):
    body = f"""%zero = arith.constant 0.0 : f32 for b < 9 {{ for j < 6 {{
      %best = for k < 3 iter_args(%s = %zero) -> (f32) {{ {TERM}
        %more = arith.{op} %x, %s : f32 affine.yield %more : f32 }}
      store %best, out[%b, %j] }} }}"""
    table, ids, out = data("f32", 21, 6), rng.integers(21, size=(9, 3)), data("f32", 9, 6)
    table[::3, ::2], table[1::5] = np.nan, -np.inf
    text = nest(body, table="21x6xf32", ids="9x3xi32", out="9x6xf32")
    check(text, [table, ids, out], 2, fold.reduce(table[ids.T], initial=0))


def test_weighted_bags_of_different_sizes():
    body = f"""for b < %n {{ %first = load offsets[%b] %end = load offsets[%b + 1]
      scf.for %p = %first to %end step %c1 {{ %id = load ids[%p] ROW %w = load weights[%p]
        for j < %d {{ %y = load table[%row, %j] %x = arith.mulf %w, %y : f32 {ADD} }} }} }}"""
    shapes = {"table": "?x?xf32", "ids": "?xi32", "out": "?x?xf32", "weights": "?xf32"}
    text = nest(body, **shapes, offsets="?xindex", n="index", d="index")
    offsets = np.cumsum([2, 0, 3, 140, 1, 0, *[2] * 8])
    table, out, weights = data("f32", 20, 260), data("f32", 13, 260), data("f32", offsets[-1])
    terms = weights[:, np.newaxis] * table[ids := rng.integers(20, size=offsets[-1])]
    expected = [in_order(out[b], terms[offsets[b] : offsets[b + 1]]) for b in range(13)]
    check(text, [table, ids, out, weights, offsets, 13, 260], 2, expected)


@pytest.mark.parametrize(("arch", "subcores"), [("tpu-v4", 64), ("tpu-7x", 32)])
@pytest.mark.parametrize("count", [8 * 51 + 1, 8 * 64, 8 * 127 + 5])
def test_every_subcore_is_within_a_window_of_an_equal_share(arch, subcores, count):
    text, arrays = moving(GATHER, "f32", "i32", 50, count, 3)
    profile = compiled(text, f"{CONVERT}{{window=8}},{LOWER}", arch).profile(*arrays)
    (work,) = profile.figures["timeline"]
    rows = np.array([subcore["rows_gathered"] for subcore in work["subcores"]])
    assert (len(rows), rows.sum(), profile.advice) == (subcores, count, [])
    assert np.abs(rows - count / subcores).max() < 8


def test_loops_are_timed_on_the_tensorcore():
    text, arrays = moving(GATHER, "f32", "i32", 500, 40, 3)
    profile = compiled(text).profile(*arrays)
    assert profile.hbm_bytes == 40 * (4 + 2 * 3 * 4)
    assert profile.bottleneck == "TensorCore memory bandwidth"
