"""Emits the views, vectors, scopes and copies that kernels are made of."""

from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager

from xdsl.dialects import arith, memref, vector
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    BoolAttr,
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    StridedLayoutAttr,
    VectorType,
    i1,
    i32,
    i64,
)
from xdsl.ir import Attribute, Block, Region, SSAValue

from tilewright.dialects.memrefs import memref_type
from tilewright.dialects.sparsecore.copies import AsyncCopyOp, SyncCopyOp, ViewOp, WaitOp
from tilewright.dialects.sparsecore.kernels import ScopedOp
from tilewright.dialects.sparsecore.types import shape_of
from tilewright.dialects.upstream.comparisons import CmpiOp, SelectOp, booleans_like
from tilewright.passes.sparsecore.arithmetic import Arithmetic, Int, named

SKIPPED = -(2**31)
"""The index that the passes' gathers and scatters ignore. Halving an index never gives it."""


def static_size(size: Int) -> int:
    return size if isinstance(size, int) else DYNAMIC_INDEX


def block_of(arguments: Sequence[tuple[str, Attribute]]) -> Block:
    block = Block(arg_types=[declared for _, declared in arguments])
    for argument, (name, _) in zip(block.args, arguments, strict=True):
        named(argument, name)
    return block


class KernelBuilder(Arithmetic):
    def dim(self, ref: SSAValue, dim: int) -> Int:
        if (size := shape_of(ref)[dim]) != DYNAMIC_INDEX:
            return size
        return self.emit(memref.DimOp.from_source_and_index(ref, self.value(dim)))

    def part(
        self, ref: SSAValue, offsets: Sequence[Int], sizes: Sequence[Int | None]
    ) -> SSAValue:
        """A subview. A size of None drops its dimension, and those left out are taken whole."""
        source, shape = memref_type(ref), shape_of(ref)
        if not any(offsets) and tuple(sizes) == shape[: len(sizes)]:
            return ref
        starts = [*offsets, *[0] * (len(shape) - len(offsets))]
        given = [*sizes, *(self.dim(ref, dim) for dim in range(len(sizes), len(shape)))]
        lengths, steps = [1 if size is None else size for size in given], [1] * len(shape)
        whole = memref.SubviewOp.infer_result_type(source, starts, lengths, steps)
        strides, kept = whole.get_strides(), [d for d, size in enumerate(given) if size is not None]
        assert strides is not None
        result = MemRefType(
            source.element_type,
            [whole.get_shape()[dim] for dim in kept],
            StridedLayoutAttr([strides[dim] for dim in kept], whole.get_offset()),
            source.memory_space,
        )
        return self.emit(memref.SubviewOp.get(ref, starts, lengths, steps, result))

    def view(self, ref: SSAValue, element_type: Attribute, shape: Sequence[Int]) -> SSAValue:
        space = memref_type(ref).memory_space
        result = MemRefType(element_type, map(static_size, shape), memory_space=space)
        return self.emit(ViewOp.build(operands=[ref], result_types=[result]))

    @contextmanager
    def scoped(self, scratch: Sequence[tuple[str, Attribute]]) -> Generator[Sequence[SSAValue]]:
        self.insert(ScopedOp.build(regions=[Region(block := block_of(scratch))]))
        with self.inside(block):
            yield block.args

    def copy(self, src: SSAValue, dst: SSAValue) -> None:
        self.insert(SyncCopyOp.build(operands=[src, None, dst, None]))

    def gather(self, src: SSAValue, indices: SSAValue, dst: SSAValue, skips: bool = False) -> None:
        self.insert(SyncCopyOp.build(operands=[src, indices, dst, None], properties=_skip(skips)))

    def scatter(
        self, src: SSAValue, dst: SSAValue, indices: SSAValue, skips: bool = False, adds: bool = False
    ) -> None:
        properties = {**_skip(skips), "add": BoolAttr.from_bool(adds)}
        self.insert(SyncCopyOp.build(operands=[src, None, dst, indices], properties=properties))

    def start(self, src: SSAValue, dst: SSAValue, semaphores: SSAValue, slot: Int | None) -> None:
        picked = None if slot is None else self.value(slot)
        self.insert(AsyncCopyOp.build(operands=[src, None, dst, None, semaphores, picked]))

    def wait(self, semaphores: SSAValue, slot: Int) -> None:
        self.insert(WaitOp.build(operands=[semaphores, self.value(slot)]))

    def load(self, ref: SSAValue, subscripts: Sequence[Int], shape: Sequence[int]) -> SSAValue:
        loaded = VectorType(memref_type(ref).element_type, shape)
        return self.emit(vector.LoadOp(ref, self._subscripts(ref, subscripts), loaded))

    def store(self, value: SSAValue, ref: SSAValue, subscripts: Sequence[Int]) -> None:
        self.insert(vector.StoreOp(value, ref, self._subscripts(ref, subscripts)))

    def _subscripts(self, ref: SSAValue, leading: Sequence[Int]) -> list[SSAValue]:
        return self.values([*leading, *[0] * (len(shape_of(ref)) - len(leading))])

    def element(self, ref: SSAValue, subscripts: Sequence[Int]) -> SSAValue:
        """A scalar from VMEM, which holds only vectors."""
        element_type = memref_type(ref).element_type
        return self.emit(vector.ExtractOp(self.load(ref, subscripts, [1]), [0], element_type))

    def to_index(self, integer: SSAValue) -> SSAValue:
        return self.emit(arith.IndexCastOp(integer, IndexType()))

    def words(self, values: Sequence[int], count: int) -> SSAValue:
        """A constant vector of `i32`. One value stands for all."""
        dense = DenseIntOrFPElementsAttr.from_list(VectorType(i32, [count]), list(values))
        return self.emit(arith.ConstantOp(dense))

    def splat(self, index: Int, count: int) -> SSAValue:
        if isinstance(index, int):
            return self.words([index], count)
        word = self.emit(arith.IndexCastOp(index, i32))
        return self.emit(vector.BroadcastOp(word, VectorType(i32, [count])))

    def first_lanes(self, used: Int, count: int) -> SSAValue:
        return self.emit(vector.CreateMaskOp([self.value(used)], VectorType(i1, [count])))

    def compare_lanes(self, predicate: str, a: SSAValue, b: SSAValue) -> SSAValue:
        number = arith.CMPI_COMPARISON_OPERATIONS.index(predicate)
        return self.emit(
            CmpiOp.create(
                operands=[a, b],
                result_types=[booleans_like(a.type)],
                properties={"predicate": IntegerAttr(number, i64)},
            )
        )

    def select_lanes(self, mask: SSAValue, a: SSAValue, b: SSAValue) -> SSAValue:
        return self.emit(SelectOp.create(operands=[mask, a, b], result_types=[a.type]))

    def load_indices(self, ref: SSAValue, start: Int, used: Int, count: int) -> SSAValue:
        """`count` lanes, of which those from `used` on are `SKIPPED`."""
        if used == count:
            return self.load(ref, [start], [count])
        mask, rest = self.first_lanes(used, count), self.words([SKIPPED], count)
        return self.emit(vector.MaskedLoadOp(ref, self.values([start]), mask, rest))

    def rest_of(self, total: Int, start: Int, size: int) -> Int:
        """The length of the piece at `start`, when `total` is cut into pieces of `size`."""
        if isinstance(total, int) and (total <= size or total % size == 0):
            return min(total, size)
        return self.min(self.sub(total, start), size)


def _skip(skips: bool) -> Mapping[str, Attribute]:
    return {"ignored_value": IntegerAttr(SKIPPED, i64)} if skips else {}
