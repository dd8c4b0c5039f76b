"""A function, compiled and ready to run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from math import prod
from typing import TypeAlias

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Attribute, SSAValue
from xdsl.utils.hints import isa

from tilewright.analysis.control import enclosing_loops
from tilewright.analysis.indices import constant_range, trip_count
from tilewright.dialects.memrefs import element_type_of, memory_of, name_of
from tilewright.dialects.neuron.base import TileOp
from tilewright.hardware.numerics import Array
from tilewright.interpreter.arguments import array_argument, scalar_argument
from tilewright.interpreter.compiler import Compiler, Frame
from tilewright.interpreter.machine import Core, Machine
from tilewright.interpreter.memory import View
from tilewright.interpreter.profile import Profile
from tilewright.support.diagnostics import TilewrightError, located
from tilewright.support.locations import blaming, location_of

Progress: TypeAlias = Callable[[int, int | None], None]
"""Is told how many instructions have run, and how many will if that is known."""


@dataclass(frozen=True)
class Outcome:
    """What a run leaves. Arrays hold decoded values."""

    results: tuple[Array | int | float, ...]
    arguments: dict[int, Array]
    """Each array argument, by position."""
    written: frozenset[int]
    """The positions of those that the run wrote to."""
    report: tuple[str, ...] = ()
    profile: Profile | None = None


class Executable:
    def __init__(self, function: func.FuncOp) -> None:
        self.function = function
        compiler = Compiler()
        entry = function.body.blocks[0]
        self._parameters = compiler.slots(entry.args)
        self._body = compiler.block(entry)
        self._slot_count = compiler.slot_count
        self._instruction_count = _count_instructions(function)

    def run(
        self,
        arguments: Sequence[object],
        progress: Progress | None = None,
        *,
        is_timed: bool = False,
        computes_values: bool = True,
        is_intermediate: bool = False,
    ) -> Outcome:
        """Runs the function. The arrays that it is given are never changed."""
        check_argument_count(self.function, len(arguments))
        executed = count(1)

        def on_instruction() -> None:
            if progress is not None:
                progress(next(executed), self._instruction_count)

        machine = Machine(1, is_timed, computes_values, is_intermediate)
        frame = Frame(self._slot_count, machine.cores[0], on_instruction, machine)
        # One array given for two arguments of one type is one buffer.
        bound: dict[tuple[int, Attribute], View | int | float] = {}
        for position, (parameter, given) in enumerate(
            zip(self.function.args, arguments, strict=True)
        ):
            if (key := (id(given), parameter.type)) not in bound:
                subject = f"{describe_argument(self.function, position)} "
                with located(location_of(self.function), subject):
                    bound[key] = _bind(parameter, given, frame.core)
            frame[self._parameters[position]] = bound[key]
        views: dict[int, View] = {
            position: frame[slot]
            for position, slot in enumerate(self._parameters)
            if isinstance(frame[slot], View)
        }
        # Overflow and NaN are results here, not events.
        with np.errstate(all="ignore"):
            returned = self._body(frame)
        with blaming(self.function.body.blocks[0].last_op or self.function):
            results = tuple(
                value.read(f"result {position}") if isinstance(value, View) else value
                for position, value in enumerate(returned)
            )
        with located(location_of(self.function), f"@{self.function.sym_name.data} "):
            profile = machine.profile() if is_timed else None
        return Outcome(
            results,
            {position: view.load() for position, view in views.items()},
            frozenset(position for position, view in views.items() if view.buffer.was_stored_to),
            tuple(machine.report),
            profile,
        )


def describe_argument(function: func.FuncOp, position: int) -> str:
    name = function.args[position].name_hint
    return f"argument {position}{f' (%{name})' if name else ''} of @{function.sym_name.data}"


def check_argument_count(function: func.FuncOp, given: int) -> None:
    if given != len(function.args):
        raise TilewrightError(
            f"@{function.sym_name.data} is given {given} arguments, expected {len(function.args)}",
            location_of(function),
        )


def _bind(parameter: SSAValue, given: object, core: Core) -> View | int | float:
    if not isa(declared := parameter.type, MemRefType):
        return scalar_argument(given, declared)
    values, element_type = array_argument(given, declared), element_type_of(declared.element_type)
    return core.allocate(
        name_of(parameter), memory_of(declared), element_type, values.shape, values
    )


def _count_instructions(function: func.FuncOp) -> int | None:
    """At most how many instructions run, if the loops' bounds are constant."""
    total = 0
    for op in function.walk():
        if isinstance(op, TileOp):
            ranges = [constant_range(loop) for loop in enclosing_loops(op)]
            if None in ranges:
                return None
            total += prod(trip_count(values) for values in ranges if values is not None)
    return total
