"""Builds the kernel of an embedding bag.

Each bag's rows are folded in the nest's order, by the nest's own arithmetic on whole rows, so the
result is the same to the last bit.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from xdsl.dialects.builtin import VectorType
from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.analysis.lookups.findings import Bag
from tilewright.dialects.memrefs import memref_type
from tilewright.dialects.sparsecore.types import buffer_type
from tilewright.hardware.sparsecore.generations import WORD_BYTES
from tilewright.hardware.sparsecore.memories import Space
from tilewright.passes.arithmetic import Int
from tilewright.passes.sparsecore.lookups import Tile, Windows

_MOST_ROWS = 128
"""Of one bag, gathered at once."""


class BagOperands(NamedTuple):
    table: SSAValue
    lists: Sequence[SSAValue]
    """The indices, and then each weight."""
    limits: Sequence[SSAValue]
    out: SSAValue


class BagBuilder:
    def __init__(
        self, windows: Windows, bag: Bag, operands: BagOperands, nests: Sequence[Operation]
    ) -> None:
        self._windows, self._b, self._bag, self._operands = windows, windows.b, bag, operands
        self._nests = nests
        self._width = windows.block_width
        self._size = 0 if operands.limits else self._b.dim(operands.lists[0], 1)
        # A quarter of VMEM, and as much again for packing, leaves half for the pipeline.
        fitting = windows.generation.vmem_bytes // (
            4 * WORD_BYTES * (self._width + len(operands.lists))
        )
        wanted = self._size if isinstance(self._size, int) and self._size else _MOST_ROWS
        self._chunk = max(min(wanted, fitting, _MOST_ROWS), 1)

    def build(self) -> None:
        b, operands = self._b, self._operands
        scratch = [("rows", _scratch(operands.table, self._chunk, self._width))]
        names = ["ids", *["weights"] * len(self._bag.weights)]
        scratch += [
            (n, _scratch(a, self._chunk)) for n, a in zip(names, operands.lists, strict=True)
        ]
        inputs = list(zip(("starts", "ends"), operands.limits, strict=False))
        inputs += [("old", operands.out)] if self._bag.start is None else []
        with (
            b.kernel(scratch) as buffers,
            self._windows.tiles(inputs, [("sums", operands.out)]) as tile,
        ):
            table = self._windows.columns_of(operands.table, tile)
            b.loop((0, tile.rows, 1), partial(self._one_bag, table, buffers, tile))

    def _one_bag(self, table: SSAValue, buffers: Sequence[SSAValue], tile: Tile, row: Int) -> None:
        b, bag, (rows, *staged) = self._b, self._bag, buffers
        lists, first, end = self._operands.lists, 0, self._size
        if self._operands.limits:
            first, end = (b.to_index(b.element(block, [row])) for block in tile.blocks[:2])
        else:
            lists = [b.part(array, [b.add(tile.first_row, row)], [None]) for array in lists]

        def fold(at: Int, so_far: SSAValue) -> list[SSAValue]:
            known = {bag.so_far: so_far, bag.element: self._row(rows, at, tile)}
            for weight, buffer in zip(bag.weights, staged[1:], strict=True):
                known[weight] = b.element(buffer, [at])
            return [self._on_rows(bag.updated, known)]

        def chunk(start: Int, so_far: SSAValue) -> Sequence[SSAValue]:
            used = b.rest_of(end, start, self._chunk)
            filled = [b.part(buffer, [], [used]) for buffer in staged]
            for array, buffer in zip(lists, filled, strict=True):
                b.copy(b.part(array, [start], [used]), buffer)
            b.gather(table, filled[0], b.part(rows, [], [used, tile.columns]))
            return b.loop((0, used, 1), fold, [so_far])

        start = (
            self._row(tile.blocks[-2], row, tile)
            if bag.start is None
            else self._on_rows(bag.start, {})
        )
        (total,) = b.loop((first, end, self._chunk), chunk, [start])
        b.store(self._on_rows(bag.stored, {bag.total: total}), tile.blocks[-1], [row])

    def _row(self, buffer: SSAValue, row: Int, tile: Tile) -> SSAValue:
        return self._b.load_first(buffer, [row, 0], tile.columns, self._width)

    def _on_rows(self, value: SSAValue, known: dict[SSAValue, SSAValue]) -> SSAValue:
        """Repeats the arithmetic that gives `value`, on rows wherever it meets one."""
        pending = [value]
        while value not in known:
            op = (current := pending[-1]).owner
            if not isinstance(op, Operation) or not any(n.is_ancestor(op) for n in self._nests):
                known[pending.pop()] = current
            elif missing := [operand for operand in op.operands if operand not in known]:
                pending.append(missing[0])
            else:
                known[pending.pop()] = self._repeat(op, [known[operand] for operand in op.operands])
        return self._as_row(known[value])

    def _repeat(self, op: Operation, operands: Sequence[SSAValue]) -> SSAValue:
        (result,) = op.result_types
        if any(isinstance(operand.type, VectorType) for operand in operands):
            operands, result = list(map(self._as_row, operands)), VectorType(result, [self._width])
        return self._b.emit(
            type(op).create(operands=operands, result_types=[result], properties=op.properties)
        )

    def _as_row(self, value: SSAValue) -> SSAValue:
        is_row = isinstance(value.type, VectorType)
        return value if is_row else self._b.broadcast(value, self._width)


def _scratch(like: SSAValue, *shape: int) -> Attribute:
    return buffer_type(memref_type(like).element_type, shape, Space.VMEM)
