"""Which ops must stay in order: RAW, WAR and WAW dependences, at any level.

Two ops conflict if their footprints overlap and one of them writes. One scan in program order finds
the conflicts, with a scoreboard that holds each cell's last writer and the readers since. A read
depends on that writer, and a write on the writer and those readers. Older conflicts follow by
transitivity and are left out, so the graph, and the time to build it, are near-linear.

Three things that footprints do not show are uses of further regions:

- Tiles that share addresses. A tile is evicted whole, so its first use after another tenant takes
  its addresses exclusively, and its later uses share them.
- Arguments and globals that may overlap in unknown ways. Each use also touches one common region.
- An op with unknown effects, such as a call, takes a region exclusively that all others share.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Flag, auto
from functools import cache
from typing import Any, TypeAlias

from xdsl.ir import Operation, SSAValue

from tilewright.analysis.aliases import is_allocation
from tilewright.analysis.footprints import Footprints, UnknownEffectsError, Use
from tilewright.analysis.regions import Cover, Region, Scoreboard
from tilewright.dialects.placement import maker_of, places_of, tensors_made_by
from tilewright.hardware.neuron.parameters import Role
from tilewright.support.collector import collector_paused

_EXTERNAL, _EVERYTHING = Region("what the function did not allocate"), Region("everything")


class Dependence(Flag):
    """Why an op must follow another. Several may hold at once, and none is false."""

    RAW = auto()
    """It reads what the other writes, or uses one of its results."""
    WAR = auto()
    """It overwrites what the other reads."""
    WAW = auto()
    """It overwrites what the other writes."""


Graph: TypeAlias = Mapping[Operation, Mapping[Operation, Dependence]]

_NONE = Dependence(0)
_READS_FIRST = (Role.IN, Role.IN_OUT, Role.OUT)
_KINDS = {
    (Role.OUT, Role.IN): Dependence.RAW,
    (Role.IN, Role.OUT): Dependence.WAR,
    (Role.OUT, Role.OUT): Dependence.WAW,
}


@collector_paused()
def dependences(ops: Iterable[Operation]) -> Graph:
    """For each op, the earlier ones that it must directly follow, and why.

    `ops` are taken to run in the given order, as `block.ops` do. Any order that keeps these edges,
    and a terminator last, computes the same values.
    """
    graph = {op: dict[Operation, Dependence]() for op in ops}
    scan = _Scan(_addresses)
    for op, uses in _uses(list(graph)).items():
        scan.add(op, uses, graph[op])
        for owner in (value.owner for inner in op.walk() for value in inner.operands):
            if isinstance(owner, Operation) and owner in graph:
                graph[op][owner] = graph[op].get(owner, _NONE) | Dependence.RAW
    return graph


def dependences_among(
    uses: Sequence[Sequence[Use]], addresses: Callable[[Any], Sequence[Region]]
) -> list[dict[int, Dependence]]:
    """As `dependences`, by position, for instructions that are known only by what they use."""
    scan, graph = _Scan(addresses), [dict[int, Dependence]() for _ in uses]
    for position, found in enumerate(uses):
        scan.add(position, found, graph[position])
    return graph


def dependence_between(first: Operation, second: Operation) -> Dependence:
    """How `second` depends on `first` if it runs later, in the same iteration or in any other."""
    if first is not second:
        return dependences([first, second])[second].get(first, _NONE)
    return dependences_among([_uses([first])[first]] * 2, _addresses)[1].get(0, _NONE)


@dataclass(eq=False, slots=True)
class _Visit:
    """An op's use of a cell. A cell's readers are a linked list, which a split need not copy."""

    op: Hashable
    role: Role
    tensor: object
    previous: "_Visit | None" = None


class _Scan:
    def __init__(self, addresses: Callable[[Any], Sequence[Region]]) -> None:
        self._board = Scoreboard[_Visit | None](None)
        self._addresses = cache(addresses)

    def add(self, op: Hashable, uses: Sequence[Use], edges: dict[Any, Dependence]) -> None:
        # Reads come first, since they see what was there before the op's own writes.
        for use in sorted(uses, key=lambda use: _READS_FIRST.index(use.role)):
            is_write = use.role is Role.IN_OUT or (
                use.role is Role.OUT and use.region is not _EVERYTHING
            )
            self._visit(op, use, self._board.open(use.region), is_write, edges)
            for cover in map(self._board.open, self._addresses(use.tensor)):
                moves_in = _has_other_tenant(cover, use.tensor)
                role = use.role | Role.OUT if moves_in else use.role
                self._visit(op, use._replace(role=role), cover, moves_in, edges)

    def _visit(
        self,
        op: Hashable,
        use: Use,
        cover: Cover[_Visit | None],
        is_exclusive: bool,
        edges: dict[Any, Dependence],
    ) -> None:
        earlier, own = dict[_Visit | None, None](), _Visit(op, use.role, use.tensor)
        # Cells that had the same readers still do, so that they can be merged.
        extended: dict[_Visit | None, _Visit] = {None: own}
        for cell in cover.cells:
            earlier[cell.written], reader = None, cell.read
            if is_exclusive:
                while reader and reader not in earlier:
                    earlier[reader], reader = None, reader.previous
                cell.written, cell.read = own, None
                continue
            if reader not in extended:
                extended[reader] = _Visit(op, use.role, use.tensor, reader)
            cell.read = extended[reader]
        for visit in filter(None, earlier):
            if visit.op is not op:
                edges[visit.op] = edges.get(visit.op, _NONE) | _kind(visit.role, use.role)
            elif is_exclusive:
                own.role |= visit.role
        self._board.close(cover, is_exclusive)


@cache
def _kind(earlier: Role, later: Role) -> Dependence:
    return Dependence(sum(k.value for (a, b), k in _KINDS.items() if a in earlier and b in later))


def _has_other_tenant(cover: Cover[_Visit | None], tile: object) -> bool:
    visits = (visit for cell in cover.cells for visit in (cell.read, cell.written))
    return any(visit and visit.tensor is not tile for visit in visits)


def _addresses(tile: SSAValue | None) -> list[Region]:
    """Those of all its buffers, since any may be the current one."""
    if tile is None or tile not in tensors_made_by(maker_of(tile)):
        return []
    return [
        Region(memory, ((address, address + size),), (first, first + partitions))
        for memory, address, size, first, partitions in places_of(tile)
    ]


def _uses(ops: Sequence[Operation]) -> Mapping[Operation, Sequence[Use]]:
    """Each op's footprint, and the further regions that stand for what it does not show."""
    if not ops:
        return {}
    footprints, found, has_barrier = Footprints(ops[0]), dict[Operation, list[Use]](), False
    for op in ops:
        try:
            found[op] = list(dict.fromkeys(footprints.of(op)))
        except UnknownEffectsError:
            found[op], has_barrier = [Use(_EVERYTHING, Role.IN_OUT)], True
    external = defaultdict[SSAValue, set[Role]](set)
    for _, role, tensor in (use for uses in found.values() for use in uses):
        if tensor is not None and not is_allocation(tensor.owner):
            external[tensor].add(role)
    is_written = any(roles != {Role.IN} for roles in external.values())
    may_overlap = is_written and len(external) > 1 and footprints.may_overlap(list(external))
    for uses in found.values():
        further = [
            Use(_EXTERNAL, use.role) for use in uses if may_overlap and use.tensor in external
        ]
        if has_barrier and uses and uses[0].region is not _EVERYTHING:
            further += [Use(_EVERYTHING, part) for use in uses for part in use.role]
        uses += dict.fromkeys(further)
    return found
