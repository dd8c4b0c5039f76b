"""`neuronxcc.nki.isa`: the instructions of `nki.isa`, each with a mask and returning its result."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tilewright.frontend.neuronxcc import repairs
from tilewright.frontend.neuronxcc.arithmetic import (
    combination,
    common_shape,
    laid_out,
    operator,
    reduced,
)
from tilewright.frontend.neuronxcc.dtypes import fp32, name_of, promoted
from tilewright.frontend.neuronxcc.hints import accept_hints
from tilewright.frontend.neuronxcc.indices import IndexTensor, Mask
from tilewright.frontend.neuronxcc.masks import Window, steps_along, window_of
from tilewright.frontend.neuronxcc.matmuls import nc_matmul
from tilewright.frontend.neuronxcc.movement import (
    dma_copy,
    dma_transpose,
    nc_transpose,
    tensor_copy,
    tensor_copy_dynamic_dst,
)
from tilewright.frontend.neuronxcc.results import IN_SBUF, Result, as_tile, constant_for
from tilewright.frontend.neuronxcc.selections import (
    bn_aggr,
    bn_stats,
    local_gather,
    max8,
    nc_find_index8,
    nc_match_replace8,
    nc_stream_shuffle,
    select_reduce,
    sequence_bounds,
    tensor_copy_predicated,
    tensor_partition_reduce,
)
from tilewright.frontend.neuronxcc.tiles import Operand, Tile
from tilewright.frontend.nki import constants, creation
from tilewright.frontend.nki import isa as current
from tilewright.frontend.nki import language as nl
from tilewright.frontend.nki.constants import (
    dge_mode,
    engine,
    nc_version,
    oob_mode,
    operator_name,
    reduce_cmd,
)
from tilewright.frontend.nki.isa import get_nc_version
from tilewright.frontend.nki.missing import module_getattr
from tilewright.frontend.nki.tensor import Tensor
from tilewright.frontend.tracing.recording import recording
from tilewright.hardware.neuron.operators import BITWISE_OPERATORS
from tilewright.support.diagnostics import TilewrightError

__all__ = [
    "activation", "activation_reduce", "affine_select", "bn_aggr", "bn_stats", "constants",
    "dge_mode", "dma_copy", "dma_engine", "dma_transpose", "dropout", "engine", "fp32",
    "get_nc_version", "gpsimd_engine", "iota", "local_gather", "max8", "memset", "nc_find_index8",
    "nc_match_replace8", "nc_matmul", "nc_stream_shuffle", "nc_transpose", "nc_version", "oob_mode",
    "range_select", "reciprocal", "reduce_cmd", "scalar_engine", "scalar_tensor_tensor",
    "select_reduce", "sequence_bounds", "tensor_copy", "tensor_copy_dynamic_dst",
    "tensor_copy_dynamic_src", "tensor_copy_predicated", "tensor_engine", "tensor_partition_reduce",
    "tensor_reduce", "tensor_scalar", "tensor_scalar_reduce", "tensor_tensor", "tensor_tensor_scan",
    "unknown_engine", "vector_engine",
]  # fmt: skip

__getattr__ = module_getattr("neuronxcc.nki.isa", __all__, lacking="builtin_custom_op")

tensor_engine, vector_engine, scalar_engine = engine.tensor, engine.vector, engine.scalar
gpsimd_engine, dma_engine, unknown_engine = engine.gpsimd, engine.dma, engine.unknown
tensor_copy_dynamic_src = tensor_copy


def _elementwise(
    function: Callable[..., object],
    tiles: Mapping[str, Any],
    columns: Mapping[str, Any],
    mask: Any,
    **constants: Any,
) -> Result:
    """`columns` are numbers, or tiles with a value for each partition. `reduce_res` is written."""
    operands = {name: as_tile(value, name) for name, value in tiles.items()}
    shape = common_shape(list(operands.values()))
    dtype = promoted(*(tile.tensor.dtype for tile in operands.values()))
    if (window := window_of(mask, shape)) is None:
        return Result(shape, dtype, None, None)
    views = [repairs.read(laid_out(tile, shape, window), window) for tile in operands.values()]
    arguments: dict[str, Any] = dict(
        zip(operands, repairs.apart(*views) if len(views) == 2 else views, strict=True)
    )
    is_bitwise = operator_name(constants.get("op0")) in BITWISE_OPERATORS
    for name, value in columns.items():
        if isinstance(value, Operand):
            needs_float32 = not is_bitwise and name != "bias"
            value = repairs.read_column(as_tile(value, name), shape[0], window, needs_float32)
        arguments[name] = repairs.number(value)
    for name, value in constants.items():
        arguments[name] = operator(value) if callable(value) else value
    if (sums := constants.get("reduce_res")) is not None:
        sums = as_tile(sums, "reduce_res")
        arguments["reduce_res"] = sums.part(window[:1])

    def emit(dst: Tensor) -> None:
        if sums is not None:
            sums.contents.write(arguments["reduce_res"])
        function(dst=dst, **arguments)

    return Result(shape, dtype, window, emit, converts=lambda _: not is_bitwise)


def activation(
    op: Any,
    data: Any,
    *,
    bias: Any = None,
    scale: Any = 1.0,
    reduce_op: Any = None,
    reduce_res: Any = None,
    reduce_cmd: Any = reduce_cmd.idle,
    mask: Any = None,
    dtype: Any = None,
) -> Any:
    data = as_tile(data, "data")
    if repairs.is_number(bias) and not recording().generation.has_constant_bias:
        bias = Tile.of(creation.full((data.shape[0], 1), repairs.number(bias), "float32"))
    columns = {"bias": bias, "scale": scale}
    sums = {"reduce_op": reduce_op, "reduce_res": reduce_res, "reduce_cmd": reduce_cmd}
    result = _elementwise(current.activation, {"data": data}, columns, mask, op=op, **sums)
    return result.typed(dtype).returned()


def activation_reduce(op: Any, data: Any, *, reduce_op: Any, reduce_res: Any, **rest: Any) -> Any:
    command = reduce_cmd.reset_reduce
    return activation(
        op, data, reduce_op=reduce_op, reduce_res=reduce_res, reduce_cmd=command, **rest
    )


def tensor_tensor(
    data1: Any,
    data2: Any,
    op: Any,
    *,
    dtype: Any = None,
    mask: Any = None,
    engine: Any = unknown_engine,
) -> Any:
    if not callable(vars(nl).get(name := operator_name(op))):
        raise TilewrightError(f"op is {op!r}, expected an operator such as np.add")
    return combination(name, data1, data2, mask, engine).typed(dtype).returned()


def tensor_scalar(
    data: Any,
    op0: Any,
    operand0: Any,
    reverse0: bool = False,
    op1: Any = None,
    operand1: Any = None,
    reverse1: bool = False,
    *,
    dtype: Any = None,
    mask: Any = None,
    engine: Any = unknown_engine,
) -> Any:
    columns = {"operand0": operand0, "operand1": operand1}
    stages = {"op0": op0, "reverse0": reverse0, "op1": op1, "reverse1": reverse1, "engine": engine}
    result = _elementwise(current.tensor_scalar, {"data": data}, columns, mask, **stages)
    if op1 is None:
        result.combines(operator_name(op0), data if reverse0 else operand0)
    return result.typed(dtype).returned()


def scalar_tensor_tensor(
    *,
    data: Any,
    op0: Any,
    operand0: Any,
    op1: Any,
    operand1: Any,
    reverse0: bool = False,
    reverse1: bool = False,
    dtype: Any = None,
    mask: Any = None,
) -> Any:
    tiles, columns = {"data": data, "operand1": operand1}, {"operand0": operand0}
    stages = {"op0": op0, "reverse0": reverse0, "op1": op1, "reverse1": reverse1}
    result = _elementwise(current.scalar_tensor_tensor, tiles, columns, mask, **stages)
    return result.typed(dtype).returned()


def tensor_scalar_reduce(
    *,
    data: Any,
    op0: Any,
    operand0: Any,
    reduce_op: Any,
    reduce_res: Any,
    reverse0: bool = False,
    dtype: Any = None,
    mask: Any = None,
) -> Any:
    rest = {"op0": op0, "reverse0": reverse0, "reduce_op": reduce_op, "reduce_res": reduce_res}
    tiles, columns = {"data": data}, {"operand0": operand0}
    result = _elementwise(current.tensor_scalar_reduce, tiles, columns, mask, **rest)
    return result.typed(dtype).returned()


def tensor_tensor_scan(
    data0: Any,
    data1: Any,
    initial: Any,
    op0: Any,
    op1: Any,
    reverse0: bool = False,
    reverse1: bool = False,
    *,
    dtype: Any = None,
    mask: Any = None,
) -> Any:
    tiles, columns = {"data0": data0, "data1": data1}, {"initial": initial}
    stages = {"op0": op0, "reverse0": reverse0, "op1": op1, "reverse1": reverse1}
    result = _elementwise(current.tensor_tensor_scan, tiles, columns, mask, **stages)
    return result.typed(dtype).returned()


def reciprocal(data: Any, *, dtype: Any = None, mask: Any = None) -> Any:
    return _elementwise(current.reciprocal, {"data": data}, {}, mask).typed(dtype).returned()


def tensor_reduce(
    op: Any,
    data: Any,
    axis: Any,
    *,
    mask: Any = None,
    dtype: Any = None,
    negate: bool = False,
    keepdims: bool = False,
) -> Any:
    return reduced(op, data, axis, mask, keepdims, negate)[0].typed(dtype).returned()


def memset(
    shape: Sequence[int], value: Any, dtype: Any, *, mask: Any = None, engine: Any = unknown_engine
) -> Any:
    def emit(dst: Tensor) -> None:
        current.memset(dst, constant_for(dst.dtype, value), engine)

    shape = (*map(int, shape), *[1] * (len(shape) == 1))
    result = Result(shape, name_of(dtype), window_of(mask, shape), emit, is_sum=value == 0)
    return (result.typed(dtype) if value else result).returned()


def _pattern(index: IndexTensor, shape: tuple[int, ...], window: Window) -> dict[str, Any]:
    """As `iota` and `affine_select` take it."""
    offset, (multiplier, *steps) = steps_along(index, shape, window)
    lengths = [*map(len, window)] or shape
    pairs = [[step, length] for step, length in zip(steps, lengths[1:], strict=True)]
    return {"pattern": pairs, "offset": offset, "channel_multiplier": multiplier}


def iota(expr: Any, dtype: Any, *, mask: Any = None) -> Any:
    index = IndexTensor(0, ()) + expr
    shape = (*index.shape, 1, 1)[: max(len(index.shape), 2)]
    result = Result(shape, name_of(dtype), window := window_of(mask, shape), None, IN_SBUF)
    result.emit = lambda dst: current.iota(dst, **_pattern(index, shape, window or ()))
    return result.typed(dtype).returned()


def affine_select(
    pred: Any, on_true_tile: Any, on_false_value: Any, *, mask: Any = None, dtype: Any = None
) -> Any:
    tile, comparisons = as_tile(on_true_tile, "on_true_tile"), Mask.of(pred).comparisons
    if len(comparisons) > 1:
        raise TilewrightError("pred has several comparisons, expected one")
    result = Result(tile.shape, tile.tensor.dtype, window := window_of(mask, tile.shape), None)
    if window is not None:
        (found,) = comparisons or (IndexTensor(0, ()) >= 0).comparisons
        view, pattern = repairs.read_sbuf(tile, window), _pattern(found.index, tile.shape, window)
        pattern |= {"on_false_value": repairs.number(on_false_value), "on_true_tile": view}
        result.memories = IN_SBUF
        result.emit = lambda d: current.affine_select(
            d, **pattern, cmp_op=getattr(nl, found.relation)
        )
    return result.typed(dtype).returned()


def dropout(data: Any, prob: Any, *, mask: Any = None, dtype: Any = None) -> Any:
    result = _elementwise(current.dropout, {"data": data}, {"prob": prob}, mask)
    return result.typed(dtype).returned()


def range_select(
    *,
    on_true_tile: Any,
    bound0: Any,
    bound1: Any,
    reduce_cmd: Any = reduce_cmd.idle,
    reduce_op: Any = nl.maximum,
    mask: Any = None,
    dtype: Any = None,
    **rest: Any,
) -> Any:
    tiles, columns = {"on_true_tile": on_true_tile}, {"bound0": bound0, "bound1": bound1}
    rest |= {"reduce_cmd": reduce_cmd, "reduce_op": reduce_op}
    return _elementwise(current.range_select, tiles, columns, mask, **rest).typed(dtype).returned()


accept_hints(globals(), __all__)
