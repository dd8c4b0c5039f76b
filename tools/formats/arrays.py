"""Array files: `.npy`, `.npz`, `.safetensors` and its `index.json`. No pickle is ever loaded.

A reference is `[type=]path[:name]`. Only the array that it names is read, and a `.npy` is mapped.
"""

import io
import json
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from math import prod
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any, TypeVar, cast

import numpy as np
import safetensors

from tilewright.hardware.element_types import (
    BF16,
    E8M0,
    ELEMENT_TYPES,
    F8E4M3,
    F8E4M3FN,
    F8E5M2,
    ElementType,
)
from tilewright.hardware.mx.arrays import x4_type_of
from tilewright.hardware.numerics import Array, decode, element_type_for, encode, storage_dtype
from tilewright.interpreter.arguments import convert
from tilewright.interpreter.memory import check_array_shape
from tilewright.support.diagnostics import (
    Location,
    TilewrightError,
    located,
    one_of,
    suggestion,
    warn,
)
from tilewright.support.exceptions import failing_as
from tilewright.tools.formats.writing import note_read, replacing

_REFERENCE = re.compile(
    r"(?is)(?P<path>.*?(?:\.(?P<kind>npy|npz|safetensors)|index(?:\.\w+)?\.json))(?::(?P<name>.+))?"
)
_PICKLE = re.compile(r"(?is)(.*\.(?:pt|pth|bin|ckpt|pkl|pickle))(?::.+)?")
_PICKLE_START = re.compile(rb"(?s)\x80[\x02-\x05]|PK\x03\x04.{26}[^/]*/data\.pkl")
_NEVER_LOADED = (
    "this is a pickle, as torch.save writes, and those are never loaded; "
    "expected a .safetensors file"
)
_SAFETENSORS_FP8 = {
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "F8_E8M0": "float8_e8m0fnu",
}
_SAVED_AS_BYTES = (BF16, F8E4M3FN, F8E4M3, E8M0)
"""`.npy` records only the size of these."""
_MAX_HEADER_BYTES = 2**14
_LISTED_NAMES = 8
_DAMAGE = (
    *(ValueError, TypeError, EOFError, OverflowError, RuntimeError, SyntaxError, TokenError),
    *(zipfile.BadZipFile, zlib.error, safetensors.SafetensorError),
)
"""What the libraries raise for a file that is not what its name says."""

FORMS = "x.npy, x.npz:name or x.safetensors:name"


_Found = TypeVar("_Found")
_headers: ContextVar[dict[object, Any] | None] = ContextVar("headers", default=None)


@contextmanager
def keeping_headers() -> Generator[None]:
    """For reading all of a checkpoint: to parse its header for each array takes quadratic time."""
    token = _headers.set({})
    try:
        yield
    finally:
        _headers.reset(token)


def read_once(read: Callable[[str], _Found]) -> Callable[[str], _Found]:
    """Within `keeping_headers`, the function reads each path once."""

    @wraps(read)
    def kept(path: str) -> _Found:
        if (known := _headers.get()) is None:
            return read(path)
        if (read, path) not in known:
            known[read, path] = read(path)
        return known[read, path]

    return kept


def is_array_reference(text: str) -> bool:
    return _REFERENCE.fullmatch(text) is not None


def path_of(reference: str) -> str:
    match = _REFERENCE.fullmatch(reference := split_type(reference)[1])
    return match["path"] if match else reference


def name_in(reference: str) -> str | None:
    match = _REFERENCE.fullmatch(split_type(reference)[1])
    return match and match["name"]


def kind_of(path: str) -> str | None:
    """`npy`, `npz`, `safetensors` or `json`."""
    match = _REFERENCE.fullmatch(path)
    return match and (match["kind"] or "json").lower()


def split_type(text: str) -> tuple[ElementType | None, str]:
    """The two parts of `bf16=x.npy`."""
    prefix, _, reference = text.partition("=")
    return (ELEMENT_TYPES[prefix], reference) if prefix in ELEMENT_TYPES else (None, text)


def load_array(text: str, declared: ElementType | None = None) -> Array:
    """Reads one of `FORMS`, rounded to the type before it if there is one.

    The name may be left out of a file that holds one array. Where a file does not record its type,
    that is the one before it, or else `declared`.
    """
    given, reference = split_type(text)
    if (match := _REFERENCE.fullmatch(reference)) is None:
        refuse_pickle(reference)
        raise TilewrightError(f"this names no array, expected {FORMS}", Location(reference))
    path, kind, name = match["path"], (match["kind"] or "json").lower(), match["name"]
    with _reading(path, kind):
        if kind == "json":
            array = load_array(_shard_of(path, name))
        elif kind == "safetensors":
            array = _load_safetensor(path, name)
        elif kind == "npz":
            archive, names = _open_archive(path)
            array = _load_member(archive, choose_name(name, names))
        elif name is None:
            with open(path, "rb") as stream:
                shape, dtype, order = _read_header(stream)
                array = np.asarray(np.memmap(stream, dtype, "r", stream.tell(), shape, order))
        else:
            raise TilewrightError(f"a .npy file holds one array, expected no ':{name}'")
        if array.dtype.type is np.void:
            array = _typed(array, given or declared, reference)
    return rounded_as_named(text, array)


def refuse_pickle(reference: str) -> None:
    if not is_array_reference(reference) and (match := _PICKLE.fullmatch(reference)):
        raise TilewrightError(f"by its name {_NEVER_LOADED}", Location(match[1]))


def rounded_as_named(text: str, array: Array) -> Array:
    """To the type before the reference, if there is one."""
    given = split_type(text)[0]
    if given is None or element_type_for(array.dtype) is given:
        return array
    with located(Location(path_of(text)), "it "):
        array = encode(convert(array, given), given)
    # As plain bytes, scales would turn into the wrong floats.
    return array.view(_narrow_dtype("float8_e8m0fnu")) if given is E8M0 else array


def _narrow_dtype(name: str) -> np.dtype[Any]:
    import ml_dtypes  # Few runs need it.

    return np.dtype(getattr(ml_dtypes, name))


def _typed(array: Array, element_type: ElementType | None, reference: str) -> Array:
    if x4_type_of(array.dtype):
        return array
    if array.dtype.names or not (types := [t for t in _SAVED_AS_BYTES if t.size == array.itemsize]):
        raise TilewrightError(f"it holds {array.dtype}, expected numbers")
    if element_type is None or element_type not in types:
        raise TilewrightError(
            f"it does not record its {array.itemsize}-byte type, expected {one_of(types)} before "
            f"its name, as in {types[0]}={reference}"
        )
    scale = _narrow_dtype("float8_e8m0fnu")
    return array.view(scale if element_type is E8M0 else storage_dtype(element_type))


def archive_names(path: str) -> list[str]:
    """Of its arrays, if it is a file whose arrays have names."""
    if (kind := kind_of(path)) in (None, "npy"):
        return []
    with _reading(path, str(kind)):
        if kind == "json":
            return list(_shards(path))
        if kind == "npz":
            return _open_archive(path)[1]
        return _open_safetensors(path)[1]


def load_metadata(path: str) -> Mapping[str, str]:
    """That of a `.safetensors` file."""
    with _reading(path, "safetensors"):
        return _open_safetensors(path)[0].metadata() or {}


def as_safetensors(arrays: Mapping[str, Array], metadata: dict[str, str]) -> bytes:
    """Each array keeps its type, but for `f8E4M3`, which the format lacks: that becomes bf16."""
    from safetensors.numpy import save  # pyright: ignore[reportUnknownVariableType]

    def storable(array: Array) -> Array:
        is_lacking = element_type_for(array.dtype) is F8E4M3
        dtype = storage_dtype(BF16) if is_lacking else array.dtype.newbyteorder("=")
        return np.ascontiguousarray(array, dtype)

    return save({name: storable(array) for name, array in arrays.items()}, metadata)


def save_safetensors(path: str, arrays: Mapping[str, Array], metadata: dict[str, str]) -> None:
    with failing_as("cannot write it", Location(path)):
        data = as_safetensors(arrays, metadata)
    with replacing(path) as stream:
        stream.write(data)


def load_archive(path: str) -> dict[str, Array]:
    with _reading(path, "npz"):
        archive, names = _open_archive(path)
        return {name: _load_member(archive, name) for name in names}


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
    if (match := _REFERENCE.fullmatch(path)) and str(match["kind"]).lower() != kind:
        warn(f"this is a .{kind} file, and is read only under a name that says so", Location(path))


def _widened(array: Array) -> Array:
    """As float32, if `.npy` lacks the array's type."""
    element_type = element_type_for(array.dtype)
    if element_type is None or hasattr(np, element_type.storage):
        return array
    return decode(array, element_type)


@contextmanager
def _reading(path: str, kind: str) -> Generator[None]:
    note_read(path)
    with located(Location(path)):
        try:
            yield
        except OSError as error:
            raise TilewrightError(f"cannot read it: {error.strerror or error}") from None
        except _DAMAGE as error:
            with open(path, "rb") as stream:
                is_pickle = _PICKLE_START.match(stream.read(_MAX_HEADER_BYTES))
            reason = _NEVER_LOADED if is_pickle else error
            raise TilewrightError(f"cannot read it as a .{kind} file: {reason}") from None


@read_once
def _open_archive(path: str) -> tuple[zipfile.ZipFile, list[str]]:
    members = (archive := zipfile.ZipFile(path)).namelist()
    if any(name.endswith("/data.pkl") for name in members):
        raise TilewrightError(_NEVER_LOADED)
    return archive, [name.removesuffix(".npy") for name in members if name.endswith(".npy")]


def _load_member(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(f"{name}.npy") as stream:
        shape, dtype, order = _read_header(stream)
        data = stream.read(prod(shape) * dtype.itemsize + 1)
    return np.frombuffer(data, dtype).reshape(shape, order=order)


def _read_header(stream: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any], Any]:
    """The shape, type and order of a `.npy`. The stream is left at its data."""
    start = stream.read(_MAX_HEADER_BYTES)
    # ml_dtypes saves float8_e5m2 under a code that NumPy does not read back.
    is_e5m2 = b"{'descr': '<f1'" in start[:32]
    header = io.BytesIO(start.replace(b"<f1", b"|u1", 1) if is_e5m2 else start)
    npy = cast(Any, np.lib.format)
    is_first_version = npy.read_magic(header) == (1, 0)
    read = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, is_fortran, dtype = read(header)
    if dtype.hasobject:
        raise ValueError("it holds Python objects, and pickles are never loaded")
    check_array_shape(shape)
    stream.seek(header.tell())
    return shape, storage_dtype(F8E5M2) if is_e5m2 else dtype, "F" if is_fortran else "C"


@read_once
def _shards(index: str) -> dict[str, str]:
    """Where a sharded checkpoint keeps each tensor."""
    match json.loads(Path(index).read_bytes()):
        case {"weight_map": {**found}}:
            shards = {str(k): os.path.join(os.path.dirname(index), v) for k, v in found.items()}
        case _:
            raise TilewrightError("it has no weight_map, expected a sharded checkpoint's index")
    for shard in set(shards.values()):
        note_read(shard)
    return shards


def _shard_of(index: str, name: str | None) -> str:
    shards = _shards(index)
    if not (shard := shards[name := choose_name(name, shards)]).lower().endswith(".safetensors"):
        refuse_pickle(shard)
        raise TilewrightError(f"'{name}' is in {shard}, expected a .safetensors file")
    return f"{shard}:{name}"


@read_once
def _open_safetensors(path: str) -> tuple[Any, list[str]]:
    """The file, which is mapped until nothing refers to it, and its names."""
    file = cast(Any, safetensors).safe_open(path, framework="numpy")
    return file, file.keys()


@read_once
def _safetensors_layout(path: str) -> tuple[int, Any]:
    """Where the data starts, and the header."""
    with open(path, "rb") as stream:
        found = json.loads(stream.read(int.from_bytes(stream.read(8), "little")))
        return stream.tell(), found


def _load_safetensor(path: str, name: str | None) -> Array:
    file, names = _open_safetensors(path)
    tensor = file.get_slice(name := choose_name(name, names))
    check_array_shape(shape := tuple(tensor.get_shape()))
    if (kind := tensor.get_dtype()) == "BF16":
        storage_dtype(BF16)  # The library needs NumPy to know the type by name.
    if not kind.startswith(("F8", "F6", "F4")):
        return file.get_tensor(name)
    if kind not in _SAFETENSORS_FP8:
        raise TilewrightError(f"'{name}' holds {kind}, which is not supported")
    # The library has checked the header, but its NumPy interface has no 8-bit floats.
    start, layout = _safetensors_layout(path)
    data = np.fromfile(path, np.uint8, prod(shape), offset=start + layout[name]["data_offsets"][0])
    return data.view(_narrow_dtype(_SAFETENSORS_FP8[kind])).reshape(shape)


def choose_name(name: str | None, available: Iterable[str]) -> str:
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
