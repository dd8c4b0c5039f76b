"""Replays the writes of a PSUM tile, to find what each matmul adds onto.

Once the tile is spilled, Vector does the adding. It adds onto anything, where a run would report
an undefined sum, and it knows nothing of the marks by which a matmul may overwrite. So the spiller
asks about both beforehand. The replay keeps sets of bytes, for one partition of each band that all
writes treat alike.

A loop that moves no write and changes no flag reaches a fixed point, so two iterations stand for
all. Whatever is not a counted loop may run any number of times, none included. If too many writes
remain, neither answer is certain, and the tile is not spilled.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, product
from math import prod
from typing import NamedTuple

from tilewright.analysis.indices import Axis
from tilewright.hardware.byte_sets import byte_set
from tilewright.hardware.neuron.generations import Generation
from tilewright.hardware.neuron.matmul import Matmul
from tilewright.hardware.neuron.psum import banks_of, cleared_banks
from tilewright.hardware.neuron.tiles import PARTITIONS, PSUM_BANK_BYTES, QUADRANT_PARTITIONS
from tilewright.hardware.strides import Pair
from tilewright.passes.neuron.loop_tree import Condition, Nest, free_bytes, free_pairs
from tilewright.passes.neuron.tile_uses import Use, axes_in
from tilewright.support.diagnostics import TilewrightError

_MOST_REPLAYED = 50_000


@dataclass
class _Band:
    written: int = 0
    filled: int = 0
    """By another engine than Tensor."""
    nonzero: int = 0
    marked: int = 0


class _Sum(NamedTuple):
    """An execution of a matmul, in one band."""

    use: Use
    region: int
    before: _Band
    overwrites: bool
    resumes: bool


@dataclass
class SumReplay:
    writes: Sequence[Use]
    depth: int
    """How many nests are around the allocation."""

    def why_may_be_undefined(self, generation: Generation) -> str | None:
        """A sum that may be is left for the run to check. This raises if one surely is."""
        is_strict = not generation.accumulates_onto_fill
        if not any(
            use.step.resumes or (is_strict and not (use.is_result or use.zeroes))
            for use in self.writes
        ):
            return None
        if too_long := self._why_too_long():
            return too_long
        for use, region, before, overwrites, resumes in self._sums():
            refused = before.filled if resumes else before.filled & before.nonzero
            if resumes and region & ~before.written:
                reason = "was never written"
            elif is_strict and not overwrites and region & refused:
                reason = f"a memset or copy filled, which is undefined on {generation}"
            else:
                continue
            if not self._is_exact():
                return "a branch or a loop on the device decides whether a sum in it is defined"
            raise TilewrightError(
                f"'bir.{use.step.instruction.BIR_NAME}' op accumulates onto PSUM that {reason}, "
                f"expected an earlier matmul to write its part of {use.view.allocation.name}",
                use.step.form.location,
            )
        return None

    def why_may_overwrite(self) -> str | None:
        """None if it is certain that no matmul overwrites anything but zeros."""
        if not self._is_exact():
            return "a branch or a loop on the device decides which matmuls overwrite"
        if too_long := self._why_too_long():
            return too_long
        lost = (
            region & before.nonzero & ~(0 if overwrites else region if resumes else before.marked)
            for _, region, before, overwrites, resumes in self._sums()
        )
        return "a matmul overwrites an earlier value" if any(lost) else None

    def _is_exact(self) -> bool:
        return all(use.is_counted(0) for use in self.writes)

    def _why_too_long(self) -> str | None:
        nests = ((n for n in use.path[self.depth :] if isinstance(n, Nest)) for use in self.writes)
        count = sum(prod(map(self._passes, each)) for each in nests)
        if (count := count * prod(axis.extent for axis in self._outer_axes())) <= _MOST_REPLAYED:
            return None
        return f"checking its sums takes {count:,} writes, over the limit of {_MOST_REPLAYED:,}"

    @cached_property
    def _varying(self) -> set[Axis]:
        """The loops whose iterations differ."""
        flags = (flag for use in self.writes for flag in (use.step.overwrites, use.step.resumes))
        tested = {axis for flag in flags if not isinstance(flag, bool) for axis in flag.axes}
        return tested.union(*(axes_in(use.view.offset) for use in self.writes))

    def _outer_axes(self) -> list[Axis]:
        return [axis for axis in self.writes[0].axes(0, self.depth) if axis in self._varying]

    def _passes(self, nest: Nest) -> int:
        if nest.axis is None:
            return 2
        return nest.axis.extent if nest.axis in self._varying else min(nest.axis.extent, 2)

    def _sums(self) -> Iterator[_Sum]:
        edges = {0, *(use.view.shape[0] % QUADRANT_PARTITIONS for use in self.writes)}
        firsts = [at for at in range(PARTITIONS) if at % QUADRANT_PARTITIONS in edges]
        outer = self._outer_axes()
        for values in product(*(range(axis.extent) for axis in outer)):
            point, bands = dict(zip(outer, values, strict=True)), {at: _Band() for at in firsts}
            yield from self._replay(self.writes, self.depth, point, bands)

    def _replay(
        self, uses: Sequence[Use], depth: int, point: Mapping[Axis, int], bands: Mapping[int, _Band]
    ) -> Iterator[_Sum]:
        for node, group in groupby(uses, lambda use: use.path[depth]):
            inner = list(group)
            if not isinstance(node, Nest):
                yield from (found for use in inner for found in _write(use, point, bands))
            elif node.axis:
                for iteration in range(self._passes(node)):
                    yield from self._replay(
                        inner, depth + 1, {**point, node.axis: iteration}, bands
                    )
            else:
                for body in node.bodies:
                    arm = [use for use in inner if use.path[depth + 1] in body]
                    skipped = [replace(band) for band in bands.values()]
                    for _ in range(self._passes(node)):
                        yield from self._replay(arm, depth + 1, point, bands)
                    for band, old in zip(bands.values(), skipped, strict=True):
                        band.written = old.written
                        band.filled |= old.filled
                        band.nonzero |= old.nonzero


def _write(use: Use, point: Mapping[Axis, int], bands: Mapping[int, _Band]) -> Iterator[_Sum]:
    step, view, reached = use.step, use.view, free_bytes(use.view)
    first, byte = (index.evaluate(point) for index in use.start)
    if byte + reached.start < 0:
        return  # The run reports it.
    size, cleared = view.element_type.size, 0
    region = byte_set(byte // size, free_pairs(view), size)
    overwrites, resumes = _holds(step.overwrites, point), _holds(step.resumes, point)
    if overwrites and step.zero_region is not None:
        banks = cleared_banks(banks_of(byte + reached.start, len(reached)), step.zero_region)
        cleared = byte_set(banks.start, [Pair(1, len(banks))], PSUM_BANK_BYTES)
    is_matmul = isinstance(step.instruction, Matmul)
    for band in (band for at, band in bands.items() if 0 <= at - first < view.shape[0]):
        if is_matmul:
            # Above BIR, a matmul that may add needs no marks.
            band.marked = band.written if step.zero_region is None else band.marked & ~cleared
            yield _Sum(use, region, band, overwrites, resumes)
        band.written |= region
        band.filled = _with(band.filled, region, not use.is_result)
        band.nonzero = _with(band.nonzero, region, not use.zeroes)
        band.marked = _with(band.marked, region, is_matmul)


def _with(bytes_: int, region: int, is_in: bool) -> int:
    return bytes_ | region if is_in else bytes_ & ~region


def _holds(condition: Condition, point: Mapping[Axis, int]) -> bool:
    return condition if isinstance(condition, bool) else condition.holds(point)
