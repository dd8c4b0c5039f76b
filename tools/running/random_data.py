"""Seeded random data that suits what a function does with each argument.

Floats are standard normal and integers are small. Indices into a table, sparse tags and MX words
are drawn from the values that are valid for them. `variants` derives other arguments from these,
for `--check-passes`.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    IndexType,
    IntegerAttr,
    IntegerType,
    MemRefType,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.utils.hints import isa

from tilewright.dialects.fixed_arguments import fixed_value
from tilewright.dialects.memrefs import as_memref, element_type_of
from tilewright.dialects.sparse_arguments import pattern_of
from tilewright.hardware.element_types import BF16, E8M0, ELEMENT_TYPES, F32, I1, INDEX, ElementType
from tilewright.hardware.mx.formats import MX_FORMATS, MX_LANES, SCALE_BIAS
from tilewright.hardware.mx.numerics import quantize
from tilewright.hardware.neuron.matmul import COMPRESS_RATIOS, TAG_TYPE
from tilewright.hardware.neuron.sparsity import random_tag_words
from tilewright.hardware.numerics import Array, cast, storage_dtype
from tilewright.hardware.tiling import ceil_divide
from tilewright.interpreter.arguments import Deferred
from tilewright.interpreter.memory import check_array_shape
from tilewright.support.diagnostics import TilewrightError

_INTEGER_LIMIT = 16
_SMALL = 2.0**-6
_MOST_DRAWN, _POOL_RUNS, _RUN = 2**22, 2**15, 16


@dataclass(frozen=True)
class RandomData:
    generator: np.random.Generator
    ratio: int
    """Of the sparse matmuls that random tags must suit."""
    is_deferred: bool
    """Whether an array is made only if the run reads it."""

    def value(self, function: func.FuncOp, parameter: SSAValue) -> object:
        if (indices := _table_indices(function, parameter, self.generator)) is not None:
            return indices
        declared = as_memref(parameter.type)
        if isa(declared, IntegerType | IndexType):
            is_boolean = isa(declared, IntegerType) and declared.bitwidth == 1
            return int(self.generator.integers(2 if is_boolean else _INTEGER_LIMIT))
        if not isa(declared, MemRefType):
            return self.array((), element_type_of(declared))
        if DYNAMIC_INDEX in declared.get_shape():
            raise TilewrightError(f"is a {declared}, expected an --input that gives its shape")
        return self.array(declared.get_shape(), element_type_of(declared.element_type))

    def array(self, shape: tuple[int, ...], element_type: ElementType) -> Array | Deferred:
        check_array_shape(shape)
        make = partial(self._make, shape, element_type)
        return Deferred(shape, make) if self.is_deferred and shape else make()

    def _make(self, shape: tuple[int, ...], element_type: ElementType) -> Array:
        if element_type.is_float and element_type.size <= 2 and prod(shape) > _MOST_DRAWN:
            return self._resampled(prod(shape), element_type).reshape(shape)
        if element_type.is_float:
            values = self.generator.standard_normal(shape or 1, np.float32)
            if element_type is BF16 and shape:
                return values.astype(storage_dtype(BF16))
            return cast(values, F32, element_type).reshape(shape)
        if element_type in MX_FORMATS:
            values = self.generator.standard_normal((prod(shape), MX_LANES), np.float32)
            return quantize(values, MX_FORMATS[element_type].name)[0].reshape(shape)
        if element_type is E8M0:
            return self.generator.integers(SCALE_BIAS - 12, SCALE_BIAS - 8, shape, np.uint8)
        if element_type is TAG_TYPE:
            return random_tag_words(shape, self.ratio, self.generator)
        limit = 2 if element_type is I1 else _INTEGER_LIMIT
        integers = self.generator.integers(limit, size=shape, dtype=np.uint8)
        return integers.astype(storage_dtype(element_type))

    def _resampled(self, count: int, element_type: ElementType) -> Array:
        """Picks short runs from a pool, which is ten times as fast as drawing each value."""
        pool = self._make((_POOL_RUNS, _RUN), element_type)
        picks = self.generator.integers(_POOL_RUNS, size=ceil_divide(count, _RUN), dtype=np.uint16)
        return pool.take(picks, axis=0).reshape(-1)[:count]


@dataclass(frozen=True)
class Variant:
    """A function's arguments, with other values for the random ones."""

    arguments: Sequence[object]
    description: str = ""
    changes_integers: bool = False


def variants(
    function: func.FuncOp, arguments: Sequence[Any], random: Collection[int]
) -> Iterator[Variant]:
    """Arguments for programs that normal floats and small natural numbers do not exercise."""
    free = [
        (i, as_memref(p.type))
        for i, p in enumerate(function.args)
        if i in random and fixed_value(p) is None
    ]
    floats = ("positive floats", "small positive floats")
    for is_small in (False, True) if free else ():
        varied: list[Any] = list(arguments)
        for position, declared in free:
            if pattern_of(function.args[position]):
                given = arguments[position]
                varied[position] = Deferred(
                    np.shape(given), partial(_positive, given, is_small, False)
                )
            else:
                varied[position] = _varied(arguments[position], declared, is_small)
        changes_integers = any(
            new is not old and not isinstance(new, Deferred) and not np.array_equal(new, old)
            for new, old in zip(varied, arguments, strict=True)
        )
        integers = " and other integers" if changes_integers else ""
        yield Variant(varied, f" (on {floats[is_small]}{integers})", changes_integers)


def _varied(value: Any, declared: Attribute, is_small: bool) -> object:
    if isa(declared, IntegerType | IndexType):
        if isa(declared, IntegerType) and declared.bitwidth == 1:
            return 1 - value
        return value // 4 + 1 if is_small else _INTEGER_LIMIT - 1 - value
    found = ELEMENT_TYPES.get(str(declared.element_type if isa(declared, MemRefType) else declared))
    if found is not None and found.is_float:
        return Deferred(np.shape(value), partial(_positive, value, is_small))
    is_signed = found not in (None, I1, INDEX) and np.asarray(value).dtype.kind == "i"
    if is_small or not is_signed:
        return value
    negated = np.array(value)
    negated.flat[::2] = ~negated.flat[::2]
    return negated


def _positive(values: Array, is_small: bool, may_fill_zeros: bool = True) -> Array:
    """Logarithms and roots need positive values, and exponentials small ones."""
    values = np.abs(np.asarray(values, np.float32))
    if not is_small:
        return values
    if may_fill_zeros and values.ndim == 2 and values.shape[0] == values.shape[1]:
        # Factorisations need a dominant diagonal.
        return values * _SMALL + np.eye(len(values), dtype=np.float32)
    return values * _SMALL


def smallest_ratio(function: func.FuncOp) -> int:
    """How many lanes every sparse matmul in the function is sure to feed."""
    ratios = (op.properties.get("compress_ratio") for op in function.walk())
    return min(
        (
            ratio.value.data if isa(ratio, IntegerAttr) else min(COMPRESS_RATIOS)
            for ratio in ratios
            if ratio is not None
        ),
        default=max(COMPRESS_RATIOS),
    )


def _table_indices(
    function: func.FuncOp, parameter: SSAValue, generator: np.random.Generator
) -> Array | None:
    """Rows of its table, and distinct ones for a scatter; None if it is not seen to index one."""
    declared = parameter.type
    if not isa(declared, MemRefType[IntegerType | IndexType]) or not declared.has_static_shape():
        return None
    # Most programs have no such argument, and need not load the sparsecore dialect.
    from tilewright.analysis.lookups.arguments import index_arguments

    if (use := index_arguments(function).get(parameter)) is None:
        return None
    check_array_shape(shape := declared.get_shape())
    dtype = storage_dtype(element_type_of(declared.element_type))
    rows = min(use.rows, np.iinfo(dtype).max + 1)
    is_distinct = use.is_scattered and prod(shape) <= rows
    return np.asarray(generator.choice(rows, shape, replace=not is_distinct), dtype)
