"""The `penguin` dialect: instructions on whole tensors, with their indices lined up.

Views are gone. An op declares one list of indices, and reaches each operand through an affine
map from those indices and the loop variables to the tensor's elements. Operands that use the
same index are walked together. The engine is chosen; accumulation is still implicit.

A map may give fewer subscripts than the tensor has dimensions: the last then runs over all the
remaining ones. On chip there are at least two, and the first is the partition. `as TYPE` reads
the tensor's bytes as another element type. An index may stand under `floordiv` and `mod` where
that splits it evenly, so that the operand is still strided.

An operand with one value for each partition uses only the first index. Where operands are not
walked alike, as in a reduction or a transpose, the indices stand in named groups. A `dma_copy`'s
first index need not be the partition, since its two sides may differ in shape. In a gather or a
scatter, the values of `rows` stand for the table's first index.
"""

from typing import TYPE_CHECKING

from tilewright.dialects.neuron.declared import LevelDialect
from tilewright.dialects.penguin.base import PenguinOp as PenguinOp
from tilewright.dialects.penguin.bounds import CheckBoundsOp
from tilewright.dialects.penguin.matmul import MatmulMxOp, MatmulOp, MatmulSparseOp
from tilewright.dialects.penguin.matmul import MatmulOpBase as MatmulOpBase
from tilewright.dialects.penguin.ops import DECLARED_OPS

if TYPE_CHECKING:
    from tilewright.dialects.penguin.ops import *  # noqa: F403
else:
    __getattr__, __dir__ = DECLARED_OPS.named, DECLARED_OPS.listing(globals())

Penguin = LevelDialect(
    "penguin", [MatmulSparseOp, MatmulOp, MatmulMxOp], DECLARED_OPS, [CheckBoundsOp]
)
