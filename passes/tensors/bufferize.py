"""`bufferize`: from tensors to memrefs."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, TensorType

from tilewright.passes.specialisation import NeedsSizes


@dataclass(frozen=True)
class Bufferize(NeedsSizes):
    """Gives each tensor a memref, so that the lowerings can take what PyTorch and JAX export.

    Arguments become memrefs that are only read, and results are returned as new allocations.
    Transposes, reshapes and slices become views, and constants become globals. An op that reads
    its output writes in place if nothing needs the old value later, and otherwise into a copy.
    Calls with tensors are inlined, and ops and results that nothing uses are dropped.

    Sizes are made static where the arguments' are. It takes `linalg` and `tensor` ops in a
    function's own block, and fails on a tensor that a loop or a branch defines or carries.

    ```text
    %e = tensor.empty() : tensor<4x8xf32>
    %y = linalg.exp ins(%x : tensor<4x8xf32>) outs(%e : tensor<4x8xf32>) -> tensor<4x8xf32>
      becomes
    %y = memref.alloc() : memref<4x8xf32>
    linalg.exp ins(%x : memref<4x8xf32>) outs(%y : memref<4x8xf32>)
    ```

    See `test/passes/tensors/bufferize.mlir`.
    """

    name = "bufferize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        values = (v for inner in op.walk() for v in (*inner.operands, *inner.results))
        if any(isinstance(value.type, TensorType) for value in values):
            # Every pipeline starts here, and most programs have no tensors.
            from tilewright.passes.tensors.buffers import bufferize_module

            bufferize_module(op)
