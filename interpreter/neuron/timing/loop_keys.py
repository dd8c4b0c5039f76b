"""What the iterations of a loop depend on, in a trace and in BIR."""

from collections.abc import Callable, Collection, Mapping, Sequence
from math import inf
from typing import Any

from xdsl.dialects import affine, arith, scf
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineConstraintExpr, AffineConstraintKind
from xdsl.traits import IsTerminator

from tilewright.analysis import traces
from tilewright.analysis.accesses import Access, Span, index_from
from tilewright.analysis.aliases import is_allocation
from tilewright.analysis.control import Loop
from tilewright.analysis.indices import (
    Atom,
    Index,
    NotAffineError,
    from_affine,
    index_of,
    indices_of,
)
from tilewright.analysis.scalars import Compiled, compile_integer_op
from tilewright.analysis.traces import Allocation, Call, DeviceLoop, Statement
from tilewright.dialects.bir.base import BirOp
from tilewright.dialects.bir.matmult import MatmultOpBase, MatmultSparseOpBase
from tilewright.dialects.cores import is_launch
from tilewright.dialects.neuron.bounds import CheckBoundsBase
from tilewright.dialects.placement import places_of
from tilewright.hardware.neuron.addresses import Placement
from tilewright.hardware.neuron.isa.meetings import Meeting
from tilewright.interpreter.compiler import Compiler, Frame
from tilewright.interpreter.neuron.timing.folding import IterationKey
from tilewright.support.diagnostics import TilewrightError

ASSERT = "cf.assert"
"""By name, since few programs need its dialect."""
_RANGES = {
    AffineConstraintKind.eq: (0, 0),
    AffineConstraintKind.ge: (0, inf),
    AffineConstraintKind.le: (-inf, 0),
}
_FAULT = "the iteration, if it cannot work out one of its integers"


def key_of_traced(
    loop: traces.Loop, places: Mapping[Allocation, Sequence[Placement]]
) -> IterationKey:
    """The tracer has checked the bounds, and left no branches."""
    axes, local = set[Atom](), set[Allocation]()
    key = IterationKey(loop.axis, axes.__contains__)

    def add(statement: Statement) -> None:
        if isinstance(statement, Call):
            instruction = statement.instruction()
            key.may_repeat &= not isinstance(instruction, Meeting)
            for position, tile in enumerate(instruction.tiles):
                view = statement.view(tile.name)
                key.add_operand((statement, position), tile.memory, view.offset)
                if view.allocation not in local:
                    key.tensors[view.allocation] = None
        elif isinstance(statement, Allocation):
            local.add(statement)
            key.turns[statement] = count = len(places.get(statement) or statement.places)
            key.may_repeat &= count > 0
        elif isinstance(statement, traces.Loop) and not statement.is_launch:
            axes.add(statement.axis)
            for each in statement.body:
                add(each)
        elif isinstance(statement, traces.Loop | DeviceLoop):
            key.may_repeat = False

    for statement in loop.body:
        add(statement)
    return key


def plain_loop(op: Operation) -> Loop | None:
    """A counted loop that carries nothing, and stays on one core."""
    is_plain = not op.results and not (isinstance(op, affine.ForOp) and is_launch(op))
    return Loop.of(op) if is_plain else None


class BirKey(IterationKey):
    """Any op that it does not know keeps the loop from being folded."""

    def __init__(
        self,
        loop: Loop,
        steering: Collection[Operation],
        access: Callable[[BirOp, str], Access],
        compiler: Compiler,
    ) -> None:
        """The body has been compiled. Only its `steering` ops run."""
        self._inner = set[Atom]()
        super().__init__(loop.variable, self._inner.__contains__)
        self._access, self._compiler = access, compiler
        self._ahead: dict[SSAValue, Compiled] = {}
        """The body's integers that are not affine, but are known when an iteration starts."""
        self._slots: dict[SSAValue, int] = {}
        """Of what it takes from outside."""
        self._loop = loop
        for op in filter(steering.__contains__, loop.body.walk()):
            try:
                self._add(op)
            except NotAffineError:
                self.may_repeat = False
            if not self.may_repeat:
                break

    def values(self, frame: Frame, index: int) -> Mapping[Any, Any]:
        values: dict[Any, Any] = {value: frame[slot] for value, slot in self._slots.items()}
        values[self._loop.variable], values[_FAULT] = index, None
        for value, compute in self._ahead.items():
            try:
                values[value] = compute(values)
            except (ArithmeticError, TilewrightError):  # The body may not get that far.
                values[value], values[_FAULT] = 0, object()
        return values

    def _add(self, op: Operation) -> None:
        for value in op.operands:
            self._take(value)
        if isinstance(op, BirOp) and not isinstance(op.instruction(), Meeting):
            self._add_instruction(op)
        elif isinstance(op, CheckBoundsBase):
            first = index_from(op.first, op.symbols)
            self._add_span(Span(first, op.span.value.data, op.extent.value.data, ""))
        elif is_allocation(op) and (places := places_of(op.results[0])):
            self._inner.add(op.results[0])
            self.turns[self._compiler.slot(op.results[0])] = len(places)
        elif inner := plain_loop(op):
            self._inner.add(inner.variable)
            self.add_minimum(index * -1 for index in indices_of(inner.lower))
            self.add_minimum(indices_of(inner.upper))
            self.add_minimum(indices_of(inner.step))
        elif isinstance(op, affine.IfOp) and not op.results:
            condition = op.condition.data
            self._add_constraints(condition.constraints, op.args, condition.num_dims)
        elif (isinstance(op, scf.IfOp) and not op.results) or op.name == ASSERT:
            self.add_value(index_of(op.operands[0]))
        elif compute := compile_integer_op(op, op.operands):
            self._add_integer(op, compute)
        elif not isinstance(op, arith.ConstantOp) and not op.has_trait(IsTerminator):
            self.may_repeat = False

    def _take(self, value: SSAValue) -> None:
        if isinstance(value.owner, arith.ConstantOp) and not (index := index_of(value)).terms:
            self._ahead.setdefault(value, lambda _: index.constant)
        elif not self._loop.op.is_ancestor(value.owner):
            for each in (value, *index_of(value).values()):
                self._slots[each] = self._compiler.slot(each)

    def _add_integer(self, op: Operation, compute: Compiled) -> None:
        if self._inner.isdisjoint(op.operands):
            self._ahead[op.results[0]], self.tensors[_FAULT] = compute, None
            return
        self._inner.add(result := op.results[0])
        if index_of(result) == Index.of(result):
            for operand in op.operands:
                self.add_value(index_of(operand))

    def _add_instruction(self, op: BirOp) -> None:
        for position, tile in enumerate(op.instruction().tiles):
            access = self._access(op, tile.name)
            self.add_operand((op, position), tile.memory, access.offset)
            for span in access.spans:
                self._add_span(span)
            if access.tensor not in self._inner:
                self.tensors[access.tensor] = None
        if isinstance(op, MatmultOpBase):
            for condition in op.flag_conditions.values():
                for constraints in condition:
                    self._add_constraints(constraints, op.symbols, 0)
        if isinstance(op, MatmultSparseOpBase):
            self.add_value(index_from(op.compress_ratio, op.symbols))

    def _add_span(self, span: Span) -> None:
        if not span.is_surely_in_bounds:
            self.add_test(span.first, 0, span.extent - span.length)

    def _add_constraints(
        self, constraints: Sequence[AffineConstraintExpr], values: Sequence[SSAValue], dims: int
    ) -> None:
        operands = list(map(index_of, values))
        for each in constraints:
            side = from_affine(each.lhs - each.rhs, operands[:dims], operands[dims:])
            self.add_test(side, *_RANGES[each.kind])
