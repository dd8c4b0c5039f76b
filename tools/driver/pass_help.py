"""Describes passes and their options, for `--help`, `--list-passes` and the reference."""

import dataclasses
import inspect
import textwrap
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple, get_args, get_origin, get_type_hints

from xdsl.passes import ModulePass
from xdsl.utils.hints import type_repr

from tilewright.passes import PASSES
from tilewright.support.diagnostics import TilewrightError, printable
from tilewright.tools.driver.registry import Registry

_WIDTH = 100


class Option(NamedTuple):
    name: str
    type: object
    choices: tuple[object, ...]
    """Empty unless only these values are allowed."""
    form: str
    default: str | None
    help: str


def options_of(pass_type: type[ModulePass]) -> list[Option]:
    """A pass's options are its fields. `field(metadata={"help": ...})` describes one."""
    fields = [
        field for field in dataclasses.fields(pass_type) if field.init and field.name != "name"
    ]
    types = get_type_hints(pass_type) if fields else {}
    options: list[Option] = []
    for field in fields:
        declared = types[field.name]
        choices = get_args(declared) if get_origin(declared) is Literal else ()
        default = None if field.default in (dataclasses.MISSING, None) else str(field.default)
        options.append(
            Option(
                field.name.replace("_", "-"),
                declared,
                choices,
                "|".join(map(str, choices)) or f"<{type_repr(declared)}>",
                default and (default.lower() if declared is bool else default),
                field.metadata.get("help", ""),
            )
        )
    return options


def summary_of(definition: type) -> str:
    """The first paragraph of a class's own docstring."""
    text = inspect.cleandoc(definition.__doc__ or "")
    # A dataclass with no docstring is given its signature as one.
    is_written = not text.startswith(f"{definition.__name__}(")
    return " ".join(text.split("\n\n")[0].split()) if is_written else ""


def describe_passes(registry: Registry, describes_stock: bool) -> str:
    """Ours, then the plugins', then xDSL's. Describing the last means importing them all."""
    added = [name for kind, name in registry.origins if kind == "pass"]
    stock = sorted(registry.passes.keys() - {*PASSES, *added})
    lines = ["Tilewright's passes:", *_describe(registry, PASSES)]
    if added:
        lines += ["", "Passes from plugins:", *_describe(registry, added)]
    if describes_stock:
        lines += ["", "xDSL's passes:", *_describe(registry, stock)]
    else:
        lines += ["", "xDSL's passes (--list-passes describes them):", *_wrap(", ".join(stock), 2)]
    return "\n".join(map(printable, lines))


def _describe(registry: Registry, names: Iterable[str]) -> Iterator[str]:
    for name in names:
        yield f"  {name}"
        try:
            pass_type = registry.passes[name]()
            options = options_of(pass_type)
        except (TilewrightError, ImportError, NameError) as error:
            yield from _wrap(f"(cannot be loaded: {error.args[0]})", 6)
            continue
        yield from _wrap(summary_of(pass_type), 6)
        for option in options:
            default = f" (default: {option.default})" if option.default else ""
            yield f"      {option.name}={option.form}{default}"
            yield from _wrap(option.help, 10)


def _wrap(text: str, indent: int) -> list[str]:
    margin = " " * indent
    return textwrap.wrap(
        text, _WIDTH, initial_indent=margin, subsequent_indent=margin, break_on_hyphens=False
    )
