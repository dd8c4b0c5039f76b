"""Advice on loop nests, and raising them to linalg."""

PASS_HOMES: dict[str, str] = {}
