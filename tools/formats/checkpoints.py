"""Weights in a checkpoint, under their plain names, however a pruning tool has stored them.

`up.weight` may be stored as itself, as `torch.nn.utils.prune` leaves it, in compressed-tensors' 2:4
bitmask form, or as `tilewright-pack` writes it. Other compressed forms are recognised by the names
of their parts, so that they are not mistaken for weights.
"""

from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple

import numpy as np

from tilewright.hardware.element_types import ElementType
from tilewright.hardware.numerics import Array
from tilewright.interpreter.memory import check_array_shape
from tilewright.support.diagnostics import Location, TilewrightError, located
from tilewright.tools.formats.arrays import (
    archive_names,
    choose_name,
    load_array,
    name_in,
    path_of,
    rounded_as_named,
    split_type,
)
from tilewright.tools.formats.packed_weights import PackedFile, packed_names, packed_parts

_BITMASK = ("compressed", "bitmask", "shape")
_OTHER_FORMS = {
    ("weight_packed", "meta"): "compressed-tensors' marlin-24 form",
    ("weight_packed",): "a packed quantised form of compressed-tensors",
    ("compressed", "row_offsets"): "compressed-tensors' unstructured sparse-bitmask form",
    ("qweight",): "the quantised form of GPTQ or AWQ",
    ("B_24", "B_meta"): "Marlin's 2:4 form",
    ("weight.absmax",): "the quantised form of bitsandbytes",
    ("packed", "meta"): "the 2:4 form of CUTLASS",
    ("weight.packed", "weight.meta"): "the 2:4 form of CUTLASS",
}
"""By the last parts of their tensors' names."""


class Entry(NamedTuple):
    load: Callable[[], Array]
    other_form: str | None = None
    """What it is stored as, if that cannot be read."""


def entries_of(path: str, declared: ElementType | None = None) -> dict[str, Entry]:
    """In the file's order. `declared` is the type of arrays that record only their size."""
    names = dict.fromkeys(archive_names(path))
    derived, parts = dict[str, tuple[str, Entry]](), set[str]()

    def add(name: str, stored: list[str], entry: Entry) -> None:
        if parts.isdisjoint(stored) and all(part in names for part in stored):
            derived[stored[0]] = name, entry
            parts.update(stored)

    def load(name: str) -> Array:
        return load_array(f"{path}:{name}", declared)

    for name in packed_names(path):
        if not (stored := [part for part in packed_parts(name) if part in names]):
            message = f"it has a record of the packed matrix '{name}', expected its arrays too"
            raise TilewrightError(message, Location(path))
        add(name, stored, Entry(lambda name=name: PackedFile.load(path, name).unpack()))
    for name in names:
        if (plain := name.removesuffix("_orig")) != name:
            add(plain, stored := [name, f"{plain}_mask"], Entry(partial(_masked, load, *stored)))
        for endings, form in _OTHER_FORMS.items():
            if (layer := _layer(name, endings[0])) is not None:
                entry = Entry(partial(_refuse, path, f"{layer}weight", form), form)
                add(f"{layer}weight", [layer + ending for ending in endings], entry)
        if (layer := _layer(name, _BITMASK[0])) is not None:
            stored = [layer + ending for ending in _BITMASK]
            # Early releases of compressed-tensors kept "weight" in the parts' names.
            plain = f"{layer.removesuffix('weight.')}weight"
            add(plain, stored, Entry(partial(_from_bitmask, load, *stored)))
    found = {name: Entry(partial(load, name)) for name in names if name not in parts}
    order = [derived[name][0] if name in derived else name for name in names]
    found |= dict(derived.values())
    return {name: found[name] for name in order if name in found}


def _layer(name: str, ending: str) -> str | None:
    """What comes before the ending, with its dot."""
    return name.removesuffix(ending) if f".{name}".endswith(f".{ending}") else None


def load_weights(reference: str, declared: ElementType | None = None) -> Array:
    """As `load_array`, but the name may be that of weights that are stored in parts."""
    path, name = path_of(reference), name_in(reference)
    stored: Collection[str] = archive_names(path)
    if not stored or (name in stored and f"{name}.absmax" not in stored):
        return load_array(reference, declared)
    entries = entries_of(path, split_type(reference)[0] or declared)
    with located(Location(path)):
        array = entries[choose_name(name, entries)].load()
    return rounded_as_named(reference, array)


def _refuse(path: str, name: str, form: str) -> Array:
    raise TilewrightError(
        f"'{name}' is stored in {form}, expected dense weights, weight_orig with weight_mask, or "
        "the sparse-24-bitmask form; decompress it with the library that wrote it",
        Location(path),
    )


def _masked(load: Callable[[str], Array], weights: str, mask: str) -> Array:
    values, kept = load(weights), load(mask)
    if kept.shape != values.shape or ((kept != 0) & (kept != 1)).any():
        raise TilewrightError(
            f"'{mask}' is no mask of '{weights}', expected zeros and ones of the shape "
            f"{list(values.shape)}"
        )
    return np.where(kept != 0, values, np.zeros((), values.dtype))


def _from_bitmask(load: Callable[[str], Array], compressed: str, bitmask: str, shape: str) -> Array:
    """The values go, in order, where the mask has ones. Each of its bytes starts at the low bit."""
    values, bits, sizes = load(compressed), load(bitmask), load(shape).ravel()
    if len(sizes) == 2 and sizes.dtype.kind in "iu" and bits.dtype == np.uint8:
        check_array_shape((rows := int(sizes[0]), columns := int(sizes[1])))
        if bits.shape == (rows, -(-columns // 8)):
            kept = np.unpackbits(bits, axis=1, count=columns, bitorder="little").view(bool)
            if np.count_nonzero(kept) == values.size:
                dense = np.zeros(kept.shape, values.dtype)
                dense[kept] = values.ravel()
                return dense
    raise TilewrightError(
        f"'{bitmask}' does not go with '{compressed}' and '{shape}', expected a bit for each "
        "weight, and a value for each bit that is set"
    )
