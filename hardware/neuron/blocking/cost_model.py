"""What a blocking costs in time, traffic and SBUF, in closed form.

A phase runs from one load of the held operand to the next. It takes as long as the busier of DMA
and compute, plus the latency that spare buffers cannot hide. Phases of one shape are costed once,
so the work does not grow with the matrices. Issuing DMAs costs nothing, since a generated kernel
has the descriptors of its small ones made ahead of time.
"""

from collections.abc import Sequence
from functools import cache
from itertools import product as combinations
from math import prod
from typing import NamedTuple, TypeVar

from tilewright.hardware.element_types import E8M0, F32, ElementType
from tilewright.hardware.mx.formats import MX_FORMATS, MX_LANES
from tilewright.hardware.mx.layout import CHUNK_DEPTH, QUADRANT_SCALES, even
from tilewright.hardware.neuron.addresses import capacity
from tilewright.hardware.neuron.blocking.schedule import (
    Blocking,
    GemmOperand,
    GemmProblem,
    HbmLayout,
    Loading,
    MxGemmProblem,
    pieces,
)
from tilewright.hardware.neuron.costs import dma_cost, engine_cost, matmul_cost
from tilewright.hardware.neuron.instructions import Engine
from tilewright.hardware.neuron.speeds import (
    DMA_START_UP_NS,
    LEAST_CYCLES,
    SPEEDS,
    TRANSPOSING_SHARES,
)
from tilewright.hardware.neuron.tiles import PARTITIONS, QUADRANT_PARTITIONS, Memory
from tilewright.hardware.tiling import ceil_divide

_MOST_BUFFERS = 8
_TRANSPOSE_BANKS = 4
_TENSOR_SHARE = 3
"""Of shared transposes, the Tensor engine takes one in so many."""
_SPARE_TEMPORARIES = 4
"""For the copies that widen an epilogue's inputs."""

_Item = TypeVar("_Item")


class Work(NamedTuple):
    """Nanoseconds on each engine."""

    dma: float = 0
    tensor: float = 0
    vector: float = 0
    hbm_bytes: int = 0

    def plus(self, other: "Work", times: int = 1) -> "Work":
        return Work(
            self.dma + times * other.dma,
            self.tensor + times * other.tensor,
            self.vector + times * other.vector,
            self.hbm_bytes + times * other.hbm_bytes,
        )

    @property
    def compute(self) -> float:
        return max(self.tensor, self.vector)


class Estimate(NamedTuple):
    time_ns: float
    hbm_bytes: int
    copies: int
    """How many times ragged edges make the kernel spell out its innermost loops."""


class _Phase(NamedTuple):
    """From one load of the held operand to the next."""

    time_ns: float
    start_ns: float
    """What it takes more, when there is no phase before it to overlap with."""
    hbm_bytes: int
    slack_ns: float
    """How long the DMA engines are idle in it or, if negative, the others are."""


def is_transposed_by_dma(operand: GemmOperand, loading: Loading) -> bool:
    """A transposing DMA cannot cast, and takes elements of two or four bytes.

    A ragged tile of K is left to the Tensor engine, since its runs would be short.
    """
    found = operand.matrix.element_type
    is_able = found is operand.tile_type and found.size in (2, 4)
    is_asked = loading in (Loading.DMA_TRANSPOSE, Loading.SHARED_TRANSPOSE)
    return is_asked and operand.needs_transpose and is_able


def tiles_by_dma(operand: GemmOperand, loading: Loading, whole_tiles: int) -> int:
    """How many of a block's whole tiles of K the DMA engines transpose: the first ones."""
    if not is_transposed_by_dma(operand, loading):
        return 0
    is_shared = loading is Loading.SHARED_TRANSPOSE and operand.width >= PARTITIONS
    return whole_tiles - is_shared * (whole_tiles // _TENSOR_SHARE)


class CostModel:
    """For one product, one choice of the held operand and one way of loading."""

    def __init__(self, product: GemmProblem, holds_stationary: bool, loading: Loading) -> None:
        self._product, self._holds_stationary, self._loading = product, holds_stationary, loading
        self._held, self._streamed = self._by_role(product.stationary, product.moving)
        self._generation = product.generation
        self.room = capacity(Memory.SBUF, product.generation)
        self._load, self._strip = cache(self._load_work), cache(self._strip_work)
        self._tile_bytes, self._moved = cache(self._count_tile_bytes), cache(self._transfer)
        self._matmul_ns, self._vector_ns = cache(self._time_matmul), cache(self._time_vector)

    def _by_role(self, stationary: _Item, moving: _Item) -> tuple[_Item, _Item]:
        """The held one's and the streamed one's. Applied twice, it gives back what it was given."""
        return (stationary, moving) if self._holds_stationary else (moving, stationary)

    def sbuf_bytes(self, blocking: Blocking, held_buffers: int = 1) -> int:
        """In a partition, with two buffers for whatever is streamed."""
        m, n, k, strip, _, _ = blocking
        total = self._tile_bytes(m if self._holds_stationary else n, k, strip, held_buffers)
        if k < self._product.k:
            total += ceil_divide(m, self._product.tile_m) * n * F32.size
        return total

    def _count_tile_bytes(self, held: int, k: int, strip: int, held_buffers: int) -> int:
        """All but the partial sums."""
        product, (rows, columns) = self._product, self._by_role(held, strip)
        steps = product.epilogue_steps + (k < product.k)  # Adding the partial sums is one more.
        temporaries = min(steps - 1, product.live_values + _SPARE_TEMPORARIES)
        total = 2 * max(temporaries, 0) * product.tile_n * F32.size
        total += self._operand_bytes(self._held, held, k, held_buffers)
        total += self._operand_bytes(self._streamed, strip, k, 2)
        for matrix in (product.output, *product.extras):
            total += self._epilogue_bytes(matrix, rows, columns)
        return total

    def _epilogue_bytes(self, matrix: HbmLayout, rows: int, columns: int) -> int:
        if self._product.interleaves_rows and matrix is self._product.output:
            columns *= rows // self._product.tile_m + 1
        return 2 * (columns * matrix.element_type.size if matrix.column_step else F32.size)

    def _operand_bytes(self, operand: GemmOperand, width: int, depth: int, buffers: int) -> int:
        elements = buffers * ceil_divide(depth, self._product.tile_k) * width
        if operand.needs_transpose:
            tile_k = self._product.tile_k
            elements += 2 * (depth - tile_k * tiles_by_dma(operand, self._loading, depth // tile_k))
        return elements * operand.tile_type.size

    def has_spare(self, blocking: Blocking) -> bool:
        """Whether the next held block can be loaded while this one is in use."""
        return self.sbuf_bytes(blocking, held_buffers=2) <= self.room

    def least_ns(self) -> float:
        """What no blocking can beat: the busiest engine's work, with everything in one block."""
        held, streamed, k = self._held.width, self._streamed.width, self._product.k
        work = self._load(self._held, held, k).plus(self._strip(held, streamed, k, True, False))
        return self._product.batches * max(work.dma, work.tensor)

    def estimate(self, blocking: Blocking) -> Estimate:
        product = self._product
        held_block, streamed_block = self._by_role(blocking.m, blocking.n)
        has_spare = self.has_spare(blocking)
        earlier = ceil_divide(product.k, blocking.k) - 1
        depths = [(earlier, blocking.k, False), (1, product.k - earlier * blocking.k, True)]
        sides = pieces(self._streamed.width, streamed_block), pieces(self._held.width, held_block)
        time, traffic, copies = self._drain(blocking), 0, 0
        for (streamed_count, streamed), (held_count, held) in combinations(*sides):
            strips = pieces(streamed, blocking.strip)
            phases = [
                (count, self._phase(held, strips, depth, is_last, earlier > 0, has_spare))
                for count, depth, is_last in depths
                if count
            ]
            # Each copy of the loops has tiles of its own, which wait for the last copy's memory.
            starts = product.batches * streamed_count if len(sides[1]) > 1 else 1
            time += max(starts, product.batches * (len(sides[0]) > 1)) * phases[0][1].start_ns
            for count, phase in phases:
                times = product.batches * streamed_count * held_count * count
                time, traffic = time + times * phase.time_ns, traffic + times * phase.hbm_bytes
            if has_spare and earlier and held_count > 1:
                # The last phase has the stores, and its DMAs may spread into the phases around it.
                ahead = min(
                    phases[0][1].slack_ns, -phases[-1][1].slack_ns, self._ahead(held, blocking)
                )
                time -= product.batches * streamed_count * held_count * max(ahead, 0)
            copies += len(strips)
        return Estimate(time, traffic, copies)

    def _ahead(self, held: int, blocking: Blocking) -> float:
        """The load for which the spare buffer has room."""
        return self._load(self._held, held, blocking.k).dma

    def _phase(
        self,
        held: int,
        strips: Sequence[tuple[int, int]],
        depth: int,
        is_last: bool,
        has_partials: bool,
        has_spare: bool,
    ) -> _Phase:
        count, width = strips[0]
        load, is_paced = self._held_load(held, depth, has_spare)
        strip = self._strip(held, width, depth, is_last, has_partials)
        work, computing = load.plus(strip, count), strip.compute
        for times, rest in strips[1:]:
            work = work.plus(self._strip(held, rest, depth, is_last, has_partials), times)
        buffers, arrival = _buffers(strip.dma), self._load(self._streamed, width, depth).dma
        # The first strip waits behind the held block, which a spare lets the phase before load.
        transposing = 0 if is_transposed_by_dma(self._held, self._loading) else load.tensor
        wait = DMA_START_UP_NS + max(load.dma + arrival - transposing, 0)
        if self._loading is Loading.VECTOR_TRANSPOSE:
            # The first strip's matmuls follow the held block's transposes.
            is_paced, wait = False, wait + max(load.vector - strip.tensor, 0) + strip.vector
        hidden = min(wait, work.compute) if has_spare else 0
        if is_paced:
            # Its loads keep pace with its transposes, which the Tensor engine's time includes.
            wait, hidden = DMA_START_UP_NS + arrival, 0
        ragged = (DMA_START_UP_NS + arrival) * (len(strips) - 1)
        # A strip's buffer is taken from when its load is issued until its last use.
        turns = count * (DMA_START_UP_NS + strip.dma + computing) / buffers
        busy = max(work.compute + wait - hidden + ragged, turns)
        moving = work.dma + (0 if has_spare else DMA_START_UP_NS + computing) + ragged
        alone = max(busy + hidden, work.dma + DMA_START_UP_NS + computing + ragged)
        return _Phase(time := max(busy, moving), alone - time, work.hbm_bytes, busy - moving)

    def _held_load(self, width: int, depth: int, has_spare: bool) -> tuple[Work, bool]:
        """And whether it waits for transposes to free its buffers."""
        is_paced = self._held.needs_transpose and not is_transposed_by_dma(
            self._held, self._loading
        )
        return self._load(self._held, width, depth), is_paced

    def _drain(self, blocking: Blocking) -> float:
        """The last store."""
        held = self._by_role(blocking.m, blocking.n)[0]
        return DMA_START_UP_NS + self._last_store_ns(*self._by_role(held, blocking.strip))

    def _last_store_ns(self, rows: int, columns: int) -> float:
        product = self._product
        rows = rows if product.interleaves_rows else product.tile_m
        return self._epilogue_work(product.output, rows, columns, is_output=True).dma

    def _strip_work(
        self, held: int, width: int, depth: int, is_last: bool, has_partials: bool
    ) -> Work:
        product, (m, n) = self._product, self._by_role(held, width)
        work = self._load(self._streamed, width, depth)
        whole, rest = divmod(depth, product.tile_k)
        matmuls = ceil_divide(whole, product.tiles_per_matmul) + bool(rest)
        steps = max(product.epilogue_steps + has_partials, 1) if is_last else 1
        engines = 1 + (product.shares_readout and n > product.tile_n)
        if engines == steps == 1 and not (product.epilogue_steps or has_partials):
            clocks = SPEEDS[self._generation].gigahertz  # Scalar does a plain copy.
            engines = clocks[Engine.SCALAR] / clocks[Engine.VECTOR]
        for row_count, rows in pieces(m, product.tile_m):
            for column_count, columns in pieces(n, product.tile_n):
                tensor = matmuls * self._matmul_ns(rows, columns, product.moving.tile_type)
                tile = Work(0, tensor, steps * self._vector_ns(columns) / engines)
                work = work.plus(tile, row_count * column_count)
        for number, matrix in enumerate((product.output, *product.extras) if is_last else ()):
            work = work.plus(self._epilogue_work(matrix, m, n, is_output=not number))
        return work

    def _epilogue_work(self, matrix: HbmLayout, rows: int, columns: int, is_output: bool) -> Work:
        """Moving this much of the result, or of an input of the epilogue."""
        work, tile_m = Work(), self._product.tile_m
        if is_output and self._product.interleaves_rows and rows >= tile_m:
            work, rows = self._moved(matrix, tile_m, rows // tile_m * columns), rows % tile_m
        for count, height in pieces(rows, tile_m) if matrix.row_step else ():
            work = work.plus(
                self._moved(matrix, height, columns if matrix.column_step else 1), count
            )
        return work

    def _load_work(self, operand: GemmOperand, width: int, depth: int) -> Work:
        matrix, tile_k, tile_type = operand.matrix, self._product.tile_k, operand.tile_type
        work = Work()
        if count := tiles_by_dma(operand, self._loading, depth // tile_k):
            depth -= count * tile_k
            run = width * tile_k if matrix.column_step == tile_k else count * tile_k
            work = self._dma(matrix, tile_k, count * width, run)
            work = work._replace(dma=work.dma / TRANSPOSING_SHARES[Memory.HBM])
            return work.plus(self._transposed_load(operand, width, depth)) if depth else work
        if operand.needs_transpose:
            return self._transposed_load(operand, width, depth)
        for count, rows in pieces(depth, tile_k):
            if self._loading is Loading.INTERLEAVED:
                is_dense = matrix.row_step == width and (width == 1 or matrix.column_step == 1)
                run = count * width if is_dense else _run(matrix, width)
                work = work.plus(self._dma(matrix, rows, count * width, run, tile_type))
            else:
                work = work.plus(self._transfer(matrix, rows, width, tile_type), count)
        return work

    def _transposed_load(self, operand: GemmOperand, width: int, depth: int) -> Work:
        work = Work()
        for count, rows in pieces(width, PARTITIONS):
            work = work.plus(self._transposing_work(operand, rows, depth), count)
        if self._loading is Loading.VECTOR_TRANSPOSE:
            return work
        # The Tensor engine works in order, so it waits for all but the rows loaded ahead.
        loads = ceil_divide(width, PARTITIONS)
        late = work.dma * (1 - _buffers(work.dma / loads) / loads)
        return work._replace(tensor=max(work.tensor, late))

    def _transposing_work(self, operand: GemmOperand, rows: int, depth: int) -> Work:
        generation, tile_type, tile_k = self._generation, operand.tile_type, self._product.tile_k
        load = self._transfer(operand.matrix.transposed, rows, depth, tile_type)
        if self._loading is Loading.VECTOR_TRANSPOSE:
            squares = prod(ceil_divide(size, QUADRANT_PARTITIONS) for size in (rows, depth))
            return load.plus(Work(vector=self._vector_ns(QUADRANT_PARTITIONS)), squares)
        is_fast = tile_type.size == 2 and SPEEDS[generation].has_fast_vector_modes
        copy = self._vector_ns(rows / (1 + is_fast))
        is_halved = tile_type is F32 and generation.has_exact_transpose
        turning = self._matmul_ns(tile_k, rows, tile_type) / (1 + is_halved)
        # A bank is taken from the start of its transpose until its copy has drained.
        waits = sum(
            engine_cost(each, 0, generation).latency for each in (Engine.TENSOR, Engine.VECTOR)
        )
        each = Work(0, max(copy, turning, (turning + copy + waits) / _TRANSPOSE_BANKS), copy)
        return load.plus(each, ceil_divide(depth, tile_k))

    def _transfer(
        self, matrix: HbmLayout, rows: int, columns: int, tile_type: ElementType | None = None
    ) -> Work:
        return self._dma(matrix, rows, columns, _run(matrix, columns), tile_type)

    def _dma(
        self,
        matrix: HbmLayout,
        partitions: int,
        elements: int,
        run: int,
        tile_type: ElementType | None = None,
    ) -> Work:
        stored = matrix.element_type.size
        size = max(stored, tile_type.size if tile_type else 0)
        cost = dma_cost(partitions, elements * size, min(run, elements) * size, self._generation)
        return Work(cost.execute, hbm_bytes=partitions * elements * stored)

    def _time_matmul(self, m: int, n: int, element_type: ElementType) -> float:
        return matmul_cost(m, n, element_type, self._generation).execute

    def _time_vector(self, cycles: float) -> float:
        return engine_cost(Engine.VECTOR, max(cycles, LEAST_CYCLES), self._generation).execute


def _run(matrix: HbmLayout, columns: int) -> int:
    return columns if matrix.column_step == 1 else 1


def _buffers(load_ns: float) -> float:
    """A tile whose load is quicker than its start-up gets enough buffers to hide that."""
    return 2 if load_ns >= DMA_START_UP_NS else min(_MOST_BUFFERS, 2 + DMA_START_UP_NS / load_ns)


class MxCostModel(CostModel):
    """Adds what MX operands cost to quantise and to keep."""

    def __init__(self, product: MxGemmProblem, holds_stationary: bool, loading: Loading) -> None:
        super().__init__(product, holds_stationary, loading)
        self._is_traced, self._parks_sums = product.tiles is not None, product.parks_sums
        lanes = GemmProblem(
            product.generation, product.tile_k, product.stationary, product.moving, product.output
        )
        self._lanes = CostModel(lanes, holds_stationary, loading)
        """Each lane of an unswizzled tile is loaded as a dense product's tile is."""

    def _operand_bytes(self, operand: GemmOperand, width: int, depth: int, buffers: int) -> int:
        tile_k, width = self._product.tile_k, even(width)
        kept = buffers * ceil_divide(depth, tile_k) * width * (MX_LANES + E8M0.size)
        if operand.tile_type in MX_FORMATS:
            return kept
        return kept + self._lanes._operand_bytes(operand, width, CHUNK_DEPTH, 2)

    def has_spare(self, blocking: Blocking) -> bool:
        # A trace has the first and last block of K outside the loop, with tiles of their own.
        is_peeled = self._is_traced and blocking.k < self._product.k
        return not is_peeled and super().has_spare(blocking)

    def _strip_work(
        self, held: int, width: int, depth: int, is_last: bool, has_partials: bool
    ) -> Work:
        work = super()._strip_work(held, width, depth, is_last, has_partials)
        if self._parks_sums and has_partials and not is_last:
            m, n = self._by_role(held, width)
            for count, rows in pieces(m, self._product.tile_m):
                work = work.plus(self._transfer(HbmLayout(F32, n, 1), rows, n), 2 * count)
        return work

    def _load_work(self, operand: GemmOperand, width: int, depth: int) -> Work:
        work = Work()
        for count, length in pieces(depth, self._product.tile_k):
            work = work.plus(self._tile_work(operand, width, length), count)
        return work

    def _tile_work(self, operand: GemmOperand, width: int, depth: int) -> Work:
        rows = ceil_divide(depth, MX_LANES)
        if operand.tile_type in MX_FORMATS:
            scales = self._transfer(HbmLayout(E8M0, operand.width, 1), QUADRANT_SCALES, width)
            return self._transfer(operand.matrix, rows, width).plus(scales)
        if operand.is_swizzled:
            load = self._transfer(operand.matrix, rows, MX_LANES * width)
        else:
            load = self._lanes._load_work(operand, width, depth)
        return load.plus(Work(vector=self._vector_ns(width)))
