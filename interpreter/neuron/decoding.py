"""Finds the views that an op reaches, in the way of its level, and hands them to the consumers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import Any, TypeAlias, TypeVar

from xdsl.ir import SSAValue

from tilewright.analysis.accesses import Access, bir_access, penguin_access
from tilewright.analysis.indices import symbols_of
from tilewright.analysis.scalars import compile_constraints, compile_expression
from tilewright.dialects.architecture import generation_of
from tilewright.dialects.bir.base import BirOp
from tilewright.dialects.bir.matmult import MatmultOpBase, MatmultSparseOpBase
from tilewright.dialects.memrefs import element_type_of
from tilewright.dialects.neuron.base import TileOp
from tilewright.dialects.neuron.bounds import CheckBoundsBase
from tilewright.dialects.neuron.matmul import MatmulBase
from tilewright.dialects.neuron.properties import expression
from tilewright.dialects.penguin.base import PenguinOp
from tilewright.hardware.neuron.instructions import Instruction
from tilewright.hardware.neuron.isa.meetings import Meeting
from tilewright.hardware.neuron.matmul import check_compress_ratio
from tilewright.hardware.neuron.psum import AccumulationFlag, check_accumulation_flag
from tilewright.hardware.strides import check_bounds
from tilewright.interpreter.compiler import Compiler, Frame, Step, semantics
from tilewright.interpreter.memory import View
from tilewright.interpreter.neuron.actions import Action, GroupControl, Site
from tilewright.interpreter.neuron.checks import placement_checks
from tilewright.interpreter.neuron.execution import execute
from tilewright.interpreter.neuron.launches import meet
from tilewright.interpreter.neuron.pe_array import ArrayStep, through_array
from tilewright.interpreter.neuron.unwritten import Computation, computation_of
from tilewright.support.diagnostics import TilewrightError
from tilewright.support.locations import location_of

_Getter: TypeAlias = Callable[[Frame], View]
_Found = TypeVar("_Found")

_MOST_REMEMBERED = 4096


@semantics(TileOp)
def compile_instruction(op: TileOp, compiler: Compiler) -> Step:
    site, act = decode(op, compiler)
    instruction = site.instruction
    if isinstance(instruction, Meeting):
        return _meeting(act)
    apply = _computation(instruction)

    def step(frame: Frame) -> None:
        execute(instruction, act(frame), apply, frame.machine)
        frame.on_instruction()

    return step


def _meeting(act: Callable[[Frame], Action]) -> Step:
    def step(frame: Frame) -> None:
        meet(act(frame))
        frame.on_instruction()

    return step


def _computation(instruction: Instruction) -> Computation:
    return through_array if isinstance(instruction, ArrayStep) else computation_of(instruction)


def site_of(op: TileOp) -> Site:
    engine = op.engine_that_runs()
    return Site(op.instruction(), generation_of(op), location_of(op), engine, op.name, op)


def decode(op: TileOp, compiler: Compiler) -> tuple[Site, Callable[[Frame], Action]]:
    """The instruction, and a function that finds and checks the views of one execution."""
    site = site_of(op)
    getters = [_operand(op, tile.name, compiler) for tile in site.instruction.tiles]
    accumulation, check = compile_accumulation(op, compiler.slots), placement_checks(site)
    if isinstance(op, MatmultOpBase):
        accumulation = _remembered(accumulation, op.symbols, compiler)

    def act(frame: Frame) -> Action:
        action = Action(site, frame.core, [get(frame) for get in getters], accumulation(frame))
        check(action)
        return action

    return site, act


@semantics(CheckBoundsBase)
def compile_guard(op: CheckBoundsBase, compiler: Compiler) -> Step:
    first = compile_expression(expression(op.first), compiler.slots(op.symbols))
    what, span, extent = op.what.data, op.span.value.data, op.extent.value.data
    return lambda frame: check_bounds(what, first(frame), span, extent)


def _operand(op: TileOp, name: str, compiler: Compiler) -> _Getter:
    match op, name:
        case MatmultSparseOpBase(), "ifmap":
            return _fed_lanes(op, compiler)
        case BirOp(), _:
            return _access(name, bir_access(op, name), compiler)
        case PenguinOp(), _:
            return _access(name, penguin_access(op, name), compiler)
        case _:
            return itemgetter(compiler.slot(op.operand(name)))


def _access(name: str, access: Access, compiler: Compiler) -> _Getter:
    slot, offset = compiler.slot(access.tensor), compiler.index(access.offset)
    element_type, shape = element_type_of(access.element_type), access.shape
    steps = tuple(pair.step for pair in access.pairs)
    unproven = [(s, compiler.index(s.first)) for s in access.spans if not s.is_surely_in_bounds]

    def checked_offset(frame: Frame) -> int:
        for span, first in unproven:
            check_bounds(span.what, first(frame), span.length, span.extent)
        return offset(frame)

    symbols = symbols_of([access.offset, *(span.first for span, _ in unproven)])
    find_offset = _remembered(checked_offset, symbols, compiler)

    def get(frame: Frame) -> View:
        tensor: View = frame[slot]
        if not tensor.is_whole:
            raise TilewrightError(f"{name} is a view, expected a whole tensor")
        return View(tensor.buffer, element_type, find_offset(frame), shape, steps)

    return get


def _remembered(
    find: Callable[[Frame], _Found], symbols: Sequence[SSAValue], compiler: Compiler
) -> Callable[[Frame], _Found]:
    """For what depends on these integers alone. Inner loops give them the same values often."""
    key_of = itemgetter(*compiler.slots(symbols)) if symbols else type
    known: dict[Any, _Found] = {}

    def recall(frame: Frame) -> _Found:
        if (found := known.get(key := key_of(frame))) is None:
            if len(known) == _MOST_REMEMBERED:
                known.clear()
            found = known[key] = find(frame)
        return found

    return recall


def _fed_lanes(op: MatmultSparseOpBase, compiler: Compiler) -> _Getter:
    all_lanes = _access("ifmap", bir_access(op, "ifmap"), compiler)
    ratio = compile_expression(expression(op.compress_ratio), compiler.slots(op.symbols))

    def get(frame: Frame) -> View:
        view, fed = all_lanes(frame), ratio(frame)
        partitions, lanes, *free = view.shape
        if fed == lanes:
            return view
        check_compress_ratio(fed)
        if fed > lanes:
            raise TilewrightError(
                f"compress_ratio is {fed}, expected at most ifmap's {lanes} lanes"
            )
        return replace(view, shape=(partitions, fed, *free))

    return get


def compile_accumulation(
    op: TileOp, keys_of: Callable[[Sequence[SSAValue]], Sequence[Any]]
) -> Callable[[Any], GroupControl | bool | None]:
    """`Action.accumulation`, from whatever holds the op's symbols under these keys."""
    if not isinstance(op, MatmultOpBase):
        accumulate = op.instruction().accumulate if isinstance(op, MatmulBase) else None
        return lambda _: accumulate
    keys, zero_region = keys_of(op.symbols), op.psum_zero_region.value.data
    bits = [
        (bit.value, [compile_constraints(constraints, keys) for constraints in condition])
        for bit, condition in op.flag_conditions.items()
    ]

    def control(values: Any) -> GroupControl:
        flag = sum(bit for bit, tests in bits if any(test(values) for test in tests))
        check_accumulation_flag(flag)
        return GroupControl(AccumulationFlag(flag), zero_region)

    return control
