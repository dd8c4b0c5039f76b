"""The elements that a statement reaches over the loops around it, with the disguises undone.

A sweep starts as one execution and grows outwards, a loop at a time. A tile loop merges with the
loop inside it, and a coalesced loop splits.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from itertools import permutations

from xdsl.ir import Operation

from tilewright.analysis.control import BranchOp
from tilewright.analysis.idioms import conjuncts, slack_of
from tilewright.analysis.polynomials import (
    ONE,
    ZERO,
    Application,
    Atom,
    Polynomial,
    Replacements,
    Variable,
    describe_inequality,
    is_nonnegative,
    minimum,
)
from tilewright.analysis.symbolic import Element, is_kernel


@dataclass(frozen=True, eq=False)
class Axis(Variable):
    """Counts from 0 in steps of 1. Its sweep's constraints say how far."""

    variables: tuple[Variable, ...] = ()
    """The loops that it stands for, outermost first."""
    remainders: tuple[Variable, ...] = ()
    """The loops that carry on where those stop."""
    copies: int = 1
    """How many times the body is written out along it."""
    peeled: int = 0
    """How many iterations are written out before its loops."""
    digit: int | None = None
    """Its place among the parts of a coalesced loop; 0 is the most significant."""
    is_reversed: bool = False

    @property
    def all_variables(self) -> tuple[Variable, ...]:
        return (*self.variables, *self.remainders)

    @property
    def value(self) -> Polynomial:
        return Polynomial.of(self)


class Kind(Enum):
    BOUND = auto()
    LAUNCH = auto()
    """The size of a GPU launch."""
    GUARD = auto()
    TEST = auto()
    """A guard that is no inequality."""


@dataclass(frozen=True)
class Constraint:
    """`slack >= 0` or, for a test, the condition itself."""

    slack: Polynomial
    kind: Kind
    origin: Operation

    @property
    def is_bound(self) -> bool:
        """Whether it comes from a loop or a launch, and not from a branch."""
        return self.kind in (Kind.BOUND, Kind.LAUNCH)

    @property
    def is_uncounted(self) -> bool:
        """Whether it stands for a `while` loop, or other control flow that is not understood."""
        return self.kind is Kind.TEST and not isinstance(self.origin, BranchOp)

    def __str__(self) -> str:
        return str(self.slack) if self.kind is Kind.TEST else describe_inequality(self.slack)


def are_equal(a: Polynomial, b: Polynomial) -> bool:
    return a == b or (is_nonnegative(a - b) and is_nonnegative(b - a))


@dataclass(frozen=True)
class Sweep:
    elements: tuple[Element, ...]
    axes: tuple[Axis, ...] = ()
    """Outermost first."""
    constraints: tuple[Constraint, ...] = ()

    def axes_in(self, value: Polynomial) -> list[Axis]:
        return [axis for axis in self.axes if axis in value.atoms]

    def strides(self, axis: Axis) -> tuple[Polynomial, ...]:
        return tuple(element.address.coefficient(axis) for element in self.elements)

    @cached_property
    def starts(self) -> list[Polynomial]:
        """The elements' addresses where every axis is 0."""
        origin = dict.fromkeys(self.axes, ZERO)
        return [element.address.substitute(origin) for element in self.elements]

    @cached_property
    def is_linear(self) -> bool:
        return all(element.address.is_linear_in(self.axes) for element in self.elements)

    @cached_property
    def limits(self) -> Mapping[Axis, Mapping[Constraint, Polynomial]]:
        """For each axis, the constraints that only cut it short, and the extent each allows."""
        found = {axis: dict[Constraint, Polynomial]() for axis in self.axes}
        for constraint in self.constraints:
            slack, axes = constraint.slack, self.axes_in(constraint.slack)
            if constraint.kind is Kind.TEST or len(axes) != 1 or not slack.is_linear_in(axes):
                continue
            pace = -slack.coefficient(axes[0])
            if is_nonnegative(pace, of_sizes=True):
                found[axes[0]][constraint] = (slack + axes[0].value * pace) // pace + 1
        return found

    @cached_property
    def other_constraints(self) -> list[Constraint]:
        limiting = {constraint for limits in self.limits.values() for constraint in limits}
        return [constraint for constraint in self.constraints if constraint not in limiting]

    def extent(self, axis: Axis) -> Polynomial | None:
        """None if all of its bounds involve other axes."""
        return minimum(self.limits[axis].values()) if self.limits[axis] else None

    def substitute(self, replacements: Replacements) -> "Sweep":
        return Sweep(
            tuple(element.substitute(replacements) for element in self.elements),
            self.axes,
            tuple(replace(c, slack=c.slack.substitute(replacements)) for c in self.constraints),
        )

    def without(self, axis: Axis) -> "Sweep":
        """Fixes an axis of extent 1 at 0."""
        kept = tuple(c for c in self.constraints if c not in self.limits[axis])
        others = tuple(other for other in self.axes if other is not axis)
        return Sweep(self.elements, others, kept).substitute({axis: ZERO})

    def with_extent(self, axis: Axis, extent: Polynomial) -> "Sweep":
        kept = (c for c in self.constraints if c not in self.limits[axis])
        bound = Constraint(extent - 1 - axis.value, Kind.BOUND, axis.loop)
        return replace(self, constraints=(*kept, bound))

    def guarded(self, test: Polynomial, branch: Operation) -> "Sweep":
        added = [
            Constraint(part, Kind.TEST, branch)
            if (slack := slack_of(part)) is None
            else Constraint(slack, Kind.GUARD, branch)
            for part in conjuncts(test)
        ]
        needed = (c for c in added if c.kind is Kind.TEST or not is_nonnegative(c.slack))
        return replace(self, constraints=(*self.constraints, *needed))

    def repeated(self, variables: Sequence[Variable]) -> "Sweep":
        """Over a loop with these variables."""
        sweep = self
        for variable in reversed(variables):
            axis = Axis(variable.name, variable.loop, ZERO, (), ONE, variables=(variable,))
            position = variable.lower + variable.step * axis.value
            kind = Kind.LAUNCH if is_kernel(variable.loop) else Kind.BOUND
            bounds = (Constraint(end - 1 - position, kind, axis.loop) for end in variable.uppers)
            inner = sweep.substitute({variable: position})
            sweep = Sweep(inner.elements, (axis, *inner.axes), (*inner.constraints, *bounds))
            sweep = sweep.regrouped()
            if variable.step != ONE and axis in sweep.axes and sweep._runs_once(axis):
                sweep = sweep.without(axis)
        return sweep

    def _runs_once(self, axis: Axis) -> bool:
        """Whether it has one iteration, or at most one and the rest is empty when it has none."""
        start = dict.fromkeys(self.axes, ZERO)
        others = [
            c.slack.substitute(start)
            for c in self.other_constraints
            if c.kind is Kind.BOUND and c.slack.is_linear_in(self.axes)
            if all(is_nonnegative(-c.slack.coefficient(other)) for other in self.axes)
        ]
        extent = self.extent(axis)
        return extent == ONE or (
            extent is not None
            and is_nonnegative(ONE - extent)
            and all(
                any(is_nonnegative(own.slack.substitute(start) - other) for other in others)
                for own in self.limits[axis]
            )
        )

    def regrouped(self) -> "Sweep":
        """Merges and splits axes until nothing more can be."""
        merged = self.merged()
        return merged if (parts := merged.split()) is None else parts.regrouped()

    def merged(self) -> "Sweep":
        """Makes one axis of any two that are only ever used as `outer * extent + inner`."""
        used = [a for a in self.axes if any(a in e.address.atoms for e in self.elements)]
        for outer, inner in permutations(used, 2):
            if (found := self._merge(outer, inner)) is not None:
                return found.merged()
        return self

    def _merge(self, outer: Axis, inner: Axis) -> "Sweep | None":
        pairs = list(zip(self.strides(outer), self.strides(inner), strict=True))
        if any(bool(wide) != bool(narrow) for wide, narrow in pairs):
            return None
        size = self.extent(inner)
        if self._is_sized_by_launch(inner) and self._is_sized_by_launch(outer):
            # In `block_id * 16 + thread_id`, the kernel says how it must be launched.
            size = next((wide.over(narrow) for wide, narrow in pairs if narrow), None)
        if size is None or any(wide != narrow * size for wide, narrow in pairs):
            return None
        if not is_nonnegative(size, of_sizes=True) or not size:
            return None
        both = replace(
            inner,
            variables=(*outer.variables, *inner.variables),
            remainders=(*outer.remainders, *inner.remainders),
            copies=outer.copies * inner.copies,
            peeled=0 if outer.variables else inner.peeled,
            digit=inner.digit if outer.digit is None else outer.digit,
            **({} if inner.variables else {"name": outer.name, "loop": outer.loop}),
        )
        own = {*self.limits[outer], *self.limits[inner]}
        kept = Sweep(self.elements, self.axes, tuple(c for c in self.constraints if c not in own))
        found = kept.substitute({inner: both.value - outer.value * size})
        values = (*(e.address for e in found.elements), *(c.slack for c in found.constraints))
        if any(outer in value.atoms for value in values):
            return None
        axes = tuple(both if axis is inner else axis for axis in self.axes if axis is not outer)
        merged = Sweep(found.elements, axes, found.constraints)
        tighter = [limit for c, limit in merged.limits[both].items() if c.kind is Kind.BOUND]
        bounds = (
            replace(constraint, slack=limit * size - 1 - both.value)
            for constraint, limit in self.limits[outer].items()
            if not any(is_nonnegative(limit * size - other) for other in tighter)
        )
        merged = replace(merged, constraints=(*merged.constraints, *bounds))
        # Subscripts keep the two apart where they lie in different dimensions.
        return merged.substitute({outer: both.value // size})

    def _is_sized_by_launch(self, axis: Axis) -> bool:
        limits = self.limits[axis].items()
        return bool(limits) and all(c.kind is Kind.LAUNCH and n.constant is None for c, n in limits)

    def reversed(self, axis: Axis) -> "Sweep":
        """Runs an axis the other way, which needs its extent."""
        extent, backwards = self.extent(axis), replace(axis, is_reversed=True)
        assert extent is not None
        turned = {axis: extent - 1 - backwards.value}
        constraints = tuple(
            replace(c, slack=c.slack.substitute({axis: backwards.value} if is_limit else turned))
            for c in self.constraints
            for is_limit in [c in self.limits[axis]]
        )
        elements = tuple(element.substitute(turned) for element in self.elements)
        return Sweep(elements, tuple(backwards if a is axis else a for a in self.axes), constraints)

    def split(self) -> "Sweep | None":
        """Turns an axis that is used as `t floordiv n` and `t mod n` into two."""
        for axis in self.axes:
            quotients = [
                atom
                for element in self.elements
                for atom in element.address.atoms
                if isinstance(atom, Application)
                and atom.function == "floordiv"
                and atom.arguments[0] == axis.value
                and not self.axes_in(atom.arguments[1])
            ]
            for divisor in (quotient.arguments[1] for quotient in quotients):
                if all(other.arguments[1].over(divisor) is not None for other in quotients):
                    return self._split(axis, divisor, quotients)
        return None

    def _split(self, axis: Axis, divisor: Polynomial, quotients: Iterable[Application]) -> "Sweep":
        place = axis.digit or 0
        high = replace(axis, name=f"{axis.name}.high", digit=place)
        low = replace(axis, name=f"{axis.name}.low", digit=place + 1)
        parts: dict[Atom, Polynomial] = {axis: high.value * divisor + low.value}
        for quotient in quotients:
            parts[quotient] = high.value // (quotient.arguments[1].over(divisor) or ONE)
        bounds = [Constraint(divisor - 1 - low.value, Kind.BOUND, axis.loop)]
        kept = list(self.constraints)
        for constraint, limit in self.limits[axis].items():
            # A launch is taken to cover whole rows, as a guard inside the kernel would make it.
            count = limit // divisor if constraint.kind is Kind.LAUNCH else limit.over(divisor)
            if count is not None:
                kept.remove(constraint)
                bounds.append(replace(constraint, slack=count - 1 - high.value))
        axes = tuple(a for old in self.axes for a in ((high, low) if old is axis else (old,)))
        return Sweep(self.elements, axes, (*kept, *bounds)).substitute(parts)

    def holds_everywhere(self, constraint: Constraint) -> bool:
        """Whether the axes' extents alone make a constraint true."""
        boxed = {
            axis: Polynomial.of(replace(axis, uppers=tuple(self.limits[axis].values())))
            for axis in self.axes
        }
        return constraint.kind is not Kind.TEST and is_nonnegative(
            constraint.slack.substitute(boxed)
        )
