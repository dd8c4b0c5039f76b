"""Chooses the function that a command is about."""

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp

from tilewright.support.diagnostics import TilewrightError, one_of
from tilewright.support.locations import location_of


def find_entry(module: ModuleOp, name: str | None) -> func.FuncOp:
    """The function called `name` or, given no name, the only one, or the only public one."""
    functions = [op for op in module.walk() if isinstance(op, func.FuncOp) and op.body.blocks]
    if not functions:
        raise TilewrightError("there is no function to run", location_of(module))
    names = one_of(function.sym_name.data for function in functions)
    if name is not None:
        chosen = [f for f in functions if f.sym_name.data == name.removeprefix("@")]
        problem = f"there is no function '{name}', expected {names}"
    else:
        public = [f for f in functions if not f.sym_visibility or f.sym_visibility.data == "public"]
        chosen = public or functions
        problem = f"there are several functions; name the entry (--entry): {names}"
    if len(chosen) != 1:
        raise TilewrightError(problem, location_of(module))
    return chosen[0]
