"""Files of packed weights. docs/sparse.md describes them.

A `.npz` holds one matrix, with its record as arrays. A `.safetensors` holds any number, with their
records as JSON in its metadata. A lone matrix has the empty name.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike, fspath
from typing import Any

import numpy as np

from tilewright.hardware.neuron.matmul import COMPRESS_RATIOS, TAGS_PER_WORD
from tilewright.hardware.neuron.packing import TILE_COLUMNS, Layout, PackedWeights, unpack
from tilewright.hardware.neuron.patterns import padded_shape
from tilewright.hardware.numerics import Array
from tilewright.support.diagnostics import Location, TilewrightError, check_choice, located
from tilewright.tools.formats.arrays import (
    archive_names,
    choose_name,
    kind_of,
    load_archive,
    load_array,
    load_metadata,
    name_in,
    path_of,
    read_once,
    save_archive,
    save_safetensors,
)

FORMAT_VERSION = 1
_CHOICES = {
    "format_version": [FORMAT_VERSION],
    "ratio": COMPRESS_RATIOS,
    "layout": Layout,
    "transposed": [False, True],
    "tile_columns": TILE_COLUMNS,
}
_KEYS = (
    "format_version",
    "values",
    "tags",
    "ratio",
    "layout",
    "shape",
    "tile_columns",
    "transposed",
)
_ARRAYS = ("values", "tags")
_METADATA = "tilewright.packed"


@dataclass(frozen=True)
class PackedFile:
    weights: PackedWeights

    def _entries(self) -> dict[str, Any]:
        weights = self.weights
        entries = (
            *(FORMAT_VERSION, weights.values, weights.tags, weights.ratio),
            *(weights.layout.value, weights.shape, weights.tile_columns, bool(weights.transposed)),
        )
        return dict(zip(_KEYS, entries, strict=True))

    def save(self, path: str) -> None:
        if kind_of(path) == "safetensors":
            self.save_all(path, {"": self})
        else:
            save_archive(path, self._entries())

    @staticmethod
    def save_all(path: str, files: Mapping[str, "PackedFile"]) -> None:
        records = {name: file._entries() for name, file in files.items()}
        arrays = {
            _stored_as(name, key): record.pop(key)
            for name, record in records.items()
            for key in _ARRAYS
        }
        save_safetensors(path, arrays, {_METADATA: json.dumps(records)})

    def unpack(self) -> Array:
        """The array that was packed."""
        with located(None, "it "):
            dense = unpack(self.weights)
        return dense.T.copy() if self.weights.transposed else dense

    @staticmethod
    def load(path: str, name: str | None = None) -> "PackedFile":
        entries = _load_entries(path, name)
        with located(Location(path)):
            if missing := [key for key in _KEYS if key not in entries]:
                raise TilewrightError(
                    f"it lacks {', '.join(missing)}, expected a file that tilewright-pack wrote"
                )
            for key, choices in _CHOICES.items():
                check_choice(key, entries[key].tolist(), choices)
            shape, ratio = entries["shape"], int(entries["ratio"])
            if shape.shape != (2,) or shape.dtype.kind not in "iu" or shape.min() < 1:
                raise TilewrightError(f"shape is {shape.tolist()}, expected a positive K and M")
            size = (int(shape[0]), int(shape[1]))
            k, m = padded_shape(size, ratio)
            values, tags = entries["values"], entries["tags"]
            check_weight_type("values", values)
            _check_shape("values", values, [k // ratio, m])
            _check_shape("tags", tags, [k // ratio, m // TAGS_PER_WORD])
            if tags.dtype.name != "uint16":
                raise TilewrightError(f"tags holds {tags.dtype}, expected uint16")
        layout, columns = Layout(entries["layout"].item()), int(entries["tile_columns"])
        transposed = bool(entries["transposed"])
        return PackedFile(PackedWeights(values, tags, ratio, layout, size, columns, transposed))


def _stored_as(name: str, key: str) -> str:
    return f"{name}.{key}" if name else key


def packed_parts(name: str) -> list[str]:
    """The names of the arrays that a packed matrix may be stored in, its values' first."""
    return [_stored_as(name, key) for key in dict.fromkeys((*_ARRAYS, *_KEYS))]


@read_once
def _records(path: str) -> dict[str, dict[str, Any]]:
    try:
        found: Any = json.loads(load_metadata(path).get(_METADATA, "{}"))
        return {name: {**record} for name, record in found.items()}
    except (ValueError, TypeError, AttributeError, RecursionError):
        message = f"its {_METADATA} is damaged, expected a record for each packed matrix"
        raise TilewrightError(message, Location(path)) from None


def _load_entries(path: str, name: str | None) -> dict[str, Array]:
    if kind_of(path) != "safetensors":
        return load_archive(path)
    if not (records := _records(path)):
        return {}
    with located(Location(path)):
        name = choose_name(name, records)
    entries = {key: np.array(value, object) for key, value in records[name].items()}
    entries |= {key: load_array(f"{path}:{_stored_as(name, key)}") for key in _ARRAYS}
    if "shape" in entries and all(type(size) is int for size in entries["shape"].flat):
        entries["shape"] = np.array(entries["shape"].tolist())
    return entries


def packed_names(path: str) -> list[str]:
    """Of the packed matrices in a file. It has none unless `tilewright-pack` wrote it."""
    if kind_of(path) == "safetensors":
        return list(_records(path))
    return [""] if kind_of(path) == "npz" and set(_KEYS) <= set(archive_names(path)) else []


def packed_references(reference: str) -> tuple[PackedWeights, str, str] | None:
    """If it names packed weights, those, and the references of their values and their tags."""
    names, name = packed_names(path := path_of(reference)), name_in(reference)
    if not (name in names or (name is None and len(names) == 1)):
        return None
    name = name or names[0]
    typed = reference.removesuffix(f":{name}")
    values, tags = f"{typed}:{_stored_as(name, 'values')}", f"{path}:{_stored_as(name, 'tags')}"
    return PackedFile.load(path, name).weights, values, tags


def packed_weights_around(reference: str) -> PackedWeights | None:
    """Those whose values or tags it names, if any."""
    name, _, key = (name_in(reference) or "").rpartition(".")
    is_part = key in _ARRAYS and name in packed_names(path_of(reference))
    return PackedFile.load(path_of(reference), name).weights if is_part else None


def load_packed(path: str | PathLike[str], name: str | None = None) -> PackedWeights:
    """The weights in a file that `tilewright-pack` wrote. `name` picks one of a checkpoint's."""
    return PackedFile.load(fspath(path), name).weights


def check_weight_type(name: str, array: Array) -> None:
    if not np.can_cast(array.dtype, np.float64, "same_kind"):
        raise TilewrightError(f"{name} holds {array.dtype}, expected real numbers")


def _check_shape(name: str, array: Array, expected: list[int]) -> None:
    if list(array.shape) != expected:
        raise TilewrightError(f"{name} has shape {list(array.shape)}, expected {expected}")
