"""The machine that a function runs on: cores that share HBM."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, TypeVar

from xdsl.dialects import memref

from tilewright.hardware.element_types import ElementType
from tilewright.hardware.neuron.addresses import Placement
from tilewright.hardware.neuron.tiles import Memory
from tilewright.hardware.numerics import Array
from tilewright.interpreter.addresses import AddressSpace
from tilewright.interpreter.memory import Buffer, View
from tilewright.interpreter.origins import FirstReads
from tilewright.interpreter.profile import NOTHING_TO_TIME, Profile, Profiler
from tilewright.support.diagnostics import TilewrightError

if TYPE_CHECKING:
    from tilewright.interpreter.neuron.launches import Launch
    from tilewright.interpreter.neuron.packing_checks import PackingChecker
    from tilewright.interpreter.neuron.provenance import InstructionWatcher

_Profiler = TypeVar("_Profiler", bound=Profiler)
_State = TypeVar("_State")


class Core:
    """One core, with on-chip addresses and registers of its own."""

    def __init__(self, number: int, first_reads: FirstReads) -> None:
        self.number, self.first_reads = number, first_reads
        self.locate: Callable[[Any, TilewrightError], TilewrightError] = lambda _, error: error
        """Gives an error the line of an op or a call that is running here, and the loop indices."""
        self.launch: Launch | None = None
        """While another core runs beside it."""
        self.is_ahead = False
        """Whether it has gone past a `sendrecv` that the other core has not reached."""
        self.is_in_batch = False
        """Whether a batch gives its instructions their values, and shows their accesses to HBM."""
        self.turns = defaultdict[Hashable, int](int)
        """How often each allocation has run."""
        self._states: dict[type[object], Any] = {}

    def state(self, kind: type[_State]) -> _State:
        """This core's one instance of something that an engine or a memory keeps."""
        if kind not in self._states:
            self._states[kind] = kind()
        return self._states[kind]

    def next_turn(self, allocation: Hashable, count: int) -> int:
        """Which of its buffers an allocation takes now."""
        self.turns[allocation] = (turn := self.turns[allocation] % count) + 1
        return turn

    def allocate(
        self,
        name: str,
        memory: Memory,
        element_type: ElementType,
        shape: tuple[int, ...],
        contents: Array | Callable[[], Array] | None = None,
        place: Placement | None = None,
    ) -> View:
        buffer = Buffer(name, memory, element_type, shape, contents, place)
        if place is not None:
            buffer.entering = self.state(AddressSpace)
            if contents is not None:
                buffer.move_in()
        return buffer.view()

    def free(self, buffer: Buffer) -> None:
        buffer.is_freed = True


class Machine:
    def __init__(
        self,
        is_timed: bool = False,
        computes_values: bool = True,
        is_intermediate: bool = False,
        is_bit_exact: bool = False,
    ) -> None:
        self.cores = [Core(0, FirstReads())]
        self.is_timed = is_timed
        self.computes_values = computes_values
        self.is_intermediate = is_intermediate
        """Whether passes are still to come, which may make legal what is not yet."""
        self.is_bit_exact = is_bit_exact
        """Whether even a large product must get the bits that any other level would."""
        self.report: list[str] = []
        """Lines for the user that are no diagnostics, such as a kernel's rounding error."""
        self.packing_checker: PackingChecker | None = None
        self.watcher: InstructionWatcher | None = None
        self.globals: dict[memref.GlobalOp, View] = {}
        self.starting: dict[Core, Callable[[], object]] = {}
        """What each core will run in the next launch."""
        self._profilers: dict[type[Profiler], Any] = {}

    def core(self, number: int) -> Core:
        """Adds cores up to this one, if a launch is the first to need them."""
        first_reads = self.cores[0].first_reads
        self.cores += (Core(each, first_reads) for each in range(len(self.cores), number + 1))
        return self.cores[number]

    def launch(self) -> None:
        """Runs the `starting` cores together, to their ends."""
        from tilewright.interpreter.neuron.launches import Launch

        bodies, self.starting = self.starting, {}
        Launch(self).run(bodies)

    def profiler(self, kind: type[_Profiler]) -> _Profiler:
        """This run's one instance of a target's profiler."""
        if kind not in self._profilers:
            self._profilers[kind] = kind()
        return self._profilers[kind]

    def profile(self) -> Profile:
        if not self._profilers:
            raise TilewrightError(NOTHING_TO_TIME)
        if len(self._profilers) > 1:
            raise TilewrightError("ran several accelerators' instructions, expected one's to time")
        (profiler,) = self._profilers.values()
        return profiler.profile()
