"""The microscaled instructions. A tile of scales has a partition index of its own."""

from collections.abc import Collection, Mapping, Sequence
from typing import ClassVar

from xdsl.dialects.builtin import MemRefType
from xdsl.irdl import irdl_op_definition, operand_def, prop_def

from tilewright.dialects.neuron.mx import QuantizeMxKind
from tilewright.dialects.neuron.properties import Integers
from tilewright.dialects.penguin.base import PenguinOp
from tilewright.dialects.penguin.matmul import MatmulOp, MatmulOpBase
from tilewright.hardware.neuron.mx import MxMatmul


@irdl_op_definition
class QuantizeMxOp(QuantizeMxKind, PenguinOp):
    """Quantises as `nki.quantize_mx` does. Four points of `src_indices` make one of `free_indices`.

    ```mlir
    func.func @quantise(%x: memref<128x4x512xbf16, "sbuf">, %scales: memref<128x512xui8, "sbuf">,
                        %data: memref<128x512xvector<4xf8E5M2>, "sbuf">) {
      penguin.quantize_mx {engine = "vector"} partition_indices(p < 128) scale_indices(s < 100)
          free_indices(f < 512) src_indices(e < 512, lane < 4)
          dst(%data[p, f]) src(%x[p, lane, e]) dst_scale(%scales[s + 4, f])
      return
    }
    ```
    """

    name = "penguin.quantize_mx"

    GROUPS: ClassVar[Mapping[str, str]] = {
        "partition_indices": "p",
        "scale_indices": "s",
        "free_indices": "f",
        "src_indices": "e",
    }
    OPERAND_GROUPS: ClassVar[Mapping[str, Sequence[str]]] = {
        "dst": ("partition_indices", "free_indices"),
        "src": ("partition_indices", "src_indices"),
        "dst_scale": ("scale_indices", "free_indices"),
    }

    partition_indices = prop_def(Integers)
    scale_indices = prop_def(Integers)
    free_indices = prop_def(Integers)
    src_indices = prop_def(Integers)


@irdl_op_definition
class MatmulMxOp(MatmulOpBase):
    """The MX matmul, with the meaning and limits of `nki.nc_matmul_mx`.

    `lhs` is the moving operand and `rhs` the stationary one. Each shares its free indices with its
    scales.

    ```mlir
    func.func @product(%sum: memref<64x512xf32, "psum">, %scales: memref<128x512xui8, "sbuf">,
                       %x: memref<128x512xvector<4xf8E5M2>, "sbuf">,
                       %w: memref<128x64xvector<4xf8E5M2>, "sbuf">) {
      penguin.matmul_mx {engine = "tensor"}
          contract_indices(k < 128) rhs_indices(m < 64) lhs_indices(n < 512)
          lhs_scale_indices(s < 100) rhs_scale_indices(t < 100)
          dst(%sum[m, n]) lhs(%x[k, n]) rhs(%w[k, m])
          lhs_scale(%scales[s, n]) rhs_scale(%scales[t + 4, m])
      return
    }
    ```
    """

    name = "penguin.matmul_mx"

    SCALES: ClassVar[Collection[str]] = ("rhs_scale", "lhs_scale")
    GROUPS: ClassVar[Mapping[str, str]] = {
        **MatmulOp.GROUPS,
        "lhs_scale_indices": "s",
        "rhs_scale_indices": "t",
    }
    OPERAND_GROUPS: ClassVar[Mapping[str, Sequence[str]]] = {
        **MatmulOp.OPERAND_GROUPS,
        "lhs_scale": ("lhs_scale_indices", "lhs_indices"),
        "rhs_scale": ("rhs_scale_indices", "rhs_indices"),
    }

    dst = operand_def(MemRefType)
    lhs = operand_def(MemRefType)
    rhs = operand_def(MemRefType)
    lhs_scale = operand_def(MemRefType)
    rhs_scale = operand_def(MemRefType)

    lhs_scale_indices = prop_def(Integers)
    rhs_scale_indices = prop_def(Integers)

    def instruction(self) -> MxMatmul:
        dst, rhs, lhs = map(self.tile, ("dst", "rhs", "lhs"))
        return MxMatmul(dst, rhs, lhs, self.mode(), *map(self.tile, self.SCALES))
