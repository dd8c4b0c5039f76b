"""xDSL's range folding and flattening of `scf.for`, kept from the loops that they would break."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import IndexType, ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, PatternRewriteWalker, op_type_rewrite_pattern
from xdsl.transforms.canonicalization_patterns.utils import const_evaluate_operand
from xdsl.transforms.scf_for_loop_flatten import FlattenNestedLoopsPattern
from xdsl.transforms.scf_for_loop_range_folding import ScfForLoopRangeFolding

from tilewright.analysis.scalars import LARGEST_EXACT_FACTOR
from tilewright.passes.rewriting import apply_pattern


class FoldIndexRange(ScfForLoopRangeFolding):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: scf.ForOp, rewriter: PatternRewriter) -> None:
        value, growth = op.body.block.args[0], 1
        while isinstance(user := value.get_user_of_unique_use(), arith.AddiOp | arith.MuliOp):
            constant = max(abs(const_evaluate_operand(side) or 0) for side in user.operands)
            growth = growth * constant if isinstance(user, arith.MuliOp) else growth + constant
            if growth > LARGEST_EXACT_FACTOR:
                return
            value = user.result
        if isinstance(value.type, IndexType):
            super().match_and_rewrite(op, rewriter)


@dataclass(frozen=True)
class LoopRangeFolding(ModulePass):
    """Folds a sum or a product, if it is the only use of an `scf.for`'s variable, into the bounds.

    A loop stays as it is if its bounds could wrap around: its variable is narrower than `index`,
    or the constants exceed 2^40.

    ```text
    scf.for %i = 0 to 8 { use(%i + 4) }  becomes  scf.for %i = 4 to 12 { use(%i) }
    ```

    See `test/passes/upstream/loops.mlir`.
    """

    name = "scf-for-loop-range-folding"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_pattern(op, FoldIndexRange())


class FlattenIndexLoops(FlattenNestedLoopsPattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: scf.ForOp, rewriter: PatternRewriter) -> None:
        inner, (_, *carried) = op.body.block.first_op, op.body.block.args
        if (
            isinstance(inner, scf.ForOp)
            and op.lb.type == inner.lb.type == IndexType()
            and all(value.has_one_use() for value in carried)
        ):
            super().match_and_rewrite(op, rewriter)


@dataclass(frozen=True)
class LoopFlattening(ModulePass):
    """Joins two perfectly nested `scf.for` loops over `index` whose constant ranges tile exactly.

    The outer loop's carried values must go only to the inner loop.

    ```text
    scf.for %i = 0 to 8 step 4 { scf.for %j = 0 to 4 { use(%i + %j) } }
      becomes
    scf.for %j = 0 to 8 { use(%j) }
    ```

    See `test/passes/upstream/loops.mlir`.
    """

    name = "scf-for-loop-flatten"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        PatternRewriteWalker(FlattenIndexLoops()).rewrite_module(op)
