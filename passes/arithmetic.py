"""Emits index arithmetic and control flow, folding whatever is known at compile time."""

import operator
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager, suppress
from typing import TypeAlias, TypeVar

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType, IntegerAttr
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpKind,
    AffineExpr,
)
from xdsl.rewriter import InsertPoint, Rewriter

from tilewright.analysis.scalars import fold_expression
from tilewright.hardware.tiling import ceil_divide

Int: TypeAlias = SSAValue | int
"""An `index`."""
Bool: TypeAlias = SSAValue | bool

_Op = TypeVar("_Op", bound=Operation)
_PREDICATES = {
    "eq": operator.eq,
    "ne": operator.ne,
    "slt": operator.lt,
    "sle": operator.le,
    "sge": operator.ge,
}


def named(value: SSAValue, name: str) -> SSAValue:
    value.name_hint = value.name_hint or name
    return value


def known(value: Int) -> int | None:
    return value if isinstance(value, int) else None


def static_size(size: Int) -> int:
    return size if isinstance(size, int) else DYNAMIC_INDEX


class Arithmetic:
    """Inserts before one op, and gives its location to everything."""

    def __init__(self, origin: Operation) -> None:
        self.origin = origin
        self.location = origin.location
        self._point = InsertPoint.before(origin)
        self._constants: dict[int, SSAValue] = {}
        self._before = origin.prev_op
        self._first: Operation | None = None

    def emitted(self) -> list[Operation]:
        """What now stands before the op that did not before."""
        found, op = list[Operation](), self.origin.prev_op
        while op is not None and op is not self._before:
            found.append(op)
            op = op.prev_op
        return found[::-1]

    def insert(self, op: _Op) -> _Op:
        op.location = self.location
        Rewriter.insert_op(op, self._point)
        self._first = self._first or op
        return op

    def emit(self, op: Operation) -> SSAValue:
        return self.insert(op).results[0]

    def inline(self, block: Block, arguments: Sequence[SSAValue]) -> None:
        Rewriter.inline_block(block, self._point, arguments)

    @contextmanager
    def inside(self, block: Block) -> Generator[None]:
        outer, self._point = self._point, InsertPoint.at_end(block)
        yield
        self._point = outer

    def value(self, given: Int) -> SSAValue:
        if not isinstance(given, int):
            return given
        if given not in self._constants:
            constant = arith.ConstantOp(IntegerAttr(given, IndexType()))
            constant.location = self.location
            Rewriter.insert_op(constant, InsertPoint.before(self._first or self.origin))
            self._constants[given] = named(constant.result, f"c{given}".replace("-", "m"))
        return self._constants[given]

    def values(self, given: Sequence[Int]) -> list[SSAValue]:
        return [self.value(item) for item in given]

    def to_index(self, integer: SSAValue) -> SSAValue:
        return self.emit(arith.IndexCastOp(integer, IndexType()))

    def _binary(
        self,
        kind: Callable[[SSAValue, SSAValue], Operation],
        fold: Callable[[int, int], int],
        a: Int,
        b: Int,
    ) -> Int:
        if isinstance(a, int) and isinstance(b, int):
            # A division by zero is a fault only if the program reaches it.
            with suppress(ZeroDivisionError):
                return fold(a, b)
        return self.emit(kind(self.value(a), self.value(b)))

    def add(self, a: Int, b: Int) -> Int:
        return b if a == 0 else a if b == 0 else self._binary(arith.AddiOp, operator.add, a, b)

    def sub(self, a: Int, b: Int) -> Int:
        return a if b == 0 else self._binary(arith.SubiOp, operator.sub, a, b)

    def mul(self, a: Int, b: Int) -> Int:
        if a == 0 or b == 0:
            return 0
        return b if a == 1 else a if b == 1 else self._binary(arith.MuliOp, operator.mul, a, b)

    def floordiv(self, a: Int, b: Int) -> Int:
        if a == 0 or b == 1:
            return a
        return self._binary(arith.FloorDivSIOp, int.__floordiv__, a, b)

    def ceildiv(self, a: Int, b: Int) -> Int:
        return a if b == 1 else self._binary(arith.CeilDivSIOp, ceil_divide, a, b)

    def rem(self, a: Int, b: Int) -> Int:
        """For operands that are not negative."""
        return 0 if a == 0 or b == 1 else self._binary(arith.RemUIOp, operator.mod, a, b)

    def min(self, a: Int, b: Int) -> Int:
        return self._binary(arith.MinSIOp, min, a, b)

    def max(self, a: Int, b: Int) -> Int:
        return self._binary(arith.MaxSIOp, max, a, b)

    def affine(self, expr: AffineExpr, dims: Sequence[Int], symbols: Sequence[Int]) -> Int:
        return fold_expression(expr, dims, symbols, int, self._affine_step)

    def _affine_step(self, kind: AffineBinaryOpKind, a: Int, b: Int) -> Int:
        match kind:
            case AffineBinaryOpKind.Add:
                return self.add(a, b)
            case AffineBinaryOpKind.Mul:
                return self.mul(a, b)
            case AffineBinaryOpKind.FloorDiv:
                return self.floordiv(a, b)
            case AffineBinaryOpKind.CeilDiv:
                return self.ceildiv(a, b)
            case AffineBinaryOpKind.Mod:
                # An affine mod is never negative, unlike remsi.
                return self.sub(a, self.mul(self.floordiv(a, b), b))

    def compare(self, predicate: str, a: Int, b: Int) -> Bool:
        if isinstance(a, int) and isinstance(b, int):
            return _PREDICATES[predicate](a, b)
        if a is b:
            return _PREDICATES[predicate](0, 0)
        return self.emit(arith.CmpiOp(self.value(a), self.value(b), predicate))

    def both(self, a: Bool, b: Bool) -> Bool:
        if isinstance(a, bool):
            return a and b
        return b and a if isinstance(b, bool) else self.emit(arith.AndIOp(a, b))

    def either(self, a: Bool, b: Bool) -> Bool:
        if isinstance(a, bool):
            return a or b
        return b or a if isinstance(b, bool) else self.emit(arith.OrIOp(a, b))

    def select(self, condition: Bool, a: Int, b: Int) -> Int:
        if isinstance(condition, bool) or a == b:
            return a if condition else b
        return self.emit(arith.SelectOp(condition, self.value(a), self.value(b)))

    def when(self, condition: Bool, then: Callable[[], object]) -> None:
        if isinstance(condition, bool):
            if condition:
                then()
            return
        self.insert(scf.IfOp(condition, [], Region(block := Block())))
        with self.inside(block):
            then()
            self.insert(scf.YieldOp())

    def loop(
        self,
        bounds: tuple[Int, Int, int],
        body: Callable[..., Sequence[SSAValue] | None],
        inits: Sequence[SSAValue] = (),
    ) -> Sequence[SSAValue]:
        """`body` is given the variable and the carried values. One iteration needs no loop."""
        lower, upper, step = bounds
        if isinstance(lower, int) and isinstance(upper, int) and 0 < upper - lower <= step:
            return body(lower, *inits) or ()
        block = Block(arg_types=[IndexType(), *(init.type for init in inits)])
        first, end, stride = self.values(bounds)
        results = self.insert(scf.ForOp(first, end, stride, inits, block)).results
        with self.inside(block):
            self.insert(scf.YieldOp(*(body(*block.args) or ())))
        return results
