"""Writes output files whole or not at all."""

import os
import shutil
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from tilewright.support.diagnostics import Location, TilewrightError


def is_same_file(path: str, other: str) -> bool:
    return os.path.realpath(path) == os.path.realpath(other)


@contextmanager
def replacing(path: str) -> Generator[BinaryIO]:
    """A stream whose contents replace the file at `path` once the block has ended well."""
    try:
        if Path(path).exists() and not Path(path).is_file():
            # A device or a pipe must be written to, not replaced.
            with open(path, "wb") as stream:
                yield stream
            return
        target = Path(os.path.realpath(path))
        draft = target.with_name(f".tilewright-{os.urandom(6).hex()}")
        try:
            with open(draft, "xb") as stream:
                yield stream
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except BrokenPipeError:
        pass  # The reader has what it wanted.
    except OSError as error:
        raise TilewrightError(f"cannot write it: {error.strerror}", Location(path)) from None
