"""The operands of a linalg op, as access functions with constant strides into whole arrays."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from xdsl.dialects import memref
from xdsl.dialects.builtin import NoneAttr
from xdsl.ir import SSAValue

from tilewright.analysis.aliases import is_allocation, is_argument
from tilewright.analysis.indices import Axis
from tilewright.analysis.layouts import Array, Layout
from tilewright.analysis.polynomials import Polynomial
from tilewright.dialects.memrefs import element_type_of, memref_type, name_of
from tilewright.hardware.element_types import I1, I8, ElementType
from tilewright.hardware.strides import Pair, coalesce, reach
from tilewright.support.diagnostics import TilewrightError


class Subscript(NamedTuple):
    """A loop's variable, as a linear function of other loops."""

    start: int
    steps: Mapping[Axis, int]


@dataclass(frozen=True)
class Access:
    """The element at each point of some loops. Two that are equal name the same elements."""

    array: Array
    offset: Polynomial
    steps: Mapping[Axis, int]
    """Only for the loops along which it changes."""
    view: SSAValue = field(compare=False)
    starts: Sequence[Polynomial] | None = field(compare=False)
    """Its first subscripts in the array, if it is a plain slice of that."""
    dimensions: Mapping[Axis, int] = field(compare=False)
    """For such a slice, the array's dimension that each loop runs along."""
    is_position: bool = False
    """Whether it reads a table of 0, 1, 2..., which is put in the program only if needed."""

    @staticmethod
    def of(view: SSAValue, layout: Layout, axes: Sequence[Axis]) -> "Access":
        """`axes` has the loop of each of the view's dimensions."""
        if not layout.is_strided:
            raise TilewrightError(f"{name_of(view)} has a layout that is not strided")
        if not is_lowerable(layout.array.value):
            known(layout.offset, view, "offset")
        moving = [(dim, axis) for dim, axis in enumerate(axes) if axis.extent > 1]
        steps = {axis: known(layout.strides[dim], view, "stride") for dim, axis in moving}
        starts, dimensions = None, dict[Axis, int]()
        if (window := layout.window) and all(window.steps[d][1].constant == 1 for d, _ in moving):
            starts, dimensions = window.starts, {axis: window.steps[d][0] for d, axis in moving}
        steps = {axis: step for axis, step in steps.items() if step}
        return Access(layout.array, layout.offset, steps, view, starts, dimensions)

    def __hash__(self) -> int:
        return hash((self.array, self.offset, frozenset(self.steps.items())))

    @property
    def element_type(self) -> ElementType:
        """As the engines see it, to which a boolean is a byte."""
        return I8 if self.declared_type is I1 else self.declared_type

    @property
    def declared_type(self) -> ElementType:
        return element_type_of(memref_type(self.view).element_type)

    @property
    def is_readable(self) -> bool:
        """Whether float32, in which the engines compute, holds every value of its type."""
        found = self.element_type
        return found.size <= 4 if found.is_float else found.name in ("i8", "i16")

    @property
    def name(self) -> str:
        """Of its array, to name tiles after."""
        return self.array.value.name_hint or "tensor"

    @property
    def pairs(self) -> list[Pair]:
        """The longest step first."""
        found = (Pair(step, axis.extent) for axis, step in self.steps.items())
        return sorted(found, key=lambda pair: -abs(pair.step))

    def composed(self, loops: Mapping[Axis, Subscript]) -> "Access":
        """In terms of other loops. Those that are not given stay."""
        used = {a: loops.get(a, Subscript(0, {a: 1})) for a in (*self.steps, *self.dimensions)}
        steps, shift = Counter[Axis](), 0
        for axis, step in self.steps.items():
            steps.update({new: step * factor for new, factor in used[axis].steps.items()})
            shift += step * used[axis].start
        if all(not start and [*by.values()] == [1] for start, by in used.values()):
            dimensions = {next(iter(used[axis].steps)): d for axis, d in self.dimensions.items()}
            return replace(self, steps=dict(steps), dimensions=dimensions)
        offset = self.offset
        if shift:
            known(offset, self.view, "offset")
        return replace(self, offset=offset + shift, steps=dict(steps), starts=None, dimensions={})

    def runs_on(self, outer: Axis, inner: Axis) -> bool:
        """Whether it steps through the two loops as through one."""
        return self.steps.get(outer, 0) == self.steps.get(inner, 0) * inner.extent

    def visits_once(self, axes: Sequence[Axis]) -> bool:
        """Whether it is sure to name a different element at each point of these loops."""
        pairs = self.pairs
        return all(axis in self.steps for axis in axes if axis.extent > 1) and all(
            abs(pair.step) >= reach(pairs[position + 1 :])[1] for position, pair in enumerate(pairs)
        )

    def has_elements_of(self, other: "Access") -> bool:
        """Whether the two name the same elements, in whatever order."""
        is_level = (self.array, self.offset) == (other.array, other.offset)
        return is_level and coalesce(self.pairs) == coalesce(other.pairs)

    def may_overlap(self, other: "Access") -> bool:
        """Distinct arguments, allocations and globals are taken not to."""
        if self.array != other.array:
            return not (is_own_memory(self.array.value) and is_own_memory(other.array.value))
        if _are_apart(other.offset - self.offset, reach(self.pairs), reach(other.pairs)):
            return False
        if self.starts is None or other.starts is None:
            return True
        return not any(
            _are_apart(theirs - ours, (0, self._extent(dim)), (0, other._extent(dim)))
            for dim, (ours, theirs) in enumerate(zip(self.starts, other.starts, strict=True))
        )

    def _extent(self, dimension: int) -> int:
        return next((axis.extent for axis, dim in self.dimensions.items() if dim == dimension), 1)


def is_lowerable(array: SSAValue) -> bool:
    """Whether the levels below `nki` take the array as it is."""
    declared = memref_type(array)
    return declared.has_static_shape() and isinstance(declared.layout, NoneAttr)


def known(value: Polynomial, view: SSAValue, what: str) -> int:
    if value.constant is None:
        raise TilewrightError(
            f"{name_of(view)} has the {what} {value}, which is known only at run time; "
            "give the function's sizes with --input"
        )
    return value.constant


def _are_apart(distance: Polynomial, first: tuple[int, int], second: tuple[int, int]) -> bool:
    """Each range is as `reach` gives it, and the second's offset is `distance` further on."""
    if distance.constant is None:
        return False
    gap = distance.constant + second[0] - first[0]
    return gap >= first[1] or -gap >= second[1]


def is_own_memory(value: SSAValue) -> bool:
    """Whether it is an argument, an allocation or a global, and so no other name for one."""
    owner = value.owner
    return is_argument(value) or is_allocation(owner) or isinstance(owner, memref.GetGlobalOp)
