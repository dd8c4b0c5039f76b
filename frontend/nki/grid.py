"""The parts of `nki.language` that describe loops, the launch and the hardware."""

from collections.abc import Sequence
from typing import Any, cast

from tilewright.frontend.nki.constants import MEMORIES, MemoryRegion
from tilewright.frontend.tracing.recording import recording
from tilewright.hardware.element_types import F32
from tilewright.hardware.neuron.addresses import capacity
from tilewright.hardware.neuron.matmul import PE_COLUMNS
from tilewright.hardware.neuron.tiles import (
    BANK_COLUMNS,
    PARTITIONS,
    PSUM_BANK_BYTES,
    PSUM_BANKS,
    Memory,
)
from tilewright.support.diagnostics import TilewrightError
from tilewright.support.limits import MAX_TRACED_CALLS


def ds(start: int, size: int) -> slice:
    return slice(start, start + size)


def affine_range(start: int, stop: int | None = None, step: int = 1) -> range:
    """Every kind of range is a plain one: its iterations run in order."""
    return bounded(range(0, start, step) if stop is None else range(start, stop, step))


def bounded(values: range) -> range:
    """Refuses at once a loop that would reach the tracer's limit only after minutes."""
    if values[MAX_TRACED_CALLS:]:
        raise TilewrightError(
            f"the loop is over {values}, expected at most {MAX_TRACED_CALLS:,} iterations"
        )
    return values


def par_dim(size: int) -> int:
    """Marks the partition dimension, which is always the first."""
    return size


def program_id(axis: int = 0) -> int:
    return 0 if axis else recording().launch.core


def num_programs(axes: Any = 0) -> int:
    chosen = cast(Sequence[object], axes if isinstance(axes, Sequence) else [axes])
    return recording().launch.count if axes is None or 0 in chosen else 1


def program_ndim() -> int:
    return int(recording().launch.count > 1)


def is_sbuf(buffer: MemoryRegion) -> bool:
    return MEMORIES[buffer] is Memory.SBUF


def is_psum(buffer: MemoryRegion) -> bool:
    return MEMORIES[buffer] is Memory.PSUM


def is_on_chip(buffer: MemoryRegion) -> bool:
    return MEMORIES[buffer].is_on_chip


def is_hbm(buffer: MemoryRegion) -> bool:
    return not is_on_chip(buffer)


class TileSize:
    pmax = PARTITIONS
    gemm_stationary_fmax = PE_COLUMNS
    gemm_moving_fmax = psum_fmax = psum_bank_fmax = bn_stats_fmax = BANK_COLUMNS
    psum_bank_fmax_bytes = PSUM_BANK_BYTES
    psum_num_banks = PSUM_BANKS
    sbuf_min_align = psum_min_align = F32.size
    """AWS gives no values. An address that is a multiple of this suits every type."""

    @property
    def sbuf_fmax_bytes(self) -> int:
        return capacity(Memory.SBUF, recording().generation)

    total_available_sbuf_size = sbuf_fmax_bytes

    @property
    def sbuf_fmax(self) -> int:
        return self.sbuf_fmax_bytes // F32.size

    @property
    def sbuf_size_bytes(self) -> int:
        return PARTITIONS * recording().generation.sbuf_partition_bytes
