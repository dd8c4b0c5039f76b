"""The microscaled instructions."""

from collections.abc import Collection
from typing import ClassVar

from xdsl.dialects.builtin import MemRefType
from xdsl.irdl import irdl_op_definition, operand_def

from tilewright.dialects.neuron.mx import QuantizeMxKind
from tilewright.dialects.nki.base import NkiOp
from tilewright.dialects.nki.matmul import MatmulOpBase
from tilewright.hardware.neuron.mx import MxMatmul


@irdl_op_definition
class QuantizeMxOp(QuantizeMxKind, NkiOp):
    """Quantises a bf16 or f16 tile to MXFP8 on the Vector engine. It needs trn3.

    `src` is `[P, 4 * F]`, with P a multiple of 32, and `dst` is `[P, F]` of `vector<4xf8E4M3FN>`
    or `vector<4xf8E5M2>`. All three tiles are in SBUF. Each block of 8 partitions by 4 elements
    gets the scale `2 ** (floor(log2(max(abs(block)))) - 7)`, or `- 14` for E5M2, and is divided by
    it and rounded to nearest even.

    `dst_scale` is `f8E8M0FNU` or `ui8`, with F elements a partition. The scales of partition p go
    to its row `p // 32 * 32 + p % 32 // 8`, and its other rows are left as they are. It starts 0,
    4, 8 or 12 partitions into the quadrant in which `dst` starts.

    ```mlir
    func.func @quantise(%x: memref<128x2048xbf16, "sbuf">) {
      %data = memref.alloc() : memref<128x512xvector<4xf8E4M3FN>, "sbuf">
      %scales = memref.alloc() : memref<128x512xf8E8M0FNU, "sbuf">
      nki.quantize_mx dst(%data) src(%x) dst_scale(%scales)
      return
    }
    ```
    """

    name = "nki.quantize_mx"


@irdl_op_definition
class NcMatmulMxOp(MatmulOpBase):
    """Multiplies two MX tiles into PSUM, at four times the bf16 rate. It needs trn3.

    `dst[m, n] = sum over p and lane of stationary[p, m][lane] * moving[p, n][lane]`, with each
    element times its scale, summed in float32. Each tile is of four `f8E4M3FN`, `f8E5M2` or
    `f4E2M1FN`, and has the same multiple of 32 partitions. M is even. The scales lie as
    `nki.quantize_mx` leaves them, and the rows between them are not read.

    `dst`, `accumulate` and row tiles are as for `nki.nc_matmul`. It has none of the other modes.

    ```mlir
    func.func @product(
        %w: memref<128x64xvector<4xf4E2M1FN>, "sbuf">, %ws: memref<128x64xui8, "sbuf">,
        %x: memref<128x512xvector<4xf8E4M3FN>, "sbuf">, %xs: memref<128x512xui8, "sbuf">) {
      %sum = memref.alloc() : memref<64x512xbf16, "psum">
      nki.nc_matmul_mx dst(%sum) stationary(%w) moving(%x) stationary_scale(%ws) moving_scale(%xs)
      return
    }
    ```
    """

    name = "nki.nc_matmul_mx"

    SCALES: ClassVar[Collection[str]] = ("stationary_scale", "moving_scale")

    dst = operand_def(MemRefType)
    stationary = operand_def(MemRefType)
    moving = operand_def(MemRefType)
    stationary_scale = operand_def(MemRefType)
    moving_scale = operand_def(MemRefType)

    def instruction(self) -> MxMatmul:
        dst, stationary, moving = map(self.tile, ("dst", "stationary", "moving"))
        return MxMatmul(dst, stationary, moving, self.mode(), *map(self.tile, self.SCALES))
