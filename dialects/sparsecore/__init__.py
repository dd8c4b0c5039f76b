"""The `sparsecore` dialect: kernels for the TPU's SparseCores, as JAX's Pallas writes them.

A kernel's body is upstream `vector`, `arith`, `scf` and `memref`, with these ops for the rest.
Memory spaces are `"vmem"`, `"vmem_shared"` and `"smem"`; none means HBM. The verifiers read the
generation from `--arch` or the module's record, and take `tpu-7x` if there is neither.

In the custom syntax, the operands' types after the colon may be left out. Scans, sorts, counts and
indexed loads and stores work on one register: at most 8 lanes of 32 bits, or 16 on `tpu-7x`.
"""

from xdsl.ir import Dialect

from tilewright.dialects.sparsecore import copies, indexed, kernels, pipeline, registers, types

SparseCore = Dialect(
    "sparsecore",
    [
        kernels.KernelOp,
        kernels.ScopedOp,
        kernels.AxisIndexOp,
        kernels.AxisSizeOp,
        kernels.BarrierOp,
        kernels.FetchAndAddOp,
        copies.SyncCopyOp,
        copies.AsyncCopyOp,
        copies.WaitOp,
        copies.ViewOp,
        pipeline.PipelineOp,
        registers.CumsumOp,
        registers.CummaxOp,
        registers.ScanCountOp,
        registers.SortOp,
        registers.PopulationCountOp,
        registers.FindFirstSetOp,
        registers.PackOp,
        registers.UnpackOp,
        indexed.LoadGatherOp,
        indexed.LoadExpandedOp,
        indexed.StoreScatterOp,
        indexed.AddUpdateScatterOp,
        indexed.StoreCompressedOp,
        indexed.AddUpdateCompressedOp,
        indexed.AddUpdateOp,
    ],
    [types.SemaphoresType],
)
