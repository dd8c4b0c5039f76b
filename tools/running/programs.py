"""A compiled module, and running it on NumPy arrays.

The interpreter never changes the caller's arrays. What a run wrote is copied back only once it has
succeeded and every target has been checked, so a failure leaves them all as they were.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.dialects.memrefs import element_type_of, memref_type
from tilewright.dialects.sparse_arguments import given_arguments
from tilewright.hardware.element_types import I1
from tilewright.hardware.mx.arrays import as_words
from tilewright.hardware.neuron.packing import PackedWeights
from tilewright.hardware.numerics import Array, encode, storage_dtype
from tilewright.interpreter import Executable
from tilewright.interpreter.arguments import check_argument_count, describe_argument
from tilewright.interpreter.copy_on_write import LateWrites
from tilewright.interpreter.profile import Profile
from tilewright.passes.pipeline import apply_passes
from tilewright.passes.timed_level import lowered_for_timing
from tilewright.support.diagnostics import TilewrightError, located
from tilewright.support.exceptions import hiding_our_frames
from tilewright.support.locations import location_of
from tilewright.support.sources import Source
from tilewright.tools.checking.explanations import warn_of_non_finite
from tilewright.tools.driver.entry import find_entry
from tilewright.tools.driver.printing import module_text
from tilewright.tools.driver.registry import Registry
from tilewright.tools.driver.specialising import with_sizes
from tilewright.tools.running.frameworks import as_numpy, converter_like, is_jax, store
from tilewright.tools.running.pruned import unpacked


class Program:
    """A compiled module. `str(program)` is its IR, and `module` the xDSL op."""

    def __init__(
        self,
        module: ModuleOp | Callable[[], ModuleOp],
        source: Source,
        entry: str | None = None,
        context: Context | None = None,
    ) -> None:
        """`module` may be a function, which is called if the module is ever needed."""
        self._module, self._source, self.entry, self._context = module, source, entry, context

    def __str__(self) -> str:
        return module_text(self.module)

    @cached_property
    def module(self) -> ModuleOp:
        with self._source.quoting():
            return self._module if isinstance(self._module, ModuleOp) else self._module()

    @cached_property
    def context(self) -> Context:
        return self._context or Registry().context()

    def executable(self, is_timed: bool = False) -> Executable:
        """Its entry function or, for timing, that of a copy which is lowered far enough."""
        module = lowered_for_timing(self.context, self.module) if is_timed else self.module
        return Executable(find_entry(module, self.entry))

    def describe_fit(self) -> str | None:
        """How much memory a Python kernel takes, if it fits. IR is fitted only by its pipeline."""
        return None

    @cached_property
    def _executable(self) -> Executable:
        return self.executable()

    @cached_property
    def _timed(self) -> Executable:
        return self.executable(is_timed=True)

    @hiding_our_frames
    def run(self, *arrays: Any) -> tuple[Any, ...]:
        """Runs the entry function on arrays and numbers, one for each argument.

        Floats are rounded to the argument's type. An array that the function writes to is
        updated in place, once the run has succeeded. Returns the function's results, as
        PyTorch's or JAX's arrays if an argument is one.
        """
        with self._source.quoting():
            given = self._in_numpy(function := self._executable.function, arrays)
            outcome = self._executable.run(given)
            returned = function.body.blocks[0].ops.last
            assert returned is not None
            # JAX's arrays never change, so what is written to one can only be returned.
            targets = [
                position
                for position in outcome.written
                if not (is_jax(arrays[position]) and function.args[position] in returned.operands)
            ]
            # What is written late holds no NaN that the run has made.
            late = outcome.late_writes(given)
            updates = {p: outcome.arguments[p] for p in targets if p not in late}
            outputs = {f"result{i}": result for i, result in enumerate(outcome.results)}
            outputs |= {f"arg{position}": values for position, values in updates.items()}
            warn_of_non_finite(self._executable, given, outputs)
            _update(function, given, targets, updates, late)
        for position in targets:
            store(arrays[position], given[position])
        convert = converter_like(arrays)
        return tuple(
            convert(encode(result, element_type_of(memref_type(value).element_type)))
            if isinstance(result, np.ndarray)
            else result
            for result, value in zip(outcome.results, returned.operands, strict=True)
        )

    @hiding_our_frames
    def profile(self, *arrays: Any, values: bool = True) -> Profile:
        """Models the time of a run on these arguments, which are left as they are.

        With `values` false, it does no arithmetic that the time does not depend on.
        """
        with self._source.quoting():
            outcome = self._timed.run(
                self._in_numpy(self._timed.function, arrays), is_timed=True, computes_values=values
            )
        assert outcome.profile is not None
        return outcome.profile

    def _in_numpy(self, function: func.FuncOp, arrays: Sequence[Any]) -> list[Any]:
        """An array that is given twice stays one. Packed weights become the dense ones."""
        check_argument_count(function, len(arrays))
        converted: dict[int, Any] = {}
        for position, given in enumerate(arrays):
            with located(location_of(function), f"{describe_argument(function, position)} "):
                converted.setdefault(id(given), as_numpy(given))
        found = [converted[id(given)] for given in arrays]
        is_packed = any(isinstance(each, PackedWeights) for each in found)
        return unpacked(self.context, function, found) if is_packed else found


class DynamicShapeProgram(Program):
    """A program whose passes need its arguments' sizes, and so are applied at each new size."""

    def __init__(
        self,
        module: ModuleOp,
        source: Source,
        entry: str | None,
        context: Context,
        passes: Sequence[ModulePass],
    ) -> None:
        super().__init__(module, source, entry, context)
        self._passes = passes
        self._lowered: dict[str, Program] = {}

    @hiding_our_frames
    def run(self, *arrays: Any) -> tuple[Any, ...]:
        return self.specialised(arrays).run(*arrays)

    @hiding_our_frames
    def profile(self, *arrays: Any, values: bool = True) -> Profile:
        return self.specialised(arrays).profile(*arrays, values=values)

    def specialised(self, arrays: Sequence[Any]) -> Program:
        with self._source.quoting():
            function = find_entry(self.module, self.entry)
            passes = with_sizes(self._passes, function, self._in_numpy(function, arrays))
            if (key := repr(passes)) not in self._lowered:
                module = self.module.clone()
                apply_passes(self.context, module, passes)
                self._lowered[key] = Program(module, self._source, self.entry, self.context)
        return self._lowered[key]


def _update(
    function: func.FuncOp,
    arrays: Sequence[Any],
    targets: Sequence[int],
    updates: Mapping[int, Array],
    late: LateWrites,
) -> None:
    for position in targets:
        with located(location_of(function), f"{describe_argument(function, position)} "):
            _check_target(function, arrays, position)
    with np.errstate(invalid="ignore"):
        for position in targets:
            if write_back := late.get(position):
                write_back()
            else:
                as_words(arrays[position])[...] = updates[position]


def _check_target(function: func.FuncOp, arrays: Sequence[Any], position: int) -> None:
    given, declared = arrays[position], memref_type(function.args[position])
    array, element_type = as_words(np.asarray(given)), element_type_of(declared.element_type)
    needed = storage_dtype(element_type)
    is_wide_enough = np.can_cast(bool if element_type is I1 else needed, array.dtype)
    if not (isinstance(given, np.ndarray) and array.flags.writeable and is_wide_enough):
        raise TilewrightError(
            f"is written to, expected a writable NumPy array that can hold {needed}, "
            "PyTorch's like, or one of JAX's that is also returned"
        )
    if any(size > 1 and not step for size, step in zip(array.shape, array.strides, strict=True)):
        raise TilewrightError("is written to and repeats its elements, expected a copy of it")
    for other, parameter in enumerate(given_arguments(function)):
        is_one_buffer = arrays[other] is given and parameter.type == declared
        if not is_one_buffer and np.shares_memory(array, arrays[other]):
            raise TilewrightError(
                f"is written to and overlaps argument {other}, expected separate arrays"
            )
