"""The ops that load, store and copy."""

from typing import ClassVar

from xdsl.irdl import irdl_op_definition

from tilewright.dialects.xdna.base import InstructionOp


@irdl_op_definition
class MoveOp(InstructionOp):
    """Puts an immediate of up to 32 bits, or another scalar, in an `r`, `p`, `m` or `crrnd`.

    The scheduler makes it `movx`, `mov`, `mova` or `movxm`.

    ```mlir
    func.func @f(%p: !xdna.reg<p>) {
      %nearest_even = xdna.mov 12 : crrnd
      %copy = xdna.mov %p : p
      return
    }
    ```
    """

    name = "xdna.mov"

    MNEMONICS: ClassVar[tuple[str, ...]] = ("movx", "mov", "mova", "movxm")


@irdl_op_definition
class PointerAddOp(InstructionOp):
    """Adds a step to a pointer. The scheduler makes it `paddb`, `padda` or `padds`.

    ```mlir
    func.func @f(%p: !xdna.reg<p>, %far: !xdna.reg<m>) {
      %q = xdna.padd [%p], -128
      %r = xdna.padd [%q], %far
      return
    }
    ```
    """

    name = "xdna.padd"

    MNEMONICS: ClassVar[tuple[str, ...]] = ("paddb", "padda", "padds")


@irdl_op_definition
class LoadOp(InstructionOp):
    """Loads 64 aligned bytes into an `x` or a `bm`.

    The scheduler makes it `vldb` or `vlda`. Only the latter can load a `bm`.

    ```mlir
    func.func @f(%p: !xdna.reg<p>) {
      %high = xdna.vld [%p, 64] : x
      %low, %next = xdna.vld [%p], 128 : x
      return
    }
    ```
    """

    name = "xdna.vld"

    MNEMONICS: ClassVar[tuple[str, ...]] = ("vldb", "vlda")


@irdl_op_definition
class WideningLoadOp(InstructionOp):
    """Loads 32 bf16 values from an aligned address, and widens them exactly into a `cm`.

    ```mlir
    func.func @f(%p: !xdna.reg<p>) {
      %rows = xdna.vlda.conv.fp32.bf16 [%p] : cm
      return
    }
    ```
    """

    name = "xdna.vlda.conv.fp32.bf16"


@irdl_op_definition
class StoreOp(InstructionOp):
    """Stores an `x` or a `bm` at an aligned address.

    ```mlir
    func.func @f(%rows: !xdna.reg<bm>, %p: !xdna.reg<p>) {
      %next = xdna.vst %rows, [%p], 64
      return
    }
    ```
    """

    name = "xdna.vst"


@irdl_op_definition
class NarrowingStoreOp(InstructionOp):
    """Rounds the 32 float32 values of a `cm` to bf16, and stores them at an aligned address.

    ```mlir
    func.func @f(%rows: !xdna.reg<cm>, %p: !xdna.reg<p>, %mode: !xdna.reg<crrnd>) {
      xdna.vst.conv.bf16.fp32 %rows, [%p, 64] round %mode
      return
    }
    ```
    """

    name = "xdna.vst.conv.bf16.fp32"


@irdl_op_definition
class VectorMoveOp(InstructionOp):
    """Copies an `x` or a `bm` to either, or a `cm` to a `cm`.

    ```mlir
    func.func @f(%x: !xdna.reg<x>) {
      %copy = xdna.vmov %x : x
      return
    }
    ```
    """

    name = "xdna.vmov"


@irdl_op_definition
class BroadcastOp(InstructionOp):
    """Fills the 32 lanes of an `x` with the low 16 bits of an `r`.

    ```mlir
    func.func @f() {
      %one = xdna.mov 16256 : r
      %ones = xdna.vbcst.16 %one : x
      return
    }
    ```
    """

    name = "xdna.vbcst.16"


OPS = (
    MoveOp,
    PointerAddOp,
    LoadOp,
    WideningLoadOp,
    StoreOp,
    NarrowingStoreOp,
    VectorMoveOp,
    BroadcastOp,
)
