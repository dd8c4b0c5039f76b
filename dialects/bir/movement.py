"""The instructions that copy, fill and rearrange."""

from xdsl.dialects.builtin import MemRefType
from xdsl.irdl import irdl_op_definition, operand_def

from tilewright.dialects.bir.base import BirOp
from tilewright.dialects.neuron.movement import (
    DmaCopyKind,
    DmaGatherKind,
    DmaScatterKind,
    DmaTransposeKind,
    MemsetKind,
    StreamShuffleKind,
    TensorCopyKind,
    TransposeKind,
)


@irdl_op_definition
class DmaCopyOp(DmaCopyKind, BirOp):
    """Copies the elements of `src`, in order, to those of `dst`, as `nki.dma_copy` does.

    ```mlir
    func.func @load(%tile: memref<128x512xf32, "sbuf">, %x: memref<1024x2048xf32>, %k: index) {
      bir.dma_copy {engine = "DMA"}
          src(%x[%k * 262144] [[2048, 128], [1, 512]]) dst(%tile[0] [[512, 128], [1, 512]])
      return
    }
    ```
    """

    name = "bir.dma_copy"

    src = operand_def(MemRefType)
    dst = operand_def(MemRefType)


@irdl_op_definition
class TensorCopyOp(TensorCopyKind, BirOp):
    """Copies `src` to `dst` in each partition, with the limits of `nki.tensor_copy`.

    ```mlir
    func.func @drain(%out: memref<128x1024xf32, "sbuf">, %sum: memref<128x512xf32, "psum">) {
      bir.tensor_copy {engine = "DVE"}
          src(%sum[0] [[512, 128], [1, 512]]) dst(%out[512] [[1024, 128], [1, 512]])
      return
    }
    ```
    """

    name = "bir.tensor_copy"

    src = operand_def(MemRefType)
    dst = operand_def(MemRefType)


@irdl_op_definition
class MemsetOp(MemsetKind, BirOp):
    """Writes `value` to every element of `dst`, with the limits of `nki.memset`.

    ```mlir
    func.func @clear(%tile: memref<128x512xf32, "sbuf">) {
      bir.memset {engine = "Pool", value = 0.0} dst(%tile[0] [[512, 128], [1, 512]])
      return
    }
    ```
    """

    name = "bir.memset"


@irdl_op_definition
class TransposeOp(TransposeKind, BirOp):
    """Swaps partitions with free elements, with the limits of `nki.nc_transpose`.

    On `"PE"` it stands for a matmul in transpose mode, whose identity matrix is left implicit.

    ```mlir
    func.func @flip(%x: memref<128x512xf32, "sbuf">, %flipped: memref<64x128xf32, "psum">) {
      bir.transpose {engine = "PE"}
          data(%x[0] [[512, 128], [1, 64]]) dst(%flipped[0] [[128, 64], [1, 128]])
      return
    }
    ```
    """

    name = "bir.transpose"

    data = operand_def(MemRefType)
    dst = operand_def(MemRefType)


@irdl_op_definition
class DmaTransposeOp(DmaTransposeKind, BirOp):
    """Copies `src` to `dst` with the first and last axes swapped, as `nki.dma_transpose` does.

    The lengths of those two axes are the counts of the two operands' first pairs.

    ```mlir
    func.func @load_transposed(%x: memref<128x512xf32, "sbuf">, %y: memref<512x128xf32>) {
      bir.dma_transpose {engine = "DMA"}
          src(%y[0] [[128, 512], [1, 128]]) dst(%x[0] [[512, 128], [1, 512]])
      return
    }
    ```
    """

    name = "bir.dma_transpose"

    src = operand_def(MemRefType)
    dst = operand_def(MemRefType)


@irdl_op_definition
class StreamShuffleOp(StreamShuffleKind, BirOp):
    """Moves partitions as `nki.nc_stream_shuffle` does, with its limits.

    ```mlir
    func.func @spread(%x: memref<128x512xf32, "sbuf">) {
      bir.stream_shuffle {engine = "DVE", shuffle_mask = [
        0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
        0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]}
          src(%x[0] [[512, 1], [1, 512]]) dst(%x[16384] [[512, 32], [1, 512]])
      return
    }
    ```
    """

    name = "bir.stream_shuffle"

    src = operand_def(MemRefType)
    dst = operand_def(MemRefType)


@irdl_op_definition
class IndirectLoadOp(DmaGatherKind, BirOp):
    """Copies as `nki.dma_gather` does. The values of `rows` index the first pair of `src`.

    ```mlir
    func.func @embed(%x: memref<128x512xf32, "sbuf">, %table: memref<1000x512xf32>,
                     %ids: memref<128x1xui32, "sbuf">) {
      bir.indirect_load {engine = "DMA"}
          src(%table[0] [[512, 1000], [1, 512]]) rows(%ids[0] [[1, 128], [1, 1]])
          dst(%x[0] [[512, 128], [1, 512]])
      return
    }
    ```
    """

    name = "bir.indirect_load"

    src = operand_def(MemRefType)
    rows = operand_def(MemRefType)
    dst = operand_def(MemRefType)


@irdl_op_definition
class IndirectSaveOp(DmaScatterKind, BirOp):
    """Copies as `nki.dma_scatter` does. The values of `rows` index the first pair of `dst`.

    ```mlir
    func.func @update(%x: memref<128x512xf32, "sbuf">, %table: memref<1000x512xf32>,
                      %ids: memref<128x1xui32, "sbuf">) {
      bir.indirect_save {engine = "DMA"}
          src(%x[0] [[512, 128], [1, 512]]) rows(%ids[0] [[1, 128], [1, 1]])
          dst(%table[0] [[512, 1000], [1, 512]])
      return
    }
    ```
    """

    name = "bir.indirect_save"

    src = operand_def(MemRefType)
    rows = operand_def(MemRefType)
    dst = operand_def(MemRefType)
