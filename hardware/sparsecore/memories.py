"""The memories, and who may touch which."""

from enum import StrEnum

from tilewright.hardware.element_types import ElementType
from tilewright.hardware.sparsecore.generations import SMEM_BYTES, WORD_BYTES, Generation
from tilewright.hardware.tiling import ceil_divide
from tilewright.support.diagnostics import TilewrightError, one_of


class Space(StrEnum):
    HBM = "HBM"
    VMEM = "VMEM"
    SHARED = "shared VMEM"
    SMEM = "SMEM"

    @property
    def is_private(self) -> bool:
        """Whether each subcore has its own. Only such memory can be loaded from and stored to."""
        return self in (Space.VMEM, Space.SMEM)


TABLE_SPACES = (Space.HBM, Space.SHARED)
"""Where the indexed side of a gather or a scatter may lie. Its other side is in VMEM."""


def check_space(name: str, space: Space, *allowed: Space, reason: str = "") -> None:
    if space not in allowed:
        raise TilewrightError(
            f"has {name} in {space}, expected {one_of(allowed)}{f'; {reason}' if reason else ''}"
        )


def check_direct_access(name: str, space: Space, is_vector: bool) -> None:
    """Checks a load or a store: vectors come from VMEM, and scalars from SMEM."""
    if not space.is_private:
        reason = f"only copies reach {space}"
    elif is_vector:
        reason = "SMEM holds only scalars"
    else:
        reason = "for a scalar in VMEM, load a vector and extract it"
    check_space(name, space, Space.VMEM if is_vector else Space.SMEM, reason=reason)


def share_of(shared_bytes: int, generation: Generation) -> int:
    """What shared VMEM takes of each subcore's VMEM, be the subcore in the mesh or not."""
    return ceil_divide(shared_bytes, generation.subcores)


def check_vmem_capacity(needed: int, generation: Generation, share: int = 0) -> None:
    """`share` is the part of what is needed that is shared VMEM."""
    if needed > generation.vmem_bytes:
        part = f", of which {share:,} are its share of shared VMEM" if share else ""
        raise TilewrightError(
            f"brings a subcore's VMEM to {needed:,} bytes{part}, "
            f"expected at most {generation.vmem_bytes:,} on {generation}"
        )


def check_smem_capacity(needed: int) -> None:
    if needed > SMEM_BYTES:
        raise TilewrightError(
            f"brings a subcore's SMEM to {needed:,} bytes, expected at most {SMEM_BYTES:,}"
        )


def check_indirect_width(element_type: ElementType, is_gather: bool) -> None:
    if element_type.size == WORD_BYTES:
        return
    can_be_packed = is_gather and element_type.size < WORD_BYTES
    raise TilewrightError(
        f"{'gathers' if is_gather else 'scatters'} {element_type}, expected 32-bit elements; "
        + ("run sparsecore-pack-gather first" if can_be_packed else "view the rows as i32")
    )
