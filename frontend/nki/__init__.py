"""The kernel language: AWS's `nki.language` and `nki.isa`, as calls that the tracer records."""
