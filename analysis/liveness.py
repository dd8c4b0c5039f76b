"""When each on-chip tile holds something that is still needed, in IR or in a trace.

Both are walked in the order of their text, each call standing for its function's body, and
`live_intervals` works out the intervals. A trace gets the same ones as the BIR that it lowers to.
"""

from collections.abc import Sequence
from itertools import dropwhile
from math import inf

from xdsl.dialects import func, memref, scf
from xdsl.dialects.builtin import DYNAMIC_INDEX, IntegerAttr, MemRefType
from xdsl.ir import Block, Operation, SSAValue
from xdsl.utils.hints import isa

from tilewright.analysis import traces
from tilewright.analysis.aliases import Aliases, callee_of
from tilewright.analysis.control import BranchOp, Loop, ancestors, blocks_of
from tilewright.analysis.host_work import reachable_ops
from tilewright.analysis.indices import constant_range, trip_count
from tilewright.analysis.live_intervals import Lifetime, Timeline
from tilewright.analysis.traces import Allocation, Call, Statement, TracedFunction
from tilewright.dialects.bir.base import BirOp
from tilewright.dialects.cores import is_launch
from tilewright.dialects.memrefs import element_type_of, is_on_chip, memory_of, memref_type, name_of
from tilewright.dialects.placement import (
    maker_of,
    partition_bytes,
    places_of,
    requested_buffers,
    tensors_made_by,
)
from tilewright.hardware.neuron.parameters import Role
from tilewright.hardware.neuron.tiles import Tile
from tilewright.hardware.strides import is_contiguous
from tilewright.support.locations import blaming, location_of


def lifetimes(module: Operation) -> list[Lifetime]:
    """Those of the module's tiles. A function that no other leads to runs by itself."""
    walk = _Walk(module)
    functions = [op for op in module.walk() if isinstance(op, func.FuncOp)]
    called = set(map(callee_of, module.walk()))
    for function in functions:
        if function not in called:
            walk.function(function)
    # What is left is reached only from a cycle of calls. A caller reaches more than its callee.
    left = [function for function in functions if function not in walk.entered]
    for function in sorted(left, key=lambda each: -len(reachable_ops(each))):
        if function not in walk.entered:
            walk.function(function)
    return [
        walk.lifetime(tile, allocation_of(tile), _generations(tile, walk, called))
        for tile in walk.events
    ]


def lifetimes_in_trace(function: TracedFunction) -> list[Lifetime]:
    timeline = Timeline()
    _walk_trace(function.body, timeline)
    return [timeline.lifetime(tile, tile, 1) for tile in timeline.events]


def _walk_trace(statements: Sequence[Statement], timeline: Timeline) -> None:
    for statement in statements:
        timeline.time += not isinstance(statement, traces.Release)
        if isinstance(statement, Call):
            instruction, used = statement.instruction(), [o.allocation for o in statement.operands]
            for name, operand in zip(statement.form.operand_names, statement.operands, strict=True):
                if (tile := operand.allocation) in timeline.events:
                    # BIR's flags, and not `accumulate`, say what a matmul does with its dst.
                    is_replaced = (
                        instruction.parameters()[name].role is instruction.roles[name] is Role.OUT
                    )
                    is_whole = is_replaced and _covers(
                        getattr(instruction, name),
                        operand.steps,
                        tile.shape[0],
                        tile.partition_bytes,
                    )
                    timeline.note(tile, statement, is_whole and used.count(tile) == 1)
        elif isinstance(statement, Allocation) and statement.memory.is_on_chip:
            timeline.note(statement)
        elif isinstance(statement, traces.Loop | traces.DeviceLoop):
            with timeline.region(_trips_in_trace(statement)):
                _walk_trace(statement.body, timeline)
                timeline.time += 1


def _trips_in_trace(loop: traces.Loop | traces.DeviceLoop) -> float:
    if isinstance(loop, traces.Loop):
        return 1 if loop.is_launch else loop.axis.extent
    numbers = [bound for bound in loop.bounds if isinstance(bound, int)]
    return max(len(range(*numbers)), 1) if numbers and numbers == [*loop.bounds] else inf


class _Walk(Timeline):
    def __init__(self, module: Operation) -> None:
        super().__init__()
        self.aliases = Aliases(module)
        self.recursive = set[Operation]()
        """The functions that may be entered again before they return."""
        self.entered = set[Operation]()
        self._calls: dict[Operation, int] = {}
        """The functions that have not returned, each with the depth of its region."""

    def function(self, function: func.FuncOp) -> None:
        # Arguments belong to the caller, who may look at them afterwards.
        arguments = list(filter(_is_tile, tensors_made_by(function)))
        self.time += 1
        for tile in arguments:
            self.note(tile, overwrites=True)
        self._call(function)
        for tile in arguments:
            self.note(tile, function)

    def _call(self, callee: Operation) -> None:
        if callee in self._calls:
            self.recursive.update(dropwhile(lambda each: each is not callee, self._calls))
            self.repeat(self._calls[callee])
            return
        self.entered.add(callee)
        self._calls[callee] = len(self._path)
        self._regions(callee)
        del self._calls[callee]

    def _regions(self, op: Operation) -> None:
        # What one block needs stays live through the others, if they repeat together.
        with self.region(_trips(op)):
            for block in blocks_of(op):
                with self.region(1):
                    for child in block.ops:
                        self._op(child)

    def _op(self, op: Operation) -> None:
        self.time += 1
        for tile in filter(_is_tile, tensors_made_by(op)):
            self.note(tile)
        if (callee := callee_of(op)) is not None:
            self._call(callee)
        elif _uses_contents(op):
            tiles = (tile for operand in op.operands for tile in self.aliases.sources(operand))
            used = [tile for tile in tiles if tile in self.events]
            for tile in dict.fromkeys(used):
                self.note(tile, op, used.count(tile) == 1 and _overwrites(op, tile))
        if op.regions:
            self._regions(op)


def allocation_of(tile: SSAValue) -> Allocation:
    maker, tensor = maker_of(tile), memref_type(tile)
    given = maker.properties.get("alignment")
    with blaming(maker):
        return Allocation(
            name_of(tile),
            location_of(maker),
            memory_of(tensor),
            element_type_of(tensor.element_type),
            tensor.get_shape(),
            places_of(tile),
            requested_buffers(tile),
            given.value.data if isa(given, IntegerAttr) else 1,
        )


def _is_tile(tensor: SSAValue) -> bool:
    return isa(tensor.type, MemRefType) and is_on_chip(tensor.type)


def _trips(op: Operation) -> float:
    """How often one execution of `op` may run a block of its own."""
    if is_launch(op):
        return 1  # On each core.
    if (loop := Loop.of(op)) is None:
        is_plain = isinstance(op, func.FuncOp | BranchOp | scf.IndexSwitchOp)
        return 1 if is_plain and not _has_jumps(op) else inf
    values = constant_range(loop)
    return inf if values is None else max(trip_count(values), 1)


def _has_jumps(op: Operation) -> bool:
    return any(len(region.blocks) > 1 for region in op.regions)


def _uses_contents(op: Operation) -> bool:
    is_view = not op.regions and any(map(_is_tile, op.results))
    return not (is_view or isinstance(op, memref.DeallocOp | memref.DimOp))


def _overwrites(op: Operation, tile: SSAValue) -> bool:
    """Whether `op` is sure to write every byte of the tile."""
    if not isinstance(op, BirOp) or tile not in op.operands:
        return False
    name = next(name for name in op.operand_names() if op.operand(name) is tile)
    if op.instruction().roles[name] is not Role.OUT:
        return False
    steps = [pair.step for pair in op.pattern(name).pairs]
    return _covers(op.tile(name), steps, memref_type(tile).get_shape()[0], partition_bytes(tile))


def _covers(view: Tile, steps: Sequence[int], partitions: int, partition_bytes: int) -> bool:
    return (
        view.partitions == partitions
        and view.free_size * view.element_type.size == partition_bytes
        and is_contiguous(steps, view.shape)
    )


def _generations(tile: SSAValue, walk: _Walk, called: set[func.FuncOp | None]) -> int | None:
    """How many of an allocation's tiles can be live at once, if the order of the text tells."""
    maker = maker_of(tile)
    if DYNAMIC_INDEX in memref_type(tile).get_shape():
        return None
    carried: list[tuple[Block, SSAValue]] = []
    for op in ancestors(maker):
        if op in walk.recursive or _has_jumps(op):
            return None
        # The last block of a loop yields to the next iteration, and a function's to its caller.
        if op in called or Loop.of(op) or isinstance(op, scf.WhileOp):
            end = (block := blocks_of(op)[-1]).last_op
            passed = [v for v in (end.operands if end else ()) if tile in walk.aliases.sources(v)]
            if passed and op in called:
                return None
            carried += ((block, value) for value in passed)
    if not carried:
        return 1
    return 2 if carried == [(maker.parent, tile)] else None
