"""The `penguin` dialect: instructions on whole tensors, with their indices lined up.

Views are gone. An op declares one list of indices, and reaches each operand through an affine
map from those indices and the loop variables to the tensor's elements. Operands that use the
same index are walked together. The engine is chosen; accumulation is still implicit.

A map may give fewer subscripts than the tensor has dimensions: the last then runs over all the
remaining ones. On chip there are at least two, and the first is the partition. `as TYPE` reads
the tensor's bytes as another element type. An index may stand under `floordiv` and `mod` where
that splits it evenly, so that the operand is still strided.
"""

from math import prod

from xdsl.ir import Dialect
from xdsl.irdl import irdl_op_definition

from tilewright.dialects.neuron.kinds import (
    CheckBoundsKind,
    DmaCopyKind,
    MemsetKind,
    TensorCopyKind,
    TensorTensorKind,
)
from tilewright.dialects.penguin.arithmetic import (
    ActivationOp,
    AffineSelectOp,
    IotaOp,
    ReciprocalOp,
    ScalarTensorTensorOp,
    TensorReduceOp,
    TensorScalarOp,
    TensorTensorScanOp,
)
from tilewright.dialects.penguin.base import PenguinOp
from tilewright.dialects.penguin.matmul import MatmulOp, MatmulSparseOp
from tilewright.dialects.penguin.matmul import MatmulOpBase as MatmulOpBase
from tilewright.dialects.penguin.movement import (
    DmaGatherOp,
    DmaScatterOp,
    DmaTransposeOp,
    StreamShuffleOp,
    TransposeOp,
)
from tilewright.dialects.penguin.mx import MatmulMxOp, QuantizeMxOp


@irdl_op_definition
class DmaCopyOp(DmaCopyKind, PenguinOp):
    """Copies `src` to `dst` at every index, with the limits of `nki.dma_copy`.

    The first index need not be the partition, since the two sides may differ in shape.

    ```mlir
    func.func @load(%tile: memref<128x512xf32, "sbuf">, %x: memref<1024x512xf32>, %k: index) {
      penguin.dma_copy {engine = "dma"} indices(p < 128, f < 512)
          dst(%tile[p, f]) src(%x[%k * 128 + p, f])
      return
    }
    ```
    """

    name = "penguin.dma_copy"

    def tile_shape(self, name: str) -> tuple[int, ...]:
        return (1, prod(super().tile_shape(name)))


@irdl_op_definition
class TensorCopyOp(TensorCopyKind, PenguinOp):
    """Copies `src` to `dst` at every index, with the limits of `nki.tensor_copy`.

    ```mlir
    func.func @drain(%out: memref<128x1024xf32, "sbuf">, %sum: memref<128x512xf32, "psum">) {
      penguin.tensor_copy {engine = "vector"} indices(p < 128, f < 512)
          dst(%out[p, f + 512]) src(%sum[p, f])
      return
    }
    ```
    """

    name = "penguin.tensor_copy"


@irdl_op_definition
class MemsetOp(MemsetKind, PenguinOp):
    """Writes `value` to `dst` at every index, with the limits of `nki.memset`.

    ```mlir
    func.func @clear_odd_columns(%tile: memref<128x512xf32, "sbuf">) {
      penguin.memset {engine = "gpsimd", value = 0.0} indices(p < 128, f < 256)
          dst(%tile[p, f * 2 + 1])
      return
    }
    ```
    """

    name = "penguin.memset"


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
class CheckBoundsOp(CheckBoundsKind):
    """Fails at run time unless `0 <= first` and `first + span <= extent`.

    Folding a view away loses its bounds. Where they cannot be checked at compile time, the
    lowering leaves this op before the instruction. `what` names the range in the message.

    ```mlir
    func.func @guard(%i: index) {
      penguin.check_bounds first(%i * 128) {span = 128, extent = 300, what = "dimension 0 of %x"}
      return
    }
    ```
    """

    name = "penguin.check_bounds"


Penguin = Dialect(
    "penguin",
    [
        MatmulSparseOp,
        MatmulOp,
        MatmulMxOp,
        QuantizeMxOp,
        DmaCopyOp,
        DmaGatherOp,
        DmaScatterOp,
        DmaTransposeOp,
        TransposeOp,
        StreamShuffleOp,
        TensorCopyOp,
        MemsetOp,
        IotaOp,
        AffineSelectOp,
        TensorTensorOp,
        TensorScalarOp,
        ScalarTensorTensorOp,
        ActivationOp,
        ReciprocalOp,
        TensorReduceOp,
        TensorTensorScanOp,
        CheckBoundsOp,
    ],
)
