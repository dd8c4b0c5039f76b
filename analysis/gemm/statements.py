"""What a store computes: an elementwise expression, perhaps of one sum of products."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

from xdsl.dialects import arith
from xdsl.ir import Attribute, Block, Operation

from tilewright.analysis.control import Loop
from tilewright.analysis.effects import is_pure
from tilewright.analysis.gemm.dataflow import BRANCHES, Carried, Value
from tilewright.analysis.gemm.expressions import (
    FLOAT_CASTS,
    Apply,
    Expression,
    Given,
    Read,
    Total,
    combined,
    converted,
    leaves,
    number,
    size_of,
)
from tilewright.analysis.gemm.function import Function
from tilewright.analysis.gemm.reasons import Reason, Rejection
from tilewright.analysis.gemm.sums import Cast, Product, Sum, Term
from tilewright.analysis.gemm.sweeps import Sweep
from tilewright.analysis.polynomials import Polynomial, Variable
from tilewright.analysis.symbolic import LOADS, STORES, Element

MAX_EXPRESSION_SIZE = 400
"""Nodes in an epilogue, counted as a tree. The rest of a larger one stays opaque."""
_MAX_EXPRESSION_DEPTH = 64


@dataclass(frozen=True)
class Summation:
    """`Total = start + scale * sum(element 1 * element 2)`."""

    start: Expression | None
    scale: Expression | None
    is_negated: bool
    casts: tuple[tuple[Cast, ...], ...]
    type: Attribute


@dataclass(frozen=True)
class Statement:
    """`element 0 = value`, at every point of a sweep."""

    sweep: Sweep
    value: Expression
    summation: Summation | None
    stores: tuple[Operation, ...]
    loads: tuple[tuple[Operation, ...], ...]
    """For each element."""
    block: Block | None
    """The one that it has grown to."""
    span: range
    product: Product | None = None
    """How its sum is written."""
    sealed: frozenset[Operation] | None = None
    """The only loops that it can sum over. None while it adds to its output in place."""
    absorbed: tuple[Operation, ...] = ()
    """The stores of the fills and other elementwise statements that it has taken in."""
    fault: Rejection | None = None
    parts: tuple["Statement", ...] = ()
    """What it was made from: one statement inside `around`, or several side by side."""
    around: Block | None = None
    guards: tuple[tuple[Operation, Polynomial], ...] = ()
    """The branches inside it, and what each requires."""
    is_threaded: bool = False
    skips_empty_sums: bool = False

    @property
    def output(self) -> Element:
        return self.sweep.elements[0]

    @property
    def expressions(self) -> list[Expression]:
        inner = (self.summation.start, self.summation.scale) if self.summation else ()
        return [self.value, *filter(None, inner)]

    @cached_property
    def reads_output(self) -> bool:
        found = (leaf for expression in self.expressions for leaf in leaves(expression))
        return any(isinstance(leaf, Read) and leaf.slot == 0 for leaf in found)


def loops_of(sweep: Sweep) -> frozenset[Operation]:
    return frozenset(variable.loop for axis in sweep.axes for variable in axis.all_variables)


class Reader:
    """Reads a function's stores, last first, since a store makes earlier ones of its sum moot."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.claimed = set[Carried]()
        """The loops whose sums belong to a statement."""
        self.plain: list[Operation] = []
        """The stores that sum no product."""
        self._moot = set[Operation]()
        self._statements: dict[Operation, list[Statement]] = {}
        for store in reversed(function.flow.stores):
            if store not in self._moot and not self._read_summing(store):
                self.plain.append(store)
        outputs = {s.output.array for group in self._statements.values() for s in group}
        for store in self.plain:
            if function.indices.element(store).array in outputs:
                builder = _Builder(function, store, store)
                value = builder.expression(function.flow.operands(store)[0])
                self._statements[store] = [builder.statement(value)]

    def at(self, op: Operation) -> Sequence[Statement]:
        """The statements that end with `op`: a store, or a loop that stores its running sum."""
        return self._statements.get(op, [])[::-1]

    def _read_summing(self, store: Operation) -> bool:
        function = self.function
        value, anchor = self._finished_value(store)
        builder = _Builder(function, store, anchor)
        statement = self._in_place(builder, value) or self._with_epilogue(builder, value)
        if statement is None:
            return False
        assert statement.product is not None
        self.claimed.update(statement.product.loops)
        self._moot.update(statement.stores)
        self._statements.setdefault(anchor, []).append(statement)
        return True

    def _finished_value(self, store: Operation) -> tuple[Value, Operation]:
        """Polygeist stores the running sum in every iteration, and drops the loop's result."""
        flow, anchor = self.function.flow, store
        value = flow.operands(store)[0]
        address = frozenset[Value]().union(*map(flow.sources, flow.operands(store)[1:]))
        while (loop := Loop.of(anchor.parent_op())) and loop.variable not in address:
            ends = (flow.starting_as.get(source) for source in flow.sources(value))
            carried = next(
                (c for c in ends if c and c.op is loop.op and c.outcomes == [value]), None
            )
            if carried is None:
                break
            value, anchor = carried.result, loop.op
        return value, anchor

    def _in_place(self, builder: "_Builder", value: Value) -> Statement | None:
        found = self.function.sums.expand(value, builder.is_outside)
        if len(found.products) != 1 or len(found.terms) != 1 or not self._is_free(found):
            return None
        (term,) = found.terms
        if term.is_negated or len(term.factors) != 1:
            return None
        if not builder.is_old_output(term.factors[0], FLOAT_CASTS):
            return None
        return builder.summing(value, value, found, found.products[0], is_in_place=True)

    def _with_epilogue(self, builder: "_Builder", value: Value) -> Statement | None:
        sums, flow, position = (
            self.function.sums,
            self.function.flow,
            self.function.effects.position,
        )
        totals: list[Value] = []
        pending, seen = [value], {value}
        while pending and len(seen) < MAX_EXPRESSION_SIZE:
            if builder.is_outside(current := pending.pop()):
                continue
            inputs: Iterable[Value] = ()
            if (
                sums.is_link(current)
                and (found := sums.expand(current, builder.is_outside)).parents
            ):
                cores = [product for product in found.products if product.sweep.axes]
                if len(cores) == 1 and self._is_free(found):
                    totals.append(_common_step(cores[0].terms, found.parents))
                inputs = (factor for term in found.terms for factor in term.factors)
            elif isinstance(op := current.owner, Operation) and is_pure(op):
                inputs = flow.operands(op)
            pending += (new := [v for v in dict.fromkeys(inputs) if v not in seen])
            seen.update(new)
        if not totals:
            return None
        total = max(
            totals, key=lambda v: position(v.owner) if isinstance(v.owner, Operation) else 0
        )
        found = sums.expand(total, builder.is_outside)
        cores = [product for product in found.products if product.sweep.axes]
        return builder.summing(value, total, found, cores[0], False) if len(cores) == 1 else None

    def _is_free(self, found: Sum) -> bool:
        return all(self.claimed.isdisjoint(product.loops) for product in found.products)


def _common_step(terms: Sequence[Term], parents: Mapping[Value, Value]) -> Value:
    """The first step of a sum that has all these terms in it."""
    path = [terms[0].added_by]
    while parents.get(path[-1], path[-1]) is not path[-1]:
        path.append(parents[path[-1]])
    heights, highest = {step: height for height, step in enumerate(path)}, 0
    for term in terms:
        step = term.added_by
        while step not in heights:
            step = parents[step]
        highest = max(highest, heights[step])
    return path[highest]


class _Builder:
    """Builds the statement of one store."""

    def __init__(self, function: Function, store: Operation, anchor: Operation) -> None:
        self._function, self._store, self._anchor = function, store, anchor
        self._elements = [function.indices.element(store)]
        self._loads: list[list[Operation]] = [[]]
        self._built: dict[Value, Expression] = {}
        self._moot: list[Operation] = []
        self._loops = [op for op in function.around(anchor) if function.indices.variables(op)]

    def is_outside(self, value: Value) -> bool:
        """Whether it is computed before any loop around the store starts."""
        return (
            bool(self._loops)
            and not self._loops[-1].is_ancestor(value.owner)
            and not self._function.flow.sources(value)
        )

    def is_old_output(self, value: Value, casts: tuple[type[Operation], ...] = ()) -> bool:
        """Whether it is what the output's element held before this statement."""
        function = self._function
        while isinstance(op := value.owner, casts):
            (value,) = function.flow.operands(op)
        is_fresh = not self._loops or self._loops[0].is_ancestor(op)
        return isinstance(op, LOADS) and self._is_output(op) and is_fresh

    def expression(self, value: Value, depth: int = 0) -> Expression:
        if value not in self._built:
            found = self._expression(value, depth)
            self._built[value] = found if size_of(found) <= MAX_EXPRESSION_SIZE else Given(value)
        return self._built[value]

    def _expression(self, value: Value, depth: int) -> Expression:
        op = value.owner
        if not isinstance(op, Operation) or depth > _MAX_EXPRESSION_DEPTH:
            return Given(value)
        if self.is_outside(value) and not isinstance(op, arith.ConstantOp):
            return Given(value)
        if self.is_old_output(value):
            self._loads[0].append(op)
            return Read(0, value.type)
        if isinstance(op, LOADS):
            self._elements.append(self._function.indices.element(op))
            self._loads.append([op])
            return Read(len(self._elements) - 1, value.type)
        if op.dialect_name() not in ("arith", "math") or len(op.results) != 1:
            return Given(value)
        operands = tuple(self.expression(v, depth + 1) for v in self._function.flow.operands(op))
        return Apply(type(op), tuple(op.properties.items()), operands, value.type)

    def statement(self, value: Expression, sweep: Sweep | None = None) -> Statement:
        effects = self._function.effects
        stores = (self._store, *self._moot)
        first = min(map(effects.position, (*stores, *self._loads[0])))
        return Statement(
            replace(sweep or Sweep(()), elements=tuple(self._elements)),
            value,
            None,
            stores,
            tuple(map(tuple, self._loads)),
            self._anchor.parent,
            range(first, effects.span(self._anchor).stop),
            sealed=frozenset(),
            fault=self._stale_read(),
        )

    def summing(
        self, value: Value, total: Value, found: Sum, product: Product, is_in_place: bool
    ) -> Statement:
        self._elements += product.sweep.elements
        self._loads += map(list, product.loads)
        loose = (term for other in found.products if other is not product for term in other.terms)
        terms = [*found.terms, *loose]
        start = self._sum_of(terms, total.type)
        scale = self._product_of(product.scalars, total.type)
        before = set(self._built)
        self._built[total] = Total(total.type)
        stored = self.expression(value)
        partial = [*found.parents, *found.inner]
        after = [
            v for v in self._built.keys() - before if Total(total.type) in leaves(self._built[v])
        ]
        initial = [factor for term in terms for factor in term.factors]
        escape = self._follow_users(total, partial, after, initial, product)
        statement = self.statement(stored, product.sweep)
        first = min([statement.span.start, *(self._start_of(c.op) for c in product.loops)])
        return replace(
            statement,
            summation=Summation(start, scale, product.is_negated, product.casts, total.type),
            product=product,
            guards=product.guards,
            sealed=None if is_in_place else loops_of(product.sweep),
            fault=escape or statement.fault,
            skips_empty_sums=self._anchor is not self._store and not is_in_place,
            span=range(first, statement.span.stop),
        )

    def _start_of(self, op: Operation) -> int:
        return self._function.effects.position(op)

    def _product_of(self, factors: Sequence[Value], of_type: Attribute) -> Expression | None:
        found = [converted(self.expression(factor), of_type) for factor in factors]
        return reduce(lambda a, b: combined("*", a, b), found) if found else None

    def _sum_of(self, terms: Sequence[Term], of_type: Attribute) -> Expression | None:
        found: Expression | None = None
        for term in terms:
            addend = self._product_of(term.factors, of_type)
            assert addend is not None
            if found is None and not term.is_negated:
                found = addend
            else:
                found = combined(
                    "-" if term.is_negated else "+", found or number(0, of_type), addend
                )
            if size_of(found) > MAX_EXPRESSION_SIZE:
                return Given(term.added_by)
        return found

    def _follow_users(
        self,
        total: Value,
        partial: Sequence[Value],
        after: Sequence[Value],
        initial: Sequence[Value],
        product: Product,
    ) -> Rejection | None:
        """Finds the stores that the last one makes moot, and any other use of the sum."""
        flow = self._function.flow
        own = {*partial, *after, total}
        ops = {value.owner for value in own}
        escape: Rejection | None = None
        for value in dict.fromkeys((*partial, *sorted(after, key=self._order), total)):
            for user in flow.users(value):
                if isinstance(user, Carried):
                    if user.result in own:
                        continue
                    user = user.op
                elif user in ops or user is self._store or self._take_if_moot(user):
                    continue
                escape = escape or self._explain_use(
                    user, value is total or value in after, product
                )
        for value in initial:
            if flow.sources(value):
                for user in flow.users(value):
                    if isinstance(user, Operation):
                        self._take_if_moot(user)
        return escape

    def _order(self, value: Value) -> int:
        return self._start_of(value.owner) if isinstance(value.owner, Operation) else 0

    def _take_if_moot(self, op: Operation) -> bool:
        """Whether `op` stores to the output's element, only for the last store to overwrite it."""
        block = self._anchor.parent
        is_moot = (
            isinstance(op, STORES)
            and op is not self._store
            and block is not None
            and block.is_ancestor(op)
            and self._start_of(op) < self._function.effects.span(self._anchor).stop
            and self._is_output(op)
        )
        if is_moot and op not in self._moot:
            self._moot.append(op)
        return is_moot

    def _is_output(self, op: Operation) -> bool:
        return self._function.indices.element(op).is_at(self._elements[0])

    def _explain_use(self, user: Operation, is_finished: bool, product: Product) -> Rejection:
        guards = [op for op in self._function.around(self._store) if isinstance(op, BRANCHES)]
        if is_finished and any(op.operands and op.operands[0].owner is user for op in guards):
            detail = "the sum decides whether it is stored"
            return Rejection(Reason.NO_OUTPUT_STORE, detail, user)
        return explain_escape(self._function, user, is_finished, product.loops)

    def _stale_read(self) -> Rejection | None:
        """A store that comes between the output's load and its use makes the load out of date."""
        effects, last = self._function.effects, self._function.effects.position(self._store)
        if not self._loads[0]:
            return None
        first, latest = (pick(map(effects.position, self._loads[0])) for pick in (min, max))
        start = min(first, *map(effects.position, self._moot), last)
        for effect in effects.on(self._elements[0].array.value, range(start, last)):
            is_harmless = effect.op in self._moot and effect.position > latest
            if isinstance(effect.op, STORES) and not is_harmless and self._is_output(effect.op):
                detail = f"{self._elements[0]} is written between its load and its update"
                return Rejection(Reason.OUTPUT_WRITTEN_ELSEWHERE, detail, effect.op)
        return None


def explain_escape(
    function: Function, user: Operation, is_finished: bool, loops: Iterable[Carried]
) -> Rejection:
    if isinstance(user, STORES) and not is_finished:
        element = function.indices.element(user)
        variables: Iterator[Variable] = (v for c in loops for v in function.indices.variables(c.op))
        if moving := next((v for v in variables if v in element.address.atoms), None):
            detail = f"a running sum is stored to {element}, which moves with {moving}"
            return Rejection(Reason.OUTPUT_DEPENDS_ON_REDUCTION, detail, user)
    what = "the sum" if is_finished else "a partial sum"
    return Rejection(Reason.ACCUMULATOR_ESCAPES, f"{what} is also used by {user.name}", user)
