"""The instructions that copy, fill and rearrange."""

from abc import ABC
from collections.abc import Mapping, Sequence
from math import prod
from typing import ClassVar

from xdsl.irdl import irdl_op_definition, prop_def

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
from tilewright.dialects.neuron.properties import Integers
from tilewright.dialects.penguin.base import PenguinOp


@irdl_op_definition
class DmaCopyOp(DmaCopyKind, PenguinOp):
    """Copies `src` to `dst` at every index, with the limits of `nki.dma_copy`.

    The first index need not be the partition, since the two sides may differ in shape.

    ```mlir
    func.func @load(%tile: memref<128x512xf32, "sbuf">, %x: memref<1024x512xf32>, %k: index) {
      penguin.dma_copy {engine = "dma"} indices(p < 128, f < 512)
          dst(%tile[p, f]) src(%x[%k * 128 + p, f])
      return
    }
    ```
    """

    name = "penguin.dma_copy"

    def tile_shape(self, name: str) -> tuple[int, ...]:
        return (1, prod(super().tile_shape(name)))


@irdl_op_definition
class TensorCopyOp(TensorCopyKind, PenguinOp):
    """Copies `src` to `dst` at every index, with the limits of `nki.tensor_copy`.

    ```mlir
    func.func @drain(%out: memref<128x1024xf32, "sbuf">, %sum: memref<128x512xf32, "psum">) {
      penguin.tensor_copy {engine = "vector"} indices(p < 128, f < 512)
          dst(%out[p, f + 512]) src(%sum[p, f])
      return
    }
    ```
    """

    name = "penguin.tensor_copy"


@irdl_op_definition
class MemsetOp(MemsetKind, PenguinOp):
    """Writes `value` to `dst` at every index, with the limits of `nki.memset`.

    ```mlir
    func.func @clear_odd_columns(%tile: memref<128x512xf32, "sbuf">) {
      penguin.memset {engine = "gpsimd", value = 0.0} indices(p < 128, f < 256)
          dst(%tile[p, f * 2 + 1])
      return
    }
    ```
    """

    name = "penguin.memset"


@irdl_op_definition
class TransposeOp(TransposeKind, PenguinOp):
    """Computes `dst[c, r] = data[r, c]`, with the limits of `nki.nc_transpose`.

    ```mlir
    func.func @flip(%flipped: memref<64x128xbf16, "psum">, %x: memref<128x512xbf16, "sbuf">) {
      penguin.transpose {engine = "tensor"} row_indices(r < 128) column_indices(c < 64)
          dst(%flipped[c, r]) data(%x[r, c + 64])
      return
    }
    ```
    """

    name = "penguin.transpose"

    GROUPS: ClassVar[Mapping[str, str]] = {"row_indices": "r", "column_indices": "c"}
    OPERAND_GROUPS: ClassVar[Mapping[str, Sequence[str]]] = {
        "dst": tuple(reversed(GROUPS)),
        "data": tuple(GROUPS),
    }

    row_indices = prop_def(Integers)
    column_indices = prop_def(Integers)


@irdl_op_definition
class DmaTransposeOp(DmaTransposeKind, PenguinOp):
    """Computes `dst[c, b, r] = src[r, b, c]`, with the limits of `nki.dma_transpose`.

    ```mlir
    func.func @load_transposed(%tile: memref<128x512xbf16, "sbuf">, %x: memref<512x128xbf16>) {
      penguin.dma_transpose {engine = "dma"}
          row_indices(r < 512) batch_indices(b < 1) column_indices(c < 128)
          dst(%tile[c, r]) src(%x[r, c])
      return
    }
    ```
    """

    name = "penguin.dma_transpose"

    GROUPS: ClassVar[Mapping[str, str]] = {
        "row_indices": "r",
        "batch_indices": "b",
        "column_indices": "c",
    }
    OPERAND_GROUPS: ClassVar[Mapping[str, Sequence[str]]] = {
        "dst": tuple(reversed(GROUPS)),
        "src": tuple(GROUPS),
    }

    row_indices = prop_def(Integers)
    batch_indices = prop_def(Integers)
    column_indices = prop_def(Integers)


@irdl_op_definition
class StreamShuffleOp(StreamShuffleKind, PenguinOp):
    """Moves partitions as `nki.nc_stream_shuffle` does. Each tile has its own partition index.

    ```mlir
    func.func @spread(%row: memref<1x512xf32, "sbuf">, %tile: memref<32x512xf32, "sbuf">) {
      penguin.stream_shuffle {engine = "vector", shuffle_mask = [
        0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
        0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]}
          dst_indices(d < 32) src_indices(s < 1) free_indices(f < 512)
          dst(%tile[d, f]) src(%row[s, f])
      return
    }
    ```
    """

    name = "penguin.stream_shuffle"

    GROUPS: ClassVar[Mapping[str, str]] = {
        "dst_indices": "d",
        "src_indices": "s",
        "free_indices": "f",
    }
    OPERAND_GROUPS: ClassVar[Mapping[str, Sequence[str]]] = {
        "dst": ("dst_indices", "free_indices"),
        "src": ("src_indices", "free_indices"),
    }

    dst_indices = prop_def(Integers)
    src_indices = prop_def(Integers)
    free_indices = prop_def(Integers)


class IndirectDmaOp(PenguinOp, ABC):
    """Which elements meet depends on data, so each operand has indices of its own."""

    GROUPS: ClassVar[Mapping[str, str]] = {
        "dst_indices": "d",
        "src_indices": "s",
        "rows_indices": "r",
    }
    OPERAND_GROUPS: ClassVar[Mapping[str, Sequence[str]]] = {
        group.removesuffix("_indices"): (group,) for group in GROUPS
    }

    dst_indices = prop_def(Integers)
    src_indices = prop_def(Integers)
    rows_indices = prop_def(Integers)


@irdl_op_definition
class DmaGatherOp(DmaGatherKind, IndirectDmaOp):
    """Copies as `nki.dma_gather` does. The values of `rows` stand for the first of `src_indices`.

    ```mlir
    func.func @embed(%tile: memref<128x64xf32, "sbuf">, %table: memref<1000x64xf32>,
                     %ids: memref<128x1xui32, "sbuf">) {
      penguin.dma_gather {engine = "dma"}
          dst_indices(p < 128, f < 64) src_indices(row < 1000, e < 64) rows_indices(r < 128)
          dst(%tile[p, f]) src(%table[row, e]) rows(%ids[r, 0])
      return
    }
    ```
    """

    name = "penguin.dma_gather"


@irdl_op_definition
class DmaScatterOp(DmaScatterKind, IndirectDmaOp):
    """Copies as `nki.dma_scatter` does. The values of `rows` stand for the first of `dst_indices`.

    ```mlir
    func.func @update(%tile: memref<128x64xf32, "sbuf">, %table: memref<1000x64xf32>,
                      %ids: memref<128x1xui32, "sbuf">) {
      penguin.dma_scatter {engine = "dma"}
          dst_indices(row < 1000, e < 64) src_indices(p < 128, f < 64) rows_indices(r < 128)
          dst(%table[row, e]) src(%tile[p, f]) rows(%ids[r, 0])
      return
    }
    ```
    """

    name = "penguin.dma_scatter"
