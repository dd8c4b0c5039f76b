"""The half-written output files of this process, which a command removes however it ends.

A signal's handler needs this before anything else is imported, so it imports little.
"""

import os

_DRAFTS: set[str] = set()


def new_draft(folder: str) -> str:
    """Makes an empty file."""
    path = os.path.join(folder, f".tilewright-{os.urandom(6).hex()}")
    _DRAFTS.add(path)  # First, since a signal may come at any moment.
    open(path, "xb").close()
    return path


def remove_drafts() -> None:
    for path in filter(os.path.exists, _DRAFTS):
        os.unlink(path)
