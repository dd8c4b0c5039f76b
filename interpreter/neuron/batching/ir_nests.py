"""Reads a loop of nki, penguin or bir as a `Nest`."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from xdsl.dialects import affine, arith, memref
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineSymExpr
from xdsl.traits import IsTerminator

from tilewright.analysis import control
from tilewright.analysis.accesses import Access, bir_access, penguin_access
from tilewright.analysis.aliases import is_allocation
from tilewright.analysis.indices import Index, constant_range, from_affine, index_of, indices_of
from tilewright.analysis.traces import Allocation, Operand
from tilewright.analysis.views import is_view, view_access
from tilewright.dialects.bir.base import BirOp
from tilewright.dialects.bir.matmult import MatmultOpBase, MatmultSparseOpBase
from tilewright.dialects.cores import is_launch
from tilewright.dialects.memrefs import (
    element_type_of,
    memory_of,
    memref_type,
    name_of,
    static_shape,
)
from tilewright.dialects.neuron.base import TileOp
from tilewright.dialects.penguin.base import PenguinOp
from tilewright.dialects.placement import places_of
from tilewright.interpreter.compiler import Compiler, Frame
from tilewright.interpreter.memory import Buffer, View
from tilewright.interpreter.neuron.batching.nests import DeclinedError, Loop, Nest, Scope
from tilewright.interpreter.neuron.decoding import compile_accumulation, site_of
from tilewright.support.diagnostics import TilewrightError


class IrNest:
    """A nest, and where a frame holds what it takes from outside."""

    def __init__(self, loop: control.Loop, compiler: Compiler) -> None:
        """The loop has been compiled. Raises an error if it is of another form."""
        self._loop, self._compiler = loop, compiler
        self._allocations: dict[SSAValue, Allocation] = {}
        self._integers: dict[SSAValue, int] = {}
        self._tensors: dict[Allocation, int] = {}
        self._allocators: dict[Allocation, Callable[[Frame], Buffer]] = {}
        self.nest = Nest(_counted(loop))
        self._add_block(loop.body, Scope(()).within(self.nest.loop))

    @staticmethod
    def of(loop: control.Loop, compiler: Compiler) -> "IrNest | None":
        try:
            found = IrNest(loop, compiler)
        except TilewrightError:
            return None
        return found if found.nest.is_large else None

    def values(self, frame: Frame) -> dict[Any, Any] | None:
        """None unless each tensor is the whole of a buffer."""
        found: dict[Any, Any] = {value: frame[slot] for value, slot in self._integers.items()}
        for tensor, slot in self._tensors.items():
            if not (isinstance(view := frame[slot], View) and view.is_whole and not view.fault):
                return None
            found[tensor] = view.buffer
        return found

    def allocate(self, frame: Frame, tile: Allocation) -> Buffer:
        return self._allocators[tile](frame)

    def _add_block(self, block: Block, scope: Scope) -> None:
        for op in block.ops:
            if isinstance(op, TileOp):
                self._add_instruction(op, scope)
            elif is_allocation(op):
                self._add_tile(op, scope)
            elif loop := control.Loop.of(op):
                self._add_block(loop.body, scope.within(_counted(loop)))
            elif isinstance(op, affine.IfOp) and not op.results:
                self._add_branch(op, scope)
            elif not _only_describes(op):
                raise DeclinedError("has another kind of op")

    def _add_branch(self, op: affine.IfOp, scope: Scope) -> None:
        self._take(op.args, scope.loops[:1])
        indices_of(control.Bound.of_condition(op))  # One that is not affine may divide by zero.
        holds = control.compile_condition(op, op.args)
        for region, guard in zip(op.regions, (holds, lambda v: not holds(v)), strict=True):
            for block in region.blocks:
                self._add_block(block, scope._replace(guards=(*scope.guards, guard)))

    def _add_tile(self, op: Operation, scope: Scope) -> None:
        tile = self._allocation(op.results[0])
        self.nest.add_tile(tile, scope)
        step, slot = self._compiler.step(op), self._compiler.slot(op.results[0])
        self._allocators[tile] = lambda frame: step(frame) or frame[slot].buffer

    def _add_instruction(self, op: TileOp, scope: Scope) -> None:
        site = site_of(op)
        operands = [self._operand(op, tile.name, scope) for tile in site.instruction.tiles]
        if isinstance(op, MatmultSparseOpBase) and op.ratio_or(0) != operands[2].shape[1]:
            raise DeclinedError("may not feed all its lanes")
        symbols = _flag_symbols(op) if isinstance(op, MatmultOpBase) else ()
        self._take(symbols, scope.loops)
        accumulation = compile_accumulation(op, list)
        self.nest.add_instruction(site, scope, operands, accumulation, symbols)

    def _operand(self, op: TileOp, name: str, scope: Scope) -> Operand:
        access = _access_within_bounds(op, name)
        self._take(access.offset.values(), scope.loops)
        tensor = self._allocation(access.tensor)
        if tensor not in self.nest.tiles:
            self._tensors[tensor] = self._compiler.slot(access.tensor)
        steps = tuple(pair.step for pair in access.pairs)
        viewed = element_type_of(access.element_type)
        return Operand(tensor, viewed, access.offset, access.shape, steps)

    def _allocation(self, value: SSAValue) -> Allocation:
        if value not in self._allocations:
            tensor = memref_type(value)
            what = memory_of(tensor), element_type_of(tensor.element_type), static_shape(tensor)
            self._allocations[value] = Allocation(name_of(value), None, *what, places_of(value))
        return self._allocations[value]

    def _take(self, values: Iterable[SSAValue], loops: Collection[Loop]) -> None:
        """Each must come from outside the nest, or be the variable of one of these loops."""
        for value in values:
            if not self._loop.op.is_ancestor(value.owner):
                self._integers[value] = self._compiler.slot(value)
            elif all(value is not loop.atom for loop in loops):
                raise DeclinedError("uses an integer that it computes")


def _counted(loop: control.Loop) -> Loop:
    is_on_cores = isinstance(loop.op, affine.ForOp) and is_launch(loop.op)
    if (values := constant_range(loop)) is None or loop.inits or is_on_cores:
        raise DeclinedError("has another kind of loop")
    return Loop(loop.variable, values)


def _only_describes(op: Operation) -> bool:
    """Whether it cannot fail, and the operands' accesses take in all that it computes."""
    if is_view(op) or op.has_trait(IsTerminator):
        return not isinstance(op, memref.CastOp)
    if isinstance(op, affine.ApplyOp | arith.AddiOp | arith.SubiOp | arith.MuliOp):
        (result,) = op.results
        return isinstance(result.type, IndexType) and index_of(result) != Index.of(result)
    return isinstance(op, arith.ConstantOp)


def _access_within_bounds(op: TileOp, name: str) -> Access:
    if isinstance(op, BirOp | PenguinOp):
        access = bir_access(op, name) if isinstance(op, BirOp) else penguin_access(op, name)
        spans = access.spans
    else:
        access, spans = view_access(name, op.operand(name))
    if not all(span.is_surely_in_bounds for span in spans):
        raise DeclinedError("may be out of bounds")
    return access


def _flag_symbols(op: MatmultOpBase) -> Sequence[SSAValue]:
    """Those that its conditions read, even where they make no difference."""
    tests = (t for condition in op.flag_conditions.values() for each in condition for t in each)
    sides = [test.lhs - test.rhs for test in tests]
    for side in sides:  # One that is not affine may divide by zero.
        from_affine(side, (), [Index.of(symbol) for symbol in op.symbols])
    return [op.symbols[e.position] for s in sides for e in s.dfs() if isinstance(e, AffineSymExpr)]
