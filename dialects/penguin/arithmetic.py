"""The instructions that compute on the Vector, Scalar and GpSimd engines."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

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
from tilewright.dialects.neuron.properties import Integers
from tilewright.dialects.penguin.base import PenguinOp


@irdl_op_definition
class TensorTensorOp(TensorTensorKind, PenguinOp):
    """Computes `dst = op(data1, data2)` at every index, with the limits of `nki.tensor_tensor`.

    ```mlir
    func.func @scale(%x: memref<128x512xf32, "sbuf">, %factor: memref<128x1xf32, "sbuf">) {
      penguin.tensor_tensor {engine = "vector", op = "multiply"} indices(p < 128, f < 512)
          dst(%x[p, f]) data1(%x[p, f]) data2(%factor[p, 0])
      return
    }
    ```
    """

    name = "penguin.tensor_tensor"


@irdl_op_definition
class TensorScalarOp(TensorScalarKind, PenguinOp):
    """Computes what `nki.tensor_scalar` does. A per-partition operand uses only the first index.

    ```mlir
    func.func @centre(%x: memref<128x512xf32, "sbuf">, %means: memref<128x4xf32, "sbuf">) {
      penguin.tensor_scalar {engine = "vector", op0 = "subtract"} indices(p < 128, f < 512)
          dst(%x[p, f]) data(%x[p, f]) operand0(%means[p, 2])
      return
    }
    ```
    """

    name = "penguin.tensor_scalar"


@irdl_op_definition
class ScalarTensorTensorOp(ScalarTensorTensorKind, PenguinOp):
    """Computes what `nki.scalar_tensor_tensor` does. `operand0` uses only the first index.

    ```mlir
    func.func @axpy(%y: memref<128x512xf32, "sbuf">, %sum: memref<128x512xf32, "psum">) {
      penguin.scalar_tensor_tensor
          {engine = "vector", op0 = "multiply", operand0 = 2.0, op1 = "add"}
          indices(p < 128, f < 512) dst(%y[p, f]) data(%sum[p, f]) operand1(%y[p, f])
      return
    }
    ```
    """

    name = "penguin.scalar_tensor_tensor"


@irdl_op_definition
class ActivationOp(ActivationKind, PenguinOp):
    """Computes what `nki.activation` does. A per-partition operand uses only the first index.

    ```mlir
    func.func @relu(%x: memref<128x512xf32, "sbuf">, %bias: memref<128x1xf32, "sbuf">) {
      penguin.activation {engine = "scalar", op = "relu"} indices(p < 128, f < 512)
          dst(%x[p, f]) data(%x[p, f]) bias(%bias[p, 0])
      return
    }
    ```
    """

    name = "penguin.activation"


@irdl_op_definition
class ReciprocalOp(ReciprocalKind, PenguinOp):
    """Computes `dst = 1 / data` at every index, with the limits of `nki.reciprocal`.

    ```mlir
    func.func @invert(%x: memref<128x8xf32, "sbuf">) {
      penguin.reciprocal {engine = "vector"} indices(p < 128, f < 8) dst(%x[p, f]) data(%x[p, f])
      return
    }
    ```
    """

    name = "penguin.reciprocal"


@irdl_op_definition
class TensorReduceOp(TensorReduceKind, PenguinOp):
    """Reduces `data` over `reduce_indices`, with the limits of `nki.tensor_reduce`.

    ```mlir
    func.func @pool(%y: memref<128x256xf32, "sbuf">, %x: memref<128x512xf32, "sbuf">) {
      penguin.tensor_reduce {engine = "vector", op = "maximum"}
          partition_indices(p < 128) free_indices(f < 256) reduce_indices(r < 2)
          dst(%y[p, f]) data(%x[p, f * 2 + r])
      return
    }
    ```
    """

    name = "penguin.tensor_reduce"

    GROUPS: ClassVar[Mapping[str, str]] = {
        "partition_indices": "p",
        "free_indices": "f",
        "reduce_indices": "r",
    }
    OPERAND_GROUPS: ClassVar[Mapping[str, Sequence[str]]] = {
        "dst": ("partition_indices", "free_indices"),
        "data": tuple(GROUPS),
    }

    partition_indices = prop_def(Integers)
    free_indices = prop_def(Integers)
    reduce_indices = prop_def(Integers)

    def reduced_rank(self) -> int:
        return len(self.reduce_indices)


@irdl_op_definition
class TensorTensorScanOp(TensorTensorScanKind, PenguinOp):
    """Runs the recurrence of `nki.tensor_tensor_scan` along the free indices, last fastest.

    ```mlir
    func.func @decay(%h: memref<128x1024xf32, "sbuf">, %a: memref<128x512xf32, "sbuf">) {
      penguin.tensor_tensor_scan {engine = "vector", op0 = "multiply", op1 = "add"}
          indices(p < 128, f < 512)
          dst(%h[p, f + 512]) data0(%a[p, f]) data1(%h[p, f + 512]) initial(%h[p, 511])
      return
    }
    ```
    """

    name = "penguin.tensor_tensor_scan"


@irdl_op_definition
class IotaOp(IotaKind, PenguinOp):
    """Writes the integers of `nki.iota` to `dst`, in the order of the indices.

    ```mlir
    func.func @count(%tile: memref<128x512xi32, "sbuf">) {
      penguin.iota {engine = "gpsimd", pattern = [[1, 512]]} indices(p < 128, f < 512)
          dst(%tile[p, f])
      return
    }
    ```
    """

    name = "penguin.iota"


@irdl_op_definition
class AffineSelectOp(AffineSelectKind, PenguinOp):
    """Masks as `nki.affine_select` does, counting in the order of the indices.

    ```mlir
    func.func @causal_mask(%x: memref<128x128xf32, "sbuf">) {
      penguin.affine_select {engine = "gpsimd", pattern = [[-1, 128]], channel_multiplier = 1,
           cmp_op = "greater_equal", on_false_value = -3.0e38}
          indices(p < 128, f < 128) dst(%x[p, f]) on_true_tile(%x[p, f])
      return
    }
    ```
    """

    name = "penguin.affine_select"
