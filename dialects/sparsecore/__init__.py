"""The TPU's SparseCores."""

from xdsl.ir import Dialect

SparseCore = Dialect("sparsecore")
