"""What a kernel finds in its registers at entry: buffers in L1, with their layouts, and numbers.

A binding is written `p0=64x96xbfp16@row-panels-2`, `p3=p2+8192` or `r0=4`. A product takes its
shapes from its matrices, so its bindings have none.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import accumulate
from math import prod
from typing import NamedTuple, TypeAlias

from tilewright.hardware.element_types import BF16, ELEMENT_TYPES, ElementType
from tilewright.hardware.tiling import round_up
from tilewright.hardware.xdna.core import ACCESS_BYTES, BFP16_TILE_BYTES, L1_BYTES, TILE, tile_count
from tilewright.hardware.xdna.expressions import evaluate, quoted
from tilewright.hardware.xdna.registers import (
    ARGUMENT_REGISTERS,
    ARGUMENTS,
    REGISTERS,
    ROUNDING_MODE,
    P,
    Register,
)
from tilewright.support.diagnostics import TilewrightError, located, one_of

BFP16 = "bfp16"
"""Outside L1 its values are held as bf16, which has every one of them."""

_TYPES = ("bf16", "f32", BFP16, "i8", "ui8", "i16", "ui16", "i32", "ui32")
_LAYOUTS = "rows, tiles, row-panels-N, column-panels-N, or size:stride pairs such as 2:8,8:16,8:1"

_BUFFER = re.compile(r"((?:[0-9]{1,9}x){0,8})(\w+)(?:@(.*))?")
_ALIAS = re.compile(r"(p[0-9])([-+].*)?")
_PANELS = re.compile(r"(row|column)-panels-([1-9][0-9]{0,3})")
_STRIDES = re.compile(r"[0-9]{1,9}:[0-9]{1,9}(,[0-9]{1,9}:[0-9]{1,9}){0,15}")


class Panels(NamedTuple):
    """Row-major 8x8 tiles, padded with zeros, in panels of `height` rows of tiles.

    A panel is stored column by column, and the last may be lower. Column panels are the row panels
    of the transpose.
    """

    height: int = 1
    is_transposed: bool = False

    def __str__(self) -> str:
        name = f"{'column' if self.is_transposed else 'row'}-panels-{self.height}"
        return "tiles" if self == Panels() else name


class Strides(NamedTuple):
    """The order in which a DMA reads a row-major array: sizes and strides, outermost first."""

    pairs: tuple[tuple[int, int], ...] = ()

    def __str__(self) -> str:
        return ",".join(f"{size}:{stride}" for size, stride in self.pairs) or "rows"


@dataclass(frozen=True)
class Buffer:
    shape: tuple[int, ...]
    type_name: str
    layout: Panels | Strides

    def __str__(self) -> str:
        return "".join(f"{size}x" for size in self.shape) + f"{self.type_name}@{self.layout}"

    @property
    def element_type(self) -> ElementType:
        return BF16 if self.type_name == BFP16 else ELEMENT_TYPES[self.type_name]

    @property
    def tile_bytes(self) -> int:
        return BFP16_TILE_BYTES if self.type_name == BFP16 else TILE**2 * self.element_type.size

    @property
    def size(self) -> int:
        """In bytes."""
        if isinstance(self.layout, Panels):
            return prod(map(tile_count, self.shape)) * self.tile_bytes
        return prod(self.shape) * self.tile_bytes // TILE**2

    def offset(self, row: int, column: int) -> int:
        """Where a tile starts, in a layout of panels."""
        assert isinstance(self.layout, Panels)
        rows, columns = map(tile_count, self.shape)
        if self.layout.is_transposed:
            rows, columns, row, column = columns, rows, column, row
        top = row - row % self.layout.height
        height = min(self.layout.height, rows - top)
        return (top * columns + column * height + row - top) * self.tile_bytes

    def check(self) -> None:
        count = prod(self.shape)
        if not count:
            raise TilewrightError("is empty, expected sizes of at least 1")
        if isinstance(self.layout, Panels):
            if len(self.shape) != 2:
                raise TilewrightError(f"has the layout {self.layout}, which is for a matrix")
            return
        if self.type_name == BFP16 and count % TILE:
            raise TilewrightError(f"has {count:,} elements, expected whole blocks of {TILE}")
        by_stride = sorted((stride, size) for size, stride in self.layout.pairs if size != 1)
        dense = list(accumulate((size for _, size in by_stride), int.__mul__, initial=1))
        if self.layout.pairs and dense != [*(stride for stride, _ in by_stride), count]:
            raise TilewrightError(
                f"has the layout {self.layout}, "
                f"expected one that visits each of its {count:,} elements once"
            )


class Alias(NamedTuple):
    """A pointer into another's buffer."""

    base: Register
    offset: int

    def __str__(self) -> str:
        return f"{self.base}{self.offset:+}"


Bindings: TypeAlias = Mapping[Register, Buffer | Alias | int]


def parse_bindings(texts: Iterable[str]) -> Bindings:
    """In the order of the registers. A later binding of one replaces an earlier."""
    found: dict[Register, Buffer | Alias | int] = {}
    for text in texts:
        name, _, value = "".join(text.split()).partition("=")
        with located(None, f"the binding {quoted(text)} "):
            register = REGISTERS.get(name)
            if register is None or register not in (*ARGUMENT_REGISTERS, ROUNDING_MODE):
                raise TilewrightError("names no argument, expected p0 to p5, r0 to r7 or crrnd")
            found[register] = _parse_pointer(value) if register.kind is P else _parse_word(value)
    return dict(sorted(found.items(), key=lambda binding: str(binding[0])))


def _parse_word(text: str) -> int:
    if not -(2**31) <= (value := evaluate(text)) < 2**32:
        raise TilewrightError("does not fit a register, expected a number of at most 32 bits")
    return value


def _parse_pointer(text: str) -> Buffer | Alias:
    if (alias := _ALIAS.fullmatch(text)) and alias[1] in REGISTERS:
        return Alias(REGISTERS[alias[1]], _parse_word(alias[2] or "0"))
    if not (match := _BUFFER.fullmatch(text)) or match[2] not in _TYPES:
        raise TilewrightError(
            f"has no buffer, expected [SHAPEx]TYPE[@LAYOUT] with {one_of(_TYPES)}, "
            "or a pointer and an offset such as p2+512"
        )
    shape = tuple(map(int, match[1].split("x")[:-1]))
    buffer = Buffer(shape, match[2], _parse_layout(match[3] or ("rows" if shape else "tiles")))
    if shape:
        buffer.check()
    return buffer


def _parse_layout(text: str) -> Panels | Strides:
    if panels := _PANELS.fullmatch(text):
        return Panels(int(panels[2]), panels[1] == "column")
    if _STRIDES.fullmatch(text):
        pairs = (pair.split(":") for pair in text.split(","))
        return Strides(tuple((int(size), int(stride)) for size, stride in pairs))
    if text not in ("rows", "tiles"):
        raise TilewrightError(f"has the layout {quoted(text)}, expected {_LAYOUTS}")
    return Strides() if text == "rows" else Panels()


def format_bindings(bindings: Bindings) -> list[str]:
    return [f"{register}={value}" for register, value in bindings.items()]


def buffers_of(bindings: Bindings) -> dict[Register, Buffer]:
    return {register: value for register, value in bindings.items() if isinstance(value, Buffer)}


def addresses_of(buffers: Iterable[Buffer]) -> list[int]:
    """Each starts a line after the one before, from address 0. The last address is their end."""
    sizes = (round_up(buffer.size, ACCESS_BYTES) for buffer in buffers)
    return list(accumulate(sizes, initial=0))


def check_bindings(bindings: Bindings, purpose: str = "its buffers") -> None:
    buffers = buffers_of(bindings)
    for register, value in bindings.items():
        with located(None, f"binds {register} to {value}, which "):
            if isinstance(value, Buffer):
                if not value.shape:
                    raise TilewrightError("has no shape; only a product's matrices need none")
                value.check()
            elif isinstance(value, Alias) and value.base not in buffers:
                raise TilewrightError(f"is in no buffer, expected {value.base} to have one")
    if (needed := addresses_of(buffers.values())[-1]) > L1_BYTES:
        raise TilewrightError(
            f"needs {needed:,} bytes of L1 for {purpose}, expected at most {L1_BYTES:,}"
        )


def bind_product(m: int, n: int, k: int, output: ElementType, given: Bindings) -> Bindings:
    """in0, in1 and out at `p0`, `p1` and `p2`: as tiles, unless `given` says otherwise."""
    if min(m, n, k) < 1:
        raise TilewrightError(f"has M x N x K = {m}x{n}x{k}, expected sizes of at least 1")
    bindings = dict[Register, Buffer | Alias | int]()
    shapes, types = ((m, k), (k, n), (m, n)), ([BF16.name, BFP16],) * 2 + ([output.name],)
    for register, shape, allowed in zip(ARGUMENTS, shapes, types, strict=True):
        buffer = given.get(register, Buffer((), allowed[0], Panels()))
        if not isinstance(buffer, Buffer) or buffer.shape or buffer.type_name not in allowed:
            raise TilewrightError(
                f"binds {register} to {buffer}, expected {one_of(allowed)} for a product's matrix"
            )
        bindings[register] = replace(buffer, shape=shape)
    bindings |= {register: value for register, value in given.items() if register not in bindings}
    check_bindings(bindings, f"M x N x K = {m}x{n}x{k}")
    return bindings
