"""The functions of `nki.language` that round, choose, gather and draw random numbers."""

from typing import Any, NoReturn

from tilewright.frontend.nki import isa
from tilewright.frontend.nki.constants import MemoryRegion, nc_version
from tilewright.frontend.nki.creation import broadcast_view, empty_like, in_sbuf
from tilewright.frontend.nki.functions import binary, cos, named, unary
from tilewright.frontend.nki.tensor import Shape, Tensor, ndarray
from tilewright.support.diagnostics import TilewrightError

_SBUF = MemoryRegion.sbuf
_WHOLE = 2.0**23
"""Every float32 from here on is an integer, so adding this and taking it away rounds."""

_add, _subtract, _multiply, _minimum, _less, _greater, _not_equal, _right_shift = map(
    binary,
    ("add", "subtract", "multiply", "minimum", "less", "greater", "not_equal", "right_shift"),
)
_abs, _sign, _sin, _reciprocal, _copy = map(unary, ("abs", "sign", "sin", "reciprocal", "copy"))


def _fraction(x: Tensor) -> Tensor:
    """`x - trunc(x)`, exactly."""
    size = _minimum(_abs(x, "float32"), _WHOLE)
    isa.tensor_scalar(nearest := empty_like(size), size, _add, _WHOLE, False, _subtract, _WHOLE)
    return _multiply(_subtract(size, _subtract(nearest, _greater(nearest, size))), _sign(x))


def _rounded(x: Tensor, dtype: Any, direction: int) -> Tensor:
    if not x.element_type.is_float:
        return _copy(x, dtype)
    whole = _subtract(x, fraction := _fraction(x), "float32")
    if direction:
        step = _greater(fraction, 0) if direction > 0 else _less(fraction, 0)
        return (_add if direction > 0 else _subtract)(whole, step, dtype or x.dtype)
    return in_sbuf(whole, dtype or x.dtype)


def floor(x: Tensor, dtype: Any = None) -> Tensor:
    return _rounded(x, dtype, -1)


def ceil(x: Tensor, dtype: Any = None) -> Tensor:
    return _rounded(x, dtype, 1)


def trunc(x: Tensor, dtype: Any = None) -> Tensor:
    return _rounded(x, dtype, 0)


def tan(x: Tensor, dtype: Any = None) -> Tensor:
    return _multiply(_sin(x, "float32"), _reciprocal(cos(x, "float32")), dtype or x.dtype)


def invert(x: Tensor, dtype: Any = None) -> Tensor:
    isa.tensor_scalar(flipped := empty_like(x, None, _SBUF), x, invert, None)
    return in_sbuf(flipped, dtype)


def where(condition: Tensor, x: Tensor | float, y: Tensor | float, dtype: Any = None) -> Tensor:
    tensors = [each for each in (x, y, condition) if isinstance(each, Tensor)]
    shape = tuple(map(max, zip(*(each.shape for each in tensors), strict=False)))
    result = ndarray(shape, dtype or (tensors[0].dtype if tensors[1:] else "float32"))
    result[...] = broadcast_view(y, shape) if isinstance(y, Tensor) else y
    chosen = broadcast_view(in_sbuf(x, result.dtype), shape) if isinstance(x, Tensor) else x
    is_true = broadcast_view(_not_equal(condition, 0, "uint8"), shape)
    isa.tensor_copy_predicated(result, chosen, is_true)
    return result


def gather_flattened(data: Tensor, indices: Tensor, axis: int = 0, dtype: Any = None) -> Tensor:
    """Gathers along each partition's flattened free axes, whatever `axis` is, as AWS's does."""
    result = ndarray(indices.shape, data.dtype)
    isa.nc_n_gather(result, in_sbuf(data), in_sbuf(indices, "uint32"))
    return in_sbuf(result, dtype)


def dropout(x: Tensor, rate: Tensor | float, dtype: Any = None) -> Tensor:
    isa.dropout(result := empty_like(x, None, _SBUF), x, rate)
    return in_sbuf(result, dtype)


def rand(shape: Shape, dtype: Any, buffer: MemoryRegion = _SBUF, name: str = "") -> Tensor:
    """Uniform in [0, 1)."""
    result, uniform = ndarray(shape, dtype, buffer, name), ndarray(shape, "float32")
    if not (found := result.element_type).is_float:
        raise TilewrightError(f"nl.rand has the dtype {result.dtype}, expected a float")
    if isa.get_nc_version() >= nc_version.gen4:
        isa.rand2(uniform, 0.0, 1.0)
    else:
        isa.rng(bits := ndarray(shape, "uint32"))
        isa.tensor_scalar(uniform, _right_shift(bits, 8), _multiply, 2.0**-24)
    # Rounding to a narrow type must not reach 1.
    result[...] = _minimum(uniform, 1 - found.unit_roundoff, dtype)
    return result


def random_seed(seed: Tensor) -> None:
    isa.set_rng_seed(seed)


def operator(name: str) -> Any:
    """One that instructions take, but that is no function of tiles."""

    def refuse(*_: object, **__: object) -> NoReturn:
        raise TilewrightError(f"nl.{name} is called, expected it only as an instruction's operator")

    return named(refuse, name)
