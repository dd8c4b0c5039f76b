"""A module's record of the options that AWS's compiler would be given."""

from collections.abc import Mapping
from typing import NamedTuple

from xdsl.dialects.builtin import StringAttr, UnitAttr
from xdsl.ir import Attribute, Operation

from tilewright.hardware.neuron.isa.dma import DGE_MODES
from tilewright.support.locations import op_error

DISABLE_DGE = "tilewright.disable_dge"
NO_REWRITES = "tilewright.no_rewrites"
OLDER_API = "tilewright.older_api"
DGE_MODE = "tilewright.dge_mode"
"""On a DMA: `swdge`, `hwdge` or `none`, if its author has chosen what makes its descriptors."""
_NAMES = (DISABLE_DGE, NO_REWRITES, OLDER_API)


class CompilerOptions(NamedTuple):
    disable_dge: bool = False
    """Every DMA that can have its descriptors made ahead of time does."""
    no_rewrites: bool = False
    """`bir-rewrite` changes nothing."""
    older_api: bool = False
    """The compiler of `neuronxcc.nki` also takes invariant arithmetic out of loops."""

    @staticmethod
    def of(op: Operation) -> "CompilerOptions":
        while (parent := op.parent_op()) is not None:
            op = parent
        return CompilerOptions(*(name in op.attributes for name in _NAMES))

    @property
    def attributes(self) -> Mapping[str, Attribute]:
        named = zip(_NAMES, self, strict=True)
        return {name: UnitAttr() for name, is_set in named if is_set}


def dge_mode_of(op: Operation) -> str:
    found = op.attributes.get(DGE_MODE, StringAttr("unknown"))
    if not (isinstance(found, StringAttr) and found.data in DGE_MODES):
        raise op_error(op, f"has {DGE_MODE} = {found}, expected swdge, hwdge or none")
    return found.data
