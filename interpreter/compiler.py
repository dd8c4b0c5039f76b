"""Compiles blocks to closures, using the semantics registered for each op.

Each SSA value gets a slot in a flat frame, and each op becomes a step that reads and writes slots.
All that depends on types and properties is done once, when the step is made, so running a block is
a loop over its steps.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from importlib import import_module
from operator import itemgetter
from typing import TYPE_CHECKING, Any, ParamSpec, TypeAlias, TypeVar

from xdsl.dialects.builtin import MemRefType, TensorType
from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import IsTerminator

from tilewright.analysis.control import describe_iteration, enclosing_counters
from tilewright.analysis.indices import Index, symbols_of
from tilewright.analysis.scalars import Compiled, compile_constant, compile_expression
from tilewright.hardware.tiling import round_up
from tilewright.interpreter.host.arithmetic import arithmetic_step
from tilewright.interpreter.machine import Core, Machine
from tilewright.support.diagnostics import TilewrightError
from tilewright.support.exceptions import describe_exception
from tilewright.support.foreign_dialects import advice_on
from tilewright.support.locations import blaming, location_of

if TYPE_CHECKING:
    from tilewright.interpreter.host.non_finite import HostWatcher


class Frame(list[Any]):
    """The values of one run, by slot: a `View` for a memref, a Python number for a scalar, and
    an array for a vector.
    """

    def __init__(
        self,
        size: int,
        core: Core,
        on_instruction: Callable[[], object],
        machine: Machine,
    ) -> None:
        super().__init__([None] * size)
        self.machine = machine
        self.core = core
        self.on_instruction = on_instruction

    @property
    def may_batch(self) -> bool:
        """Whether the iterations of a nest of matmuls may now run together."""
        machine, core = self.machine, self.core
        is_followed = machine.watcher or core.is_ahead or core.is_in_batch
        return machine.computes_values and not (machine.is_bit_exact or is_followed)


Step: TypeAlias = Callable[[Frame], None]
Semantics: TypeAlias = Callable[[Any, "Compiler"], Step]

_Op = TypeVar("_Op", bound=Operation)
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_REGISTERED: dict[type[Operation], Semantics] = {}
_RELEASE_PERIOD = 64
"""Dead tiles are freed this often, so that the short bodies of hot loops pay nothing."""
_LOADED_ON_USE = {
    "affine": ("host.elements", "host.indices"),
    "affine.vector_load": ("host.vector_memory",),
    "affine.vector_store": ("host.vector_memory",),
    "arith": ("host.indices",),
    "cf": ("host.assertions",),
    "func": ("host.symbols",),
    "linalg": ("host.linalg",),
    "llvm": ("host.llvm",),
    "memref": ("host.elements", "host.symbols"),
    "sparsecore": ("sparsecore",),
    "tensor": ("host.tensors",),
    "vector": ("host.vectors", "host.vector_memory"),
    "xdna": ("xdna",),
}
"""For some dialects and ops, the modules that have their semantics."""


def assign(frame: Frame, slots: Sequence[int], values: Sequence[Any]) -> None:
    for slot, value in zip(slots, values, strict=True):
        frame[slot] = value


def semantics(
    *op_types: type[_Op],
) -> Callable[[Callable[[_Op, "Compiler"], Step]], Callable[[_Op, "Compiler"], Step]]:
    """Registers the semantics of some op classes and their subclasses.

    The decorated function is called once for each op, and returns the step that runs it:

    ```python
    @semantics(NegateOp)
    def negate(op: NegateOp, compiler: Compiler) -> Step:
        dst, src = compiler.slots([op.dst, op.src])
        return lambda frame: frame[dst].write(-frame[src].read())
    ```

    A `TilewrightError` that either raises is given the op's line and the loop indices.
    """

    def register(
        compile_op: Callable[[_Op, "Compiler"], Step],
    ) -> Callable[[_Op, "Compiler"], Step]:
        for op_type in op_types:
            # Built-in semantics may be loaded after a plugin's, which stand.
            if op_type not in _REGISTERED or not _is_built_in(compile_op):
                _REGISTERED[op_type] = compile_op
        return compile_op

    return register


def _is_built_in(compile_op: Semantics) -> bool:
    return compile_op.__module__.startswith("tilewright.")


def _semantics_of(op: Operation) -> Semantics | None:
    return next(filter(None, map(_REGISTERED.get, type(op).__mro__)), None)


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


def _dead_memrefs(block: Block) -> Mapping[int, Sequence[SSAValue]]:
    """For every so many ops of a long block, the memrefs that it has made and uses no further."""
    dead: dict[int, list[SSAValue]] = {}
    if len(ops := list(block.ops)) > _RELEASE_PERIOD:
        last = {
            value: at
            for at, op in enumerate(ops)
            for inner in op.walk()
            for value in inner.operands
        }
        for value in (result for op in ops for result in op.results if result in last):
            position = round_up(last[value] + 1, _RELEASE_PERIOD)
            if position < len(ops) and isinstance(value.type, MemRefType | TensorType):
                dead.setdefault(position, []).append(value)
    return dead


class Compiler:
    def __init__(self, overrides: Mapping[Operation, Semantics] | None = None) -> None:
        """`overrides` gives single ops other semantics than those of their class."""
        self.overrides = overrides or {}
        self.functions: dict[Operation, Callable[[Frame], Sequence[Any]] | None] = {}
        """The body of each function that is called; None while it is being compiled."""
        self.dependent: set[SSAValue] = set()
        """The variables of the loops whose iterations have failed to run together."""
        self.watcher: HostWatcher | None = None
        self._slots: dict[Hashable, int] = {}

    @property
    def slot_count(self) -> int:
        return len(self._slots)

    def slot(self, value: Hashable) -> int:
        """Where a frame holds an SSA value, or whatever else a run keeps under this key."""
        return self._slots.setdefault(value, len(self._slots))

    def slots(self, values: Iterable[SSAValue]) -> list[int]:
        return [self.slot(value) for value in values]

    def getters(self, items: Iterable[SSAValue | int]) -> list[Compiled]:
        return [
            compile_constant(i) if isinstance(i, int) else itemgetter(self.slot(i)) for i in items
        ]

    def may_vectorise(self, loop: Operation) -> bool:
        """Whether a loop may run without a call of each op's step in each iteration."""
        return all(map(_is_built_in, filter(None, map(_semantics_of, loop.walk()))))

    def index(self, index: Index) -> Compiled:
        symbols = symbols_of([index])
        return compile_expression(index.to_affine(symbols), self.slots(symbols))

    def block(self, block: Block) -> Callable[[Frame], Sequence[Any]]:
        """Compiles a block to a function that runs it and returns what its terminator is given."""
        ops = list(block.ops)
        is_terminated = ops and ops[-1].has_trait(IsTerminator) and not ops[-1].successors
        yielded = self.slots(ops.pop().operands) if is_terminated else []
        steps = [(op, self.step(op)) for op in ops]
        if self.watcher:
            steps = [(op, self.watcher.watched(op, step, self)) for op, step in steps]
            if is_terminated and (end := block.last_op):
                steps.append((end, self.watcher.passing(end, self)))
        for position, dead in sorted(_dead_memrefs(block).items(), reverse=True):
            clear = partial(assign, slots=self.slots(dead), values=[None] * len(dead))
            steps.insert(position, (ops[position - 1], clear))

        def run(frame: Frame) -> Sequence[Any]:
            for op, step in steps:
                try:
                    step(frame)
                except TilewrightError as error:
                    if error.diagnostic.location is not None:
                        raise
                    raise self.locate(frame, op, error) from None
                except ZeroDivisionError:
                    raise self.locate(frame, op, TilewrightError("divides by zero")) from None
                except MemoryError:
                    raise self.locate(frame, op, TilewrightError("ran out of memory")) from None
            return [frame[slot] for slot in yielded] if yielded else ()

        return run

    def step(self, op: Operation) -> Step:
        for home in _LOADED_ON_USE.get(op.name) or _LOADED_ON_USE.get(op.dialect_name(), ()):
            import_module(f"{__package__}.{home}")
        with blaming(op):
            if op in self.overrides:
                return self.overrides[op](op, self)
            if compile_op := _semantics_of(op):
                if _is_built_in(compile_op):
                    return compile_op(op, self)
                return _guarded(_guarded(compile_op)(op, self))
            if any(isinstance(v.type, TensorType) for v in (*op.operands, *op.results)):
                if op.name != "arith.constant":
                    raise TilewrightError(f"has no meaning on tensors here{advice_on(op.name)}")
                return import_module(f"{__package__}.host.tensors").compile_constant(op, self)
            if step := arithmetic_step(op, self.slots(op.operands), self.slots(op.results)):
                return step
            raise TilewrightError("has no meaning in the interpreter")

    def locate(self, frame: Frame, op: Operation, error: TilewrightError) -> TilewrightError:
        values = {c.variable: frame[self.slot(c.variable)] for c in enclosing_counters(op)}
        message = f"'{op.name}' op {error.diagnostic.message}{describe_iteration(op, values)}"
        return TilewrightError(message, location_of(op), error.diagnostic.notes)
