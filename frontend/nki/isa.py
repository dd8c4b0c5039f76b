"""`nki.isa`: one function for each instruction. docs/reference/nki.md gives their meanings.

`name`, and a DMA's `priority`, `dge_mode` and `engine`, only guide AWS's scheduler. They are
accepted, and change neither values nor modelled time.
"""

from collections.abc import Sequence
from enum import Enum
from operator import index as as_integer
from typing import Any, TypeAlias

from tilewright.dialects import nki
from tilewright.frontend.nki import constants
from tilewright.frontend.nki.constants import (
    dge_mode,
    dma_engine,
    engine,
    matmul_perf_mode,
    nc_version,
    oob_mode,
    reduce_cmd,
)
from tilewright.frontend.nki.missing import Missing, module_getattr
from tilewright.frontend.nki.tensor import IndirectView, Tensor, ndarray
from tilewright.frontend.tracing.recording import record, recording
from tilewright.frontend.tracing.views import describe
from tilewright.hardware.neuron.generations import GENERATIONS
from tilewright.support.diagnostics import TilewrightError

__all__ = [
    "activation", "activation_reduce", "affine_select", "constants", "dge_mode", "dma_copy",
    "dma_engine", "dma_transpose", "engine", "get_nc_version", "gpsimd_engine", "iota",
    "matmul_perf_mode", "memset", "nc_matmul", "nc_matmul_mx", "nc_matmul_sparse",
    "nc_stream_shuffle", "nc_transpose", "nc_version", "oob_mode", "quantize_mx", "reciprocal",
    "reduce_cmd", "scalar_engine", "scalar_tensor_tensor", "tensor_copy", "tensor_engine",
    "tensor_reduce", "tensor_scalar", "tensor_scalar_reduce", "tensor_tensor", "tensor_tensor_scan",
    "unknown_engine", "vector_engine",
]  # fmt: skip

__getattr__ = module_getattr(
    "nki.isa",
    __all__,
    lacking="""activate2 bn_aggr bn_stats core_barrier dma_compute dropout exponential
    get_nc_sub_version local_gather max8 nc_find_index8 nc_match_replace8 nc_n_gather
    nonzero_with_count rand2 rand_get_state rand_set_state range_select register_alloc
    register_load register_move register_store rng select_reduce sendrecv sequence_bounds
    set_rng_seed tensor_copy_predicated tensor_partition_reduce tensor_scalar_cumulative
    topk VirtualRegister""",
    older="tensor_copy_dynamic_dst tensor_copy_dynamic_src",
)

tensor_engine, vector_engine, scalar_engine = engine.tensor, engine.vector, engine.scalar
gpsimd_engine, unknown_engine = engine.gpsimd, engine.unknown

_Scalar: TypeAlias = Tensor | float
_Name: TypeAlias = str | None
_REDUCED_NAMES = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}


def _operator(op: Any) -> str | None:
    """The name of one of `nki.language`'s functions, or of NumPy's."""
    if isinstance(op, Missing):
        op.refuse()
    if op is not None and not (callable(op) and hasattr(op, "__name__")):
        raise TilewrightError(f"an operator is {describe(op)}, expected one such as nl.add")
    return op and _REDUCED_NAMES.get(op.__name__, op.__name__)


def _choice(given: object, default: Enum) -> str | None:
    """The name of an enumeration's member, or None for the default."""
    if given is default or given is None:
        return None
    kind = type(default)
    if given not in list(kind):
        raise TilewrightError(
            f"the {kind.__name__} is {describe(given)}, expected a member of nisa.{kind.__name__}"
        )
    return kind(given).name


def get_nc_version() -> int:
    return list(nc_version)[list(GENERATIONS.values()).index(recording().generation)]


def _modes(
    is_stationary_onezero: bool = False,
    is_moving_onezero: bool = False,
    is_transpose: bool = False,
    accumulate: bool | None = None,
    tile_position: Sequence[int] | None = (),
    tile_size: Sequence[int] | None = (),
    perf_mode: Enum | str | None = None,
) -> dict[str, object]:
    return {
        "is_stationary_onezero": bool(is_stationary_onezero),
        "is_moving_onezero": bool(is_moving_onezero),
        "is_transpose": bool(is_transpose),
        "accumulate": None if accumulate is None else bool(accumulate),
        "tile_position": tile_position or None,
        "tile_size": tile_size or None,
        "perf_mode": _choice(perf_mode or None, matmul_perf_mode.none),
    }


def nc_matmul(
    dst: Tensor,
    stationary: Tensor,
    moving: Tensor,
    is_stationary_onezero: bool = False,
    is_moving_onezero: bool = False,
    is_transpose: bool = False,
    accumulate: bool | None = None,
    tile_position: Sequence[int] | None = (),
    tile_size: Sequence[int] | None = (),
    perf_mode: Enum | str = matmul_perf_mode.none,
    name: _Name = None,
) -> None:
    flags = (is_stationary_onezero, is_moving_onezero, is_transpose, accumulate)
    modes = _modes(*flags, tile_position, tile_size, perf_mode)
    record(nki.NcMatmulOp, dst=dst, stationary=stationary, moving=moving, **modes)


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
    record(nki.NcMatmulSparseOp, **operands, compress_ratio=compress_ratio, **_modes(**modes))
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
) -> None:
    record(
        nki.NcMatmulMxOp,
        dst=dst,
        stationary=stationary,
        moving=moving,
        stationary_scale=stationary_scale,
        moving_scale=moving_scale,
        **_modes(accumulate=accumulate, tile_position=tile_position, tile_size=tile_size),
    )


def quantize_mx(dst: Tensor, src: Tensor, dst_scale: Tensor, name: _Name = None) -> None:
    record(nki.QuantizeMxOp, dst=dst, src=src, dst_scale=dst_scale)


def nc_transpose(
    dst: Tensor, data: Tensor, engine: Enum = unknown_engine, name: _Name = None
) -> None:
    record(nki.NcTransposeOp, dst=dst, data=data, engine=_choice(engine, unknown_engine))


def nc_stream_shuffle(
    dst: Tensor, src: Tensor, shuffle_mask: Sequence[int], name: _Name = None
) -> None:
    record(nki.NcStreamShuffleOp, dst=dst, src=src, shuffle_mask=list(shuffle_mask))


def dma_copy(
    dst: Tensor | IndirectView,
    src: Tensor | IndirectView,
    priority: int | None = None,
    oob_mode: Enum = oob_mode.error,
    dge_mode: Enum = dge_mode.unknown,
    engine: Enum = unknown_engine,
    name: _Name = None,
) -> None:
    if isinstance(src, IndirectView):
        mode = _choice(oob_mode, constants.oob_mode.error)
        record(nki.DmaGatherOp, dst=dst, src=src.table, rows=src.rows, oob_mode=mode)
    elif isinstance(dst, IndirectView):
        mode = _choice(oob_mode, constants.oob_mode.error)
        record(nki.DmaScatterOp, dst=dst.table, src=src, rows=dst.rows, oob_mode=mode)
    else:
        record(nki.DmaCopyOp, dst=dst, src=src)


def dma_transpose(
    dst: Tensor,
    src: Tensor | IndirectView,
    axes: Sequence[int] | None = None,
    priority: int | None = None,
    dge_mode: Enum = dge_mode.unknown,
    oob_mode: Enum = oob_mode.error,
    name: _Name = None,
) -> None:
    if isinstance(src, IndirectView):
        raise TilewrightError("nki.isa.dma_transpose from an indirect view is not supported")
    if axes is not None and list(axes) != (swapped := [src.ndim - 1, *range(1, src.ndim - 1), 0]):
        raise TilewrightError(f"axes is {list(axes)}, expected {swapped}")
    record(nki.DmaTransposeOp, dst=dst, src=src)


def tensor_copy(
    dst: Tensor,
    src: Tensor,
    engine: Enum = unknown_engine,
    name: _Name = None,
    *,
    dtype: Any = None,
) -> None:
    """Kernels for the first dst-first release repeat the type of dst as `dtype`."""
    if dtype is not None and constants.element_type_named(dtype) is not dst.element_type:
        raise TilewrightError(f"dtype is {dtype}, expected {dst.dtype} as in dst")
    record(nki.TensorCopyOp, dst=dst, src=src, engine=_choice(engine, unknown_engine))


def memset(dst: Tensor, value: float, engine: Enum = unknown_engine, name: _Name = None) -> None:
    record(nki.MemsetOp, dst=dst, value=value, engine=_choice(engine, unknown_engine))


def iota(
    dst: Tensor,
    pattern: Sequence[Sequence[int]],
    offset: int = 0,
    channel_multiplier: int = 0,
    name: _Name = None,
) -> None:
    record(
        nki.IotaOp, dst=dst, pattern=pattern, offset=offset, channel_multiplier=channel_multiplier
    )


def affine_select(
    dst: Tensor,
    pattern: Sequence[Sequence[int]],
    channel_multiplier: int,
    on_true_tile: Tensor,
    on_false_value: float,
    cmp_op: Any = None,
    offset: int = 0,
    name: _Name = None,
) -> None:
    record(
        nki.AffineSelectOp,
        dst=dst,
        on_true_tile=on_true_tile,
        pattern=pattern,
        offset=offset,
        channel_multiplier=channel_multiplier,
        on_false_value=on_false_value,
        cmp_op=_operator(cmp_op),
    )


def tensor_tensor(
    dst: Tensor,
    data1: Tensor,
    data2: Tensor,
    op: Any,
    engine: Enum = unknown_engine,
    name: _Name = None,
) -> None:
    chosen = _choice(engine, unknown_engine)
    record(nki.TensorTensorOp, dst=dst, data1=data1, data2=data2, op=_operator(op), engine=chosen)


def _operators(op0: Any, op1: Any, reverse0: bool, reverse1: bool) -> dict[str, object]:
    names = {"op0": _operator(op0), "op1": _operator(op1)}
    return {**names, "reverse0": bool(reverse0), "reverse1": bool(reverse1)}


def tensor_scalar(
    dst: Tensor,
    data: Tensor,
    op0: Any,
    operand0: _Scalar | None,
    reverse0: bool = False,
    op1: Any = None,
    operand1: _Scalar | None = None,
    reverse1: bool = False,
    engine: Enum = unknown_engine,
    name: _Name = None,
) -> None:
    operators = _operators(op0, op1, reverse0, reverse1)
    if operators["op0"] == "abs":
        operators["op0"], operand0 = "abs_max", 0
    record(
        nki.TensorScalarOp,
        dst=dst,
        data=data,
        operand0=operand0,
        operand1=operand1,
        engine=_choice(engine, unknown_engine),
        **operators,
    )


def scalar_tensor_tensor(
    dst: Tensor,
    data: Tensor,
    op0: Any,
    operand0: _Scalar,
    op1: Any,
    operand1: Tensor,
    reverse0: bool = False,
    reverse1: bool = False,
    name: _Name = None,
) -> None:
    operands = {"dst": dst, "data": data, "operand0": operand0, "operand1": operand1}
    record(nki.ScalarTensorTensorOp, **operands, **_operators(op0, op1, reverse0, reverse1))


def tensor_tensor_scan(
    dst: Tensor,
    data0: Tensor,
    data1: Tensor,
    initial: _Scalar,
    op0: Any,
    op1: Any,
    reverse0: bool = False,
    reverse1: bool = False,
    name: _Name = None,
) -> None:
    operands = {"dst": dst, "data0": data0, "data1": data1, "initial": initial}
    record(nki.TensorTensorScanOp, **operands, **_operators(op0, op1, reverse0, reverse1))


def tensor_reduce(
    dst: Tensor,
    op: Any,
    data: Tensor,
    axis: int | Sequence[int],
    negate: bool = False,
    keepdims: bool = False,
    name: _Name = None,
) -> None:
    listed = map(as_integer, axis if isinstance(axis, Sequence) else [axis])
    axes = [each + data.ndim if each < 0 else each for each in listed]
    record(nki.TensorReduceOp, dst=dst, data=data, op=_operator(op), axis=axes, negate=bool(negate))


def tensor_scalar_reduce(
    dst: Tensor,
    data: Tensor,
    op0: Any,
    operand0: _Scalar,
    reduce_op: Any,
    reduce_res: Tensor,
    reverse0: bool = False,
    name: _Name = None,
) -> None:
    """Runs, and is timed, as two instructions. The hardware has one."""
    tensor_scalar(dst, data, op0, operand0, reverse0)
    tensor_reduce(reduce_res, reduce_op, dst, range(1, dst.ndim))


def activation(
    dst: Tensor,
    op: Any,
    data: Tensor,
    bias: _Scalar | None = None,
    scale: _Scalar | None = 1.0,
    reduce_op: Any = None,
    reduce_res: Tensor | None = None,
    reduce_cmd: Enum = reduce_cmd.idle,
    name: _Name = None,
) -> None:
    record(
        nki.ActivationOp,
        dst=dst,
        data=data,
        bias=bias,
        scale=None if isinstance(scale, int | float) and scale == 1 else scale,
        reduce_res=reduce_res,
        op=_operator(op),
        reduce_op=_operator(reduce_op),
        reduce_cmd=_choice(reduce_cmd, constants.reduce_cmd.idle),
    )


def activation_reduce(
    dst: Tensor,
    op: Any,
    data: Tensor,
    reduce_op: Any,
    reduce_res: Tensor,
    bias: _Scalar | None = None,
    scale: _Scalar = 1.0,
    name: _Name = None,
) -> None:
    activation(dst, op, data, bias, scale, reduce_op, reduce_res, reduce_cmd.reset_reduce)


def reciprocal(dst: Tensor, data: Tensor, name: _Name = None) -> None:
    record(nki.ReciprocalOp, dst=dst, data=data)
