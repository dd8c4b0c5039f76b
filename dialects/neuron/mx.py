"""The kinds of op that work on microscaled tiles."""

from abc import ABC
from collections.abc import Collection
from typing import ClassVar

from xdsl.dialects.builtin import MemRefType
from xdsl.irdl import operand_def

from tilewright.dialects.neuron.base import TileOp
from tilewright.hardware.neuron.mx import QuantizeMx


class QuantizeMxKind(TileOp, ABC):
    OUTPUTS: ClassVar[Collection[str]] = ("dst", "dst_scale")
    SCALES: ClassVar[Collection[str]] = ("dst_scale",)

    dst = operand_def(MemRefType)
    src = operand_def(MemRefType)
    dst_scale = operand_def(MemRefType)

    def instruction(self) -> QuantizeMx:
        return QuantizeMx(self.tile("dst"), self.tile("src"), self.tile("dst_scale"))
