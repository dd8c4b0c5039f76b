"""Stands in for the parts of AWS's packages that Tilewright lacks.

A library may import or list such a name without harm. Using it is an error that names it.
"""

from collections.abc import Callable, Collection
from typing import Any, NoReturn

from tilewright.support.diagnostics import TilewrightError, suggestion

_OLDER_API = "belongs to the older API, expected a kernel that imports it from neuronxcc.nki"


class Missing:
    def __init__(self, name: str, problem: str = "is not supported") -> None:
        self._name, self._problem = name, problem

    def __repr__(self) -> str:
        return self._name

    def refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TilewrightError(f"{self._name} {self._problem}")

    __call__ = __getitem__ = __mro_entries__ = refuse

    def __getattr__(self, name: str) -> "Missing":
        if name.startswith("_"):
            raise AttributeError(name)
        return Missing(f"{self._name}.{name}", self._problem)


def module_getattr(
    module: str, known: Collection[str], lacking: str = "", older: str = ""
) -> Callable[[str], Missing]:
    """A module's `__getattr__`. `lacking` and `older` are names, separated by spaces."""

    def find(name: str) -> Missing:
        if name in lacking.split():
            return Missing(f"{module}.{name}")
        if name in older.split():
            return Missing(f"{module}.{name}", _OLDER_API)
        raise AttributeError(f"{module} has no '{name}'{suggestion(name, known)}")

    return find
