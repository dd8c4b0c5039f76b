"""The lowering from `penguin` to `bir`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from xdsl.context import Context
from xdsl.dialects import arith, func
from xdsl.dialects.builtin import ArrayAttr, IndexType, IntegerAttr, ModuleOp, StringAttr, i64
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import (
    PatternRewriter,
    RewritePattern,
    op_type_rewrite_pattern,
)

from tilewright.analysis.accesses import Access, penguin_access
from tilewright.analysis.control import ancestors
from tilewright.analysis.indices import symbols_of
from tilewright.dialects import bir, penguin
from tilewright.dialects.architecture import generation_of
from tilewright.dialects.bir.accumulation import flag_attribute
from tilewright.dialects.bir.base import ENGINE_NAMES
from tilewright.dialects.bir.matmult import PERF_MODES
from tilewright.dialects.bir.patterns import Pattern
from tilewright.dialects.penguin.base import PenguinOp
from tilewright.dialects.sparse_arguments import pruned_arguments
from tilewright.hardware.element_types import TF32
from tilewright.hardware.neuron.instructions import Engine, Instruction
from tilewright.hardware.neuron.isa.reductions import TensorReduce
from tilewright.hardware.neuron.matmul import Matmul, SparseMatmul
from tilewright.hardware.neuron.psum import banks_of, check_result_banks
from tilewright.hardware.strides import reach
from tilewright.passes.neuron.access_patterns import (
    plain_pattern,
    reduced_axes,
    reduction_pattern,
    sparse_pattern,
)
from tilewright.passes.neuron.accumulation import Accumulation, plan_accumulation
from tilewright.passes.neuron.static_checks import bounds_guards, check_every_execution
from tilewright.passes.rewriting import apply_pattern, replace_op
from tilewright.support.diagnostics import TilewrightError
from tilewright.support.locations import blaming

SparseWeights = Literal["float32r", "marked", "any-float"]

_PENGUIN_OPERANDS = {
    "ifmap": "lhs",
    "weights": "rhs",
    "ifmap_scale": "lhs_scale",
    "weights_scale": "rhs_scale",
}
_BIR_PROPERTIES = {"is_lhs_onezero": "is_fmap_onezero", "is_rhs_onezero": "is_weight_onezero"}


@dataclass(frozen=True)
class ConvertPenguinToBir(ModulePass):
    """Turns maps into offsets and `[step, count]` pairs, and sets the accumulation flags.

    Each op becomes exactly one instruction. Of a sparse matmul's operands, only the weights get
    a sparse pattern. It needs float32r (tf32) weights and an even `dst` free size. Every compute
    operand needs a legal start partition.

    Loops stay rolled: a flag that differs between iterations becomes a condition on the loop
    variables. The pass declines a matmul that leaves `accumulate` open if which write is first
    depends on data. An access out of bounds is an error, or gets a `bir.check_bounds` if only
    the run can tell.

    ```text
    affine.for %k = 0 to 4 { penguin.matmul ... lhs(%x[k, %k * 512 + n]) ... }
      becomes
    affine.for %k = 0 to 4 {
      bir.matmult accumulation_flag(start: %k == 0, stop: %k == 3)
          ifmap(%x[%k * 512] [[2048, 128], [1, 512]]) ...
    }
    ```

    See `test/passes/penguin_to_bir.mlir` and `test/passes/accumulation.mlir`.
    """

    name = "convert-penguin-to-bir"

    sparse_weights: SparseWeights = field(
        default="float32r",
        metadata={
            "help": "the types of sparse weights to take; any-float adds bf16, f16, fp8 and f32, "
            "and marked adds them in a function that has a tilewright.sparse argument"
        },
    )

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        accesses: dict[PenguinOp, dict[str, Access]] = {}
        guards: dict[PenguinOp, list[Operation]] = {}
        for child in op.walk():
            if isinstance(child, PenguinOp):
                with blaming(child):
                    found = {name: penguin_access(child, name) for name in child.operand_names()}
                    spans = [span for access in found.values() for span in access.spans]
                    accesses[child] = found
                    guards[child] = bounds_guards(child, spans, bir.CheckBoundsOp)
                    self._check(child, found)
        # Accumulation is planned on the whole module, before any op is replaced.
        lower = LowerInstruction(accesses, guards, plan_accumulation(op))
        apply_pattern(op, lower)
        apply_pattern(op, LowerGuard())

    def _check(self, op: PenguinOp, accesses: Mapping[str, Access]) -> None:
        instruction = op.instruction()
        if isinstance(instruction, SparseMatmul):
            self._check_sparse(op, instruction)
        if op.engine.data != Engine.DMA:
            tiles = {tile.name: tile for tile in instruction.tiles}
            for name, access in accesses.items():
                check = partial(instruction.check_start, tiles[name])
                check_every_execution(op, access.subscripts[0].start, check)
        if isinstance(instruction, Matmul):
            dst, size = accesses["dst"], instruction.dst.element_type.size
            lowest, span = reach(dst.pairs[1:])
            check_every_execution(
                op,
                (dst.free_offset + lowest) * size,
                lambda first: check_result_banks(banks_of(first, span * size), generation_of(op)),
            )

    def _check_sparse(self, op: Operation, matmul: SparseMatmul) -> None:
        weights = matmul.stationary.element_type
        is_admitted = self.sparse_weights == "any-float" or (
            self.sparse_weights == "marked"
            and any(isinstance(f, func.FuncOp) and pruned_arguments(f) for f in ancestors(op))
        )
        if not is_admitted and weights is not TF32:
            raise TilewrightError(
                f"has {weights} weights, expected float32r (tf32); "
                "the option sparse-weights=any-float admits them"
            )
        matmul.check_even_result()


@dataclass
class LowerInstruction(RewritePattern):
    """A `penguin` op becomes its guards and its `bir` op, from what was found of it beforehand."""

    accesses: Mapping[PenguinOp, Mapping[str, Access]]
    guards: Mapping[PenguinOp, Sequence[Operation]]
    plans: Mapping[Operation, Accumulation]

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: PenguinOp, rewriter: PatternRewriter) -> None:
        with blaming(op):
            new = _build(op, self.accesses[op], self.plans.get(op))
        replace_op(op, [*self.guards[op], *new], rewriter)


class LowerGuard(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: penguin.CheckBoundsOp, rewriter: PatternRewriter) -> None:
        new = bir.CheckBoundsOp.create(operands=op.operands, properties=op.properties)
        replace_op(op, [new], rewriter)


def _build(
    op: PenguinOp, accesses: Mapping[str, Access], plan: Accumulation | None
) -> list[Operation]:
    target = bir.BIR.op_of(op.DECLARATION)
    sources = {name: _PENGUIN_OPERANDS.get(name, name) for name in target.declared_operands()}
    names = [source for source in sources.values() if source in accesses]
    conditions = dict(plan.conditions.items() if plan else ())
    tested = [c.index for condition in conditions.values() for all_of in condition for c in all_of]
    symbols = symbols_of([*tested, *(accesses[name].offset for name in names)])

    known = target.get_irdl_definition().properties
    renamed = {_BIR_PROPERTIES.get(name, name): value for name, value in op.properties.items()}
    properties: dict[str, Attribute] = {n: value for n, value in renamed.items() if n in known}
    properties["engine"] = StringAttr(ENGINE_NAMES[Engine(op.engine.data)])
    instruction = op.instruction()
    properties["patterns"] = ArrayAttr(
        _pattern(instruction, name, accesses, symbols) for name in names
    )
    if plan is not None and isinstance(op, penguin.MatmulOpBase):
        flags = {
            bit: [[constraint.to_affine(symbols) for constraint in all_of] for all_of in condition]
            for bit, condition in conditions.items()
        }
        properties["accumulation_flag"] = flag_attribute(flags, len(symbols))
        properties["psum_zero_region"] = IntegerAttr(plan.zero_region, i64)
        properties["perf_mode"] = StringAttr(PERF_MODES[op.instruction().mode.double_row])
    if isinstance(instruction, TensorReduce):
        properties["axis"] = StringAttr(reduced_axes(accesses["data"], instruction.length))
    tensors = {name: accesses[source].tensor for name, source in sources.items() if source in names}
    # A loop may count in a plain integer type.
    casts = {s: arith.IndexCastOp(s, IndexType()) for s in symbols if s.type != IndexType()}
    indices = [casts[symbol].result if symbol in casts else symbol for symbol in symbols]
    return [*casts.values(), target.assemble(tensors, indices, properties)]


def _pattern(
    instruction: Instruction, name: str, accesses: Mapping[str, Access], symbols: Sequence[SSAValue]
) -> Pattern:
    match instruction, name:
        case SparseMatmul(compress_ratio=ratio), "rhs":
            return sparse_pattern(accesses["rhs"], accesses["tags"], ratio, symbols)
        case Matmul(stationary_contraction_rank=kept), "rhs":
            return plain_pattern(accesses[name], symbols, kept)
        case Matmul(moving_contraction_rank=kept), "lhs":
            return plain_pattern(accesses[name], symbols, kept)
        case TensorReduce(length=length), "data":
            return reduction_pattern(accesses[name], symbols, length)
        case _:
            return plain_pattern(accesses[name], symbols)
