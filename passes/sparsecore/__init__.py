"""From gather loops to SparseCore kernels, and their lowering."""

PASS_HOMES: dict[str, str] = {}
