"""`licm` and `control-flow-hoist`. The stock passes move a division to where it divides by zero."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import affine, arith, math, scf, vector
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.ir.affine import AffineConstantExpr, AffineMap
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import (
    PatternRewriter,
    PatternRewriteWalker,
    RewritePattern,
    op_type_rewrite_pattern,
)
from xdsl.traits import is_side_effect_free, is_speculatable
from xdsl.transforms.canonicalization_patterns.utils import const_evaluate_operand
from xdsl.transforms.control_flow_hoist import AffineIfHoistPattern, SCFIfHoistPattern
from xdsl.transforms.loop_invariant_code_motion import can_be_hoisted

from tilewright.analysis.control import Bound, BranchOp
from tilewright.dialects.upstream.affine.arithmetic import DelinearizeIndexOp, MaxOp
from tilewright.dialects.upstream.views import divisions_in
from tilewright.passes.rewriting import apply_pattern


def _divides_by_symbol(found: AffineMap) -> bool:
    return not all(isinstance(d.rhs, AffineConstantExpr) for d in divisions_in(found.results))


def _may_fail(op: Operation) -> bool:
    """Whether some operands make an error of an op that xDSL takes to be speculatable."""
    match op:
        case arith.RemSIOp() | arith.FloorDivSIOp() | arith.CeilDivSIOp() | math.IPowIOp():
            return (const_evaluate_operand(op.operands[1]) or 0) <= 0
        case affine.ApplyOp() | MaxOp():
            return _divides_by_symbol(op.map.data)
        case affine.IfOp():
            return _divides_by_symbol(Bound.of_condition(op).map)
        case DelinearizeIndexOp():
            return bool(op.dynamic_basis)
        case vector.ExtractOp() | vector.InsertOp():
            return bool(op.dynamic_position)
        case _:
            return False


class HoistInvariants(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, loop: scf.ForOp, rewriter: PatternRewriter) -> None:
        for op in loop.body.ops:
            is_safe = is_side_effect_free(op) and is_speculatable(op)
            if is_safe and can_be_hoisted(op, loop.body) and not any(map(_may_fail, op.walk())):
                op.detach()
                rewriter.insert(op)


@dataclass(frozen=True)
class LoopInvariantCodeMotion(ModulePass):
    """Moves ops that are the same in every iteration out of `scf.for` loops.

    An op that has an effect stays, and so does one that may fail, since the loop may never run.

    ```text
    scf.for ... { %a = arith.muli %x, %y ; %b = arith.remsi %a, %n }
      becomes
    %a = arith.muli %x, %y ; scf.for ... { %b = arith.remsi %a, %n }
    ```

    See `test/passes/upstream/hoisting.mlir`.
    """

    name = "licm"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_pattern(op, HoistInvariants())


class HoistBranchBodies(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: BranchOp, rewriter: PatternRewriter) -> None:
        # One without results is dead, or has effects.
        if op.results and not any(map(_may_fail, op.walk())):
            stock = SCFIfHoistPattern if isinstance(op, scf.IfOp) else AffineIfHoistPattern
            stock().match_and_rewrite(op, rewriter)


@dataclass(frozen=True)
class ControlFlowHoist(ModulePass):
    """Moves the ops of an `scf.if` or `affine.if` before it, if none has an effect or may fail.

    ```text
    scf.if %c -> index { %a = arith.muli %x, %y ; scf.yield %a } else { ... }
      becomes
    %a = arith.muli %x, %y ; scf.if %c -> index { scf.yield %a } else { ... }
    ```

    See `test/passes/upstream/hoisting.mlir`.
    """

    name = "control-flow-hoist"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        PatternRewriteWalker(HoistBranchBodies(), walk_regions_first=True).rewrite_module(op)
