"""Walks a jaxpr, and gives each equation to the rule that is registered for its primitive."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from importlib import import_module
from typing import Any, TypeAlias, TypeVar

from xdsl.ir import Block, SSAValue

from tilewright.frontend.pallas.emitter import Emitter, type_of
from tilewright.hardware.sparsecore.meshes import MeshAxis
from tilewright.support.diagnostics import Location, TilewrightError, located

Equation: TypeAlias = Any
Jaxpr: TypeAlias = Any
Rule: TypeAlias = Callable[..., Any]
"""From the translator, an equation and its operands, to its result, its results, or None."""

_Rule = TypeVar("_Rule", bound=Rule)
_RULES: dict[str, Rule] = {}


def rule(*primitives: str) -> Callable[[_Rule], _Rule]:
    def register(function: _Rule) -> _Rule:
        _RULES.update(dict.fromkeys(primitives, function))
        return function

    return register


def unsupported(what: str) -> TilewrightError:
    return TilewrightError(f"is not supported {what}")


def class_name(value: object) -> str:
    return type(value).__name__


def is_literal(atom: Any) -> bool:
    return hasattr(atom, "val")


def opened(jaxpr: Jaxpr) -> tuple[Jaxpr, Sequence[Any]]:
    """A jaxpr, and the values of its `constvars`."""
    return getattr(jaxpr, "jaxpr", jaxpr), getattr(jaxpr, "consts", ())


def inner_jaxprs(eqn: Equation) -> Iterator[Jaxpr]:
    return iter(import_module("jax._src.core").jaxprs_in_params(eqn.params))


def location_in(traceback: Any) -> Location | None:
    """The innermost line of a JAX traceback that is the user's."""
    frame = import_module("jax._src.source_info_util").user_frame(traceback)
    return frame and Location(frame.file_name, frame.start_line, frame.start_column + 1)


def name_value(value: SSAValue, name: str | None) -> None:
    """Python's name for it, if MLIR can take that. `refs[1]` becomes `refs1`."""
    name = re.sub(r"\[(\d+)\]$", r"\1", name or "")
    if name.isascii() and name.isidentifier():
        value.name_hint = name


def argument_names(jaxpr: Jaxpr) -> list[str | None]:
    names = list[str | None](jaxpr.debug_info.arg_names or ())
    return names if len(names) == len(jaxpr.invars) else [None] * len(jaxpr.invars)


class Translator(Emitter):
    """For one kernel. An array is a scalar or a vector, and a Ref a memref or `Semaphores`."""

    def __init__(self, body: Block, location: Location, axes: Mapping[str, MeshAxis]) -> None:
        super().__init__(body, location)
        self.axes = axes
        """By the names that the mesh gives them."""
        self.used: Collection[Any] = ()
        """The variables that something reads, in the jaxpr that is being walked."""
        self._is_in_library = False

    def jaxpr(self, closed: Jaxpr, arguments: Sequence[Any], is_library: bool = False) -> list[Any]:
        """Emits a jaxpr's equations. `arguments` may start with its constants.

        JAX traces a function of its own once, so the lines in that are those of its first caller.
        With `is_library`, they are ignored.
        """
        jaxpr, constants = opened(closed)
        variables = [*jaxpr.constvars, *jaxpr.invars]
        pairs = zip(constants, variables[: len(variables) - len(arguments)], strict=False)
        known = [self.constant(value, type_of(variable.aval)) for value, variable in pairs]
        values = dict(zip(variables, [*known, *arguments], strict=True))
        outer = self.used, self._is_in_library, self.location
        atoms = [*jaxpr.outvars, *(atom for eqn in jaxpr.eqns for atom in eqn.invars)]
        self.used = {atom for atom in atoms if not is_literal(atom)}
        self._is_in_library |= is_library
        read = partial(self._read, values)
        for eqn in jaxpr.eqns:
            if not self._is_in_library:
                self.location = location_in(eqn.source_info.traceback) or outer[2]
            with located(self.location, f"the primitive '{eqn.primitive.name}' "):
                if (translate := _RULES.get(eqn.primitive.name)) is None:
                    raise unsupported("in a SparseCore kernel")
                found = translate(self, eqn, *map(read, eqn.invars))
            if found is not None:
                results = found if eqn.primitive.multiple_results else [found]
                values.update(zip(eqn.outvars, results, strict=True))
        self.used, self._is_in_library, self.location = outer
        return list(map(read, jaxpr.outvars))

    def _read(self, values: Mapping[Any, Any], atom: Any) -> Any:
        return self.constant(atom.val, type_of(atom.aval)) if is_literal(atom) else values[atom]
