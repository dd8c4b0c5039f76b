"""The instructions that copy, fill and rearrange."""

from xdsl.irdl import irdl_op_definition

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
from tilewright.dialects.nki.base import EngineOp, NkiOp
from tilewright.support.diagnostics import TilewrightError


@irdl_op_definition
class DmaCopyOp(DmaCopyKind, NkiOp):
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

    name = "nki.dma_copy"


@irdl_op_definition
class TensorCopyOp(TensorCopyKind, EngineOp):
    """Copies a tile between or within SBUF and PSUM.

    `dst[p, :] = src[p, :]`, rounded to `dst`'s element type. Both have the same number of
    partitions and the same free size. `engine` is `"vector"`, `"scalar"` (from trn2) or
    `"gpsimd"` (SBUF only); left out, the compiler chooses.

    ```mlir
    func.func @drain(%out: memref<128x512xbf16, "sbuf">, %sum: memref<128x512xf32, "psum">) {
      nki.tensor_copy dst(%out) src(%sum) {engine = "scalar"}
      return
    }
    ```
    """

    name = "nki.tensor_copy"


@irdl_op_definition
class MemsetOp(MemsetKind, EngineOp):
    """Fills a tile in SBUF or PSUM with a constant.

    `dst[...] = value`, rounded to `dst`'s element type. An integer tile takes only a value that
    it can hold. `engine` is `"vector"` or `"gpsimd"` (SBUF only).

    ```mlir
    func.func @clear(%tile: memref<128x512xbf16, "sbuf">) {
      nki.memset dst(%tile) {value = 0.0}
      return
    }
    ```
    """

    name = "nki.memset"


@irdl_op_definition
class NcTransposeOp(TransposeKind, EngineOp):
    """Swaps a tile's partitions with its free elements.

    `dst[F, P] = data[P, F].T`, with the free axes flattened. The Tensor engine takes up to
    `[128, 128]`, from SBUF to PSUM, and the Vector engine up to `[32, 32]` in either memory. `dst`
    has the type of `data`, or on the Tensor engine also f32. `engine` is `"tensor"` or `"vector"`.

    ```mlir
    func.func @flip(%x: memref<128x64xbf16, "sbuf">) {
      %flipped = memref.alloc() : memref<64x128xbf16, "psum">
      nki.nc_transpose dst(%flipped) data(%x)
      return
    }
    ```
    """

    name = "nki.nc_transpose"


@irdl_op_definition
class DmaTransposeOp(DmaTransposeKind, NkiOp):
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

    name = "nki.dma_transpose"

    def check(self) -> None:
        shape = list(self.tile_shape("src"))
        if not 2 <= len(shape) <= 4:
            raise TilewrightError(f"src has shape {shape}, expected two to four dimensions")
        found, swapped = list(self.tile_shape("dst")), [shape[-1], *shape[1:-1], shape[0]]
        if found != swapped:
            raise TilewrightError(
                f"dst has shape {found}, expected {swapped}: that of src, with the first and last "
                "axes swapped"
            )
        super().check()


@irdl_op_definition
class DmaGatherOp(DmaGatherKind, NkiOp):
    """Copies the rows of a table in HBM that a tile names: `dma_copy` from an indirect view.

    `dst.flat[:] = src[rows].flat`, rounded to `dst`'s element type. `rows` is in SBUF, with one
    integer in each partition. A row outside `src` is an error; with `oob_mode = "skip"`, it
    leaves its part of `dst` as it is.

    ```mlir
    func.func @embed(%table: memref<1000x64xf32>, %ids: memref<128x1xui32, "sbuf">) {
      %tile = memref.alloc() : memref<128x64xf32, "sbuf">
      nki.dma_gather dst(%tile) src(%table) rows(%ids)
      return
    }
    ```
    """

    name = "nki.dma_gather"


@irdl_op_definition
class DmaScatterOp(DmaScatterKind, NkiOp):
    """Copies to the rows of a table in HBM that a tile names: `dma_copy` to an indirect view.

    `dst[rows].flat[:] = src.flat`, with the limits of `nki.dma_gather`. A row that is named twice
    gets the later values.

    ```mlir
    func.func @update(%table: memref<1000x64xf32>, %new: memref<128x64xf32, "sbuf">,
                      %ids: memref<128x1xui32, "sbuf">) {
      nki.dma_scatter dst(%table) src(%new) rows(%ids) {oob_mode = "skip"}
      return
    }
    ```
    """

    name = "nki.dma_scatter"


@irdl_op_definition
class NcStreamShuffleOp(StreamShuffleKind, NkiOp):
    """Moves partitions within each quadrant of 32, on the Vector engine.

    `dst[32 * q + p] = src[32 * q + shuffle_mask[p]]`. The mask has 32 entries, and 255 leaves a
    partition as it is. Both tiles have the same element type and free size.

    ```mlir
    func.func @spread(%rows: memref<2x512xf32, "sbuf">, %tile: memref<32x512xf32, "sbuf">) {
      nki.nc_stream_shuffle dst(%tile) src(%rows) {shuffle_mask = [
        0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
        1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1]}
      return
    }
    ```
    """

    name = "nki.nc_stream_shuffle"
