"""A traced kernel: the `nki` level as plain records, with its loops rolled and its tiles planned.

The tracer makes one, and builds IR from it only when a pass or a printer asks. Liveness, the
allocator, the interpreter and the timing model all take these records directly, since an op costs
far more to build, verify and lower than its instruction does to run.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from math import prod
from typing import NamedTuple, TypeAlias

from tilewright.analysis.indices import Axis, Index, Quotient, Remainder
from tilewright.dialects.neuron.base import TileOp
from tilewright.dialects.neuron.options import CompilerOptions
from tilewright.dialects.neuron.ordering import UNORDERED, Ordering
from tilewright.dialects.neuron.ranges import RangeKind
from tilewright.dialects.neuron.rewrites import Rewrite
from tilewright.hardware.element_types import ElementType
from tilewright.hardware.neuron.addresses import Placement
from tilewright.hardware.neuron.generations import Generation
from tilewright.hardware.neuron.instructions import Engine, Instruction
from tilewright.hardware.neuron.isa.dma import DGE_MODES
from tilewright.hardware.neuron.tiles import Memory
from tilewright.support.diagnostics import Location


@dataclass(eq=False, slots=True)
class Allocation:
    """What a `memref.alloc` or an argument says. Each execution gives a new tensor."""

    name: str
    """As messages give it."""
    location: Location | None
    memory: Memory
    element_type: ElementType
    shape: tuple[int, ...]
    places: Sequence[Placement] = ()
    """Those that its executions take in turn, if the author chose them."""
    buffers: int | None = None
    """How many the author asks the allocator for."""
    alignment: int = 1
    contents: bytes | None = None
    """Those of a constant, as stored."""
    names: Sequence[str] = ()
    """What the author calls each of its executions, if those have addresses and names."""

    def name_of(self, execution: int) -> str:
        return self.names[execution % len(self.names)] if self.names else self.name

    @property
    def partition_bytes(self) -> int:
        return prod(self.shape[1:]) * self.element_type.size


class Release(NamedTuple):
    """Follows the last statement that uses a tensor."""

    allocation: Allocation


class Operand(NamedTuple):
    """A strided view. The offset and steps count its own elements in the flattened tensor."""

    allocation: Allocation
    element_type: ElementType
    offset: Index
    """In terms of the axes of the loops around it."""
    shape: tuple[int, ...]
    steps: tuple[int, ...]


@dataclass(eq=False, slots=True)
class Form:
    """What the calls of one instruction, from one line and with the same types, have in common."""

    op: type[TileOp]
    instruction: Instruction
    engine: Engine
    operand_names: Sequence[str]
    properties: Mapping[str, object]
    """Those of its op that are not at their defaults."""
    location: Location | None
    ordering: Ordering = UNORDERED
    rewrite: Rewrite | None = None

    @property
    def dge_mode(self) -> str:
        return DGE_MODES.get(getattr(self.instruction, "dge_mode", None), "unknown")


@dataclass(eq=False, slots=True)
class Call:
    form: Form
    operands: Sequence[Operand]

    def instruction(self) -> Instruction:
        return self.form.instruction

    def view(self, name: str) -> Operand:
        return self.operands[self.form.operand_names.index(name)]

    def operand(self, name: str) -> Allocation:
        return self.view(name).allocation


@dataclass(eq=False, slots=True)
class Loop:
    axis: Axis
    """Counts the iterations from 0."""
    values: range
    """Those of its variable."""
    variable: str | None
    location: Location | None
    is_launch: bool
    """Whether the variable is the core that runs the iteration."""
    body: Sequence["Statement"]
    kind: RangeKind | None = None


@dataclass(eq=False, slots=True)
class DeviceLoop:
    """A loop whose count is known only when it runs."""

    register: Allocation
    """It receives the loop's variable or, without bounds, stops the loop by holding 0."""
    bounds: Sequence[Allocation | int]
    """A start, an end and a step, or nothing. The first two may be registers."""
    location: Location | None
    body: Sequence["Statement"]


Statement: TypeAlias = Allocation | Release | Call | Loop | DeviceLoop


@dataclass(frozen=True)
class TracedFunction:
    name: str
    generation: Generation
    arguments: Sequence[Allocation]
    body: Sequence[Statement]
    results: Sequence[Allocation]
    start: Location
    """Where it is defined."""
    end: Location
    """Where it returns."""
    iteration: Callable[[Form, int, int], str | None] = lambda form, core, nth: None
    """` (at i = 2)` for a core's nth call of a form, with the loops that are not rolled too."""
    options: CompilerOptions = CompilerOptions()  # noqa: RUF009


def calls_in(statements: Sequence[Statement], trips: int = 1) -> Iterator[tuple[Call, int]]:
    """Each call, and how often it runs, with one pass of any loop on the device."""
    for statement in statements:
        if isinstance(statement, Call):
            yield statement, trips
        elif isinstance(statement, Loop):
            yield from calls_in(statement.body, trips * statement.axis.extent)
        elif isinstance(statement, DeviceLoop):
            yield from calls_in(statement.body, trips)


def has_device_loop(statements: Sequence[Statement]) -> bool:
    return any(
        isinstance(each, DeviceLoop) or (isinstance(each, Loop) and has_device_loop(each.body))
        for each in statements
    )


def is_continued(launch: Loop, statements: Sequence[Statement]) -> bool:
    """Whether a loop for later cores follows this one of `statements`, and so runs beside it."""
    rest = islice(statements, statements.index(launch) + 1, None)
    after = next((each for each in rest if not isinstance(each, Allocation | Release)), None)
    return isinstance(after, Loop) and after.is_launch and after.values.start >= launch.values.stop


def in_variables(index: Index, variables: Mapping[Axis, tuple[Index, int]]) -> Index:
    """From counts of iterations to the loops' own variables.

    `variables` has, for each loop, its variable less its first value, and its step.
    """
    result = Index(index.constant)
    for atom, factor in index.terms.items():
        if isinstance(atom, Axis):
            moved, step = variables[atom]
            result += moved // step * factor if factor % step else moved * (factor // step)
        elif isinstance(atom, Quotient | Remainder):
            quotient, remainder = divmod(in_variables(atom.operand, variables), atom.divisor)
            result += (quotient if isinstance(atom, Quotient) else remainder) * factor
        else:
            result += Index.of(atom) * factor
    return result
