"""From linalg to blocked Trainium kernels."""

PASS_HOMES: dict[str, str] = {}
