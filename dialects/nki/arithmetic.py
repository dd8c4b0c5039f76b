"""The instructions that compute on the Vector, Scalar and GpSimd engines."""

from xdsl.irdl import irdl_op_definition, prop_def

from tilewright.dialects.neuron.arithmetic import (
    ActivationKind,
    AffineSelectKind,
    IotaKind,
    ReciprocalKind,
    ScalarTensorTensorKind,
    TensorReduceKind,
    TensorScalarKind,
    TensorTensorKind,
    TensorTensorScanKind,
)
from tilewright.dialects.neuron.properties import Integers, integers
from tilewright.dialects.nki.base import EngineOp, NkiOp
from tilewright.support.diagnostics import TilewrightError


@irdl_op_definition
class TensorTensorOp(TensorTensorKind, EngineOp):
    """Combines two tiles, element by element.

    `dst = numpy.<op>(data1, data2)`, computed in float32 and rounded to `dst`'s element type.
    `op` is `add`, `subtract`, `multiply`, `divide`, `maximum`, `minimum`, `power`, `equal`,
    `not_equal`, `less`, `less_equal`, `greater`, `greater_equal`, `logical_and`, `logical_or` or
    `logical_xor`; `abs_max` or `abs_min`, the larger or smaller magnitude; or `bitwise_and`,
    `bitwise_or`, `bitwise_xor`, `left_shift` or `right_shift`, which work on the bits of one
    integer type. All three tiles have the same number of partitions and the same free size, and
    at most one input is in PSUM. `engine` is `"vector"` or `"gpsimd"` (SBUF only).

    ```mlir
    func.func @add(%total: memref<128x512xf32, "sbuf">, %sum: memref<128x512xf32, "psum">) {
      nki.tensor_tensor dst(%total) data1(%total) data2(%sum) {op = "add"}
      return
    }
    ```
    """

    name = "nki.tensor_tensor"


@irdl_op_definition
class TensorScalarOp(TensorScalarKind, EngineOp):
    """Combines a tile with one or two values for each partition.

    `dst = op1(op0(data, operand0), operand1)`, computed in float32, with the operators of
    `nki.tensor_tensor`. `op1` may be left out. `reverse0` and `reverse1` swap an operator's sides.
    `operand0` and `operand1` are each a constant property or a `[P, 1]` tile of f32. If one
    operator is bitwise both are, and all tiles have one integer type. `engine` is `"vector"`,
    `"gpsimd"` (SBUF only) or, for a multiply, an add or the two in that order, `"scalar"`.

    ```mlir
    func.func @centre(%x: memref<128x512xf32, "sbuf">, %mean: memref<128x1xf32, "sbuf">) {
      nki.tensor_scalar dst(%x) data(%x) operand0(%mean)
          {op0 = "subtract", op1 = "multiply", operand1 = 0.5}
      return
    }
    ```
    """

    name = "nki.tensor_scalar"


@irdl_op_definition
class ScalarTensorTensorOp(ScalarTensorTensorKind, NkiOp):
    """Combines a tile with a value for each partition, and then with a second tile.

    `dst = op1(op0(data, operand0), operand1)`, on the Vector engine, in float32. `operand0` is a
    constant property or a `[P, 1]` tile, and `operand1` is as large as `data`. `reverse0` and
    `reverse1` swap an operator's sides. No operator is bitwise, and at most one of `data` and
    `operand1` is in PSUM.

    ```mlir
    func.func @axpy(%y: memref<128x512xf32, "sbuf">, %sum: memref<128x512xf32, "psum">) {
      nki.scalar_tensor_tensor dst(%y) data(%sum) operand1(%y)
          {op0 = "multiply", operand0 = 2.0, op1 = "add"}
      return
    }
    ```
    """

    name = "nki.scalar_tensor_tensor"


@irdl_op_definition
class ActivationOp(ActivationKind, NkiOp):
    """Applies a function to a scaled and shifted tile, on the Scalar engine.

    `dst = op(data * scale + bias)`, in float32. `op` is `copy`, `abs`, `sign`, `square`, `sqrt`,
    `rsqrt`, `reciprocal`, `exp`, `log`, `sin`, `arctan`, `tanh`, `erf`, `relu`, `sigmoid`,
    `softplus`, `mish`, `silu`, `gelu`, `gelu_apprx_tanh` or `gelu_apprx_sigmoid`, or a derivative:
    `erf_dx`, `silu_dx`, `gelu_dx` or `gelu_apprx_sigmoid_dx`. The hardware's tables approximate
    these; the interpreter does not. `scale` is a constant property or a `[P, 1]` tile of f32.
    `bias` is a `[P, 1]` tile or, from trn2, a constant.

    The engine keeps a running sum for each partition. `reduce_cmd = "reset"` clears it, `"reduce"`
    adds the results to it, and `"reset_reduce"` does both; the last two need `reduce_op = "add"`.
    A `[P, 1]` tile `reduce_res` then receives the sum.

    ```mlir
    func.func @softmax_terms(%x: memref<128x512xf32, "sbuf">, %shift: memref<128x1xf32, "sbuf">,
                             %total: memref<128x1xf32, "sbuf">) {
      nki.activation dst(%x) data(%x) bias(%shift) reduce_res(%total)
          {op = "exp", reduce_op = "add", reduce_cmd = "reset_reduce"}
      return
    }
    ```
    """

    name = "nki.activation"


@irdl_op_definition
class ReciprocalOp(ReciprocalKind, NkiOp):
    """Computes `dst = 1 / data` in float32, on the Vector engine.

    Both tiles have the same number of partitions and the same free size.

    ```mlir
    func.func @invert(%total: memref<128x1xf32, "sbuf">) {
      nki.reciprocal dst(%total) data(%total)
      return
    }
    ```
    """

    name = "nki.reciprocal"


@irdl_op_definition
class TensorReduceOp(TensorReduceKind, NkiOp):
    """Reduces a tile's last free axes, on the Vector engine.

    `dst = numpy.<op>.reduce(data, axis)`, in float32, and negated if `negate` is true. `op` is
    `add`, `subtract`, `multiply`, `maximum`, `minimum`, `abs_max`, `abs_min`, or a logical or
    bitwise and, or or xor. `axis` lists the last axes of `data`, and never the partitions. `dst`
    has one element for each that remains, in any shape.

    ```mlir
    func.func @peak(%x: memref<128x512xf32, "sbuf">, %shift: memref<128x1xf32, "sbuf">) {
      nki.tensor_reduce dst(%shift) data(%x) {op = "maximum", axis = [1], negate = true}
      return
    }
    ```
    """

    name = "nki.tensor_reduce"

    axis = prop_def(Integers)

    def reduced_rank(self) -> int:
        axes, shape = sorted(integers(self.axis)), self.tile_shape("data")
        if not axes or axes[0] < 1 or axes != list(range(axes[0], len(shape))):
            raise TilewrightError(
                f"axis is {axes}, expected the last free axes of data, whose shape is {list(shape)}"
            )
        return len(axes)


@irdl_op_definition
class TensorTensorScanOp(TensorTensorScanKind, NkiOp):
    """Runs a recurrence along each partition, on the Vector engine.

    `dst[:, i] = state = op1(op0(data0[:, i], state), data1[:, i])`, with the state in float32.
    It starts as `initial`, a constant property or a `[P, 1]` tile. `reverse0` and `reverse1` swap
    an operator's sides. No operator is bitwise, and at most one of the two inputs is in PSUM.

    ```mlir
    func.func @decay(%h: memref<128x512xf32, "sbuf">, %a: memref<128x512xf32, "sbuf">,
                     %x: memref<128x512xf32, "sbuf">) {
      nki.tensor_tensor_scan dst(%h) data0(%a) data1(%x)
          {initial = 0.0, op0 = "multiply", op1 = "add"}
      return
    }
    ```
    """

    name = "nki.tensor_tensor_scan"


@irdl_op_definition
class IotaOp(IotaKind, NkiOp):
    """Fills an SBUF tile with a pattern of integers, on the GpSimd engine.

    `dst[p, i, j, ...] = offset + p * channel_multiplier + i * step0 + j * step1 + ...`, in 32-bit
    arithmetic, for up to four `[step, count]` pairs whose counts multiply to the free size.

    ```mlir
    func.func @column_minus_row(%tile: memref<128x512xi32, "sbuf">) {
      nki.iota dst(%tile) {pattern = [[1, 512]], channel_multiplier = -1}
      return
    }
    ```
    """

    name = "nki.iota"


@irdl_op_definition
class AffineSelectOp(AffineSelectKind, NkiOp):
    """Masks an SBUF tile by the positions of its elements, on the GpSimd engine.

    `dst = numpy.where(cmp_op(i, 0), on_true_tile, on_false_value)`, where `i` is what `nki.iota`
    writes for the same `pattern`, `offset` and `channel_multiplier`. `cmp_op` is a comparison of
    `nki.tensor_tensor`, by default `equal`.

    ```mlir
    func.func @causal_mask(%x: memref<128x128xf32, "sbuf">) {
      nki.affine_select dst(%x) on_true_tile(%x)
          {pattern = [[-1, 128]], channel_multiplier = 1,
           cmp_op = "greater_equal", on_false_value = -3.0e38}
      return
    }
    ```
    """

    name = "nki.affine_select"
