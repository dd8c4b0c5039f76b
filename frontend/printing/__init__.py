"""The way back: an `nki` module as Python that AWS's compiler and our tracer both take."""
