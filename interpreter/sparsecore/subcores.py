"""One subcore while a kernel runs: its scratch, its copies in flight and its clock.

A copy moves its data when it starts, and holds its footprints until it is waited for. Any access
that conflicts with those is an error, so the time at which the data moved cannot be observed.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from tilewright.dialects.memrefs import name_of
from tilewright.dialects.sparsecore.types import elements_of, shape_of, space_of
from tilewright.hardware.neuron.tiles import Memory
from tilewright.hardware.numerics import Array
from tilewright.hardware.sparsecore.meshes import SubcoreId
from tilewright.interpreter.footprints import Footprint
from tilewright.interpreter.memory import Buffer, View
from tilewright.interpreter.options import Allowance, run_options
from tilewright.interpreter.races import CONFLICTS, Access, Event, Member, RaceDetector, VectorClock
from tilewright.interpreter.sparsecore.causality import Change
from tilewright.interpreter.sparsecore.clocks import Clock
from tilewright.interpreter.sparsecore.parallel_loops import ParallelLoop
from tilewright.support.diagnostics import TilewrightError, note, warn
from tilewright.support.locations import location_of, op_error

READ, WRITE, ADD = Access.READ, Access.WRITE, Access.ADD
"""A member of an enum is slow to look up, and each copy needs several."""


class _PrivateBuffer(Buffer):
    """A buffer that only one subcore has."""


def is_private(buffer: Buffer) -> bool:
    return isinstance(buffer, _PrivateBuffer)


def allocator(value: SSAValue) -> Callable[[], View]:
    """Makes an unwritten buffer for a memref each time that it is called."""
    kind = _PrivateBuffer if space_of(value).is_private else Buffer
    name, element_type, shape = name_of(value), elements_of(value), shape_of(value)
    # SBUF is what a `Buffer` calls any plain memory on chip.
    return lambda: kind(name, Memory.SBUF, element_type, shape).view()


def fill_if_allowed(part: Footprint, op: Operation) -> None:
    """Under `--allow unwritten`, warns of what a read finds unwritten, and puts zeros there."""
    if part.buffer.is_fully_written or Allowance.UNWRITTEN not in run_options().allow:
        return
    if not (states := part.pick(part.view.states())).all():
        warn(f"'{op.name}' op reads zeros where {part.name} was never written", location_of(op))
        values = part.load().copy()
        values[~states.reshape(*values.shape, -1).all(axis=-1)] = 0
        part.write(values)


class Signal(NamedTuple):
    sender: "Subcore"
    amount: int
    vector_clock: VectorClock
    time_ns: float


@dataclass(eq=False)
class Semaphore:
    copies: list["Copy"] = field(default_factory=list["Copy"])
    """Those that signal it, since it last had a wait for each."""
    waits: int = 0
    pending: int = 0
    """Their bytes that no wait has taken."""
    count: int = 0
    """What `semaphore_signal` has added, and no `semaphore_wait` has taken."""
    signals: list[Signal] = field(default_factory=list[Signal])
    """Those that no wait is known to follow."""


@dataclass(eq=False, slots=True)
class Copy:
    op: Operation
    src: Footprint
    dst: Footprint
    access: Access = WRITE
    """What it does to `dst`."""
    indices: Footprint | None = None
    """Those of a gather or a scatter, if they are in memory."""
    byte_count: int = 0
    """What it adds to its semaphore. A gather or a scatter counts the rows that it ignores."""
    end_ns: float = 0
    semaphore: Semaphore | None = None


@dataclass(slots=True)
class _Reach:
    """Bounds what the copies in flight do to one buffer, so that most checks end early."""

    start: int
    end: int
    access: Access
    """What they all do. A mixture counts as a write, which conflicts with everything."""
    count: int = 1


class Subcore:
    def __init__(
        self, subcore_id: SubcoreId, detector: RaceDetector[Operation], clock: Clock, signals: bool
    ) -> None:
        self.id = subcore_id
        self.clock = clock
        self.exposed: set[Buffer] = set()
        """Its own buffers that other subcores add to."""
        self.signalled: dict[Semaphore, Operation] = {}
        """Its semaphores whose count is not 0, with their last signals."""
        self.log: list[Change | None] = []
        """What has ended each of its epochs. None is a barrier."""
        self.parallel_loops: list[ParallelLoop] = []
        """Those that it is in."""
        self._store: tuple[Footprint, Operation, Array] | None = None
        """One in such a loop that is about to be made, with the values that it replaces."""
        self._detector = detector
        self._after: VectorClock | None = () if signals else None
        self._allows_unwritten = Allowance.UNWRITTEN in run_options().allow
        self._in_flight: dict[Copy, list[tuple[Footprint, Access]]] = {}
        self._busy = dict[Buffer, _Reach]()

    def watches(self, buffer: Buffer) -> bool:
        """Whether a load or a store in one of its own buffers needs to go through `touch`."""
        is_shared = buffer in self._busy or buffer in self.exposed
        return is_shared or self._allows_unwritten or bool(self.parallel_loops)

    def touch(
        self, part: Footprint, access: Access, op: Operation, source: Footprint | None = None
    ) -> None:
        """Checks an access that is about to be made. `source` holds what a copy writes."""
        if (buffer := part.buffer) in self._busy:
            self.check_not_in_flight(part, access, source)
        if type(buffer) is not _PrivateBuffer or buffer in self.exposed:
            self.record(part, access, op, source)
        if self._allows_unwritten and access is not WRITE:
            fill_if_allowed(part, op)
        for loop in self.parallel_loops:
            if access is WRITE and source is None:
                self._store = part, op, part.load().copy()
                break
            loop.record(part, access, op, source)

    def check_store(self) -> None:
        """Tells the parallel loops of a store just made, as only now is its value in memory."""
        if self._store is not None:
            (part, op, replaced), self._store = self._store, None
            for loop in self.parallel_loops:
                loop.record(part, WRITE, op, replaced)

    def check_not_in_flight(
        self, part: Footprint, access: Access, source: Footprint | None = None
    ) -> None:
        reach = self._busy.get(part.buffer)
        if reach is None or part.end <= reach.start or reach.end <= part.start:
            return
        if reach.access not in CONFLICTS[access]:
            return
        for copy, accesses in self._in_flight.items():
            for other, other_access in accesses:
                if other.buffer is not part.buffer or other_access not in CONFLICTS[access]:
                    continue
                if (shared := part.overlap(other)) is None:
                    continue
                if access is other_access and source is not None and part.rows is not None:
                    # Two scatters may repeat an index, as one may, if the rows are equal.
                    shared = shared & part.differs_from(source)
                if shared.any():
                    raise _too_early(part.first(shared), access, copy, other_access)

    def record(
        self, part: Footprint, access: Access, op: Operation, source: Footprint | None = None
    ) -> None:
        event = Event(access, self.id, len(self.log), op, False, self._after)
        self._detector.record(part, event, source)

    def start(self, copy: Copy, semaphore: Semaphore | None = None) -> None:
        """Holds the buffers of a copy whose data has moved, until `finish`."""
        accesses = self._in_flight[copy] = [(copy.src, READ), (copy.dst, copy.access)]
        if copy.indices is not None:
            accesses.insert(0, (copy.indices, READ))
        for part, access in accesses:
            if (reach := self._busy.get(part.buffer)) is None:
                self._busy[part.buffer] = _Reach(part.start, part.end, access)
            else:
                reach.start, reach.end = min(reach.start, part.start), max(reach.end, part.end)
                reach.access = access if access is reach.access else WRITE
                reach.count += 1
        if semaphore is not None:
            copy.semaphore = semaphore
            semaphore.copies.append(copy)
            semaphore.pending += copy.byte_count

    def finish(self, copy: Copy) -> None:
        self.clock.wait_until(copy.end_ns)
        for part, _ in self._in_flight.pop(copy):
            reach = self._busy[part.buffer]
            reach.count -= 1
            if not reach.count:
                del self._busy[part.buffer]

    def wait(self, semaphore: Semaphore, name: str, byte_count: int | None = None) -> None:
        """Waits for so many bytes, or else for one copy."""
        copies = semaphore.copies
        if not copies and byte_count != 0:
            raise TilewrightError(
                f"can never end: no copy in flight signals {name}, expected a copy for each wait"
            )
        if byte_count is None:
            byte_count = copies[min(semaphore.waits, len(copies) - 1)].byte_count
            is_last = semaphore.waits + 1 >= len(copies)
        elif byte_count > semaphore.pending:
            raise TilewrightError(
                f"can never end: it waits for {byte_count:,} bytes of {name}, expected at most the "
                f"{semaphore.pending:,} that copies in flight signal",
                notes=[note("the last of them starts here", location_of(copies[-1].op))],
            )
        else:
            is_last = byte_count == semaphore.pending
        semaphore.waits, semaphore.pending = semaphore.waits + 1, semaphore.pending - byte_count
        if is_last:
            for copy in copies:
                self.finish(copy)
            semaphore.copies, semaphore.waits, semaphore.pending = [], 0, 0

    def vector_clock(self) -> VectorClock:
        """What a subcore follows once it has waited for this one. Empty if nothing signals."""
        return () if self._after is None else (*self._after, (self.id, len(self.log)))

    def follow(self, clock: VectorClock) -> None:
        if self._after is not None:
            latest = dict[Member, int](self._after)
            for member, epoch in clock:
                latest[member] = max(epoch, latest.get(member, epoch))
            self._after = tuple(latest.items())

    def end_epoch(self, change: Change | None = None) -> None:
        self.log.append(change)
        # Neither a barrier nor a signal orders a copy that is still in flight.
        for copy, accesses in self._in_flight.items():
            for part, access in accesses:
                if not is_private(part.buffer):
                    event = Event(access, self.id, len(self.log), copy.op, True, self._after)
                    self._detector.record(part, event, part if access is WRITE else None)

    def check_finished(self, end: str, held: Collection[object] | None = None) -> None:
        """Checks that no copy is in flight, or none that uses these buffers or semaphores."""
        for copy, accesses in self._in_flight.items():
            used = (copy.semaphore, *(part.buffer for part, _ in accesses))
            if held is None or any(item in held for item in used):
                raise op_error(copy.op, f"is still in flight when {end}, expected a wait for it")


def _too_early(where: str, access: Access, copy: Copy, copy_access: Access) -> TilewrightError:
    notes = [note("the copy starts here", location_of(copy.op))]
    if (semaphore := copy.semaphore) is not None and semaphore.waits:
        count = len(semaphore.copies)
        text = f"{count} copies share its semaphore and end in any order, so it needs {count} waits"
        text = text if count > 1 else f"no wait has taken its last {semaphore.pending:,} bytes"
        notes.append(note(text, location_of(copy.op)))
    return TilewrightError(
        f"{'reads' if access is READ else 'writes'} {where} while a copy "
        f"{'from' if copy_access is READ else 'to'} it is in flight, "
        "expected a wait for the copy first",
        notes=notes,
    )
