"""Emits the polynomials that the index analysis found, and views whose layouts they give."""

from collections.abc import Sequence
from functools import reduce

from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import IndexType, MemRefType, StridedLayoutAttr
from xdsl.ir import Attribute, Operation, SSAValue

from tilewright.analysis.control import dominates
from tilewright.analysis.polynomials import (
    Application,
    Atom,
    Measure,
    Polynomial,
    Variable,
    atom_name,
)
from tilewright.dialects.memrefs import memref_type
from tilewright.passes.arithmetic import Arithmetic, Int, known, static_size
from tilewright.support.diagnostics import TilewrightError


def strided_type(
    like: SSAValue, sizes: Sequence[Int], strides: Sequence[int | None], offset: int | None
) -> MemRefType[Attribute]:
    """The type of a view of `like`. None is dynamic."""
    source, layout = memref_type(like), StridedLayoutAttr(strides, offset)
    return MemRefType(source.element_type, map(static_size, sizes), layout, source.memory_space)


class PolynomialBuilder(Arithmetic):
    def __init__(self, origin: Operation) -> None:
        super().__init__(origin)
        self.atoms: dict[Atom, Int] = {}
        """Those computed so far."""

    def evaluate(self, value: Polynomial) -> Int:
        total: Int = 0
        for monomial, factor in value.terms.items():
            powers = sorted(monomial, key=lambda power: atom_name(power[0]))
            factors = [self._atom(atom) for atom, power in powers for _ in range(power)]
            total = self.add(total, reduce(self.mul, factors, factor))
        return total

    def reinterpret(
        self, array: SSAValue, offset: Int, sizes: Sequence[Int], strides: Sequence[Int]
    ) -> SSAValue:
        result = strided_type(array, sizes, list(map(known, strides)), known(offset))
        cast = memref.ReinterpretCastOp.from_dynamic(array, [offset], sizes, strides, result)
        return self.emit(cast)

    def available(self, value: SSAValue | None) -> SSAValue:
        if value is None or not dominates(value, self.origin):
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
