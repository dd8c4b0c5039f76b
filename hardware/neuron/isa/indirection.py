"""The addressing of an on-chip operand whose place is read on the device.

In hardware this is part of the instruction that has the operand. Here it is an op of its own on
the same engine, which copies between the operand and a plain tile, so that no other instruction
needs to know of it. Moving the elements is left out of its cost, as the instruction pays for that.
"""

from abc import ABC
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import ClassVar

from tilewright.hardware.neuron.generations import TRN3, Generation
from tilewright.hardware.neuron.instructions import Engine, Instruction, instruction
from tilewright.hardware.neuron.parameters import In, InOut, Out
from tilewright.hardware.neuron.rules import (
    check_free_size,
    check_from,
    check_integer,
    check_same_partitions,
    check_same_type,
    check_scalar,
)
from tilewright.hardware.neuron.speeds import LEAST_CYCLES
from tilewright.hardware.neuron.tiles import (
    GPSIMD_PARTITIONS,
    QUADRANT_PARTITIONS,
    Memory,
    Tile,
    check_start_partition,
)
from tilewright.support.diagnostics import TilewrightError

_ENGINES = (Engine.VECTOR, Engine.SCALAR, Engine.GPSIMD, Engine.TENSOR)
_DYNAMIC_COPY_CYCLES = 600
"""The least that a copy with a scalar offset takes, by the reference of AWS's earlier API."""


def index_group(engine: Engine) -> int:
    """How many partitions share a list of offsets."""
    return QUADRANT_PARTITIONS if engine is Engine.TENSOR else GPSIMD_PARTITIONS


@dataclass(frozen=True, kw_only=True)
class Indirection(Instruction, ABC):
    HAS_FUNCTION = False
    MOVES_BITS = True
    IS_READ: ClassVar[bool] = True

    dst: Out
    src: In
    index: In

    @property
    def table(self) -> Tile:
        """The operand that `index` points into."""
        return self.src if self.IS_READ else self.dst

    @property
    def staged(self) -> Tile:
        """The plain tile."""
        return self.dst if self.IS_READ else self.src

    def check(self, generation: Generation) -> None:
        for tile in (self.dst, self.src):
            tile.check(Memory.SBUF, Memory.PSUM)
        check_same_type(self.dst, self.src)
        check_integer(self.index)
        check_same_partitions(self.src, self.dst)

    def check_start(self, tile: Tile, partition: int) -> None:
        """The instruction that it serves may be a DMA, or take MX scales."""


@dataclass(frozen=True, kw_only=True)
class Indexed(Indirection, ABC):
    INDICES = {"p": "partition", "d": "dst", "s": "src", "q": "list", "i": "index"}
    SUBSCRIPTS = {"dst": "pd", "src": "ps", "index": "qi"}

    def check(self, generation: Generation) -> None:
        check_from(TRN3, generation)
        super().check(generation)
        self.index.check(Memory.SBUF)
        if self.index.partitions < self.dst.partitions:
            raise TilewrightError(
                f"index has {self.index.partitions} partitions, expected {self.dst.partitions} "
                "as in the tensor"
            )

    def check_start(self, tile: Tile, partition: int) -> None:
        if tile is self.index:
            check_start_partition(tile.name, partition, 1)

    def cycles(self, engine: Engine, generation: Generation, is_contiguous: bool) -> float:
        return 0


@instruction("indirect_read", _ENGINES, bir_name="tensor_gather")
class IndirectRead(Indexed):
    """Reads `src.indirect(index)` into a plain tile, for the instruction that follows, on trn3.

    `dst[p, i] = src[p, index[g + i % G, i // G]]`, with the free axes flattened. `G` is 32 on the
    Tensor engine and 16 on the others, and `g` is the first partition of `p`'s group of `G`. An
    offset out of range is an error. In hardware this is part of that instruction, so it takes no
    cycles.

    ```mlir
    module attributes {tilewright.arch = "trn3"} {
      func.func @pick(%picked: memref<128x32xf32, "sbuf">, %x: memref<128x512xf32, "sbuf">,
                      %at: memref<128x2xui16, "sbuf">) {
        nki.indirect_read dst(%picked) src(%x) index(%at)
        return
      }
    }
    ```
    """


@instruction("indirect_write", _ENGINES, bir_name="tensor_scatter")
class IndirectWrite(Indexed):
    """Writes the result of the instruction before it to `dst.indirect(index)`, on trn3.

    It is the inverse of `nki.indirect_read`. An offset that is named twice gets the later value.
    With `accumulate`, as for a matmul, values are added to those elements that hold something.

    ```mlir
    module attributes {tilewright.arch = "trn3"} {
      func.func @put(%x: memref<128x512xf32, "sbuf">, %new: memref<128x32xf32, "sbuf">,
                     %at: memref<128x2xui16, "sbuf">) {
        nki.indirect_write dst(%x) src(%new) index(%at)
        return
      }
    }
    ```
    """

    IS_READ = False

    dst: InOut
    accumulate: bool = False


@dataclass(frozen=True, kw_only=True)
class Offset(Indirection, ABC):
    def axis_groups(self, tile: Tile) -> Sequence[tuple[int, ...]]:
        shape = tile.shape
        return (
            (shape[:1], shape[1:2], shape[2:]) if tile is self.table else super().axis_groups(tile)
        )

    def check(self, generation: Generation) -> None:
        super().check(generation)
        check_scalar(self.index, Memory.SBUF, Memory.REGISTER)
        if self.table.free_size % self.staged.free_size:
            check_free_size(self.staged, self.table.free_size)

    def check_shapes(self) -> None:
        check_free_size(self.staged, prod(self.table.shape[2:]))

    def cycles(self, engine: Engine, generation: Generation, is_contiguous: bool) -> float:
        return _DYNAMIC_COPY_CYCLES - LEAST_CYCLES


@instruction("dynamic_read", _ENGINES)
class DynamicRead(Offset):
    """Reads an on-chip view with a `scalar_offset` into a plain tile, for the next instruction.

    `dst = src[:, index]`, where `index` is one integer in SBUF or a register. An index out of range
    is an error. With the copy that follows, it takes at least 600 cycles.

    ```mlir
    func.func @pick(%part: memref<128x64xf32, "sbuf">, %x: memref<128x8x64xf32, "sbuf">,
                    %at: memref<1x1xi32, "sbuf">) {
      nki.dynamic_read dst(%part) src(%x) index(%at)
      return
    }
    ```
    """

    INDICES = {"p": "partition", "c": "choice", "f": "free", "i": "index"}
    SUBSCRIPTS = {"dst": "pf", "src": "pcf", "index": "i"}


@instruction("dynamic_write", _ENGINES)
class DynamicWrite(Offset):
    """Writes the result of the instruction before it to an on-chip view with a `scalar_offset`.

    `dst[:, index] = src`, with the limits of `nki.dynamic_read`, and `accumulate` as in
    `nki.indirect_write`.

    ```mlir
    func.func @put(%x: memref<128x8x64xf32, "sbuf">, %part: memref<128x64xf32, "sbuf">,
                   %at: memref<1xi32, "register">) {
      nki.dynamic_write dst(%x) src(%part) index(%at)
      return
    }
    ```
    """

    IS_READ = False
    INDICES = DynamicRead.INDICES
    SUBSCRIPTS = {"dst": "pcf", "src": "pf", "index": "i"}

    dst: InOut
    accumulate: bool = False
