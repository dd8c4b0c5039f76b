"""The NumPy-like functions of `neuronxcc.nki.language`, Python's operators, and assignment."""

import ast
import math
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any, cast

from tilewright.frontend.neuronxcc import repairs, results
from tilewright.frontend.neuronxcc.dtypes import is_float, name_of, promoted
from tilewright.frontend.neuronxcc.independence import is_same_view
from tilewright.frontend.neuronxcc.indices import IndexTensor, Mask
from tilewright.frontend.neuronxcc.masks import Window, window_of
from tilewright.frontend.neuronxcc.matmuls import matmul as matmul
from tilewright.frontend.neuronxcc.movement import copy_of, dma_copy
from tilewright.frontend.neuronxcc.results import Result, as_tile
from tilewright.frontend.neuronxcc.subscripts import WHOLE
from tilewright.frontend.neuronxcc.tiles import DynamicIndex, IndirectTile, Operand, Tile
from tilewright.frontend.nki import creation, isa
from tilewright.frontend.nki import language as current
from tilewright.frontend.nki.constants import engine as engines
from tilewright.frontend.nki.constants import operator_name
from tilewright.frontend.nki.functions import named
from tilewright.frontend.nki.tensor import Tensor, ndarray
from tilewright.hardware.neuron.operators import BITWISE_OPERATORS, COMPARISONS
from tilewright.support.diagnostics import TilewrightError

_PREDICATES = (*COMPARISONS, "logical_and", "logical_or", "logical_xor")


def operator(op: Any) -> Any:
    """The current API's function for one of this API's, or of NumPy's."""
    return vars(current).get(operator_name(op), op)


def common_shape(tiles: Sequence[Tile]) -> tuple[int, ...]:
    """Axes are matched from the partition axis on. Tiles of one size need not have one shape."""
    if len(shapes := {tile.tensor.shape for tile in tiles}) == 1:
        return shapes.pop()
    first = max(tiles, key=lambda tile: tile.size).shape
    axes = [set(sizes) - {1} for sizes in zip_longest(*(t.shape for t in tiles), fillvalue=1)]
    can_broadcast = all(len(sizes) < 2 for sizes in axes)
    is_one_size = all((t.shape[0], t.size) == (first[0], math.prod(first)) for t in tiles)
    if is_one_size and not (can_broadcast and len({tile.ndim for tile in tiles}) == 1):
        return first
    if not can_broadcast:
        raise TilewrightError(
            f"the operands have shapes {' and '.join(str(list(t.shape)) for t in tiles)}, expected "
            "each dimension to be equal or 1"
        )
    return tuple(max(sizes, default=1) for sizes in axes)


def laid_out(tile: Tile, shape: tuple[int, ...], window: Window) -> Tile:
    """An instruction walks any tile with its number of partitions and elements."""
    if tile.tensor.shape == shape:
        return tile
    is_alike = tile.shape[0] == shape[0] and tile.size == math.prod(shape)
    return tile if is_alike and not window else tile.conformed(shape)


def combination(
    name: str, x: Any, y: Any, mask: Any = None, engine: Any = engines.unknown
) -> Result:
    """`x <name> y`, of tiles and numbers, with broadcasting."""
    x, y = (repairs.number(v) if repairs.is_number(v) else as_tile(v, name) for v in (x, y))
    if not (tiles := [each for each in (x, y) if isinstance(each, Tile)]):
        raise TilewrightError(f"nl.{name} is given no tile, expected at least one")
    shape, dtype = common_shape(tiles), promoted(*(tile.tensor.dtype for tile in tiles))
    if not is_float(dtype) and (name == "divide" or float in (type(x), type(y))):
        dtype = "float32"
    result = Result(shape, dtype, window := window_of(mask, shape), None, name=name)
    if window is not None:
        result.emit = _combine(name, x, y, shape, window, engine)
    if name in BITWISE_OPERATORS:
        result.converts = lambda _: False
    result.combines(name, y)
    return result


def _combine(
    name: str, x: Any, y: Any, shape: tuple[int, ...], window: Window, engine: Any
) -> Callable[[Tensor], object]:
    if name == "divide":  # No engine divides, so AWS's compiler does this too.
        if not isinstance(y, Tile):
            y = 1 / y if y else math.copysign(math.inf, y)
        elif x == 1 if repairs.is_number(x) else False:
            divisor = repairs.read(y, window)
            return lambda dst: isa.reciprocal(dst, divisor)
        else:
            kept = tuple(r if n > 1 else range(1) for r, n in zip(window, y.shape, strict=False))
            divisor = repairs.read(y, kept)
            inverse = Result(
                y.shape, "float32", kept, lambda d: isa.reciprocal(d, divisor), name="reciprocal"
            )
            y = inverse.computed()
        name = "multiply"
    if name == "power":  # Only `tensor_tensor` has it.
        x, y = (
            v if isinstance(v, Tile) else Tile.of(creation.full(shape, v, "float32"))
            for v in (x, y)
        )
    op = getattr(current, name)
    for data, other, is_reversed in ((x, y, False), (y, x, True)):
        if isinstance(data, Tile) and name != "power" and _is_scalar(other, data, shape):
            view = repairs.read(laid_out(data, shape, window), window)
            by = repairs.read_column(other, shape[0], window) if isinstance(other, Tile) else other
            return lambda dst: isa.tensor_scalar(dst, view, op, by, is_reversed, engine=engine)
    left, right = (repairs.raw(laid_out(tile, shape, window), window) for tile in (x, y))
    return lambda dst: _tensor_tensor(dst, left, right, op, engine)


def _is_scalar(operand: object, data: Tile, shape: tuple[int, ...]) -> bool:
    """Whether `tensor_scalar` takes it beside `data`, as a column that stands for many."""
    if not isinstance(operand, Tile):
        return True
    is_column = operand.size == operand.shape[0] and math.prod(shape) > shape[0]
    return is_column and operand.tensor.dtype == "float32" and data.size > data.shape[0]


def _tensor_tensor(dst: Tensor, left: Tensor, right: Tensor, op: Any, engine: Any) -> None:
    """A row that is repeated over the partitions is read from PSUM, if it fits a bank."""
    views = [left, right]
    if sum(flags := [repairs.repeats_partition(view) for view in views]) == 1:
        row, other = views[at := flags.index(True)], views[1 - at]
        is_apart = row.storage is not dst.storage and (
            other.storage is not dst.storage or is_same_view(other, dst)
        )
        is_flat = dst.ndim == other.ndim == 2 and op is not current.power
        fits_bank = repairs.has_product(row) and row.size <= row.shape[0] * repairs.BANK_COLUMNS
        if is_apart and is_flat and fits_bank and engine is not engines.gpsimd:
            views[1 - at] = creation.in_sbuf(other)
            ((_, views[at]),) = repairs.spread_in_psum(row)
            isa.tensor_tensor(dst, views[0], views[1], op, engine)
            return
    left, right = (repairs.spread(v) if flag else v for v, flag in zip(views, flags, strict=True))
    if op is current.power:
        left, right = creation.in_sbuf(left), creation.in_sbuf(right)
    isa.tensor_tensor(dst, *repairs.apart(left, right), op, engine)


def binary(name: str) -> Callable[..., Any]:
    def apply(x: Any, y: Any, dtype: Any = None, mask: Any = None) -> Any:
        dtype = bool if dtype is None and name in _PREDICATES else dtype
        return combination(name, x, y, mask).typed(dtype).returned()

    return named(apply, name)


def operate(name: str, x: Any, y: Any) -> Any:
    """A Python operator."""
    for tile, index in ((x, y), (y, x)):
        if name == "add" and isinstance(index, IndexTensor):
            return DynamicIndex(as_tile(tile, "the index"), index)
    if not all(isinstance(each, Operand) or repairs.is_number(each) for each in (x, y)):
        return NotImplemented
    return combination(name, x, y).typed(bool if name in _PREDICATES else None).returned()


def update(name: str, x: Any, y: Any) -> Tile:
    """`x += y` and its kin, which write to `x`."""
    x = as_tile(x, "the target")
    window: Window = ()
    if isinstance(y, Result):
        if y.window is None or (name == "add" and y.accumulate(x)):
            return x
        window, y = y.window, y.computed()
    dst = x
    if window and isinstance(y, Tile):  # What the mask left out of y leaves x as it is.
        keys = tuple(slice(kept.start, kept.stop) for kept in window)
        if y.size < x.size and common_shape([x, y]) == x.shape:  # It is broadcast, with its mask.
            dst = x[tuple(key if n > 1 else WHOLE for key, n in zip(keys, y.shape, strict=True))]
        else:
            dst = x.conformed(y.shape)[keys]
        y = y[keys]
    combination(name, dst, y).store(dst)
    return x


def assign(dst: Tile | IndirectTile, value: Any) -> None:
    if isinstance(dst, IndirectTile):
        dma_copy(dst=dst, src=value)
    elif not isinstance(dst, Tile):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise TilewrightError("a masked view is assigned to, expected mask= on the instruction")
    elif isinstance(value, Result | LoopReduction):
        value.store(dst)
    elif repairs.is_number(value):
        results.fill(dst, value)
    elif isinstance(value, IndirectTile):
        dma_copy(dst=dst, src=value)
    else:
        results.copy(dst, as_tile(value, "the value"))


def copy(src: Any, mask: Any = None, dtype: Any = None) -> Any:
    return copy_of(src, mask, dtype).returned()


def unary(name: str) -> Callable[..., Any]:
    def apply(x: Any, dtype: Any = None, mask: Any = None) -> Any:
        x = as_tile(x, "x")
        result = Result(
            x.shape, x.tensor.dtype, window := window_of(mask, x.shape), None, name=name
        )
        if window is not None:
            view, op = repairs.read(x, window), getattr(current, name)
            if name == "reciprocal":
                result.emit = lambda dst: isa.reciprocal(dst, view)
            else:
                result.emit = lambda dst: isa.activation(dst, op, view)
        return result.typed(dtype).returned()

    return named(apply, name)


def negative(x: Any, dtype: Any = None, mask: Any = None) -> Any:
    return combination("multiply", x, -1, mask).typed(dtype).returned()


def logical_not(x: Any, dtype: Any = bool, mask: Any = None) -> Any:
    return combination("equal", x, 0, mask).typed(dtype).returned()


def invert(x: Any, dtype: Any = None, mask: Any = None) -> Any:
    if (x := as_tile(x, "x")).tensor.dtype == "bool":
        return logical_not(x, bool if dtype is None else dtype, mask)
    return composite("invert")(x, dtype=dtype, mask=mask)


def _free_axes(axis: Any, shape: tuple[int, ...]) -> list[int]:
    given = cast(Sequence[int], axis if isinstance(axis, Sequence) else [axis])
    axes = sorted({each + len(shape) * (each < 0) for each in given})
    if not axes or axes[0] < 1 or axes[-1] >= len(shape):
        raise TilewrightError(
            f"axis is {axis}, expected free axes of the tile, whose shape is {list(shape)}; "
            "to reduce partitions, use nisa.tensor_partition_reduce"
        )
    return axes


def reduced(
    op: Any, data: Any, axis: Any, mask: Any, keepdims: bool, negate: bool = False
) -> tuple[Result, int]:
    """The reduction, and how many elements make one of its own."""
    axes = _free_axes(axis, (data := as_tile(data, "data")).shape)
    others = [dim for dim in range(data.ndim) if dim not in axes]
    left = [dim for dim in range(data.ndim) if keepdims or dim in others]
    shape = tuple(1 if dim in axes else data.shape[dim] for dim in left)
    result = Result(shape + (1,) * (len(shape) == 1), data.tensor.dtype, None, None)
    result.name = f"{operator_name(op)}_reduce"
    if (window := window_of(mask, data.shape)) is None:
        return result, 1
    result.window = window and tuple(range(1) if dim in axes else window[dim] for dim in left)
    view, last = repairs.read(data, window).permute([*others, *axes]), range(len(others), data.ndim)
    result.emit = lambda dst: isa.tensor_reduce(dst, operator(op), view, list(last), negate)
    return result, math.prod(view.shape[len(others) :])


def reduction(name: str, default: Any = None) -> Callable[..., Any]:
    def apply(
        x: Any, axis: Any, dtype: Any = default, mask: Any = None, keepdims: bool = False
    ) -> Any:
        return reduced(apply, x, axis, mask, keepdims)[0].typed(dtype).returned()

    return named(apply, name)


def mean(x: Any, axis: Any, dtype: Any = None, mask: Any = None, keepdims: bool = False) -> Any:
    result, count = reduced(current.add, x, axis, mask, keepdims)
    if (add := result.emit) is not None:

        def emit(dst: Tensor) -> None:
            add(total := ndarray(dst.shape, "float32"))
            isa.tensor_scalar(dst, total, current.multiply, 1 / count)

        result.emit = emit
    result.dtype = result.dtype if is_float(result.dtype) else "float32"
    return result.typed(dtype).returned()


def composite(name: str, tiles: int = 1) -> Callable[..., Any]:
    """A function of several instructions that the current API has too, on `tiles` operands."""

    def apply(*arguments: Any, mask: Any = None, **options: Any) -> Any:
        operands = [as_tile(v, name) if isinstance(v, Operand) else v for v in arguments[:tiles]]
        operands += [options.pop(key) for key in ("condition", "x", "y", "w") if key in options]
        if any(isinstance(each, Mask | IndexTensor) for each in operands):
            raise TilewrightError(
                f"nl.{name} is given aranges, which have no values, expected tiles; nisa.iota "
                "makes a tile of them, and nisa.affine_select chooses by them"
            )
        found = [each for each in operands if isinstance(each, Tile)] or [as_tile(None, "x")]
        shape, dtype = common_shape(found), options.pop("dtype", None)
        if (window := window_of(mask, shape)) is None:
            return Result(shape, found[-1].tensor.dtype, None, None).typed(dtype).returned()
        views = [
            repairs.read(v.conformed(shape), window) if isinstance(v, Tile) else repairs.number(v)
            for v in operands
        ]
        options.pop("compute_dtype", None)
        wanted = None if dtype is None else name_of(dtype)
        value = getattr(current, name)(*views, *arguments[tiles:], dtype=wanted, **options)
        if not window:
            return Tile.of(value)
        if name == "var":
            axes = _free_axes(options.get("axis", *arguments[1:2]), shape)
            shape = tuple(1 if dim in axes else size for dim, size in enumerate(shape))
            window = tuple(range(1) if dim in axes else kept for dim, kept in enumerate(window))
        return Result(
            shape, value.dtype, window, lambda dst: isa.tensor_copy(dst, value)
        ).returned()

    return named(apply, name)


class LoopReduction:
    """What `loop_reduce` gives: a step that folds a tile into the one that it is assigned to."""

    def __init__(self, x: Tile, op: Any, indices: object, mask: Any) -> None:
        self._x, self._name, self._indices, self._mask = x, operator_name(op), indices, mask

    def store(self, dst: Tile) -> None:
        if (window := window_of(self._mask, self._x.shape)) is None:
            return
        dst, contents = dst.conformed(self._x.shape), dst.contents
        view, step = dst.part(window), repairs.read(self._x, window)
        contents.initialise()
        contents.accumulate(view, self._name)
        if contents.starts_reduction(view, self._indices):
            isa.tensor_copy(view, step)
        else:
            isa.tensor_tensor(view, *repairs.apart(view, step), getattr(current, self._name))


def loop_reduce(x: Any, op: Any, loop_indices: Any, *, dtype: Any = None, mask: Any = None) -> Any:
    if operator_name(op) not in results.ASSOCIATIVE:
        raise TilewrightError(f"op is {op}, expected an associative operator such as np.add")
    step = LoopReduction(as_tile(x, "x"), op, loop_indices, mask)
    match results.receiving_statement():
        case frame, ast.Assign([ast.Name() as target]):
            if not isinstance(total := results.evaluated(target, frame), Tile):
                raise TilewrightError(
                    f"{target.id} is not yet a tile, expected it to be declared before the loop"
                )
            step.store(total)
            return total
        case _:
            return step
