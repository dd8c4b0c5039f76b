"""One core's loops. They are those of `hardware/neuron/blocking/schedule.py`, in any order."""

from typing import NamedTuple

from tilewright.frontend.kernels.mxfp8.operands import MxOperand, MxTiles, Quantised, padded
from tilewright.frontend.kernels.mxfp8.tiling import Sizes, Tiling
from tilewright.frontend.nki import isa as nisa
from tilewright.frontend.nki import language as nl
from tilewright.frontend.nki.tensor import Tensor
from tilewright.hardware.mx.layout import ScaleLayout
from tilewright.hardware.neuron.tiles import BANK_COLUMNS, PSUM_BANKS
from tilewright.hardware.tiling import as_slice, ceil_divide, split


class _Block(NamedTuple):
    m: range
    n: range
    k: range


def multiply(lhs: MxOperand, rhs: MxOperand, result: Tensor, tiling: Tiling) -> None:
    extents, order = {"m": lhs.width, "n": rhs.width, "k": lhs.rows}, tiling.block_order
    outer, middle, inner = (split(range(extents[a]), tiling.sizes[a].block) for a in order)
    left, right = _Loader(lhs, tiling.sizes["m"], tiling), _Loader(rhs, tiling.sizes["n"], tiling)
    sums = _Accumulator(result, lhs.rows, tiling)
    for first in outer:
        for second in middle:
            for third in inner:
                block = _Block(**dict(zip(order, (first, second, third), strict=True)))
                _multiply_block(left, right, sums, block, tiling)


class _Loader:
    def __init__(self, operand: MxOperand, sizes: Sizes, tiling: Tiling) -> None:
        self._operand, self._sizes, self._tiling = operand, sizes, tiling
        self._latest: tuple[tuple[range, range], MxTiles] | None = None
        self._scratch, self._spilled = None, set[tuple[range, range]]()
        if tiling.spills and not isinstance(operand, Quantised):
            layout = ScaleLayout.PACKED if tiling.packs_scales else ScaleLayout.DENSE
            self._scratch = Quantised.scratch_for(operand, layout)

    def hold(self, rows: range, columns: range) -> MxTiles:
        """As `load`, but keeps the tiles if the next block needs the same."""
        if self._latest is None or self._latest[0] != (rows, columns):
            self._latest = (rows, columns), self.load(rows, columns)
        return self._latest[1]

    def load(self, rows: range, columns: range) -> MxTiles:
        operand, scratch, tiling = self._operand, self._scratch, self._tiling
        k_tiles = split(rows, tiling.sizes["k"].tile)
        tiles = MxTiles(k_tiles, columns, operand.dtype, operand.scale_dtype, tiling.packs_scales)
        source = scratch if scratch and (rows, columns) in self._spilled else operand
        for part in split(columns, self._sizes.load):
            source.load(tiles, part)
            if scratch and source is operand:
                scratch.store(tiles, part)
        self._spilled.add((rows, columns))
        return tiles


class _Accumulator:
    """Adds up the blocks of K in float32.

    The sums wait in SBUF if K is the innermost loop over blocks, and otherwise in HBM.
    """

    def __init__(self, result: Tensor, depth: int, tiling: Tiling) -> None:
        self._result, self._depth, self._tile_m = result, depth, tiling.sizes["m"].tile
        self._partials = self._hbm_sums = None
        inside = tiling.block_order.partition("k")[2]
        is_interrupted = any(tiling.sizes[a].block < result.shape["mn".index(a)] for a in inside)
        if is_interrupted and tiling.sizes["k"].block < depth:
            self._hbm_sums = nl.ndarray(result.shape, nl.float32, nl.private_hbm)

    def start(self, block: _Block) -> None:
        if self._hbm_sums is None and block.k.start == 0 and block.k.stop < self._depth:
            height, count = min(len(block.m), self._tile_m), ceil_divide(len(block.m), self._tile_m)
            partials = nl.ndarray((height, count, len(block.n)), nl.float32)
            self._partials = partials  # A tile is named after a variable, but not an attribute.

    def add(self, block: _Block, rows: range, columns: range, products: "_Products") -> None:
        """Computes a row of tiles, which is then stored at once, since a DMA needs long runs."""
        place, is_last = (as_slice(rows), as_slice(columns)), block.k.stop == self._depth
        home = self._result if is_last else self._hbm_sums
        earlier = None
        if self._partials is not None:
            number = (rows.start - block.m.start) // self._tile_m
            earlier = self._partials[: len(rows), number, as_slice(columns, block.n.start)]
        elif self._hbm_sums is not None and block.k.start:
            earlier = nl.load(self._hbm_sums[place])
        total = earlier if home is None else nl.ndarray((len(rows), len(columns)), home.dtype)
        assert total is not None
        for part in split(columns, products.width):
            product, within = products.tile(rows, part), as_slice(part, columns.start)
            if earlier is not None and block.k.start:
                nisa.tensor_tensor(total[:, within], earlier[:, within], product, nl.add)
            else:
                # Vector is left to quantise.
                nisa.tensor_copy(total[:, within], product, nisa.scalar_engine)
        if home is not None:
            nisa.dma_copy(home[place], total, dge_mode=nisa.dge_mode.none)


class _Products(NamedTuple):
    stationary: MxTiles
    moving: MxTiles
    width: int
    """Of one matmul."""

    def tile(self, rows: range, columns: range) -> Tensor:
        """Its sum over the block of K, in PSUM."""
        stationary, moving, taken = self.stationary, self.moving, padded(rows)
        sums = nl.ndarray((len(taken), len(columns)), nl.float32, nl.psum)
        for k in range(len(moving.k_tiles)):
            nisa.nc_matmul_mx(
                sums,
                stationary.data(k, taken),
                moving.data(k, columns),
                stationary.scales(k, taken),
                moving.scales(k, columns),
            )
        return sums[: len(rows)]


def _multiply_block(
    lhs: _Loader, rhs: _Loader, sums: _Accumulator, block: _Block, tiling: Tiling
) -> None:
    m, n = tiling.sizes["m"], tiling.sizes["n"]
    # Only in bf16 could PSUM hold the widest tiles, and the sums are float32.
    width = min(n.tile, PSUM_BANKS * BANK_COLUMNS)
    sums.start(block)
    if tiling.holds_lhs:
        stationary = lhs.hold(block.k, block.m)
        for strip in split(block.n, n.load):
            products = _Products(stationary, rhs.load(block.k, strip), width)
            for columns in split(strip, n.tile):
                for rows in split(block.m, m.tile):
                    sums.add(block, rows, columns, products)
    else:
        moving = rhs.hold(block.k, block.n)
        for strip in split(block.m, m.load):
            products = _Products(lhs.load(block.k, strip), moving, width)
            for rows in split(strip, m.tile):
                sums.add(block, rows, block.n, products)
