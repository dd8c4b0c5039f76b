"""Functions that can stop part-way. Compiled steps are no generators, so each gets a thread."""

from collections.abc import Callable
from contextvars import copy_context
from threading import Semaphore, Thread


class _Cancelled(BaseException):
    pass


class Coroutine:
    """Only one of it and its caller runs at a time, so the order of events is always the same."""

    def __init__(self, function: Callable[[], object]) -> None:
        self.is_done = False
        self._function = function
        self._resumed, self._stopped = Semaphore(0), Semaphore(0)
        self._is_cancelled = False
        self._failure: Exception | None = None
        Thread(target=copy_context().run, args=[self._main], daemon=True).start()

    def resume(self) -> None:
        """Runs the function until it suspends itself, returns or raises."""
        self._resumed.release()
        self._stopped.acquire()
        if self._failure is not None:
            raise self._failure

    def suspend(self) -> None:
        """Called by the function."""
        self._stopped.release()
        self._await_turn()

    def cancel(self) -> None:
        self._is_cancelled = True
        self._resumed.release()

    def _await_turn(self) -> None:
        self._resumed.acquire()
        if self._is_cancelled:
            raise _Cancelled

    def _main(self) -> None:
        try:
            self._await_turn()
            self._function()
        except _Cancelled:
            pass
        except Exception as error:
            self._failure = error
        finally:
            self.is_done = True
            self._stopped.release()
