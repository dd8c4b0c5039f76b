"""An instruction's modelled cost, from its operands' access patterns."""

from collections.abc import Sequence
from functools import lru_cache
from math import gcd
from typing import NamedTuple

from tilewright.analysis.footprints import operand_access
from tilewright.dialects.architecture import generation_of
from tilewright.dialects.neuron.base import TileOp
from tilewright.hardware.neuron.costs import Cost, compute_cost, dma_cost
from tilewright.hardware.neuron.generations import Generation
from tilewright.hardware.neuron.instructions import Engine, Instruction
from tilewright.hardware.neuron.isa.dma import Dma, DmaTranspose
from tilewright.hardware.neuron.isa.indirect_dma import (
    DmaGather,
    DmaGatherTranspose,
    DmaScatter,
    IndirectDma,
)
from tilewright.hardware.neuron.speeds import PARTITIONS_PER_DMA_ENGINE, SPEEDS, TRANSPOSING_SHARES
from tilewright.hardware.neuron.tiles import PARTITIONS, Tile
from tilewright.hardware.strides import Pair, coalesce, is_contiguous
from tilewright.support.locations import blaming


class Transfer(NamedTuple):
    cost: Cost
    partitions: int
    """How many the DMA's work is dealt out to."""
    run_bytes: int
    """How much it moves in one piece."""


def modelled_cost(op: TileOp) -> Cost:
    """The nanoseconds that one execution takes on the engine that will run it, with no waiting."""
    instruction, generation = op.instruction(), generation_of(op)
    with blaming(op):
        patterns = [operand_access(op, tile.name).pairs for tile in instruction.tiles]
    return instruction_cost(instruction, op.engine_that_runs(), tuple(patterns), generation)


@lru_cache(maxsize=4096)
def instruction_cost(
    instruction: Instruction,
    engine: Engine,
    patterns: tuple[tuple[Pair, ...], ...],
    generation: Generation,
) -> Cost:
    """`patterns` are in the order of its tiles."""
    if isinstance(instruction, Dma) and engine is Engine.DMA:
        return transfer(instruction, *patterns[:2], generation=generation).cost
    free = (pairs[1:] for pairs in patterns)
    is_dense = all(is_contiguous([p.step for p in f], [p.length for p in f]) for f in free)
    return compute_cost(instruction, engine, generation, is_dense)


def transfer(
    dma: Dma, dst: Sequence[Pair], src: Sequence[Pair], generation: Generation
) -> Transfer:
    sides = (dma.dst, dst), (dma.src, src)
    elements, size = dma.moved_elements, max(tile.element_type.size for tile, _ in sides)
    runs = _run(*sides[0], isinstance(dma, DmaScatter)), _run(*sides[1], isinstance(dma, DmaGather))
    # A transpose's two sides run along different axes, so neither cuts the other's runs.
    run = min(runs) if isinstance(dma, DmaTranspose | DmaGatherTranspose) else gcd(*runs)
    # Between tensors in HBM, the runs are dealt out to all the engines.
    dealt = min(PARTITIONS, elements // run * PARTITIONS_PER_DMA_ENGINE)
    partitions = next((pairs[0].length for tile, pairs in sides if tile.memory.is_on_chip), dealt)
    moved = elements * size * dma.passes(generation)
    cost = dma_cost(partitions, moved / partitions, run * size, generation)
    if isinstance(dma, IndirectDma):
        cost = cost._replace(read_init=cost.read_init + SPEEDS[generation].gather_start_up_ns)
    if isinstance(dma, DmaTranspose | DmaGatherTranspose):
        cost = cost._replace(execute=cost.execute / TRANSPOSING_SHARES[dma.src.memory])
    return Transfer(cost, partitions, run * size)


def _run(tile: Tile, pairs: Sequence[Pair], is_table: bool) -> int:
    """How many elements follow one another in memory, within a partition or a table's row."""
    step, length = coalesce(pairs[1:] if is_table or tile.memory.is_on_chip else pairs)[-1]
    return length if step == 1 else 1
