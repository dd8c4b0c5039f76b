"""Records `--sparse`, `--cores` and `--disable-dge` in a module, for every later step."""

import re
from collections.abc import Mapping

from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i64

from tilewright.dialects.architecture import architecture_of
from tilewright.dialects.cores import CORE_COUNT, core_count
from tilewright.dialects.neuron.options import CompilerOptions
from tilewright.dialects.sparse_arguments import (
    check_sparse_arguments,
    given_arguments,
    lowered_views,
    pattern_of,
    set_pattern,
)
from tilewright.hardware.neuron.generations import GENERATIONS
from tilewright.support.diagnostics import TilewrightError, located, one_of
from tilewright.support.locations import blaming, location_of
from tilewright.tools.driver.entry import find_entry

_KERNEL_DIALECTS = ("nki", "penguin", "bir", "pe")


def mark(
    module: ModuleOp,
    entry: str | None,
    sparse: Mapping[int | str, str],
    cores: int | None,
    disable_dge: bool = False,
) -> None:
    """`sparse` has a pattern for each pruned argument: `1`, `arg1`, or its name in the IR."""
    if (sparse or cores) and (architecture := architecture_of(module)) not in GENERATIONS:
        raise TilewrightError(
            f"{'sparse weights' if sparse else 'cores'} are for {one_of(GENERATIONS)}, but the "
            f"architecture is {architecture}",
            location_of(module),
        )
    module.attributes |= CompilerOptions(disable_dge).attributes
    if cores is not None:
        _set_cores(module, cores)
    for name, pattern in sparse.items():
        function = find_entry(module, entry)
        arguments = given_arguments(function)
        with located(location_of(function), f"@{function.sym_name.data} "):
            argument = arguments[_position(str(name), [each.name_hint for each in arguments])]
            if lowered_views(function) and pattern_of(argument) != pattern:
                raise TilewrightError(f"is lowered already, and not for {name} as {pattern}")
        set_pattern(argument, str(pattern))
        with blaming(function):
            check_sparse_arguments(function)


def _position(name: str, hints: list[str | None]) -> int:
    if (match := re.fullmatch("(?:arg)?([0-9]{1,9})", name)) and int(match[1]) < len(hints):
        return int(match[1])
    if (hint := name.removeprefix("%")) in hints:
        return hints.index(hint)
    expected = {0: "none", 1: "arg0"}.get(len(hints), f"arg0 to arg{len(hints) - 1}")
    raise TilewrightError(
        f"has no argument '{name}', expected {expected}; weights that were exported as constants "
        "cannot be marked, so export them as arguments"
    )


def _set_cores(module: ModuleOp, cores: int) -> None:
    dialects = {op.dialect_name() for op in module.walk()}
    is_lowered = "linalg" not in dialects and not dialects.isdisjoint(_KERNEL_DIALECTS)
    if is_lowered and cores != core_count(module):
        raise TilewrightError(
            f"this is a kernel already, expected a loop nest or linalg to split over {cores} cores",
            location_of(module),
        )
    module.attributes[CORE_COUNT] = IntegerAttr(cores, i64)
    core_count(module)
