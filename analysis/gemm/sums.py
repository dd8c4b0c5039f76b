"""Expands a value into a sum of terms, through additions, loops and branches.

Signs and invariant factors are distributed over the terms. A loop whose recurrence adds one product
of two loads becomes a single term, with that loop's axes in its iteration space.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from xdsl.dialects import arith, math
from xdsl.dialects.builtin import FloatAttr, IntegerAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.hints import isa

from tilewright.analysis.control import BranchOp, LoadOp
from tilewright.analysis.effects import Effects
from tilewright.analysis.gemm.dataflow import Carried, Dataflow, Value
from tilewright.analysis.gemm.expressions import ADDS, CASTS, FLOAT_CASTS, MULTIPLIES, SUBTRACTS
from tilewright.analysis.gemm.iteration_spaces import IterationSpace
from tilewright.analysis.gemm.reasons import Reason, Rejection
from tilewright.analysis.gemm.rerolling import merge_neighbours, reroll
from tilewright.analysis.idioms import negation
from tilewright.analysis.polynomials import Polynomial, value_name
from tilewright.analysis.symbolic import IndexAnalysis
from tilewright.support.diagnostics import counted
from tilewright.support.graphs import frontier
from tilewright.support.value_names import written_name

_SUM_STEPS = (*ADDS, *SUBTRACTS, *MULTIPLIES, arith.NegfOp, math.FmaOp, *FLOAT_CASTS)
_MAX_FACTORS = 16


class Cast(NamedTuple):
    op_type: type[Operation]
    to: Attribute


@dataclass(frozen=True)
class Term:
    factors: tuple[Value, ...]
    is_negated: bool
    added_by: Value


@dataclass(frozen=True)
class Product:
    """The sum, over an iteration space, of two array elements times some scalars."""

    space: IterationSpace
    casts: tuple[tuple[Cast, ...], ...]
    """For each element, in the order in which they are applied."""
    scalars: tuple[Value, ...]
    is_negated: bool
    is_fused: bool
    is_scaled_inside: bool
    loads: tuple[tuple[Operation, ...], ...]
    terms: tuple[Term, ...]
    """Where it enters the sum."""
    loops: tuple[Carried, ...] = ()
    """Innermost first."""
    guards: tuple[tuple[Operation, Polynomial], ...] = ()

    def entering(self, term: Term) -> "Product":
        """As a term of an outer sum, whose first factor it is."""
        scalars, is_negated = (*self.scalars, *term.factors[1:]), self.is_negated != term.is_negated
        return replace(self, scalars=scalars, is_negated=is_negated, terms=(term,))

    def swapped(self) -> "Product":
        space = replace(self.space, elements=self.space.elements[::-1])
        return replace(self, space=space, casts=self.casts[::-1], loads=self.loads[::-1])


@dataclass
class Sum:
    products: list[Product] = field(default_factory=list[Product])
    terms: list[Term] = field(default_factory=list[Term])
    """The terms that are neither products nor zero."""
    parents: dict[Value, Value] = field(default_factory=dict[Value, Value])
    """For each step of the sum but the last, the step that takes it."""
    inner: list[Value] = field(default_factory=list[Value])
    """The partial sums inside its loops and branches."""


class Recurrence(NamedTuple):
    """A loop or a branch that adds one product to a sum."""

    product: Product
    partial_sums: list[Value]
    start: Value | None
    """What it adds to."""


class SumMatcher:
    def __init__(self, flow: Dataflow, indices: IndexAnalysis, effects: Effects) -> None:
        self._flow, self._indices, self._effects = flow, indices, effects
        self._recurrences: dict[Carried, Recurrence | Rejection] = {}

    def is_sum_step(self, value: Value) -> bool:
        """Whether a sum may end in `value`."""
        return value in self._flow.ending_in or isinstance(value.owner, _SUM_STEPS)

    def expand(self, root: Value, is_leaf: Callable[[Value], bool] = lambda _: False) -> Sum:
        found, products = Sum(), list[Product]()
        # Each entry: a value, what it is multiplied by, and the step that takes it.
        pending: list[tuple[Value, tuple[Value, ...], bool, Value]] = [(root, (), False, root)]

        def add(factors: Sequence[Value], is_negated: bool, added_by: Value) -> None:
            term = Term(tuple(factors), is_negated, added_by)
            if (product := self._product_of(term)) is not None:
                products.append(product)
            elif len(factors) > 1 or not self._is_zero(factors[0]):
                found.terms.append(term)

        while pending:
            value, scalars, is_negated, parent = pending.pop()
            op, operands = value.owner, self._flow.inputs(value)
            steps: list[tuple[Value, tuple[Value, ...], bool]] = []
            if value in found.parents or is_leaf(value):
                pass
            elif carried := self._flow.ending_in.get(value):
                if not isinstance(body := self.recurrence(carried), Rejection):
                    product, inner, start = body
                    found.inner += inner
                    products.append(product.entering(Term((value, *scalars), is_negated, value)))
                    found.parents[value] = parent
                    pending += [] if start is None else [(start, scalars, is_negated, value)]
                    continue
            elif isinstance(op, (*ADDS, *SUBTRACTS)):
                is_taken_away = is_negated != isinstance(op, SUBTRACTS)
                steps = [(operands[1], scalars, is_taken_away), (operands[0], scalars, is_negated)]
            elif isinstance(op, math.FmaOp):
                factors, flips = self._factors(operands[:2])
                add((*factors, *scalars), is_negated != flips, value)
                steps = [(operands[2], scalars, is_negated)]
            elif isinstance(op, arith.NegfOp):
                steps = [(operands[0], scalars, not is_negated)]
            elif isinstance(op, FLOAT_CASTS):
                if self.is_sum_step(operands[0]) or operands[0] in self._flow.starting_as:
                    steps = [(operands[0], scalars, is_negated)]
            elif isinstance(op, MULTIPLIES):
                factors, flips = self._factors([value])
                varying = [f for f in factors if self._varies(f)]
                is_scaled_sum = len(varying) == 1 and self.is_sum_step(varying[0])
                if not is_scaled_sum or self.load_of(varying[0]):
                    add((*factors, *scalars), is_negated != flips, parent)
                    continue
                others = tuple(f for f in factors if f is not varying[0])
                steps = [(varying[0], (*others, *scalars), is_negated != flips)]
            if steps:
                found.parents[value] = parent
                pending += ((*step, value) for step in steps)
            else:
                add((value, *scalars), is_negated, parent)
        found.products = self._rerolled(products)
        return found

    def _product_of(self, term: Term) -> Product | None:
        """The term as two elements times scalars, if it is that."""
        loaded = {n: found for n, f in enumerate(term.factors) if (found := self.load_of(f))}
        if len(loaded) > 2:
            loaded = {n: found for n, found in loaded.items() if self._varies(term.factors[n])}
        scalars = tuple(f for n, f in enumerate(term.factors) if n not in loaded)
        if len(loaded) != 2 or any(map(self._varies, scalars)):
            return None
        loads = [load for load, _ in loaded.values()]
        return Product(
            IterationSpace(tuple(map(self._indices.element, loads))),
            tuple(casts for _, casts in loaded.values()),
            scalars,
            term.is_negated,
            isinstance(term.added_by.owner, math.FmaOp),
            bool(scalars),
            tuple((load,) for load in loads),
            (term,),
        )

    def recurrence(self, carried: Carried) -> Recurrence | Rejection:
        if carried not in self._recurrences:
            try:
                self._recurrences[carried] = self._match_recurrence(carried)
            except Rejection as rejection:
                self._recurrences[carried] = rejection
        return self._recurrences[carried]

    def _match_recurrence(self, carried: Carried) -> Recurrence:
        op, outcomes = carried.op, carried.outcomes
        if not isinstance(op, BranchOp):
            if carried.inside is None and carried.combiner not in ("addf", "addi"):
                detail = f"the loop combines its values with {carried.combiner}, not with a sum"
                raise Rejection(Reason.NOT_A_PRODUCT, detail, op)
            product, inner = self._update(outcomes[0], carried.inside, op)
            space = product.space.over_loop(self._indices.variables(op))
            product = replace(product, space=space, loops=(*product.loops, carried))
            return Recurrence(product, inner, carried.initial)
        test = self._indices.condition(op)
        new, start = outcomes
        try:
            product, inner = self._update(new, start, op)
        except Rejection:
            start, new, test = new, start, negation(test)
            product, inner = self._update(new, start, op)
        space = product.space.guarded(test, op)
        product = replace(product, space=space, guards=(*product.guards, (op, test)))
        return Recurrence(product, inner, start)

    def _update(self, new: Value, old: Value | None, op: Operation) -> tuple[Product, list[Value]]:
        """The one product by which `new` exceeds `old`."""
        old = None if old is not None and self._is_zero(old) else old
        found = self.expand(new, lambda value: value is old)
        product = self.only_product(found, new, lambda v: v is old, old is not None, op)
        started = [old] if old in self._flow.starting_as and old is not None else []
        return product, [*found.parents, *found.inner, *started]

    def only_product(
        self,
        found: Sum,
        new: Value,
        is_old: Callable[[Value], bool],
        needs_old: bool,
        op: Operation,
    ) -> Product:
        """Checks that a sum is its old value plus one product, and says what else it is if not."""
        culprit = new.owner if isinstance(new.owner, Operation) else op
        olds = [t for t in found.terms if any(map(is_old, t.factors))]
        products, extra = found.products, [t for t in found.terms if t not in olds]
        for factor in (term.factors[0] for term in extra if len(term.factors) == 1):
            carried = self._flow.ending_in.get(factor)
            if carried and not isinstance(carried.op, BranchOp):
                if isinstance(rejection := self.recurrence(carried), Rejection):
                    raise rejection
            elif carried or (
                isinstance(factor.owner, arith.SelectOp) and self._is_conditional(factor)
            ):
                assert isinstance(factor.owner, Operation)
                detail = f"the update is conditional: it goes through {factor.owner.name}"
                raise Rejection(Reason.NESTED_ACCUMULATION, detail, factor.owner)
        if needs_old and (len(olds) != 1 or len(olds[0].factors) > 1 or olds[0].is_negated):
            what = "multiplies or negates the sum so far" if olds else f"is {_named(new)}"
            raise Rejection(
                Reason.NOT_A_PRODUCT, f"the update {what}, not a sum of products", culprit
            )
        if len(products) > 1:
            detail = f"the update adds {len(products)} different products"
            raise Rejection(Reason.NOT_A_PRODUCT, detail, culprit)
        if not extra and products:
            return products[0]
        if not extra:
            raise Rejection(Reason.NOT_A_PRODUCT, "the update adds no product", culprit)
        raise self._explain(extra[0], bool(products), culprit)

    def _explain(self, term: Term, has_product: bool, culprit: Operation) -> Rejection:
        odd = next((f for f in term.factors if self._varies(f) and not self.load_of(f)), None)
        blamed = (odd or term.factors[0]).owner
        blamed = blamed if isinstance(blamed, Operation) else culprit
        shown = " * ".join(map(self._shown, term.factors))
        if has_product:
            return Rejection(Reason.NOT_A_PRODUCT, f"the update also adds {shown}", culprit)
        if len(term.factors) == 1:
            return Rejection(Reason.NOT_A_PRODUCT, f"it sums {shown}, which is no product", blamed)
        if odd is not None:
            detail = f"the factor {_named(odd)} is computed, not read from an array"
        else:
            count = sum(self.load_of(factor) is not None for factor in term.factors)
            detail = f"{shown} has {counted(count, 'array element')}, not two"
        return Rejection(Reason.OPERAND_NOT_AN_ELEMENT, detail, blamed)

    def _shown(self, value: Value) -> str:
        found = self.load_of(value)
        return str(self._indices.element(found[0])) if found else _named(value)

    def _is_conditional(self, select: Value) -> bool:
        """Tells a conditional update from a maximum or a minimum that is spelled with `select`."""
        test, *choices = self._flow.inputs(select)
        return not set(choices) <= set(self._flow.inputs(test))

    def _rerolled(self, products: Sequence[Product]) -> list[Product]:
        def key(product: Product) -> object:
            return product.casts, product.is_negated, list(map(self._identity, product.scalars))

        def attempt(first: Product, second: Product, may_add_axis: bool) -> Product | None:
            at = first.loads[0][0] if may_add_axis else None
            for other in (second, second.swapped()):
                if key(first) == key(other) and (found := reroll(first.space, other.space, at)):
                    return replace(merge_products(first, other), space=found[0].merged())
            return None

        return merge_neighbours(
            sorted(products, key=lambda p: self._effects.defined_at(p.terms[0].added_by.owner)),
            lambda product: frozenset(element.array for element in product.space.elements),
            [lambda a, b: attempt(a, b, False), lambda a, b: attempt(a, b, True)],
        )

    def _identity(self, scalar: Value) -> object:
        """A value number: equal for two copies of one constant, cast or load."""
        op = scalar.owner
        if found := self.load_of(scalar):
            element = self._indices.element(found[0])
            return element, found[1], self._effects.version(found[0], element.array.value)
        if isinstance(op, (arith.ConstantOp, *CASTS)):
            inputs = list(map(self._identity, self._flow.inputs(scalar)))
            return op.name, op.properties, scalar.type, inputs
        return scalar

    def _factors(self, values: Iterable[Value]) -> tuple[list[Value], bool]:
        """The factors of the values' product, and whether it is their negation."""
        factors, is_negated, pending = list[Value](), False, list(values)[::-1]
        for _ in range(_MAX_FACTORS):
            if not pending:
                break
            op, operands = (value := pending.pop()).owner, self._flow.inputs(value)
            is_product = isinstance(op, (*MULTIPLIES, arith.NegfOp)) or (
                isinstance(op, FLOAT_CASTS) and isinstance(operands[0].owner, MULTIPLIES)
            )
            if is_product and self._varies(value):
                pending += operands[::-1]
                is_negated ^= isinstance(op, arith.NegfOp)
            else:
                factors.append(value)
        return [*factors, *pending], is_negated

    def _varies(self, value: Value) -> bool:
        """Whether it may change from one term of a sum to the next."""
        return bool(self._flow.sources(value))

    def load_of(self, value: Value) -> tuple[Operation, tuple[Cast, ...]] | None:
        casts: list[Cast] = []
        while isinstance(op := value.owner, CASTS):
            casts.append(Cast(type(op), value.type))
            (value,) = self._flow.operands(op)
        return (op, tuple(casts[::-1])) if isinstance(op, LoadOp) else None

    def _is_zero(self, value: Value) -> bool:
        """Looks through loop-carried zeros, as when a sum is cleared after it is stored."""

        def inputs(current: Value) -> Iterable[Value] | None:
            carried = self._flow.starting_as.get(current) or self._flow.ending_in.get(current)
            if carried is None or carried.combiner is not None:
                return None
            return (*carried.outcomes, *filter(None, [carried.initial]))

        return all(
            isinstance(op := leaf.owner, arith.ConstantOp)
            and isa(op.value, FloatAttr | IntegerAttr)
            and op.value.value.data == 0
            for leaf in frontier([value], inputs)
        )


def merge_products(first: Product, second: Product) -> Product:
    """Two parts of one product as one. The caller sets its iteration space."""
    return replace(
        first,
        loads=tuple((*a, *b) for a, b in zip(first.loads, second.loads, strict=True)),
        terms=(*first.terms, *second.terms),
        loops=(*first.loops, *second.loops),
        guards=(*first.guards, *second.guards),
    )


def _named(value: Value) -> str:
    op = value.owner
    if not isinstance(value, SSAValue):
        return "a scalar memref"
    if not isinstance(op, Operation):
        return value_name(value)
    return f"{value_name(value)} ({op.name})" if written_name(value) else op.name
