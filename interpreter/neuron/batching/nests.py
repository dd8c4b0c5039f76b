"""A nest of loops with constant bounds, as a flat list of instructions, from IR or from a trace."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from math import lcm, prod
from typing import Any, NamedTuple, TypeAlias

from tilewright.analysis import traces
from tilewright.analysis.indices import Atom, trip_count
from tilewright.analysis.traces import Allocation, Call, Operand, Release
from tilewright.hardware.neuron.instructions import Instruction
from tilewright.hardware.neuron.isa.activation import Activation
from tilewright.hardware.neuron.isa.arithmetic import (
    Reciprocal,
    ScalarTensorTensor,
    TensorScalar,
    TensorTensor,
)
from tilewright.hardware.neuron.isa.copies import Memset, TensorCopy, Transpose
from tilewright.hardware.neuron.isa.dma import DmaCopy, DmaTranspose
from tilewright.hardware.neuron.isa.reductions import TensorReduce
from tilewright.hardware.neuron.matmul import PE_COLUMNS, Matmul, SparseMatmul
from tilewright.hardware.neuron.operators import VALID_RANGES
from tilewright.interpreter.neuron.actions import Consumer, GroupControl, Site
from tilewright.interpreter.neuron.checks import placement_checks
from tilewright.support.diagnostics import TilewrightError

Values: TypeAlias = Mapping[Any, Any]
"""The integer of each atom, and the buffer of each allocation."""
Guard: TypeAlias = Callable[[Values], object]
Accumulation: TypeAlias = Callable[[Values], GroupControl | bool | None]

FEWEST_MULTIPLY_ADDS = 2**28
"""Planning a batch takes a millisecond or two, and BLAS about six for this many."""
_USUAL_STATEMENTS = 64
"""Planning so many takes as long as that product."""
TRANSPOSES = (DmaTranspose, Transpose)
COPIES = (DmaCopy, TensorCopy, *TRANSPOSES)
_ROW_WISE = (Memset, TensorTensor, TensorScalar, ScalarTensorTensor, Reciprocal, TensorReduce)


class DeclinedError(TilewrightError):
    """The loop must run as it is written. No user sees this."""


class SequentialLoopError(DeclinedError):
    """This loop cannot be distributed: it carries a dependence, or its offsets are not linear."""

    def __init__(self, atom: Atom) -> None:
        super().__init__("has a loop that cannot be distributed")
        self.atom = atom


class Loop(NamedTuple):
    atom: Atom
    values: range


class Scope(NamedTuple):
    """What stands around an instruction or an allocation, within the nest."""

    loops: tuple[Loop, ...]
    guards: tuple[Guard, ...] = ()
    """The conditions of branches. Of the nest's loops, they depend only on the outermost."""

    def within(self, loop: Loop) -> "Scope":
        if not loop.values:
            raise DeclinedError("has a loop that never runs")
        return self._replace(loops=(*self.loops, loop))

    @property
    def trips(self) -> int:
        return prod(trip_count(loop.values) for loop in self.loops)


class Statement(NamedTuple):
    site: Site
    scope: Scope
    operands: Sequence[Operand]
    """In the order of `Instruction.tiles`. All lie within their tensors' bounds."""
    accumulation: Accumulation
    flag_atoms: Collection[Atom]
    """What `accumulation` depends on."""
    check: Consumer

    @property
    def multiply_adds(self) -> int:
        """Of one execution."""
        instruction = self.site.instruction
        return instruction.flops // 2 if isinstance(instruction, Matmul) else 0


class LocalTile(NamedTuple):
    original: Allocation
    """The program's own, of which unrolling makes copies."""
    scope: Scope
    period: int
    """After so many executions its addresses and names repeat; 0 if it has no address."""


@dataclass(eq=False)
class Nest:
    loop: Loop
    statements: list[Statement] = field(default_factory=list[Statement])
    tiles: dict[Allocation, LocalTile] = field(default_factory=dict[Allocation, LocalTile])

    @property
    def multiply_adds(self) -> int:
        return sum(each.multiply_adds * each.scope.trips for each in self.statements)

    @property
    def is_large(self) -> bool:
        return pays(self.multiply_adds, len(self.statements))

    def add_tile(self, tile: Allocation, scope: Scope) -> None:
        if not tile.memory.is_on_chip or tile.contents:
            raise DeclinedError("allocates what is no empty tile")
        self.tiles[tile] = LocalTile(tile, scope, lcm(len(tile.places), len(tile.names) or 1))

    def add_instruction(
        self,
        site: Site,
        scope: Scope,
        operands: Sequence[Operand],
        accumulation: Accumulation,
        flag_atoms: Collection[Atom] = (),
    ) -> None:
        if not _has_batched_form(site):
            raise DeclinedError("has an instruction that runs only alone")
        check = placement_checks(site)
        self.statements.append(Statement(site, scope, operands, accumulation, flag_atoms, check))


def pays(multiply_adds: float, statements: int) -> bool:
    """Whether a plan is worth making. A long one needs more work, in proportion."""
    return multiply_adds >= FEWEST_MULTIPLY_ADDS * max(1, statements / _USUAL_STATEMENTS)


def _has_batched_form(site: Site) -> bool:
    if type(instruction := site.instruction) is Activation:
        return not instruction.state or instruction.command == "reset_reduce"
    if isinstance(instruction, Transpose) and site.transposes_by_product:
        return False
    if not isinstance(instruction, Matmul):
        return type(instruction) in (*COPIES, *_ROW_WISE) and not instruction.state
    has_promise = instruction.is_stationary_onezero or instruction.is_moving_onezero
    is_plain = len(instruction.mode.columns) == PE_COLUMNS and not instruction.is_transpose
    return type(instruction) in (Matmul, SparseMatmul) and is_plain and not has_promise


def checks_values(instruction: Instruction) -> bool:
    """Whether one that has a batched form can still fail, or warn, after the rehearsal."""
    has_range = isinstance(instruction, Activation) and instruction.op in VALID_RANGES
    return has_range or isinstance(instruction, SparseMatmul)


def traced_nest(loop: traces.Loop, site_of: Callable[[Call], Site]) -> Nest | None:
    """None if the loop is too small, or of another form."""
    nest = Nest(Loop(loop.axis, range(loop.axis.extent)))

    def add(statement: traces.Statement, scope: Scope) -> None:
        if isinstance(statement, Call):
            instruction = (site := site_of(statement)).instruction
            operands = [statement.view(tile.name) for tile in instruction.tiles]
            accumulate = instruction.accumulate if isinstance(instruction, Matmul) else None
            nest.add_instruction(site, scope, operands, lambda _: accumulate)
        elif isinstance(statement, Allocation):
            nest.add_tile(statement, scope)
        elif isinstance(statement, traces.Loop) and not statement.is_launch:
            inner = scope.within(Loop(statement.axis, range(statement.axis.extent)))
            for each in statement.body:
                add(each, inner)
        elif not (isinstance(statement, Release) and statement.allocation in nest.tiles):
            raise DeclinedError("has another kind of statement")

    try:
        add(loop, Scope(()))
    except TilewrightError:
        return None
    return nest if nest.is_large else None
