"""Data layout headers, in today's form and in the one that C front ends still print."""

from xdsl.dialects import dlti
from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseIntElementsAttr,
    DenseIntOrFPElementsAttr,
    StringAttr,
    VectorType,
    i64,
)
from xdsl.ir import Attribute
from xdsl.parser import AttrParser
from xdsl.utils.hints import isa


def parse_entry_map(parser: AttrParser, name: str) -> Attribute | None:
    """Parses `<key = value, #dlti.dl_entry<key, value>>`, if `name` is such an attribute."""
    maps = (a for a in dlti.DLTI.attributes if issubclass(a, dlti.DLTIEntryMap))
    if (attribute := next((a for a in maps if a.name == name), None)) is None:
        return None

    def parse_entry() -> dlti.DataLayoutEntryAttr:
        entry = parser.parse_attribute()
        if not isinstance(entry, dlti.DataLayoutEntryAttr):
            parser.parse_punctuation("=")
            entry = dlti.DataLayoutEntryAttr.new([entry, parser.parse_attribute()])
        return _widened(entry) if attribute is dlti.DataLayoutSpecAttr else entry

    entries = parser.parse_comma_separated_list(parser.Delimiter.ANGLE, parse_entry)
    return attribute.new([ArrayAttr(entries)])


def _widened(entry: dlti.DataLayoutEntryAttr) -> dlti.DataLayoutEntryAttr:
    """Sizes and alignments used to be i32, which MLIR now refuses."""
    value = entry.value
    if isinstance(entry.key, StringAttr) or not isa(value, DenseIntElementsAttr):
        return entry
    wide = DenseIntOrFPElementsAttr.from_list(
        VectorType(i64, value.get_shape()), value.get_values()
    )
    return dlti.DataLayoutEntryAttr.new([entry.key, wide])
