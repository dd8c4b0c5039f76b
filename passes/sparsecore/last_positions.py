"""Builds kernels that find where each index occurs for the last time."""

from collections.abc import Generator
from contextlib import contextmanager

from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import MemRefType, VectorType, i1, i32
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineExpr

from tilewright.dialects.sparsecore.indexed import StoreScatterOp
from tilewright.dialects.sparsecore.pipeline import PARALLEL, Dimension
from tilewright.dialects.sparsecore.registers import ScanCountOp
from tilewright.dialects.sparsecore.types import buffer_type
from tilewright.hardware.sparsecore.generations import Generation
from tilewright.hardware.sparsecore.memories import Space
from tilewright.hardware.tiling import ceil_divide
from tilewright.passes.arithmetic import Int, named, static_size
from tilewright.passes.sparsecore.building import SKIPPED, KernelBuilder, Operand

_ROWS_AT_ONCE = 32768
"""Their positions and a chunk of indices fit in the smallest VMEM."""
_CHUNK = 1024
_MERGED_AT_ONCE = 8192


@contextmanager
def last_positions(
    b: KernelBuilder, generation: Generation, indices: SSAValue, rows: Int
) -> Generator[SSAValue]:
    """Gives an array that has, for each of the rows, the last position in `indices` that names it.

    Rows are cut into groups that fit in VMEM, and the indices into enough parts to give every
    subcore a group and a part. A second kernel takes the greatest of the parts' positions.
    """
    groups = b.max(b.ceildiv(rows, _ROWS_AT_ONCE), 1)
    parts = b.max(b.floordiv(generation.vector_subcores, groups), 1)
    found = [_allocate(b, "found", parts, rows), _allocate(b, "winners", rows)]
    _search(b, generation, indices, found[0], (groups, parts, rows))
    _merge(b, generation, found[0], found[1], (parts, rows))
    yield found[1]
    for array in found:
        b.insert(memref.DeallocOp.get(array))


def _allocate(b: KernelBuilder, name: str, *shape: Int) -> SSAValue:
    dynamic = [size for size in shape if not isinstance(size, int)]
    array = b.emit(memref.AllocOp(dynamic, [], MemRefType(i32, map(static_size, shape))))
    return named(array, name)


def _search(
    b: KernelBuilder,
    generation: Generation,
    indices: SSAValue,
    found: SSAValue,
    sizes: tuple[Int, Int, Int],
) -> None:
    (groups, parts, rows), count, lanes = sizes, b.dim(indices, 0), generation.lanes
    held = max(min(rows, _ROWS_AT_ONCE), 1) if isinstance(rows, int) else _ROWS_AT_ONCE
    share, grid = b.ceildiv(count, parts), {"task": Dimension(b.mul(groups, parts), PARALLEL)}
    scratch = [
        ("last", buffer_type(i32, [held], Space.VMEM)),
        ("ids", buffer_type(i32, [_CHUNK], Space.VMEM)),
    ]
    with b.kernel(scratch) as (last, ids), b.pipeline(grid) as (task,):
        part = b.rem(task, parts)
        first_row = 0 if groups == 1 else b.mul(b.floordiv(task, parts), held)
        own_rows, first = b.rest_of(rows, first_row, held), b.mul(part, share)
        end = b.min(b.add(first, share), count)
        base, limit = b.splat(first_row, lanes), b.splat(own_rows, lanes)
        steps, stride = b.words(range(lanes)), b.splat(lanes, lanes)
        b.store(b.splat(-1, held), last, [])

        def register(at: Int, positions: SSAValue) -> list[SSAValue]:
            local = b.emit(arith.SubiOp(b.load(ids, [at], [lanes]), base))
            counted = ScanCountOp.build(
                operands=[local, b.compare_lanes("ult", local, limit)],
                result_types=[local.type, VectorType(i1, [lanes])],
            )
            is_last = b.insert(counted).is_last
            b.insert(StoreScatterOp.build(operands=[positions, last, [local], is_last]))
            return [b.emit(arith.AddiOp(positions, stride))]

        def chunk(start: Int) -> None:
            used = b.min(b.sub(end, start), _CHUNK)
            b.store(b.splat(SKIPPED, _CHUNK), ids, [])
            b.copy(b.part(indices, [start], [used]), b.part(ids, [], [used]))
            b.loop((0, used, lanes), register, [b.emit(arith.AddiOp(steps, b.splat(start, lanes)))])

        b.loop((first, end, _CHUNK), chunk)
        b.copy(b.part(last, [], [own_rows]), b.part(found, [part, first_row], [None, own_rows]))


def _merge(
    b: KernelBuilder,
    generation: Generation,
    found: SSAValue,
    winners: SSAValue,
    sizes: tuple[Int, Int],
) -> None:
    (parts, rows), i = sizes, AffineExpr.dimension(0)
    height = parts if isinstance(parts, int) else generation.vector_subcores
    width = _MERGED_AT_ONCE // height
    if isinstance(rows, int):
        width = max(min(width, ceil_divide(rows, generation.vector_subcores)), 1)
    grid = {"window": Dimension(b.ceildiv(rows, width), PARALLEL)}
    inputs = [Operand("candidates", found, (height, width), (AffineExpr.constant(0), i))]
    outputs = [Operand("greatest", winners, (width,), (i,))]
    with b.kernel(), b.pipeline(grid, inputs, outputs) as (window, candidates, greatest):
        used = b.rest_of(rows, b.mul(window, width), width)

        def keep_greater(part: Int, so_far: SSAValue) -> list[SSAValue]:
            return [b.emit(arith.MaxSIOp(so_far, b.load_first(candidates, [part, 0], used, width)))]

        b.store(b.loop((0, parts, 1), keep_greater, [b.splat(-1, width)])[0], greatest, [])
