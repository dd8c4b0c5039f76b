"""The `bir` dialect: machine instructions on memory locations.

An operand is written `%location[offset] [[step, count], ...]`, in elements of the flattened
location, outermost pair first. The offset is an affine expression of loop variables. `as TYPE`
reads the location's bytes as another element type. Inputs come first, and `dst` last.

On chip, the first pair walks consecutive partitions. A compute engine takes at most four more
pairs, with 16-bit steps and counts. The engines are `"PE"` (Tensor), `"DVE"` (Vector),
`"Activation"` (Scalar), `"Pool"` (GpSimd) and `"DMA"`. BIR's `float32r` is the type `tf32`.
"""

from xdsl.ir import Dialect

from tilewright.dialects.bir.arithmetic import (
    ActivationOp,
    AffineSelectOp,
    IotaOp,
    ReciprocalOp,
    ScalarTensorTensorOp,
    TensorReduceOp,
    TensorScalarOp,
    TensorTensorOp,
    TensorTensorScanOp,
)
from tilewright.dialects.bir.base import BirOp as BirOp
from tilewright.dialects.bir.bounds import CheckBoundsOp
from tilewright.dialects.bir.matmult import MatmultOp, MatmultSparseOp
from tilewright.dialects.bir.movement import (
    DmaCopyOp,
    DmaTransposeOp,
    IndirectLoadOp,
    IndirectSaveOp,
    MemsetOp,
    StreamShuffleOp,
    TensorCopyOp,
    TransposeOp,
)
from tilewright.dialects.bir.mx import MatmultMxOp, QuantizeMxOp
from tilewright.dialects.bir.patterns import AccessPatternAttr, SparsePatternAttr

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
