"""The DMAs whose rows in HBM are named by a tile or a register."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass

from tilewright.hardware.neuron.generations import TRN2, Generation
from tilewright.hardware.neuron.instructions import Engine, instruction
from tilewright.hardware.neuron.isa.dma import DGE_MODES, Copy
from tilewright.hardware.neuron.operators import check_operator
from tilewright.hardware.neuron.parameters import Choice, In, InOut, Operator
from tilewright.hardware.neuron.rules import check_from, check_integer, check_same_type
from tilewright.hardware.neuron.tiles import GPSIMD_PARTITIONS, PARTITIONS, Memory, Tile
from tilewright.support.diagnostics import TilewrightError, check_choice


@dataclass(frozen=True, kw_only=True)
class IndirectDma(Copy, ABC):
    """A DMA between a tile and those rows of a table in HBM that `rows` names.

    Which elements meet depends on data, so each operand has indices of its own.
    """

    INDICES = {"d": "dst", "s": "src", "r": "rows"}
    SUBSCRIPTS = {"dst": "d", "src": "s", "rows": "r"}

    dst: InOut
    rows: In
    oob_mode: Choice = "error"
    reduce_op: Operator | None = None

    @property
    @abstractmethod
    def table(self) -> Tile: ...

    @property
    def moved_elements(self) -> int:
        return self.rows.partitions * self.table.free_size

    def passes(self, generation: Generation) -> int:
        return self.adding_passes(generation) if self.reduce_op else 1

    def check(self, generation: Generation) -> None:
        table, rows = self.table, self.rows
        other = self.src if table is self.dst else self.dst
        table.check(Memory.HBM)
        other.check(Memory.HBM, Memory.SBUF)
        rows.check(Memory.SBUF, *[Memory.REGISTER] * (rows.size == 1))
        if rows.free_size != 1 or rows.element_type.is_float:
            raise TilewrightError(
                f"rows has shape {list(rows.shape)} of {rows.element_type}, "
                "expected one integer in each partition"
            )
        if not table.shape:
            raise TilewrightError(f"{table.name} has no dimensions, expected rows")
        if rows.partitions > 1 and other.shape[:1] != (rows.partitions,):
            raise TilewrightError(
                f"{other.name} has shape {list(other.shape)}, expected a first axis of "
                f"{rows.partitions}, the partitions of rows"
            )
        if other.size != self.moved_elements:
            raise TilewrightError(
                f"{other.name} has {other.size} elements (shape {list(other.shape)}), expected "
                f"{self.moved_elements}: {rows.partitions} rows of {table.name}, whose shape is "
                f"{list(table.shape)}"
            )
        check_choice("oob_mode", self.oob_mode, ("error", "skip"))
        check_operator(self.reduce_op or "add", ["add"])

    def objections(
        self, engine: Engine, generation: Generation, dst_step: int | None
    ) -> Iterable[str]:
        yield from super().objections(engine, generation, dst_step)
        mode = DGE_MODES.get(self.dge_mode)
        if self.rows.partitions > 1 and mode in ("hwdge", "none"):
            yield f"has a vector_offset with dge_mode {mode}, expected unknown or swdge"


@instruction("dma_gather", [Engine.DMA], bir_name="indirect_load")
class DmaGather(IndirectDma):
    """Copies the rows of a table in HBM that a tile names: `dma_copy` from an indirect view.

    `dst.flat[:] = src[rows].flat`, rounded to `dst`'s element type. `rows` is in SBUF, with one
    integer in each partition, or is a register. A row outside `src` is an error; with
    `oob_mode = "skip"`, it leaves its part of `dst` as it is. With `reduce_op = "add"` it is
    `dma_compute`, and adds to `dst` in float32.

    ```mlir
    func.func @embed(%table: memref<1000x64xf32>, %ids: memref<128x1xui32, "sbuf">) {
      %tile = memref.alloc() : memref<128x64xf32, "sbuf">
      nki.dma_gather dst(%tile) src(%table) rows(%ids)
      return
    }
    ```
    """

    @property
    def table(self) -> Tile:
        return self.src


@instruction("dma_scatter", [Engine.DMA], bir_name="indirect_save")
class DmaScatter(IndirectDma):
    """Copies to the rows of a table in HBM that a tile names: `dma_copy` to an indirect view.

    `dst[rows].flat[:] = src.flat`, with the limits of `nki.dma_gather`. A row that is named twice
    gets the later values, and is an error if they are added.

    ```mlir
    func.func @update(%table: memref<1000x64xf32>, %new: memref<128x64xf32, "sbuf">,
                      %ids: memref<128x1xui32, "sbuf">) {
      nki.dma_scatter dst(%table) src(%new) rows(%ids) {oob_mode = "skip"}
      return
    }
    ```
    """

    @property
    def table(self) -> Tile:
        return self.dst


@instruction("dma_gather_transpose", [Engine.DMA], bir_name="indirect_transpose")
class DmaGatherTranspose(DmaGather):
    """Gathers rows of a table in HBM, and transposes them: `dma_transpose` from an indirect view.

    `dst = src[rows.T.flat[:n]].swapaxes(0, -1)`, where `n` is the last axis of `dst`, a multiple of
    16. `rows` is a matrix of ui32 in SBUF, with a multiple of 16 partitions, and 128 if it has
    several columns. Elements have 2 bytes, and `oob_mode` is as for `nki.dma_gather`. From trn2.

    ```mlir
    func.func @embed(%table: memref<1000x64xbf16>, %ids: memref<128x2xui32, "sbuf">) {
      %tile = memref.alloc() : memref<64x256xbf16, "sbuf">
      nki.dma_gather_transpose dst(%tile) src(%table) rows(%ids)
      return
    }
    ```
    """

    @property
    def count(self) -> int:
        """How many rows it gathers."""
        return self.dst.size // self.src.free_size

    @property
    def moved_elements(self) -> int:
        return self.dst.size

    def check_shapes(self) -> None:
        shape, row = list(self.dst.shape), list(self.src.shape[1:])
        if not 1 <= len(row) <= 3 or shape[:-1] != [row[-1], *row[:-1]]:
            raise TilewrightError(
                f"dst has shape {shape}, expected that of the gathered rows, each {row}, with the "
                "first and last axes swapped"
            )

    def check(self, generation: Generation) -> None:
        check_from(TRN2, generation)
        self.src.check(Memory.HBM)
        self.dst.check(Memory.SBUF)
        self.rows.check(Memory.SBUF)
        check_same_type(self.dst, self.src)
        check_integer(self.rows)
        check_choice("oob_mode", self.oob_mode, ("error", "skip"))
        if self.reduce_op:
            raise TilewrightError("has a reduce_op, expected none for a transpose")
        row = self.src.free_size
        if self.dst.size % row or row % self.dst.partitions or self.count > self.rows.size:
            raise TilewrightError(
                f"dst has shape {list(self.dst.shape)}, expected at most {self.rows.size} whole "
                f"rows of src, whose shape is {list(self.src.shape)}"
            )

    def objections(
        self, engine: Engine, generation: Generation, dst_step: int | None
    ) -> Iterable[str]:
        yield from super().objections(engine, generation, dst_step)
        if self.src.element_type.size != 2:
            yield f"transposes {self.src.element_type} from an indirect view, expected 2 bytes"
        if self.count % GPSIMD_PARTITIONS:
            yield f"gathers {self.count} rows, expected a multiple of {GPSIMD_PARTITIONS}"
        if self.rows.partitions % (PARTITIONS if self.rows.free_size > 1 else GPSIMD_PARTITIONS):
            yield (
                f"has indices of shape {list(self.rows.shape)}, expected a multiple of "
                f"{GPSIMD_PARTITIONS} partitions, and {PARTITIONS} for several columns"
            )
