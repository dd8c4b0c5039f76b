"""Integer expressions in a normal form: a constant plus multiples of atoms.

These are quasi-affine expressions. An atom is an SSA value, an instruction's own axis, or a
quotient or remainder by a constant. Interval arithmetic on the loops' bounds removes a division
where the remainder is known not to wrap, so that equal addresses mostly have equal forms.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from xdsl.dialects import affine, arith
from xdsl.dialects.builtin import IndexType, IntegerAttr
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineBinaryOpKind, AffineExpr
from xdsl.utils.hints import isa

from tilewright.analysis.control import Bound, Counter, Loop
from tilewright.analysis.scalars import LARGEST_EXACT_FACTOR, fold_expression
from tilewright.dialects.affine_syntax import balanced_sum
from tilewright.hardware.tiling import ceil_divide
from tilewright.support.diagnostics import TilewrightError
from tilewright.support.graphs import postorder


@dataclass(frozen=True, eq=False)
class Axis:
    """An index that runs over `range(extent)` within one instruction."""

    extent: int


@dataclass(frozen=True)
class Quotient:
    operand: "Index"
    divisor: int


@dataclass(frozen=True)
class Remainder:
    operand: "Index"
    divisor: int


Atom: TypeAlias = SSAValue | Axis | Quotient | Remainder


class NotAffineError(TilewrightError):
    def __init__(self) -> None:
        super().__init__("has an index that is not affine, expected constant factors and divisors")


class Index:
    """An immutable expression. Division and remainder simplify, using the atoms' ranges."""

    __slots__ = ("constant", "terms")

    def __init__(self, constant: int = 0, terms: Mapping[Atom, int] | None = None) -> None:
        self.constant = constant
        self.terms: Mapping[Atom, int] = {a: f for a, f in terms.items() if f} if terms else {}

    @staticmethod
    def of(atom: Atom) -> "Index":
        return Index(0, {atom: 1})

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Index):
            return False
        return self.constant == other.constant and self.terms == other.terms

    def __hash__(self) -> int:
        return hash((self.constant, frozenset(self.terms.items())))

    def __repr__(self) -> str:
        return f"Index({self.constant}, {self.terms})"

    def __add__(self, other: "Index | int") -> "Index":
        if isinstance(other, int):
            return Index(self.constant + other, self.terms)
        terms = dict(self.terms)
        for atom, factor in other.terms.items():
            terms[atom] = terms.get(atom, 0) + factor
        return Index(self.constant + other.constant, terms)._rejoined()

    def __sub__(self, other: "Index | int") -> "Index":
        return self + other * -1

    def __mul__(self, other: "Index | int") -> "Index":
        if isinstance(other, int):
            return Index(self.constant * other, {a: f * other for a, f in self.terms.items()})
        if self.terms and other.terms:
            raise NotAffineError
        return other * self.constant if other.terms else self * other.constant

    def __divmod__(self, divisor: int) -> tuple["Index", "Index"]:
        if divisor <= 0:
            raise NotAffineError
        if not self.terms:
            return Index(self.constant // divisor), Index(self.constant % divisor)
        whole = Index(
            self.constant // divisor,
            {atom: f // divisor for atom, f in self.terms.items() if f % divisor == 0},
        )
        rest = self - whole * divisor
        if (ends := rest.interval()) and ends[0] // divisor == ends[1] // divisor:
            carry = ends[0] // divisor
            return whole + carry, rest - carry * divisor
        return whole + Index.of(Quotient(rest, divisor)), Index.of(Remainder(rest, divisor))

    def __floordiv__(self, divisor: int) -> "Index":
        return divmod(self, divisor)[0]

    def __mod__(self, divisor: int) -> "Index":
        return divmod(self, divisor)[1]

    def _rejoined(self) -> "Index":
        """Turns `c * (e floordiv c) + e mod c` back into `e`."""
        for atom, factor in self.terms.items():
            if isinstance(atom, Remainder):
                quotient = Quotient(atom.operand, atom.divisor)
                if self.terms.get(quotient) == factor * atom.divisor:
                    others = {**self.terms, atom: 0, quotient: 0}
                    return Index(self.constant, others) + atom.operand * factor
        return self

    def atoms(self) -> Iterator[Atom]:
        """Every atom, each after those inside it."""
        for atom in self.terms:
            if isinstance(atom, Quotient | Remainder):
                yield from atom.operand.atoms()
            yield atom

    def values(self) -> list[SSAValue]:
        return [atom for atom in self.atoms() if not isinstance(atom, Axis | Quotient | Remainder)]

    def substitute(self, replacements: Mapping[Any, "Index"]) -> "Index":
        result = Index(self.constant)
        for atom, factor in self.terms.items():
            if isinstance(atom, Quotient | Remainder):
                quotient, remainder = divmod(atom.operand.substitute(replacements), atom.divisor)
                term = quotient if isinstance(atom, Quotient) else remainder
            elif atom in replacements:
                term = replacements[atom]
            else:
                term = Index.of(atom)
            result += term * factor
        return result

    def evaluate(self, values: Mapping[Any, int]) -> int:
        """Its value, given those of its axes and SSA values."""
        total = self.constant
        for atom, factor in self.terms.items():
            if isinstance(atom, Quotient):
                total += factor * (atom.operand.evaluate(values) // atom.divisor)
            elif isinstance(atom, Remainder):
                total += factor * (atom.operand.evaluate(values) % atom.divisor)
            else:
                total += factor * values[atom]
        return total

    def interval(self) -> tuple[int, int] | None:
        """A least and a greatest value that it cannot go beyond, if loop bounds give them."""
        low = high = self.constant
        for atom, factor in self.terms.items():
            if (ends := _interval(atom)) is None:
                return None
            low += factor * ends[factor < 0]
            high += factor * ends[factor > 0]
        return low, high

    def to_affine(self, symbols: Sequence[SSAValue], dims: Sequence[Axis] = ()) -> AffineExpr:
        terms: list[AffineExpr] = []
        for atom, factor in self.terms.items():
            if isinstance(atom, Axis):
                term = AffineExpr.dimension(dims.index(atom))
            elif isinstance(atom, Quotient):
                term = atom.operand.to_affine(symbols, dims) // atom.divisor
            elif isinstance(atom, Remainder):
                term = atom.operand.to_affine(symbols, dims) % atom.divisor
            else:
                term = AffineExpr.symbol(symbols.index(atom))
            terms.append(term * factor)
        return balanced_sum(terms) + self.constant


def weighted_sum(indices: Iterable[Index], factors: Iterable[int]) -> Index:
    total = Index()
    for index, factor in zip(indices, factors, strict=True):
        if factor and (index.terms or index.constant):
            total += index if factor == 1 else index * factor
    return total


def symbols_of(indices: Iterable[Index]) -> list[SSAValue]:
    """The values that the expressions use, each once, in order of appearance."""
    return list(dict.fromkeys(value for index in indices for value in index.values()))


def from_affine(expr: AffineExpr, dims: Sequence[Index], symbols: Sequence[Index]) -> Index:
    return fold_expression(expr, dims, symbols, Index, _combine)


def _combine(kind: AffineBinaryOpKind, lhs: Index, rhs: Index) -> Index:
    match kind:
        case AffineBinaryOpKind.Add:
            return lhs + rhs
        case AffineBinaryOpKind.Mul:
            return lhs * rhs
        case _ if rhs.terms or not _is_divisible(lhs):
            raise NotAffineError
        case AffineBinaryOpKind.FloorDiv:
            return lhs // rhs.constant
        case AffineBinaryOpKind.CeilDiv:
            return (lhs + rhs - 1) // rhs.constant
        case AffineBinaryOpKind.Mod:
            return lhs % rhs.constant


def _is_divisible(index: Index) -> bool:
    """Not if it may have overflowed, or if nesting it further could exhaust Python's stack."""
    is_exact = all(abs(factor) <= LARGEST_EXACT_FACTOR for factor in index.terms.values())
    return is_exact and len(list(index.atoms())) <= 64


def index_of(value: SSAValue) -> Index:
    """`value`, seen through the constants and affine arithmetic that define it."""
    known: dict[SSAValue, Index] = {}
    for current in postorder(value, _affine_operands):
        try:
            known[current] = _define(current, [known[each] for each in _affine_operands(current)])
        except NotAffineError:
            known[current] = Index.of(current)
    return known[value]


def indices_of(bound: Bound) -> list[Index]:
    """The results of a bound's map."""
    operands, count = [index_of(operand) for operand in bound.operands], bound.map.num_dims
    return [from_affine(r, operands[:count], operands[count:]) for r in bound.map.results]


def constant_range(loop: Loop | Counter) -> range | None:
    """The values of the loop's variable, if its bounds are constant."""
    try:
        lower, upper, (step,) = map(indices_of, loop.bounds)
    except NotAffineError:
        return None
    if any(index.terms for index in (*lower, *upper, step)) or step.constant <= 0:
        return None
    return range(max(i.constant for i in lower), min(i.constant for i in upper), step.constant)


def trip_count(values: range) -> int:
    """`len`, which fails beyond 63 bits."""
    return max(0, ceil_divide(values.stop - values.start, values.step))


def _affine_operands(value: SSAValue) -> Sequence[SSAValue]:
    owner = value.owner
    is_affine = isinstance(owner, affine.ApplyOp | arith.AddiOp | arith.SubiOp | arith.MuliOp)
    # Narrower integers wrap around, which an Index does not.
    return tuple(owner.operands) if is_affine and isinstance(value.type, IndexType) else ()


def _define(value: SSAValue, operands: Sequence[Index]) -> Index:
    owner = value.owner
    if isinstance(owner, arith.ConstantOp) and isa(owner.value, IntegerAttr):
        return Index(owner.value.value.data)
    if isinstance(owner, affine.ApplyOp):
        count = owner.map.data.num_dims
        return from_affine(owner.map.data.results[0], operands[:count], operands[count:])
    if not operands:
        return Index.of(value)
    lhs, rhs = operands
    if isinstance(owner, arith.MuliOp):
        return lhs * rhs
    return lhs + rhs if isinstance(owner, arith.AddiOp) else lhs - rhs


def _interval(atom: Atom) -> tuple[int, int] | None:
    if isinstance(atom, Axis):
        return 0, atom.extent - 1
    if isinstance(atom, Remainder):
        return 0, atom.divisor - 1
    if isinstance(atom, Quotient):
        ends = atom.operand.interval()
        return ends and (ends[0] // atom.divisor, ends[1] // atom.divisor)
    if (loop := Loop.with_variable(atom)) is None:
        return None
    if values := constant_range(loop):
        return values[0], values[-1]
    try:
        lows = [ends[0] for index in indices_of(loop.lower) if (ends := index.interval())]
        highs = [ends[1] for index in indices_of(loop.upper) if (ends := index.interval())]
    except NotAffineError:
        return None
    return (max(lows), min(highs) - 1) if lows and highs and max(lows) < min(highs) else None
