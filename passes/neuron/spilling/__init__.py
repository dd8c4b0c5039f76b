"""Spilling by live-range splitting, with loops left rolled.

`victims` sweeps through a kernel, and wherever a memory overflows splits the cheapest live range.
`sbuf` and `psum` say how a range can be split in each memory, and add the instructions. PSUM goes
first, since it spills into SBUF.
"""

from collections.abc import Iterable

from tilewright.analysis.traces import Allocation
from tilewright.dialects.neuron.rewrites import Rewrite
from tilewright.hardware.neuron.generations import Generation
from tilewright.hardware.neuron.instructions import Engine
from tilewright.hardware.neuron.tiles import Memory
from tilewright.passes.neuron.loop_tree import LoopTree, weighted_steps
from tilewright.passes.neuron.spilling.psum import PsumSpiller
from tilewright.passes.neuron.spilling.sbuf import SbufSpiller
from tilewright.support.diagnostics import Diagnostic, note
from tilewright.support.units import format_bytes, format_time

_MOST_NOTES = 3


def spill(trees: Iterable[LoopTree], memory: Memory, room: int) -> list[Diagnostic]:
    """Brings the live bytes of each partition down to `room`, wherever that can be done.

    Returns notes on the largest tiles that it had to keep.
    """
    kept: dict[Allocation, str] = {}
    for tree in trees:
        spiller = (PsumSpiller if memory is Memory.PSUM else SbufSpiller)(tree, memory)
        spiller.run(room)
        kept |= spiller.kept
    largest = sorted(kept, key=lambda tile: -tile.partition_bytes)[:_MOST_NOTES]
    return [note(f"{t.name} is not spilled, since {kept[t]}", t.location) for t in largest]


def describe_spills(trees: Iterable[LoopTree], generation: Generation) -> str:
    moved, busy = 0, dict.fromkeys(Engine, 0.0)
    for tree in trees:
        for step, trips in weighted_steps(tree.body):
            if step.form.rewrite is Rewrite.SPILL:
                busy[step.form.engine] += trips * step.cost(generation).execute
                in_hbm = (tile for tile in step.instruction.tiles if tile.memory is Memory.HBM)
                moved += trips * sum(tile.size * tile.element_type.size for tile in in_hbm)
    costs = [
        f"{format_bytes(moved)} of HBM traffic and {format_time(busy[Engine.DMA])} of DMA"
    ] * bool(moved)
    costs += [f"{format_time(busy[Engine.VECTOR])} of Vector"] * bool(busy[Engine.VECTOR])
    if not costs:
        return "they are split into smaller ones, at no cost"
    return f"they are spilled, which costs {', and '.join(costs)} (modelled)"
