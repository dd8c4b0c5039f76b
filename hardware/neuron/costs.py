"""What one instruction costs. docs/timing.md gives the source of each figure."""

from typing import NamedTuple

from tilewright.hardware.element_types import BF16, F16, F32, ElementType
from tilewright.hardware.neuron.generations import Generation
from tilewright.hardware.neuron.instructions import (
    Engine,
    Instruction,
    Memset,
    TensorCopy,
    TensorTensor,
)
from tilewright.hardware.neuron.matmul import PE_ROWS, Matmul
from tilewright.hardware.neuron.speeds import (
    DMA_START_UP_NS,
    PARTITIONS_PER_DMA_ENGINE,
    SPEEDS,
)
from tilewright.hardware.neuron.tiles import Memory

FLOAT32_PENALTY = 4
"""A float32 matmul's cycles over any other's. It has nothing to do with the compression ratio."""

_LEAST_CYCLES = 64
_LATENCY_CYCLES = {
    # AWS's compiler is reported to add 400. That the array's depth of them drain is a guess.
    Engine.TENSOR: (400 - PE_ROWS, PE_ROWS),
    # AWS gives about 100 for a dependent instruction, and measured 200 on Scalar. Halves: a guess.
    Engine.VECTOR: (50, 50),
    Engine.SCALAR: (100, 100),
    Engine.GPSIMD: (50, 50),
}
_PACKED_OPERATORS = ("add", "subtract", "multiply")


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
    cycles = max(min(_LEAST_CYCLES, m), n) * (FLOAT32_PENALTY if element_type is F32 else 1)
    return engine_cost(Engine.TENSOR, cycles, generation)


def dma_cost(partitions: int, partition_bytes: int, run_bytes: int, generation: Generation) -> Cost:
    """The cost of moving `partition_bytes` for each partition, in contiguous runs of `run_bytes`.

    The DMA engines work side by side, each on its own partitions, one run after another.
    """
    speeds = SPEEDS[generation]
    runs = min(partitions, PARTITIONS_PER_DMA_ENGINE) * partition_bytes / run_bytes
    each = max(
        run_bytes / speeds.dma_bytes_per_ns,
        speeds.descriptor_ns + run_bytes / speeds.link_bytes_per_ns,
    )
    return Cost(DMA_START_UP_NS, runs * each, 0)


def compute_cost(
    instruction: Instruction, engine: Engine, generation: Generation, is_contiguous: bool = True
) -> Cost:
    """The cost of any instruction but a DMA. `is_contiguous` is about each operand's free axes."""
    if isinstance(instruction, Matmul):
        return _matmul_cost(instruction, generation)
    elements = max(tile.free_size for tile in instruction.tiles)
    rate = _elements_per_cycle(instruction, engine, generation, is_contiguous)
    return engine_cost(engine, max(_LEAST_CYCLES, elements / rate), generation)


def _matmul_cost(matmul: Matmul, generation: Generation) -> Cost:
    cost, mode = matmul_cost(matmul.m, matmul.n, matmul.working_type, generation), matmul.mode
    has_shortcut = (
        mode.is_stationary_onezero
        or mode.is_moving_onezero
        or (mode.is_transpose and generation.has_exact_transpose)
    )
    if has_shortcut and matmul.working_type is F32:
        return cost._replace(execute=cost.execute / 2)
    return cost


def _elements_per_cycle(
    instruction: Instruction, engine: Engine, generation: Generation, is_contiguous: bool
) -> float:
    """In each partition."""
    speeds, tiles = SPEEDS[generation], instruction.tiles
    types = {tile.element_type for tile in tiles}
    is_half = types <= {BF16, F16}
    is_fast = is_half and engine is Engine.VECTOR and speeds.has_fast_vector_modes
    match instruction:
        case TensorTensor(operator=operator, inputs=inputs):
            is_packed = types == {BF16} and is_contiguous and operator in _PACKED_OPERATORS
            if any(tile.memory is Memory.PSUM for tile in inputs):
                return 1
            return (1 if is_packed else 0.5) * (2 if is_fast else 1)
        case Memset(value=value):
            return 2 if is_half and value == 0 else 1
        case TensorCopy() if is_fast:
            return 4 if is_contiguous and all(t.memory is Memory.SBUF for t in tiles) else 2
        case _:
            is_narrow = all(found.is_float and found.size <= F16.size for found in types)
            return 2 if is_narrow and engine is Engine.SCALAR and speeds.has_fast_scalar_mode else 1
