"""The library of kernels. Call one with arrays, from another kernel, or through `compile`."""

from tilewright.frontend.kernels import sparse
from tilewright.tools.kernels import jit

__all__ = ["matmul_sparse"]

matmul_sparse = jit(sparse.matmul_sparse)
