"""The one builder that the lowerings share.

It is xDSL's, and adds a source location for every op, rollback, index arithmetic that folds what
is known at compile time, and control flow as `with` blocks. The ops of each target are emitted by
functions that take a builder.
"""

import operator
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import reduce
from typing import TypeAlias

from xdsl import builder
from xdsl.dialects import affine, arith, memref, scf
from xdsl.dialects.builtin import IndexType, IntegerAttr
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineBinaryOpKind, AffineExpr
from xdsl.rewriter import InsertPoint, Rewriter

from tilewright.analysis.control import dominates
from tilewright.analysis.indices import Index
from tilewright.analysis.polynomials import (
    Application,
    Atom,
    Measure,
    Polynomial,
    Variable,
    atom_name,
)
from tilewright.analysis.scalars import INDEX_BITS, fold_expression, wrap
from tilewright.hardware.tiling import ceil_divide
from tilewright.passes.rewriting import fill_locations
from tilewright.support.diagnostics import TilewrightError

Int: TypeAlias = SSAValue | int
"""An `index`."""
Bool: TypeAlias = SSAValue | bool

_PREDICATES = {
    "eq": operator.eq,
    "ne": operator.ne,
    "slt": operator.lt,
    "sle": operator.le,
    "sge": operator.ge,
}


def named(value: SSAValue, name: str | None) -> SSAValue:
    value.name_hint = value.name_hint or name
    return value


@dataclass
class Loop:
    index: Int
    carried: Sequence[SSAValue]
    """The body replaces these with what it yields. After the loop, they are its results."""


class Builder(builder.Builder):
    """Inserts before `anchor`. What it inserts has the location of `source`, or of the anchor."""

    def __init__(self, anchor: Operation, source: Operation | None = None) -> None:
        super().__init__(InsertPoint.before(anchor), operation_insertion_handler=[self._record])
        self.anchor, self._location = anchor, (source or anchor).location
        self.inserted: list[Operation] = []
        self.atoms: dict[Atom, Int] = {}
        """The parts of polynomials that have been computed."""
        self._constants: dict[int, arith.ConstantOp] = {}

    def _record(self, op: Operation) -> None:
        self.inserted.append(op)
        fill_locations(op, self._location)

    def emit(self, op: Operation, name: str | None = None) -> SSAValue:
        return named(self.insert(op).results[0], name)

    @contextmanager
    def inside(self, block: Block) -> Generator[None]:
        outer, self.insertion_point = self.insertion_point, InsertPoint.at_end(block)
        try:
            yield
        finally:
            self.insertion_point = outer

    @contextmanager
    def transaction(self, commits: bool = True) -> Generator[None]:
        """Takes back what the block has inserted, if it raises or `commits` is false."""
        ops, constants, is_kept = len(self.inserted), len(self._constants), False
        try:
            yield
            is_kept = commits
        finally:
            while not is_kept and len(self.inserted) > ops:
                if (op := self.inserted.pop()).parent is not None:
                    Rewriter.erase_op(op, safe_erase=False)
            while not is_kept and len(self._constants) > constants:
                Rewriter.erase_op(self._constants.popitem()[1], safe_erase=False)

    def value(self, given: Int) -> SSAValue:
        """A constant stands before all that is inserted, where every region can use it."""
        if not isinstance(given, int):
            return given
        if given not in self._constants:
            constant = self._constants[given] = arith.ConstantOp(IntegerAttr(given, IndexType()))
            constant.location = self._location
            Rewriter.insert_op(constant, InsertPoint.before(next(iter(self.inserted), self.anchor)))
        return named(self._constants[given].result, f"c{given}".replace("-", "m"))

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
                return wrap(fold(a, b), INDEX_BITS)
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
        steps: dict[AffineBinaryOpKind, Callable[[Int, Int], Int]] = {
            AffineBinaryOpKind.Add: self.add,
            AffineBinaryOpKind.Mul: self.mul,
            AffineBinaryOpKind.FloorDiv: self.floordiv,
            AffineBinaryOpKind.CeilDiv: self.ceildiv,
            # An affine mod is never negative, unlike remsi.
            AffineBinaryOpKind.Mod: lambda a, b: self.sub(a, self.mul(self.floordiv(a, b), b)),
        }
        return fold_expression(expr, dims, symbols, int, lambda kind, a, b: steps[kind](a, b))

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

    def piece(self, total: Int, start: Int, size: int) -> Int:
        """The length of the piece at `start`, when `total` is cut into pieces of `size`."""
        if isinstance(total, int) and (total <= size or total % size == 0):
            return min(total, size)
        return self.min(self.sub(total, start), size)

    def evaluate(self, value: Polynomial) -> Int:
        total: Int = 0
        for monomial, factor in value.terms.items():
            powers = sorted(monomial, key=lambda power: atom_name(power[0]))
            factors = [self._atom(atom) for atom, power in powers for _ in range(power)]
            total = self.add(total, reduce(self.mul, factors, factor))
        return total

    def available(self, value: SSAValue | None) -> SSAValue:
        if value is None or not dominates(value, self.anchor):
            raise TilewrightError("uses a value that is not known outside the nest")
        return value

    def _atom(self, atom: Atom) -> Int:
        if atom not in self.atoms:
            self.atoms[atom] = self._compute(atom)
        return self.atoms[atom]

    def _compute(self, atom: Atom) -> Int:
        if isinstance(atom, Measure):
            array = self.available(atom.subject)
            if atom.kind == "dim":
                return self.emit(memref.DimOp(array, self.value(atom.dimension)))
            found = self.insert(memref.ExtractStridedMetaDataOp(array))
            return found.offset if atom.kind == "offset" else found.strides[atom.dimension]
        if isinstance(atom, Application):
            functions = {"min": self.min, "floordiv": self.floordiv, "divsi": self._divide}
            if atom.function in functions:
                return reduce(functions[atom.function], map(self.evaluate, atom.arguments))
            value = self.available(atom.origin)
        else:
            value = self.available(atom.argument if isinstance(atom, Variable) else atom)
        return value if isinstance(value.type, IndexType) else self.to_index(value)

    def _divide(self, a: Int, b: Int) -> Int:
        return self.emit(arith.DivSIOp(self.value(a), self.value(b)))

    @contextmanager
    def when(self, condition: Bool) -> Generator[None]:
        """An `scf.if`, unless the condition is known."""
        if condition is True:
            yield
            return
        with self.transaction(commits=condition is not False):
            # A `with` block cannot be skipped, so a dead one is built and taken back.
            self.insert(scf.IfOp(self.value(condition), [], Region(block := Block())))
            with self.inside(block):
                yield
                self.insert(scf.YieldOp())

    @contextmanager
    def loop(
        self, lower: Int, upper: Int, step: int = 1, inits: Sequence[SSAValue] = ()
    ) -> Generator[Loop]:
        """An `scf.for`, unless it has one iteration."""
        if isinstance(lower, int) and isinstance(upper, int) and 0 < upper - lower <= step:
            yield Loop(lower, inits)
            return
        block = Block(arg_types=[IndexType(), *(init.type for init in inits)])
        first, end, stride = self.values([lower, upper, step])
        results = self.insert(scf.ForOp(first, end, stride, inits, block)).results
        with self.inside(block):
            yield (loop := Loop(block.args[0], block.args[1:]))
            self.insert(scf.YieldOp(*loop.carried))
        loop.carried = results

    @contextmanager
    def affine_loop(self, name: str, count: int) -> Generator[Index]:
        """An `affine.for`, unless it has one iteration."""
        if count == 1:
            yield Index()
            return
        body = Block(arg_types=[IndexType()])
        self.insert(affine.ForOp.from_region([], [], [], [], 0, count, Region(body)))
        with self.inside(body):
            yield Index.of(named(body.args[0], name))
            self.insert(affine.YieldOp.get())
