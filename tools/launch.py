"""The entry points of the commands. Each imports only what its own command needs."""

import gc
import os
import signal
import sys
from importlib import import_module
from types import FrameType

from tilewright.support.drafts import remove_drafts

_INTERRUPTED = 128 + signal.SIGINT
_ENDING_SIGNALS = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]


def _interrupt(number: int, frame: FrameType | None) -> None:
    """An import turns KeyboardInterrupt into other errors, or prints it and carries on."""
    while frame is not None:
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            remove_drafts()
            os._exit(_INTERRUPTED)
        frame = frame.f_back
    raise KeyboardInterrupt


def _terminate(number: int, frame: FrameType | None) -> None:
    remove_drafts()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


def _launch(command: str) -> int:
    try:
        # A job in the background goes on ignoring Ctrl-C, and one under `nohup` a hang-up.
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, _interrupt)
        for number in _ENDING_SIGNALS:
            if signal.getsignal(number) is signal.SIG_DFL:
                signal.signal(number, _terminate)
        for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
            if getattr(sys, name) is None:  # The caller has closed it.
                setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_RDWR), mode))
        # IR is a large web of objects that all stay alive. Python's default of looking for garbage
        # after every 700 new ones costs a fifth of start-up and of parsing, and finds none.
        gc.set_threshold(200_000)
        return import_module(f"tilewright.tools.{command}").main()
    except KeyboardInterrupt:
        return _INTERRUPTED
    finally:
        remove_drafts()
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        gc.freeze()  # Nor is it worth collecting at exit.


def opt() -> int:
    return _launch("opt")


def pack() -> int:
    return _launch("pack")


def run() -> int:
    return _launch("run")
