"""Separates what steers Trainium's instructions from what the host does beside them."""

from collections import defaultdict
from collections.abc import Iterator

from xdsl.dialects import func, memref
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Operation
from xdsl.traits import IsTerminator
from xdsl.utils.hints import isa

from tilewright.analysis.aliases import callee_of
from tilewright.analysis.control import terminators_of
from tilewright.dialects.neuron.base import TileOp
from tilewright.dialects.neuron.bounds import CheckBoundsBase
from tilewright.support.graphs import reachable

_DESCRIBE_MEMORY = (memref.DimOp, memref.RankOp, memref.ExtractStridedMetaDataOp, memref.DeallocOp)


def reachable_ops(function: func.FuncOp) -> list[Operation]:
    """The ops of the function, and of those that it calls."""
    functions = reachable([function], lambda caller: filter(None, map(callee_of, caller.walk())))
    return [op for each in functions for op in each.body.walk()]


def needed_ops(function: func.FuncOp) -> dict[Operation, list[Operation]]:
    """For each op that it reaches, those that decide whether that runs and on which operands."""
    ops = reachable_ops(function)
    calls: dict[Operation | None, list[Operation]] = defaultdict(list)
    for op in ops:
        calls[callee_of(op)].append(op)

    def needs(op: Operation) -> Iterator[Operation]:
        yield from (value.owner for value in op.operands if isinstance(value.owner, Operation))
        yield from terminators_of(callee_of(op) or op)
        yield from calls[op] if isinstance(op, func.FuncOp) else filter(None, [op.parent_op()])

    found = (op for op in (*ops, *calls) if op is not None and op is not function)
    return {op: [each for each in needs(op) if each is not function] for op in found}


def steering_ops(function: func.FuncOp) -> set[Operation]:
    """The instructions, and the ops that decide whether they run and on which addresses."""
    needs = needed_ops(function)
    instructions = (op for op in needs if isinstance(op, TileOp | CheckBoundsBase))
    return set(reachable(instructions, needs.__getitem__))


def touches_elements(op: Operation) -> bool:
    """Whether the host reads or writes an array's elements in `op` itself."""
    if isinstance(op, (TileOp, func.CallOp, *_DESCRIBE_MEMORY)) or op.has_trait(IsTerminator):
        return False
    is_control = op.dialect_name() in ("affine", "scf") and bool(op.regions)
    is_view = any(isinstance(result.type, MemRefType) for result in op.results)
    return not (is_control or is_view) and any(isinstance(v.type, MemRefType) for v in op.operands)


def hands_over_scalar(op: Operation) -> bool:
    """Whether its arrays have one element, like those through which a kernel gets a scalar."""
    types = (operand.type for operand in op.operands)
    return all(set(found.get_shape()) <= {1} for found in types if isa(found, MemRefType))
