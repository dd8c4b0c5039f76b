"""The `penguin` dialect: instructions on whole tensors, with their indices lined up.

Views are gone. An op declares one list of indices, and reaches each operand through an affine
map from those indices and the loop variables to the tensor's elements. Operands that use the
same index are walked together. The engine is chosen; accumulation is still implicit.

A map may give fewer subscripts than the tensor has dimensions: the last then runs over all the
remaining ones. On chip there are at least two, and the first is the partition. `as TYPE` reads
the tensor's bytes as another element type. An index may stand under `floordiv` and `mod` where
that splits it evenly, so that the operand is still strided.
"""

from xdsl.ir import Dialect

from tilewright.dialects.penguin.arithmetic import (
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
from tilewright.dialects.penguin.base import PenguinOp as PenguinOp
from tilewright.dialects.penguin.bounds import CheckBoundsOp
from tilewright.dialects.penguin.matmul import MatmulOp, MatmulSparseOp
from tilewright.dialects.penguin.matmul import MatmulOpBase as MatmulOpBase
from tilewright.dialects.penguin.movement import (
    DmaCopyOp,
    DmaGatherOp,
    DmaScatterOp,
    DmaTransposeOp,
    MemsetOp,
    StreamShuffleOp,
    TensorCopyOp,
    TransposeOp,
)
from tilewright.dialects.penguin.mx import MatmulMxOp, QuantizeMxOp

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
