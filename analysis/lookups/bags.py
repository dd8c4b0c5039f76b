"""Recognises embedding bags, which reduce several looked-up rows to one.

The stored value is traced to a recurrence, through `iter_args` or through the output itself. Each
of its steps must use one looked-up element, and its initial value must be the same for all bags.
"""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import Operation, OpResult, SSAValue

from tilewright.analysis.control import Loop
from tilewright.analysis.effects import is_pure
from tilewright.analysis.lookups.findings import (
    Bag,
    Lookup,
    LookupKind,
    MatchFailure,
    StridedAccess,
)
from tilewright.analysis.lookups.nests import LookupNest, check_index_width
from tilewright.analysis.polynomials import ONE, ZERO, Variable
from tilewright.support.graphs import frontier


class _Recurrence(NamedTuple):
    """A value that some loops update, in a carried value or in the output itself."""

    steps: Sequence[Variable]
    first: SSAValue
    so_far: SSAValue
    updated: SSAValue
    total: SSAValue


def recognise_bag(nest: LookupNest) -> Lookup:
    *fills, store = nest.stores
    recurrence = _recurrence_of(nest, store)
    element, weights = _terms(nest, recurrence, store)
    index_load, limits = nest.index_load(element), _limits(nest, recurrence.steps)
    loops = [variable for variable in nest.loops_around(store) if variable not in recurrence.steps]
    if not (bags := nest.used_by([index_load, *limits], loops)):
        raise MatchFailure("it has one bag, expected a loop over bags", store)
    columns = [variable for variable in loops if variable not in bags]

    def listed(load: Operation) -> StridedAccess:
        if limits:
            return nest.access(load, row=recurrence.steps[0])
        return nest.access(load, bags, recurrence.steps)

    out = nest.access(store, bags, columns)
    nest.check_written_once(store, out, bags, columns)
    start = None if nest.rereads(recurrence.first, store) else recurrence.first
    replaced = (nest.root,)
    if fills:
        start = _start_in_nest(nest, fills, recurrence, out)
    elif start is None and (found := _fill_before(nest.root, out)) is not None:
        start, replaced = found[1], (found[0], nest.root)
    bag = Bag(
        start=start,
        so_far=recurrence.so_far,
        element=element.results[0],
        updated=recurrence.updated,
        total=recurrence.total,
        stored=store.operands[0],
        weights={load.results[0]: listed(load) for load in weights},
        limits=tuple(nest.access(load, bags) for load in limits),
    )
    table = nest.access(element, columns, row=index_load.results[0])
    return Lookup(LookupKind.BAG, nest, replaced, table, listed(index_load), out, bag)


def _leaves(nest: LookupNest, value: SSAValue) -> list[SSAValue]:
    """What the nest's arithmetic computes `value` from, but for that which never changes."""

    def inputs(current: SSAValue) -> Sequence[SSAValue] | None:
        if not nest.is_inside(current):
            return ()
        if not isinstance(op := current.owner, Operation) or len(op.results) != 1:
            return None
        return op.operands if op.dialect_name() in ("arith", "math") else None

    return list(frontier([value], inputs))


def _recurrence_of(nest: LookupNest, store: Operation) -> _Recurrence:
    stored = store.operands[0]
    leaves = _leaves(nest, stored)
    if len(leaves) == 1 and isinstance(total := leaves[0], OpResult):
        loop = Loop.of(total.op)
        if loop is not None and len(loop.inits) == 1 and (end := loop.body.last_op) is not None:
            if not nest.rereads(first := loop.inits[0], store) and _leaves(nest, first):
                raise MatchFailure("its sums start from a value that varies", loop.op)
            steps = nest.variables(loop.op)
            return _Recurrence(steps, first, loop.body.args[1], end.operands[0], total)
    for leaf in leaves:
        if nest.rereads(leaf, store):
            loops = nest.loops_around(store)
            steps = [variable for variable in loops if not nest.used_by([store], [variable])]
            return _Recurrence(steps, leaf, leaf, stored, stored)
    raise MatchFailure("it stores a computed value, expected a looked-up element or a sum", store)


def _terms(
    nest: LookupNest, recurrence: _Recurrence, store: Operation
) -> tuple[Operation, list[Operation]]:
    """The load from the table, and those of the weights."""
    leaves = [leaf for leaf in _leaves(nest, recurrence.updated) if leaf is not recurrence.so_far]
    loads = list(filter(None, map(nest.load_of, leaves)))
    looked_up = list(filter(nest.index_loads, loads))
    if len(loads) != len(leaves) or len(looked_up) != 1:
        raise MatchFailure(
            "its terms are not each made of one looked-up element and weights", store
        )
    return looked_up[0], [load for load in loads if load not in looked_up]


def _limits(nest: LookupNest, steps: Sequence[Variable]) -> list[Operation]:
    """The loads of a bag's bounds, if it runs from one loaded position to another."""
    if len(steps) != 1 or steps[0].step != ONE:
        return []
    ends = [end.substitute(nest.without_casts(end)) for end in (steps[0].lower, *steps[0].uppers)]
    loads = [load for end in ends if (load := nest.load_of(end.atom)) is not None]
    if not len(ends) == len(loads) == 2:
        return []
    for load in loads:
        check_index_width(load)
    return loads


def _fills(nest: LookupNest, store: Operation, out: StridedAccess) -> bool:
    """Whether a store gives one value to every element of `out`, and to no other."""
    dims = ([variable] for variable in nest.loops_around(store))
    return not _leaves(nest, store.operands[0]) and nest.access(store, *dims).covers_same(out)


def _start_in_nest(
    nest: LookupNest, fills: Sequence[Operation], recurrence: _Recurrence, out: StridedAccess
) -> SSAValue:
    """The value that the nest stores to each element, once, before it adds to it."""
    fill, store, accesses = fills[0], nest.stores[-1], list(nest.elements)
    own, summed = nest.elements[fill].address, nest.elements[store].address
    common = set(nest.loops_around(fill)) & set(nest.loops_around(store))
    read = nest.load_of(recurrence.first)
    if not (
        len(fills) == 1
        and read is not None
        and accesses.index(fill) < accesses.index(read)
        and all(own.coefficient(v) == summed.coefficient(v) != ZERO for v in common)
        and _fills(nest, fill, out)
    ):
        raise MatchFailure("it has another store, expected at most one that starts the sums", fill)
    return fill.operands[0]


def _fill_before(loop: Operation, out: StridedAccess) -> tuple[Operation, SSAValue] | None:
    """A nest just before `loop` that does nothing but fill `out`, and its value."""
    before = loop.prev_op
    while before is not None and is_pure(before):
        before = before.prev_op
    if before is None or not (nest := LookupNest(before)).variables(before):
        return None
    try:
        nest.check_ops()
        is_fill = len(nest.stores) == 1 and _fills(nest, nest.stores[0], out)
    except MatchFailure:
        return None
    return (before, nest.stores[0].operands[0]) if is_fill else None
