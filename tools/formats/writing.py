"""The rule that keeps users' files: no output replaces a file that was read, or another output.

A command runs inside `guarding_files`. It declares its outputs before it works, and each file that
it goes on to read is compared with them, by device and inode, so that no path or link hides one.
Our own readers say what they read. Users' Python does not, so an audit hook sees what it opens.
Outputs are written to drafts, which are renamed only once the whole command has succeeded.
"""

import io
import os
import shutil
import stat
import sys
from collections.abc import Generator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any, BinaryIO

from tilewright.support.diagnostics import Location, TilewrightError
from tilewright.support.drafts import new_draft

_STORED = (stat.S_IFREG, stat.S_IFDIR)
_STREAMS = ("/dev/std", "/dev/fd/", "/proc/self/fd/")
"""Paths that name an open stream, which the shell may have led to a file."""


@dataclass
class _Files:
    outputs: dict[object, str] = field(default_factory=dict[object, str])
    """The flag that writes each, by its identity."""
    read: dict[object, str] = field(default_factory=dict[object, str])
    """The path of each, by its identity."""
    drafts: dict[str, Path] = field(default_factory=dict[str, Path])
    rewritten: object = None

    def check(self) -> None:
        for file in (self.outputs.keys() & self.read.keys()) - {None, self.rewritten}:
            message = f"the output would replace this input; give {self.outputs[file]} another file"
            raise TilewrightError(message, Location(self.read[file]))


_files = ContextVar[_Files | None]("files", default=None)


def _identity(path: str | int) -> object:
    """None for a device or a pipe, which holds nothing to lose."""
    try:
        found = os.stat(path)
    except OSError:
        return None if isinstance(path, int) else os.path.realpath(path)
    return (found.st_dev, found.st_ino) if stat.S_IFMT(found.st_mode) in _STORED else None


@contextmanager
def guarding_files() -> Generator[None]:
    token = _files.set(files := _Files())
    try:
        yield
        files.check()  # Users' Python may have caught the error.
        for path, draft in files.drafts.items():
            with _writing(path):
                draft.replace(os.path.realpath(path))
    finally:
        _files.reset(token)
        for draft in files.drafts.values():
            draft.unlink(missing_ok=True)


def declare_outputs(
    paths: dict[str, str | None], rewritten: str | None = None, runs_python: bool = False
) -> None:
    """Takes each flag's file, if it has one. `rewritten` is IR that may be replaced in place."""
    files = _files.get()
    assert files is not None
    files.rewritten = rewritten and _identity(rewritten)
    redirected = {_identity(1): "stdout", _identity(2): "stderr"}
    for flag, path in paths.items():
        if path is None or (file := _identity(path)) is None:
            continue
        if other := files.outputs.get(file) or (not _is_stream(path) and redirected.get(file)):
            message = f"both {other} and {flag} would write it, expected a file for each"
            raise TilewrightError(message, Location(path))
        files.outputs[file] = flag
        if not _is_stream(path):
            with _writing(path):  # What could not be written in the end fails now.
                _draft(path).unlink()
                if os.path.exists(target := os.path.realpath(path)):
                    os.close(os.open(target, os.O_WRONLY))
    if any(map(os.path.exists, filter(None, paths.values()))):
        if runs_python:
            watch_python()
        for module in list(sys.modules.values()):
            if isinstance(path := getattr(module, "__dict__", {}).get("__file__"), str):
                note_read(path)
    files.check()


def note_read(path: str) -> None:
    """Refuses a file that is also an output. `-` is stdin."""
    if (files := _files.get()) is not None:
        files.read.setdefault(_identity(0 if path == "-" else path), path)
        files.check()


@cache
def watch_python() -> None:
    """From now on, whatever Python opens counts as read. That slows a trace by a tenth."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not (isinstance(arguments[0], int) or arguments[2] & os.O_WRONLY):
            path = os.fsdecode(arguments[0])
            with suppress(ValueError):
                path = source_from_cache(path)  # An import may read only the bytecode.
            if os.path.isfile(path):
                note_read(path)

    sys.addaudithook(hook)


@contextmanager
def replacing(path: str) -> Generator[BinaryIO]:
    """A stream whose contents replace the file at `path` once the command has ended well."""
    if (files := _files.get()) is None:
        with guarding_files(), replacing(path) as stream:
            yield stream
        return
    with _writing(path):
        if _is_stream(path):
            yield (held := io.BytesIO())
            with open(path, "ab") as stream:
                stream.write(held.getbuffer())
            return
        files.drafts[path] = draft = _draft(path)
        with open(draft, "wb") as stream:
            yield stream
        if os.path.exists(path):
            shutil.copymode(path, draft)


def _is_stream(path: str) -> bool:
    """Whether it must be written to, and not replaced."""
    return path.startswith(_STREAMS) or _identity(path) is None


def _draft(path: str) -> Path:
    return Path(new_draft(os.path.dirname(os.path.realpath(path))))


@contextmanager
def _writing(path: str) -> Generator[None]:
    try:
        yield
    except BrokenPipeError:
        pass  # The reader has what it wanted.
    except OSError as error:
        raise TilewrightError(f"cannot write it: {error.strerror}", Location(path)) from None
