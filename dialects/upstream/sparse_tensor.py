"""Of the `sparse_tensor` dialect, the encoding that says an argument is pruned."""

import re

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute, Data, Dialect
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

_BODY = re.compile(r"<\s*\{[^{}]*\}\s*>")


@irdl_attr_definition
class EncodingAttr(Data[str]):
    """Kept as its text. Every tensor is stored densely, whatever its encoding."""

    name = "sparse_tensor.encoding"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        if (body := _BODY.match(parser.lexer.input.content, parser.pos)) is None:
            parser.raise_error("expected <{ map = ... }>")
        parser._resume_from(body.end())  # pyright: ignore[reportPrivateUsage]
        return " ".join(re.sub("//.*", "", body[0]).split())

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(self.data)


def structured_pattern(declared: Attribute) -> str | None:
    """`2:4`, for a tensor whose encoding has `structured[2, 4]`."""
    found = re.search(r"structured ?\[ ?(\d+) ?, ?(\d+) ?\]", _text_of(declared))
    return found and f"{found[1]}:{found[2]}"


def structured_dimension(declared: Attribute) -> int | None:
    """That of `j`, in `(i, j) -> (..., j mod 4 : structured[2, 4])`."""
    found = re.search(r"\(([^()]*)\) ?->.*\b(\w+) mod \d+ ?: ?structured", _text_of(declared))
    names = [each.split()[0] for each in re.findall(r"\w[^,]*", found[1])] if found else []
    return names.index(found[2]) if found and found[2] in names else None


def _text_of(declared: Attribute) -> str:
    encoding = declared.encoding if isinstance(declared, TensorType) else None
    return encoding.data if isinstance(encoding, EncodingAttr) else ""


DIALECT = Dialect("sparse_tensor", [], [EncodingAttr])
