"""From linalg to blocked Trainium kernels."""

PASS_HOMES = {"convert-linalg-to-nki": "linalg_to_nki:ConvertLinalgToNki"}
