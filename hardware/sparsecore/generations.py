"""What differs between the generations of SparseCore."""

from dataclasses import dataclass

WORD_BYTES = 4
"""The width of a lane, and of what an indirect copy moves."""

_KIB = 1024

SMEM_BYTES = 1024 * _KIB
"""An upper bound for a subcore: JAX reports only this, the TensorCore's, on every generation."""


@dataclass(frozen=True)
class Generation:
    name: str
    cores: int
    """The SparseCores of one device."""
    subcores: int
    """The vector subcores of one core."""
    lanes: int
    """The 32-bit elements in a register."""
    vmem_bytes: int
    """For each vector subcore. Shared VMEM is the same memory, and takes equally from each."""
    granule_bytes: int
    """What a copy rounds each contiguous run up to."""
    hbm_bytes_per_ns: float
    """For one device."""

    @property
    def vector_subcores(self) -> int:
        """Of the whole device."""
        return self.cores * self.subcores

    def __str__(self) -> str:
        return self.name


# The sizes are those of JAX's `get_tpu_info()`, which has none for v4. Its VMEM is reported by
# third parties, and its granule is assumed from its successors.
V4 = Generation("tpu-v4", 4, 16, 8, 160 * _KIB, 32, 1200)
V5P = Generation("tpu-v5p", 4, 16, 8, 512 * _KIB, 32, 2460)
V6E = Generation("tpu-v6e", 2, 16, 8, 256 * _KIB, 32, 1640)
# A 7x device is half a chip. JAX's guide shows a granule of 64 bytes, but JAX reports this one.
V7X = Generation("tpu-7x", 2, 16, 16, 512 * _KIB, 32, 3700)

GENERATIONS = {generation.name: generation for generation in (V4, V5P, V6E, V7X)}
DEFAULT_GENERATION = V7X
