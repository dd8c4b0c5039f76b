"""The semantics of `linalg` ops: the loops that `convert-linalg-to-loops` writes."""

from collections.abc import Sequence

from xdsl.dialects.builtin import AnyFloat
from xdsl.dialects.linalg import ops
from xdsl.dialects.linalg.abstract_ops import LinalgStructuredOperation
from xdsl.ir import Block
from xdsl.ir.affine import AffineDimExpr, AffineMap
from xdsl.utils.hints import isa

from tilewright.analysis.loop_forms import loop_nest
from tilewright.analysis.structured import StructuredOp, indexing_maps, outputs_of
from tilewright.dialects.memrefs import memref_type, name_of
from tilewright.interpreter.compiler import Compiler, Frame, Step, assign, semantics
from tilewright.interpreter.host.elements import mark_written
from tilewright.interpreter.host.tensors import copy_of
from tilewright.interpreter.memory import View
from tilewright.support.diagnostics import TilewrightError


@semantics(LinalgStructuredOperation, ops.BroadcastOp, ops.ReduceOp)
def compile_structured(op: StructuredOp, compiler: Compiler) -> Step:
    return compile_loops(op, op.regions[0].block, compiler)


def compile_loops(op: StructuredOp, body: Block, compiler: Compiler) -> Step:
    """Runs `body`, which is the op's own or one like it, at each point of the op's loops."""
    nest = loop_nest(op, body)
    parameters, run = compiler.slots(nest.args), compiler.block(nest)
    operands, results = compiler.slots(op.operands), compiler.slots(op.results)
    enter = compiler.watcher and compiler.watcher.entering(op, nest, compiler)
    makes_only_floats = all(isa(memref_type(out).element_type, AnyFloat) for out in outputs_of(op))

    def step(frame: Frame) -> None:
        values = [frame[slot] for slot in operands]
        if op.results:
            first = len(values) - len(op.results)
            values[first:] = map(copy_of, op.results, values[first:])
            assign(frame, results, values[first:])
        extents = checked_extents(op, values)
        if not frame.machine.computes_values and makes_only_floats:
            for view in values[-len(outputs_of(op)) :]:
                mark_written(view)
        elif all(extents):
            assign(frame, parameters, [*values, *extents])
            if enter:
                enter(frame)
            run(frame)

    return step


def checked_extents(op: StructuredOp, operands: Sequence[object]) -> list[int]:
    """The trip counts of the op's loops, once its operands are known to be fit for them."""
    maps = indexing_maps(op)
    views = {number: view for number, view in enumerate(operands) if isinstance(view, View)}
    known: dict[int, int] = {}
    for number, view in views.items():
        for subscript, size in zip(maps[number].results, view.shape, strict=True):
            if isinstance(subscript, AffineDimExpr):
                known.setdefault(subscript.position, size)
    if len(known) != maps[0].num_dims:
        raise TilewrightError("has a loop that is no operand's subscript, expected each to be one")
    extents = [known[loop] for loop in range(len(known))]
    for number, view in views.items():
        _check_shape(number, view.shape, maps[number], extents)
        view.check_usable(name_of(op.operands[number]))
        if op.regions[0].block.args[number].uses and all(extents):
            view.read(name_of(op.operands[number]))
    return extents


def _check_shape(number: int, shape: Sequence[int], found: AffineMap, extents: list[int]) -> None:
    for dim, (subscript, size) in enumerate(zip(found.results, shape, strict=True)):
        needed = subscript.eval([extent - 1 for extent in extents], ()) + 1
        is_plain = isinstance(subscript, AffineDimExpr)
        if size != needed if is_plain else size < needed and all(extents):
            raise TilewrightError(
                f"operand {number} has size {size} in dimension {dim}, "
                f"expected {'' if is_plain else 'at least '}{needed}"
            )
