"""Builds BIR's access patterns from accesses."""

from collections.abc import Sequence
from math import prod

from xdsl.ir import SSAValue

from tilewright.analysis.accesses import Access
from tilewright.dialects.bir.base import REDUCE_AXES
from tilewright.dialects.bir.patterns import AccessPatternAttr, SparsePatternAttr
from tilewright.dialects.neuron.properties import expression_attribute, pairs_attribute
from tilewright.hardware.neuron.tiles import MAX_PATTERN_COUNT
from tilewright.hardware.strides import Pair, coalesce


def plain_pattern(access: Access, symbols: Sequence[SSAValue], kept: int = 1) -> AccessPatternAttr:
    """The first `kept` axes keep a pair each, and the others merge where they can."""
    pairs = access.pairs
    longest = MAX_PATTERN_COUNT if access.is_on_chip else None
    return pattern_of(access, symbols, [*pairs[:kept], *coalesce(pairs[kept:], longest)])


def pattern_of(
    access: Access, symbols: Sequence[SSAValue], pairs: Sequence[Pair]
) -> AccessPatternAttr:
    offset = expression_attribute(access.offset.to_affine(symbols), len(symbols))
    return AccessPatternAttr(offset, pairs_attribute(pairs), access.element_type)


def reduction_pattern(data: Access, symbols: Sequence[SSAValue], length: int) -> AccessPatternAttr:
    """The last axes, which have `length` elements, stay apart from the others."""
    kept, reduced = _split_reduction(data, length)
    return pattern_of(data, symbols, [data.pairs[0], *kept, *reduced])


def reduced_axes(data: Access, length: int) -> str:
    """The `axis` that goes with `reduction_pattern`."""
    return REDUCE_AXES[min(len(_split_reduction(data, length)[1]), len(REDUCE_AXES)) - 1]


def _split_reduction(data: Access, length: int) -> tuple[Sequence[Pair], Sequence[Pair]]:
    first = next(a for a in range(1, len(data.shape) + 1) if prod(data.shape[a:]) == length)
    kept = [pair for pair in coalesce(data.pairs[1:first], MAX_PATTERN_COUNT) if pair.length > 1]
    return kept, coalesce(data.pairs[first:], MAX_PATTERN_COUNT)


def sparse_pattern(
    weights: Access, tags: Access, ratio: int, symbols: Sequence[SSAValue]
) -> SparsePatternAttr:
    """The pattern of the dense tile that compressed weights stand for, with their tags' address."""
    stored = plain_pattern(weights, symbols)
    partition, *free = (Pair(step * ratio, length) for step, length in stored.pairs)
    dense = pairs_attribute([partition, Pair(1, ratio), *free])
    return SparsePatternAttr(
        stored.offset, dense, stored.element_type, plain_pattern(tags, symbols).offset
    )
