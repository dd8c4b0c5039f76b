"""Checks that a kernel reads packed weights in the way that they were packed.

A sparse matmul cannot tell which weight a tag was made for, nor which row of K a lane holds, so a
kernel that disagrees with the packer computes garbage and breaks no rule. This finds out with
shadow memory, as a taint tracker does. Each element that a run moves or maps carries its *origin*:
the argument and the index that it came from. Each sparse matmul then compares its operands' origins
with the packer's record. Only instructions and their views are read, so every level is checked
alike, and a run that is given no packed weights has no shadows.
"""

from bisect import bisect
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, chain
from math import prod
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from tilewright.hardware.neuron.instructions import Instruction
from tilewright.hardware.neuron.isa.copies import StreamShuffle, Transpose
from tilewright.hardware.neuron.isa.dma import DmaTranspose
from tilewright.hardware.neuron.isa.indirect_dma import IndirectDma
from tilewright.hardware.neuron.matmul import PE_ROWS, TAGS_PER_WORD, Matmul, SparseMatmul
from tilewright.hardware.neuron.packing import Layout, PackedArray, Packing
from tilewright.hardware.neuron.patterns import GROUPS, QUADRANTS
from tilewright.hardware.neuron.pe_steps import ArrayLoad, LoadScales, LoadTags
from tilewright.hardware.numerics import Array
from tilewright.interpreter.memory import Buffer, View
from tilewright.interpreter.strided import offsets, strided
from tilewright.support.diagnostics import TilewrightError

_offsets = lru_cache(maxsize=16)(offsets)


class PackingChecker:
    """Is shown each instruction of one run."""

    def __init__(self, arguments: dict[Buffer, Any]) -> None:
        self._arguments = list(arguments.items())
        # Origins number the arguments' elements in order, from 1. 0 is unknown.
        self._starts = list(accumulate((prod(buffer.shape) for buffer in arguments), initial=1))
        self._bases = dict(zip(arguments, self._starts, strict=False))
        self._dtype = np.min_scalar_type(self._starts[-1])
        self._shadows = WeakKeyDictionary[Buffer, Array]()
        self._loaded: dict[bool, Array] = {}
        """The origins of the tags (True) and the weights that the PE array last loaded."""
        self._packings: dict[tuple[bytes, bytes], Packing | None] = {}
        self._passed: set[tuple[Packing, bytes, bytes]] = set()

    @staticmethod
    def of(given: Sequence[object], bound: Sequence[object]) -> "PackingChecker | None":
        """For the caller's arguments and their values in the run, if any is packed."""
        if all(PackedArray.base_of(each) is None for each in given):
            return None
        pairs = zip(bound, given, strict=True)
        return PackingChecker({v.buffer: array for v, array in pairs if isinstance(v, View)})

    def observe(self, instruction: Instruction, views: Sequence[View]) -> None:
        outputs, inputs = views[: len(instruction.outputs)], views[len(instruction.outputs) :]
        if isinstance(instruction, ArrayLoad):
            if not isinstance(instruction, LoadScales):
                self._loaded[isinstance(instruction, LoadTags)] = self.origins(inputs[0]).copy()
        elif outputs:
            self._assign(outputs[0], self._result(instruction, outputs[0], inputs))

    def is_argument(self, buffer: object) -> bool:
        return buffer in self._bases

    def check_matmuls(self, rows: Array, columns: Array, tags: Array, lanes: Array) -> None:
        """For each of some sparse matmuls, takes the origins of the first row and column of its
        weights, the first row of its tags, and the first column of its moving tile.
        """
        # A kernel may put the groups in any order, if it does so in both operands.
        orders = columns[:, :GROUPS].argsort(kind="stable")
        lanes = lanes.reshape(len(lanes), QUADRANTS, GROUPS, -1)
        for row, words, order, fed in zip(rows, tags, orders, lanes, strict=True):
            # Loops repeat the same operands often.
            if (key := (row.tobytes(), words.tobytes())) not in self._packings:
                self._packings[key] = self._check_tags(*key)
            packing = self._packings[key]
            if packing and (met := (packing, order.tobytes(), fed.tobytes())) not in self._passed:
                self._check_rows(packing, fed[:, order].reshape(PE_ROWS, -1))
                self._passed.add(met)

    def _result(self, instruction: Instruction, dst: View, inputs: Sequence[View]) -> Array | None:
        """The origins of what an instruction writes."""
        if isinstance(instruction, Transpose | DmaTranspose):
            source = self.origins(inputs[0]) if inputs else self._loaded[False]
            return source.reshape(len(source), -1, dst.shape[0]).T
        if isinstance(instruction, Matmul):
            is_loaded = instruction.stationary not in instruction.inputs
            weights = self._loaded[False] if is_loaded else self.origins(inputs[0])
            if isinstance(instruction, SparseMatmul):
                tags = self._loaded[True] if is_loaded else self.origins(inputs[2])
                moving = self.origins(inputs[0 if is_loaded else 1])
                rows, fed = weights.reshape(1, PE_ROWS, -1), moving[(..., *[0] * (moving.ndim - 2))]
                self.check_matmuls(rows[:, 0], rows[..., 0], tags[:1], fed[np.newaxis])
            if instruction.mode.is_transpose:
                return weights.reshape(len(weights), -1).T
            # A row of the product stands for a column of the weights, should a next layer use it.
            rows = np.array(weights[0]).reshape(-1, *[1] * len(dst.shape[1:]))
            return np.broadcast_to(rows[: dst.shape[0]], dst.shape)
        if isinstance(instruction, IndirectDma | StreamShuffle):
            return None
        # An operand that is the same in every partition, such as a scale, says nothing of rows.
        mapped = [self.origins(view) for view in inputs if view.size == dst.size]
        varying = (origins for origins in mapped if origins.flat[0] != origins[-1:].flat[0])
        return next(chain(varying, filter(np.any, mapped)), None)

    def origins(self, view: View) -> Array:
        buffer = view.buffer
        if view.element_type.size == buffer.element_type.size:
            if buffer in self._bases:
                first = self._bases[buffer] + view.offset
                origins = _offsets(view.shape, view.steps, self._dtype) + first
                origins.flags.writeable = False
                return origins
            if (shadow := self._shadows.get(buffer)) is not None:
                if shadow.shape == view.shape and view.fills_buffer:
                    return shadow
                self._shadows[buffer] = shadow = np.ascontiguousarray(shadow)
                return strided(shadow, self._dtype, view.offset, view.shape, view.steps)
        return np.broadcast_to(np.zeros((), self._dtype), view.shape)

    def _assign(self, view: View, origins: Array | None) -> None:
        # Arguments keep their own indices, so that storing a large result costs nothing.
        if (buffer := view.buffer) in self._bases:
            return
        if view.element_type.size != buffer.element_type.size:
            self._shadows.pop(buffer, None)
        elif origins is not None and view.fills_buffer:
            # What is read-only is shared, and copied on write.
            self._shadows[buffer] = origins.copy() if origins.flags.writeable else origins
        elif origins is not None or buffer in self._shadows:
            shadow = self._shadows.get(buffer)
            shadow = np.zeros(buffer.shape, self._dtype) if shadow is None else shadow
            self._shadows[buffer] = shadow = np.require(shadow, requirements=("C", "W"))
            part = strided(shadow, self._dtype, view.offset, view.shape, view.steps)
            part[...] = 0 if origins is None else origins.reshape(view.shape)

    def _source(self, origins: Array) -> tuple[object, tuple[Array, ...]]:
        """The argument that all of these came from, if there is one, and their subscripts in it."""
        number, last = (bisect(self._starts, int(end)) for end in (origins.min(), origins.max()))
        if not number or last != number:
            return None, ()
        buffer, given = self._arguments[number - 1]
        if np.shape(given) != buffer.shape:
            return None, ()
        return given, np.unravel_index(origins - self._bases[buffer], buffer.shape)

    def _check_tags(self, *first_rows: bytes) -> Packing | None:
        """Each weight must meet its own tag. Returns the packing, if either operand has one."""
        sources = [self._source(np.frombuffer(row, self._dtype)) for row in first_rows]
        arrays = (PackedArray.base_of(given) for given, _ in sources)
        packings = [array.packing for array in arrays if array is not None]
        if not packings:
            return None
        packing = packings[-1]
        if (packings[0].ratio, packings[0].layout) != (packing.ratio, packing.layout):
            raise TilewrightError(
                f"has values packed with {packings[0]} and tags packed with {packing}, "
                "expected both from one packing"
            )
        columns = packing.columns_of(*sources[0], 1)
        words = packing.columns_of(*sources[1], TAGS_PER_WORD)
        if words is None:
            return packing
        if columns is None:  # Then only a whole tile's tags are sure to be right.
            first = words[0] * TAGS_PER_WORD // packing.tile_columns * packing.tile_columns
            columns = first + np.arange(len(words) * TAGS_PER_WORD)
        read = (words[:, None] * TAGS_PER_WORD + np.arange(TAGS_PER_WORD)).reshape(-1)
        if (packing.tag_positions(columns) != read[::-1]).any():
            raise TilewrightError(
                f"takes columns {columns[0]} to {columns[-1]} of the weights with other columns' "
                f"tags, expected tiles of {packing.tile_columns} columns, the tile_columns that "
                "they were packed with"
            )
        return packing

    def _check_rows(self, packing: Packing, lanes: Array) -> None:
        """Taken in the order of the rows that they stand for, the lanes must ascend in memory."""
        if lanes.shape[1] != packing.ratio:
            raise TilewrightError(
                f"has compress_ratio {lanes.shape[1]}, expected {packing.ratio}, "
                "the ratio that its weights were packed with"
            )
        fitting = [layout for layout in Layout if _ascends(lanes, layout)]
        if packing.layout in fitting:
            return
        given, subscripts = self._source(lanes[lanes != 0])
        # Where K is spread over several axes, the caller has laid it out for the kernel.
        if given is None or (not fitting and sum(np.ptp(axis) > 0 for axis in subscripts) > 1):
            return
        found = f"the {fitting[0]} layout" if fitting else "neither layout"
        raise TilewrightError(
            f"is fed the rows of K in {found}, expected the {packing.layout} layout, "
            "which its weights were packed with"
        )


def _ascends(lanes: Array, layout: Layout) -> bool:
    rows = np.empty(lanes.size, lanes.dtype)
    rows[layout.lane_rows(lanes.shape[1])] = lanes
    known = rows[rows != 0]
    return bool((known[1:] >= known[:-1]).all())
