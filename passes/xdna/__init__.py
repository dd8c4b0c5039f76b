"""From linalg to XDNA2 bundles."""

PASS_HOMES: dict[str, str] = {}
