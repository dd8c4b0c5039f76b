"""`scf-parallel-loop-tiling`. The stock pass skips iterations unless every step is 1."""

from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import IndexType, IntegerAttr, ModuleOp
from xdsl.ir import Block, Region
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from tilewright.passes.rewriting import apply_pattern
from tilewright.support.diagnostics import TilewrightError


@dataclass
class TileInnermostLoop(RewritePattern):
    tile_sizes: tuple[int, ...]

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: scf.ParallelOp, rewriter: PatternRewriter) -> None:
        sizes = [*self.tile_sizes, *[1] * len(op.step)]
        tiled = [dim for dim in range(len(op.step)) if sizes[dim]]
        if op.results or not tiled or any(isinstance(o, scf.ParallelOp) for o in op.body.walk()):
            return
        body, strides = Block(arg_types=[IndexType()] * len(tiled)), list[arith.MuliOp]()
        lower, upper = list(op.lowerBound), list(op.upperBound)
        for dim, start in zip(tiled, body.args, strict=True):
            size = rewriter.insert(arith.ConstantOp(IntegerAttr(sizes[dim], IndexType())))
            strides.append(rewriter.insert(arith.MuliOp(op.step[dim], size)))
            body.add_ops(
                [end := arith.AddiOp(start, strides[-1]), cut := arith.MinSIOp(end, upper[dim])]
            )
            lower[dim], upper[dim] = start, cut.result
        inner = scf.ParallelOp(lower, upper, op.step, op.detach_region(op.body))
        inner.attributes |= op.attributes
        body.add_ops([inner, scf.ReduceOp()])
        ends = ([side[dim] for dim in tiled] for side in (op.lowerBound, op.upperBound))
        outer = scf.ParallelOp(next(ends), next(ends), strides, Region(body))
        rewriter.replace(op, outer)


@dataclass(frozen=True)
class ParallelLoopTiling(ModulePass):
    """Tiles each innermost `scf.parallel`. As in MLIR, one with reductions is left as it is.

    ```text
    scf.parallel (%i) = (1) to (8) step (2)
      becomes, with tiles of 3,
    scf.parallel (%t) = (1) to (8) step (6)
      scf.parallel (%i) = (%t) to (min(%t + 6, 8)) step (2)
    ```

    See `test/passes/upstream/loops.mlir`.
    """

    name = "scf-parallel-loop-tiling"

    parallel_loop_tile_sizes: tuple[int, ...] = field(
        metadata={"help": "iterations in a tile, for each loop; 0 leaves a loop whole"}
    )

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        sizes = self.parallel_loop_tile_sizes
        if not all(0 <= size < 2**31 for size in sizes):
            raise TilewrightError(f"the tile sizes are {list(sizes)}, expected 0 to 2^31 - 1")
        apply_pattern(op, TileInnermostLoop(sizes))
