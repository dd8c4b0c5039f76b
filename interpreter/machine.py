"""The machine that a function runs on: cores that share HBM."""

from weakref import WeakSet

from tilewright.hardware.element_types import ElementType
from tilewright.hardware.neuron.tiles import Memory
from tilewright.hardware.numerics import Array
from tilewright.interpreter.memory import Buffer, View


class Core:
    """One core, with on-chip memories of its own."""

    def __init__(self, hbm: WeakSet[Buffer]) -> None:
        self.memories = {m: WeakSet[Buffer]() if m.is_on_chip else hbm for m in Memory}
        """The buffers in each memory that the program can still reach."""

    def allocate(
        self,
        name: str,
        memory: Memory,
        element_type: ElementType,
        shape: tuple[int, ...],
        contents: Array | None = None,
    ) -> View:
        buffer = Buffer(name, memory, element_type, shape, contents)
        self.memories[memory].add(buffer)
        return buffer.view()

    def free(self, buffer: Buffer) -> None:
        buffer.is_freed = True
        self.memories[buffer.memory].discard(buffer)


class Machine:
    def __init__(self, core_count: int = 1) -> None:
        self.hbm = WeakSet[Buffer]()
        self.cores = [Core(self.hbm) for _ in range(core_count)]
