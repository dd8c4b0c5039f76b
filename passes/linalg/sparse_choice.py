"""Decides which products of pruned weights would be slower with the sparse instruction.

The search's estimates settle a product that sparsity clearly speeds up. Any other is generated both
ways, each in a module of its own with just that kernel, and the timing model plays the two.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from math import prod

from xdsl.context import Context
from xdsl.ir import Operation

from tilewright.analysis.control import enclosing_loops
from tilewright.analysis.indices import constant_range, trip_count
from tilewright.hardware.neuron.speeds import FIXED_NS
from tilewright.passes.linalg.fusion import erase_kernels
from tilewright.passes.linalg.generator import emit_kernel
from tilewright.passes.linalg.kernels import Kernel, Pruning
from tilewright.passes.linalg.options import TilingOptions
from tilewright.passes.linalg.partition import partition
from tilewright.passes.linalg.planner import Planner
from tilewright.passes.linalg.sparse_weights import with_packed_operand
from tilewright.passes.noalias import NoAlias
from tilewright.passes.outlining import outlined
from tilewright.passes.timed_level import TimingContext
from tilewright.support.diagnostics import TilewrightError, handling, remark
from tilewright.support.locations import blaming, location_of
from tilewright.support.units import format_time

_TOLERANCE = 0.03
"""By how much the sparse instruction may lengthen a run, its fixed cost included."""
_CLEAR_GAIN, _CLEAR_GAIN_NS = 1.5, 6000
"""Together, these are beyond the estimates' errors. A short kernel's are mostly missed waits."""
_LONGEST_TRIAL_NS = 1e8
"""The timing model takes seconds for more."""
_ESTIMATE_ERROR = 0.05
"""That of a product too long to time, whose start and end no longer matter."""


def faster_dense(
    context: Context,
    kernels: Sequence[Kernel],
    prunings: Mapping[int, Pruning],
    options: TilingOptions,
) -> Iterator[int]:
    """Their positions among the kernels, each with a remark.

    Each way has the search's own blocks, so that a sweep of those never changes the instruction.
    """
    free = type(options)(operands=options.operands)
    slack = _TOLERANCE * FIXED_NS  # A run pays its fixed cost once, so its products share this.
    trials = _Trials(context, free) if isinstance(context, TimingContext) else None
    for position, pruning in prunings.items() if options.sparse == "auto" else ():
        planners = [Planner(kernels[position], free, each) for each in (pruning, None)]
        with blaming(op := planners[0].op):
            sparse, dense = (planner.score * _executions(op) for planner in planners)
        if sparse * _CLEAR_GAIN + _CLEAR_GAIN_NS * _executions(op) < dense:
            continue
        error = _ESTIMATE_ERROR
        if trials and dense < _LONGEST_TRIAL_NS:
            # What reads a trip count from memory, say, cannot be timed.
            with suppress(TilewrightError), handling(lambda _: None):
                sparse, dense = trials.times(kernels[position], pruning)
                error = 0
        if (excess := sparse * (1 + error) - dense * (1 + _TOLERANCE)) <= slack:
            slack -= max(excess, 0)
            continue
        fixed = (options.block_m, options.block_n, options.block_k, options.order != "search")
        remark(
            f"this product runs dense, in {'an estimated' if error else 'a modelled'} "
            f"{format_time(dense + FIXED_NS)} against {format_time(sparse + FIXED_NS)} sparse"
            f"{', both with the blocks that the search finds' * any(fixed)}: too few matmuls are "
            "saved to pay for tags, padding and transposes; the option "
            "sparse=always forces the sparse instruction",
            location_of(op),
        )
        yield position


def _executions(op: Operation) -> int:
    """A loop whose bounds are not constant counts as one pass."""
    return prod(trip_count(constant_range(loop) or range(1)) for loop in enclosing_loops(op))


class _Trials:
    def __init__(self, context: TimingContext, options: TilingOptions) -> None:
        self._context, self._options = context, options
        self._known: list[tuple[object, Operation, list[float]]] = []
        """A model repeats its layers."""

    def times(self, kernel: Kernel, pruning: Pruning) -> Sequence[float]:
        """Sparse, and dense."""
        module, _, copies = outlined(kernel.ops)
        # A loop may hold several kernels, and xDSL's comparison leaves out the types of results.
        own = set(map(copies.get, kernel.ops))
        key = pruning, [(op in own, op.result_types) for op in module.walk()]
        for other_key, other, times in self._known:
            if key == other_key and module.is_structurally_equivalent(other):
                return times
        times = [self._time(kernel, each) for each in (pruning, None)]
        self._known.append((key, module, times))
        return times

    def _time(self, kernel: Kernel, pruning: Pruning | None) -> float:
        assert kernel.factors is not None
        module, function, copies = outlined(kernel.ops)
        kernels, _ = partition(
            function, self._options.operands, NoAlias(module), forces_sparse=True
        )
        product = copies[kernel.factors.op]
        (own,) = (each for each in kernels if each.factors and each.factors.op is product)
        emit_kernel(with_packed_operand(function, own, pruning) if pruning else own, self._options)
        erase_kernels(kernels)
        return self._context.running_ns(function)
