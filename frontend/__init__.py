"""Kernels in Python: NKI's two APIs, their tracer and printer, the library, and Pallas."""
