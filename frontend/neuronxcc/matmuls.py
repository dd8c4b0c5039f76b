"""The matmuls, whose masks have three axes to choose from."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

from tilewright.frontend.neuronxcc import repairs
from tilewright.frontend.neuronxcc.indices import Mask
from tilewright.frontend.neuronxcc.masks import Bound, Window, bounds_of, intersection, window_of
from tilewright.frontend.neuronxcc.movement import holds_identity
from tilewright.frontend.neuronxcc.results import IN_PSUM, Result, as_tile
from tilewright.frontend.neuronxcc.tiles import MaskedTile, Tile
from tilewright.frontend.nki import creation, isa
from tilewright.frontend.nki.constants import matmul_perf_mode
from tilewright.frontend.nki.tensor import Tensor
from tilewright.frontend.tracing.recording import recording
from tilewright.hardware.neuron.matmul import WIDE_TYPES
from tilewright.support.diagnostics import TilewrightError


def _windows(
    x: Any, y: Any, mask: Any, contracted: int
) -> tuple[Tile, Tile, tuple[Window, Window] | None]:
    """The operands and their windows. Axis `contracted` of `x` is summed over, with `y`'s first."""
    (x, x_mask), (y, y_mask) = _unmasked(x, "stationary"), _unmasked(y, "moving")
    if mask is x_mask is y_mask is None:
        return x, y, ((), ())
    bounds, first, second = bounds_of(mask), window_of(x_mask, x.shape), window_of(y_mask, y.shape)
    if bounds is None or first is None or second is None:
        return x, y, None
    windows = [list(first or map(range, x.shape)), list(second or map(range, y.shape))]
    for bound in bounds:
        side = windows[_masked_side(bound, (x, y), contracted)]
        side[bound.position] = intersection(side[bound.position], bound.kept)
    # Contraction lengths that differ are left for the instruction's own check.
    if x.shape[contracted] == y.shape[0]:
        windows[0][contracted] = windows[1][0] = intersection(windows[0][contracted], windows[1][0])
    return x, y, (tuple(windows[0]), tuple(windows[1])) if all(map(all, windows)) else None


def _unmasked(operand: object, name: str) -> tuple[Tile, Mask | None]:
    if isinstance(operand, MaskedTile):
        return operand.tile, operand.mask
    return as_tile(operand, name), None


def _masked_side(bound: Bound, operands: Sequence[Tile], contracted: int) -> int:
    """The operand with an axis like the arange's or, if both have one, that needs the mask."""
    axis = bound.position
    sides = [
        at for at, tile in enumerate(operands) if tile.shape[axis : axis + 1] == (bound.length,)
    ]
    if len(sides) == 2 and (axis or contracted):
        sides = [at for at in sides if any(each.steps[axis] for each in operands[at].overhangs)]
        if len(sides) != 1:
            raise TilewrightError(
                f"the mask's arange of length {bound.length} fits an axis of both operands, "
                "expected the mask on its operand, as in moving[i_f < n]"
            )
    if not sides:
        raise TilewrightError(
            f"the mask has an arange of length {bound.length} along axis {axis}, expected one that "
            f"matches an operand, of shape {list(operands[0].shape)} or {list(operands[1].shape)}"
        )
    return sides[-1]


def _product(
    shape: tuple[int, ...], window: Window, multiply: Callable[[Tensor, bool | None], object]
) -> Any:
    """`multiply` takes the destination and `accumulate`."""
    result = Result(shape, "float32", window, lambda dst: multiply(dst, False), IN_PSUM)
    results = recording().generation.matmul_result_types
    result.converts = lambda dtype: any(each.storage == dtype for each in results)
    # Left open, the first matmul overwrites and the others add, so their loop needs no peeling.
    result.add, result.is_sum = lambda dst: multiply(dst, None), True
    return result.returned()


def _matmul(x: Any, y: Any, mask: Any, is_transposed: bool, **modes: Any) -> Any:
    x, y, windows = _windows(x, y, mask, int(not is_transposed))
    summed = 1 + (modes.get("perf_mode") is matmul_perf_mode.double_row)
    rows = prod(x.shape[summed:]) if is_transposed else x.shape[0]
    shape = (rows, *y.shape[summed:])
    if windows is None:
        return Result(shape, "float32", None, None, IN_PSUM).returned()
    window: Window = ()
    if windows[0]:
        kept = windows[0][summed:] if is_transposed else windows[0][:1]
        if len(kept) > 1 and prod(map(len, kept)) < rows:
            raise TilewrightError("the mask cuts one of several free axes of stationary")
        window = (kept[0] if len(kept) == 1 else range(rows), *windows[1][summed:])
    stationary, moving = repairs.read_sbuf(x, windows[0]), repairs.read_sbuf(y, windows[1])
    if not is_transposed:
        stationary = creation.transpose(stationary)
    if (stationary.element_type in WIDE_TYPES) != (moving.element_type in WIDE_TYPES):
        stationary, moving = (
            each if each.element_type in WIDE_TYPES else creation.in_sbuf(each, "float32")
            for each in (stationary, moving)
        )
    # With anything but the identity, transpose mode has been seen to give the plain product.
    modes["is_transpose"] = modes.get("is_transpose", False) and holds_identity(y, windows[1])

    def multiply(dst: Tensor, accumulate: bool | None) -> None:
        isa.nc_matmul(dst, stationary, moving, accumulate=accumulate, **modes)

    return _product(shape, window, multiply)


def nc_matmul(
    stationary: Any,
    moving: Any,
    *,
    is_stationary_onezero: bool = False,
    is_moving_onezero: bool = False,
    is_transpose: bool = False,
    tile_position: Sequence[int] = (),
    tile_size: Sequence[int] = (),
    mask: Any = None,
    perf_mode: Any = None,
) -> Any:
    modes: dict[str, Any] = {
        "is_stationary_onezero": is_stationary_onezero,
        "is_moving_onezero": is_moving_onezero,
        "is_transpose": is_transpose,
    }
    if tile_position or tile_size:
        modes |= {"tile_position": tile_position, "tile_size": tile_size}
    if perf_mode:
        is_double_row = perf_mode in ("double_row", "double_row_gen3")
        modes["perf_mode"] = matmul_perf_mode.double_row if is_double_row else perf_mode
    return _matmul(stationary, moving, mask, True, **modes)


def matmul(x: Any, y: Any, *, transpose_x: bool = False, mask: Any = None) -> Any:
    return _matmul(x, y, mask, transpose_x)


def nc_matmul_sparse(
    moving: Any, stationary: Any, tags: Any, compress_ratio: int, **modes: Any
) -> Any:
    """For kernels of either API, which both import it from this one."""
    if isinstance(moving, Tensor):
        return isa.nc_matmul_sparse(moving, stationary, tags, compress_ratio, **modes)
    given = {"moving": moving, "stationary": stationary, "tags": tags}
    moving, stationary, tags = tiles = [as_tile(tile, name) for name, tile in given.items()]
    shape = (stationary.size // stationary.shape[0], prod(moving.shape[2:]))
    if (bounds := bounds_of(modes.pop("mask", None))) is None:
        return Result(shape, "float32", None, None, IN_PSUM).returned()
    if bounds:
        raise TilewrightError("the mask cuts a sparse matmul, expected it to keep all or nothing")
    moving, stationary, tags = map(repairs.read_sbuf, tiles)

    def multiply(dst: Tensor, accumulate: bool | None) -> None:
        operands = moving, stationary, tags, compress_ratio
        isa.nc_matmul_sparse(*operands, dst=dst, accumulate=accumulate, **modes)

    return _product(shape, (), multiply)
