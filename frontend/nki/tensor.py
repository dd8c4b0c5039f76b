"""The tensors that a kernel works on. They have a shape and a place; `debugging` gives values."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from math import prod
from numbers import Real
from operator import add
from operator import index as as_integer
from typing import Any, NoReturn, Self, TypeAlias, cast

from tilewright.dialects import nki
from tilewright.frontend.nki.constants import (
    ARGUMENT_REGION,
    DTYPE_NAMES,
    MEMORIES,
    REGIONS,
    MemoryRegion,
    dtype_name,
    element_type_named,
)
from tilewright.frontend.nki.debugging import as_array, as_text
from tilewright.frontend.nki.indirect import IndirectView, in_full
from tilewright.frontend.nki.missing import Missing
from tilewright.frontend.tracing.recording import ACTIVE, record, recording
from tilewright.frontend.tracing.storage import AllocationSite, Storage
from tilewright.frontend.tracing.views import StridedView, describe
from tilewright.hardware.neuron.tiles import Memory, elements_as
from tilewright.hardware.numerics import Array
from tilewright.hardware.strides import Pair, pairs_of
from tilewright.support.diagnostics import TilewrightError, one_of

Shape: TypeAlias = Sequence[int]
Pattern: TypeAlias = Sequence[str | Sequence[str]]

_SEQUENCES = (tuple, Iterable)  # The first is far quicker to test for.
_SHARED = MemoryRegion.shared_hbm


class Tensor(StridedView):
    """A tensor in HBM, a tile in SBUF or PSUM, or a view of one."""

    __slots__ = ()

    @staticmethod
    def of(storage: Storage, is_bool: bool = False) -> "Tensor":
        site, kind = storage.site, _BoolTensor if is_bool else Tensor
        return kind(storage, site.element_type, 0, site.shape, site.strides)

    @property
    def dtype(self) -> str:
        return DTYPE_NAMES[self.element_type]

    @property
    def buffer(self) -> MemoryRegion:
        site = self.storage.site
        if site.is_shared or site.memory.is_on_chip:
            return ARGUMENT_REGION if site.is_argument else REGIONS[site.memory]
        return MemoryRegion.private_hbm

    def __repr__(self) -> str:
        return f"<{self.name}: {list(self.shape)} of {self.dtype} in {self.memory}>"

    def __str__(self) -> str:
        return as_text(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return as_array(self, self.dtype == "bool")

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Any:
        return map(self.__getitem__, range(len(self)))

    def __class_getitem__(cls, _: object) -> type[Self]:
        """Lets an annotation give a shape."""
        return cls

    def __setitem__(self, key: Any, value: "Tensor | IndirectView | float") -> None:
        dst = self[key]
        if not isinstance(value, Tensor | IndirectView):
            record(nki.MemsetOp, dst=dst, value=value)
        elif isinstance(value, IndirectView) and not value.base.memory.is_on_chip:
            record(nki.DmaGatherOp, dst=dst, src=value.table, rows=value.rows)
        elif not dst.is_same_as(value):
            is_on_chip = dst.memory.is_on_chip and value.memory.is_on_chip
            record(nki.TensorCopyOp if is_on_chip else nki.DmaCopyOp, dst=dst, src=value)

    def __iadd__(self, other: object) -> Self:
        """`total += nc_matmul_sparse(...)`, which has no other way to accumulate."""
        if not isinstance(other, Tensor):
            self._refuse_operator()
        if self.memory is other.memory is Memory.PSUM:
            staged = ndarray(other.shape, other.dtype)
            staged[...], other = other, staged
        record(nki.TensorTensorOp, dst=self, data1=self, data2=other, op=add)
        return self

    def _refuse_operator(self, *_: object) -> NoReturn:
        raise TilewrightError(
            f"a Python operator is applied to {self.name}, expected a call such as nl.multiply "
            "or nisa.tensor_tensor"
        )

    __add__ = __sub__ = __mul__ = __truediv__ = __matmul__ = __neg__ = _refuse_operator
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __pow__ = _refuse_operator
    __lt__ = __le__ = __gt__ = __ge__ = _refuse_operator

    def _refuse_value(self, *_: object, **__: object) -> NoReturn:
        raise TilewrightError(
            f"Python asks for the values of {self.name}, which on a device exist only once the "
            "kernel runs; print or np.asarray can look at them"
        )

    __float__ = _refuse_value

    def __bool__(self) -> bool:
        """`if bias:` asks whether there is a tensor, but `if x[0, 0]:` asks for a value."""
        return self.size > 1 or self._refuse_value()

    def __eq__(self, other: object) -> bool:
        return self._refuse_value() if isinstance(other, Real) else self is other

    __hash__ = StridedView.__hash__

    def get_pattern(self) -> list[list[int]]:
        return [list(pair) for pair in self._pairs()]

    def _pairs(self) -> list[Pair]:
        return list(pairs_of(self.strides, self.shape))

    def _dimension(self, dim: int, added: int = 0) -> int:
        """A negative `dim` counts from the end, once `added` more dimensions are there."""
        if not -(count := self.ndim + added) <= dim < count:
            raise TilewrightError(
                f"the dimension is {dim}, expected {-count} to {count - 1} for {self.name}, whose "
                f"shape is {list(self.shape)}"
            )
        return dim % count

    def _with_unit_axis(self, dim: int, removed: int, added: Sequence[Pair], action: str) -> Self:
        """Inserts `added` at `dim`, in place of no axis or of one of size 1."""
        dim = self._dimension(dim, 1 - removed)
        if removed and self.shape[dim] != 1:
            raise TilewrightError(
                f"dimension {dim} of {self.name} has size {self.shape[dim]}, expected 1"
            )
        if dim == 0 and self.memory.is_on_chip:
            raise TilewrightError(
                f"cannot {action} dimension 0 of {self.name}, whose shape is {list(self.shape)}, "
                "partitions first"
            )
        pairs = self._pairs()
        pairs[dim : dim + removed] = added
        return self.with_pairs(pairs)

    def broadcast(self, dim: int, size: int) -> Self:
        return self._with_unit_axis(dim, 1, _checked_pairs([(0, size)]), "broadcast")

    def expand_dim(self, dim: int) -> Self:
        return self._with_unit_axis(dim, 0, [Pair(1, 1)], "insert")

    def squeeze_dim(self, dim: int) -> Self:
        return self._with_unit_axis(dim, 1, [], "remove")

    def permute(self, dims: Sequence[int]) -> Self:
        dims = [self._dimension(dim) for dim in dims]
        if sorted(dims) != list(range(self.ndim)) or (self.memory.is_on_chip and dims[0]):
            raise TilewrightError(
                f"dims is {dims}, expected each of the {self.ndim} dimensions of "
                f"{self.name} once{', with the partitions first' * self.memory.is_on_chip}"
            )
        return self.with_pairs([self._pairs()[dim] for dim in dims])

    def reshape_dim(self, dim: int, shape: Shape) -> Self:
        dim = self._dimension(dim)
        return self.reshape((*self.shape[:dim], *shape, *self.shape[dim + 1 :]))

    def flatten_dims(self, start_dim: int, end_dim: int) -> Self:
        first, last = self._dimension(start_dim), self._dimension(end_dim)
        return self.reshape((*self.shape[:first], -1, *self.shape[last + 1 :]))

    def rearrange(
        self,
        src_pattern: Pattern,
        dst_pattern: Pattern,
        fixed_sizes: Mapping[str, int] | None = None,
    ) -> Self:
        """As in einops: splits the first pattern's groups, permutes, and merges the second's."""
        before, after = (
            [(item,) if isinstance(item, str) else tuple(item) for item in pattern]
            for pattern in (src_pattern, dst_pattern)
        )
        names, wanted = list(chain(*before)), list(chain(*after))
        if len(before) != self.ndim or not sorted(wanted) == sorted(names) == sorted(set(names)):
            raise TilewrightError(
                f"cannot rearrange {self.name} from {src_pattern} to {dst_pattern}, expected an "
                f"item for each of its {self.ndim} dimensions, and each name once on both sides"
            )
        sizes = dict(fixed_sizes or {})
        for group, size in zip(before, self.shape, strict=True):
            unknown = [name for name in group if name not in sizes]
            known = prod(sizes[name] for name in group if name in sizes)
            if len(unknown) > 1 or known < 1 or (size % known if unknown else size != known):
                raise TilewrightError(
                    f"cannot split a dimension of {size} into {group}, expected fixed_sizes for "
                    "all but one, whose product divides it"
                )
            sizes |= dict.fromkeys(unknown, size // known)
        split = self.reshape([sizes[name] for name in names])
        moved = split.permute([names.index(name) for name in wanted])
        return moved.reshape([prod(sizes[name] for name in group) for group in after])

    def select(self, dim: int, index: int | StridedView) -> Any:
        """Drops an axis. `index` may be a `[1, 1]` tile or a register, read on the device."""
        dim = self._dimension(dim)
        if not isinstance(index, StridedView):
            return self[(*[slice(None)] * dim, index)]
        return self.select(dim, 0)._at_scalar(index, dim, self.strides[dim], self.shape[dim])

    def _at_scalar(self, offset: object, dim: int, step: int, limit: int) -> IndirectView:
        if dim == 0 and self.memory.is_on_chip:
            raise TilewrightError(
                f"a scalar_offset moves along the partitions of {self.name}, expected a free axis"
            )
        return IndirectView.at_scalar(self, offset, step, limit)

    def vector_select(self, dim: int, vector_offset: "Tensor") -> IndirectView:
        """Row `p` of the view is row `vector_offset[p]` of this tensor, which is in HBM."""
        if self._dimension(dim):
            raise TilewrightError(f"the dimension is {dim}, expected 0 for a vector_offset")
        rows = self.with_pairs([Pair(0, len(vector_offset)), *self._pairs()[1:]])
        return IndirectView.at_vector(rows, vector_offset, self.strides[0], self.shape[0])

    def indirect(self, index: "Tensor", num_elem: int | None = None) -> IndirectView:
        """A `[P, num_elem]` view for compute engines, at the free offsets that `index` lists."""
        if not (self.memory.is_on_chip and isinstance(cast(object, index), Tensor)):
            raise TilewrightError(
                f"indirect is given {in_full(self)} and {in_full(index)}, expected two tiles"
            )
        if (count := index.size if num_elem is None else as_integer(num_elem)) < 1:
            raise TilewrightError(f"num_elem is {count}, expected at least 1")
        return IndirectView("index", self, index, 1, count)

    def is_indirect(self) -> bool:
        return False

    def slice(self, dim: int, start: int, end: int, step: int = 1) -> Self:
        return self[(*[slice(None)] * self._dimension(dim), slice(start, end, step))]

    def _as(self, dtype: Any) -> "Tensor":
        """The same view, with the class that a view of this type needs."""
        kind = (
            _BoolTensor if dtype_name(self.dtype if dtype is None else dtype) == "bool" else Tensor
        )
        return kind(self.storage, self.element_type, self.offset, self.shape, self.strides)

    def view(self, dtype: Any) -> "Tensor":
        """The same bytes as another type. The last axis changes in length to match."""
        viewed, (*outer, last) = element_type_named(dtype), self._pairs()
        if viewed.size != self.element_type.size:
            if last.step != 1 and last.length > 1:
                raise TilewrightError(
                    f"the last axis of {self.name} has step {last.step}, expected 1"
                )
            outer = [Pair(elements_as(step, self.element_type, viewed), n) for step, n in outer]
            last = Pair(1, elements_as(last.length, self.element_type, viewed))
        return self._as(dtype).through_pattern([*outer, last], 0, viewed)

    reinterpret_cast = view

    def ap(
        self,
        pattern: Sequence[Sequence[int]],
        offset: int | None = None,
        scalar_offset: StridedView | None = None,
        vector_offset: "Tensor | None" = None,
        indirect_dim: int = 0,
        dtype: Any = None,
    ) -> Any:
        """A view through `[step, count]` pairs. An offset in a tile is read on the device."""
        pairs, shift = _checked_pairs(pattern), as_integer(offset or 0)
        viewed = self.element_type if dtype is None else element_type_named(dtype)
        if scalar_offset is None and vector_offset is None:
            return self._as(dtype).through_pattern(pairs, shift, viewed)
        if scalar_offset is not None and vector_offset is not None:
            raise TilewrightError(
                "the pattern has a scalar_offset and a vector_offset, expected one"
            )
        dim = self._dimension(indirect_dim)
        step, limit = elements_as(self.strides[dim], self.element_type, viewed), self.shape[dim]
        if step > 0:
            # A pattern is flat, so an offset runs on into the outer axes, as in a paged KV cache.
            outer = self._pairs()[self.memory.is_on_chip : dim]
            limit += (
                sum(max(pair.step, 0) * (pair.length - 1) for pair in outer) // self.strides[dim]
            )
        if vector_offset is None:
            first = self._as(dtype).through_pattern(pairs, shift, viewed)
            return first._at_scalar(scalar_offset, dim, step, limit)
        rows = [Pair(self.memory.is_on_chip * pairs[0].step, pairs[0].length), *pairs[1:]]
        first = self._as(dtype).through_pattern(rows, shift, viewed)
        return IndirectView.at_vector(first, vector_offset, step, limit)


class _BoolTensor(Tensor):
    """Its elements are bytes to every instruction."""

    __slots__ = ()

    @property
    def dtype(self) -> str:
        return "bool"


def _checked_pairs(pattern: Sequence[Sequence[int]]) -> list[Pair]:
    if not pattern or any(len(pair) != 2 or pair[1] < 1 for pair in pattern):
        raise TilewrightError(
            f"the pattern is {pattern}, expected [step, count] pairs with counts of at least 1"
        )
    return [Pair(as_integer(step), as_integer(count)) for step, count in pattern]


def without_data(shape: tuple[int, ...], dtype: Any, memory: Memory, is_shared: bool) -> Tensor:
    """What `ndarray` gives outside a kernel. A kernel that is called on one is only checked."""
    if min(shape, default=0) < 1:
        raise TilewrightError(f"the shape is {list(shape)}, expected sizes of at least 1")
    site = AllocationSite(None, None, memory, element_type_named(dtype), shape, is_shared=is_shared)
    return Tensor.of(Storage(site), dtype_name(dtype) == "bool")


def ndarray(
    shape: Shape | int,
    dtype: Any,
    buffer: MemoryRegion = MemoryRegion.sbuf,
    name: str | None = "",
    address: Sequence[int] | None = None,
) -> Tensor:
    """A new tensor that holds nothing. `address` is a first partition and a byte within it."""
    if type(cast(object, buffer)) is str:
        recording().object_to(f"buffer is the string {buffer!r}, expected one such as nl.sbuf")
        buffer = MemoryRegion.private_hbm if str(buffer) == "hbm" else buffer
    if (memory := MEMORIES.get(buffer)) is None:
        if isinstance(buffer, Missing):
            buffer.refuse()
        raise TilewrightError(f"buffer is {describe(buffer)}, expected {one_of(MEMORIES)}")
    sizes = tuple(map(as_integer, shape if isinstance(shape, _SEQUENCES) else (shape,)))
    if len(sizes) == 1 and memory.is_on_chip:
        sizes += (1,)
    if address is not None and (len(address) != 2 or not memory.is_on_chip):
        raise TilewrightError(
            f"address is {address} in {memory}, expected (partition, byte) in SBUF or PSUM"
        )
    place = None if address is None else (as_integer(address[0]), as_integer(address[1]))
    element_type, is_shared = element_type_named(dtype), buffer == _SHARED
    if ACTIVE.get() is None:
        return without_data(sizes, dtype, memory, is_shared)
    storage = recording().allocate(memory, element_type, sizes, name or "", place, is_shared)
    return Tensor.of(storage, dtype_name(dtype) == "bool")
