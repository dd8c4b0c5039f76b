"""Joins the NKI and Pallas front ends to Python files, to flags and to NumPy arrays."""
