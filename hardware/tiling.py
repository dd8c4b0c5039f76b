"""Rounded division, and cutting a size into tiles."""


def ceil_divide(a: int, b: int) -> int:
    return -(-a // b)


def truncating_divide(a: int, b: int) -> int:
    """Toward zero, as C divides."""
    return a // b if (a < 0) == (b < 0) else ceil_divide(a, b)


def round_up(size: int, multiple: int) -> int:
    return size + -size % multiple


def split(whole: range, size: int) -> list[range]:
    """The last part may be shorter."""
    return [whole[first : first + size] for first in range(0, len(whole), size)]


def as_slice(span: range, origin: int = 0, divisor: int = 1) -> slice:
    return slice((span.start - origin) // divisor, (span.stop - origin) // divisor)
