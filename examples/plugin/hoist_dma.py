"""A Tilewright plugin with one pass. docs/plugins.md walks through it."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import MemoryEffectKind, get_effects, is_side_effect_free
from xdsl.universe import Universe

from tilewright.analysis.control import Loop
from tilewright.analysis.indices import constant_range
from tilewright.analysis.views import is_view, view_chain
from tilewright.dialects import nki
from tilewright.support.diagnostics import counted, remark
from tilewright.support.locations import location_of


@dataclass(frozen=True)
class HoistInvariantDma(ModulePass):
    """Moves a DMA out of a loop if every iteration loads the same data into a fresh tile.

    It declines if the loop may not run, or if anything else in the loop may write to the tile or
    to the source. It assumes that a function's arguments do not overlap.

    ```text
    for n { %w = alloc; dma_copy %w, %weights; use %w }
      becomes
    %w = alloc; dma_copy %w, %weights; for n { use %w }
    ```

    See `test/hoist.mlir`.
    """

    name = "hoist-invariant-dma"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for dma in [child for child in op.walk() if isinstance(child, nki.DmaCopyOp)]:
            loops = 0
            while _hoist(dma):
                loops += 1
            if loops:
                remark(f"hoisted this DMA out of {counted(loops, 'loop')}", location_of(dma))


def _hoist(dma: nki.DmaCopyOp) -> bool:
    """Moves the DMA, and what it needs, out of the loop right around it."""
    loop, alloc = Loop.of(dma.parent_op()), dma.dst.owner
    if loop is None or not constant_range(loop) or not isinstance(alloc, memref.AllocOp):
        return False
    if alloc.parent is not dma.parent or _may_change(loop, dma):
        return False
    moved: list[Operation] = []
    if not all(_gather(value, loop, moved) for value in (*alloc.operands, dma.src)):
        return False
    for op in (*moved, alloc, dma):
        op.detach()
        Rewriter.insert_op(op, InsertPoint.before(loop.op))
    return True


def _gather(value: SSAValue, loop: Loop, moved: list[Operation]) -> bool:
    """Whether `value` is the same in every iteration. Adds the ops that compute it to `moved`."""
    owner = value.owner
    if not loop.op.is_ancestor(owner) or owner in moved:
        return True
    if not isinstance(owner, Operation) or owner.regions or not is_side_effect_free(owner):
        return False
    if not all(_gather(operand, loop, moved) for operand in owner.operands):
        return False
    moved.append(owner)
    return True


def _may_change(loop: Loop, dma: nki.DmaCopyOp) -> bool:
    """Whether another op in the loop may write to, or free, the DMA's tile or its source."""
    source = view_chain(dma.src)[0]
    if not _is_plain_tensor(source):
        return True
    for op in loop.op.walk():
        if op is dma or op.regions or is_view(op):
            continue
        if (effects := get_effects(op)) is None:
            return True
        for effect in effects:
            if effect.kind in (MemoryEffectKind.WRITE, MemoryEffectKind.FREE):
                target = view_chain(effect.value)[0] if isinstance(effect.value, SSAValue) else None
                if target is None or target in (dma.dst, source) or not _is_plain_tensor(target):
                    return True
    return False


def _is_plain_tensor(value: SSAValue) -> bool:
    """Whether it is an allocation or an argument, and so has no other name."""
    owner = value.owner
    if isinstance(owner, Operation):
        return isinstance(owner, memref.AllocOp)
    return (parent := owner.parent_op()) is not None and parent.name == "func.func"


UNIVERSE = Universe(all_passes={HoistInvariantDma.name: lambda: HoistInvariantDma})
