"""`lower-affine`. The stock pass truncates `mod`, and fails on a bound that is a value."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, pairwise

from xdsl.builder import Builder
from xdsl.context import Context
from xdsl.dialects import affine, arith, memref, scf, vector
from xdsl.dialects.builtin import AffineMapAttr, IndexType, IntegerAttr, ModuleOp, i1
from xdsl.ir import Operation, Region, SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
    AffineSymExpr,
)
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from tilewright.analysis.control import Bound
from tilewright.dialects.cores import is_launch
from tilewright.dialects.upstream.affine.arithmetic import MaxOp
from tilewright.support.locations import op_error

_ARITHMETIC = {
    AffineBinaryOpKind.Add: arith.AddiOp,
    AffineBinaryOpKind.Mul: arith.MuliOp,
    AffineBinaryOpKind.FloorDiv: arith.FloorDivSIOp,
    AffineBinaryOpKind.CeilDiv: arith.CeilDivSIOp,
}
_ACCESSES: dict[str, type[Operation]] = {
    affine.LoadOp.name: memref.LoadOp,
    affine.StoreOp.name: memref.StoreOp,
    affine.VectorLoadOp.name: vector.LoadOp,
    affine.VectorStoreOp.name: vector.StoreOp,
}
_PREDICATES = {"==": "eq", ">=": "sge", "<=": "sle"}


@dataclass(frozen=True)
class LowerAffine(ModulePass):
    """Lowers affine loops, branches, accesses and maps to `scf`, `memref` and `arith`.

    It leaves `prefetch`, `linearize_index`, `delinearize_index` and a launch's loop over its cores,
    and declines an `affine.parallel` with reductions.

    ```text
    affine.for %i = 0 to %n { affine.load %a[%i mod 8] }
      becomes
    scf.for %i = %c0 to %n step %c1 { memref.load %a[%rest] }
    ```

    See `test/passes/lower_affine.mlir`.
    """

    name = "lower-affine"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for old in [child for child in op.walk() if child.name.startswith("affine.")]:
            owner = old.parent_op() if isinstance(old, affine.YieldOp) else old
            if owner is not None and is_launch(owner):
                continue
            if (results := _Lowering(old).lower()) is not None:
                Rewriter.replace_op(old, [], results)


class _Lowering:
    """Builds the replacement of one op, just before it and with its location."""

    def __init__(self, op: Operation) -> None:
        self._op = op
        self._builder = Builder(InsertPoint.before(op))

    def lower(self) -> Sequence[SSAValue] | None:
        op = self._op
        match op:
            case affine.ApplyOp() | affine.MinOp() | MaxOp():
                combine = arith.MaxSIOp if isinstance(op, MaxOp) else arith.MinSIOp
                return [self._fold(combine, self._results(op.map.data, op.operands))]
            case affine.ForOp():
                lower = self._results(op.lowerBoundMap.data, op.lowerBoundOperands)
                upper = self._results(op.upperBoundMap.data, op.upperBoundOperands)
                first, end = self._fold(arith.MaxSIOp, lower), self._fold(arith.MinSIOp, upper)
                step = self._constant(op.step.value.data)
                return self._replace(scf.ForOp, [first, end, step, *op.inits])
            case affine.IfOp():
                return self._replace(scf.IfOp, [self._condition(op)])
            case affine.ParallelOp():
                return self._parallel(op)
            case affine.YieldOp():
                is_parallel = isinstance(op.parent_op(), scf.ParallelOp)
                return self._replace(scf.ReduceOp if is_parallel else scf.YieldOp, op.operands)
            case _ if op.name in _ACCESSES:
                subscripts, count = op.properties["map"], 1 if op.results else 2
                assert isinstance(subscripts, AffineMapAttr)
                indices = self._results(subscripts.data, op.operands[count:])
                return self._replace(_ACCESSES[op.name], [*op.operands[:count], *indices])
            case _:
                return None

    def _condition(self, op: affine.IfOp) -> SSAValue:
        values = self._results(*Bound.of_condition(op))
        tests = [
            self._emit(arith.CmpiOp(value, self._constant(0), _PREDICATES[constraint.kind.value]))
            for constraint, value in zip(op.condition.data.constraints, values, strict=True)
        ]
        return self._fold(arith.AndIOp, tests or [self._emit(arith.ConstantOp(IntegerAttr(1, i1)))])

    def _parallel(self, op: affine.ParallelOp) -> Sequence[SSAValue]:
        if op.results:
            raise op_error(op, f"has {len(op.results)} reductions, expected none for lower-affine")
        lower, upper = op.lowerBoundsMap.data, op.upperBoundsMap.data
        split = lower.num_dims + lower.num_symbols
        bounds = [
            [
                self._fold(combine, values[start:end])
                for start, end in pairwise(accumulate(groups.get_values(), initial=0))
            ]
            for combine, values, groups in (
                (arith.MaxSIOp, self._results(lower, op.operands[:split]), op.lowerBoundsGroups),
                (arith.MinSIOp, self._results(upper, op.operands[split:]), op.upperBoundsGroups),
            )
        ]
        steps = [self._constant(step.value.data) for step in op.steps]
        new = scf.ParallelOp(bounds[0], bounds[1], steps, op.detach_region(0))
        new.attributes |= op.attributes
        return self._insert(new).results

    def _replace(self, target: type[Operation], operands: Sequence[SSAValue]) -> Sequence[SSAValue]:
        op = self._op
        regions: list[Region] = [op.detach_region(region) for region in op.regions]
        new = target.create(
            operands=operands,
            result_types=op.result_types,
            attributes=op.attributes,
            regions=regions,
        )
        return self._insert(new).results

    def _results(self, found: AffineMap, operands: Sequence[SSAValue]) -> list[SSAValue]:
        return [self._value(result, operands, found.num_dims) for result in found.results]

    def _value(self, expr: AffineExpr, operands: Sequence[SSAValue], dim_count: int) -> SSAValue:
        if isinstance(expr, AffineDimExpr | AffineSymExpr):
            return operands[expr.position + dim_count * isinstance(expr, AffineSymExpr)]
        if not isinstance(expr, AffineBinaryOpExpr):
            return self._constant(expr.eval((), ()))
        lhs, rhs = (self._value(side, operands, dim_count) for side in (expr.lhs, expr.rhs))
        if expr.kind is not AffineBinaryOpKind.Mod:
            return self._emit(_ARITHMETIC[expr.kind](lhs, rhs))
        # An affine mod is never negative, unlike remsi.
        quotient = self._emit(arith.FloorDivSIOp(lhs, rhs))
        return self._emit(arith.SubiOp(lhs, self._emit(arith.MuliOp(quotient, rhs))))

    def _fold(
        self, combine: type[arith.SignlessIntegerBinaryOperation], values: Sequence[SSAValue]
    ) -> SSAValue:
        return reduce(lambda a, b: self._emit(combine(a, b)), values)

    def _constant(self, value: int) -> SSAValue:
        return self._emit(arith.ConstantOp(IntegerAttr(value, IndexType())))

    def _emit(self, op: Operation) -> SSAValue:
        return self._insert(op).results[0]

    def _insert(self, op: Operation) -> Operation:
        op.location = self._op.location
        return self._builder.insert(op)
