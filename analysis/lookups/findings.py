"""What the recogniser of look-ups says of a nest."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import permutations

from xdsl.ir import Operation, SSAValue

from tilewright.analysis.polynomials import ONE, Polynomial
from tilewright.analysis.symbolic import IndexAnalysis


class MatchFailure(Exception):
    """Why a nest must stay as it is, and the op to blame."""

    def __init__(self, reason: str, op: Operation) -> None:
        super().__init__(reason)
        self.reason, self.op = reason, op


@dataclass(frozen=True)
class StridedAccess:
    """A view of a memref that is defined before the nest. Its offset is from the base pointer."""

    array: SSAValue
    offset: Polynomial
    sizes: tuple[Polynomial, ...]
    strides: tuple[Polynomial, ...]

    def covers_same(self, other: "StridedAccess") -> bool:
        """Whether both have the same elements, in whatever order."""
        is_same_start = self.array is other.array and self.offset == other.offset
        return is_same_start and self._merged() == other._merged()

    def _merged(self) -> Counter[tuple[Polynomial, Polynomial]]:
        dims = [dim for dim in zip(self.sizes, self.strides, strict=True) if dim[0] != ONE]
        while pair := next(((a, b) for a, b in permutations(dims, 2) if a[1] == b[0] * b[1]), None):
            outer, inner = pair
            dims.remove(outer)
            dims[dims.index(inner)] = (outer[0] * inner[0], inner[1])
        return Counter(dims)


class LookupKind(StrEnum):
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
    weights: Mapping[SSAValue, StridedAccess] = field(default_factory=dict[SSAValue, StridedAccess])
    """Each is shaped like the indices."""
    limits: tuple[StridedAccess, ...] = ()
    """If bags differ in size: where in the indices each starts, and where it ends."""


@dataclass(frozen=True)
class Lookup:
    kind: LookupKind
    analysis: IndexAnalysis
    """The one that read the nest, and so knows the variables of the loops around it."""
    loops: tuple[Operation, ...]
    """The nest, after any that only clears its output."""
    table: StridedAccess
    """`[rows, columns]`"""
    indices: StridedAccess
    """One for each of `rows`. For bags, `[bags, size]` or, with limits, one list for them all."""
    rows: StridedAccess
    """`[count, columns]`: what a scatter reads, and what the others write."""
    bag: Bag | None = None

    @property
    def views(self) -> list[StridedAccess]:
        """All that the nest touches, starting with what it writes."""
        extras = [*self.bag.weights.values(), *self.bag.limits] if self.bag else []
        is_scatter = self.kind in (LookupKind.SCATTER, LookupKind.SCATTER_ADD)
        both = [self.table, self.rows] if is_scatter else [self.rows, self.table]
        return [*both, self.indices, *extras]
