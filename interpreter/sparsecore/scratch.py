"""The on-chip buffers that a scope holds."""

from collections.abc import Callable

from xdsl.ir import SSAValue

from tilewright.dialects.memrefs import name_of
from tilewright.dialects.sparsecore.types import elements_of, shape_of, space_of
from tilewright.hardware.neuron.tiles import Memory
from tilewright.interpreter.memory import Buffer, View


class _PrivateBuffer(Buffer):
    """A buffer that only one subcore has."""


def is_private(buffer: Buffer) -> bool:
    return isinstance(buffer, _PrivateBuffer)


def allocator(value: SSAValue) -> Callable[[], View]:
    """Makes an unwritten buffer for a memref each time that it is called."""
    kind = _PrivateBuffer if space_of(value).is_private else Buffer
    name, element_type, shape = name_of(value), elements_of(value), shape_of(value)
    # SBUF is what a `Buffer` calls any plain memory on chip.
    return lambda: kind(name, Memory.SBUF, element_type, shape).view()
