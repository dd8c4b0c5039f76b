"""The names that values had in their source. xDSL drops `%5`, and reads `%alloc_1` as `%alloc`."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

from xdsl.ir import SSAValue

_NAMES = WeakKeyDictionary[SSAValue, str]()


def record_names(name: str, values: Sequence[SSAValue]) -> None:
    for number, value in enumerate(values):
        if len(values) > 1 or value.name_hint != name:
            _NAMES[value] = f"{name}#{number}" if len(values) > 1 else name


def written_name(value: SSAValue) -> str | None:
    """Without its `%`."""
    return _NAMES.get(value) or value.name_hint
