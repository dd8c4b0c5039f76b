"""The access patterns through which BIR instructions reach memory."""

from abc import ABC
from collections.abc import Sequence

from xdsl.dialects.builtin import ArrayAttr
from xdsl.ir import Attribute, ParametrizedAttribute
from xdsl.irdl import irdl_attr_definition

from tilewright.dialects.neuron.properties import Expression, Integers, pairs
from tilewright.hardware.strides import Pair
from tilewright.support.diagnostics import TilewrightError


class Pattern(ParametrizedAttribute, ABC):
    offset: Expression
    steps_and_counts: ArrayAttr[Integers]
    element_type: Attribute

    @property
    def pairs(self) -> tuple[Pair, ...]:
        """The pairs as they are written."""
        return pairs(self.steps_and_counts)

    @property
    def stored_pairs(self) -> tuple[Pair, ...]:
        """The pairs that walk the elements in memory."""
        return self.pairs


@irdl_attr_definition
class AccessPatternAttr(Pattern):
    """Element = `offset + sum of index * step`, in elements of the flattened memory location."""

    name = "bir.ap"

    offset: Expression
    steps_and_counts: ArrayAttr[Integers]
    element_type: Attribute


@irdl_attr_definition
class SparsePatternAttr(Pattern):
    """The pattern of compressed weights, and the address of their tags (reconstructed).

    `offset` is the first stored weight. From there the pairs walk the dense tile that the weights
    stand for, in which each stored weight takes one position for every lane. The second pair is
    `[1, ratio]`, and every other step is `ratio` times the step in memory. `tag_offset` is where
    the tags start in their own memory location.
    """

    name = "bir.sparse_ap"

    offset: Expression
    steps_and_counts: ArrayAttr[Integers]
    element_type: Attribute
    tag_offset: Expression

    @property
    def ratio(self) -> int:
        return self._split()[0]

    @property
    def stored_pairs(self) -> tuple[Pair, ...]:
        ratio, others = self._split()
        return tuple(Pair(step // ratio, length) for step, length in others)

    def _split(self) -> tuple[int, Sequence[Pair]]:
        partition, *rest = self.pairs
        if len(rest) >= 2 and rest[0].step == 1:
            ratio, others = rest[0].length, (partition, *rest[1:])
            if not any(pair.step % ratio for pair in others):
                return ratio, others
        raise TilewrightError(
            f"has the sparse pattern {[list(pair) for pair in self.pairs]}, expected [1, ratio] "
            "between its partition pair and its free pairs, and steps that the ratio divides"
        )
