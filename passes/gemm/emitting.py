"""Writes polynomials, expressions and matrices as ops."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias, TypeVar

from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    NoneAttr,
    StridedLayoutAttr,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap

from tilewright.analysis.control import dominates
from tilewright.analysis.gemm.dataflow import Held, Value
from tilewright.analysis.gemm.expressions import Apply, Expression, Given
from tilewright.analysis.gemm.findings import Dimension
from tilewright.analysis.layouts import Array
from tilewright.analysis.polynomials import (
    ONE,
    ZERO,
    Application,
    Atom,
    Measure,
    Polynomial,
    Variable,
    atom_name,
    is_nonnegative,
)
from tilewright.analysis.symbolic import Element, IndexAnalysis
from tilewright.dialects.memrefs import memref_type
from tilewright.dialects.upstream.memref import TransposeOp

_Op = TypeVar("_Op", bound=Operation)
_Binary: TypeAlias = Callable[[SSAValue, SSAValue], Operation]
_FUNCTIONS: Mapping[str, _Binary] = {
    "floordiv": arith.FloorDivSIOp,
    "divsi": arith.DivSIOp,
    "min": arith.MinSIOp,
}


class Declined(Exception):
    """Says why a GEMM cannot be written as linalg ops."""


class Emitter:
    """Collects ops that will stand before `place`. It changes no IR that exists."""

    def __init__(
        self,
        place: Operation,
        indices: IndexAnalysis,
        made: list[Operation],
        known: Mapping[object, SSAValue],
    ) -> None:
        self.ops: list[Operation] = []
        self._place, self._indices, self._made = place, indices, made
        self._known = dict(known)

    def nested(self, arguments: Mapping[object, SSAValue]) -> "Emitter":
        """For the body of a new op, with what its arguments hold."""
        return Emitter(self._place, self._indices, self._made, {**self._known, **arguments})

    def add(self, op: _Op) -> _Op:
        self.ops.append(op)
        self._made.append(op)
        return op

    def scalar(self, expression: Expression) -> SSAValue:
        if expression not in self._known:
            if isinstance(expression, Given):
                return self._available(expression.value)
            assert isinstance(expression, Apply), "the caller says what reads and totals are"
            op = expression.op_type.create(
                operands=[self.scalar(operand) for operand in expression.operands],
                result_types=[expression.type],
                properties=dict(expression.properties),
            )
            self._known[expression] = self.add(op).results[0]
        return self._known[expression]

    def index(self, value: Polynomial) -> SSAValue:
        if value not in self._known:
            self._known[value] = self._index(value)
        return self._known[value]

    def size(self, dimension: Dimension) -> SSAValue | int:
        """A loop with a negative bound runs no iterations."""
        if dimension.size is not None:
            return dimension.size
        if dimension not in self._known:
            size = self.index(dimension.extent)
            if not is_nonnegative(dimension.extent):
                size = self.add(arith.MaxSIOp(size, self.index(ZERO))).result
            self._known[dimension] = size
        return self._known[dimension]

    def view(self, element: Element, dimensions: Sequence[Dimension]) -> SSAValue:
        """The elements along these dimensions, as a memref with one dimension for each."""
        key = (element, *dimensions)
        if key not in self._known:
            strides = [element.address.coefficient(dimension.axis) for dimension in dimensions]
            if any(is_nonnegative(-stride - 1, of_sizes=True) for stride in strides):
                raise Declined(f"it walks {element.array} backwards")
            found = self._slice(element, dimensions)
            self._known[key] = found or self._reinterpret(element, dimensions, strides)
        return self._known[key]

    def _fold(self, op_type: _Binary, values: Iterable[SSAValue]) -> SSAValue:
        found, *others = values
        for value in others:
            found = self.add(op_type(found, value)).results[0]
        return found

    def _available(self, value: Value | None) -> SSAValue:
        if value is None or isinstance(value, Held) or not dominates(value, self._place):
            raise Declined("it uses a value that is not known outside the nest")
        return value

    def _array(self, array: Array) -> SSAValue:
        if array not in self._known:
            op = array.value.owner
            if isinstance(op, memref.GetGlobalOp) and not dominates(op.memref, self._place):
                self._known[array] = self.add(op.clone()).memref
            else:
                self._known[array] = self._available(array.value)
        return self._known[array]

    def _index(self, value: Polynomial) -> SSAValue:
        if (constant := value.constant) is not None:
            return self.add(arith.ConstantOp(IntegerAttr(constant, IndexType()))).result
        if (atom := value.atom) is not None:
            found = self._atom(atom)
            is_index = isinstance(found.type, IndexType)
            return found if is_index else self.add(arith.IndexCastOp(found, IndexType())).result
        terms: list[SSAValue] = []
        for monomial, factor in value.terms.items():
            atoms = sorted((atom for atom, power in monomial for _ in range(power)), key=atom_name)
            parts = [*atoms, factor] if factor != 1 or not atoms else atoms
            factors = (self.index(Polynomial.of(part)) for part in parts)
            terms.append(self._fold(arith.MuliOp, factors))
        return self._fold(arith.AddiOp, terms)

    def _atom(self, atom: Atom) -> SSAValue:
        match atom:
            case Variable():
                return self._available(atom.argument)
            case Measure():
                array = self._available(atom.subject)
                if atom.kind == "dim":
                    position = self.index(Polynomial.of(atom.dimension))
                    return self.add(memref.DimOp(array, position)).result
                found = self.add(memref.ExtractStridedMetaDataOp(array))
                return found.offset if atom.kind == "offset" else found.strides[atom.dimension]
            case Application() if atom.function in _FUNCTIONS:
                return self._fold(_FUNCTIONS[atom.function], map(self.index, atom.arguments))
            case Application():
                return self._available(atom.origin)
            case _:
                return self._available(atom)

    def _mixed(self, value: Polynomial) -> SSAValue | int:
        return self.index(value) if value.constant is None else value.constant

    def _slice(self, element: Element, dimensions: Sequence[Dimension]) -> SSAValue | None:
        """As a subview and a transpose, if each dimension runs along one of the array's."""
        array, subscripts = self._array(element.array), element.subscripts
        declared, axes = memref_type(array), [dimension.axis for dimension in dimensions]
        if subscripts is None or isinstance(declared.layout, AffineMapAttr):
            return None
        along = [[d for d in dimensions if d.axis in subscript.atoms] for subscript in subscripts]
        kept = [dimension for found in along for dimension in found]
        is_simple = all(len(found) <= 1 for found in along) and len(kept) == len(dimensions)
        if not (
            is_simple and {*kept} == {*dimensions} and all(s.is_linear_in(axes) for s in subscripts)
        ):
            return None
        starts = [subscript.substitute(dict.fromkeys(axes, ZERO)) for subscript in subscripts]
        steps = [
            s.coefficient(d[0].axis) if d else ONE for s, d in zip(subscripts, along, strict=True)
        ]
        whole = self._indices.layout(element.array.value)
        extents = tuple(found[0].extent if found else None for found in along)
        if any(starts) or extents != whole.sizes or any(step != ONE for step in steps):
            strides = [_static(whole.strides[n], steps[n]) for n, d in enumerate(along) if d]
            moves = [
                0 if not start else _static(start, s)
                for start, s in zip(starts, whole.strides, strict=True)
            ]
            offset = _sum([whole.offset.constant, *moves])
            op = memref.SubviewOp.get(
                array,
                list(map(self._mixed, starts)),
                [self.size(found[0]) if found else 1 for found in along],
                list(map(self._mixed, steps)),
                _strided_type(declared, kept, strides, offset),
            )
            array = self.add(op).result
        else:
            strides, offset = [stride.constant for stride in whole.strides], whole.offset.constant
        if kept == list(dimensions):
            return array
        order = [kept.index(dimension) for dimension in dimensions]
        permutation = AffineMap(len(order), 0, tuple(map(AffineDimExpr, order)))
        result = _strided_type(memref_type(array), dimensions, [strides[n] for n in order], offset)
        shape = [memref_type(array).get_shape()[n] for n in order]
        transpose = TransposeOp.create(
            operands=[array],
            result_types=[
                MemRefType(result.element_type, shape, result.layout, result.memory_space)
            ],
            properties={"permutation": AffineMapAttr(permutation)},
        )
        return self.add(transpose).result

    def _reinterpret(
        self, element: Element, dimensions: Sequence[Dimension], strides: Sequence[Polynomial]
    ) -> SSAValue:
        array = self._array(element.array)
        offset = element.address.substitute({dimension.axis: ZERO for dimension in dimensions})
        static = [stride.constant for stride in strides]
        op = memref.ReinterpretCastOp.from_dynamic(
            array,
            [self._mixed(offset)],
            list(map(self.size, dimensions)),
            list(map(self._mixed, strides)),
            _strided_type(memref_type(array), dimensions, static, offset.constant),
        )
        return self.add(op).result


def _static(a: Polynomial, b: Polynomial) -> int | None:
    return None if a.constant is None or b.constant is None else a.constant * b.constant


def _sum(parts: Sequence[int | None]) -> int | None:
    return None if None in parts else sum(filter(None, parts))


def shape_of(dimensions: Sequence[Dimension]) -> list[int]:
    return [DYNAMIC_INDEX if d.size is None else d.size for d in dimensions]


def _strided_type(
    like: MemRefType,
    dimensions: Sequence[Dimension],
    strides: Sequence[int | None],
    offset: int | None,
) -> MemRefType[Attribute]:
    layout = StridedLayoutAttr(strides, NoneAttr() if offset is None else offset)
    return MemRefType(like.element_type, shape_of(dimensions), layout, like.memory_space)
