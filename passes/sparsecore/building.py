"""Emits the views, vectors, scopes and copies that kernels are made of."""

from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from xdsl.dialects import arith, memref, vector
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AnyFloat,
    BoolAttr,
    DenseIntOrFPElementsAttr,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    MemRefType,
    StringAttr,
    VectorType,
    i1,
    i32,
    i64,
)
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.ir.affine import AffineExpr
from xdsl.utils.hints import isa

from tilewright.dialects.memrefs import memref_type
from tilewright.dialects.sparsecore.copies import AsyncCopyOp, SyncCopyOp, ViewOp, WaitOp
from tilewright.dialects.sparsecore.kernels import KernelOp, ScopedOp
from tilewright.dialects.sparsecore.pipeline import Dimension, PipelineOp
from tilewright.dialects.sparsecore.types import buffer_type, shape_of
from tilewright.dialects.upstream.comparisons import OPS, SelectOp, booleans_like
from tilewright.hardware.sparsecore.memories import Space
from tilewright.hardware.sparsecore.meshes import MeshAxis
from tilewright.passes.arithmetic import Arithmetic, Int, named, static_size
from tilewright.passes.polynomials import strided_type

SKIPPED = -(2**31)
"""The index that the passes' gathers and scatters ignore. Halving an index never gives it."""

_CmpiOp = next(op for op in OPS if issubclass(op, arith.CmpiOp))
"""The stock op takes no vectors."""


class Operand(NamedTuple):
    """Of a pipeline."""

    name: str
    array: SSAValue
    shape: Sequence[int]
    subscripts: Sequence[AffineExpr]


def _block_of(arguments: Sequence[tuple[str, Attribute]]) -> Block:
    block = Block(arg_types=[declared for _, declared in arguments])
    for argument, (name, _) in zip(block.args, arguments, strict=True):
        named(argument, name)
    return block


class KernelBuilder(Arithmetic):
    def dim(self, ref: SSAValue, dim: int) -> Int:
        if (size := shape_of(ref)[dim]) != DYNAMIC_INDEX:
            return size
        return self.emit(memref.DimOp(ref, self.value(dim)))

    def part(self, ref: SSAValue, offsets: Sequence[Int], sizes: Sequence[Int | None]) -> SSAValue:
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
        result = strided_type(
            ref, [lengths[dim] for dim in kept], [strides[dim] for dim in kept], whole.get_offset()
        )
        return self.emit(memref.SubviewOp.get(ref, starts, lengths, steps, result))

    def view(self, ref: SSAValue, element_type: Attribute, shape: Sequence[Int]) -> SSAValue:
        space = memref_type(ref).memory_space
        result = MemRefType(element_type, map(static_size, shape), memory_space=space)
        return self.emit(ViewOp.build(operands=[ref], result_types=[result]))

    @contextmanager
    def scoped(self, scratch: Sequence[tuple[str, Attribute]]) -> Generator[Sequence[SSAValue]]:
        self.insert(ScopedOp.build(regions=[Region(block := _block_of(scratch))]))
        with self.inside(block):
            yield block.args

    @contextmanager
    def kernel(
        self, scratch: Sequence[tuple[str, Attribute]] = ()
    ) -> Generator[Sequence[SSAValue]]:
        properties = {"subcore_kind": StringAttr("vector")}
        self.insert(
            KernelOp.build(properties=properties, regions=[Region(block := _block_of(scratch))])
        )
        with self.inside(block):
            yield block.args

    @contextmanager
    def pipeline(
        self,
        grid: Mapping[str, Dimension],
        inputs: Sequence[Operand] = (),
        outputs: Sequence[Operand] = (),
        symbols: Sequence[SSAValue] = (),
    ) -> Generator[Sequence[SSAValue]]:
        """One that is split over the whole mesh. Gives the grid's indices, and then the blocks."""
        operands = [*inputs, *outputs]
        block = _block_of(
            [
                *((name, IndexType()) for name in grid),
                *(
                    (o.name, buffer_type(memref_type(o.array).element_type, o.shape, Space.VMEM))
                    for o in operands
                ),
            ]
        )
        arrays = [operand.array for operand in inputs], [operand.array for operand in outputs]
        subscripts = [operand.subscripts for operand in operands]
        self.insert(
            PipelineOp([*grid.values()], [*MeshAxis], *arrays, subscripts, symbols, Region(block))
        )
        with self.inside(block):
            yield block.args

    def copy(self, src: SSAValue, dst: SSAValue) -> None:
        self.insert(SyncCopyOp.build(operands=[src, None, dst, None]))

    def gather(self, src: SSAValue, indices: SSAValue, dst: SSAValue, skips: bool = False) -> None:
        self.insert(SyncCopyOp.build(operands=[src, indices, dst, None], properties=_skip(skips)))

    def scatter(
        self,
        src: SSAValue,
        dst: SSAValue,
        indices: SSAValue,
        skips: bool = False,
        adds: bool = False,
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

    def words(self, values: Sequence[int]) -> SSAValue:
        dense = DenseIntOrFPElementsAttr.from_list(VectorType(i32, [len(values)]), list(values))
        return self.emit(arith.ConstantOp(dense))

    def splat(self, index: Int, count: int) -> SSAValue:
        """A vector of `i32`."""
        if isinstance(index, int):
            return self.broadcast(self.emit(arith.ConstantOp(IntegerAttr(index, i32))), count)
        return self.broadcast(self.emit(arith.IndexCastOp(index, i32)), count)

    def broadcast(self, scalar: SSAValue, count: int) -> SSAValue:
        return self.emit(vector.BroadcastOp(scalar, VectorType(scalar.type, [count])))

    def first_lanes(self, used: Int, count: int) -> SSAValue:
        return self.emit(vector.CreateMaskOp([self.value(used)], VectorType(i1, [count])))

    def compare_lanes(self, predicate: str, a: SSAValue, b: SSAValue) -> SSAValue:
        number = arith.CMPI_COMPARISON_OPERATIONS.index(predicate)
        return self.emit(
            _CmpiOp.create(
                operands=[a, b],
                result_types=[booleans_like(a.type)],
                properties={"predicate": IntegerAttr(number, i64)},
            )
        )

    def select_lanes(self, mask: SSAValue, a: SSAValue, b: SSAValue) -> SSAValue:
        return self.emit(SelectOp.create(operands=[mask, a, b], result_types=[a.type]))

    def load_first(self, ref: SSAValue, start: Sequence[Int], used: Int, count: int) -> SSAValue:
        """`count` lanes. Those from `used` on are not read, and hold 1, a safe divisor."""
        if used == count:
            return self.load(ref, start, [count])
        element = memref_type(ref).element_type
        if isa(element, IntegerType | IndexType):
            one = IntegerAttr(1, element)
        else:
            assert isa(element, AnyFloat)
            one = FloatAttr(1.0, element)
        mask = self.first_lanes(used, count)
        rest = self.broadcast(self.emit(arith.ConstantOp(one)), count)
        return self.emit(vector.MaskedLoadOp(ref, self.values(start), mask, rest))

    def rest_of(self, total: Int, start: Int, size: int) -> Int:
        """The length of the piece at `start`, when `total` is cut into pieces of `size`."""
        if isinstance(total, int) and (total <= size or total % size == 0):
            return min(total, size)
        return self.min(self.sub(total, start), size)


def _skip(skips: bool) -> Mapping[str, Attribute]:
    return {"ignored_value": IntegerAttr(SKIPPED, i64)} if skips else {}
