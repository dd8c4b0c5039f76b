"""Recognises loop nests that look rows up in a table: gathers, scatters and embedding bags."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from xdsl.dialects import arith
from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.traits import IsTerminator

from tilewright.analysis.control import Loop
from tilewright.analysis.effects import Effects, is_pure
from tilewright.analysis.polynomials import (
    ONE,
    ZERO,
    Application,
    Atom,
    Polynomial,
    Variable,
    value_name,
)
from tilewright.analysis.scalars import bit_width
from tilewright.analysis.strided_nests import Refusal, Strided, StridedNest
from tilewright.analysis.symbolic import LOADS, STORES, Element

__all__ = ["Bag", "Kind", "Lookup", "Refusal", "recognise_lookup"]

_UNSIGNED_CASTS = ("index_castui", "extui", "castu")


class Kind(StrEnum):
    GATHER = "gather"
    SCATTER = "scatter"
    SCATTER_ADD = "scatter-add"
    BAG = "embedding bag"


@dataclass(frozen=True)
class Bag:
    """How a bag's rows are folded into one. Its values are those of one column."""

    start: SSAValue | None
    """The same for every bag; None to start from what the output holds."""
    so_far: SSAValue
    element: SSAValue
    """From the table."""
    updated: SSAValue
    """Computed from `so_far`, `element`, the weights and values that never change."""
    total: SSAValue
    stored: SSAValue
    """Computed from `total`, which is the last `updated`."""
    weights: Mapping[SSAValue, Strided] = field(default_factory=dict[SSAValue, Strided])
    """Each is shaped like the indices."""
    limits: tuple[Strided, ...] = ()
    """If bags differ in size: where in the indices each starts, and where it ends."""


@dataclass(frozen=True)
class Lookup:
    kind: Kind
    nest: StridedNest
    """What has read the nest, and knows the variables of the loops around it."""
    loops: tuple[Operation, ...]
    """The nest, after any that only clears its output."""
    table: Strided
    """`[rows, columns]`"""
    indices: Strided
    """One for each of `rows`. For bags, `[bags, size]` or, with limits, one list for them all."""
    rows: Strided
    """`[count, columns]`: what a scatter reads, and what the others write."""
    bag: Bag | None = None


def recognise_lookup(loop: Operation, effects: Effects | None = None) -> Lookup | Refusal | None:
    """What a whole nest does; None if it is no loop, or no subscript in it is loaded in it.

    As elsewhere, distinct arguments, allocations and globals are taken not to overlap.
    """
    nest = StridedNest(loop)
    if not nest.variables(loop):
        return None
    recogniser = _Recogniser(nest)
    if not any(map(recogniser.ids_in, recogniser.elements)):
        return None
    try:
        found = recogniser.recognise()
        _check_separate(found, effects or Effects(_function_of(loop)))
    except Refusal as refusal:
        return refusal
    return found


def _function_of(op: Operation) -> Operation:
    while op.name != "func.func" and (parent := op.parent_op()) is not None:
        op = parent
    return op


def _check_separate(lookup: Lookup, effects: Effects) -> None:
    is_scatter = lookup.kind in (Kind.SCATTER, Kind.SCATTER_ADD)
    written, source = (lookup.table, lookup.rows) if is_scatter else (lookup.rows, lookup.table)
    extras = [*lookup.bag.weights.values(), *lookup.bag.limits] if lookup.bag else []
    for read in (source, lookup.indices, *extras):
        if effects.origins(read.array) & effects.origins(written.array):
            raise Refusal(
                f"it writes {value_name(written.array)}, which may overlap the "
                f"{value_name(read.array)} that it reads",
                lookup.loops[-1],
            )


def _load_of(value: SSAValue) -> Operation | None:
    return value.owner if isinstance(value.owner, LOADS) else None


class _Recogniser:
    def __init__(self, nest: StridedNest) -> None:
        self._nest = nest
        accesses = (op for op in nest.root.walk() if isinstance(op, (*LOADS, *STORES)))
        self.elements = {op: self._element(op) for op in accesses}

    def _element(self, op: Operation) -> Element:
        element = self._nest.element(op)
        return element.substitute(self._signed(element.address))

    def _signed(self, value: Polynomial) -> dict[Atom, Polynomial]:
        """An index that is in bounds means the same with a sign as without."""
        casts = (
            a for a in value.atoms if isinstance(a, Application) and a.function in _UNSIGNED_CASTS
        )
        return {a: a.arguments[0] for a in casts if not self._nest.is_fixed(Polynomial.of(a))}

    def ids_in(self, op: Operation) -> list[SSAValue]:
        """The values in an access's subscripts that the nest loads."""
        atoms = self.elements[op].address.atoms
        return [a for a in atoms if isinstance(a, OpResult) and a.op in self.elements]

    def recognise(self) -> Lookup:
        self._check_ops()
        *fills, store = [op for op in self.elements if isinstance(op, STORES)] or [None]
        if store is None:
            raise Refusal("it stores nothing", self._nest.root)
        source = _load_of(store.operands[0])
        if self.ids_in(store):
            found = self._scatter(store)
        elif source in self.elements and source is not None and self.ids_in(source):
            found = self._moving(Kind.GATHER, source, store)
        else:
            return self._bag(store, fills)
        if fills:
            raise Refusal("it has another store, expected only one", fills[0])
        return found

    def _check_ops(self) -> None:
        for op in self._nest.root.walk():
            is_structure = self._nest.variables(op) or op.has_trait(IsTerminator)
            if not (is_structure or op in self.elements or is_pure(op)):
                raise Refusal(
                    f"it has {op.name}, expected only counted loops, loads, stores and arithmetic",
                    op,
                )
        if any(result.uses for result in self._nest.root.results):
            raise Refusal("its result is used, expected it only to store", self._nest.root)

    def _id_of(self, access: Operation) -> tuple[SSAValue, Operation]:
        """The one loaded index of a table's access, and its load."""
        ids = self.ids_in(access)
        if len(ids) != 1:
            raise Refusal(
                f"{self.elements[access]} has {len(ids)} loaded indices, expected one", access
            )
        load = _load_of(ids[0])
        assert load is not None
        self._check_width(load)
        return ids[0], load

    def _check_width(self, load: Operation) -> None:
        if bit_width(found := load.results[0].type) not in (32, 64):
            raise Refusal(f"its indices are {found}, expected i32, i64 or index", load)

    def _view(self, op: Operation, *dims: Sequence[Variable], row: Atom | None = None) -> Strided:
        return self._nest.view(op, self.elements[op], dims, row)

    def _uses(self, op: Operation, loops: Sequence[Variable]) -> list[Variable]:
        return [variable for variable in loops if variable in self.elements[op].address.atoms]

    def _split(
        self, id_load: Operation, loops: Sequence[Variable]
    ) -> tuple[list[Variable], list[Variable]]:
        """The loops over rows, which choose the index, and those over columns."""
        rows = self._uses(id_load, loops)
        if not rows:
            raise Refusal("no loop of the nest chooses its index", id_load)
        return rows, [variable for variable in loops if variable not in rows]

    def _check_written_once(self, store: Operation, view: Strided, *dims: Sequence[Atom]) -> None:
        if not self._nest.is_one_to_one(element := self.elements[store], view, dims):
            raise Refusal(f"several iterations may store to one element of {element}", store)

    def _moving(self, kind: Kind, load: Operation, store: Operation) -> Lookup:
        indexed, plain = (load, store) if kind is Kind.GATHER else (store, load)
        chosen, id_load = self._id_of(indexed)
        rows, columns = self._split(id_load, self._nest.loops_around(store))
        table, others = self._view(indexed, columns, row=chosen), self._view(plain, rows, columns)
        if kind is Kind.GATHER:
            self._check_written_once(store, others, rows, columns)
        else:
            self._check_written_once(store, table, [chosen], columns)
        return Lookup(
            kind, self._nest, (self._nest.root,), table, self._view(id_load, rows), others
        )

    def _scatter(self, store: Operation) -> Lookup:
        value = store.operands[0]
        is_sum = isinstance(value.owner, arith.AddiOp | arith.AddfOp)
        loads = list(map(_load_of, value.owner.operands if is_sum else [value]))
        others = [load for load in loads if load is None or not self._rereads(load, store)]
        if len(others) != 1 or others[0] is None or others[0] not in self.elements:
            raise Refusal("it scatters a computed value, expected one that it loads", store)
        return self._moving(Kind.SCATTER_ADD if is_sum else Kind.SCATTER, others[0], store)

    def _rereads(self, load: Operation | None, store: Operation) -> bool:
        """Whether a load gives what the store is about to replace."""
        is_beside = load is not None and load.parent is store.parent
        return is_beside and load is not None and self.elements.get(load) == self.elements[store]

    def _leaves(self, value: SSAValue) -> list[SSAValue]:
        """What arithmetic computes `value` from, but for that which never changes."""
        leaves, seen, pending = list[SSAValue](), {value}, [value]
        while pending:
            if not self._nest.is_inside(current := pending.pop()):
                continue
            op = current.owner
            if (
                isinstance(op, Operation)
                and op.dialect_name() in ("arith", "math")
                and len(op.results) == 1
            ):
                pending += (new := [v for v in dict.fromkeys(op.operands) if v not in seen])
                seen.update(new)
            else:
                leaves.append(current)
        return leaves

    def _bag(self, store: Operation, fills: Sequence[Operation]) -> Lookup:
        stored, loops = store.operands[0], self._nest.loops_around(store)
        leaves = self._leaves(stored)
        inner = (
            Loop.of(leaves[0].owner)
            if len(leaves) == 1 and isinstance(leaves[0], OpResult)
            else None
        )
        if inner is not None and len(inner.inits) == 1 and inner.body.last_op is not None:
            (start,), (_, so_far), (updated,) = (
                inner.inits,
                inner.body.args,
                inner.body.last_op.operands,
            )
            total, steps = leaves[0], list(self._nest.variables(inner.op))
            if self._rereads(_load_of(start), store):
                start = None
            elif self._leaves(start):
                raise Refusal("its sum starts from a value that varies", inner.op)
        elif so_far := next((v for v in leaves if self._rereads(_load_of(v), store)), None):
            start, updated, total = None, stored, stored
            steps = [v for v in loops if v not in self._uses(store, loops)]
            loops = self._uses(store, loops)
        else:
            raise Refusal(
                "it stores a computed value, expected a looked-up element or a sum of them", store
            )
        loads = [_load_of(v) for v in self._leaves(updated) if v is not so_far]
        known = [load for load in loads if load is not None]
        tables = [load for load in known if self.ids_in(load)]
        if len(known) != len(loads) or len(tables) != 1:
            raise Refusal(
                "expected each term of its sum to come from one looked-up element and weights",
                store,
            )
        chosen, id_load = self._id_of(tables[0])
        limits = self._limits(steps)
        bags = [v for v in loops if any(self._uses(op, [v]) for op in (id_load, *limits))]
        if not bags:
            raise Refusal("it has one bag, expected a loop over bags", store)
        columns = [variable for variable in loops if variable not in bags]

        def listed(load: Operation) -> Strided:
            return self._view(load, row=steps[0]) if limits else self._view(load, bags, steps)

        out = self._view(store, bags, columns)
        self._check_written_once(store, out, bags, columns)
        bag = Bag(
            start,
            so_far,
            tables[0].results[0],
            updated,
            total,
            stored,
            {load.results[0]: listed(load) for load in known if load is not tables[0]},
            tuple(self._view(load, bags) for load in limits),
        )
        table = self._view(tables[0], columns, row=chosen)
        found = Lookup(Kind.BAG, self._nest, (self._nest.root,), table, listed(id_load), out, bag)
        return self._cleared(found, bag, store, fills)

    def _limits(self, steps: Sequence[Variable]) -> list[Operation]:
        """The loads of a bag's bounds, if it runs from one loaded position to another."""
        if len(steps) != 1 or steps[0].step != ONE or len(steps[0].uppers) != 1:
            return []
        ends = [
            end.substitute(self._signed(end)).atom for end in (steps[0].lower, *steps[0].uppers)
        ]
        loads = [end.op for end in ends if isinstance(end, OpResult) and end.op in self.elements]
        for load in loads:
            self._check_width(load)
        return loads if len(loads) == 2 else []

    def _cleared(
        self, found: Lookup, bag: Bag, store: Operation, fills: Sequence[Operation]
    ) -> Lookup:
        """Takes in the store that sets each sum's start, be it in the nest or in one just before."""
        for fill in fills:
            own, shared = self.elements[fill].address, self.elements[store].address
            common = set(self._nest.loops_around(fill)) & set(self._nest.loops_around(store))
            is_in_step = all(own.coefficient(v) == shared.coefficient(v) != ZERO for v in common)
            if (
                len(fills) > 1
                or bag.start is not None
                or not is_in_step
                or not self._fills(fill, found.rows)
                or not self._precedes(fill, bag)
            ):
                raise Refusal(
                    "it has another store, expected at most one that sets where each sum starts",
                    fill,
                )
            return replace(found, bag=replace(bag, start=fill.operands[0]))
        before = self._nest.root.prev_op
        while before is not None and is_pure(before):
            before = before.prev_op
        if bag.start is not None or before is None or not self._nest.variables(before):
            return found
        if (value := _Recogniser(StridedNest(before)).fill_value(found.rows)) is None:
            return found
        return replace(found, loops=(before, *found.loops), bag=replace(bag, start=value))

    def _precedes(self, fill: Operation, bag: Bag) -> bool:
        """Whether a store stands before the sum reads the output."""
        inner = Loop.of(bag.total.owner) if isinstance(bag.total, OpResult) else None
        read = _load_of(inner.inits[0] if inner else bag.so_far)
        return next(op for op in self.elements if op in (fill, read)) is fill

    def _fills(self, store: Operation, out: Strided) -> bool:
        """Whether a store gives every element of `out`, and no other, one value."""
        dims = ([variable] for variable in self._nest.loops_around(store))
        return not self._leaves(store.operands[0]) and self._view(store, *dims).covers_same(out)

    def fill_value(self, out: Strided) -> SSAValue | None:
        """What the nest fills `out` with, if it does nothing else."""
        try:
            self._check_ops()
            stores = list(self.elements)
            is_fill = (
                len(stores) == 1 and isinstance(stores[0], STORES) and self._fills(stores[0], out)
            )
        except Refusal:
            return None
        return stores[0].operands[0] if is_fill else None
