"""Which allocations and arguments a memref may be a view of, through loops, branches and calls."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from typing import TypeGuard

from xdsl.dialects import func, memref
from xdsl.dialects.builtin import MemRefType, ModuleOp, UnrankedMemRefType
from xdsl.ir import Block, BlockArgument, Operation, SSAValue
from xdsl.traits import SymbolTable

from tilewright.analysis.control import BranchOp, FunctionOp, Loop, blocks_of, terminators_of


def is_allocation(owner: Operation | Block) -> bool:
    return isinstance(owner, memref.AllocOp | memref.AllocaOp)


def is_argument(value: SSAValue) -> TypeGuard[BlockArgument]:
    """Whether it is one of a function's own."""
    return (
        isinstance(value, BlockArgument)
        and isinstance(function := value.block.parent_op(), func.FuncOp)
        and value.block is function.body.first_block
    )


def is_reference(value: SSAValue) -> bool:
    return isinstance(value.type, MemRefType | UnrankedMemRefType) or value.type.name == "llvm.ptr"


def callee_of(op: Operation) -> func.FuncOp | None:
    """The function that `op` calls, if the module has its body."""
    found = SymbolTable.lookup_symbol(op, op.callee) if isinstance(op, func.CallOp) else None
    return found if isinstance(found, func.FuncOp) and found.body.blocks else None


class Aliases:
    """Follows memrefs and pointers without regard to order, so it may name a source too many.

    Given a module, it follows them into calls. Given a function, a call may return any operand,
    or other memory.
    """

    def __init__(self, root: Operation) -> None:
        self._made_from = defaultdict[SSAValue, list[SSAValue]](list)
        self._sources: dict[SSAValue, list[SSAValue]] = {}
        for op in root.walk():
            for target, source in _flows(op, callee_of(op) if isinstance(root, ModuleOp) else None):
                if is_reference(target) and is_reference(source):
                    self._made_from[target].append(source)

    def sources(self, value: SSAValue) -> Sequence[SSAValue]:
        """The memrefs, made from no other, in whose memory `value` may lie."""
        if value not in self._sources:
            found: list[SSAValue] = []
            reached, seen = [value], {value}
            for current in reached:
                if current in self._sources:
                    found += self._sources[current]
                    continue
                parents = self._made_from.get(current, [current])
                found += [current] if current in parents else []
                reached += (fresh := dict.fromkeys(p for p in parents if p not in seen))
                seen.update(fresh)
            self._sources[value] = list(dict.fromkeys(found))
        return self._sources[value]


def _flows(op: Operation, callee: func.FuncOp | None) -> Iterator[tuple[SSAValue, SSAValue]]:
    """Each value that `op` defines or binds, with one that it may come from.

    One that may also be new memory comes from itself.
    """
    yielded = [end.operands for end in terminators_of(callee or op)]
    if (loop := Loop.of(op)) is not None:
        for carried, given in product((loop.body.args[1:], op.results), (loop.inits, *yielded)):
            yield from (pair for pair in zip(carried, given, strict=False) if len({*pair}) == 2)
    elif callee is not None or isinstance(op, BranchOp):
        yield from zip(callee.args if callee else (), op.operands, strict=False)
        for given in yielded:
            yield from zip(op.results, given, strict=False)
    else:
        bound = [arg for block in blocks_of(op)[isinstance(op, FunctionOp) :] for arg in block.args]
        given = [*op.operands, *(value for values in yielded for value in values)]
        yield from product(filter(is_reference, (*op.results, *bound)), given)
        new = [*bound, *(op.results if isinstance(op, func.CallOp) else ())]
        yield from zip(new, new, strict=True)
