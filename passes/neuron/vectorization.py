"""Loop vectorisation: one wide instruction does what a narrow one did in every iteration.

A tile that each iteration allocates is expanded, to a row of them side by side. Each operand then
gets the loop as its outermost free axis. That runs all iterations of an instruction before any of
the next, so no two iterations may meet in a tile that the loop writes.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tilewright.analysis.indices import Axis, Index
from tilewright.analysis.traces import Allocation, Operand
from tilewright.dialects.neuron.ranges import RangeKind
from tilewright.dialects.neuron.rewrites import Rewrite
from tilewright.hardware.neuron.generations import Generation
from tilewright.hardware.neuron.instructions import verify
from tilewright.hardware.neuron.isa.activation import Activation
from tilewright.hardware.neuron.isa.arithmetic import (
    Reciprocal,
    ScalarTensorTensor,
    TensorScalar,
    TensorTensor,
)
from tilewright.hardware.neuron.isa.copies import Memset, TensorCopy
from tilewright.hardware.neuron.isa.reductions import TensorReduce
from tilewright.hardware.neuron.parameters import OperandLayout, Role
from tilewright.hardware.neuron.tiles import BANK_COLUMNS, check_free_pairs
from tilewright.hardware.strides import Pair, coalesce, pairs_of
from tilewright.passes.neuron.headroom import Headroom
from tilewright.passes.neuron.loop_tree import (
    Block,
    LoopTree,
    Nest,
    Step,
    blocks_in,
    free_bytes,
    free_pairs,
    is_static,
    tile_of,
    with_tiles,
)
from tilewright.passes.neuron.tile_uses import axes_in
from tilewright.support.diagnostics import TilewrightError

_WIDEST = BANK_COLUMNS
"""Elements a partition. Fitted: AWS's compiler vectorised a loop to 192, and none to 1,536."""
_WIDENABLE = (
    *(Activation, Memset, Reciprocal, ScalarTensorTensor),
    *(TensorCopy, TensorReduce, TensorScalar, TensorTensor),
)


def vectorize_loops(tree: LoopTree) -> None:
    """The innermost first, so a loop that then has only instructions may follow."""
    room = Headroom(tree)
    for block in blocks_in(tree.body):
        for nest in [node for node in block if isinstance(node, Nest)]:
            if nest.kind is RangeKind.AFFINE and (wide := _vectorized(nest, tree, room)):
                block[(at := block.index(nest)) : at + 1] = wide
                nest.bodies[0].clear()


def _vectorized(nest: Nest, tree: LoopTree, room: Headroom) -> Block | None:
    if (axis := nest.axis) is None or nest.trips < 2:
        return None
    (body,) = nest.bodies
    steps = [node for node in body if isinstance(node, Step)]
    tiles = {node: expanded(node, axis) for node in body if isinstance(node, Allocation)}
    if not (
        len(steps) + len(tiles) == len(body)
        and all(
            tile.free_size * axis.extent <= _WIDEST for s in steps for tile in s.instruction.tiles
        )
        and all(map(room.may_place, tiles))
    ):
        return None
    wide = {s: new for s in steps if (new := widened(s, axis, tiles, tree.generation))}
    if not (
        len(wide) == len(steps)
        and _are_independent(steps, axis, tiles, tree)
        and room.keep(list(tiles.values()), room.facts.spans[nest])
    ):
        return None
    for step, new in wide.items():
        step.form, step.operands = replace(new.form, rewrite=Rewrite.VECTORIZED), new.operands
    return [tiles[node] if isinstance(node, Allocation) else node for node in body]


def _are_independent(
    steps: Sequence[Step], axis: Axis, own: Mapping[Allocation, Allocation], tree: LoopTree
) -> bool:
    """Whether each iteration keeps to bytes of its own, in each outer tile that is written."""
    uses = [(v, role) for step in steps for v, role in step.roles() if v.allocation not in own]
    if any(view.allocation.places for view, _ in uses):
        return False
    for space in {tree.space(view.allocation) for view, role in uses if role is not Role.IN}:
        moves, ends = set[Index](), list[int]()
        for view in (view for view, _ in uses if tree.space(view.allocation) == space):
            size = view.element_type.size
            start = view.offset % (view.allocation.partition_bytes // size) * size
            reached = free_bytes(view)
            moves.add(start - start.constant)
            ends += start.constant + reached.start, start.constant + reached.stop
        if len(moves) > 1 or abs(moves.pop().terms.get(axis, 0)) < max(ends) - min(ends):
            return False
    return True


def expanded(tile: Allocation, axis: Axis) -> Allocation:
    """One with room for all the iterations' tiles."""
    row = tile.partition_bytes // tile.element_type.size
    return replace(tile, shape=(tile.shape[0], row * axis.extent))


def in_expanded(view: Operand, axis: Axis, tiles: Mapping[Allocation, Allocation]) -> Operand:
    """The view of its iteration's part, if its tile is among those that are expanded."""
    if view.allocation not in tiles:
        return view
    row = view.allocation.partition_bytes // view.element_type.size
    partition, element = divmod(view.offset, row)
    return view._replace(
        allocation=tiles[view.allocation],
        offset=(partition * axis.extent + Index.of(axis)) * row + element,
        steps=(view.steps[0] * axis.extent, *view.steps[1:]),
    )


def widened(
    step: Step, axis: Axis, tiles: Mapping[Allocation, Allocation], generation: Generation
) -> Step | None:
    """All its iterations as one instruction, if the engine has such a one."""
    old = step.instruction
    if type(old) not in _WIDENABLE or old.state or len(old.outputs) > 1 or step.is_ordered:
        return None
    columns = {tile.name for tile in old.tiles_with(OperandLayout.COLUMN)}
    views: dict[str, Operand] = {}
    try:
        for name, view in zip(step.form.operand_names, step.operands, strict=True):
            view = in_expanded(view, axis, tiles)
            stride = view.offset.terms.get(axis, 0)
            row = view.allocation.partition_bytes // view.element_type.size
            first = view.offset - Index(0, {axis: stride})
            if (
                not is_static(view)
                or axis in axes_in(first) + axes_in(view.offset // row)
                or (stride and name in columns)
            ):
                return None
            reduced = len(old.axis) if isinstance(old, TensorReduce) and name == "data" else 0
            loop = Pair(stride, 1 if name in columns else axis.extent)
            views[name] = _with_outer_axis(view._replace(offset=first), loop, reduced)
            check_free_pairs(name, free_pairs(views[name]))
        new = with_tiles(old, [tile_of(name, view) for name, view in views.items()])
        if isinstance(new, TensorReduce):
            rank = len(new.data.shape)
            new = replace(new, axis=tuple(range(rank - len(new.axis), rank)))
        verify(new, generation)
    except TilewrightError:
        return None
    return Step(replace(step.form, instruction=new), list(views.values()))


def _with_outer_axis(view: Operand, outer: Pair, reduced: int) -> Operand:
    """The last `reduced` axes stay apart from the others."""
    partitions, *free = pairs_of(view.steps, view.shape)
    kept = len(free) - reduced
    pairs = [partitions, *coalesce([outer, *free[:kept]]), *free[kept:]]
    return view._replace(shape=tuple(p.length for p in pairs), steps=tuple(p.step for p in pairs))
