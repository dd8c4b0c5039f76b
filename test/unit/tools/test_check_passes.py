"""`--check-passes` admits the rounding that a pass declares, and no more."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from layers import Layer
from levels import compile_text, normal
from nests import Nest
from products import Product
from xdsl.dialects import affine, arith
from xdsl.dialects.builtin import AffineMapAttr, FloatAttr, bf16, f32
from xdsl.ir.affine import AffineMap
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from tilewright import TilewrightError
from tilewright.dialects import nki
from tilewright.passes.gemm.raise_gemm import RaiseGemm
from tilewright.passes.linalg.linalg_to_nki import ConvertLinalgToNki
from tilewright.passes.rounding import ReorderingPass
from tilewright.tools.checking import reference_runs
from tilewright.tools.checking.passes import check_passes
from tilewright.tools.driver.registry import Registry


def check(text, step, arguments):
    check_passes(
        Registry().context(), compile_text(text).module, [step], None, arguments, None, None
    )


def drop_last_iteration(loop):
    (upper,) = loop.upperBoundMap.data.eval((), ())
    loop.upperBoundMap = AffineMapAttr(AffineMap.constant_map(upper - 1))


@dataclass(frozen=True)
class DropsATile(ConvertLinalgToNki):
    """In the last block of K."""

    def apply(self, ctx, op):
        super().apply(ctx, op)
        loops = (found.parent_op() for found in op.walk() if isinstance(found, nki.NcMatmulOp))
        drop_last_iteration(next(loop for loop in loops if isinstance(loop, affine.ForOp)))


@dataclass(frozen=True)
class RoundsInSecret(ConvertLinalgToNki):
    def apply(self, ctx, op):
        ConvertLinalgToNki(operands="tf32").apply(ctx, op)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stored", "operands", "result", "is_positive"),
    [
        ("f32", "keep", "f32", False),
        ("f32", "keep", "f32", True),
        ("f32", "tf32", "f32", True),
        ("f32", "bf16", "f32", False),
        ("f32", "fp8", "f32", True),
        ("bf16", "keep", "bf16", False),
        ("f16", "keep", "f16", False),
        ("f8E5M2", "keep", "bf16", False),
    ],
)
def test_a_dropped_tile_of_a_long_sum_is_found(stored, operands, result, is_positive, capsys):
    product = Product(3, 5, 100_000, (), (stored, stored, result), ("transposed", "plain", "plain"))
    arguments = product.arguments()
    if is_positive:
        arguments[:2] = map(np.abs, arguments[:2])
    check(product.text(), ConvertLinalgToNki(operands=operands), arguments)
    assert "values within" in capsys.readouterr().out
    with pytest.raises(
        TilewrightError, match=r"changes the values: .* of arg2 differ by more than"
    ):
        check(product.text(), DropsATile(operands=operands), arguments)


def test_rounding_that_is_not_declared_is_found():
    product = Product(3, 5, 1000)
    with pytest.raises(TilewrightError, match="of a run with sums kept wide"):
        check(product.text(), RoundsInSecret(), product.arguments())


@pytest.mark.parametrize("operands", ["bf16", "fp8"])
def test_a_sum_may_round_either_way_on_its_way_into_the_next_product(operands, capsys):
    text = """!m = memref<300x300xf32>
    func.func @chain(%a: !m, %b: !m, %t: !m, %c: !m) {
      linalg.matmul ins(%a, %b : !m, !m) outs(%t : !m)
      linalg.matmul ins(%t, %b : !m, !m) outs(%c : !m)
      return
    }"""
    check(text, ConvertLinalgToNki(operands=operands), list(normal(4, 300, 300)))
    assert "of a run with operands rounded to" in capsys.readouterr().out


def check_layer(layer, result, step):
    module = compile_text(layer.text(result), "bufferize").module
    check_passes(Registry().context(), module, [step], None, layer.inputs, None, None)


def test_a_softmax_of_many_equal_scores_passes(capsys):
    x = (layer := Layer()).argument(8, 700)
    x.values[:, 1:] = 0.25
    check_layer(layer, x.softmax(), ConvertLinalgToNki())
    assert "values within" in capsys.readouterr().out


def test_errors_that_cancel_in_the_first_reference_runs_are_drawn_again(monkeypatch):
    """The two sums are equal, and round differently. The first draw moves both the same way."""
    x = (layer := Layer()).argument(2, 3)
    x.values[:] = [1, 2**-24, 2**-24], [2**-24, 2**-24, 1]
    sums = x.reduce("add", 1)
    result = (sums[1:, :] - sums[:1, :]) * 1024 + 1
    check_layer(layer, result, ConvertLinalgToNki())
    monkeypatch.setattr(reference_runs, "_DRAWS", 1)
    with pytest.raises(TilewrightError, match="1 of the 1 elements"):
        check_layer(layer, result, ConvertLinalgToNki())


@dataclass(frozen=True)
class GatesTooHigh(ConvertLinalgToNki):
    def apply(self, ctx, op):
        (compare,) = (found for found in op.walk() if isinstance(found, arith.CmpfOp))
        compare.parent.insert_op_before(four := arith.ConstantOp(FloatAttr(4, f32)), compare)
        compare.operands[1] = four.result
        super().apply(ctx, op)


def test_a_threshold_that_flips_in_some_elements_does_not_loosen_the_others():
    """The sums are of whole numbers, so some are 0, and flip in a perturbed run."""
    a, b, z = map((layer := Layer()).argument, (64, 100, 64), (100, 48, 48))
    a.values[:], b.values[:] = np.rint(a.values), np.rint(b.values)
    sums = a.dot(b)
    z.values[:] = np.clip(z.values, -1.5, 1.5)
    z.values.flat[sums.values.argmax()] = 100  # So that an output of zeros would not pass.
    zero = layer.constant(0.0).broadcast(sums.shape)
    text = f"stablehlo.compare GT, {sums.name}, {zero.name}, FLOAT"
    result = z.where(layer.emit(text, sums.values > 0, "i1", sums, zero), 0.0)
    check_layer(layer, result, ConvertLinalgToNki())
    with pytest.raises(TilewrightError, match="elements of result0 differ by more than"):
        check_layer(layer, result, GatesTooHigh())


def test_the_last_run_is_kept_if_later_passes_change_nothing():
    product, passes = Product(3, 5, 10), [ConvertLinalgToNki(), DropsAdditions()]
    module = compile_text(product.text()).module
    run = check_passes(Registry().context(), module, passes, None, product.arguments(), None, None)
    assert run.outputs["arg2"].was_written


@dataclass(frozen=True)
class RaisesTooLittle(RaiseGemm):
    def apply(self, ctx, op):
        drop_last_iteration([loop for loop in op.walk() if isinstance(loop, affine.ForOp)][-1])
        super().apply(ctx, op)


def test_a_reordered_sum_is_compared_in_f64(capsys):
    nest = Nest({"i": 4, "j": 5, "k": 300}, has_alpha=True, is_reversed=True, init="beta")
    arguments = nest.arguments(np.random.default_rng(0))
    arguments[:3] = (normal(*given.shape) for given in arguments[:3])
    check(nest.text(), RaiseGemm(), arguments)
    assert "when both programs compute in f64" in capsys.readouterr().out
    with pytest.raises(TilewrightError, match="20 of the 20 elements of arg2 differ"):
        check(nest.text(), RaisesTooLittle(), arguments)


@dataclass(frozen=True)
class ReordersInBf16(ReorderingPass):
    name = "reorders-in-bf16"

    def apply(self, ctx, op):
        returned = op.body.block.first_op.body.block.last_op
        narrow = arith.TruncFOp(returned.operands[0], bf16)
        wide = arith.ExtFOp(narrow, f32)
        returned.parent.insert_ops_before([narrow, wide], returned)
        returned.operands = [wide.result]


def test_a_pass_that_only_reorders_may_not_round_to_a_narrower_type():
    with pytest.raises(TilewrightError, match="brings in 16-bit floats"):
        check("func.func @f(%x: f32) -> f32 { return %x : f32 }", ReordersInBf16(), [1.001])


@dataclass(frozen=True)
class DropsAdditions(ModulePass):
    name = "drop-additions"

    def apply(self, ctx, op):
        for addition in [found for found in op.walk() if isinstance(found, arith.AddfOp)]:
            addition.result.replace_all_uses_with(addition.lhs)


def test_a_pass_that_declares_nothing_must_keep_the_sign_of_zero():
    text = """func.func @f(%x: f32) -> f32 {
      %zero = arith.constant 0.0 : f32
      %y = arith.addf %x, %zero : f32
      return %y : f32
    }"""
    check(text, DropsAdditions(), [1.0])
    with pytest.raises(TilewrightError, match=r"is -0\.0, expected 0\.0"):
        check(text, DropsAdditions(), [-0.0])


@dataclass(frozen=True)
class NarrowsAResult(ModulePass):
    name = "narrows-a-result"

    def apply(self, ctx, op):
        (narrowing,) = (found for found in op.walk() if isinstance(found, arith.TruncFOp))
        Rewriter.replace_value_with_new_type(narrowing.result, bf16)


def test_a_pass_that_changes_only_a_type_is_not_taken_for_idle():
    text = """func.func @f(%x: f32) -> f32 {
      %narrow = arith.truncf %x : f32 to f16
      %wide = arith.extf %narrow : f16 to f32
      return %wide : f32
    }"""
    with pytest.raises(TilewrightError, match=r"is 1\.0, expected 1\.00097"):
        check(text, NarrowsAResult(), [1.001])


def test_a_saturated_epilogue_keeps_room_for_its_own_roundings(command):
    Path("a.mlir").write_text("""
    func.func @f(%a: memref<1x64xf32>, %b: memref<64x2xf32>, %c: memref<1x2xf32>) {
      linalg.matmul ins(%a, %b : memref<1x64xf32>, memref<64x2xf32>) outs(%c : memref<1x2xf32>)
      linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>],
                      iterator_types = ["parallel", "parallel"]} outs(%c : memref<1x2xf32>) {
      ^bb0(%sum: f32):
        %one = math.tanh %sum : f32
        linalg.yield %one : f32
      }
      return
    }""")
    np.save("a.npy", np.ones((1, 64), np.float32))
    np.save("b.npy", np.ones((64, 2), np.float32))
    flags = ["--convert-linalg-to-nki", "--check-passes", "--input=a.npy", "--input=b.npy"]
    assert f"atol {8 * 2.0**-24:.3g} " in command("run", "a.mlir", *flags)[1]
