"""Replacements for stock passes. Only the Tilewright tools register them."""
