"""The core's L1, and the moves that tile matrices into it and out."""

import numpy as np

from tilewright.hardware.element_types import ElementType
from tilewright.hardware.numerics import Array, decode, encode, storage_dtype
from tilewright.hardware.xdna.core import (
    ACCESS_BYTES,
    L1_BYTES,
    TILE,
    addresses_of,
    lay_out,
    tile_count,
)
from tilewright.support.diagnostics import TilewrightError


class L1:
    """Starts as zeros, and holds in0, in1 and out at `addresses`."""

    def __init__(self, m: int, n: int, k: int, output: ElementType) -> None:
        self.matrices = lay_out(m, n, k, output)
        self.addresses = addresses_of(self.matrices)
        self._bytes = bytearray(L1_BYTES)
        self._stored_to: set[int] = set()

    def move_in(self, number: int, values: Array) -> None:
        padding = [(0, -size % TILE) for size in values.shape]
        stored = encode(np.pad(values, padding), self.matrices[number].element_type)
        self._tiles(number)[...] = stored.reshape(self._tiles(number).shape)

    def move_out(self) -> Array:
        out = self.matrices[2]
        stored = self._tiles(2).reshape(tile_count(out.rows) * TILE, -1)
        return decode(stored[: out.rows, : out.columns].copy(), out.element_type)

    def _tiles(self, number: int) -> Array:
        """A view, by tile row, row, tile column and column."""
        matrix = self.matrices[number]
        shape = (tile_count(matrix.rows), tile_count(matrix.columns), TILE, TILE)
        dtype = storage_dtype(matrix.element_type)
        return np.ndarray(shape, dtype, self._bytes, self.addresses[number]).swapaxes(1, 2)

    @property
    def output_bytes_stored(self) -> int:
        start = self.addresses[2]
        lines = range(start, start + self.matrices[2].size, ACCESS_BYTES)
        return len(self._stored_to.intersection(lines)) * ACCESS_BYTES

    def load(self, address: int) -> bytes:
        return bytes(self._bytes[address : address + ACCESS_BYTES])

    def store(self, address: int, data: bytes) -> None:
        self._bytes[address : address + ACCESS_BYTES] = data
        self._stored_to.add(address)

    def check(self, address: int) -> None:
        if not 0 <= address < L1_BYTES:
            raise TilewrightError(
                f"accesses the address {address:,}, expected one in L1, from 0 to {L1_BYTES - 1:,}"
            )
        if address % ACCESS_BYTES:
            raise TilewrightError(
                f"accesses the misaligned address {address:,}, "
                f"expected a multiple of {ACCESS_BYTES}"
            )
