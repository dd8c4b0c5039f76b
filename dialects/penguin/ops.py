"""The ops of the declared instructions. `ops.pyi` lists them."""

from tilewright.dialects.neuron.declared import DeclaredOps
from tilewright.dialects.penguin.base import PenguinOp

DECLARED_OPS = DeclaredOps(PenguinOp, __name__)
__getattr__ = DECLARED_OPS.named
