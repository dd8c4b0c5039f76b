"""The ops of the declared instructions. `ops.pyi` lists them."""

from tilewright.dialects.bir.base import BirOp
from tilewright.dialects.neuron.declared import DeclaredOps

DECLARED_OPS = DeclaredOps(BirOp, __name__)
__getattr__ = DECLARED_OPS.named
