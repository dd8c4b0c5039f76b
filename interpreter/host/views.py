"""Moved."""

from tilewright.interpreter.memrefs import lay_out as lay_out
