"""Ranges of rows and columns, which the library's kernels index with."""


def as_slice(span: range, origin: int = 0, divisor: int = 1) -> slice:
    return slice((span.start - origin) // divisor, (span.stop - origin) // divisor)
