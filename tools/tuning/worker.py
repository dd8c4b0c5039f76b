"""What a sweep's workers run. They need Tilewright, but not the file that the kernel is in."""

import gc
import marshal
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from io import BytesIO
from pathlib import Path
from threading import Lock
from types import CodeType
from typing import Any, NamedTuple, TypeAlias

import cloudpickle  # pyright: ignore[reportMissingTypeStubs]

from tilewright.hardware.numerics import Array
from tilewright.interpreter.options import RunOptions, running_with
from tilewright.interpreter.profile import Profile
from tilewright.support.diagnostics import Diagnostic, Severity, TilewrightError, handling
from tilewright.support.exceptions import describe_exception, failing_as
from tilewright.tools.kernels.simulation import simulate
from tilewright.tools.running.outputs import run_function
from tilewright.tools.running.programs import Program

Point: TypeAlias = Mapping[str, Any]
Prepare: TypeAlias = Callable[[Point], tuple[Program, Sequence[object]]]
"""Gives the program for a point, after its passes, and the arguments to run it on."""

_ONE_AT_A_TIME = Lock()
"""Loading a kernel changes the process's imports for a while, so its threads must take turns."""
_kept = b""
"""The job of the tasks that bring none."""


class NoJobError(Exception):
    """A task has brought no job to a worker that has kept none."""


class Timing(NamedTuple):
    profile: Profile | None
    error: str | None = None
    warnings: Sequence[Diagnostic] = ()


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        # cloudpickle drops the name of a function's file, which locations and rerolling need.
        if isinstance(obj, CodeType):
            return marshal.loads, (marshal.dumps(obj),)
        return super().reducer_override(obj)  # pyright: ignore[reportUnknownMemberType, reportUnknownVariableType]


def pack(value: object) -> bytes:
    """Functions go with their code, whatever the executor itself can send."""
    with failing_as("the kernel and its arguments cannot be sent to the workers"):
        _Pickler(packed := BytesIO()).dump(value)  # pyright: ignore[reportUnknownMemberType]
    return packed.getvalue()


def keep(job: bytes) -> None:
    """For our own workers, whose collector need not look again at what is loaded by now."""
    global _kept
    _unpack(_kept := job)
    gc.freeze()
    gc.enable()


def keep_and_time(job: bytes, point: bytes, options: RunOptions) -> Timing:
    keep(job)
    return timing(b"", point, options)


@lru_cache(maxsize=2)
def _unpack(packed: bytes) -> Any:
    """Only what `pack` has made for this sweep. The kernel's helpers may import `nki`."""
    with simulate():
        return cloudpickle.loads(packed)


def timing(job: bytes, point: bytes, options: RunOptions) -> Timing:
    if not job and not _kept:
        raise NoJobError
    with _ONE_AT_A_TIME, running_with(*options):
        return timing_at(_unpack(job or _kept), _unpack(point))


def timing_at(prepare: Prepare, point: Point) -> Timing:
    with quietly() as warnings:
        try:
            profile = profile_at(prepare, point)
        except TilewrightError as error:
            return Timing(None, reason(error.diagnostic))
        except Exception as failure:
            return Timing(None, describe_exception(failure))
    return Timing(replace(profile, events=tuple, overview=None), None, warnings)


def result_of(future: Future[Timing]) -> Timing:
    try:
        return future.result()
    except Exception as failure:  # A worker that has died, or cannot import the kernel.
        return Timing(None, describe_exception(failure))


def packed_outputs(job: bytes, point: bytes, options: RunOptions) -> dict[str, Array] | None:
    with _ONE_AT_A_TIME, running_with(*options):
        return outputs_if_any(_unpack(job), _unpack(point))


def outputs_if_any(prepare: Prepare, point: Point) -> dict[str, Array] | None:
    """None if the point fails. It draws no bar, since the sweep's own is on the terminal."""
    with suppress(Exception):  # Its row will say why.
        return outputs_at(prepare, point, title="")


def profile_at(prepare: Prepare, point: Point) -> Profile:
    program, arguments = prepare(point)
    try:
        return program.profile(*arguments, values=False)
    except TilewrightError:  # Its values may decide which instructions run.
        return program.profile(*arguments)


def outputs_at(prepare: Prepare, point: Point, title: str = "checking") -> dict[str, Array]:
    with quietly():
        program, arguments = prepare(point)
        outputs = run_function(program.executable(), arguments, title).outputs
    return {name: output.values for name, output in outputs.items() if output.was_written}


def reason(diagnostic: Diagnostic) -> str:
    at = diagnostic.location
    return (f"{Path(at.file).name}:{at.line}: " if at and at.line else "") + diagnostic.message


@contextmanager
def quietly() -> Generator[list[Diagnostic]]:
    """Keeps the block's warnings, and drops its remarks."""
    warnings: list[Diagnostic] = []

    def collect(diagnostic: Diagnostic) -> None:
        if diagnostic.severity is Severity.WARNING and diagnostic not in warnings:
            warnings.append(diagnostic)

    with handling(collect):
        yield warnings
