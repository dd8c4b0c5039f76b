"""The microscaled instructions."""

from collections.abc import Collection
from typing import ClassVar

from xdsl.dialects.builtin import MemRefType
from xdsl.irdl import irdl_op_definition, operand_def

from tilewright.dialects.bir.base import BirOp
from tilewright.dialects.bir.matmult import MatmultOpBase
from tilewright.dialects.neuron.mx import QuantizeMxKind
from tilewright.hardware.neuron.mx import MxMatmul


@irdl_op_definition
class QuantizeMxOp(QuantizeMxKind, BirOp):
    """Quantises `src` on the DVE engine, as `nki.quantize_mx` does.

    ```mlir
    func.func @quantise(%x: memref<128x4x512xbf16, "sbuf">, %scales: memref<128x512xui8, "sbuf">,
                        %data: memref<128x512xvector<4xf8E5M2>, "sbuf">) {
      bir.quantize_mx {engine = "DVE"} src(%x[0] [[2048, 128], [1, 512], [512, 4]])
          dst(%data[0] [[512, 128], [1, 512]]) dst_scale(%scales[2048] [[512, 100], [1, 512]])
      return
    }
    ```
    """

    name = "bir.quantize_mx"

    src = operand_def(MemRefType)
    dst = operand_def(MemRefType)
    dst_scale = operand_def(MemRefType)


@irdl_op_definition
class MatmultMxOp(MatmultOpBase):
    """The MX matmul on the PE engine, with the meaning and limits of `nki.nc_matmul_mx`.

    Accumulation is as for `bir.matmult`.

    ```mlir
    func.func @product(%sum: memref<64x512xf32, "psum">, %scales: memref<128x512xui8, "sbuf">,
                       %x: memref<128x512xvector<4xf8E5M2>, "sbuf">,
                       %w: memref<128x64xvector<4xf8E5M2>, "sbuf">) {
      bir.matmult_mx {accumulation_flag = 3, engine = "PE", psum_zero_region = 0}
          ifmap(%x[0] [[512, 128], [1, 512]]) weights(%w[0] [[64, 128], [1, 64]])
          ifmap_scale(%scales[0] [[512, 100], [1, 512]])
          weights_scale(%scales[2048] [[512, 100], [1, 64]])
          dst(%sum[0] [[512, 64], [1, 512]])
      return
    }
    ```
    """

    name = "bir.matmult_mx"

    SCALES: ClassVar[Collection[str]] = ("weights_scale", "ifmap_scale")

    ifmap = operand_def(MemRefType)
    weights = operand_def(MemRefType)
    ifmap_scale = operand_def(MemRefType)
    weights_scale = operand_def(MemRefType)
    dst = operand_def(MemRefType)

    def instruction(self) -> MxMatmul:
        dst, weights, ifmap = map(self.tile, ("dst", "weights", "ifmap"))
        return MxMatmul(dst, weights, ifmap, self.mode(), *map(self.tile, self.SCALES))
