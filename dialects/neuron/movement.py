"""The kinds of op that copy, fill and rearrange."""

from abc import ABC

from xdsl.dialects.builtin import MemRefType, StringAttr
from xdsl.irdl import operand_def, prop_def

from tilewright.dialects.neuron.base import TileOp
from tilewright.dialects.neuron.properties import Integers, Number, integers
from tilewright.hardware.neuron.instructions import DmaCopy, Memset, TensorCopy
from tilewright.hardware.neuron.movement import (
    OOB_MODES,
    DmaGather,
    DmaScatter,
    DmaTranspose,
    StreamShuffle,
    Transpose,
)


class DmaCopyKind(TileOp, ABC):
    dst = operand_def(MemRefType)
    src = operand_def(MemRefType)

    def instruction(self) -> DmaCopy:
        return DmaCopy(self.tile("dst"), self.tile("src"))


class TensorCopyKind(TileOp, ABC):
    dst = operand_def(MemRefType)
    src = operand_def(MemRefType)

    def instruction(self) -> TensorCopy:
        return TensorCopy(self.tile("dst"), self.tile("src"))


class MemsetKind(TileOp, ABC):
    dst = operand_def(MemRefType)
    value = prop_def(Number)

    def instruction(self) -> Memset:
        return Memset(self.tile("dst"), self.value.value.data)


class TransposeKind(TileOp, ABC):
    dst = operand_def(MemRefType)
    data = operand_def(MemRefType)

    def instruction(self) -> Transpose:
        return Transpose(self.tile("dst"), self.tile("data"))


class DmaTransposeKind(TileOp, ABC):
    dst = operand_def(MemRefType)
    src = operand_def(MemRefType)

    def instruction(self) -> DmaTranspose:
        return DmaTranspose(self.tile("dst"), self.tile("src"))


class StreamShuffleKind(TileOp, ABC):
    dst = operand_def(MemRefType)
    src = operand_def(MemRefType)
    shuffle_mask = prop_def(Integers)

    def instruction(self) -> StreamShuffle:
        return StreamShuffle(self.tile("dst"), self.tile("src"), integers(self.shuffle_mask))


class IndirectDmaKind(TileOp, ABC):
    dst = operand_def(MemRefType)
    src = operand_def(MemRefType)
    rows = operand_def(MemRefType)
    oob_mode = prop_def(StringAttr, default_value=StringAttr(OOB_MODES[0]))


class DmaGatherKind(IndirectDmaKind, ABC):
    def instruction(self) -> DmaGather:
        return DmaGather(self.tile("dst"), self.tile("src"), self.tile("rows"), self.oob_mode.data)


class DmaScatterKind(IndirectDmaKind, ABC):
    def instruction(self) -> DmaScatter:
        return DmaScatter(self.tile("dst"), self.tile("src"), self.tile("rows"), self.oob_mode.data)
