"""Kernels in Python: the language, its tracer, the way back from IR, and the library."""
