"""The `affine` dialect, with MLIR's syntax and the ops that xDSL lacks."""

from xdsl.dialects.affine import Affine

from tilewright.dialects.upstream.affine import arithmetic, control, memory
from tilewright.dialects.upstream.dma import DmaStartOp, DmaWaitOp
from tilewright.dialects.upstream.extension import extended

DIALECT = extended(Affine, [*memory.OPS, *arithmetic.OPS, *control.OPS, DmaStartOp, DmaWaitOp])
