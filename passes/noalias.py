"""Justifies a lowering's assumption that two arguments, or one and a global, do not overlap.

Within a function, the analyses take distinct arguments to be distinct memory. This module follows
each such pair backwards through the call sites, one site at a time, so that a buffer which is the
result of one call and an operand of the next is no conflict. Any function may also be called from
outside the module, so the pairs of arguments that it meets are recorded, and a run checks them.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from itertools import product
from typing import TypeAlias

from xdsl.dialects import func, memref
from xdsl.dialects.builtin import MemRefType, ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.utils.hints import isa

from tilewright.analysis.aliases import Aliases, callee_of, is_allocation, is_argument
from tilewright.analysis.control import ancestors
from tilewright.analysis.effects import Effects
from tilewright.analysis.indices import Axis
from tilewright.analysis.layouts import Array
from tilewright.analysis.symbolic import IndexAnalysis
from tilewright.dialects.fixed_arguments import add_disjoint_arguments
from tilewright.dialects.memrefs import name_of
from tilewright.dialects.placement import maker_of
from tilewright.passes.linalg.accesses import Access, known
from tilewright.support.diagnostics import TilewrightError, note
from tilewright.support.locations import location_of

_Pair: TypeAlias = tuple[SSAValue, SSAValue]


class NoAlias:
    def __init__(self, module: ModuleOp) -> None:
        self.module, self._aliases = module, cache(Aliases)
        self._calls = defaultdict[Operation | None, list[Operation]](list)
        self._views_hold = True
        """Whether no function can reach beyond a view that it is given."""
        for op in module.walk():
            if isinstance(op, func.CallOp):
                self._calls[callee_of(op)].append(op)
            self._views_hold &= not isinstance(op, memref.ReinterpretCastOp)

    def check(self, written: Iterable[SSAValue], accessed: Iterable[SSAValue]) -> list[_Pair]:
        """Raises if a call may make them overlap. Returns the pairs that must be disjoint."""
        assumed: list[_Pair] = []
        for first, second in product(dict.fromkeys(written), dict.fromkeys(accessed)):
            message = f"it writes {name_of(first)}, which may overlap {name_of(second)}"
            roots = self._roots(first, second)
            pending = [pair for pair in roots if not _are_one(pair)]
            # An overlap that shows within the function is for the lowering itself to judge.
            is_visible = any(map(_are_one, product(*map(self._local_sources, (first, second)))))
            if len(pending) < len(roots) and not is_visible:
                raise TilewrightError(message)
            for pair in pending:
                for call in self._calls_that_bind(pair):
                    given = [call.operands[v.index] if is_argument(v) else v for v in pair]
                    roots = [] if self._are_disjoint_views(*given) else self._roots(*given)
                    if any(map(_are_one, roots)):
                        at = note("they may be one array in this call", location_of(call))
                        raise TilewrightError(message, notes=[at])
                    pending += [found for found in roots if found not in pending]
            assumed += pending
        return assumed

    def assume(self, written: Iterable[SSAValue], accessed: Iterable[SSAValue]) -> None:
        """Checks the assumption, and records it on the functions that it constrains."""
        for a, b in self.check(written, accessed):
            if is_argument(a) and is_argument(b):
                add_disjoint_arguments(maker_of(a), a.index, b.index)

    def assume_unwritten(self, arrays: Sequence[SSAValue], effects: Effects, span: range) -> None:
        """That nothing at these positions writes the arrays under another name."""
        written = (array.value for array in effects.written(span))
        self.assume((value for value in written if not is_allocation(value.owner)), arrays)

    def _calls_that_bind(self, pair: _Pair) -> list[Operation]:
        """No caller can pass what its callee allocates."""
        arguments = list(filter(is_argument, pair))
        is_open = all(value in arguments or Array.of(value).is_global for value in pair)
        return self._calls[_function_of(arguments[0])] if arguments and is_open else []

    def _roots(self, first: SSAValue, second: SSAValue) -> list[_Pair]:
        """Each pair of arguments, allocations and globals that two memrefs may lie in."""
        return list(product(self._sources(first), self._sources(second)))

    def _local_sources(self, value: SSAValue) -> list[SSAValue]:
        return list(self._aliases(_function_of(value)).sources(value))

    def _sources(self, value: SSAValue) -> list[SSAValue]:
        found = self._local_sources(value)
        for result in [source for source in found if isinstance(source.owner, func.CallOp)]:
            returned = self._aliases(self.module).sources(result)
            found += (source for source in returned if Array.of(source).is_global)
        return found

    def _are_disjoint_views(self, *views: SSAValue) -> bool:
        found = list[Access]()
        with suppress(TilewrightError):
            for view in (view for view in views if isa(view.type, MemRefType)):
                layout = IndexAnalysis().layout(view)
                axes = [Axis(known(size, view, "size")) for size in layout.sizes]
                found.append(Access.of(view, layout, axes))
        is_comparable = self._views_hold and len(found) == 2 and found[0].array == found[1].array
        return is_comparable and not found[0].may_overlap(found[1])


def _are_one(pair: Iterable[SSAValue]) -> bool:
    return len(set(map(Array.of, pair))) == 1


def _function_of(value: SSAValue) -> Operation:
    around = [op := maker_of(value), *ancestors(op)]
    return next((op for op in around if isinstance(op, func.FuncOp)), around[-1])
