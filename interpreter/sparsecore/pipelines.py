"""The meaning of a pipeline. It shares no arithmetic with the lowering, and so can check it."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, pairwise, product
from math import prod
from operator import mul, sub

from tilewright.analysis.scalars import compile_expression
from tilewright.dialects.memrefs import name_of
from tilewright.dialects.sparsecore.kernels import kernel_of
from tilewright.dialects.sparsecore.pipeline import PipelineOp, Stream
from tilewright.hardware.sparsecore.meshes import split_grid
from tilewright.hardware.strides import check_bounds
from tilewright.interpreter.compiler import Compiler, Frame, Step, assign, semantics
from tilewright.interpreter.footprints import Footprint
from tilewright.interpreter.memory import View
from tilewright.interpreter.sparsecore.copies import move
from tilewright.interpreter.sparsecore.cores import add_context
from tilewright.interpreter.sparsecore.scratch import allocator
from tilewright.interpreter.sparsecore.subcores import Copy, Subcore
from tilewright.support.diagnostics import TilewrightError
from tilewright.support.limits import MAX_ARRAY_ELEMENTS

_Point = tuple[int, ...]


class _Operand:
    """Each block gets a new buffer, so that reading a stale one is reading an unwritten one."""

    def __init__(self, op: PipelineOp, stream: Stream, compiler: Compiler) -> None:
        found = stream.index_map
        keys = range(found.num_dims + found.num_symbols)
        self._op, self._names = op, (name_of(stream.array), name_of(stream.block))
        self._subscripts = [compile_expression(r, keys, found.num_dims) for r in found.results]
        self._here, self._array = compiler.slot(Subcore), compiler.slot(stream.array)
        self.slot = compiler.slot(stream.block)
        self.is_input = stream.is_input
        self.allocate = allocator(stream.block)

    def block_at(self, values: _Point) -> list[int]:
        return [subscript(values) for subscript in self._subscripts]

    def start(self, frame: Frame, numbers: Sequence[int], buffer: View) -> Copy:
        """Starts the copy of a block, in the operand's direction."""
        array: View = frame[self._array]
        starts = list(map(mul, numbers, buffer.shape))
        for dim, (start, extent) in enumerate(zip(starts, array.shape, strict=True)):
            if not 0 <= start < extent:
                what = f"dimension {dim} of {self._names[0]}"
                check_bounds(what, start, buffer.shape[dim], extent)
        shape = tuple(map(min, buffer.shape, map(sub, array.shape, starts)))
        offset = array.offset + sum(map(mul, starts, array.steps))
        far = View(array.buffer, array.element_type, offset, shape, array.steps, fault=array.fault)
        near = View(buffer.buffer, buffer.element_type, 0, shape, buffer.steps)
        ends = Footprint(far, self._names[0]), Footprint(near, self._names[1])
        src, dst = ends if self.is_input else ends[::-1]
        copy = Copy(self._op, src, dst)
        move(frame, frame[self._here], copy)
        frame[self._here].start(copy)
        return copy


class _Run:
    """One subcore's walk through its steps."""

    def __init__(self, frame: Frame, subcore: Subcore, operands: Sequence[_Operand]) -> None:
        self._frame, self._subcore, self._operands = frame, subcore, operands
        self._blocks: dict[_Operand, list[int]] = {}
        """The numbers of the blocks that the body sees."""
        self._leaving: dict[_Operand, Copy] = {}

    def fetch(self, values: _Point | None) -> Callable[[], None]:
        """Starts fetching for a step, or for none. Returns what moves on to that step."""
        frame, fetched = self._frame, list[Copy]()
        changes: list[tuple[_Operand, list[int] | None, View]] = []
        for operand in self._operands:
            numbers = None if values is None else operand.block_at(values)
            if numbers != self._blocks.get(operand):
                changes.append((operand, numbers, buffer := operand.allocate()))
                if operand.is_input and numbers is not None:
                    fetched.append(operand.start(frame, numbers, buffer))

        def advance() -> None:
            for operand, numbers, buffer in changes:
                if operand in self._blocks:
                    self._leave(operand)
                frame[operand.slot] = buffer
                if numbers is not None:
                    self._blocks[operand] = numbers
            for copy in fetched:
                self._subcore.finish(copy)

        return advance

    def _leave(self, operand: _Operand) -> None:
        buffer: View = self._frame[operand.slot]
        self._subcore.check_finished("the pipeline leaves its block", [buffer.buffer])
        if not operand.is_input:
            copy = operand.start(self._frame, self._blocks[operand], buffer)
            if operand in self._leaving:
                self._subcore.finish(self._leaving[operand])
            self._leaving[operand] = copy

    def drain(self) -> None:
        for copy in self._leaving.values():
            self._subcore.finish(copy)


@semantics(PipelineOp)
def compile_pipeline(op: PipelineOp, compiler: Compiler) -> Step:
    mesh, axes, parallel = kernel_of(op).mesh, op.axes, op.parallel_dimensions
    here, sizes, symbols = (
        compiler.slot(Subcore),
        compiler.getters(op.sizes),
        compiler.slots(op.symbols),
    )
    operands = [_Operand(op, stream, compiler) for stream in op.streams]
    variables, body = compiler.slots(op.variables), compiler.block(op.body.block)
    names = [f"%{v.name_hint}" if v.name_hint else f"index {v.index}" for v in op.body.block.args]

    def points(frame: Frame) -> Iterator[_Point]:
        grid, worker = [size(frame) for size in sizes], 0
        if min(grid) < 0 or prod(grid) > MAX_ARRAY_ELEMENTS:
            raise TilewrightError(
                f"has the grid {grid}, expected from 0 to {MAX_ARRAY_ELEMENTS:,} steps"
            )
        for axis in axes:
            worker = worker * mesh.size(axis) + frame[here].place.along(axis)
        ranges = split_grid(grid, parallel, mesh.workers(axes), worker)
        return product(*ranges) if all(ranges) else iter(())

    def step(frame: Frame) -> None:
        run, given = _Run(frame, frame[here], operands), tuple(frame[slot] for slot in symbols)
        for point, following in pairwise(chain([None], points(frame), [None])):
            blamed = following
            try:
                advance = run.fetch(following and (*following, *given))
                if point is not None:
                    blamed = point
                    assign(frame, variables, point)
                    body(frame)
                advance()
            except TilewrightError as error:
                where = ", ".join(map("{} = {}".format, names, blamed or ()))
                add_context(error, f"in the step {where}")
                raise
        run.drain()

    return step
