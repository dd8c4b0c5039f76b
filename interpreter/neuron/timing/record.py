"""The instructions that a run executes, with their addresses but not their values."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from tilewright.analysis.traces import Call
from tilewright.dialects.neuron.base import TileOp
from tilewright.hardware.strides import Pair, pairs_of
from tilewright.interpreter.memory import Home, View
from tilewright.interpreter.neuron.actions import Action, GroupControl, Site


class RecordedView(NamedTuple):
    """A view, less its buffer's contents. The offset and steps count elements."""

    home: Home
    element_size: int
    offset: int
    shape: tuple[int, ...]
    steps: tuple[int, ...]
    core: int
    """The one that reaches it."""

    @staticmethod
    def of(view: View, core: int) -> "RecordedView":
        size = view.element_type.size
        return RecordedView(view.buffer.home, size, view.offset, view.shape, view.steps, core)

    @property
    def pairs(self) -> tuple[Pair, ...]:
        return pairs_of(self.steps, self.shape)

    @property
    def start(self) -> tuple[int, int]:
        """The row and the byte of its first element: on chip, a partition and an address."""
        row, byte = divmod(self.offset * self.element_size, self.home.row_bytes)
        place = self.home.place
        return (row + place.first_partition, byte + place.address) if place else (row, byte)


@dataclass(eq=False, slots=True)
class Work:
    """An execution of an instruction. Executions that are alike in every way may share one."""

    site: Site
    operands: tuple[RecordedView, ...]
    """In the order of `Instruction.tiles`."""
    accumulation: GroupControl | bool | None
    is_signal: bool = False
    """Whether it only tells the other core that this one is ready for a meeting."""

    @staticmethod
    def of(action: Action) -> "Work":
        operands = [RecordedView.of(view, action.core.number) for view in action.views]
        return Work(action.site, tuple(operands), action.accumulation)

    @property
    def core(self) -> int:
        return self.operands[0].core


HbmOperand: TypeAlias = tuple[TileOp | Call, int]
"""An instruction in the program, and the position of one of its tiles."""


@dataclass(eq=False, slots=True)
class Iteration:
    """One execution of a loop's body. It also stands for those that differ only in HBM offsets."""

    entries: Sequence["Entry"]
    offsets: tuple[int, ...]
    """For each of the loop's `operands`, what this loop and those around it add to its offset."""
    length: int


@dataclass(eq=False, slots=True)
class FoldedLoop:
    """One execution of a loop, with nothing lost."""

    operands: Sequence[HbmOperand]
    iterations: Sequence[tuple[Iteration, tuple[int, ...]]]
    """For each, the one that stands for it, and its own offsets."""
    length: int


Entry: TypeAlias = Work | FoldedLoop


def length_of(entries: Sequence[Entry]) -> int:
    """How many executions they stand for."""
    return sum(entry.length if isinstance(entry, FoldedLoop) else 1 for entry in entries)
