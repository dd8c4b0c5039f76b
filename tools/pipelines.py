"""Reads a pipeline's text, and applies its passes."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Literal, get_args, get_origin, get_type_hints

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import ArgSpec, parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError

from tilewright.dialects.verification import verify
from tilewright.passes.pipeline import expand
from tilewright.support.diagnostics import TilewrightError, located, one_of, suggestion
from tilewright.support.locations import location_of

Passes = Mapping[str, Callable[[], type[ModulePass]]]


def parse_passes(text: str, available: Passes) -> list[ModulePass]:
    """The passes of `a,b{option=value}`, with named pipelines expanded into their stages."""
    try:
        specs = list(parse_pipeline(text))
    except ArgSpecParseError as error:
        reason = str(error).splitlines()[-1].strip()
        raise TilewrightError(f"cannot read the pipeline '{text}': {reason}") from None
    return list(expand(_instantiate(spec, available) for spec in specs))


def _instantiate(spec: ArgSpec, available: Passes) -> ModulePass:
    if spec.name not in available:
        raise TilewrightError(f"there is no pass '{spec.name}'{suggestion(spec.name, available)}")
    pass_type = available[spec.name]()
    options = [field.name.replace("_", "-") for field in dataclasses.fields(pass_type)]
    for given, values in spec.parameters.items():
        if given.replace("_", "-") not in options:
            others = f", expected {one_of(options)}" if options else "; it takes none"
            raise TilewrightError(
                f"the pass '{spec.name}' has no option '{given}'"
                + (suggestion(given, options) or others)
            )
        declared = get_type_hints(pass_type)[given.replace("-", "_")]
        if get_origin(declared) is Literal and values not in [(c,) for c in get_args(declared)]:
            raise TilewrightError(
                f"the option '{given}' of '{spec.name}' is '{','.join(map(str, values))}', "
                f"expected {one_of(get_args(declared))}"
            )
    try:
        return pass_type.from_spec(spec)
    except ValueError as error:
        raise TilewrightError(f"bad options for the pass '{spec.name}': {error}") from None


def apply_pass(context: Context, module: ModuleOp, step: ModulePass, verifies: bool = True) -> None:
    try:
        with located(location_of(module)):
            step.apply(context, module)
    except TilewrightError:
        raise
    except Exception as error:
        # Other people's passes refuse their input with exceptions of any type.
        reason = " ".join(str(error).split())
        raise TilewrightError(
            f"the pass '{step.name}' failed: {type(error).__name__}: {reason}", location_of(module)
        ) from error
    if verifies:
        verify(module)
