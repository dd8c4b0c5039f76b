"""The names by which records refer to values."""

from collections import ChainMap, Counter

from xdsl.ir import SSAValue

from tilewright.tools.formats.bir_json.nodes import Node


class Namer(dict[SSAValue, str]):
    """Gives each value a name of its own, from which `Scope` gets its name hint back."""

    def __init__(self) -> None:
        super().__init__()
        self._counts = Counter[str | None]()

    def __missing__(self, value: SSAValue) -> str:
        hint = value.name_hint or None
        count = self._counts[hint]
        self._counts[hint] += 1
        if hint is None:
            name = str(count)
        else:
            name = (
                hint if not count and value.extract_valid_name(hint) == hint else f"{hint}_{count}"
            )
        return self.setdefault(value, name)


class Scope:
    """The values that a record may refer to."""

    def __init__(self, outer: "Scope | None" = None) -> None:
        self._values: ChainMap[str, SSAValue] = (
            ChainMap() if outer is None else outer._values.new_child()
        )
        self.depth: int = 0 if outer is None else outer.depth + 1

    def define(self, name: Node, value: SSAValue) -> None:
        if name.text() in self._values:
            raise name.unexpected("a name that is not yet defined")
        if value.is_valid_name(name.text()):
            value.name_hint = name.text()
        self._values[name.text()] = value

    def __getitem__(self, name: Node) -> SSAValue:
        if name.text() not in self._values:
            raise name.unexpected("the name of a value that is defined above")
        return self._values[name.text()]
