"""The matrices of Winograd's minimal filtering, with the points and scales that MLIR uses.

F(m, r) gives m outputs of a filter `g` of length r as `Aᵀ((G g) * (Bᵀ d))`, from a tile `d` of
m + r - 1 inputs. In two dimensions, each matrix is applied along both.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

Matrix: TypeAlias = Sequence[Sequence[float]]


class Transforms(NamedTuple):
    filter: Matrix
    """G"""
    input: Matrix
    """Bᵀ"""
    output: Matrix
    """Aᵀ"""


def _matrix(rows: str, divisor: int = 1) -> Matrix:
    return [[int(entry) / divisor for entry in row.split()] for row in rows.split(";")]


TRANSFORMS: Mapping[str, Transforms] = {
    "F_2_3": Transforms(
        _matrix("-2 0 0; 1 -1 1; 1 1 1; 0 0 2", 2),
        _matrix("-1 0 1 0; 0 -1 1 0; 0 1 1 0; 0 -1 0 1"),
        _matrix("1 1 1 0; 0 -1 1 1"),
    ),
    "F_4_3": Transforms(
        _matrix("12 0 0; -4 4 -4; -4 -4 -4; 1 -2 4; 1 2 4; 0 0 12", 12),
        _matrix(
            "4 0 -5 0 1 0; 0 4 -4 -1 1 0; 0 -4 -4 1 1 0; 0 4 -2 -4 2 0; 0 -4 -2 4 2 0; "
            "0 4 0 -5 0 1",
            16,
        ),
        _matrix("4 8 8 4 4 0; 0 -8 8 -8 8 0; 0 8 8 16 16 0; 0 -8 8 -32 32 16"),
    ),
    "F_2_5": Transforms(
        _matrix(
            "60 0 0 0 0; 10 -10 10 -10 10; -10 -10 -10 -10 -10; -16 8 -4 2 -1; 1 2 4 8 16; "
            "0 0 0 0 60",
            60,
        ),
        _matrix(
            "2 3 -4 -3 2 0; 0 2 1 -5 2 0; 0 -2 -5 -1 2 0; 0 4 -2 -4 2 0; 0 -2 -4 2 4 0; "
            "0 2 3 -4 -3 2",
            16,
        ),
        _matrix("8 16 16 32 16 0; 0 -16 16 -16 32 8"),
    ),
}
