"""Python names for values."""

import keyword
import re
from collections import ChainMap
from collections.abc import Generator
from contextlib import contextmanager

from xdsl.ir import SSAValue

from tilewright.support.diagnostics import TilewrightError

_MODULES = ("nki", "nl", "nisa", "np")
_RESERVED = {*_MODULES, "bytes", "nc_matmul_sparse", "range", "min", "max", "float"}


def identifier(text: str) -> str:
    """A name close to `text` that is safe to write into the file."""
    name = re.sub(r"[^A-Za-z0-9_]", "_", text)
    if not name[:1].isalpha():
        name = f"v{name}"
    return f"{name}_" if keyword.iskeyword(name) or name in _RESERVED else name


class Names:
    """Gives each value a name that no other in scope has."""

    def __init__(self) -> None:
        self._names: dict[SSAValue, str] = {}
        self._taken = ChainMap[str, int]()
        """For each name in scope, the number that is next put after it."""

    def __getitem__(self, value: SSAValue) -> str:
        if value not in self._names:
            raise TilewrightError(f"uses a {value.type} that has no form in Python")
        return self._names[value]

    def add(self, value: SSAValue, *defaults: str) -> str:
        """`defaults` are tried in turn for a value with no name of its own."""
        wanted = [identifier(value.name_hint)] if value.name_hint else defaults
        self._names[value] = name = self.fresh(*wanted)
        return name

    def bind(self, value: SSAValue, name: str) -> None:
        self._names[value] = name

    def fresh(self, *wanted: str) -> str:
        name = next((name for name in wanted if name not in self._taken), stem := wanted[0])
        while name in self._taken:
            name = f"{stem}{'_' * stem[-1].isdigit()}{self._taken[stem]}"
            self._taken[stem] += 1
        self._taken[name] = 2
        return name

    @contextmanager
    def scope(self) -> Generator[None]:
        self._taken = self._taken.new_child()
        yield
        self._taken = self._taken.parents
