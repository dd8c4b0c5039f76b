"""Builds BIR's access patterns from accesses."""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from tilewright.analysis.accesses import Access
from tilewright.dialects.bir.patterns import AccessPatternAttr, SparsePatternAttr
from tilewright.dialects.neuron.properties import expression_attribute, pairs_attribute
from tilewright.hardware.neuron.tiles import MAX_PATTERN_COUNT
from tilewright.hardware.strides import Pair, coalesce


def plain_pattern(access: Access, symbols: Sequence[SSAValue], kept: int = 1) -> AccessPatternAttr:
    """The first `kept` axes keep a pair each, and the others merge where they can."""
    pairs = access.pairs
    longest = MAX_PATTERN_COUNT if access.is_on_chip else None
    merged = [*pairs[:kept], *coalesce(pairs[kept:], longest)]
    offset = expression_attribute(access.offset.to_affine(symbols), len(symbols))
    return AccessPatternAttr(offset, pairs_attribute(merged), access.element_type)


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
