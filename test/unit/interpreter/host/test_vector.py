"""The upstream `vector` ops, against NumPy."""

import numpy as np
import pytest
from sparsecore_programs import compiled, failure

from tilewright import TilewrightError

X = np.random.default_rng(0).standard_normal((4, 6)).astype(np.float32)
M, ROW = "memref<4x6xf32>", "vector<6xf32>"
PRELUDE = f"""%c0 = arith.constant 0 : index %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index %nine = arith.constant 9.0 : f32
  %all = vector.load %x[%c0, %c0] : {M}, vector<4x6xf32>
  %a = vector.extract %all[0] : {ROW} from vector<4x6xf32>
  %b = affine.vector_load %x[%c1 + 1, 0] : {M}, {ROW}
  %two = arith.addi %c1, %c1 : index %mask = vector.create_mask %two : vector<6xi1>"""


def function(lines, out=M):
    return f"func.func @f(%x: {M}, %out: {out}) {{ {PRELUDE}\n{lines}\nreturn }}"


def padded(values, shape):
    return np.pad(
        values, [(0, n - m) for n, m in zip(shape, values.shape, strict=True)], constant_values=9
    )


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (f"vector.broadcast %b : {ROW} to vector<2x6xf32>", X[[2, 2]]),
        ("vector.shape_cast %all : vector<4x6xf32> to vector<3x8xf32>", X.reshape(3, 8)),
        (f"vector.bitcast %a : {ROW} to vector<12xi16>", X[0].view("i2")),
        (f"vector.insert %b, %all[%c1] : {ROW} into vector<4x6xf32>", X[[0, 2, 2, 3]]),
        (f"vector.shuffle %a, %b [7, 0, 5] : {ROW}, {ROW}", X[[2, 0, 0], [1, 0, 5]]),
        (f"vector.fma %a, %b, %a : {ROW}", (X[0].astype("f8") * X[2] + X[0]).astype("f4")),
        (
            f"vector.maskedload %x[%c1, %c4], %mask, %a : {M}, vector<6xi1>, {ROW} into {ROW}",
            np.concatenate([X[1, 4:], X[0, 2:]]),
        ),
        (
            f"vector.transfer_read %x[%c1, %c4], %nine : {M}, vector<4x3xf32>",
            padded(X[1:, 4:], (4, 3)),
        ),
        (
            "vector.transfer_read %x[%c1, %c0], %nine "
            f"{{permutation_map = affine_map<(i, j) -> (j, i)>}} : {M}, vector<2x3xf32>",
            X[1:, :2].T,
        ),
        (
            "vector.transfer_read %x[%c1, %c4], %nine {in_bounds = [true, false], "
            f"permutation_map = affine_map<(i, j) -> (0, i)>}} : {M}, vector<2x3xf32>",
            np.tile(X[1:, 4], (2, 1)),
        ),
    ],
)
def test_ops_that_give_a_vector(line, expected):
    shape = "x".join(map(str, expected.shape)) + ("xf32" if expected.dtype == "f4" else "xi16")
    subscripts = ", ".join(["%c0"] * expected.ndim)
    store = f"vector.store %r, %out[{subscripts}] : memref<{shape}>, vector<{shape}>"
    compiled(function(f"%r = {line}\n{store}", f"memref<{shape}>")).run(X, out := 0 * expected)
    np.testing.assert_array_equal(out, expected)


def test_print(command, tmp_path):
    lines = """%v = arith.constant dense<[[1, -2], [3, 4]]> : vector<2x2xi8>
      vector.print str "mask: " vector.print %mask : vector<6xi1>
      vector.print %nine : f32 punctuation <comma> vector.print %v : vector<2x2xi8>"""
    (tmp_path / "a.mlir").write_text(function(lines))
    expected = "mask: ( 1, 1, 0, 0, 0, 0 )\n9, ( ( 1, -2 ), ( 3, 4 ) )\n"
    assert command("run", "a.mlir") == (0, expected, "")


def test_stores_and_reductions():
    lines = f"""vector.maskedstore %out[%c0, %c4], %mask, %b : {M}, vector<6xi1>, {ROW}
      vector.transfer_write %a, %out[%c1, %c4] : {ROW}, {M}
      affine.vector_store %b, %out[3, 0] : {M}, {ROW}
      %sum = vector.reduction <add>, %a, %nine : {ROW} into f32
      %least = vector.reduction <minimumf>, %b : {ROW} into f32
      memref.store %sum, %out[%c0, %c0] : {M}
      memref.store %least, %out[%c0, %c1] : {M}"""
    compiled(function(lines)).run(X, out := np.zeros_like(X))
    expected = np.zeros_like(X)
    expected[0, 4:], expected[1, 4:], expected[3] = X[2, :2], X[0, :2], X[2]
    expected[0, :2] = sum(X[0], np.float32(9)), X[2].min()
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"%r = vector.load %x[%c4, %c0] : {M}, {ROW}", "out of bounds in dimension 0 of %x"),
        (f"%r = vector.extract %all[%c4] : {ROW} from vector<4x6xf32>", "it reaches [4, 5)"),
        (
            f"%r = vector.transfer_read %x[%c0, %c4], %nine {{in_bounds = [true]}} : {M}, {ROW}",
            "has the index 6 for dimension 1 of %x",
        ),
        (
            f"%r = vector.broadcast %a : {ROW} to vector<5xf32>",
            "expected one that stretches to [5]",
        ),
    ],
)
def test_faults(line, message):
    assert message in failure(function(f"{line} // HERE"), X, X.copy())


def test_an_undefined_vector_is_zeros():
    lines = f"%u = llvm.mlir.undef : {ROW} %r = vector.insert %nine, %u[1] : f32 into {ROW}"
    out = X.copy()
    compiled(function(f"{lines} vector.store %r, %out[%c0, %c0] : {M}, {ROW}")).run(X, out)
    assert out[0].tolist() == [0, 9, 0, 0, 0, 0]


def test_an_extended_op_on_vectors_is_refused():
    lines = """%n = arith.constant dense<3> : vector<2xi32>
    %low, %high = arith.mulsi_extended %n, %n : vector<2xi32>"""
    with pytest.raises(TilewrightError, match="expected scalars"):
        compiled(function(lines)).run(X, X.copy())
