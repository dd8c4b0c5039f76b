"""The `penguin` dialect: instructions on whole tensors, with their indices lined up.

Views are gone. An op declares one list of indices, and reaches each operand through an affine
map from those indices and the loop variables to the tensor's elements. Operands that use the
same index are walked together. The engine is chosen; accumulation is still implicit.

A map may give fewer subscripts than the tensor has dimensions: the last then runs over all the
remaining ones. On chip there are at least two, and the first is the partition. `as TYPE` reads
the tensor's bytes as another element type. An index may stand under `floordiv` and `mod` where
that splits it evenly, so that the operand is still strided.
"""

from abc import ABC
from collections.abc import Mapping, Sequence
from math import prod
from typing import ClassVar

from xdsl.dialects.builtin import BoolAttr, IntegerAttr, MemRefType, StringAttr
from xdsl.ir import Dialect
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def

from tilewright.dialects.neuron.kinds import (
    CheckBoundsKind,
    DmaCopyKind,
    MemsetKind,
    PlacedMatmulKind,
    TensorCopyKind,
    TensorTensorKind,
    is_double_row,
)
from tilewright.dialects.neuron.properties import FALSE, Integers
from tilewright.dialects.nki import PERF_MODES
from tilewright.dialects.penguin.arithmetic import (
    ActivationOp,
    AffineSelectOp,
    IotaOp,
    ReciprocalOp,
    ScalarTensorTensorOp,
    TensorReduceOp,
    TensorScalarOp,
    TensorTensorScanOp,
)
from tilewright.dialects.penguin.base import PenguinOp
from tilewright.dialects.penguin.movement import (
    DmaGatherOp,
    DmaScatterOp,
    DmaTransposeOp,
    StreamShuffleOp,
    TransposeOp,
)
from tilewright.hardware.neuron.matmul import Matmul, MatmulMode, SparseMatmul
from tilewright.support.diagnostics import TilewrightError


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
class TensorTensorOp(TensorTensorKind, PenguinOp):
    """Computes `dst = op(data1, data2)` at every index, with the limits of `nki.tensor_tensor`.

    ```mlir
    func.func @scale(%x: memref<128x512xf32, "sbuf">, %factor: memref<128x1xf32, "sbuf">) {
      penguin.tensor_tensor {engine = "vector", op = "multiply"} indices(p < 128, f < 512)
          dst(%x[p, f]) data1(%x[p, f]) data2(%factor[p, 0])
      return
    }
    ```
    """

    name = "penguin.tensor_tensor"


class MatmulOpBase(PlacedMatmulKind, PenguinOp, ABC):
    """What the dense and the sparse matmul share. `lhs` is moving and `rhs` is stationary."""

    dst = operand_def(MemRefType)
    lhs = operand_def(MemRefType)
    rhs = operand_def(MemRefType)

    contract_indices = prop_def(Integers)
    lhs_indices = prop_def(Integers)
    rhs_indices = prop_def(Integers)
    is_lhs_onezero = prop_def(BoolAttr, default_value=FALSE)
    is_rhs_onezero = prop_def(BoolAttr, default_value=FALSE)
    perf_mode = prop_def(StringAttr, default_value=StringAttr(PERF_MODES[0]))
    accumulate = opt_prop_def(BoolAttr)

    def mode(self) -> MatmulMode:
        double_row = is_double_row(self.perf_mode, PERF_MODES)
        return self.placed_mode(self.is_rhs_onezero, self.is_lhs_onezero, double_row)

    def check(self) -> None:
        contracted = 2 if self.mode().double_row else 1
        counts = {"contract_indices": contracted, "rhs_indices": 1, "compress_indices": 1}
        for group, count in counts.items():
            if group in self.GROUPS and len(self.group(group)) != count:
                raise TilewrightError(f"has {len(self.group(group))} {group}, expected {count}")
        super().check()


@irdl_op_definition
class MatmulOp(MatmulOpBase):
    """The dense matmul: `dst[m, n] = sum over k of rhs[k, m] * lhs[k, n]`.

    `lhs` is the moving operand and `rhs` the stationary one. `contract_indices` holds the
    partition index, and with `double_row` a second one of extent 2. Limits and properties are
    those of `nki.nc_matmul`. The three `replication_` fields are carried, but their meaning is
    unknown, so the interpreter takes only 0.

    ```mlir
    func.func @product(%sum: memref<64x512xf32, "psum">, %x: memref<128x512xbf16, "sbuf">,
                       %w: memref<128x256xbf16, "sbuf">, %i: index) {
      penguin.matmul {engine = "tensor"}
          contract_indices(k < 128) rhs_indices(m < 64) lhs_indices(n < 512)
          dst(%sum[m, n]) lhs(%x[k, n]) rhs(%w[k, %i * 64 + m])
      return
    }
    ```
    """

    name = "penguin.matmul"

    GROUPS: ClassVar[Mapping[str, str]] = {
        "contract_indices": "k",
        "rhs_indices": "m",
        "lhs_indices": "n",
    }
    OPERAND_GROUPS: ClassVar[Mapping[str, Sequence[str]]] = {
        "dst": ("rhs_indices", "lhs_indices"),
        "lhs": ("contract_indices", "lhs_indices"),
        "rhs": ("contract_indices", "rhs_indices"),
    }

    def instruction(self) -> Matmul:
        return Matmul(self.tile("dst"), self.tile("rhs"), self.tile("lhs"), self.mode())


@irdl_op_definition
class MatmulSparseOp(MatmulOpBase):
    """The sparse matmul, with the meaning and limits of `nki.nc_matmul_sparse`.

    `lhs` is the moving operand and `rhs` the compressed stationary one. `compress_indices` holds
    the index of `lhs`'s lanes, whose extent is `compress_ratio`, and `tag_indices` the index of
    the tag words. It reads `lhs`, `rhs` and `tags`, and writes `dst`.

    ```mlir
    func.func @product(%sum: memref<128x512xf32, "psum">, %x: memref<128x4x512xtf32, "sbuf">,
                       %w: memref<128x128xtf32, "sbuf">, %t: memref<128x32xui16, "sbuf">) {
      penguin.matmul_sparse {compress_ratio = 4, engine = "tensor"}
          contract_indices(k < 128) rhs_indices(m < 128) lhs_indices(n < 512)
          compress_indices(l < 4) tag_indices(t < 32)
          dst(%sum[m, n]) lhs(%x[k, l, n]) rhs(%w[k, m]) tags(%t[k, t])
      return
    }
    ```
    """

    name = "penguin.matmul_sparse"

    GROUPS: ClassVar[Mapping[str, str]] = {
        **MatmulOp.GROUPS,
        "compress_indices": "l",
        "tag_indices": "t",
    }
    OPERAND_GROUPS: ClassVar[Mapping[str, Sequence[str]]] = {
        **MatmulOp.OPERAND_GROUPS,
        "lhs": ("contract_indices", "compress_indices", "lhs_indices"),
        "tags": ("contract_indices", "tag_indices"),
    }

    # Repeated because xDSL puts a subclass's operands before those that it inherits.
    dst = operand_def(MemRefType)
    lhs = operand_def(MemRefType)
    rhs = operand_def(MemRefType)
    tags = operand_def(MemRefType)

    compress_ratio = prop_def(IntegerAttr)
    compress_indices = prop_def(Integers)
    tag_indices = prop_def(Integers)

    def instruction(self) -> SparseMatmul:
        dst, rhs, lhs, tags = map(self.tile, ("dst", "rhs", "lhs", "tags"))
        return SparseMatmul(dst, rhs, lhs, self.mode(), tags, self.compress_ratio.value.data)


@irdl_op_definition
class CheckBoundsOp(CheckBoundsKind):
    """Fails at run time unless `0 <= first` and `first + span <= extent`.

    Folding a view away loses its bounds. Where they cannot be checked at compile time, the
    lowering leaves this op before the instruction. `what` names the range in the message.

    ```mlir
    func.func @guard(%i: index) {
      penguin.check_bounds first(%i * 128) {span = 128, extent = 300, what = "dimension 0 of %x"}
      return
    }
    ```
    """

    name = "penguin.check_bounds"


Penguin = Dialect(
    "penguin",
    [
        MatmulSparseOp,
        MatmulOp,
        DmaCopyOp,
        DmaGatherOp,
        DmaScatterOp,
        DmaTransposeOp,
        TransposeOp,
        StreamShuffleOp,
        TensorCopyOp,
        MemsetOp,
        IotaOp,
        AffineSelectOp,
        TensorTensorOp,
        TensorScalarOp,
        ScalarTensorTensorOp,
        ActivationOp,
        ReciprocalOp,
        TensorReduceOp,
        TensorTensorScanOp,
        CheckBoundsOp,
    ],
)
