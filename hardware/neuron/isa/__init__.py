"""The instructions of `nki.isa` other than the matmuls, each declared once.

A class under `@instruction` in any module of this folder is found here. Its ops in `nki`, `penguin`
and `bir`, its Python function, its JSON and its reference entry follow from it. Its values are
computed in the module of the same name under `interpreter/neuron/isa/`.
"""

import sys
from collections.abc import Iterator
from importlib import import_module
from pkgutil import iter_modules

from tilewright.hardware.neuron.instructions import Instruction

_MODULES = [f"{__name__}.{found.name}" for found in iter_modules(__path__)]


def declarations() -> Iterator[type[Instruction]]:
    """Those of imported modules come first, so that a search which ends there imports no other."""
    for module in sorted(_MODULES, key=lambda module: module not in sys.modules):
        for each in vars(import_module(module)).values():
            is_own = isinstance(each, type) and each.__module__ == module
            if is_own and issubclass(each, Instruction) and "NAME" in vars(each):
                yield each
