"""The MX element formats. A value is an element times its block's scale, `2 ** (byte - 127)`."""

from enum import StrEnum
from typing import NamedTuple

from tilewright.hardware.element_types import F4E2M1_X4, F8E4M3FN_X4, F8E5M2_X4, ElementType
from tilewright.support.diagnostics import check_choice

MX_BLOCK = 32
"""The elements that share a scale."""
MX_LANES = 4
"""The elements of K in one packed word, and so in one row of the array."""
BLOCK_PARTITIONS = MX_BLOCK // MX_LANES

SCALE_BIAS = 127
NAN_SCALE = 0xFF


class MxFormat(NamedTuple):
    name: str
    """Of one element, as NKI and ml_dtypes spell it."""
    packed: ElementType
    """Four elements, with lane 0 in the lowest bits."""
    largest: int

    @property
    def max_exponent(self) -> int:
        return self.largest.bit_length() - 1

    @property
    def bits(self) -> int:
        return 8 * self.packed.size // MX_LANES


E4M3 = MxFormat("float8_e4m3fn", F8E4M3FN_X4, 448)
E5M2 = MxFormat("float8_e5m2", F8E5M2_X4, 57344)
E2M1 = MxFormat("float4_e2m1fn", F4E2M1_X4, 6)

MXFP8_FORMATS = (E4M3, E5M2)
MX_FORMATS = {found.packed: found for found in (*MXFP8_FORMATS, E2M1)}


class ScaleRule(StrEnum):
    TRAINIUM = "trainium"
    """Twice OCP's scale, so that no element saturates."""
    OCP = "ocp"
    """Puts the block's largest value in the format's highest binade, where it may saturate."""


def format_named(name: str) -> MxFormat:
    known = {found.name: found for found in MX_FORMATS.values()}
    check_choice("the MX format", name, known)
    return known[name]
