"""A module's record of the hardware that it is for."""

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation

from tilewright.hardware.architectures import ARCHITECTURES, DEFAULT_ARCHITECTURE
from tilewright.hardware.neuron.generations import Generation, generation_named
from tilewright.support.diagnostics import TilewrightError, one_of
from tilewright.support.locations import location_of

ARCH_ATTRIBUTE = "tilewright.arch"


def architecture_of(op: Operation) -> str:
    """What the outermost module records, or the default."""
    while (parent := op.parent_op()) is not None:
        op = parent
    record = op.attributes.get(ARCH_ATTRIBUTE, StringAttr(DEFAULT_ARCHITECTURE))
    if not isinstance(record, StringAttr) or record.data not in ARCHITECTURES:
        raise TilewrightError(
            f"{ARCH_ATTRIBUTE} is {record}, expected {one_of(ARCHITECTURES)}", location_of(op)
        )
    return record.data


def generation_of(op: Operation) -> Generation:
    return generation_named(architecture_of(op))


def set_architecture(module: ModuleOp, architecture: str) -> None:
    if architecture not in ARCHITECTURES:
        raise TilewrightError(
            f"the architecture is '{architecture}', expected {one_of(ARCHITECTURES)}"
        )
    module.attributes[ARCH_ATTRIBUTE] = StringAttr(architecture)
