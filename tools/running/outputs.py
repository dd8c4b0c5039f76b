"""A run's outputs, under the names that `--save` and `--expect` use."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Attribute
from xdsl.utils.hints import isa

from tilewright.dialects.memrefs import as_memref
from tilewright.dialects.sparse_arguments import given_arguments
from tilewright.hardware.element_types import ELEMENT_TYPES, ElementType
from tilewright.hardware.numerics import Array, encode, storage_dtype
from tilewright.interpreter import Compiler, Executable
from tilewright.interpreter.memory import View
from tilewright.interpreter.profile import Profile
from tilewright.support.diagnostics import counted
from tilewright.tools.cli.progress import progress_bar


@dataclass(frozen=True)
class Output:
    """A result, or an array argument as the run left it. `str` gives a one-line summary."""

    load: Callable[[], object]
    declared: Attribute
    was_written: bool

    @cached_property
    def values(self) -> Array:
        """Decoded. An argument that nobody looks at never is."""
        return np.asarray(self.load())

    @property
    def _scalar_type(self) -> Attribute:
        return self.declared.element_type if isa(self.declared, MemRefType) else self.declared

    @property
    def element_type(self) -> ElementType | None:
        return ELEMENT_TYPES.get(str(self._scalar_type))

    @property
    def stored(self) -> Array:
        """The values in their declared type."""
        if (element_type := self.element_type) is None:
            return self.values
        if not isa(self.declared, MemRefType):
            return self.values.astype(storage_dtype(element_type))
        return encode(self.values, element_type)

    def __str__(self) -> str:
        values = self.values
        shown = "".join(f"{size}x" for size in values.shape) + str(self._scalar_type)
        if values.size <= 1:
            return f"{shown} = {values.tolist()}"
        low, high = values.min(), values.max()
        if low == low:
            return f"{shown}, from {low:.6g} to {high:.6g}"
        numbers = values[values == values]
        rest = (
            f", and the rest from {numbers.min():.6g} to {numbers.max():.6g}"
            if numbers.size
            else ""
        )
        return f"{shown}, with {counted(values.size - numbers.size, 'NaN')}{rest}"


def declared_types(function: func.FuncOp) -> dict[str, Attribute]:
    """The type of each output, by name."""
    signature = function.function_type
    return {f"result{i}": as_memref(found) for i, found in enumerate(signature.outputs)} | {
        f"arg{a.index}": as_memref(a.type)
        for a in given_arguments(function)
        if isa(as_memref(a.type), MemRefType)
    }


@dataclass(frozen=True)
class Run:
    outputs: dict[str, Output]
    report: Sequence[str]
    profile: Profile | None
    globals: dict[str, Output]
    """Those that the run wrote to, under names such as `@table`."""


def run_function(
    executable: Executable,
    arguments: Sequence[object],
    title: str,
    is_timed: bool = False,
    computes_values: bool = True,
    is_intermediate: bool = False,
    is_bit_exact: bool = False,
) -> Run:
    """Runs the function, with a progress bar of this title."""
    with progress_bar(title) as progress:
        outcome = executable.run(
            arguments,
            progress,
            is_timed=is_timed,
            computes_values=computes_values,
            is_intermediate=is_intermediate,
            is_bit_exact=is_bit_exact,
        )
    declared = declared_types(executable.function)
    results, arrays = outcome.results, outcome.arguments
    found = [(f"result{i}", partial(results.__getitem__, i), True) for i in range(len(results))]
    found += [(f"arg{i}", partial(arrays.__getitem__, i), i in outcome.written) for i in arrays]
    outputs = {name: Output(load, declared[name], written) for name, load, written in found}
    written = {
        f"@{op.sym_name.data}": Output(partial(_defined_elements, view), op.type, True)
        for op, view in outcome.globals.items()
    }
    return Run(outputs, outcome.report, outcome.profile, written)


def _defined_elements(view: View) -> Array:
    """With 0 wherever an uninitialised global was never written."""
    values, states = view.load(), view.states()
    return np.where(states.all(-1) if view.buffer.is_raw else states, values, 0)


def execute(
    function: func.FuncOp, arguments: Sequence[object], title: str, compiler: Compiler | None = None
) -> dict[str, Output]:
    """The outputs and globals alone, of a function that passes may still change."""
    executable = Executable(function, compiler)
    run = run_function(executable, arguments, title, is_intermediate=True, is_bit_exact=True)
    return run.outputs | run.globals
