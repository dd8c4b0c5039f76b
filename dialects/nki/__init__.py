"""The `nki` dialect: a kernel as its author wrote it.

Ops mirror `nki.isa`. They have the same names, take operands in the order of the Python
signature with `dst` first, and hold keyword arguments as properties. An operand is a memref, or
a view of one made by `memref.subview` or `nki.ap`. Tiles are allocated in the memory spaces
`"sbuf"` and `"psum"`, with partitions as their first dimension; no memory space means HBM.

In the custom syntax, the types after the colon may be left out.
"""

from typing import TYPE_CHECKING

from tilewright.dialects.neuron.declared import LevelDialect
from tilewright.dialects.nki.ap import ApOp
from tilewright.dialects.nki.base import NkiOp as NkiOp
from tilewright.dialects.nki.matmul import MatmulOpBase as MatmulOpBase
from tilewright.dialects.nki.matmul import NcMatmulMxOp, NcMatmulOp, NcMatmulSparseOp
from tilewright.dialects.nki.ops import DECLARED_OPS

if TYPE_CHECKING:
    from tilewright.dialects.nki.ops import *  # noqa: F403
else:
    __getattr__, __dir__ = DECLARED_OPS.named, DECLARED_OPS.listing(globals())

NKI = LevelDialect("nki", [NcMatmulSparseOp, NcMatmulOp, NcMatmulMxOp], DECLARED_OPS, [ApOp])
