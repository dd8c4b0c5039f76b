"""The ops of the declared instructions. `ops.pyi` lists them."""

from tilewright.dialects.neuron.declared import DeclaredOps
from tilewright.dialects.nki.base import NkiOp

DECLARED_OPS = DeclaredOps(NkiOp, __name__)
__getattr__ = DECLARED_OPS.named
