"""`@nki.jit`, and running a Python kernel on NumPy arrays."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial, update_wrapper
from typing import Any, NoReturn, cast, overload

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.frontend.neuronxcc.compiler import SKIPS_REWRITES
from tilewright.frontend.neuronxcc.launch import EntryPoint, uses_older_api
from tilewright.frontend.nki.tensor import Tensor, without_data
from tilewright.frontend.tracing.recording import ACTIVE
from tilewright.frontend.tracing.storage import TensorType
from tilewright.frontend.tracing.trace import Trace, definition_of, map_leaves, trace
from tilewright.frontend.tracing.values import ValueSource
from tilewright.hardware.mx.arrays import x4_type_of
from tilewright.hardware.neuron.instructions import Instruction
from tilewright.hardware.neuron.tiles import LAUNCH_CORES
from tilewright.hardware.numerics import Array, storage_dtype
from tilewright.interpreter.arguments import Deferred
from tilewright.interpreter.neuron.stepping import Stepper
from tilewright.interpreter.profile import Profile
from tilewright.passes.pipeline import apply_passes
from tilewright.support.diagnostics import TilewrightError, check_choice, located, one_of
from tilewright.support.exceptions import hiding_our_frames
from tilewright.support.sources import Source
from tilewright.tools.kernels.files import KernelFile
from tilewright.tools.kernels.simulation import simulated_architecture
from tilewright.tools.kernels.traced import TracedProgram
from tilewright.tools.running.frameworks import as_numpy, is_abstract, run_under_jit
from tilewright.tools.running.inputs import kernel_element_type
from tilewright.tools.running.programs import Program

_PLATFORMS = {
    **dict.fromkeys(("trn1", "inf2", "gen2"), "trn1"),
    **dict.fromkeys(("trn2", "gen3"), "trn2"),
    **dict.fromkeys(("trn3", "gen4"), "trn3"),
}
_TARGET = "NEURON_PLATFORM_TARGET_OVERRIDE"
_FLAGS = "NEURON_CC_FLAGS"
_NO_SOURCE = Source("", "")
"""Quotes each diagnostic's line from the file that it names."""


class Kernel:
    """A function under `@nki.jit`. Called with arrays, it runs; inside a kernel, it is inlined."""

    def __init__(
        self, function: Callable[..., Any], arch: str | None = None, cores: int = 1
    ) -> None:
        update_wrapper(self, function)
        self.function, self.arch, self.cores = function, arch, cores

    @hiding_our_frames
    def __call__(self, *arguments: Any, **parameters: Any) -> Any:
        if ACTIVE.get() is not None:
            return self.function(*arguments, **parameters)
        return self.results(*KernelProgram(self).launch(arguments, parameters))

    @staticmethod
    def results(program: TracedProgram, arrays: Sequence[object]) -> Any:
        """Runs the program, and gives its results in the form that the kernel returned them."""
        leaves: list[object] = []
        map_leaves(program.trace.returned, leaves.append)
        tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        if any(isinstance(each, Deferred) for each in arrays):
            results = (without_data(t.shape, t.dtype, t.memory, is_shared=True) for t in tensors)
        elif any(map(is_abstract, arrays)):
            types = [(each.shape, storage_dtype(each.element_type)) for each in tensors]
            results = iter(run_under_jit(program.run, arrays, types))
        else:
            results = iter(program.run(*arrays))
        with _NO_SOURCE.quoting():
            program.check_fit()

        # MX words come back in the dtype in which any were given.
        dtypes = (cast(Array, each).dtype for each in arrays if isinstance(each, np.ndarray))
        packed = {x4_type_of(dtype): dtype for dtype in dtypes}

        def concrete(leaf: object) -> object:
            if not isinstance(leaf, Tensor):
                return leaf
            result: Any = next(results)
            if leaf.element_type in packed and hasattr(result, "tobytes"):
                return result.view(packed[leaf.element_type])
            return (
                result != 0 if leaf.dtype == "bool" and not isinstance(result, Tensor) else result
            )

        return map_leaves(program.trace.returned, concrete)

    def __getitem__(self, cores: object) -> "Kernel":
        """`kernel[n](...)` launches on n cores."""
        for count in (counts := range(1, LAUNCH_CORES + 1)):
            if cores in (count, (count,)):
                return Kernel(self.function, self.arch, count)
        message = f"a launch on {cores} cores is not supported, expected {one_of(counts)}"
        raise TilewrightError(message, definition_of(self.function))


class OlderKernel(Kernel):
    """A kernel of the older API, `neuronxcc.nki`."""

    def __init__(
        self, function: Callable[..., Any], arch: str | None = None, cores: int = 1
    ) -> None:
        entry = function if isinstance(function, EntryPoint) else EntryPoint(function)
        super().__init__(entry, arch, cores)
        self._entry = entry

    def __getitem__(self, cores: object) -> Kernel:
        """`kernel[4, 2](...)` runs an instance at each point of a grid, which counts no cores."""
        with located(definition_of(self.function)):
            return OlderKernel(self._entry.on_grid(cores), self.arch, self.cores)


@overload
def jit(fn: Callable[..., Any], **options: Any) -> Kernel: ...
@overload
def jit(fn: None = None, **options: Any) -> Callable[[Callable[..., Any]], Kernel]: ...
def jit(fn: Callable[..., Any] | None = None, **options: Any) -> object:
    """Marks a kernel. Of the options, only `platform_target` matters away from a device."""
    if fn is None:
        return partial(jit, **options)
    if not callable(cast(object, fn)):
        raise TilewrightError(f"jit is given {fn!r}, expected a function")
    arch = _architecture("platform_target", options.get("platform_target"))
    kernel = fn if isinstance(fn, Kernel) else Kernel(fn)
    kind = OlderKernel if uses_older_api(kernel.function) else Kernel
    return kind(kernel.function, arch or kernel.arch, kernel.cores)


def _architecture(setting: str, target: str | None) -> str | None:
    if target is not None:
        check_choice(setting, target, _PLATFORMS)
    return target and _PLATFORMS[target]


def _refuse_values() -> NoReturn:
    raise TilewrightError("is a tensor with no data, expected an array, or values=False")


def simulate(kernel: Callable[..., Any]) -> Kernel:
    """Every kernel is simulated here."""
    return jit(kernel)


def trace_kernel(
    kernel: Kernel,
    arguments: Sequence[object],
    parameters: Mapping[str, object],
    arch: str | None,
    file: KernelFile | None,
    argument: Callable[[TensorType, int, Iterable[Instruction]], Array] | None,
) -> Trace:
    """The trace, for arguments in which each tensor is a `TensorType`.

    `argument` gives their values, as in `ValueSource`, if there are any.
    """
    values = argument and ValueSource(Stepper, argument)
    arch = arch or _PLATFORMS.get(simulated_architecture() or "") or kernel.arch
    arch = arch or _architecture(_TARGET, os.environ.get(_TARGET) or None)
    with nullcontext() if file is None else file.importing():
        traced = trace(kernel.function, arguments, parameters, arch, kernel.cores, values)
    return traced.with_options(
        disable_dge=disables_dge(os.environ.get(_FLAGS, "")),
        no_rewrites=hasattr(kernel.function, SKIPS_REWRITES),
        older_api=isinstance(kernel.function, EntryPoint),
    )


def disables_dge(flags: str) -> bool:
    """`flags` are for AWS's compiler."""
    return "--disable-dge" in flags.split()


class PythonProgram(Program, ABC):
    """It is traced anew for the arguments of each call. `module` is the latest's, or empty."""

    def __init__(self, source: Source, context: Context | None) -> None:
        super().__init__(lambda: ModuleOp([]), source, context=context)

    @hiding_our_frames
    def trace(self, *arguments: Any, **parameters: Any) -> Program:
        """The program for arrays of these shapes and types. Its arguments are the arrays alone."""
        return self.launch(arguments, parameters, has_values=False)[0]

    @hiding_our_frames
    def run(self, *arguments: Any, **parameters: Any) -> tuple[Any, ...]:
        """As `Program.run`, with the kernel's own arguments."""
        program, arrays = self.launch(arguments, parameters)
        return program.run(*arrays)

    @hiding_our_frames
    def profile(self, *arguments: Any, **parameters: Any) -> Profile:
        """As `Program.profile`, with the kernel's own arguments."""
        # A kernel may have a tensor of this name.
        values = parameters.pop("values") if isinstance(parameters.get("values"), bool) else True
        program, arrays = self.launch(arguments, parameters, values)
        return program.profile(*arrays, values=values)

    @abstractmethod
    def launch(
        self, arguments: Sequence[object], parameters: Mapping[str, object], has_values: bool = True
    ) -> tuple[Program, list[object]]:
        """The program for these arguments, and the arrays that it takes."""


class KernelProgram(PythonProgram):
    """An NKI kernel and a pipeline."""

    def __init__(
        self,
        kernel: Kernel,
        context: Context | None = None,
        passes: Sequence[ModulePass] = (),
        arch: str | None = None,
        file: KernelFile | None = None,
        source: Source = _NO_SOURCE,
        disable_dge: bool = False,
    ) -> None:
        super().__init__(source, context)
        self._kernel, self._passes, self._arch, self._file = kernel, passes, arch, file
        self._disable_dge = disable_dge

    def launch(
        self, arguments: Sequence[object], parameters: Mapping[str, object], has_values: bool = True
    ) -> tuple[TracedProgram, list[object]]:
        types: dict[int, TensorType] = {}
        arrays: dict[TensorType, object] = {}

        def abstract(given: Any) -> object:
            if isinstance(given, Tensor):
                if given.memory.is_on_chip:
                    raise TilewrightError(f"is in {given.memory}, expected a tensor in HBM")
                found = TensorType(given.shape, given.element_type, given.dtype == "bool")
                arrays[types.setdefault(id(given), found)] = Deferred(given.shape, _refuse_values)
                return types[id(given)]
            if not hasattr(given, "__array__") or isinstance(given, type):
                return given
            if is_abstract(given) and given.shape:
                array = np.broadcast_to(np.zeros((), given.dtype), given.shape)
            elif not (array := np.asarray(as_numpy(given))).shape:
                return array.item()
            found = TensorType(array.shape, kernel_element_type(array), array.dtype == bool)
            arrays[types.setdefault(id(given), found)] = given
            return types[id(given)]

        def values(tensor: TensorType, *_: object) -> Array:
            return np.asarray(as_numpy(arrays[tensor]))

        with self._source.quoting():
            with located(definition_of(self._kernel.function), "an argument "):
                positional, keywords = map_leaves((list(arguments), dict(parameters)), abstract)
            lacking = (is_abstract(each) or isinstance(each, Deferred) for each in arrays.values())
            source = values if has_values and not any(lacking) else None
            traced = trace_kernel(
                self._kernel, positional, keywords, self._arch, self._file, source
            )
            traced = traced.with_options(disable_dge=self._disable_dge)
            program = TracedProgram(traced, self._source, self._context)
            if self._passes:
                apply_passes(self.context, program.module, self._passes)
        vars(self).pop("module", None)
        self._module = lambda: program.module
        return program, [arrays[each] for each in traced.arguments]
