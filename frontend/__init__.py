"""Where kernels come from: the library of kernels that are generated for a given shape."""
