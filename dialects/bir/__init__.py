"""The `bir` dialect: machine instructions on memory locations.

An operand is written `%location[offset] [[step, count], ...]`, in elements of the flattened
location, outermost pair first. The offset is an affine expression of loop variables. `as TYPE`
reads the location's bytes as another element type. Inputs come first, and `dst` last.

On chip, the first pair walks consecutive partitions. A compute engine takes at most four more
pairs, with 16-bit steps and counts. The engines are `"PE"` (Tensor), `"DVE"` (Vector),
`"Activation"` (Scalar), `"Pool"` (GpSimd) and `"DMA"`. BIR's `float32r` is the type `tf32`.
"""

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Dialect
from xdsl.irdl import irdl_op_definition, operand_def

from tilewright.dialects.bir.arithmetic import (
    ActivationOp,
    AffineSelectOp,
    IotaOp,
    ReciprocalOp,
    ScalarTensorTensorOp,
    TensorReduceOp,
    TensorScalarOp,
    TensorTensorScanOp,
)
from tilewright.dialects.bir.base import BirOp
from tilewright.dialects.bir.matmult import MatmultOp, MatmultSparseOp
from tilewright.dialects.bir.movement import (
    DmaTransposeOp,
    IndirectLoadOp,
    IndirectSaveOp,
    StreamShuffleOp,
    TransposeOp,
)
from tilewright.dialects.bir.mx import MatmultMxOp, QuantizeMxOp
from tilewright.dialects.bir.patterns import AccessPatternAttr, SparsePatternAttr
from tilewright.dialects.neuron.kinds import (
    CheckBoundsKind,
    DmaCopyKind,
    MemsetKind,
    TensorCopyKind,
    TensorTensorKind,
)


@irdl_op_definition
class DmaCopyOp(DmaCopyKind, BirOp):
    """Copies the elements of `src`, in order, to those of `dst`, as `nki.dma_copy` does.

    ```mlir
    func.func @load(%tile: memref<128x512xf32, "sbuf">, %x: memref<1024x2048xf32>, %k: index) {
      bir.dma_copy {engine = "DMA"}
          src(%x[%k * 262144] [[2048, 128], [1, 512]]) dst(%tile[0] [[512, 128], [1, 512]])
      return
    }
    ```
    """

    name = "bir.dma_copy"

    src = operand_def(MemRefType)
    dst = operand_def(MemRefType)


@irdl_op_definition
class TensorCopyOp(TensorCopyKind, BirOp):
    """Copies `src` to `dst` in each partition, with the limits of `nki.tensor_copy`.

    ```mlir
    func.func @drain(%out: memref<128x1024xf32, "sbuf">, %sum: memref<128x512xf32, "psum">) {
      bir.tensor_copy {engine = "DVE"}
          src(%sum[0] [[512, 128], [1, 512]]) dst(%out[512] [[1024, 128], [1, 512]])
      return
    }
    ```
    """

    name = "bir.tensor_copy"

    src = operand_def(MemRefType)
    dst = operand_def(MemRefType)


@irdl_op_definition
class MemsetOp(MemsetKind, BirOp):
    """Writes `value` to every element of `dst`, with the limits of `nki.memset`.

    ```mlir
    func.func @clear(%tile: memref<128x512xf32, "sbuf">) {
      bir.memset {engine = "Pool", value = 0.0} dst(%tile[0] [[512, 128], [1, 512]])
      return
    }
    ```
    """

    name = "bir.memset"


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
class CheckBoundsOp(CheckBoundsKind):
    """Fails at run time unless `0 <= first` and `first + span <= extent`.

    A flat offset cannot tell the end of one row from the start of the next. Where a subscript
    cannot be checked at compile time, the lowering leaves this op before the instruction. It is
    Tilewright's own, and no hardware instruction.

    ```mlir
    func.func @guard(%i: index) {
      bir.check_bounds first(%i * 512) {span = 512, extent = 2048, what = "dimension 1 of %x"}
      return
    }
    ```
    """

    name = "bir.check_bounds"


BIR = Dialect(
    "bir",
    [
        MatmultSparseOp,
        MatmultOp,
        MatmultMxOp,
        QuantizeMxOp,
        DmaCopyOp,
        IndirectLoadOp,
        IndirectSaveOp,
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
    [AccessPatternAttr, SparsePatternAttr],
)
