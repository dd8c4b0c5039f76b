"""The Tensor engine's own instructions."""

from xdsl.ir import Dialect

PE = Dialect("pe")
