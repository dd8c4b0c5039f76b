"""The limit on what a timed run follows one by one."""

from tilewright.support.diagnostics import Location, TilewrightError
from tilewright.support.limits import MAX_FOLLOWED_INSTRUCTIONS, MAX_TIMED_INSTRUCTIONS


class Budget:
    """It binds only a run that is too long to follow in full."""

    def __init__(self, instructions: int = 0, location: Location | None = None) -> None:
        self.is_binding = instructions > MAX_TIMED_INSTRUCTIONS
        self._instructions, self._location, self._spent = instructions, location, 0

    def spend(self, count: int = 1) -> None:
        """On instructions, or on a loop's iterations."""
        self._spent += count
        if self.is_binding and self._spent > MAX_FOLLOWED_INSTRUCTIONS:
            raise TilewrightError(
                "the function "
                * bool(self._location)
                + f"runs up to {self._instructions:,} instructions, expected at most "
                f"{MAX_TIMED_INSTRUCTIONS:,}, or loops so regular that at most "
                f"{MAX_FOLLOWED_INSTRUCTIONS:,} are left to follow one by one",
                self._location,
            )
