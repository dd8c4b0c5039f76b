"""Where NaNs, infinities and wrong elements come from."""

from pathlib import Path

import numpy as np
import pytest
from levels import PIPELINES
from tracing import compile_python, diagnostics_of, kernel_text

RANDOM = np.random.default_rng(0)
ROWS = """
y = nl.ndarray(x.shape, x.dtype, nl.shared_hbm)
for i in range(0, x.shape[0], 8):
    t = nl.load(x[i : min(i + 8, x.shape[0])])
    {}
    nl.store(y[i : i + t.shape[0]], t)
return y
"""


def over_rows(*lines):
    return kernel_text(ROWS.format("\n    ".join(lines)))


def warnings_of(text, *arrays, pipeline=""):
    """Each as the text of its line, its message and its notes."""
    found, _ = diagnostics_of(lambda: compile_python(text, pipeline).run(*arrays))
    lines = text.splitlines()
    return [(lines[d.location.line - 1].strip(), d.message, d.notes) for d in found]


def positive(rows=28):
    return RANDOM.uniform(1, 2, (rows, 6)).astype(np.float32)


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_a_nan_is_traced_to_its_line_iteration_element_and_operands(pipeline):
    (x := positive())[19, 4] = 0
    text = over_rows("q = nl.reciprocal(t)", "r = nl.multiply(t, q)", "t = nl.add(r, nl.sum(r, 1))")
    ((line, message, _),) = warnings_of(text, x, pipeline=pipeline)
    assert line == "r = nl.multiply(t, q)"
    for part in (
        "makes NaN at [3, 4] in %r",
        "data1 = 0, data2 = inf",
        "i = 16)",
        "result0, first at [19, 0]",
    ):
        assert part in message


def test_an_iteration_that_is_not_rolled_has_its_index():
    (x := positive())[26, 1] = 0
    ((_, message, _),) = warnings_of(over_rows("t = nl.reciprocal(t)"), x)
    assert "makes inf at [2, 1]" in message
    assert "(at i = 24)" in message


MASK = "nisa.affine_select(t, [[-1, 6]], 1, t, float('-inf'), nl.greater_equal, offset={})"
SOFTMAX = ("e = nl.exp(nl.subtract(t, nl.max(t, 1)))", "t = nl.divide(e, nl.sum(e, 1))")


def test_a_mask_draws_nothing_and_does_not_take_the_blame():
    assert warnings_of(over_rows(MASK.format(0), *SOFTMAX), positive()) == []
    (x := positive())[9, 0] = 200
    reduce = "nisa.activation_reduce(t, nl.exp, t, nl.add, s := nl.ndarray((len(t), 1), x.dtype))"
    text = over_rows(MASK.format(0), reduce, "t = nl.add(nl.zeros_like(t), s)")
    ((line, message, _),) = warnings_of(text, x)
    assert (line, "makes inf at [1, 0]" in message) == (reduce, True)


def test_a_row_that_is_all_masked_names_the_mask_too():
    ((line, message, notes),) = warnings_of(over_rows(MASK.format(-1), *SOFTMAX), positive())
    assert (line, "makes NaN at [0, 0]" in message) == (SOFTMAX[0], True)
    assert "'nki.affine_select' op makes -inf" in notes[0].message


def test_what_an_input_held_draws_nothing():
    (x := positive())[3, 3], x[12, 0] = np.nan, np.inf
    assert warnings_of(over_rows("t = nl.multiply(t, 4)"), x) == []
    x[20, 5] = 1e38
    ((_, message, _),) = warnings_of(over_rows("t = nl.multiply(t, 4)"), x)
    assert "first at [20, 5]" in message


@pytest.mark.parametrize("pipeline", ["", "lower-to-pe"])
def test_an_overflow_is_followed_through_a_matmul(pipeline):
    (x := positive(8))[2, 3] = 1e5
    body = """
    h = nl.load(x, dtype=nl.float16)
    x[:6] = nl.copy(nl.matmul(h, nl.ones((8, 6), h.dtype), transpose_x=True))
    """
    ((line, message, _),) = warnings_of(kernel_text(body), x, pipeline=pipeline)
    assert line.startswith("h = nl.load")
    assert "makes inf at [2, 3] in %h (f16), from src = 100000" in message


def test_the_summary_counts_nans_and_the_host_is_not_silent(command):
    Path("f.mlir").write_text("""func.func @f(%x: memref<4xf32>) {
      affine.for %i = 0 to 4 {
        %v = affine.load %x[%i] : memref<4xf32>
        %r = math.sqrt %v : f32
        affine.store %r, %x[%i] : memref<4xf32>
      }
      return
    }""")
    np.save("x.npy", np.float32([4, 9, -1, 1]))
    status, output, errors = command("run", "f.mlir", "--input", "x.npy")
    assert (status, output) == (0, "arg0: 4xf32, with 1 NaN, and the rest from 1 to 3\n")
    assert "f.mlir:4:9: warning: 'math.sqrt' op makes NaN, from -1 (at %i = 2); it" in errors


@pytest.mark.parametrize("pipeline", ["", "lower-to-bir"])
def test_a_failed_expectation_names_the_rows_the_tile_and_the_lines(command, pipeline):
    Path("k.py").write_text(text := over_rows("t = nl.multiply(t, 3 if i == 8 else 2)"))
    np.save("x.npy", x := positive(40))
    np.save("y.npy", np.hstack([2 * x[:, :4], x[:, 4:] * (2 + (np.arange(40) // 8 == 1))[:, None]]))
    flags = ("--input", "x.npy", "--expect", "result0=y.npy", "-p", pipeline)
    status, _, errors = command("run", "k.py", *flags)
    store, multiply = (1 + text[: text.index(each)].count("\n") for each in ("nl.store", "nl.mul"))
    assert status == 1
    assert "the wrong elements lie in rows 8 to 15, and in columns 0 to 3" in errors
    assert f"k.py:{store}:9: note: " in errors
    assert "wrote them last, in 1 of its 5 tiles: [8:16, 0:6] from %t" in errors
    assert f"k.py:{multiply}:13: note: " in errors
    assert pipeline or "computed them (at i = 8)" in errors
