"""The attributes that tell the back end what it may rewrite, and a profile what it has."""

from enum import StrEnum

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation

KEEPS_ENGINE = "tilewright.keeps_engine"
"""On an instruction whose author named the engine that it would have had anyway."""
REWRITE = "tilewright.rewrite"


class Rewrite(StrEnum):
    """Why an instruction is not as its author wrote it."""

    SPILL = "spill"
    """It saves or reloads a tile that does not fit."""
    HOISTED = "hoisted"
    """A loop repeated it, and it now stands before that loop."""
    SHARED = "shared"
    """It is a load that also serves for later ones, which are dropped."""
    VECTORIZED = "vectorized"
    """It does the work of all the iterations of a loop, which is gone."""
    MOVED = "moved"
    """It runs on Scalar, which was idler than Vector."""

    @staticmethod
    def of(op: Operation) -> "Rewrite | None":
        found = op.attributes.get(REWRITE)
        return (
            next((each for each in Rewrite if found == StringAttr(each)), None) if found else None
        )
