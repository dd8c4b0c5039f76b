"""The `nki` dialect: a kernel as its author wrote it.

Ops mirror `nki.isa`. They have the same names, take operands in the order of the Python
signature with `dst` first, and hold keyword arguments as properties. An operand is a memref, or
a view of one made by `memref.subview` or `nki.ap`. Tiles are allocated in the memory spaces
`"sbuf"` and `"psum"`, with partitions as their first dimension; no memory space means HBM.

In the custom syntax, the types after the colon may be left out.
"""

from xdsl.ir import Dialect

from tilewright.dialects.nki.ap import ApOp
from tilewright.dialects.nki.arithmetic import (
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
from tilewright.dialects.nki.base import EngineOp as EngineOp
from tilewright.dialects.nki.base import NkiOp as NkiOp
from tilewright.dialects.nki.matmul import PERF_MODES as PERF_MODES
from tilewright.dialects.nki.matmul import MatmulOpBase as MatmulOpBase
from tilewright.dialects.nki.matmul import NcMatmulOp, NcMatmulSparseOp
from tilewright.dialects.nki.movement import (
    DmaCopyOp,
    DmaGatherOp,
    DmaScatterOp,
    DmaTransposeOp,
    MemsetOp,
    NcStreamShuffleOp,
    NcTransposeOp,
    TensorCopyOp,
)
from tilewright.dialects.nki.mx import NcMatmulMxOp, QuantizeMxOp

NKI = Dialect(
    "nki",
    [
        NcMatmulSparseOp,
        NcMatmulOp,
        NcMatmulMxOp,
        QuantizeMxOp,
        DmaCopyOp,
        DmaGatherOp,
        DmaScatterOp,
        DmaTransposeOp,
        NcTransposeOp,
        NcStreamShuffleOp,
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
        ApOp,
    ],
)
