"""A strided view of a traced tensor, and the ways to make one view from another."""

import sys
from collections.abc import Mapping, Sequence
from math import prod
from operator import attrgetter
from operator import index as as_integer
from traceback import walk_stack
from typing import Any, NoReturn, Self, cast

from tilewright.dialects import nki
from tilewright.frontend.tracing.ordering import NkiInstruction
from tilewright.frontend.tracing.sites import CallSites, is_users
from tilewright.frontend.tracing.storage import Storage
from tilewright.hardware.element_types import ElementType
from tilewright.hardware.neuron.tiles import Memory, check_partition_step, elements_as
from tilewright.hardware.strides import (
    Pair,
    coalesce,
    is_contiguous,
    out_of_bounds,
    pairs_of,
    reach,
)
from tilewright.support.diagnostics import TilewrightError, note


class LateOperand:
    """An argument that only the device can resolve, so that its call may need other ops."""

    __slots__ = ()

    def record_in(
        self, op: type[nki.NkiOp], name: str, arguments: Mapping[str, object]
    ) -> NkiInstruction | None:
        """Records the call that has it as `name`, or returns None if the op takes it as it is."""
        raise NotImplementedError


class _OutOfRange(Storage):
    """Stands for the tensor of a view that is out of range. Any use asks for more than its site."""

    def __init__(self, storage: Storage, problem: str) -> None:
        self.site, self._problem = storage.site, problem
        frames = walk_stack(sys._getframe())  # pyright: ignore[reportPrivateUsage]
        self._made = next(((frame, frame.f_lasti) for frame, _ in frames if is_users(frame)), None)

    def __getattr__(self, name: str) -> NoReturn:
        made = self._made and CallSites(self._made[0])[self._made[1]].location
        raise TilewrightError(self._problem, notes=[note("the view is made here", made)])


class StridedView:
    """`offset` and `strides` count elements of `element_type` in the flattened tensor.

    On chip, the first axis walks consecutive partitions, and there are at least two axes.
    """

    __slots__ = ("element_type", "offset", "shape", "storage", "strides")

    def __init__(
        self,
        storage: Storage,
        element_type: ElementType,
        offset: int,
        shape: tuple[int, ...],
        strides: tuple[int, ...],
    ) -> None:
        self.storage = storage
        self.element_type = element_type
        self.offset = offset
        self.shape = shape
        self.strides = strides

    @property
    def name(self) -> str:
        return self.storage.site.name or "the tensor"

    @property
    def memory(self) -> Memory:
        return self.storage.site.memory

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def is_contiguous(self) -> bool:
        """On chip, within each partition."""
        first = int(self.memory.is_on_chip)
        return is_contiguous(self.strides[first:], self.shape[first:])

    def is_same_as(self, other: object) -> bool:
        return isinstance(other, StridedView) and _parts(self) == _parts(other)

    def covers_storage(self) -> bool:
        site = self.storage.site
        is_as_large = self.size * self.element_type.size == site.size * site.element_type.size
        return is_as_large and self.is_contiguous()

    def with_pairs(self, pairs: Sequence[Pair], shift: int = 0) -> Self:
        strides, shape = tuple(p.step for p in pairs), tuple(p.length for p in pairs)
        return self._with(self.offset + shift, shape, strides)

    def _with(self, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> Self:
        if len(shape) < 2 and (not shape or self.memory.is_on_chip):
            shape, strides = (*shape, 1), (*strides, 1)
        return type(self)(self.storage, self.element_type, offset, shape, strides)

    def __getitem__(self, key: Any) -> Self:
        keys = cast("tuple[Any, ...]", key if type(key) is tuple else (key,))
        if len(keys) != len(self.shape) or ... in keys:
            keys = completed(keys, self.shape, self.name)
        offset, dim, problem = self.offset, -1, ""
        shape: tuple[int, ...] = ()
        strides: tuple[int, ...] = ()
        for key in keys:
            dim += 1
            extent, stride = self.shape[dim], self.strides[dim]
            if type(key) is not slice:
                if not -extent <= (position := self._integer(key)) < extent:
                    problem = problem or self._outside(f"the index {position}", dim)
                offset += position % (extent or 1) * stride
                if not dim and self.memory.is_on_chip:
                    shape, strides = (1,), (stride,)
                continue
            start: Any = 0 if key.start is None else key.start
            stop: Any = extent if key.stop is None else key.stop
            is_plain = type(start) is type(stop) is int and key.step is None
            if is_plain and 0 <= start < stop <= extent:
                shape, strides = (*shape, stop - start), (*strides, stride)
            else:
                positions, fault = self._range(key, dim)
                start, problem = positions.start, problem or fault
                shape, strides = (*shape, len(positions)), (*strides, stride * positions.step)
            offset += start * stride
        view = self._with(offset, shape, strides)
        return view._out_of_range(problem) if problem else view

    def _out_of_range(self, problem: str) -> Self:
        """Kernels make such views and then leave them alone, so only a use is an error."""
        if not isinstance(self.storage, _OutOfRange):
            self.storage = _OutOfRange(self.storage, problem)
        return self

    def _integer(self, value: Any) -> int:
        try:
            return as_integer(value)
        except TypeError:
            raise TilewrightError(
                f"{self.name} is indexed with {describe(value)}, expected integers and slices"
            ) from None

    def _range(self, key: slice, dim: int) -> tuple[range, str]:
        """Like `slice.indices`, but never clips. Also says what is wrong with it, if anything."""
        extent = self.shape[dim]
        given = [None if v is None else self._integer(v) for v in (key.start, key.stop, key.step)]
        text = ":".join("" if value is None else str(value) for value in given).removesuffix(":")
        if given[2] == 0 or (given[2] not in (None, 1) and not dim and self.memory.is_on_chip):
            problem = "consecutive partitions" if given[2] else "a step other than 0"
            raise TilewrightError(f"{self.name} has the slice {text}, expected {problem}")
        start, stop, step = slice(*given).indices(extent)
        first, end = (
            clipped if value is None else value + extent * (value < 0)
            for value, clipped in zip(given, (start, stop), strict=False)
        )
        if (positions := range(first, end, step)) != range(start, stop, step):
            return positions, self._outside(f"the slice {text}", dim)
        if not positions:
            return positions, (
                f"the slice {text} of dimension {dim} of {self.name} is empty, expected at least "
                f"one of its {extent} {self._unit(dim)}"
            )
        return positions, ""

    def _unit(self, dim: int) -> str:
        if dim == 0 and self.memory.is_on_chip:
            return "partitions"
        return ("rows", "columns")[dim] if self.ndim == 2 else "elements"

    def _outside(self, what: str, dim: int) -> str:
        return (
            f"{what} is out of bounds in dimension {dim} of {self.name}, which has "
            f"{self.shape[dim]} {self._unit(dim)}; nothing is clipped"
        )

    def reshape(self, shape: Sequence[int]) -> Self:
        """The same elements in the same order. One size may be -1."""
        sizes = [as_integer(size) for size in shape]
        if sizes.count(-1) == 1 and (rest := -prod(sizes)) > 0:
            sizes[sizes.index(-1)] = self.size // rest
        kept = int(self.memory.is_on_chip)
        if (
            prod(sizes) != self.size
            or min(sizes, default=1) < 1
            or sizes[:kept] != [*self.shape[:kept]]
        ):
            raise TilewrightError(
                f"cannot reshape {self.name} from {list(self.shape)} to {list(shape)}, expected "
                f"as many elements{' and partitions' * kept}"
            )
        pairs = pairs_of(self.strides, self.shape)
        runs, reshaped = list(coalesce(pairs[kept:])), list[Pair]()
        for size in reversed(sizes[kept:]):
            step, length = runs.pop() if runs else (1, 1)
            if length % size:
                raise TilewrightError(
                    f"cannot reshape {self.name} from {list(self.shape)} to {sizes} without a "
                    f"copy: its strides are {list(self.strides)}"
                )
            reshaped.append(Pair(step, size))
            runs += [Pair(step * size, length // size)] * (length > size)
        return self.with_pairs([*pairs[:kept], *reversed(reshaped)])

    def through_pattern(self, pairs: Sequence[Pair], shift: int, viewed: ElementType) -> Self:
        """Addresses the whole tensor, from where this view starts."""
        site = self.storage.site
        row = elements_as(site.row_bytes // site.element_type.size, site.element_type, viewed)
        offset = elements_as(self.offset, self.element_type, viewed) + shift
        runs = [("the elements", offset, pairs, row)]
        if self.memory.is_on_chip:
            (step, count), *free = pairs
            if count > 1:
                check_partition_step("the pattern", step, row)
            pairs = [Pair(row, count), *free]
            partitions = ("the partitions", offset // row, [Pair(1, count)], site.shape[0])
            runs = [partitions, ("each partition", offset % row, free, row)]
        view = type(self)(self.storage, viewed, offset, self.shape, self.strides).with_pairs(pairs)
        for what, start, run, extent in runs:
            lowest, span = reach(run)
            if not 0 <= start + lowest <= extent - span:
                problem = out_of_bounds(f"{what} of {self.name}", start + lowest, span, extent)
                return view._out_of_range(f"the pattern {problem}")
        return view


_parts = attrgetter(*StridedView.__slots__)


def completed(
    keys: tuple[Any, ...], shape: Sequence[int], name: str, new_axes: int = 0
) -> tuple[Any, ...]:
    """With a key for each dimension. `new_axes` of the keys stand for no dimension."""
    gaps = [position for position, key in enumerate(keys) if key is ...]
    missing = len(shape) + new_axes - len(keys) + len(gaps)
    if missing < 0 or len(gaps) > 1:
        raise TilewrightError(
            f"{name} has {len(keys)} indices, expected at most {len(shape)} for its shape "
            f"{list(shape)}, with at most one '...'"
        )
    gap = gaps[0] if gaps else len(keys)
    return (*keys[:gap], *[slice(None)] * missing, *keys[gap + 1 :])


def describe(value: object) -> str:
    """How a message refers to a value that is of the wrong kind."""
    if isinstance(value, StridedView):
        return "a register" if value.memory is Memory.REGISTER else "a tensor"
    is_short = value is None or isinstance(value, int | float | str)
    return repr(value) if is_short else f"a value of type {type(value).__name__}"
