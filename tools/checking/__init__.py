"""Holds a run's values, or the diagnostics, to what is expected of them."""
