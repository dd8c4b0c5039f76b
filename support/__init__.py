"""Source locations, diagnostics and limits."""
