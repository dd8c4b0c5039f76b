"""Seeded random data that suits what a function does with each argument."""

from dataclasses import dataclass
from functools import partial
from math import prod

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    IndexType,
    IntegerAttr,
    IntegerType,
    MemRefType,
    TensorType,
)
from xdsl.ir import SSAValue
from xdsl.utils.hints import isa

from tilewright.dialects.memrefs import element_type_of
from tilewright.hardware.element_types import BF16, E8M0, F32, I1, ElementType
from tilewright.hardware.mx.formats import MX_FORMATS, MX_LANES, SCALE_BIAS
from tilewright.hardware.mx.numerics import quantize
from tilewright.hardware.neuron.matmul import COMPRESS_RATIOS, TAG_TYPE
from tilewright.hardware.neuron.sparsity import random_tag_words
from tilewright.hardware.numerics import Array, cast, encode, storage_dtype
from tilewright.interpreter.arguments import Deferred
from tilewright.interpreter.memory import check_array_shape
from tilewright.support.diagnostics import TilewrightError

_INTEGER_LIMIT = 16


@dataclass(frozen=True)
class RandomData:
    generator: np.random.Generator
    ratio: int
    """Of the sparse matmuls that random tags must suit."""
    is_deferred: bool
    """Whether an array is made only if the run reads it."""

    def value(self, function: func.FuncOp, parameter: SSAValue) -> object:
        if (indices := _row_numbers(function, parameter, self.generator)) is not None:
            return indices
        declared = parameter.type
        if isa(declared, IntegerType | IndexType):
            is_boolean = isa(declared, IntegerType) and declared.bitwidth == 1
            return int(self.generator.integers(2 if is_boolean else _INTEGER_LIMIT))
        if isa(declared, TensorType):
            raise TilewrightError(f"is a {declared}, expected a memref; bufferize it first")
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
        if element_type.is_float:
            values = self.generator.standard_normal(shape or 1, np.float32)
            values = cast(values, F32, element_type).reshape(shape)
            return encode(values, BF16) if element_type is BF16 and shape else values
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


def _row_numbers(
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
