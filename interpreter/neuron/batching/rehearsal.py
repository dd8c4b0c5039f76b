"""Makes a run's checks for a whole nest, before any of it runs.

The tiles that the nest makes go through the same states in every iteration of the loops around
their allocations. So one stand-in for each is enough, and the ordinary checks work on that.
"""

from collections.abc import Collection, Sequence
from itertools import combinations, product

import numpy as np

from tilewright.analysis.traces import Allocation
from tilewright.hardware.neuron.matmul import Matmul
from tilewright.hardware.neuron.tiles import Memory
from tilewright.interpreter.machine import Core
from tilewright.interpreter.memory import Buffer, State, View
from tilewright.interpreter.neuron.accumulation import added_elements
from tilewright.interpreter.neuron.actions import Action
from tilewright.interpreter.neuron.batching.dependences import Batch, BoundNest
from tilewright.interpreter.neuron.batching.nests import DeclinedError
from tilewright.interpreter.neuron.launches import is_shared
from tilewright.interpreter.neuron.unwritten import has_unwritten_state


def rehearse(nest: BoundNest, core: Core) -> None:
    """Raises an error unless every check that needs no values would pass. Sets `Batch.adds`."""
    tiles = [tile for tile in nest.private if isinstance(tile, Allocation)]
    stand_ins: dict[Buffer | Allocation, Buffer] = {
        tile: Buffer(tile.name, tile.memory, tile.element_type, tile.shape) for tile in tiles
    }
    outer = [each for each in nest.users if isinstance(each, Buffer)]
    if any(buffer.is_raw or buffer.memory is Memory.PSUM for buffer in outer):
        raise DeclinedError("uses raw bytes, or sums that it has not made")
    check_addresses({nest.nest.tiles[tile].original for tile in tiles}, outer)
    for batch in nest.batches:
        statement, inputs = batch.statement, batch.inputs
        if batch.instruction.state and has_unwritten_state(core):
            raise DeclinedError("would have to forget what an accumulator is made from")
        views = [part.view(part.pairs, stand_ins.get(part.tensor)) for part in batch.parts]
        action = Action(statement.site, core, views, statement.accumulation(nest.first))
        statement.check(action)
        _check_starts(batch, views)
        if any(part.reached(stand_ins.get(part.tensor)).unwritten() is not None for part in inputs):
            raise DeclinedError("reads what may be unwritten")
        if isinstance(batch.instruction, Matmul):
            batch.adds = _follow_sum(nest, batch, action)
            continue
        for dst in batch.outputs:
            if buffer := stand_ins.get(dst.tensor):
                is_blank = batch.clears and buffer.memory is Memory.PSUM
                buffer.set_states(dst.reached(buffer), State.BLANK if is_blank else State.FILLED)


def shared_accesses(nest: BoundNest, core: Core) -> list[tuple[Action, View, bool]]:
    """Those to the HBM of a launch, each with whether it writes. None of them races yet."""
    found = [
        (Action(batch.statement.site, core, ()), part.reached(), at == 0)
        for batch in nest.batches
        for at, part in enumerate(batch.parts)
        if core.launch and isinstance(part.tensor, Buffer) and is_shared(part.tensor)
    ]
    for _, view, is_write in found:
        # The detector would compare the values that the nest writes with those that it has seen.
        is_repeated = is_write and sum(other.buffer is view.buffer for _, other, _ in found) > 1
        if is_repeated or (core.launch and core.launch.may_race(view, is_write)):
            raise DeclinedError("may race with another core")
    return found


def check_addresses(tiles: Collection[Allocation], outer: Sequence[Buffer] = ()) -> None:
    places = [[each.home.place] for each in outer if each.home.place] + [t.places for t in tiles]
    if any(a.overlaps(b) for pair in combinations(places, 2) for a, b in product(*pair)):
        raise DeclinedError("has tiles that share addresses")


def _check_starts(batch: Batch, views: Sequence[View]) -> None:
    """Of the checks of an operand's place, only that of its partition can differ between lanes."""
    for tile, part, view in zip(batch.instruction.tiles, batch.parts, views, strict=True):
        if tile.memory.is_on_chip and part.moves:
            axes = (np.arange(length) * step for step, length in part.along(part.moves))
            offsets = np.asarray(part.offset + sum(np.ix_(*axes)))
            for partition in set((offsets.ravel() // view.partition_elements).tolist()):
                batch.instruction.check_start(tile, partition)


def _follow_sum(nest: BoundNest, batch: Batch, action: Action) -> bool:
    """Whether the first matmul into the tile adds onto it. All the rest must."""
    statement, dst, found = batch.statement, action.views[0], list[object]()
    private = nest.private[batch.parts[0].tensor]
    atoms = [atom for atom, lane in nest.lanes.items() if lane in batch.lanes]
    summed = [atom for atom in atoms if nest.lanes[atom] not in private]
    if not dst.fills_buffer or any(a in statement.flag_atoms for a in atoms if a not in summed):
        raise DeclinedError("has sums that differ in form")
    values = dict(nest.first)
    for indices in product(*(nest.ranges[atom] for atom in summed)):
        values.update(zip(summed, indices, strict=True))
        found.append(added_elements(action._replace(accumulation=statement.accumulation(values))))
        dst.buffer.set_states(dst, State.MARKED)
    if not isinstance(found[0], bool) or any(each is not True for each in found[1:]):
        raise DeclinedError("does not add up all its products")
    return found[0]
