"""Index tensors, and the masks that come from comparing them. Neither holds any values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import zip_longest
from numbers import Integral
from operator import index as as_integer
from typing import Any, Literal, NoReturn, TypeAlias, cast

from tilewright.support.diagnostics import TilewrightError

Axis: TypeAlias = tuple[int, int]
"""A step and a length."""
UNIT_AXIS: Axis = (0, 1)
_COLUMN, _ROW = (slice(None), None), (None, slice(None))


class IndexTensor:
    """`constant + step0 * i0 + step1 * i1 + ...`, where `i0` counts along its first axis."""

    __slots__ = ("axes", "constant")
    __array_ufunc__ = None  # NumPy's integers then leave arithmetic to this class.

    def __init__(self, constant: int, axes: tuple[Axis, ...]) -> None:
        self.constant, self.axes = constant, axes

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(length for _, length in self.axes)

    def __repr__(self) -> str:
        terms = [f"{step} * arange({length})" for step, length in self.axes if step]
        return " + ".join([*terms, str(self.constant)])

    def __getitem__(self, key: Any) -> "IndexTensor":
        """`None` adds an axis, as in `arange(128)[:, None]`."""
        if len(self.axes) == 1 and key in (_COLUMN, _ROW):  # Generated kernels do little else.
            line = self.axes[0]
            return IndexTensor(self.constant, (line, UNIT_AXIS) if key[0] else (UNIT_AXIS, line))
        keys = cast("tuple[Any, ...]", key if type(key) is tuple else (key,))
        rest, axes, constant = list(self.axes[::-1]), list[Axis](), self.constant
        for key in keys:
            if key is None:
                axes.append(UNIT_AXIS)
            elif type(key) is slice and rest:
                step, length = rest.pop()
                if not (kept := range(length)[key]):
                    raise TilewrightError(f"this slice of an arange of {length} keeps no element")
                constant += step * kept.start
                axes.append((step * kept.step, len(kept)))
            else:
                raise TilewrightError(
                    f"an index tensor of shape {list(self.shape)} is indexed with {key!r}, "
                    "expected None, or a slice for each axis"
                )
        return IndexTensor(constant, (*axes, *rest[::-1]))

    def __add__(self, other: Any) -> "IndexTensor":
        if type(other) is int:
            return IndexTensor(self.constant + other, self.axes)
        if isinstance(other, IndexTensor):
            pairs = zip_longest(self.axes[::-1], other.axes[::-1], fillvalue=UNIT_AXIS)
            # An axis of one element is broadcast, so its step does not count.
            axes = [(a * (m > 1) + b * (n > 1), common_length(m, n)) for (a, m), (b, n) in pairs]
            return IndexTensor(self.constant + other.constant, tuple(axes[::-1]))
        return self + int(other) if isinstance(other, Integral) else NotImplemented

    def __mul__(self, factor: Any) -> "IndexTensor":
        if type(factor) is not int:
            return self * int(factor) if isinstance(factor, Integral) else self._refuse_non_affine()
        axes = tuple([(step * factor, length) for step, length in self.axes])
        return IndexTensor(self.constant * factor, axes)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "IndexTensor":
        return self * -1

    def __sub__(self, other: Any) -> "IndexTensor":
        return self + -other if hasattr(other, "__neg__") else NotImplemented

    def __rsub__(self, other: Any) -> "IndexTensor":
        return -self + other

    def _refuse_non_affine(self, *_: object) -> NoReturn:
        raise TilewrightError(
            "this index is no strided view, expected a sum of aranges, each times an integer; "
            "give each part of a split axis an arange of its own"
        )

    __truediv__ = __pow__ = _refuse_non_affine

    def __divmod__(self, divisor: int) -> tuple["IndexTensor", "IndexTensor"]:
        """Both are affine if the remainder never wraps around."""
        if not isinstance(cast(object, divisor), Integral) or divisor < 1:
            self._refuse_non_affine()
        axes = tuple((0 if step % divisor else step // divisor, n) for step, n in self.axes)
        quotient = IndexTensor(self.constant // divisor, axes)
        remainder = self - quotient * divisor
        low, high = extremes(remainder.constant, remainder.axes)
        return (quotient, remainder) if 0 <= low <= high < divisor else self._refuse_non_affine()

    def __floordiv__(self, divisor: int) -> "IndexTensor":
        return divmod(self, divisor)[0]

    def __mod__(self, divisor: int) -> "IndexTensor":
        return divmod(self, divisor)[1]

    def _refuse_value(self, *_: object) -> NoReturn:
        raise TilewrightError("Python asks for the value of an index tensor, which has none")

    __bool__ = __index__ = __iter__ = _refuse_value

    def __ge__(self, other: Any) -> "Mask":
        return Mask((Comparison(self - other, "greater_equal"),))

    def __le__(self, other: Any) -> "Mask":
        return Mask((Comparison(other - self, "greater_equal"),))

    def __gt__(self, other: Any) -> "Mask":
        return self >= other + 1

    def __lt__(self, other: Any) -> "Mask":
        return self <= other - 1

    def __eq__(self, other: Any) -> Any:
        return Mask((Comparison(self - other, "equal"),))

    def __ne__(self, other: Any) -> Any:
        return Mask((Comparison(self - other, "not_equal"),))


def common_length(one: int, other: int) -> int:
    if one != other and min(one, other) > 1:
        raise TilewrightError(
            f"aranges of lengths {one} and {other} lie along the same axis, expected equal "
            "lengths, or an axis for each, as in [:, None] and [None, :]"
        )
    return max(one, other)


def extremes(constant: int, axes: Sequence[Axis]) -> tuple[int, int]:
    low = high = constant
    for step, length in axes:
        if step < 0:
            low += step * (length - 1)
        else:
            high += step * (length - 1)
    return low, high


@dataclass(frozen=True, eq=False, slots=True)
class Comparison:
    """Of an index with 0."""

    index: IndexTensor
    relation: Literal["greater_equal", "equal", "not_equal"]

    def outcome(self) -> bool | None:
        """What it gives for every element, if its extremes settle that."""
        low, high = extremes(self.index.constant, self.index.axes)
        if self.relation == "greater_equal":
            return low >= 0 if low >= 0 or high < 0 else None
        return (low == 0) == (self.relation == "equal") if low == high or low * high > 0 else None

    def __invert__(self) -> "Comparison":
        if self.relation == "greater_equal":
            return Comparison(-self.index - 1, self.relation)
        return Comparison(self.index, "not_equal" if self.relation == "equal" else "equal")


@dataclass(frozen=True, eq=False, slots=True)
class Mask:
    """Holds where all its comparisons do."""

    comparisons: tuple[Comparison, ...]
    __array_ufunc__ = None

    @staticmethod
    def of(value: object) -> "Mask":
        """Loop variables are plain integers here, so comparing them gives a bool."""
        if isinstance(value, Mask):
            return value
        if value is None:
            return _ALWAYS
        is_whole = isinstance(value, Integral) or type(value).__name__ == "bool"
        # Python's ~ makes -1 of False and -2 of True, so only the last bit counts.
        if is_whole and -2 <= (number := int(cast(Any, value))) <= 1:
            return _ALWAYS if number & 1 else _NEVER
        raise TilewrightError(
            f"the mask is a value of type {type(value).__name__}, expected comparisons of aranges "
            "and loop variables, joined by &; to choose by a tile's values, use nl.where"
        )

    def undecided(self) -> list[Comparison] | None:
        """The comparisons that hold for only some elements, or None if one holds for none."""
        outcomes = [(each, each.outcome()) for each in self.comparisons]
        if any(outcome is False for _, outcome in outcomes):
            return None
        return [each for each, outcome in outcomes if outcome is None]

    def __and__(self, other: object) -> "Mask":
        return Mask(self.comparisons + Mask.of(other).comparisons)

    def __or__(self, other: object) -> "Mask":
        masks = self, Mask.of(other)
        for one, rest in (masks, masks[::-1]):
            if not (found := one.undecided()):
                return rest if found is None else _ALWAYS
        raise TilewrightError("a mask made with | is not one range of each axis, expected only &")

    __rand__, __ror__ = __and__, __or__

    def __invert__(self) -> "Mask":
        negated = _NEVER
        for comparison in self.comparisons:
            negated |= Mask((~comparison,))
        return negated

    def __bool__(self) -> NoReturn:
        raise TilewrightError(
            "Python asks whether a comparison of index tensors holds, expected it as a mask; "
            "join masks with &, not with 'and'"
        )


_ALWAYS, _NEVER = Mask(()), Mask((Comparison(IndexTensor(-1, ()), "greater_equal"),))


@lru_cache(maxsize=256, typed=True)
def arange(*args: int) -> IndexTensor:
    values = range(*map(as_integer, args))
    if not values:
        raise TilewrightError(f"the arange of {values} is empty, expected at least one element")
    return IndexTensor(values.start, ((values.step, len(values)),))


class MeshGrid:
    """An index tensor for each axis: unpack it, or use `p`, `x`, `y` and `z`."""

    def __init__(self, indices: Sequence[IndexTensor]) -> None:
        self._indices = indices
        vars(self).update(zip("pxyz", indices, strict=False))

    def __iter__(self) -> Iterator[IndexTensor]:
        return iter(self._indices)

    def __getitem__(self, axis: int) -> IndexTensor:
        return self._indices[axis]


class MeshGridMaker:
    def __getitem__(self, key: Any) -> Any:
        keys = cast("tuple[Any, ...]", key if type(key) is tuple else (key,))
        if not all(type(each) is slice and each.stop is not None for each in keys):
            raise TilewrightError(f"mgrid is indexed with {key!r}, expected slices such as 0:128")
        indices: list[IndexTensor] = []
        for axis, each in enumerate(keys):
            line = arange(each.start or 0, each.stop, each.step or 1)
            after = max(len(keys), 2) - axis - 1
            axes = (UNIT_AXIS,) * axis + line.axes + (UNIT_AXIS,) * after
            indices.append(IndexTensor(line.constant, axes))
        return MeshGrid(indices) if keys is key else indices[0]
