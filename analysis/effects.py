"""Which ops of a function read or write which arrays, and in what order they stand.

Ops are numbered in pre-order, so an op and all that it holds are one range of positions. Each array
has a sorted list of effects, and the effects within a loop are found by bisection.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable
from operator import attrgetter
from typing import NamedTuple

from xdsl.dialects import affine, gpu, memref
from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import IsTerminator, is_side_effect_free

from tilewright.analysis.aliases import Aliases, is_allocation, is_reference
from tilewright.analysis.control import LoadOp, StoreOp, ancestors, blocks_of
from tilewright.analysis.layouts import Array
from tilewright.dialects.upstream.memref import PrefetchBase, ReshapeOp

_PURE_DIALECTS = ("arith", "math", "index")
_PURE_WITHOUT_TRAIT = (
    *(affine.MinOp, PrefetchBase, ReshapeOp),
    *(gpu.BlockIdOp, gpu.ThreadIdOp, gpu.GlobalIdOp, gpu.BlockDimOp, gpu.GridDimOp),
)


class Effect(NamedTuple):
    position: int
    op: Operation
    is_write: bool


_position = attrgetter("position")


def is_pure(op: Operation) -> bool:
    """Whether an op without regions does nothing but compute its results."""
    return not op.regions and (
        op.dialect_name() in _PURE_DIALECTS
        or isinstance(op, _PURE_WITHOUT_TRAIT)
        or (not op.has_trait(IsTerminator, value_if_unregistered=False) and is_side_effect_free(op))
    )


def _touches_only_its_operands(op: Operation) -> bool:
    """The ops in its regions have effects of their own."""
    return (
        isinstance(op, LoadOp | StoreOp | memref.DeallocOp | gpu.BarrierOp)
        or bool(op.regions)
        or op.has_trait(IsTerminator, value_if_unregistered=False)
    )


class Effects:
    """Distinct arguments, allocations and globals are taken not to overlap."""

    def __init__(self, function: Operation) -> None:
        self._aliases = Aliases(function)
        self._spans: dict[Operation, range] = {}
        self._effects = defaultdict[Array | None, list[Effect]](list)
        self._writes = defaultdict[Array, list[Effect]](list)
        self._number(function)

    def span(self, op: Operation) -> range:
        """The positions of an op and of everything inside it, in source order."""
        return self._spans[op]

    def position(self, op: Operation) -> int:
        return self._spans[op].start

    def defined_at(self, owner: Operation | Block) -> int:
        """The position of a value's owner. A block's arguments come before every op."""
        return self.position(owner) if isinstance(owner, Operation) else 0

    def origins(self, value: SSAValue) -> frozenset[Array]:
        """The arrays that a memref or a pointer may lead into."""
        return frozenset(map(Array.of, self._aliases.sources(value)))

    def on(self, value: SSAValue, span: range) -> list[Effect]:
        """What may touch the memory of `value` at these positions, in order."""
        found = (e for origin in self.origins(value) for e in self._within(origin, span))
        return sorted(found, key=_position)

    def unknown(self, span: range) -> list[Effect]:
        """Calls, and other ops that may do anything."""
        return self._within(None, span)

    def written(self, span: range) -> list[Array]:
        return [a for a in self._writes if any(e.is_write for e in self._within(a, span))]

    def last_write(self, value: SSAValue, before: int) -> Effect | None:
        found = (
            writes[end - 1]
            for writes in map(self._writes.__getitem__, self.origins(value))
            if (end := bisect_left(writes, before, key=_position))
        )
        return max(found, key=_position, default=None)

    def version(self, load: Operation, value: SSAValue) -> Hashable:
        """Equal at two loads only if nothing may write the memory of `value` between them."""

        def last_change(before: int) -> int:
            found = (self.last_write(value, before), *self.unknown(range(before))[-1:])
            return max((effect.position for effect in found if effect), default=-1)

        # A write later in the text comes first too, if a loop holds both.
        spans = (self._spans[op] for op in ancestors(load) if op in self._spans)
        repeating = next((span for span in spans if last_change(span.stop) >= span.start), None)
        return last_change(self.position(load)), repeating

    def _within(self, origin: Array | None, span: range) -> list[Effect]:
        effects = self._effects[origin]
        start, stop = (bisect_left(effects, end, key=_position) for end in (span.start, span.stop))
        return effects[start:stop]

    def _number(self, op: Operation) -> None:
        start = len(self._spans)
        self._spans[op] = range(start, start)
        self._record(op, start)
        for block in blocks_of(op):
            for inner in block.ops:
                self._number(inner)
        self._spans[op] = range(start, len(self._spans))

    def _record(self, op: Operation, position: int) -> None:
        is_structure = op.dialect_name() in ("affine", "scf") and (
            op.regions or op.has_trait(IsTerminator)
        )
        if is_structure or is_allocation(op) or is_pure(op):
            return
        references = list(filter(is_reference, op.operands))
        if isinstance(op, memref.CopyOp) or op.dialect_name() == "linalg":
            read_only = len(references) - len(getattr(op, "outputs", [None]))
        else:
            read_only = len(references) if isinstance(op, LoadOp) else 0
            if not _touches_only_its_operands(op):
                self._effects[None].append(Effect(position, op, True))
        for number, reference in enumerate(references):
            for origin in self.origins(reference):
                self._effects[origin].append(effect := Effect(position, op, number >= read_only))
                if effect.is_write:
                    self._writes[origin].append(effect)
