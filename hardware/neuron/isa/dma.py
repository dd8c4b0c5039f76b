"""The instructions that the DMA engines run."""

from abc import ABC
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

from tilewright.hardware.neuron.generations import TRN2, TRN3, Generation
from tilewright.hardware.neuron.instructions import Engine, Instruction, instruction
from tilewright.hardware.neuron.parameters import Hint, In, Out
from tilewright.hardware.neuron.rules import check_same_type, only_from
from tilewright.hardware.neuron.tiles import Memory, Tile
from tilewright.support.diagnostics import TilewrightError

DGE_MODES: dict[Any, str] = {
    spelling: name
    for number, name in enumerate(("unknown", "swdge", "hwdge", "none"))
    for spelling in (name, number)  # AWS's own kernels pass the numbers.
} | {None: "unknown"}
"""What makes a DMA's descriptors: any, software, hardware, or the compiler ahead of time."""


def _hint_objections(generation: Generation, priority: object, dge_mode: object) -> Iterable[str]:
    if priority not in (None, *range(4)):
        yield f"has priority {priority}, expected 0 to 3"
    elif priority is not None:
        yield from only_from(TRN3, generation, "a priority")
    if dge_mode not in DGE_MODES:
        yield f"has dge_mode {dge_mode}, expected a member of nisa.dge_mode"
    elif DGE_MODES[dge_mode] == "hwdge":
        yield from only_from(TRN2, generation, "dge_mode hwdge")


@dataclass(frozen=True, kw_only=True)
class Dma(Instruction, ABC):
    """Its cost depends on its operands' addresses: see `costs.dma_cost`."""

    MOVES_BITS = True

    dst: Out
    src: In

    @property
    def moved_elements(self) -> int:
        return self.dst.size

    @property
    def sources(self) -> Sequence[Tile]:
        """Those whose elements it moves."""
        return [self.src]

    def passes(self, generation: Generation) -> int:
        """How many times as long as a copy it takes."""
        return 1

    def adding_passes(self, generation: Generation) -> int:
        """Before trn3, adding into SBUF runs at half the rate."""
        return 2 if self.dst.memory is Memory.SBUF and generation is not TRN3 else 1

    def check(self, generation: Generation) -> None:
        for tile in self.tiles:
            tile.check(Memory.HBM, Memory.SBUF)
        for source in self.sources:
            if source.size != self.dst.size:
                raise TilewrightError(
                    f"{source.name} has {source.size} elements (shape {list(source.shape)}), "
                    f"expected {self.dst.size} as in dst (shape {list(self.dst.shape)})"
                )

    def check_start(self, tile: Tile, partition: int) -> None:
        """A DMA may start anywhere."""


@dataclass(frozen=True, kw_only=True)
class Copy(Dma, ABC):
    """What `nisa.dma_copy` stands for."""

    HAS_FUNCTION = False

    priority: Hint = None
    dge_mode: Hint = None
    dge_engine: Hint = None

    def objections(
        self, engine: Engine, generation: Generation, dst_step: int | None
    ) -> Iterable[str]:
        yield from _hint_objections(generation, self.priority, self.dge_mode)
        is_hardware = DGE_MODES.get(self.dge_mode) == "hwdge"
        if is_hardware and self.src.element_type is not self.dst.element_type:
            yield "changes the type with dge_mode hwdge, expected another mode"
        if self.dge_engine not in (None, "unknown", *("sync", "scalar") * is_hardware):
            yield f"has engine {self.dge_engine}, expected sync or scalar, and dge_mode hwdge"


@instruction("dma_copy", [Engine.DMA])
class DmaCopy(Copy):
    """Copies a tensor between or within HBM and SBUF.

    `dst.flat[:] = src.flat`, rounded to `dst`'s element type. The shapes may differ, but not
    the number of elements. Neither operand may be in PSUM. A tile may start at any partition.

    ```mlir
    func.func @load(%x: memref<128x512xf32>) {
      %tile = memref.alloc() : memref<128x512xbf16, "sbuf">
      nki.dma_copy dst(%tile) src(%x)
      return
    }
    ```
    """

    oob_mode: Hint = None

    def objections(
        self, engine: Engine, generation: Generation, dst_step: int | None
    ) -> Iterable[str]:
        yield from super().objections(engine, generation, dst_step)
        if self.oob_mode not in (None, "error", "skip", 0, 1):
            yield f"has oob_mode {self.oob_mode}, expected a member of nisa.oob_mode"


@instruction("dma_transpose", [Engine.DMA])
class DmaTranspose(Dma):
    """Copies a tensor from HBM or SBUF to SBUF, with its first and last axes swapped.

    `dst = src.swapaxes(0, -1)`. Both have the same element type, and two to four dimensions.

    ```mlir
    func.func @load_transposed(%x: memref<512x128xbf16>) {
      %tile = memref.alloc() : memref<128x512xbf16, "sbuf">
      nki.dma_transpose dst(%tile) src(%x)
      return
    }
    ```
    """

    HAS_FUNCTION = False
    INDICES = {"r": "row", "b": "batch", "c": "column"}
    SUBSCRIPTS = {"dst": "cbr", "src": "rbc"}

    axes: Hint = None
    priority: Hint = None
    dge_mode: Hint = None
    oob_mode: Hint = None

    def check_shapes(self) -> None:
        shape, last = list(self.src.shape), len(self.src.shape) - 1
        if not 2 <= len(shape) <= 4:
            raise TilewrightError(f"src has shape {shape}, expected two to four dimensions")
        order = [last, *range(1, last), 0]
        if self.axes not in (None, tuple(order)):
            raise TilewrightError(f"axes is {self.axes}, expected {tuple(order)}")
        if (found := list(self.dst.shape)) != (swapped := [shape[axis] for axis in order]):
            raise TilewrightError(
                f"dst has shape {found}, expected {swapped}: that of src, with the first and last "
                "axes swapped"
            )

    def check(self, generation: Generation) -> None:
        self.dst.check(Memory.SBUF)
        super().check(generation)
        check_same_type(self.dst, self.src)
        if not self.src.shape or self.src.size % (self.src.partitions * self.dst.partitions):
            raise TilewrightError(
                f"src has shape {list(self.src.shape)}, expected a last axis of "
                f"{self.dst.partitions}, the partitions of dst"
            )

    def objections(
        self, engine: Engine, generation: Generation, dst_step: int | None
    ) -> Iterable[str]:
        yield from _hint_objections(generation, self.priority, self.dge_mode)
        mode, size = DGE_MODES.get(self.dge_mode), self.src.element_type.size
        if self.oob_mode not in (None, "error", 0):
            yield f"has oob_mode {self.oob_mode}, expected error for a direct source"
        if mode == "swdge":
            yield "has dge_mode swdge, expected that only for an indirect source"
        # The reference does not bar one byte; comments in AWS's kernels do.
        if size == 1 or (mode == "hwdge" and size != 2):
            yield f"transposes {self.src.element_type}, expected 2 bytes, or 4 without hwdge"
        rows, others = self.src.partitions, prod(self.src.shape[1:][-2:-1])
        if mode == "hwdge" and (16 % rows or rows * others % 16):
            yield (
                "has dge_mode hwdge, expected a src of 16 rows or, with more axes, a first that "
                "divides 16 and makes a multiple of 16 with the last but one"
            )


@instruction("dma_compute", [Engine.DMA])
class DmaCompute(Dma):
    """Adds up to 16 tensors in HBM or SBUF, on the DMA engines.

    `dst.flat[:] = src.flat + src1.flat + ...`, summed in that order in float32, and rounded to
    `dst`'s element type. The shapes and types may differ. Each source takes as long as a copy, and
    before trn3 each that is added into SBUF twice as long. `nki.dma_gather` and `nki.dma_scatter`
    have the indirect forms.

    ```mlir
    func.func @residual(%x: memref<128x512xbf16>, %y: memref<128x512xbf16>) {
      %tile = memref.alloc() : memref<128x512xf32, "sbuf">
      nki.dma_compute dst(%tile) src(%x) src1(%y)
      return
    }
    ```
    """

    HAS_FUNCTION = False
    MOVES_BITS = False

    src1: In | None = None
    src2: In | None = None
    src3: In | None = None
    src4: In | None = None
    src5: In | None = None
    src6: In | None = None
    src7: In | None = None
    src8: In | None = None
    src9: In | None = None
    src10: In | None = None
    src11: In | None = None
    src12: In | None = None
    src13: In | None = None
    src14: In | None = None
    src15: In | None = None

    @property
    def sources(self) -> Sequence[Tile]:
        return self.inputs

    def passes(self, generation: Generation) -> int:
        return 1 + (len(self.sources) - 1) * self.adding_passes(generation)
