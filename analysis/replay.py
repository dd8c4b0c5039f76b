"""Steps through a function's control flow at compile time, to see when chosen ops run.

The ops and the loops and branches around them form a tree, which is a slice of the function. It is
then interpreted with integers alone. Only loops on whose variables a needed value, a bound or a
condition depends are enumerated, so the cost follows those, and not the whole iteration space.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.traits import IsolatedFromAbove

from tilewright.analysis.control import BranchOp, Loop, ancestors, compile_bounds, compile_condition
from tilewright.analysis.indices import trip_count
from tilewright.analysis.scalars import Compiled, compile_integer_op
from tilewright.support.graphs import frontier
from tilewright.support.limits import MAX_REPLAY_STEPS

SAMPLED_TRIPS = 4
"""How many iterations stand for a loop whose iterations are alike: first, last and two between."""


class UnknownError(Exception):
    """The answer depends on something that is known only at run time. Its text says what."""


class Values(dict[SSAValue, int]):
    """The loop variables' values, and on demand those of the integers computed from them."""

    def __missing__(self, value: SSAValue) -> int:
        owner = value.owner
        if isinstance(owner, Block) or not (compiled := compile_integer_op(owner, owner.operands)):
            raise UnknownError("an index or a condition is known only at run time")
        try:
            return compiled(self)
        except (ZeroDivisionError, RecursionError):
            raise UnknownError("an index cannot be evaluated") from None


@dataclass(frozen=True)
class Execution:
    op: Operation
    values: Values
    trips: Mapping[Operation, tuple[int, int]]
    """For each loop around the op, the number of this iteration and how many there are."""


@dataclass
class _Node:
    op: Operation
    region: Region | None = None
    children: list["_Node"] = field(default_factory=list["_Node"])

    @cached_property
    def loop(self) -> Loop | None:
        return Loop.of(self.op)

    @cached_property
    def bounds(self) -> list[Compiled]:
        assert self.loop is not None
        return compile_bounds(self.loop, tuple)

    @cached_property
    def _condition(self) -> Compiled:
        assert isinstance(self.op, BranchOp)
        return compile_condition(self.op, self.op.operands)

    def is_taken(self, values: Values) -> bool:
        """For a region of a branch."""
        return bool(self._condition(values)) == (self.region is self.op.regions[0])


class Replay:
    """The executions of `ops`, given in program order, with the `needed` values known at each.

    A loop on whose variable nothing depends is only sampled. So is one whose bounds are unknown,
    for a trip count that the caller assumes. Given a `scope`, the control flow around that op is
    taken to be entered once, unless a needed value depends on it.
    """

    def __init__(
        self, ops: Sequence[Operation], needed: Iterable[SSAValue], scope: Operation | None = None
    ) -> None:
        self._outside = set(ancestors(scope)) if scope else set[Operation]()
        self._varying = _leaves(needed)
        self._roots: list[_Node] = []
        self._steps = 0
        self.dynamic_loops: list[Loop] = []
        """The loops whose trip count is known only at run time."""

        control = [parent for op in ops for parent in self._insert(op)]
        self.branches = [
            op for op in control if isinstance(op, BranchOp) and op not in self._outside
        ]
        self._varying |= _leaves(operand for op in self.branches for operand in op.operands)
        for loop in filter(None, map(Loop.of, reversed(control))):
            if self._is_replayed(loop):
                self._classify(loop)

    def is_enumerated(self, loop: Loop) -> bool:
        """Whether every iteration of the loop is visited."""
        return loop.variable in self._varying

    def run(self, assumed: Mapping[Operation, int], samples: int) -> Iterator[Execution]:
        """`assumed` gives each dynamic loop's trip count; `samples` is 1 or `SAMPLED_TRIPS`."""
        return self._visit(self._roots, Values(), {}, assumed, samples)

    def _insert(self, op: Operation) -> list[Operation]:
        """Adds `op` to the tree, and returns the control-flow ops that this adds."""
        path = [_Node(op)]
        while (parent := path[-1].op.parent_op()) and not parent.has_trait(IsolatedFromAbove):
            is_known = Loop.of(parent) or isinstance(parent, BranchOp)
            if not is_known and parent not in self._outside:
                raise UnknownError(f"an access is inside '{parent.name}'")
            path.append(_Node(parent, path[-1].op.parent_region()))
        added: list[Operation] = []
        siblings = self._roots
        for node in reversed(path):
            if not (node.region and siblings and siblings[-1].region is node.region):
                siblings.append(node)
                added.append(node.op)
            siblings = siblings[-1].children
        return added[:-1]

    def _is_replayed(self, loop: Loop) -> bool:
        return loop.op not in self._outside or self.is_enumerated(loop)

    def _classify(self, loop: Loop) -> None:
        leaves = _leaves(operand for bound in loop.bounds for operand in bound.operands)
        loops = [Loop.with_variable(leaf) for leaf in leaves]
        if self.is_enumerated(loop) or all(o and self._is_replayed(o) for o in loops):
            self._varying |= leaves
            return
        has_simple_bounds = all(len(bound.map.results) == 1 for bound in loop.bounds)
        if not has_simple_bounds or any(map(self._changes_within_scope, leaves)):
            raise UnknownError("a loop's bounds change in a way that is known only at run time")
        self.dynamic_loops.append(loop)

    def _changes_within_scope(self, value: SSAValue) -> bool:
        owner = value.owner.parent_op()
        around = [owner, *ancestors(owner)] if owner else []
        return bool(self._outside) and any(Loop.of(op) and op not in self._outside for op in around)

    def _visit(
        self,
        nodes: Sequence[_Node],
        values: Values,
        trips: Mapping[Operation, tuple[int, int]],
        assumed: Mapping[Operation, int],
        samples: int,
    ) -> Iterator[Execution]:
        for node in nodes:
            self._steps += 1
            if self._steps > MAX_REPLAY_STEPS:
                raise UnknownError(f"it takes over {MAX_REPLAY_STEPS:,} steps to follow the loops")
            op, loop = node.op, node.loop
            if node.region is None:
                yield Execution(op, values, trips)
            elif loop and self._is_replayed(loop):
                for trip, inner in self._iterations(node, values, assumed, samples):
                    yield from self._visit(
                        node.children, inner, {**trips, op: trip}, assumed, samples
                    )
            elif op in self._outside or node.is_taken(values):
                yield from self._visit(node.children, values, trips, assumed, samples)

    def _iterations(
        self, node: _Node, values: Values, assumed: Mapping[Operation, int], samples: int
    ) -> Iterator[tuple[tuple[int, int], Values]]:
        loop = node.loop
        assert loop is not None
        if loop.op in assumed:
            yield from (((i, assumed[loop.op]), values) for i in range(assumed[loop.op]))
            return
        lower, upper, step = (bound(values) for bound in node.bounds)
        if step <= 0:
            raise UnknownError("a loop's step is not positive")
        count = trip_count(range(lower, upper, step))
        numbers: Iterable[int] = range(count)
        if count > samples and not self.is_enumerated(loop):
            numbers = [0] if samples == 1 else [*range(samples - 1), count - 1]
        for number in numbers:
            yield (number, count), Values({**values, loop.variable: lower + number * step})


def _leaves(values: Iterable[SSAValue]) -> set[SSAValue]:
    """The values, other than constants, that integer arithmetic computes these from."""
    return set(frontier(values, _integer_operands))


def _integer_operands(value: SSAValue) -> Sequence[SSAValue] | None:
    if isinstance(op := value.owner, Operation) and compile_integer_op(op, op.operands):
        return op.operands
    return None
