"""`--check-passes`: translation validation by testing, one pass at a time.

The program runs before the pipeline and after each pass that changes the IR. Its results, arguments
and globals must keep every bit, unless the pass declares otherwise (`passes/rounding.py`). The
first trial is on the command's own arguments. If those leave outputs that would hide a difference,
such as NaNs, or hold random integers that may steer the program, variants of the random ones are
tried too. If no trial has anything to compare, the check fails.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from math import inf

import numpy as np
from xdsl.context import Context
from xdsl.dialects import memref
from xdsl.dialects.builtin import AnyFloat, ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.hints import isa
from xdsl.utils.type import get_element_type_or_self

from tilewright.dialects.fixed_arguments import fixed_value
from tilewright.interpreter import Executable
from tilewright.passes.pipeline import apply_pass
from tilewright.passes.rounding import ReorderingPass, RoundingPass
from tilewright.support.diagnostics import TilewrightError, handling, located, note
from tilewright.support.locations import location_of
from tilewright.tools.checking.reference_runs import (
    Outputs,
    float64_runs,
    further_draws,
    rounded_run,
)
from tilewright.tools.checking.tolerances import Tolerance, compare
from tilewright.tools.cli.command import say
from tilewright.tools.driver.entry import find_entry
from tilewright.tools.running.outputs import Run, execute, run_function
from tilewright.tools.running.random_data import Variant, variants

_UNCHANGED = "unchanged"
_FEW_ELEMENTS, _SMALL_SHARE = 8, 0.01
"""More misses than both of these are no rare rounding, and are worth no further reference runs."""


def check_passes(
    context: Context,
    module: ModuleOp,
    passes: Sequence[ModulePass],
    entry: str | None,
    arguments: Sequence[object],
    rtol: float | None,
    atol: float | None,
    random: Collection[int] = (),
) -> Run | None:
    """Applies the passes, and fails at the first that changes the values more than it declares.

    `random` holds the positions of the arguments that the user left to chance. Returns the run of
    the final program, if a check has taken one.
    """
    names = {op.sym_name.data for op in module.walk() if isinstance(op, memref.GlobalOp)}
    settings = _Settings(entry, (rtol, atol), names)
    trials: list[_Trial] = [first := _Trial(settings, Variant(arguments))]
    candidates: list[_Trial] | None = None
    for number, step in enumerate(passes, 1):
        before = module.clone()
        apply_pass(context, module, step)
        if _is_same_program(before, module):
            say(f"{step.name}: values {_UNCHANGED}")
            continue
        if candidates is None:
            # Only now, as a first pass that specialises the program fixes some arguments.
            others = variants(find_entry(module, entry), arguments, random)
            candidates = [_Trial(settings, variant) for variant in others]
        trials = [first, *(trial for trial in trials[1:] if trial.suits(module))]
        for trial in trials:
            trial.prepare(step, before)
        trials += list(_useful_trials(candidates, trials, step, before, module))
        verdicts = [trial.check(step, before, module, number == len(passes)) for trial in trials]
        with located(location_of(find_entry(module, entry)), f"cannot check '{step.name}': "):
            _require_values([trial.expected.outputs for trial in trials])
        verdict = next((found for found in verdicts[::-1] if found != _UNCHANGED), _UNCHANGED)
        count = f", on {len(trials)} sets of inputs" if len(trials) > 1 else ""
        say(f"{step.name}: values {verdict}{count}")
    return first.final_run


@dataclass(frozen=True)
class _Settings:
    entry: str | None
    tolerance: tuple[float | None, float | None]
    """The user's `rtol` and `atol`."""
    globals: Collection[str]
    """The program's own. One that a pass adds is that pass's scratch space."""

    def observes(self, name: str) -> bool:
        return not name.startswith("@") or name[1:] in self.globals


@dataclass(frozen=True)
class _Expected:
    """What a pass's outputs are held to."""

    outputs: Outputs
    tolerances: Mapping[str, Tolerance] = field(default_factory=dict[str, Tolerance])
    """An output that has none must keep every bit."""
    description: str = ""
    draws: Iterator[Mapping[str, Tolerance]] | None = None
    """The tolerances after each further reference run."""

    def settled(self, outputs: Outputs) -> "_Expected":
        """After as many further runs as it takes to account for a few elements that miss."""
        found = self
        while self.draws and found._misses_few(outputs) and (drawn := next(self.draws, None)):
            found = replace(found, tolerances=drawn)
        return found

    def _misses_few(self, outputs: Outputs) -> bool:
        shares = [
            compare(values, self.outputs[name].values, tolerance).wrong
            / max(_FEW_ELEMENTS, _SMALL_SHARE * values.size)
            for name, tolerance in self.tolerances.items()
            if name in outputs
            and (values := outputs[name].values).shape == self.outputs[name].values.shape
        ]
        return 0 < max(shares, default=0) <= 1


class _Trial:
    """Follows one set of arguments through the pipeline."""

    def __init__(self, settings: _Settings, variant: Variant) -> None:
        self._settings, self._entry = settings, settings.entry
        self.variant, self._arguments = variant, variant.arguments
        self._baseline: Outputs | None = None
        """The outputs before the pipeline, or after the last pass that declared a change."""
        self.expected = _Expected({})
        self.final_run: Run | None = None

    def suits(self, module: ModuleOp) -> bool:
        """False once the program is specialised for other sizes."""
        fixed = map(fixed_value, find_entry(module, self._entry).args)
        pairs = zip(fixed, self._arguments, strict=False)
        return all(value is None or value == given for value, given in pairs)

    def prepare(self, step: ModulePass, before: ModuleOp) -> None:
        """Works out what the outputs should be after this pass."""
        function = find_entry(before, self._entry)
        with self._quiet():
            if isinstance(step, RoundingPass) and (roundings := step.roundings(before)):
                formats = dict.fromkeys(filter(None, (each.operand_format for each in roundings)))
                rounded = f"operands rounded to {' and '.join(formats)}, and " if formats else ""
                run = rounded_run(function, self._arguments, roundings)
                draws = further_draws(function, self._arguments, roundings, *run)
                self.expected = _Expected(*run, f" of a run with {rounded}sums kept wide", draws)
                return
            if self._baseline is None:
                self._baseline = execute(function, self._arguments, "running before the passes")
        self.expected = _Expected(self._baseline)

    def check(self, step: ModulePass, before: ModuleOp, after: ModuleOp, is_last: bool) -> str:
        """Fails, or says how close the outputs are."""
        expected, inputs = self.expected, self.variant.description
        with self._quiet():
            judged = outputs = self._run_after(step, after, is_last)
            if isinstance(step, ReorderingPass) and not _are_identical(outputs, expected.outputs):
                expected, judged = self._reordered(step, before, after, outputs)
            if self._settings.tolerance[1] is None:  # The user's `atol` would replace theirs.
                expected = expected.settled(judged)
        if isinstance(step, ReorderingPass) or expected.description:
            self._baseline = outputs
        subject = f"the pass '{step.name}' changes the values{inputs}: "
        with located(location_of(find_entry(after, self._entry)), subject):
            return self._judge(judged, expected)

    def _quiet(self) -> AbstractContextManager[object]:
        """A warning about inputs that the user never sees would only mislead."""
        return handling(lambda _: None) if self.variant.description else nullcontext()

    def _reordered(
        self, step: ModulePass, before: ModuleOp, after: ModuleOp, found: Outputs
    ) -> tuple[_Expected, Outputs]:
        # In f64, a new rounding would not show.
        if (narrow := _fewest_float_bits(after)) < _fewest_float_bits(before):
            raise TilewrightError(
                f"the pass '{step.name}' changes the values: it brings in {narrow}-bit floats, "
                "expected it only to reorder",
                location_of(find_entry(after, self._entry)),
            )
        if runs := float64_runs(before, after, self._entry, self._arguments):
            expected, found, tolerances = runs
            description = " when both programs compute in f64"
            return _Expected(expected, tolerances, description), found
        expected = self.expected.outputs
        program = Executable(find_entry(before, self._entry))
        usual = {
            name: Tolerance.default(output.element_type, output.values, program)
            for name, output in expected.items()
            if output.was_written
        }
        return _Expected(expected, usual), found

    def _run_after(self, step: ModulePass, after: ModuleOp, is_last: bool) -> Outputs:
        try:
            program = Executable(find_entry(after, self._entry))
            title = f"running after {step.name}"
            run = partial(run_function, program, self._arguments, title, is_bit_exact=True)
            # It is tried as a final program, which it is if the later passes change nothing.
            try:
                self.final_run = found = run()
            except TilewrightError:
                if is_last:
                    raise
                self.final_run, found = None, run(is_intermediate=True)
        except TilewrightError as error:
            blame = f"the program ran before the pass '{step.name}'{self.variant.description}"
            error.add_context(notes=[note(blame, error.diagnostic.location)])
            raise
        return found.outputs | found.globals

    def _judge(self, outputs: Outputs, expected: _Expected) -> str:
        shapes, wanted = (
            {name: shape for name, shape in _shapes(each).items() if self._settings.observes(name)}
            for each in (outputs, expected.outputs)
        )
        if shapes != wanted:
            raise TilewrightError(f"the outputs are {shapes}, expected {wanted}")
        used: list[Tolerance] = []
        unchecked: list[str] = []
        for name in shapes:
            output, declared = outputs[name], expected.tolerances.get(name)
            tolerance = (declared or Tolerance()).overridden(
                *self._settings.tolerance, output.values
            )
            is_strict = declared is None and not any(self._settings.tolerance)
            result = compare(output.values, expected.outputs[name].values, tolerance, is_strict)
            if result.wrong:
                limit = f" by more than {tolerance}{expected.description}" if declared else ""
                raise TilewrightError(
                    f"{result.wrong} of the {output.values.size} elements of {name} differ{limit}; "
                    f"{result.worst}"
                )
            if result.admits_zeros:
                unchecked.append(f"{name} {tolerance.too_wide()}; {result.worst}")
            if result.worst or declared:
                used.append(tolerance)
        # One output among others may well be mere rounding noise, as a residual is.
        written = sum(outputs[name].was_written for name in shapes)
        if unchecked and (any(self._settings.tolerance) or len(unchecked) == written):
            raise TilewrightError(unchecked[0])
        if not used:
            return _UNCHANGED
        return f"within {max(used, key=lambda found: np.mean(found.atol))}{expected.description}"


def _useful_trials(
    candidates: list[_Trial],
    trials: Sequence[_Trial],
    step: ModulePass,
    before: ModuleOp,
    after: ModuleOp,
) -> Iterator[_Trial]:
    """Takes from `candidates` those that would show more than `trials` do."""
    fewest = (
        min(_uninformative_elements(trial.expected.outputs) for trial in trials)
        if candidates
        else 0
    )
    needs_integers = len(trials) == 1
    while candidates and (fewest or (needs_integers and candidates[0].variant.changes_integers)):
        trial = candidates.pop(0)
        try:
            trial.prepare(step, before)
        except TilewrightError:
            continue  # The program does not take such inputs: an index out of bounds, say.
        count = _uninformative_elements(trial.expected.outputs)
        if trial.suits(after) and (
            count < fewest or (needs_integers and trial.variant.changes_integers)
        ):
            fewest, needs_integers = min(fewest, count), False
            yield trial


def _uninformative_elements(outputs: Outputs) -> float:
    """How many could hide a wrong computation: those not finite, or of a constant output."""
    written = [output.values for output in outputs.values() if output.was_written]
    count = 0 if written else inf
    for values in written:
        finite = values[np.isfinite(values)]
        is_constant = not finite.any() or (finite.size > 1 and finite.min() == finite.max())
        count += 2 * (values.size - finite.size) + is_constant * finite.size
    return count


def _require_values(runs: Sequence[Outputs]) -> None:
    written = [(name, o.values) for run in runs for name, o in run.items() if o.was_written]
    if not any(values.size for _, values in written):
        raise TilewrightError(
            "the run returns nothing and writes no argument or global, expected values to compare"
        )
    is_any_finite = any(np.isfinite(values).any() for _, values in written)
    with_numbers = {name for name, values in written if not np.isnan(values).all()}
    for name, values in written:
        if values.size and not (is_any_finite and name in with_numbers):
            raise TilewrightError(
                f"{name} has no finite element to compare, expected an --input that gives it some"
            )


def _fewest_float_bits(module: ModuleOp) -> int:
    values = (value for op in module.walk() for value in (*op.operands, *op.results))
    types = {get_element_type_or_self(value.type) for value in values}
    return min((found.bitwidth for found in types if isa(found, AnyFloat)), default=64)


def _is_same_program(before: ModuleOp, after: ModuleOp) -> bool:
    # xDSL's comparison leaves out the types of results.
    return before.is_structurally_equivalent(after) and all(
        old.result_types == new.result_types
        for old, new in zip(before.walk(), after.walk(), strict=True)
    )


def _are_identical(outputs: Outputs, reference: Outputs) -> bool:
    return _shapes(outputs) == _shapes(reference) and not any(
        compare(output.values, reference[name].values, Tolerance(), is_strict=True).wrong
        for name, output in outputs.items()
    )


def _shapes(outputs: Outputs) -> dict[str, list[int]]:
    return {name: list(output.values.shape) for name, output in outputs.items()}
