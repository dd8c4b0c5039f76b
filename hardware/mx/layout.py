"""Where an operand's elements and scales lie. A row is one partition: four elements of K."""

from enum import StrEnum
from itertools import accumulate
from typing import NamedTuple

from tilewright.hardware.mx.formats import BLOCK_PARTITIONS, MX_LANES
from tilewright.hardware.neuron.tiles import PARTITIONS, QUADRANT_PARTITIONS
from tilewright.hardware.tiling import ceil_divide, round_up

MX_PARTITIONS = range(QUADRANT_PARTITIONS, PARTITIONS + 1, QUADRANT_PARTITIONS)
"""Those that an MX tile may have."""
CHUNK_DEPTH = PARTITIONS * MX_LANES
"""The most of K that one matmul takes."""
DEPTH_STEP = QUADRANT_PARTITIONS * MX_LANES
"""A matmul's K is a multiple of this."""

QUADRANT_SCALES = QUADRANT_PARTITIONS // BLOCK_PARTITIONS
"""The rows of scales that a quadrant of data has, which lie in the same quadrant."""
PACKED_TILES = 4
"""How many tiles' scales may share a quadrant."""
SCALE_OFFSETS = range(0, PACKED_TILES * QUADRANT_SCALES, QUADRANT_SCALES)


class Chunk(NamedTuple):
    """Some of K. Its element `lane * height + row` is swizzled to that lane of that row."""

    start: int
    length: int

    @property
    def height(self) -> int:
        return ceil_divide(self.length, MX_LANES)

    @property
    def rows(self) -> range:
        return range(self.start // MX_LANES, self.start // MX_LANES + self.height)


def chunks_of(k: int) -> list[Chunk]:
    """Whole chunks and then what is left, of which 96 rows become 64 and 32."""
    whole, rest = divmod(k, CHUNK_DEPTH)
    half = CHUNK_DEPTH // 2 if round_up(rest, MX_LANES) == 3 * DEPTH_STEP else 0
    lengths = [CHUNK_DEPTH] * whole + [length for length in (half, rest - half) if length]
    return list(map(Chunk, accumulate(lengths, initial=0), lengths))


def whole_quadrants(rows: int) -> int:
    """The partitions of the smallest MX tile that has this many rows."""
    return round_up(rows, QUADRANT_PARTITIONS)


def even(columns: int) -> int:
    """The width of the smallest stationary MX tile that has this many columns."""
    return round_up(columns, 2)


def scale_partitions(partitions: int) -> int:
    """From the first to the last row of the scales of an MX tile."""
    return partitions - QUADRANT_PARTITIONS + QUADRANT_SCALES


def scale_count(rows: int) -> int:
    return ceil_divide(rows, BLOCK_PARTITIONS)


class ScaleLayout(StrEnum):
    DENSE = "dense"
    UNPACKED = "unpacked"
    """As in SBUF: four rows in each quadrant."""
    PACKED = "packed"
    """Four tiles of 128 rows share one, at the offsets 0, 4, 8 and 12 in each quadrant."""

    def height(self, rows: int) -> int:
        """Of the scales of data that has this many rows."""
        if self is ScaleLayout.PACKED:
            return ceil_divide(rows, PACKED_TILES * PARTITIONS) * PARTITIONS
        return rows if self is ScaleLayout.UNPACKED else scale_count(rows)

    def row_of(self, number: int) -> int:
        """The row that holds the scales of the data's rows from `8 * number`."""
        if self is ScaleLayout.DENSE:
            return number
        quadrant, place = divmod(number, QUADRANT_SCALES)
        if self is ScaleLayout.UNPACKED:
            return quadrant * QUADRANT_PARTITIONS + place
        tile, quadrant = divmod(quadrant, PARTITIONS // QUADRANT_PARTITIONS)
        group, turn = divmod(tile, PACKED_TILES)
        return group * PARTITIONS + quadrant * QUADRANT_PARTITIONS + SCALE_OFFSETS[turn] + place
