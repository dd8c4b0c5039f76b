"""The semantics of copies, waits and views."""

from collections.abc import Callable
from math import prod

import numpy as np

from tilewright.dialects.memrefs import name_of
from tilewright.dialects.sparsecore import copies as ops
from tilewright.dialects.sparsecore.types import elements_of, shape_of
from tilewright.hardware.numerics import Array
from tilewright.hardware.sparsecore.memories import check_indirect_width
from tilewright.hardware.strides import check_bounds, is_contiguous, row_major_steps
from tilewright.interpreter.compiler import Compiler, Frame, Step, semantics
from tilewright.interpreter.footprints import Footprint, check_indices, differ
from tilewright.interpreter.memory import View
from tilewright.interpreter.sparsecore.subcores import (
    ADD,
    READ,
    WRITE,
    Copy,
    Semaphore,
    Subcore,
    is_private,
)
from tilewright.support.diagnostics import TilewrightError


def move(frame: Frame, subcore: Subcore, copy: Copy) -> None:
    """Checks a copy, moves its data, and says when it will signal."""
    op, src, dst, machine = copy.op, copy.src, copy.dst, frame.machine
    subcore.touch(src, READ, op)
    src.check_written()
    if adds := copy.access is ADD:
        subcore.touch(dst, ADD, op)
        dst.add(src.load())
    else:
        # A run without values has none to compare, and takes rival writes to be equal.
        subcore.touch(dst, WRITE, op, src if machine.computes_values else dst)
        dst.copy_from(src)
    if machine.is_timed:
        copy.end_ns = subcore.clock.copy(op, src, dst, adds, is_private(dst.buffer))
    frame.on_instruction()


def _compile_copy(op: ops.CopyOp, compiler: Compiler) -> Callable[[Frame], Copy]:
    if op.indices is not None:
        return _compile_indirect(op, compiler)
    src, dst = compiler.slots([op.src, op.dst])
    src_name, dst_name = name_of(op.src), name_of(op.dst)
    access, size = ADD if op.add else WRITE, elements_of(op.dst).size

    def describe(frame: Frame) -> Copy:
        source, target = frame[src], frame[dst]
        if source.shape != target.shape:
            ops.check_same_shape(source.shape, target.shape)
        read, written = Footprint(source, src_name), Footprint(target, dst_name)
        return Copy(op, read, written, access, None, prod(target.shape) * size)

    return describe


def _compile_indirect(op: ops.CopyOp, compiler: Compiler) -> Callable[[Frame], Copy]:
    assert op.indices is not None
    is_gather, ignored, access = op.is_gather, op.ignored, ADD if op.add else WRITE
    sides = (op.src, op.dst) if is_gather else (op.dst, op.src)
    (far, near), (far_name, near_name) = compiler.slots(sides), map(name_of, sides)
    here, listed, list_name = compiler.slot(Subcore), compiler.slot(op.indices), name_of(op.indices)
    element_type, what = elements_of(op.src), f"the rows of {far_name}"

    def describe(frame: Frame) -> Copy:
        if not (is_gather and frame.machine.is_intermediate):
            check_indirect_width(element_type, is_gather)
        table, rows, indices, stored = frame[far], frame[near], frame[listed], None
        if isinstance(indices, View):
            stored = Footprint(indices, list_name)
            frame[here].touch(stored, READ, op)
            indices = stored.read().copy()
        if (picked := (len(indices), *table.shape[1:])) != rows.shape:
            ops.check_same_shape(*((picked, rows.shape) if is_gather else (rows.shape, picked)))
        kept = None
        if ignored is not None and not (is_kept := indices != ignored).all():
            kept, indices = np.flatnonzero(is_kept), indices[is_kept]
        check_indices(indices, table.shape[0], what)
        indexed, plain = Footprint(table, far_name, indices), Footprint(rows, near_name, kept)
        byte_count = prod(rows.shape) * element_type.size
        if is_gather:
            return Copy(op, indexed, plain, access, stored, byte_count)
        if access is WRITE and frame.machine.computes_values:
            frame[here].touch(plain, READ, op)
            _check_duplicates(indices, plain)
        return Copy(op, plain, indexed, access, stored, byte_count)

    return describe


def _check_duplicates(indices: Array, rows: Footprint) -> None:
    values = rows.read()
    _, firsts, groups = np.unique(indices, return_index=True, return_inverse=True)
    if len(firsts) == len(indices):
        return
    if len(clashing := np.argwhere(differ(values, values[firsts[groups]]))):
        clash = [firsts[groups[clashing[0, 0]]], clashing[0, 0]]
        first, second = clash if rows.rows is None else rows.rows[clash]
        raise TilewrightError(
            f"has the index {indices[clash[0]]} twice, for rows {first} and {second} of "
            f"{rows.name}, which differ, expected equal rows; which one wins is unknown"
        )


def compile_semaphore(
    op: ops.SemaphoreOp, compiler: Compiler
) -> Callable[[Frame, Frame], Semaphore]:
    """Picks it, given the frames of the subcore that runs `op` and of the one that owns it."""
    semaphores, count = compiler.slot(op.semaphores), op.semaphore_count
    (slot,), name = compiler.getters([op.slot or 0]), name_of(op.semaphores)

    def pick(frame: Frame, owner: Frame) -> Semaphore:
        if not 0 <= (index := slot(frame)) < count:
            check_bounds(name, index, 1, count)
        return owner[semaphores][index]

    return pick


@semantics(ops.SyncCopyOp)
def compile_sync_copy(op: ops.SyncCopyOp, compiler: Compiler) -> Step:
    here, describe = compiler.slot(Subcore), _compile_copy(op, compiler)

    def step(frame: Frame) -> None:
        move(frame, frame[here], copy := describe(frame))
        frame[here].clock.wait_until(copy.end_ns)

    return step


@semantics(ops.AsyncCopyOp)
def compile_async_copy(op: ops.AsyncCopyOp, compiler: Compiler) -> Step:
    here, describe = compiler.slot(Subcore), _compile_copy(op, compiler)
    semaphore = compile_semaphore(op, compiler)

    def step(frame: Frame) -> None:
        move(frame, frame[here], copy := describe(frame))
        frame[here].start(copy, semaphore(frame, frame))

    return step


@semantics(ops.WaitOp)
def compile_wait(op: ops.WaitOp, compiler: Compiler) -> Step:
    here, name = compiler.slot(Subcore), name_of(op.semaphores)
    semaphore = compile_semaphore(op, compiler)
    return lambda frame: frame[here].wait(semaphore(frame, frame), name)


@semantics(ops.WaitBytesOp)
def compile_wait_bytes(op: ops.WaitBytesOp, compiler: Compiler) -> Step:
    here, like, name = compiler.slot(Subcore), compiler.slot(op.like), name_of(op.semaphores)
    semaphore, size = compile_semaphore(op, compiler), elements_of(op.like).size
    return lambda frame: frame[here].wait(semaphore(frame, frame), name, frame[like].size * size)


@semantics(ops.ViewOp)
def compile_view(op: ops.ViewOp, compiler: Compiler) -> Step:
    source, result = compiler.slots([op.source, op.result])
    viewed, declared, name = elements_of(op.result), shape_of(op.result), name_of(op.source)
    row_bytes = prod(declared[1:]) * viewed.size

    def step(frame: Frame) -> None:
        view: View = frame[source]
        start, length = (count * view.element_type.size for count in (view.offset, view.size))
        if length and not is_contiguous(view.steps, view.shape):
            raise TilewrightError(f"has gaps in {name}, expected it contiguous")
        if start % viewed.size:
            raise TilewrightError(
                f"starts {name} at byte {start}, expected a multiple of {viewed.size}"
            )
        shape = declared
        if declared and declared[0] < 0:
            shape = (length // max(row_bytes, 1), *declared[1:])
        if prod(shape) * viewed.size != length:
            raise TilewrightError(f"views {length} bytes as {op.result.type}, expected as many")
        offset, steps = start // viewed.size, row_major_steps(shape)
        frame[result] = View(view.buffer, viewed, offset, shape, steps, fault=view.fault)

    return step
