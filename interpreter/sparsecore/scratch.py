"""The on-chip buffers that a scope holds."""

from collections.abc import Callable

from xdsl.ir import SSAValue

from tilewright.dialects.memrefs import name_of
from tilewright.dialects.sparsecore.types import elements_of, shape_of, space_of
from tilewright.hardware.sparsecore.memories import Space
from tilewright.interpreter.memory import Buffer, View

_PRIVATE = frozenset(space for space in Space if space.is_private)


def is_private(buffer: Buffer) -> bool:
    return buffer.memory in _PRIVATE


def allocator(value: SSAValue) -> Callable[[], View]:
    """Makes an unwritten buffer for a memref each time that it is called."""
    name, space, element_type, shape = name_of(value), space_of(value), elements_of(value), shape_of(value)
    return lambda: Buffer(name, space, element_type, shape).view()
