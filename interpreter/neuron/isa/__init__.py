"""The values of the instructions that `hardware/neuron/isa/` declares, module by module.

Each module registers functions with `compute`. It is imported when one of its instructions is met.
"""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from tilewright.hardware.neuron import isa as declared
from tilewright.hardware.neuron.instructions import Instruction
from tilewright.interpreter.neuron.actions import Action, compute

_HOMES = {f"{declared.__name__}.{each.name}": each.name for each in iter_modules(__path__)}


def values_of(declaration: type[Instruction]) -> Callable[[Instruction, Action], None]:
    """The function that is registered for it."""
    _import_homes(declaration)
    return compute.dispatch(declaration)


@cache
def _import_homes(declaration: type[Instruction]) -> None:
    for base in declaration.__mro__:
        if home := _HOMES.get(base.__module__):
            import_module(f"{__name__}.{home}")
