"""Sets of a tile's bytes, as integers with one bit for each byte."""

from collections.abc import Iterable

from tilewright.hardware.strides import Pair, reach


def byte_set(offset: int, pairs: Iterable[Pair], element_size: int) -> int:
    """The bytes that a pattern, given in elements, covers."""
    pairs = list(pairs)
    covered = (1 << element_size) - 1 << (offset + reach(pairs)[0]) * element_size
    for step, length in pairs:
        done = 1
        while done < length:
            more = min(done, length - done)
            covered |= covered << more * abs(step) * element_size
            done += more
    return covered
