"""Declaring tensors. Each index of a tensor's block dimensions names a tile of its own.

A block's tile is made when it is first named, and takes memory only from its first write to its
last read. So a kernel may declare thousands, as generated ones do.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from math import prod
from operator import index as as_integer
from typing import Any, cast

import numpy as np

from tilewright.frontend.neuronxcc.contents import Contents
from tilewright.frontend.neuronxcc.dtypes import name_of, numpy_dtype, sizeinbytes, static_cast
from tilewright.frontend.neuronxcc.independence import clock
from tilewright.frontend.neuronxcc.repairs import is_number
from tilewright.frontend.neuronxcc.results import Assignable, Result, constant_for
from tilewright.frontend.neuronxcc.session import session
from tilewright.frontend.neuronxcc.subscripts import WHOLE, all_keys, integer, keys_of
from tilewright.frontend.neuronxcc.tiles import Overhang, Tile
from tilewright.frontend.nki import creation
from tilewright.frontend.nki import language as current
from tilewright.frontend.nki.constants import MEMORIES, MemoryRegion, element_type_named
from tilewright.frontend.nki.tensor import Tensor
from tilewright.frontend.tracing.recording import recording
from tilewright.frontend.tracing.sites import CallPath
from tilewright.frontend.tracing.views import describe
from tilewright.hardware.neuron.tiles import Memory
from tilewright.support.diagnostics import TilewrightError, one_of
from tilewright.support.limits import MAX_ARRAY_ELEMENTS


class PartitionDimension(int):
    """What `nl.par_dim` gives."""


@dataclass(frozen=True)
class Allocator:
    """A `buffer` that places each block. One with no `place` leaves that to the compiler."""

    region: MemoryRegion
    place: Callable[[tuple[int, ...], int, int], tuple[int, int]] | None = None
    """From a block's index, partitions and bytes in each, to its first partition and byte."""


@dataclass(eq=False)
class Declaration:
    path: CallPath
    name: str
    allocator: Allocator
    dtype: str
    blocks: tuple[int, ...]
    shape: tuple[int, ...]
    """Of one tile."""
    fill: float | None
    time: int = field(default_factory=clock)
    tiles: dict[tuple[int, ...], Tile] = field(default_factory=lambda: {})

    def tile(self, index: tuple[int, ...]) -> Tile:
        if (found := self.tiles.get(index)) is not None:
            return found
        for dim, (at, extent) in enumerate(zip(index, self.blocks, strict=True)):
            if not 0 <= at < extent:  # This is an error only if no mask drops the instruction.
                first = self.tile((0,) * len(index))
                outside = Overhang(dim, extent, at, [0] * first.ndim)
                return Tile(first.tensor, first.contents, [outside])
        address, size = None, prod(self.shape[1:]) * sizeinbytes(self.dtype)
        if self.allocator.place is not None and not session().ignores_addresses:
            partition, byte = self.allocator.place(index, self.shape[0], size)
            address = as_integer(partition), as_integer(byte)
        memory, element_type = MEMORIES[self.allocator.region], element_type_named(self.dtype)
        storage = recording().allocate(
            memory, element_type, self.shape, self.name, address, path=self.path
        )
        whole = Tensor.of(storage, self.dtype == "bool")
        found = self.tiles[index] = Tile(whole, Contents(whole, self.fill, self.time))
        return found


@dataclass(frozen=True, eq=False)
class BlockedTensor(Assignable):
    """A tensor on chip, some of whose block dimensions are yet to be indexed."""

    declaration: Declaration
    index: tuple[int, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return self.declaration.blocks[len(self.index) :] + self.declaration.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return numpy_dtype(self.declaration.dtype)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def buffer(self) -> MemoryRegion:
        return self.declaration.allocator.region

    @property
    def name(self) -> str:
        return self.declaration.path.assigned or self.declaration.name or "the tensor"

    def __repr__(self) -> str:
        return f"<{self.name}: {list(self.shape)} of {self.dtype} in {MEMORIES[self.buffer]}>"

    def __str__(self) -> str:
        return f"{self!r} has a tile for each block; index it to see one's values"

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Any:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        keys = keys_of(key)
        blocks = self.declaration.blocks[len(self.index) :]
        leading = keys[: len(blocks)]
        if len(leading) < len(blocks) or set(map(type, leading)) != {int}:
            keys = all_keys(keys, self.shape, self.name)
            given = [
                n for n, each in enumerate(keys, 1) if type(each) is not slice or each != WHOLE
            ]
            if (count := max(given, default=0)) < len(blocks):
                return replace(self, index=self.index + self._integers(keys[:count]))
            leading = self._integers(keys[: len(blocks)])
        tile = self.declaration.tile(self.index + leading)
        return tile[keys[len(blocks) :]] if len(keys) > len(blocks) else tile

    def _integers(self, keys: Sequence[Any]) -> tuple[int, ...]:
        for dim, key in enumerate(keys):
            if not isinstance(key, int | np.integer):
                raise TilewrightError(
                    f"dimension {dim} of {self.name} is a block dimension, indexed with "
                    f"{describe(key)}, expected an integer, since its partition axis comes later"
                )
        return tuple(integer(key, self.name) for key in keys)

    def __setitem__(self, key: Any, value: Any) -> None:
        if not isinstance(dst := self[key], BlockedTensor):
            dst[...] = value
        elif is_number(value):
            for index in product(*map(range, dst.declaration.blocks[len(dst.index) :])):
                dst[index] = value
        else:
            raise TilewrightError(
                f"a tile is assigned to {dst!r}, expected its partition axis first; index its "
                "block dimensions"
            )


def _declare(shape: Any, dtype: Any, buffer: Any, name: str, fill: Any = None) -> Any:
    given = list(cast(Iterable[Any], shape)) if isinstance(shape, Iterable) else [shape]
    sizes, dtype = tuple(map(as_integer, given)), name_of(dtype)
    if prod(sizes) > MAX_ARRAY_ELEMENTS and fill is not None:
        raise TilewrightError(
            f"the shape is {list(sizes)}, expected at most {MAX_ARRAY_ELEMENTS:,} elements"
        )
    allocator = getattr(buffer, "allocator", buffer)
    if not isinstance(allocator, Allocator):
        if allocator is not None and allocator not in MEMORIES:
            raise TilewrightError(f"buffer is {describe(buffer)}, expected {one_of(MEMORIES)}")
        allocator = Allocator(MemoryRegion(str(allocator or "sbuf")))
    fill = None if fill is None else constant_for(dtype, fill)
    if not MEMORIES[allocator.region].is_on_chip:
        return _in_hbm(sizes, dtype, allocator.region, name, fill)
    marked = [axis for axis, size in enumerate(given) if isinstance(size, PartitionDimension)]
    if len(marked) > 1 or min(sizes, default=0) < 1:
        raise TilewrightError(
            f"the shape is {list(sizes)}, expected sizes of at least 1, and at most one par_dim"
        )
    blocks, shape = sizes[: (first := sum(marked))], sizes[first:]
    shape += (1,) * (len(shape) == 1)
    path, state = recording().here(), session()
    if allocator.place is not None:
        # A loop's body may count addresses up as it declares tiles, which must happen only once.
        allocator = state.allocators.setdefault(state.body.statement(path), allocator)
    declaration = Declaration(path, name, allocator, dtype, blocks, shape, fill)
    if blocks:
        return BlockedTensor(declaration)
    tile = declaration.tile(())
    if fill is not None and (fill or tile.memory is Memory.SBUF):
        tile.contents.initialise()
    return tile


def _in_hbm(
    shape: tuple[int, ...], dtype: str, region: MemoryRegion, name: str, fill: float | None
) -> Tile:
    def allocate(region: MemoryRegion) -> Tile:
        if fill is None:
            return Tile.of(current.ndarray(shape, dtype, region, name))
        return Tile.of(creation.full(shape, fill, dtype, region, name))

    if region is MemoryRegion.private_hbm and (session().grid or recording().launch.count > 1):
        return allocate(region)
    # With a single instance, private and shared HBM are the same, and either may be returned.
    return _shared(lambda: allocate(MemoryRegion.shared_hbm))


def _shared(make: Callable[[], Tile]) -> Tile:
    """One tensor for all the instances of a grid."""
    if not (state := session()).grid:
        return make()
    state.turns[path := recording().here()] += 1
    if (tile := state.shared.get(key := (path, state.turns[path]))) is None:
        tile = state.shared[key] = make()
        tile.contents.declared = state.launched
    return tile


def ndarray(shape: Any, dtype: Any, buffer: Any = None, name: str = "") -> Any:
    return _declare(shape, dtype, buffer, name)


def full(shape: Any, fill_value: Any, dtype: Any, buffer: Any = None, name: str = "") -> Any:
    if not is_number(fill_value):
        raise TilewrightError(f"fill_value is {describe(fill_value)}, expected a number")
    return _declare(shape, dtype, buffer, name, fill_value)


def zeros(shape: Any, dtype: Any, buffer: Any = None, name: str = "") -> Any:
    return _declare(shape, dtype, buffer, name, 0)


def ones(shape: Any, dtype: Any, buffer: Any = None, name: str = "") -> Any:
    return _declare(shape, dtype, buffer, name, 1)


def _like(a: Any, dtype: Any, buffer: Any, name: str, fill: float | None) -> Any:
    shape = list(a.shape)
    if isinstance(a, BlockedTensor):
        first = -len(a.declaration.shape)
        shape[first] = PartitionDimension(shape[first])
    return _declare(shape, a.dtype if dtype is None else dtype, buffer, name, fill)


def empty_like(a: Any, dtype: Any = None, buffer: Any = None, name: str = "") -> Any:
    return _like(a, dtype, buffer, name, None)


def zeros_like(a: Any, dtype: Any = None, buffer: Any = None, name: str = "") -> Any:
    return _like(a, dtype, buffer, name, 0)


def shared_constant(constant: Any, dtype: Any = None) -> Tile:
    values = np.asarray(constant)
    values = values if dtype is None else static_cast(values, dtype)
    is_identity = values.ndim == 2 and np.array_equal(values, np.identity(len(values)))
    tile = _shared(lambda: Tile.of(current.shared_constant(values)))
    tile.contents.is_identity = is_identity
    return tile


def shared_identity_matrix(n: int, dtype: Any = np.uint8) -> Any:
    def emit(dst: Tensor) -> None:
        current.shared_identity_matrix(n, dst=dst)

    return Result((n, n), name_of(dtype), (), emit, is_identity=True).returned()
