"""What the IR of a scalar loop nest says about running its iterations together."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import compress, repeat

from xdsl.dialects import affine, memref, scf
from xdsl.dialects.builtin import (
    AffineMapAttr,
    AffineSetAttr,
    AnyFloat,
    IndexType,
    IntegerType,
    MemRefType,
    i1,
)
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineBinaryOpKind, AffineConstantExpr, AffineExpr
from xdsl.traits import IsTerminator
from xdsl.utils.hints import isa

from tilewright.analysis.control import Counter, Loop, counters_of
from tilewright.analysis.scalars import WIDEST_LANE_BITS, bit_width

LoadOp = affine.LoadOp | memref.LoadOp
StoreOp = affine.StoreOp | memref.StoreOp
BranchOp = affine.IfOp | scf.IfOp

_ARITHMETIC = ("arith", "index", "math")
_INDEX_OPS = tuple(
    f"affine.{name}" for name in ("apply", "min", "max", "linearize_index", "delinearize_index")
)
_VIEWS = tuple(
    f"memref.{name}"
    for name in (
        "subview",
        "cast",
        "transpose",
        "reinterpret_cast",
        "expand_shape",
        "collapse_shape",
    )
)
_UNIFORM = (*_VIEWS, "memref.dim", "memref.get_global", "llvm.mlir.undef")
"""Ops that may be in a nest as long as they do the same in every iteration that runs together."""


@dataclass(frozen=True)
class HostNest:
    """A loop that holds nothing but scalar arithmetic, loads, stores, views and control flow."""

    op: Operation
    arrays: list[SSAValue]
    """The memrefs that it writes, through views or not, other than cells."""
    cells: list[SSAValue]
    """The one-element variables that it writes, as C front ends make for a `float sum`."""

    @staticmethod
    def of(op: Operation) -> "HostNest | None":
        if not all(map(_is_scalar_work, op.walk())):
            return None
        stored = (inner.memref for inner in op.walk() if isinstance(inner, StoreOp))
        roots = list(dict.fromkeys(_root(value, op) for value in stored))
        arrays = [root for root in roots if not is_cell(root)]
        if any(_is_inside(a, op) and not isinstance(a.owner, memref.GetGlobalOp) for a in arrays):
            return None
        return HostNest(op, arrays, list(filter(is_cell, roots)))

    @property
    def outer_cells(self) -> list[SSAValue]:
        return [cell for cell in self.cells if not _is_inside(cell, self.op)]

    @property
    def makes_only_floats(self) -> bool:
        stored = (value.type for value in (*self.arrays, *self.outer_cells))
        types = (*self.op.result_types, *(t.element_type for t in stored if isa(t, MemRefType)))
        return all(isa(found, AnyFloat) for found in types)

    def may_be_independent(self, counter: Counter) -> bool:
        """Whether the iterations all take the same course, and each seems to write its own data."""
        if self.op.results:
            return False
        varying, assigned = {counter.variable}, set[SSAValue]()
        for op in self.op.regions[0].walk():
            if isinstance(op, LoadOp | StoreOp):
                is_own = not varying.isdisjoint(_subscript_operands(op))
                if is_cell(op.memref):
                    if isinstance(op, StoreOp):
                        assigned.add(op.memref)
                    if is_own or (op.memref in self.cells and op.memref not in assigned):
                        return False
                    is_own = op.memref in self.cells
                elif isinstance(op, StoreOp) and not is_own:
                    return False
                varying.update(op.results if is_own else ())
            elif op.regions:
                bounds = (bound for inner in counters_of(op) for bound in inner.bounds)
                if any(varying.intersection(bound.operands) for bound in bounds):
                    return False
                varying.update(op.results, loop.body.args[1:] if (loop := Loop.of(op)) else ())
            elif not varying.isdisjoint(op.operands):
                if op.name in _UNIFORM:
                    return False
                varying.update(op.results)
        return True


def is_cell(value: SSAValue) -> bool:
    """Whether `value` is one number on the stack that only loads and stores can reach."""
    return (
        isinstance(value.owner, memref.AllocaOp)
        and isa(value.type, MemRefType)
        and set(value.type.get_shape()) <= {1}
        and value.type.element_type != i1
        and all(isinstance(use.operation, LoadOp | StoreOp) for use in value.uses)
    )


def _subscript_operands(op: LoadOp | StoreOp) -> Iterable[SSAValue]:
    if isinstance(op, memref.LoadOp | memref.StoreOp):
        return op.indices
    return compress(
        op.indices, (*op.map.data.used_dims_bit_vector(), *repeat(True, len(op.indices)))
    )


def _is_inside(value: SSAValue, op: Operation) -> bool:
    return op.is_ancestor(value.owner)


def _root(value: SSAValue, nest: Operation) -> SSAValue:
    while (
        isinstance(view := value.owner, Operation)
        and view.name in _VIEWS
        and _is_inside(value, nest)
    ):
        value = view.operands[0]
    return value


def _is_scalar_work(op: Operation) -> bool:
    if op.name in _UNIFORM or op.has_trait(IsTerminator):
        return True
    if isinstance(op, memref.AllocaOp):
        return is_cell(op.memref)
    if not all(_is_scalar(result) for result in op.results) or _may_divide_by_zero(op):
        return False
    if isinstance(op, StoreOp):
        return _is_scalar(op.value)
    if op.dialect_name() in _ARITHMETIC:
        return len(op.results) == 1 and all(map(_is_scalar, op.operands))
    if op.regions and not isinstance(op, BranchOp):
        return bool(Loop.of(op) or (counters_of(op) and not op.results))
    return isinstance(op, LoadOp | BranchOp) or op.name in _INDEX_OPS


def _is_scalar(value: SSAValue) -> bool:
    if isa(value.type, IntegerType | IndexType):
        return bit_width(value.type) <= WIDEST_LANE_BITS
    return isa(value.type, AnyFloat)


def _may_divide_by_zero(op: Operation) -> bool:
    """NumPy would let that pass."""
    if op.name == "affine.delinearize_index":
        return len(op.operands) > 1
    expressions: list[AffineExpr] = []
    for attribute in op.properties.values():
        if isinstance(attribute, AffineMapAttr):
            expressions += attribute.data.results
        elif isinstance(attribute, AffineSetAttr):
            expressions += (c.lhs - c.rhs for c in attribute.data.constraints)
    return any(
        isinstance(part, AffineBinaryOpExpr)
        and part.kind not in (AffineBinaryOpKind.Add, AffineBinaryOpKind.Mul)
        and not (isinstance(part.rhs, AffineConstantExpr) and part.rhs.value)
        for expression in expressions
        for part in expression.dfs()
    )
