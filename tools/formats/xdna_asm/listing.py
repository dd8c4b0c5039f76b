"""Reads the lines of an assembly file, expands `.rept` and pads to `.p2align`."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from tilewright.hardware.xdna.buffers import parse_bindings
from tilewright.hardware.xdna.bundles import FULL_BUNDLE_BYTES, NOP_BYTES, bundle_bytes
from tilewright.hardware.xdna.core import OUTPUT_TYPES
from tilewright.hardware.xdna.expressions import SYMBOL, evaluate, quoted
from tilewright.hardware.xdna.instructions import Instruction, check_slots_differ
from tilewright.hardware.xdna.registers import Register
from tilewright.hardware.xdna.syntax import parse_instruction, xdna1_error
from tilewright.hardware.xdna.unmodelled import XDNA1_REGISTER
from tilewright.support.diagnostics import Location, TilewrightError, located, one_of, suggestion
from tilewright.support.limits import MAX_ASSEMBLY_BUNDLES, MAX_NESTING
from tilewright.support.sources import Source

BINDING_COMMENT = "// tilewright."
"""Starts a binding, which the assembly has no way to say."""

_STRING_OR_COMMENT = re.compile(r'(?m)"[^"\n]*"|//.*|^[^\S\n]*#.*|/\*(?s:.*?)(?P<end>\*/|\Z)')
_LINE = re.compile(r"\S.*")
_FIELD = re.compile(r"[^;\s][^;]*")
_LABEL = re.compile(r"([\w.$]+)\s*:\s*")
_DIRECTIVE = re.compile(r"(\.\w*)(.*)")
_IGNORED = (
    *(".file", ".section", ".text", ".align", ".type", ".size", ".protected"),
    *(".ident", ".loc", ".local", ".hidden", ".addrsig", ".addrsig_sym"),
)
"""Directives that place or describe the code, but add none."""
_EXPORTING = (".globl", ".global", ".weak")
_DEFINING = (".set", ".equ")
_ALIGNING = (".p2align", ".balign")
_ASSIGNMENT = re.compile(r"([\w.$]+)\s*=(.*)")
_BINDING = re.compile(rf"{re.escape(BINDING_COMMENT)}(\w+)\s*=(.*)")
_UNSUPPORTED = re.compile(
    r"\.(macro|endm|irpc?|if\w*|else\w*|endif|include|incbin|data|bss|l?comm|zero|space|fill"
    r"|[248]?byte|short|half|word|long|quad|asci[iz]|string)"
)


class Bundle(NamedTuple):
    location: Location
    operations: list[tuple[Instruction[Register], Location]]
    """Without the nops."""
    size: int


class Label(NamedTuple):
    location: Location
    bundle: int


@dataclass
class Listing:
    bundles: list[Bundle] = field(default_factory=list[Bundle])
    labels: dict[str, Label] = field(default_factory=dict[str, Label])
    exported: set[str] = field(default_factory=set[str])
    bindings: list[tuple[int, str]] = field(default_factory=list[tuple[int, str]])
    """Each with its line."""


class _Repeat(NamedTuple):
    location: Location
    times: int
    """How many passes are left, with this one."""
    first_line: int
    first_bundle: int
    first_alignment: int
    symbols: dict[str, int]
    """As this pass found them."""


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
        self._symbols: dict[str, int] = {}
        self._next_line = self._lines_reread = 0
        self._alignments: list[tuple[int, int, Location]] = []

    def read(self) -> Listing:
        text = _STRING_OR_COMMENT.sub(self._blank_out, self._source.text)
        lines = [line.span() for line in _LINE.finditer(text)]
        try:
            while self._next_line < len(lines):
                self._next_line += 1
                self._read_line(text, *lines[self._next_line - 1])
        except TilewrightError:
            # Code for XDNA1 may break another rule first, which would be the lesser news.
            if (register := XDNA1_REGISTER.search(text)) is None:
                raise
            location = self._source.location(register.start())
            raise TilewrightError(xdna1_error(register[0]), location) from None
        if self._repeats:
            raise TilewrightError("'.rept' has no '.endr'", self._repeats[-1].location)
        self._align()
        return self._listing

    def _align(self) -> None:
        """Pads with `nop`, as the assembler does. Within a kernel, those take cycles."""
        listing, padded, address = self._listing, list[Bundle](), 0
        entries = {
            label.bundle for name, label in listing.labels.items() if name in listing.exported
        }
        wanted = {
            position: (size, at)
            for position, size, at in sorted(self._alignments, key=lambda a: a[1])
        }
        positions: list[int] = []
        for position, bundle in enumerate(listing.bundles):
            address *= position not in entries
            size, location = wanted.get(position, (1, bundle.location))
            padding = -address % size
            padded += [Bundle(location, [], NOP_BYTES)] * (padding // NOP_BYTES)
            positions.append(len(padded))
            padded.append(bundle)
            address += padding + bundle.size
        positions.append(len(padded))
        listing.labels = {n: Label(at, positions[i]) for n, (at, i) in listing.labels.items()}
        listing.bundles = padded

    def _blank_out(self, match: re.Match[str]) -> str:
        """Turns a comment into blanks, so that everything else stays where it is."""
        text = match[0]
        if match["end"] == "":
            raise TilewrightError("'/*' has no '*/'", self._source.location(match.start()))
        if binding := _BINDING.match(text):
            with located(location := self._source.location(match.start())):
                self._listing.bindings.append((location.line, _binding(*binding.groups())))
        return text if text[0] == '"' else "\n".join(" " * len(row) for row in text.split("\n"))

    def _read_line(self, text: str, start: int, end: int) -> None:
        while label := _LABEL.match(text, start, end):
            self._add_label(label[1], self._source.location(start))
            start = label.end()
        location = self._source.location(start)
        with located(location):
            if assignment := _ASSIGNMENT.match(text, start, end):
                self._define(*assignment.groups())
            elif directive := _DIRECTIVE.match(text, start, end):
                self._read_directive(directive[1].lower(), directive[2].strip(), location)
            elif _FIELD.search(text, start, end):
                check_bundle_count(len(self._listing.bundles) + 1)
                self._listing.bundles.append(self._bundle(location, text, start, end))

    def _add_label(self, name: str, location: Location) -> None:
        if self._repeats:
            raise TilewrightError(f"the label {quoted(name)} is inside '.rept'", location)
        if name in self._listing.labels:
            line = self._listing.labels[name].location.line
            raise TilewrightError(f"the label {quoted(name)} is already on line {line}", location)
        self._listing.labels[name] = Label(location, len(self._listing.bundles))

    def _define(self, name: str, value: str) -> None:
        if not SYMBOL.fullmatch(name):
            raise TilewrightError(f"{quoted(name)} is no name for a constant")
        with located(None, f"the constant {quoted(name)} "):
            self._symbols[name] = evaluate(value, self._symbols)

    def _bundle(self, at: Location, text: str, start: int, end: int) -> Bundle:
        found: list[tuple[Instruction[Register], Location]] = []
        for match in _FIELD.finditer(text, start, end):
            with located(location := self._source.location(match.start())):
                instruction = parse_instruction(match[0], self._symbols)
                for earlier, _ in found:
                    check_slots_differ(instruction.opcode, earlier.opcode)
            if instruction.opcode.slots:
                found.append((instruction, location))
        size = bundle_bytes([slot for operation, _ in found for slot in operation.opcode.slots])
        return Bundle(at, [pair for pair in found if not pair[0].opcode.is_nop], size)

    def _read_directive(self, name: str, arguments: str, location: Location) -> None:
        if name == ".rept":
            self._start_repeat(arguments, location)
        elif name == ".endr":
            self._end_repeat(arguments)
        elif name in _EXPORTING:
            self._listing.exported.update(symbol.strip() for symbol in arguments.split(","))
        elif name in _DEFINING:
            symbol, _, value = arguments.partition(",")
            self._define(symbol.strip(), value)
        elif name in _ALIGNING:
            with located(location, f"'{name}' "):
                amount = min(max(evaluate(arguments.partition(",")[0], self._symbols), 0), 64)
            size = min(2**amount if name == ".p2align" else amount or 1, FULL_BUNDLE_BYTES)
            self._alignments.append((len(self._listing.bundles), size, location))
        elif _UNSUPPORTED.fullmatch(name):
            raise TilewrightError(f"the assembler's directive {quoted(name)} is not supported")
        elif name not in _IGNORED:
            hint = suggestion(
                name[:20], (".rept", ".endr", *_EXPORTING, *_ALIGNING, *_IGNORED), cutoff=0.75
            )
            raise TilewrightError(f"unknown directive {quoted(name)}{hint}")

    def _start_repeat(self, arguments: str, location: Location) -> None:
        with located(location, "'.rept' "):
            if not 0 <= (times := evaluate(arguments, self._symbols)) <= MAX_ASSEMBLY_BUNDLES:
                raise TilewrightError(
                    f"has the count {times:,}, "
                    f"expected from 0 to the limit of {MAX_ASSEMBLY_BUNDLES:,} bundles"
                )
            if len(self._repeats) == MAX_NESTING:
                raise TilewrightError(f"nests deeper than the limit of {MAX_NESTING}")
        self._start_pass(location, times)

    def _start_pass(self, location: Location, times: int) -> None:
        starts = self._next_line, len(self._listing.bundles), len(self._alignments)
        self._repeats.append(_Repeat(location, times, *starts, dict(self._symbols)))

    def _end_repeat(self, arguments: str) -> None:
        if not self._repeats:
            raise TilewrightError("'.endr' has no '.rept'")
        if arguments:
            raise TilewrightError(f"'.endr' is followed by {quoted(arguments)}, expected nothing")
        location, times, first_line, first, first_alignment, symbols = self._repeats.pop()
        bundles = self._listing.bundles
        if times == 0:
            self._symbols, self._alignments[first_alignment:] = symbols, []
        # A pass that defines or aligns something may differ from the next, so that is read too.
        if times > 1 and (symbols != self._symbols or self._alignments[first_alignment:]):
            self._lines_reread += self._next_line - first_line
            if self._lines_reread > MAX_ASSEMBLY_BUNDLES:
                message = f"'.rept' expands past the limit of {MAX_ASSEMBLY_BUNDLES:,} lines"
                raise TilewrightError(message, location)
            self._next_line = first_line
            self._start_pass(location, times - 1)
            return
        with located(location):
            check_bundle_count(first + times * (len(bundles) - first))
        bundles[first:] *= times


def _binding(name: str, value: str) -> str:
    """`out = f32` is short for `p2 = f32`."""
    if name == "out" and value.strip() not in map(str, OUTPUT_TYPES):
        expected = one_of(OUTPUT_TYPES)
        raise TilewrightError(f"tilewright.out is {quoted(value.strip())}, expected {expected}")
    text = f"{'p2' if name == 'out' else name}={value.strip()}"
    parse_bindings([text])
    return text
