"""What one instruction costs. docs/timing.md gives the source of each figure."""

from typing import NamedTuple

from tilewright.hardware.element_types import BF16, F16, F32, ElementType
from tilewright.hardware.mx.formats import MX_LANES
from tilewright.hardware.neuron.arithmetic import (
    Activation,
    Reciprocal,
    ScalarTensorTensor,
    TensorReduce,
    TensorScalar,
    TensorTensorScan,
)
from tilewright.hardware.neuron.generations import Generation
from tilewright.hardware.neuron.instructions import (
    Elementwise,
    Engine,
    Instruction,
    Memset,
    TensorCopy,
    TensorTensor,
)
from tilewright.hardware.neuron.matmul import (
    FLOAT32_PENALTY,
    PE_COLUMNS,
    PE_ROWS,
    Matmul,
    MatmulMode,
)
from tilewright.hardware.neuron.movement import Transpose
from tilewright.hardware.neuron.mx import QuantizeMx
from tilewright.hardware.neuron.pe_steps import ArrayLoad
from tilewright.hardware.neuron.speeds import (
    DMA_START_UP_NS,
    PARTITIONS_PER_DMA_ENGINE,
    SPEEDS,
)
from tilewright.hardware.neuron.tiles import Memory

LEAST_CYCLES = 64
"""What an instruction takes, however small its tiles."""

_LATENCY_CYCLES = {
    # AWS's compiler is reported to add 400. That the array's depth of them drain is a guess.
    Engine.TENSOR: (400 - PE_ROWS, PE_ROWS),
    # AWS gives about 100 for a dependent instruction, and measured 200 on Scalar. Halves: a guess.
    Engine.VECTOR: (50, 50),
    Engine.SCALAR: (100, 100),
    Engine.GPSIMD: (50, 50),
}
_COLUMNS_LOADED_PER_CYCLE = 4
_SUM_READ_OUT_CYCLES = 64
_PACKED = ("add", "subtract", "multiply")


class Cost(NamedTuple):
    """Modelled nanoseconds. The engine is busy for `execute`; a consumer waits for all three."""

    read_init: float
    execute: float
    write_drain: float

    @property
    def latency(self) -> float:
        return self.read_init + self.execute + self.write_drain


def engine_cost(engine: Engine, cycles: float, generation: Generation) -> Cost:
    """The cost of an instruction that keeps a compute engine busy for `cycles`."""
    clock, (read_init, write_drain) = SPEEDS[generation].gigahertz[engine], _LATENCY_CYCLES[engine]
    return Cost(read_init / clock, cycles / clock, write_drain / clock)


def matmul_cost(m: int, n: int, element_type: ElementType, generation: Generation) -> Cost:
    """The cost of an `[m, n]` result. K, the compression ratio and double_row do not change it."""
    cycles = max(min(LEAST_CYCLES, m), n) * (FLOAT32_PENALTY if element_type is F32 else 1)
    return engine_cost(Engine.TENSOR, cycles, generation)


def array_share(matmul: Matmul) -> float:
    """The share of the array's cells that do useful work while it executes."""
    streaming = matmul.n / max(min(LEAST_CYCLES, matmul.m), matmul.n)
    return matmul.moving.partitions / PE_ROWS * matmul.m / PE_COLUMNS * streaming


def dma_efficiency(run_bytes: int, generation: Generation) -> float:
    """The share of its sustained rate that a DMA engine reaches with runs of this length."""
    speeds = SPEEDS[generation]
    run_ns = speeds.descriptor_ns + run_bytes / speeds.link_bytes_per_ns
    return min(1, run_bytes / speeds.dma_bytes_per_ns / run_ns)


def dma_cost(
    partitions: int, partition_bytes: float, run_bytes: int, generation: Generation
) -> Cost:
    """The cost of moving `partition_bytes` for each partition, in contiguous runs of `run_bytes`.

    The DMA engines work side by side, each on its own partitions, one run after another.
    """
    rate = SPEEDS[generation].dma_bytes_per_ns * dma_efficiency(run_bytes, generation)
    share = min(partitions, PARTITIONS_PER_DMA_ENGINE) * partition_bytes
    return Cost(DMA_START_UP_NS, share / rate, 0)


def compute_cost(
    instruction: Instruction, engine: Engine, generation: Generation, is_contiguous: bool = True
) -> Cost:
    """The cost of any instruction but a DMA. `is_contiguous` is about each operand's free axes."""
    match instruction:
        case Matmul(m=m, n=n, working_type=element_type, mode=mode):
            return _multiply_cost(m, n, element_type, mode, generation)
        case Transpose(dst=dst, data=data) if engine is Engine.TENSOR:
            mode = MatmulMode(is_transpose=True)
            return _multiply_cost(
                dst.partitions, dst.free_size, data.element_type, mode, generation
            )
        case ArrayLoad(columns=columns):
            # It runs behind the previous multiply, whose least cycles allow for that.
            cost = engine_cost(engine, columns / _COLUMNS_LOADED_PER_CYCLE, generation)
            return Cost(cost.read_init, 0, cost.execute)
        case _:
            elements = max(tile.free_size for tile in instruction.tiles)
            rate = _elements_per_cycle(instruction, engine, generation, is_contiguous)
            reads_sum = isinstance(instruction, Activation) and instruction.reduce_res is not None
            cycles = max(LEAST_CYCLES, elements / rate) + _SUM_READ_OUT_CYCLES * reads_sum
            return engine_cost(engine, cycles, generation)


def _multiply_cost(
    m: int, n: int, element_type: ElementType, mode: MatmulMode, generation: Generation
) -> Cost:
    cost = matmul_cost(m, n, element_type, generation)
    has_shortcut = element_type is F32 and (
        mode.is_stationary_onezero
        or mode.is_moving_onezero
        or (mode.is_transpose and generation.has_exact_transpose)
    )
    parts = (2 if has_shortcut else 1) * (2 if mode.float32_pass else 1)
    return cost._replace(execute=cost.execute / parts)


def _elements_per_cycle(
    instruction: Instruction, engine: Engine, generation: Generation, is_contiguous: bool
) -> float:
    """In each partition. An instruction that is not named here takes one."""
    columns = instruction.columns if isinstance(instruction, Elementwise) else ()
    speeds, tiles = SPEEDS[generation], [t for t in instruction.tiles if t not in columns]
    types = {tile.element_type for tile in tiles}
    is_half = types <= {BF16, F16}
    is_fast = is_half and engine is Engine.VECTOR and speeds.has_fast_vector_modes
    match instruction:
        case TensorTensor() | ScalarTensorTensor():
            if any(tile.memory is Memory.PSUM for tile in tiles[1:]):
                return 1
            is_plain = isinstance(instruction, TensorTensor) and instruction.operator in _PACKED
            return (1 if is_plain and is_contiguous and types == {BF16} else 0.5) * (1 + is_fast)
        case TensorCopy() | TensorScalar() if is_fast:
            return 4 if is_contiguous and all(t.memory is Memory.SBUF for t in tiles) else 2
        case Memset(value=value):
            return 2 if is_half and value == 0 else 1
        case TensorReduce(operator=operator):
            return 2 if types == {BF16} and operator in ("add", "maximum") else 1
        case TensorTensorScan():
            return 1 / 2
        case QuantizeMx():
            return MX_LANES
        case Reciprocal():
            return 1 / 8
        case _:
            is_narrow = all(found.is_float and found.size <= F16.size for found in types)
            return 2 if is_narrow and engine is Engine.SCALAR and speeds.has_fast_scalar_mode else 1
