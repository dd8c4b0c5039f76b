"""Reads a pipeline's text.

A regular expression cuts it into MLIR's anchors, passes and punctuation. xDSL then parses each
pass's options, which are checked against its fields so that a mistake gets a suggestion.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping

from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import ArgSpec, ParameterListType, parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError

from tilewright.passes.pipeline import expand
from tilewright.support.diagnostics import TilewrightError, alternatives, one_of, suggestion
from tilewright.support.exceptions import describe_exception
from tilewright.tools.driver.pass_help import Option, options_of

Passes = Mapping[str, Callable[[], type[ModulePass]]]

_WORDS_FOR_TYPES: dict[object, str] = {int: "an integer", bool: "true or false"}
_STRING = r'"(?:\\.|[^"\\])*"'
_TOKEN = re.compile(
    rf"""\s*(?:(?P<anchor>[\w.]+)\s*\(
           |(?P<name>[\w-]+)\s*(?:\{{(?P<options>(?:{_STRING}|[^}}"])*)\}}|(?P<nested>\[[^\]]*\]))?
           |(?P<mark>[,)]))\s*""",
    re.VERBOSE,
)


def parse_passes(text: str, available: Passes) -> list[ModulePass]:
    """The passes of `a,b{option=value}`, with named pipelines expanded into their stages.

    MLIR's anchors, as in `builtin.module(func.func(a), b)`, are read and have no effect: every
    pass is given the whole module.
    """
    return list(expand(_instantiate(spec, available) for spec in _specs(text)))


def option_names(steps: Iterable[ModulePass]) -> set[str]:
    return {option.name for step in steps for option in options_of(type(step))}


def with_options(steps: Iterable[ModulePass], options: Mapping[str, object]) -> list[ModulePass]:
    """The passes, with each option set on all that have it. Values are read as in a pipeline."""

    def changed(step: ModulePass) -> ModulePass:
        spec, own = step.spec(), option_names([step])
        given = {
            name.replace("-", "_"): _option_values(value)
            for name, value in options.items()
            if name.replace("_", "-") in own
        }
        if not given:
            return step
        kept = {name.replace("-", "_"): values for name, values in spec.parameters.items()}
        return _instantiate(ArgSpec(spec.name, kept | given), {spec.name: lambda: type(step)})

    return list(map(changed, steps))


def _option_values(value: object) -> ParameterListType:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return () if value is None else parse_spec(f"pass{{option={text}}}").parameters["option"]


def parse_spec(text: str) -> ArgSpec:
    """One name with its options, such as a format's."""
    specs = list(_specs(text))
    if len(specs) != 1:
        raise TilewrightError(f"cannot read '{text}', expected one name with its options")
    return specs[0]


def _specs(text: str) -> Iterator[ArgSpec]:
    def unreadable(reason: str) -> TilewrightError:
        return TilewrightError(f"cannot read the pipeline '{text}': {reason}")

    position, depth, is_after_item = 0, 0, False
    while text[position:].strip():
        token = _TOKEN.match(text, position)
        mark = token and token["mark"]
        # A comma must follow an item, and a name must not.
        is_in_place = depth > 0 if mark == ")" else is_after_item == (mark == ",")
        if not token or not is_in_place:
            raise unreadable(f"unexpected '{text[position:].strip()}'")
        position = token.end()
        depth += 1 if token["anchor"] else -1 if mark == ")" else 0
        is_after_item = mark == ")" or bool(token["name"])
        if name := token["name"]:
            options = (token["options"] or "").strip()
            try:
                yield from parse_pipeline(
                    f"{name}{{{options}}}" if options else name + (token["nested"] or "")
                )
            except ArgSpecParseError as error:
                raise unreadable(str(error).splitlines()[-1].strip()) from None
    if depth:
        raise unreadable("a ')' is missing")


def check_pass_name(name: str, available: Passes) -> None:
    if name not in available:
        raise TilewrightError(f"there is no pass '{name}'{suggestion(name, available)}")


def _instantiate(spec: ArgSpec, available: Passes) -> ModulePass:
    check_pass_name(spec.name, available)
    try:
        pass_type = available[spec.name]()
        return pass_type.from_spec(_checked(spec, pass_type))
    except TilewrightError:
        raise
    except Exception as error:
        reason = error if isinstance(error, ValueError) else describe_exception(error)
        raise TilewrightError(f"cannot set up the pass '{spec.name}': {reason}") from error


def _checked(spec: ArgSpec, pass_type: type[ModulePass]) -> ArgSpec:
    options = {option.name: option for option in options_of(pass_type)}
    parameters = dict(spec.parameters)
    for given, values in spec.parameters.items():
        if (option := options.get(given.replace("_", "-"))) is None:
            hint = alternatives(given, options) or "; it takes none"
            raise TilewrightError(f"the pass '{spec.name}' has no option '{given}'{hint}")
        if option.type is bool and not values:
            parameters[given] = (True,)  # As in MLIR, a bare flag is true.
        elif expected := _expected_instead(option, values):
            shown = ",".join(map(str, values))
            raise TilewrightError(
                f"the option '{given}' of '{spec.name}' is '{shown}', expected {expected}"
            )
    return ArgSpec(spec.name, parameters)


def _expected_instead(option: Option, values: tuple[object, ...]) -> str | None:
    """None if the values suit the option, or if xDSL is left to judge them."""
    if option.choices:
        return (
            None if values in [(choice,) for choice in option.choices] else one_of(option.choices)
        )
    kinds = tuple(map(type, values))
    return None if kinds == (option.type,) else _WORDS_FOR_TYPES.get(option.type)
