"""Array files: `.npy`, `.npz` and `.safetensors`. No pickle is ever loaded."""

import re
import zipfile
import zlib
from collections.abc import Generator, Iterable, Mapping
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any, cast

import numpy as np
import safetensors

from tilewright.hardware.element_types import BF16, F8E4M3FN, F8E5M2
from tilewright.hardware.numerics import Array, decode, element_type_for, storage_dtype
from tilewright.interpreter.memory import check_array_shape
from tilewright.support.diagnostics import Location, TilewrightError, located, suggestion, warn
from tilewright.tools.formats.writing import replacing

_REFERENCE = re.compile(r"(?is)(?P<path>.*?\.(?P<kind>npy|npz|safetensors))(?::(?P<name>.+))?")
_SAFETENSORS_FP8 = {"F8_E4M3": F8E4M3FN, "F8_E5M2": F8E5M2}
_LISTED_NAMES = 8
_DAMAGE = (
    *(ValueError, TypeError, EOFError, OverflowError, RuntimeError, SyntaxError, TokenError),
    *(zipfile.BadZipFile, zlib.error, safetensors.SafetensorError),
)
"""What the libraries raise for a file that is not what its name says."""

FORMS = "x.npy, x.npz:name or x.safetensors:name"


def is_array_reference(text: str) -> bool:
    return _REFERENCE.fullmatch(text) is not None


def path_of(reference: str) -> str:
    match = _REFERENCE.fullmatch(reference)
    return match["path"] if match else reference


def load_array(reference: str) -> Array:
    """Reads one of `FORMS`. The name may be left out of a file that holds one array."""
    if (match := _REFERENCE.fullmatch(reference)) is None:
        raise TilewrightError(f"this names no array, expected {FORMS}", Location(reference))
    path, kind, name = match["path"], match["kind"].lower(), match["name"]
    with _reading(path, kind):
        if kind == "safetensors":
            array = _load_safetensor(path, name)
        elif kind == "npz":
            with zipfile.ZipFile(path) as archive:
                array = _load_member(archive, _choose(name, _member_names(archive)))
        elif name is None:
            array = np.asarray(np.lib.format.open_memmap(path, "r"))
        else:
            raise TilewrightError(f"a .npy file holds one array, expected no ':{name}'")
        check_array_shape(array.shape)
        if array.dtype.kind == "V" and element_type_for(array.dtype) is None:
            raise TilewrightError(
                f"it holds raw bytes ({array.dtype}), expected numbers; .npy cannot record "
                "bfloat16 or fp8, so save such an array as float32"
            )
    return array


def load_archive(path: str) -> dict[str, Array]:
    with _reading(path, "npz"), zipfile.ZipFile(path) as archive:
        return {name: _load_member(archive, name) for name in _member_names(archive)}


def save_array(path: str, array: Array) -> None:
    with replacing(path) as stream:
        np.save(stream, _widened(array), allow_pickle=False)
    _check_name(path, "npy")


def save_archive(path: str, arrays: Mapping[str, Any]) -> None:
    widened: dict[str, Any] = {name: _widened(np.asarray(a)) for name, a in arrays.items()}
    with replacing(path) as stream:
        np.savez(stream, **widened)
    _check_name(path, "npz")


def _check_name(path: str, kind: str) -> None:
    if (match := _REFERENCE.fullmatch(path)) and match["kind"].lower() != kind:
        warn(f"this is a .{kind} file, and is read only under a name that says so", Location(path))


def _widened(array: Array) -> Array:
    """As float32, if `.npy` lacks the array's type."""
    element_type = element_type_for(array.dtype)
    if element_type is None or hasattr(np, element_type.storage):
        return array
    return decode(array, element_type)


@contextmanager
def _reading(path: str, kind: str) -> Generator[None]:
    with located(Location(path)):
        try:
            yield
        except OSError as error:
            raise TilewrightError(f"cannot read it: {error.strerror or error}") from None
        except _DAMAGE as error:
            raise TilewrightError(f"cannot read it as a .{kind} file: {error}") from None


def _member_names(archive: zipfile.ZipFile) -> list[str]:
    return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]


def _load_member(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(f"{name}.npy") as stream:
        return np.lib.format.read_array(stream, allow_pickle=False)


def _load_safetensor(path: str, name: str | None) -> Array:
    library = cast(Any, safetensors)
    with library.safe_open(path, framework="numpy") as file:
        name = _choose(name, file.keys())
        tensor = file.get_slice(name)
        check_array_shape(tuple(tensor.get_shape()))
        if tensor.get_dtype() == "BF16":
            storage_dtype(BF16)  # The library needs NumPy to know the type by name.
        if not tensor.get_dtype().startswith(("F8", "F6", "F4")):
            return file.get_tensor(name)
        if (element_type := _SAFETENSORS_FP8.get(tensor.get_dtype())) is None:
            raise TilewrightError(f"'{name}' holds {tensor.get_dtype()}, which is not supported")
    # The library's NumPy interface has no 8-bit floats.
    entry = dict(library.deserialize(Path(path).read_bytes()))[name]
    return np.frombuffer(entry["data"], storage_dtype(element_type)).reshape(entry["shape"])


def _choose(name: str | None, available: Iterable[str]) -> str:
    names = list(available)
    if name is None and len(names) == 1:
        return names[0]
    if name is not None and name in names:
        return name
    listed = ", ".join(names[:_LISTED_NAMES]) + (", ..." if len(names) > _LISTED_NAMES else "")
    if name is None:
        raise TilewrightError(
            f"it holds {len(names)} arrays, expected ':name' to pick one: {listed}"
        )
    raise TilewrightError(
        f"it has no array '{name}'" + (suggestion(name, names) or f", expected one of: {listed}")
    )
