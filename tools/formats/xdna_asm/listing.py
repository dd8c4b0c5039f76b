"""Reads the lines of an assembly file, and expands `.rept`."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from tilewright.hardware.element_types import BF16, ElementType
from tilewright.hardware.xdna.core import OUTPUT_TYPES
from tilewright.hardware.xdna.instructions import Instruction, check_slots_differ
from tilewright.hardware.xdna.registers import Register
from tilewright.hardware.xdna.syntax import parse_instruction, parse_integer, quoted
from tilewright.support.diagnostics import Location, TilewrightError, located, one_of, suggestion
from tilewright.support.limits import MAX_ASSEMBLY_BUNDLES, MAX_NESTING
from tilewright.support.sources import Source

OUTPUT_COMMENT = "// tilewright.out ="
"""Gives the element type of out, which the assembly has no way to say."""

_STRING_OR_COMMENT = re.compile(r'(?m)"[^"\n]*"|//.*|^[^\S\n]*#.*|/\*(?s:.*?)(?P<end>\*/|\Z)')
_LINE = re.compile(r"\S.*")
_FIELD = re.compile(r"[^;\s][^;]*")
_LABEL = re.compile(r"([\w.$]+)\s*:\s*")
_DIRECTIVE = re.compile(r"(\.\w*)(.*)")
_IGNORED = (
    *(".file", ".section", ".text", ".p2align", ".align", ".balign", ".type", ".size"),
    *(".ident", ".loc", ".local", ".hidden", ".addrsig", ".addrsig_sym"),
)
"""Directives that place or describe the code, but add none."""
_EXPORTING = (".globl", ".global", ".weak")


class Bundle(NamedTuple):
    location: Location
    operations: list[tuple[Instruction[Register], Location]]
    """Without the nops."""


class Label(NamedTuple):
    location: Location
    bundle: int


@dataclass
class Listing:
    bundles: list[Bundle] = field(default_factory=list[Bundle])
    labels: dict[str, Label] = field(default_factory=dict[str, Label])
    exported: set[str] = field(default_factory=set[str])
    output_type: ElementType = BF16


class _Repeat(NamedTuple):
    location: Location
    times: int
    first_bundle: int


def read_listing(source: Source) -> Listing:
    return _Reader(source).read()


def check_bundle_count(count: int) -> None:
    if count > MAX_ASSEMBLY_BUNDLES:
        raise TilewrightError(
            f"this makes {count:,} bundles, past the limit of {MAX_ASSEMBLY_BUNDLES:,}"
        )


class _Reader:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._listing = Listing()
        self._repeats: list[_Repeat] = []

    def read(self) -> Listing:
        for line in _LINE.finditer(_STRING_OR_COMMENT.sub(self._blank_out, self._source.text)):
            self._read_line(line.string, *line.span())
        if self._repeats:
            raise TilewrightError("'.rept' has no '.endr'", self._repeats[-1].location)
        return self._listing

    def _blank_out(self, match: re.Match[str]) -> str:
        """Turns a comment into blanks, so that everything else stays where it is."""
        text = match[0]
        if match["end"] == "":
            raise TilewrightError("'/*' has no '*/'", self._source.location(match.start()))
        if text.startswith(OUTPUT_COMMENT):
            with located(self._source.location(match.start())):
                self._listing.output_type = _output_type(text.removeprefix(OUTPUT_COMMENT).strip())
        return text if text[0] == '"' else "\n".join(" " * len(row) for row in text.split("\n"))

    def _read_line(self, text: str, start: int, end: int) -> None:
        while label := _LABEL.match(text, start, end):
            self._add_label(label[1], self._source.location(start))
            start = label.end()
        location = self._source.location(start)
        with located(location):
            if directive := _DIRECTIVE.match(text, start, end):
                self._read_directive(directive[1].lower(), directive[2].strip(), location)
            elif _FIELD.search(text, start, end):
                check_bundle_count(len(self._listing.bundles) + 1)
                self._listing.bundles.append(Bundle(location, self._operations(text, start, end)))

    def _add_label(self, name: str, location: Location) -> None:
        if self._repeats:
            raise TilewrightError(f"the label {quoted(name)} is inside '.rept'", location)
        if name in self._listing.labels:
            line = self._listing.labels[name].location.line
            raise TilewrightError(f"the label {quoted(name)} is already on line {line}", location)
        self._listing.labels[name] = Label(location, len(self._listing.bundles))

    def _operations(
        self, text: str, start: int, end: int
    ) -> list[tuple[Instruction[Register], Location]]:
        found: list[tuple[Instruction[Register], Location]] = []
        for match in _FIELD.finditer(text, start, end):
            with located(location := self._source.location(match.start())):
                instruction = parse_instruction(match[0])
                for earlier, _ in found:
                    check_slots_differ(instruction.opcode, earlier.opcode)
            if instruction.opcode.slots:
                found.append((instruction, location))
        return [pair for pair in found if not pair[0].opcode.is_nop]

    def _read_directive(self, name: str, arguments: str, location: Location) -> None:
        if name == ".rept":
            self._start_repeat(arguments, location)
        elif name == ".endr":
            self._end_repeat(arguments)
        elif name in _EXPORTING:
            self._listing.exported.update(symbol.strip() for symbol in arguments.split(","))
        elif name not in _IGNORED:
            hint = suggestion(name[:20], (".rept", ".endr", *_EXPORTING, *_IGNORED), cutoff=0.75)
            raise TilewrightError(f"unknown directive {quoted(name)}{hint}")

    def _start_repeat(self, arguments: str, location: Location) -> None:
        with located(location, "'.rept' "):
            if not 0 <= (times := parse_integer(arguments)) <= MAX_ASSEMBLY_BUNDLES:
                raise TilewrightError(
                    f"has the count {times:,}, "
                    f"expected from 0 to the limit of {MAX_ASSEMBLY_BUNDLES:,} bundles"
                )
            if len(self._repeats) == MAX_NESTING:
                raise TilewrightError(f"nests deeper than the limit of {MAX_NESTING}")
        self._repeats.append(_Repeat(location, times, len(self._listing.bundles)))

    def _end_repeat(self, arguments: str) -> None:
        if not self._repeats:
            raise TilewrightError("'.endr' has no '.rept'")
        if arguments:
            raise TilewrightError(f"'.endr' is followed by {quoted(arguments)}, expected nothing")
        location, times, first = self._repeats.pop()
        bundles = self._listing.bundles
        with located(location):
            check_bundle_count(first + times * (len(bundles) - first))
        bundles[first:] *= times


def _output_type(name: str) -> ElementType:
    for element_type in OUTPUT_TYPES:
        if element_type.name == name:
            return element_type
    raise TilewrightError(f"tilewright.out is {quoted(name)}, expected {one_of(OUTPUT_TYPES)}")
