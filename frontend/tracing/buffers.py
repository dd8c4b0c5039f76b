"""Decides where the rolled trace allocates its tensors.

A tensor is allocated in the innermost loop that holds all its uses. Tiles that a loop indexes, as
it would a Python list, become the slots of one buffer. Where that would take more memory than the
kernel needs, or change a value, the loop is unrolled instead.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, islice, pairwise, product
from math import prod
from operator import mul
from typing import NamedTuple

from tilewright.analysis.indices import Index
from tilewright.frontend.tracing.statements import (
    LoopNode,
    OperandNode,
    Path,
    Statement,
    paths_in,
    unrolled,
)
from tilewright.frontend.tracing.storage import AllocationSite, Storage
from tilewright.hardware.neuron.tiles import PSUM_BANK_BYTES, Memory
from tilewright.hardware.tiling import round_up
from tilewright.support.diagnostics import TilewrightError
from tilewright.support.limits import MAX_BUFFERS, MAX_TRACED_OPS

_FIRST_SLOT = Index()
_SPARE_BYTES = 1024
"""What a buffer may waste in each partition of SBUF, so that its loop can stay rolled."""


@dataclass(eq=False, slots=True)
class PlannedBuffer:
    site: AllocationSite
    slots: int = 1
    addresses: Sequence[int] = ()
    """Those that its executions take in turn, if the author chose them."""
    labels: Sequence[str] = ()
    """With addresses, each execution's `name=`."""

    @property
    def slot_bytes(self) -> int:
        """In PSUM, each slot starts a bank, as a tile of its own would."""
        size = self.site.row_bytes
        is_padded = self.slots > 1 and self.site.memory is Memory.PSUM
        return round_up(size, PSUM_BANK_BYTES) if is_padded else size

    @property
    def shape(self) -> tuple[int, ...]:
        site = self.site
        if self.slots == 1:
            return site.shape
        is_padded = self.slot_bytes != site.row_bytes
        free = (self.slot_bytes // site.element_type.size,) if is_padded else site.shape[1:]
        return (site.shape[0], self.slots, *free)


@dataclass
class BufferPlan:
    statements: Sequence[Statement]
    allocations: dict[Statement, list[PlannedBuffer]] = field(
        default_factory=lambda: defaultdict(list)
    )
    """The buffers to allocate just before each statement."""
    releases: dict[Statement, list[PlannedBuffer]] = field(
        default_factory=lambda: defaultdict(list)
    )
    """Those that each statement is the last to use."""
    slots: dict[OperandNode, tuple[PlannedBuffer, Index]] = field(default_factory=lambda: {})


class _Use(NamedTuple):
    path: Path
    operand: OperandNode

    def factor(self, statement: Statement) -> int:
        return (
            self.operand.serial.terms.get(statement.axis, 0)
            if isinstance(statement, LoopNode)
            else 0
        )

    def serials(self, depth: int) -> tuple[int, int]:
        """The lowest and highest that it reaches in the first iteration of `depth` outer loops."""
        low = high = self.operand.serial.constant
        for loop in self.path[depth:-1] if self.operand.serial.terms else ():
            assert isinstance(loop, LoopNode)
            span = self.factor(loop) * (loop.axis.extent - 1)
            low, high = low + min(span, 0), high + max(span, 0)
        return low, high


def plan_buffers(statements: Sequence[Statement]) -> BufferPlan:
    while True:
        planner = _Planner(statements)
        if not planner.loops_to_unroll:
            return planner.plan
        statements = list(
            islice(unrolled(statements, planner.loops_to_unroll, {}), MAX_TRACED_OPS + 1)
        )


class _Planner:
    def __init__(self, statements: Sequence[Statement]) -> None:
        self.plan = BufferPlan(statements)
        self.loops_to_unroll: set[Statement] = set()
        uses: dict[AllocationSite, list[_Use]] = defaultdict(list)
        for count, (path, call) in enumerate(paths_in(statements)):
            if count >= MAX_TRACED_OPS:
                raise TilewrightError(
                    f"the kernel has over {MAX_TRACED_OPS:,} instructions that no loop repeats "
                    "with evenly spaced offsets"
                )
            for operand in call.operands:
                uses[operand.view_type.site].append(_Use(path, operand))
        for site, found in uses.items():
            if not site.is_given:
                self._place(site, found, 0)

    def _place(self, site: AllocationSite, uses: Sequence[_Use], depth: int) -> None:
        """`uses` share `depth` loops, each iteration of which has tensors of its own."""
        for group, serials in _overlapping(uses, depth):
            statement, factor = group[0].path[depth], group[0].factor(group[0].path[depth])
            is_shared = isinstance(statement, LoopNode) and all(
                u.path[depth] is statement and u.factor(statement) == factor for u in group
            )
            if is_shared and isinstance(statement, LoopNode) and statement.is_on_device:
                # What is allocated outside it carries its values from pass to pass.
                is_own = site.device_depth >= sum(map(_is_on_device, group[0].path[: depth + 1]))
            else:
                is_own = is_shared and (
                    _runs_once(statement) or len(_serials(group, depth + 1)) <= abs(factor)
                )
            if is_own:
                self._place(site, group, depth + 1)
            elif site.memory.is_on_chip and (launches := _launches_around(group, depth)):
                # Cores that pick different tiles of a list must not get one buffer between them.
                self.loops_to_unroll.update(launches)
            else:
                self._allocate(site, group, serials, depth)

    def _allocate(
        self, site: AllocationSite, uses: Sequence[_Use], serials: range, depth: int
    ) -> None:
        first = uses[0]
        outer = [loop for loop in first.path[:depth] if isinstance(loop, LoopNode)]
        slots = _slot_count(site, site.instances[serials.start : serials.stop])
        if slots is None:
            varying = (use for use in uses if len(_serials([use], depth)) > 1)
            self.loops_to_unroll.update(_first_repeating(use.path[depth:]) for use in varying)
            return
        placed = _executions(site, first, outer) if site.first_partition is not None else ()
        addresses = _addresses(placed, outer) if placed else ()
        if addresses is None:
            self.loops_to_unroll.add(_first_repeating(outer))
            return
        buffer = PlannedBuffer(site, slots, addresses, [tensor.label for tensor in placed])
        self.plan.allocations[first.path[depth]].append(buffer)
        self.plan.releases[uses[-1].path[depth]].append(buffer)
        if slots == 1:
            only = buffer, _FIRST_SLOT
            for use in uses:
                self.plan.slots[use.operand] = only
            return
        base = Index(serials.start, {loop.axis: first.factor(loop) for loop in outer})
        for use in uses:
            self.plan.slots[use.operand] = (buffer, (use.operand.serial - base) % slots)


def _is_on_device(statement: Statement) -> bool:
    return isinstance(statement, LoopNode) and statement.is_on_device


def _launches_around(uses: Sequence[_Use], depth: int) -> set[Statement]:
    """Those that are still rolled, within `depth` outer loops."""
    loops = (loop for use in uses for loop in use.path[depth:] if isinstance(loop, LoopNode))
    return {loop for loop in loops if loop.repeat.first_core is not None and not loop.is_one_core}


def _runs_once(statement: Statement) -> bool:
    """Whether it is a loop whose body was traced once, and so cannot be unrolled."""
    return isinstance(statement, LoopNode) and (statement.is_one_core or statement.is_on_device)


def _first_repeating(path: Sequence[Statement]) -> Statement:
    return next(step for step in path if not _runs_once(step))


def _serials(uses: Sequence[_Use], depth: int) -> range:
    lows, highs = zip(*(use.serials(depth) for use in uses), strict=True)
    return range(min(lows), max(highs) + 1)


def _overlapping(uses: Sequence[_Use], depth: int) -> Iterator[tuple[list[_Use], range]]:
    """Splits the uses into groups that share no tensor: each in program order, with its serials."""
    (start, end, first), *rest = sorted((*u.serials(depth), at) for at, u in enumerate(uses))
    group = [first]
    for low, high, position in rest:
        if low > end:
            yield [uses[at] for at in sorted(group)], range(start, end + 1)
            group, start = [], low
        group.append(position)
        end = max(end, high)
    yield [uses[at] for at in sorted(group)], range(start, end + 1)


def _slot_count(site: AllocationSite, tensors: Sequence[Storage]) -> int | None:
    """How many slots one buffer for these tensors gets, or None if they must stay apart."""
    if len(tensors) == 1:
        return 1
    if not site.memory.is_on_chip or site.first_partition is not None:
        return None
    used = [tensor for tensor in tensors if tensor.first_use]
    changes = sorted([*((t.first_use, 1) for t in used), *((t.last_use + 1, -1) for t in used)])
    live = max(accumulate(change for _, change in changes))
    if live == len(tensors):
        return live
    if all(tensor.starts_overwritten for tensor in used) and _can_take_turns(tensors, live):
        return live
    is_cheap = (len(tensors) - live) * site.row_bytes <= _SPARE_BYTES
    return len(tensors) if is_cheap and site.memory is Memory.SBUF else None


def _can_take_turns(tensors: Sequence[Storage], slots: int) -> bool:
    """Whether each tensor is dead before the next one in its slot is first used."""
    turns = ([t for t in tensors[slot::slots] if t.first_use] for slot in range(slots))
    return all(old.last_use < new.first_use for turn in turns for old, new in pairwise(turn))


def _executions(site: AllocationSite, use: _Use, outer: Sequence[LoopNode]) -> list[Storage]:
    factors, first = [use.factor(loop) for loop in outer], use.operand.serial.constant
    iterations = product(*(range(loop.axis.extent) for loop in outer))
    return [site.instances[first + sum(map(mul, factors, i))] for i in iterations]


def _addresses(tensors: Sequence[Storage], outer: Sequence[LoopNode]) -> Sequence[int] | None:
    """The shortest list that the allocation's executions go round, if there is a short one."""
    found = [tensor.address or 0 for tensor in tensors]
    # Each core, and each pass of a loop on the device, must end on the turn with which it began.
    whole = 0
    for at, loop in enumerate(outer):
        if loop.is_on_device or (loop.repeat.first_core is not None and loop.axis.extent > 1):
            whole = prod(inner.axis.extent for inner in outer[at + 1 :])
    periods = (n for n in range(1, MAX_BUFFERS + 1) if whole % n == 0)
    return next((found[:period] for period in periods if found[period:] == found[:-period]), None)
