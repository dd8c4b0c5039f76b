"""Records `--sparse`, `--cores` and `--disable-dge` in a module, for every later step."""

import re
from collections.abc import Mapping

from xdsl.dialects import func
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, ShapedType, i64
from xdsl.ir import BlockArgument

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
from tilewright.support.diagnostics import TilewrightError, located, note, one_of
from tilewright.support.locations import blaming, location_of
from tilewright.tools.driver.entry import find_entry

_KERNEL_DIALECTS = ("nki", "penguin", "bir", "pe")
_CONSTANT = (
    "these weights are a constant, and only an argument can be marked as pruned; export a function "
    "that takes them, as torch.func.functional_call gives"
)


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
    chosen: dict[BlockArgument, str] = {}
    for name, pattern in sparse.items():
        function = find_entry(module, entry)
        with located(location_of(function), f"@{function.sym_name.data} "):
            argument = _argument(function, str(name))
            if chosen.setdefault(argument, pattern) != pattern:
                raise TilewrightError(f"is given two patterns for {name}, expected one")
            if lowered_views(function) and pattern_of(argument) != pattern:
                raise TilewrightError(f"is lowered already, and not for {name} as {pattern}")
        set_pattern(argument, str(pattern))
        with blaming(function):
            check_sparse_arguments(function)


def _argument(function: func.FuncOp, name: str) -> BlockArgument:
    arguments = given_arguments(function)
    if (match := re.fullmatch("(?:arg)?([0-9]{1,9})", name)) and int(match[1]) < len(arguments):
        return arguments[int(match[1])]
    if found := next((a for a in arguments if a.name_hint == name.removeprefix("%")), None):
        return found
    expected = {0: "none", 1: "arg0"}.get(len(arguments), f"arg0 to arg{len(arguments) - 1}")
    constants = [
        note(_CONSTANT, location_of(op))
        for op in function.walk()
        if op.name in ("arith.constant", "memref.get_global")  # Importing these slows start-up.
        and isinstance(declared := op.results[0].type, ShapedType)
        and declared.get_num_dims() > 1
    ]
    raise TilewrightError(f"has no argument '{name}', expected {expected}", notes=constants[:1])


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
