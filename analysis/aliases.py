"""Which allocations and arguments a memref may be a view of, through loops, branches and calls."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import MemRefType, UnrankedMemRefType
from xdsl.ir import Operation, SSAValue
from xdsl.traits import IsTerminator, SymbolTable

from tilewright.analysis.control import Loop


def callee_of(op: Operation) -> func.FuncOp | None:
    """The function that `op` calls, if the module has its body."""
    found = SymbolTable.lookup_symbol(op, op.callee) if isinstance(op, func.CallOp) else None
    return found if isinstance(found, func.FuncOp) and found.body.blocks else None


class Aliases:
    """Follows memrefs without regard to order, so it may name a source too many."""

    def __init__(self, root: Operation) -> None:
        self._made_from: dict[SSAValue, list[SSAValue]] = defaultdict(list)
        for op in root.walk():
            for target, source in _flows(op):
                if _is_memref(target) and _is_memref(source):
                    self._made_from[target].append(source)

    def sources(self, value: SSAValue) -> list[SSAValue]:
        """The memrefs, made from no other, in whose memory `value` may lie."""
        found = [value]
        seen = {value}
        for current in found:
            fresh = dict.fromkeys(s for s in self._made_from.get(current, ()) if s not in seen)
            seen.update(fresh)
            found += fresh
        return [source for source in found if source not in self._made_from]


def _is_memref(value: SSAValue) -> bool:
    return isinstance(value.type, MemRefType | UnrankedMemRefType)


def _flows(op: Operation) -> Iterator[tuple[SSAValue, SSAValue]]:
    """Each value that `op` defines or binds, with one that it may come from."""
    if (loop := Loop.of(op)) is not None:
        for carried in (loop.body.args[1:], op.results):
            for given in (loop.inits, *_yielded(op)):
                yield from zip(carried, given, strict=False)
    elif (callee := callee_of(op)) is not None:
        yield from zip(callee.args, op.operands, strict=False)
        for given in _yielded(callee):
            yield from zip(op.results, given, strict=False)
    else:
        for given in _yielded(op):
            yield from zip(op.results, given, strict=False)
        yield from ((result, operand) for result in op.results for operand in op.operands)


def _yielded(op: Operation) -> list[Sequence[SSAValue]]:
    ends = (block.last_op for region in op.regions for block in region.blocks)
    return [end.operands for end in ends if end and end.has_trait(IsTerminator)]
