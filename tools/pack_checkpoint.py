"""`tilewright-pack` on a whole checkpoint: lists its matrices, and packs those that are pruned."""

from collections.abc import Sequence
from dataclasses import replace

from tilewright.hardware.neuron.packing import Layout, check_tile_columns, pack, tightest_pattern
from tilewright.hardware.neuron.patterns import PATTERNS
from tilewright.hardware.numerics import Array, element_type_for
from tilewright.interpreter.profile import Table
from tilewright.support.diagnostics import (
    Location,
    TilewrightError,
    located,
    one_of,
    printable,
    remark,
)
from tilewright.support.units import format_bytes
from tilewright.tools.cli.command import say
from tilewright.tools.cli.profiling import print_table
from tilewright.tools.cli.progress import progress_bar
from tilewright.tools.formats.arrays import keeping_headers, path_of, rounded_as_named, split_type
from tilewright.tools.formats.checkpoints import entries_of
from tilewright.tools.formats.packed_weights import PackedFile


def pack_checkpoint(
    reference: str, output: str | None, patterns: Sequence[str], is_transposed: bool, columns: int
) -> None:
    """Unless `is_transposed` says that K is the last dimension, it may be either."""
    path, rows, files = path_of(reference), list[Sequence[str]](), dict[str, PackedFile]()
    entries, dense_bytes = entries_of(path, split_type(reference)[0]), 0
    with located(Location(path)), progress_bar("packing") as progress, keeping_headers():
        check_tile_columns(columns)
        for number, (name, entry) in enumerate(entries.items()):
            if progress is not None:
                progress(number, len(entries))
            if entry.other_form:
                rows.append((printable(name), "", "", f"not read: {entry.other_form}"))
            elif (array := entry.load()).ndim == 2 and array.size and element_type_for(array.dtype):
                array = rounded_as_named(reference, array)
                pattern, axis = _tightest(array, patterns, (1,) if is_transposed else (1, 0))
                fit = f"{pattern} along dimension {axis}" if pattern else "none"
                shape = "x".join(map(str, array.shape))
                rows.append((printable(name), shape, str(element_type_for(array.dtype)), fit))
                if pattern and output is not None:
                    weights = array.T if axis else array
                    packed = pack(weights, PATTERNS[pattern], Layout.CONTIGUOUS, columns)
                    files[name] = PackedFile(replace(packed, transposed=bool(axis)))
                    dense_bytes += array.nbytes
    print_table(Table(("Matrix", "Shape", "Type", "Pattern"), rows))
    if output is None:
        return
    if not files:
        message = f"it has no matrix to pack, expected one that is {one_of(patterns)}"
        raise TilewrightError(f"{message}; the packer never prunes", Location(path))
    PackedFile.save_all(output, files)
    if scaled := [name for name in files if f"{name}_scale" in entries]:
        remark(f"'{scaled[0]}' is quantised, and is packed without its scale", Location(path))
    size = sum(file.weights.values.nbytes + file.weights.tags.nbytes for file in files.values())
    say(
        f"{output}: {len(files)} of {len(rows)} matrices, "
        f"in {format_bytes(size)} from {format_bytes(dense_bytes)}"
    )


def _tightest(array: Array, patterns: Sequence[str], axes: Sequence[int]) -> tuple[str | None, int]:
    """And the dimension that it runs along: of equals, the first that is given."""
    found = [(tightest_pattern(array.T if axis else array, patterns), axis) for axis in axes]
    return min(found, key=lambda each: [*patterns, None].index(each[0]))
