"""A JSON value that knows its path, so that every complaint can name it."""

import json
import re
from collections.abc import Collection, Generator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from xdsl.utils.exceptions import ParseError

from tilewright.support.diagnostics import Location, TilewrightError, one_of, suggestion
from tilewright.support.sources import Source

_Value = TypeVar("_Value")

_SHOWN_CHARACTERS = 60
_INTEGERS = range(-(2**63), 2**63)
_HALF_A_CHARACTER = re.compile(r"[\ud800-\udc7f\udd00-\udfff]")
"""The surrogates that are left out stand for the bytes of a file name that is not UTF-8."""


@dataclass(frozen=True)
class Node:
    value: Any
    path: str
    file: str

    @staticmethod
    def parse(source: Source) -> "Node":
        try:
            return Node(json.loads(source.text), "", source.name)
        except json.JSONDecodeError as error:
            message, location = f"malformed JSON: {error.msg}", source.location(error.pos)
        except (RecursionError, ValueError):
            message = "malformed JSON: it nests too deeply, or has a number that is too long"
            location = Location(source.name)
        raise TilewrightError(message, location)

    def error(self, message: str) -> TilewrightError:
        return TilewrightError(f"{self.path or 'the root'} {message}", Location(self.file))

    def unexpected(self, expected: str) -> TilewrightError:
        shown = json.dumps(self.value)
        cut = shown[:_SHOWN_CHARACTERS] + "..." * (len(shown) > _SHOWN_CHARACTERS)
        return self.error(f"is {cut}, expected {expected}")

    @contextmanager
    def blaming(self) -> Generator[None]:
        """Gives this path to whatever goes wrong in xDSL, or in a rule, within the block."""
        try:
            yield
        except TilewrightError as error:
            if error.diagnostic.location == Location(self.file):
                raise
            raise self.error(f"is invalid: {error.diagnostic.message}") from None
        except Exception as error:
            reason = error.msg if isinstance(error, ParseError) else str(error)
            raise self.error(f"is invalid: {' '.join(reason.split())}") from None

    def __contains__(self, key: str) -> bool:
        return key in self._of_type(dict, "an object")

    def __getitem__(self, key: str) -> "Node":
        if key not in self:
            raise self.error(f"lacks the key '{key}'")
        return self.get(key, None)

    def get(self, key: str, default: object) -> "Node":
        path = f"{self.path}.{key}" if self.path else key
        return Node(self.value[key] if key in self else default, path, self.file)

    def entries(self) -> dict[str, "Node"]:
        return {key: self[key] for key in self._of_type(dict, "an object")}

    def items(self) -> list["Node"]:
        found = self._of_type(list, "a list")
        return [Node(item, f"{self.path}[{n}]", self.file) for n, item in enumerate(found)]

    def check_keys(self, known: Collection[str]) -> None:
        """Otherwise a mistyped key would be ignored."""
        for key in self.entries():
            if key not in known:
                raise self.error(f"has the unknown key '{key}'{suggestion(key, known)}")

    def text(self) -> str:
        if _HALF_A_CHARACTER.search(self._of_type(str, "a string")):
            raise self.unexpected("whole Unicode characters")
        return self.value

    def flag(self) -> bool:
        return self._of_type(bool, "true or false")

    def integer(self) -> int:
        if self._of_type(int, "an integer") not in _INTEGERS:
            raise self.unexpected("an integer of at most 64 bits")
        return self.value

    def choice(self, choices: Mapping[str, _Value]) -> _Value:
        if self.text() not in choices:
            raise self.unexpected(one_of(choices))
        return choices[self.value]

    def _of_type(self, kind: type[object], expected: str) -> Any:
        if type(self.value) is not kind:
            raise self.unexpected(expected)
        return self.value
