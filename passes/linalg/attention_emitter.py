"""Emits attention: a product, a kernel that reduces its rows, and a product along those.

```text
for each batch:
  load all the keys and values
  for each 128 queries:
    scores = queries @ keys, a bank at a time, into a row in SBUF
    weights = softmax(scores), or whatever else the row's kernel computes
    transpose the weights, multiply them by the values, and store that
```

Whole rows stay in SBUF, so the weights are rounded exactly where the program rounds them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from xdsl.ir import SSAValue

from tilewright.analysis.indices import Axis, Index
from tilewright.dialects import nki
from tilewright.dialects.architecture import generation_of
from tilewright.dialects.memrefs import memref_type
from tilewright.dialects.sparse_arguments import pattern_of
from tilewright.hardware.element_types import BF16, F16, F32, TF32, ElementType
from tilewright.hardware.neuron.addresses import capacity
from tilewright.hardware.neuron.blocking.schedule import (
    Blocking,
    GemmOperand,
    GemmProblem,
    Loading,
    Schedule,
)
from tilewright.hardware.neuron.costs import matmul_cost
from tilewright.hardware.neuron.isa.reductions import FUSED_REDUCTIONS
from tilewright.hardware.neuron.patterns import ratio_of
from tilewright.hardware.neuron.speeds import SPEEDS
from tilewright.hardware.neuron.tiles import BANK_COLUMNS, PARTITIONS, PSUM_BANK_BYTES, Memory
from tilewright.hardware.tiling import ceil_divide
from tilewright.passes.builder import Builder
from tilewright.passes.linalg.accesses import Access
from tilewright.passes.linalg.epilogue import EpilogueEmitter
from tilewright.passes.linalg.expressions import (
    Apply,
    Expression,
    Reduction,
    Scalar,
    Sum,
    applied,
    nodes_of,
    reductions_of,
    substituted,
    without_rounding,
)
from tilewright.passes.linalg.hbm_views import HbmViews
from tilewright.passes.linalg.idioms import is_softmax
from tilewright.passes.linalg.kernels import Kernel, longest
from tilewright.passes.linalg.legalisation import zeros_that_show
from tilewright.passes.linalg.masks import mask_cases, without_bias
from tilewright.passes.linalg.operand_loads import OperandLoader, new_stack, stack_part, tile_runs
from tilewright.passes.linalg.planner import hbm_layout
from tilewright.passes.linalg.precision import tile_types
from tilewright.passes.linalg.row_emitter import row_bytes
from tilewright.passes.linalg.tiles import (
    Span,
    alloc_tile,
    slice_of,
    tile_loops,
)
from tilewright.support.graphs import reachable

_TRANSPOSING_BANKS = 2


class Attention(NamedTuple):
    """The roles of a kernel's tensors and loops."""

    weights: Kernel
    queries: Access
    keys: Access
    values: Access
    query: Axis
    key: Axis
    depth: Axis
    """Of a query and a key."""
    width: Axis
    """Of a value."""
    score_types: tuple[ElementType, ElementType]
    """In which the queries and the keys reach the Tensor engine."""
    result_types: tuple[ElementType, ElementType]
    """Those of the weights and the values."""

    @staticmethod
    def of(kernel: Kernel) -> "Attention":
        weights, generation = kernel.parts[0], generation_of(kernel.ops[-1])
        depth, key = (part.factors.k for part in kernel.parts if part.factors)
        queries, keys = sorted(weights.operands, key=lambda tensor: key in tensor.steps)
        _, values = sorted(kernel.operands, key=lambda tensor: tensor != weights.output)
        width = longest([axis for axis in kernel.axes if axis not in weights.output.steps])
        shared = (*keys.steps, *values.steps, width)
        query = longest([axis for axis in kernel.axes if axis not in shared])

        def types(part: Kernel, a: Access, b: Access) -> tuple[ElementType, ElementType]:
            rounded = part.operand_type
            return tile_types(rounded or a.element_type, rounded or b.element_type, generation)

        both = types(weights, queries, keys), types(kernel, weights.output, values)
        return Attention(weights, queries, keys, values, query, key, depth, width, *both)


def fits_on_chip(kernel: Kernel) -> bool:
    roles, generation = Attention.of(kernel), generation_of(kernel.ops[-1])
    types, length = (*roles.score_types, *roles.result_types), roles.key.extent
    if not generation.has_exact_transpose or not {*types} <= {BF16, F16, F32, TF32}:
        return False
    if roles.key in roles.queries.steps or roles.values == roles.weights.output:
        return False
    keys = ceil_divide(roles.depth.extent, PARTITIONS) * length * types[1].size
    values = ceil_divide(length, PARTITIONS) * roles.width.extent * types[3].size
    needed = keys + values + row_bytes(roles.weights, roles.key) + length * types[2].size
    return roles.width.extent <= BANK_COLUMNS and needed <= capacity(Memory.SBUF, generation)


def gains_by_sparsity(kernel: Kernel) -> bool:
    """Whether sparse products would save more than it costs to take the scores through HBM.

    Both are estimated for one tile of scores.
    """
    roles, generation = Attention.of(kernel), generation_of(kernel.ops[-1])

    def ratio(*operands: Access) -> int:
        patterns = filter(None, (pattern_of(tensor.array.value) for tensor in operands))
        return max(map(ratio_of, patterns), default=1)

    first, second = (
        matmul_cost(PARTITIONS, BANK_COLUMNS, types[1], generation).execute
        for types in (roles.score_types, roles.result_types)
    )
    depth, width = (ceil_divide(axis.extent, PARTITIONS) for axis in (roles.depth, roles.width))
    saved = first * (depth - ceil_divide(depth, ratio(roles.queries, roles.keys)))
    saved += second * width * (1 - 1 / ratio(roles.values))
    moved = 2 * PARTITIONS * BANK_COLUMNS * (F32.size + roles.weights.output.element_type.size)
    return saved > moved / SPEEDS[generation].hbm_bytes_per_ns


def with_tf32_weights(kernel: Kernel) -> Kernel:
    """If it is a softmax in f32 between values of 16 bits and a result that is rounded to those.

    PyTorch exports its attention so, where its own fused kernels round the weights to 16 bits.
    """
    if not kernel.weights or kernel.operand_type or not is_softmax(kernel.weights.value):
        return kernel
    narrow = Attention.of(kernel).values.element_type
    if narrow not in (BF16, F16) or kernel.weights.output.element_type is not F32:
        return kernel
    stored = applied(kernel.output.element_type, kernel.value)
    uses = (n for n in nodes_of(stored) if isinstance(n, Apply) and Sum() in n.operands)
    is_rounded = all(use.function is narrow for use in uses)
    return replace(kernel, operand_type=TF32) if is_rounded else kernel


class AttentionEmitter(EpilogueEmitter):
    """As an epilogue's emitter, it is that of the weights."""

    def __init__(self, b: Builder, hbm: HbmViews, kernel: Kernel, roles: Attention) -> None:
        self._roles = roles
        height = min(roles.query.extent, PARTITIONS)
        super().__init__(b, hbm, roles.weights, roles.query, roles.key, height)
        self._is_flipped = (
            kernel.output.steps.get(roles.query) == 1 and roles.width.extent <= PARTITIONS
        )
        """Whether the result is stored with its queries side by side, and so is computed so."""
        m, n = (roles.width, roles.query) if self._is_flipped else (roles.query, roles.width)
        self._result = EpilogueEmitter(b, hbm, kernel, m, n, min(m.extent, PARTITIONS))

    def emit(self, share: Mapping[Axis, Span]) -> None:
        b, roles, own = self._b, self._roles, share[self._roles.query]
        every, width = Span.whole(roles.key.extent), Span.whole(roles.width.extent)
        keys = self._operand(roles.keys, roles.depth, roles.key, every, roles.score_types[1])
        values = self._operand(roles.values, roles.key, roles.width, width, roles.result_types[1])
        self.start_columns(every)
        # Outside the loop, or the next queries' scores would wait for these banks.
        group = PSUM_BANK_BYTES // (PARTITIONS * roles.result_types[0].size)
        shape = (PARTITIONS, _TRANSPOSING_BANKS, group, PARTITIONS)
        banks = alloc_tile(b, "transposed", shape, roles.result_types[0], Memory.PSUM)
        for loop in tile_loops(b, "query", own.size, PARTITIONS):
            with loop as some:
                weights = self._transposed(self._weights(keys, some.within(own)), banks)
                sides = [(weights, some.within(own)), (values, width)]
                (stationary, rows), (moving, columns) = sides[:: -1 if self._is_flipped else 1]
                height, part = Span.whole(rows.size), Span.whole(columns.size)
                self._result.start_columns(columns)
                with self._result.panel(rows, columns), self._result.row(height) as finish:
                    finish(
                        part, [self._multiply(stationary, height, moving, part, every.size)], True
                    )

    def _operand(
        self, tensor: Access, k: Axis, side: Axis, part: Span, tile_type: ElementType
    ) -> SSAValue:
        """Loads it as a stack of tiles, with all of `k` on the partitions."""
        operand = GemmOperand(hbm_layout(tensor, k, side), side.extent, tile_type)
        product = GemmProblem(
            generation_of(self._b.anchor), k.extent, operand, operand, operand.matrix
        )
        blocking = Blocking(part.size, part.size, k.extent, part.size, True, Loading.DMA_TRANSPOSE)
        schedule = Schedule(product, False, blocking, 0, False)
        loader = OperandLoader(self._b, self._hbm, schedule, operand, tensor, k, side, PARTITIONS)
        loader.load(stack := loader.allocate(part.size), Span.whole(k.extent), part)
        return stack

    def _weights(self, keys: SSAValue, rows: Span) -> SSAValue:
        b, roles = self._b, self._roles
        every, stored = Span.whole(roles.key.extent), roles.weights.output.element_type
        queries = self._operand(roles.queries, roles.depth, roles.query, rows, roles.score_types[0])
        for tensor in (tensor for tensor in self._inputs if roles.query in tensor.steps):
            self._load(tensor, rows, every)
        value, scores = self._scores(queries, keys, rows)
        if stored is not F32:
            value = without_rounding(applied(stored, value), roles.result_types[0])
        match value:
            case Apply("multiply", (_, Apply("reciprocal"))):
                value = applied("copy", value)  # On Scalar, since Vector has as much to do.
            case _:
                pass
        weights = alloc_tile(b, "weights", (rows.size, every.size), roles.result_types[0])
        self._compute(value, weights, every, {Scalar(scores): scores})
        return weights

    def _scores(self, queries: SSAValue, keys: SSAValue, own: Span) -> tuple[Expression, SSAValue]:
        """Fills a row with scores. Returns the weights in terms of that row, and the row.

        The first reduction is done on the way out of PSUM, if the sums serve only for its terms.
        """
        b, roles, value = self._b, self._roles, self._roles.weights.epilogue
        height, rows, length = own.size, Span.whole(own.size), roles.key.extent
        first, kept = _first_reduction(value) or (None, Sum())
        terms = first.operands[0] if first else kept
        holds = kept.function if isinstance(kept, Apply) else F32
        scores = alloc_tile(
            b, "scores", (height, length), holds if isinstance(holds, ElementType) else F32
        )
        parts = first and alloc_tile(b, "parts", (height, ceil_divide(length, BANK_COLUMNS)), F32)
        for loop in tile_loops(b, "key", length, BANK_COLUMNS):
            with loop as part:
                dst = slice_of(b, scores, [rows, part])
                tile = {roles.query: own, roles.key: part}
                for masked in mask_cases(b, terms, tile):
                    case = without_bias(masked, terms in zeros_that_show(value))
                    given: dict[Expression, SSAValue] = {}
                    if Sum() in nodes_of(case):
                        given[Sum()] = self._multiply(queries, rows, keys, part, roles.depth.extent)
                    selector = self._selector(case, height, part, given)
                    if first and parts:
                        column = slice_of(b, parts, [rows, Span(part.start // BANK_COLUMNS, 1)])
                        selector.emit_reducing(_operator(first), case, dst, column)
                    else:
                        selector.emit(case, dst)
        found: dict[Expression, Expression] = {kept: Scalar(scores)}
        if first and parts:
            whole = alloc_tile(b, "reduced", (height, 1), F32)
            self._loaded[Scalar(whole)], found[first] = whole, Scalar(whole)
            b.insert(nki.TensorReduceOp(dst=whole, data=parts, op=_operator(first), axis=[1]))
        return substituted(value, found), scores

    def _transposed(self, weights: SSAValue, banks: SSAValue) -> SSAValue:
        """As a stack of tiles."""
        b, (height, length) = self._b, memref_type(weights).get_shape()
        rows, group = Span.whole(height), memref_type(banks).get_shape()[2]
        holds = self._roles.result_types[0]
        stack = new_stack(b, "weights_transposed", length, PARTITIONS, height, holds)
        for tiles, size in tile_runs(length, PARTITIONS):
            for loop in tile_loops(b, "key", tiles.size, group):
                with loop as some:
                    taken, turn = some.within(tiles), some.start // group % _TRANSPOSING_BANKS
                    with b.affine_loop("tile", some.size) as number:
                        columns = Span((taken.start + number) * PARTITIONS, size)
                        dst = slice_of(b, banks, [Span.whole(size), turn, number, rows])
                        data = slice_of(b, weights, [rows, columns])
                        b.insert(nki.NcTransposeOp(dst=dst, data=data, engine="tensor"))
                    filled = Span.whole(some.size) if some.size > 1 else Index()
                    src = slice_of(b, banks, [Span.whole(size), turn, filled, rows])
                    dst = stack_part(b, stack, size, taken, rows)
                    b.insert(nki.TensorCopyOp(dst=dst, src=src, engine="vector"))
        return stack

    def _multiply(
        self, stationary: SSAValue, rows: Span, moving: SSAValue, columns: Span, depth: int
    ) -> SSAValue:
        b = self._b
        sums = alloc_tile(b, "sums", (rows.size, columns.size), F32, Memory.PSUM)
        for tiles, height in tile_runs(depth, PARTITIONS):
            with b.affine_loop("k", tiles.size) as number:
                x = stack_part(b, stationary, height, tiles.start + number, rows)
                y = stack_part(b, moving, height, tiles.start + number, columns)
                b.insert(nki.NcMatmulOp(dst=sums, stationary=x, moving=y))
        return sums


def _first_reduction(value: Expression) -> tuple[Apply, Expression] | None:
    """With its terms, or their rounding, if the rest of the value needs no more of the sums."""
    for first in reductions_of(value)[:1]:
        (terms,) = first.operands
        roundings = (
            node
            for node in nodes_of(value)
            if isinstance(node, Apply)
            and isinstance(node.function, ElementType)
            and node.operands == (terms,)
        )
        for kept in (*roundings, terms):
            needed = reachable([value], partial(_operands, (first, kept)))
            is_enough = kept == Sum() or Sum() not in needed
            if is_enough and Sum() in nodes_of(terms) and _operator(first) in FUSED_REDUCTIONS:
                return first, kept
    return None


def _operator(reduction: Apply) -> str:
    assert isinstance(reduction.function, Reduction)
    return reduction.function.operator


def _operands(leaves: Sequence[Expression], node: Expression) -> Sequence[Expression]:
    return node.operands if isinstance(node, Apply) and node not in leaves else ()
