"""AMD XDNA2's compute core."""

from xdsl.ir import Dialect

XDNA = Dialect("xdna")
