"""The instructions that compute on the Vector, Scalar and GpSimd engines."""

from xdsl.dialects.builtin import MemRefType, StringAttr
from xdsl.irdl import irdl_op_definition, operand_def, opt_operand_def, prop_def

from tilewright.dialects.bir.base import BirOp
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
from tilewright.support.diagnostics import TilewrightError, one_of

REDUCE_AXES = ("X", "XY", "XYZ", "XYZW")
"""A reduction's `axis`, for one to four of the innermost pairs."""


@irdl_op_definition
class TensorTensorOp(TensorTensorKind, BirOp):
    """Computes `dst = op(data1, data2)`, with the limits of `nki.tensor_tensor`.

    ```mlir
    func.func @scale(%x: memref<128x512xf32, "sbuf">, %factor: memref<128x1xf32, "sbuf">) {
      bir.tensor_tensor {engine = "DVE", op = "multiply"}
          data1(%x[0] [[512, 128], [1, 512]]) data2(%factor[0] [[1, 128], [0, 512]])
          dst(%x[0] [[512, 128], [1, 512]])
      return
    }
    ```
    """

    name = "bir.tensor_tensor"

    data1 = operand_def(MemRefType)
    data2 = operand_def(MemRefType)
    dst = operand_def(MemRefType)


@irdl_op_definition
class TensorScalarOp(TensorScalarKind, BirOp):
    """Computes what `nki.tensor_scalar` does, with its limits.

    ```mlir
    func.func @centre(%x: memref<128x512xf32, "sbuf">, %c: memref<128x1xf32, "sbuf">) {
      bir.tensor_scalar {engine = "DVE", op0 = "subtract"}
          data(%x[0] [[512, 128], [1, 512]]) operand0(%c[0] [[1, 128], [1, 1]])
          dst(%x[0] [[512, 128], [1, 512]])
      return
    }
    ```
    """

    name = "bir.tensor_scalar"

    data = operand_def(MemRefType)
    operand0 = opt_operand_def(MemRefType)
    operand1 = opt_operand_def(MemRefType)
    dst = operand_def(MemRefType)


@irdl_op_definition
class ScalarTensorTensorOp(ScalarTensorTensorKind, BirOp):
    """Computes what `nki.scalar_tensor_tensor` does, with its limits.

    ```mlir
    func.func @axpy(%x: memref<128x512xf32, "sbuf">, %sum: memref<128x512xf32, "psum">) {
      bir.scalar_tensor_tensor {engine = "DVE", op0 = "multiply", operand0 = 2.0, op1 = "add"}
          data(%sum[0] [[512, 128], [1, 512]]) operand1(%x[0] [[512, 128], [1, 512]])
          dst(%x[0] [[512, 128], [1, 512]])
      return
    }
    ```
    """

    name = "bir.scalar_tensor_tensor"

    data = operand_def(MemRefType)
    operand0 = opt_operand_def(MemRefType)
    operand1 = operand_def(MemRefType)
    dst = operand_def(MemRefType)


@irdl_op_definition
class ActivationOp(ActivationKind, BirOp):
    """Computes what `nki.activation` does, with its limits.

    ```mlir
    func.func @relu(%x: memref<128x512xf32, "sbuf">, %c: memref<128x1xf32, "sbuf">) {
      bir.activation {engine = "Activation", op = "relu"}
          data(%x[0] [[512, 128], [1, 512]]) bias(%c[0] [[1, 128], [1, 1]])
          dst(%x[0] [[512, 128], [1, 512]])
      return
    }
    ```
    """

    name = "bir.activation"

    data = operand_def(MemRefType)
    bias = opt_operand_def(MemRefType)
    scale = opt_operand_def(MemRefType)
    reduce_res = opt_operand_def(MemRefType)
    dst = operand_def(MemRefType)


@irdl_op_definition
class ReciprocalOp(ReciprocalKind, BirOp):
    """Computes `dst = 1 / data`, with the limits of `nki.reciprocal`.

    ```mlir
    func.func @invert(%c: memref<128x1xf32, "sbuf">) {
      bir.reciprocal {engine = "DVE"}
          data(%c[0] [[1, 128], [1, 1]]) dst(%c[0] [[1, 128], [1, 1]])
      return
    }
    ```
    """

    name = "bir.reciprocal"

    data = operand_def(MemRefType)
    dst = operand_def(MemRefType)


@irdl_op_definition
class TensorReduceOp(TensorReduceKind, BirOp):
    """Reduces the innermost pairs of `data`, with the limits of `nki.tensor_reduce`.

    `axis` is `"X"`, `"XY"`, `"XYZ"` or `"XYZW"`: a letter for each pair that is reduced.

    ```mlir
    func.func @total(%x: memref<128x512xf32, "sbuf">, %c: memref<128x1xf32, "sbuf">) {
      bir.tensor_reduce {axis = "X", engine = "DVE", op = "add"}
          data(%x[0] [[512, 128], [1, 512]]) dst(%c[0] [[1, 128], [1, 1]])
      return
    }
    ```
    """

    name = "bir.tensor_reduce"

    data = operand_def(MemRefType)
    dst = operand_def(MemRefType)
    axis = prop_def(StringAttr)

    def reduced_rank(self) -> int:
        if self.axis.data not in REDUCE_AXES:
            raise TilewrightError(f"axis is {self.axis}, expected {one_of(REDUCE_AXES)}")
        return len(self.axis.data)


@irdl_op_definition
class TensorTensorScanOp(TensorTensorScanKind, BirOp):
    """Runs the recurrence of `nki.tensor_tensor_scan`, with its limits.

    ```mlir
    func.func @decay(%x: memref<128x512xf32, "sbuf">, %c: memref<128x1xf32, "sbuf">) {
      bir.tensor_tensor_scan {engine = "DVE", initial = 0.0, op0 = "multiply", op1 = "add"}
          data0(%c[0] [[1, 128], [0, 512]]) data1(%x[0] [[512, 128], [1, 512]])
          dst(%x[0] [[512, 128], [1, 512]])
      return
    }
    ```
    """

    name = "bir.tensor_tensor_scan"

    data0 = operand_def(MemRefType)
    data1 = operand_def(MemRefType)
    initial = opt_operand_def(MemRefType)
    dst = operand_def(MemRefType)


@irdl_op_definition
class IotaOp(IotaKind, BirOp):
    """Writes the integers of `nki.iota` to `dst`, with its limits.

    ```mlir
    func.func @count(%x: memref<128x512xf32, "sbuf">) {
      bir.iota {engine = "Pool", pattern = [[1, 512]]} dst(%x[0] [[512, 128], [1, 512]])
      return
    }
    ```
    """

    name = "bir.iota"


@irdl_op_definition
class AffineSelectOp(AffineSelectKind, BirOp):
    """Masks as `nki.affine_select` does, with its limits.

    ```mlir
    func.func @causal_mask(%x: memref<128x128xf32, "sbuf">) {
      bir.affine_select {engine = "Pool", pattern = [[-1, 128]], channel_multiplier = 1,
           cmp_op = "greater_equal", on_false_value = -3.0e38}
          on_true_tile(%x[0] [[128, 128], [1, 128]]) dst(%x[0] [[128, 128], [1, 128]])
      return
    }
    ```
    """

    name = "bir.affine_select"

    on_true_tile = operand_def(MemRefType)
    dst = operand_def(MemRefType)
