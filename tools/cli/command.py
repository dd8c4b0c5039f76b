"""What the three commands share: exit statuses, and how failures are shown."""

import argparse
import os
import sys
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import IO, AnyStr, NoReturn

from tilewright.support.diagnostics import TilewrightError, printable
from tilewright.tools.formats.writing import guarding_files

_FAILED, _BAD_USAGE, _INTERRUPTED = 1, 2, 130


class CommandParser(argparse.ArgumentParser):
    def __init__(self, name: str, description: str) -> None:
        super().__init__(
            name,
            description=description,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        self.add_argument("-v", "--version", action=_Version, nargs=0, help="show the version")

    def print_help(self, file: object = None) -> None:
        write_text(self.format_help())

    def error(self, message: str) -> NoReturn:
        self.exit(_BAD_USAGE, f"{self.prog}: error: {printable(message)} (see --help)\n")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        say(f"{parser.prog} {version('tilewright')} (xDSL {version('xdsl')})")
        parser.exit()


def run_command(body: Callable[[Sequence[str]], None], argv: Sequence[str] | None) -> int:
    """Runs a command, and returns its exit status."""
    try:
        try:
            with guarding_files():
                body(sys.argv[1:] if argv is None else argv)
        finally:
            write_text("")
    except TilewrightError as error:
        print(error, file=sys.stderr)
        return _FAILED
    except MemoryError:
        print(TilewrightError("ran out of memory"), file=sys.stderr)
        return _FAILED
    except RecursionError:
        print(TilewrightError("the program nests too deeply"), file=sys.stderr)
        return _FAILED
    except KeyboardInterrupt:
        return _INTERRUPTED
    return 0


def write_text(text: str) -> None:
    """Writes to stdout. If its reader has gone, the command carries on without it."""
    _write(sys.stdout, text)


def write_bytes(data: bytes) -> None:
    _write(sys.stdout.buffer, data)


def _write(stream: IO[AnyStr], data: AnyStr) -> None:
    try:
        stream.write(data)
        stream.flush()
    except OSError as error:
        # Otherwise Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise TilewrightError(f"cannot write to stdout: {error.strerror}") from None


_reports_to_stderr = ContextVar("reports_to_stderr", default=False)


def say(line: str) -> None:
    """Prints a line of a report, which may hold users' text."""
    _write(sys.stderr if _reports_to_stderr.get() else sys.stdout, printable(line) + "\n")


@contextmanager
def reserving_stdout(is_reserved: bool) -> Generator[None]:
    """Sends reports to stderr, so that a program can read stdout."""
    token = _reports_to_stderr.set(is_reserved)
    try:
        yield
    finally:
        _reports_to_stderr.reset(token)
