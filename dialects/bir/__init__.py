"""The `bir` dialect: machine instructions on memory locations.

An operand is written `%location[offset] [[step, count], ...]`, in elements of the flattened
location, outermost pair first. The offset is an affine expression of loop variables. `as TYPE`
reads the location's bytes as another element type. Inputs come first, and `dst` last.

On chip, the first pair walks consecutive partitions. A compute engine takes at most four more
pairs, with 16-bit steps and counts. The engines are `"PE"` (Tensor), `"DVE"` (Vector),
`"Activation"` (Scalar), `"Pool"` (GpSimd) and `"DMA"`. BIR's `float32r` is the type `tf32`.

A reduction's `axis` is `"X"`, `"XY"`, `"XYZ"` or `"XYZW"`: a letter for each of the innermost pairs
that it reduces. On `"PE"`, a transpose stands for a matmul whose identity matrix is left implicit.
A transposing DMA swaps the axes that its operands' first pairs count. In an indirect DMA, the
values of `rows` index the table's first pair.
"""

from typing import TYPE_CHECKING

from tilewright.dialects.bir.base import BirOp as BirOp
from tilewright.dialects.bir.bounds import CheckBoundsOp
from tilewright.dialects.bir.matmult import MatmultMxOp, MatmultOp, MatmultSparseOp
from tilewright.dialects.bir.ops import DECLARED_OPS
from tilewright.dialects.bir.patterns import AccessPatternAttr, SparsePatternAttr
from tilewright.dialects.neuron.declared import LevelDialect

if TYPE_CHECKING:
    from tilewright.dialects.bir.ops import *  # noqa: F403
else:
    __getattr__, __dir__ = DECLARED_OPS.named, DECLARED_OPS.listing(globals())

BIR = LevelDialect(
    "bir",
    [MatmultSparseOp, MatmultOp, MatmultMxOp],
    DECLARED_OPS,
    [CheckBoundsOp],
    [AccessPatternAttr, SparsePatternAttr],
)
