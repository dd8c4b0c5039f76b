"""The ops that transpose, convert and multiply tiles."""

from xdsl.irdl import irdl_op_definition

from tilewright.dialects.xdna.base import InstructionOp


@irdl_op_definition
class ShuffleOp(InstructionOp):
    """Gives half of the transpose of an 8x8 tile of 16-bit values.

    `np.vstack([low, high]).T[:4]` in mode 52, and `[4:]` in mode 53. No other mode is modelled.

    ```mlir
    func.func @f(%low: !xdna.reg<x>, %high: !xdna.reg<x>) {
      %mode = xdna.mov 52 : r
      %top = xdna.vshuffle %low, %high, %mode : x
      return
    }
    ```
    """

    name = "xdna.vshuffle"


@irdl_op_definition
class WidenOp(InstructionOp):
    """Widens the 32 bf16 values of an `x` exactly into a `cm`.

    ```mlir
    func.func @f(%x: !xdna.reg<x>) {
      %rows = xdna.vconv.fp32.bf16 %x : cm
      return
    }
    ```
    """

    name = "xdna.vconv.fp32.bf16"


@irdl_op_definition
class QuantiseOp(InstructionOp):
    """Rounds an 8x8 float32 tile to bfp16ebs8, with one exponent for each row.

    ```mlir
    func.func @f(%tile: !xdna.reg<dm>, %mode: !xdna.reg<crrnd>) {
      %blocks = xdna.vconv.bfp16ebs8.fp32 %tile round %mode : ex
      return
    }
    ```
    """

    name = "xdna.vconv.bfp16ebs8.fp32"


@irdl_op_definition
class MultiplyOp(InstructionOp):
    """Multiplies 64 pairs of bf16 values into float32: `a * b`.

    The configuration must be 60. With ones for `b`, it widens a whole tile.

    ```mlir
    func.func @f(%a: !xdna.reg<y>, %b: !xdna.reg<y>) {
      %lanewise = xdna.mov 60 : r
      %tile = xdna.vmul.f %a, %b, %lanewise : dm
      return
    }
    ```
    """

    name = "xdna.vmul.f"


@irdl_op_definition
class MacOp(InstructionOp):
    """Adds a product of 8x8 bfp16ebs8 tiles to float32 sums: `sums + a @ b.T`.

    Each dot product is exact, and the addition rounds to nearest even. The configuration must be
    780, or 781, which ignores `sums`.

    ```mlir
    func.func @f(%sums: !xdna.reg<dm>, %a: !xdna.reg<ex>, %b: !xdna.reg<ex>) {
      %add = xdna.mov 780 : r
      %next = xdna.vmac.f %sums, %a, %b, %add : dm
      return
    }
    ```
    """

    name = "xdna.vmac.f"


OPS = (ShuffleOp, WidenOp, QuantiseOp, MultiplyOp, MacOp)
