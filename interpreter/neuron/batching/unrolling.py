"""Unrolls the inner loops that carry a recurrence, so that the loops around them still batch.

This is unroll-and-jam. Attention's loop over keys updates a running maximum, so its iterations must
stay in order. Written out, each of its instructions still runs once for all the tiles of queries.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import groupby
from typing import TypeVar

from tilewright.analysis.indices import Atom, Index
from tilewright.analysis.traces import Allocation, Operand
from tilewright.interpreter.neuron.batching.nests import (
    DeclinedError,
    Loop,
    Nest,
    Scope,
    Statement,
    Values,
    pays,
)

_MOST_STATEMENTS = 2**13
"""They take about a second to plan, which is lost if the nest is then declined."""
_Result = TypeVar("_Result")


def unrolled(nest: Nest, atoms: Collection[Atom]) -> Nest:
    """With the bodies of these inner loops, and their tiles, once for each iteration."""
    depths = {loop: at for each in nest.statements for at, loop in enumerate(each.scope.loops)}
    # Innermost first, or the copies that an outer loop makes of one would look like a single loop.
    loops = sorted((loop for loop in depths if loop.atom in atoms), key=lambda loop: -depths[loop])
    return reduce(_unroll, loops, nest)


def _unroll(nest: Nest, loop: Loop) -> Nest:
    inside = sum(loop in each.scope.loops for each in nest.statements)
    count = len(nest.statements) + inside * (len(loop.values) - 1)
    if count > _MOST_STATEMENTS or not pays(nest.multiply_adds, count):
        raise DeclinedError("is too long to unroll")
    own = [tile for tile, local in nest.tiles.items() if loop in local.scope.loops]
    copies = {value: {tile: replace(tile) for tile in own} for value in loop.values}
    found = Nest(nest.loop, tiles={t: local for t, local in nest.tiles.items() if t not in own})
    for renamed in copies.values():
        for tile, copy in renamed.items():
            local = nest.tiles[tile]
            found.tiles[copy] = local._replace(scope=_without(local.scope, loop))
    for is_inside, run in groupby(nest.statements, lambda each: loop in each.scope.loops):
        body = list(run)
        found.statements += _iterations(body, loop, copies) if is_inside else body
    return found


def _iterations(
    body: Sequence[Statement], loop: Loop, copies: Mapping[int, Mapping[Allocation, Allocation]]
) -> Iterator[Statement]:
    for value, renamed in copies.items():
        for each in body:
            yield each._replace(
                scope=_without(each.scope, loop),
                operands=[_at(operand, loop, value, renamed) for operand in each.operands],
                accumulation=partial(_given, {loop.atom: value}, each.accumulation),
            )


def _given(fixed: Values, function: Callable[[Values], _Result], values: Values) -> _Result:
    return function({**values, **fixed})


def _at(
    operand: Operand, loop: Loop, value: int, renamed: Mapping[Allocation, Allocation]
) -> Operand:
    tile, element_type, offset, shape, steps = operand
    if offset.terms:
        offset = offset.substitute({loop.atom: Index(value)})
    return Operand(renamed.get(tile, tile), element_type, offset, shape, steps)


def _without(scope: Scope, loop: Loop) -> Scope:
    return scope._replace(loops=tuple(each for each in scope.loops if each != loop))
