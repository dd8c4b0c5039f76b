"""The tensors of this API. A view may hang over its tensor's edge, for a mask to cut."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from math import prod
from operator import index as as_integer
from operator import mul
from typing import Any, NamedTuple, NoReturn

import numpy as np

from tilewright.frontend.neuronxcc.contents import Contents
from tilewright.frontend.neuronxcc.dtypes import name_of, numpy_dtype
from tilewright.frontend.neuronxcc.indices import IndexTensor, Mask, extremes
from tilewright.frontend.neuronxcc.masks import Window
from tilewright.frontend.neuronxcc.subscripts import (
    AffineMap,
    advanced_map,
    all_keys,
    basic_map,
    keys_of,
    layout_of,
)
from tilewright.frontend.nki.constants import MemoryRegion
from tilewright.frontend.nki.tensor import Tensor
from tilewright.hardware.neuron.tiles import Memory
from tilewright.hardware.strides import Pair
from tilewright.support.diagnostics import TilewrightError

_MASKS = frozenset((Mask, bool, np.bool))
_PLAIN_KEYS = frozenset((int, slice, IndexTensor))


@cache
def _function(name: str) -> Callable[..., Any]:
    """The functions make tiles, so they cannot be imported before this module is."""
    return getattr(import_module("tilewright.frontend.neuronxcc.arithmetic"), name)


def _operator(name: str) -> tuple[Callable[..., Any], Callable[..., Any], Callable[..., Any]]:
    """The methods for `x + y`, `y + x` and `x += y`."""

    def forward(x: Any, y: Any) -> Any:
        return _function("operate")(name, x, y)

    def reflected(x: Any, y: Any) -> Any:
        return _function("operate")(name, y, x)

    def in_place(x: Any, y: Any) -> Any:
        return _function("update")(name, x, y)

    return forward, reflected, in_place


class Operand:
    """Anything that Python's operators take as a tile."""

    __slots__ = ()
    __array_ufunc__ = None  # NumPy's scalars then leave arithmetic to this class.

    __add__, __radd__, __iadd__ = _operator("add")
    __sub__, __rsub__, __isub__ = _operator("subtract")
    __mul__, __rmul__, __imul__ = _operator("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operator("divide")
    __mod__, __rmod__, __imod__ = _operator("mod")
    __pow__, __rpow__, __ipow__ = _operator("power")
    __and__, __rand__, __iand__ = _operator("bitwise_and")
    __or__, __ror__, __ior__ = _operator("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operator("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _operator("left_shift")
    __rshift__, __rrshift__, __irshift__ = _operator("right_shift")
    __lt__, __gt__, _ = _operator("less")
    __le__, __ge__, _ = _operator("less_equal")

    def __neg__(self) -> Any:
        return self * -1

    def __abs__(self) -> Any:
        return _function("unary")("abs")(self)

    def __invert__(self) -> Any:
        return _function("invert")(self)

    def __eq__(self, other: object) -> Any:
        return other is not None and _function("operate")("equal", self, other)

    def __ne__(self, other: object) -> Any:
        return other is None or _function("operate")("not_equal", self, other)

    def __hash__(self) -> int:
        return id(self)

    def __matmul__(self, other: object) -> Any:
        return _function("matmul")(self, other)

    def astype(self, dtype: Any) -> Any:
        return _function("copy")(self, dtype=dtype)


class Overhang(NamedTuple):
    """A subscript that leaves its dimension for some of a view's elements."""

    dim: int
    extent: int
    start: int
    steps: Sequence[int]
    """Along each axis of the view."""


class Tile(Operand):
    """`tensor` has its shape and strides, which only `part` checks against the bounds."""

    __slots__ = ("contents", "overhangs", "tensor")

    def __init__(
        self, tensor: Tensor, contents: Contents, overhangs: Sequence[Overhang] = ()
    ) -> None:
        self.tensor, self.contents, self.overhangs = tensor, contents, overhangs

    @staticmethod
    def of(tensor: Tensor) -> "Tile":
        return Tile(tensor, Contents(tensor))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.tensor.shape

    @property
    def ndim(self) -> int:
        return self.tensor.ndim

    @property
    def size(self) -> int:
        return self.tensor.size

    @property
    def dtype(self) -> np.dtype[Any]:
        return numpy_dtype(self.tensor.dtype)

    @property
    def itemsize(self) -> int:
        return self.tensor.element_type.size

    @property
    def buffer(self) -> MemoryRegion:
        return self.tensor.buffer

    @property
    def memory(self) -> Memory:
        return self.tensor.storage.site.memory

    def __repr__(self) -> str:
        return repr(self.tensor)

    def __str__(self) -> str:
        if self.overhangs:
            return f"{self!r} has no values: it hangs over its tensor's edge; print a part of it"
        return str(self.observed())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.asarray(self.observed())

    def observed(self, window: Window = ()) -> Tensor:
        """For looking at its values, which must include any initial one."""
        self.contents.initialise()
        return self.part(window)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Any:
        return map(self.__getitem__, range(len(self)))

    def __bool__(self) -> bool:
        if self.tensor.dtype == "bool":
            self.__float__()
        return bool(self.tensor)

    def __float__(self) -> float:
        return float(self.tensor)

    def __getitem__(self, key: Any) -> Any:
        if key is ...:
            return self
        if type(key) in _MASKS:
            return MaskedTile(self, Mask.of(key))
        tensor, keys = self.tensor, keys_of(key)
        kinds, is_on_chip = set(map(type, keys)), tensor.storage.site.memory.is_on_chip
        if len(keys) != len(tensor.shape) or not kinds <= _PLAIN_KEYS:
            keys = all_keys(keys, tensor.shape, tensor.name)
            if Tile in kinds or DynamicIndex in kinds:
                return self._indirect(keys)
        if IndexTensor in kinds:
            return self._mapped(*advanced_map(keys, is_on_chip, tensor.name))
        return self._mapped(*basic_map(keys, tensor.shape, is_on_chip, tensor.name))

    def __setitem__(self, key: Any, value: Any) -> None:
        _function("assign")(self[key], value)

    def _mapped(self, found: AffineMap, starts: Sequence[int] = ()) -> "Tile":
        """With no `starts`, it starts where this tile does."""
        overhangs: list[Overhang] = []
        site, offset = (tensor := self.tensor).storage.site, tensor.offset
        row = site.row_bytes // tensor.element_type.size
        found, strides, reaches = layout_of(found, tensor.strides, row, site.memory.is_on_chip)
        for dim, start in enumerate(starts):
            offset += start * tensor.strides[dim]
            back, forth = reaches[dim]
            if start + back < 0 or start + forth >= tensor.shape[dim]:
                unit = [int(at == dim) for at in range(tensor.ndim)]
                overhangs.append(Overhang(dim, tensor.shape[dim], start, found.composed(unit)))
        for dim, extent, start, steps in self.overhangs:
            moved = start + sum(map(mul, steps, starts))
            overhangs.append(Overhang(dim, extent, moved, found.composed(steps)))
        view = type(tensor)(tensor.storage, tensor.element_type, offset, found.shape, strides)
        return Tile(view, self.contents, overhangs)

    def _indirect(self, keys: tuple[Any, ...]) -> "IndirectTile":
        (dim, key), *others = (k for k in enumerate(keys) if type(k[1]) in (Tile, DynamicIndex))
        rows, rest = key if isinstance(key, DynamicIndex) else (key, 0)
        if others or rows.size != rows.shape[0]:
            raise TilewrightError(
                f"{self.tensor.name} is indexed with tiles other than one column of integers, "
                "expected one such, and aranges for the other dimensions"
            )
        first = self[(*keys[:dim], rest, *keys[dim + 1 :])]
        if rows.size > 1:
            first = first if IndexTensor in map(type, keys) else first.expand_dims(0)
            first = first.broadcast_to((rows.size, *first.shape[1:]))
        return IndirectTile(first, rows, Pair(self.tensor.strides[dim], self.shape[dim]))

    def part(self, window: Window = ()) -> Tensor:
        """What a window leaves of it, which must be within bounds."""
        if window:
            whole = [range(size) for size in self.shape[len(window) :]]
            kept, terms = (*window, *whole), tuple((axis, axis, 1) for axis in range(self.ndim))
            found = AffineMap(tuple(map(len, kept)), terms)
            return self._mapped(found, [each.start for each in kept]).part()
        for dim, extent, start, steps in self.overhangs:
            low, high = extremes(start, list(zip(steps, self.shape, strict=True)))
            if low < 0 or high >= extent:
                raise TilewrightError(
                    f"the index {low if low < 0 else high} is out of bounds in dimension {dim} of "
                    f"{self.tensor.name}, which has {extent} elements, and no mask leaves it out"
                )
        return self.tensor

    def reshape(self, shape: Sequence[int] | int, *more: int) -> "Tile":
        sizes = [*map(as_integer, shape if isinstance(shape, Sequence) else (shape, *more))]
        old, new = ([at for at, n in enumerate(s) if n != 1] for s in (self.shape, sizes))
        is_alike = [self.shape[at] for at in old] == [sizes[at] for at in new]
        if is_alike and (sizes[0] == self.shape[0] or not self.memory.is_on_chip):
            terms = tuple((dim, axis, 1) for dim, axis in zip(old, new, strict=True))
            return self._mapped(AffineMap(tuple(sizes), terms))
        return Tile(self.part().reshape(sizes), self.contents)

    def expand_dims(self, axis: int) -> "Tile":
        axis %= self.ndim + 1
        return self.reshape((*self.shape[:axis], 1, *self.shape[axis:]))

    def view(self, dtype: Any) -> "Tile":
        return Tile(self.part().view(name_of(dtype)), self.contents)

    def broadcast_to(self, shape: Sequence[int]) -> "Tile":
        """A view. An instruction that reads one partition as many gets a copy first."""
        sizes = [*map(as_integer, shape)]
        first = 0 if self.memory.is_on_chip else max(len(sizes) - self.ndim, 0)
        if self.ndim > len(sizes) or any(
            size not in (1, sizes[axis]) for axis, size in enumerate(self.shape, first)
        ):
            raise TilewrightError(
                f"cannot broadcast {self.tensor.name} from {list(self.shape)} to {sizes}, expected "
                "each dimension to be equal or from 1"
            )
        terms = tuple((dim, first + dim, 1) for dim, size in enumerate(self.shape) if size > 1)
        return self._mapped(AffineMap(tuple(sizes), terms))

    def assert_shape(self, shape: Sequence[int]) -> "Tile":
        if tuple(shape) != self.shape:
            raise TilewrightError(
                f"{self.tensor.name} has shape {list(self.shape)}, expected {list(shape)}"
            )
        return self

    def conformed(self, shape: tuple[int, ...]) -> "Tile":
        """In the shape of an instruction that walks it: the same elements, or repeats of them."""
        if self.shape == shape:
            return self
        is_laid_alike = self.shape[0] == shape[0] or not self.memory.is_on_chip
        if is_laid_alike and self.size == prod(shape):
            return self.reshape(shape)
        return self.broadcast_to(shape)


@dataclass(frozen=True, eq=False)
class MaskedTile:
    """`tile[mask]`, for a matmul, whose operands have more axes than one mask can tell apart."""

    tile: Tile
    mask: Mask

    def __getitem__(self, mask: object) -> "MaskedTile":
        return MaskedTile(self.tile, self.mask & mask)


class DynamicIndex(NamedTuple):
    """`tile + aranges`, as a subscript."""

    rows: Tile
    rest: IndexTensor


@dataclass(frozen=True, eq=False)
class IndirectTile:
    """A view whose position along one dimension comes from a tile of integers."""

    first: Tile
    """The view if they are all 0."""
    rows: Tile
    dimension: Pair

    @property
    def shape(self) -> tuple[int, ...]:
        return self.first.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.first.dtype

    def __getitem__(self, _: object) -> NoReturn:
        raise TilewrightError("an indirect view is indexed again, expected it to be loaded first")
