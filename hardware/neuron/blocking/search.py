"""Finds the blocking with the least estimated time.

It is hill climbing over three sizes, once for each orientation, held operand and way of loading.
A lower bound prunes the climbs that cannot win. The fourth size is the largest that fits SBUF.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import product as combinations
from math import inf
from operator import attrgetter
from typing import NamedTuple

from tilewright.hardware.neuron.blocking.cost_model import (
    CostModel,
    MxCostModel,
    is_transposed_by_dma,
)
from tilewright.hardware.neuron.blocking.schedule import (
    Blocking,
    GemmProblem,
    Loading,
    MxGemmProblem,
    Schedule,
    SparseGemmProblem,
)
from tilewright.hardware.neuron.blocking.sparse_costs import SparseCostModel
from tilewright.hardware.neuron.speeds import SPEEDS
from tilewright.hardware.neuron.tiles import PATTERN_STEPS
from tilewright.hardware.tiling import ceil_divide
from tilewright.support.diagnostics import TilewrightError

_TRAFFIC_WEIGHT = 0.125
"""The other cores share HBM, so a little of the time of its traffic counts even where it hides."""
_COPY_WEIGHT = 0.004
"""What another copy of the loops, for a ragged edge, must gain."""
_WIDEST_BLOCK = PATTERN_STEPS.stop // 4
_STARTS = ((2048, 512, 512), (1024, inf, 256))
"""A held block, a block of K and a strip: one start with partial sums, and one without."""
_LITTLE_TO_GAIN = 1.03
"""A blocking this close to what none can beat is not worth a thorough search for a better one."""

_Point = tuple[int, ...]
"""Which of the sizes the held block, the block of K and the strip have."""


def _moves(changed: int, farthest: int) -> list[_Point]:
    distances = range(-farthest, farthest + 1)
    return [move for move in combinations(distances, repeat=3) if move.count(0) == 3 - changed]


_QUICK_MOVES = _moves(1, 1)
_ALL_MOVES = _moves(2, 1) + _moves(1, 2)


class Overrides(NamedTuple):
    """What the search must not choose for itself. M is A's side and N is B's."""

    m: int | None = None
    n: int | None = None
    k: int | None = None
    holds_a: bool | None = None
    strip: int | None = None

    @property
    def transposed(self) -> "Overrides":
        holds_a = None if self.holds_a is None else not self.holds_a
        return self._replace(m=self.n, n=self.m, holds_a=holds_a)


def find_schedule(product: GemmProblem, overrides: Overrides) -> Schedule:
    """`product` has A as its stationary operand; unless that is packed, the schedule may have B."""
    searches = [
        _Search(oriented, is_transposed, fixed, holds_stationary, loading)
        for is_transposed, oriented, fixed in _orientations(product, overrides)
        for holds_stationary in ((False, True) if fixed.holds_a is None else (fixed.holds_a,))
        for loading in _loadings(oriented)
    ]
    return _best_of(searches, product)


def find_blocking(
    product: GemmProblem, overrides: Overrides, holds_stationary: bool, loading: Loading
) -> Blocking:
    """The sizes alone, for a kernel whose loops and loads are given."""
    search = _Search(product, False, overrides, holds_stationary, loading)
    return _best_of([search], product).blocking


def _best_of(searches: Sequence["_Search"], product: GemmProblem) -> Schedule:
    searches = sorted(searches, key=attrgetter("least_ns"))
    best = searches[0]
    for moves, margin in ((_QUICK_MOVES, 1), (_ALL_MOVES, _LITTLE_TO_GAIN)):
        for search in dict.fromkeys([best, *searches]):
            if search is best or search.least_ns * margin < best.found.score:
                search.climb(moves)
                best = min(best, search, key=attrgetter("found.score"))
    schedule = best.found.schedule
    if schedule is None:
        raise TilewrightError(
            f"needs {min(search.least_bytes for search in searches)} bytes in each partition of "
            f"SBUF for these block sizes, expected at most {searches[0].room} "
            f"on {product.generation}"
        )
    return schedule


def _orientations(
    product: GemmProblem, overrides: Overrides
) -> Iterator[tuple[bool, GemmProblem, Overrides]]:
    yield False, product, overrides
    if not isinstance(product, SparseGemmProblem):
        yield True, product.transposed, overrides.transposed
        if product.may_interleave_rows:
            yield False, replace(product, interleaves_rows=True), overrides
    elif product.m > 1 and product.output.row_step == 1 and not product.is_traced:
        yield False, replace(product, transposes_result=True), overrides


def _loadings(product: GemmProblem) -> Iterator[Loading]:
    operands = (product.stationary, product.moving)
    yield Loading.TILES
    # Another order of K would change an MX product's blocks.
    may_permute = not isinstance(product, MxGemmProblem) and product.k >= 2 * product.tile_k
    if isinstance(product, SparseGemmProblem):
        yield from [Loading.INTERLEAVED] * (may_permute and not product.is_traced)
        return
    if may_permute and any(o.matrix.row_step == o.width for o in operands):
        yield Loading.INTERLEAVED
    # AWS documents hardware for it from trn2, where exact transposes also begin.
    if product.generation.has_exact_transpose and any(
        is_transposed_by_dma(operand, Loading.DMA_TRANSPOSE) for operand in operands
    ):
        yield Loading.DMA_TRANSPOSE
        yield from [Loading.SHARED_TRANSPOSE] * (type(product) is GemmProblem)
    if not product.generation.has_exact_transpose and any(o.needs_transpose for o in operands):
        yield Loading.VECTOR_TRANSPOSE


def _sizes(extent: int, tile: int, fixed: int | None, widest: float = inf) -> Sequence[int]:
    """Block sizes about half an octave apart, each evened out over the blocks that it makes."""
    if fixed is not None:
        return [min(fixed, extent)]
    tiles = ceil_divide(extent, tile)
    counts = {base << shift for base in (1, 3) for shift in range(tiles.bit_length() + 1)}
    counts |= {ceil_divide(tiles, ceil_divide(tiles, count)) for count in counts}
    return sorted(
        {min(count * tile, extent) for count in counts if min(count * tile, extent) <= widest}
    )


def _cost_model(product: GemmProblem, holds_stationary: bool, loading: Loading) -> CostModel:
    if isinstance(product, MxGemmProblem):
        return MxCostModel(product, holds_stationary, loading)
    if isinstance(product, SparseGemmProblem):
        return SparseCostModel(product, holds_stationary, loading)
    return CostModel(product, holds_stationary, loading)


class _Found(NamedTuple):
    score: float = inf
    schedule: Schedule | None = None


class _Search:
    """Climbs from a few blockings, for one orientation, held operand and way of loading."""

    def __init__(
        self,
        product: GemmProblem,
        is_transposed: bool,
        fixed: Overrides,
        holds_stationary: bool,
        loading: Loading,
    ) -> None:
        self._product, self._is_transposed = product, is_transposed
        self._holds_stationary, self._loading = holds_stationary, loading
        self._cost_model = _cost_model(product, holds_stationary, loading)
        self.room, self.least_bytes = self._cost_model.room, inf
        self.least_ns = self._cost_model.least_ns()
        sides = [(product.m, product.tile_m, fixed.m), (product.n, product.tile_n, fixed.n)]
        held, (extent, tile, block) = sides if holds_stationary else sides[::-1]
        self._blocks = _sizes(extent, tile, block)
        self._choices = (
            _sizes(*held, _WIDEST_BLOCK),
            _sizes(product.k, product.tile_k, fixed.k),
            _sizes(self._blocks[-1], tile, fixed.strip, _WIDEST_BLOCK),
        )
        self._scored = cache(self._score)
        self.found = _Found()

    def climb(self, moves: Sequence[_Point]) -> None:
        for start in dict.fromkeys(map(self._nearest, _STARTS)):
            self._climb_from(start, moves)
        if self.found.schedule is None:
            self._climb_from((0, 0, 0), moves)

    def _nearest(self, wanted: Sequence[float]) -> _Point:
        held, depth, strip = (
            max(bisect_right(sizes, size) - 1, 0)
            for sizes, size in zip(self._choices, wanted, strict=True)
        )
        return held, depth, strip

    def _climb_from(self, point: _Point, moves: Sequence[_Point]) -> None:
        while (best := min(self._around(point, moves), key=self._score_of)) != point:
            point = best
        self.found = min(self.found, self._scored(point), key=attrgetter("score"))

    def _around(self, point: _Point, moves: Sequence[_Point]) -> Iterator[_Point]:
        yield point
        helds, depths, strips = map(len, self._choices)
        for move in moves:
            held, depth, strip = point[0] + move[0], point[1] + move[1], point[2] + move[2]
            if 0 <= held < helds and 0 <= depth < depths and 0 <= strip < strips:
                yield held, depth, strip

    def _score_of(self, point: _Point) -> float:
        return self._scored(point).score

    def _score(self, point: _Point) -> _Found:
        held, k, strip = (sizes[at] for sizes, at in zip(self._choices, point, strict=True))
        bandwidth = SPEEDS[self._product.generation].hbm_bytes_per_ns
        best = _Found()
        for blocking in self._fitting(held, k, strip):
            time, traffic, copies = self._cost_model.estimate(blocking)
            # A permuted K or M is harder to read, like another copy.
            copies += (self._loading is Loading.INTERLEAVED) + self._product.interleaves_rows
            score = (time + _TRAFFIC_WEIGHT * traffic / bandwidth) * (1 + _COPY_WEIGHT * copies)
            if score < best.score:
                found = (blocking, score, self._cost_model.has_spare(blocking))
                best = _Found(score, Schedule(self._product, self._is_transposed, *found))
        return best

    def _fitting(self, held: int, k: int, strip: int) -> Iterator[Blocking]:
        """With the largest streamed block that fits, and the largest that leaves a spare buffer."""

        def blocking(block: int) -> Blocking:
            m, n = (held, block) if self._holds_stationary else (block, held)
            return Blocking(m, n, k, min(strip, block), self._holds_stationary, self._loading)

        def needed(buffers: int, block: int) -> int:
            return self._cost_model.sbuf_bytes(blocking(block), buffers)

        most = bisect_right(self._blocks, self.room, key=partial(needed, 1))
        counts = {most, bisect_right(self._blocks, self.room, hi=most, key=partial(needed, 2))}
        if not most:
            self.least_bytes = min(self.least_bytes, needed(1, self._blocks[0]))
        return (blocking(self._blocks[count - 1]) for count in sorted(counts) if count)
