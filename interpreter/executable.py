"""A function, compiled and ready to run."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import count
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from xdsl.dialects import func, memref
from xdsl.ir import Operation

from tilewright.analysis.control import enclosing_loops
from tilewright.analysis.host_work import reachable_ops
from tilewright.analysis.indices import constant_range, trip_count
from tilewright.dialects.architecture import architecture_of
from tilewright.dialects.neuron.base import TileOp
from tilewright.hardware.neuron.instructions import Instruction
from tilewright.hardware.numerics import Array
from tilewright.hardware.sparsecore.generations import GENERATIONS as TPUS
from tilewright.interpreter.arguments import bind_arguments, check_argument_count
from tilewright.interpreter.compiler import Compiler, Frame, assign
from tilewright.interpreter.copy_on_write import LateWrites, late_writes
from tilewright.interpreter.machine import Machine
from tilewright.interpreter.memory import Buffer, View
from tilewright.interpreter.neuron.actions import Action
from tilewright.interpreter.neuron.packing_checks import PackingChecker
from tilewright.interpreter.neuron.timing.budget import Budget
from tilewright.interpreter.neuron.timing.profiler import TrainiumProfiler
from tilewright.interpreter.options import Allowance, raise_unless_allowed
from tilewright.interpreter.profile import Profile
from tilewright.interpreter.sparse_arguments import with_packed_arguments
from tilewright.support.collector import collector_paused
from tilewright.support.diagnostics import TilewrightError, located
from tilewright.support.limits import MAX_TIMED_INSTRUCTIONS
from tilewright.support.locations import blaming, location_of

if TYPE_CHECKING:
    from tilewright.interpreter.host.non_finite import HostWatcher
    from tilewright.interpreter.neuron.provenance import InstructionWatcher

Progress: TypeAlias = Callable[[int, int | None], None]
"""Is told how many instructions have run, and how many will if that is known."""

_KEPT_BYTES = 2**25 - 2**13
"""Just under the most that glibc will learn from."""


@dataclass(frozen=True)
class Outcome:
    """What a run leaves. Arrays hold decoded values."""

    results: tuple[Array | int | float, ...]
    arguments: Mapping[int, Array]
    """Each array argument, by position."""
    written: frozenset[int]
    """The positions of those that the run wrote to."""
    report: tuple[str, ...] = ()
    profile: Profile | None = None
    globals: Mapping[memref.GlobalOp, View] = field(default_factory=dict[memref.GlobalOp, View])
    """Those that the run wrote to."""
    late_writes: Callable[[Sequence[object]], LateWrites] = field(default=lambda _: {})
    """For some of the given arrays, what updates them with no copy in `arguments`."""


class _Loaded(Mapping[int, Array]):
    """Decodes an argument only if it is asked for."""

    def __init__(self, views: Mapping[int, View]) -> None:
        self._views = views

    def __getitem__(self, position: int) -> Array:
        return self._views[position].load()

    def __iter__(self) -> Iterator[int]:
        return iter(self._views)

    def __len__(self) -> int:
        return len(self._views)


class Code(NamedTuple):
    parameters: Sequence[int]
    """The slots of the arguments."""
    body: Callable[[Frame], Sequence[Any]]
    compiler: Compiler

    @staticmethod
    def of(function: func.FuncOp, compiler: Compiler) -> "Code":
        entry = function.body.blocks[0]
        return Code(compiler.slots(entry.args), compiler.block(entry), compiler)


class Executable:
    def __init__(self, function: func.FuncOp, compiler: Compiler | None = None) -> None:
        self.function = function
        self._compiler = compiler

    @cached_property
    def instruction_count(self) -> int | None:
        """At most how many instructions run, if the loops' bounds are constant."""
        total = 0
        for op in self.function.walk():
            if isinstance(op, TileOp):
                ranges = [constant_range(loop) for loop in enclosing_loops(op)]
                if None in ranges:
                    return None
                total += prod(trip_count(values) for values in ranges if values is not None)
        return total

    def instructions(self) -> Iterable[Instruction]:
        """The Trainium instructions that it may run."""
        return (op.instruction() for op in reachable_ops(self.function) if isinstance(op, TileOp))

    @cached_property
    def _code(self) -> Code:
        return Code.of(self.function, self._compiler or _compiler_for(self.function))

    def code_for(self, machine: Machine) -> Code:
        if machine.computes_values:
            return self._code
        from tilewright.interpreter.neuron.timing.without_values import timing_semantics

        overrides = timing_semantics(self.function, machine)
        return Code.of(self.function, Compiler(overrides)) if overrides else self._code

    def run(
        self,
        arguments: Sequence[object],
        progress: Progress | None = None,
        *,
        is_timed: bool = False,
        computes_values: bool = True,
        is_intermediate: bool = False,
        is_bit_exact: bool = False,
    ) -> Outcome:
        """Runs the function. The arrays that it is given are never changed.

        Without values, the outcome has no results and no arguments.
        """
        machine = Machine(is_timed, computes_values, is_intermediate, is_bit_exact)
        code, frame, returned = self.run_on(machine, arguments, progress)
        subject = f"@{self.function.sym_name.data} "
        with located(location_of(self.function), subject), collector_paused():
            profile = machine.profile() if is_timed else None
        if profile is not None:
            from tilewright.interpreter.neuron.timing.advice import with_host_work

            profile = with_host_work(profile, self.function)
        if not computes_values:
            return Outcome((), {}, frozenset(), tuple(machine.report), profile)
        views: dict[int, View] = {
            position: frame[slot]
            for position, slot in enumerate(code.parameters[: len(arguments)])
            if isinstance(frame[slot], View)
        }
        end = self.function.body.blocks[0].last_op or self.function
        with blaming(end):
            for view in views.values():
                view.buffer.check_not_overwritten()
        results = tuple(_results(returned, end))
        checked = {v.buffer for v in returned if isinstance(v, View) and v.fills_buffer}
        for view in [*views.values(), *machine.globals.values()]:
            if view.buffer not in checked and view.origins() is not None:
                _result(view, view.buffer.name, end)
        return Outcome(
            results,
            _Loaded(views),
            frozenset(p for p, view in views.items() if view.buffer.was_stored_to),
            tuple(machine.report),
            profile,
            {op: view for op, view in machine.globals.items() if view.buffer.was_stored_to},
            partial(late_writes, views),
        )

    def watch(
        self,
        arguments: Sequence[object],
        watcher: "InstructionWatcher",
        host: "HostWatcher | None" = None,
    ) -> Mapping[str, View]:
        """Runs the function under watchers, and gives its arrays as `result0`… and `arg0`….

        With `host`, a result that is a float comes as an array too.
        """
        machine, compiler = Machine(), Compiler()
        machine.watcher, watcher.iteration, compiler.watcher = watcher, self.iteration, host
        watched = Executable(self.function, compiler) if host else self
        code, frame, returned = watched.run_on(machine, arguments)
        if host and (end := self.function.body.blocks[0].last_op):
            pairs = zip(end.operands, returned, strict=True)
            returned = [host.as_view(v, x) if isinstance(x, float) else x for v, x in pairs]
        outputs = {f"result{i}": value for i, value in enumerate(returned)}
        outputs |= {f"arg{i}": frame[slot] for i, slot in enumerate(code.parameters)}
        return {name: value for name, value in outputs.items() if isinstance(value, View)}

    def iteration(self, action: Action, turn: int) -> str | None:
        """` (at i = 2)` for an instruction's nth execution, if more is known than its loops say."""
        return None

    def check_length(self, alternative: str = "") -> None:
        """For a run that follows every instruction."""
        if (self.instruction_count or 0) > MAX_TIMED_INSTRUCTIONS:
            raise TilewrightError(
                f"@{self.function.sym_name.data} runs up to {self.instruction_count:,} "
                f"instructions, expected at most {MAX_TIMED_INSTRUCTIONS:,} to follow one by one"
                + alternative,
                location_of(self.function),
            )

    def run_on(
        self, machine: Machine, arguments: Sequence[object], progress: Progress | None = None
    ) -> tuple[Code, Frame, Sequence[Any]]:
        """The code that ran, the frame that it leaves, and the values that it returns."""
        check_argument_count(self.function, len(arguments))
        if machine.is_timed and machine.computes_values:
            self.check_length(", or a run without values")
        arguments = with_packed_arguments(self.function, arguments, not machine.computes_values)
        code = self.code_for(machine)
        on_instruction = _counting(progress, self.instruction_count)
        budget = Budget(self.instruction_count or 0, location_of(self.function))
        if machine.is_timed and budget.is_binding:
            # Little of such a run is followed, so it has no progress to show.
            machine.profiler(TrainiumProfiler).budget, on_instruction = budget, budget.spend
        frame = Frame(code.compiler.slot_count, machine.cores[0], on_instruction, machine)
        frame.core.locate = partial(code.compiler.locate, frame)
        assign(frame, code.parameters, bound := bind_arguments(self.function, arguments, frame))
        machine.packing_checker = PackingChecker.of(arguments, bound)
        # Once glibc has freed a block this large, it keeps the pages of freed tiles for reuse.
        # Otherwise each iteration of a loop may hand them back, and fault them in again.
        np.empty(_KEPT_BYTES, np.uint8)
        # Overflow and NaN are results here, not events.
        with np.errstate(all="ignore"):
            returned = code.body(frame)
        for core in machine.cores:
            del core.locate  # It holds the frame, which holds the core.
        return code, frame, returned


def _results(returned: Sequence[Any], end: Operation) -> Iterator[Any]:
    """An array is copied only if the caller, the program or another result has it too."""
    taken = set[Buffer]()
    for position, value in enumerate(returned):
        if isinstance(value, View):
            values, buffer = _result(value, f"result {position}", end), value.buffer
            is_own = value.fills_buffer and not buffer.is_borrowed and buffer not in taken
            taken.add(buffer)
            value = values if is_own else np.array(values)
        yield value


def _result(view: View, name: str, end: Operation) -> Array:
    with blaming(end):
        view.prepare(name)
    try:
        with blaming(end):
            view.check_written(name)
    except TilewrightError as error:
        raise_unless_allowed(Allowance.UNWRITTEN, error)
        if (missing := view.unwritten()) is not None:
            view.fill_unwritten(missing, is_poison=False)
    return view.load()


def _counting(progress: Progress | None, total: int | None) -> Callable[[], object]:
    counted = count(1).__next__
    return counted if progress is None else lambda: progress(counted(), total)


def _compiler_for(function: func.FuncOp) -> Compiler:
    ops = (function.parent_op() or function).walk()
    if architecture_of(function) in TPUS or any(op.dialect_name() == "sparsecore" for op in ops):
        from tilewright.interpreter.sparsecore.compiler import TpuCompiler

        return TpuCompiler()
    return Compiler()
