"""Makes the views that a recognised nest works on."""

from functools import reduce
from math import prod

from xdsl.dialects import memref
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    IndexType,
    MemRefType,
    NoneAttr,
    StridedLayoutAttr,
    i32,
)
from xdsl.ir import SSAValue

from tilewright.analysis.lookups.findings import Lookup, Strided
from tilewright.analysis.polynomials import (
    ONE,
    Application,
    Atom,
    Measure,
    Polynomial,
    Variable,
    atom_name,
)
from tilewright.dialects.memrefs import memref_type, name_of
from tilewright.dialects.sparsecore.types import elements_of
from tilewright.hardware.sparsecore.generations import WORD_BYTES
from tilewright.passes.sparsecore.arithmetic import Int, named
from tilewright.passes.sparsecore.building import KernelBuilder, static_size
from tilewright.support.diagnostics import TilewrightError


class OperandBuilder(KernelBuilder):
    def __init__(self, lookup: Lookup) -> None:
        super().__init__(lookup.loops[-1])
        self._analysis = lookup.analysis
        self._atoms: dict[Atom, Int] = {}

    def strided(self, view: Strided) -> SSAValue:
        return self._cast(view.array, view)

    def as_words(self, view: Strided) -> SSAValue:
        """Rows of any type as rows of `i32`."""
        if elements_of(view.array).size == WORD_BYTES:
            return self.strided(view)
        *pitches, step = view.strides
        if step != ONE:
            raise TilewrightError(
                f"has gaps within the rows of {name_of(view.array)}, expected none"
            )
        offset, width, *pitches = (_words(p, view) for p in (view.offset, view.sizes[-1], *pitches))
        words = Strided(view.array, offset, (*view.sizes[:-1], width), (*pitches, ONE))
        return self._cast(self._flat_words(view), words)

    def indices(self, view: Strided) -> SSAValue:
        """Indices as `i32`. Of a 64-bit one that is in bounds, the low word is all there is."""
        if elements_of(view.array).size == WORD_BYTES:
            return self.strided(view)
        strides = tuple(_words(stride, view) for stride in view.strides)
        lows = Strided(view.array, _words(view.offset, view), view.sizes, strides)
        return self._cast(self._flat_words(view), lows)

    def _flat_words(self, view: Strided) -> SSAValue:
        if not isinstance(memref_type(view.array).layout, NoneAttr):
            raise TilewrightError(
                f"must view the {elements_of(view.array)} of {name_of(view.array)} as i32, "
                "expected it to have no layout"
            )
        count = _words(prod(self._analysis.layout(view.array).sizes, start=ONE), view).constant
        return self.view(view.array, i32, [DYNAMIC_INDEX if count is None else count])

    def _cast(self, array: SSAValue, view: Strided) -> SSAValue:
        own = self._analysis.layout(array)
        if array is view.array and view == Strided(array, own.offset, own.sizes, own.strides):
            return array
        offset = self.evaluate(view.offset)
        sizes, strides = (list(map(self.evaluate, part)) for part in (view.sizes, view.strides))
        layout = StridedLayoutAttr(list(map(_known, strides)), _known(offset))
        result = MemRefType(memref_type(array).element_type, map(static_size, sizes), layout)
        cast = memref.ReinterpretCastOp.from_dynamic(array, [offset], sizes, strides, result)
        return named(self.emit(cast), f"{view.array.name_hint or 'array'}_view")

    def evaluate(self, value: Polynomial) -> Int:
        total: Int = 0
        for monomial, factor in value.terms.items():
            powers = sorted(monomial, key=lambda power: atom_name(power[0]))
            factors = [self._atom(atom) for atom, power in powers for _ in range(power)]
            total = self.add(total, reduce(self.mul, factors, factor))
        return total

    def _atom(self, atom: Atom) -> Int:
        if atom not in self._atoms:
            self._atoms[atom] = self._compute(atom)
        return self._atoms[atom]

    def _compute(self, atom: Atom) -> Int:
        if isinstance(atom, Variable):
            return self._as_index(
                atom.loop.regions[0].block.args[self._analysis.variables(atom.loop).index(atom)]
            )
        if isinstance(atom, Measure):
            assert atom.subject is not None
            if atom.kind == "dim":
                return self.dim(atom.subject, atom.dimension)
            found = self.insert(memref.ExtractStridedMetaDataOp(atom.subject))
            return found.offset if atom.kind == "offset" else found.strides[atom.dimension]
        if not isinstance(atom, Application):
            return self._as_index(atom)
        if atom.function in ("floordiv", "min"):
            combine = self.min if atom.function == "min" else self.floordiv
            return reduce(combine, map(self.evaluate, atom.arguments))
        assert atom.origin is not None
        return self._as_index(atom.origin)

    def _as_index(self, value: SSAValue) -> SSAValue:
        return value if isinstance(value.type, IndexType) else self.to_index(value)


def _known(value: Int) -> int | None:
    return value if isinstance(value, int) else None


def _words(count: Polynomial, view: Strided) -> Polynomial:
    element_type = elements_of(view.array)
    if (found := (count * element_type.size).over(Polynomial.of(WORD_BYTES))) is None:
        raise TilewrightError(
            f"moves {element_type} in {name_of(view.array)} in steps of {count}, "
            "expected whole 32-bit words"
        )
    return found
