"""Specialises a masked expression for the tiles that lie wholly on one side of the mask's edge.

The edge of a causal mask, or of a sliding window, is a comparison that is linear in the positions.
Its extremes over a tile are then linear in the tile's loops, and an `affine.if` can test them.
"""

from collections.abc import Iterator, Mapping
from math import inf
from typing import TypeAlias

from tilewright.analysis.indices import Axis, Index
from tilewright.passes.builder import Builder
from tilewright.passes.linalg.accesses import Access
from tilewright.passes.linalg.expressions import Apply, Expression, applied, nodes_of, substituted
from tilewright.passes.linalg.tiles import Span, sign_branches

_Tile: TypeAlias = Mapping[Axis, Span]

_MARGINS: Mapping[object, tuple[int, int]] = {
    "greater_equal": (1, 0),
    "greater": (1, -1),
    "less_equal": (-1, 0),
    "less": (-1, -1),
}
"""A comparison of integers holds if their difference, times the first, plus the second, is >= 0."""
_MOST_EDGES = 2
"""Each triples the code."""
_LARGEST_SHIFT = 2**20
"""Well short of where float32 would round the positions."""


def mask_cases(b: Builder, value: Expression, tile: _Tile) -> Iterator[Expression]:
    """What the value is in each branch. The builder is inside that one until the next is taken."""
    return _cases(b, value, tile, [*_edges(value, tile)][:_MOST_EDGES])


def without_bias(value: Expression, keeps_zeros: bool) -> Expression:
    """One operator in place of two, where an additive mask is 0 or minus infinity throughout."""
    match value:
        case Apply("add", (scores, 0.0)) if not keeps_zeros:
            return scores
        case Apply("add", (Apply("multiply", (x, float(c))), low)) if low == -inf and 0 < c <= 1:
            return applied("add", x, low)
        case _:
            return value


def _cases(
    b: Builder,
    value: Expression,
    tile: _Tile,
    edges: list[tuple[Expression, Index]],
    known: Mapping[Expression, Expression] = {},
) -> Iterator[Expression]:
    if not edges:
        yield substituted(value, known)
        return
    (test, margin), *rest = edges
    for whole in sign_branches(b, _least(margin, tile)):
        with whole as is_true:
            if is_true:
                yield from _cases(b, value, tile, rest, {**known, test: 1.0})
                continue
            for none in sign_branches(b, _least(margin * -1 - 1, tile)):
                with none as is_false:
                    found = {**known, test: 0.0} if is_false else known
                    yield from _cases(b, value, tile, rest, found)


def _edges(value: Expression, tile: _Tile) -> Iterator[tuple[Expression, Index]]:
    """Each linear comparison, with what is at least 0 where it holds."""
    forms: dict[Expression, Index] = {}
    for node in nodes_of(value):
        match node:
            case float() if node.is_integer() and abs(node) <= _LARGEST_SHIFT:
                forms[node] = Index(int(node))
            case Access(is_position=True) if node.steps.keys() <= tile.keys():
                forms[node] = Index(node.offset.constant or 0, {**node.steps})
            case Apply(function, (x, y)) if x in forms and y in forms:
                if function in ("add", "subtract"):
                    forms[node] = forms[x] + forms[y] * (1 if function == "add" else -1)
                elif function in _MARGINS:
                    sign, shift = _MARGINS[function]
                    yield node, (forms[x] - forms[y]) * sign + shift
            case _:
                pass


def _least(form: Index, tile: _Tile) -> Index:
    least = Index(form.constant)
    for axis, span in tile.items():
        step = form.terms.get(axis, 0)
        least += span.start * step + min(0, step * (span.size - 1))
    return least
