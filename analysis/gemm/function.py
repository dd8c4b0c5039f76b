"""The analyses of one function that the recogniser's parts share."""

from itertools import takewhile

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation, SSAValue

from tilewright.analysis.control import ancestors
from tilewright.analysis.effects import Effects
from tilewright.analysis.gemm.dataflow import Dataflow, Value
from tilewright.analysis.gemm.sums import Sums
from tilewright.analysis.symbolic import LOADS, IndexAnalysis


class Function:
    def __init__(self, op: Operation) -> None:
        self.op = op
        name = op.properties.get("sym_name") or op.attributes.get("sym_name")
        self.name = name.data if isinstance(name, StringAttr) else ""
        self.flow = Dataflow(op)
        copies = {k: v for k, v in self.flow.loaded.items() if isinstance(v, SSAValue)}
        self.indices = IndexAnalysis(copies)
        self.effects = Effects(op)
        self.sums = Sums(self.flow, self.indices, self.effects)

    def around(self, op: Operation) -> list[Operation]:
        """The ops between `op` and the function, innermost first."""
        return list(takewhile(lambda outer: outer is not self.op, ancestors(op)))

    def loads_behind(self, value: Value, within: Operation | None = None) -> list[Operation]:
        """The loads that a value is computed from, looking no further out than `within`."""
        found, pending, seen = list[Operation](), [value], {value}
        while pending:
            op = (current := pending.pop()).owner
            if isinstance(op, LOADS):
                found.append(op)
            elif within is None or within.is_ancestor(op):
                pending += (new := [v for v in self.flow.inputs(current) if v not in seen])
                seen.update(new)
        return found

    def old_values(self, store: Operation) -> list[Operation]:
        """The loads of a store's own element that its value is computed from."""
        element = self.indices.element(store)
        return [
            load
            for load in self.loads_behind(self.flow.operands(store)[0], store.parent_op())
            if self.indices.element(load).is_at(element)
        ]
