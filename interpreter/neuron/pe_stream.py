"""The instructions that the Tensor engine executes, with their physical addresses."""

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType
from xdsl.ir import SSAValue
from xdsl.utils.hints import isa

from tilewright.analysis.host_work import reachable_ops, steering_ops
from tilewright.dialects.bir.base import BirOp
from tilewright.dialects.fixed_arguments import fixed_value
from tilewright.dialects.neuron.base import TileOp
from tilewright.dialects.sparse_arguments import given_arguments
from tilewright.hardware.element_types import F32
from tilewright.hardware.neuron.encoding import (
    DTYPE_CODES,
    FP32_MODES,
    Control,
    Descriptor,
    Opcode,
    PeInstruction,
    quadrant_group,
    wire_address,
)
from tilewright.hardware.neuron.instructions import Engine
from tilewright.hardware.neuron.matmul import MatmulMode
from tilewright.hardware.neuron.pe_steps import (
    ArrayLoad,
    ArrayTranspose,
    LoadScales,
    LoadTags,
    Multiply,
    MxMultiply,
    SparseMultiply,
)
from tilewright.hardware.neuron.psum import AccumulationFlag
from tilewright.hardware.neuron.rules import check_type
from tilewright.hardware.neuron.sparsity import LANE_BITS
from tilewright.hardware.neuron.tiles import MAX_PATTERN_COUNT, QUADRANT_PARTITIONS, Tile
from tilewright.hardware.strides import Pair, coalesce
from tilewright.interpreter.arguments import Deferred, describe_argument
from tilewright.interpreter.executable import Executable
from tilewright.interpreter.machine import Machine
from tilewright.interpreter.neuron.actions import GroupControl
from tilewright.interpreter.neuron.timing.budget import Budget
from tilewright.interpreter.neuron.timing.profiler import TrainiumProfiler
from tilewright.interpreter.neuron.timing.record import RecordedView, Work
from tilewright.interpreter.neuron.timing.repeats import Periods
from tilewright.support.diagnostics import TilewrightError, located
from tilewright.support.locations import location_of, op_error

_LOWER_FIRST = "add -p lower-to-pe"


def encoded_stream(function: func.FuncOp) -> bytes:
    """Runs the function without values, and encodes what the Tensor engine does."""
    instructions = [op for op in reachable_ops(function) if isinstance(op, TileOp)]
    if not instructions:
        raise op_error(function, f"has no Trainium instructions; {_LOWER_FIRST}")
    for op in instructions:
        if not isinstance(op, BirOp):
            raise op_error(op, f"is above the pe level; {_LOWER_FIRST}")
    machine = Machine(is_timed=True, computes_values=False)
    (executable := Executable(function)).check_length()
    executable.run_on(machine, _stand_ins(function))
    run = Periods(machine.profiler(TrainiumProfiler).record, Budget()).tree
    record = [work for work in run if work.site.engine is Engine.TENSOR]
    words: dict[Work, bytes] = {}
    for work in dict.fromkeys(record):
        with located(work.site.location, f"'{work.site.name}' op "):
            words[work] = _instruction(work).encode()
    return b"".join(map(words.__getitem__, record))


def _stand_ins(function: func.FuncOp) -> list[object]:
    """Arguments for a run whose stream does not depend on them."""
    steering = steering_ops(function)

    def stand_in(position: int, argument: SSAValue) -> object:
        shape = argument.type.get_shape() if isa(argument.type, MemRefType) else None
        is_open = shape is None or DYNAMIC_INDEX in shape
        if is_open and any(use.operation in steering for use in argument.uses):
            raise TilewrightError(
                f"the stream depends on {describe_argument(function, position)}, which is known "
                "only at run time; expected constant loop bounds and addresses",
                location_of(function),
            )
        if shape is None:
            return fixed_value(argument) or 0
        sizes = tuple(max(size, 0) for size in shape)
        return Deferred(sizes, lambda: np.zeros(sizes, np.uint8))

    return [
        stand_in(position, argument) for position, argument in enumerate(given_arguments(function))
    ]


def _instruction(work: Work) -> PeInstruction:
    match step := work.site.instruction:
        case LoadScales() | MxMultiply():
            raise TilewrightError("has no encoding: that of the MX instructions is not known")
        case ArrayLoad():
            check_type(step.src, list(DTYPE_CODES), work.site.generation)
            return _load(step, *work.operands)
        case Multiply():
            assert isinstance(work.accumulation, GroupControl)
            return _multiply(step, work.accumulation, *work.operands)
        case ArrayTranspose():
            check_type(step.data, list(DTYPE_CODES), work.site.generation)
            identity = Descriptor.of("ifmap", 0, [Pair(1, step.data.partitions)], 3)
            single = GroupControl(AccumulationFlag.START | AccumulationFlag.STOP, 0)
            control = _control(step.data, step.dst, MatmulMode(), single)
            return PeInstruction(Opcode.MATMULT, identity, control, _result(*work.operands))
        case _:
            raise TilewrightError(f"is above the pe level; {_LOWER_FIRST}")


def _load(load: ArrayLoad, operand: RecordedView) -> PeInstruction:
    tile, mode = load.src, load.mode
    if isinstance(load, LoadTags):
        opcode, modes = (
            Opcode.LOAD_TAGS,
            (mode.rows.start // QUADRANT_PARTITIONS << LANE_BITS, 0, 0),
        )
        source = Descriptor.of(tile.name, _address(operand), _merged(operand.pairs[1:]), 3, 0)
    else:
        # The array is filled last column first.
        kept = 2 if mode.double_row else 1
        columns = _merged(operand.pairs[kept:])
        last = sum(step * (length - 1) for step, length in columns) * operand.element_size
        pairs = [*operand.pairs[1:kept], *(Pair(-step, length) for step, length in columns)]
        opcode, source = (
            Opcode.LOAD_WEIGHTS,
            Descriptor.of(tile.name, _address(operand) + last, pairs, 3),
        )
        modes = (FP32_MODES.get(tile.element_type, 0), int(mode.is_transpose), int(mode.double_row))
    groups = quadrant_group(mode.rows), quadrant_group(mode.columns)
    sizes = (tile.partitions, load.columns)
    control = Control(DTYPE_CODES[tile.element_type], *modes, *sizes, 0, *groups, 0)
    return PeInstruction(opcode, source, control)


def _multiply(
    step: Multiply, group: GroupControl, dst: RecordedView, moving: RecordedView
) -> PeInstruction:
    kept = step.moving_contraction_rank
    opcode, pairs = Opcode.MATMULT, _merged(moving.pairs[kept:])
    if isinstance(step, SparseMultiply):
        # The ratio has no field of its own: it is the count of the outermost axis.
        opcode, pairs = Opcode.MATMULT_SPARSE, [Pair(1, 1)] * (3 - len(pairs)) + pairs
    pairs = [*moving.pairs[1:kept], *pairs]
    source = Descriptor.of(step.moving.name, _address(moving), pairs, opcode.source_rank)
    control = _control(step.moving, step.dst, step.mode, group, step.float32_pass)
    return PeInstruction(opcode, source, control, _result(dst))


def _control(
    moving: Tile, dst: Tile, mode: MatmulMode, group: GroupControl, float32_pass: int = 0
) -> Control:
    return Control(
        dtype=DTYPE_CODES[moving.element_type],
        fp32_mode=FP32_MODES.get(F32 if float32_pass else moving.element_type, 0),
        out_dtype=0 if dst.element_type is F32 else DTYPE_CODES[dst.element_type],
        perf_opt=int(mode.double_row),
        active_rows=moving.partitions,
        active_columns=dst.partitions,
        accumulation_flag=group.flag.value,
        row_group=quadrant_group(mode.rows),
        column_group=quadrant_group(mode.columns),
        psum_zero_region=group.zero_region,
    )


def _result(dst: RecordedView) -> Descriptor:
    return Descriptor.of("dst", _address(dst), _merged(dst.pairs[1:]), 3)


def _merged(pairs: tuple[Pair, ...]) -> list[Pair]:
    return [pair for pair in coalesce(pairs, MAX_PATTERN_COUNT) if pair.length > 1]


def _address(operand: RecordedView) -> int:
    if operand.home.place is None:
        raise TilewrightError(f"uses {operand.home.name}, which has no address; {_LOWER_FIRST}")
    return wire_address(operand.home.memory, *operand.start)
