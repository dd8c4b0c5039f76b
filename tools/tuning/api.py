"""`tilewright.sweep`."""

import inspect
import linecache
import sys
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike, fspath
from os.path import abspath
from typing import Any, cast

import cloudpickle  # pyright: ignore[reportMissingTypeStubs]

from tilewright.frontend.tracing.trace import map_leaves
from tilewright.support.diagnostics import TilewrightError, located
from tilewright.support.exceptions import hiding_our_frames
from tilewright.support.sources import Source
from tilewright.tools.api import compile, registry_with
from tilewright.tools.driver.pipelines import Passes, parse_passes, with_options
from tilewright.tools.driver.reading import is_kernel_file
from tilewright.tools.kernels.files import KernelFile
from tilewright.tools.kernels.jit import Kernel, PythonProgram, jit
from tilewright.tools.kernels.simulation import simulated_architecture
from tilewright.tools.running.frameworks import as_numpy
from tilewright.tools.running.programs import DynamicShapeProgram, Program
from tilewright.tools.tuning.grid import Grid
from tilewright.tools.tuning.search import Ranking, search
from tilewright.tools.tuning.worker import Point


@hiding_our_frames
def sweep(
    kernel: str | PathLike[str] | Source | Callable[..., Any],
    *inputs: Any,
    grid: Mapping[str, Iterable[object]],
    entry: str | None = None,
    arch: str | None = None,
    executor: Executor | None = None,
    pipeline: str = "",
    **others: Any,
) -> Ranking:
    """Times a kernel at each point of a grid, and returns a row for each, fastest first.

    `grid` gives the values to try for each name, which is a parameter of the kernel or an option
    of a pass in `pipeline`. A point that fails has an `error` in place of a `profile`, and so has
    one that would be the best but whose values differ from the first point's. The points run on
    all local cores, or on `executor`. The other arguments are as for `compile`.
    """
    _check_types(grid, executor)
    if isinstance(kernel, str | PathLike):
        kernel = replace(Source.read(fspath(kernel)), name=abspath(kernel))
    arch = arch or simulated_architecture()
    others |= {"arch": arch, "entry": entry}
    compile(kernel, **others)  # What would fail at every point fails here.
    function = None if isinstance(kernel, Source) else jit(kernel).function
    named = function
    if isinstance(kernel, Source) and is_kernel_file(kernel.name):
        named = KernelFile(kernel, arch).kernel(entry, Kernel)
    found = Grid.of(grid, named, parse_passes(pipeline, _passes(others)), arch)
    with located(None, "an argument "):
        arrays = map_leaves(inputs, as_numpy)
    pipeline = pipeline or found.default_pipeline
    job = _Job(kernel, arrays, pipeline, others, found._replace(points=()), _cells(function))
    with _sending_module_of(function):
        return search(job, found.points, executor)


def _passes(others: Mapping[str, Any]) -> Passes:
    return registry_with(others.get("plugins", ())).passes


def _check_types(grid: object, executor: object) -> None:
    if not isinstance(grid, Mapping) or not all(
        isinstance(name, str) and isinstance(values, Iterable) and not isinstance(values, str)
        for name, values in cast(Mapping[object, object], grid).items()
    ):
        raise TilewrightError(
            f"grid is {grid!r}, expected lists by name, as in {{'block': [1, 2]}}"
        )
    if executor is not None and not isinstance(executor, Executor):
        raise TilewrightError(
            f"executor is a {type(executor).__name__}, expected a concurrent.futures.Executor, "
            "such as a Dask client's get_executor()"
        )


@dataclass(frozen=True)
class _Job:
    kernel: Source | Callable[..., Any]
    inputs: Sequence[object]
    pipeline: str
    others: Mapping[str, Any]
    """The other arguments of `compile`."""
    grid: Grid
    sources: Mapping[str, list[str]]
    """The lines of each file that a worker may lack. Loops roll only where their text is known."""

    def __call__(self, point: Point) -> tuple[Program, Sequence[object]]:
        for name, lines in self.sources.items():
            linecache.cache.setdefault(name, (0, None, lines, name))
        parameters, options = self.grid.split(point)
        passes = with_options(parse_passes(self.pipeline, _passes(self.others)), options)
        pipeline = ",".join(str(step.spec()) for step in passes)
        program = compile(self.kernel, pipeline, **self.others)
        if isinstance(program, PythonProgram):
            return program.launch(self.inputs, parameters, has_values=False)
        if isinstance(program, DynamicShapeProgram):
            return program.specialised(self.inputs), self.inputs
        return program, self.inputs


def _cells(function: Callable[..., Any] | None) -> dict[str, list[str]]:
    """The text of the file or the notebook's cells that define a kernel and its neighbours."""
    neighbours = map(inspect.unwrap, getattr(function, "__globals__", {}).values())
    files = {
        each.__code__.co_filename
        for each in (function, *neighbours)
        if inspect.isfunction(each) and each.__module__ == function.__module__
    }
    return {file: linecache.getlines(file) for file in files}


@contextmanager
def _sending_module_of(function: Callable[..., Any] | None) -> Generator[None]:
    """What the kernel uses from its own module is sent as code, and not by name."""
    pickler: Any = cloudpickle
    name = getattr(function, "__module__", "")
    is_by_name = name in sys.modules and name not in pickler.list_registry_pickle_by_value()
    if is_registered := is_by_name and not name.startswith("tilewright."):
        pickler.register_pickle_by_value(sys.modules[name])
    try:
        yield
    finally:
        if is_registered:
            pickler.unregister_pickle_by_value(sys.modules[name])
