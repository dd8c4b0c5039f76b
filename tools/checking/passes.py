"""`--check-passes`: runs a program before a pipeline and after each of its passes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.passes.pipeline import apply_pass
from tilewright.passes.rounding import ReorderingPass, RoundingPass
from tilewright.support.diagnostics import TilewrightError, located, note
from tilewright.support.locations import location_of
from tilewright.tools.checking.tolerances import Tolerance, compare
from tilewright.tools.checking.wide_runs import float64_runs, rounded_run
from tilewright.tools.cli.command import say
from tilewright.tools.driver.entry import find_entry
from tilewright.tools.running.outputs import Output, Run, execute, run_function

_UNCHANGED = "unchanged"


@dataclass(frozen=True)
class _Standard:
    """What a pass's outputs are held to."""

    outputs: Mapping[str, Output]
    tolerances: Mapping[str, Tolerance] = field(default_factory=dict[str, Tolerance])
    """An output that has none must keep every bit."""
    description: str = ""


def check_passes(
    context: Context,
    module: ModuleOp,
    passes: Sequence[ModulePass],
    entry: str | None,
    arguments: Sequence[object],
    rtol: float | None,
    atol: float | None,
) -> Run | None:
    """Applies the passes, and fails at the first that changes the values more than it declares.

    Returns the run of the final program, if checking the last pass took one.
    """
    checker = _Checker(entry, arguments, rtol, atol)
    for number, step in enumerate(passes, 1):
        before = module.clone()
        apply_pass(context, module, step)
        if _is_same_program(before, module):
            verdict = _UNCHANGED
        else:
            verdict = checker.check(step, before, module, is_last=number == len(passes))
        say(f"{step.name}: values {verdict}")
    return checker.final_run


class _Checker:
    def __init__(
        self, entry: str | None, arguments: Sequence[object], rtol: float | None, atol: float | None
    ) -> None:
        self._entry, self._arguments, self._given = entry, arguments, (rtol, atol)
        self._reference: Mapping[str, Output] | None = None
        """The outputs before the pipeline, or after the last pass that declared a change."""
        self.final_run: Run | None = None

    def check(self, step: ModulePass, before: ModuleOp, after: ModuleOp, is_last: bool) -> str:
        standard = self._rounded(step, before) or self._unchanged(before)
        judged = outputs = self._run_after(step, after, is_last)
        if isinstance(step, ReorderingPass) and not _are_identical(outputs, standard.outputs):
            standard, judged = self._reordered(before, after, standard.outputs, outputs)
        if isinstance(step, ReorderingPass) or standard.description:
            self._reference = outputs
        subject = f"the pass '{step.name}' changes the values: "
        with located(location_of(find_entry(after, self._entry)), subject):
            return self._judge(judged, standard)

    def _unchanged(self, before: ModuleOp) -> _Standard:
        if self._reference is None:
            function = find_entry(before, self._entry)
            self._reference = execute(function, self._arguments, "running before the passes")
        return _Standard(self._reference)

    def _rounded(self, step: ModulePass, before: ModuleOp) -> _Standard | None:
        if not isinstance(step, RoundingPass) or not (roundings := step.roundings(before)):
            return None
        formats = dict.fromkeys(filter(None, (found.operand_format for found in roundings)))
        rounded = f"operands rounded to {' and '.join(formats)}, and " if formats else ""
        run = rounded_run(find_entry(before, self._entry), self._arguments, roundings)
        return _Standard(*run, f" of a run with {rounded}sums kept wide")

    def _reordered(
        self,
        before: ModuleOp,
        after: ModuleOp,
        expected: Mapping[str, Output],
        found: Mapping[str, Output],
    ) -> tuple[_Standard, Mapping[str, Output]]:
        if runs := float64_runs(before, after, self._entry, self._arguments):
            expected, found, tolerances = runs
            return _Standard(expected, tolerances, " when both programs compute in f64"), found
        usual = {name: Tolerance.default(o.element_type, o.values) for name, o in expected.items()}
        return _Standard(expected, usual), found

    def _run_after(self, step: ModulePass, module: ModuleOp, is_last: bool) -> Mapping[str, Output]:
        try:
            function = find_entry(module, self._entry)
            title = f"running after {step.name}"
            if not is_last:
                return execute(function, self._arguments, title)
            self.final_run = run_function(function, self._arguments, title)
            return self.final_run.outputs
        except TilewrightError as error:
            blame = f"the program ran before the pass '{step.name}'"
            error.add_context(notes=[note(blame, error.diagnostic.location)])
            raise

    def _judge(self, outputs: Mapping[str, Output], standard: _Standard) -> str:
        """Fails, or says how close the outputs are."""
        if (shapes := _shapes(outputs)) != (expected := _shapes(standard.outputs)):
            raise TilewrightError(f"the outputs are {shapes}, expected {expected}")
        used: list[Tolerance] = []
        for name, output in outputs.items():
            declared = standard.tolerances.get(name)
            tolerance = (declared or Tolerance()).overridden(*self._given)
            is_strict = declared is None and tolerance == Tolerance()
            result = compare(output.values, standard.outputs[name].values, tolerance, is_strict)
            if result.wrong:
                limit = f" by more than {tolerance}{standard.description}" if declared else ""
                raise TilewrightError(
                    f"{result.wrong} of the {output.values.size} elements of {name} differ{limit}; "
                    f"{result.worst}"
                )
            if result.worst or (declared and output.was_written):
                used.append(tolerance)
        if not used:
            return _UNCHANGED
        widest = Tolerance(max(found.rtol for found in used), max(found.atol for found in used))
        return f"within {widest}{standard.description}"


def _is_same_program(before: ModuleOp, after: ModuleOp) -> bool:
    # xDSL's comparison leaves out the types of results.
    return before.is_structurally_equivalent(after) and all(
        old.result_types == new.result_types
        for old, new in zip(before.walk(), after.walk(), strict=True)
    )


def _are_identical(outputs: Mapping[str, Output], reference: Mapping[str, Output]) -> bool:
    return _shapes(outputs) == _shapes(reference) and not any(
        compare(output.values, reference[name].values, Tolerance(), is_strict=True).wrong
        for name, output in outputs.items()
    )


def _shapes(outputs: Mapping[str, Output]) -> dict[str, list[int]]:
    return {name: list(output.values.shape) for name, output in outputs.items()}
