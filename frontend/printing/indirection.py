"""Folds the ops that address an indirect operand back into the instruction that they serve."""

from collections.abc import Iterator

from xdsl.dialects import memref
from xdsl.ir import Operation, SSAValue

from tilewright.dialects import nki
from tilewright.hardware.neuron.isa.indirection import Indirection


def indirection_of(op: Operation) -> Indirection | None:
    found = op.instruction() if isinstance(op, nki.NkiOp) else None
    return found if isinstance(found, Indirection) else None


def served_by(op: Operation) -> nki.NkiOp | None:
    """The instruction beside an addressing op, if nothing else has its plain tile."""
    if not isinstance(op, nki.NkiOp) or (found := indirection_of(op)) is None:
        return None
    tile, served = op.operand(found.staged.name), op
    while served and not served.regions:
        if isinstance(served, nki.NkiOp) and not indirection_of(served):
            break
        served = served.next_op if found.IS_READ else served.prev_op
    others = {use.operation for use in tile.uses} - {*_addressing(tile)}
    is_alone = isinstance(tile.owner, memref.AllocOp) and others == {served}
    return served if is_alone and isinstance(served, nki.NkiOp) else None


def _addressing(tile: SSAValue) -> Iterator[nki.NkiOp]:
    for op in (use.operation for use in tile.uses):
        if isinstance(op, nki.NkiOp) and (found := indirection_of(op)):
            yield from [op] * (op.operand(found.staged.name) is tile)


def addressing_of(tile: SSAValue) -> nki.NkiOp | None:
    """The op through which a tile stands for an indirect operand. One that writes comes first."""
    if not isinstance(tile.owner, memref.AllocOp):
        return None
    found = [op for op in _addressing(tile) if served_by(op)]
    return min(found, key=lambda op: op.operand("dst") is tile, default=None)


def printed_at(op: nki.NkiOp) -> nki.NkiOp | None:
    """What to print in an op's place: an instruction waits for the op that writes its result."""
    if (served := served_by(op)) is not None:
        return served if _writer(served) is op else None
    return None if _writer(op) else op


def _writer(op: nki.NkiOp) -> nki.NkiOp | None:
    outputs = (op.operand(tile.name) for tile in op.instruction().outputs)
    found = filter(None, map(addressing_of, outputs))
    return next(
        (each for each in found if each is not op and each.operand("src") in op.operands), None
    )
