"""The registers in which the Scalar and Vector engines reduce their results, one a partition."""

from abc import ABC
from collections.abc import Mapping, Sequence
from typing import ClassVar

from tilewright.hardware.neuron.generations import Generation
from tilewright.hardware.neuron.instructions import Elementwise, Engine, EngineState
from tilewright.hardware.neuron.parameters import Role
from tilewright.hardware.neuron.speeds import LEAST_CYCLES
from tilewright.hardware.neuron.tiles import Tile
from tilewright.support.diagnostics import check_choice


class Accumulating(Elementwise, ABC):
    """An instruction whose `reduce_cmd` says what becomes of its engine's accumulator."""

    COMMANDS: ClassVar[Sequence[str]] = ("idle", "reset", "reduce", "reset_reduce")

    @property
    def command(self) -> str:
        return vars(self)["reduce_cmd"]

    @property
    def reduction(self) -> str:
        """The operator."""
        return vars(self).get("reduce_op") or "add"

    @property
    def read_out(self) -> Tile | None:
        """The column that receives the accumulator afterwards."""
        return vars(self).get("reduce_res")

    @property
    def initial(self) -> Tile | float | None:
        """What `load_reduce` starts from."""
        return vars(self).get("reduce_init")

    @property
    def resets(self) -> bool:
        return self.command.startswith(("reset", "load"))

    @property
    def reduces(self) -> bool:
        return self.command.endswith("reduce")

    @property
    def accumulator(self) -> EngineState:
        is_scalar = self.ENGINES[0] is Engine.SCALAR
        return EngineState.RUNNING_SUM if is_scalar else EngineState.VECTOR_ACCUMULATOR

    @property
    def spoils(self) -> bool:
        """Whether it leaves the accumulator unknown, as an idle one of Vector's does."""
        return self.command == "idle" and self.accumulator is EngineState.VECTOR_ACCUMULATOR

    @property
    def state(self) -> Mapping[EngineState, Role]:
        is_read = not self.resets and (self.reduces or self.read_out is not None)
        if self.resets or self.reduces or self.spoils:
            return {self.accumulator: Role.IN_OUT if is_read else Role.OUT}
        return {self.accumulator: Role.IN} if is_read else {}

    def check(self, generation: Generation) -> None:
        super().check(generation)
        check_choice("reduce_cmd", self.command, self.COMMANDS)

    def cycles(self, engine: Engine, generation: Generation, is_contiguous: bool) -> float:
        read_out = 0 if self.read_out is None else LEAST_CYCLES
        return super().cycles(engine, generation, is_contiguous) + read_out
