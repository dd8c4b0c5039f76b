"""Functions that each kind of instruction defines for itself."""

from collections.abc import Callable
from functools import singledispatch
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from tilewright.hardware.neuron.instructions import Instruction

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
