"""The instructions that move elements to other partitions or rows, and their rules."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from tilewright.hardware.element_types import F32
from tilewright.hardware.neuron.generations import Generation
from tilewright.hardware.neuron.instructions import DmaCopy, Engine, Instruction
from tilewright.hardware.neuron.tiles import PARTITIONS, QUADRANT_PARTITIONS, Memory, Tile
from tilewright.support.diagnostics import TilewrightError, one_of

OOB_MODES = ("error", "skip")
KEEP_PARTITION = 255
"""In a shuffle's mask, leaves the partition of dst as it is."""


def _check_same_type(dst: Tile, source: Tile) -> None:
    if dst.element_type is not source.element_type:
        raise TilewrightError(
            f"dst is {dst.element_type}, expected {source.element_type} as in {source.name}"
        )


@dataclass(frozen=True)
class Transpose(Instruction):
    """Swaps a tile's partitions with its free elements."""

    ENGINES = (Engine.VECTOR, Engine.TENSOR)

    data: Tile

    @property
    def inputs(self) -> tuple[Tile, ...]:
        return (self.data,)

    def check(self, generation: Generation) -> None:
        dst, data = self.dst, self.data
        for tile in self.tiles:
            tile.check(Memory.SBUF, Memory.PSUM)
        if data.free_size > PARTITIONS:
            raise TilewrightError(
                f"data has free size {data.free_size}, expected at most {PARTITIONS}"
            )
        if (dst.partitions, dst.free_size) != (data.free_size, data.partitions):
            raise TilewrightError(
                f"dst has shape {list(dst.shape)}, expected [{data.free_size}, {data.partitions}]: "
                "the free size and the partitions of data"
            )
        if not (self._suits_tensor_engine and dst.element_type is F32):
            _check_same_type(dst, data)
        if not self.engines(generation):
            raise TilewrightError(
                f"goes from {data.memory} to {dst.memory}, expected SBUF to PSUM for a tile "
                f"larger than [{QUADRANT_PARTITIONS}, {QUADRANT_PARTITIONS}]"
            )

    @property
    def _suits_tensor_engine(self) -> bool:
        return (self.data.memory, self.dst.memory) == (Memory.SBUF, Memory.PSUM)

    def engines(self, generation: Generation) -> tuple[Engine, ...]:
        is_small = max(self.data.partitions, self.data.free_size) <= QUADRANT_PARTITIONS
        is_able = {
            Engine.VECTOR: is_small and self.dst.element_type is self.data.element_type,
            Engine.TENSOR: self._suits_tensor_engine,
        }
        return tuple(engine for engine in self.ENGINES if is_able[engine])


@dataclass(frozen=True)
class StreamShuffle(Instruction):
    """Within each quadrant, partition p of dst gets partition `mask[p]` of src."""

    ENGINES = (Engine.VECTOR,)

    src: Tile
    mask: tuple[int, ...]

    @property
    def inputs(self) -> tuple[Tile, ...]:
        return (self.src,)

    @property
    def replaces_dst(self) -> bool:
        return len(self.moves) == self.dst.partitions

    @property
    def moves(self) -> dict[int, int]:
        """For each partition of dst that is written, the partition of src that it gets."""
        places = (divmod(p, QUADRANT_PARTITIONS) for p in range(self.dst.partitions))
        return {
            partition: quadrant * QUADRANT_PARTITIONS + self.mask[place]
            for partition, (quadrant, place) in enumerate(places)
            if self.mask[place] != KEEP_PARTITION
        }

    def check(self, generation: Generation) -> None:
        for tile in self.tiles:
            tile.check(Memory.SBUF, Memory.PSUM)
        _check_same_type(self.dst, self.src)
        if self.src.free_size != self.dst.free_size:
            raise TilewrightError(
                f"src has free size {self.src.free_size}, expected {self.dst.free_size} as in dst"
            )
        legal = {*range(QUADRANT_PARTITIONS), KEEP_PARTITION}
        if len(self.mask) != QUADRANT_PARTITIONS or not legal.issuperset(self.mask):
            raise TilewrightError(
                f"shuffle_mask is {list(self.mask)}, expected {QUADRANT_PARTITIONS} numbers, "
                f"each below {QUADRANT_PARTITIONS} or {KEEP_PARTITION}"
            )
        if (last := max(self.moves.values(), default=0)) >= self.src.partitions:
            raise TilewrightError(
                f"shuffle_mask picks partition {last} of src, expected one of its "
                f"{self.src.partitions}"
            )


@dataclass(frozen=True)
class DmaTranspose(DmaCopy):
    """Swaps the first and the last axis of src."""

    def check(self, generation: Generation) -> None:
        self.dst.check(Memory.SBUF)
        super().check(generation)
        _check_same_type(self.dst, self.src)
        if not self.src.shape or self.src.size % (self.src.partitions * self.dst.partitions):
            raise TilewrightError(
                f"src has shape {list(self.src.shape)}, expected a last axis of "
                f"{self.dst.partitions}, the partitions of dst"
            )


@dataclass(frozen=True)
class IndirectDma(DmaCopy, ABC):
    """A DMA between a tile and those rows of a table in HBM that `rows` names."""

    rows: Tile
    oob_mode: str

    @property
    @abstractmethod
    def table(self) -> Tile: ...

    @property
    def inputs(self) -> tuple[Tile, ...]:
        return (self.src, self.rows)

    @property
    def replaces_dst(self) -> bool:
        return False

    @property
    def moved_elements(self) -> int:
        return self.rows.partitions * self.table.free_size

    def check(self, generation: Generation) -> None:
        table, rows = self.table, self.rows
        other = self.src if table is self.dst else self.dst
        table.check(Memory.HBM)
        other.check(Memory.HBM, Memory.SBUF)
        rows.check(Memory.SBUF)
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
        if self.oob_mode not in OOB_MODES:
            raise TilewrightError(f"oob_mode is '{self.oob_mode}', expected {one_of(OOB_MODES)}")


@dataclass(frozen=True)
class DmaGather(IndirectDma):
    @property
    def table(self) -> Tile:
        return self.src


@dataclass(frozen=True)
class DmaScatter(IndirectDma):
    @property
    def table(self) -> Tile:
        return self.dst
