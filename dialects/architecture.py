"""A module's record of the hardware that it is for."""

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation

from tilewright.hardware.architectures import (
    ARCHITECTURES,
    DEFAULT_ARCHITECTURE,
    DEFAULT_MX_ARCHITECTURE,
)
from tilewright.hardware.neuron.generations import Generation, generation_named
from tilewright.support.diagnostics import TilewrightError, one_of
from tilewright.support.locations import location_of

ARCH_ATTRIBUTE = "tilewright.arch"

_MX_OPS = frozenset(
    {
        *("nki.quantize_mx", "nki.nc_matmul_mx", "penguin.quantize_mx", "penguin.matmul_mx"),
        *("bir.quantize_mx", "bir.matmult_mx", "pe.load_scales", "pe.matmult_mx"),
    }
)


def architecture_of(op: Operation) -> str:
    """What the outermost module records, or the default."""
    default = DEFAULT_MX_ARCHITECTURE if op.name in _MX_OPS else DEFAULT_ARCHITECTURE
    while (parent := op.parent_op()) is not None:
        op = parent
    record = op.attributes.get(ARCH_ATTRIBUTE, StringAttr(default))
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


def default_to_mx(module: ModuleOp) -> None:
    """Records an architecture that has MX instructions, unless the module has a record."""
    module.attributes.setdefault(ARCH_ATTRIBUTE, StringAttr(DEFAULT_MX_ARCHITECTURE))


def record_implied_architecture(module: ModuleOp) -> None:
    """So that each op need not search the module for MX instructions."""
    if ARCH_ATTRIBUTE not in module.attributes and any(op.name in _MX_OPS for op in module.walk()):
        default_to_mx(module)
