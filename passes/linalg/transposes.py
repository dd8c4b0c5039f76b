"""Lets products read an argument in place of a transposed copy, as `nn.Linear` is exported with."""

from collections.abc import Sequence

from xdsl.dialects import func, memref
from xdsl.dialects.linalg import ops
from xdsl.ir import Operation

from tilewright.analysis.effects import Effects
from tilewright.dialects.memrefs import memref_type
from tilewright.dialects.upstream.linalg import Contraction
from tilewright.passes.builder import Builder
from tilewright.passes.noalias import NoAlias
from tilewright.passes.rewriting import erase_op
from tilewright.passes.views import transpose
from tilewright.support.diagnostics import TilewrightError


def forward_transposes(function: func.FuncOp, noalias: NoAlias) -> None:
    """For an argument that is never written, and a copy that only later products read."""
    copies = [op for op in function.walk() if isinstance(op, ops.TransposeOp) and not op.results]
    if not (copies := [op for op in copies if op.operands[0] in function.args]):
        return
    effects = Effects(function)
    for op in copies:
        source, copy = op.operands
        users = [use.operation for use in copy.uses if use.operation is not op]
        frees = [user for user in users if isinstance(user, memref.DeallocOp)]
        products = [user for user in users if user not in frees]
        if not (
            isinstance(alloc := copy.owner, memref.AllocOp | memref.AllocaOp)
            and memref_type(source).element_type == memref_type(copy).element_type
            and not effects.last_write(source, effects.span(function).stop)
            and all(
                _only_reads(user, op) and effects.position(user) > effects.position(op)
                for user in products
            )
            and op.parent is alloc.parent
            and _assume_unchanged(op, products, effects, noalias)
        ):
            continue
        view = transpose(Builder(op), source, op.permutation.get_values())
        copy.replace_uses_with_if(view, lambda use, found=products: use.operation in found)
        for dead in (op, *frees):
            erase_op(dead)
        if alloc.parent is not None:
            erase_op(alloc)


def _only_reads(user: Operation, transposing: Operation) -> bool:
    return isinstance(user, Contraction) and transposing.operands[1] not in user.outputs


def _assume_unchanged(
    op: Operation, products: Sequence[Operation], effects: Effects, noalias: NoAlias
) -> bool:
    """Whatever is written until the last product ends must not be the source by another name."""
    assert op.parent is not None
    beside = [op, *map(op.parent.find_ancestor_op_in_block, products)]
    if None in beside:
        return False
    between = range(effects.span(op).stop, max(effects.span(o).stop for o in beside if o))
    if any(isinstance(effect.op, func.CallOp) for effect in effects.unknown(between)):
        return False  # It may write a global.
    try:
        noalias.assume_unwritten(op.operands[:1], effects, between)
    except TilewrightError:
        return False
    return True
