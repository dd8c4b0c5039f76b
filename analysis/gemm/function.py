"""The analyses of one function that the recogniser's parts share."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.control import BranchOp, LoadOp, StoreOp, ancestors
from tilewright.analysis.effects import Effects, is_pure
from tilewright.analysis.gemm.dataflow import Carried, Dataflow, Value
from tilewright.analysis.gemm.sums import SumMatcher
from tilewright.analysis.symbolic import IndexAnalysis
from tilewright.support.graphs import reachable


class FunctionAnalyses:
    def __init__(self, op: Operation) -> None:
        self.op = op
        name = op.properties.get("sym_name") or op.attributes.get("sym_name")
        self.name = name.data if isinstance(name, StringAttr) else ""
        self.flow = Dataflow(op)
        copies = {k: v for k, v in self.flow.loaded.items() if isinstance(v, SSAValue)}
        self.indices = IndexAnalysis(copies)
        self.effects = Effects(op)
        self.sums = SumMatcher(self.flow, self.indices, self.effects)
        self._stores: dict[Operation, list[Operation]] = {}

    def around(self, op: Operation) -> list[Operation]:
        """The ops between `op` and the function, innermost first."""
        return list(takewhile(lambda outer: outer is not self.op, ancestors(op)))

    def loads_feeding(self, value: Value, within: Operation | None = None) -> list[Operation]:
        """The loads that a value is computed from, looking no further out than `within`."""

        def inputs(v: Value) -> Sequence[Value]:
            is_inside = within is None or within.is_ancestor(v.owner)
            return self.flow.inputs(v) if is_inside and not isinstance(v.owner, LoadOp) else ()

        return [v.owner for v in reachable([value], inputs) if isinstance(v.owner, LoadOp)]

    def effectful_users(self, values: Iterable[Value]) -> Iterator[Operation]:
        """The stores, calls, loops and branches that some values flow to, nearest first."""

        def onward(node: Value | Operation) -> Iterator[Value | Operation]:
            for user in () if isinstance(node, Operation) else self.flow.users(node):
                if isinstance(user, Carried):
                    yield from filter(None, (user.result, user.inside))
                else:
                    yield from user.results if is_pure(user) or isinstance(user, LoadOp) else [user]

        return (node for node in reachable(values, onward) if isinstance(node, Operation))

    def stores_in(self, loop: Operation) -> Sequence[Operation]:
        """A loop's stores to arrays: those that overwrite an element, then those that update."""
        if loop not in self._stores:
            stores = (op for op in loop.walk() if isinstance(op, StoreOp))
            found = (op for op in stores if op.memref not in self.flow.cells)
            self._stores[loop] = sorted(found, key=lambda op: bool(self.old_values(op)))
        return self._stores[loop]

    def old_values(self, store: Operation) -> list[Operation]:
        """The loads of a store's own element that decide its value, or whether it happens."""
        element, values = self.indices.element(store), self.flow.operands(store)[:1]
        scope = store.parent_op()
        while isinstance(scope, BranchOp):
            values, scope = [*values, *self.flow.operands(scope)], scope.parent_op()
        loads = (load for value in values for load in self.loads_feeding(value, scope))
        return [load for load in loads if self.indices.element(load).is_at(element)]
