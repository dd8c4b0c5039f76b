"""`bir-rewrite`: the changes that AWS's compiler makes to a kernel before it allocates it."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.passes.neuron.bir_tree import trees_of
from tilewright.passes.neuron.engine_balancing import balance_engines
from tilewright.passes.neuron.load_elimination import eliminate_loads
from tilewright.passes.neuron.loop_tree import LoopTree
from tilewright.passes.neuron.vectorization import vectorize_loops


@dataclass(frozen=True)
class BirRewrite(ModulePass):
    """Vectorises loops, drops loads of data that is still in SBUF, and shares copies and scalings
    between Vector and Scalar.

    A loop with `tilewright.range = "affine"` that holds only element-wise instructions and
    reductions is replaced by one wide instruction for each, if its iterations are independent and
    no operand then has over 512 elements a partition.

    A load that a loop repeats moves in front of the loop, and one that repeats an earlier load is
    dropped, as long as the tiles still fit. With `tilewright.older_api`, repeated arithmetic moves
    too, even from an inner loop with `tilewright.range = "static"`. A copy or a scaling of floats
    moves to Scalar if that is the idler engine in its loop nest. Each instruction that changes gets
    a `tilewright.rewrite`, from which the profile says what was done.

    It leaves alone an instruction whose engine was named or whose order was fixed, a tile with an
    address or a number of buffers, and a module with `tilewright.no_rewrites`.

    ```text
    affine.for %n = 0 to 8 { bir.dma_copy src(%w[0] ...) dst(%t ...)  bir.matmult weights(%t ...) }
      becomes
    bir.dma_copy src(%w[0] ...) dst(%t ...)  affine.for %n = 0 to 8 { bir.matmult weights(%t ...) }
    ```

    See `test/passes/bir_rewrite.mlir`.
    """

    name = "bir-rewrite"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for tree in trees_of(op):
            rewrite(tree)


def rewrite(tree: LoopTree) -> None:
    if not tree.options.no_rewrites:
        vectorize_loops(tree)
        eliminate_loads(tree)
        balance_engines(tree)
