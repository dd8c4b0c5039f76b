"""The registers, and which of them overlap."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple


class File(StrEnum):
    """Storage that registers of one or more kinds share."""

    VECTOR = "vector"
    EXPONENT = "exponent"
    ACCUMULATOR = "accumulator"
    SCALAR = "scalar"
    POINTER = "pointer"
    STEP = "pointer step"
    ROUNDING = "rounding mode"
    LINK = "link"


class Cell(NamedTuple):
    """The smallest part of a file that is written by itself."""

    file: File
    number: int


CELL_BYTES = dict.fromkeys(File, 4) | {File.VECTOR: 32, File.EXPONENT: 8, File.ACCUMULATOR: 64}


@dataclass(frozen=True, eq=False)
class Kind:
    """Registers that are interchangeable. The i-th has `width` cells, from cell `i * width`."""

    name: str
    file: File
    width: int
    names: tuple[str, ...]

    @property
    def is_vector(self) -> bool:
        return self.file in (File.VECTOR, File.ACCUMULATOR)

    def __str__(self) -> str:
        return self.name


def _kind(name: str, file: File, width: int, count: int, parts: tuple[str, ...] = ("",)) -> Kind:
    names = (f"{name}{part}{number}" for number in range(count) for part in parts)
    return Kind(name, file, width, tuple(names))


W = _kind("w", File.VECTOR, 1, 12, ("l", "h"))
X = _kind("x", File.VECTOR, 2, 12)
Y = _kind("y", File.VECTOR, 4, 6)
EX = _kind("ex", File.VECTOR, 2, 12)
BM = _kind("bm", File.ACCUMULATOR, 1, 5, ("ll", "lh", "hl", "hh"))
CM = _kind("cm", File.ACCUMULATOR, 2, 5, ("l", "h"))
DM = _kind("dm", File.ACCUMULATOR, 4, 5)
R = _kind("r", File.SCALAR, 1, 32)
P = _kind("p", File.POINTER, 1, 8)
M = _kind("m", File.STEP, 1, 8)
CRRND = Kind("crrnd", File.ROUNDING, 1, ("crrnd",))
LR = Kind("lr", File.LINK, 1, ("lr",))

KINDS = (W, X, Y, EX, BM, CM, DM, R, P, M, CRRND, LR)


@dataclass(frozen=True)
class Register:
    kind: Kind
    number: int

    @cached_property
    def cells(self) -> tuple[Cell, ...]:
        """In the order of the register's bytes. `exN` is `xN` and then eight exponents."""
        first = self.number * self.kind.width
        cells = tuple(Cell(self.kind.file, first + i) for i in range(self.kind.width))
        return (*cells, Cell(File.EXPONENT, self.number)) if self.kind is EX else cells

    def __str__(self) -> str:
        return self.kind.names[self.number]


REGISTERS = {name: Register(kind, i) for kind in KINDS for i, name in enumerate(kind.names)}

ARGUMENTS = (Register(P, 0), Register(P, 1), Register(P, 2))
"""Where the addresses of in0, in1 and out arrive."""

ROUNDING_MODE = Register(CRRND, 0)
