"""`nki.isa`: one function for each instruction. docs/reference/nki.md gives their meanings.

Most follow from a declaration, in `instructions`. Those here stand for one of several instructions,
or order their parameters in another way. `name`, and a DMA's `priority` and `engine`, only guide
AWS's scheduler: they change neither values nor modelled time.
"""

from collections.abc import Sequence
from enum import Enum
from typing import Any, TypeAlias

from tilewright.dialects import nki
from tilewright.frontend.nki import constants, instructions
from tilewright.frontend.nki.constants import (
    dge_mode,
    dma_engine,
    engine,
    matmul_perf_mode,
    nc_version,
    oob_mode,
    reduce_cmd,
)
from tilewright.frontend.nki.cores import core_barrier, sendrecv
from tilewright.frontend.nki.dma import dma_compute, dma_copy, dma_transpose
from tilewright.frontend.nki.indirect import IndirectView
from tilewright.frontend.nki.instructions import *  # noqa: F403
from tilewright.frontend.nki.missing import module_getattr
from tilewright.frontend.nki.registers import VirtualRegister, register_alloc
from tilewright.frontend.nki.tensor import Tensor, ndarray
from tilewright.frontend.tracing.ordering import NkiInstruction
from tilewright.frontend.tracing.recording import record, recording
from tilewright.support.diagnostics import TilewrightError

__all__ = [
    "NkiInstruction", "NkiValidationError", "VirtualRegister", "activation_reduce", "constants",
    "core_barrier", "dge_mode", "dma_compute", "dma_copy", "dma_engine", "dma_transpose", "engine",
    "get_nc_sub_version", "get_nc_version", "gpsimd_engine", "matmul_perf_mode", "nc_matmul_mx",
    "nc_matmul_sparse", "nc_version", "oob_mode", "reduce_cmd", "register_alloc", "scalar_engine",
    "sendrecv", "tensor_copy", "tensor_engine", "unknown_engine", "vector_engine",
]  # fmt: skip
__all__ += instructions.__all__

__getattr__ = module_getattr(
    "nki.isa", __all__, older="tensor_copy_dynamic_dst tensor_copy_dynamic_src"
)

tensor_engine, vector_engine, scalar_engine = engine.tensor, engine.vector, engine.scalar
gpsimd_engine, unknown_engine = engine.gpsimd, engine.unknown

_Scalar: TypeAlias = Tensor | float
_Name: TypeAlias = str | None
NkiValidationError = TilewrightError


def get_nc_version() -> int:
    return nc_version(recording().generation.core_version)


def get_nc_sub_version() -> int:
    """The revision of the silicon. Each generation is modelled as its first."""
    return 0


def nc_matmul_sparse(
    moving: Tensor,
    stationary: Tensor,
    tags: Tensor,
    compress_ratio: int,
    *,
    dst: Tensor | None = None,
    name: _Name = None,
    **modes: Any,
) -> Tensor:
    """Returns the product in a new PSUM tile. `modes` are the keywords of `nc_matmul`.

    `dst` is Tilewright's own: the PSUM tile to accumulate into instead.
    """
    if dst is None:
        columns = stationary.size // stationary.shape[0]
        dst = ndarray((columns, moving[0, 0].size), "float32", constants.MemoryRegion.psum)
    operands = {"dst": dst, "moving": moving, "stationary": stationary, "tags": tags}
    record(nki.NcMatmulSparseOp, **operands, compress_ratio=compress_ratio, **modes)
    return dst


def nc_matmul_mx(
    dst: Tensor,
    stationary: Tensor,
    moving: Tensor,
    stationary_scale: Tensor,
    moving_scale: Tensor,
    tile_position: Sequence[int] | None = None,
    tile_size: Sequence[int] | None = None,
    accumulate: bool | None = None,
    name: _Name = None,
) -> NkiInstruction:
    return record(
        nki.NcMatmulMxOp,
        dst=dst,
        stationary=stationary,
        moving=moving,
        stationary_scale=stationary_scale,
        moving_scale=moving_scale,
        accumulate=accumulate,
        tile_position=tile_position,
        tile_size=tile_size,
    )


def tensor_copy(
    dst: Tensor | IndirectView,
    src: Tensor | IndirectView,
    engine: Enum = unknown_engine,
    name: _Name = None,
    *,
    dtype: Any = None,
) -> NkiInstruction:
    """Kernels for the first dst-first release repeat the type of dst as `dtype`."""
    if dtype is not None and constants.element_type_named(dtype) is not dst.element_type:
        raise TilewrightError(f"dtype is {dtype}, expected {dst.dtype} as in dst")
    return record(nki.TensorCopyOp, dst=dst, src=src, engine=engine)


def activation_reduce(
    dst: Tensor,
    op: Any,
    data: Tensor,
    reduce_op: Any,
    reduce_res: Tensor | None = None,
    bias: _Scalar | None = None,
    scale: _Scalar = 1.0,
    name: _Name = None,
) -> NkiInstruction:
    command = reduce_cmd.reset_reduce
    return instructions.activation(dst, op, data, bias, scale, reduce_op, reduce_res, command)
