"""`--check-passes`: runs a program before a pipeline and after each of its passes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tilewright.support.diagnostics import TilewrightError, located, note
from tilewright.support.locations import location_of
from tilewright.tools.api import find_entry
from tilewright.tools.command import say
from tilewright.tools.comparison import Tolerance, compare
from tilewright.tools.outcomes import Output, execute
from tilewright.tools.pipelines import apply_pass


def check_passes(
    context: Context,
    module: ModuleOp,
    passes: Sequence[ModulePass],
    entry: str | None,
    arguments: Sequence[object],
    tolerance: Tolerance,
) -> Mapping[str, Output]:
    """Applies the passes, fails at the first that changes the values, and returns the last's."""
    reference = outputs = execute(find_entry(module, entry), arguments, "running before the passes")
    for step in passes:
        apply_pass(context, module, step)
        try:
            function = find_entry(module, entry)
            outputs = execute(function, arguments, f"running after {step.name}")
        except TilewrightError as error:
            found = error.diagnostic
            blame = note(f"the program ran before the pass '{step.name}'", found.location)
            error.diagnostics = (replace(found, notes=(*found.notes, blame)),)
            raise
        with located(location_of(function), f"the pass '{step.name}' changes the values: "):
            is_exact = _check_same(outputs, reference, tolerance)
        say(f"{step.name}: values {'unchanged' if is_exact else f'within {tolerance}'}")
    return outputs


def _check_same(
    outputs: Mapping[str, Output], reference: Mapping[str, Output], tolerance: Tolerance
) -> bool:
    """Returns whether the values are not only close, but equal."""
    if _shapes(outputs) != _shapes(reference):
        raise TilewrightError(f"the outputs are {_shapes(outputs)}, expected {_shapes(reference)}")
    is_exact = True
    for name, output in outputs.items():
        result = compare(output.values, reference[name].values, tolerance)
        if result.wrong:
            raise TilewrightError(
                f"{result.wrong} of the {output.values.size} elements of {name} differ; "
                f"{result.worst}"
            )
        is_exact &= result.worst is None
    return is_exact


def _shapes(outputs: Mapping[str, Output]) -> dict[str, list[int]]:
    return {name: list(output.values.shape) for name, output in outputs.items()}
