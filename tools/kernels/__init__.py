"""Joins the NKI tracer to Python files, to flags and to NumPy arrays."""
