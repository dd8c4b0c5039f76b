"""Random data for an argument that a program uses as row numbers."""

from math import prod

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import IndexType, IntegerType, MemRefType
from xdsl.ir import SSAValue
from xdsl.utils.hints import isa

from tilewright.dialects.memrefs import element_type_of
from tilewright.hardware.numerics import Array, storage_dtype
from tilewright.interpreter.memory import check_array_shape


def random_indices(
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
