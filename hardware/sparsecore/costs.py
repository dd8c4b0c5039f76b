"""Estimated times. No clock, latency or copy rate of a SparseCore is published.

The clock and the latency are assumed. The copy rate is then fitted to the one published kernel
time that dispatch does not swamp: 4.05 ms to gather 4,194,304 rows of 512 bytes on 7x.
"""

from tilewright.hardware.sparsecore.generations import WORD_BYTES, Generation
from tilewright.hardware.tiling import ceil_divide, round_up

CYCLE_NS = 1.0
"""For one scalar op, or one op on one register."""

COPY_LATENCY_NS = 500.0
"""From a copy's last byte to its signal. The latencies of copies in flight overlap."""

COPY_BYTES_PER_NS = 45.0
"""For one subcore, in each direction."""


def registers_in(count: int, bits: int, generation: Generation) -> int:
    """How many registers this many elements of this width fill."""
    return ceil_divide(count * bits, generation.lanes * WORD_BYTES * 8)


def bytes_moved(runs: int, run_bytes: int, generation: Generation) -> int:
    """What a copy of this many contiguous runs costs, in whole granules."""
    return runs * round_up(run_bytes, generation.granule_bytes)
