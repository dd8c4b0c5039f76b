"""The dense, the sparse and the MX matmul."""

from abc import ABC

from xdsl.dialects.builtin import BoolAttr, IntegerAttr, MemRefType, StringAttr
from xdsl.irdl import operand_def, opt_prop_def, prop_def

from tilewright.dialects.neuron.declared import op_for
from tilewright.dialects.neuron.matmul import MatmulBase
from tilewright.dialects.neuron.properties import FALSE, Integers
from tilewright.dialects.nki.base import NkiOp
from tilewright.hardware.neuron.matmul import PERF_MODES, Matmul, SparseMatmul
from tilewright.hardware.neuron.mx import MxMatmul


class MatmulOpBase(MatmulBase, NkiOp, ABC):
    """The keyword arguments that all three have."""

    is_stationary_onezero = prop_def(BoolAttr, default_value=FALSE)
    is_moving_onezero = prop_def(BoolAttr, default_value=FALSE)
    accumulate = opt_prop_def(BoolAttr)
    tile_position = opt_prop_def(Integers)
    tile_size = opt_prop_def(Integers)
    perf_mode = prop_def(StringAttr, default_value=StringAttr(PERF_MODES[0]))


@op_for(Matmul, "nki.nc_matmul")
class NcMatmulOp(MatmulOpBase):
    """Multiplies two SBUF tiles into PSUM on the Tensor engine.

    `dst[M, N] = stationary[K, M].T @ moving[K, N]`, summed in float32. K and M are at most 128.
    N is at most 512, and `dst` lies in one PSUM bank; trn3 takes all eight. f32 and tf32 pair
    only with each other. `dst` is f32, or also bf16 on trn3.

    - `accumulate = false` overwrites, and `true` adds onto what an earlier matmul wrote. Left
      out, each element's first write overwrites and later ones add.
    - `perf_mode = "double_row"` takes fp8 tiles `[K, 2, M]` and `[K, 2, N]` and sums over both
      leading axes. It needs trn2 or later.
    - `is_transpose = true` promises that `moving` is the identity. From trn2 the result is a
      bit-exact `stationary.T`, and `dst` may have `stationary`'s type.
    - `tile_size = [rows, columns]` and `tile_position = [row, column]` use a tile of the array, in
      which `stationary` must fit. Each size is 128, 64 or, from trn2, 32, and the position is a
      multiple of it. Matmuls in different tiles run side by side. `double_row` takes all columns.
      A column tile's `dst` starts at the partition of its first column, or a run warns
      (reconstructed from AWS's kernels).
    - `is_stationary_onezero` and `is_moving_onezero` promise that a tile holds only 0 and 1.

    ```mlir
    func.func @product(%w: memref<128x64xbf16, "sbuf">, %x: memref<128x512xbf16, "sbuf">) {
      %sum = memref.alloc() : memref<64x512xf32, "psum">
      nki.nc_matmul dst(%sum) stationary(%w) moving(%x)
      return
    }
    ```
    """

    dst = operand_def(MemRefType)
    stationary = operand_def(MemRefType)
    moving = operand_def(MemRefType)


@op_for(SparseMatmul, "nki.nc_matmul_sparse")
class NcMatmulSparseOp(MatmulOpBase):
    """Multiplies compressed weights by a dense tile. Its meaning is reconstructed.

    With `t` the 4-bit tag of `stationary[p, m]`,
    `dst[m, n] = sum over p of stationary[p, m] * moving[32 * (t >> 2) + p % 32, t & 3, n]`.
    `moving` comes first, unlike in `nki.nc_matmul`. It is `[128, compress_ratio, N]`, with a
    ratio of 2, 3 or 4. `stationary` is `[128, M]`, with M a multiple of 4, and `tags` is
    `[128, M / 4]` of ui16. It needs trn2 or later, and has no mask and no `double_row`.

    Types, sizes and the other properties are as for `nki.nc_matmul`. The IR carries
    `is_transpose`, row tiles and fewer than 128 partitions, but the interpreter refuses them.

    ```mlir
    func.func @product(%x: memref<128x4x512xtf32, "sbuf">, %w: memref<128x128xtf32, "sbuf">,
                       %t: memref<128x32xui16, "sbuf">) {
      %sum = memref.alloc() : memref<128x512xf32, "psum">
      nki.nc_matmul_sparse dst(%sum) moving(%x) stationary(%w) tags(%t) {compress_ratio = 4}
      return
    }
    ```
    """

    dst = operand_def(MemRefType)
    moving = operand_def(MemRefType)
    stationary = operand_def(MemRefType)
    tags = operand_def(MemRefType)
    compress_ratio = prop_def(IntegerAttr)


@op_for(MxMatmul, "nki.nc_matmul_mx")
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

    dst = operand_def(MemRefType)
    stationary = operand_def(MemRefType)
    moving = operand_def(MemRefType)
    stationary_scale = operand_def(MemRefType)
    moving_scale = operand_def(MemRefType)
