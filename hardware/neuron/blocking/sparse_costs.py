"""What a sparse product costs besides its matmuls: tags, lanes, and a result that is transposed."""

from tilewright.hardware.element_types import F32, ElementType
from tilewright.hardware.neuron.blocking.cost_model import (
    CostModel,
    Estimate,
    Work,
    is_transposed_by_dma,
)
from tilewright.hardware.neuron.blocking.schedule import (
    QUADRANT_ENGINES,
    Blocking,
    GemmOperand,
    GemmProblem,
    HbmLayout,
    Loading,
    SparseGemmProblem,
    bundles,
    pieces,
)
from tilewright.hardware.neuron.costs import engine_cost
from tilewright.hardware.neuron.instructions import Engine
from tilewright.hardware.neuron.matmul import PE_ROWS, TAG_TYPE, TAGS_PER_WORD
from tilewright.hardware.neuron.patterns import QUADRANTS
from tilewright.hardware.neuron.speeds import PARTITIONS_PER_DMA_ENGINE
from tilewright.hardware.neuron.tiles import BANK_COLUMNS, PARTITIONS
from tilewright.hardware.tiling import ceil_divide, round_up


class SparseCostModel(CostModel):
    def __init__(
        self, product: SparseGemmProblem, holds_stationary: bool, loading: Loading
    ) -> None:
        super().__init__(product, holds_stationary, loading)
        self._sparse = product
        dense = GemmProblem(
            product.generation, product.tile_m, product.stationary, product.moving, product.output
        )
        self._extras = CostModel(dense, holds_stationary, Loading.DMA_TRANSPOSE)
        """An epilogue's input is transposed as a dense product's operand is, with M for K."""

    def _operand_bytes(self, operand: GemmOperand, width: int, depth: int, buffers: int) -> int:
        product, size = self._sparse, operand.tile_type.size
        tiles = ceil_divide(depth, product.tile_k)
        if operand.is_packed:
            words = ceil_divide(width, TAGS_PER_WORD)
            return buffers * tiles * words * (TAGS_PER_WORD * size + TAG_TYPE.size)
        staged = 2 * product.tile_k * product.transposes_moving
        return tiles * size * (buffers * product.ratio * round_up(width, 2) + staged)

    def has_spare(self, blocking: Blocking) -> bool:
        # A trace has the first and last block of K outside the loop, with tiles of their own.
        is_peeled = self._sparse.is_traced and ceil_divide(self._sparse.k, blocking.k) in (2, 3)
        return not is_peeled and super().has_spare(blocking)

    def estimate(self, blocking: Blocking) -> Estimate:
        found, product = super().estimate(blocking), self._sparse
        if product.transposes_moving:
            # Each further block of K makes the matmuls wait for its last transposes to be copied.
            wait = engine_cost(Engine.SCALAR, BANK_COLUMNS, product.generation).latency
            cuts = ceil_divide(product.k, blocking.k) - 1
            blocks = ceil_divide(product.m, blocking.m) * ceil_divide(product.n, blocking.n)
            return found._replace(time_ns=found.time_ns + product.batches * blocks * cuts * wait)
        if not product.k % product.tile_k:
            return found
        # The load of a ragged tile of K waits for its padding to be zeroed.
        width = blocking.strip if blocking.holds_stationary else blocking.n
        words = product.ratio * width * product.moving.tile_type.size / F32.size
        zeroing = engine_cost(Engine.GPSIMD, words, self._generation).latency
        return found._replace(time_ns=found.time_ns + zeroing)

    def _ahead(self, held: int, blocking: Blocking) -> float:
        # Counting on it makes the search cut K where the timing model finds that slower.
        return 0

    def _epilogue_bytes(self, matrix: HbmLayout, rows: int, columns: int) -> int:
        if not self._sparse.is_transposed_on_chip(matrix):
            return super()._epilogue_bytes(matrix, rows, columns)
        tiles = ceil_divide(rows, self._sparse.tile_m)
        return (
            tiles * columns + ceil_divide(columns, PARTITIONS) * rows
        ) * matrix.element_type.size

    def _epilogue_work(self, matrix: HbmLayout, rows: int, columns: int, is_output: bool) -> Work:
        if self._sparse.transposes_result and (matrix.row_step, matrix.column_step) == (1, 0):
            # A bias comes as one tile for each partition, and is transposed.
            tiles, rest = divmod(rows, self._sparse.tile_m)
            if tiles > 1 and not is_output:
                work = self._moved(matrix.transposed, tiles, self._sparse.tile_m)
                return work.plus(self._moved(matrix, rest, 1)) if rest else work
        if not self._sparse.is_transposed_on_chip(matrix):
            return super()._epilogue_work(matrix, rows, columns, is_output)
        operand = GemmOperand(matrix, max(columns, 2), matrix.element_type)
        if not is_output and is_transposed_by_dma(operand, Loading.DMA_TRANSPOSE):
            return self._extras._load_work(operand, columns, rows)
        if not is_output:
            return self._extras._transposed_load(operand, columns, rows)
        work, (tensor, vector) = Work(), self._turning_ns(matrix.element_type, PARTITIONS)
        for count, height in pieces(columns, PARTITIONS):
            tiles = ceil_divide(rows, self._sparse.tile_m)
            turning = Work(0, tensor, vector * height / PARTITIONS)
            work = work.plus(
                self._moved(matrix.transposed, height, rows).plus(turning, tiles), count
            )
        # The Tensor engine waits for the panel's last tile to go through the epilogue.
        steps = max(self._sparse.epilogue_steps, 1) - (columns > self._sparse.tile_n) / 2
        last = engine_cost(Engine.VECTOR, min(columns, self._sparse.tile_n), self._generation)
        return work.plus(Work(tensor=steps * last.latency))

    def _turning_ns(self, element_type: ElementType, rows: int) -> tuple[float, float]:
        """Tensor's and Vector's time to transpose a tile, when Scalar does half the copies."""
        tensor = self._matmul_ns(PARTITIONS, rows, element_type) / (1 + (element_type is F32))
        copy = self._vector_ns(PARTITIONS) * rows / PARTITIONS / (1 + (element_type.size == 2)) / 2
        return max(tensor, copy), copy

    def _transposing_work(self, operand: GemmOperand, rows: int, depth: int) -> Work:
        lanes = self._sparse.ratio * ceil_divide(depth, self._sparse.tile_k)
        load = self._transfer(operand.matrix.transposed, rows, depth, operand.tile_type)
        return load.plus(Work(0, *self._turning_ns(operand.tile_type, rows)), lanes)

    def _last_store_ns(self, rows: int, columns: int) -> float:
        if not self._sparse.transposes_result:
            return super()._last_store_ns(rows, columns)
        return self._epilogue_work(self._sparse.output, rows, columns, is_output=True).dma

    def _held_load(self, width: int, depth: int, has_spare: bool) -> tuple[Work, bool]:
        if self._held.is_packed or not self._sparse.transposes_moving or not has_spare:
            return super()._held_load(width, depth, has_spare)
        # The spare takes all the next block's rows, before they are transposed.
        work = Work()
        for count, rows in pieces(width, PARTITIONS):
            work = work.plus(self._transposing_work(self._held, rows, depth), count)
        return work, False

    def _load_work(self, operand: GemmOperand, width: int, depth: int) -> Work:
        product, work = self._sparse, Work()
        tiles = ceil_divide(depth, product.tile_k)
        if operand.is_packed:
            columns, tags = round_up(width, TAGS_PER_WORD), HbmLayout(TAG_TYPE, 0, 1)
            sizes = [
                (count, size) for _, count, size in bundles(depth, product.tile_k, self._loading)
            ]
            for count, size in [*sizes, (bool(depth % product.tile_k), 1)]:
                run = size * columns if width == operand.width else columns
                values = self._dma(operand.matrix, PE_ROWS, size * columns, run, operand.tile_type)
                words = self._dma(
                    tags, PE_ROWS, size * columns // TAGS_PER_WORD, run // TAGS_PER_WORD
                )
                work = work.plus(values.plus(words), count)
            return work
        if product.transposes_moving:
            return self._transposed_load(operand, width, depth)
        matrix, elements = operand.matrix, product.ratio * width
        run = 1 if matrix.column_step != 1 else width
        if matrix.row_step == run == width and width % 2 == 0:
            run = elements
        tile = self._dma(matrix, PE_ROWS, elements, run, operand.tile_type)
        if product.is_traced:
            return work.plus(tile, tiles)
        # A ragged tile's groups are dealt out to all the engines.
        rounds = ceil_divide(depth, QUADRANT_ENGINES * QUADRANTS * product.ratio)
        return Work(
            tile.dma * rounds / PARTITIONS_PER_DMA_ENGINE,
            hbm_bytes=tile.hbm_bytes * depth // product.tile_k,
        )
