"""Compares the values at a point of a sweep with those at the first point that runs."""

from collections.abc import Mapping, Sequence

from tilewright.hardware.numerics import Array
from tilewright.interpreter.arguments import Deferred
from tilewright.support.diagnostics import Location, TilewrightError
from tilewright.tools.checking.expected_values import Reference
from tilewright.tools.running.outputs import run_function
from tilewright.tools.tuning import worker
from tilewright.tools.tuning.worker import Point, Prepare


def describe_point(point: Point) -> str:
    return ", ".join(f"{name}={value}" for name, value in point.items())


class ValueCheck:
    """Points go by their positions in the grid. The tolerances are as for `--expect`."""

    def __init__(
        self, prepare: Prepare, points: Sequence[Point], rtol: float | None, atol: float | None
    ) -> None:
        self._prepare, self._points, self._tolerances = prepare, points, (rtol, atol)
        self.reference: int | None = None
        self._outputs: Mapping[str, Array] = {}
        self._verdicts: dict[int, list[str] | str] = {}

    def set_reference(self, position: int, outputs: Mapping[str, Array] | None) -> None:
        if outputs is not None:
            self.reference, self._outputs = position, outputs

    def is_settled(self, position: int) -> bool:
        """Whether it has a verdict, or can have none."""
        return self.reference in (None, position) or position in self._verdicts

    def verdict(self, position: int, title: str = "checking") -> list[str] | str:
        """How each output agrees, or else the reason why the point fails."""
        assert self.reference is not None
        label = f"the first point ({describe_point(self._points[self.reference])})"
        if position not in self._verdicts:
            try:
                self._verdicts[position] = self._compare(self._points[position], label, title)
            except TilewrightError as error:
                is_compared = (found := error.diagnostic).location == Location(label)
                reason = (
                    f"against {label}, {found.message}" if is_compared else worker.reason(found)
                )
                self._verdicts[position] = reason
        return self._verdicts[position]

    def _compare(self, point: Point, label: str, title: str) -> list[str]:
        with worker.quietly():
            program, given = self._prepare(point)
            arguments = [each.make() if isinstance(each, Deferred) else each for each in given]
            run = run_function(executable := program.executable(), arguments, title)
            if not self._outputs or not self._outputs.keys() <= run.outputs.keys():
                raise TilewrightError("there is no output that both write", Location(label))
            return [
                Reference(name, label, values).check(
                    run.outputs[name], *self._tolerances, executable, arguments
                )
                for name, values in self._outputs.items()
            ]
