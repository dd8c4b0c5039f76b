"""From a Python function and its arguments' types to its trace."""

import inspect
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, cast

from xdsl.dialects.builtin import ModuleOp

from tilewright.analysis.indices import Index
from tilewright.analysis.traces import TracedFunction
from tilewright.dialects.architecture import set_architecture
from tilewright.dialects.verification import verify
from tilewright.frontend.nki.objects import NKIObject
from tilewright.frontend.nki.tensor import Tensor, ndarray
from tilewright.frontend.tracing.advice import remark_on_unused_tiles
from tilewright.frontend.tracing.buffers import plan_buffers
from tilewright.frontend.tracing.builder import build_constants, build_function
from tilewright.frontend.tracing.emission import emit_function
from tilewright.frontend.tracing.failures import blaming_python
from tilewright.frontend.tracing.recording import ACTIVE, Recording
from tilewright.frontend.tracing.statements import CallNode, OperandNode, paths_in, statements_of
from tilewright.frontend.tracing.storage import TensorType
from tilewright.frontend.tracing.templates import view_type_of
from tilewright.frontend.tracing.values import ValueSource
from tilewright.hardware.architectures import (
    DEFAULT_ARCHITECTURE,
    DEFAULT_MX_ARCHITECTURE,
    generation_named,
)
from tilewright.hardware.neuron.generations import GENERATIONS
from tilewright.hardware.neuron.packing import PackedWeights
from tilewright.support.collector import collector_paused
from tilewright.support.diagnostics import Location, TilewrightError, located
from tilewright.support.locations import location_attribute

_F32_OVERFLOW = 2.0**128 - 2.0**103
"""The least that rounds to infinity. The engines have no wider constants."""


@dataclass(frozen=True)
class Trace:
    function: TracedFunction
    arch: str | None
    """What its module records, if anything was chosen."""
    arguments: Sequence[TensorType]
    """The function's, in order."""
    returned: object
    """What the kernel returned. Its tensors, in order, are the function's results."""

    @collector_paused()
    def module(self) -> ModuleOp:
        """Builds its IR, and verifies that."""
        module = ModuleOp([*build_constants(self.function), build_function(self.function)])
        module.location = location_attribute(self.function.start)
        if self.arch is not None:
            set_architecture(module, self.arch)
        module.attributes |= self.function.options.attributes
        verify(module)
        return module

    def with_options(self, **options: bool) -> "Trace":
        """Also sets those of `CompilerOptions` that are true here."""
        chosen = self.function.options._replace(**{name: on for name, on in options.items() if on})
        return replace(self, function=replace(self.function, options=chosen))


def map_leaves(value: Any, function: Callable[[Any], object]) -> Any:
    """Applies `function` to a value or, in containers and `NKIObject`s, to each item."""
    if type(value) in (list, tuple):
        return type(value)(map_leaves(item, function) for item in cast(Sequence[Any], value))
    if type(value) is dict:
        return {k: map_leaves(item, function) for k, item in cast(dict[Any, Any], value).items()}
    if isinstance(value, NKIObject) and hasattr(value, "__dict__"):
        vars(mapped := copy(value)).update(map_leaves(vars(value), function))
        return mapped
    if make := getattr(cast(object, value).__class__, "_make", None):  # A named tuple.
        return make(map_leaves(list(cast(Any, value)), function))
    if isinstance(value, PackedWeights):
        return replace(value, values=function(value.values), tags=function(value.tags))
    return function(value)


def definition_of(function: Callable[..., object]) -> Location:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return Location(code.co_filename, code.co_firstlineno, 1) if code else Location(repr(function))


@collector_paused()
def trace(
    function: Callable[..., object],
    positional: Sequence[object],
    keywords: Mapping[str, object],
    arch: str | None = None,
    cores: int = 1,
    values: ValueSource | None = None,
) -> Trace:
    """Calls `function` with a tensor for each `TensorType`, and other arguments as they are."""
    start, name = definition_of(function), getattr(function, "__name__", "kernel")
    with located(start, f"{name} "):
        generation = generation_named(arch or DEFAULT_ARCHITECTURE, GENERATIONS)
        if inspect.isgeneratorfunction(function) or inspect.iscoroutinefunction(function):
            raise TilewrightError("has a yield or is async, expected a plain function")
        try:
            bound = inspect.signature(function).bind(*positional, **keywords)
        except TypeError as error:
            raise TilewrightError(f"cannot take these arguments: {error}") from None
    recording = Recording(generation, sys._getframe(), values)  # pyright: ignore[reportPrivateUsage]
    if cores > generation.launch_cores:
        message = f"{name} is launched on {cores} cores, expected one on {generation}"
        recording.objections.add(message, start)
    tensors: dict[TensorType, Tensor] = {}
    token = ACTIVE.set(recording)
    try:
        with blaming_python(start, bound.arguments):
            for parameter, given in bound.arguments.items():
                bound.arguments[parameter] = _with_tensors(given, parameter, recording, tensors)
            returned = _call_on_cores(function, bound, recording, cores)
            recording.finish_printing()
        frame = recording.kernel_frame
        recording.end = end = start if frame is None else recording.site_of(frame).location
        with located(end):
            results = _results(returned, recording, end)
    except TilewrightError:
        if arch is not None or not recording.uses_mx:
            raise
        recording.objections.clear()
        return trace(function, positional, keywords, DEFAULT_MX_ARCHITECTURE, cores, values)
    finally:
        ACTIVE.reset(token)
        recording.objections.report()

    return Trace(_finish(recording, name, results, start, end), arch, list(tensors), returned)


def _finish(
    recording: Recording, name: str, results: Sequence[OperandNode], start: Location, end: Location
) -> TracedFunction:
    nodes, numbers = recording.roller.finish()
    statements = [*statements_of(nodes, map(cache(Index), numbers)), CallNode(None, results)]
    allocation_sites = list(recording.allocation_sites.values())
    remark_on_unused_tiles(
        allocation_sites, (o for _, call in paths_in(statements) for o in call.operands)
    )
    with located(start):
        plan = plan_buffers(statements)
    given = [site for site in allocation_sites if site.is_given]
    function = emit_function(name, recording.generation, given, plan, start, end)
    return replace(function, iteration=recording.log.iteration)


def _call_on_cores(
    function: Callable[..., object], bound: inspect.BoundArguments, recording: Recording, cores: int
) -> object:
    """What the kernel returns on the first."""
    returned: dict[int, object] = {}
    for core in recording.launch.cores(cores):
        returned[core] = function(*bound.args, **bound.kwargs)
        recording.check_loops_ended()
    return returned[0]


def _with_tensors(
    given: object, name: str, recording: Recording, tensors: dict[TensorType, Tensor]
) -> object:
    def convert(leaf: object) -> object:
        if isinstance(leaf, float) and _F32_OVERFLOW <= abs(leaf) < math.inf:
            raise TilewrightError(f"{name} is {leaf}, expected a value in the range of f32")
        if not isinstance(leaf, TensorType):
            return leaf
        if min(shape := list(leaf.shape), default=0) < 1:
            raise TilewrightError(f"{name} has shape {shape}, expected sizes of at least 1")
        if leaf not in tensors:
            storage = recording.argument(name, leaf)
            tensors[leaf] = Tensor.of(storage, leaf.is_bool)
        return tensors[leaf]

    return map_leaves(given, convert)


def _results(returned: object, recording: Recording, end: Location) -> list[OperandNode]:
    leaves: list[object] = []
    map_leaves(returned, leaves.append)
    results: list[OperandNode] = []
    for tensor in (leaf for leaf in leaves if isinstance(leaf, Tensor)):
        if tensor.memory.is_on_chip:
            raise TilewrightError(
                f"the kernel returns {tensor.name}, which is in {tensor.memory}, expected a tensor "
                "in HBM; copy it to one with buffer=nl.shared_hbm"
            )
        recording.keep(tensor)
        site = tensor.storage.site
        if not site.is_shared:
            message = f"the kernel returns {tensor.name} in private HBM, expected nl.shared_hbm"
            recording.objections.add(message, end)
        is_whole = tensor.element_type is site.element_type and tensor.covers_storage()
        is_alone = len(site.instances) == 1 and all(r.view_type.site is not site for r in results)
        if is_whole and is_alone and not site.is_given:
            site.shape = tensor.shape  # Views are flat, so the tensor may have any shape.
        if not is_whole or tensor.shape != site.shape or site.contents:
            view, tensor = tensor, ndarray(tensor.shape, tensor.dtype, tensor.buffer, "result")
            tensor[...] = view
        results.append(
            OperandNode(view_type_of(tensor), Index(tensor.storage.serial), Index(), Index())
        )
    return results
