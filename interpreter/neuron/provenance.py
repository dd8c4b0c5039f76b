"""Finds which instruction is behind an element of a result, in a second run that is watched.

A watcher numbers the executions that interest it, and keeps such a number for each element in
shadow memory. None of this is paid for unless the first run has gone wrong.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from math import prod
from typing import NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from tilewright.hardware.neuron.isa.copies import TensorCopy
from tilewright.hardware.neuron.isa.dma import DmaCopy
from tilewright.hardware.numerics import Array
from tilewright.hardware.strides import pairs_of, reach
from tilewright.interpreter.memory import Buffer, View
from tilewright.interpreter.neuron.actions import Action
from tilewright.interpreter.origins import ORIGIN
from tilewright.interpreter.strided import strided
from tilewright.support.diagnostics import Location

Iteration: TypeAlias = Callable[[Action, int], str | None]
"""Says, as ` (at i = 2)`, where a core is when it comes to an instruction for the nth time."""


class ShadowMemory:
    """A number for each element, at its first byte. It is 0 until it is set."""

    def __init__(self) -> None:
        self._numbers = WeakKeyDictionary[Buffer, Array]()

    def of_buffer(self, buffer: Buffer) -> Array:
        if (flat := self._numbers.get(buffer)) is None:
            flat = self._numbers[buffer] = np.zeros(buffer.byte_count, ORIGIN)
        return flat

    def __getitem__(self, view: View) -> Array:
        flat, size = self.of_buffer(view.buffer), view.element_type.size
        steps = tuple(step * size for step in view.steps)
        return strided(flat, flat.dtype, view.offset * size, view.shape, steps)


class Execution(NamedTuple):
    op: str
    location: Location | None
    iteration: str
    """` (at i = 2)`, or nothing outside a loop."""


class InstructionWatcher(ABC):
    """`Machine.watcher`, which is handed each instruction to run."""

    def __init__(self) -> None:
        self.iteration: Iteration = lambda action, turn: None
        """For a Python kernel, which knows the variables of the loops that are not rolled too."""
        self._turns = Counter[object]()

    def __call__(self, action: Action, compute: Callable[[], None]) -> None:
        self._turns[action.site, action.core] += 1
        self.watch(action, compute)

    @abstractmethod
    def watch(self, action: Action, compute: Callable[[], None]) -> None: ...

    def execution(self, action: Action) -> Execution:
        op, _, rolled = action.locate("\0").message.partition("\0")
        own = self.iteration(action, self._turns[action.site, action.core] - 1)
        return Execution(op.strip(), action.site.location, rolled if own is None else own)


class Write(NamedTuple):
    execution: Execution
    source: str | None
    """The tensor that it copies, if it is a copy."""
    window: str
    """What it writes, as slices of the tensor."""


class LastWriters(InstructionWatcher):
    """Who last wrote each element, and who computed it before it was copied there."""

    def __init__(self) -> None:
        super().__init__()
        self.writes: list[Write] = []
        self._writers, self._makers = ShadowMemory(), ShadowMemory()

    def watch(self, action: Action, compute: Callable[[], None]) -> None:
        instruction = action.site.instruction
        source = action.views[1] if isinstance(instruction, DmaCopy | TensorCopy) else None
        makers = source and np.array(self._makers[source])
        compute()
        for dst in map(action.view, instruction.outputs):
            copied = source and source.buffer.name
            self.writes.append(Write(self.execution(action), copied, _window(dst)))
            self._writers[dst][...] = len(self.writes)
            self._makers[dst][...] = (
                len(self.writes) if makers is None else makers.reshape(dst.shape)
            )

    def writers(self, view: View, chosen: Array) -> list[Write | None]:
        """Those of some elements, each once and in order. None stands for no instruction."""
        return self._listed(self._writers[view][chosen])

    def makers(self, view: View, chosen: Array) -> list[Write | None]:
        return self._listed(self._makers[view][chosen])

    def _listed(self, numbers: Array) -> list[Write | None]:
        found: list[int] = np.unique(numbers).tolist()
        return [self.writes[number - 1] if number else None for number in found]


def _window(view: View) -> str:
    buffer, scale = view.buffer, view.element_type.size / view.buffer.element_type.size
    lowest, span = reach(pairs_of(view.steps, view.shape))
    ends = view.offset + lowest, view.offset + lowest + span - 1
    first, last = (np.unravel_index(int(end * scale), buffer.shape) for end in ends)
    if prod(int(b - a) + 1 for a, b in zip(first, last, strict=True)) != view.size * scale:
        return f"from {[*map(int, first)]} to {[*map(int, last)]}"
    return f"[{', '.join(f'{a}:{b + 1}' for a, b in zip(first, last, strict=True))}]"
