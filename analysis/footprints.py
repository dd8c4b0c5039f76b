"""What an op may read and write, as regions, at any level.

An instruction's footprint follows from its operands' roles and its engine state. An offset that
depends on loop variables covers every value that their bounds allow, so a footprint holds for all
the executions of its op. A loop or a branch has the footprints of the ops inside it. Where a view
cannot be followed, the footprint is the whole of each tensor that it may lie in.
"""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from math import prod
from typing import Any, NamedTuple

from xdsl.ir import Operation, SSAValue
from xdsl.traits import IsTerminator, MemoryEffectKind, get_effects

from tilewright.analysis.accesses import Access, bir_access, penguin_access
from tilewright.analysis.aliases import Aliases, callee_of, is_allocation, is_argument, is_reference
from tilewright.analysis.control import (
    BranchOp,
    InlineRegionOp,
    LoadOp,
    StoreOp,
    blocks_of,
    counters_of,
)
from tilewright.analysis.effects import is_pure
from tilewright.analysis.indices import Index
from tilewright.analysis.regions import Region, bounding_box, tile_spans
from tilewright.analysis.views import view_access, view_chain
from tilewright.dialects.bir.base import BirOp
from tilewright.dialects.bir.matmult import MatmultOpBase
from tilewright.dialects.fixed_arguments import disjoint_arguments
from tilewright.dialects.memrefs import element_type_of, memory_of, memref_type
from tilewright.dialects.neuron.base import TileOp
from tilewright.dialects.neuron.ordering import LABEL, NO_REORDER, Ordering
from tilewright.dialects.penguin.base import PenguinOp
from tilewright.dialects.placement import maker_of
from tilewright.hardware.neuron.isa.meetings import Meeting
from tilewright.hardware.neuron.parameters import Role
from tilewright.hardware.neuron.psum import AccumulationFlag, banks_of, cleared_banks
from tilewright.hardware.strides import Pair, reach
from tilewright.support.diagnostics import TilewrightError
from tilewright.support.graphs import reachable

_ALL = (0, 2**63)
_ROLES = {
    MemoryEffectKind.READ: Role.IN,
    MemoryEffectKind.WRITE: Role.OUT,
    MemoryEffectKind.FREE: Role.OUT,
}


class Use(NamedTuple):
    region: Region
    role: Role
    tensor: Any = None
    """The allocation, argument or global in which it lies. An engine's state has none."""


class UnknownEffectsError(Exception):
    """An op may read and write anything."""


def operand_access(op: TileOp, name: str) -> Access:
    """The elements of its tensor that an instruction's operand reaches."""
    if isinstance(op, BirOp):
        return bir_access(op, name)
    if isinstance(op, PenguinOp):
        return penguin_access(op, name)
    return view_access(name, op.operand(name))[0]


class Footprints:
    """For the ops of one function, while the IR does not change."""

    def __init__(self, op: Operation) -> None:
        self._module = op.get_toplevel_object()
        self._space_of = cache(self._space)

    def of(self, op: Operation) -> Iterator[Use]:
        if isinstance(op, TileOp):
            if isinstance(instruction := op.instruction(), Meeting):
                raise UnknownEffectsError  # It orders all that the two cores do to shared HBM.
            for name, role in instruction.roles.items():
                yield from self._operand(op, name, role)
            yield from (Use(Region(state), role) for state, role in instruction.state.items())
            yield from ordering_uses(Ordering.of(op))
        elif isinstance(op, BranchOp | InlineRegionOp) or counters_of(op):
            for block in blocks_of(op):
                yield from (use for inner in block.ops for use in self.of(inner))
        elif isinstance(op, LoadOp | StoreOp):
            yield from self._whole(op.memref, Role.IN if isinstance(op, LoadOp) else Role.OUT)
        elif not (is_pure(op) or op.has_trait(IsTerminator, value_if_unregistered=False)):
            yield from self._declared(op)

    def may_overlap(self, tensors: Sequence[SSAValue]) -> bool:
        """Whether these, which are no allocations, may overlap in ways that their spaces hide.

        From outside the module, two arguments are one array or apart. A call may pass any views.
        """
        return not all(map(is_argument, tensors)) or maker_of(tensors[0]) in self._callees

    @cached_property
    def _callees(self) -> set[Operation | None]:
        return set(map(callee_of, self._module.walk()))

    @cached_property
    def _aliases(self) -> Aliases:
        assert isinstance(self._module, Operation)
        return Aliases(self._module)

    def _declared(self, op: Operation) -> Iterator[Use]:
        if (effects := get_effects(op)) is None or op.regions:
            raise UnknownEffectsError
        for effect in (effect for effect in effects if effect.kind in _ROLES):
            values = [effect.value] if isinstance(effect.value, SSAValue) else op.operands
            if not (references := list(filter(is_reference, values))):
                raise UnknownEffectsError
            yield from (use for v in references for use in self._whole(v, _ROLES[effect.kind]))

    def _operand(self, op: TileOp, name: str, role: Role) -> Iterator[Use]:
        tensor, region = view_chain(op.operand(name))[0], None
        if is_allocation(tensor.owner) or is_argument(tensor):
            with suppress(TilewrightError):
                region = _region(self._space_of(tensor), operand_access(op, name))
        if region is None:
            yield from self._whole(tensor, role)
            return
        if isinstance(op, MatmultOpBase) and name == "dst":
            region = _with_cleared_banks(op, region)
        yield Use(region, role, tensor)

    def _whole(self, value: SSAValue, role: Role) -> Iterator[Use]:
        root = view_chain(value)[0]
        is_known = is_allocation(root.owner) or is_argument(root)
        for tensor in [root] if is_known else self._aliases.sources(root):
            yield Use(Region(self._space_of(tensor), (_ALL,), _ALL), role, tensor)

    def _space(self, tensor: SSAValue) -> Hashable:
        """Arguments that may be given one array share a space."""
        if not is_argument(tensor):
            return tensor
        disjoint = disjoint_arguments(maker_of(tensor))
        alike = [other.index for other in tensor.block.args if other.type == tensor.type]
        group = reachable(
            [tensor.index], lambda a: (b for b in alike if (min(a, b), max(a, b)) not in disjoint)
        )
        return tensor.block.args[min(group)]


def ordering_uses(ordering: Ordering) -> Iterator[Use]:
    """The author's constraints, as regions that the instructions pass to one another."""
    if ordering.region is not None:
        yield Use(Region((NO_REORDER, ordering.region)), Role.IN_OUT)
    if ordering.label is not None:
        yield Use(Region((LABEL, ordering.label)), Role.OUT)
    yield from (Use(Region((LABEL, label)), Role.IN) for label in ordering.producers)


def _region(space: Hashable, access: Access) -> Region | None:
    tensor, size = memref_type(access.tensor), element_type_of(access.element_type).size
    if not access.is_on_chip:
        if (found := _widened(access.offset, access.pairs)) is None:
            return None
        row_bytes = prod(tensor.get_shape()[-1:]) * element_type_of(tensor.element_type).size
        return bounding_box(space, max(row_bytes, 1), *found, size)
    rows = _widened(access.subscripts[0].start, [Pair(1, access.shape[0])])
    free = _widened(access.free_offset, access.pairs[1:])
    if rows is None or free is None:
        return None
    (partition, (lowest, count)), (offset, pairs) = (rows[0], reach(rows[1])), free
    steps, shape = tuple(pair.step for pair in pairs), tuple(pair.length for pair in pairs)
    spans = tile_spans(memory_of(tensor), offset * size, steps, shape, size)
    return Region(space, spans, (partition + lowest, partition + lowest + count))


def _with_cleared_banks(op: MatmultOpBase, region: Region) -> Region:
    """The start of an accumulation group may clear more banks than the result has."""
    if AccumulationFlag.START not in op.flag_conditions:
        return region
    ((first, end),), dst = region.spans, op.instruction().dst
    last_result = range(end - len(banks_of(0, dst.free_size * dst.element_type.size)), end)
    cleared = cleared_banks(last_result, op.psum_zero_region.value.data)
    return region._replace(spans=((first, max(end, cleared.stop)),))


def _widened(start: Index, pairs: Sequence[Pair]) -> tuple[int, Sequence[Pair]] | None:
    """A constant start, and one more axis for each term of `start`, if all have bounds."""
    offset, axes = start.constant, list(pairs)
    for atom, factor in start.terms.items():
        if (ends := Index.of(atom).interval()) is None:
            return None
        offset += factor * ends[0]
        axes.append(Pair(factor, ends[1] - ends[0] + 1))
    return offset, axes
