"""The arithmetic of `nki.language`. Each function also names its operator to `nki.isa`."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

from tilewright.frontend.nki import isa
from tilewright.frontend.nki.constants import MemoryRegion
from tilewright.frontend.nki.creation import broadcast_view, empty_like, in_sbuf
from tilewright.frontend.nki.indirect import IndirectView
from tilewright.frontend.nki.tensor import Tensor, ndarray
from tilewright.frontend.tracing.recording import recording
from tilewright.hardware.element_types import F32
from tilewright.hardware.neuron.tiles import Memory
from tilewright.support.diagnostics import TilewrightError

_Function = TypeVar("_Function", bound=Callable[..., Any])
_SBUF = MemoryRegion.sbuf
_TURN = (6.28125, 8117 / 2**22)
"""Nearly 2 pi, in parts whose products with a count of 11 bits are exact."""
_ROUNDER = 1.5 * 2**23
"""Adding this and taking it away rounds a float32 to an integer."""


class Unary(Protocol):
    def __call__(self, x: Tensor, dtype: Any = None) -> Tensor: ...


class Binary(Protocol):
    def __call__(self, x: Tensor | float, y: Tensor | float, dtype: Any = None) -> Tensor: ...


class Reduction(Protocol):
    def __call__(
        self, x: Tensor, axis: int | Sequence[int], dtype: Any = None, keepdims: bool = False
    ) -> Tensor: ...


def named(function: _Function, name: str) -> _Function:
    function.__name__ = function.__qualname__ = name
    return function


def unary(name: str) -> Unary:
    def apply(x: Tensor, dtype: Any = None) -> Tensor:
        result = empty_like(x, dtype, _SBUF)
        if name == "copy":
            result[...] = x
        elif name == "reciprocal":
            isa.reciprocal(result, x)
        elif name == "rsqrt":
            isa.tensor_scalar(result, x, apply, None)
        elif name == "sin":
            isa.activation(result, apply, _principal_angle(x))
        else:
            isa.activation(result, apply, x)
        return result

    return named(apply, name)


def _principal_angle(x: Tensor, phase: float = 0) -> Tensor:
    """`x + phase`, less whole turns, where the Scalar engine has sin: Cody and Waite's method."""
    given, turns, angle = x, ndarray(x.shape, "float32"), ndarray(x.shape, "float32")
    # Multiples of 2^10 turns go first, and single ones next, so that these steps are exact.
    for rounder, shift in ((_ROUNDER * 2**10, 0), (_ROUNDER, phase / math.tau)):
        isa.tensor_scalar(turns, x, _multiply, 1 / math.tau, op1=_add, operand1=shift)
        isa.tensor_scalar(turns, turns, _add, rounder, op1=_subtract, operand1=rounder)
        if shift:
            isa.tensor_scalar(turns, turns, _subtract, shift)
        for part in _TURN:
            isa.scalar_tensor_tensor(angle, turns, _multiply, -part, _add, x)
            x = angle
    isa.scalar_tensor_tensor(angle, given, _multiply, sum(_TURN) / math.tau - 1, _add, angle)
    return angle


def binary(name: str, may_broadcast: bool = False) -> Binary:
    """AWS's compiler broadcasts only a number or a float32 column. More draws a warning."""

    def apply(x: Tensor | float, y: Tensor | float, dtype: Any = None) -> Tensor:
        x, y = _direct(x), _direct(y)
        tensors = [each for each in (x, y) if isinstance(each, Tensor)]
        if not tensors:
            raise TilewrightError(f"nl.{name} is given no tensor, expected at least one")
        widest = max(tensors, key=lambda t: (t.element_type.is_float, t.element_type.size))
        rank = max(tensor.ndim for tensor in tensors)
        if any(tensor.ndim < rank and tensor.size > tensor.shape[0] for tensor in tensors):
            raise TilewrightError(
                f"nl.{name} is given shapes {' and '.join(str(list(t.shape)) for t in tensors)}, "
                "expected as many dimensions in each, or one value for each partition"
            )
        if name == "divide":
            return _product(x, _inverse(y), dtype or widest.dtype)
        shapes = [(*tensor.shape, *[1] * (rank - tensor.ndim)) for tensor in tensors]
        shape = tuple(map(max, zip(*shapes, strict=True)))
        result = ndarray(shape, dtype or widest.dtype)
        has_scalar_form = name != "power" or len(tensors) == 1
        for data, operand, is_reversed in ((x, y, False), (y, x, True)) * has_scalar_form:
            if isinstance(data, Tensor) and data.shape == shape and _is_scalar(operand, shape):
                isa.tensor_scalar(result, data, apply, operand, is_reversed)
                return result
        if shapes[0] != shapes[1] and not may_broadcast:
            recording().object_to(
                "the operands differ in shape, expected nl.broadcast_to, or a float32 column"
            )
        left, right = (
            broadcast_view(t.reshape(s), shape) for t, s in zip(tensors, shapes, strict=True)
        )
        isa.tensor_tensor(
            result, left, in_sbuf(right) if left.memory is Memory.PSUM else right, apply
        )
        return result

    return named(apply, name)


def _direct(operand: Tensor | IndirectView | float) -> Tensor | float:
    if not isinstance(operand, IndirectView):
        return operand
    (tile := ndarray(operand.shape, operand.dtype))[...] = operand
    return tile


def _inverse(divisor: Tensor | float) -> Tensor | float:
    """No engine divides."""
    if isinstance(divisor, Tensor):
        return _reciprocal(divisor, "float32")
    return 1 / divisor if divisor else math.copysign(math.inf, divisor)


def _is_scalar(operand: Tensor | float, shape: tuple[int, ...]) -> bool:
    """Whether `tensor_scalar` takes it beside data of this shape."""
    if not isinstance(operand, Tensor):
        return True
    return operand.element_type is F32 and operand.size == operand.shape[0] == shape[0]


def reduction(name: str) -> Reduction:
    def apply(
        x: Tensor, axis: int | Sequence[int], dtype: Any = None, keepdims: bool = False
    ) -> Tensor:
        count = len(axis) if isinstance(axis, Sequence) else 1
        shape = (*x.shape[: max(x.ndim - count, 1)], *[1] * (count * keepdims))
        result = ndarray(shape, dtype or x.dtype)
        isa.tensor_reduce(result, apply, x, axis)
        return result

    return named(apply, name)


_add, _subtract, _multiply, _equal = (
    binary(name, may_broadcast=True) for name in ("add", "subtract", "multiply", "equal")
)
_product = binary("multiply")
_exp, _square, _rsqrt, _sin, _reciprocal = map(
    unary, ("exp", "square", "rsqrt", "sin", "reciprocal")
)
_sum, _max = map(reduction, ("sum", "max"))


def negative(x: Tensor, dtype: Any = None) -> Tensor:
    return _multiply(x, -1, dtype)


def logical_not(x: Tensor, dtype: Any = None) -> Tensor:
    return _equal(x, 0, dtype)


def cos(x: Tensor, dtype: Any = None) -> Tensor:
    isa.activation(result := empty_like(x, dtype, _SBUF), _sin, _principal_angle(x, math.pi / 2))
    return result


def mean(x: Tensor, axis: int | Sequence[int], dtype: Any = None, keepdims: bool = False) -> Tensor:
    total = _sum(x, axis, "float32", keepdims)
    return _multiply(total, total.size / x.size, dtype or x.dtype)


def var(x: Tensor, axis: int | Sequence[int], dtype: Any = None, keepdims: bool = False) -> Tensor:
    """As in AWS's, `keepdims` is ignored, and the axes are always kept."""
    centred = _subtract(x, mean(x, axis, "float32", keepdims=True))
    return mean(_square(centred), axis, dtype or x.dtype, keepdims=True)


def softmax(x: Tensor, axis: int | Sequence[int] = -1, dtype: Any = None) -> Tensor:
    terms = _exp(_subtract(x, _max(x, axis, "float32", keepdims=True)))
    return _multiply(terms, _reciprocal(_sum(terms, axis, keepdims=True)), dtype or x.dtype)


def rms_norm(
    x: Tensor,
    w: Tensor,
    axis: int | Sequence[int],
    n: int,
    epsilon: float = 1e-6,
    dtype: Any = None,
    compute_dtype: Any = None,
) -> Tensor:
    working = compute_dtype or "float32"
    total = _sum(_square(x, working), axis, "float32", keepdims=True)
    factor = _rsqrt(_add(_multiply(total, 1 / n), epsilon))
    return _multiply(_multiply(x, factor, working), w, dtype or x.dtype)


def shared_identity_matrix(n: int, dtype: Any = "uint8", dst: Tensor | None = None) -> Tensor:
    distances = ndarray((n, n), "float32")
    isa.iota(distances, [[1, n]], channel_multiplier=-1)
    identity = ndarray((n, n), dtype) if dst is None else dst
    isa.tensor_scalar(identity, distances, _equal, 0)
    return identity
