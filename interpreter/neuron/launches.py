"""The cores of a launch while they run: where they meet, and what they do to shared HBM.

A core runs until it reaches a `sendrecv` or a `core_barrier`. If the other waits at a matching one,
both go on. If they wait on different pipes, one goes ahead with its `sendrecv` still posted, until
it needs the tile that this receives. When neither can go on, that is a deadlock. For the race
detector, a core's epoch ends when it reaches a meeting, and the other learns that when they meet.

Between meetings, one core runs before the other. Where the second overwrites what the first has
left, the verdict waits for the next meeting: if it leaves the same value, and neither has read the
element, every order gives that value. Cores that both clear a tensor and then fill it alike do
this.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, NoReturn

from tilewright.hardware.neuron.isa.meetings import CoreBarrier, Meeting, Sendrecv
from tilewright.hardware.neuron.tiles import Tile
from tilewright.hardware.numerics import Array
from tilewright.hardware.strides import reach
from tilewright.interpreter.coroutines import Scheduler
from tilewright.interpreter.footprints import Footprint, differ
from tilewright.interpreter.machine import Core, Machine
from tilewright.interpreter.memory import Buffer, View
from tilewright.interpreter.neuron.actions import Action, Site
from tilewright.interpreter.neuron.timing.profiler import TrainiumProfiler
from tilewright.interpreter.neuron.timing.record import RecordedView, Work
from tilewright.interpreter.options import Allowance, raise_unless_allowed
from tilewright.interpreter.races import Access, Event, RaceDetector, VectorClock
from tilewright.support.diagnostics import Diagnostic, Location, Severity, TilewrightError


class _Member(NamedTuple):
    """To the race detector, the cores are members of one group, which meetings order."""

    core: int
    subcore: int

    def __str__(self) -> str:
        return f"core {self.subcore}"


@dataclass(eq=False)
class _Post:
    """A meeting that one core has reached."""

    action: Action
    work: Work
    epoch: int
    """The one that it ends."""
    is_passed: bool = False
    sent: tuple[Array | None, View] | None = None
    """The origins and values of its src, as they were when the core went past it."""

    @property
    def channel(self) -> str:
        return _meeting(self.action).channel

    @property
    def is_exchange(self) -> bool:
        return isinstance(self.action.site.instruction, Sendrecv)


class Launch:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._scheduler = Scheduler[Core, _Post]()
        self._posts: list[_Post] = []
        self._detector = RaceDetector[Site](lambda site: site.location, rechecks=False)
        self._epochs, self._clocks = Counter[int](), dict[int, VectorClock]()
        self._overwrites: list[tuple[View, Array, Array, TilewrightError]] = []
        """Elements of a view, what the other core left there, and the race if that changes."""
        self._reported: set[Location | None] = set()

    def run(self, bodies: Mapping[Core, Callable[[], object]]) -> None:
        cores = list(bodies)

        def run_one(core: Core) -> None:
            # Stored programs count an allocation's turns on from one core to the next.
            turns = core.turns
            core.turns = turns if self._scheduler.waiting else cores[0].turns
            core.launch = self if len(cores) > 1 else None
            bodies[core]()
            self.await_tiles(core, None)
            core.launch, core.turns = None, turns

        self._scheduler.run({core: partial(run_one, core) for core in cores}, self._stall)
        self._judge_overwrites()

    def may_race(self, view: View, is_write: bool) -> bool:
        access = Access.WRITE if is_write else Access.READ
        return self._detector.may_race(Footprint(view, "an operand"), access)

    def touch(self, action: Action, view: View, is_write: bool, source: View | None = None) -> None:
        """Checks an access that is about to be made. `source` holds what a copy writes."""
        if not is_shared(view.buffer) or action.core.is_in_batch:
            return
        access, core = Access.WRITE if is_write else Access.READ, action.core.number
        part, after = Footprint(view, "an operand"), self._clocks.get(core, ())
        event = Event(access, _Member(0, core), self._epochs[core], action.site, after=after)
        for race in self._detector.races(part, event, source and Footprint(source, "src")):
            if race.is_overwrite and not race.loses_value:
                continue
            found = self._detector.error(
                part, event, race, "a core_barrier between them"
            ).diagnostic
            error = _error(action, found.message, *found.notes)
            if race.is_overwrite:
                self._overwrites.append((view, race.elements, view.load()[race.elements], error))
            else:
                self._report(error)

    def _report(self, race: TilewrightError) -> None:
        if (location := race.diagnostic.location) not in self._reported:
            self._reported.add(location)
            raise_unless_allowed(Allowance.RACES, race)

    def _judge_overwrites(self) -> None:
        for view, elements, left, error in self._overwrites:
            if differ(view.load()[elements], left).any():
                self._report(error)
        self._overwrites = []

    def meet(self, action: Action) -> None:
        core = action.core
        own = _Post(action, Work.of(action), self._epochs[core.number])
        self._epochs[core.number] += 1
        self.await_tiles(core, own.work)
        others = (p for p in self._posts if p.action.core is not core and p.channel == own.channel)
        if (other := next(others, None)) is None:
            self._posts.append(own)
            self._scheduler.wait(core, own)
            return
        self._posts.remove(other)
        partner = other.action.core
        partner.is_ahead = any(p.action.core is partner and p.is_passed for p in self._posts)
        if self._scheduler.waiting.get(partner) is other:
            del self._scheduler.waiting[partner]
        self._judge_overwrites()
        for learner, post in ((core, other), (partner, own)):
            known = (_Member(0, post.action.core.number), post.epoch)
            self._clocks[learner.number] = max(self._clocks.get(learner.number, ()), (known,))
        if own.is_exchange:
            _check_alike(other.action, action)
            if self._machine.computes_values:
                self._exchange([other, own])
        if self._machine.is_timed:
            works = [other.work, own.work]
            signals = [replace(work, is_signal=True) for work in works]
            self._machine.profiler(TrainiumProfiler).record += signals + works

    def await_tiles(self, core: Core, work: Work | None) -> None:
        """Holds a core until it has received what `work` reaches; all, at a barrier or its end."""
        is_barrier = work is None or isinstance(work.site.instruction, CoreBarrier)
        operands = work.operands if work else ()
        for post in [each for each in self._posts if each.action.core is core]:
            dst = post.work.operands[0]
            if post in self._posts and (is_barrier or any(_overlap(dst, o) for o in operands)):
                self._scheduler.wait(core, post)

    def _exchange(self, both: Sequence[_Post]) -> None:
        # A core may receive into the tile that it sends.
        sent = [post.sent or _sent(post.action) for post in both]
        for post, (origins, values) in zip(both, reversed(sent), strict=True):
            (action := post.action).views[0].copy_from(values)
            action.mark(action.views[0], origins)
            if checker := self._machine.packing_checker:
                checker.observe(action.site.instruction, action.views[:1])

    def _stall(self, live: Sequence[Core]) -> None:
        """Lets a core go past its sendrecv, to look for the pipe on which the other waits."""
        posts = [self._scheduler.waiting[core] for core in live]
        if len(posts) < 2 or not all(post.is_exchange for post in posts):
            _deadlock(*posts)
        if (post := next((each for each in posts if not each.is_passed), None)) is None:
            _deadlock(*posts)
        post.sent = _sent(post.action) if self._machine.computes_values else None
        post.is_passed = post.action.core.is_ahead = True
        del self._scheduler.waiting[post.action.core]


def is_shared(buffer: Buffer) -> bool:
    return not (buffer.memory.is_on_chip or buffer.is_private)


def _deadlock(first: _Post, *others: _Post) -> NoReturn:
    action = first.action
    here = f"can never end: core {action.core.number} waits at {first.channel}"
    if not others:
        raise _error(action, f"{here}, but the other core has finished without reaching one")
    number = others[0].action.core.number
    there = f"core {number} waits at {others[0].channel}"
    note = others[0].action.locate(f"is where core {number} waits")
    raise _error(action, f"{here} and {there}, expected both to meet in one order", note)


def _sent(action: Action) -> tuple[Array | None, View]:
    return action.origins(action.views[1]), action.views[1].snapshot()


def _overlap(dst: RecordedView, view: RecordedView) -> bool:
    """Whether their ranges of bytes and of partitions do."""
    is_placed = dst.home.place and view.home.place and view.home.memory is dst.home.memory
    if not (is_placed or view.home is dst.home):
        return False

    def box(each: RecordedView) -> tuple[range, range]:
        (partition, byte), (low, span), size = each.start, reach(each.pairs[1:]), each.element_size
        first = byte + low * size
        return range(partition, partition + each.shape[0]), range(first, first + span * size)

    return all(
        a.start < b.stop and b.start < a.stop for a, b in zip(box(dst), box(view), strict=True)
    )


def await_tiles(core: Core, work: Work) -> None:
    """Precedes each instruction of a core that `is_ahead`."""
    assert core.launch is not None
    core.launch.await_tiles(core, work)


def meet(action: Action) -> None:
    """Runs a `Meeting`: its values, and its time."""
    if action.core.launch is None:
        raise TilewrightError("can never end: no other core is running, expected a launch on two")
    action.core.launch.meet(action)


def _meeting(action: Action) -> Meeting:
    assert isinstance(action.site.instruction, Meeting)
    return action.site.instruction


def _check_alike(earlier: Action, action: Action) -> None:
    def describe(tile: Tile) -> str:
        return f"{tile.partitions}x{tile.free_size}x{tile.element_type}"

    theirs, own = (describe(_meeting(each).tiles[0]) for each in (earlier, action))
    if own != theirs:
        raise _error(
            action,
            f"exchanges {own} on core {action.core.number}, expected {theirs} as on the other",
            earlier.locate(f"is what core {earlier.core.number} meets it with"),
        )


def _error(action: Action, message: str, *others: Diagnostic) -> TilewrightError:
    notes = tuple(replace(other, severity=Severity.NOTE) for other in others)
    return TilewrightError.of([replace(action.locate(message), notes=notes)])
