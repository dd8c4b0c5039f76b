"""Ranges of rows and columns, which the library's kernels cut up and index with."""


def split(whole: range, size: int) -> list[range]:
    return [whole[first : first + size] for first in range(0, len(whole), size)]


def as_slice(span: range, origin: int = 0, divisor: int = 1) -> slice:
    return slice((span.start - origin) // divisor, (span.stop - origin) // divisor)
