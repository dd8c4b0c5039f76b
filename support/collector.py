"""Python's cyclic garbage collector."""

import gc
from collections.abc import Generator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Generator[None]:
    """For work that makes many small objects and keeps them: each pass would only revisit them."""
    # Only whoever pauses it restarts it, so no order of two threads leaves it paused.
    if was_enabled := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
