"""Compiles blocks to closures, using the meaning registered for each op."""

from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from typing import Any, ParamSpec, TypeAlias, TypeVar

from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import IsTerminator

from tilewright.analysis.control import describe_iteration, enclosing_loops
from tilewright.analysis.indices import Index, symbols_of
from tilewright.analysis.scalars import Compiled, compile_expression, compile_integer_op
from tilewright.interpreter.machine import Core, Machine
from tilewright.support.diagnostics import TilewrightError
from tilewright.support.exceptions import describe_exception
from tilewright.support.locations import blaming, location_of


class Frame(list[Any]):
    """The values of one run, by slot: a `View` for a memref, a Python number for a scalar."""

    def __init__(
        self,
        size: int,
        core: Core,
        on_instruction: Callable[[], None],
        machine: Machine | None = None,
    ) -> None:
        super().__init__([None] * size)
        self.machine = machine or Machine()
        self.core = core
        self.on_instruction = on_instruction


Step: TypeAlias = Callable[[Frame], None]

_Op = TypeVar("_Op", bound=Operation)
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_MEANINGS: dict[type[Operation], Callable[[Any, "Compiler"], Step]] = {}
_LOADED_ON_USE = ("xdna", "sparsecore")
"""Dialects whose meanings are in a package of the same name."""


def semantics(
    *op_types: type[_Op],
) -> Callable[[Callable[[_Op, "Compiler"], Step]], Callable[[_Op, "Compiler"], Step]]:
    """Registers the meaning of some op classes and their subclasses.

    The decorated function is called once for each op, and returns the step that runs it:

    ```python
    @semantics(NegateOp)
    def negate(op: NegateOp, compiler: Compiler) -> Step:
        dst, src = compiler.slots([op.dst, op.src])
        return lambda frame: frame[dst].write(-frame[src].read())
    ```

    A `TilewrightError` that either raises is given the op's line and the loop indices.
    """

    def register(meaning: Callable[[_Op, "Compiler"], Step]) -> Callable[[_Op, "Compiler"], Step]:
        _MEANINGS.update(dict.fromkeys(op_types, meaning))
        return meaning

    return register


def _guarded(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Turns whatever a plugin's code raises into a diagnostic."""

    def call(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        try:
            return function(*arguments, **keywords)
        except TilewrightError:
            raise
        except Exception as error:
            raise TilewrightError(f"failed in its plugin: {describe_exception(error)}") from error

    return call


class Compiler:
    def __init__(self) -> None:
        self._slots: dict[SSAValue, int] = {}

    @property
    def slot_count(self) -> int:
        return len(self._slots)

    def slot(self, value: SSAValue) -> int:
        """Where a frame holds `value`."""
        return self._slots.setdefault(value, len(self._slots))

    def slots(self, values: Iterable[SSAValue]) -> list[int]:
        return [self.slot(value) for value in values]

    def index(self, index: Index) -> Compiled:
        symbols = symbols_of([index])
        return compile_expression(index.to_affine(symbols), self.slots(symbols))

    def block(self, block: Block) -> Callable[[Frame], Sequence[Any]]:
        """Compiles a block to a function that runs it and returns what its terminator is given."""
        ops = list(block.ops)
        is_terminated = ops and ops[-1].has_trait(IsTerminator) and not ops[-1].successors
        yielded = self.slots(ops.pop().operands) if is_terminated else []
        steps = [(op, self._step(op)) for op in ops]

        def run(frame: Frame) -> Sequence[Any]:
            for op, step in steps:
                try:
                    step(frame)
                except TilewrightError as error:
                    if error.diagnostic.location is not None:
                        raise
                    raise self._locate(op, frame, error) from None
                except ZeroDivisionError:
                    raise self._locate(op, frame, TilewrightError("divides by zero")) from None
                except MemoryError:
                    raise self._locate(op, frame, TilewrightError("ran out of memory")) from None
            return [frame[slot] for slot in yielded]

        return run

    def _step(self, op: Operation) -> Step:
        if (dialect := op.dialect_name()) in _LOADED_ON_USE:
            import_module(f"{__package__}.{dialect}")
        with blaming(op):
            for op_type in type(op).__mro__:
                if (meaning := _MEANINGS.get(op_type)) is None:
                    continue
                if meaning.__module__.startswith("tilewright."):
                    return meaning(op, self)
                return _guarded(_guarded(meaning)(op, self))
            if (compute := compile_integer_op(op, self.slots(op.operands))) is None:
                raise TilewrightError("has no meaning in the interpreter")
        result = self.slot(op.results[0])

        def step(frame: Frame) -> None:
            frame[result] = compute(frame)

        return step

    def _locate(self, op: Operation, frame: Frame, error: TilewrightError) -> TilewrightError:
        values = {loop.variable: frame[self.slot(loop.variable)] for loop in enclosing_loops(op)}
        message = f"'{op.name}' op {error.diagnostic.message}{describe_iteration(op, values)}"
        return TilewrightError(message, location_of(op), error.diagnostic.notes)
