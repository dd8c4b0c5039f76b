"""A module's record of the hardware that it is for."""

from functools import cache

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation
from xdsl.traits import OpTrait

from tilewright.hardware.architectures import (
    ARCHITECTURES,
    DEFAULT_ARCHITECTURE,
    DEFAULT_MX_ARCHITECTURE,
    generation_named,
)
from tilewright.hardware.neuron.generations import GENERATIONS, Generation
from tilewright.support.diagnostics import TilewrightError, one_of
from tilewright.support.locations import location_of

ARCH_ATTRIBUTE = "tilewright.arch"


class UsesMx(OpTrait):
    """Marks the ops that make a module's default architecture one with MX instructions."""


def architecture_of(op: Operation) -> str:
    """What the outermost module records, or the default."""
    default = DEFAULT_MX_ARCHITECTURE if _uses_mx(type(op)) else DEFAULT_ARCHITECTURE
    while (parent := op.parent_op()) is not None:
        op = parent
    record = op.attributes.get(ARCH_ATTRIBUTE, StringAttr(default))
    if not isinstance(record, StringAttr) or record.data not in ARCHITECTURES:
        raise TilewrightError(
            f"{ARCH_ATTRIBUTE} is {record}, expected {one_of(ARCHITECTURES)}", location_of(op)
        )
    return record.data


def generation_of(op: Operation) -> Generation:
    return generation_named(architecture_of(op), GENERATIONS)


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
    if ARCH_ATTRIBUTE not in module.attributes and any(_uses_mx(type(o)) for o in module.walk()):
        default_to_mx(module)


@cache
def _uses_mx(op_class: type[Operation]) -> bool:
    return op_class.has_trait(UsesMx, value_if_unregistered=False)
