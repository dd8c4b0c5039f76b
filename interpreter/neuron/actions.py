"""What every level decodes to: an instruction, and for each execution the views that it uses."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, singledispatch
from math import prod
from typing import Any, Concatenate, Generic, NamedTuple, ParamSpec, TypeAlias, TypeVar

import numpy as np

from tilewright.analysis.traces import Call
from tilewright.dialects.neuron.base import TileOp
from tilewright.dialects.neuron.options import dge_mode_of
from tilewright.dialects.neuron.ordering import Ordering
from tilewright.dialects.neuron.rewrites import Rewrite
from tilewright.hardware.element_types import F32, ElementType
from tilewright.hardware.neuron.generations import Generation
from tilewright.hardware.neuron.instructions import Engine, Instruction
from tilewright.hardware.neuron.psum import AccumulationFlag
from tilewright.hardware.neuron.tiles import Memory, Tile
from tilewright.hardware.numerics import Array, cast, decoded_dtype
from tilewright.interpreter.copy_on_write import is_unread_argument, part_to_overwrite
from tilewright.interpreter.machine import Core
from tilewright.interpreter.memory import State, View
from tilewright.interpreter.origins import ORIGIN, Shadow
from tilewright.support.diagnostics import Diagnostic, Location, TilewrightError


@dataclass(frozen=True, eq=False)
class Site:
    """What is known of an instruction before it runs."""

    instruction: Instruction
    generation: Generation
    location: Location | None
    engine: Engine
    name: str
    """That of its op, as a profile gives it."""
    origin: TileOp | Call

    @cached_property
    def ordering(self) -> Ordering:
        origin = self.origin
        return origin.form.ordering if isinstance(origin, Call) else Ordering.of(origin)

    @property
    def transposes_by_product(self) -> bool:
        """Whether a transpose here multiplies by the identity, so that NaN and infinity spread."""
        return self.engine is Engine.TENSOR and not self.generation.has_exact_transpose

    @property
    def dge_mode(self) -> str:
        origin = self.origin
        return origin.form.dge_mode if isinstance(origin, Call) else dge_mode_of(origin)

    @property
    def rewrite(self) -> Rewrite | None:
        return (
            self.origin.form.rewrite if isinstance(self.origin, Call) else Rewrite.of(self.origin)
        )


class GroupControl(NamedTuple):
    flag: AccumulationFlag
    zero_region: int


class Action(NamedTuple):
    """One execution of an instruction."""

    site: Site
    core: Core
    views: Sequence[View]
    """In the order of `Instruction.tiles`, and within bounds."""
    accumulation: GroupControl | bool | None = None
    """For a matmul: BIR's flags or, above BIR, `accumulate`."""
    lanes: tuple[int, ...] = ()
    """If it stands for a batch of executions, the axes that then come first in every view."""

    def view(self, operand: Tile) -> View:
        return self.views[self.site.instruction.tiles.index(operand)]

    def read(self, operand: Tile | float, working: ElementType = F32) -> Array:
        """An operand as `[partitions, free]`, or a constant as what broadcasts to that.

        The elements are converted to `working`, and may be unwritten: for indices and addresses,
        use `View.read`. Do not write to the array.
        """
        if not isinstance(operand, Tile):
            return np.array([[operand]], decoded_dtype(working))
        (view := self.view(operand)).prepare(operand.name)
        return view.load_as(working).reshape(*self.lanes, operand.partitions, -1)

    def write(self, operand: Tile, values: Array, working: ElementType = F32) -> None:
        """Converts values of the type `working` to the operand's, and stores them in order."""
        view = self.view(operand)
        view.write(cast(values, working, view.element_type).reshape(view.shape), operand.name)

    def locate(self, message: str) -> Diagnostic:
        """As an error of this execution's, while it lasts."""
        return self.core.locate(self.site.origin, TilewrightError(message)).diagnostic

    def copy(self, dst: View, src: View) -> None:
        """Rounds as `numerics.cast` does. What is unwritten in `src` becomes so in `dst`."""
        origins = self.origins(src)
        if self.core.launch:
            self.touch([src], dst, src)
        dst.prepare("dst")
        if origins is None and src.buffer is not dst.buffer and is_unread_argument(dst.buffer):
            part_to_overwrite(dst)[...] = src.load_as(dst.element_type).reshape(dst.shape)
        else:
            dst.copy_from(src)
        if origins is not None:
            self.mark(dst, origins)

    def touch(self, read: Iterable[View], dst: View | None = None, src: View | None = None) -> None:
        """Shows the race detector what is about to be read and written. `src` is what dst gets."""
        if launch := self.core.launch:
            for view in read:
                launch.touch(self, view, is_write=False)
            if dst is not None:
                launch.touch(self, dst, is_write=True, source=src)

    def origins(self, view: View) -> Array | None:
        """For a view that is about to be read, as `unwritten` describes. None if all is written."""
        view.prepare("an operand")
        if (buffer := view.buffer).is_fully_written or (missing := view.unwritten()) is None:
            return None
        if buffer.entering:  # It has lost its addresses, and nothing has been written to it since.
            buffer.check_not_overwritten()
        view.fill_unwritten(missing, is_poison=True)
        origins = view.origins()
        origins = np.zeros(view.shape, ORIGIN) if origins is None else origins * missing
        if (is_new := missing & (origins == 0)).any():
            named = zip(self.site.instruction.tiles, self.views, strict=False)
            name = next((tile.name for tile, each in named if each is view), "an operand")
            message = f"reads what was never written: {view.describe(name, is_new)}"
            if buffer.overlap:
                message += "; {}, at {}, has overwritten it".format(*buffer.overlap)
            origins[is_new] = self.core.first_reads.number(self.locate(message))
        return origins

    def mark(self, view: View, origins: Array | None) -> None:
        """Gives what has just been written its origins."""
        if origins is None or not origins.any():
            return
        if not (buffer := view.buffer).shadow:
            count = buffer.byte_count if buffer.is_raw else prod(buffer.shape)
            buffer.shadow = Shadow(np.zeros(count, ORIGIN), self.core.first_reads)
        origins = origins.reshape(view.shape + (1,) * buffer.is_raw)
        view.of(buffer.shadow.origins)[...] = origins
        if buffer.memory is not Memory.PSUM:
            np.copyto(view.states(), np.uint8(State.UNWRITTEN), where=origins != 0)


Consumer: TypeAlias = Callable[[Action], None]
"""One of the independent things that is done with an instruction's executions."""

_Rest = ParamSpec("_Rest")
_Result = TypeVar("_Result")


class PerInstruction(Generic[_Rest, _Result]):
    """As `singledispatch`, whose search fails if another thread registers a function meanwhile."""

    def __init__(self, default: Callable[Concatenate[Instruction, _Rest], _Result]) -> None:
        table = singledispatch(default)
        self.register, self._registry = table.register, table.registry

    def dispatch(self, kind: type[Instruction]) -> Callable[Concatenate[Any, _Rest], _Result]:
        return next(filter(None, map(self._registry.get, kind.__mro__)))

    def __call__(self, instruction: Instruction, *args: _Rest.args, **kw: _Rest.kwargs) -> _Result:
        return self.dispatch(type(instruction))(instruction, *args, **kw)


@PerInstruction
def compute(instruction: Instruction, action: Action) -> None:
    """Gives an instruction's outputs their values. Each is registered once, for all levels."""
    raise TilewrightError("has no meaning in the interpreter")
