"""What every level decodes to: an instruction, and for each execution the views that it uses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import singledispatch
from typing import NamedTuple, TypeAlias

from tilewright.dialects.neuron.base import TileOp
from tilewright.hardware.neuron.generations import Generation
from tilewright.hardware.neuron.instructions import Engine, Instruction
from tilewright.hardware.neuron.psum import AccumulationFlag
from tilewright.interpreter.machine import Core
from tilewright.interpreter.memory import View
from tilewright.support.diagnostics import Location, TilewrightError


@dataclass(frozen=True, eq=False)
class Site:
    """What is known of an instruction before it runs."""

    instruction: Instruction
    generation: Generation
    location: Location | None
    op: TileOp
    engine: Engine


class GroupControl(NamedTuple):
    flag: AccumulationFlag
    zero_region: int


class Action(NamedTuple):
    """One execution of an instruction."""

    core: Core
    views: Sequence[View]
    """In the order of `Instruction.tiles`, and within bounds."""
    accumulation: GroupControl | bool | None = None
    """For a matmul: BIR's flags or, above BIR, `accumulate`."""


Consumer: TypeAlias = Callable[[Action], None]
"""One of the independent things that is done with an instruction's executions."""


@singledispatch
def arithmetic(instruction: Instruction, site: Site) -> Consumer:
    """What computes an instruction's values. Each is registered once, for all levels."""
    raise TilewrightError("has no meaning in the interpreter")
