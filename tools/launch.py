"""The entry points of the commands. Each imports only what its own command needs."""

import gc
from importlib import import_module


def _launch(command: str) -> int:
    # IR is a large web of objects that all stay alive. Python's default of looking for garbage
    # after every 700 new ones costs a fifth of start-up and of parsing, and finds none.
    gc.set_threshold(200_000)
    status = import_module(f"tilewright.tools.{command}").main()
    gc.freeze()  # Nor is it worth collecting at exit.
    return status


def opt() -> int:
    return _launch("opt")


def pack() -> int:
    return _launch("pack")


def run() -> int:
    return _launch("run")
